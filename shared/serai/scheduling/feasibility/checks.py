"""Conditions that a node meets or fails whatever runs on it.

Each takes one fact from the node and judges it. It also says which properties it reads, so that a refused job is
woken by the same code that refused it. A change to anything else that a check looks at counts as AVAILABILITY.
"""

from collections.abc import Callable
from functools import lru_cache, partial
from operator import attrgetter
from typing import Any, Literal

from serai.constraints.operators import holds
from serai.model.commands import command_line
from serai.model.job import builtin_proxy
from serai.model.node import HostVolume, Node
from serai.model.pool import ALL
from serai.model.volume import WRITER, VolumeClaim
from serai.scheduling.fleet.column import Mask
from serai.scheduling.fleet.table import NodeTable
from serai.scheduling.fleet.targets import key_of, keys_of, pair_reader, reader

CheckKind = Literal[
    "pool", "datacenter", "constraint", "driver", "network", "host_network", "volume", "volume_claim", "device",
    "taint", "runner",
]  # fmt: skip

CNI_VERSION = "${attr.plugins.cni.version."
OLDEST_CNI_SPEC = ">= 0.4.0"

_NO_VOLUME = "missing compatible host volumes"
_TRUE = ("1", "t", "T", "true", "True", "TRUE")
_taints = attrgetter("taints")

# A check is its own key in the table's cache of verdicts, so equal questions must give the same object.
_cached = lru_cache(maxsize=4096)


class NodeCheck:
    """One condition: `extract` takes a fact from a node, `accepts` judges it, and `reads` names its properties."""

    __slots__ = ("accepts", "extract", "kind", "label", "reads", "subject", "terms", "wanted")

    def __init__(
        self,
        kind: CheckKind,
        label: str,
        wanted: str,
        extract: Callable[[Node], Any],
        accepts: Callable[[Any], bool],
        reads: frozenset[str] = frozenset(),
        subject: str = "",
        terms: tuple[str, ...] = (),
    ) -> None:
        self.kind = kind
        self.label = label
        """What a placement failure counts a refused node under."""
        self.wanted = wanted
        """The condition in full, for explanations."""
        self.extract = extract
        self.accepts = accepts
        self.reads = reads
        self.subject = subject
        """The property, network or volume that it is about."""
        self.terms = terms
        """What the job asked of the subject; for a constraint, its attribute, operator and value."""

    def passes(self, node: Node) -> bool:
        return self.accepts(self.extract(node))

    def where(self, table: NodeTable) -> Mask:
        return table.column(self.extract).where(self)


def _on_property(
    kind: CheckKind, label: str, wanted: str, key: str, accepts: Callable[[Any], bool], terms: tuple[str, ...] = ()
) -> NodeCheck:
    return NodeCheck(kind, label, wanted, reader(f"${{{key}}}"), accepts, frozenset((key,)), key, terms)


@_cached
def in_pool(pool: str) -> NodeCheck:
    wanted = f'node_pool = "{pool}"'
    return _on_property("pool", wanted, wanted, "node.pool", lambda value: pool in (value, ALL), (pool,))


def _glob(pattern: str, text: str) -> bool:
    """Whether the text matches. `*` is the only wildcard, so the first match of each piece needs no backtracking."""
    first, *others = pattern.split("*")
    if not others:
        return text == pattern
    if not text.startswith(first):
        return False
    position = len(first)
    for piece in others[:-1]:
        position = text.find(piece, position)
        if position < 0:
            return False
        position += len(piece)
    return text.endswith(others[-1], position)


@_cached
def in_datacenters(patterns: tuple[str, ...]) -> NodeCheck:
    def accepts(name: str) -> bool:
        return any(_glob(pattern, name) for pattern in patterns)

    wanted = "datacenters = [" + ", ".join(f'"{pattern}"' for pattern in patterns) + "]"
    return _on_property("datacenter", wanted, wanted, "node.datacenter", accepts, patterns)


@_cached
def matches(attribute: str, operator: str, value: str) -> NodeCheck:
    label = f"{attribute} {operator} {value}"
    left, right = key_of(attribute), key_of(value)
    check = partial(
        NodeCheck,
        "constraint",
        label,
        label.strip(),
        reads=keys_of(attribute, value),
        subject=left or right or "",
        terms=(attribute, operator, value),
    )
    if right is None:
        return check(reader(attribute), lambda seen: holds(seen, operator, value))
    if left is None:
        return check(reader(value), lambda seen: holds(attribute, operator, seen))
    return check(pair_reader(attribute, value), lambda seen: holds(seen[0], operator, seen[1]))


@_cached
def has_cni_plugin(attribute: str, operator: str, value: str) -> NodeCheck:
    """Checks a CNI plugin's version or, for a build that does not know its own, the CNI spec that it speaks."""

    def accepts(seen: tuple[str | None, str | None]) -> bool:
        version, spec = seen
        return holds(spec, "semver", OLDEST_CNI_SPEC) if version == "unknown" else holds(version, operator, value)

    plain, spec = matches(attribute, operator, value), attribute.replace(".version.", ".spec.", 1)
    extract, reads = pair_reader(attribute, spec), keys_of(attribute, spec)
    return NodeCheck("constraint", plain.label, plain.wanted, extract, accepts, reads, plain.subject, plain.terms)


