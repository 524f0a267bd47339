"""One change reads no more, and tests no more jobs, in a cluster that holds several times as much."""

import pytest

from serai_workers.placement import planner, waiting_jobs
from tests.support.offline import Pipeline
from tests.support.samples import job, needs, node
from tests.support.traffic import measured


def finish_in_a_job_that_fits(pipeline, size):
    pipeline.client.report_nodes([node(f"n{number}", memory_mb=100_000) for number in range(2)])
    for allocation in pipeline.run(job(count=size, kind="batch")).placements:
        yield lambda name=allocation.id: pipeline.client.report_allocation(name, "complete")


def finish_in_a_job_that_waits(pipeline, size):
    pipeline.client.report_nodes([node(memory_mb=256 * size)])
    for allocation in pipeline.run(job(count=3 * size, kind="batch")).placements:
        yield lambda name=allocation.id: pipeline.client.report_allocation(name, "complete")


def dispatch_and_finish(pipeline, size):
    client = pipeline.client
    client.report_nodes([node(memory_mb=300)])
    pipeline.run(job(kind="batch", top="parameterized {}"))
    for _ in range(size):
        client.dispatch("web")
    while True:
        pipeline.settle()
        (live,) = (each for each in client.node_allocations("n1") if each.live)
        yield lambda name=live.id: (client.dispatch("web"), client.report_allocation(name, "complete"))


def flap(pipeline, size):
    pipeline.client.report_nodes([node(memory_mb=1000)])
    pipeline.client.submit_many(job(f"j{number}", memory_mb=2000 + number) for number in range(size))
    while True:
        pipeline.settle()
        yield lambda: [pipeline.client.set_eligibility("n1", eligible) for eligible in (False, True)]


def cost(workload, size, monkeypatch):
    pipeline, looked_at = Pipeline(), []
    evaluate, worth_waking = planner.evaluate, waiting_jobs.worth_waking
    with monkeypatch.context() as patch:
        patch.setattr(
            planner, "evaluate", lambda view, *rest: looked_at.extend(view.allocations) or evaluate(view, *rest)
        )
        patch.setattr(waiting_jobs, "worth_waking", lambda *given: looked_at.append(given[0]) or worth_waking(*given))
        operations = workload(pipeline, size)
        for _ in range(4):
            operation = next(operations)
            looked_at.clear()
            with measured() as traffic:
                operation()
                pipeline.settle()
    assert traffic.round_trips
    return traffic, len(looked_at)


@pytest.mark.parametrize("workload", [finish_in_a_job_that_fits, finish_in_a_job_that_waits, dispatch_and_finish, flap])
def test_the_cost_of_one_change_does_not_grow(workload, monkeypatch):
    assert cost(workload, 80, monkeypatch) == cost(workload, 40, monkeypatch)


def test_jobs_that_ask_for_different_things_are_tested_apart(pipeline):
    pipeline.client.report_nodes([node(memory_mb=100)])
    pipeline.client.submit_many(
        [job("large", memory_mb=2000), job("picky", group=needs("gpu")), job("small"), job("medium", memory_mb=700)]
    )
    pipeline.settle()
    pipeline.client.report_nodes([node(memory_mb=1000)])
    pipeline.settle()
    assert sorted(each.job_id for each in pipeline.client.allocations()) == ["medium", "small"]
