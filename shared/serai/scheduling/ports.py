"""Finding a group's ports on a node."""

from collections.abc import Collection, Iterator, Sequence
from itertools import chain, islice
from random import Random

from serai.model.allocation import Port, port_token
from serai.model.node import Node
from serai.scheduling.demand import WantedPort
from serai.scheduling.targets import reader

NO_DYNAMIC_PORT = "network: dynamic port selection failed"

_RANDOM_TRIES = 16


def collision_label(port: WantedPort) -> str:
    return f"network: reserved port collision {port.label}={port.static}"


def network_of(port: WantedPort, node: Node) -> str:
    return port.host_network if port.host_network == "default" else reader(port.host_network)(node) or ""


def _address(node: Node, network: str) -> str:
    return node.address if network == "default" else node.host_networks.get(network, "")


def rival_tokens(node: Node, network: str, number: int) -> list[str]:
    """The claims that rule a port out. Host networks with the same address share their ports."""
    if not node.host_networks:
        return [port_token(network, number)]
    address = _address(node, network)
    return [port_token(name, number) for name in ("default", *node.host_networks) if _address(node, name) == address]


def _free(node: Node, held: frozenset[str], network: str, number: int) -> bool:
    return number not in node.reserved.ports and held.isdisjoint(rival_tokens(node, network, number))


def collides(port: WantedPort, node: Node, held: frozenset[str]) -> bool:
    return port.static > 0 and not port.shared and not _free(node, held, network_of(port, node), port.static)


def _open(
    node: Node, held: frozenset[str], network: str, numbers: Iterator[int], own: Collection[int]
) -> Iterator[int]:
    return (number for number in numbers if number not in own and _free(node, held, network, number))


def lacks_dynamic_ports(ports: Sequence[WantedPort], node: Node, held: frozenset[str]) -> bool:
    span = range(node.min_dynamic_port, node.max_dynamic_port + 1)
    if len(span) >= len(held) + len(node.reserved.ports) + len(ports):
        return False
    static = {port.static for port in ports}
    networks = [network_of(port, node) for port in ports if not port.static]
    addresses = [_address(node, network) for network in networks]
    for network in set(networks):
        wanted = addresses.count(_address(node, network))
        if len(list(islice(_open(node, held, network, iter(span), static), wanted))) < wanted:
            return True
    return False


def port_shortage(ports: Sequence[WantedPort], node: Node, held: frozenset[str]) -> str | None:
    for port in ports:
        if collides(port, node, held):
            return collision_label(port)
    return NO_DYNAMIC_PORT if lacks_dynamic_ports(ports, node, held) else None


def assign_ports(ports: Sequence[WantedPort], node: Node, held: frozenset[str], random: Random) -> tuple[Port, ...]:
    """For a node without a shortage. Dynamic ports are random, so that parallel workers seldom pick the same one."""
    span = range(node.min_dynamic_port, node.max_dynamic_port + 1)
    static = {port.static for port in ports}
    assigned = []
    for port in ports:
        network, number = network_of(port, node), port.static
        if not number:
            guesses = (random.choice(span) for _ in range(_RANDOM_TRIES))
            number = next(_open(node, held, network, chain(guesses, span), static))
            held |= {port_token(network, number)}
        to = number if port.to < 0 else port.to
        address = _address(node, network)
        assigned.append(
            Port(label=port.label, value=number, to=to, host_network=network, address=address, shared=port.shared)
        )
    return tuple(assigned)
