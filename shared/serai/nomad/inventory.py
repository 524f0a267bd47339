"""Reads from a Nomad what can be imported."""

import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from urllib.parse import quote

from serai.model.job_history import MAX_SOURCE_BYTES, SubmittedSource
from serai.model.namespace import Namespace
from serai.model.pool import Pool
from serai.model.problem import NotFoundError, PermissionDeniedError, not_found
from serai.model.record import job_key
from serai.model.saved_fleet import SavedFleet
from serai.model.scheduler_config import SchedulerConfig
from serai.nomad import nodes
from serai.nomad.api import Json, segment
from serai.nomad.copying import converted_allocations, read_allocations, read_fleet
from serai.nomad.reader import NomadReader


@dataclass(frozen=True)
class Selection:
    namespace: str = "*"
    jobs: Collection[str] = ()
    """IDs. With any, only their namespaces, their pools and the variables that their tasks may read come too."""


class Inventory:
    """Each part is read when it is first asked for."""

    def __init__(self, reader: NomadReader, selection: Selection) -> None:
        self._reader, self._selection = reader, selection

    @cached_property
    def _scope(self) -> list[str]:
        shown, wanted = [each["Name"] for each in self._reader.namespaces], self._selection.namespace
        if wanted != "*" and wanted not in shown:
            unseen = "" if self._reader.sees_everything else ", or the token may not read it"
            raise NotFoundError(f'Nomad has no namespace "{wanted}"{unseen}.')
        return shown if wanted == "*" else [wanted]

    @cached_property
    def job_stubs(self) -> list[Json]:
        stubs, wanted = self._reader.in_namespaces("jobs", "jobs", self._scope), self._selection.jobs
        if unknown := set(wanted) - {stub["ID"] for stub in stubs}:
            raise not_found("job of Nomad's", min(unknown))
        return [stub for stub in stubs if not wanted or stub["ID"] in wanted]

    @cached_property
    def namespaces(self) -> list[Json]:
        scope = {stub["Namespace"] for stub in self.job_stubs} if self._selection.jobs else self._scope
        return [each for each in self._reader.namespaces if each["Name"] in scope]

    @cached_property
    def _all_pools(self) -> list[Pool]:
        in_use = (each.get("NodePool") or "" for each in (*self.job_stubs, *self._node_stubs))
        return self._reader.converted("pool", nodes.pool_of, self._reader.pools(in_use))

    @cached_property
    def pools(self) -> list[Pool]:
        """Without the two that are built in."""
        used = {stub.get("NodePool") for stub in self.job_stubs}
        own = (pool for pool in self._all_pools if pool.name not in ("all", "default"))
        return [pool for pool in own if self._selection == Selection() or pool.name in used]

    @cached_property
    def scheduler(self) -> SchedulerConfig:
        return nodes.scheduler_of(self._reader.scheduler(), self._all_pools)

    @cached_property
    def _node_stubs(self) -> list[Json]:
        if (found := self._reader.node_stubs) is None:
            self._reader.leave_out("the {}", "nodes", 'the token lacks node { policy = "read" }')
        return found or []

    @property
    def node_names(self) -> list[str]:
        return sorted({each["Name"] for each in self._node_stubs})

    @cached_property
    def fleet(self) -> SavedFleet:
        """Nomad's nodes, with what it has placed on them."""
        fleet = read_fleet(self._reader, self._reader.nodes(), with_volumes=True)
        placed = read_allocations(self._reader, task_states=False) if fleet else []
        return SavedFleet(
            saved_at=time.time(),
            nodes=sorted(fleet.values(), key=lambda node: (node.name, node.id)),
            allocations=tuple(each for each in converted_allocations(self._reader, placed, {}, fleet) if each.live),
            scheduler=self.scheduler,
        )

    def variable_names(self) -> list[tuple[str, str]]:
        """The namespace and path of each."""
        if not self._reader.sees_everything:
            self._reader.doubts.append("only the variables that the token may list are known: Nomad hides any others")
        scope = [each["Name"] for each in self.namespaces]
        found = [(each["Namespace"], each["Path"]) for each in self._reader.in_namespaces("variables", "vars", scope)]
        if not self._selection.jobs:
            return found
        own = {(stub["Namespace"], stub["ID"]) for stub in self.job_stubs}
        return [
            (namespace, path)
            for namespace, path in found
            if path == "nomad/jobs"
            or any(namespace == where and f"{path}/".startswith(f"nomad/jobs/{job}/") for where, job in own)
        ]

    def variable_items(self, names: Sequence[tuple[str, str]]) -> dict[tuple[str, str], dict[str, str]]:
        """Those of the variables that can be read."""
        wanted = [(job_key(namespace, path), f"var/{quote(path)}", namespace) for namespace, path in names]
        found = self._reader.details("variable", wanted)
        return {(each["Namespace"], each["Path"]): each.get("Items") or {} for each in found}

    def source_of(self, job: Json) -> SubmittedSource | None:
        """The file that the job's current version came from, if Nomad has kept it."""
        path = f"job/{segment(job['ID'])}/submission"
        try:
            found = self._reader.api.get(path, namespace=job["Namespace"], version=job["Version"])
        except (NotFoundError, PermissionDeniedError):
            return None
        if not (found and found.get("Source") and found.get("Format") in ("hcl1", "hcl2", "json")):
            return None
        source = SubmittedSource(
            text=found["Source"],
            format=found["Format"],
            variable_flags=found.get("VariableFlags") or {},
            variable_files=found.get("Variables") or "",
        )
        return source if source.size_bytes <= MAX_SOURCE_BYTES else None


def namespace_of(found: Json) -> tuple[Namespace, list[str]]:
    """The namespace, and a warning for each of its limits, which serai does not have."""
    limits = {"Quota": "quota", "Capabilities": "capabilities"}
    lost = [name for key, name in limits.items() if _is_set(found.get(key))]
    namespace = Namespace(name=found["Name"], description=found.get("Description") or "", meta=found.get("Meta") or {})
    return namespace, [f"serai does not carry out its {name}" for name in lost]


def _is_set(value: object) -> bool:
    return any(value.values()) if isinstance(value, dict) else bool(value)
