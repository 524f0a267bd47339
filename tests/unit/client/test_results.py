"""Outcomes, `as_completed`, `dispatch_many`, `after` and `run`, over both transports."""

import sys
import time
from collections import Counter
from pathlib import Path

import pytest

import serai
from serai.client import client_on, operations_of, waiting
from serai.cluster.operations import ClusterOperations
from serai.events.catalogue import CollectJob, CollectReceipts
from serai.security.grants import Grants
from serai.security.rights import Caller, Rights
from serai.store.jobs import outcomes, output
from serai.store.redis import keys
from tests.support import small_cluster
from tests.support.batch_jobs import add_node, add_runner, batch, end, keep_later, parameterized, report_end

HOUR = 3600
COLLECT, EXPIRE = CollectJob(job="default/work").item, CollectReceipts().item

over_both = pytest.mark.usefixtures("either_transport")


@pytest.fixture(autouse=True)
def _node(pipeline):
    add_node(pipeline, **{"driver.raw_exec": "1"})


def files(count):
    return [{"meta": {"file": str(number)}} for number in range(count)]


@over_both
def test_a_result_has_each_copy_in_order_with_its_output(pipeline):
    handle = pipeline.client.submit(batch(count=12))
    pipeline.settle()
    assert handle.wait(0).placed == 12
    with pytest.raises(TimeoutError, match='job "work" is still running'):
        handle.result(0)
    for each in pipeline.live("work"):
        report_end(pipeline.store, each, 0, b"out %d" % each.index, b"err", at=1000.0)
    pipeline.settle()
    outcome = handle.result(0)
    assert (outcome.ok, outcome.status, outcome.reason) == (True, "complete", "")
    assert [(task.index, task.stdout) for task in outcome.tasks] == [(n, f"out {n}") for n in range(12)]
    task = outcome.tasks[0]
    assert (task.group, task.task, task.node, task.exit_code, task.attempts) == ("app", "server", "n1", 0, 1)
    assert (task.started_at, task.finished_at, task.peak_memory_bytes, task.stderr) == (998, 1000, 3 << 20, "err")
    assert pipeline.client.result("work", 0) == outcome


@over_both
def test_failed_work_is_an_outcome_and_odd_output_is_marked(pipeline):
    handle = pipeline.client.submit(batch())
    end(pipeline, "work", 7, b"x" * 70_000 + b"end", b"\xff\x00")
    outcome = handle.result(0)
    assert (outcome.ok, outcome.status, outcome.reason) == (False, "failed", "The task exited with code 7")
    [task] = outcome.tasks
    assert (task.exit_code, len(task.stdout), task.stdout[-3:], task.stderr) == (7, 65536, "end", "\ufffd\x00")
    assert (task.stdout_cut, task.stdout_binary, task.stderr_cut, task.stderr_binary) == (True, False, True, True)


def test_a_result_waits_through_rescheduling_and_counts_collected_attempts(pipeline, monkeypatch):
    add_runner(pipeline)
    handle = pipeline.client.submit(batch(reschedules=1))
    end(pipeline, "work", 1, b"first", restarts=2, at=time.time() - 60)
    with pytest.raises(TimeoutError):
        handle.result(0)
    keep_later(pipeline, monkeypatch, 2 * HOUR, COLLECT)
    assert len(pipeline.client.allocations("work")) == 1
    assert pipeline.client.fsck() == []
    end(pipeline, "work", 0, b"second")
    assert [(task.attempts, task.stdout) for task in handle.result(0).tasks] == [(4, "second")]
    keep_later(pipeline, monkeypatch, 5 * HOUR, COLLECT)
    assert pipeline.store.call("HLEN", keys.OUTPUT) == 1
    assert pipeline.client.fsck() == []


@over_both
def test_a_result_outlives_its_node_its_job_and_a_restore_and_then_expires(pipeline, monkeypatch, tmp_path):
    client = pipeline.client
    client.submit(batch(count=2))
    end(pipeline, "work", 0, b"kept")
    before = client.result("work", 0)
    client.purge_node("n1")
    keep_later(pipeline, monkeypatch, 5 * HOUR, COLLECT, EXPIRE)
    assert (client.jobs(), client.allocations()) == ([], [])
    client.save_snapshot(tmp_path / "saved")
    client.restore_snapshot(tmp_path / "saved", force=True)
    assert client.result("work", 0) == before
    assert client.fsck() == []
    keep_later(pipeline, monkeypatch, 0, EXPIRE, keep_results_s=1e-9)
    with pytest.raises(serai.NotFoundError):
        client.result("work", 0)
    assert not pipeline.store.call("EXISTS", keys.OUTPUT, keys.OUTPUT_ORDER, keys.OUTCOMES, keys.OUTCOME_ORDER)
    assert client.fsck() == []


