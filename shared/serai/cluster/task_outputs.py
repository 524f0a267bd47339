"""The last lines of the tasks that chains are about: from the store if it has them, or else from their runners."""

from collections.abc import Sequence

from serai.model.chain import Chain
from serai.model.node import Node
from serai.model.runner_request import RunnerReply
from serai.model.task_output import TaskOutput
from serai.store.jobs import output
from serai.store.nodes import last_lines, nodes
from serai.store.nodes.last_lines import TaskOnNode
from serai.store.redis.connection import Store


def outputs_of(store: Store, chains: Sequence[Chain]) -> list[TaskOutput | str]:
    """For each chain its task's output, or why there is none."""
    by_id = nodes.load(store, {each.node_id for each in chains})
    known = [_stored(store, each) or _why_unheard(by_id.get(each.node_id), each.node) for each in chains]
    tasks = [TaskOnNode(each.node_id, each.allocation_id, each.task) for each in chains]
    replies = last_lines.ask(store, [task for task, found in zip(tasks, known, strict=True) if not found])
    return [
        found or _output_in(replies.get(task), chain.node)
        for chain, task, found in zip(chains, tasks, known, strict=True)
    ]


def _stored(store: Store, chain: Chain) -> TaskOutput | None:
    stored = output.load(store, chain.namespace, [chain.allocation_id]).get(chain.allocation_id)
    return stored.tasks.get(chain.task) if stored else None


def _why_unheard(node: Node | None, name: str) -> str:
    return "" if node and node.has_runner and node.status != "down" else f"no runner is heard from on {name}"


def _output_in(reply: RunnerReply | None, node: str) -> TaskOutput | str:
    if reply is None:
        return f"the runner of {node} did not answer within {last_lines.WAIT_S:g}s"
    if not reply.understood:
        return f"the runner of {node} is of an earlier release"
    return reply.error or reply.output or TaskOutput()
