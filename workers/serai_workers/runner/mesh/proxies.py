"""Preparing the tasks that take part in the mesh: sidecars, gateways and Connect-native tasks."""

import re
import socket
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from serai.host.consul import ConsulClient
from serai.model.drivers.kinds import is_container
from serai.model.job import Service
from serai.model.problem import SeraiError
from serai_workers.runner.extensions import AllocationContext, ServiceRegistration, TaskLaunch
from serai_workers.runner.mesh import access, builtin, credentials, envoy, identities, transparent
from serai_workers.runner.mesh.definitions import declared_name, definition, sidecar_id
from serai_workers.runner.mesh.relays import Relays
from serai_workers.runner.mesh.scope import scope_of
from serai_workers.runner.mesh.services import ConsulServices
from serai_workers.runner.mesh.settings import MeshSettings
from serai_workers.runner.task.environment import group_variables, host_and_port

ADMIN_HOST = "127.0.0.2"
FIRST_ADMIN_PORT = 19001
READY_HOST = "127.0.0.1"
FIRST_READY_PORT = 19100


def group_environment(services: Sequence[Service], *, own_network: bool) -> dict[str, str]:
    env: dict[str, str] = {}

    def add(prefix: str, name: str, value: object) -> None:
        env[f"{prefix}_{name}"] = env[f"{prefix}_{re.sub(r'[^A-Za-z0-9_]', '_', name)}"] = str(value)

    for service in services:
        for upstream in service.sidecar.proxy.upstreams if service.sidecar else ():
            if port := upstream.local_bind_port:
                address = upstream.local_bind_address or "127.0.0.1"
                add("NOMAD_UPSTREAM_IP", upstream.destination_name, address)
                add("NOMAD_UPSTREAM_PORT", upstream.destination_name, port)
                add("NOMAD_UPSTREAM_ADDR", upstream.destination_name, host_and_port(address, port))
        if own_network and (service.sidecar or service.gateway):
            admin_address, ready_address = _envoy_addresses(services, service.name)
            add("NOMAD_ENVOY_ADMIN_ADDR", service.name, admin_address)
            add("NOMAD_ENVOY_READY_ADDR", service.name, ready_address)
    return env