def test_a_later_job_of_the_same_id_has_its_own_result_and_a_purge_deletes_both(pipeline, monkeypatch):
    client = pipeline.client
    client.submit(batch())
    end(pipeline, "work", 0, b"old")
    keep_later(pipeline, monkeypatch, 5 * HOUR, COLLECT)
    client.submit(batch())
    with pytest.raises(TimeoutError, match="queued"):
        client.result("work", 0)
    end(pipeline, "work", 0, b"new")
    assert [(task.stdout, task.attempts) for task in client.result("work", 0).tasks] == [("new", 1)]
    client.stop("work", purge=True)
    pipeline.settle()
    keep_later(pipeline, monkeypatch, HOUR, COLLECT)
    with pytest.raises(serai.NotFoundError):
        client.result("work", 0)
    assert not pipeline.store.call("EXISTS", keys.OUTPUT, keys.OUTCOMES)


def test_a_changed_job_has_the_result_of_its_latest_version(pipeline):
    pipeline.client.submit(batch())
    end(pipeline, "work", 1)
    handle = pipeline.client.submit(batch(count=2))
    end(pipeline, "work", 0)
    assert [(task.ok, task.attempts) for task in handle.result(0).tasks] == [(True, 1), (True, 1)]


def test_the_oldest_output_makes_room_and_its_exit_code_stays(pipeline, monkeypatch):
    keep_later(pipeline, monkeypatch, 0, EXPIRE, result_budget_mb=1)
    pipeline.run(batch(count=20))
    for each in sorted(pipeline.live("work"), key=lambda each: each.index):
        for _ in range(2):
            report_end(pipeline.store, each, 0, b"x" * 65536)
    pipeline.settle()
    tasks = pipeline.client.result("work", 0).tasks
    assert [task.output_missing for task in tasks] == ["dropped"] * 5 + [""] * 15
    assert (tasks[0].exit_code, tasks[0].stdout, tasks[0].stdout_cut) == (0, "", True)
    assert int(pipeline.store.call("HGET", keys.OUTPUT_SPACE, output.BYTES)) <= 1 << 20
    assert pipeline.client.fsck() == []


def test_the_oldest_archived_result_goes_when_all_take_too_much(pipeline, monkeypatch):
    for name in ("a", "b", "c"):
        pipeline.client.submit(batch(name))
        end(pipeline, name, 0, b"text")
        keep_later(pipeline, monkeypatch, 5 * HOUR, CollectJob(job=f"default/{name}").item)
    used = int(pipeline.store.call("HGET", keys.OUTPUT_SPACE, outcomes.ARCHIVED_BYTES))
    monkeypatch.setattr(outcomes, "MAX_ARCHIVED_BYTES", used - 1)
    keep_later(pipeline, monkeypatch, 0, EXPIRE)
    assert sorted(pipeline.store.call("HKEYS", keys.OUTCOMES)) == ["default/b", "default/c"]
    assert pipeline.client.fsck() == []


def test_fsck_repairs_the_counts_and_indexes_of_results(pipeline):
    pipeline.client.submit(batch())
    end(pipeline, "work", 0, b"text")
    pipeline.store.batch([("DEL", keys.OUTPUT_ORDER, keys.OUTPUT_SPACE), ("HSET", keys.OUTPUT, "default/gone", "{}")])
    assert [fault.repaired for fault in pipeline.client.fsck(repair=True)] == [True] * 3
    assert pipeline.client.fsck() == []
    assert pipeline.client.result("work", 0).tasks[0].stdout == "text"


@over_both
def test_a_stopped_job_has_not_succeeded_unless_its_work_was_done(pipeline):
    client = pipeline.client
    client.submit_many([batch("early"), batch("late")])
    end(pipeline, "late", 0, b"done")
    handles = [client.stop("early"), client.stop("late")]
    pipeline.settle()
    early, late = (each.result(0) for each in handles)
    assert (early.ok, early.status, [task.ok for task in early.tasks]) == (False, "stopped", [False])
    assert (late.ok, late.tasks[0].stdout) == (True, "done")


@over_both
def test_what_has_no_result_says_why(pipeline):
    client = pipeline.client
    client.submit_many([small_cluster.job("web"), parameterized()])
    refused = client.dispatch("resize", meta={"wrong": "1"})
    pipeline.settle()
    for name, message in (("web", "not meant to end"), ("resize", "only launches"), ("none", "No job matches")):
        with pytest.raises(serai.SeraiError, match=message):
            client.result(name)
    assert list(serai.as_completed([refused, refused])) == [refused]
    with pytest.raises(serai.JobError, match="unpermitted"):
        refused.result()
    with pytest.raises(serai.SeraiError, match="takes handles"):
        serai.as_completed(["work"])


