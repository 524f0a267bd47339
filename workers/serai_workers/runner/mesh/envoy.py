"""Envoy's bootstrap file and image."""

import json
import os
import re
import shutil
from collections.abc import Mapping
from typing import Any

from serai.host.child import ChildError, run_child
from serai.host.consul import ConsulClient
from serai.model.node import Node
from serai.model.problem import SeraiError
from serai_workers.runner.mesh.definitions import Json
from serai_workers.runner.mesh.scope import Scope

BOOTSTRAP_FILE = "envoy_bootstrap.json"
VERSION_VARIABLE = "NOMAD_envoy_version"
LEGACY_VERSION = "1.11.2"
"""For agents too old to list the versions that they work with."""

_IMAGE = f"envoyproxy/envoy:v${{{VERSION_VARIABLE}}}"
_META_DEFAULTS = {"sidecar_image": _IMAGE, "gateway_image": _IMAGE, "log_level": "info", "proxy_concurrency": "1"}
_META_REFERENCE = re.compile(r"\$\{meta\.connect\.(" + "|".join(_META_DEFAULTS) + r")\}")
_TIMEOUT_S = 30
_AGENT_VARIABLES = re.compile(
    r"PATH|CONSUL_(HTTP_(AUTH|SSL|SSL_VERIFY)|(GRPC_)?CA(CERT|PATH)|CLIENT_(CERT|KEY)|TLS_SERVER_NAME|NAMESPACE|PARTITION)"
)


def consul_program() -> str:
    if program := shutil.which("consul"):
        return program
    raise SeraiError("A Connect proxy needs the consul program on the runner's PATH")


def version(agent: Json) -> str:
    """The newest Envoy that the agent supports, by its own description."""
    supported = ((agent.get("xDS") or {}).get("SupportedProxies") or {}).get("envoy")
    return str(supported[0]) if supported else LEGACY_VERSION


def with_node_meta(value: Any, node: Node, envoy_version: str) -> Any:
    """A task's config, with each `${meta.connect.*}` replaced by the node's value or else the default."""
    if isinstance(value, Mapping):
        return {key: with_node_meta(item, node, envoy_version) for key, item in value.items()}
    if isinstance(value, list):
        return [with_node_meta(item, node, envoy_version) for item in value]
    if not isinstance(value, str):
        return value
    meta = node.effective_meta
    chosen = _META_REFERENCE.sub(lambda found: meta.get(f"connect.{found[1]}") or _META_DEFAULTS[found[1]], value)
    return chosen.replace(f"${{{VERSION_VARIABLE}}}", envoy_version)


def bootstrap(
    consul: ConsulClient,
    *,
    proxy_id: str,
    gateway_kind: str,
    grpc_address: str,
    admin_address: str,
    ready_address: str,
    scope: Scope,
    token: str,
    env: Mapping[str, str],
) -> str:
    """Returns the bootstrap file, from `consul connect envoy`: it depends on the agent's version and settings."""
    # Older commands cannot read an address that begins with http://.
    argv = [consul_program(), "connect", "envoy", "-bootstrap", f"-grpc-addr={grpc_address.removeprefix('http://')}"]
    argv += [f"-admin-bind={admin_address}", f"-proxy-id={proxy_id}"]
    # Left to itself, every ingress gateway would answer /ready on one port, which may also be a privileged one.
    argv += [f"-gateway={gateway_kind}", f"-address={ready_address}"] if gateway_kind else []
    argv += [f"-{name}={value}" for name, value in scope.model_dump().items() if value]
    # A job's settings may read variables, so the command gets the task's, and few of the runner's.
    own = {name: value for name, value in os.environ.items() if _AGENT_VARIABLES.fullmatch(name)}
    own |= {"CONSUL_HTTP_ADDR": consul.address, "CONSUL_HTTP_TOKEN": token}
    try:
        finished = run_child(argv, timeout_s=_TIMEOUT_S, env={**env, **own})
    except ChildError as error:
        raise SeraiError(f"`consul connect envoy` {error}") from error
    if finished.code:
        output = " ".join((finished.stderr or finished.stdout).split())
        raise SeraiError(f"Cannot bootstrap Envoy: {(output.replace(token, '<token>') if token else output)[:500]}")
    return finished.stdout if grpc_address.startswith(("https://", "unix://")) else _without_tls(finished.stdout)


def _without_tls(text: str) -> str:
    """The bootstrap file, with no TLS towards the agent. Before 1.14.1, the command adds it if the HTTP API has it."""
    try:
        parsed = json.loads(text)
        for cluster in parsed["static_resources"]["clusters"]:
            if cluster["name"] == "local_agent":
                for key in ("tls_context", "transport_socket"):
                    cluster.pop(key, None)
    except (ValueError, LookupError, TypeError):
        # A proxy may have a bootstrap template of its own, in any form.
        return text
    return json.dumps(parsed, indent=2)
