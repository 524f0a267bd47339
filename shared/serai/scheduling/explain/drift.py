"""Live allocations whose node no longer meets their constraints."""

from collections import Counter
from collections.abc import Iterator, Mapping

from serai.model.allocation import Allocation
from serai.model.explanation import Drift
from serai.model.job import Job, TaskGroup
from serai.model.node import Node
from serai.scheduling.distinct import Distinct, distinct_rules
from serai.scheduling.explain.wording import need_of, notes_on, short, shown
from serai.scheduling.filters import conditions_of
from serai.scheduling.plan import JobView
from serai.scheduling.targets import reader


def drift(view: JobView, nodes: Mapping[str, Node]) -> list[Drift]:
    """Each allocation is held against the version of the job that it runs. `nodes` is by ID."""
    live = [allocation for allocation in view.allocations if allocation.live and allocation.node_id in nodes]
    batches: dict[tuple[int, str], list[Allocation]] = {}
    for allocation in live:
        batches.setdefault((allocation.job_version, allocation.group), []).append(allocation)
    found: list[Drift] = []
    for (version, name), allocations in batches.items():
        job = view.versions.get(version, view.stored).job
        if group := job.group(name):
            found += _drifted(job, group, allocations, live, nodes)
    return sorted(found, key=lambda one: (one.allocation, one.node))


def _drifted(
    job: Job, group: TaskGroup, allocations: list[Allocation], live: list[Allocation], nodes: Mapping[str, Node]
) -> Iterator[Drift]:
    per_alloc = any(volume.per_alloc for volume in group.volumes)
    conditions = conditions_of(job, group)
    tallies = {
        rule: Counter(reader(rule.target)(nodes[a.node_id]) for a in live if rule.whole_job or a.group == group.name)
        for rule in distinct_rules(job, group)
        if rule.target
    }
    for allocation in allocations:
        node = nodes[allocation.node_id]
        unmet = [
            ": ".join([need_of(check, node), *notes_on(check, node)[:1]])
            for check in (conditions_of(job, group, allocation.index) if per_alloc else conditions)
            if not check.passes(node)
        ]
        unmet += filter(None, (_overrun(rule, tally, node) for rule, tally in tallies.items()))
        if unmet:
            yield Drift(
                allocation_id=allocation.id,
                allocation=allocation.name,
                namespace=allocation.namespace,
                job_id=allocation.job_id,
                group=group.name,
                node=node.name,
                node_id=node.id,
                unmet=tuple(unmet),
            )


def _overrun(rule: Distinct, tally: Counter[str | None], node: Node) -> str:
    value = reader(rule.target)(node)
    if value is None:
        return f"{short(rule.target)} for distinct_property (is not set)"
    crowded = tally[value] > rule.limit
    return (
        f"at most {rule.limit} with {short(rule.target)} = {shown(value)} (there are {tally[value]})" if crowded else ""
    )
