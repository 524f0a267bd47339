"""`serai events`."""

import json
from collections import deque

import click

from serai.client import Client
from serai.model.event import Event
from serai_workers.cli import output
from serai_workers.cli.flags import command, option, switch, with_client

DEFAULT_TAIL = 50


@command
@click.option("-f", "-follow", "--follow", is_flag=True, help="Go on to print events as they happen.")
@option("n", "tail", type=click.IntRange(0), help=f"How many past events to print.  [default: {DEFAULT_TAIL}]")
@option("since", type=click.IntRange(0), metavar="INDEX", help="Print every kept event after this index.")
@option("type", "types", multiple=True, metavar="PREFIX", help="Only types that start with this; may be repeated.")
@option("job", metavar="JOB", help="Only this job's events.")
@option("node", metavar="NODE", help="Only the events of the node with this name or ID.")
@switch("json", "Print one JSON object a line.", "as_json")
@with_client
def events(
    client: Client,
    follow: bool,
    tail: int | None,
    since: int | None,
    types: tuple[str, ...],
    job: str | None,
    node: str | None,
    as_json: bool,
) -> None:
    def wanted(event: Event) -> bool:
        return event.type == "events-missed" or (
            event.type.startswith(types or "")
            and (not job or (event.job_id == job and client.namespace in ("*", event.namespace)))
            and (not node or event.node == node or event.node_id.startswith(node))
        )

    def show(event: Event) -> None:
        if as_json:
            click.echo(json.dumps(event.model_dump()))
        else:
            output.line(f"{output.timestamp(event.time)}  {event.index:>6}  {event.type:<22}  {event.describe()}")

    past: deque[Event] = deque(maxlen=DEFAULT_TAIL if tail is None and since is None else tail)
    index = since or 0
    for event in client.events(index, follow=False):
        index = event.index
        if wanted(event):
            past.append(event)
    for event in past:
        show(event)
    for event in filter(wanted, client.events(index) if follow else ()):
        show(event)
