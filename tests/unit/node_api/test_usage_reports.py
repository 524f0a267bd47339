"""A joined machine's samples count only for its own allocations."""

import pytest

from serai.model.problem import SeraiError
from serai.model.usage import AllocationSample, MachineSample, NodeSample, TaskSample
from serai.store.nodes import usage_samples
from tests.support.samples import job, node
from tests.unit.node_api.test_confinement import on

TASKS = {"server": TaskSample(100, 64, 64, memory_bytes=1 << 20)}


@pytest.fixture
def machines(gate):
    token, made = gate.token(), {}
    for name in "ab":
        made[name] = gate.machine(name, token)
        made[name].register(node(name), expects_runner=False)
        (made[name].placed,) = gate.pipeline.run(job(name, top=on(name))).placements
    return made


def sample_of(allocation):
    return AllocationSample(allocation.namespace, allocation.job_id, allocation.group, TASKS)


def stored(gate, api):
    return usage_samples.load(gate.pipeline.store, [api.placed.node_id]).get(api.placed.node_id)


def test_another_node_s_allocation_and_an_unknown_one_are_dropped(gate, machines):
    a, b = machines.values()
    own = {a.placed.id: sample_of(a.placed)}
    others = {b.placed.id: sample_of(b.placed), "unknown": sample_of(a.placed)}
    sample = NodeSample(interval_s=100, machine=MachineSample(1.5, 0.5, 2, 3), allocations=own | others)
    a.report_usage(sample)
    assert (stored(gate, a), stored(gate, b)) == (sample.changed(allocations=own), None)


@pytest.mark.parametrize("label", ["namespace", "job_id", "group"])
def test_its_own_allocation_is_dropped_if_it_is_given_to_another_job(gate, machines, label):
    api = machines["a"]
    api.report_usage(
        NodeSample(interval_s=100, allocations={api.placed.id: sample_of(api.placed)._replace(**{label: "b"})})
    )
    assert stored(gate, api).allocations == {}


def test_a_sample_that_would_never_be_stale_is_refused(gate, machines):
    with pytest.raises(SeraiError, match="interval_s"):
        machines["a"].report_usage(NodeSample.model_construct(interval_s=1e9))
    assert stored(gate, machines["a"]) is None
