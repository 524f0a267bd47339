"""Batch work from scripts and the command line, on real runners."""

import json
import re
import signal
import subprocess
import sys
from collections import Counter
from contextlib import closing
from pathlib import Path

import pytest

import serai
from tests.support.cluster import Cluster
from tests.support.fleet import Fleet, job, shell
from tests.support.programs import require, wait_for
from tests.support.terminal import on_terminal

EXAMPLE = Path(__file__).parents[3] / "examples/fan_out.py"
RUNS = 2000
PRIMES_UP_TO_200_000 = 17_984


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    with closing(Cluster(tmp_path_factory.mktemp("batch"))) as cluster, closing(Fleet(cluster)) as running:
        cluster.worker("api")
        running.add("m1")
        running.address = f"http://{cluster.env['SERAI_HTTP_ADDR']}"
        with serai.Client(running.address, token="") as client:
            wait_for("the api", client.nodes, ignore=serai.UnavailableError)
        yield running
        print(cluster.logs())


def test_every_result_comes_back_once_although_a_runner_is_killed(cluster):
    cluster.env["SERAI_RUNNER_LOST_AFTER_S"] = "5"
    with closing(Fleet(cluster)) as fleet:
        victim = fleet.add("m1", "m2", "m3", SERAI_MEMORY_TOTAL_MB="512")
        script = cluster.start(sys.executable, EXAMPLE, RUNS, log="example")
        printed = cluster.folder / "example.log"
        wait_for("results", lambda: script.poll() is not None or printed.read_text().count(" on m1") > 100, 600)
        victim.kill_runner()
        assert printed.read_text().count("\n") < RUNS
        assert script.wait(900) == 0, printed.read_text()[-2000:]

        *lines, last, total = printed.read_text().splitlines()
        runs = Counter(line.split()[0] for line in lines)
        assert (len(runs), set(runs.values())) == (RUNS, {1})
        assert total == f"There are {PRIMES_UP_TO_200_000:,} primes up to 200,000."
        assert {line.split()[-1] for line in lines} == {"m1", "m2", "m3"}
        code, shown = cluster.run("job", "results", "-json", "count-primes")
        outcomes = json.loads(shown)
        assert (code, {each["job_id"] for each in outcomes}) == (0, set(runs))
        [report] = fleet.client.result(last.split()[0], 60).tasks
        assert report.started_at >= max(each["tasks"][0]["finished_at"] for each in outcomes)


@pytest.mark.parametrize("transport", ["redis", "http"])
def test_run_uses_the_scripts_python_and_folder(fleet, tmp_path, monkeypatch, transport):
    (tmp_path / "train.py").write_text(
        "import os, sys\nheld = b'x' * (40 << 20)\nprint(os.environ['NOMAD_ALLOC_INDEX'], sys.prefix)\n"
        "sys.stderr.buffer.write(b'\\xff' + b'y' * 70000 + b'\\xfe')"
    )
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", "/nowhere")
    with serai.Client(fleet.address if transport == "http" else fleet.cluster.url) as client:
        outcome = client.run(["python", "train.py"], count=3, memory_mb=128).result(120)
    assert outcome.ok, outcome.reason
    assert [task.stdout for task in outcome.tasks] == [f"{index} {sys.prefix}\n" for index in range(3)]
    task = outcome.tasks[0]
    assert (task.node, task.exit_code, task.attempts, task.stderr[-2:]) == ("m1", 0, 1, "y\ufffd")
    assert (task.stderr_cut, task.stderr_binary, len(task.stderr.encode())) == (True, True, 65536)
    assert task.peak_memory_bytes > 40 << 20


def test_a_command_that_cannot_start_or_runs_too_long_says_so(fleet):
    absent = fleet.client.run(["no-such-program"])
    slow = fleet.client.run(["sleep", "600"], time_limit_s=0.5, retries=1)
    assert "no-such-program" in absent.result(120).reason
    assert absent.result().tasks[0].exit_code is None
    assert ("time limit" in slow.result(120).reason, slow.result().tasks[0].attempts) == (True, 2)


def test_serai_run_prints_the_output_and_retry_runs_only_what_failed(fleet):
    script = 'n=$NOMAD_ALLOC_INDEX; echo $n >> starts; echo "copy $n"; [ $n != 1 -o -e fixed ] || exit 9'
    run = fleet.cluster.run
    code, shown = run("run", "-count", 3, "--", "sh", "-c", script, env={"SERAI_ADDR": fleet.address})
    assert (code, "copy 0\ncopy 1\ncopy 2\n" in shown) == (9, True), shown
    job_id = re.match(r"Job ID: (\S+)", shown)[1]
    assert run("job", "wait", job_id)[0] == 9
    (fleet.cluster.folder / "fixed").touch()
    assert run("job", "retry", job_id) == (0, f'Retrying 1 job.\nJob "{job_id}" is complete\n')
    assert sorted((fleet.cluster.folder / "starts").read_text().split()) == ["0", "1", "1", "2"]


def test_dispatch_each_shows_its_progress(fleet):
    group = job("echo", shell("main", "echo $NOMAD_META_word"), kind="batch")
    fleet.submit(group.replace("group", 'parameterized { meta_required = ["word"] }\n group', 1))
    (fleet.cluster.folder / "words").write_text("one\ntwo\n$(three)\n")
    code, shown = on_terminal(fleet.cluster, "job", "dispatch", "-each", "words", "echo")
    assert (code, "3/3" in shown, "3 of 3 jobs completed." in shown) == (0, True, True), shown
    assert sorted(fleet.cluster.run("job", "results", "-output", "echo")[1].split()) == ["$(three)", "one", "two"]


def test_ctrl_c_stops_no_work(fleet):
    folder = fleet.cluster.folder
    argv = [require("serai"), "run", "sh", "-c", "touch begun; until [ -e go ]; do sleep 0.1; done; echo done"]
    with subprocess.Popen(
        argv,
        cwd=folder,
        env=fleet.cluster.env,
        stderr=subprocess.PIPE,
        text=True,
        # A test run that was started in the background ignores it, and would pass that on.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as waiting:
        job_id = waiting.stderr.readline().split()[-1]
        wait_for("the task", (folder / "begun").exists)
        waiting.send_signal(signal.SIGINT)
        assert waiting.wait(60) == 130
        assert f"serai job wait {job_id}" in waiting.stderr.read()
    (folder / "go").touch()
    assert fleet.client.result(job_id, 120).tasks[0].stdout == "done\n"
