"""Changes to a job that would let one node take it."""

from collections.abc import Callable
from typing import NamedTuple

from serai.explain.devices import constraints_in_the_way
from serai.explain.matrix import ConditionMatrix, ConditionResult, constraints_of
from serai.explain.wording import UNITS, shown, untolerated
from serai.model.job import Constraint, Job, TaskGroup
from serai.model.node import Node
from serai.model.pool import ALL
from serai.scheduling.feasibility.checks import NodeCheck
from serai.scheduling.feasibility.demand import demand_of
from serai.scheduling.feasibility.devices import DeviceCheck
from serai.scheduling.feasibility.fit import DIMENSIONS

# The least that a task may ask for, and the share of its request under which a smaller one is no serious advice.
_SMALLEST = 10
_SMALLEST_SHARE = 0.25


class JobEdit(NamedTuple):
    text: str
    effort: float
    apply: Callable[[Job, TaskGroup], object]
    """Changes a copy of the job, and the group within it."""


def job_edit(matrix: ConditionMatrix, condition: ConditionResult, row: int) -> JobEdit | None:
    node = matrix.table.at(row)
    if condition.check and condition.correction:
        return _respell(condition.check, *condition.correction)
    if condition.check:
        return None if condition.implied_by else _relax(condition, condition.check, node)
    if condition.tracker:
        operator = "distinct_property" if condition.tracker.rule.target else "distinct_hosts"
        target = condition.tracker.rule.target
        return _remove(f"remove the {operator} constraint", lambda c: c.operator == operator and target in c.attribute)
    if condition.port:
        return _make_port_dynamic(condition.port.label)
    return _lower_request(matrix, condition.kind, row) if condition.kind in DIMENSIONS else None


def _respell(check: NodeCheck, written: str, meant: str) -> JobEdit:
    def respelt(text: str) -> str:
        return meant if text == written else text

    def apply(job: Job, group: TaskGroup) -> None:
        if check.kind == "pool":
            job.node_pool = meant
        elif check.kind == "datacenter":
            job.datacenters = list(map(respelt, job.datacenters))
        elif check.kind == "driver":
            for task in group.tasks:
                task.driver = respelt(task.driver)
        for constraint in constraints_of(job, group):
            if _terms(constraint) == check.terms:
                constraint.attribute, constraint.value = respelt(constraint.attribute), respelt(constraint.value)

    where = {"pool": "node_pool", "datacenter": "datacenters"}.get(check.kind, f"the {check.kind}")
    return JobEdit(f'write "{meant}" for "{written}" in {where}', 0.1, apply)


def _terms(constraint: Constraint) -> tuple[str, ...]:
    return constraint.attribute, constraint.operator, constraint.value


def _relax(condition: ConditionResult, check: NodeCheck, node: Node) -> JobEdit | None:
    if check.kind == "pool":
        # Copies may already run in the job's own pool, and naming another would move them.
        pool = ALL if condition.passing.any() else node.node_pool
        return JobEdit(f'set node_pool = "{pool}"', 3, lambda job, _: setattr(job, "node_pool", pool))
    if check.kind == "datacenter":
        return JobEdit(
            f'add "{node.datacenter}" to datacenters', 2.5, lambda job, _: job.datacenters.append(node.datacenter)
        )
    if check.kind == "constraint":
        return _remove(f"remove the constraint {check.wanted}", lambda constraint: _terms(constraint) == check.terms)
    if check.kind == "taint":
        added = [_toleration(key, node) for key in untolerated(check, node)]
        text = " and ".join(f"{c.attribute} {c.operator} {shown(c.value) if c.value else ''}".strip() for c in added)
        return JobEdit(f"add the constraint {text}", 1.5, lambda _, group: group.constraints.extend(added))
    return _relax_device(check, node) if isinstance(check, DeviceCheck) else None


def _relax_device(check: DeviceCheck, node: Node) -> JobEdit | None:
    unwanted = [each[:3] for each in constraints_in_the_way(check, node)]

    def apply(job: Job, group: TaskGroup) -> None:
        for block in (block for task in group.tasks for block in task.resources.devices):
            if block.name == check.blocks[0].name:
                block.constraints = [each for each in block.constraints if _terms(each) not in unwanted]

    text = " and ".join(" ".join(terms).strip() for terms in unwanted)
    return JobEdit(f"remove the device's constraint {text}", 3, apply) if unwanted else None


def _toleration(key: str, node: Node) -> Constraint:
    value = node.effective_meta.get(key)
    operator = "=" if value else "is_not_set" if value is None else "is_set"
    return Constraint(attribute=f"${{meta.{key}}}", operator=operator, value=value or "")


def _remove(text: str, unwanted: Callable[[Constraint], bool]) -> JobEdit:
    def apply(job: Job, group: TaskGroup) -> None:
        for constraints in (job.constraints, group.constraints, *(task.constraints for task in group.tasks)):
            constraints[:] = [constraint for constraint in constraints if not unwanted(constraint)]

    return JobEdit(text, 3, apply)


def _make_port_dynamic(label: str) -> JobEdit:
    def apply(job: Job, group: TaskGroup) -> None:
        for network in group.networks + [network for task in group.tasks for network in task.resources.networks]:
            for port in network.ports:
                if port.label == label:
                    port.static = 0

    return JobEdit(f'make port "{label}" dynamic by removing its `static`', 2.5, apply)


def _lower_request(matrix: ConditionMatrix, dimension: str, row: int) -> JobEdit | None:
    """Takes the whole shortfall from the largest task."""
    number, unit = DIMENSIONS.index(dimension), UNITS[dimension]
    sizes = matrix.sizes[number]
    gap = int(sizes[row if len(sizes) > 1 else 0] - matrix.free[number, row])
    if dimension == "disk":
        asked, what = demand_of(matrix.group).disk_mb, "ephemeral_disk's size"

        def apply(job: Job, group: TaskGroup) -> None:
            group.ephemeral_disk.size_mb = asked - gap
    else:
        field = f"{dimension}_{unit.lower()}"
        largest = max(matrix.group.tasks, key=lambda task: getattr(task.resources, field))
        asked, what = getattr(largest.resources, field), f'{dimension} of task "{largest.name}"'

        def apply(job: Job, group: TaskGroup) -> None:
            for task in group.tasks:
                if task.name == largest.name:
                    setattr(task.resources, field, asked - gap)

    never = gap > matrix.table.used[number, row]
    if asked - gap < max(_SMALLEST, 0 if never else asked * _SMALLEST_SHARE):
        return None
    return JobEdit(f"lower {what} from {asked:,} to {asked - gap:,} {unit}", 1.5 + 2 * gap / asked, apply)
