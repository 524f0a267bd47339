"""The commands with which an answer ends."""

from serai.explain.trouble.facts import JobFacts
from serai.model.allocation import Allocation
from serai.model.chain import Step
from serai.model.commands import command_line
from serai.model.event import Event

LOG_LINES = 100


def on_job(facts: JobFacts, purpose: str, command: str, *arguments: object, flags: tuple[str, ...] = ()) -> Step:
    job = facts.entry.job
    return Step(
        purpose=purpose, command=command_line(command, job.id, *arguments, namespace=job.namespace, flags=flags)
    )


def on_record(purpose: str, command: str, record_id: str, namespace: str = "", flags: tuple[str, ...] = ()) -> Step:
    """For an allocation, a deployment or a node, which it names by its short ID."""
    return Step(purpose=purpose, command=command_line(command, record_id[:8], namespace=namespace, flags=flags))


def why_job(facts: JobFacts, purpose: str = "Follow it to its cause") -> Step:
    return on_job(facts, purpose, "why")


def why_node(node: str, node_id: str) -> Step:
    return on_record(f"See how {node} is", "why", node_id)


def revert(facts: JobFacts, version: int) -> Step:
    return on_job(facts, f"Go back to version {version}, which worked", "job revert", version)


def logs(allocation_id: str, namespace: str, task: str, stream: str = "stderr") -> Step:
    flags = (f"-{stream}", "-n", str(LOG_LINES))
    command = command_line("alloc logs", allocation_id[:8], task, namespace=namespace, flags=flags)
    return Step(purpose="Read more of its output", command=command)


def status(allocation: Allocation) -> Step:
    return on_record("See all of its events", "alloc status", allocation.id, allocation.namespace)


def undo_meta(event: Event) -> Step:
    key, node = event.key.removeprefix("meta."), f"-node-id={event.node_id[:8]}"
    if event.old is None:
        command = command_line("node meta apply", flags=(node, f"-unset={key}"))
    else:
        command = command_line("node meta apply", f"{key}={event.old}", flags=(node,))
    return Step(purpose=f"Put {event.key} back on {event.node}", command=command)
