"""The operations that ask a runner about a task, against runners that know them and that do not."""

from types import SimpleNamespace

import pytest
from click.testing import CliRunner

import serai
from serai.client.job_restart import batch_length, still_restarting
from serai.model.allocation import AllocationState, TaskState
from serai.model.runner_request import RunnerRequest
from serai.store.nodes import nodes, runner_requests
from serai_workers.cli.alloc.execute import execute
from serai_workers.cli.alloc.terminal import EscapeFilter
from serai_workers.runner import requests
from tests.support.small_cluster import job, node

EARLIER_FIELDS = {"action", "allocation_id", "task", "stream", "position", "offset", "last_lines", "wait"}


@pytest.fixture
def allocation(pipeline, monkeypatch):
    pipeline.client.report_nodes([node("one")])
    pipeline.run(job("web"))
    (placed,) = pipeline.live("web")
    with_runner = SimpleNamespace(name="one", status="ready", has_runner=True)
    monkeypatch.setattr(nodes, "get", lambda store, node_id: with_runner)
    return placed


@pytest.fixture
def earlier_runner(monkeypatch):
    """It ignores the fields that it does not know."""
    held = SimpleNamespace(find=lambda allocation_id: (None, {"main": TaskState()}))

    def ask(store, node_id, name, request):
        return requests.reply_to(RunnerRequest(**request.model_dump(include=EARLIER_FIELDS)), held)

    monkeypatch.setattr(runner_requests, "ask", ask)


@pytest.mark.parametrize(
    ("call", "aim"),
    [
        (lambda client, name: client.files(name), "read files"),
        (lambda client, name: client.read_file(name, "a"), "read files"),
        (lambda client, name: client.execute(name, ["true"]), "run commands in a task"),
        (lambda client, name: client.signal_allocation(name, "HUP"), "signal a task"),
    ],
)
def test_a_runner_of_an_earlier_release_is_named_as_too_old(pipeline, allocation, earlier_runner, call, aim):
    with pytest.raises(serai.SeraiError, match=f'node "one" is too old to {aim}: upgrade it'):
        call(pipeline.client, allocation.id)


@pytest.mark.parametrize(
    ("call", "reason"),
    [
        (lambda client, name: client.execute(name, []), "Name a command"),
        (lambda client, name: client.execute(name, "ls -l"), "as a list"),
        (lambda client, name: client.execute(name, ["a\0"]), "no NUL"),
        (lambda client, name: client.execute(name, ["echo", "x" * 200_000]), "128 KiB"),
        (lambda client, name: client.execute(name, ["\udcff"]), "not valid Unicode"),
        (lambda client, name: client.execute(name, ["ls"], "db"), 'no task "db"'),
        (lambda client, name: client.execute(name, ["ls"], terminal=(70_000, 1)), "65,535"),
        (lambda client, name: client.run_action(name, "wave"), 'no action "wave"; it has none'),
        (lambda client, name: client.files(name, "a\0"), "no NUL"),
        (lambda client, name: client.files(name, "a/" * 3000), "4,096 characters"),
        (lambda client, name: client.signal_allocation(name, "9"), "by its name"),
        (lambda client, name: client.restart_job("web", groups=["db"]), 'no group "db"'),
        (lambda client, name: client.restart_job("web", tasks=["a"], reschedule=True), "only for a restart in place"),
        *((lambda client, name, size=size: client.restart_job("web", batch_size=size), "size") for size in (0, "101%")),
    ],
)
def test_bad_input_is_refused_before_a_runner_is_asked(pipeline, allocation, monkeypatch, call, reason):
    monkeypatch.delattr(runner_requests, "ask")
    with pytest.raises(serai.SeraiError, match=reason):
        call(pipeline.client, allocation.id)


def test_a_share_of_the_allocations_is_rounded_up():
    assert [batch_length(size, 10) for size in (3, "3", "25%", "1%", "100%")] == [3, 3, 3, 1, 10]


def test_a_restart_is_over_once_each_task_that_ran_has_started_again(allocation):
    def with_tasks(**tasks):
        states = {name: TaskState(state=state, started_at=at) for name, (state, at) in tasks.items()}
        return allocation.changed(state=AllocationState(status="running", tasks=states))

    before = with_tasks(a=("running", 1), b=("running", 1), done=("dead", 1), later=("pending", None))
    now = with_tasks(a=("running", 2), b=("pending", 1), done=("dead", 1), later=("pending", None))
    assert still_restarting(before, before) == ["a", "b"]
    assert (still_restarting(before, now), still_restarting(before, now, "a")) == (["b"], [])
    assert still_restarting(before, now.changed(desired_status="stop")) == []


@pytest.mark.parametrize(
    ("typed", "passed", "ends"),
    [
        (b"~.", b"", True),
        (b"ls\r~.more", b"ls\r", True),
        (b"a~.", b"a~.", False),
        (b"~~.", b"~.", False),
        (b"~/bin\r", b"~/bin\r", False),
    ],
)
def test_the_escape_character_counts_only_at_the_start_of_a_line(typed, passed, ends):
    assert EscapeFilter(b"~").feed(typed) == (passed, ends)
    keys = EscapeFilter(b"~")
    assert any(keys.feed(bytes([key]))[1] for key in typed) == ends
    assert EscapeFilter(b"").feed(typed) == (typed, False)


def test_one_letter_flags_take_a_value_after_an_equals_sign_and_the_command_keeps_its_own():
    parsed = execute.make_context("exec", ["-i=false", "-t", "-e=none", "abc", "ls", "-t", "-i=3"]).params
    assert (parsed["with_input"], parsed["terminal"], parsed["escape"]) == (False, True, b"")
    assert parsed["argv"] == ("ls", "-t", "-i=3")
    assert execute.make_context("exec", ["abc", "ls"]).params["terminal"] is None
    assert "one ASCII character" in CliRunner().invoke(execute, ["-e", "ab", "abc", "ls"]).output