def test_a_result_is_not_waited_for_without_a_validator(pipeline, monkeypatch):
    monkeypatch.setattr(waiting, "UNAVAILABLE_TIMEOUT_S", 0.1)
    with pytest.raises(serai.UnavailableError, match="No validator worker"):
        pipeline.client.submit(batch()).result()


def test_a_dispatch_finds_its_run_after_the_receipt_and_the_run_are_collected(pipeline, monkeypatch):
    pipeline.run(parameterized("re[s]ize*"))
    handle = pipeline.client.dispatch("re[s]ize*", meta={"file": "a"})
    pipeline.settle()
    [run] = pipeline.client.allocations()
    end(pipeline, run.job_id, 0, b"found")
    keep_later(pipeline, monkeypatch, 5 * HOUR, CollectJob(job=run.job_key).item, EXPIRE, keep_finished_s=1e-9)
    assert not pipeline.store.call("EXISTS", keys.VERDICTS, keys.ALLOCATIONS)
    assert (handle.result(0).tasks[0].stdout, handle.job_id) == ("found", run.job_id)


def test_output_needs_the_right_to_read_logs_in_that_namespace(pipeline):
    pipeline.client.submit(batch())
    end(pipeline, "work", 0, b"private")

    def operations(**granted):
        rights = Rights(namespaces=Grants.of((name, frozenset(words.split())) for name, words in granted.items()))
        return operations_of(pipeline.client).as_caller(Caller(rights=rights))

    assert client_on(operations(default="read-job read-logs")).result("work", 0).tasks[0].stdout == "private"
    elsewhere = operations(default="read-job", other="read-job read-logs")
    [task] = client_on(elsewhere).result("work", 0).tasks
    assert (task.exit_code, task.stdout, task.output_missing) == (0, "", "denied")
    assert elsewhere.task_output("other", [task.allocation_id]) == {}
    with pytest.raises(serai.PermissionDeniedError, match="read-job"):
        client_on(operations(other="read-job")).result("work", 0)
    assert operations(other="read-job").job_news(0).jobs == []


@over_both
def test_as_completed_yields_in_the_order_of_the_ends_and_asks_only_about_those(pipeline, monkeypatch):
    pipeline.run(parameterized())
    runs = pipeline.client.dispatch_many("resize", files(30))
    asked, load = Counter(), outcomes.load
    monkeypatch.setattr(outcomes, "load", lambda store, jobs: asked.update(jobs) or load(store, jobs))
    completed = serai.as_completed(runs, timeout=120)
    for run in runs[:-11:-1]:
        end(pipeline, run.job_id, 0, run.job_id.encode())
        assert next(completed) is run
        assert run.result().tasks[0].stdout == run.job_id
    assert (asked[f"default/{runs[0].job_id}"], max(asked.values())) == (1, 2)
    with pytest.raises(TimeoutError, match="20 of 30 jobs have not ended"):
        list(serai.as_completed(runs, timeout=0))


def test_as_completed_misses_nothing_when_the_log_has_a_gap(pipeline, monkeypatch):
    pipeline.run(parameterized())
    runs = pipeline.client.dispatch_many("resize", files(20))
    completed = serai.as_completed(runs, timeout=30)
    end(pipeline, runs[0].job_id)
    assert next(completed) is runs[0]
    end(pipeline, runs[1].job_id)
    add_node(pipeline, "n2")
    pipeline.store.call("XTRIM", keys.EVENTS, "MAXLEN", 1)
    monkeypatch.setattr("serai.store.admin.events.EVENT_LOG_LENGTH", 1)
    assert next(completed) is runs[1]


def test_a_wait_outlasts_an_outage(pipeline, monkeypatch):
    handle = pipeline.client.submit(batch())
    end(pipeline, "work")
    failures, real = [serai.UnavailableError("away")] * 2, ClusterOperations.outcomes

    def flaky(self, jobs):
        if failures:
            raise failures.pop()
        return real(self, jobs)

    monkeypatch.setattr(ClusterOperations, "outcomes", flaky)
    assert handle.result().ok


