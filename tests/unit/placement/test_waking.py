import pytest

from serai.model.node import Reserved
from serai.store.admin import config
from serai.store.queues import inbox
from serai.store.queues.loop import work
from serai_workers.placement import planner
from tests.support.queues import push, work_until_idle
from tests.support.samples import job, needs, node, static_port


def runs(pipeline):
    return config.counters(pipeline.store).get("evaluations-run", 0)


def test_a_blocked_job_is_placed_when_the_attribute_appears(pipeline):
    client = pipeline.client
    client.report_nodes([node()])
    first = pipeline.run(job(group=needs("gpu")))
    assert first.failures["g"].constraint_filtered == {"${attr.gpu} = on": 1}

    client.report_nodes([node(attributes={"gpu": "on"})])
    pipeline.settle()

    registered, woken = client.evaluations("web")
    assert (registered.id, woken.id) == (first.id, first.blocked_eval)
    assert (woken.status, woken.triggered_by) == ("complete", "queued-allocs")
    assert (woken.woken_by.node, woken.woken_by.key, woken.woken_by.old, woken.woken_by.new) == (
        "n1",
        "gpu",
        None,
        "on",
    )
    assert [each.node for each in pipeline.live("web")] == ["n1"]


def test_only_the_job_that_reads_the_change_is_run_again(pipeline):
    pipeline.client.report_nodes([node(f"n{number}") for number in range(30)])
    pipeline.client.submit_many(job(f"j{number}", group=needs(f"k{number}")) for number in range(20))
    pipeline.settle()
    before = runs(pipeline)

    pipeline.client.report_nodes([node(f"n{n}", attributes={"k7": "on", "k8": "off", "other": "1"}) for n in range(30)])
    pipeline.settle()

    assert runs(pipeline) - before == 1
    assert [each.job_id for each in pipeline.client.allocations()] == ["j7"]


def test_freed_capacity_goes_to_the_highest_priority_and_then_the_oldest(pipeline):
    pipeline.client.report_nodes([node(memory_mb=1000)])
    for name, priority in (("first", 50), ("low", 20), ("z-old", 55), ("a-new", 55)):
        pipeline.run(job(name, memory_mb=800, priority=priority))
    order = []
    holder = "first"
    for _ in range(3):
        before = runs(pipeline)
        pipeline.client.stop(holder)
        pipeline.settle()
        (holder,) = (each.job_id for each in pipeline.client.allocations() if each.live)
        order.append(holder)
        assert runs(pipeline) - before == 2  # The stop, and the one job that fits.
    assert order == ["z-old", "a-new", "low"]


def test_a_node_that_suits_but_is_full_wakes_the_job_once_it_has_room(pipeline):
    pipeline.client.report_nodes([node(memory_mb=1000)])
    pipeline.run(job("filler", memory_mb=900))
    pipeline.run(job(group=needs("gpu")))
    pipeline.client.report_nodes([node(memory_mb=1000, attributes={"gpu": "on"})])
    pipeline.settle()
    assert pipeline.client.evaluations("web")[-1].failures["g"].dimension_exhausted == {"memory": 1}

    pipeline.client.stop("filler")
    pipeline.settle()
    assert len(pipeline.live("web")) == 1


@pytest.mark.parametrize(
    ("hinder", "allow"),
    [
        (lambda c: c.set_eligibility("n1", False), lambda c: c.set_eligibility("n1", True)),
        (lambda c: c.drain("n1"), lambda c: c.end_drain("n1")),
        (lambda c: c.purge_node("n1"), lambda c: c.report_nodes([node("n2")])),
        (lambda c: c.report_nodes([node(memory_mb=10)]), lambda c: c.report_nodes([node()])),
        (lambda c: c.report_nodes([node(node_pool="other")]), lambda c: c.report_nodes([node()])),
        (lambda c: c.report_nodes([node(reserved=Reserved(ports=(80,)))]), lambda c: c.report_nodes([node()])),
        (lambda c: c.submit(job("other", group=static_port(80))), lambda c: c.stop("other")),
        (
            lambda c: c.submit(job("other", kind="batch", memory_mb=4000)),
            lambda c: c.report_allocation(c.allocations("other")[0].id, "complete"),
        ),
        (
            lambda c: c.submit(job("other", priority=10, memory_mb=4000)),
            lambda c: c.configure_scheduler(preempting=["service"]),
        ),
    ],
    ids=["eligible", "drain", "join", "resize", "pool", "reserved port", "freed port", "finished", "preemption"],
)
def test_whatever_refuses_a_job_can_wake_it(pipeline, hinder, allow):
    pipeline.client.report_nodes([node()])
    hinder(pipeline.client)
    pipeline.settle()
    assert pipeline.run(job(group=static_port(80))).blocked_eval
    allow(pipeline.client)
    pipeline.settle()
    assert len(pipeline.live("web")) == 1


