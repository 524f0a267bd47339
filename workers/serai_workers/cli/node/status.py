"""`serai node status` and `serai node history`."""

from collections.abc import Mapping, Sequence

from serai.client import Client
from serai.events.catalogue import EventType
from serai.events.node_changes import drain_text
from serai.model import figures
from serai.model.allocation import Allocation
from serai.model.device import devices_in
from serai.model.event import Event
from serai.model.node import Node
from serai.model.problem import SeraiError
from serai.model.wording import listed
from serai_workers.cli.display import output
from serai_workers.cli.display.allocation_table import show_allocations
from serai_workers.cli.filtering import filter_option, passing
from serai_workers.cli.flags import command, json_switch, option, switch, verbose_switch, with_client
from serai_workers.cli.node.lookup import node_argument, node_name_or_id

RECENT_EVENTS = 10


@command
@node_argument
@verbose_switch
@switch("short", "Show only the node's summary and allocations.")
@switch("quiet", "List only IDs.")
@switch("allocs", "Add each node's count of allocations to the list.")
@switch("os", "Add each node's operating system to the list.", "with_os")
@filter_option
@json_switch
@with_client
def status(
    client: Client,
    node: str | None,
    this_machine: bool,
    data_dir: str | None,
    verbose: bool,
    short: bool,
    quiet: bool,
    allocs: bool,
    with_os: bool,
    expression: str,
    as_json: bool,
) -> None:
    """List the nodes, or show the one with that name or ID. -verbose adds its attributes and meta."""
    if node or this_machine:
        if expression:
            raise SeraiError("-filter chooses among all nodes, so it cannot go with a node's name or -self.")
        found = client.node(node_name_or_id(node, this_machine, data_dir))
        if as_json:
            output.print_json(found)
        else:
            _show(client, found, verbose, short)
        return
    nodes = passing(expression, client.nodes())
    if as_json:
        output.print_json(nodes)
    elif quiet:
        for each in nodes:
            output.line(each.id)
    elif nodes:
        _list(client, nodes, verbose, allocs, with_os)
    else:
        output.line("No nodes match the filter" if expression else "No nodes registered")


@command
@node_argument
@option("key", default="", metavar="PREFIX", help="Only changes of the keys that start with this.")
@json_switch
@with_client
def history(
    client: Client, node: str | None, this_machine: bool, data_dir: str | None, key: str, as_json: bool
) -> None:
    """Show how a node's attributes, capacity and status changed, oldest first."""
    prefix = key.removeprefix("attr.")
    events = [
        event
        for event in client.node_history(node_name_or_id(node, this_machine, data_dir))
        if event.key.startswith(prefix)
    ]
    if as_json:
        output.print_json(events)
    elif events:
        _show_changes(events)
    else:
        output.line("No changes recorded")


def _list(client: Client, nodes: Sequence[Node], verbose: bool, allocs: bool, with_os: bool) -> None:
    rows = []
    for node in nodes:
        row: dict[str, object] = {
            "ID": output.short(node.id, verbose),
            "Node Pool": node.node_pool,
            "DC": node.datacenter,
            "Name": node.name,
            "Class": node.node_class,
        }
        if with_os:
            row["OS"] = node.attributes.get("os.name")
        if verbose:
            row |= {"Address": node.address, "Version": node.attributes.get("serai.version")}
        row |= {"Drain": node.drain is not None, "Eligibility": _eligibility(node), "Status": node.status}
        if allocs:
            row["Running Allocs"] = sum(allocation.live for allocation in client.node_allocations(node.id))
        rows.append(row)
    output.table(list(rows[0]), (list(row.values()) for row in rows))
    if faulty := [f"{node.name} ({node.fault})" for node in nodes if node.fault and node.status == "ready"]:
        output.line(f"Ready, but taking no work: {listed(faulty, most=5)}. See `serai doctor`.", err=True)


