"""A large plan is committed while the next is made."""

import threading
from collections import Counter

import pytest

from serai.store import plans
from serai.store.loop import work_until_idle
from serai_workers.placement import batch
from tests.support.samples import job, needs, node

NAMES = ("a", "b", "c", "d")


@pytest.fixture(autouse=True)
def small_transactions(monkeypatch):
    monkeypatch.setattr(plans, "ALLOCATIONS_A_TRANSACTION", 2)


def placed(pipeline):
    return Counter(each.job_id for each in pipeline.client.allocations() if each.live)


def test_woken_jobs_are_read_between_commits_and_all_placed(pipeline):
    pipeline.client.submit_many(job(name, count=3, group=needs("gpu")) for name in NAMES)
    pipeline.settle()
    pipeline.client.report_nodes([node(attributes={"gpu": "on"})])
    pipeline.settle()
    assert placed(pipeline) == dict.fromkeys(NAMES, 3)
    assert pipeline.client.fsck() == []


def test_nothing_that_builds_on_a_refused_commit_is_sent(pipeline, monkeypatch):
    pipeline.client.report_nodes([node(memory_mb=1000)])
    pipeline.settle()
    pipeline.client.submit_many(job(name, count=3, priority=60 - place) for place, name in enumerate(NAMES))
    work_until_idle(pipeline.store, "validator", pipeline.handlers["validator"])
    commit, sent = batch.commit, []

    def overtaken(store, *transactions):
        if not sent:
            pipeline.client.report_nodes([node(memory_mb=1600)])
        sent.append((threading.current_thread() is threading.main_thread(), pipeline.client.evaluations("b")[0].status))
        commit(store, *transactions)

    monkeypatch.setattr(batch, "commit", overtaken)
    pipeline.settle()
    assert sent[:2] == [(False, "pending")] * 2
    assert placed(pipeline) == {"a": 3, "b": 3}
    assert pipeline.client.evaluations("b")[0].failures == {}
    assert pipeline.client.fsck() == []
