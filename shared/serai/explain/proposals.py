"""Changes that might place a group. They are only guesses until `serai.explain.verification` has tried them."""

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice
from typing import Literal

from serai.explain.advice import UNCHANGEABLE, effort_of
from serai.explain.faults import runner_fault
from serai.explain.job_edits import JobEdit, job_edit
from serai.explain.matrix import ConditionMatrix, ConditionResult
from serai.explain.needs import need_text
from serai.explain.new_nodes import new_node_like
from serai.explain.node_edits import NodeEdit, allocations_to_stop, free_resources_edit, node_edit
from serai.explain.scale_down import scale_downs
from serai.explain.simulation import Simulation
from serai.model.job import Job, TaskGroup
from serai.model.record import job_key
from serai.model.wording import counted, listed
from serai.scheduling.fleet.column import Rows
from serai.scheduling.fleet.targets import key_of, with_property
from serai.scheduling.ranking.preemption import PRIORITY_GAP

# How many different kinds of near miss are looked at, and how many nodes one change may touch or add.
MAX_KINDS_OF_NODE = 8
MAX_NODES = 1000
# Of the nodes that lack room, this many are compared by what making it would stop.
_MAX_COMPARED = 32

Change = Callable[[Simulation], object]


@dataclass(frozen=True)
class Proposal:
    where: Literal["job", "node", "cluster"]
    key: tuple[str, ...]
    """Equal for the same change, whichever job proposed it."""
    effort: float
    describe: Callable[[Sequence[str]], list[str]]
    """The steps, given the names of the moves that it took."""
    parts: frozenset[tuple[str, str]] = frozenset()
    """Each condition that it meets, and where. A change is pointless if just some of its parts do as well."""
    shared_changes: Sequence[Change] = ()
    node_changes: dict[str, Change] = field(default_factory=dict)
    """The change for each of several nodes, by name and best first. The first few may be enough."""
    avoiding: Callable[[Collection[str], int], "Proposal | None"] = lambda avoided, most: None
    """The same change on up to so many nodes, none of which has one of those names."""

    def is_superset_of(self, other: "Proposal") -> bool:
        return bool(other.parts) and other.parts < self.parts


def proposals_for(matrix: ConditionMatrix, most_nodes: int) -> list[Proposal]:
    """Changes that may place the group, the least effort first. None is on more than `most_nodes` nodes."""
    most = min(most_nodes, MAX_NODES)
    found: list[Proposal | None] = []
    for rows in islice(matrix.equivalent_rows(), MAX_KINDS_OF_NODE):
        failed = matrix.failed_by(int(rows[0]))
        # A guess at a misspelling may be wrong, so the constraint is also met as it is written.
        readings = [failed, list(map(_as_written, failed))] if any(map(_seems_misspelt, failed)) else [failed]
        found += [
            _proposal_for_rows(matrix, rows, reading, in_job, (), most)
            for reading in readings
            for in_job in (False, True)
        ]
    found += [_no_canaries(matrix), _preemption(matrix), _new_nodes(matrix, most)]
    unique: dict[tuple[str, ...], Proposal] = {}
    for proposal in filter(None, found):
        # No edit of the job reaches a version that is already stored.
        if proposal.where != "job" or matrix.purpose != "older-version":
            unique.setdefault(proposal.key, proposal)
    return sorted(unique.values(), key=lambda proposal: proposal.effort)


def _seems_misspelt(condition: ConditionResult) -> bool:
    return condition.kind == "constraint" and condition.correction is not None


def _as_written(condition: ConditionResult) -> ConditionResult:
    if condition.check and _seems_misspelt(condition):
        return replace(condition, correction=None, effort=effort_of(condition.check))
    return condition


def _proposal_for_rows(
    matrix: ConditionMatrix,
    rows: Rows,
    failed: Sequence[ConditionResult],
    prefer_job: bool,
    avoided: Collection[str],
    most: int,
) -> Proposal | None:
    """`rows` all fail just the conditions in `failed`."""
    allowed = (row for row in map(int, rows) if matrix.table.at(row).name not in avoided)
    chosen = list(islice(allowed, max(most, _MAX_COMPARED)))
    if not chosen:
        return None
    resources = [condition for condition in failed if condition.is_resource]
    if resources and not (prefer_job and all(job_edit(matrix, condition, chosen[0]) for condition in resources)):
        chosen[:_MAX_COMPARED] = _cheapest_to_clear(matrix, chosen[:_MAX_COMPARED])
    proposal = _proposal_for_nodes(matrix, chosen[:most], failed, prefer_job)
    if proposal is None or not proposal.node_changes:
        return proposal
    return replace(proposal, avoiding=partial(_proposal_for_rows, matrix, rows, failed, prefer_job))


def _cheapest_to_clear(matrix: ConditionMatrix, rows: list[int]) -> list[int]:
    def stops(row: int) -> float:
        victims = allocations_to_stop(matrix, matrix.table.at(row))
        return max(len(victims), sum(each.cost for each in scale_downs(victims, matrix.fleet))) or math.inf

    matrix.fleet.occupants([matrix.table.at(row).id for row in rows])
    return sorted(rows, key=stops)


