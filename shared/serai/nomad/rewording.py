"""Rewrites serai's advice for someone who runs Nomad: its commands, and the settings of its clients."""

import re
import shlex
from collections.abc import Sequence
from typing import Any, TypeVar, cast

from pydantic import BaseModel

from serai.model.chain import Output, Step
from serai.model.node import Node
from serai.model.wording import capitalized
from serai.nomad.settings import NomadSettings

T = TypeVar("T")

# The commands that take -from.
_OWN = ("why", "rehearse", "drift")
_SAME = (
    *("alloc exec", "alloc fs", "alloc restart", "alloc status", "alloc stop", "eval status"),
    *("deployment fail", "deployment promote", "deployment resume", "deployment status"),
    *("job eval", "job history", "job inspect", "job plan", "job promote", "job restart", "job revert", "job run"),
    *("job scale", "job start", "job status", "job stop", "service info", "var get", "var put"),
    *("node drain", "node eligibility", "node meta apply", "node meta read", "node status"),
    *("operator scheduler set-config", "volume claim delete", "volume create"),
)
COMMANDS = {name: name for name in _SAME} | {
    "alloc logs": "alloc logs -tail",
    "doctor": "server members",
    "job results": "job status",
    "job retry": "job eval -force-reschedule",
    "node history": "node status -verbose",
    "pool status": "node pool info",
    "queue status": "eval list -status=pending",
}
"""Nomad's command for each of serai's."""

_IN_CLIENT = "in its Nomad client's config"
_DRIVER = "make that driver work there (`serai node status` shows each node's drivers)"
PHRASES = {
    "Start `serai agent` on a machine, or `serai worker probe` and `serai worker runner`": "Start a Nomad client",
    "start its probe and its runner": "start its Nomad client",
    "start its probe and runner with SERAI_RAW_EXEC=true": f"enable the raw_exec plugin {_IN_CLIENT}",
    "start its probe and runner": "start its Nomad client",
    "its probe sends no heartbeats": "its Nomad client sends no heartbeats",
    "or its probe has stopped": "or the client has stopped",
    "a node is down, or its runner is silent": "a node is disconnected",
    "on which no runner reports": "whose node is disconnected",
    "its runner has yet to report": "its Nomad client has yet to report",
    "so a keeper is about to end the drain": "so the drain is about to end",
    "the runner recorded it": "Nomad's client recorded it",
    "start its probe": "start its Nomad client",
    "check that a placement worker runs": "see `serai queue status`",
    "list it in its SERAI_HOST_VOLUMES": f"add a host_volume block {_IN_CLIENT}",
    "list it in its SERAI_HOST_NETWORKS": f"add a host_network block {_IN_CLIENT}",
    "set it in its SERAI_ATTRIBUTES": "have its Nomad client fingerprint that value",
    "a folder of its SERAI_CNI_PATH": "its Nomad client's cni_path",
    "let its probe reach a Consul agent (CONSUL_HTTP_ADDR, CONSUL_HTTP_TOKEN)": "let its Nomad client reach Consul",
    "start Docker there, or point its DOCKER_HOST at it": "start Docker there",
    "start Docker there, whose engine runs such tasks": _DRIVER,
    "start Podman's socket there, or point its CONTAINER_HOST at it": _DRIVER,
    "give it bubblewrap, Landlock and a root agent, with SERAI_EXEC left on": _DRIVER,
    "give it bubblewrap and a root agent, with SERAI_EXEC left on": "run its Nomad client as root, on Linux",
    "give it Java, bubblewrap and a root agent, with SERAI_EXEC left on": "install Java there",
    "serai's runner lacks that driver, so use another, or report the node from a script": _DRIVER,
    "give its runner what the node's notes say it needs": "load the kernel's bridge module there",
    "a runner that can make ": "a client that can make ",
}
"""What stands in the place of advice about serai's own workers."""

_IN_EITHER_CASE = {capitalized(ours): capitalized(text) for ours, text in PHRASES.items()} | PHRASES
_PHRASE = re.compile("|".join(map(re.escape, sorted(_IN_EITHER_CASE, key=len, reverse=True))))
_BUILTIN_PROXY = re.compile(r', or (?:meta\.connect\.proxy = "builtin"|run `[^`]* connect\.proxy=builtin`)')
_COMMAND = re.compile(r"`(serai [^`]*)`")
_ONLY_OF_SERAI = "serai's runner has only the drivers"


class Rewording:
    def __init__(self, settings: NomadSettings, nodes: Sequence[Node]) -> None:
        self._settings = settings
        self._all_ids = [node.id for node in nodes]
        # Nomad's commands know a node only by its ID.
        self._ids = {node.name: node.id for node in sorted(nodes, key=lambda node: node.status == "ready")}

    def answer(self, value: T) -> T:
        """The answer of an operation, with every text in it reworded. What a task wrote is left as it is."""
        return cast(T, self._reworded(value))

    def text(self, text: str) -> str:
        text = _PHRASE.sub(lambda found: _IN_EITHER_CASE[found[0]], _BUILTIN_PROXY.sub("", text))
        return _COMMAND.sub(lambda found: f"`{self.command(found[1]) or found[1]}`", text)

    def command(self, line: str) -> str:
        """The command that does the same for this Nomad. Empty if there is none."""
        try:
            words = shlex.split(line)[1:]
        except ValueError:
            return ""
        if words and words[0] in _OWN:
            return shlex.join(["serai", words[0], "-from", self._settings.address, *words[1:]])
        if words == ["agent"]:
            return "systemctl start nomad"
        if words[:1] == ["node"]:
            words[2:] = [self._ids.get(word, word) for word in words[2:]]
        address = [] if self._settings.is_usual else [f"-address={self._settings.address}"]
        if words[:2] == ["node", "purge"]:
            node_id = next((each for each in self._all_ids if each.startswith(words[-1])), words[-1])
            return shlex.join(["nomad", "operator", "api", *address, "-X", "PUT", f"/v1/node/{node_id}/purge"])
        for length in (3, 2, 1):
            if name := COMMANDS.get(" ".join(words[:length])):
                return shlex.join(["nomad", *name.split(), *address, *words[length:]])
        return ""

    def _reworded(self, value: Any) -> Any:
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, Step):
            return Step(purpose=self.text(value.purpose), command=self.command(value.command))
        if isinstance(value, BaseModel) and not isinstance(value, Output):
            return value.model_copy(update={name: self._reworded(each) for name, each in value})
        if type(value) in (tuple, list):
            return type(value)(each for each in map(self._reworded, value) if _applies(each))
        return value


def _applies(item: object) -> bool:
    if isinstance(item, Step):
        return bool(item.command)
    return not (isinstance(item, str) and item.startswith(_ONLY_OF_SERAI))
