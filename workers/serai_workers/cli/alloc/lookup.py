"""Finding the allocation that a command is about."""

from serai.client import Client
from serai.model.allocation import Allocation
from serai.model.problem import NotFoundError, SeraiError
from serai_workers.cli.job.lookup import find_job


def find_allocation(client: Client, name: str, *, of_job: bool, group: str = "", task: str = "") -> str:
    """The ID that was given or, for a job, that of its newest allocation. One that is running comes first."""
    if not of_job:
        if group:
            raise SeraiError("-group chooses among a job's allocations, so it needs -job.")
        return name
    job = find_job(client, name).stored.job
    found = [each for each in client.in_namespace(job.namespace).allocations(job.id) if group in ("", each.group)]
    if not found:
        raise NotFoundError(f'The job "{job.id}" has no allocations' + (f' in a group "{group}".' if group else "."))

    def rank(allocation: Allocation) -> tuple[bool, bool, bool, float]:
        running = allocation.client_status == "running"
        return task in allocation.state.tasks, running, running and allocation.live, allocation.created_at

    return max(found, key=rank).id
