"""The changes and differences behind a group of like symptoms, each with what ties it to them."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from serai.explain.trouble import changes, steps, versions
from serai.explain.trouble.differences import differences
from serai.explain.trouble.facts import JobFacts
from serai.explain.trouble.symptoms import Symptom
from serai.explain.trouble.wording import lapse
from serai.model.allocation import Allocation
from serai.model.chain import Change, Difference, Step
from serai.model.commands import command_line
from serai.model.event import Event

MAX_COMPARED_NODES = 200
MAX_COINCIDENCES = 4


class Causes(NamedTuple):
    changes: tuple[Change, ...] = ()
    differences: tuple[Difference, ...] = ()
    steps: tuple[Step, ...] = ()
    """What would undo a change that has evidence."""


class _Suspect(NamedTuple):
    change: Change
    undo: Step | None = None


def causes(
    facts: JobFacts, symptoms: Sequence[Symptom], healthy: Sequence[Allocation], failing: Collection[str]
) -> Causes:
    """`healthy` are the copies of the same version that are well. `failing`: the IDs of all that have any symptom."""
    first = min(symptoms, key=lambda each: each.since)
    bad, good = (
        list(dict.fromkeys(each.node_id for each in side))[:MAX_COMPARED_NODES]
        for side in ([each.allocation for each in symptoms], healthy)
    )
    # Each node's changes count up to the first symptom there, since a change may reach nodes one by one.
    events: dict[str, list[Event]] = {}
    for node_id in bad[: changes.MAX_NODES]:
        until = min(each.since for each in symptoms if each.allocation.node_id == node_id)
        for key, found in changes.node_events(facts.records, [node_id], until).items():
            events.setdefault(key, []).extend(found)
    nodes = facts.records.nodes({*bad, *good}) if good else {}
    bad_nodes, good_nodes = ([nodes[each] for each in side if each in nodes] for side in (bad, good))
    differing = differences(bad_nodes, good_nodes, events)
    # The copies of a batch job each do other work, so that one which fails says little about its node.
    telling = [] if facts.entry.job.type == "batch" and len(symptoms) == 1 else differing
    suspects = [
        *_inputs(facts, symptoms, first),
        *_version(facts, first, bool(healthy), failing),
        *_attributes(facts, first, events, {each.attribute: each for each in telling}),
    ]
    tied = [each for each in suspects if each.change.evidence]
    others = sorted((each.change for each in suspects if not each.change.evidence), key=lambda each: -each.time)
    undo = [each.undo for each in tied if each.undo]
    if telling and not undo:
        worst = symptoms[0].allocation
        purpose = f"Keep new work off {worst.node}, if the node is at fault"
        undo.append(steps.on_record(purpose, "node eligibility", worst.node_id, flags=("-disable",)))
    return Causes(
        (*(each.change for each in tied), *others[: 2 if tied else MAX_COINCIDENCES]), tuple(differing), tuple(undo)
    )


def _earliest(first: Symptom) -> float:
    """The time after which a change counts as just before the symptom."""
    # Once its oldest events are dropped, it may have been failing ever since it was last known to be well.
    began = min(first.since, first.allocation.state.healthy_at or first.since) if first.cut_short else first.since
    return began - changes.JUST_BEFORE_S


def _inputs(facts: JobFacts, symptoms: Sequence[Symptom], first: Symptom) -> Iterator[_Suspect]:
    if told := next((each for each in symptoms if each.trigger), None):
        assert told.trigger
        evidence = f"the task was running until then, and failed {lapse(max(0, told.since - told.trigger.time))} later"
        yield _Suspect(changes.trigger_change(facts.records, told.allocation, told.trigger, evidence))
    elif task := facts.task(first.allocation, first.task):
        yield from map(
            _Suspect, changes.variable_changes(facts.records, first.allocation, task, _earliest(first), first.since)
        )


def _version(facts: JobFacts, first: Symptom, has_healthy: bool, failing: Collection[str]) -> Iterator[_Suspect]:
    number, group = first.allocation.job_version, first.allocation.group
    working = versions.working_versions(facts, group, failing)
    base = max((each for each in working if each < number), default=None)
    suspect = base is not None and number not in working and not has_healthy and not first.trigger
    change = versions.version_change(facts, number, group, base if suspect else None)
    if not (change and change.details):
        return
    if suspect and base is not None and not versions.only_scales(change):
        evidence = f"no copy of version {number} has worked, and version {base} did"
        is_current = facts.entry.job.version == number and not facts.is_batch
        yield _Suspect(change.changed(evidence=evidence), steps.revert(facts, base) if is_current else None)
    elif _earliest(first) <= change.time <= first.since:
        yield _Suspect(change)


def _attributes(
    facts: JobFacts, first: Symptom, events: dict[str, list[Event]], differing: Mapping[str, Difference]
) -> Iterator[_Suspect]:
    if not events:
        return
    task, stored = facts.task(first.allocation, first.task), facts.version(first.allocation.job_version)
    task_spec = task.model_dump_json(exclude_defaults=True) if task else ""
    job_spec = stored.job.model_dump_json(exclude_defaults=True) if stored else ""
    for key, found in events.items():
        found.sort(key=lambda each: each.time)
        last, recent = found[-1], found[-1].time >= _earliest(first)
        evidence = ""
        if key in differing and _can_reach(key, job_spec) and not _was_well_with(first, last):
            nearly = "almost " * bool(differing[key].exceptions)
            evidence = f"the copies fail {nearly}only on nodes that have the new value"
        elif recent and _reads(task_spec, key):
            evidence = "the task reads it"
        if evidence or recent:
            yield _Suspect(changes.attribute_change(facts.records, found, evidence), _undo(facts, last))


def _reads(spec: str, key: str) -> bool:
    """Whether the JSON of a job or task has the key as `${KEY}`, or as `env "KEY"` in a template."""
    return bool(re.search(rf"""(?:\$\{{|\\"|`)(?:attr\.)?{re.escape(key)}(?:\}}|\\"|`)""", spec))


def _can_reach(key: str, job_spec: str) -> bool:
    """Meta is only a label, so it acts on a job that names it. The runner reads that of Connect by itself."""
    return not key.startswith("meta.") or key.startswith("meta.connect.") or _reads(job_spec, key)


def _was_well_with(first: Symptom, change: Event) -> bool:
    """Whether the allocation was healthy with the new value for longer than counts as just before."""
    healthy_at = first.allocation.state.healthy_at if first.allocation.healthy else None
    return bool(healthy_at) and max(healthy_at or 0, change.time) < _earliest(first)


def _undo(facts: JobFacts, event: Event) -> Step | None:
    if origin := changes.pool_change(facts.records, event):
        purpose = "See which file sets it, to change it there and apply the pool again"
        return Step(purpose=purpose, command=command_line("pool status", origin.data["pool"]))
    return steps.undo_meta(event) if event.key.startswith("meta.") else None
