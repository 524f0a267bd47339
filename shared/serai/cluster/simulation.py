"""Running the scheduler on the stored state without storing the result. It needs NumPy, which is slow to import."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING

from serai.cluster.results import NodeSnapshot
from serai.events.node_changes import AVAILABILITY
from serai.model import job_meta
from serai.model.allocation import Allocation
from serai.model.evaluation import Failure
from serai.model.explanation import Drift, Explanation, Remedies
from serai.model.node import Node
from serai.model.problem import not_found
from serai.model.submission import Submission
from serai.scheduling.fleet.table import NodeTable
from serai.scheduling.plan import EvaluationContext, JobView
from serai.store.admin import config
from serai.store.jobs import allocations, dependencies, jobs, views
from serai.store.nodes import fleet
from serai.store.nodes.fleet_cache import FleetCache
from serai.store.redis.connection import Store
from serai.store.redis.failures import warn_unreadable
from serai.submissions.dependencies import plan_warnings

if TYPE_CHECKING:
    from serai.explain.fleet import ClusterRecords
    from serai.preview.dry_run import DryRun
    from serai.preview.what_if import WhatIf

_JOBS_PER_READ = 200


# A command asks one of these questions, so each imports its own code.
class Simulator:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._plan_fleet, self._plan_lock = FleetCache(store), threading.Lock()

    def plan(self, submission: Submission, what_if: "WhatIf | None") -> "DryRun":
        from serai.preview.dry_run import dry_run
        from serai.submissions.apply import apply_submission

        job, now = submission.job_key, time.time()
        view = self._view(job)
        update = apply_submission(
            submission, view.stored if view else None, partial(jobs.version, self._store, job), now
        )
        with self._plan_lock:
            self._plan_fleet.refresh()
            table, scheduler = self._plan_fleet.table.copy(), self._plan_fleet.config
        if what_if:
            what_if.apply(table)
        context = EvaluationContext("", now, scheduler, occupants=partial(allocations.occupants, self._store))
        warnings, planned = list(update.warnings), update.stored.job
        if names := job_meta.dependencies(planned.meta):
            warnings += plan_warnings(planned, dependencies.standings(self._store, planned.namespace, names))
        return dry_run(update.stored.changed(hold=None), view, table, context, warnings)

    def why(
        self, job: str, shown_as: str, read_fleet: Callable[[], NodeSnapshot], seen: list[Allocation]
    ) -> Explanation:
        """Adds to `seen` the allocations that it found on nodes, which are those that the answer can name."""
        from serai.explain.why import why

        if (view := self._view(job)) is None:
            raise not_found("job", shown_as)
        return why(view, *self.explanation_inputs(read_fleet(), seen))

    def remedies(self, job_keys: Sequence[str], snapshot: NodeSnapshot, seen: list[Allocation]) -> Remedies:
        from serai.explain.remedies import remedies

        return remedies(self._views(job_keys), *self.explanation_inputs(snapshot, seen))

    def failures(self, job_keys: Sequence[str], snapshot: NodeSnapshot) -> dict[str, dict[str, Failure]]:
        from serai.explain.fleet import ExplainedFleet
        from serai.explain.simulation import Simulation

        explained = ExplainedFleet(*self.explanation_inputs(snapshot, []))
        return {view.stored.key: Simulation(explained).run(view).failures for view in self._views(job_keys)}

    def drift(self, job_keys: Sequence[str], nodes: Mapping[str, Node]) -> list[Drift]:
        from serai.explain.drift import drift

        return [each for view in self._views(job_keys) for each in drift(view, nodes)]

    def _view(self, job: str) -> JobView | None:
        """The job with its allocations, or None. Raises UnreadableError if one of its records cannot be read."""
        snapshot = views.load(self._store, [job]).get(job)
        return snapshot.view if snapshot else None

    def _views(self, job_keys: Sequence[str]) -> Iterator[JobView]:
        """The jobs with their allocations. One that cannot be read is left out, with a warning."""
        for start in range(0, len(job_keys), _JOBS_PER_READ):
            batch = job_keys[start : start + _JOBS_PER_READ]
            found = views.load(self._store, batch, lambda job, error: warn_unreadable(error))
            yield from (snapshot.view for snapshot in found.values())

    def explanation_inputs(
        self, snapshot: NodeSnapshot, seen: list[Allocation]
    ) -> "tuple[NodeTable, EvaluationContext, ClusterRecords]":
        from serai.explain.fleet import ClusterRecords
        from serai.store.nodes import pools

        store, table = self._store, NodeTable(sorted(snapshot.nodes.values(), key=lambda node: node.name))
        for node_id, usage in snapshot.usage.items():
            table.set_usage(node_id, usage)
        records = ClusterRecords(
            jobs=lambda job_keys: jobs.load(store, job_keys).values(),
            views=self._views,
            waiting=partial(fleet.watchers, store, [AVAILABILITY]),
            pools=partial(pools.load, store),
        )

        def occupants(node_ids: Iterable[str]) -> list[Allocation]:
            seen.extend(found := allocations.occupants(store, node_ids))
            return found

        return table, EvaluationContext("", time.time(), config.scheduler(store), occupants=occupants), records
