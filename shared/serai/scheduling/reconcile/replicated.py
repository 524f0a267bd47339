"""A group of a service or batch job: `count` copies, on any nodes."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import chain, islice
from math import ceil

from serai.model.allocation import Allocation
from serai.model.job import SECOND, TaskGroup
from serai.scheduling.plan import PlacementKind
from serai.scheduling.reconcile import disconnects, previous_allocation, reasons
from serai.scheduling.reconcile.blocked_update import failure_of_canary
from serai.scheduling.reconcile.deployment_control import DeploymentControl
from serai.scheduling.reconcile.finished import reconcile_finished
from serai.scheduling.reconcile.plan_builder import PlanBuilder
from serai.scheduling.reconcile.replacing import Replacer

OpenSlot = tuple[int, Allocation | None]
"""An index to fill, and the allocation that last had it."""

# How many more indexes than the group has allocations in view are tried at first, and how that grows.
_FIRST_TRY, _GROWTH = 16, 8


class ReplicatedGroup:
    """One pass over the group. `copies` and `canaries` hold, by index, the allocations that stand for one."""

    def __init__(self, builder: PlanBuilder, rollout: DeploymentControl, group: TaskGroup) -> None:
        self.builder = builder
        self.rollout = rollout
        self.group = group
        self.count = group.count - builder.settled.copies(group.name)
        """How many copies it needs beside the settled ones."""
        self.held = rollout.holds_updates(group.name)
        self.copies: dict[int, Allocation] = {}
        self.canaries: dict[int, Allocation] = {}
        self.disconnected: dict[int, Allocation] = {}
        """The allocations on lost nodes for which another is to stand in."""

    def shrink(self) -> None:
        """Stop what is not needed, and update in place what can be."""
        builder = self.builder
        if not builder.groups[self.group.name]:
            return
        for allocation in disconnects.by_precedence(builder, self.group):
            if builder.edits:
                builder.ensure_slice_space()
            if allocation.canary and self.rollout.has_promoted(allocation):
                allocation = builder.change(allocation, canary=False)
            places = self.canaries if allocation.canary else self.copies
            if allocation.canary and not self.rollout.awaits_promotion(allocation):
                builder.stop(allocation, reasons.NOT_NEEDED)
            elif disconnects.is_due_for_replacement(builder, self.group, allocation, held=self.held):
                # Of an original and its stand-ins, the latest has the count of attempts.
                other = self.disconnected.get(allocation.index, allocation)
                self.disconnected[allocation.index] = max(other, allocation, key=lambda each: each.created_at)
            elif allocation.live or reconcile_finished(builder, self.rollout, allocation):
                if allocation.index in places:
                    builder.stop(allocation, reasons.NOT_NEEDED)
                else:
                    places[allocation.index] = allocation
        for index in sorted(self.copies)[self.count :]:
            builder.ensure_slice_space()
            builder.stop(self.copies.pop(index), reasons.NOT_NEEDED)
        for index, allocation in self.copies.items():
            outdated = allocation.live and allocation.job_version != builder.version
            if outdated and not self.rollout.halted and not builder.suitability.needs_replacing(self.group, allocation):
                builder.ensure_slice_space()
                self.copies[index] = builder.update_in_place(allocation)

    def grow(self) -> None:
        """Place the copies and canaries that are missing, and those that a drain moves."""
        if not self.builder.view.finished:
            self._place_missing(self.count - len(self.copies))
        wanted = self.rollout.canaries_wanted(self.group.name)
        if wanted:
            for index, canary in list(self.canaries.items()):
                if self._is_draining(canary):
                    self.builder.stop(self.canaries.pop(index), reasons.MIGRATED)
            # A canary takes the index of the copy that it will replace once promoted.
            outdated = sorted(i for i, each in self.copies.items() if each.job_version != self.builder.version)
            indexes = dict.fromkeys(chain(outdated, range(wanted)))
            free = [index for index in indexes if index not in self.canaries][: max(0, wanted - len(self.canaries))]
            self._place(self._open_slots(free, canary=True), self.builder.version, "canary")
        self._migrate()

    def _place_missing(self, missing: int) -> None:
        """A large batch job may lack thousands of copies and have room for one, so it tries a few indexes at a time."""
        if not missing:
            return
        builder, name = self.builder, self.group.name
        free = (index for index in builder.settled.other_indexes(name) if index not in self.copies)
        step, last_used = missing, 0
        if builder.view.settled is not None and not self.group.volumes:
            step = len(builder.groups[name]) + _FIRST_TRY
            last_used = max((each.index for each in builder.groups[name].values()), default=-1)
        while indexes := list(islice(free, min(step, missing))):
            self._fill([each for each in self._open_slots(indexes, canary=False) if self._may_fill(*each)])
            missing, step = missing - len(indexes), step * _GROWTH
            # Indexes that no allocation has had are alike: if one finds no room, the later ones find none.
            if missing and indexes[-1] > last_used and indexes[-1] not in self.copies:
                failure = builder.plan.failures[name].changed(unplaced=missing)
                builder.record_failure(name, builder.version, "place", failure)
                return

    def _migrate(self) -> None:
        """Move a service's copies off draining nodes, a few at a time. Batch work stays until the deadline."""
        if self.builder.job.is_batch or not self.builder.view.allocations:
            return
        leaving = [each for each in self.copies.values() if self._is_draining(each)]
        if not leaving:
            return
        leaving_ids = {each.id for each in leaving}
        staying = [each for each in self.copies.values() if each.id not in leaving_ids]
        if all(each.unknown for each in leaving):
            # Or two nodes with silent runners would each keep the other from being drained.
            staying = [each for each in staying if not each.unknown]
        not_ready = sum(not self._is_healthy_or_overdue(each) for each in staying)
        allowance = self.group.migrate.max_parallel - not_ready - (self.count - len(self.copies))
        while leaving and allowance > 0:
            size = min(allowance, ceil(self.builder.ensure_slice_space() / 2))
            batch, leaving = leaving[:size], leaving[size:]
            stopped = [self.builder.stop(self.copies.pop(each.index), reasons.MIGRATED) for each in batch]
            placed = self._fill([(each.index, each) for each in stopped])
            allowance -= len(batch) - sum(map(self._is_healthy_or_overdue, placed))

    def update(self) -> bool:
        """Replace copies of older versions, as far as the deployment allows. True if any was replaced."""
        builder = self.builder
        if self.held or not builder.view.allocations:
            return False
        outdated = [
            each
            for each in self.copies.values()
            if each.job_version != builder.version and each.live and not each.unknown
        ]
        if not outdated:
            return False
        allowance = self.rollout.allowance(self.group, self.copies.values())
        outdated.sort(key=lambda each: (builder.health(each) is not False, each.index))
        no_runners = not builder.fleet_has_runners
        replacer, done, replaced = Replacer(builder, self.group), 0, False
        # One that is unhealthy serves nobody, so replacing it need not wait.
        while done < len(outdated) and (allowance > 0 or builder.health(outdated[done]) is False):
            size = len(outdated) if no_runners and allowance > 0 else max(allowance, 1)
            size = min(size, ceil(builder.ensure_slice_space() / 2))
            for new in replacer.replace(outdated[done : done + size]):
                self.copies[new.index], replaced = new, True
                allowance -= builder.health(new) is not True
            done += size
        return replaced

    def _open_slots(self, indexes: Iterable[int], *, canary: bool) -> list[OpenSlot]:
        waiting = previous_allocation.awaiting_replacement(self.builder, self.group.name)
        previous = {each.index: each for each in waiting if each.canary == canary}
        return [(index, previous.get(index)) for index in indexes]

    def _may_fill(self, index: int, previous: Allocation | None) -> bool:
        if previous is None:
            return not self.rollout.paused or index in self.disconnected
        return not disconnects.may_still_run(self.builder, self.group, previous)

    def _fill(self, slots: list[OpenSlot]) -> list[Allocation]:
        builder, name = self.builder, self.group.name
        if not builder.view.allocations:
            return self._place(slots, builder.version, "place")
        default_version = builder.version
        if self.held:
            default_version = previous_allocation.version_while_held(
                builder, name, [*self.copies.values(), *self.disconnected.values(), *(each for _, each in slots)]
            )
        batches: defaultdict[tuple[int, PlacementKind], list[OpenSlot]] = defaultdict(list)
        for index, previous in slots:
            version = builder.version if previous and previous.job_version == builder.version else default_version
            moved = previous is not None and previous.desired_description == reasons.MIGRATED
            batches[version, "migrate" if moved else "place"].append((index, previous))
        return [each for (version, kind), batch in batches.items() for each in self._place(batch, version, kind)]

    def _place(self, slots: list[OpenSlot], version: int, kind: PlacementKind) -> list[Allocation]:
        group = self.builder.view.group_at(version, self.group.name) or self.group
        created = []
        for needs_runner, alike in self._split_by_runner_requirement(slots):
            for batch in filter(None, _batches_by_volume(group, alike, self.builder)):
                created += self._place_batch(group, batch, version, kind, needs_runner)
        return created

    def _split_by_runner_requirement(self, slots: list[OpenSlot]) -> list[tuple[bool, list[OpenSlot]]]:
        """Those that need a runner come first, since they have fewer nodes to choose from."""
        if not (slots and self.builder.view.allocations):
            return [(False, slots)]
        needs = previous_allocation.runner_requirement(self.builder, self.group.name)
        return [(need, [each for each in slots if needs(each[0]) == need]) for need in (True, False)]

    def _place_batch(
        self, group: TaskGroup, slots: list[OpenSlot], version: int, kind: PlacementKind, needs_runner: bool
    ) -> list[Allocation]:
        builder, created = self.builder, list[Allocation]()
        while len(created) < len(slots):
            batch = slots[len(created) : len(created) + builder.ensure_slice_space()]
            has_preferences = group.volumes or any(previous for _, previous in batch)
            preferences = (
                [previous_allocation.node_preference(builder, group, *slot) for slot in batch]
                if has_preferences
                else []
            )
            placed = builder.placer(version).place(group, len(batch), preferences, needs_runner)
            details = (
                previous_allocation.inherited_fields(builder, index, previous, self.disconnected.get(index))
                for index, previous in batch
            )
            created += builder.create(group.name, version, kind, placed.choices, details)
            if placed.failure:
                failure = placed.failure.changed(unplaced=len(slots) - len(created))
                if kind == "canary":
                    failure = failure_of_canary(builder, group, slots[len(created)][0], needs_runner, failure)
                builder.record_failure(group.name, version, kind, failure)
                break
        (self.canaries if kind == "canary" else self.copies).update({each.index: each for each in created})
        return created

    def _is_draining(self, allocation: Allocation) -> bool:
        node = self.builder.table.get(allocation.node_id)
        return allocation.live and node is not None and node.drain is not None

    def _is_healthy_or_overdue(self, allocation: Allocation) -> bool:
        """Whether a drain need no longer wait for it: it is healthy, or has had its time to become so."""
        if not allocation.live or allocation.unknown:
            return False
        deadline = allocation.created_at + self.group.migrate.healthy_deadline_ns / SECOND
        return self.builder.health(allocation) or self.builder.is_due(deadline)


def _batches_by_volume(group: TaskGroup, slots: list[OpenSlot], builder: PlanBuilder) -> list[list[OpenSlot]]:
    """Batches that a first refusal may end.

    An index is its own, and comes first, if it has claimed a sticky volume or some node offers its `per_alloc` ones.
    """
    if not group.volumes or len(slots) < 2:
        return [slots]
    apart = {index for index, _ in slots if builder.claim_checks(group, index)}
    if sources := [volume.source for volume in group.volumes if volume.per_alloc]:
        offered = set[str]().union(*(node.host_volumes for node in builder.table.nodes()))
        apart |= {index for index, _ in slots if all(f"{source}[{index}]" in offered for source in sources)}
    return [*([each] for each in slots if each[0] in apart), [each for each in slots if each[0] not in apart]]
