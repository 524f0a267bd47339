"""Everything that needs someone, in brief and the worst first."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator

from serai.explain.trouble import placement, steps
from serai.explain.trouble.facts import JobFacts
from serai.explain.trouble.jobs import RECENT_S, job_chains
from serai.explain.trouble.ranking import worst_first
from serai.model.chain import Attention, Chain, Concern, Step
from serai.model.commands import command_line
from serai.model.job_entry import JobEntry
from serai.model.pool import SysctlRollout
from serai.model.queue_status import QueueStatus
from serai.model.scheduler_config import RESUME_COMMAND
from serai.model.wording import counted

UNSERVED_S = 10.0
"""How long work waits in a queue that has no worker before that counts."""
QUIET_S = 1800.0
"""A task that has reported nothing for this long since its last restart is in no loop."""

_RUN = re.compile(r"(.+)/(?:dispatch|periodic)-[^/]*")


def has_ended_long_ago(entry: JobEntry, now: float) -> bool:
    """Whether it is stopped, or is batch work whose failure is no longer news."""
    is_batch = entry.job.type in ("batch", "sysbatch")
    return entry.job.stop or (is_batch and entry.state.status == "dead" and entry.state.modified_at < now - RECENT_S)


def shows_trouble(entry: JobEntry) -> bool:
    """Whether the job's own summary shows something wrong."""
    state = entry.state
    blocked = entry.blocked is not None and bool(entry.blocked.failures)
    return (
        blocked or bool(state.kept) or state.outcome == "failed" or any(each.unknown for each in state.summary.values())
    )


def may_still_fail(entry: JobEntry, reported_at: float, now: float) -> bool:
    """Whether trouble that one of the job's allocations last reported at that time may be going on."""
    has_failed = any(each.failed for each in entry.state.summary.values())
    return entry.state.outcome != "complete" and (has_failed or reported_at > now - QUIET_S)


def may_have_deployment_trouble(entry: JobEntry, now: float) -> bool:
    """Whether its version is not yet stable, or is so new that it may be one that a rollback brought back."""
    job, state = entry.job, entry.state
    is_new = job.version > 1 and job.submitted_at > now - RECENT_S
    return bool(state.deployment_id) and (job.version not in state.stable_versions or is_new)


def parent_of(job_id: str) -> str:
    """The periodic or parameterized job that launched it, by its ID; else that ID itself."""
    run = _RUN.fullmatch(job_id)
    return run[1] if run else job_id


def job_concerns(facts: JobFacts) -> list[Concern]:
    plain = placement.blocked_chain(facts), placement.kept_chain(facts), placement.unknown_chain(facts)
    found = [*filter(None, plain), *placement.waiting_chains(facts)]
    for chain in job_chains(facts) if facts.allocations or facts.deployments else ():
        # The deployment of a version that is known not to start fails for that reason alone.
        repeats = facts.entry.state.kept is not None and not chain.task
        if chain.severity != "notice" and not repeats:
            found.append(chain if chain.kind == "deployment" else chain.changed(next=(steps.why_job(facts),)))
    state, job = facts.entry.state, facts.entry.job
    if state.outcome == "failed" and not found:
        failed = Chain(
            kind="failed",
            severity="warning" if facts.is_batch else "critical",
            summary="It has failed",
            cause=state.outcome_reason,
        )
        found.append(
            failed.changed(
                namespace=job.namespace, job_id=job.id, since=state.modified_at, next=(steps.why_job(facts),)
            )
        )
    return [in_brief(each) for each in found]


def in_brief(chain: Chain) -> Concern:
    return Concern(**{name: getattr(chain, name) for name in Concern.model_fields} | {"next": chain.next[:1]})


def queue_concerns(queue: QueueStatus, paused: bool) -> Iterator[Concern]:
    if paused and queue.due:
        command = RESUME_COMMAND.strip("`")
        cause = f"an operator paused it, and {counted(queue.due, 'item')} of work must wait"
        yield Concern(
            kind="no-worker",
            severity="critical",
            summary="Placement is paused",
            cause=cause,
            next=(Step(purpose="Resume it", command=command),),
        )
    elif not queue.workers and queue.oldest_s > UNSERVED_S:
        start = Step(purpose="Start one", command=command_line("worker", queue.name))
        cause = f"{counted(queue.due, 'item')} of work must wait"
        yield Concern(
            kind="no-worker", severity="critical", summary=f"No {queue.name} worker runs", cause=cause, next=(start,)
        )
    for item in queue.parked:
        retry = Step(purpose="Queue it again, once the cause is mended", command=command_line("queue retry", item))
        summary = f"The {queue.name} worker has parked {item}"
        yield Concern(
            kind="parked",
            severity="warning",
            summary=summary,
            cause=queue.reasons.get(item, ""),
            item=item,
            next=(retry,),
        )


def rollout_concern(rollout: SysctlRollout) -> Concern:
    return Concern(
        kind="rollout-halted",
        severity="warning",
        summary=f'The rollout of sysctls to pool "{rollout.pool}" has halted',
        cause=rollout.description,
        since=rollout.batch_started_at or rollout.started_at,
        pool=rollout.pool,
        next=(Step(purpose="See which nodes failed", command=command_line("pool status", rollout.pool)),),
    )


def attention(concerns: Iterable[Concern], namespace: str, limit: int) -> Attention:
    """Runs of one job that have the same kind of trouble become one concern, that of the latest."""
    folded: dict[object, list[Concern]] = {}
    for position, each in enumerate(sorted(concerns, key=worst_first)):
        parent = parent_of(each.job_id)
        if each.severity != "notice":
            folded.setdefault((each.namespace, parent, each.kind) if parent != each.job_id else position, []).append(
                each
            )
    every = [
        first.changed(alike=sum(1 + each.alike for each in rest) + first.alike) for first, *rest in folded.values()
    ]
    shown = [each for each in every if namespace == "*" or each.namespace in ("", namespace)]
    return Attention(
        concerns=tuple(shown[: max(0, limit)]),
        counts=Counter(each.kind for each in shown),
        elsewhere=len(every) - len(shown),
    )
