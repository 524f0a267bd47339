"""Many short tasks, which share supervisors and take one report each."""

import os
import signal
from contextlib import closing, suppress
from pathlib import PurePosixPath

import psutil
import pytest

from serai_workers.runner.node_allocations import MANY_FINISHED
from serai_workers.runner.state import confined
from serai_workers.runner.supervisor.handle import Launcher, Supervisor
from tests.support.fleet import job, shell
from tests.support.programs import wait_for


@pytest.fixture
def run(tmp_path):
    """Runs a script under a supervisor, and returns its exit code and its output."""

    def run(name, script):
        process = dict.fromkeys(("identity", "sandbox", "network_namespace", "oom_score_adj"))
        process |= {"programs": ["/bin/sh"], "argv": ["sh", "-c", script], "env": {}, "cwd": str(tmp_path)}
        process |= {"binds": [], "cgroups": [], "cores": []}
        logs = {"task": name, "max_files": 1, "max_file_bytes": 1 << 20, "disabled": False}
        supervisor = Supervisor(tmp_path / name)
        with confined.folder(tmp_path, PurePosixPath()) as folder:
            assert supervisor.start(launcher, {"logs": logs, "process": process}, folder)
        supervisor.join()
        return supervisor.ended()["code"], (tmp_path / f"{name}.stdout.0").read_text()

    with closing(Launcher()) as launcher:
        yield run


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_a_supervisor_runs_one_task_after_another_and_keeps_nothing_of_the_last(run):
    results = [run(f"t{number}", f"echo $PPID $(ls /proc/$$/fd); exit {number}") for number in range(80)]
    assert [code for code, _ in results] == list(range(80))
    supervisors, descriptors = zip(*(text.split(" ", 1) for _, text in results), strict=True)
    assert len(set(supervisors)) < 40
    assert {int(number) for each in descriptors for number in each.split()} <= {0, 1, 2, 3, 4}


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM, 0], ids=["killed", "asked", "idle"])
def test_a_task_runs_once_after_the_idle_supervisor_has_ended(run, tmp_path, number):
    idle = int(run("first", "echo $PPID")[1])
    with suppress(ProcessLookupError):
        os.kill(idle, number)
    wait_for("its end", lambda: is_gone(idle))
    assert run("second", "echo ran >> marks; cat marks") == (0, "ran\n")


def test_each_of_many_runs_once_and_never_more_at_a_time_than_fit(fleet, tmp_path):
    fleet.add("one")
    [node] = fleet.client.export_fleet().nodes
    count, slots = 2 * MANY_FINISHED, 3
    script = f"echo +$NOMAD_ALLOC_INDEX >> {tmp_path}/runs; echo - >> {tmp_path}/runs"
    work = shell("main", script, memory=int(node.memory_mb / (slots + 0.5)))
    fleet.submit(job("many", f"count = {count}", work, kind="batch"))
    wait_for("the job's end", lambda: fleet.client.job("many").state.status == "dead", 240)
    assert [each.client_status for each in fleet.client.allocations("many")] == ["complete"] * count
    marks, at_once = (tmp_path / "runs").read_text().split(), 0
    assert sorted(int(mark) for mark in marks if mark != "-") == list(range(count))
    for mark in marks:
        at_once += -1 if mark == "-" else 1
        assert at_once <= slots
    # With so many finished, the runner reads only live allocations, and must still learn of a stop.
    lasting = fleet.start(job("lasting", shell("main", "exec sleep 600"), kind="batch"))
    fleet.client.stop("lasting")
    assert fleet.finished(lasting).state.interrupted
