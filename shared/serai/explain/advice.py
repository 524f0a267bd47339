"""How an operator changes a fact about a node, and how much work that is."""

import json
from shlex import quote

from serai.explain.fleet import ExplainedFleet
from serai.model.commands import command_line
from serai.model.job import builtin_proxy
from serai.model.node import Node
from serai.model.pool import SYSCTL_PREFIX
from serai.model.volume import MKDIR, WRITER
from serai.scheduling.feasibility.checks import NodeCheck

# A fact that takes this much effort is part of what the machine is. Only another machine would differ.
UNCHANGEABLE = 5.0

_ADVICE = (
    ("attr.consul.grpc", "set ports.grpc in its Consul config"),
    ("attr.consul.connect", "set connect { enabled = true } in the config of Consul's servers"),
    ("attr.consul.version", "upgrade its Consul agent"),
    ("attr.consul.ft.", "give Consul a licence with that feature"),
    ("attr.consul.", "change its Consul agent's config"),
    ("attr.plugins.cni.network.", "put that network's config in its CNI config folder"),
    ("attr.plugins.cni.", "install the CNI plugins in a folder of its SERAI_CNI_PATH"),
    ("attr.driver.raw_exec", "start its probe and runner with SERAI_RAW_EXEC=true"),
    ("attr.driver.docker.version", "upgrade Docker there"),
    ("attr.driver.docker", "start Docker there, or point its DOCKER_HOST at it"),
    ("attr.driver.containerd-driver", "start Docker there, whose engine runs such tasks"),
    ("attr.driver.podman", "start Podman's socket there, or point its CONTAINER_HOST at it"),
    ("attr.driver.exec2", "give it bubblewrap, Landlock and a root agent, with SERAI_EXEC left on"),
    ("attr.driver.exec", "give it bubblewrap and a root agent, with SERAI_EXEC left on"),
    ("attr.driver.java.", "change the Java in its JAVA_HOME or on its PATH"),
    ("attr.driver.java", "give it Java, bubblewrap and a root agent, with SERAI_EXEC left on"),
    ("attr.driver.", "serai's runner lacks that driver, so use another, or report the node from a script"),
    ("attr.network.mode.", "give its runner what the node's notes say it needs"),
    ("attr.sysctl.", "set that sysctl there"),
)
_CONSUL_SERVER_KEYS = ("attr.consul.connect", "attr.consul.ft.")
_MACHINE_KEYS = ("node.", "attr.cpu.", "attr.kernel.", "attr.os.", "attr.memory.", "attr.unique.", "attr.platform.")


def effort_of(check: NodeCheck) -> float:
    """How hard it is to make a node pass the check. 1 stands for a change of one setting."""
    fixed = not check.subject or (bool(check.reads) and check.subject.startswith(_MACHINE_KEYS))
    return UNCHANGEABLE if fixed and check.kind != "taint" else 1.0


def also_changed(check: NodeCheck, node: Node, fleet: ExplainedFleet) -> list[Node]:
    """The other nodes that take the same value when the advice is followed for this one."""
    if _is_set_by_pool(check, node, fleet):
        return [other for other in fleet.nodes if other.node_pool == node.node_pool]
    if check.subject.startswith(_CONSUL_SERVER_KEYS) and "consul.version" in node.attributes:
        return [other for other in fleet.nodes if "consul.version" in other.attributes]
    return []


def _is_set_by_pool(check: NodeCheck, node: Node, fleet: ExplainedFleet) -> bool:
    """A node that applies its pool's sysctls puts back one that is changed by hand."""
    prefix = f"attr.{SYSCTL_PREFIX}"
    pool = fleet.pools.get(node.node_pool) if check.subject.startswith(prefix) else None
    return pool is not None and check.subject.removeprefix(prefix) in pool.sysctls


def advice_for(check: NodeCheck, node: Node, value: str | None, fleet: ExplainedFleet) -> str:
    """What an operator does to the node so that the check's subject becomes `value`."""
    subject = check.subject
    if check.kind == "volume":
        return f"run `{_create_volume(check, node)}`, or list it in its SERAI_HOST_VOLUMES"
    if check.kind == "host_network":
        return "list it in its SERAI_HOST_NETWORKS"
    if subject.startswith("meta."):
        return set_meta(node, subject, value)
    if _is_set_by_pool(check, node, fleet):
        return f'change that sysctl in the file of pool "{node.node_pool}", for all its nodes, and apply the file'
    if subject.startswith("attr.consul.") and "consul.version" not in node.attributes:
        return "let its probe reach a Consul agent (CONSUL_HTTP_ADDR, CONSUL_HTTP_TOKEN)"
    if builtin_proxy.META_KEY in check.reads and check.kind == "driver":
        return f"provide that driver, or {set_meta(node, builtin_proxy.META_KEY, builtin_proxy.META_VALUE)}"
    return next((advice for prefix, advice in _ADVICE if subject.startswith(prefix)), "set it in its SERAI_ATTRIBUTES")


def _create_volume(check: NodeCheck, node: Node) -> str:
    namespace, mode = check.terms
    capability = {"access_mode": mode or WRITER, "attachment_mode": "file-system"}
    spec = {"type": "host", "name": check.subject, "plugin_id": MKDIR, "node_id": node.id, "capability": capability}
    return f"printf %s {quote(json.dumps(spec))} | {command_line('volume create', namespace=namespace)} -"


def set_meta(node: Node, key: str, value: str | None) -> str:
    name = key.removeprefix("meta.")
    unset, pairs = (["-unset", name], []) if value is None else ([], [f"{name}={value}"])
    return f"run `{command_line('node meta apply', *pairs, flags=['-node-id', node.name, *unset])}`"


def advice_to_make_available(node: Node) -> str:
    steps = ["start its probe"] if node.status == "down" else []
    if node.drain:
        steps.append(f"run `{command_line('node drain', node.name, flags=['-disable'])}`")
    elif not node.eligible:
        steps.append(f"run `{command_line('node eligibility', node.name, flags=['-enable'])}`")
    return ", and ".join(steps)
