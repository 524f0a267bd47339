"""All that a probe or a runner can ask of the cluster."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple, Protocol

from serai.model.allocation import AllocationState
from serai.model.assignment import Assignments, Predecessor, StoreEvidence
from serai.model.cluster_data import Readings, TaskRead
from serai.model.node import Node
from serai.model.pool import SysctlReport, SysctlRollout
from serai.model.runner_request import DiskPiece, RunnerReply, RunnerRequest
from serai.model.service_instance import ServiceInstance
from serai.model.stored_job import StoredJob
from serai.model.task_output import AllocationOutput
from serai.model.usage import NodeSample
from serai.model.workload import IdentityRequest, SignedIdentity

OTHER_RELEASE = "does not fit this release"
"""In the refusal of an api worker that is too old to know one of a call's arguments."""
TASK_API_HEADER = "x-serai-task-api"
"""Marks a request that came through a task's socket. Its token must be a real one, even where the API asks for none."""


class ApiEndpoint(NamedTuple):
    """An api worker, and the CA that vouches for it. With neither field for that, the system's CAs do."""

    url: str
    ca_file: str = ""
    ca_sha256: str = ""
    """The digest of a CA that is to be fetched from the worker."""


class NodeApi(Protocol):
    """Bound to one node, and safe to share between threads. It reads and changes only what is that node's.

    Each method is one request, and raises UnavailableError while the cluster cannot be reached. Those that claim the
    node raise it too while another machine may still have it, and DuplicateNodeError once that one is seen to be alive.
    """

    @property
    def address(self) -> str:
        """Where the cluster is, without any credential."""

    @property
    def heartbeat_interval_s(self) -> float:
        """The time to leave between heartbeats."""

    @property
    def session(self) -> int:
        """Changes whenever the cluster may have lost what it was told, so that all must be read and sent again."""

    def close(self) -> None: ...

    # For the probe and the runner.

    def claim_node(self) -> None:
        """Makes this machine the node."""

    def wait_for_change(self, timeout_s: float) -> bool:
        """Blocks until there is reason to look again, or returns False. For one thread. A change can be missed."""

    # For the probe.

    def register(self, node: Node, *, expects_runner: bool) -> None:
        """Claims the node, stores it as ready, and emits an event for each change. Raises DuplicateNameError.

        With `expects_runner`, a node that is new to the cluster takes no work until its runner is heard.
        """

    def heartbeat(self) -> bool:
        """Keeps the node ready. False means that it must register again."""

    def get_sysctl_rollout(self, pool: str) -> SysctlRollout | None:
        """The kernel settings that the pool wants, if it has any."""

    def report_sysctls(self, report: SysctlReport) -> None:
        """Says which of them the machine has applied."""

    # For the runner.

    def runner_heartbeat(self, detached_because: str = "") -> bool:
        """Claims the node, and says that it has a runner, which takes orders unless a reason is given.

        False means that no probe has registered the node yet.
        """

    def list_allocations(self, *, also: Collection[str], skip: Collection[str], live_only: bool = False) -> Assignments:
        """Claims the node, and returns its allocations. Those in `skip` are listed and not read.

        Those in `also` are looked for even if the cluster does not list them. With `live_only` it need list
        only those that hold a claim, so that the cost does not grow with the finished ones.
        """

    def get_store_evidence(self) -> StoreEvidence:
        """What shows whether the last list can be trusted. Ask for it after that list."""

    def get_node(self) -> Node | None:
        """The node as it is stored."""

    def get_job(self, allocation_id: str, version: int) -> StoredJob | None:
        """That version of the job of one of the node's allocations."""

    def get_predecessor(self, allocation_id: str, earlier_id: str) -> Predecessor | None:
        """An earlier allocation of the same job as one of the node's own, wherever it was placed."""

    def fetch_disk(self, allocation_id: str, earlier_id: str, offset: int) -> DiskPiece | None:
        """A piece of the disk of a predecessor of one of the node's allocations. None until it has come: call again."""

    def wanted_disks(self, allocation_ids: Collection[str]) -> set[str]:
        """Those of the node's finished allocations whose disk a replacement may yet fetch."""

    def report_allocations(
        self, states: Mapping[str, AllocationState], outputs: Mapping[str, AllocationOutput] | None = None
    ) -> None:
        """Stores the states, by allocation ID. Any for an allocation that is not the node's is dropped.

        The output of a batch allocation is stored in the same step as its finished state.
        """

    def report_services(self, instances: Sequence[ServiceInstance], *, keep: Collection[str]) -> None:
        """Replaces the node's service instances, but for those of the allocations in `keep`."""

    def report_usage(self, sample: NodeSample) -> None:
        """Replaces the node's sample of CPU and memory. It is no event, and wakes nothing."""

    def next_request(self) -> RunnerRequest | None:
        """Waits a short while for a request for logs, a restart, measurements, a volume or a disk. For one thread."""

    def answer(self, request: RunnerRequest, reply: RunnerReply) -> None: ...

    # For the runner, on behalf of a task of one of the node's allocations that has not ended.

    def read_data(self, reads: Sequence[TaskRead], lease_s: float) -> Readings:
        """Answers each read with its task's rights. For `lease_s`, `wait_for_data` then tells of changes to them."""

    def wait_for_data(self, timeout_s: float) -> set[str]:
        """Blocks until some topics that were read have changed, or returns none. For one thread. Some can be missed."""

    def sign_identity(self, allocation_id: str, request: IdentityRequest) -> SignedIdentity:
        """Raises NotFoundError if the node has no such allocation, or its job no such identity."""

    def api_endpoints(self) -> list[ApiEndpoint]:
        """Where a task's requests to the HTTP API can be sent, the best first."""
