"""What the scheduler makes of a job as things are."""

from collections.abc import Sequence
from typing import NamedTuple

from serai.model.allocation import Allocation
from serai.scheduling.explain.fleet import Fleet, Trial
from serai.scheduling.explain.survey import Purpose, Survey
from serai.scheduling.filters import conditions_of, passing
from serai.scheduling.placer import Placer
from serai.scheduling.plan import JobView, Plan
from serai.scheduling.table import NodeTable

_PURPOSES: dict[str, Purpose] = {"destructive": "update", "canary": "canary"}


class Case(NamedTuple):
    view: JobView
    plan: Plan
    surveys: list[Survey]
    """One for each group that fails."""


def examine(view: JobView, fleet: Fleet) -> Case:
    trial = Trial(fleet)
    plan = trial.run(view)
    after = {allocation.id: allocation for allocation in (*view.allocations, *plan.updates, *plan.placements)}
    failing = (group.name for group in view.stored.job.groups if group.name in plan.failures)
    return Case(view, plan, [_survey(view, plan, name, list(after.values()), trial.table, fleet) for name in failing])


def _survey(
    view: JobView, plan: Plan, name: str, allocations: Sequence[Allocation], table: NodeTable, fleet: Fleet
) -> Survey:
    """Of the first thing that the group could not place. `allocations` and `table` are as the plan leaves them."""
    version, kind = next(iter(plan.unplaced[name]))
    stored = view.versions.get(version, view.stored)
    job = stored.job
    group = job.group(name)
    assert group is not None
    purpose = _PURPOSES.get(kind, "copy") if version == view.stored.version else "older-version"
    live = [allocation for allocation in allocations if allocation.live]
    # A system job's canary takes the place of the copy on its node.
    purpose = "update" if purpose == "canary" and job.is_system else purpose
    if purpose == "update":
        # On each node, a replacement may have the room of one copy that it replaces.
        leaving = {each.node_id: each for each in live if each.group == name and each.job_version != version}
        table = table.fork()
        table.release(leaving.values())
        live = [each for each in live if leaving.get(each.node_id) is not each]
    own = [allocation for allocation in live if allocation.group == name]
    asked = table.present.copy()
    if job.is_system:
        done = [each for each in allocations if each.group == name and each.client_status == "complete"]
        rows = (table.row_of(each.node_id) for each in (*own, *(done if job.is_batch else ())))
        asked[[row for row in rows if row is not None]] = False
        # It waits for the very nodes that suit it but are full. No other node can stand in for those.
        if plan.failures[name].dimension_exhausted:
            asked &= passing(table, conditions_of(job, group), table.available)
    index = min(set(range(len(own) + 1)) - {allocation.index for allocation in own})
    return Survey(
        job, group, index, table, Placer(job, table, fleet.context, live).quotas(group), fleet, asked, purpose
    )
