"""The operations of an api worker, which keeps the nodes and the jobs in memory, and has some for its own routes."""

from collections.abc import Collection, Mapping

from serai.cluster.base import query
from serai.cluster.index_watch import IndexWatch
from serai.cluster.node_cache import NodeCache
from serai.cluster.operations import ClusterOperations
from serai.cluster.paged import PagedOperations
from serai.cluster.results import JobDetails, NodeSnapshot, RecordsById
from serai.model.allocation import Allocation
from serai.model.deployment import Deployment
from serai.model.evaluation import Failure
from serai.model.explanation import Drift, Remedies
from serai.model.job_entry import JobEntry
from serai.model.node import Node
from serai.model.pool import Pool
from serai.model.problem import NotFoundError, SeraiError, UnavailableError, not_found
from serai.model.runner_request import RunnerReply, RunnerRequest
from serai.model.stored_job import JobState, StoredJob
from serai.security.rules import ANYONE, READ_JOBS, READ_NODES, READ_SCALING, in_some_namespace
from serai.security.submissions import CHANGE_A_JOB
from serai.security.visibility import reads_job, visible_evaluation
from serai.store.admin import events
from serai.store.jobs import allocations, deployments, evaluations, jobs
from serai.store.nodes import nodes, pools, runner_requests
from serai.store.redis import keys

Ids = Collection[str]


class CachedOperations(PagedOperations):
    """Reads only what changed since the last call: loading 10,000 nodes costs more than explaining a job does."""

    def __init__(self, uncached: ClusterOperations) -> None:
        super().__init__(store := uncached._store)
        self.watch = IndexWatch(store)
        # A connection of its own, so that a new one means a lost one, and not that the shared pool grew.
        self._node_cache = NodeCache(store.clone())

    @query(ANYONE)
    def nonzero_index(self) -> int:
        """As `index`, but moves an empty store to 1, since a blocking query takes 0 to mean "do not wait"."""
        return self.index() or events.start_index_at_one(self._store)

    @query(ANYONE)
    def job_entries(self) -> list[JobEntry]:
        """The header and state of every job that the caller may list or read, by namespace and ID."""
        entries, shown = self._job_index.current(), self._namespace_filter("*", "list-jobs", "read-job")
        return entries if self.rights.management else [each for each in entries if shown(each.job.namespace)]

    @query(ANYONE)
    def blocked_jobs(self) -> list[str]:
        shown = self._namespace_filter("*", "list-jobs", "read-job")
        return [key for key in jobs.blocked(self._store) if shown(key.partition("/")[0])]

    @query(READ_JOBS)
    def job_state(self, job: str) -> JobState | None:
        """The job's state, or None until its first evaluation is done."""
        self._require_on_job(job, "read-job")
        return jobs.states(self._store, [job]).get(job)

    @query(READ_JOBS)
    def job_version(self, job: str, version: int) -> StoredJob | None:
        """That version of the job, or None if it has been collected or cannot be read."""
        self._require_on_job(job, "read-job")
        return self._store.records(StoredJob, keys.versions(job), [str(version)]).get(str(version))

    @query(in_some_namespace(*CHANGE_A_JOB))
    def job_being_changed(self, job: str) -> StoredJob:
        """For a route that changes the job, whose caller may have no right to read it. It is not to be shown."""
        self._require_on_job(job, *CHANGE_A_JOB)
        return self._status(job).stored

    @query(READ_SCALING)
    def scaling(self, job: str) -> tuple[StoredJob, list[Allocation]]:
        """What a job's scale status is made from. Only their counts are to be shown."""
        self._require_on_job(job, "read-job-scaling", "read-job")
        return self._status(job).stored, allocations.of_job(self._store, job)

    @query(READ_JOBS)
    def job_details(self, job: str) -> JobDetails:
        store, state = self._store, self.job_state(job) or JobState()
        if (stored := jobs.get(store, job)) is None or stored.purge:
            raise not_found("job", job)
        return JobDetails(
            stored,
            state,
            deployments.get(store, state.deployment_id) if state.deployment_id else None,
            self.job_allocations(job),
            self.job_evaluations(job),
            jobs.versions(store, job),
            len(jobs.children(store, job)),
        )

    @query(ANYONE)
    def records(
        self, allocation_ids: Ids, eval_ids: Ids, deployment_ids: Ids, node_ids: Ids, pool_names: Ids
    ) -> RecordsById:
        """Those of the named records that still exist, and that the caller may read."""
        store, shown = self._store, self._namespace_filter("*", "read-job")
        found = store.records(Deployment, keys.DEPLOYMENTS, deployment_ids)
        return RecordsById(
            {each.id: each for each in allocations.load(store, allocation_ids) if shown(each.namespace)},
            {
                each.id: visible_evaluation(self.rights, each)
                for each in evaluations.load(store, eval_ids)
                if shown(each.namespace)
            },
            {name: each for name, each in found.items() if shown(each.namespace)},
            nodes.load(store, node_ids if self.rights.may("node", "read") else ()),
            pools.load(store, [name for name in pool_names if self.rights.on_node_pool(name, "read")]),
        )

    @query(ANYONE)
    def pools(self, built_in: Mapping[str, Pool]) -> dict[str, Pool]:
        """Those that the caller may read, of the stored pools, the built-in ones and any other that a node names."""
        named = {name: Pool(name=name) for name in {node.node_pool for node in self._nodes().values()}}
        every = {**named, **built_in, **pools.load(self._store)}
        return {name: pool for name, pool in every.items() if self.rights.on_node_pool(name, "read")}

    @query(READ_NODES)
    def fleet(self) -> NodeSnapshot:
        return self._fleet()

    @query(READ_NODES)
    def measure_node(self, node: str) -> tuple[Node, RunnerReply]:
        """Asks the node's runner what the whole machine is using."""
        return self._measure(self.node(node), "")

    @query(READ_JOBS)
    def measure_allocation(self, allocation_id: str) -> tuple[Node, RunnerReply]:
        """Asks the runner what the allocation is using. The node is for working out figures, not to be shown."""
        found = self.allocation(allocation_id)
        if (node := nodes.get(self._store, found.node_id)) is None:
            raise not_found("node", found.node_id)
        return self._measure(node, found.id)

    @query(READ_JOBS)
    def remedies_for(self, blocked: list[str]) -> Remedies:
        return self._remedies([key for key in blocked if reads_job(self.rights, key)])

    @query(READ_JOBS)
    def current_failures(self, blocked: list[str]) -> dict[str, dict[str, Failure]]:
        """By job and group, what an evaluation would fail to place now. It is much cheaper than `why`."""
        return self._simulator().failures([key for key in blocked if reads_job(self.rights, key)], self._fleet())

    @query(READ_JOBS)
    def drift_of_live_jobs(self) -> list[Drift]:
        live = (each.key for each in self.job_entries() if each.state.status != "dead")
        return self._drift([key for key in live if reads_job(self.rights, key)])

    def _measure(self, node: Node, allocation_id: str) -> tuple[Node, RunnerReply]:
        if node.status == "down":
            raise UnavailableError(f'Node "{node.name}" is down.')
        if not node.has_runner:
            raise NotFoundError(f'Node "{node.name}" has no runner to measure it.')
        request = RunnerRequest(action="measure", allocation_id=allocation_id)
        if (reply := runner_requests.ask(self._store, node.id, node.name, request)).error:
            raise SeraiError(reply.error)
        return node, reply

    def _nodes(self) -> Mapping[str, Node]:
        return self._fleet().nodes

    def _fleet(self) -> NodeSnapshot:
        return self._node_cache.current()
