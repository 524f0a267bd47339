"""`NodeApi` straight on Redis."""

from collections.abc import Collection, Mapping, Sequence
from typing import Self

from serai.model.allocation import Allocation, AllocationState
from serai.model.assignment import Assignments, Predecessor, StoreEvidence, stop_time_s
from serai.model.cluster_data import Readings, TaskRead
from serai.model.node import Node
from serai.model.pool import SysctlReport, SysctlRollout
from serai.model.runner_request import DiskPiece, RunnerReply, RunnerRequest
from serai.model.service_instance import ServiceInstance
from serai.model.stored_job import StoredJob
from serai.model.task_output import AllocationOutput
from serai.model.usage import NodeSample
from serai.model.workload import IdentityRequest, SignedIdentity
from serai.node_api.addresses import is_loopback
from serai.node_api.protocol import ApiEndpoint
from serai.store.jobs import allocations, jobs, services
from serai.store.nodes import (
    api_workers,
    assignments,
    disks,
    nodes,
    rollouts,
    runner_presence,
    runner_requests,
    usage_samples,
)
from serai.store.nodes.holders import NodeClaim
from serai.store.queues.node_subscription import NodeSubscription, ReaderSubscription
from serai.store.redis.connection import Store


class RedisNodeApi:
    def __init__(self, store: Store, claim: NodeClaim) -> None:
        self._store, self._node_id, self._claim = store, claim.node_id, claim
        # These three block, so each has a connection of its own, from its first use.
        self._changes, self._requests = NodeSubscription(store, claim.node_id), store.clone()
        self._data_changes = ReaderSubscription(store, claim.node_id)
        self._listed: Mapping[str, Allocation] = {}
        """The node's allocations as they were last listed. None ever changes its node or its job."""
        self.address, self.heartbeat_interval_s = store.address, self._claim.interval_s

    @classmethod
    def open(cls, url: str, node_id: str, holder_token: str, ttl_s: float) -> Self:
        store = Store.open(url).clone(single_connection=True)
        return cls(store, NodeClaim(store, node_id, holder_token, ttl_s))

    @property
    def session(self) -> int:
        return self._store.generation

    def close(self) -> None:
        for part in (self._changes, self._data_changes, self._requests, self._store):
            part.close()

    def claim_node(self) -> None:
        self._claim.take()

    def wait_for_change(self, timeout_s: float) -> bool:
        return self._changes.wait(timeout_s)

    def register(self, node: Node, *, expects_runner: bool) -> None:
        nodes.register(self._store, self._claim, node.changed(id=self._node_id), expects_runner=expects_runner)

    def heartbeat(self) -> bool:
        return nodes.heartbeat(self._store, self._claim)

    def get_sysctl_rollout(self, pool: str) -> SysctlRollout | None:
        return rollouts.get(self._store, pool)

    def report_sysctls(self, report: SysctlReport) -> None:
        node = self.get_node()
        rollouts.report(self._store, node.name if node else "", report.changed(node_id=self._node_id))

    def runner_heartbeat(self, detached_because: str = "") -> bool:
        return runner_presence.heartbeat(self._store, self._claim, detached_because)

    def list_allocations(self, *, also: Collection[str], skip: Collection[str], live_only: bool = False) -> Assignments:
        found = assignments.load(self._store, self._claim, also=also, skip=skip, live_only=live_only)
        self._listed = found.allocations
        return found

    def get_store_evidence(self) -> StoreEvidence:
        return assignments.evidence(self._store, self._node_id)

    def get_node(self) -> Node | None:
        return nodes.get(self._store, self._node_id)

    def get_job(self, allocation_id: str, version: int) -> StoredJob | None:
        own = self._listed.get(allocation_id) or self._own(
            allocations.load(self._store, [allocation_id]), allocation_id
        )
        return jobs.version(self._store, own.job_key, version) if own else None

    def get_predecessor(self, allocation_id: str, earlier_id: str) -> Predecessor | None:
        found = allocations.load(self._store, [allocation_id, earlier_id])
        own, earlier = self._own(found, allocation_id), next((each for each in found if each.id == earlier_id), None)
        if own is None or earlier is None or earlier.job_key != own.job_key:
            return None
        stopping = not earlier.live and earlier.client_status == "running"
        node = nodes.get(self._store, earlier.node_id) if stopping else None
        if node is None or not node.has_runner or node.status != "ready":
            return Predecessor(allocation=earlier)
        stored = jobs.version(self._store, earlier.job_key, earlier.job_version)
        group = stored and stored.job.group(earlier.group)
        return Predecessor(allocation=earlier, stopping_on=node.name, stop_time_s=stop_time_s(group) if group else 0)

    def fetch_disk(self, allocation_id: str, earlier_id: str, offset: int) -> DiskPiece | None:
        return disks.fetch(self._store, self._node_id, allocation_id, earlier_id, offset)

    def wanted_disks(self, allocation_ids: Collection[str]) -> set[str]:
        return disks.wanted(self._store, self._node_id, allocation_ids)

    def report_allocations(
        self, states: Mapping[str, AllocationState], outputs: Mapping[str, AllocationOutput] | None = None
    ) -> None:
        allocations.report_states(self._store, states, self._node_id, outputs)

    def report_services(self, instances: Sequence[ServiceInstance], *, keep: Collection[str]) -> None:
        services.set_on_node(self._store, self._node_id, instances, leave=keep)

    def report_usage(self, sample: NodeSample) -> None:
        usage_samples.put(self._store, self._node_id, sample)

    def next_request(self) -> RunnerRequest | None:
        return runner_requests.next_request(self._requests, self._node_id)

    def answer(self, request: RunnerRequest, reply: RunnerReply) -> None:
        runner_requests.answer(self._store, request, reply)

    def read_data(self, reads: Sequence[TaskRead], lease_s: float) -> Readings:
        from serai.store.nodes import on_behalf  # A machine whose tasks read nothing need not hold it.

        return on_behalf.read(self._store, self._node_id, reads, lease_s)

    def wait_for_data(self, timeout_s: float) -> set[str]:
        return self._data_changes.wait(timeout_s)

    def sign_identity(self, allocation_id: str, request: IdentityRequest) -> SignedIdentity:
        from serai.store.nodes import on_behalf

        return on_behalf.sign(self._store, self._node_id, allocation_id, request)

    def api_endpoints(self) -> list[ApiEndpoint]:
        # A busy worker may be late to announce itself. A loopback address may be another machine's.
        heard = api_workers.alive(self._store, api_workers.FORGET_MS)
        workers = sorted(heard, key=lambda worker: is_loopback(worker.url))
        return list(dict.fromkeys(ApiEndpoint(each.url, ca_sha256=each.ca_sha256) for each in workers))

    def _own(self, found: Sequence[Allocation], allocation_id: str) -> Allocation | None:
        return next((each for each in found if (each.id, each.node_id) == (allocation_id, self._node_id)), None)
