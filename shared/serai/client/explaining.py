"""Why jobs wait, and what runs where it no longer should."""

import time
from collections.abc import Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, overload

from serai.client.base import Connected, not_found
from serai.model.explanation import Drift, Explanation, Remedies
from serai.model.record import split_job_key
from serai.store import allocations, fleet, jobs, keys, nodes

if TYPE_CHECKING:
    from serai.scheduling.plan import Context, JobView
    from serai.scheduling.table import NodeTable

_JOBS_AT_ONCE = 200


# The scheduler is imported only when it is asked something: NumPy would slow the start of every command.
class ExplainCalls(Connected):
    @overload
    def why(self, job_id: str) -> Explanation: ...

    @overload
    def why(self, job_id: None = None) -> Remedies: ...

    def why(self, job_id: str | None = None) -> Explanation | Remedies:
        """Every condition that keeps a job from a node, and the smallest changes that would place it.

        Without a job: the changes that would unblock the most jobs. It changes nothing, and needs no worker.
        """
        from serai.scheduling.explain.remedies import remedies
        from serai.scheduling.explain.why import why

        found = list(self._views(jobs.blocked(self._store) if job_id is None else [self._key(job_id)]))
        if job_id is None:
            return remedies(found, *self._fleet())
        if not found:
            raise not_found("job", job_id)
        return why(found[0], *self._fleet())

    def drift(self) -> list[Drift]:
        """The live allocations whose node no longer meets their constraints."""
        from serai.scheduling.explain.drift import drift

        by_id = nodes.load(self._store)
        return [each for view in self._views(self._store.names(keys.JOBS, "")) for each in drift(view, by_id)]

    def _views(self, job_keys: Sequence[str]) -> "Iterator[JobView]":
        from serai.store import views

        visible = sorted(key for key in job_keys if self._sees(split_job_key(key)[0]))
        for start in range(0, len(visible), _JOBS_AT_ONCE):
            yield from (case.view for case in views.load(self._store, visible[start : start + _JOBS_AT_ONCE]).values())

    def _fleet(self) -> "tuple[NodeTable, Context]":
        from serai.scheduling.plan import Context
        from serai.scheduling.table import NodeTable

        state = fleet.changes_since(self._store, 0)
        table = NodeTable(sorted(state.nodes.values(), key=lambda node: node.name))
        for node_id, usage in state.usage.items():
            table.set_usage(node_id, usage)
        return table, Context("", time.time(), state.config, occupants=partial(allocations.occupants, self._store))
