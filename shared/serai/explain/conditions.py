"""A survey's conditions, with their counts and whatever helps to understand them."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import partial

import numpy as np

from serai.explain.faults import machine_fault, runner_fault
from serai.explain.matrix import ConditionMatrix, ConditionResult
from serai.explain.needs import device_holders, holder_of
from serai.explain.wording import RESOURCE_NAMES, UNITS, notes_on, seen_on, why_unavailable
from serai.model.drivers import DRIVER_CONFIGS
from serai.model.explanation import Condition, Seen
from serai.model.node import Node
from serai.model.wording import counted, listed
from serai.scheduling.feasibility.devices import DeviceCheck
from serai.scheduling.feasibility.fit import DIMENSIONS, free_cores, size_on
from serai.scheduling.fleet.column import Mask
from serai.scheduling.fleet.targets import reader

MAX_VALUES = 5
MAX_DETAILS = 3


def condition_of(matrix: ConditionMatrix, condition: ConditionResult) -> Condition:
    asked = matrix.scope
    if condition.kind in ("pool", "datacenter"):
        asked = (
            matrix.considered if condition.kind == "pool" else matrix.narrow(matrix.considered, matrix.conditions[0])
        )
    failing = asked & ~condition.passing
    values = Counter(_values(matrix, condition, failing))
    return Condition(
        kind=condition.kind,
        wanted=condition.wanted,
        passing=int((asked & condition.passing).sum()),
        nodes=int(asked.sum()),
        implied_by=condition.implied_by,
        seen=tuple(Seen(value=value, nodes=nodes) for value, nodes in values.most_common(MAX_VALUES)),
        details=tuple(_details(matrix, condition, failing)) if failing.any() else (),
    )


def never_fits(matrix: ConditionMatrix) -> str:
    """Why even an empty node would not do; empty if one would."""
    for condition in matrix.conditions:
        if condition.kind == "device" and not condition.passing.any():
            lacking = "no node has" if isinstance(condition.check, DeviceCheck) else "serai cannot mount"
            return f"the group asks for {condition.wanted}, which {lacking}"
    table, demand, rows = matrix.table, matrix.demand, matrix.suitable.nonzero()[0]
    if not len(rows):
        return ""
    which = "node" if len(rows) == len(table) else "suitable node"
    cores = [len(free_cores(table.at(row), frozenset())) for row in rows.tolist()] if demand.cores else [0]
    if demand.cores > max(cores):
        return f"the group asks for {counted(demand.cores, 'core')}, and no {which} has more than {max(cores)}"
    enough = (matrix.sizes <= table.usable)[:, rows]
    for number, name in enumerate(DIMENSIONS):
        if not enough[number].any():
            node = table.at(rows.item(table.usable[number, rows].argmax()))
            asked = f"{size_on(demand, node)[number]:,} {UNITS[name]} of {RESOURCE_NAMES[name]}"
            return f"the group asks for {asked}, and the largest {which}, {node.name}, has {node.usable[number]:,}"
    return "" if enough.all(axis=0).any() else f"no {which} has enough CPU, memory and disk all at once"


def _values(matrix: ConditionMatrix, condition: ConditionResult, failing: Mask) -> Iterator[str | None]:
    nodes = map(matrix.table.at, failing.nonzero()[0].tolist())
    if condition.kind == "availability":
        yield from map(why_unavailable, nodes)
    elif condition.kind == "runner":
        yield from (fault.seen if (fault := runner_fault(node)) else "no runner" for node in nodes)
    elif condition.tracker and condition.tracker.rule.target:
        yield from map(reader(condition.tracker.rule.target), nodes)
    elif (
        condition.check
        and condition.kind != "host_network"
        and (condition.check.subject or condition.kind == "taint" or isinstance(condition.check, DeviceCheck))
    ):
        yield from (seen_on(condition.check, node) for node in nodes)


def _details(matrix: ConditionMatrix, condition: ConditionResult, failing: Mask) -> Iterator[str]:
    table = matrix.table
    if condition.correction:
        yield 'no node matches "{}"; did you mean "{}"?'.format(*condition.correction)
    elif condition.check and condition.kind == "constraint" and not condition.check.reads:
        yield "this compares two fixed texts; a property is written as ${attr.name} or ${meta.name}"
    elif (
        condition.check
        and condition.kind == "driver"
        and condition.check.terms[0] not in DRIVER_CONFIGS
        and not condition.passing.any()
    ):
        yield f"serai's runner has only the drivers {listed(sorted(DRIVER_CONFIGS), most=len(DRIVER_CONFIGS))}"
    if condition.check:
        yield from _grouped_messages(matrix, failing, partial(notes_on, condition.check))
    elif condition.kind == "runner":
        yield from _runner_details(matrix, condition, failing)
    elif condition.kind == "fault":
        yield from _grouped_messages(
            matrix, failing, lambda node: [fault.seen] if (fault := machine_fault(node)) else []
        )
    elif condition.port or condition.volume:
        rows = np.concatenate([(failing & side).nonzero()[0] for side in (matrix.suitable, ~matrix.suitable)]).tolist()
        yield from (f"on {table.at(row).name} it is {holder_of(matrix, condition, row)}" for row in rows[:MAX_DETAILS])
    elif condition.kind == "devices":
        rows = failing.nonzero()[0][:MAX_DETAILS].tolist()
        yield from (f"on {table.at(row).name}, {device_holders(matrix, row)}" for row in rows)
    elif condition.kind in DIMENSIONS and not (matrix.eligible & condition.passing).any():
        number, rows = DIMENSIONS.index(condition.kind), matrix.eligible.nonzero()[0].tolist()
        row = rows[matrix.free[number, rows].argmax()]
        node, name = table.at(row), RESOURCE_NAMES[condition.kind]
        among = "" if (matrix.eligible == matrix.scope).all() else "among the nodes that could take it, "
        free = f"{max(matrix.free.item(number, row), 0):,} {UNITS[condition.kind]}"
        asked = size_on(matrix.demand, node)[number]
        yield f"{among}largest free {name} is {free} on {node.name}; the group asks for {asked:,}"


def _runner_details(matrix: ConditionMatrix, condition: ConditionResult, failing: Mask) -> Iterator[str]:
    fitting = np.logical_and.reduce(
        [failing, *(other.passing for other in matrix.conditions if other is not condition)]
    )
    if fitting.any() and not (fitting & matrix.table.with_runner).any():
        names = [matrix.table.at(row).name for row in fitting.nonzero()[0].tolist()]
        yield f"only nodes without a runner have room: {listed(names)}"
    yield from _grouped_messages(matrix, failing, _why_detached)


def _why_detached(node: Node) -> list[str]:
    return [node.runner_trouble.reason] if node.runner_trouble and node.runner_trouble.reason else []


def _grouped_messages(
    matrix: ConditionMatrix, failing: Mask, messages_of: Callable[[Node], Iterable[str]]
) -> Iterator[str]:
    nodes_by_message: dict[str, list[str]] = {}
    for node in map(matrix.table.at, failing.nonzero()[0].tolist()):
        for message in messages_of(node):
            nodes_by_message.setdefault(message, []).append(node.name)
    for message in sorted(nodes_by_message, key=lambda message: -len(nodes_by_message[message]))[:MAX_DETAILS]:
        yield f"on {listed(nodes_by_message[message], most=2)}: {message}"
