"""`job wait`, `results`, `retry` and `dispatch -each`, with the test in the place of the runners."""

import json
import os
import threading
from pathlib import Path

import pytest
from click.testing import CliRunner

from serai import InputError, SeraiError
from serai.model.job import Parameterized
from serai.store.redis.connection import Store
from serai_workers.cli.commands import serai as cli
from serai_workers.cli.job.each_file import read_items
from tests.support.batch_jobs import add_node, add_runner, batch, end, parameterized, report_end

ONE_KEY = Parameterized(meta_required=["file"], meta_optional=["size"])


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def serai(pipeline, monkeypatch):
    """Runs a command while the workers run in a thread. Gives its exit code, stdout and stderr."""
    monkeypatch.setattr(os, "environ", {})
    monkeypatch.setattr(Store, "open", lambda url, **options: pipeline.store)
    monkeypatch.setattr(Store, "close", lambda self: None)
    # The workers would log to the command's own stdout.
    monkeypatch.setattr("structlog.PrintLogger.info", lambda self, message: None)
    add_node(pipeline)
    add_runner(pipeline)

    def run(*words, stdin=None):
        done = threading.Event()

        def work():
            while not done.wait(0.01):
                pipeline.settle()

        (thread := threading.Thread(target=work)).start()
        try:
            result = CliRunner().invoke(cli, words, input=stdin, standalone_mode=False, catch_exceptions=False)
        finally:
            done.set()
            thread.join()
        pipeline.settle()
        return result.return_value or 0, result.stdout, result.stderr

    return run


def test_wait_exits_with_the_works_code_and_retry_runs_only_the_failed_index(pipeline, serai):
    pipeline.run(batch(count=3))
    assert serai("job", "wait", "-timeout=10ms", "work")[0] == 124
    with pytest.raises(SeraiError, match="no result"):
        serai("job", "results", "work")
    for each in pipeline.live("work"):
        report_end(pipeline.store, each, 7 * (each.index == 1), b"out %d" % each.index, b"\x1b[2Jbad\n")
    code, shown, _ = serai("job", "wait", "work")
    assert code == 7
    assert 'Job "work" failed: 1 of 3 allocations did not complete; app[1]: The task exited with code 7' in shown
    assert "dead (failed)" in serai("job", "status", "-short", "work")[1]
    _, row = serai("job", "results", "-failed", "work")[1].splitlines()
    assert " ".join(row.split()) == "work app server 1 n1 failed 7 1 2.00s 3.0 MiB \\x1b[2Jbad"
    assert serai("job", "results", "-output", "work")[1] == "out 0\nout 1\nout 2\n"

    assert serai("job", "retry", "-detach", "work")[:2] == (0, "Retrying 1 job.\n")
    assert [each.index for each in pipeline.live("work")] == [1]
    end(pipeline, "work", 0, b"again")
    [outcome] = json.loads(serai("job", "results", "-json", "work")[1])
    assert [(task["stdout"], task["attempts"]) for task in outcome["tasks"]] == [
        ("out 0", 1),
        ("again", 2),
        ("out 2", 1),
    ]
    assert serai("job", "wait", "work")[:2] == (0, 'Job "work" is complete\n')
    assert serai("job", "retry", "work")[:2] == (0, "Nothing failed.\n")


def test_a_parameterized_job_stands_for_its_runs(pipeline, serai):
    pipeline.run(parameterized(rules='meta_required = ["file", "size"]'))
    _, shown, _ = serai(
        "job", "dispatch", "-each", "-", "-meta=size=2", "-detach", "-json", "resize", stdin="a\nb\nc\n"
    )
    first, second, third = (each["job_id"] for each in json.loads(shown))
    assert pipeline.client.job(second).stored.job.meta == {"file": "b", "size": "2"}
    end(pipeline, first, 0)
    end(pipeline, second, 3)
    _, shown, note = serai("job", "results", "resize")
    assert (len(shown.splitlines()), third in note) == (3, True)
    end(pipeline, third, 0)
    code, shown, _ = serai("job", "wait", "resize")
    assert (code, "2 of 3 jobs completed, and 1 did not." in shown) == (3, True)
    serai("job", "retry", "-detach", "resize")
    assert [each.job_id for each in pipeline.client.allocations() if each.live] == [second]
    end(pipeline, second, 0)
    assert serai("job", "wait", "resize")[:2] == (0, "3 of 3 jobs completed.\n")


