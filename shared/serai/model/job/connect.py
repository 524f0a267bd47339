"""Consul Connect: sidecar proxies and native services."""

from typing import Any

from serai.model.job.credentials import Identity
from serai.model.job.fields import Block, field
from serai.model.job.files import Logs
from serai.model.job.gateway import Gateway
from serai.model.job.resources import Resources
from serai.model.job.storage import VolumeMount

_UINT16 = (0, 65535)


class MeshGateway(Block):
    """How an upstream in another datacenter is reached."""

    mode: str = field("", "`local`, `remote` or `none`.")


class Upstream(Block):
    """A service that the sidecar offers on a local port."""

    destination_name: str = field("", "The service.")
    destination_namespace: str = field("", "Its Consul namespace.")
    destination_peer: str = field("", "Its peered cluster.")
    destination_partition: str = field("", "Its admin partition.")
    destination_type: str = field("", "`service` or `prepared_query`.")
    datacenter: str = field("", "Its Consul datacenter.")
    local_bind_port: int = field(0, "The local port.")
    local_bind_address: str = field("", "The local address; loopback by default.")
    local_bind_socket_path: str = field("", "A Unix socket in place of the port.")
    local_bind_socket_mode: str = field("", "That socket's mode.")
    mesh_gateway: MeshGateway | None = field(None, "The route to another datacenter.")
    config: dict[str, Any] = field(dict, "Passed to Consul as it is.")


class ExposePath(Block):
    """An HTTP path served outside the mesh."""

    path: str = field("", "The path.")
    protocol: str = field("", "`http` or `http2`.")
    local_path_port: int = field(0, "The port that the service answers it on.")
    listener_port: str = field("", "The label of the port that the proxy offers it on.")


class Expose(Block):
    """Paths served outside the mesh."""

    paths: list[ExposePath] = field(list, "The paths.", hcl="path")


class TransparentProxy(Block):
    """Sends all of the group's traffic through its sidecar."""

    uid: str = field("", "The proxy's user ID; 101 by default.", api="UID")
    outbound_port: int = field(0, "The proxy's outbound port; 15001 by default.", bounds=_UINT16)
    exclude_inbound_ports: list[str] = field(list, "Ports or labels that bypass the proxy.")
    exclude_outbound_ports: list[int] = field(list, "Ports that bypass it.", bounds=_UINT16)
    exclude_outbound_cidrs: list[str] = field(list, "Networks that bypass it.", api="ExcludeOutboundCIDRs")
    exclude_uids: list[str] = field(list, "User IDs that bypass it.", api="ExcludeUIDs")
    no_dns: bool = field(False, "Do not use Consul's DNS.", api="NoDNS")


class Proxy(Block):
    """Settings of a sidecar proxy."""

    local_service_address: str = field("", "Where the service listens; loopback by default.")
    local_service_port: int = field(0, "Its port; by default the service's.")
    upstreams: list[Upstream] = field(list, "Services to offer locally.")
    expose: Expose | None = field(None, "Paths served outside the mesh.")
    transparent_proxy: TransparentProxy | None = field(None, "Capture all traffic.")
    config: dict[str, Any] = field(dict, "Passed to Consul as it is.")


class SidecarService(Block):
    """The proxy that Consul registers beside a service."""

    port: str = field("", "The label of the proxy's port; by default one is added.")
    tags: list[str] = field(list, "Its tags; by default the service's.")
    meta: dict[str, str] = field(dict, "Its metadata.")
    proxy: Proxy = field(Proxy, "Its settings.")
    disable_default_tcp_check: bool = field(False, "Leave out Consul's TCP check.", api="DisableDefaultTCPCheck")


class SidecarTask(Block):
    """Changes to the task that is injected for a sidecar or gateway."""

    name: str = field("", "Its name.")
    driver: str = field("", "Its driver; `docker` by default.")
    user: str = field("", "Its user.")
    config: dict[str, Any] = field(dict, "Merged into the default, or replacing it under another driver.")
    env: dict[str, str] = field(dict, "Its environment.")
    meta: dict[str, str] = field(dict, "Its metadata.")
    resources: Resources | None = field(
        None, "An ordinary task's by default; without `sidecar_task`, 250 MHz and 128 MB."
    )
    logs: Logs | None = field(None, "Its logs.", api="LogConfig")
    kill_timeout_ns: int | None = field(None, "The wait between its kill signal and SIGKILL.")
    kill_signal: str = field("", "The signal that stops it.")
    shutdown_delay_ns: int | None = field(None, "The wait before that signal.")
    volume_mounts: list[VolumeMount] = field(list, "Its volumes.", hcl="volume_mount")
    identities: list[Identity] = field(list, "Its workload identities.", hcl="identity")


class Connect(Block):
    """Puts a service in the mesh, in exactly one way."""

    native: bool = field(False, "The task speaks Connect itself.")
    sidecar_service: SidecarService | None = field(None, "A proxy runs beside it.")
    gateway: Gateway | None = field(None, "The service is a gateway.")
    sidecar_task: SidecarTask | None = field(None, "Changes to the proxy's task.")
