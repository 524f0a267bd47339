"""Devices through the store: commits, wake-ups, dry runs and snapshots."""

import pytest

import serai
from serai.store.redis.transaction import ConflictError, Transaction, commit
from tests.support.devices import gpus
from tests.support.offline import Pipeline
from tests.support.small_cluster import job, node


def on_a_gpu(name, **options):
    return job(name, **options).replace("resources { memory = 100 }", 'resources {\ndevice "nvidia/gpu" {}\n}')


def held(pipeline, name):
    return sorted(each.id for allocation in pipeline.live(name) for each in allocation.claim.devices)


def test_too_many_blocks_are_refused():
    source = on_a_gpu("greedy").replace('device "nvidia/gpu" {}', 'device "nvidia/gpu" {}\n' * 65)
    with pytest.raises(serai.JobError, match="a group may have 64 device blocks; this one has 65"):
        serai.admit(serai.parse_job(source))


def test_a_second_plan_for_the_same_instance_is_refused(pipeline):
    pipeline.client.report_nodes([node("n", gpus("a"))])
    pipeline.run(on_a_gpu("first"))
    (first,), rival = pipeline.live("first"), Transaction()
    rival.claim(first.changed(id="rival"), pipeline.client.node("n"))
    with pytest.raises(ConflictError, match="nvidia/gpu/a"):
        commit(pipeline.store, rival)


def test_a_waiting_job_is_woken_by_an_instance_that_appears_recovers_or_is_given_back(pipeline):
    client = pipeline.client
    client.report_nodes([node("n", gpus("a") | gpus("b", health="failed"))])
    pipeline.run(on_a_gpu("first"))
    pipeline.run(on_a_gpu("waits", count=3))
    assert held(pipeline, "waits") == []
    for offered, expected in (("ab", ["b"]), ("abc", ["b", "c"])):
        client.report_nodes([node("n", gpus(*offered))])
        pipeline.settle()
        assert held(pipeline, "waits") == expected
    client.stop("first")
    pipeline.settle()
    assert held(pipeline, "waits") == ["a", "b", "c"]


def test_a_large_batch_job_leaves_just_the_instance_that_fails(pipeline):
    ids = [f"g{number:03}" for number in range(100)]
    pipeline.client.report_nodes([node("n", gpus(*ids), cpu_mhz=10**6, memory_mb=10**6)])
    pipeline.run(on_a_gpu("many", count=100, head='type = "batch"'))
    for each in pipeline.live("many")[:3]:
        pipeline.client.report_allocation(each.id, "running")
    pipeline.settle()
    pipeline.client.report_nodes([node("n", gpus(*ids[1:], "spare"), cpu_mhz=10**6, memory_mb=10**6)])
    pipeline.settle()
    assert held(pipeline, "many") == [*ids[1:], "spare"]


def test_a_dry_run_and_a_restored_store_know_which_instances_are_taken(pipeline, tmp_path):
    pipeline.client.report_nodes([node("n", gpus("a", "b"))])
    pipeline.run(on_a_gpu("first"))
    failures = pipeline.client.plan(on_a_gpu("second", count=2)).failures
    assert (failures["app"].unplaced, failures["app"].dimension_exhausted) == (1, {"devices": 1})
    pipeline.client.save_snapshot(tmp_path / "saved")
    restored = Pipeline()
    restored.client.restore_snapshot(tmp_path / "saved")
    restored.run(on_a_gpu("second", count=2))
    assert (held(restored, "first"), held(restored, "second")) == (["a"], ["b"])
    assert restored.client.fsck() == []
