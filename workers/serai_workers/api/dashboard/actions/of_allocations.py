"""Restarting and stopping an allocation."""

from serai.model.allocation import Allocation
from serai.model.commands import command_line
from serai.model.problem import SeraiError
from serai.model.wording import listed
from serai_workers.api.backend import Backend
from serai_workers.api.dashboard.actions.offers import lifecycle_rule
from serai_workers.api.dashboard.actions.proposal import ActionRequest, Proposal


def restart(backend: Backend, request: ActionRequest) -> Proposal:
    allocation = _live(backend, request)
    tasks = allocation.state.tasks
    names = [f'"{name}"' for name, task in tasks.items() if task.state != "dead"]
    # A crash loop changes all else about a task while someone reads the confirmation.
    signalled = [event.time for task in tasks.values() for event in task.events if event.type == "Restart Signaled"]

    def carry_out() -> str:
        backend.cluster.restart_allocation(allocation.id)
        return f"{allocation.name} is restarting."

    return Proposal(
        f"Restart {allocation.name}",
        [
            f'It stops {listed(names) or "its tasks"} on node "{allocation.node}", for a new start in the same place.',
            "Its files stay, and it uses up no restart attempt.",
        ],
        command_line("alloc restart", allocation.id, namespace=allocation.namespace),
        lifecycle_rule(allocation.namespace),
        max(signalled, default=0),
        carry_out,
    )


def stop(backend: Backend, request: ActionRequest) -> Proposal:
    allocation = _live(backend, request)
    if allocation.replace:
        raise SeraiError(f"{allocation.name} is already being replaced.")

    def carry_out() -> str:
        backend.cluster.stop_allocation(allocation.id)
        return f"{allocation.name} is being stopped and replaced."

    return Proposal(
        f"Stop {allocation.name}",
        [
            f'It stops the allocation on node "{allocation.node}".',
            "The job keeps its count, so a new allocation is placed, perhaps on the same node.",
        ],
        command_line("alloc stop", allocation.id, namespace=allocation.namespace),
        lifecycle_rule(allocation.namespace),
        None,
        carry_out,
    )


def _live(backend: Backend, request: ActionRequest) -> Allocation:
    allocation = backend.cluster.allocation(request.subject)
    if not allocation.live:
        raise SeraiError(f"{allocation.name} has ended, or has been told to stop.")
    return allocation
