"""`NodeApi` through the api workers, for a machine that cannot reach Redis."""

import time
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from pydantic import ValidationError

from serai.host.settings import NodeSettings
from serai.model.allocation import AllocationState
from serai.model.assignment import Assignments, Predecessor, StoreEvidence
from serai.model.cluster_data import Readings, TaskRead
from serai.model.node import Node
from serai.model.pace import Pace
from serai.model.pool import SysctlReport, SysctlRollout
from serai.model.problem import NotJoinedError, PermissionDeniedError, RefusedNodeError, SeraiError, UnavailableError
from serai.model.runner_request import DiskPiece, RunnerReply, RunnerRequest
from serai.model.service_instance import ServiceInstance
from serai.model.stored_job import StoredJob
from serai.model.task_output import AllocationOutput
from serai.model.usage import NodeSample
from serai.model.workload import IdentityRequest, SignedIdentity
from serai.node_api import wire
from serai.node_api.access import TIMEOUT_S, ClusterAccess
from serai.node_api.backoff import Backoff
from serai.node_api.protocol import OTHER_RELEASE, ApiEndpoint
from serai.node_api.watcher import Watcher
from serai.remote.connection import UntrustedError

REFUSAL_STANDS_S = 5
"""For this long a refused call is not sent again, so that machines which are shut out cost the cluster little."""
MIN_HOLD_S = 50
"""Under the minute after which most proxies end a silent request."""
REQUEST_WAIT_S = 2


