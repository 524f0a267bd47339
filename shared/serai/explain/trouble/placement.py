"""In brief, what `serai.explain.why` explains in full: a job that waits for a node, or for its tasks' inputs."""

from collections.abc import Collection

from serai.explain.trouble import steps
from serai.explain.trouble.facts import JobFacts
from serai.explain.trouble.wording import in_sentence, on_nodes
from serai.model.allocation import Allocation
from serai.model.chain import Chain, Link, Severity, Trouble
from serai.model.evaluation import Failure
from serai.model.need import Need
from serai.model.wording import capitalized, counted

SLOW_START_S = 300.0


def _chain(facts: JobFacts, kind: Trouble, severity: Severity, summary: str, cause: str, since: float) -> Chain:
    job, purpose = facts.entry.job, "See what would place it" if kind == "blocked" else "See what would mend it"
    return Chain(
        kind=kind,
        severity=severity,
        summary=summary,
        cause=cause,
        since=since,
        namespace=job.namespace,
        job_id=job.id,
        links=(Link(text=capitalized(cause), time=since),),
        next=(steps.why_job(facts, purpose),),
    )


def _severity(facts: JobFacts) -> Severity:
    runs = any(group.running for group in facts.entry.state.summary.values())
    return "warning" if runs or facts.is_batch else "critical"


def blocked_chain(facts: JobFacts) -> Chain | None:
    """None also for a job that waits for other jobs or for its turn, as it was told to."""
    if not (facts.entry.blocked and (failures := facts.entry.blocked.failures)):
        return None
    group, unplaced = (
        max(failures, key=lambda name: failures[name].unplaced),
        sum(each.unplaced for each in failures.values()),
    )
    summary = f"{counted(unplaced, 'allocation')} cannot be placed"
    chain = _chain(
        facts, "blocked", _severity(facts), summary, _obstacle(failures[group]), facts.entry.state.blocked_since
    )
    return chain.changed(group=group, allocations=unplaced)


def _obstacle(failure: Failure) -> str:
    # A node that lacks only room came nearer than any that was filtered out.
    if exhausted := failure.dimension_exhausted:
        label = max(exhausted, key=exhausted.__getitem__)
        nodes = counted(exhausted[label], "node")
        return f"{label} on {nodes}" if " " in label else f"{label} is exhausted on {nodes}"
    if filtered := failure.constraint_filtered:
        label = max(filtered, key=filtered.__getitem__)
        return f"{counted(filtered[label], 'node')} ruled out by {label}"
    return "no node in its pool and datacenters takes work"


def kept_chain(facts: JobFacts) -> Chain | None:
    if not (kept := facts.entry.state.kept):
        return None
    summary = f"Version {kept.version} is kept, since the new one is known not to start"
    return _chain(facts, "kept", "warning", summary, next(iter(kept.reason_lines()), ""), facts.entry.job.submitted_at)


def unknown_chain(facts: JobFacts) -> Chain | None:
    if not (count := sum(group.unknown for group in facts.entry.state.summary.values())):
        return None
    summary, cause = (
        f"The state of {counted(count, 'allocation')} is unknown",
        "a node is down, or its runner is silent",
    )
    return _chain(facts, "unknown", _severity(facts), summary, cause, facts.entry.state.modified_at).changed(
        allocations=count
    )


def before_start(allocation: Allocation) -> str:
    """What a pending allocation was last known to do."""
    events = [each for task in allocation.state.tasks.values() if task.state == "pending" for each in task.events[-1:]]
    if events:
        return in_sentence(events[-1].message)
    return (
        "its runner has yet to report on it" if allocation.with_runner else "its node had no runner when it was placed"
    )


def pending_chain(facts: JobFacts, allocation: Allocation) -> Chain:
    severity: Severity = "warning" if facts.now - allocation.created_at > SLOW_START_S else "notice"
    chain = _chain(facts, "waiting", severity, "It has yet to start", before_start(allocation), allocation.created_at)
    next_steps = steps.why_node(allocation.node, allocation.node_id), steps.status(allocation)
    return chain.changed(allocation_id=allocation.id, job_version=allocation.job_version, next=next_steps)


def slow_start_chains(facts: JobFacts, failing: Collection[str], node_id: str = "") -> list[Chain]:
    """At most one, for the allocations that a runner has been long in starting, with no failure and no lack."""
    slow = [
        each
        for each in facts.allocations
        if each.live
        and each.with_runner
        and each.client_status == "pending"
        and facts.now - each.created_at > SLOW_START_S
        and each.id not in failing
        and node_id in ("", each.node_id)
        and not any(task.started_at or task.needs for task in each.state.tasks.values())
    ]
    if not slow:
        return []
    summary = f"{counted(len(slow), 'allocation')} {'has' if len(slow) == 1 else 'have'} yet to start {on_nodes(slow)}"
    return [pending_chain(facts, slow[0]).changed(summary=summary, allocations=len(slow))]


def waiting_chains(facts: JobFacts) -> list[Chain]:
    """One for each task that lacks a key, a secret or a right."""
    found: dict[tuple[str, str, bool], list[tuple[Allocation, Need]]] = {}
    for allocation in facts.allocations:
        for task, state in allocation.state.tasks.items() if allocation.live else ():
            if state.needs:
                key = allocation.group, task, state.state == "running"
                found.setdefault(key, []).append((allocation, state.needs[0]))
    chains = []
    for (group, task, running), lacking in found.items():
        allocation, need = lacking[0]
        doing = "runs with what it last had" if running else "waits to start"
        summary = f'Task "{task}" {doing} {on_nodes(each for each, _ in lacking)}'
        severity = "warning" if running else _severity(facts)
        chain = _chain(facts, "waiting", severity, summary, str(need), allocation.state.modified_at)
        where = {"allocation_id": allocation.id, "node": allocation.node, "node_id": allocation.node_id}
        chains.append(chain.changed(group=group, task=task, allocations=len(lacking), **where))
    return chains
