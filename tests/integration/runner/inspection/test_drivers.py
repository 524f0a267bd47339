"""An operator's command under each driver: it is where the task is, as who the task is, and leaves nothing behind."""

import os
import re
import tempfile
from contextlib import closing
from pathlib import Path

import psutil
import pytest

import serai
from serai.host.docker import Endpoint
from serai_workers.runner.drivers.docker import command as command_in_container
from serai_workers.runner.drivers.docker.engine import Engine
from serai_workers.runner.supervisor.handle import Launcher
from tests.integration.runner.containers import container_task
from tests.integration.runner.inspection import commands
from tests.integration.runner.inspection.commands import Sleepers, run
from tests.integration.runner.test_sandboxed import jar, java  # noqa: F401
from tests.support import podman as podman_support
from tests.support.docker_engine import docker_engine
from tests.support.fleet import job, shell
from tests.support.hosts import Lab
from tests.support.programs import require, require_root, wait_for

DRIVERS = ("raw_exec", "exec", "exec2", "java", "docker", "containerd-driver", "podman")
GREETING = 'env { GREETING = "hello" }\n'
NO_NETWORK = 'network_mode = "none"'


@pytest.fixture(scope="module")
def engines():
    require_root()
    require("bwrap")
    with (
        tempfile.TemporaryDirectory() as folder,
        Lab() as lab,
        closing(podman_support.Podman(lab, Path(folder))) as podman,
        docker_engine(lab.host("docker")) as docker,
    ):
        yield {"DOCKER_HOST": docker.address, "CONTAINER_HOST": podman.address}


@pytest.fixture(scope="module")
def fleet(engines, shared_fleet):
    shared_fleet.add("one", CLOUD_KEY="runner-only", SERAI_STOP_TASKS_ON_EXIT="true", **engines)
    wanted = {"driver.docker", "driver.podman"}
    wait_for("the engines", lambda: wanted <= {*shared_fleet.client.node("one").attributes})
    return shared_fleet


@pytest.fixture(scope="module")
def allocations(fleet, jar):  # noqa: F811
    as_user, quick = GREETING + 'user = "1234"\n kill_signal = "SIGKILL"', GREETING + 'kill_signal = "SIGKILL"'
    tasks = {
        "raw_exec": shell("main", "exec sleep 900", extra=as_user),
        "exec": shell("main", "exec sleep 900", driver="exec", extra=quick),
        "exec2": shell("main", "exec sleep 900", driver="exec2", extra=quick),
        "java": java(jar + "\n" + quick, "stay"),
        "podman": container_task("sleep 900", NO_NETWORK, driver="podman", image=podman_support.IMAGE, extra=as_user),
    }
    for driver in ("docker", "containerd-driver"):
        tasks[driver] = container_task("sleep 900", NO_NETWORK * (driver == "docker"), driver=driver, extra=as_user)
    for driver, task in tasks.items():
        fleet.submit(job(driver, task))
    return {driver: fleet.running(driver)[0] for driver in DRIVERS}


def task_process(allocation):
    environments = ((each, each.info["environ"] or {}) for each in psutil.process_iter(["environ"]))
    own = (each for each, env in environments if env.get("NOMAD_ALLOC_ID") == allocation.id)
    return min(own, key=lambda each: (each.create_time(), each.pid))


def standing(process):
    """What the kernel lets a process see and do."""
    status = Path(f"/proc/{process.pid}/status").read_text()
    rights = re.findall(r"(?m)^(?:Uid|Gid|Groups|Cap\w+|NoNewPrivs|Seccomp):.*", status)
    spaces = [os.readlink(f"/proc/{process.pid}/ns/{kind}") for kind in ("net", "pid", "ipc", "mnt")]  # noqa: PTH115
    return {*rights, *spaces, Path(f"/proc/{process.pid}/root").stat().st_ino}


@pytest.mark.parametrize("driver", DRIVERS)
def test_a_command_has_the_tasks_user_environment_isolation_and_limits(fleet, allocations, driver):
    allocation, sleepers = allocations[driver], Sleepers()
    task = task_process(allocation)
    assert run(fleet.client, allocation, "echo $GREETING $NOMAD_TASK_NAME $CLOUD_KEY") == (0, "hello main\n", "")
    with fleet.client.execute(allocation.id, ["sh", "-c", sleepers.script]):
        command = sleepers.await_start()[0]
        # Podman adds a group for a user that the image lacks, and gives it only to later processes.
        assert standing(command) ^ standing(task) <= (
            {"Groups:\t0 ", "Groups:\t1234 "} if driver == "podman" else set()
        )
        assert command.uids().effective != 0
        own = commands.cgroups_of(command)
        assert {name: re.sub(r"/exec\.\w+$", "", path) for name, path in own.items()} == commands.cgroups_of(task)
    sleepers.await_end()
    assert task.is_running()


