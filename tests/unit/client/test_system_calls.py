"""Garbage collection on request, pausing placement, deleting evaluations, and planning again."""

import pytest

import serai
from serai.client import operations_of
from serai.store.redis import keys
from tests.support.queues import push
from tests.support.samples import job, needs, node

pytestmark = pytest.mark.usefixtures("either_transport")


@pytest.fixture
def client(pipeline, either_transport):
    pipeline.client.report_nodes([node()])
    return pipeline.client


def test_a_forced_collection_takes_what_is_finished_and_keeps_results_and_live_work(client, pipeline):
    for text in (job("live"), job("live", image="app:2"), job("stopped"), job("done", kind="batch")):
        pipeline.run(text)
    finished = client.submit(job("done", kind="batch"))
    client.report_allocation(client.allocations("done")[0].id, "complete")
    client.stop("stopped")
    pipeline.settle()
    live = pipeline.live("live")
    collected = client.collect_garbage()
    assert (collected.jobs, collected.allocations, collected.nodes) == (2, 3, 0)
    assert [each.stored.job.id for each in client.jobs()] == ["live"]
    assert (client.allocations(), len(client.evaluations())) == (live, 1)
    assert finished.result(0).status == "complete"
    assert (client.fsck(), sum(count for _, count in client.collect_garbage())) == ([], 0)


def test_a_job_whose_tasks_are_still_stopping_is_not_collected(client, pipeline):
    pipeline.run(job())
    (allocation,) = client.allocations("web")
    client.report_allocation(allocation.id, "running")
    client.stop("web")
    pipeline.settle()
    assert client.collect_garbage().allocations == 0
    client.report_allocation(allocation.id, "complete")
    pipeline.settle()
    assert client.collect_garbage().jobs == 1


def test_a_stopped_parent_goes_in_the_same_collection_as_its_runs(client, pipeline):
    pipeline.run(job(kind="batch", top="parameterized {}"))
    client.dispatch("web")
    pipeline.settle()
    client.report_allocation(client.allocations()[0].id, "complete")
    client.stop("web")
    pipeline.settle()
    assert (client.collect_garbage().jobs, client.fsck()) == (2, [])


def test_a_down_node_is_collected_unless_its_work_may_still_run(client, pipeline):
    client.report_nodes([node("empty"), node("cut-off", attributes={"edge": "on"})], ttl_s=0)
    pipeline.run(job(group=needs("edge") + '\ndisconnect {\nlost_after = "1h"\n}'))
    client.report_allocation(client.allocations("web")[0].id, "running")
    push(pipeline.store, "keeper", "heartbeats:")
    pipeline.settle()
    assert client.collect_garbage().nodes == 1
    assert [each.name for each in client.nodes()] == ["cut-off", "n1"]


def test_paused_placement_takes_nothing_and_loses_nothing(client, pipeline):
    client.configure_scheduler(paused=True)
    handle = client.submit(job())
    pipeline.settle()
    assert client.evaluation(handle.eval_id).status == "pending"
    assert [each.name for each in client.queues() if each.paused and each.due] == ["placement"]
    assert client.configure_scheduler(algorithm="spread").paused
    client.configure_scheduler(paused=False)
    pipeline.settle()
    assert handle.wait(0).placed == 1


def test_a_pending_evaluation_goes_only_during_a_pause_and_its_job_is_still_placed(client, pipeline):
    client.configure_scheduler(paused=True)
    handle = client.submit(job())
    pipeline.settle()
    client.configure_scheduler(paused=False)
    with pytest.raises(serai.SeraiError, match="only while placement is paused"):
        client.delete_evaluations([handle.eval_id])
    client.configure_scheduler(paused=True)
    assert client.delete_evaluations([handle.eval_id[:8]]) == 1
    assert (client.evaluations(), client.fsck()) == ([], [])
    with pytest.raises(serai.NotFoundError, match=r"deleted\. Its request was accepted"):
        handle.wait(0)
    client.configure_scheduler(paused=False)
    pipeline.settle()
    assert (len(pipeline.live("web")), client.fsck()) == (1, [])


def test_a_blocked_evaluation_keeps_all_that_are_named_with_it(client, pipeline):
    first = pipeline.run(job(group=needs("gpu")))
    with pytest.raises(serai.SeraiError, match='is how job "web" waits'):
        client.delete_evaluations([first.id, first.blocked_eval])
    assert len(client.evaluations()) == 2
    assert client.delete_evaluations(first.id) == 1
    with pytest.raises(serai.NotFoundError):
        client.delete_evaluations([first.id])
    assert client.why("web").groups
    client.report_nodes([node("n2", attributes={"gpu": "on"})])
    pipeline.settle()
    assert len(pipeline.live("web")) == 1


def test_a_wrong_summary_is_counted_again(client, pipeline):
    pipeline.run(job(count=2))
    text = pipeline.store.call("HGET", keys.JOB_STATES, "default/web")
    pipeline.store.call("HSET", keys.JOB_STATES, "default/web", text.replace('"starting":2', '"starting":9'))
    assert client.job("web").state.summary["g"].starting == 9
    assert client.reconcile_summaries() == 1
    pipeline.settle()
    assert client.job("web").state.summary["g"].starting == 2


def test_evaluating_a_node_queues_one_evaluation_for_each_of_its_jobs(client, pipeline):
    for text in (job("a", count=2), job("b")):
        pipeline.run(text)
    queued = operations_of(client).evaluate_node("n1")
    pipeline.settle()
    found = sorted((each.job_id, each.status, each.placed) for each in map(client.evaluation, queued))
    assert found == [("a", "complete", 0), ("b", "complete", 0)]
