"""Trying a change to the fleet on a copy of the cluster."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, partial
from typing import TYPE_CHECKING

from serai.cluster.base import LARGE_BYTES, query
from serai.cluster.explaining import ExplainOperations
from serai.model.problem import SeraiError
from serai.model.rehearsal import Rehearsal, Scenario, SingleFailures
from serai.security.rules import READ_NODES, on_pool
from serai.security.visibility import reads_job

if TYPE_CHECKING:
    from serai.rehearsal.rehearse import Rehearser


class RehearsalOperations(ExplainOperations):
    """Every job is rehearsed. One that the caller may not read is never named, and is counted if it is harmed."""

    @query(READ_NODES, cost="computes", max_bytes=LARGE_BYTES)
    def rehearse(self, scenario: Scenario) -> Rehearsal:
        with _collector_paused():
            return self._rehearser(scenario).rehearse(scenario)

    @query(READ_NODES, cost="computes", max_bytes=LARGE_BYTES)
    def rehearse_each(self, key: str, scenario: Scenario) -> SingleFailures:
        """Rehearses the loss of the nodes with each value of the key, or for `node`, of each node."""
        return self._rehearser(scenario).rehearse_each(key, scenario)

    def _rehearser(self, scenario: Scenario) -> "Rehearser":
        # Every command imports this module, and few need NumPy.
        from serai.explain.fleet import ExplainedFleet
        from serai.rehearsal.rehearse import Rehearser
        from serai.store.jobs import outlines
        from serai.store.nodes import rollouts

        if scenario.model_extra:
            # To leave a part of the change out would be to answer "no harm" for something else.
            raise SeraiError(
                f'This release cannot rehearse "{min(scenario.model_extra)[:100]}": upgrade the api workers.'
            )
        for pool in scenario.pools:
            on_pool(pool.name, "read").check(self.rights)
        if scenario.pools:
            from serai.poolfile.checker import check_pools

            check_pools(scenario.pools)
        table, context, records = self._simulator().explanation_inputs(self._fleet(), [])
        # Whether a changed node still suits a copy can depend on where all the others are.
        if not (scenario.set or scenario.unset or scenario.pools):
            records = replace(records, views=partial(outlines.load, self._store))
        fleet = ExplainedFleet(table, context, records)
        reports = rollouts.reports(self._store) if scenario.pools or scenario.set else {}
        return Rehearser(fleet, reports, cache(partial(reads_job, self.rights)))


@contextmanager
def _collector_paused() -> Iterator[None]:
    """A rehearsal makes many records and few cycles. In a large fleet, looking for those takes a fifth of its time.

    Of calls that overlap, the first resumes it, so that a stream of them cannot keep it off.
    """
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()