class Proxies:
    def __init__(self, consul: ConsulClient, services: ConsulServices, relays: Relays, settings: MeshSettings) -> None:
        self._consul, self._services, self._relays, self._settings = consul, services, relays, settings

    def prepare(self, context: AllocationContext, launch: TaskLaunch) -> TaskLaunch:
        kind, _, service_name = launch.task.kind.partition(":")
        if not kind.startswith("connect-"):
            return launch
        if relay := access.relay_for(self._consul, context):
            self._relays.ensure(context.allocation.id, relay)
        try:
            if kind == "connect-native":
                return self._with_consul_environment(context, launch, launch.task.name, service_name)
            registration = self._registration(context, service_name)
            if access.uses_builtin_proxy(context, launch.task):
                return self._builtin(context, launch, registration)
            return self._envoy(context, launch, registration, service_name)
        except OSError as error:
            raise SeraiError(f"Cannot hand the task its Consul files: {error}") from error

    def _registration(self, context: AllocationContext, service_name: str) -> ServiceRegistration:
        for registration in self._services.registrations(context.allocation.id):
            if registration.service.connect and declared_name(context, registration) == service_name:
                return registration
        raise SeraiError(f'The service "{service_name}" is not registered with Consul')

    def _service_token(self, context: AllocationContext, service_name: str) -> str:
        """The token that the service logged in for, or ""."""
        for registration in self._services.registrations(context.allocation.id):
            if registration.service.connect and declared_name(context, registration) == service_name:
                return self._services.token(context.allocation.id, registration.id) or ""
        return ""

    def _with_consul_environment(
        self, context: AllocationContext, launch: TaskLaunch, scope_task: str, service_name: str
    ) -> TaskLaunch:
        own, notify = launch.task.env, partial(context.event, "Consul")
        brings_token = own.keys() & {"CONSUL_HTTP_TOKEN", "CONSUL_HTTP_TOKEN_FILE"}
        given = credentials.certificate(self._consul, self._settings, notify)
        if not brings_token and (token := self._service_token(context, service_name)):
            # The usual name is that of the task's own token, which it may have too.
            given = given._replace(token=token, token_file="si_token")
        elif not brings_token and not identities.of_task(context.group, launch.task, self._settings):
            given = given._replace(token=credentials.token(self._consul, self._settings, notify))
        env = access.environment(self._consul, context, launch, scope_of(context, scope_task), given)
        # Paths go through the task's own block, where `${...}` is replaced.
        paths = {name: value for name, value in env.items() if value.startswith(access.SECRETS)}
        plain = {name: value for name, value in env.items() if name not in paths}
        return replace(launch, task=launch.task.model_copy(update={"env": paths | own}), env={**launch.env, **plain})

    def _builtin(self, context: AllocationContext, launch: TaskLaunch, registration: ServiceRegistration) -> TaskLaunch:
        level = context.node.effective_meta.get("connect.log_level", "info")
        arguments = builtin.arguments(definition(context, registration), level)
        config = {"command": envoy.consul_program(), "args": arguments}
        task = launch.task.model_copy(update={"driver": "raw_exec", "config": config})
        name = declared_name(context, registration)
        return self._with_consul_environment(context, replace(launch, task=task), registration.service.task, name)

    def _envoy(
        self, context: AllocationContext, launch: TaskLaunch, registration: ServiceRegistration, service_name: str
    ) -> TaskLaunch:
        task, gateway, node = launch.task, registration.service.gateway, context.node
        own_network, agent = bool(context.network.namespace_path), self._consul.get("/v1/agent/self")
        admin_address, ready_address = (
            _envoy_addresses(context.group.services, service_name) if own_network else _free_addresses()
        )
        token = self._service_token(context, service_name)
        token = token or credentials.token(self._consul, self._settings, partial(context.event, "Consul"))
        text = envoy.bootstrap(
            self._consul,
            proxy_id=registration.id if gateway else sidecar_id(registration.id),
            gateway_kind=gateway.kind if gateway else "",
            grpc_address=access.grpc_address(self._consul, context, agent),
            admin_address=admin_address,
            ready_address=ready_address,
            scope=scope_of(context, registration.service.task),
            token=token,
            env=group_variables(context),
        )
        access.put_secret(launch, envoy.BOOTSTRAP_FILE, text.encode())
        version = envoy.version(agent)
        changes = {"config": envoy.with_node_meta(task.config, node, version)}
        env = {
            envoy.VERSION_VARIABLE: version,
            "NOMAD_ENVOY_ADMIN_ADDR": admin_address,
            "NOMAD_ENVOY_READY_ADDR": ready_address,
        }
        if (found := transparent.find(context.group)) and found[0].name == service_name and not task.user:
            # The firewall lets only this user's traffic out unredirected. Envoy's image switches to ENVOY_UID.
            env["ENVOY_UID"] = transparent.proxy_uid(node, found[1])
            if not is_container(task.driver):
                changes["user"] = env["ENVOY_UID"]
        return replace(launch, task=task.model_copy(update=changes), env={**launch.env, **env})


def _envoy_addresses(services: Sequence[Service], service_name: str) -> tuple[str, str]:
    """The addresses of a proxy's admin and readiness listeners, in a group's own network."""
    position = [service.name for service in services if service.sidecar or service.gateway].index(service_name)
    return f"{ADMIN_HOST}:{FIRST_ADMIN_PORT + position}", f"{READY_HOST}:{FIRST_READY_PORT + position}"


def _free_addresses() -> tuple[str, str]:
    with socket.create_server(("127.0.0.1", 0)) as admin, socket.create_server(("127.0.0.1", 0)) as ready:
        return f"127.0.0.1:{admin.getsockname()[1]}", f"127.0.0.1:{ready.getsockname()[1]}"
