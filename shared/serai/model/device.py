"""A node's devices, which are written in its attributes, and those that an allocation holds.

`device.VENDOR/TYPE/ID` declares an instance and gives its health. `device.VENDOR/TYPE/ID/NAME` gives its `model`,
its `paths`, or any other fact, which a job reads as `${device.attr.NAME}`.
"""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache

from serai.model.record import Value

PREFIX = "device."
HEALTHY = "healthy"
INELIGIBLE = "ineligible"
"""Starts the health of an instance that keeps its task and takes no new one. Any other text is why it has failed."""

_KEY = re.compile(r"device\.([\w.-]+)/([\w.-]+)/(\w[\w.:-]*)(?:/([\w.-]+))?", re.ASCII)


class AssignedDevice(Value):
    """An instance that one task of an allocation holds."""

    task: str
    vendor: str
    type: str
    model: str = ""
    id: str

    @property
    def key(self) -> str:
        """The attribute that declares it, which is also its token in a node's usage."""
        return key_of(self.vendor, self.type, self.id)

    @property
    def name(self) -> str:
        return _name(self.vendor, self.type, self.model)


@dataclass(frozen=True, eq=False, slots=True)
class NodeDevice:
    """One instance of a device on a node."""

    key: str
    vendor: str
    type: str
    id: str
    model: str
    health: str
    paths: tuple[str, ...]
    """Its device files."""
    attributes: Mapping[str, str]

    @property
    def name(self) -> str:
        return _name(self.vendor, self.type, self.model)

    @property
    def healthy(self) -> bool:
        return self.health.lower() == HEALTHY

    @property
    def failed(self) -> bool:
        return has_failed(self.health)


def _name(vendor: str, kind: str, model: str) -> str:
    return f"{vendor}/{kind}/{model}".removesuffix("/")


def key_of(vendor: str, kind: str, instance_id: str) -> str:
    return f"{PREFIX}{vendor}/{kind}/{instance_id}"


def is_device_key(attribute: str) -> bool:
    return _KEY.fullmatch(attribute) is not None


def has_failed(health: str | None) -> bool:
    """Whether an instance with this health can no longer serve its task. None stands for one that is gone."""
    return health is None or not (health.lower() == HEALTHY or health.lower().startswith(INELIGIBLE))


def any_failed(held: Iterable[AssignedDevice], attributes: Mapping[str, str]) -> bool:
    return any(has_failed(attributes.get(device.key)) for device in held)


def devices_in(attributes: Mapping[str, str]) -> tuple[NodeDevice, ...]:
    """The instances that a node's attributes declare, in the order of their keys."""
    found = tuple([item for item in attributes.items() if item[0].startswith(PREFIX)])
    return _parse(found) if found else ()


def stray_keys(attributes: Mapping[str, str]) -> list[str]:
    """The attributes that seem meant for a device and describe none: malformed, or of an undeclared instance."""
    meant = ((key, _KEY.fullmatch(key)) for key in attributes if key.startswith(PREFIX) and "/" in key)
    return [key for key, parts in meant if not parts or key_of(*parts.group(1, 2, 3)) not in attributes]


@lru_cache(maxsize=4096)
def _parse(items: tuple[tuple[str, str], ...]) -> tuple[NodeDevice, ...]:
    instances: dict[tuple[str, ...], dict[str, str]] = {}
    for key, value in sorted(items):
        if parts := _KEY.fullmatch(key):
            instances.setdefault(parts.group(1, 2, 3), {})[parts[4] or ""] = value
    devices = []
    for (vendor, kind, instance_id), facts in instances.items():
        if (health := facts.pop("", None)) is not None:
            model, paths = facts.pop("model", ""), tuple(facts.pop("paths", "").replace(",", " ").split())
            key = key_of(vendor, kind, instance_id)
            devices.append(NodeDevice(key, vendor, kind, instance_id, model, health, paths, facts))
    return tuple(devices)
