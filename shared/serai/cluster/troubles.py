"""What is wrong with work that is placed and with nodes, and everything that needs attention."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, TypeVar

from serai.cluster.base import query
from serai.cluster.nodes import NodeOperations
from serai.model.allocation import Allocation
from serai.model.chain import Attention, Chain, Findings, Subject, SubjectKind
from serai.model.deployment import Deployment
from serai.model.problem import not_found
from serai.model.task_output import TaskOutput
from serai.security.rules import READ_JOBS, READ_NODES, READ_SOMETHING, either
from serai.store.jobs import allocations
from serai.store.jobs.job_index import JobIndex
from serai.store.nodes import nodes
from serai.store.redis import keys
from serai.store.redis.connection import Store

if TYPE_CHECKING:
    from serai.cluster.investigation import Investigation

R = TypeVar("R", Allocation, Deployment)

MAX_CONCERNS = 5000
MAX_MATCHES = 50


# Every command imports this module, so what only `why` needs is imported on first use.
class TroubleOperations(NodeOperations):
    def __init__(self, store: Store) -> None:
        super().__init__(store)
        self._job_index = JobIndex(store)

    @query(either(READ_JOBS, READ_NODES), cost="waits")
    def findings(self, kind: SubjectKind, name: str, output: bool = True) -> Findings:
        """The chains of one job, by its key, or of an allocation, deployment or node. `output` asks their runners."""
        investigation = self._investigation(output)
        if kind == "job":
            self._require_on_job(name, "read-job")
            return investigation.job(name)
        if kind == "allocation":
            return investigation.allocation(self._readable(kind, keys.ALLOCATIONS, Allocation, name))
        if kind == "deployment":
            return investigation.deployment(self._readable(kind, keys.DEPLOYMENTS, Deployment, name))
        return investigation.node(self.node(name))

    @query(READ_SOMETHING, cost="computes")
    def attention(self, namespace: str = "*", limit: int = 100) -> Attention:
        """Everything that needs someone, of what the caller may read. It asks no runner, and runs no scheduler."""
        from serai.cluster.survey import Survey
        from serai.explain.trouble.attention import attention

        shown = self._namespace_filter("*", "read-job")
        entries = [each for each in self._job_index.current() if shown(each.job.namespace)]
        fleet = self._nodes() if READ_NODES.allows(self.rights) else {}
        return attention(Survey(self._store, self.rights, entries).concerns(fleet), namespace, min(limit, MAX_CONCERNS))

    @query(either(READ_JOBS, READ_NODES))
    def subjects(self, prefix: str) -> list[Subject]:
        """Up to 50 each of the nodes, allocations and deployments that the caller may read and the prefix may mean."""
        store, shown, found = self._store, self._namespace_filter("*", "read-job"), []
        if prefix and READ_NODES.allows(self.rights):
            named = store.fields((keys.NODE_NAMES, store.names(keys.NODE_NAMES, prefix)[:MAX_MATCHES]))[0]
            matching = nodes.load(store, {*named.values(), *store.names(keys.NODES, prefix)[:MAX_MATCHES]}).values()
            found += [Subject(kind="node", id=each.id, name=each.name) for each in matching]
        if prefix and not prefix.strip("0123456789abcdef-"):
            found += [
                Subject(kind="allocation", id=each.id, name=each.name, namespace=each.namespace)
                for each in allocations.load(store, store.names(keys.ALLOCATIONS, prefix)[:MAX_MATCHES])
            ]
            names = store.names(keys.DEPLOYMENTS, prefix)[:MAX_MATCHES]
            found += [
                Subject(kind="deployment", id=each.id, name=each.job_id, namespace=each.namespace)
                for each in store.records(Deployment, keys.DEPLOYMENTS, names).values()
            ]
        return sorted(
            (each for each in found if each.kind == "node" or shown(each.namespace)),
            key=lambda each: (each.kind, each.name, each.id),
        )

    def _readable(self, kind: str, table: str, model: type[R], prefix: str) -> R:
        if (found := self._store.record(model, table, self._full_id(table, kind, prefix, model))) is None:
            raise not_found(kind, prefix)
        self._require_on_record(kind, found.namespace, "read-job")
        return found

    def _investigation(self, output: bool) -> "Investigation":
        from serai.cluster.investigation import Investigation

        return Investigation(
            self._store, self.rights, self._allocations_to_explain, self._outputs_of if output else None
        )

    def _allocations_to_explain(self, job: str) -> list[Allocation]:
        return allocations.of_job(self._store, job)

    def _outputs_of(self, chains: Sequence[Chain]) -> list[TaskOutput | str]:
        """For each chain, the last lines of its task, or why there are none."""
        from serai.cluster.task_outputs import outputs_of

        return outputs_of(self._store, chains)
