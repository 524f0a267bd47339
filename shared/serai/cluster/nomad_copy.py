"""The operations that explain and rehearse, on a copy of a running Nomad."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from serai.cluster.operations import ClusterOperations
from serai.nomad.copying import copy_cluster
from serai.nomad.reader import NomadReader
from serai.nomad.rewording import Rewording
from serai.store.in_process import store_with


def _reworded(operation: Callable[..., Any]) -> Any:
    @wraps(operation)
    def answer(self: "NomadOperations", *args: Any, **kwargs: Any) -> Any:
        return self.rewording.answer(operation(ClusterOperations(self._store), *args, **kwargs))

    return answer


class NomadOperations(ClusterOperations):
    """Reads the Nomad once, as it is made. An operation that would change anything raises SeraiError."""

    def __init__(self, reader: NomadReader) -> None:
        copy = copy_cluster(reader)
        super().__init__(store_with(copy, reader.api.address))
        self.rewording = Rewording(reader.api.settings, copy.nodes)

    why = _reworded(ClusterOperations.why)
    remedies = _reworded(ClusterOperations.remedies)
    drift = _reworded(ClusterOperations.drift)
    rehearse = _reworded(ClusterOperations.rehearse)
    rehearse_each = _reworded(ClusterOperations.rehearse_each)
