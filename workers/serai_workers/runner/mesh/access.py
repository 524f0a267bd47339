"""How proxies and Connect-native tasks reach the local Consul agent."""

import io
import os
from pathlib import Path, PurePosixPath
from urllib.parse import urlsplit

from serai.host.consul import ConsulClient
from serai.model.job import Task, builtin_proxy
from serai.model.problem import SeraiError
from serai_workers.runner.extensions import AllocationContext, TaskLaunch
from serai_workers.runner.mesh.credentials import Credentials
from serai_workers.runner.mesh.definitions import Json
from serai_workers.runner.mesh.relays import Relay
from serai_workers.runner.mesh.scope import Scope
from serai_workers.runner.network.ports import inner_port
from serai_workers.runner.state import confined
from serai_workers.runner.task.environment import host_and_port

RELAY_PORTS = {"http": 18500, "grpc": 18502}
"""Below the dynamic and the ephemeral ports, and clear of a Consul agent that the group itself may run."""

SECRETS = "${NOMAD_SECRETS_DIR}"


def uses_builtin_proxy(context: AllocationContext, task: Task) -> bool:
    chosen = context.node.properties().get(builtin_proxy.META_KEY) == builtin_proxy.META_VALUE
    return chosen and builtin_proxy.can_replace_envoy(context.group, task)


def relay_for(consul: ConsulClient, context: AllocationContext) -> Relay | None:
    """The relay that the group needs, if any. Envoy needs only gRPC, so HTTP is relayed only for other tasks."""
    tasks = [task for task in context.group.tasks if task.kind.startswith("connect-")]
    if not tasks or not context.network.namespace_path:
        return None
    routes = {}
    if any(task.kind.startswith("connect-native:") or uses_builtin_proxy(context, task) for task in tasks):
        routes["http"] = _split_address(consul.address)
    if address := _grpc_on_host(consul, context):
        routes["grpc"] = _split_address(address)
    ports = {route: _relay_port(context, route) for route in routes}
    return Relay(namespace_path=context.network.namespace_path, ports=ports, routes=routes)


def grpc_address(consul: ConsulClient, context: AllocationContext, agent: Json) -> str:
    """Where Envoy finds the agent, which describes itself as `agent`. Only an address with https:// takes TLS."""
    if not (address := _grpc_on_host(consul, context)):
        raise SeraiError("Envoy needs Consul's gRPC port, which is off on this node; set ports.grpc on the agent")
    if "://" not in address:
        tls = _serves_tls(agent, _split_address(address)[1])
        address = f"{'https' if (consul.https if tls is None else tls) else 'http'}://{address}"
    if not context.network.namespace_path:
        return address
    return f"{'https' if address.startswith('https://') else 'http'}://127.0.0.1:{_relay_port(context, 'grpc')}"


def _serves_tls(agent: Json, port: int) -> bool | None:
    """Whether that gRPC port of the agent takes TLS, whichever way the runner calls it. None for another port."""
    config = agent.get("DebugConfig") or {}
    if port == config.get("GRPCTLSPort"):
        return True
    if port != config.get("GRPCPort"):
        return None
    if "GRPCTLSPort" in config:
        return False
    # Before Consul 1.14 the one port has TLS where HTTPS is on. In 1.13 it also needs a certificate of its own.
    own = (config.get("TLS") or {}).get("GRPC") or {}
    needs_own = str((agent.get("Config") or {}).get("Version")).startswith("1.13.")
    return bool(config.get("HTTPSAddrs") and (not needs_own or own.get("CertFile") or own.get("UseAutoCert")))


def environment(
    consul: ConsulClient, context: AllocationContext, launch: TaskLaunch, scope: Scope, given: Credentials
) -> dict[str, str]:
    """Consul's own variables for a task that calls its HTTP API. The files that they name are put in its secrets."""
    settings = consul.settings
    env = {"CONSUL_HTTP_ADDR": consul.address.removeprefix("http://").removeprefix("https://")}
    if context.network.namespace_path:
        env["CONSUL_HTTP_ADDR"] = f"127.0.0.1:{_relay_port(context, 'http')}"
    if consul.https:
        env |= {
            "CONSUL_HTTP_SSL": "true",
            "CONSUL_HTTP_SSL_VERIFY": str(settings.http_ssl_verify).lower(),
            "CONSUL_TLS_SERVER_NAME": settings.tls_server_name or _split_address(consul.address)[0],
        }
        authorities = sorted(filter(Path.is_file, settings.capath.iterdir())) if settings.capath else []
        for variable, name, sources in (
            ("CONSUL_CACERT", "consul_ca.pem", [settings.cacert] if settings.cacert else authorities),
            ("CONSUL_CLIENT_CERT", "consul_cert.pem", [given.client_cert] if given.client_cert else []),
            ("CONSUL_CLIENT_KEY", "consul_key.pem", [given.client_key] if given.client_key else []),
        ):
            if sources:
                env[variable] = put_secret(launch, name, b"\n".join(source.read_bytes() for source in sources))
    if given.token:
        env["CONSUL_HTTP_TOKEN"] = given.token
        env["CONSUL_HTTP_TOKEN_FILE"] = put_secret(launch, given.token_file, given.token.encode())
    return env | {f"CONSUL_{name.upper()}": value for name, value in scope.model_dump().items() if value}


def put_secret(launch: TaskLaunch, name: str, content: bytes) -> str:
    """Writes a file in `secrets/`. Any user may read it, as a container's is unknown: the task's folder guards it."""
    confined.write(launch.folder, PurePosixPath("secrets", name), io.BytesIO(content))
    return f"{SECRETS}/{name}"


def _grpc_on_host(consul: ConsulClient, context: AllocationContext) -> str:
    """The agent's gRPC address, or "" if that is off. It has a scheme only if the operator wrote one."""
    if given := os.environ.get("CONSUL_GRPC_ADDR", "").strip():
        return given
    port = context.node.attributes.get("consul.grpc", "")
    if not port.isdecimal() or not int(port):
        return ""
    host, http_port = _split_address(consul.address)
    return host_and_port(host if http_port else "127.0.0.1", int(port))


def _split_address(address: str) -> tuple[str, int]:
    if address.startswith("unix://"):
        return address.removeprefix("unix://"), 0
    try:
        url = urlsplit(address if "://" in address else f"//{address}")
        return url.hostname or "127.0.0.1", url.port or (443 if url.scheme == "https" else 80)
    except ValueError as error:
        raise SeraiError(f"CONSUL_HTTP_ADDR or CONSUL_GRPC_ADDR is not host:port: {error}") from error


def _relay_port(context: AllocationContext, route: str) -> int:
    """The port on which the relay listens for a route, avoiding those that the group declares."""
    taken = {inner_port(port) for port in context.allocation.claim.ports}
    for service in context.group.services:
        taken.add(int(service.port) if service.port.isdecimal() else 0)
        taken.update(one.local_bind_port for one in (service.sidecar.proxy.upstreams if service.sidecar else ()))
    return next(port for port in range(RELAY_PORTS[route], 65536, 10) if port not in taken)
