"""A container's network: its mode, ports, host name, and what it sees as /etc/hosts and /etc/resolv.conf."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from serai.model.drivers.docker import ContainerOptions
from serai.model.interpolation import interpolate
from serai.model.job import Dns
from serai_workers.runner.drivers.docker.mounts import non_empty
from serai_workers.runner.drivers.docker.pins import run_key
from serai_workers.runner.drivers.protocol import Run, TaskConfig
from serai_workers.runner.errors import RefusedError
from serai_workers.runner.extensions import AllocationContext
from serai_workers.runner.network import resolver
from serai_workers.runner.network.ports import find_port, inner_port
from serai_workers.runner.task.environment import group_values

_SHORT_ID = 12


def files_folder(run: Run) -> Path:
    """Where the run's own hosts and resolv.conf are: in the engine's sight, and out of every task's."""
    return run.folders.root.parents[1] / "containers" / run_key(run)


@dataclass(frozen=True)
class Network:
    options: ContainerOptions
    task_config: TaskConfig

    @property
    def _context(self) -> AllocationContext:
        return self.task_config.context

    @property
    def joins_group(self) -> bool:
        return bool(self._context.network.namespace_path) and not self.options.docker.network_mode

    @property
    def mode(self) -> str:
        """As the engine names it. Empty for its default, and for the group's namespace, which the driver enters."""
        return "" if self.joins_group else self.options.docker.network_mode or self.options.fallback_network

    @property
    def _is_borrowed(self) -> bool:
        """Whether something else owns the network, so that the engine takes no settings for it."""
        return self.joins_group or self.mode.startswith(("container:", "task:", "ns:"))

    @property
    def hostname(self) -> str:
        """The containers of a group's network share one name, unless they set their own."""
        shared = self._context.network.hostname or self._context.allocation.id.replace("-", "")[:_SHORT_ID]
        return self.options.docker.hostname or (shared if self.joins_group else "")

    def fields(self) -> dict[str, Any]:
        """Those of the request that creates the container, beside its `HostConfig`."""
        config = self.options.docker
        own = {
            "network_aliases": config.network_aliases,
            "ipv4_address": config.ipv4_address,
            "ipv6_address": config.ipv6_address,
            "mac_address": config.mac_address,
        }
        if self._is_borrowed and (asked := list(non_empty(own))):
            raise RefusedError(f'"{self.options.name(asked[0])}" needs a network that the container does not share')
        addresses = non_empty({"IPv4Address": config.ipv4_address, "IPv6Address": config.ipv6_address})
        endpoint = non_empty({"Aliases": config.network_aliases, "IPAMConfig": addresses})
        return {
            "Hostname": "" if self.joins_group else self.hostname,
            "MacAddress": config.mac_address,
            "ExposedPorts": {port: {} for port in self._port_bindings()},
            "NetworkingConfig": endpoint and {"EndpointsConfig": {self.mode or "bridge": endpoint}},
        }

    def host_fields(self) -> dict[str, Any]:
        dns = Dns() if self._needs_resolv_conf() else self._dns()
        return {
            "NetworkMode": self.mode,
            "PortBindings": self._port_bindings(),
            "Dns": dns.servers,
            "DnsSearch": dns.searches,
            "DnsOptions": dns.options,
            "ExtraHosts": () if self._is_borrowed else self.options.docker.extra_hosts,
        }

    def write_files(self, run: Run, host_root: Path) -> dict[str, tuple[str, str]]:
        """Writes the files that the engine would get wrong or refuse to make. Returns each target's source and mode."""
        config, group, texts, files = self.options.docker, self._context.network, {}, {}
        if self.joins_group or (self._is_borrowed and config.extra_hosts):
            node, pairs = self._context.node.address, (text.split(":", 1) for text in config.extra_hosts)
            extra = (f"{node if ip == 'host-gateway' else ip} {name}\n" for name, ip in pairs)
            texts["hosts"] = resolver.hosts(group.address, self.hostname or "localhost") + "".join(extra)
        if self.joins_group and group.resolv_conf and self._own_dns() == Dns():
            # The network keeps this one up to date.
            files["/etc/resolv.conf"] = (group.resolv_conf, "ro")
        elif self._needs_resolv_conf():
            texts["resolv.conf"] = resolver.resolv_conf(self._whole_dns(host_root))
        for name, text in texts.items():
            (folder := files_folder(run)).mkdir(0o700, parents=True, exist_ok=True)
            (folder / name).write_text(text)
            (folder / name).chmod(0o644)
            files[f"/etc/{name}"] = (str(folder / name), "ro" if config.readonly_rootfs else "rw")
        return files

    def _own_dns(self) -> Dns:
        config = self.options.docker
        return Dns(servers=[*config.dns_servers], searches=[*config.dns_search_domains], options=[*config.dns_options])

    def _dns(self) -> Dns:
        """What the job asks for. As in Nomad, the group's `dns` block wins over the task's options."""
        network = self._context.group.network
        of_group = interpolate(network.dns, group_values(self._context)) if network and network.dns else None
        return resolver.merged(of_group, self._own_dns())

    def _needs_resolv_conf(self) -> bool:
        engine_refuses = self._is_borrowed or self.mode == "none"
        return not self.options.host_dns or (engine_refuses and self._dns() != Dns())

    def _whole_dns(self, host_root: Path) -> Dns:
        if not self.options.host_dns:
            return self._dns()
        if self.joins_group and (path := self._context.network.resolv_conf):
            return resolver.merged(self._dns(), resolver.parse(Path(path).read_text()))
        return resolver.merged(self._dns(), resolver.of_host(host_root, from_namespace=True))

    def _port_bindings(self) -> dict[str, list[dict[str, str]]]:
        config, context = self.options.docker, self._context
        task_level = [port.label for network in self.task_config.task.resources.networks for port in network.ports]
        bindings: dict[str, list[dict[str, str]]] = {}
        for label in dict.fromkeys((*config.ports, *config.port_map, *task_level)):
            if not (port := find_port(context.allocation.claim.ports, label)):
                raise RefusedError(f'the port "{label}" is not in the group\'s network block')
            inside = config.port_map.get(label) or inner_port(port)
            outside = {"HostIp": port.address or context.node.address, "HostPort": str(port.value)}
            for protocol in ("tcp", "udp"):
                bindings.setdefault(f"{inside}/{protocol}", []).append(outside)
        return {} if self.joins_group or self.mode in ("host", "none") else bindings