class HttpNodeApi:
    """A refusal is raised as a kind of UnavailableError, so that a worker waits and its tasks run on."""

    def __init__(self, settings: NodeSettings, node_id: str, holder_token: str) -> None:
        machine = wire.Machine(node_id=node_id, holder=holder_token, ttl_s=settings.heartbeat_ttl_s)
        self._access, self._watcher = ClusterAccess(settings, machine), Watcher(self._watch)
        self.heartbeat_interval_s = Pace.of(settings.heartbeat_ttl_s).interval_s
        self.session = 0
        self._history = self._watched_at = ""
        self._renew = False
        self._without_services_in: int | None = None
        """The session in which the cluster was last told that the node has no service."""
        self._node: Node | None = None
        self._jobs: dict[str, StoredJob] = {}
        """What came with the last list. Each answers one question without a request."""
        self._backoff, self._failure = Backoff(), ""
        self._refusals: dict[str, tuple[float, str]] = {}

    @property
    def address(self) -> str:
        return self._access.address

    def close(self) -> None:
        self._watcher.close()
        self._access.close()

    def claim_node(self) -> None:
        self._call("claim_node")

    def wait_for_change(self, timeout_s: float) -> bool:
        return self._watcher.wait_for_change(timeout_s)

    def register(self, node: Node, *, expects_runner: bool) -> None:
        self._call("register", node, expects_runner=expects_runner)

    def heartbeat(self) -> bool:
        return self._after_heartbeat(self._call("heartbeat"))

    def get_sysctl_rollout(self, pool: str) -> SysctlRollout | None:
        rollout: SysctlRollout | None = self._call("get_sysctl_rollout", pool)
        return rollout

    def report_sysctls(self, report: SysctlReport) -> None:
        self._call("report_sysctls", report)

    def runner_heartbeat(self, detached_because: str = "") -> bool:
        return self._after_heartbeat(self._call("runner_heartbeat", detached_because))

    def list_allocations(self, *, also: Collection[str], skip: Collection[str], live_only: bool = False) -> Assignments:
        try:
            listed = [] if live_only else list(skip)
            orders: wire.Orders = self._call("orders", also=list(also), skip=listed, live_only=live_only)
        except SeraiError as error:
            if not (live_only and OTHER_RELEASE in str(error)):
                raise
            orders = self._call("orders", also=list(also), skip=list(skip))
        self._node, self._jobs = orders.node, orders.jobs
        return orders.assignments

    def get_store_evidence(self) -> StoreEvidence:
        evidence: StoreEvidence = self._call("get_store_evidence")
        return evidence

    def get_node(self) -> Node | None:
        node: Node | None = self._node or self._call("get_node")
        self._node = None
        return node

    def get_job(self, allocation_id: str, version: int) -> StoredJob | None:
        job = self._jobs.pop(allocation_id, None)
        if job is None or job.version != version:
            job = self._call("get_job", allocation_id, version)
        return job

    def get_predecessor(self, allocation_id: str, earlier_id: str) -> Predecessor | None:
        found: Predecessor | None = self._call("get_predecessor", allocation_id, earlier_id)
        return found

    def fetch_disk(self, allocation_id: str, earlier_id: str, offset: int) -> DiskPiece | None:
        piece: DiskPiece | None = self._call("fetch_disk", allocation_id, earlier_id, offset)
        return piece

    def wanted_disks(self, allocation_ids: Collection[str]) -> set[str]:
        wanted: set[str] = self._call("wanted_disks", list(allocation_ids))
        return wanted

    def report_allocations(
        self, states: Mapping[str, AllocationState], outputs: Mapping[str, AllocationOutput] | None = None
    ) -> None:
        self._call("report_allocations", states, outputs)

    def report_services(self, instances: Sequence[ServiceInstance], *, keep: Collection[str]) -> None:
        # A runner reports with every heartbeat, and most have no service.
        if instances or keep or self._without_services_in != self.session:
            self._without_services_in = None
            self._call("report_services", instances, keep=list(keep))
            self._without_services_in = None if instances or keep else self.session

    def report_usage(self, sample: NodeSample) -> None:
        self._call("report_usage", sample)

    def next_request(self) -> RunnerRequest | None:
        return self._watcher.next_request(REQUEST_WAIT_S)

    def answer(self, request: RunnerRequest, reply: RunnerReply) -> None:
        self._call("answer", request, reply)

    def read_data(self, reads: Sequence[TaskRead], lease_s: float) -> Readings:
        readings: Readings = self._call("read_data", reads, lease_s)
        return readings

    def wait_for_data(self, timeout_s: float) -> set[str]:
        return self._watcher.wait_for_data(timeout_s)

    def sign_identity(self, allocation_id: str, request: IdentityRequest) -> SignedIdentity:
        signed: SignedIdentity = self._call("sign_identity", allocation_id, request)
        return signed

    def api_endpoints(self) -> list[ApiEndpoint]:
        return self._access.endpoints()

    def _after_heartbeat(self, holds_node: bool) -> bool:
        # Only the holder renews, or a copy of the data folder could lock the original out.
        if holds_node and self._renew:
            self._access.renew()
        if self._watched_at not in ("", self.address):
            self._watched_at = ""
            self._watcher.start_over()
        return holds_node

    def _watch(self, positions: Mapping[str, int], takes_requests: bool) -> wire.News:
        hold_s = min(max(MIN_HOLD_S, self.heartbeat_interval_s), wire.MAX_HOLD_S)
        self._watched_at = self.address
        news: wire.News = self._call("watch", positions, takes_requests, hold_s, timeout_s=hold_s + TIMEOUT_S)
        return news

    def _call(self, name: str, *args: Any, timeout_s: float = TIMEOUT_S, **kwargs: Any) -> Any:
        signature = wire.signature_of(name)
        answer = self._post(name, signature.encode_arguments(*args, **kwargs), timeout_s)
        try:
            status, result = wire.decode_answer(answer)
        except ValidationError:
            raise UnavailableError(f"The server at {self.address} is not serai's API: check SERAI_ADDR.") from None
        # A watch may have been answered long after it read the store, and brings nothing that must be trusted.
        if name != "watch" and status.history != self._history:
            self.session += bool(self._history)
            self._history = status.history
        if status.interval_s:
            self.heartbeat_interval_s, self._renew = status.interval_s, status.renew
            self._access.learn(status.addresses, status.interval_s)
        return signature.decode_result(result)

    def _post(self, name: str, body: bytes, timeout_s: float) -> bytes:
        if self._backoff.left_s:
            raise UnavailableError(self._failure)
        until, reason = self._refusals.get(name, (0, ""))
        if time.monotonic() >= until:
            try:
                answer = self._access.post(name, body, timeout_s)
            except (PermissionDeniedError, UntrustedError) as refusal:
                reason = str(refusal)
                self._refusals[name] = time.monotonic() + REFUSAL_STANDS_S, reason
            except UnavailableError as failure:
                # A worker that lacks the key file still serves heartbeats, which must not be held back.
                if name != "sign_identity":
                    self._failure = str(failure)
                    self._backoff.failed(self.heartbeat_interval_s)
                raise
            else:
                self._backoff.succeeded()
                return answer
        raise RefusedNodeError(reason) if self._access.has_joined else NotJoinedError(reason)