def _proposal_for_nodes(
    matrix: ConditionMatrix, rows: list[int], failed: Sequence[ConditionResult], prefer_job: bool
) -> Proposal | None:
    """Meets each failed condition on the node or in the job, whichever is preferred and possible."""
    row, node = rows[0], matrix.table.at(rows[0])
    job_edits: list[JobEdit] = []
    node_edits: list[tuple[list[ConditionResult], NodeEdit]] = []
    resources = [condition for condition in failed if condition.is_resource]
    for conditions in filter(None, [*([each] for each in failed if not each.is_resource), resources]):
        in_job = [edit for condition in conditions if (edit := job_edit(matrix, condition, row))]
        possible = len(in_job) == len(conditions)
        if not possible or not (prefer_job or conditions[0].correction):
            on_node = (
                free_resources_edit(matrix, node) if conditions is resources else node_edit(matrix, conditions[0], node)
            )
            if on_node and on_node.effort < UNCHANGEABLE:
                node_edits.append((conditions, on_node))
                continue
        if not possible:
            return None
        job_edits += in_job
    if not failed:
        return None

    needs: dict[str, list[str]] = {}
    for conditions, on_node in node_edits:
        needs.setdefault(on_node.advice, []).extend(need_text(matrix, condition, row) for condition in conditions)
    only = "only " if len(failed) == 1 else ""
    steps = [f"In the job, {edit.text}" for edit in job_edits]
    for advice, texts in needs.items():
        steps.append(f"{node.name} needs {only}{listed(texts, most=1)}: {advice}")

    peers = [matrix.table.at(row) for row in rows] if node_edits else []
    warn_of_runner = matrix.table.has_runners() and not any(condition.kind == "runner" for condition in failed)
    without_runner = {peer.name for peer in peers if warn_of_runner and not peer.expects_runner}

    def describe(names: Sequence[str]) -> list[str]:
        likewise = [f"Likewise on {listed(names[1:])}"] if names[1:] else []
        bare = [name for name in names if name in without_runner]
        return [*steps, *likewise, *([f"Start a runner on {listed(bare)}, or nothing runs there"] if bare else ())]

    def change_node(node_id: str, simulation: Simulation) -> None:
        for _, edit in node_edits:
            if current := simulation.table.get(node_id):
                edit.apply(simulation, current)

    key = [condition.wanted for conditions, _ in node_edits for condition in conditions if not condition.is_resource]
    key += [fault.seen for condition in failed if condition.kind == "runner" and (fault := runner_fault(node))]
    if node_edits and node_edits[-1][0] is resources:
        key += [node.id, node_edits[-1][1].advice]
    if job_edits:
        key += [matrix.job.namespace, matrix.job.id, *(edit.text for edit in job_edits)]
    return Proposal(
        "job" if job_edits else "node",
        tuple(key),
        sum(edit.effort for edit in job_edits) + sum({edit.advice: edit.effort for _, edit in node_edits}.values()),
        describe,
        frozenset((each.wanted, "node" if any(each in met for met, _ in node_edits) else "job") for each in failed),
        [partial(_edit_job, matrix, job_edits)] if job_edits else [],
        {peer.name: partial(change_node, peer.id) for peer in peers},
    )


def _edit_job(matrix: ConditionMatrix, edits: Sequence[JobEdit], simulation: Simulation) -> None:
    job = simulation.jobs[job_key(matrix.job.namespace, matrix.job.id)] = matrix.job.model_copy(deep=True)
    for group in job.groups:
        for edit in edits if group.name == matrix.group.name else ():
            edit.apply(job, group)


def _no_canaries(matrix: ConditionMatrix) -> Proposal | None:
    if matrix.purpose != "canary":
        return None

    def apply(job: Job, group: TaskGroup) -> None:
        group.update = group.update and group.update.model_copy(update={"canary": 0, "auto_promote": False})

    text = "In the job, update without canaries, so that each new copy may take the place of an old one"
    edit, key = JobEdit(text, 2.2, apply), ("canary", matrix.job.namespace, matrix.job.id, matrix.group.name)
    return Proposal("job", key, edit.effort, lambda names: [text], shared_changes=[partial(_edit_job, matrix, [edit])])


def _preemption(matrix: ConditionMatrix) -> Proposal | None:
    kind, config = matrix.job.type, matrix.fleet.context.config
    crowded = any(each.is_resource and (matrix.suitable & ~each.passing).any() for each in matrix.conditions)
    if kind in config.preempting or matrix.job.priority <= PRIORITY_GAP or not crowded:
        return None

    def enable(simulation: Simulation) -> None:
        simulation.config = config.changed(preempting=(*config.preempting, kind))

    text = f"Let {kind} jobs preempt: run `serai operator scheduler set-config -preempt-{kind}-scheduler=true`"
    return Proposal("cluster", ("preempt", kind), 2.4, lambda names: [text], shared_changes=[enable])


def _new_nodes(matrix: ConditionMatrix, most: int) -> Proposal | None:
    """Empty copies of the nearest node, changed as far as they must be."""
    if not len(matrix.ranked):
        return None
    example, failed = matrix.table.at(matrix.ranked.item(0)), matrix.failed_by(matrix.ranked.item(0))
    # A system job wants the very nodes that are full, however many others there are.
    if matrix.job.is_system and all(condition.is_resource for condition in failed):
        return None
    if (template := new_node_like(matrix, example, failed)) is None:
        return None
    node, differences = template
    fresh = [key for each in matrix.conditions if each.tracker and (key := key_of(each.tracker.rule.target))]
    differences += [f"a new value of {key}" for key in fresh]

    def add(name: str, simulation: Simulation) -> None:
        new = node.changed(id=name, name=name)
        for key in fresh:
            new = with_property(new, key, name)
        simulation.set_node(new)

    def describe(names: Sequence[str]) -> list[str]:
        but = f", but with {listed(differences)}" if differences else ""
        return [f"Add {counted(len(names), 'node')} like {example.name}{but}"]

    node_changes: dict[str, Change] = {f"new node {n}": partial(add, f"new node {n}") for n in range(most)}
    parts = frozenset([("", "cluster"), *((condition.wanted, "node") for condition in failed if condition.check)])
    return Proposal(
        "cluster", ("add", example.id, *differences), 4 + len(differences), describe, parts, node_changes=node_changes
    )