def test_runs_that_wait_for_the_validator_are_waited_for_too(pipeline, serai):
    pipeline.run(parameterized())
    pipeline.client.dispatch_many("resize", [{"meta": {"file": "a"}}] * 2)
    result = CliRunner().invoke(cli, ["job", "wait", "-timeout=10ms", "resize"])
    assert (result.exit_code, "2 of 2 jobs have not ended" in result.stderr) == (124, True)


def test_a_line_that_the_job_refuses_is_named_and_nothing_is_dispatched(pipeline, serai):
    pipeline.run(parameterized())
    Path("runs.jsonl").write_text('{"file": "a"}\n\n{"fiel": "b"}\n')
    with pytest.raises(InputError, match=r"runs\.jsonl:3: Dispatch included unpermitted meta keys: fiel"):
        serai("job", "dispatch", "-each", "runs.jsonl", "resize")
    assert len(pipeline.client.jobs()) == 1


def test_a_job_that_waits_for_another_says_so_and_is_retried_with_it(pipeline, serai):
    pipeline.run(batch("first"))
    Path("last.hcl").write_text(batch("last"))
    code, shown, _ = serai("job", "run", "-after", "first", "-time-limit", "90", "last.hcl")
    assert (code, "failed to place" in shown, "first" in shown) == (0, False, True)
    assert pipeline.client.job("last").stored.job.meta == {"serai.after": "first", "serai.time_limit": "1m30s"}
    assert "first" in serai("job", "status", "last")[1].partition("\nWaiting\n")[2]
    end(pipeline, "first", 2)
    code, shown, _ = serai("job", "wait", "last")
    assert (code, shown.startswith('Job "last" was cancelled: ')) == (1, True)
    assert serai("job", "retry", "-detach", "last", "first")[0] == 0
    end(pipeline, "first", 0)
    assert len(pipeline.live("last")) == 1


@pytest.mark.parametrize("save", [str, lambda text: "\ufeff\r\n" + text.replace("\n", " \r\n\r\n")])
@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("plain.txt", "a b\n2\n"),
        ("pairs.txt", 'file="a b"\nfile=2\n'),
        ("items.jsonl", '{"meta": {"file": "a b"}}\n{"file": 2}\n'),
        ("list.json", '[{"file": "a b"},\n{"meta": {"file": "2"}}]\n'),
        ("table.CSV", "file,size\na b,\n2,\n"),
        ("table.tsv", "file\tsize\na b\t\n2\t\n"),
    ],
)
def test_each_form_of_file_gives_the_same_items(name, text, save):
    Path(name).write_bytes(save(text).encode())
    assert [item.fields for item in read_items(name, lambda: ONE_KEY)] == [{"meta": {"file": v}} for v in ("a b", "2")]


def test_a_plain_value_is_the_payload_of_a_job_that_needs_only_that():
    Path("a").write_text("text\n")
    assert read_items("a", lambda: Parameterized(payload="required"))[0].fields == {"payload": "text"}
    with pytest.raises(InputError, match="just one value"):
        read_items("a", lambda: Parameterized(payload="required", meta_required=["file"]))


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("a", b"\n\n", "a: the file has no runs"),
        ("a", "x".encode("utf-16"), "a:1: the file is not UTF-8"),
        ("a", b'{"file": "a"}\n{"file"\n', "a:2: this is not JSON"),
        ("a", b"[" * 100_000, "nested too deeply"),
        ("a", b"file=a\nb\n", "a:2: this is not KEY=VALUE"),
        ("a.csv", b"file,size\na,1\nb\n", "a.csv:3: the row has 1 cells"),
        ("a.csv", b"file,file\na,b\n", "a.csv:1: the header names a column twice"),
    ],
    ids=lambda value: repr(value)[:20],
)
def test_a_bad_file_is_refused_with_its_line(name, data, message):
    Path(name).write_bytes(data)
    with pytest.raises(InputError, match=message):
        read_items(name, lambda: ONE_KEY)
