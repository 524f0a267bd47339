"""Chains for a deployment that is stuck, has failed, or was rolled back."""

from collections.abc import Sequence

from serai.explain.trouble import steps, versions
from serai.explain.trouble.facts import JobFacts
from serai.explain.trouble.placement import before_start, blocked_chain, waiting_chains
from serai.explain.trouble.wording import in_sentence, named
from serai.model.allocation import Allocation
from serai.model.chain import Chain, Link, Severity, Step
from serai.model.deployment import Deployment
from serai.model.figures import duration
from serai.model.wording import capitalized

SLOW_S = 300.0
"""A deployment that has made no progress for this long needs someone, even if nothing is seen to be wrong."""


def progress_text(deployment: Deployment, now: float) -> str:
    groups = deployment.groups.values()
    text = f"{sum(each.healthy for each in groups):,} of {sum(each.desired for each in groups):,} healthy"
    deadlines = [
        each.progress_deadline_at for each in groups if each.progress_deadline_at and each.healthy < each.desired
    ]
    if deployment.status == "running" and deadlines and min(deadlines) > now and not _awaits_operator(deployment):
        outcome = "rolls back" if any(each.auto_revert for each in groups) else "fails"
        text += f"; without progress it {outcome} in {duration(min(deadlines) - now)}"
    return text


def standing(facts: JobFacts) -> list[Deployment]:
    """The deployments that bear on the job now: its current version's, and the one that rolled back to that."""
    job = facts.entry.job
    if job.stop:
        return []
    return [
        each
        for each in facts.deployments
        if (each.job_version == job.version and each.status not in ("successful", "cancelled"))
        or (each.reverted_to is not None and each.job_version == job.version - 1 and _is_revert(facts, each))
    ]


def _is_revert(facts: JobFacts, failed: Deployment) -> bool:
    """Whether the current version is the one that the failure brought back, as far as the records at hand tell."""
    assert failed.reverted_to is not None
    current, stable = facts.version(facts.entry.job.version), facts.version(failed.reverted_to)
    return not (current and stable) or current.job == stable.job


def deployment_chain(facts: JobFacts, deployment: Deployment, behind: Sequence[Chain]) -> Chain | None:
    """`behind` are the chains of its version's tasks, the worst first. The first of them becomes part of this one."""
    if deployment.status == "failed":
        return _failed(facts, deployment, behind[0] if behind else None)
    if not deployment.active:
        return None
    lead = f"Deployment {deployment.id[:8]} of version {deployment.job_version}"
    if behind and (behind[0].severity != "notice" or any(each.unhealthy for each in deployment.groups.values())):
        link = Link(text=f"{lead} is held up by this: {progress_text(deployment, facts.now)}")
        severity: Severity = "warning" if behind[0].severity == "notice" else behind[0].severity
        return behind[0].changed(deployment_id=deployment.id, severity=severity, links=(*behind[0].links, link))
    severity, state, cause, next_steps = _wait(facts, deployment)
    return _bare(deployment).changed(
        severity=severity,
        summary=f"{lead} {state}",
        cause=cause,
        links=(Link(text=f"It has {progress_text(deployment, facts.now)}"), Link(text=capitalized(cause))),
        next=next_steps,
    )


def _bare(deployment: Deployment) -> Chain:
    return Chain(
        kind="deployment",
        severity="notice",
        summary="",
        since=deployment.modified_at,
        namespace=deployment.namespace,
        job_id=deployment.job_id,
        job_version=deployment.job_version,
        deployment_id=deployment.id,
    )


def _awaits_operator(deployment: Deployment) -> bool:
    unpromoted = [each for each in deployment.groups.values() if each.awaits_promotion]
    return deployment.needs_manual_promotion and all(each.canaries_healthy for each in unpromoted)


