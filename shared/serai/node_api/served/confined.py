"""`NodeApi` for a machine that is not trusted: what it says of itself is held against its credential."""

from collections.abc import Collection, Sequence
from contextlib import suppress

from serai.model.allocation import Allocation
from serai.model.assignment import Predecessor
from serai.model.interpolation import could_become
from serai.model.joining import NodeCredential
from serai.model.node import Node
from serai.model.pool import SysctlReport, SysctlRollout
from serai.model.problem import UnavailableError
from serai.model.runner_request import RunnerReply, RunnerRequest
from serai.model.service_instance import ServiceInstance, id_prefix
from serai.model.stored_job import StoredJob
from serai.model.usage import NodeSample
from serai.node_api.redis import RedisNodeApi
from serai.node_api.wire import Machine, Orders
from serai.security.joining import check_name, check_pool
from serai.store.jobs import allocations, jobs, services
from serai.store.nodes import credentials, runner_requests, usage_samples
from serai.store.nodes.holders import NodeClaim
from serai.store.redis.connection import Store
from serai.store.redis.failures import UnreadableError
from serai.store.redis.transaction import Transaction

MAX_JOBS_IN_ORDERS = 8


class JoinedClaim(NodeClaim):
    """The claim of a machine that has shown this credential."""

    def __init__(self, store: Store, machine: Machine, credential: NodeCredential, least_interval_s: float) -> None:
        super().__init__(store, credential.node_id, machine.holder, machine.ttl_s, least_interval_s)
        self.credential = credential

    def on_register(self, transaction: Transaction, node: Node) -> None:
        check_pool(self.credential, node.node_pool)
        # It is guarded even if unchanged, so that a purge cannot fall between the check and the report.
        credentials.write(transaction, self.credential, self.credential.changed(name=node.name))

    def take_name(self, transaction: Transaction, name: str, namesake: Node | None) -> None:
        super().take_name(transaction, name, namesake)
        if namesake and namesake.id != self.node_id and namesake.name == name:
            check_name(self.credential, namesake)


class ConfinedNodeApi(RedisNodeApi):
    def __init__(self, store: Store, claim: JoinedClaim) -> None:
        super().__init__(store, claim)
        self._credential = claim.credential

    def orders(self, *, also: Collection[str], skip: Collection[str], live_only: bool = False) -> Orders:
        listed = self.list_allocations(also=also, skip=skip, live_only=live_only)
        new = [each for name, each in listed.allocations.items() if each.live and name not in also]
        firsts = {(each.job_key, each.job_version): each.id for each in reversed(new)}
        found = {}
        for (job, version), allocation_id in list(firsts.items())[-MAX_JOBS_IN_ORDERS:]:
            with suppress(UnreadableError):  # The runner asks for it, and fails that allocation alone.
                if stored := jobs.version(self._store, job, version):
                    found[allocation_id] = stored
        return Orders(assignments=listed, node=self.get_node() if new else None, jobs=found)

    def get_sysctl_rollout(self, pool: str) -> SysctlRollout | None:
        check_pool(self._credential, pool)
        return super().get_sysctl_rollout(pool)

    def report_sysctls(self, report: SysctlReport) -> None:
        check_pool(self._credential, report.pool)
        super().report_sysctls(report)

    def get_job(self, allocation_id: str, version: int) -> StoredJob | None:
        """Only the version that the allocation has now: another may hold secrets that were never meant for here."""
        if not (own := self._own(allocations.load(self._store, [allocation_id]), allocation_id)):
            return None
        if own.job_version != version:
            raise UnavailableError(f"Allocation {own.id[:8]} is at version {own.job_version} now: read it again.")
        return jobs.version(self._store, own.job_key, version)

    def get_predecessor(self, allocation_id: str, earlier_id: str) -> Predecessor | None:
        """Only one that the allocation replaces, directly or through others."""
        step, seen = self._own(allocations.load(self._store, [allocation_id]), allocation_id), set[str]()
        while step and step.previous_id not in ("", earlier_id) and step.id not in seen:
            seen.add(step.id)
            step = next(iter(allocations.load(self._store, [step.previous_id])), None)
        return super().get_predecessor(allocation_id, earlier_id) if step and step.previous_id == earlier_id else None

    def report_services(self, instances: Sequence[ServiceInstance], *, keep: Collection[str]) -> None:
        services.set_on_node(self._store, self._node_id, instances, leave=keep, refused=self._foreign)

    def report_usage(self, sample: NodeSample) -> None:
        super().report_usage(usage_samples.only_own(self._store, self._node_id, sample))

    def answer(self, request: RunnerRequest, reply: RunnerReply) -> None:
        runner_requests.answer_if_handed_over(self._store, self._node_id, request, reply)

    def _foreign(self, instances: list[ServiceInstance]) -> set[str]:
        """The IDs of those that are no service of one of the node's allocations."""
        foreign = {instance.id for instance in instances}
        for allocation in allocations.load(self._store, {instance.allocation_id for instance in instances}):
            if allocation.node_id == self._node_id:
                stored = jobs.version(self._store, allocation.job_key, allocation.job_version)
                group = stored.job.group(allocation.group) if stored else None
                names = [service.name for service in group.all_services()] if group else []
                foreign -= {instance.id for instance in instances if _is_service_of(instance, allocation, names)}
        return foreign


def _is_service_of(instance: ServiceInstance, allocation: Allocation, declared: list[str]) -> bool:
    owner = allocation.id, allocation.node_id, allocation.namespace, allocation.job_id
    return (
        (instance.allocation_id, instance.node_id, instance.namespace, instance.job_id) == owner
        and instance.id.startswith(id_prefix(allocation.id))
        and any(could_become(name, instance.name) for name in declared)
    )
