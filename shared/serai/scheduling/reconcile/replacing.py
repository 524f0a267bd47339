"""Replacing a group's outdated copies. One stops only if its replacement has a node, which may be its own."""

from collections.abc import Sequence

from serai.model.allocation import Allocation
from serai.model.job import TaskGroup
from serai.scheduling.feasibility.distinct import distinct_rules
from serai.scheduling.fleet.targets import reader
from serai.scheduling.ranking.placer import NodeChoice
from serai.scheduling.reconcile import previous_allocation, reasons
from serai.scheduling.reconcile.blocked_update import failure_of_update
from serai.scheduling.reconcile.plan_builder import PlanBuilder


class Replacer:
    """Replaces a group's old copies, during one pass over the group."""

    def __init__(self, builder: PlanBuilder, group: TaskGroup) -> None:
        self._draft, self._group = builder, group
        self._own_volumes = any(volume.per_alloc or volume.sticky for volume in group.volumes)
        self._properties = [reader(rule.target) for rule in distinct_rules(builder.job, group) if rule.target]
        # Placed together, one copy could take the room that another needs to stay with its disk.
        self._together = not (self._own_volumes or group.ephemeral_disk.sticky or group.ephemeral_disk.migrate)
        self._refused: set[object] = set()

    def replace(self, batch: Sequence[Allocation]) -> list[Allocation]:
        """The new allocations. What cannot be replaced is left running, and counted as a failure."""
        if self._together and len(batch) > 1:
            placer = self._draft.placer()
            placer.release(batch)
            if choices := placer.place_all_or_none(self._group, len(batch)):
                return self._swap(batch, choices)
            placer.take(batch)
            self._together = False
        return [new for old in batch for new in self._replace_one(old)]

    def _replace_one(self, old: Allocation) -> list[Allocation]:
        builder, group, placer = self._draft, self._group, self._draft.placer()
        needs_runner = builder.has_runner(old)
        key = needs_runner, self._equivalence_key(old)
        placer.release([old])
        # After one refusal only the copy's own node can give another answer, and that is far quicker to ask.
        if key in self._refused and not (
            builder.suitability.node_passes(group, old) and placer.can_fit(group, old.node_id)
        ):
            failure = builder.plan.failures[group.name].changed(unplaced=1)
        else:
            placed = placer.place(
                group, 1, [previous_allocation.node_preference(builder, group, old.index, old)], needs_runner
            )
            if placed.failure is None:
                return self._swap([old], placed.choices)
            failure = placed.failure
        placer.take([old])
        builder.record_failure(group.name, builder.version, "destructive", failure)
        if not self._refused:
            # The refusal also counted the nodes on which the other old copies hold a port, cores or `distinct_hosts`.
            unplaced = builder.plan.failures[group.name].unplaced
            causes = failure_of_update(builder, group, old.index, needs_runner)
            builder.plan.failures[group.name] = causes.changed(unplaced=unplaced)
        self._refused.add(key)
        return []

    def _equivalence_key(self, old: Allocation) -> object:
        """Equal for copies whose replacements may go to the same nodes, apart from their own."""
        node = self._draft.table.get(old.node_id)
        return self._own_volumes and old.index, *(node and read(node) for read in self._properties)

    def _swap(self, batch: Sequence[Allocation], choices: Sequence[NodeChoice]) -> list[Allocation]:
        builder = self._draft
        stopped = [builder.stop(old, reasons.UPDATED, released=True) for old in batch]
        details = (previous_allocation.inherited_fields(builder, old.index, old) for old in stopped)
        return builder.create(self._group.name, builder.version, "destructive", choices, details)