def _wait(facts: JobFacts, deployment: Deployment) -> tuple[Severity, str, str, tuple[Step, ...]]:
    """What an active deployment waits for, where none of its tasks fails."""

    def step(purpose: str, verb: str) -> Step:
        return steps.on_record(purpose, f"deployment {verb}", deployment.id, deployment.namespace)

    if deployment.status == "paused":
        asked = [each for each in facts.records.logged("deployment-updated") if each.actor]
        actors = [each.actor for each in asked if each.data == {"deployment": deployment.id, "status": "paused"}]
        return (
            "warning",
            "is paused",
            f"{actors[0] if actors else 'an operator'} paused it",
            (step("Go on with it", "resume"),),
        )
    if _awaits_operator(deployment):
        cause = "its canaries are healthy, and auto_promote is off"
        return (
            "warning",
            "waits to be promoted",
            cause,
            (step("Accept the canaries", "promote"), step("Or give it up", "fail")),
        )
    if held := next(iter([*filter(None, [blocked_chain(facts)]), *waiting_chains(facts)]), None):
        return "warning", "is stuck", f"{in_sentence(held.summary)}: {held.cause}", held.next
    own = [each for each in facts.allocations if each.deployment_id == deployment.id and each.live and not each.healthy]
    is_slow = facts.now - deployment.modified_at > SLOW_S
    cause = _what_it_does(own[0]) if own else "its new copies have yet to prove healthy"
    next_steps = (steps.status(own[0]),) if own else (step("Follow it", "status"),)
    return (
        ("warning", "makes no progress", cause, next_steps)
        if is_slow
        else ("notice", "is under way", cause, next_steps)
    )


def _what_it_does(allocation: Allocation) -> str:
    lead = f"it waits for allocation {named(allocation)}"
    if allocation.unknown:
        return f"{lead}, on which no runner reports"
    if allocation.client_status == "running":
        return f"{lead} to stay healthy for its min_healthy_time"
    return f"{lead} to start: {before_start(allocation)}"


def _failed(facts: JobFacts, deployment: Deployment, behind: Chain | None) -> Chain:
    number, back_to = deployment.job_version, deployment.reverted_to
    is_standing = deployment in standing(facts)
    ending = Link(
        text=f"Deployment {deployment.id[:8]}: {in_sentence(deployment.description)}", time=deployment.modified_at
    )
    chain = behind or _bare(deployment).changed(cause=in_sentence(deployment.description))
    if not behind and (change := versions.version_change(facts, number)):
        chain = chain.changed(changes=(change,))
    links = [ending, *([Link(text=behind.summary)] if behind else []), *chain.links]
    if not behind and (
        short := [
            name
            for name, each in deployment.groups.items()
            if each.placed < min(each.desired, each.desired_canaries or 1)
        ]
    ):
        links.append(Link(text=f'No copy of group "{short[0]}" found a node'))
    next_steps = [each for each in chain.next if not each.command.startswith("serai job revert")]
    stable = max((each for each in facts.entry.state.stable_versions if each < number), default=None)
    if back_to is None and is_standing and stable is not None:
        next_steps.insert(0, steps.revert(facts, stable))
    if number:
        purpose = f"See all that version {number} changed"
        next_steps.append(steps.on_job(facts, purpose, "job history", flags=("-p", f"-version={number}")))
    status = steps.on_record("See how far it got", "deployment status", deployment.id, deployment.namespace)
    is_down = behind is not None and behind.severity == "critical" and back_to is None
    return chain.changed(
        kind="deployment-failed" if back_to is None else "rolled-back",
        severity="notice" if not is_standing else "critical" if is_down else "warning",
        summary=f"The deployment of version {number} failed"
        if back_to is None
        else f"Version {number} was rolled back to version {back_to}",
        cause=f'task "{behind.task}": {behind.cause}' if behind and behind.task else chain.cause,
        since=deployment.modified_at,
        deployment_id=deployment.id,
        links=tuple(links),
        next=tuple(next_steps) or (status,),
    )