@pytest.mark.parametrize("driver", ["raw_exec", "exec", "exec2", "docker", "podman"])
def test_input_output_and_a_terminal_reach_the_command(fleet, allocations, driver):
    commands.check_streams(fleet.client, allocations[driver])
    commands.check_terminal(fleet.client, allocations[driver])


def test_exec2_keeps_a_command_from_what_the_task_has_not_unveiled(fleet, allocations):
    assert "Permission denied" in run(fleet.client, allocations["exec2"], "ls /etc")[2]


@pytest.mark.parametrize("driver", ["raw_exec", "exec", "docker", "podman"])
def test_a_program_that_is_not_there_is_named(fleet, allocations, driver):
    try:
        with fleet.client.execute(allocations[driver].id, ["no-such-program"]) as session:
            said = b"".join(session.communicate()).decode()
            assert session.exit_code != 0
    except serai.SeraiError as error:
        said = str(error)
    assert "no-such-program" in said


def test_a_runner_that_cannot_reach_a_containers_processes_has_them_ended_from_inside(
    engines, allocations, monkeypatch
):
    monkeypatch.setattr(command_in_container, "SessionSpec", lambda mark: {"mark": "another mark"})
    monkeypatch.setattr(command_in_container.ContainerCommand, "_point_out", lambda *_: False)
    engine, sleepers = Engine(Endpoint("Docker", engines["DOCKER_HOST"])), Sleepers()
    (container,) = engine.api.containers(filters={"label": f"serai.allocation={allocations['docker'].id}"})
    argv = ["sh", "-c", sleepers.script.replace("env -i ", "")]
    with closing(Launcher()) as launcher:
        with closing(command_in_container.ContainerCommand(engine, launcher, container["Id"], argv, None)):
            sleepers.await_start()
        sleepers.await_end()


def test_a_command_whose_container_is_removed_before_it_is_read_was_killed(engines, allocations):
    engine = Engine(Endpoint("Docker", engines["DOCKER_HOST"]))
    (model,) = engine.api.containers(filters={"label": f"serai.allocation={allocations['docker'].id}"})
    container = engine.api.create_container(model["Image"], ["sleep", "900"], network_disabled=True)["Id"]
    engine.api.start(container)
    with (
        closing(Launcher()) as launcher,
        closing(command_in_container.ContainerCommand(engine, launcher, container, ["sleep", "900"], None)) as command,
    ):
        engine.api.remove_container(container, force=True)
        assert wait_for("the exit code", lambda: command.read(1).exit_code) == 137


def test_a_killed_runner_takes_its_commands_along_and_the_next_runs_new_ones(fleet, allocations):
    sleepers = {driver: Sleepers() for driver in ("raw_exec", "exec", "docker", "podman")}
    sessions = [
        fleet.client.execute(allocations[name].id, ["sh", "-c", each.script]) for name, each in sleepers.items()
    ]
    for each in sleepers.values():
        each.await_start()
    fleet.machines["one"].kill_runner()
    for each in sleepers.values():
        each.await_end()
    fleet.machines["one"].start_runner()
    for driver in sleepers:
        attempt = lambda: run(fleet.client, allocations[driver], "echo $GREETING")  # noqa: B023, E731
        assert wait_for("a command", attempt, ignore=serai.SeraiError) == (0, "hello\n", "")
    for session in sessions:
        with session, pytest.raises(serai.NotFoundError, match="its runner restarted"):
            list(session)


@pytest.mark.parametrize("driver", ["raw_exec", "exec", "docker"])
def test_a_command_ends_with_its_task(fleet, allocations, driver):
    sleepers = Sleepers()
    with fleet.client.execute(allocations[driver].id, ["sh", "-c", sleepers.script]) as session:
        cgroups = commands.cgroups_of(sleepers.await_start()[0])
        fleet.client.signal_allocation(allocations[driver].id, "SIGKILL")
        list(session)
        assert session.exit_code == 137
        sleepers.await_end()
    own = [Path("/sys/fs/cgroup", name, path[1:]) for name, path in cgroups.items() if "/exec." in path]
    wait_for("the removal of the cgroups", lambda: not any(each.parent.exists() for each in own))
    assert fleet.finished(allocations[driver]).client_status == "failed"
