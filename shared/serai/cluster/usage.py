"""The CPU and memory that tasks and nodes use."""

from serai.cluster.allocations import AllocationOperations
from serai.cluster.base import query
from serai.explain.usage import task_usage
from serai.model.allocation import Allocation
from serai.model.runner_request import RunnerRequest
from serai.model.stored_job import StoredJob
from serai.model.usage import NodeSample, TaskUsage, UsagePoint
from serai.security.rules import READ_JOBS, READ_NODES, either
from serai.store.nodes import usage_samples
from serai.store.redis import keys


class UsageOperations(AllocationOperations):
    @query(READ_JOBS)
    def job_usage(self, job: str) -> list[TaskUsage]:
        """Over all the allocations that are kept. A task that has had several sizes has the newest first."""
        return self._task_usage(job, self.job_allocations(job)[::-1])

    @query(READ_JOBS)
    def allocation_usage(self, allocation_id: str) -> list[TaskUsage]:
        allocation = self.allocation(allocation_id)
        return self._task_usage(allocation.job_key, [allocation])

    @query(READ_JOBS, cost="waits")
    def usage_history(self, allocation_id: str) -> dict[str, list[UsagePoint]]:
        """By task, the points that the allocation's runner holds, oldest first."""
        allocation = self._with_runner(self.allocation(allocation_id))
        request = RunnerRequest(action="measure", allocation_id=allocation.id, history=True)
        return self._ask_runner(allocation, request).history

    @query(either(READ_JOBS, READ_NODES))
    def usage_samples(self, node_ids: list[str]) -> dict[str, NodeSample]:
        """The nodes' fresh samples, with only what the caller may read. Any that is then empty is left out."""
        found = usage_samples.load(self._store, node_ids)
        if self.rights.management:
            return found
        shown, reads_nodes = self._namespace_filter("*", "read-job"), READ_NODES.allows(self.rights)
        visible = {}
        for node_id, sample in found.items():
            allocations = {name: each for name, each in sample.allocations.items() if shown(each.namespace)}
            if allocations or reads_nodes:
                visible[node_id] = sample.changed(
                    machine=sample.machine if reads_nodes else None, allocations=allocations
                )
        return visible

    def _task_usage(self, job: str, allocations: list[Allocation]) -> list[TaskUsage]:
        numbers = {str(each.job_version) for each in allocations}
        versions = self._store.records(StoredJob, keys.versions(job), numbers).values()
        samples = usage_samples.load(self._store, [*{each.node_id for each in allocations if not each.state.finished}])
        return task_usage(allocations, {each.version: each.job for each in versions}, samples)
