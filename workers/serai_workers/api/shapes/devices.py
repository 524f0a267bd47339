"""A node's devices and those of a task, in groups of one vendor, type and model."""

import re
from collections.abc import Iterable
from typing import TypeVar

from serai.constraints.units import quantity_of
from serai.model.device import AssignedDevice, NodeDevice, devices_in
from serai.model.node import Node
from serai_workers.api.shapes.common import Json

D = TypeVar("D", AssignedDevice, NodeDevice)


def offered(node: Node) -> list[Json] | None:
    groups = [
        name | {"Attributes": _shared_attributes(members), "Instances": [_instance(each) for each in members]}
        for name, members in _by_model(devices_in(node.attributes))
    ]
    return groups or None


def assigned(devices: Iterable[AssignedDevice]) -> list[Json] | None:
    return [name | {"DeviceIDs": [each.id for each in members]} for name, members in _by_model(devices)] or None


def _by_model(devices: Iterable[D]) -> list[tuple[Json, list[D]]]:
    groups: dict[str, tuple[Json, list[D]]] = {}
    for each in devices:
        name = {"Vendor": each.vendor, "Type": each.type, "Name": each.model}
        groups.setdefault(each.name, (name, []))[1].append(each)
    return list(groups.values())


def _instance(device: NodeDevice) -> Json:
    description = "" if device.healthy else device.health
    return {"ID": device.id, "Healthy": device.healthy, "HealthDescription": description, "Locality": None}


def _shared_attributes(members: list[NodeDevice]) -> Json:
    facts = members[0].attributes.items()
    return {name: _typed(text) for name, text in facts if all(each.attributes.get(name) == text for each in members)}


def _typed(text: str) -> Json:
    """A decimal number without a unit stays text, since it is more often a version."""
    number, unit = quantity_of(text) or (text, "")
    if re.fullmatch(r"-?(0|[1-9][0-9]{0,17})", number):
        return {"Int": int(number), "Unit": unit}
    if unit:
        return {"Float": float(number), "Unit": unit}
    return {"Bool": text == "true", "Unit": ""} if text in ("true", "false") else {"String": text, "Unit": ""}
