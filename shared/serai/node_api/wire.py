"""How `NodeApi` travels: `POST /serai/v1/node/<method>?<machine>`, answered with a status and the method's result."""

from collections.abc import Collection, Mapping
from functools import cache
from typing import Protocol

from pydantic import Field

from serai.model.assignment import Assignments
from serai.model.joining import Enrolment
from serai.model.node import Node
from serai.model.record import Value
from serai.model.runner_request import RunnerRequest
from serai.model.stored_job import StoredJob
from serai.node_api.protocol import NodeApi
from serai.remote import PREFIX
from serai.remote.signature import Signature

METHODS = frozenset(
    {
        *("claim_node", "register", "heartbeat", "get_sysctl_rollout", "report_sysctls"),
        *("runner_heartbeat", "get_store_evidence", "get_node", "get_job", "get_predecessor"),
        *("report_allocations", "report_services", "answer", "read_data", "sign_identity"),
        *("fetch_disk", "wanted_disks", "report_usage"),
    }
)
"""Those of `NodeApi` that are one request each. Its three waits share `watch`, and its list travels as `orders`."""
CALLS = METHODS | {"orders"}
"""Those that need the credential, and are answered at once."""
HEARTBEATS = ("register", "heartbeat", "runner_heartbeat")
WATCH_PATH = f"{PREFIX}/node/watch"
MAX_HOLD_S = 240
KEEP_ALIVE_S = 55
"""For how long a machine keeps an idle connection. Most proxies close one after a minute."""


class Machine(Value):
    """Who calls, as the URL's parameters. The credential's secret travels as the token."""

    node_id: str = Field(pattern=r"^[\w-]{1,64}$")
    holder: str = Field(min_length=1, max_length=200)
    ttl_s: float = Field(ge=1, le=86400)


class Status(Value):
    """What every answer tells a machine."""

    history: str = ""
    """Changes whenever the store may have lost writes."""
    interval_s: float | None = None
    """With a heartbeat: the time to leave until the next."""
    addresses: tuple[str, ...] = ()
    """With a heartbeat: the api workers that are alive."""
    renew: bool = False


class News(Value):
    worker: str
    position: int
    """How far that api worker's notices have been read."""
    has_changed: bool = False
    requests: tuple[RunnerRequest, ...] = ()
    topics: tuple[str, ...] = ()
    """Those that have changed, among the ones that the node's tasks read."""


class Orders(Value):
    """The node's allocations, with what its runner asks for next in order to start the new ones."""

    assignments: Assignments
    node: Node | None = None
    jobs: dict[str, StoredJob] = Field(default_factory=dict)
    """By allocation ID, for the first allocation of each version."""


class OverHttp(Protocol):
    """The calls that only a machine without Redis makes."""

    def enrol(self, request: Enrolment) -> str:
        """Makes the new secret the node's credential, and returns the pool that it is for."""

    def orders(self, *, also: Collection[str], skip: Collection[str], live_only: bool = False) -> Orders:
        """`NodeApi.list_allocations`. The allocations in `also` are not new."""

    def watch(self, positions: Mapping[str, int], takes_requests: bool, hold_s: float) -> News:
        """Answers once the node has changed since the position given for this worker.

        With `takes_requests`, which marks the runner, also once it has a request or what its tasks read has changed.
        """


@cache
def signature_of(name: str) -> Signature:
    return Signature(getattr(NodeApi if name in METHODS else OverHttp, name))


def encode_answer(status: Status, result: bytes) -> bytes:
    """Two lines of JSON, so that each can be parsed by its own type."""
    return b"%b\n%b" % (status.model_dump_json(exclude_defaults=True).encode(), result)


def decode_answer(body: bytes) -> tuple[Status, bytes]:
    status, _, result = body.partition(b"\n")
    return Status.model_validate_json(status), result
