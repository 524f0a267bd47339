"""Placement on dynamic host volumes: namespaces, access modes and sticky claims."""

from random import Random

import pytest

from serai.model.allocation import Allocation
from serai.model.node import HostVolume
from serai.scheduling.feasibility.demand import Demand, WantedVolume
from serai.scheduling.feasibility.fit import claim_on
from serai.store.admin import fsck
from serai.store.redis.transaction import Transaction, commit_each
from tests.support.small_cluster import node
from tests.support.volumes import WithVolumes, user

STICKY, READ_ONLY = "sticky = true", "read_only = true"


@pytest.fixture
def fleet(pipeline, monkeypatch, tmp_path):
    yield (made := WithVolumes(pipeline, monkeypatch, tmp_path))
    assert fsck.check(made.store) == []


def test_a_waiting_job_is_woken_by_a_volume_of_its_own_namespace_only(fleet):
    fleet.submit(user("web"))
    fleet.create("a", namespace="other")
    assert not fleet.live("web") and "in another namespace" in fleet.serai("why", "web")
    fleet.create("b")
    assert fleet.homes("web") == {0: "b"}


@pytest.mark.parametrize(
    ("offered", "asked", "placed"),
    [
        ([], [""], 2),
        ([], ["", READ_ONLY], 2),
        ([], ["multi-writer"], 0),
        (["multi-writer"], ["multi-writer"], 2),
        (["single-writer"], [""], 0),
        (["single-writer"], ["single-writer"], 1),
        (["single-writer"], ["single-writer", READ_ONLY], 2),
        (["reader-only"], [""], 0),
        (["reader-only"], ["reader-only", READ_ONLY], 2),
    ],
)
def test_access_modes_decide_how_many_of_two_copies_are_placed(fleet, offered, asked, placed):
    fleet.create("a", *offered)
    fleet.submit(user("web", *asked, count=2))
    assert len(fleet.live("web")) == placed


def test_a_job_is_woken_when_the_volume_gains_its_access_mode(fleet):
    volume = fleet.create("a", "reader-only")
    fleet.submit(user("web", "multi-writer"))
    assert "for single-node-reader-only, not single-node-multi-writer" in fleet.serai("why", "web")
    fleet.create("", "multi-writer", id=volume.id)
    assert fleet.live("web")


@pytest.mark.parametrize(("first", "second"), [("single", "single"), ("single", "multi"), ("multi", "single")])
def test_a_writer_waits_for_its_rival_and_is_told_which_that_is(fleet, first, second):
    fleet.create("a", "single-writer", "multi-writer")
    fleet.submit(user("first", f"{first}-writer"))
    fleet.submit(user("second", f"{second}-writer"))
    assert not fleet.live("second") and "held by first.app[0]" in fleet.serai("why", "second")
    fleet.client.stop("first")
    fleet.settle()
    assert fleet.live("second")


@pytest.mark.parametrize(("first", "second"), [(True, True), (True, False), (False, True), (False, False)])
def test_of_two_plans_made_at_once_the_store_refuses_a_rival_writer(pipeline, first, second):
    pipeline.client.report_nodes([node("a")])
    home = pipeline.client.node("a")
    offering = home.changed(host_volumes={"a/b": HostVolume(path="/v", id="1")})
    transactions = [Transaction(), Transaction()]
    for number, alone in enumerate((first, second)):
        demand = Demand(1, 1, 1, volumes=(WantedVolume("a/b", writes=True, alone=alone, sticky=False),))
        claim = claim_on(demand, offering, frozenset(), Random(number))
        own = Allocation(id=str(number), job_id=str(number), group="g", node_id=home.id, node="a", claim=claim)
        transactions[number].claim(own, home)
    assert [bool(refusal) for refusal in commit_each(pipeline.store, transactions)] == [False, first or second]


def test_a_single_writer_is_updated_on_its_own_volume(fleet):
    fleet.create("a", "single-writer")
    for memory_mb in (100, 200):
        fleet.submit(user("web", "single-writer", memory_mb=memory_mb))
    assert [each.job_version for each in fleet.live("web")] == [1]


def test_each_copy_returns_to_its_sticky_volume_after_an_update_a_stop_and_a_lower_count(fleet):
    for name in "abc":
        fleet.create(name, "single-writer")
    fleet.submit(user("web", "single-writer", STICKY, count=3))
    homes = fleet.homes("web")
    for memory_mb in range(101, 105):
        fleet.client.stop("web")
        fleet.settle()
        fleet.submit(user("web", "single-writer", STICKY, count=1, memory_mb=memory_mb))
        fleet.submit(user("web", "single-writer", STICKY, count=3, memory_mb=memory_mb + 10))
        assert fleet.homes("web") == homes and {each.claim.memory_mb for each in fleet.live("web")} == {memory_mb + 10}


def test_a_copy_waits_for_its_sticky_volume_until_its_claim_is_deleted(fleet):
    fleet.create("a")
    fleet.submit(user("web", "", STICKY))
    fleet.create("b")
    fleet.client.drain("a")
    fleet.settle()
    fleet.submit(user("web", "", STICKY, count=2))
    assert fleet.homes("web") == {1: "b"}
    claim = fleet.operations.volume_claims("default")[0]
    assert f"serai volume claim delete {claim.id[:8]}" in fleet.serai("why", "web")
    fleet.serai("volume", "claim", "delete", claim.id[:8])
    fleet.settle()
    assert fleet.homes("web") == {0: "b", 1: "b"}


def test_an_update_that_rules_out_the_sticky_volume_leaves_the_copy_running(fleet):
    fleet.create("a")
    fleet.submit(user("web", "", STICKY))
    fleet.create("b")
    fleet.submit(user("web", "", STICKY, wants={"node.unique.name": "b"}))
    assert fleet.homes("web") == {0: "a"} and 'sticky volume "db" on a' in fleet.serai("why", "web")


def test_a_volume_from_the_settings_is_sticky_too(fleet):
    fleet.join(node("a", host_volumes={"db": HostVolume(path="/db")}))
    fleet.submit(user("web", "", STICKY))
    fleet.join(node("b", host_volumes={"db": HostVolume(path="/db")}))
    fleet.client.drain("a")
    fleet.settle()
    assert not fleet.live("web")


def test_claims_go_with_a_purged_job_and_with_a_deleted_volume(fleet):
    volume = fleet.create("a")
    for name in ("purged", "stopped"):
        fleet.submit(user(name, "", STICKY))
        fleet.client.stop(name, purge=name == "purged")
    fleet.settle()
    assert [each.job_id for each in fleet.operations.volume_claims("*")] == ["stopped"]
    fleet.operations.delete_volume("default", volume.id)
    assert fleet.operations.volume_claims("*") == []
