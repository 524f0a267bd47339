"""What a node's drain waits for."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from serai.explain.trouble import moves, placement, secrecy, steps
from serai.explain.trouble.facts import JobFacts, Records
from serai.explain.trouble.symptoms import symptoms_of
from serai.explain.trouble.wording import in_sentence, named
from serai.model.allocation import Allocation
from serai.model.chain import Chain, Link, Step
from serai.model.figures import duration
from serai.model.node import Node
from serai.model.wording import capitalized, counted
from serai.scheduling.reconcile import drain, reasons

MAX_JOBS = 8
OVERDUE_S = 60.0


class _Hold(NamedTuple):
    text: str
    stuck: bool = False
    """It will not end by itself, or only at the deadline."""
    step: Step | None = None


def drain_chain(
    node: Node,
    allocations: Sequence[Allocation],
    job_of: Callable[[str], JobFacts | None],
    records: Records,
    now: float,
) -> Chain | None:
    """`job_of` gives None for a job that the caller may not read, which is then not named."""
    if not node.drain:
        return None
    left, deadline_at = drain.remaining(node, allocations), node.drain.deadline_at
    by_job: dict[str, list[Allocation]] = {}
    for each in sorted(left, key=lambda each: each.job_type == "system"):
        by_job.setdefault(each.job_key, []).append(each)
    holds = [_hold(node, job_of(job), own, now) for job, own in list(by_job.items())[: 4 * MAX_JOBS]]
    holds = sorted(dict.fromkeys(holds), key=lambda each: not each.stuck)[:MAX_JOBS]
    if node.detached and not node.lost:
        holds.insert(0, _Hold("its runner is detached, and may have tasks that the cluster does not know of", True))
    holds = holds or [_Hold("the node is empty, so a keeper is about to end the drain")]
    overdue = deadline_at is not None and now > deadline_at + OVERDUE_S
    stuck = overdue or holds[0].stuck
    ending = "It has no deadline"
    if deadline_at is not None:
        ending = (
            f"At its deadline, in {duration(deadline_at - now)}, whatever is left is stopped"
            if deadline_at > now
            else "Its deadline has passed"
        )
    force = steps.on_record("Stop what is left at once", "node drain", node.id, flags=("-enable", "-force", "-yes"))
    give_up = steps.on_record("Or end the drain", "node drain", node.id, flags=("-disable", "-yes"))
    follow = steps.on_record("Follow it", "node drain", node.id, flags=("-monitor",))
    began = moves.node_change(records.history(node.id), reasons.MIGRATED, now)
    start = Link(
        text=f"It was begun{f' by {began.actor}' if began and began.actor else ''}", time=node.drain.started_at
    )
    state = "stuck" if stuck else "under way"
    return Chain(
        kind="drain",
        severity="warning" if stuck else "notice",
        summary=f"The drain of {node.name} is {state}, with {counted(len(left), 'allocation')} left",
        cause=holds[0].text,
        since=node.drain.started_at,
        node=node.name,
        node_id=node.id,
        allocations=len(left),
        links=(*(Link(text=capitalized(each.text)) for each in holds), Link(text=ending), start),
        next=(*filter(None, [holds[0].step]), force, give_up) if stuck else (follow,),
    )


def _hold(node: Node, facts: JobFacts | None, own: Sequence[Allocation], now: float) -> _Hold:
    """Why these allocations of one job are still on the node."""
    if facts is None:
        return _Hold("it waits for allocations of a job that this token may not read")
    one = next((each for each in own if each.live), own[0])
    job = f'job "{one.job_id}"' + (f' in namespace "{one.namespace}"' if one.namespace != "default" else "")
    if not one.live:
        if node.runner_trouble:
            return _Hold(f"{job} was told to stop, and the node's runner is {node.runner_trouble.status}", True)
        text = f"allocation {one.id[:8]} of {job} is stopping, for up to its shutdown_delay and kill_timeout"
        return _Hold(text, False, steps.status(one))
    if facts.is_batch:
        stop = steps.on_record("Run it elsewhere, from its start", "alloc stop", one.id, one.namespace)
        endless = node.drain is not None and node.drain.deadline_at is None
        return _Hold(f"{job} is batch work, which stays until it ends or the deadline comes", endless, stop)
    if one.job_type == "system":
        return _Hold(f"{job} is a system job, which leaves last")
    lead = f"{job} moves only as fast as its migrate block allows, and"
    if blocked := placement.blocked_chain(facts):
        return _Hold(f"{lead} {in_sentence(blocked.summary)}: {blocked.cause}", True, blocked.next[0])
    elsewhere = [each for each in facts.allocations if each.group == one.group and each.node_id != node.id]
    for other in elsewhere:
        if symptom := next((each for each in symptoms_of(other, now) if each.ongoing), None):
            cause = secrecy.without(facts.secrets(other.job_version), in_sentence(symptom.cause))
            return _Hold(f"{lead} its copy {named(other)} is not healthy: {cause}", True, steps.why_job(facts))
    if waiting := placement.waiting_chains(facts):
        return _Hold(f"{lead} {in_sentence(waiting[0].summary)}: {waiting[0].cause}", True, waiting[0].next[0])
    unready = next((f"its copy {named(each)}" for each in elsewhere if each.live and not each.healthy), "a new copy")
    return _Hold(f"{lead} it waits for {unready} to prove healthy")
