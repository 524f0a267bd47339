"""Finding a group's ports on a node."""

from collections.abc import Collection, Iterator, Sequence
from itertools import chain, islice
from random import Random

from serai.model.allocation import AssignedPort, port_token
from serai.model.node import Node
from serai.scheduling.feasibility.demand import WantedPort
from serai.scheduling.fleet.targets import reader

PORT_COLLISION = "network: reserved port collision"
NO_DYNAMIC_PORT = "network: dynamic port selection failed"

_RANDOM_TRIES = 16


def collision_label(port: WantedPort) -> str:
    return f"{PORT_COLLISION} {port.label}={port.static}"


def network_of(port: WantedPort, node: Node) -> str:
    return port.host_network if port.host_network == "default" else reader(port.host_network)(node) or ""


def networks_of(ports: Sequence[WantedPort], node: Node, held: frozenset[str]) -> list[str]:
    """The entry of the node's host networks for each port.

    A group's ports on one network share an address: the first on which its static ones are free, if any is.
    """
    named = [network_of(port, node) for port in ports]
    if not node.host_networks:
        return named
    chosen = {}
    for name in set(named):
        own = [port for port, network in zip(ports, named, strict=True) if network == name]
        entries = [name, *(entry for entry in node.host_networks if entry.startswith(f"{name}@"))]
        free = (entry for entry in entries if not any(_collides(port, node, held, entry) for port in own))
        chosen[name] = next(free, name)
    return [chosen[name] for name in named]


def _address(node: Node, network: str) -> str:
    return node.address if network == "default" else node.host_networks.get(network, "")


def conflicting_tokens(node: Node, network: str, number: int) -> list[str]:
    """The claims that rule a port out. Host networks with the same address share their ports."""
    if not node.host_networks:
        return [port_token(network, number)]
    address = _address(node, network)
    names = [name for name in ("default", *node.host_networks) if _address(node, name) == address]
    # A further address becomes its network's first when the one before it goes.
    return [port_token(entry, number) for name in names for entry in (name, f"{name}@{address}")]


def _is_free(node: Node, held: frozenset[str], network: str, number: int) -> bool:
    return number not in node.reserved.ports and held.isdisjoint(conflicting_tokens(node, network, number))


def _collides(port: WantedPort, node: Node, held: frozenset[str], network: str) -> bool:
    return port.static > 0 and not port.shared and not _is_free(node, held, network, port.static)


def collides(port: WantedPort, node: Node, held: frozenset[str]) -> bool:
    """Whether it is a static port that is taken on every address of its network."""
    return _collides(port, node, held, *networks_of([port], node, held))


def _free_among(
    node: Node, held: frozenset[str], network: str, numbers: Iterator[int], own: Collection[int]
) -> Iterator[int]:
    return (number for number in numbers if number not in own and _is_free(node, held, network, number))


def lacks_dynamic_ports(ports: Sequence[WantedPort], node: Node, held: frozenset[str]) -> bool:
    span = range(node.min_dynamic_port, node.max_dynamic_port + 1)
    if len(span) >= len(held) + len(node.reserved.ports) + len(ports):
        return False
    static = {port.static for port in ports}
    networks = [network for port, network in zip(ports, networks_of(ports, node, held), strict=True) if not port.static]
    addresses = [_address(node, network) for network in networks]
    for network in set(networks):
        wanted = addresses.count(_address(node, network))
        if len(list(islice(_free_among(node, held, network, iter(span), static), wanted))) < wanted:
            return True
    return False


def port_shortage(ports: Sequence[WantedPort], node: Node, held: frozenset[str]) -> str | None:
    for port, network in zip(ports, networks_of(ports, node, held), strict=True):
        if _collides(port, node, held, network):
            return collision_label(port)
    return NO_DYNAMIC_PORT if lacks_dynamic_ports(ports, node, held) else None


def assign_ports(
    ports: Sequence[WantedPort], node: Node, held: frozenset[str], random: Random
) -> tuple[AssignedPort, ...]:
    """Gives each port a number, on a node that has no shortage.

    Dynamic ports are random, so that parallel workers seldom pick the same one.
    """
    span = range(node.min_dynamic_port, node.max_dynamic_port + 1)
    static = {port.static for port in ports}
    assigned = []
    for port, network in zip(ports, networks_of(ports, node, held), strict=True):
        number = port.static
        if not number:
            guesses = (random.choice(span) for _ in range(_RANDOM_TRIES))
            number = next(_free_among(node, held, network, chain(guesses, span), static))
            held |= {port_token(network, number)}
        to = number if port.to < 0 else port.to
        address = _address(node, network)
        assigned.append(
            AssignedPort(
                label=port.label, value=number, to=to, host_network=network, address=address, shared=port.shared
            )
        )
    return tuple(assigned)