@_cached
def has_driver(name: str) -> NodeCheck:
    wanted = f'driver "{name}"'
    return _on_property("driver", "missing drivers", wanted, f"attr.driver.{name}", _TRUE.__contains__, (name,))


@_cached
def has_driver_or_builtin_proxy(name: str) -> NodeCheck:
    """A node that chooses Consul's built-in proxy runs a plain sidecar without the task's driver."""

    def accepts(seen: tuple[str | None, str | None]) -> bool:
        return seen[0] in _TRUE or seen[1] == builtin_proxy.META_VALUE

    plain, choice = has_driver(name), builtin_proxy.META_KEY
    wanted = f'{plain.wanted}, or {choice} = "{builtin_proxy.META_VALUE}"'
    extract = pair_reader(f"${{{plain.subject}}}", f"${{{choice}}}")
    return NodeCheck(
        "driver", plain.label, wanted, extract, accepts, plain.reads | {choice}, plain.subject, plain.terms
    )


@_cached
def has_cni_network(name: str) -> NodeCheck:
    key = f"attr.plugins.cni.network.{name}"
    return _on_property("network", "missing network", f'CNI network "{name}"', key, lambda seen: seen is not None)


@_cached
def allows_network_mode(kind: str) -> NodeCheck:
    """Only a node whose runner cannot make that kind of network has the attribute."""
    wanted, key = f'a runner that can make "{kind}" networks', f"attr.network.mode.{kind}"
    return _on_property("network", "missing network", wanted, key, lambda seen: seen != "false")


@_cached
def has_host_network(name: str, port: str) -> NodeCheck:
    resolve = reader(name)

    def offered(node: Node) -> bool:
        network = resolve(node)
        return network == "default" or network in node.host_networks

    label = f'missing host network "{name}" for port "{port}"'
    return NodeCheck("host_network", label, label.removeprefix("missing "), offered, bool, keys_of(name), name)


@_cached
def has_host_volume(
    source: str, writable: bool, any_index: bool = False, namespace: str = "default", access_mode: str = ""
) -> NodeCheck:
    """Checks for a host volume. With `any_index`, any of `source[0]`, `source[1]` and so on will do.

    A dynamic one must also be in the namespace and have the access mode. A reader that names no mode takes any.
    """
    mode = access_mode or (WRITER if writable else "")

    def access_to(volume: HostVolume) -> str:
        if volume.id and volume.namespace != namespace:
            return "in another namespace"
        if volume.id and mode and mode not in volume.access_modes:
            return f"for {' or '.join(volume.access_modes)}, not {mode}"
        return "read-only" if volume.read_only else "writable"

    def access(node: Node) -> str | None:
        volumes = node.host_volumes
        names = [name for name in volumes if name.startswith(f"{source}[")] if any_index else volumes.keys() & {source}
        seen = (access_to(volumes[name]) for name in names)
        return max(seen, key=lambda text: (text == "writable", text == "read-only"), default=None)

    def accepts(seen: str | None) -> bool:
        return seen == "writable" or (seen == "read-only" and not writable)

    wanted = f'{"writable " if writable else ""}host volume "{source}"'
    return NodeCheck("volume", _NO_VOLUME, wanted, access, accepts, subject=source, terms=(namespace, mode))


def has_claimed_volume(claim: VolumeClaim) -> NodeCheck:
    """Checks for the very volume that a sticky claim names."""

    def accepts(seen: tuple[str, frozenset[tuple[str, str]]]) -> bool:
        return seen[0] == claim.node_id and (claim.volume_name, claim.volume_id) in seen[1]

    delete = command_line("volume claim delete", claim.id[:8], namespace=claim.namespace)
    wanted = (
        f'the sticky volume "{claim.volume_name}" on {claim.node}, which copy {claim.index} has claimed '
        f"(`{delete}` lets it start on another, without that data)"
    )
    return NodeCheck("volume_claim", f"{_NO_VOLUME} (sticky claim)", wanted, _volumes_offered, accepts)


def _volumes_offered(node: Node) -> tuple[str, frozenset[tuple[str, str]]]:
    offered = frozenset((name, volume.id) for name, volume in node.host_volumes.items())
    return node.id if offered else "", offered


@_cached
def unsupported(label: str, wanted: str) -> NodeCheck:
    """A check that every node fails: for a CSI volume, which no node offers."""
    return NodeCheck("device", label, wanted, reader(""), lambda seen: False)


@_cached
def tolerates(constrained: frozenset[str]) -> NodeCheck:
    """Checks that each of a node's taints is in `constrained`, the properties that the group's constraints read."""

    def accepts(taints: tuple[str, ...]) -> bool:
        return all(f"meta.{key}" in constrained for key in taints)

    wanted = "a constraint on each of the node's taints"
    return NodeCheck("taint", "untolerated taint", wanted, _taints, accepts, terms=tuple(sorted(constrained)))


HAS_RUNNER = NodeCheck(
    "runner", "missing runner", "a runner, as the copy that it replaces had", attrgetter("expects_runner"), bool
)
"""Put only to the nodes for a replacement, so that what runs does not move to where nothing would start it."""
