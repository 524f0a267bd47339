"""All the chains of a job, and of one of its allocations or deployments."""

from collections.abc import Callable, Sequence
from functools import cache

from serai.explain.trouble import deployments, moves, placement, secrecy, steps
from serai.explain.trouble.facts import JobFacts
from serai.explain.trouble.ranking import worst_first
from serai.explain.trouble.symptoms import STREAK_GAP_S, Symptom
from serai.explain.trouble.tasks import JobSymptoms, task_chain
from serai.model.allocation import Allocation
from serai.model.chain import Chain, Output
from serai.model.deployment import Deployment
from serai.model.task_output import TaskOutput

RECENT_S = 24 * 3600.0
"""How long a job's answer tells of what is over."""
MAX_CHAINS = 10
OUTPUT_LINES = 8
MAX_LINE_LENGTH = 300


def job_chains(facts: JobFacts, node_id: str = "") -> list[Chain]:
    """What is wrong with the job's placed work, or with that on one node, and what happened to it lately."""
    job, standing = JobSymptoms(facts), [] if node_id else deployments.standing(facts)
    versions = {each.job_version for each in standing}
    since = facts.now - (STREAK_GAP_S if facts.brief else RECENT_S)

    def matters(each: Symptom) -> bool:
        current = each.ongoing or each.latest > since or each.allocation.job_version in versions
        return current and node_id in ("", each.allocation.node_id)

    chains = _task_chains(job, matters)
    for deployment in standing:
        behind = [each for each in chains if _is_behind(each, deployment)]
        if chain := deployments.deployment_chain(facts, deployment, behind):
            # What keeps the job from a node or from starting is told by itself, and in full.
            if [each.command for each in chain.next] == [steps.why_job(facts).command]:
                continue
            chains = [
                chain,
                *(
                    each
                    for each in chains
                    if (each.allocation_id, each.task) != (chain.allocation_id, chain.task) or not each.task
                ),
            ]
    if not (standing or facts.brief):
        chains += placement.slow_start_chains(facts, job.failing, node_id)
    recent = [each for each in facts.allocations if each.modified_at > since and not (node_id or facts.brief)]
    stopped = [moves.move_chain(facts, each) for each in moves.stopped_alike(recent)[:MAX_CHAINS]]
    # A chain that has the new version among its changes says more than that copies were replaced by it.
    tells_version = any(change.kind == "version" for each in chains for change in each.changes)
    chains += [each for each in stopped if not (each.kind == "replaced" and tells_version)]
    return _finished(facts, chains)[:MAX_CHAINS]


def allocation_chains(facts: JobFacts, allocation: Allocation) -> list[Chain]:
    """What is or was wrong with it, why it was stopped, and why the one before it ended."""
    previous = [each for each in facts.allocations if each.id == allocation.previous_id]
    job = JobSymptoms(facts)
    chains = _task_chains(job, lambda each: each.allocation.id == allocation.id)
    if not any(each.kind != "restarted" for each in chains):
        chains += _task_chains(
            job, lambda each: each.allocation.id == allocation.previous_id and each.kind != "restarted"
        )
    chains += [moves.move_chain(facts, [each]) for each in (allocation, *previous) if moves.reason_of(each)]
    chains += placement.waiting_chains(JobFacts(facts.entry, facts.now, [allocation]))
    if allocation.unknown:
        chains += filter(None, [placement.unknown_chain(facts)])
    elif (
        allocation.live and allocation.client_status == "pending" and all(each.severity == "notice" for each in chains)
    ):
        chains.append(placement.pending_chain(facts, allocation))
    return _finished(facts, chains)


def deployment_chains(facts: JobFacts, deployment: Deployment) -> list[Chain]:
    behind = _task_chains(JobSymptoms(facts), lambda each: each.allocation.deployment_id == deployment.id)
    chain = deployments.deployment_chain(facts, deployment, [each for each in behind if _is_behind(each, deployment)])
    others = [
        each for each in behind if not chain or (each.allocation_id, each.task) != (chain.allocation_id, chain.task)
    ]
    return _finished(facts, [*filter(None, [chain]), *others])


def _is_behind(chain: Chain, deployment: Deployment) -> bool:
    """Whether the chain may be why the deployment does not get on. A restart that was asked for is not."""
    was_asked = chain.kind == "restarted" and chain.output is None
    return chain.job_version == deployment.job_version and not chain.deployment_id and not was_asked


def _task_chains(job: JobSymptoms, matters: Callable[[Symptom], bool]) -> list[Chain]:
    """The chains that have a symptom which matters, each told by that one; the worst first."""
    chains: list[Chain] = []
    for alike in job.alike():
        if len(chains) < MAX_CHAINS and (own := next(filter(matters, alike), None)):
            chains.append(task_chain(job, [own, *(each for each in alike if each is not own)]))
    return sorted(chains, key=worst_first)


def _finished(facts: JobFacts, chains: Sequence[Chain]) -> list[Chain]:
    """In order, and without the secrets that a runner's message may quote from the job."""
    found, secrets_of = [], cache(facts.secrets)
    for chain in sorted(chains, key=worst_first):
        secrets = secrets_of(chain.job_version)
        links = tuple(each.changed(text=secrecy.without(secrets, each.text)) for each in chain.links)
        found.append(chain.changed(cause=secrecy.without(secrets, chain.cause), links=links))
    return found


def with_output(facts: JobFacts, chain: Chain, written: TaskOutput | str) -> Chain:
    """The chain with its task's last lines, or with the reason why there are none."""
    reading = steps.logs(chain.allocation_id, chain.namespace, chain.task)
    instead = steps.on_record("See all of its events", "alloc status", chain.allocation_id, chain.namespace)
    if isinstance(written, str):
        output = Output(missing=written)
    else:
        secrets = facts.secrets(chain.job_version)
        stdout, stderr = (
            _last_lines(secrecy.without(secrets, each.text), each.cut) for each in (written.stdout, written.stderr)
        )
        output = Output(stdout=stdout, stderr=stderr, missing="" if stdout or stderr else "the task wrote nothing")
        if stdout or stderr:
            instead = reading if stderr else steps.logs(chain.allocation_id, chain.namespace, chain.task, "stdout")
    return chain.changed(output=output, next=tuple(instead if each == reading else each for each in chain.next))


def _last_lines(text: str, cut: bool) -> tuple[str, ...]:
    """Without empty lines and, since every run of a crash loop writes the same, without repeats."""
    lines = [each.rstrip()[:MAX_LINE_LENGTH] for each in text.splitlines() if each.strip()]
    whole = lines[1:] if cut and len(lines) > 1 else lines
    return tuple(list(dict.fromkeys(reversed(whole)))[:OUTPUT_LINES][::-1])
