"""What a node has in place of the devices that a group asks for, and the devices that it would need."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from serai.constraints.units import incomparable, quantity_of
from serai.model.device import HEALTHY, NodeDevice, devices_in, key_of
from serai.model.node import Node
from serai.model.wording import listed
from serai.scheduling.feasibility.devices import Condition, DeviceCheck, WantedDevice, resolve

_MAX_IMAGINED = 64


def devices_seen(check: DeviceCheck, node: Node) -> str:
    """The fact that fails the check, to follow the word "has"."""
    devices = devices_in(node.attributes)
    if not devices:
        return "no devices"
    block, *others = check.blocks
    named = [each for each in devices if block.names(each)]
    if others or not named:
        return _counted_by_name(devices)
    suitable = [each for each in named if block.accepts(each)]
    if not suitable:
        return listed(sorted({_value_seen(each, device) for device in named for each in unmet(block, device)}))
    working = [each for each in suitable if not each.failed]
    failed = [f"{each.id} {each.health or 'failed'}" for each in suitable if each.failed]
    return listed([_counted_by_name(working) or "none that works", *failed], most=3)


def unmet(block: WantedDevice, device: NodeDevice) -> list[Condition]:
    return [each for each in block.constraints if not each.holds_for(device)]


def constraints_in_the_way(check: DeviceCheck, node: Node) -> list[Condition]:
    """The first block's constraints that the node's nearest working instance fails."""
    block = check.blocks[0]
    named = (each for each in devices_in(node.attributes) if block.names(each) and not each.failed)
    return min((unmet(block, each) for each in named), key=len, default=[])


def _counted_by_name(devices: Iterable[NodeDevice]) -> str:
    counts = Counter(each.name + ", failed" * each.failed for each in devices)
    return listed([f"{count} of {name}" for name, count in counts.items()]) if counts else ""


def _value_seen(condition: Condition, device: NodeDevice) -> str:
    target = condition.attribute if condition.attribute.startswith("${") else condition.value
    name, value = target.removeprefix("${").removesuffix("}"), resolve(target, device)
    return f"no {name}" if value is None else f"{name} = {value}"


def device_notes(check: DeviceCheck, node: Node) -> Iterator[str]:
    """What the node's probes said of devices, and why a comparison of units cannot hold."""
    yield from (note.message for note in node.notes if note.about.startswith("device.") or note.probe == "devices")
    pairs = (
        condition.operands(device)
        for block in check.blocks
        for device in filter(block.names, devices_in(node.attributes))
        for condition in unmet(block, device)
    )
    for left, _, right in dict.fromkeys(each for each in pairs if incomparable(*each)):
        yield f'"{left}" cannot be compared with "{right}": both need a unit of one kind, such as MiB and GiB'


def failed_devices(check: DeviceCheck, node: Node) -> list[NodeDevice]:
    """The node's failed instances that the group could use."""
    return [each for each in devices_in(node.attributes) if each.failed and any(b.accepts(each) for b in check.blocks)]


def with_devices(check: DeviceCheck, node: Node) -> Iterator[Node]:
    """Guesses at a node that passes the check: with its failed devices working, then with more devices."""
    yield node.changed(attributes=node.attributes | {each.key: HEALTHY for each in failed_devices(check, node)})
    yield node.changed(attributes=node.attributes | dict(_imagined(check.blocks, len(node.attributes))))


def _imagined(blocks: Sequence[WantedDevice], serial: int) -> Iterator[tuple[str, str]]:
    for index, block in enumerate(blocks):
        parts = block.name.split("/", 2)
        vendor, kind, model = [*parts, ""][:3] if len(parts) > 1 else ("", parts[0], "")
        facts = {"model": model} | dict(map(_fact_that_meets, block.constraints))
        vendor = facts.pop("vendor", vendor or "any")
        for number in range(min(block.number, _MAX_IMAGINED)):
            key = key_of(vendor, kind, f"new-{serial}-{index}-{number}")
            yield key, HEALTHY
            yield from ((f"{key}/{name}", value) for name, value in facts.items())


def _fact_that_meets(condition: Condition) -> tuple[str, str]:
    name = condition.attribute.removeprefix("${device.").removeprefix("attr.").removesuffix("}")
    factor = {">": 2, "<": 0.5}.get(condition.operator)
    if factor and (quantity := quantity_of(condition.value)):
        return name, f"{float(quantity.number) * factor:f} {quantity.unit}"
    return name, condition.value
