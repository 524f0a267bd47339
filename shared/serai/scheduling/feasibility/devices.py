"""Which of a node's devices suit a `device` block, and which instances a group's blocks get."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import islice, product
from typing import NamedTuple

from serai.constraints.units import holds_with_units
from serai.model.device import AssignedDevice, NodeDevice, devices_in
from serai.model.job import Device, TaskGroup
from serai.model.node import Node
from serai.scheduling.feasibility.checks import NodeCheck

DEVICES_LABEL = "devices"

# A block takes all its instances from one model. On one node, this many choices of a model for each block are tried.
MAX_CHOICES_TRIED = 256

_IDS = "${device.ids}"
_FIELDS = {"${device.vendor}": "vendor", "${device.type}": "type", "${device.model}": "model", _IDS: "id"}
_ATTRIBUTE = "${device.attr."


class Condition(NamedTuple):
    """A constraint or an affinity of a `device` block."""

    attribute: str
    operator: str
    value: str
    weight: int = 0

    def operands(self, device: NodeDevice) -> tuple[str | None, str, str | None]:
        # Each instance is judged alone, so a list of IDs is met by any instance on it.
        listed = _IDS in (self.attribute, self.value) and self.operator.startswith("set_contains")
        operator = "set_contains_any" if listed else self.operator
        return resolve(self.attribute, device), operator, resolve(self.value, device)

    def holds_for(self, device: NodeDevice) -> bool:
        return holds_with_units(*self.operands(device))


class WantedDevice(NamedTuple):
    """One `device` block."""

    task: str
    name: str
    number: int
    constraints: tuple[Condition, ...]
    affinities: tuple[Condition, ...]

    def names(self, device: NodeDevice) -> bool:
        """Whether its name, which is a type, `vendor/type` or `vendor/type/model`, covers the device."""
        parts = self.name.split("/", 2)
        own = (device.vendor, device.type, device.model) if len(parts) > 1 else (device.type,)
        return all(part in ("", each) for part, each in zip(parts, own, strict=False))

    def accepts(self, device: NodeDevice) -> bool:
        return self.names(device) and all(each.holds_for(device) for each in self.constraints)

    def weight_of(self, device: NodeDevice) -> int:
        return sum(each.weight for each in self.affinities if each.holds_for(device))

    def __str__(self) -> str:
        what = f'device "{self.name}"' if self.number == 1 else f'{self.number:,} devices "{self.name}"'
        conditions = " and ".join(" ".join(each[:3]).strip() for each in self.constraints)
        return f"{what} with {conditions}" if conditions else what


def resolve(target: str, device: NodeDevice) -> str | None:
    """One side of a condition: literal text, or a fact about the device, which is None where it is not set."""
    if not target.startswith("${"):
        return target
    if target in _FIELDS:
        return getattr(device, _FIELDS[target]) or None
    return device.attributes.get(target[len(_ATTRIBUTE) : -1]) if target.startswith(_ATTRIBUTE) else None


def devices_of(group: TaskGroup) -> tuple[WantedDevice, ...]:
    blocks = [(task.name, block) for task in group.tasks for block in task.resources.devices if block.count]
    return tuple([_wanted(task, block) for task, block in blocks]) if blocks else ()


def _wanted(task: str, block: Device) -> WantedDevice:
    constraints = tuple(Condition(each.attribute, each.operator, each.value) for each in block.constraints)
    affinities = tuple(Condition(each.attribute, each.operator, each.value, each.weight) for each in block.affinities)
    return WantedDevice(task, block.name, block.count, constraints, affinities)


class DeviceCheck(NodeCheck):
    """Checks that a node has working devices for a block, in use or not.

    With several blocks it fails only a node that can serve each by itself, and not all of them at once.
    """

    __slots__ = ("blocks",)

    def __init__(self, blocks: tuple[WantedDevice, ...]) -> None:
        def has_all(node: Node) -> bool:
            working = [each for each in devices_in(node.attributes) if not each.failed]
            if choose(blocks, working) is not None:
                return True
            return len(blocks) > 1 and any(choose([block], working) is None for block in blocks)

        wanted = " and ".join(map(str, blocks)) + " at once" * (len(blocks) > 1)
        super().__init__("device", "missing devices", wanted, has_all, bool)
        self.blocks = blocks


_check = lru_cache(maxsize=1024)(DeviceCheck)


def device_checks(group: TaskGroup) -> list[NodeCheck]:
    """One for each block and, since two may want the same instance, one for all of them."""
    blocks = tuple([each._replace(task="", affinities=()) for each in devices_of(group)])
    return [*(_check((each,)) for each in blocks), _check(blocks)] if blocks else []


def free_devices(node: Node, held: frozenset[str]) -> list[NodeDevice]:
    return [each for each in devices_in(node.attributes) if each.key not in held and each.healthy]


def lacks_devices(blocks: Sequence[WantedDevice], node: Node, held: frozenset[str]) -> bool:
    return choose(blocks, free_devices(node, held)) is None


def assign_devices(blocks: Sequence[WantedDevice], node: Node, held: frozenset[str]) -> tuple[AssignedDevice, ...]:
    """The instances that one copy takes, on a node that lacks none."""
    chosen = choose(blocks, free_devices(node, held))
    assert chosen is not None
    return tuple(
        AssignedDevice(task=block.task, vendor=device.vendor, type=device.type, model=device.model, id=device.id)
        for device, block in chosen.items()
    )


def device_score(blocks: tuple[WantedDevice, ...], node: Node, held: frozenset[str]) -> float:
    """From -1 to 1: the weights that the instances which one copy would get match, as a share of all the weights."""
    return _score(blocks, tuple(free_devices(node, held)))


# Every node is scored for each job, and few have changed since the last one that asked the same.
@lru_cache(maxsize=8192)
def _score(blocks: tuple[WantedDevice, ...], free: tuple[NodeDevice, ...]) -> float:
    chosen = choose(blocks, free) or {}
    total = sum(abs(each.weight) for block in blocks for each in block.affinities) or 1
    return sum(block.weight_of(device) / block.number for device, block in chosen.items()) / total


def choose(blocks: Sequence[WantedDevice], devices: Sequence[NodeDevice]) -> dict[NodeDevice, WantedDevice] | None:
    """The block that each chosen instance goes to, or None if the devices cannot serve all the blocks."""
    if sum(block.number for block in blocks) > len(devices):
        return None
    for candidates in islice(product(*(_by_model(block, devices) for block in blocks)), MAX_CHOICES_TRIED):
        owners: dict[NodeDevice, int] = {}
        slots = (index for index, block in enumerate(blocks) for _ in range(block.number))
        if all(_take_one(index, candidates, owners, set()) for index in slots):
            return {device: blocks[owners[device]] for device in devices if device in owners}
    return None


def _by_model(block: WantedDevice, devices: Iterable[NodeDevice]) -> list[list[NodeDevice]]:
    """The instances that suit the block, for each model that has enough. Those that it prefers come first."""
    weights = {device: block.weight_of(device) for device in devices if block.accepts(device)}
    models: dict[str, list[NodeDevice]] = {}
    for device in sorted(weights, key=lambda each: -weights[each]):
        models.setdefault(device.name, []).append(device)
    enough = [instances for instances in models.values() if len(instances) >= block.number]
    return sorted(enough, key=lambda instances: -sum(weights[each] for each in instances[: block.number]))


def _take_one(
    block: int, candidates: Sequence[Sequence[NodeDevice]], owners: dict[NodeDevice, int], asked: set[int]
) -> bool:
    """Gives the block one more instance, if need be from a block that can take another (bipartite matching)."""
    asked.add(block)
    taken = next((each for each in candidates[block] if each not in owners), None)
    if taken is None:
        others = (each for each in reversed(candidates[block]) if owners[each] not in asked)
        taken = next((each for each in others if _take_one(owners[each], candidates, owners, asked)), None)
    if taken is not None:
        owners[taken] = block
    return taken is not None
