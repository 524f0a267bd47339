"""What every implementation of `NodeApi` must do."""

import threading

import pytest

from serai.model.allocation import AllocationState, TaskState
from serai.model.pool import SysctlReport
from serai.model.runner_request import RunnerReply, RunnerRequest
from serai.model.service_instance import ServiceInstance, id_prefix
from serai.model.task_output import AllocationOutput, Tail, TaskOutput
from serai.node_api.redis import RedisNodeApi
from serai.store.jobs import output
from serai.store.nodes import rollouts, runner_requests
from serai.store.nodes.holders import NodeClaim
from tests.support.samples import job, node

RUNNING = AllocationState(status="running")


@pytest.fixture(params=["redis", "http"])
def connect(request, pipeline):
    if request.param == "http":
        gate = request.getfixturevalue("gate")
        return lambda name: gate.machine(name, gate.token())
    return lambda name: RedisNodeApi(pipeline.store, NodeClaim(pipeline.store, f"id-{name}", f"machine {name}", 600))


@pytest.fixture
def join(connect):
    def joined(name):
        (api := connect(name)).register(
            node(name, attributes={"nomad.service_discovery": "true"}), expects_runner=False
        )
        api.runner_heartbeat()
        return api

    return joined


def test_a_probe_registers_before_its_heartbeats_or_its_runners_count(pipeline, connect):
    api = connect("a")
    assert (api.heartbeat(), api.runner_heartbeat(), api.get_node()) == (False, False, None)
    api.register(node("a", id="another"), expects_runner=False)
    assert api.runner_heartbeat() and api.heartbeat()
    assert [(each.id, each.has_runner) for each in pipeline.client.nodes()] == [("id-a", True)]


def test_a_runner_hears_of_its_allocation_reads_its_job_and_reports(pipeline, join):
    api = join("a")
    while api.wait_for_change(0.01):
        pass
    (placed,) = pipeline.run(job()).placements
    assert api.wait_for_change(30)
    assert api.list_allocations(also=(), skip=()).allocations.keys() == {placed.id}
    skipped = api.list_allocations(also=(), skip=[placed.id])
    assert (skipped.listed, skipped.allocations) == ({placed.id}, {})
    assert api.get_store_evidence().cluster_id == skipped.cluster_id != ""
    assert api.get_job(placed.id, 0).job.id == "web"
    api.report_allocations({placed.id: RUNNING})
    assert pipeline.client.allocation(placed.id).client_status == "running"


def test_output_is_stored_with_the_last_report_and_a_short_list_then_leaves_the_allocation_out(pipeline, join):
    api, written = join("a"), AllocationOutput(tasks={"main": TaskOutput(stdout=Tail(text="\0é" * 20_000))})
    (placed,) = pipeline.run(job(kind="batch")).placements
    assert api.list_allocations(also=(), skip=(), live_only=True).allocations.keys() == {placed.id}
    api.report_allocations({placed.id: AllocationState(status="complete")}, {placed.id: written})
    assert output.load(pipeline.store, "default", [placed.id])[placed.id].tasks == written.tasks
    assert api.list_allocations(also=(), skip=(), live_only=True).listed == set()
    assert api.list_allocations(also=[placed.id], skip=(), live_only=True).allocations[placed.id].state.finished


def test_a_deployment_hears_of_a_task_that_is_back_while_its_sidecar_ran_on(pipeline, join):
    api = join("a")
    api.runner_heartbeat("")
    (placed,) = pipeline.run(job()).placements
    for main, status in (("pending", "running"), ("running", "successful")):
        tasks = {"main": TaskState(state=main, restarts=1), "sidecar": TaskState(state="running")}
        api.report_allocations({placed.id: RUNNING.changed(healthy=True, tasks=tasks)})
        pipeline.settle()
        assert pipeline.client.deployments("web")[-1].status == status


def test_a_node_reads_and_reports_nothing_of_anothers(pipeline, join):
    join("a")
    (placed,) = pipeline.run(job()).placements
    other = join("b")
    assert other.list_allocations(also=[placed.id], skip=()).allocations == {}
    assert (other.get_job(placed.id, 0), other.get_predecessor(placed.id, placed.id)) == (None, None)
    other.report_allocations({placed.id: RUNNING})
    other.report_sysctls(SysctlReport(node_id="id-a", pool="default", applies=True))
    assert pipeline.client.allocation(placed.id).client_status == "pending"
    assert rollouts.reports(pipeline.store).keys() == {"id-b"}


def test_a_replacement_learns_where_its_predecessor_is_still_stopping(pipeline, join):
    old = join("a")
    (first,), (unrelated,) = pipeline.run(job()).placements, pipeline.run(job("other")).placements
    old.report_allocations({first.id: RUNNING})
    new = join("b")
    pipeline.client.drain("a")
    pipeline.settle()
    (second,) = pipeline.live("web")
    stopping = new.get_predecessor(second.id, first.id)
    assert (stopping.allocation.id, stopping.stopping_on, stopping.stop_time_s) == (first.id, "a", 5)
    assert new.get_predecessor(second.id, unrelated.id) is None
    old.report_allocations({first.id: AllocationState(status="complete")})
    assert new.get_predecessor(second.id, first.id).stopping_on == ""


def test_a_runner_replaces_its_services_but_for_those_that_it_keeps(pipeline, join):
    api = join("a")
    (placed,) = pipeline.run(job(group='service {\n name = "web"\n provider = "nomad"\n}')).placements
    where = {"job_id": "web", "allocation_id": placed.id, "node_id": "id-a", "node": "a", "datacenter": "dc1"}
    api.report_services([ServiceInstance(id=id_prefix(placed.id), name="web", **where)], keep=())
    api.report_services([], keep=[placed.id])
    assert len(pipeline.client.services("web")) == 1
    api.report_services([], keep=())
    assert pipeline.client.services("web") == []


def test_a_request_reaches_the_runner_and_its_answer_the_asker(pipeline, join):
    api = join("a")

    def serve():
        while not (request := api.next_request()):
            pass
        api.answer(request, RunnerReply(error=request.action))

    (runner := threading.Thread(target=serve, daemon=True)).start()
    reply = runner_requests.ask(pipeline.store, "id-a", "a", RunnerRequest(action="measure", allocation_id=""))
    runner.join()
    assert reply.error == "measure"
