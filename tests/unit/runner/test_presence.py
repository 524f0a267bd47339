"""What the cluster makes of a runner's reports, and of its silence."""

import pytest

from serai.model.allocation import AllocationState, TaskState
from serai.store import allocations, inbox, keys, runners
from tests.support.fleet import job, task
from tests.support.samples import node

RUNNING = AllocationState(status="running", tasks={"main": TaskState(state="running")}, address="172.26.64.2")


def manual(version):
    update = 'update { health_check = "manual" }'
    return job(
        "web",
        update,
        f'service {{\n name = "web"\n provider = "nomad"\n tags = ["{version}"]\n}}',
        task("main", "true"),
    )


@pytest.fixture
def machine(pipeline):
    attributes = {"driver.raw_exec": "1", "nomad.service_discovery": "true"}
    described = node("one", attributes=attributes)
    pipeline.client.report_nodes([described])
    assert runners.heartbeat(pipeline.store, pipeline.client.node("one"))
    return described


def tick(pipeline, *silent):
    for table in silent:
        pipeline.store.call("ZADD", table, 0, pipeline.client.node("one").id)
    inbox.push(pipeline.store, "keeper", "heartbeats:")
    pipeline.settle()


def test_a_scripts_verdict_and_a_runners_report_do_not_erase_each_other(pipeline, machine):
    client, (placed,) = pipeline.client, pipeline.run(manual(1)).placements
    allocations.report_states(pipeline.store, {placed.id: RUNNING})
    client.report_allocation(placed.id, "running", healthy=True)
    state = client.allocation(placed.id).state
    assert (state.tasks, state.address) == (RUNNING.tasks, RUNNING.address)
    allocations.report_states(pipeline.store, {placed.id: RUNNING})
    pipeline.settle()
    assert client.allocation(placed.id).state.healthy_at == state.healthy_at
    assert [each.status for each in client.deployments("web")] == ["successful"]


def test_a_scripts_verdict_does_not_pass_for_a_version_that_came_in_place(pipeline, machine):
    client, (placed,) = pipeline.client, pipeline.run(manual(1)).placements
    client.report_allocation(placed.id, "running", healthy=True)
    pipeline.run(manual(2))
    allocations.report_states(pipeline.store, {placed.id: RUNNING})
    pipeline.settle()
    found = client.allocation(placed.id)
    assert (found.job_version, found.state.healthy) == (1, None)
    assert client.deployment(found.deployment_id).status == "running"


def test_a_runner_that_is_gone_for_good_stalls_no_deployment(pipeline, machine):
    client = pipeline.client
    pipeline.run(manual(1))
    tick(pipeline)
    assert client.node("one").has_runner
    assert [each.status for each in client.deployments("web")] == ["running"]
    tick(pipeline, keys.RUNNER_HEARTBEATS)
    assert not client.node("one").has_runner
    assert [each.status for each in client.deployments("web")] == ["successful"]
    assert runners.heartbeat(pipeline.store, client.node("one"))
    assert client.node("one").has_runner


def test_a_node_that_was_down_comes_back_with_time_for_its_runner(pipeline, machine):
    tick(pipeline, keys.HEARTBEATS, keys.RUNNER_HEARTBEATS)
    pipeline.client.report_nodes([machine])
    tick(pipeline)
    back = pipeline.client.node("one")
    assert back.has_runner
    assert float(pipeline.store.call("ZSCORE", keys.RUNNER_HEARTBEATS, back.id)) > pipeline.store.now_ms()
