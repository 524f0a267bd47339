"""The state of what was asked about, as the first sentence of an answer."""

from collections.abc import Sequence

from serai.explain.trouble.attention import shows_trouble
from serai.explain.trouble.deployments import progress_text
from serai.explain.trouble.facts import JobFacts
from serai.explain.trouble.placement import waiting_chains
from serai.explain.trouble.wording import in_sentence
from serai.model.allocation import Allocation
from serai.model.chain import Chain
from serai.model.deployment import Deployment
from serai.model.node import Node
from serai.model.wording import counted


def of_job(facts: JobFacts, chains: Sequence[Chain]) -> str:
    running = sum(each.client_status == "running" for each in facts.allocations)
    verdict = "" if shows_trouble(facts.entry) or waiting_chains(facts) else _verdict(chains)
    return f'Job "{facts.entry.job.id}" has {counted(running, "running allocation")}{verdict}'


def of_allocation(allocation: Allocation, chains: Sequence[Chain]) -> str:
    where = f"Allocation {allocation.id[:8]} ({allocation.name} on {allocation.node})"
    return f"{where} is {allocation.client_status}{_verdict(chains)}"


def of_deployment(deployment: Deployment, now: float) -> str:
    lead = f'Deployment {deployment.id[:8]} of job "{deployment.job_id}", version {deployment.job_version}'
    if deployment.status in ("successful", "cancelled"):
        return f"{lead}: {in_sentence(deployment.description)}"
    verb = "has" if deployment.status == "failed" else "is"
    return f"{lead}, {verb} {deployment.status}: {progress_text(deployment, now)}"


def of_node(node: Node, allocations: Sequence[Allocation], chains: Sequence[Chain], hides_some: bool) -> str:
    """`hides_some`: the node has allocations besides these, of which nothing can be said."""
    state = "draining" if node.drain and node.status != "down" else node.status
    held = counted(sum(each.live for each in allocations), "allocation")
    return f"Node {node.name} is {state}, with {held}{' that this token may read' if hides_some else _verdict(chains)}"


def _verdict(chains: Sequence[Chain]) -> str:
    return "" if any(each.severity != "notice" for each in chains) else ", and needs no attention"
