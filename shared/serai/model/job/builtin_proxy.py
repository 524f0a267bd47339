"""Which sidecars Consul's built-in proxy can run in place of Envoy, on a node that chooses it."""

from serai.model.job.group import TaskGroup
from serai.model.job.task import Task

CHOICE_KEY = "meta.connect.proxy"
CHOICE = "builtin"

_UNDERSTOOD = {"bind_address", "bind_port", "local_service_address", "local_connect_timeout_ms", "handshake_timeout_ms"}


def can_stand_in(group: TaskGroup, task: Task) -> bool:
    """Whether the task is a sidecar that only carries TCP, and whose program the job leaves to the node."""
    kind, _, name = task.kind.partition(":")
    if kind != "connect-proxy":
        return False
    connect = next((service.connect for service in group.services if service.name == name and service.sidecar), None)
    if connect is None or connect.sidecar_service is None:
        return False
    proxy, custom = connect.sidecar_service.proxy, connect.sidecar_task
    return not (
        (custom and (custom.driver or custom.config))
        or proxy.transparent_proxy
        or (proxy.expose and proxy.expose.paths)
        or proxy.config.keys() - _UNDERSTOOD
        or any(
            upstream.local_bind_socket_path
            or upstream.destination_peer
            or (upstream.mesh_gateway and upstream.mesh_gateway.mode in ("local", "remote"))
            or upstream.config.keys() - {"connect_timeout_ms"}
            for upstream in proxy.upstreams
        )
    )
