"""Workers that remember a large batch job plan it as one that reads all of it would."""

from collections import Counter
from random import Random

import pytest

from serai.scheduling.evaluate import evaluate
from serai.scheduling.plan import EvaluationContext
from serai.scheduling.reconcile import settling
from serai.store.jobs import change_feed, views
from serai.store.nodes import nodes
from serai.store.nodes.fleet_cache import FleetCache
from serai.store.queues import inbox
from serai.store.queues.loop import work
from serai.store.redis import keys
from serai_workers.placement import planner
from serai_workers.placement.worker import handler
from tests.support.queues import push, work_until_idle
from tests.support.samples import job, node

NODES = ("n0", "n1", "n2")
ONE_MORE_TRY = 'reschedule {\n attempts = 1\n interval = "24h"\n delay = "5s"\n unlimited = false\n}'


def batch(count, image="app:1"):
    return job(count=count, kind="batch", group=ONE_MORE_TRY, image=image)


def act(pipeline, random):
    client, name = pipeline.client, random.choice(NODES)
    live, roll = pipeline.live("web"), random.random()
    if live and roll < 0.7:
        for each in random.sample(live, min(len(live), random.randint(1, 3))):
            client.report_allocation(each.id, random.choice(["running", "complete", "complete", "failed"]))
    elif roll < 0.76:
        client.stop_allocation(random.choice(client.allocations("web")).id)
    elif roll < 0.8:
        pipeline.store.call("ZADD", keys.HEARTBEATS, 0, client.node(name).id)
        nodes.mark_silent_down(pipeline.store, 1)
    elif roll < 0.83:
        client.submit(batch(random.choice([25, 60]), random.choice(["app:1", "app:2"])))
    elif roll < 0.86:
        client.submit(job("urgent", count=random.randint(0, 2), priority=90))
    else:
        client.report_nodes([node(name, memory_mb=1100, node_pool=random.choice(["default"] * 5 + ["other"]))])


def assert_nothing_is_left_to_do(pipeline, now):
    snapshot, fleet = views.load(pipeline.store, ["default/web"])["default/web"], FleetCache(pipeline.store)
    fleet.refresh()
    plan = evaluate(snapshot.view, fleet.table, EvaluationContext("", now))
    assert (plan.placements, plan.updates) == ([], [])
    found = snapshot.view.allocations
    assert max(Counter(each.index for each in found if each.live).values(), default=1) == 1
    statuses = Counter(
        "complete" if each.client_status == "pending" and not each.live else each.client_status for each in found
    )
    statuses["starting"] = statuses.pop("pending", 0)
    statuses["queued"] = plan.failures["g"].unplaced if plan.failures else 0
    assert +Counter(dict(snapshot.evaluations.state.summary["g"])) == +statuses


@pytest.mark.parametrize("seed", range(4))
def test_any_history_on_two_workers(pipeline, monkeypatch, seed):
    random, store, narrowed = Random(seed), pipeline.store, []
    clock = type("Clock", (), {"time": staticmethod(lambda: 4e9)})  # So late that no reschedule waits.
    monkeypatch.setattr(planner, "time", clock)
    monkeypatch.setattr(settling, "MIN_COPIES", 2)
    monkeypatch.setattr(change_feed, "EVENTS_PER_READ", 7)
    monkeypatch.setattr(planner, "evaluate", lambda view, *rest: narrowed.append(view.settled) or evaluate(view, *rest))
    workers = [handler(store, random) for _ in range(2)]
    pipeline.client.configure_scheduler(preempting=["service"])
    pipeline.client.report_nodes([node(name, memory_mb=1100) for name in NODES])
    pipeline.run(batch(60))
    for _ in range(40):
        act(pipeline, random)
        work_until_idle(store, "validator", pipeline.handlers["validator"])
        while (lease := inbox.claim(store, "placement", random.randint(1, 3))).items:
            work(store, lease, random.choice(workers))
        assert_nothing_is_left_to_do(pipeline, clock.time())
    assert sum(each is not None for each in narrowed) > 10
    assert pipeline.client.fsck() == []


def test_a_job_that_runs_a_few_at_a_time_runs_each_index_once_and_ends(pipeline):
    pipeline.client.report_nodes([node(memory_mb=256 * 9)])
    pipeline.run(batch(70))
    while live := pipeline.live("web"):
        for each in live[:6]:
            pipeline.client.report_allocation(each.id, "complete")
        pipeline.settle()
    assert sorted(each.index for each in pipeline.client.allocations("web")) == list(range(70))
    state = pipeline.client.job("web").state
    assert (state.status, state.summary["g"].complete) == ("dead", 70)


def test_a_worker_that_is_too_far_behind_the_log_reads_the_job_again(pipeline, monkeypatch):
    pipeline.client.report_nodes([node(memory_mb=100_000)])
    first, second, *_ = pipeline.run(batch(40)).placements[::-1]
    pipeline.client.report_allocation(first.id, "complete")
    pipeline.settle()
    monkeypatch.setattr(change_feed, "MAX_BEHIND", 0)
    pipeline.client.report_allocation(second.id, "complete")
    pipeline.store.call("DEL", keys.EVENTS)
    push(pipeline.store, "placement", "job:default/web")
    pipeline.settle()
    assert pipeline.client.job("web").state.summary["g"].complete == 2
