"""Which allocations of a large batch job a plan may leave out of its view."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from serai.model.allocation import Allocation, is_unreachable
from serai.model.node import Node
from serai.model.stored_job import JobState, StoredJob
from serai.scheduling.feasibility.filters import scope_of
from serai.scheduling.fleet.table import NodeTable
from serai.scheduling.plan import JobView
from serai.scheduling.reconcile import rescheduling
from serai.scheduling.settled import Settled
from serai.validation import start_failures

# A smaller job is as quick to read whole.
MIN_COPIES = 32


def is_large_batch(view: JobView) -> bool:
    stored = view.stored
    if stored.job.type != "batch" or stored.stop or stored.hold or stored.job.is_parent or view.deployment:
        return False
    return bool(view.allocations) and sum(group.count for group in stored.job.groups) >= MIN_COPIES


class Settler:
    """Sorts the allocations of one revision of a job into the settled ones and the rest."""

    def __init__(self, stored: StoredJob) -> None:
        self.revision, self.settled, self._stored = stored.revision, Settled(), stored
        self._counts = {group.name: group.count for group in stored.job.groups}
        self._undisturbed: dict[str, Node] = {}

    def narrow(self, view: JobView, state: JobState, table: NodeTable) -> JobView | None:
        """Takes a view of the allocations that are not settled, and returns it without those that are so by now.

        None if the plan has to see every allocation, as it does if the job may end. The settler is then of no more use.
        """
        settled, given = self.settled, view.allocations
        if not given or self._involves_older_version(given):
            return None
        if any(settled.has_index(each.group, each.index) for each in given):
            return None
        if not all(self._is_undisturbed(node_id, table) for node_id in settled.live_on):
            return None
        sharing, rest = Counter((each.group, each.index) for each in given), []
        # One always stays, since a view without allocations is that of a job that has not started.
        for each in given[1:]:
            if sharing[each.group, each.index] == 1 and self._is_settled(each, table):
                settled.add(each)
            else:
                rest.append(each)
        if not (settled.live or state.blocked_eval):
            return None
        return replace(view, allocations=[given[0], *rest], settled=settled)

    def _involves_older_version(self, allocations: Sequence[Allocation]) -> bool:
        """Whether one of another version can bear on the plan, whose update or fallback then weighs all the others."""
        older = [each for each in allocations if each.job_version != self._stored.version]
        if any(each.live or each.group not in self._counts for each in older):
            return True
        return bool(older and start_failures(self._stored.job))

    def _is_settled(self, allocation: Allocation, table: NodeTable) -> bool:
        wanted = allocation.desired_status == "run" and allocation.job_version == self._stored.version
        if not wanted or allocation.index >= self._counts.get(allocation.group, 0):
            return False
        if allocation.replace or allocation.canary or allocation.lost or is_unreachable(allocation):
            return False
        if allocation.state.status == "failed":
            return rescheduling.due_at(allocation, rescheduling.policy_of(self._stored.job, allocation.group)) is None
        if allocation.state.finished:
            return allocation.state.status == "complete"
        return not allocation.claim.devices and self._is_undisturbed(allocation.node_id, table)

    def _is_undisturbed(self, node_id: str, table: NodeTable) -> bool:
        """Whether nothing about the node calls for a change to the allocations on it."""
        if (node := table.get(node_id)) is None:
            return False
        if self._undisturbed.get(node_id) is not node:
            if node.status == "down" or node.lost or node.runner_trouble is not None or node.drain is not None:
                return False
            if not all(check.passes(node) for check in scope_of(self._stored.job)):
                return False
            self._undisturbed[node_id] = node
        return True