def _fault_text(node: Node) -> str:
    if (trouble := node.runner_trouble) is None:
        return node.fault
    detail = f": {trouble.reason}" if trouble.reason else ", and its allocations are given up" * node.lost
    return f"{node.fault} (since {output.ago(trouble.since)}){detail}"


def _show(client: Client, node: Node, verbose: bool, short: bool) -> None:
    allocations = sorted(client.node_allocations(node.id), key=lambda each: -each.created_at)
    drivers = (key.removeprefix("driver.") for key, value in node.attributes.items() if _is_driver(key, value))
    output.fields(
        [
            ("ID", node.id),
            ("Name", node.name),
            ("Node Pool", node.node_pool),
            ("Class", node.node_class),
            ("DC", node.datacenter),
            ("Drain", drain_text(node)),
            ("Eligibility", _eligibility(node)),
            ("Status", node.status),
            ("Address", node.address),
            ("Runner", node.has_runner),
            *([("Takes No Work", _fault_text(node))] if node.fault else []),
            ("Driver Status", ",".join(sorted(drivers))),
            *([("Taints", ",".join(node.taints))] if node.taints else []),
        ]
    )
    if not short:
        _show_details(client, node, [allocation for allocation in allocations if allocation.live], verbose)
    show_allocations(allocations, verbose, lambda each: {"Job ID": each.job_id})
    if verbose and not short:
        _show_pairs("Attributes", node.attributes)
        _show_pairs("Meta", node.effective_meta)


def _show_details(client: Client, node: Node, live: Sequence[Allocation], verbose: bool) -> None:
    if node.host_volumes:
        output.heading("Host Volumes")
        volumes = sorted(node.host_volumes.items())
        output.table(["Name", "ReadOnly", "Source"], ((name, each.read_only, each.path) for name, each in volumes))
    if node.host_networks:
        output.heading("Host Networks")
        output.table(["Name", "Address"], sorted(node.host_networks.items()))
    _show_devices(node, live)
    if node.notes:
        output.heading("Probe Notes")
        rows = ((note.probe, "failed" if note.failed else "notice", note.message) for note in node.notes)
        output.table(["Probe", "State", "Message"], rows)
    # As in Nomad, attributes are no node events: `-verbose | grep NAME` must show only what holds now.
    events = [event for event in client.node_history(node.id) if event.type != EventType.ATTRIBUTE_CHANGE]
    if events:
        output.heading("Node Events")
        _show_changes(events[::-1][: None if verbose else RECENT_EVENTS])
    claims = [(each.claim.cpu_mhz, each.claim.memory_mb, each.claim.disk_mb) for each in live]
    used = [sum(claim[each] for claim in claims) for each in range(3)]
    shares = figures.allocated(used, node.usable)
    rows_of_use = [[*(share.amounts for share in shares), str(len(live))], [*(share.text for share in shares), " "]]
    output.heading("Allocated Resources")
    output.table(["CPU", "Memory", "Disk", "Alloc Count"], rows_of_use)


def _show_devices(node: Node, live: Sequence[Allocation]) -> None:
    if devices := devices_in(node.attributes):
        holders = {device.key: each.id[:8] for each in live for device in each.claim.devices}
        output.heading("Devices")
        rows = ((f"{each.name}[{each.id}]", each.health, holders.get(each.key)) for each in devices)
        output.table(["Device", "Health", "Allocation"], rows)


def _show_changes(events: Sequence[Event]) -> None:
    header = ["Time", "Type", "Key", "Old", "New", *["By"] * any(event.actor for event in events)]
    rows = ((output.timestamp(each.time), each.type, each.key, each.old, each.new, each.actor) for each in events)
    output.table(header, (row[: len(header)] for row in rows))


def _show_pairs(title: str, values: Mapping[str, str]) -> None:
    if values:
        output.heading(title)
        output.fields(sorted(values.items()))


def _is_driver(key: str, value: str) -> bool:
    return key.startswith("driver.") and key.count(".") == 1 and value.lower() in ("1", "true")


def _eligibility(node: Node) -> str:
    return "eligible" if node.eligible else "ineligible"
