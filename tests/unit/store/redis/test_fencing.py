import time

import pytest
from rq.job import JobStatus

from serai.client import submitting
from serai.model.problem import UnansweredError
from serai.store.jobs import submissions
from serai.store.queues import inbox, wakeups
from serai.store.redis import keys
from serai.store.redis.transaction import ConflictError, Transaction, commit
from tests.support import samples
from tests.support.queues import push
from tests.support.shell_jobs import job


@pytest.fixture
def lease(store):
    push(store, "placement", "node:a")
    return inbox.claim(store, "placement", 10)


def run_out(store):
    store.call("ZADD", keys.inbox("placement", "leased"), 1, "node:a")


def write(store, lease):
    """Like the plan of a woken job, it acknowledges nothing."""
    transaction = Transaction()
    transaction.call("INCR", "written")
    with store.fenced(lease.fence):
        commit(store, transaction)


def test_nothing_is_committed_once_the_lease_has_run_out(store, lease):
    write(store, lease)
    run_out(store)
    with pytest.raises(ConflictError):
        write(store, lease)
    assert store.call("GET", "written") == "1"


def test_nothing_is_committed_once_another_worker_has_the_lease(store, lease):
    run_out(store)
    assert inbox.claim(store, "placement", 10).items == ["node:a"]
    with pytest.raises(ConflictError):
        write(store, lease)


def test_a_late_renewal_does_not_revive_a_lease(store, lease):
    run_out(store)
    store.script("keep_alive", "placement", "worker", inbox.LEASE_MS, lease.token, "node:a")
    with pytest.raises(ConflictError):
        write(store, lease)


def test_a_waiting_job_is_read_again_after_a_reconnection(pipeline, store):
    pipeline.run(samples.job(group=samples.needs("gpu", "old")))
    pipeline.client.report_nodes([samples.node()])
    pipeline.settle()
    # Another version under the same revision, as a Redis that lost writes can hold.
    store.call("HSET", keys.JOBS, "default/web", store.call("HGET", keys.JOBS, "default/web").replace('"old"', '"new"'))
    store.generation += 1
    pipeline.client.report_nodes([samples.node(attributes={"gpu": "new"})])
    pipeline.settle()
    assert pipeline.live("web")


def test_a_claim_whose_reply_was_lost_is_made_again_at_once(store, lease):
    push(store, "placement", "node:b")
    inbox.claim(store, "placement", 10, token="lost")
    assert inbox.claim(store, "placement", 10, token="lost", again=True).items == ["node:b"]
    assert not store.call("HGETALL", keys.inbox("placement", "failures"))


def test_a_submission_that_timed_out_is_not_sent_again(pipeline, monkeypatch):
    tries = []

    def hang(store, batch):
        tries.append(batch)
        time.sleep(0.02)
        raise UnansweredError("timeout")

    monkeypatch.setattr(submitting, "RESEND_WITHIN_S", 0.01)
    monkeypatch.setattr(submissions, "submit", hang)
    with pytest.raises(UnansweredError):
        pipeline.client.submit(job())
    assert len(tries) == 1


def test_a_wake_up_that_a_killed_worker_left_is_cleared_away_quietly(store, caplog):
    queue = wakeups.queue(store, "placement")
    left = queue.enqueue(wakeups.FUNCTION_NAME)
    queue.remove(left)
    left.set_status(JobStatus.STARTED)
    store.call("ZADD", queue.started_job_registry.key, 1, f"{left.id}:execution")
    wakeups.WakeUpWorker(store, "placement").run_maintenance_tasks()
    assert queue.failed_job_registry.count == 1
    assert "AbandonedJobError" not in caplog.text
