"""Chains for allocations that the scheduler stopped: moved, evicted, replaced by a new version, or no longer needed."""

from collections.abc import Iterator, Sequence

from serai.events.catalogue import EventType
from serai.explain.trouble import changes, steps, versions
from serai.explain.trouble.facts import JobFacts
from serai.explain.trouble.wording import in_sentence, named, on_nodes
from serai.model.allocation import Allocation
from serai.model.chain import Chain, Change, Link, Trouble
from serai.model.event import Event
from serai.model.wording import counted
from serai.scheduling.reconcile import reasons

_RECORDED = "the scheduler recorded it as the reason"
_EVICTED = "evicted"
_REASONS: dict[str, tuple[Trouble, str]] = {
    reasons.MIGRATED: ("moved", "its node was drained"),
    reasons.LOST: ("moved", "its node went down"),
    reasons.RUNNER_LOST: ("moved", "its node's runner was silent for too long"),
    reasons.REQUESTED: ("moved", "an operator stopped it"),
    reasons.DEVICE_FAILED: ("moved", "its device has failed or is gone"),
    _EVICTED: ("moved", "a job of higher priority needed its room"),
    reasons.UPDATED: ("replaced", "the job has a new version"),
    reasons.NOT_NEEDED: ("stopped", "the job's new version does not need it"),
    reasons.NODE_UNSUITED: ("stopped", "its node no longer suits the job"),
    reasons.JOB_STOPPED: ("stopped", "the job was stopped"),
}
# For each reason, the key in the node's history, the start of its new value, and what that means.
_NODE_CHANGES = {
    reasons.MIGRATED: ("drain", "true", "The drain of {} began"),
    reasons.LOST: ("status", "down", "{} missed its heartbeats, and was marked down"),
    reasons.RUNNER_LOST: ("runner_trouble", "silent", "The runner of {} fell silent"),
}


def reason_of(allocation: Allocation) -> str:
    """Why the scheduler stopped it. Empty if it did not, or only because the allocation had ended by itself."""
    if allocation.desired_status == "evict":
        return _EVICTED
    stopped = allocation.desired_status == "stop" and allocation.desired_description not in (
        reasons.RESCHEDULED,
        reasons.ENDED,
    )
    return allocation.desired_description if stopped else ""


def stopped_alike(allocations: Sequence[Allocation]) -> list[list[Allocation]]:
    """Those that were stopped for one reason together, each list with the latest first."""
    found: dict[object, list[Allocation]] = {}
    for each in sorted(allocations, key=lambda each: -each.modified_at):
        if reason := reason_of(each):
            found.setdefault(
                (each.group, reason, each.node_id if reason in _NODE_CHANGES else each.job_version), []
            ).append(each)
    return list(found.values())


def move_chain(facts: JobFacts, stopped: Sequence[Allocation]) -> Chain:
    one, reason = stopped[0], reason_of(stopped[0])
    kind, cause = _REASONS.get(reason, ("stopped", in_sentence(reason)))
    successor = next((each for each in facts.allocations if each.id == one.next_id), None)
    links = [
        Link(text=f"Allocation {named(one)}, version {one.job_version}, was stopped: {cause}", time=one.modified_at)
    ]
    if one.preempted_by:
        links.append(Link(text=f"Allocation {one.preempted_by[:8]} took its room"))
    if successor:
        links.append(
            Link(
                text=f"It was replaced by {named(successor)}, which is {successor.client_status}",
                time=successor.created_at,
            )
        )
    elif kind == "moved" and facts.entry.blocked:
        links.append(Link(text="Its replacement has found no node"))
    subject = f"Allocation {one.id[:8]}" if len(stopped) == 1 else counted(len(stopped), "allocation")
    done = (
        f"moved from {one.node} to {successor.node}"
        if kind == "moved" and successor and len(stopped) == 1 and successor.node != one.node
        else None
    )
    verb = done or f"{'replaced' if successor else 'stopped'} {on_nodes(stopped)}"
    on_node = reason in _NODE_CHANGES
    return Chain(
        kind=kind,
        severity="notice",
        summary=f'{subject} of group "{one.group}" {"was" if len(stopped) == 1 else "were"} {verb}',
        cause=cause,
        since=one.modified_at,
        namespace=one.namespace,
        job_id=one.job_id,
        job_version=one.job_version,
        group=one.group,
        allocation_id=one.id,
        allocations=len(stopped),
        node=one.node,
        node_id=one.node_id,
        links=tuple(links),
        changes=tuple(_changes(facts, one, reason, successor)),
        next=(steps.why_node(one.node, one.node_id) if on_node else steps.status(successor or one),),
    )


def node_change(history: Sequence[Event], reason: str, until: float) -> Change | None:
    """The drain, or the loss of the node or its runner, that such a reason names."""
    key, value, text = _NODE_CHANGES[reason]
    for event in reversed(history):
        if event.key == key and (event.new or "").startswith(value) and event.time <= until + changes.SLACK_S:
            return Change(
                kind="node", text=text.format(event.node), time=event.time, actor=event.actor, evidence=_RECORDED
            )
    return None


def _changes(facts: JobFacts, one: Allocation, reason: str, successor: Allocation | None) -> Iterator[Change]:
    records, at = facts.records, one.modified_at
    if reason in _NODE_CHANGES:
        yield from filter(None, [node_change(records.history(one.node_id), reason, at)])
    elif reason == reasons.REQUESTED:
        if asked := changes.request_for(records, EventType.ALLOCATION_STOP_REQUESTED, one, at):
            yield Change(
                kind="request", text="Its stop was asked for", time=asked.time, actor=asked.actor, evidence=_RECORDED
            )
    elif reason in (reasons.NODE_UNSUITED, reasons.DEVICE_FAILED):
        stored = facts.version(one.job_version)
        spec = stored.job.model_dump_json(exclude_defaults=True) if stored else ""
        for key, events in changes.node_events(records, [one.node_id], at).items():
            if events[-1].time >= at - changes.JUST_BEFORE_S:
                yield changes.attribute_change(records, events, "the job reads it" if f"{key}}}" in spec else "")
    elif reason in (reasons.UPDATED, reasons.NOT_NEEDED, reasons.JOB_STOPPED):
        number = successor.job_version if successor else _version_at(facts, one)
        if number > one.job_version and (change := versions.version_change(facts, number, one.group, one.job_version)):
            yield change.changed(evidence=_RECORDED)


def _version_at(facts: JobFacts, stopped: Allocation) -> int:
    """The job's version when the allocation was stopped."""
    last = min(facts.entry.job.version, stopped.job_version + versions.MAX_LOOK_BACK)
    later = (facts.version(each) for each in range(stopped.job_version + 1, last + 1))
    return max((each.version for each in later if each and each.submitted_at <= stopped.modified_at), default=0)