def test_a_change_between_planning_and_blocking_still_wakes_the_job(pipeline, monkeypatch):
    from serai_workers.placement.worker import handler

    store, evaluate = pipeline.store, planner.evaluate
    pipeline.client.report_nodes([node()])
    pipeline.settle()
    pipeline.client.submit(job(group=needs("gpu")))
    work_until_idle(store, "validator", pipeline.handlers["validator"])

    def overtaken(*arguments):
        monkeypatch.undo()
        plan = evaluate(*arguments)
        pipeline.client.report_nodes([node(attributes={"gpu": "on"})])
        assert work_until_idle(store, "placement", handler(store)) == 1
        return plan

    monkeypatch.setattr(planner, "evaluate", overtaken)
    work(store, inbox.claim(store, "placement", 10), pipeline.handlers["placement"])
    assert pipeline.client.job("web").state.blocked_eval
    pipeline.settle()
    assert len(pipeline.live("web")) == 1


def test_a_job_keeps_one_blocked_evaluation(pipeline):
    pipeline.client.report_nodes([node(memory_mb=600)])
    for count in (3, 4, 5):
        pipeline.run(job(count=count))
    pipeline.client.report_nodes([node("n2", memory_mb=300)])
    pipeline.settle()
    (blocked,) = (each for each in pipeline.client.evaluations("web") if each.status == "blocked")
    assert blocked.failures["g"].unplaced == 2

    pipeline.client.stop("web")
    pipeline.settle()
    assert {each.status for each in pipeline.client.evaluations("web")} == {"complete", "canceled"}


def test_a_system_job_follows_nodes(pipeline):
    pipeline.client.report_nodes([node(attributes={"gpu": "on"}), node("n2")])
    pipeline.run(job(kind="system", group=needs("gpu")))
    pipeline.client.report_nodes([node(name, attributes={"gpu": "on"}) for name in ("n2", "n3")])
    pipeline.settle()
    assert sorted(each.node for each in pipeline.live("web")) == ["n1", "n2", "n3"]


def test_the_evicted_wait_as_blocked_and_come_back(pipeline):
    pipeline.client.configure_scheduler(preempting=["service"])
    pipeline.client.report_nodes([node(memory_mb=1000)])
    pipeline.run(job("low", memory_mb=800, priority=10))
    assert pipeline.run(job("high", memory_mb=800, priority=90)).placements
    *_, evicted, waiting = pipeline.client.evaluations("low")
    assert (evicted.triggered_by, waiting.status) == ("preemption", "blocked")

    pipeline.client.stop("high")
    pipeline.settle()
    assert len(pipeline.live("low")) == 1


def test_a_job_that_breaks_the_scheduler_fails_alone(pipeline, monkeypatch):
    evaluate = planner.evaluate

    def fragile(view, table, context):
        plan = evaluate(view, table, context)
        if view.stored.job.id == "bad":
            raise ZeroDivisionError("no luck")
        return plan

    monkeypatch.setattr(planner, "evaluate", fragile)
    pipeline.client.report_nodes([node(memory_mb=1000)])
    bad, good = pipeline.client.submit_many([job("bad", memory_mb=800, priority=90), job("good", memory_mb=800)])
    pipeline.settle()
    assert bad.wait(0).status == "failed"
    assert "no luck" in bad.wait(0).description
    assert len(good.wait(0).placements) == 1


def test_the_audit_places_and_counts_a_job_that_was_missed(pipeline):
    pipeline.client.report_nodes([node()])
    pipeline.run(job(group=needs("gpu")))
    push(pipeline.store, "keeper", "audit:")
    pipeline.settle()
    assert "audit-placed" not in config.counters(pipeline.store)

    pipeline.client.report_nodes([node(attributes={"gpu": "on"})])
    pipeline.store.call("DEL", f"serai:node-changes:{pipeline.client.node('n1').id}")
    pipeline.settle()
    assert not pipeline.live("web")
    push(pipeline.store, "keeper", "audit:")
    pipeline.settle()
    assert pipeline.live("web")
    assert config.counters(pipeline.store)["audit-placed"] == 1
