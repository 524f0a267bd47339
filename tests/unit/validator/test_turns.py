"""The cap on a parameterized job's runs, and taking turns with other owners."""

import pytest

from serai.store.jobs import jobs
from serai.store.queues import inbox
from serai.store.queues.loop import BATCH_SIZE, work
from serai.store.redis import keys
from serai.store.redis.transaction import commit_each
from serai_workers.validator import worker as validator
from tests.support.batches import ON_REQUEST, Batches, batch
from tests.support.queues import work_until_idle


@pytest.fixture
def flow(pipeline):
    batches = Batches(pipeline)
    yield batches
    pipeline.settle()
    assert batches.faults() == []


def one_batch(flow, name):
    work(flow.store, inbox.claim(flow.store, name, BATCH_SIZE), flow.pipeline.handlers[name])


def test_runs_past_the_cap_are_blocked_and_start_in_order_as_others_end(flow):
    flow.submit(batch("p", ON_REQUEST, max_running=2))
    runs = flow.dispatch("p", 5)
    assert flow.running() == set(runs[:2])
    why = flow.client.why(runs[2])
    assert (why.status, why.summary) == (
        "blocked",
        'it waits for its turn: "p" allows 2 runs at once (serai.max_running)',
    )
    assert flow.faults() == []
    flow.end(runs[0], "failed")
    assert flow.running() == {runs[1], runs[2]}
    flow.client.stop(runs[3])
    flow.client.stop(runs[1])
    assert flow.running() == {runs[2], runs[4]}
    flow.end(runs[2])
    flow.end(runs[4])
    family = (keys.started_runs, keys.held_runs, keys.held_run_owners)
    assert not flow.store.call("EXISTS", *(key("default/p") for key in family))


def test_a_new_version_changes_the_cap_for_the_runs_that_wait(flow):
    flow.submit(batch("p", ON_REQUEST, max_running=1))
    runs = flow.dispatch("p", 5)
    flow.submit(batch("p", ON_REQUEST, max_running=3))
    assert flow.running() == set(runs[:3])
    flow.submit(batch("p", ON_REQUEST))
    assert flow.running() == set(runs)


def test_a_retry_and_a_run_whose_dependency_has_ended_wait_for_their_turn(flow):
    flow.submit(batch("setup"), batch("p", ON_REQUEST, max_running=1))
    (late,) = flow.dispatch("p", 1, after=["setup"])
    first, second = flow.dispatch("p", 2)
    assert flow.running() == {"setup", first}
    flow.end(first, "failed")
    flow.retry(first)
    flow.end("setup")
    for run in (second, first, late):
        assert flow.running() == {run}
        flow.end(run)


def test_two_validators_cannot_give_out_one_turn_twice(flow):
    flow.submit(batch("setup"), batch("p", ON_REQUEST, max_running=1))
    flow.dispatch("p", 2, after=["setup"])
    flow.pipeline.settle()
    flow.client.report_allocation(flow.pipeline.live("setup")[0].id, "complete")
    work_until_idle(flow.store, inbox.PLACEMENT, flow.pipeline.handlers["placement"])
    leases = [inbox.claim(flow.store, inbox.VALIDATOR, 1) for _ in range(2)]
    decided = [validator._release(flow.store, lease, lease.messages[0]) for lease in leases]
    assert [bool(refusal) for refusal in commit_each(flow.store, decided)] == [False, True]
    inbox.give_back(flow.store, leases[1])
    assert len(flow.running()) == 1


def test_under_the_cap_a_higher_priority_goes_first_and_owners_alternate(flow):
    flow.submit(batch("p", ON_REQUEST, max_running=1))
    many = flow.dispatch("p", 70)
    other = flow.answer(flow.client.dispatch("p")).job_id
    urgent = flow.answer(flow.client.dispatch("p", priority=60)).job_id
    order = []
    for _ in range(5):
        order += flow.running()
        flow.end(order[-1])
    assert order[:3] == [many[0], urgent, many[1]]
    assert other in order


def test_many_runs_hold_up_another_job_for_one_batch_in_either_inbox(flow, monkeypatch):
    monkeypatch.setattr(validator, "RUNS_PER_BATCH", 100)
    flow.submit(batch("p", ON_REQUEST))
    flow.dispatch("p", 300)
    one_batch(flow, inbox.VALIDATOR)
    first = flow.client.submit(batch("first"))
    one_batch(flow, inbox.VALIDATOR)
    assert first.accepted(timeout=0) is not None
    assert len(jobs.children(flow.store, "default/p")) == 200
    one_batch(flow, inbox.VALIDATOR)
    flow.client.submit(batch("second"))
    one_batch(flow, inbox.VALIDATOR)
    assert inbox.status(flow.store, inbox.PLACEMENT).due >= 302
    assert flow.faults() == []
    for _ in range(2):
        one_batch(flow, inbox.PLACEMENT)
    assert flow.pipeline.live("first")
    assert flow.pipeline.live("second")
    assert len(flow.running()) == 302


def test_a_dispatch_overtakes_many_runs_of_its_job_but_no_change_and_no_run_with_its_key(flow, monkeypatch):
    monkeypatch.setattr(validator, "RUNS_PER_BATCH", 10)
    flow.submit(batch("p", ON_REQUEST))
    *_, keyed = flow.client.dispatch_many("p", [*[{}] * 99, {"idempotency_key": "k"}])
    single, same_key = flow.client.dispatch("p"), flow.client.dispatch("p", idempotency_key="k")
    (few,) = flow.client.dispatch_many("p", [{}])
    one_batch(flow, inbox.VALIDATOR)
    assert single.accepted(timeout=0) == few.accepted(timeout=0) == []
    flow.client.submit(batch("p", ON_REQUEST, count=2))
    later = flow.client.dispatch("p")
    one_batch(flow, inbox.VALIDATOR)
    assert len(jobs.children(flow.store, "default/p")) == 22
    assert flow.faults() == []
    assert flow.answer(same_key).job_id == keyed.job_id
    assert len(flow.pipeline.live(flow.answer(later).job_id)) == 2


def test_many_submitted_jobs_hold_up_another_for_one_batch(flow):
    flow.client.submit_many(batch(f"many-{number}") for number in range(150))
    other = flow.client.submit(batch("other"))
    for _ in range(2):
        one_batch(flow, inbox.VALIDATOR)
    assert other.accepted(timeout=0) is not None
    assert len(flow.running()) == 151


@pytest.mark.parametrize("many", ["runs", "copies"])
def test_freed_capacity_goes_to_another_job_before_the_rest_of_many(pipeline, many):
    flow = Batches(pipeline, memory_mb=1000)
    flow.submit(batch("p", ON_REQUEST, memory_mb=800) if many == "runs" else batch("p", count=70, memory_mb=800))
    if many == "runs":
        flow.dispatch("p", 70)
        pipeline.settle()
    flow.submit(batch("other", memory_mb=800))
    order = []
    for _ in range(3):
        order += flow.running()
        flow.end(order[-1])
    assert "other" in order