@over_both
@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ("a.jpg", "must be a dictionary"),
        ({"file": "a"}, "'file' is not one of"),
        ({"meta": {"file": 1}}, "text to text"),
        ({"meta": {"file": "\udc80"}}, "not valid Unicode"),
        ({"meta": {"file": "a"}, "payload": b"x" * 20_000}, "exceeds"),
        ({"meta": {}}, "required meta keys: file"),
    ],
)
def test_one_bad_item_queues_nothing(pipeline, bad, message):
    pipeline.run(parameterized())
    with pytest.raises(serai.JobError, match=f"item 2: .*{message}"):
        pipeline.client.dispatch_many("resize", [*files(2), bad])
    pipeline.settle()
    assert len(pipeline.client.jobs()) == 1


@over_both
@pytest.mark.parametrize("how", ["submit", "dispatch", "dispatch_many", "run"])
def test_a_job_starts_after_its_dependencies(pipeline, how):
    client = pipeline.client
    pipeline.run(parameterized())
    first = client.dispatch("resize", meta={"file": "a"})
    pipeline.settle()
    after = [first, client.submit(batch("second")).job_id]
    pipeline.settle()
    last = {
        "submit": lambda: client.submit(batch(), after=after),
        "dispatch": lambda: client.dispatch("resize", meta={"file": "b"}, after=after),
        "dispatch_many": lambda: client.dispatch_many("resize", files(1), after=after)[0],
        "run": lambda: client.run(["true"], after=after),
    }[how]()
    end(pipeline, first.job_id)
    with pytest.raises(TimeoutError, match="still waiting"):
        last.result(0)
    assert pipeline.live(last.job_id) == []
    end(pipeline, "second")
    assert len(pipeline.live(last.job_id)) == 1


@over_both
def test_a_failed_dependency_cancels_a_job_unless_it_runs_regardless(pipeline):
    first = pipeline.client.submit(batch("first"))
    pipeline.settle()
    canceled = pipeline.client.submit(batch("canceled"), after=first)
    pipeline.client.submit(batch("cleanup"), after="first", after_failure="run")
    end(pipeline, "first", 1)
    outcome = canceled.result(0)
    assert (outcome.ok, outcome.status, outcome.tasks) == (False, "canceled", ())
    assert '"first"' in outcome.reason
    assert len(pipeline.live("cleanup")) == 1


def test_a_dependency_is_a_handle_or_an_id_of_the_same_namespace(pipeline):
    other = pipeline.client.in_namespace("other").submit(batch())
    for after, message in ((other, 'in namespace "other"'), ([3], "handles and job IDs"), ("", "handles and job IDs")):
        with pytest.raises(serai.JobError, match=message):
            pipeline.client.submit(batch(), after=after)


@over_both
def test_run_makes_a_job_that_sees_the_callers_folder_and_python(pipeline, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    handle = pipeline.client.run(["./train.sh", "a b"], count=3, memory_mb=512, gpus=1, time_limit_s=90)
    pipeline.settle()
    assert handle.accepted(0) == []
    job = pipeline.client.job(handle.job_id).stored.job
    [group], [task] = job.groups, job.groups[0].tasks
    assert (job.type, job.meta, group.count, task.driver) == ("batch", {"serai.time_limit": "1m30s"}, 3, "raw_exec")
    assert task.config == {"command": str(tmp_path / "train.sh"), "args": ["a b"], "work_dir": str(tmp_path)}
    assert task.env["PATH"].startswith(f"{Path(sys.executable).parent}:")
    assert (task.resources.memory_mb, task.resources.devices[0].count, task.restart.attempts) == (512, 1, 0)


def test_run_with_an_image_passes_on_nothing_of_the_callers(pipeline):
    handle = pipeline.client.run(["true"], image="busybox:1")
    pipeline.settle()
    task = pipeline.client.job(handle.job_id).stored.job.groups[0].tasks[0]
    assert (task.driver, task.env, task.config) == ("docker", {}, {"command": "true", "args": [], "image": "busybox:1"})


@over_both
def test_run_says_how_to_allow_its_driver(pipeline):
    add_node(pipeline)
    with pytest.raises(serai.JobError, match=r'No node offers the driver "raw_exec".*serai dev -raw-exec'):
        pipeline.client.run(["true"])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"argv": "echo hi"}, "a list of texts"),
        ({"argv": []}, "a list of texts"),
        ({"count": 0}, "count is a whole number"),
        ({"memory_mb": "1G"}, "memory_mb is a whole number"),
        ({"time_limit_s": float("nan")}, "positive number"),
        ({"driver": "docker"}, "with an image"),
        ({"env": {"A": 1}}, "text to text"),
    ],
)
def test_run_refuses_bad_arguments(pipeline, arguments, message):
    with pytest.raises(serai.JobError, match=message):
        pipeline.client.run(**{"argv": ["true"]} | arguments)
