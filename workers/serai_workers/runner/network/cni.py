"""Calling one CNI plugin of a network's list."""

import json
import os
from typing import Any, Literal

from pydantic import Field

from serai.host.child import ChildError, Finished, run_child
from serai.host.cni import find_plugin, plugin_folders
from serai.model.problem import SeraiError
from serai.model.record import Value

Json = dict[str, Any]

INTERFACE = "eth0"
TIMEOUT_S = 60
"""Long enough for DHCP, or for a turn at the iptables lock on a busy machine."""


class CniError(SeraiError):
    """A plugin is missing, or failed."""


class Attachment(Value):
    """What the plugins are given with ADD. DEL must repeat it, even if the network's file has changed since."""

    container_id: str
    network: Json
    """A configuration list: `name`, `cniVersion` and `plugins`."""
    arguments: dict[str, str] = Field(default_factory=dict)
    capabilities: Json = Field(default_factory=dict)
    """Each goes to the plugins that declare it."""

    @property
    def plugins(self) -> list[Json]:
        return list(self.network["plugins"])


def search_path() -> str:
    """The PATH on which plugins look for iptables."""
    return f"{os.environ.get('PATH', os.defpath)}:/usr/sbin:/sbin"


def plugin_input(attachment: Attachment, plugin: Json, previous: Json | None) -> Json:
    config = {key: value for key, value in plugin.items() if key != "capabilities"}
    config |= {key: attachment.network[key] for key in ("name", "cniVersion") if key in attachment.network}
    declared = plugin.get("capabilities") or {}
    if runtime := {key: value for key, value in attachment.capabilities.items() if declared.get(key)}:
        config["runtimeConfig"] = runtime
    if previous:
        config["prevResult"] = previous
    return config


def arguments_text(arguments: dict[str, str]) -> str:
    for key, value in arguments.items():
        if not key or "=" in key or {";", "\0"} & set(key + value):
            raise CniError(f'The CNI argument "{key}" cannot be passed: ";" separates arguments, and "=" ends a name')
    return ";".join(f"{key}={value}" for key, value in {"IgnoreUnknown": "true", **arguments}.items())


def call(
    command: Literal["ADD", "DEL"],
    attachment: Attachment,
    plugin: Json,
    previous: Json | None,
    *,
    namespace_path: str,
    cni_path: str,
    lock: int,
) -> Json:
    """Runs the plugin and returns its result. It inherits the descriptor `lock`, and holds it if the runner dies."""
    name = plugin["type"]
    program = find_plugin(name, cni_path)
    if program is None:
        raise CniError(f'The CNI plugin "{name}" is not in {cni_path}')
    env = os.environ | {
        "PATH": search_path(),
        "CNI_COMMAND": command,
        "CNI_CONTAINERID": attachment.container_id,
        "CNI_NETNS": namespace_path,
        "CNI_IFNAME": INTERFACE,
        "CNI_PATH": ":".join(map(str, plugin_folders(cni_path))),
        "CNI_ARGS": arguments_text(attachment.arguments),
    }
    stdin = json.dumps(plugin_input(attachment, plugin, previous))
    try:
        finished = run_child([program], timeout_s=TIMEOUT_S, stdin=stdin, env=env, pass_fds=(lock,))
    except ChildError as error:
        raise CniError(f'The CNI plugin "{name}" {error}') from error
    if finished.code:
        raise CniError(f'The CNI plugin "{name}" failed in {command}: {_failure_reason(finished)}')
    result = _json_object(finished.stdout)
    if command == "ADD" and result is None:
        raise CniError(f'The CNI plugin "{name}" gave no JSON result')
    return result or {}


def addresses(result: Json) -> list[str]:
    """The addresses inside the namespace, IPv4 first."""
    interfaces = dict(enumerate(result.get("interfaces") or ()))
    found = [
        ip["address"].partition("/")[0]
        for ip in result.get("ips") or ()
        if (interface := interfaces.get(ip.get("interface"))) is None
        or (interface.get("sandbox") and interface.get("name") != "lo")
    ]
    # Results before spec 0.3.0 have one entry for each family.
    found += [result[family]["ip"].partition("/")[0] for family in ("ip4", "ip6") if result.get(family)]
    return sorted(found, key=lambda address: ":" in address)


def _json_object(text: str) -> Json | None:
    try:
        value = json.loads(text)
    except ValueError:
        return None
    return value if isinstance(value, dict) else None


def _failure_reason(finished: Finished) -> str:
    error = _json_object(finished.stdout) or {}
    message = "; ".join(str(error[key]) for key in ("msg", "details") if error.get(key))
    return " ".join((message or finished.stderr or finished.stdout).split())[:500] or f"exit code {finished.code}"
