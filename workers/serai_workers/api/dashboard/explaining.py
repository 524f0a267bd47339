"""`why` and `drift` on the worker's copy of the fleet, since loading 10,000 nodes costs more than either.

The scheduler is imported on first use: a worker that nobody asks need not hold NumPy.
"""

import time
from collections.abc import Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING

from serai.client.base import not_found
from serai.model.explanation import Drift, Explanation, Remedies
from serai.store import allocations, config
from serai_workers.api.backend import Backend

if TYPE_CHECKING:
    from serai.scheduling.plan import Context, JobView
    from serai.scheduling.table import NodeTable

JOBS_AT_ONCE = 200


def why(cluster: Backend, job: str) -> Explanation:
    from serai.scheduling.explain.why import why

    for view in _views(cluster, [job]):
        return why(view, *_fleet(cluster))
    raise not_found("job", job)


def remedies(cluster: Backend, jobs: Sequence[str]) -> Remedies:
    from serai.scheduling.explain.remedies import remedies

    return remedies(list(_views(cluster, jobs)), *_fleet(cluster))


def drift(cluster: Backend) -> list[Drift]:
    from serai.scheduling.explain.drift import drift

    nodes = cluster.fleet.current().nodes
    jobs = [line.key for line in cluster.jobs.current() if line.state.status != "dead"]
    return [each for view in _views(cluster, jobs) for each in drift(view, nodes)]


def _views(cluster: Backend, jobs: Sequence[str]) -> "Iterator[JobView]":
    from serai.store import views

    for start in range(0, len(jobs), JOBS_AT_ONCE):
        yield from (case.view for case in views.load(cluster.store, jobs[start : start + JOBS_AT_ONCE]).values())


def _fleet(cluster: Backend) -> "tuple[NodeTable, Context]":
    from serai.scheduling.plan import Context
    from serai.scheduling.table import NodeTable

    fleet, store = cluster.fleet.current(), cluster.store
    table = NodeTable(sorted(fleet.nodes.values(), key=lambda node: node.name))
    for node_id, usage in fleet.usage.items():
        table.set_usage(node_id, usage)
    return table, Context("", time.time(), config.scheduler(store), occupants=partial(allocations.occupants, store))
