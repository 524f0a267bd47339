"""Jobs that wait for other jobs, through the validator and placement."""

import time

import pytest

from serai import JobError
from serai.events.catalogue import CollectJob, LaunchPeriodicJob
from serai.store.access.namespaces import NamespaceGate
from serai.store.jobs import jobs, submissions
from serai.store.queues import inbox
from serai.store.queues.loop import work
from serai.store.redis import keys
from serai.store.redis.transaction import Transaction, commit, commit_each
from serai_workers.api.monitoring.reasons import reason_of
from serai_workers.keeper.settings import KeeperSettings
from serai_workers.keeper.timers.handler import TimerContext
from serai_workers.keeper.worker import HANDLERS
from serai_workers.validator import worker as validator
from tests.support.batches import ON_REQUEST, Batches, batch
from tests.support.samples import job, node

DAILY = 'periodic { crons = ["@daily"] }'


@pytest.fixture
def flow(pipeline):
    batches = Batches(pipeline)
    yield batches
    pipeline.settle()
    assert batches.faults() == []


def keep(pipeline, message, days):
    transaction = Transaction()
    context = TimerContext(pipeline.store, KeeperSettings(), time.time() + days * 86_400, transaction)
    HANDLERS[type(message)](context, message)
    commit(pipeline.store, transaction)
    pipeline.settle()


def leftovers(store):
    families = (keys.awaited(""), keys.dependents(""), keys.DEPENDENT_JOBS, keys.FAILED_DEPENDENCIES, keys.QUEUED_JOBS)
    return [key for key in store.call("KEYS", "serai:*") if key.startswith(families)]


def test_a_job_is_one_blocked_evaluation_until_its_last_dependency_ends(flow):
    first = flow.submit(batch("a"), batch("b"), batch("c", after="a, b"))
    blocked = flow.client.evaluation(first.blocked_eval)
    assert (blocked.status, blocked.description) == ("blocked", 'it waits for "a" and "b" to end')
    assert flow.client.job("c").state.watches == ()
    flow.end("a")
    assert flow.running() == {"b"}
    why = flow.client.why("c")
    assert (why.status, why.summary) == ("blocked", 'it waits for 1 of 2 jobs to end: "b"')
    assert flow.faults() == []
    flow.end("b")
    assert flow.running() == {"c"}
    woken = flow.client.evaluation(blocked.id)
    assert (woken.status, woken.placed, woken.woken_by.type) == ("complete", 1, "job-released")
    assert leftovers(flow.store) == []


def test_a_dependency_that_has_ended_holds_nothing_back(flow):
    flow.submit(batch("a"))
    flow.end("a")
    assert flow.submit(batch("b", after="a")).placed == 1


def test_a_released_job_with_no_room_waits_for_a_node(flow):
    flow.submit(batch("a"), batch("b", after="a", memory_mb=200_000))
    flow.end("a")
    assert "cannot be placed" in flow.client.why("b").summary
    flow.client.report_nodes([node("big", memory_mb=300_000)])
    assert flow.running() == {"b"}


@pytest.mark.parametrize(
    ("how", "said"), [("failed", "failed"), ("stop", "was stopped"), ("purge", "was stopped")], ids=lambda each: each
)
def test_a_failure_cancels_each_job_down_the_chain_but_one_that_runs_regardless(flow, how, said):
    flow.submit(
        batch("a"),
        batch("other"),
        batch("b", after="a,other"),
        batch("c", after="b"),
        batch("tidy", after="c", after_failure="run"),
    )
    if how == "failed":
        flow.end("a", "failed")
    else:
        flow.answer(flow.client.stop("a", purge=how == "purge"))
    assert flow.outcome("b") == ("canceled", f'its dependency "a" {said}')
    assert flow.outcome("c") == ("canceled", 'its dependency "b" was cancelled')
    assert flow.client.why("b").summary == f'it was cancelled because its dependency "a" {said}'
    assert flow.running() == {"other", "tidy"}
    assert leftovers(flow.store) == []


def test_a_failure_that_will_be_rescheduled_is_not_an_end(flow):
    again = 'reschedule {\n attempts = 1\n interval = "24h"\n delay = "1h"\n unlimited = false\n}'
    flow.submit(job("a", kind="batch", group=again), batch("b", after="a"))
    flow.end("a", "failed")
    assert flow.client.job("b").stored.hold.kind == "dependencies"


def test_a_job_that_names_one_which_has_already_failed_is_cancelled(flow):
    flow.submit(batch("a"))
    flow.end("a", "failed")
    assert flow.submit(batch("b", after="a")).status == "canceled"
    assert flow.outcome("b") == ("canceled", 'its dependency "a" failed')


def test_stopping_a_job_that_has_succeeded_does_not_make_it_a_failure(flow):
    flow.submit(batch("a"))
    flow.end("a")
    flow.answer(flow.client.stop("a"))
    assert flow.submit(batch("b", after="a")).placed == 1


