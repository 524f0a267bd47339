"""Queueing many runs at once, over Redis and HTTP."""

import pytest

from serai import JobError, NotFoundError, SeraiError, UnavailableError
from serai.cluster import dispatching
from serai.model.submission import RunRequest
from serai.store.jobs import bulk_dispatch, jobs, submissions
from serai.store.redis import keys
from serai.submissions import dispatch
from tests.support.batches import ON_REQUEST, Batches, batch

pytestmark = pytest.mark.usefixtures("either_transport")

PARENT = "default/p"


@pytest.fixture
def flow(pipeline, either_transport):
    batches = Batches(pipeline)
    batches.submit(batch("p", ON_REQUEST))
    return batches


def keyed(*tokens):
    return [{"idempotency_key": token} for token in tokens]


def test_each_run_has_its_id_at_once_and_its_own_meta_and_payload(flow):
    items = [{"meta": {"n": str(number)}, "payload": b"\xff" * number} for number in range(3)]
    runs = flow.client.dispatch_many("p", items, id_prefix="x", priority=70)
    names = [run.job_id for run in runs]
    assert submissions.queued(flow.store, [f"default/{name}" for name in names]) == {f"default/{n}" for n in names}
    assert flow.faults() == []
    assert flow.running() == set(names)
    made = [flow.client.job(run.wait(timeout=0).job_id).stored.job for run in runs]
    assert [(job.id, job.meta["n"], job.payload_base64, job.priority) for job in made] == [
        (name, str(number), payload, 70)
        for number, (name, payload) in enumerate(zip(names, ["", "/w==", "//8="], strict=True))
    ]
    assert not flow.store.call("EXISTS", keys.QUEUED_JOBS)
    assert flow.faults() == []


@pytest.mark.parametrize(
    ("item", "said"),
    [
        ({"meta": {"other": "1"}}, "unpermitted meta keys: other"),
        ({"payload": b"x" * 20_000}, "payload exceeds"),
        ({"meta": {"serai.time_limit": "soon"}}, "must be a positive duration"),
        ({"meta": {"serai.after": "nope"}}, 'names "nope"'),
        ({"meta": {"serai.max_running": "9"}}, "unpermitted"),
    ],
)
def test_one_bad_item_refuses_the_call_with_its_position_and_queues_nothing(flow, item, said):
    with pytest.raises(JobError, match=f"item 2: .*{said}"):
        flow.client.dispatch_many("p", [*keyed("a", "b"), item, {}])
    assert not flow.store.call("EXISTS", keys.submissions(PARENT), keys.QUEUED_JOBS, keys.DISPATCH_TOKENS)


def test_a_job_that_cannot_be_dispatched_is_refused(flow):
    flow.submit(batch("plain"))
    flow.answer(flow.client.stop("p"))
    for name, error, said in [
        ("nope", NotFoundError, "No job"),
        ("plain", JobError, "not parameterized"),
        ("p", JobError, "stopped"),
    ]:
        with pytest.raises(error, match=said):
            flow.dispatch(name, 1)


def test_runs_are_not_checked_against_a_version_that_is_about_to_be_replaced(flow, monkeypatch):
    monkeypatch.setattr(dispatching, "ADMISSION_TIMEOUT_S", 0)
    flow.client.submit(batch("p", 'parameterized { meta_required = ["m"] }'))
    with pytest.raises(UnavailableError, match="no run was queued"):
        flow.dispatch("p", 1)


def test_a_call_that_is_repeated_has_the_same_answer_and_queues_nothing_more(flow):
    cluster, runs = flow.client._cluster, [RunRequest()] * 3
    first = cluster.dispatch_many(PARENT, "key", runs)
    assert cluster.dispatch_many(PARENT, "key", runs) == first
    flow.pipeline.settle()
    assert cluster.dispatch_many(PARENT, "key", runs) == first
    with pytest.raises(SeraiError, match="other runs"):
        cluster.dispatch_many(PARENT, "key", runs[:2])
    assert flow.running() == {run.job_id for run in first}


def test_an_idempotency_key_names_one_run_whether_that_is_queued_or_admitted(flow):
    single = flow.answer(flow.client.dispatch("p", idempotency_key="a")).job_id
    a, b, b_again = (run.job_id for run in flow.client.dispatch_many("p", keyed("a", "b", "b")))
    again = flow.client.dispatch_many("p", keyed("b", "c"))
    assert (a, b_again, again[0].job_id) == (single, b, b)
    assert flow.running() == {a, b, again[1].job_id}
    assert flow.answer(flow.client.dispatch("p", idempotency_key="b")).job_id == again[0].wait(timeout=0).job_id == b


def test_a_single_dispatch_that_is_ahead_with_the_same_key_is_the_only_run(flow):
    single = flow.client.dispatch("p", idempotency_key="a")
    (run,) = flow.client.dispatch_many("p", keyed("a"))
    assert flow.running() == {single.wait(timeout=0).job_id} == {run.wait(timeout=0).job_id}
    assert flow.faults() == []


def test_what_is_past_a_limit_is_refused_whole(flow, monkeypatch):
    monkeypatch.setattr(dispatch, "MAX_RUNS_PER_CALL", 5)
    monkeypatch.setattr(bulk_dispatch, "MAX_WAITING_PER_JOB", 7)
    with pytest.raises(JobError, match="may dispatch 5 runs, not 6"):
        flow.client._cluster.dispatch_many(PARENT, "key", [RunRequest()] * 6)
    flow.dispatch("p", 5)
    with pytest.raises(UnavailableError, match="none of these 3 was queued"):
        flow.dispatch("p", 3)
    assert submissions.waiting(flow.store, PARENT) == 5


def test_a_submission_cannot_choose_its_runs_id(flow):
    flow.answer(flow.client._submit_action("dispatch", "p", run_id="chosen"))
    assert jobs.get(flow.store, "default/chosen") is None
    assert flow.faults() == []
