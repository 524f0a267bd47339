"""Starting and ending a node's drain."""

from serai.model.commands import command_line
from serai.model.problem import SeraiError
from serai.security.rules import WRITE_NODES
from serai_workers.api.backend import Backend
from serai_workers.api.dashboard.actions.proposal import ActionRequest, Deadline, Proposal

_AT_THEIR_PACE = "Its allocations move elsewhere, at the pace of each group's migrate block."
# The seconds, the flags of `serai node drain`, and the effect.
DEADLINES: dict[Deadline, tuple[int | None, list[str], str]] = {
    "10m": (600, ["-deadline=10m"], f"{_AT_THEIR_PACE} What is left after 10 minutes is stopped."),
    "1h": (3600, [], f"{_AT_THEIR_PACE} What is left after an hour is stopped."),
    "none": (None, ["-no-deadline"], f"{_AT_THEIR_PACE} It waits for each, however long that takes."),
    "now": (0, ["-force"], "All of its allocations are stopped at once, and placed elsewhere where there is room."),
}


def drain(backend: Backend, request: ActionRequest) -> Proposal:
    node = backend.cluster.node(request.subject)
    if node.drain:
        raise SeraiError(f'Node "{node.name}" is already draining.')
    deadline_s, flags, effect = DEADLINES[request.deadline]
    # The rehearsal that was shown is about these jobs. Their allocations may be replaced meanwhile, and runs may end.
    services = {
        each.job_key for each in backend.cluster.node_allocations(node.id) if each.live and each.job_type == "service"
    }

    def carry_out() -> str:
        backend.client.drain(node.id, deadline_s=deadline_s)
        return f'Node "{node.name}" is draining.'

    return Proposal(
        f"Drain {node.name}",
        [effect, "The node takes no new work, and stays ineligible afterwards."],
        command_line("node drain", node.id, flags=["-enable", *flags]),
        WRITE_NODES,
        sorted(services),
        carry_out,
    )


def end_drain(backend: Backend, request: ActionRequest) -> Proposal:
    node = backend.cluster.node(request.subject)
    if not node.drain:
        raise SeraiError(f'Node "{node.name}" is not draining.')

    def carry_out() -> str:
        backend.client.end_drain(node.id)
        return f'The drain of node "{node.name}" has ended.'

    return Proposal(
        f"End the drain of {node.name}",
        ["No more allocations leave the node, and it takes new work again.", "Those that have moved do not come back."],
        command_line("node drain", node.id, flags=["-disable"]),
        WRITE_NODES,
        node.drain.started_at,
        carry_out,
    )
