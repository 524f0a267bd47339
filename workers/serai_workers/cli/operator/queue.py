"""`serai queue`."""

import click

from serai.client import Client
from serai.model.scheduler_config import RESUME_COMMAND
from serai_workers.cli.display import output
from serai_workers.cli.flags import command, json_switch, switch, with_client


@command
@json_switch
@with_client
def status(client: Client, as_json: bool) -> None:
    queues = client.queues()
    if as_json:
        output.print_json(queues)
        return
    output.table(
        ("Queue", "Workers", "Due", "Oldest", "In Hand", "Timers", "Parked"),
        [
            (q.name, len(q.workers), q.due, output.duration(q.oldest_s), q.leased, q.timers, len(q.parked))
            for q in queues
        ],
    )
    if any(queue.paused for queue in queues):
        output.line(f"Placement is paused: {RESUME_COMMAND} resumes it.")
    if parked := [(queue.name, item, queue.reasons[item]) for queue in queues for item in queue.parked]:
        output.heading("Parked")
        output.table(("Queue", "Item", "Reason"), parked)
        output.line()
        output.line("Once the cause is mended, `serai queue retry` queues them again.")


@command
@click.argument("item", required=False)
@switch("drop-submission", "First refuse the submission that a parked validator item is stuck on.")
@with_client
def retry(client: Client, item: str | None, drop_submission: bool) -> None:
    """Queue the parked ITEM again, or all parked work."""
    retried = client.retry_parked(item, drop_submission=drop_submission)
    for found in retried:
        output.line(f"Queued {found} again")
    if not retried:
        output.line("Nothing is parked.")
