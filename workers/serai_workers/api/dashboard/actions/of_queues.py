"""Retrying parked work."""

from serai.model.commands import command_line
from serai.model.problem import NotFoundError
from serai.security.rules import WRITE_OPERATOR
from serai_workers.api.backend import Backend
from serai_workers.api.dashboard.actions.proposal import ActionRequest, Proposal


def retry(backend: Backend, request: ActionRequest) -> Proposal:
    item = request.subject
    queues = [queue for queue in backend.cluster.queues() if item in queue.parked]
    if not queues:
        raise NotFoundError(f'Nothing named "{item}" is parked.')

    def carry_out() -> str:
        backend.cluster.retry_parked(item)
        return f"{item} is queued again."

    return Proposal(
        f"Retry {item}",
        [
            *(f"The {each.name} queue takes it again. It was parked for: {each.reasons.get(item)}" for each in queues),
            "Unless the cause is mended, it fails five times more and is parked again.",
        ],
        command_line("queue retry", item),
        WRITE_OPERATOR,
        None,
        carry_out,
    )
