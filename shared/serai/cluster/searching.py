"""Finding records by the start of their ID, or by a part of their name. Each finder yields only what may be read."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from typing import TypeVar

from serai.cluster.base import InNamespace, query
from serai.cluster.namespaces import NamespaceOperations
from serai.cluster.nodes import NodeOperations
from serai.cluster.variables import VariableOperations
from serai.cluster.volumes import READ_VOLUMES
from serai.model import search
from serai.model.allocation import Allocation
from serai.model.deployment import Deployment
from serai.model.evaluation import Evaluation
from serai.model.pool import DEFAULT
from serai.model.problem import SeraiError
from serai.model.record import split_job_key
from serai.model.search import CONTEXTS, Context, Match, SearchResult
from serai.model.stored_job import StoredJob
from serai.model.volume import DynamicVolume
from serai.security.rights import Capability
from serai.security.rules import (
    ANYONE,
    READ_NODES,
    READ_POOLS,
    READ_SOMETHING,
    Rule,
    either,
    in_namespace,
    in_some_namespace,
    on_some_variable,
)
from serai.security.visibility import reads_job
from serai.store.jobs import allocations
from serai.store.redis import keys

R = TypeVar("R", bound=InNamespace | DynamicVolume | StoredJob)

LIST_VARIABLES = on_some_variable("list")
SEARCH = either(READ_SOMETHING, LIST_VARIABLES, READ_VOLUMES)
RECORDS_AT_ONCE = 200

_CAPABILITIES: dict[Context, tuple[Capability, ...]] = {
    "jobs": ("list-jobs", "read-job"),
    "evals": ("read-job",),
    "allocs": ("read-job",),
    "deployment": ("read-job",),
    "host_volumes": ("host-volume-read",),
}
_TABLES: dict[Context, tuple[str, type[InNamespace | DynamicVolume]]] = {
    "evals": (keys.EVALUATIONS, Evaluation),
    "allocs": (keys.ALLOCATIONS, Allocation),
    "deployment": (keys.DEPLOYMENTS, Deployment),
    "host_volumes": (keys.VOLUMES, DynamicVolume),
}


def _rule_for(context: Context, namespace: str) -> Rule:
    if any_of := _CAPABILITIES.get(context):
        return in_some_namespace(*any_of) if namespace == "*" else in_namespace(namespace, *any_of)
    return {"nodes": READ_NODES, "node_pools": READ_POOLS, "vars": LIST_VARIABLES}.get(context, ANYONE)


class SearchOperations(NodeOperations, NamespaceOperations, VariableOperations):
    @query(SEARCH, cost="computes")
    def search(self, namespace: str, text: str, context: Context | None = None, fuzzy: bool = False) -> SearchResult:
        """Searches one context, or every one in which the caller may read."""
        if len(text) > search.MAX_TEXT_LENGTH:
            raise SeraiError(f"The text to search for may have {search.MAX_TEXT_LENGTH:,} characters.")
        if fuzzy and len(text) < search.MIN_FUZZY_LENGTH:
            raise SeraiError(f"A fuzzy search needs at least {search.MIN_FUZZY_LENGTH} characters.")
        if context:
            _rule_for(context, namespace).check(self.rights)
        find = self._containing if fuzzy else self._starting_with
        limit = search.MAX_FUZZY_MATCHES if fuzzy else search.MAX_PREFIX_MATCHES
        matches, truncated = [], {}
        for each in CONTEXTS:
            if context in (None, each) and _rule_for(each, namespace).allows(self.rights):
                found = list(islice(find(each, namespace, text), limit + 1))
                matches += found[:limit]
                truncated[str(each)] = len(found) > limit
        return SearchResult(matches=tuple(matches), truncated=truncated)

    def _starting_with(self, context: Context, namespace: str, prefix: str) -> Iterable[Match]:
        if context == "jobs":
            wanted = (key for key in self._listed_jobs(namespace) if split_job_key(key)[1].startswith(prefix))
            found = (each.job for each in self._stored_jobs(wanted))
            return (Match(kind=context, name=job.id, scope=(job.namespace,)) for job in found)
        if context in _TABLES:
            records = self._in_namespace(context, namespace, prefix)
            return (Match(kind=context, name=each.id, scope=(each.namespace,)) for each in records)
        if context == "vars":
            return (Match(kind=context, name=v.path, scope=(v.namespace,)) for v in self.variables(namespace, prefix))
        names = self._store.names(keys.NODES, prefix) if context == "nodes" else self._plain_names(context)
        return (Match(kind=context, name=name) for name in names if name.startswith(prefix))

    def _containing(self, context: Context, namespace: str, text: str) -> Iterable[Match]:
        """As in Nomad, what has no name is matched by the start of its ID."""
        text = text.casefold()
        if context in ("evals", "deployment"):
            return self._starting_with(context, namespace, text)
        return (each for each in self._named_records(context, namespace, text) if text in each.name.casefold())

    def _named_records(self, context: Context, namespace: str, text: str) -> Iterable[Match]:
        if context == "jobs":
            return self._job_parts(namespace)
        if context == "allocs":
            return self._named_allocations(namespace, text)
        if context == "nodes":
            named = sorted((node.name, node.id) for node in self._nodes().values())
            return (Match(kind=context, name=name, scope=(node_id,)) for name, node_id in named)
        if context == "vars":
            return (Match(kind=context, name=v.path, scope=(v.namespace, v.path)) for v in self.variables(namespace))
        if context == "host_volumes":
            volumes = (each for each in self._in_namespace(context, namespace, "") if isinstance(each, DynamicVolume))
            return (Match(kind=context, name=each.name, scope=(each.namespace, each.id)) for each in volumes)
        in_use = {node.node_pool for node in self._nodes().values()} if context == "node_pools" else ()
        return (Match(kind=context, name=name) for name in self._plain_names(context, in_use))

    def _job_parts(self, namespace: str) -> Iterator[Match]:
        for stored in self._stored_jobs(self._listed_jobs(namespace)):
            yield from islice(search.parts_of(stored.job), None if reads_job(self.rights, stored.key) else 1)

    def _named_allocations(self, namespace: str, text: str) -> Iterator[Match]:
        """Reads only the allocations of the jobs in whose names, such as `web.api[2]`, the text can be."""
        before_index = text.rpartition("[")[0] if "[" in text else text
        for stored in self._stored_jobs(self._job_keys(namespace, "read-job")):
            if any(before_index in f"{stored.job.id}.{group.name}".casefold() for group in stored.job.groups):
                for each in allocations.of_job(self._store, stored.key):
                    yield Match(kind="allocs", name=each.name, scope=(each.namespace, each.id))

    def _plain_names(self, context: Context, undeclared_pools: Iterable[str] = ()) -> list[str]:
        """A search by prefix leaves out the pools that only nodes name, since finding those reads every node."""
        if context == "namespaces":
            return [each.name for each in self.namespaces()]
        pools = {DEFAULT, *self._store.names(keys.POOLS, ""), *undeclared_pools}
        return sorted(name for name in pools if self.rights.on_node_pool(name, "read"))

    def _listed_jobs(self, namespace: str) -> list[str]:
        return self._job_keys(namespace, *_CAPABILITIES["jobs"])

    def _stored_jobs(self, names: Iterable[str]) -> Iterator[StoredJob]:
        return self._read(StoredJob, keys.JOBS, list(names), lambda each: not each.purge)

    def _in_namespace(self, context: Context, namespace: str, prefix: str) -> Iterator[InNamespace | DynamicVolume]:
        table, model = _TABLES[context]
        shown = self._namespace_filter(namespace, *_CAPABILITIES[context])
        return self._read(model, table, self._store.names(table, prefix), lambda each: shown(each.namespace))

    def _read(self, model: type[R], table: str, names: Sequence[str], wanted: Callable[[R], bool]) -> Iterator[R]:
        """Reads the records as they are consumed, so that a search which has found enough reads no more."""
        for start in range(0, len(names), RECORDS_AT_ONCE):
            yield from filter(
                wanted, self._store.records(model, table, names[start : start + RECORDS_AT_ONCE]).values()
            )