def test_a_dependency_that_is_queued_again_is_waited_for_again(flow):
    flow.submit(batch("z"))
    flow.end("z")
    flow.submit(batch("z", count=2), batch("b", after="z"))
    assert flow.running() == {"z"}


def test_a_dependency_that_the_validator_refuses_cancels_its_dependents(flow):
    refused = flow.client.submit(batch("z").replace("priority = 50", "priority = 500"))
    slow = inbox.claim(flow.store, inbox.VALIDATOR, 1)
    flow.submit(batch("b", after="z"))
    inbox.give_back(flow.store, slow)
    flow.pipeline.settle()
    with pytest.raises(JobError):
        refused.wait(timeout=0)
    assert flow.outcome("b") == ("canceled", 'its dependency "z" was refused')


@pytest.mark.parametrize("endless", [job("z"), job("z", kind="system"), batch("z", ON_REQUEST), batch("z", DAILY)])
def test_a_dependency_that_can_never_end_is_refused(flow, endless):
    flow.submit(endless)
    with pytest.raises(JobError, match='names "z", which can never end'):
        flow.submit(batch("b", after="z"))


def test_a_dependency_that_becomes_endless_cancels_even_a_job_that_runs_regardless(flow):
    flow.submit(batch("z", memory_mb=200_000), batch("b", after="z", after_failure="run"))
    flow.client.stop("z")
    flow.submit(job("z"))
    assert flow.outcome("b") == ("canceled", 'its dependency "z" can never end')


def test_unknown_names_and_those_of_another_namespace_are_refused(flow):
    flow.submit(batch("a", 'namespace = "other"'))
    with pytest.raises(JobError, match='names "a" and "nope", and namespace "default" has no such job'):
        flow.submit(batch("b", after="a,nope"))
    assert jobs.get(flow.store, "default/b") is None


def test_a_cycle_is_refused_with_its_path(flow):
    flow.submit(batch("a", memory_mb=200_000), batch("b", after="a"), batch("c", after="b"))
    with pytest.raises(JobError, match="a -> c -> b -> a"):
        flow.submit(batch("a", after="c"))


def test_two_halves_of_a_cycle_that_are_validated_at_once_are_not_both_accepted(flow):
    handles = [flow.client.submit(batch("a", after="b")), flow.client.submit(batch("b", after="a"))]
    leases = [inbox.claim(flow.store, inbox.VALIDATOR, 1) for _ in handles]
    gate, heads = NamespaceGate(flow.store, [], False), submissions.peek(flow.store, ["default/a", "default/b"])
    decided = [validator._answer(flow.store, each, gate, head, None) for each, head in zip(leases, heads, strict=True)]
    assert [bool(refusal) for refusal in commit_each(flow.store, decided)] == [False, True]
    inbox.give_back(flow.store, leases[1])
    flow.pipeline.settle()
    with pytest.raises(JobError, match="cycle"):
        handles[1].wait(timeout=0)
    assert flow.outcome("a") == ("canceled", 'its dependency "b" was refused')


def test_a_new_version_replaces_the_wait_and_a_stop_ends_it(flow):
    flow.submit(batch("a"), batch("b"), batch("c", after="a"), batch("d", after="a"))
    flow.submit(batch("c", after="b"))
    flow.answer(flow.client.scale("c", 2))
    flow.answer(flow.client.stop("d"))
    flow.end("a", "failed")
    assert flow.running() == {"b"}
    assert flow.outcome("d") == ("stopped", "it was stopped")
    flow.end("b")
    assert len(flow.pipeline.live("c")) == 2


def test_a_running_job_cannot_be_held_back_and_is_left_running(flow):
    flow.submit(job("web"), batch("migrate"))
    waits = job("web", image="app:2", top='meta = { "serai.after" = "migrate" }')
    with pytest.raises(JobError, match="is running, so a new version cannot be held back"):
        flow.submit(waits)
    flow.end("migrate")
    flow.submit(waits)
    assert [each.job_version for each in flow.pipeline.live("web")] == [1]


def test_a_job_that_is_stopped_and_at_once_submitted_to_wait_does_stop(flow):
    flow.submit(job("web"), batch("migrate"))
    flow.client.stop("web")
    flow.submit(job("web", top='meta = { "serai.after" = "migrate" }'))
    assert flow.running() == {"migrate"}
    flow.end("migrate")
    assert flow.running() == {"web"}


@pytest.mark.parametrize("again", ["retry", "submit"])
def test_a_cancelled_job_waits_again_for_a_dependency_that_is_retried(flow, again):
    flow.submit(batch("z", count=2), batch("b", after="z"))
    done, failed = flow.pipeline.live("z")
    flow.client.report_allocation(done.id, "complete")
    flow.client.report_allocation(failed.id, "failed")
    flow.pipeline.settle()
    assert flow.outcome("z") == ("failed", "1 allocation failed")
    flow.client._submit_action("retry", "z")
    flow.retry("b") if again == "retry" else flow.submit(batch("b", after="z"))
    assert [each.index for each in flow.pipeline.live("z")] == [failed.index]
    assert flow.running() == {"z"}
    flow.end("z")
    assert (flow.outcome("z"), flow.running()) == (("complete", ""), {"b"})
    with pytest.raises(JobError, match="nothing to retry"):
        flow.retry("z")


