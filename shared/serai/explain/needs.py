"""What one node lacks for a group, and how the node could come by it."""

from serai.explain.faults import machine_fault, runner_fault
from serai.explain.matrix import ConditionMatrix, ConditionResult
from serai.explain.wording import RESOURCE_NAMES, UNITS, need_of, short, shown, why_unavailable
from serai.model.device import devices_in
from serai.model.node import Node
from serai.model.wording import listed
from serai.scheduling.feasibility.fit import DIMENSIONS, free_cores, size_on
from serai.scheduling.feasibility.ports import conflicting_tokens, network_of
from serai.scheduling.feasibility.volumes import rival_tokens
from serai.scheduling.fleet.targets import reader

_AVAILABILITY_NEEDS = {"down": "to be up (is down)", "draining": "its drain ended", "ineligible": "to be made eligible"}


def need_text(matrix: ConditionMatrix, condition: ConditionResult, row: int) -> str:
    """What the node in that row lacks, to follow the word "needs"."""
    node = matrix.table.at(row)
    if condition.check:
        return need_of(condition.check, node)
    if condition.kind == "availability":
        return _AVAILABILITY_NEEDS[why_unavailable(node)]
    if condition.kind in ("runner", "fault"):
        fault = runner_fault(node) if condition.kind == "runner" else machine_fault(node)
        return fault.need if fault else "a runner (has none)"
    if condition.tracker:
        target = condition.tracker.rule.target
        if not target:
            return "to have no copy yet (distinct_hosts)"
        value = reader(target)(node)
        return f"a value of {short(target)} that is not used up (is {shown(value)})"
    if condition.port:
        return f"port {condition.port.static} ({holder_of(matrix, condition, row)})"
    if condition.volume:
        return f"{condition.wanted} ({holder_of(matrix, condition, row)})"
    if condition.kind == "devices":
        return f"{condition.wanted} ({device_holders(matrix, row)})"
    if condition.kind == "cores":
        return f"{condition.wanted} (has {len(free_cores(node, matrix.table.held[row]))})"
    if condition.kind in DIMENSIONS:
        number, unit = DIMENSIONS.index(condition.kind), UNITS[condition.kind]
        size, free = size_on(matrix.demand, node)[number], max(matrix.free.item(number, row), 0)
        return f"{size - free:,} {unit} more {RESOURCE_NAMES[condition.kind]} (has {free:,} free)"
    return condition.wanted


def holder_of(matrix: ConditionMatrix, condition: ConditionResult, row: int) -> str:
    node, port = matrix.table.at(row), condition.port
    if port is None:
        assert condition.volume is not None
        tokens = rival_tokens(condition.volume, matrix.table.held[row])
    elif port.static in node.reserved.ports:
        return "reserved by the node"
    else:
        tokens = set(conflicting_tokens(node, network_of(port, node), port.static))
    return _holder(matrix, node, tokens)


def device_holders(matrix: ConditionMatrix, row: int) -> str:
    """Why each of the node's instances that the group could use is not free."""
    node, held = matrix.table.at(row), matrix.table.held[row]
    wanted = [each for each in devices_in(node.attributes) if any(b.accepts(each) for b in matrix.demand.devices)]
    busy = [each for each in wanted if each.key in held or not each.healthy]
    texts = [f"{each.id} is {_holder(matrix, node, {each.key}) if each.healthy else each.health}" for each in busy]
    return f"{len(wanted) - len(busy)} of {len(wanted)} free: {listed(texts, most=2)}"


def _holder(matrix: ConditionMatrix, node: Node, tokens: set[str]) -> str:
    for own in matrix.live:
        if own.node_id == node.id and not tokens.isdisjoint(own.claim.tokens()):
            if matrix.purpose == "canary" and own.job_version != matrix.version:
                return f"held by {own.name}, which keeps running beside a canary"
            planned = own.id not in {each.id for each in matrix.fleet.occupants([node.id])}
            return "held by another copy of this job" if planned else f"held by {own.name}, allocation {own.id[:8]}"
    for other in matrix.other_jobs_on(node):
        if not tokens.isdisjoint(other.claim.tokens()):
            return f"held by {other.name}, allocation {other.id[:8]}"
    return "held by another allocation"
