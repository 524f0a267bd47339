"""Passes an ephemeral disk from one node to another, a piece at a time. Every key that this writes expires."""

from collections.abc import Collection

from serai.model.allocation import Allocation
from serai.model.lineage import disk_sources, predecessors
from serai.model.runner_request import DiskPiece, RunnerRequest
from serai.scheduling.reconcile.reasons import may_be_replaced
from serai.store.jobs import allocations, jobs
from serai.store.nodes import nodes, runner_requests
from serai.store.redis.connection import Store


def fetch(store: Store, node_id: str, allocation_id: str, earlier_id: str, offset: int) -> DiskPiece | None:
    """The piece at that offset if it has come. Otherwise asks for it, unless that has been done, and returns None."""
    request_id = f"disk:{node_id}:{allocation_id}:{earlier_id}:{offset}"
    if reply := runner_requests.take_reply(store, request_id):
        return reply.disk or DiskPiece(error=reply.error or "its runner sent nothing")
    if runner_requests.is_on_its_way(store, request_id):
        return None

    def find(name: str) -> Allocation | None:
        return next(iter(allocations.load(store, [name])), None)

    own = find(allocation_id)
    if own is None or own.node_id != node_id or not own.live or offset < 0:
        return DiskPiece(error="the cluster has no such allocation waiting on this node")
    stored = jobs.version(store, own.job_key, own.job_version)
    group = stored.job.group(own.group) if stored else None
    earlier = next((each for each in predecessors(own, find) if each.id == earlier_id), None)
    if earlier is None or group is None or not group.ephemeral_disk.migrate:
        return DiskPiece(error="the cluster does not know it as one whose disk this allocation takes over")
    node = nodes.get(store, earlier.node_id)
    if node is None or node.lost or not node.expects_runner:
        return DiskPiece(error="that node is down, or has no runner")
    tasks = tuple(task.name for task in group.tasks)
    request = RunnerRequest(action="disk", allocation_id=earlier.id, tasks=tasks, offset=offset, id=request_id)
    runner_requests.send_once(store, node.id, request)
    return None


def wanted(store: Store, node_id: str, allocation_ids: Collection[str]) -> set[str]:
    """Those of the node's finished allocations whose replacement has not started, or may yet be placed."""
    own = [each for each in allocations.load(store, allocation_ids) if each.node_id == node_id]
    needed: set[str] = set()
    for job, state in jobs.states(store, {each.job_key for each in own}).items():
        if state.status != "dead":
            needed |= _wanted_in(allocations.of_job(store, job))
    return needed & {each.id for each in own}


def _wanted_in(of_job: list[Allocation]) -> set[str]:
    latest = {(each.group, each.index, each.canary): each for each in of_job}.values()
    unreplaced = [each for each in latest if not each.live and may_be_replaced(each)]
    heirs = [*(each for each in of_job if each.live), *unreplaced]
    return disk_sources(heirs, of_job) | {each.id for each in unreplaced}
