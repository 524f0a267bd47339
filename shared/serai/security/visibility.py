"""Records as a caller may see them, where an answer would otherwise reveal more than their rights allow."""

import re
from collections.abc import Callable, Collection
from typing import Any, TypeVar

from pydantic import BaseModel

from serai.events.catalogue import EventType
from serai.model.allocation import Allocation, AllocationState
from serai.model.evaluation import Evaluation
from serai.model.event import Event
from serai.model.explanation import Explanation, Fix, GroupExplanation, Harm, Remedies
from serai.model.job import Job, TaskGroup
from serai.model.job.launch import Parameterized
from serai.model.record import split_job_key
from serai.model.stored_job import JobState, StoredJob
from serai.security.rights import Rights

M = TypeVar("M", bound=BaseModel)

HIDDEN = "<hidden>"
_LISTED_FIELDS = ("id", "name", "namespace", "type", "priority", "datacenters", "node_pool", "meta", "periodic")
_LISTED_FLAGS = ("stop", "parent_id", "dispatched", "admitted")


def reads_job(rights: Rights, job: str) -> bool:
    return rights.in_namespace(split_job_key(job)[0], "read-job")


def listed_job(stored: StoredJob, state: JobState) -> tuple[StoredJob, JobState]:
    """What `list-jobs` shows of a job: its header and the names of its groups, and nothing of its tasks."""
    job = stored.job
    header = Job(
        groups=[TaskGroup(name=group.name, count=group.count) for group in job.groups],
        parameterized=job.parameterized and Parameterized(),
        **{name: getattr(job, name) for name in (*_LISTED_FIELDS, *_LISTED_FLAGS)},
    )
    return stored.changed(job=header), state.changed(watches=(), kept=state.kept and state.kept.changed(reasons={}))


def visible_event(rights: Rights, event: Event) -> Event | None:
    """None if the caller may not see it. An event about nothing that this function knows is for management only."""
    if rights.management or event.type == EventType.EVENTS_MISSED:
        return event
    if event.type.startswith("acl-"):
        return None
    if isinstance(path := event.data.get("variable"), str):
        return event if rights.on_variable(event.namespace, path, "list") else None
    if "volume" in event.data:
        return event if rights.in_namespace(event.namespace, "host-volume-read") else None
    if event.namespace:
        any_of = ("read-job",) if event.job_id else ()
        return event if rights.in_namespace(event.namespace, *any_of) else None
    if event.node or event.node_id:
        if not rights.may("node", "read"):
            return None
        # The job that freed the capacity is named without its namespace.
        return event.changed(data={key: value for key, value in event.data.items() if key != "freed_by"})
    if isinstance(pool := event.data.get("pool"), str):
        return event if rights.on_node_pool(pool, "read") else None
    return event if event.type == EventType.SCHEDULER_CONFIGURED and rights.may("operator", "read") else None


def visible_evaluation(rights: Rights, evaluation: Evaluation) -> Evaluation:
    """Of the change that woke the job, a caller who may not read it sees only its kind and its time."""
    if rights.management or (cause := evaluation.woken_by) is None:
        return evaluation
    bare = Event(type=cause.type, index=cause.index, time=cause.time)
    return evaluation.changed(woken_by=visible_event(rights, cause) or bare)


def visible_occupant(rights: Rights, allocation: Allocation) -> Allocation:
    """An allocation of a job that the caller may not read keeps what placement needs, and loses its names."""
    if rights.in_namespace(allocation.namespace, "read-job"):
        return allocation
    kept = {"id", "job_type", "index", "node_id", "node", "priority", "desired_status", "created_at"}
    claim = allocation.claim
    return Allocation(
        namespace=HIDDEN,
        job_id=HIDDEN,
        group=HIDDEN,
        claim=claim.changed(
            ports=tuple(port.changed(label=HIDDEN) for port in claim.ports),
            devices=tuple(each.changed(task=HIDDEN) for each in claim.devices),
        ),
        state=AllocationState(status=allocation.state.status),
        **{name: getattr(allocation, name) for name in kept},
    )


def visible_explanation(rights: Rights, explanation: Explanation, others: Collection[Allocation]) -> Explanation:
    """`others` are the allocations that were looked at, and so may be named in its texts."""
    groups = tuple(_visible_group(rights, group, others) for group in explanation.groups)
    if groups and not rights.may("node", "read"):
        explanation = explanation.changed(
            summary=f"{explanation.summary} (read on node would show what the nodes have)"
        )
    return explanation.changed(groups=groups)


def visible_remedies(rights: Rights, remedies: Remedies, others: Collection[Allocation]) -> Remedies:
    """As `visible_explanation`. The jobs that are unblocked are the caller's own already."""
    shown = (each for each in remedies.remedies if _may_see_fix(rights, each.fix))
    hide = _name_hider(rights, others)
    return remedies.changed(
        remedies=tuple(each.changed(fix=_map_texts(_visible_fix(rights, each.fix), hide)) for each in shown)
    )


def _visible_group(rights: Rights, group: GroupExplanation, others: Collection[Allocation]) -> GroupExplanation:
    group = group.changed(fixes=tuple(_visible_fix(rights, fix) for fix in group.fixes if _may_see_fix(rights, fix)))
    if not rights.may("node", "read"):
        group = group.changed(
            conditions=tuple(each.changed(seen=(), details=()) for each in group.conditions),
            never_fits=group.never_fits and "even an empty one lacks what the group asks for",
            nearest=(),
        )
    return _map_texts(group, _name_hider(rights, others))


def _may_see_fix(rights: Rights, fix: Fix) -> bool:
    return (fix.where == "job" and not fix.nodes) or rights.may("node", "read")


def _visible_fix(rights: Rights, fix: Fix) -> Fix:
    """Every harm is still told, but not whose it is. Nor are the commands that would stop another's job."""
    if any(harm.effect == "stopped" and harm.job and not reads_job(rights, harm.job) for harm in fix.harms):
        fix = fix.changed(steps=tuple(step for step in fix.steps if not step.startswith("Run `serai job ")))
    harms = (
        Harm(effect=harm.effect, reason="they are of a job that this token may not read")
        if harm.job and not reads_job(rights, harm.job)
        else harm
        for harm in fix.harms
    )
    return fix.changed(harms=tuple(dict.fromkeys(harms)))


def _name_hider(rights: Rights, others: Collection[Allocation]) -> Callable[[str], str]:
    """A function that takes the names of unreadable jobs and of their allocations out of a text."""
    hidden = [each for each in others if not rights.in_namespace(each.namespace, "read-job")]
    names = {name for each in hidden for name in (each.name, f'"{each.job_id}"')}

    def hide(text: str) -> str:
        for name in sorted((name for name in names if name in text), key=len, reverse=True):
            text = re.sub(rf"(?<![\w.-]){re.escape(name)}", HIDDEN, text)
        return text

    return hide


def _map_texts(model: M, change: Callable[[str], str]) -> M:
    def walk(value: Any) -> Any:
        if isinstance(value, BaseModel):
            return value.model_copy(update={name: walk(part) for name, part in vars(value).items()})
        if isinstance(value, tuple):
            return tuple(map(walk, value))
        return change(value) if isinstance(value, str) else value

    changed: M = walk(model)
    return changed
