"""Which disks a machine may fetch, and which it must keep."""

import pytest

from serai.model.runner_request import DiskPiece, RunnerReply
from serai.scheduling.reconcile.garbage_collection import JobHistory, Retention, garbage_of
from serai.store.jobs import views
from serai.store.nodes import disks, runner_requests
from tests.support.small_cluster import job, node
from tests.support.staffed import Staffed


@pytest.fixture
def moved(pipeline, monkeypatch):
    """For each of two jobs, an allocation that has ended on node a, and its replacement on b, which has not started."""
    fleet = Staffed(pipeline, monkeypatch)
    fleet.join(node("a"))
    fleet.submit(job("mover", group="ephemeral_disk { migrate = true }"))
    fleet.submit(job("plain"))
    fleet.join(node("b"))
    fleet.client.drain("a")
    pipeline.settle()
    for each in fleet.client.allocations():
        if each.node == "a":
            fleet.client.report_allocation(each.id, "complete")
    pipeline.settle()
    return {name: fleet.client.allocations(name) for name in ("mover", "plain")}


def test_a_piece_is_asked_for_once_and_reaches_only_the_node_that_asked(store, moved):
    old, new = moved["mover"]
    assert [disks.fetch(store, new.node_id, new.id, old.id, 0) for _ in range(3)] == [None] * 3
    (request,) = runner_requests.hand_over(store, old.node_id)
    runner_requests.answer_if_handed_over(store, new.node_id, request, RunnerReply(disk=DiskPiece(digest="forged")))
    runner_requests.answer_if_handed_over(store, old.node_id, request, RunnerReply(disk=DiskPiece(digest="real")))
    assert disks.fetch(store, "another", new.id, old.id, 0).error
    assert disks.fetch(store, new.node_id, new.id, old.id, 0).digest == "real"
    assert not store.call("KEYS", "*:disk:*")


def test_only_the_predecessor_of_an_allocation_that_migrates_can_be_fetched(store, moved):
    (old, new), (plain_old, plain_new) = moved.values()
    for own, earlier in ((new, plain_old), (plain_new, plain_old), (plain_new, old), (new, new), (old, new)):
        assert disks.fetch(store, own.node_id, own.id, earlier.id, 0).error
    assert not runner_requests.hand_over(store, old.node_id)


def test_a_disk_and_its_record_are_kept_until_the_replacement_starts(pipeline, store, moved):
    def kept():
        snapshot = views.load(store, [old.job_key])[old.job_key]
        history, at_once = JobHistory([], {}, [0], False), Retention(0, 0)
        garbage = garbage_of(snapshot.view, snapshot.evaluations.state, history, at_once, old.created_at + 10**6)
        return old.id in disks.wanted(store, old.node_id, [old.id]), old.id not in garbage.allocations

    old, new = moved["mover"]
    assert kept() == (True, True) and not disks.wanted(store, new.node_id, [old.id])
    pipeline.client.report_allocation(new.id, "running")
    assert kept() == (False, False)
