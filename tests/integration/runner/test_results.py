"""What a runner reports of a batch task's end: its exit code, its peak memory, its output and its time limit."""

import sys
from contextlib import closing

import pytest

from serai.model.task_output import DEFAULT_TAIL_BYTES, Tail, TaskOutput
from serai.store.jobs import output
from serai.store.redis.connection import Store
from tests.support.fleet import events, job, shell, task
from tests.support.programs import wait_for

LIMIT = 'meta = {{ "serai.time_limit" = "{}" }}'


@pytest.fixture(scope="module")
def fleet(shared_fleet):
    shared_fleet.add("one", SERAI_KEY_FILE=str(shared_fleet.cluster.folder / "root.key"))
    return shared_fleet


def stored(fleet, allocation):
    with closing(Store.open(fleet.cluster.url)) as store:
        found = output.load(store, "default", [allocation.id])
    return found[allocation.id].tasks if found else {}


def test_the_end_of_each_stream_is_stored_with_the_exit_code(fleet):
    tasks = (
        shell("main", "echo out; echo err >&2; exit 3"),
        shell("silent", "true", extra='lifecycle { hook = "prestart" }'),
    )
    ended = fleet.complete(job("streams", *tasks, kind="batch"))
    assert stored(fleet, ended) == {"main": TaskOutput(stdout=Tail(text="out\n"), stderr=Tail(text="err\n"))}
    assert {name: state.exit_code for name, state in ended.state.tasks.items()} == {"main": 3, "silent": 0}


def test_long_output_is_cut_to_its_end_across_rotated_files(fleet):
    lines = 168_000  # A little over one file.
    logs = "logs { max_file_size = 1 }"
    ended = fleet.complete(job("long", shell("main", f"seq {lines}", extra=logs), kind="batch"))
    whole = "".join(f"{number}\n" for number in range(1, lines + 1))
    assert 0 < (fleet.machines["one"].folder(ended) / "alloc/logs/main.stdout.1").stat().st_size < DEFAULT_TAIL_BYTES
    assert stored(fleet, ended)["main"].stdout == Tail(text=whole[-DEFAULT_TAIL_BYTES:], cut=True)


def test_a_link_in_the_place_of_a_log_is_not_followed(fleet):
    script = 'ln -sf /etc/passwd "$NOMAD_ALLOC_DIR/logs/main.stdout.0"'
    ended = fleet.complete(job("link", shell("main", script), kind="batch"))
    assert stored(fleet, ended)["main"].stdout == Tail(cut=True)


def test_a_variable_that_only_a_file_holds_is_hidden_in_the_stored_output(fleet, monkeypatch):
    monkeypatch.setenv("SERAI_KEY_FILE", str(fleet.cluster.folder / "root.key"))
    fleet.client.put_variable("nomad/jobs/hidden", {"password": "hunter22"})
    template = """template {
      data        = "key={{ with nomadVar \\"nomad/jobs/hidden\\" }}{{ .password }}{{ end }}"
      destination = "secrets/db"
    }"""
    ended = fleet.complete(job("hidden", shell("main", "cat secrets/db", extra=template), kind="batch"))
    assert stored(fleet, ended)["main"].stdout.text == "key=[redacted]"


def test_peak_memory_is_what_the_task_held_at_its_highest(fleet):
    hungry = task("main", sys.executable, "-S", "-c", "b'x' * (80 << 20)", memory=256)
    ended = fleet.complete(job("hungry", hungry, kind="batch"))
    assert 80 << 20 < ended.state.tasks["main"].peak_memory_bytes < 160 << 20


def test_a_task_past_its_time_limit_is_killed_and_fails_even_if_it_exits_with_0(fleet):
    script = "trap 'exit 0' INT; while :; do sleep 0.05; done"
    ended = fleet.complete(job("slow", shell("main", script, extra=LIMIT.format("1s")), kind="batch", attempts=1))
    assert (ended.client_status, ended.state.tasks["main"].restarts) == ("failed", 1)
    assert events(ended).count("Killing: It ran past its time limit of 1 s (serai.time_limit)") == 2
    assert "time limit" in ended.state.description


def test_a_task_within_its_time_limit_is_left_alone(fleet):
    ended = fleet.complete(job("quick", shell("main", "true", extra=LIMIT.format("1h")), kind="batch"))
    assert ended.client_status == "complete"


@pytest.mark.parametrize("config", ["", "oom_score_adj = 1"], ids=["direct", "forked"])
@pytest.mark.parametrize(
    ("text", "said"), [("#!/nowhere/sh\n", "the interpreter on its #! line"), ("echo\n", "a script needs a #! line")]
)
def test_a_file_that_cannot_run_fails_at_once_and_says_why(fleet, tmp_path, config, text, said):
    (program := tmp_path / "program").write_text(text)
    program.chmod(0o755)
    name = f"unrunnable-{len(config)}-{len(text)}"
    ended = fleet.complete(job(name, task("main", str(program), config=config), kind="batch", attempts=2))
    assert (said in ended.state.description, ended.state.tasks["main"].restarts) == (True, 0)


def test_the_next_runner_reports_the_output_of_a_task_that_ended_without_one(fleet):
    machine = fleet.machines["one"]
    running = fleet.start(
        job("meanwhile", shell("main", "until [ -e go ]; do sleep 0.05; done; echo late"), kind="batch")
    )
    machine.kill_runner()
    (machine.folder(running) / "main/go").touch()
    wait_for("its exit", lambda: not fleet.processes(running))
    machine.start_runner()
    ended = fleet.finished(running)
    assert (stored(fleet, ended)["main"].stdout.text, ended.state.tasks["main"].exit_code) == ("late\n", 0)