def test_the_collection_of_a_dependency_changes_nothing(flow):
    flow.submit(batch("a"), batch("b"), batch("c", after="a,b"))
    flow.end("a")
    keep(flow.pipeline, CollectJob(job="default/a"), days=1)
    assert jobs.get(flow.store, "default/a") is None
    assert flow.submit(batch("d", after="a")).placed == 1
    flow.end("b")
    assert flow.running() == {"c", "d"}


def test_a_dependency_that_ended_with_no_recorded_outcome_counts_by_its_allocations(flow):
    flow.submit(batch("a"))
    flow.end("a", "failed")
    state = flow.client.job("a").state.changed(outcome="", outcome_reason="")
    (transaction := Transaction()).put(keys.JOB_STATES, {"default/a": state})
    commit(flow.store, transaction)
    assert flow.submit(batch("b", after="a")).status == "canceled"


def test_a_periodic_job_launches_nothing_until_its_dependencies_have_ended(flow):
    flow.submit(batch("setup"), batch("p", DAILY, after="setup"))
    keep(flow.pipeline, LaunchPeriodicJob(job="default/p"), days=2)
    with pytest.raises(JobError, match='launches nothing yet: it waits for "setup"'):
        flow.answer(flow.client.launch("p"))
    flow.end("setup")
    keep(flow.pipeline, LaunchPeriodicJob(job="default/p"), days=2)
    (run,) = flow.running()
    assert "serai.after" not in flow.client.job(run).stored.job.meta


@pytest.mark.parametrize("ending", ["complete", "failed", "parent stopped"])
def test_the_runs_of_a_parameterized_job_wait_for_its_dependencies(flow, ending):
    flow.submit(batch("setup"), batch("p", ON_REQUEST, after="setup"))
    runs = flow.dispatch("p", 3)
    assert flow.running() == {"setup"}
    assert flow.client.why(runs[0]).summary == 'it waits for the dependencies of "p" to end'
    if ending == "parent stopped":
        flow.answer(flow.client.stop("p"))
    flow.end("setup", "failed" if ending == "failed" else "complete")
    if ending == "complete":
        assert flow.running() == set(runs)
    else:
        assert {flow.outcome(run)[0] for run in runs} == {"canceled"}
        with pytest.raises(JobError, match=r"was cancelled|is stopped"):
            flow.dispatch("p", 1)


def test_a_job_can_wait_for_runs_that_are_still_queued_and_many_runs_for_one_job(flow):
    flow.submit(batch("setup"), batch("p", ON_REQUEST))
    runs = flow.dispatch("p", 70, after=["setup"])
    flow.submit(batch("a-report", after=",".join(runs)))
    assert flow.running() == {"setup"}
    flow.end("setup")
    assert flow.running() == set(runs)
    for allocation in flow.client.allocations():
        if allocation.job_id in runs[1:]:
            flow.client.report_allocation(allocation.id, "complete")
    assert flow.running() == {runs[0]}
    assert len(flow.client.evaluations("a-report")) == 2
    flow.end(runs[0])
    assert flow.running() == {"a-report"}


def test_a_repair_restores_a_lost_half_of_the_index_and_a_lost_release(flow):
    flow.submit(batch("a"), batch("b", after="a"))
    flow.store.call("DEL", keys.dependents("default/a"))
    assert flow.client._cluster.fsck(repair=True)
    flow.client.report_allocation(flow.pipeline.live("a")[0].id, "complete")
    work(flow.store, inbox.claim(flow.store, inbox.PLACEMENT, 64), flow.pipeline.handlers["placement"])
    assert flow.store.call("DEL", keys.inbox(inbox.VALIDATOR, "due"))
    assert flow.client._cluster.fsck(repair=True)
    assert flow.running() == {"b"}


def test_a_submission_that_an_earlier_release_answered_no_longer_counts_as_queued(flow):
    answered = flow.submit(batch("a"))
    flow.store.call("HSET", keys.QUEUED_JOBS, "default/a", answered.id)
    flow.submit(batch("b", after="a"))
    flow.end("a")
    assert flow.running() == {"b"}


def test_a_dry_run_and_the_summary_of_blocked_jobs_tell_of_the_wait(flow):
    flow.submit(batch("a"), batch("b", after="a"))
    assert flow.client._cluster.remedies("default").blocked == ("default/b",)
    for name in "bc":
        planned = flow.client.plan(batch(name, after="a"))
        assert len(planned.placements) == 1
        assert planned.warnings[-1].message == 'the job would not be placed now: it waits for "a" to end'
    assert "no such job" in flow.client.plan(batch("c", after="nope")).warnings[-1].message
    assert reason_of(flow.client.evaluation(flow.client.job("b").state.blocked_eval)) == "other_jobs"
