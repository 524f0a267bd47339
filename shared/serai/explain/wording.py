"""Conditions and nodes, in words."""

from serai.explain.devices import device_notes, devices_seen
from serai.model.node import Node
from serai.scheduling.feasibility.checks import NodeCheck
from serai.scheduling.feasibility.devices import DeviceCheck
from serai.scheduling.fleet.targets import key_of, reader

UNITS = {"cpu": "MHz", "memory": "MB", "disk": "MB"}
RESOURCE_NAMES = {"cpu": "CPU", "memory": "memory", "disk": "disk"}

_MAX_VALUE_LENGTH = 60


def shown(value: str | None) -> str:
    if value is None:
        return "not set"
    if len(value) > _MAX_VALUE_LENGTH:
        return value[:_MAX_VALUE_LENGTH] + "..."
    return value if value and value == value.strip() else f'"{value}"'


def short(target: str) -> str:
    """A property as `node status` lists it: `consul.grpc` for `${attr.consul.grpc}`."""
    key = key_of(target)
    return target if key is None else key.removeprefix("attr.")


def value_of(key: str, node: Node) -> str | None:
    return reader(f"${{{key}}}")(node)


def untolerated(check: NodeCheck, node: Node) -> list[str]:
    return [key for key in node.taints if f"meta.{key}" not in check.terms]


def seen_on(check: NodeCheck, node: Node) -> str | None:
    """The fact about a node that a check judged."""
    if check.kind == "taint":
        return ", ".join(untolerated(check, node))
    if check.kind == "volume":
        access: str | None = check.extract(node)
        return access
    if isinstance(check, DeviceCheck):
        return devices_seen(check, node)
    if check.kind == "host_network" or not check.subject:
        return None
    return value_of(check.subject, node)


def need_of(check: NodeCheck, node: Node) -> str:
    """What a node lacks, to follow the word "needs"."""
    seen = seen_on(check, node)
    if check.kind == "constraint":
        attribute, operator, value = check.terms
        wanted = f"{short(attribute)} {operator} {short(value)}".strip()
        if len(check.reads) > 1 and key_of(value):
            return f"{wanted} (they are {shown(seen)} and {shown(reader(value)(node))})"
        return f"{wanted} (is {shown(seen)})" if check.subject else wanted
    if check.kind == "pool":
        return f'to be in pool "{check.terms[0]}" (is in {shown(seen)})'
    if check.kind == "datacenter":
        return f"to be in datacenter {' or '.join(check.terms)} (is in {shown(seen)})"
    if check.kind == "taint":
        return f"a constraint on its taint {seen}"
    if isinstance(check, DeviceCheck):
        return f"{check.wanted} (has {seen})"
    return f"{check.wanted} (is {seen})" if check.kind == "volume" and seen else check.wanted


def why_unavailable(node: Node) -> str:
    """Why a node that is not ready, eligible and free of a drain takes no new allocations."""
    return "down" if node.status == "down" else "draining" if node.drain else "ineligible"


def notes_on(check: NodeCheck, node: Node) -> list[str]:
    """What the node's probes said about the fact that a check judged."""
    if isinstance(check, DeviceCheck):
        return list(device_notes(check, node))
    if check.kind in ("volume", "host_network"):
        return [note.message for note in node.notes if f'"{check.subject}"' in note.message]
    if not check.subject.startswith("attr."):
        return []
    name = check.subject.removeprefix("attr.")
    return [note.message for note in node.notes if note.about and name.startswith((note.about, f"unique.{note.about}"))]
