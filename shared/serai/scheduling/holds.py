"""The evaluations of a job that waits for other jobs or for its turn, or was cancelled. See `StoredJob.hold`."""

from collections.abc import Sequence

from serai.events.catalogue import EventType
from serai.model.evaluation import Evaluation
from serai.model.event import Event
from serai.model.record import new_id
from serai.model.stored_job import GroupSummary, JobState, StoredJob
from serai.scheduling.plan import JobView


def finish(
    view: JobView,
    old: JobState,
    pending: Sequence[Evaluation],
    blocked: Evaluation | None,
    evaluation: Evaluation,
    now: float,
) -> tuple[list[Evaluation], JobState]:
    """The evaluations to write, and the job's state. It watches no node, since no change of one can help it."""
    stored, hold = view.stored, view.stored.hold
    assert hold is not None
    canceled, description = hold.kind == "canceled", hold.describe()
    written = []
    if blocked and (canceled or pending):
        reason = description if canceled else "a later evaluation took its place"
        written.append(blocked.changed(status="canceled", description=reason, modified_at=now))
        blocked = None
    if blocked is None and not canceled:
        blocked = _new_blocked(evaluation, now)
    answer = {"description": description, "blocked_eval": blocked.id if blocked else None, "modified_at": now}
    written += [each.changed(status="canceled" if canceled else "complete", **answer) for each in pending]
    if blocked and blocked.description != description:
        written.append(blocked.changed(description=description, failures={}, modified_at=now))
    waits = not (canceled or stored.job.is_parent)
    state = old.changed(
        status="dead" if canceled else "pending",
        outcome="canceled" if canceled else "",
        outcome_reason=hold.reason if canceled else "",
        summary={group.name: GroupSummary(queued=group.count * waits) for group in stored.job.groups},
        job_revision=stored.revision,
        priority=stored.job.priority,
        blocked_eval=blocked.id if blocked else "",
        blocked_since=(old.blocked_since or now) if blocked else 0,
        watches=(),
        kept=None,
    )
    return written, old if state == old else state.changed(modified_at=now)


def release_of(stored: StoredJob, blocked: Evaluation | None) -> Event | None:
    """What woke the blocked evaluation, if it waited for a hold that has since been lifted."""
    if blocked is None or blocked.failures or stored.hold:
        return None
    return Event(type=EventType.JOB_RELEASED, namespace=stored.job.namespace, job_id=stored.job.id)


def _new_blocked(evaluation: Evaluation, now: float) -> Evaluation:
    return evaluation.changed(
        id=new_id(),
        revision=0,
        triggered_by="queued-allocs",
        status="blocked",
        description="",
        previous_eval=evaluation.id if evaluation.revision else "",
        node_id="",
        woken_by=None,
        warnings=(),
        created_at=now,
    )
