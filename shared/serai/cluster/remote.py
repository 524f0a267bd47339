"""`ClusterOperations` over HTTP: which operations are served, how each travels, and the stand-in that calls them."""

from collections.abc import Callable, Iterator, Mapping
from functools import cache, partial
from importlib import import_module
from typing import TYPE_CHECKING, Any

from serai.cluster.base import Declaration
from serai.cluster.operations import ClusterOperations
from serai.model.node import Node
from serai.model.problem import SeraiError
from serai.remote.signature import Signature

if TYPE_CHECKING:
    from serai.remote.connection import ApiConnection

DECLARATIONS: dict[str, Declaration] = {
    name: method.declaration
    for name in dir(ClusterOperations)
    if hasattr(method := getattr(ClusterOperations, name), "declaration")
}
TIMEOUTS_S = {"quick": 30, "waits": 60, "interacts": 15, "computes": 600}
NODES_PER_REQUEST = 100
"""The api refuses a body of over 100,000 values, and a node can have hundreds of attributes."""

# The types in operations' signatures that are slow to import, each with its module.
_LATE_TYPES = {
    "DryRun": "serai.preview.dry_run",
    "Fault": "serai.store.admin.fsck",
    "PoolPlan": "serai.pools.plan",
    "PoolStatus": "serai.pools.status",
    "WhatIf": "serai.preview.what_if",
}


class _LateTypes(Mapping[str, Any]):
    def __getitem__(self, name: str) -> Any:
        return getattr(import_module(_LATE_TYPES[name]), name)

    def __iter__(self) -> Iterator[str]:
        return iter(_LATE_TYPES)

    def __len__(self) -> int:
        return len(_LATE_TYPES)


@cache
def signature_of(name: str) -> Signature:
    return Signature(getattr(ClusterOperations, name), _LateTypes())


class RemoteOperations:
    """Has each operation of `ClusterOperations` as a method, which an api worker runs with the token's rights."""

    def __init__(self, connection: "ApiConnection") -> None:
        self._connection = connection

    @property
    def address(self) -> str:
        return self._connection.address

    def close(self) -> None:
        self._connection.close()

    def report_nodes(self, reported: list[Node], ttl_s: float | None = None) -> None:
        for start in range(0, len(reported), NODES_PER_REQUEST):
            self._call("report_nodes", reported[start : start + NODES_PER_REQUEST], ttl_s)

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name not in DECLARATIONS:
            raise AttributeError(name)
        return partial(self._call, name)

    def _call(self, name: str, /, *args: Any, **kwargs: Any) -> Any:
        declared, signature = DECLARATIONS[name], signature_of(name)
        body, timeout_s = signature.encode_arguments(*args, **kwargs), TIMEOUTS_S[declared.cost]
        if len(body) > declared.max_bytes:
            raise SeraiError(
                f"The request is over the API's limit of {declared.max_bytes >> 20:,} MiB, so it was not sent."
            )
        answer = self._connection.post(f"cluster/{name}", body, timeout_s, repeatable=declared.repeatable)
        return signature.decode_result(answer)
