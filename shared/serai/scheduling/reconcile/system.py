"""A group of a system or sysbatch job: one copy on each node that suits it."""

from math import ceil

from serai.model.allocation import Allocation
from serai.model.job import SECOND, TaskGroup, Update
from serai.scheduling.feasibility.failure import OVER_LIMIT
from serai.scheduling.plan import PlacementKind
from serai.scheduling.reconcile import disconnects, drain, previous_allocation, reasons
from serai.scheduling.reconcile.deployment_control import DeploymentControl
from serai.scheduling.reconcile.finished import reconcile_finished
from serai.scheduling.reconcile.plan_builder import PlanBuilder

_DEFAULT_STAGGER_NS = Update().stagger_ns


class SystemGroup:
    """One pass over the group. `copies` holds, by node ID, the allocations that stand for one."""

    def __init__(self, builder: PlanBuilder, rollout: DeploymentControl, group: TaskGroup) -> None:
        self.builder = builder
        self.rollout = rollout
        self.group = group
        self.held = rollout.holds_updates(group.name)
        self.copies: dict[str, Allocation] = {}

    def shrink(self) -> None:
        """Stop what is not needed, and update in place what can be."""
        builder, group = self.builder, self.group
        for allocation in disconnects.by_precedence(builder, group):
            if builder.edits:
                builder.ensure_slice_space()
            if not allocation.live and builder.table.get(allocation.node_id) is None:
                # What a sysbatch job has done is remembered, in case the node registers again.
                if not builder.job.is_batch:
                    builder.stop(allocation, reasons.NOT_NEEDED)
                continue
            if not (allocation.live or reconcile_finished(builder, self.rollout, allocation)):
                continue
            if group.count == 0 or allocation.node_id in self.copies:
                builder.stop(allocation, reasons.NOT_NEEDED)
                continue
            if allocation.canary and not self.rollout.awaits_promotion(allocation):
                allocation = builder.change(allocation, canary=False)
            if allocation.live and allocation.job_version != builder.version and not self.rollout.halted:
                if not builder.suitability.needs_replacing(group, allocation):
                    allocation = builder.update_in_place(allocation)
                elif not self.held and not builder.suitability.node_suits(group, allocation):
                    builder.stop(allocation, reasons.NODE_UNSUITED)
                    continue
            self.copies[allocation.node_id] = allocation
        self._leave_drained_nodes()

    def grow(self) -> None:
        """Place a copy on each suitable node that has none, up to the limit on a job's allocations."""
        builder = self.builder
        if self.group.count == 0 or builder.view.finished:
            return
        version = previous_allocation.version_while_held(
            builder, self.group.name, self.copies.values() if self.held else ()
        )
        group = builder.view.group_at(version, self.group.name) or self.group
        previous = {each.node_id: each for each in previous_allocation.awaiting_replacement(builder, group.name)}
        while True:
            most = min(builder.ensure_slice_space(), builder.copies_left)
            covered = self.copies.keys() | builder.settled.nodes(group.name)
            choices, failure = builder.placer(version).place_on_each(group, covered, most)
            details = (
                previous_allocation.inherited_fields(builder, 0, previous.get(choice.node.id)) for choice in choices
            )
            self.copies |= {
                each.node_id: each for each in builder.create(group.name, version, "place", choices, details)
            }
            builder.copies_left -= len(choices)
            passed_over = failure.constraint_filtered.get(OVER_LIMIT, 0) if failure else 0
            if not passed_over or builder.copies_left <= 0:
                break
        builder.record_failure(group.name, version, "place", failure)
        builder.plan.over_limit += passed_over

    def _leave_drained_nodes(self) -> None:
        """Leave a draining node after everything else has stopped, since the rest may depend on a system job."""
        nodes = (self.builder.table.get(node_id) for node_id, each in self.copies.items() if each.live)
        draining = [node for node in nodes if node and node.drain and not node.drain.ignore_system_jobs]
        if not draining or self.builder.job.is_batch:
            return
        context = self.builder.context
        for node in draining:
            self.builder.ensure_slice_space()
            others = context.on_node(node.id) if context.on_node else context.occupants([node.id])
            if not any(drain.leaves_first(node, each) for each in others):
                self.builder.stop(self.copies.pop(node.id), reasons.MIGRATED)

    def update(self) -> bool:
        """Replace copies of older versions, each on its own node. True if any was replaced."""
        builder = self.builder
        outdated = [
            each
            for each in self.copies.values()
            if each.job_version != builder.version and each.live and self._can_replace_on_node(each)
        ]
        if not outdated:
            return False
        outdated.sort(key=lambda each: (builder.health(each) is not False, each.node))
        if self.held:
            return self._place_canaries(outdated)
        allowance = self.rollout.allowance(self.group, self.copies.values()) - self._within_stagger()
        # Neither a copy that is unhealthy nor one that nobody will report on is worth waiting for.
        free = [
            each
            for each in outdated
            if builder.health(each) is False or (allowance > 0 and not builder.has_runner(each))
        ]
        replaced = self._replace(free, "destructive")
        free_ids = {each.id for each in free}
        allowance -= sum(builder.health(each) is not True for each in replaced)
        rest = [each for each in outdated if each.id not in free_ids]
        return self._roll(rest, allowance) or bool(replaced)

    def _place_canaries(self, outdated: list[Allocation]) -> bool:
        """A canary takes the place of the copy on its node, so `max_parallel` sets the pace of canaries too."""
        wanted = self.rollout.canaries_wanted(self.group.name) - sum(each.canary for each in self.copies.values())
        left, allowance = wanted, self.rollout.allowance(self.group, self.copies.values())
        while outdated and (size := min(left, allowance)) > 0:
            batch, outdated = outdated[:size], outdated[size:]
            canaries = self._replace(batch, "canary")
            left -= len(canaries)
            allowance -= sum(self.builder.health(each) is not True for each in canaries)
        return left < wanted

    def _can_replace_on_node(self, old: Allocation) -> bool:
        node = self.builder.table.get(old.node_id)
        return node is not None and node.available and self.builder.suitability.node_suits(self.group, old)

    def _within_stagger(self) -> int:
        """Healthy replacements that still hold up the next ones. By default, health alone sets the pace."""
        builder, update = self.builder, self.group.update
        if update is None or update.stagger_ns == _DEFAULT_STAGGER_NS:
            return 0
        new = (each for each in self.copies.values() if each.job_version == builder.version and each.previous_id)
        ends = [
            each.created_at + update.stagger_ns / SECOND
            for each in new
            if builder.has_runner(each) and builder.health(each)
        ]
        waits = [end for end in ends if end > builder.now]
        if waits:
            builder.check_at(min(waits))
        return len(waits)

    def _roll(self, outdated: list[Allocation], allowance: int) -> bool:
        """Replace up to `allowance` of them, passing over nodes that lack the room."""
        left = allowance
        while outdated and left > 0:
            batch, outdated = outdated[:left], outdated[left:]
            left -= len(self._replace(batch, "destructive"))
        return left < allowance

    def _replace(self, batch: list[Allocation], kind: PlacementKind) -> list[Allocation]:
        created: list[Allocation] = []
        while batch:
            size = ceil(self.builder.ensure_slice_space() / 2)
            created += self._replace_together(batch[:size], kind)
            batch = batch[size:]
        return created

    def _replace_together(self, batch: list[Allocation], kind: PlacementKind) -> list[Allocation]:
        """An old allocation stops only if the new one fits on its node."""
        builder, placer = self.builder, self.builder.placer()
        old = {each.node_id: each for each in batch}
        placer.release(batch)
        placed = placer.place_on_each(self.group, {node.id for node in builder.table.nodes()} - old.keys())
        builder.record_failure(self.group.name, builder.version, "destructive", placed.failure)
        stopped = [builder.stop(old.pop(choice.node.id), reasons.UPDATED, released=True) for choice in placed.choices]
        placer.take(old.values())
        details = (previous_allocation.inherited_fields(builder, 0, each) for each in stopped)
        created = builder.create(self.group.name, builder.version, kind, placed.choices, details)
        self.copies.update({each.node_id: each for each in created})
        return created
