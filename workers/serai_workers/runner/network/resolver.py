"""The /etc/resolv.conf and /etc/hosts that an allocation's tasks see."""

from contextlib import suppress
from ipaddress import ip_address
from pathlib import Path

from serai.model.job import Dns
from serai.model.problem import SeraiError

_STANDARD_HOSTS = """\
127.0.0.1 localhost
::1 localhost ip6-localhost ip6-loopback
fe00::0 ip6-localnet
ff00::0 ip6-mcastprefix
ff02::1 ip6-allnodes
ff02::2 ip6-allrouters
ff02::3 ip6-allhosts
"""


def parse(text: str) -> Dns:
    dns = Dns()
    for key, *values in filter(None, (line.partition("#")[0].partition(";")[0].split() for line in text.splitlines())):
        if key == "nameserver":
            dns.servers += values[:1]
        elif key in ("search", "domain"):
            dns.searches = values
        elif key == "options":
            dns.options += values
    return dns


def of_host(host_root: Path, *, from_namespace: bool) -> Dns:
    """The machine's resolver. A namespace cannot reach one on loopback, so it gets those behind systemd's stub."""
    dns = _read(host_root / "etc/resolv.conf")
    if from_namespace:
        behind_stub = _read(host_root / "run/systemd/resolve/resolv.conf")
        dns.servers = _routable(dns.servers) or _routable(behind_stub.servers)
    return dns


def merged(*layers: Dns | None) -> Dns:
    """Each setting from the first layer that has it."""
    present = [layer for layer in layers if layer]
    return Dns(
        servers=next((layer.servers for layer in present if layer.servers), []),
        searches=next((layer.searches for layer in present if layer.searches), []),
        options=next((layer.options for layer in present if layer.options), []),
    )


def resolv_conf(dns: Dns) -> str:
    lines = [f"nameserver {_word(server)}" for server in dns.servers]
    for key, values in (("search", dns.searches), ("options", dns.options)):
        if values:
            lines.append(" ".join([key, *map(_word, values)]))
    return "".join(f"{line}\n" for line in lines)


def hosts(address: str, hostname: str) -> str:
    return f"{_STANDARD_HOSTS}{address or '127.0.0.1'} {_word(hostname)}\n"


def _word(text: str) -> str:
    if text.split() != [text] or not text.isprintable():
        raise SeraiError(f"{text!r} in the network block must be one word")
    return text


def _read(path: Path) -> Dns:
    try:
        return parse(path.read_text(encoding="utf-8-sig", errors="replace"))
    except OSError:
        return Dns()


def _routable(servers: list[str]) -> list[str]:
    found = []
    for server in servers:
        with suppress(ValueError):
            if not ip_address(server).is_loopback:
                found.append(server)
    return found
