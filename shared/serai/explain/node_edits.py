"""Changes to a node that would let it take a group."""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from serai.constraints.operators import as_number
from serai.explain.advice import advice_for, advice_to_make_available, also_changed, set_meta
from serai.explain.devices import failed_devices, with_devices
from serai.explain.faults import START_RUNNER, machine_fault, runner_fault, with_runner, without_machine_fault
from serai.explain.matrix import ConditionMatrix, ConditionResult
from serai.explain.simulation import Simulation
from serai.explain.wording import value_of
from serai.model.allocation import Allocation
from serai.model.explanation import AllocationName, Harm
from serai.model.node import HostVolume, Node
from serai.model.wording import listed
from serai.scheduling.feasibility.checks import NodeCheck
from serai.scheduling.feasibility.devices import DeviceCheck
from serai.scheduling.fleet.targets import key_of, reader, with_property
from serai.scheduling.ranking.preemption import victims_on

_ON_DOCKER = ("docker", "containerd-driver")


class NodeEdit(NamedTuple):
    """A change to a node. It applies to any node that fails the same condition."""

    advice: str
    effort: float
    apply: Callable[[Simulation, Node], object]


def node_edit(matrix: ConditionMatrix, condition: ConditionResult, node: Node) -> NodeEdit | None:
    """The change that makes the node meet a condition. `free_resources_edit` meets all those on resources at once."""
    if condition.kind == "availability":
        effort = 1.5 if node.status == "down" or node.drain else 0.5
        return NodeEdit(advice_to_make_available(node), effort, _applying(made_available))
    if condition.kind == "runner":
        fault = runner_fault(node)
        return NodeEdit(fault.advice if fault else START_RUNNER, 1.5 if node.detached else 1, _start_runner)
    if condition.kind == "fault" and (fault := machine_fault(node)):
        return NodeEdit(fault.advice, 1, _applying(without_machine_fault))
    if condition.tracker and (key := key_of(condition.tracker.rule.target)) and key.startswith("meta."):
        if value_of(key, node) is not None:
            return None
        advice = f"give it a {key} of its own: {set_meta(node, key, node.name)}"
        return NodeEdit(advice, 1, _applying(lambda node: with_property(node, key, node.name)))
    check = condition.check
    if check is None:
        return None
    if isinstance(check, DeviceCheck):
        return _repair_devices(check, node)
    examples = matrix.passing_example(condition)
    changed = fixed_node(check, node, examples)
    if changed is None:
        return None

    def apply(simulation: Simulation, node: Node) -> None:
        if check.passes(node) or (better := fixed_node(check, node, examples)) is None:
            return
        for other in also_changed(check, node, matrix.fleet):
            simulation.set_node(
                with_property(simulation.nodes.get(other.id, other), check.subject, value_of(check.subject, better))
            )
        simulation.set_node(better)
        if check.subject == "attr.driver.docker.version":
            simulation.side_effects += _docker_restart(simulation, node)

    advice = advice_for(check, node, value_of(check.subject, changed), matrix.fleet)
    return NodeEdit(advice, condition.effort, apply)


def _repair_devices(check: DeviceCheck, node: Node) -> NodeEdit | None:
    def repaired(node: Node) -> Node:
        return next(with_devices(check, node))

    advice = f"repair or reset {listed([each.id for each in failed_devices(check, node)])}"
    return NodeEdit(advice, 2, _applying(repaired)) if check.passes(repaired(node)) else None


def _applying(change: Callable[[Node], Node]) -> Callable[[Simulation, Node], None]:
    return lambda simulation, node: simulation.set_node(change(node))


def made_available(node: Node) -> Node:
    return node.changed(status="ready", eligible=True, drain=None)


def _start_runner(simulation: Simulation, node: Node) -> None:
    simulation.set_node(with_runner(node))
    if node.detached:
        reason = f"a rejoin stops every task on {node.name} that this store does not know"
        simulation.side_effects.append(Harm(effect="stopped", reason=reason))


def _docker_restart(simulation: Simulation, node: Node) -> Iterator[Harm]:
    occupants = simulation.fleet.occupants([node.id])
    for key, stored in simulation.fleet.jobs(each.job_key for each in occupants).items():
        groups = {group.name for group in stored.job.groups if any(task.driver in _ON_DOCKER for task in group.tasks)}
        if names := [AllocationName.of(each) for each in occupants if each.job_key == key and each.group in groups]:
            reason = "an upgrade restarts Docker's containers, unless its live-restore is on"
            yield Harm(effect="restarted", job=key, reason=reason, allocations=tuple(names))


def free_resources_edit(matrix: ConditionMatrix, node: Node) -> NodeEdit | None:
    """The change that makes room on the node by stopping the least of other jobs' allocations."""
    victims = allocations_to_stop(matrix, node)
    if not victims:
        return None
    jobs = listed(sorted({f'"{victim.job_id}"' for victim in victims}))
    advice = f"stop or scale down {jobs}, to be rid of {listed([victim.name for victim in victims])}"
    return NodeEdit(
        advice,
        2 + len(victims) / 10,
        lambda simulation, node: simulation.to_stop.extend(allocations_to_stop(matrix, node)),
    )


def allocations_to_stop(matrix: ConditionMatrix, node: Node) -> list[Allocation]:
    """The other jobs' allocations to stop so that the group fits. Empty if stopping them all would not do."""
    others = {other.id: other for other in matrix.other_jobs_on(node)}
    # Of equals the youngest is chosen, and it is the highest index that a lower count takes away.
    by_index = [other.changed(created_at=other.index) for other in others.values()]
    return [others[each.id] for each in victims_on(matrix.demand, node, matrix.table.usage(node.id), by_index) or ()]


def fixed_node(check: NodeCheck, node: Node, examples: Iterable[Node] = ()) -> Node | None:
    """The node, changed to pass the check, or None. `examples` are nodes that pass, whose values may be copied."""
    subject = check.subject
    attempts: Iterable[Node]
    if check.kind == "volume":
        # The name is taken on a node where another namespace has it.
        is_free = (other := node.host_volumes.get(subject)) is None or other.namespace in ("", check.terms[0])
        attempts = [node.changed(host_volumes={**node.host_volumes, subject: HostVolume(path="")})] * is_free
    elif check.kind == "volume_claim":
        attempts = ()
    elif isinstance(check, DeviceCheck):
        attempts = with_devices(check, node)
    elif check.kind == "host_network":
        attempts = [node.changed(host_networks={**node.host_networks, reader(subject)(node) or "": ""})]
    else:
        values = [*_guesses(check, node), *(value_of(subject, example) for example in examples)]
        attempts = (with_property(node, subject, value) for value in values)
    return next(filter(check.passes, attempts), None)


def _guesses(check: NodeCheck, node: Node) -> Iterator[str | None]:
    if check.kind == "constraint":
        attribute, operator, value = check.terms
        other = reader(value if key_of(attribute) else attribute)(node) or ""
        current = value_of(check.subject, node)
        if operator.startswith("set_contains") and current:
            yield f"{current},{other}"
        if operator in ("version", "semver"):
            for version in re.findall(r"[0-9][^\s,]*", other):
                yield from (version, f"{version.partition('-')[0]}.1", "0.0.0")
        if operator == "regexp":
            yield re.sub(r"\(\?i\)|\|.*|\.[*+]|[\\^$()]", "", other)
        if other:
            yield other
        if (number := as_number(other)) is not None:
            yield from (str(number + 1), str(number - 1))
        yield from (None, "true", "")
    else:
        yield from (term.replace("*", "1") for term in check.terms if check.kind != "driver")
        yield "1"
