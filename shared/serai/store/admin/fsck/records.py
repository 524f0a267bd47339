"""Parses the records in a dump, and lists those that cannot be read."""

from functools import cached_property
from typing import Any

from serai.events.message import Message
from serai.model.acl import AclPolicy, AclRole, AclToken
from serai.model.allocation import Allocation, AllocationState
from serai.model.deployment import Deployment
from serai.model.evaluation import Evaluation
from serai.model.job_history import ScalingEvents, StoredSource, VersionTags
from serai.model.keyring import Key
from serai.model.namespace import Namespace
from serai.model.node import Node
from serai.model.outcome import Attempt, Outcome
from serai.model.pool import Pool
from serai.model.stored_job import JobState, StoredJob
from serai.model.task_output import AllocationOutput
from serai.model.variable import StoredVariable
from serai.model.volume import DynamicVolume, VolumeClaim
from serai.store.admin.dump import Dump
from serai.store.queues import inbox
from serai.store.redis import keys
from serai.store.redis.failures import UnreadableError
from serai.store.redis.parsing import R, parse_one


class DumpedRecords:
    def __init__(self, dump: Dump) -> None:
        self.dump = dump
        self.unreadable: list[str] = []
        self.index = int(self.contents(keys.INDEX) or 0)
        self.nodes = self._read(Node, keys.NODES)
        self.pools = self._read(Pool, keys.POOLS)
        self.jobs = self._read(StoredJob, keys.JOBS)
        self.versions = {job: self._read(StoredJob, keys.versions(job)) for job in self.jobs}
        tables = [key for key in dump if key.startswith(keys.job_sources(""))]
        self.sources = {key.removeprefix(keys.job_sources("")): self._read(StoredSource, key) for key in tables}
        self.tags = self._read(VersionTags, keys.VERSION_TAGS)
        self._read(ScalingEvents, keys.SCALING_EVENTS)
        self.states = self._read(JobState, keys.JOB_STATES)
        self.evaluations = self._read(Evaluation, keys.EVALUATIONS)
        self.deployments = self._read(Deployment, keys.DEPLOYMENTS)
        self.namespaces = self._read(Namespace, keys.NAMESPACES)
        self.acl_policies = self._read(AclPolicy, keys.ACL_POLICIES)
        self.acl_roles = self._read(AclRole, keys.ACL_ROLES)
        self.acl_tokens = self._read(AclToken, keys.ACL_TOKENS)
        self.keyring = self._read(Key, keys.KEYRING)
        self.variables = self._read(StoredVariable, keys.VARIABLES)
        self.volumes = self._read(DynamicVolume, keys.VOLUMES)
        self.volume_claims = self._read(VolumeClaim, keys.VOLUME_CLAIMS)
        self.output = {name: text for name, text in self._hash(keys.OUTPUT).items() if text}
        self._read(AllocationOutput, keys.OUTPUT, self.output)
        self.outcomes = self._read(Outcome, keys.OUTCOMES)
        self.attempts = {job: self._read(Attempt, keys.job_attempts(job)) for job in self.jobs}
        reports = self._read(AllocationState, keys.ALLOCATION_STATES)
        self.allocations = {
            name: allocation.changed(state=reports[name]) if name in reports else allocation
            for name, allocation in self._read(Allocation, keys.ALLOCATIONS).items()
        }
        self.occupants: dict[str, list[Allocation]] = {}
        for allocation in self.allocations.values():
            if allocation.live:
                self.occupants.setdefault(allocation.node_id, []).append(allocation)

    def contents(self, key: str) -> Any:
        """What the key holds, or an empty dictionary if it does not exist."""
        return self.dump.get(key, ("", {}))[1]

    def queued(self, message: Message) -> bool:
        parts: tuple[keys.InboxPart, ...] = ("due", "leased", "parked")
        in_inbox = any(message.item in self.contents(keys.inbox(message.queue, part)) for part in parts)
        return in_inbox or (message.queue, message.item) in self._in_lanes

    @cached_property
    def _in_lanes(self) -> set[tuple[str, str]]:
        return {
            (queue, item)
            for queue in inbox.NAMES
            for place in self.contents(keys.inbox(queue, "due"))
            if place.startswith("lane:")
            for item in self.contents(keys.lane(queue, place.removeprefix("lane:")))
        }

    def _hash(self, table: str) -> dict[str, str]:
        if not isinstance(self.contents(table), dict):
            self.unreadable.append(f"The key {table} is not a hash.")
            del self.dump[table]
        texts: dict[str, str] = self.contents(table)
        return texts

    def _read(self, kind: type[R], table: str, texts: dict[str, str] | None = None) -> dict[str, R]:
        found: dict[str, R] = {}
        for name, text in (self._hash(table) if texts is None else texts).items():
            try:
                found[name] = parse_one(kind, table, name, text)
            except UnreadableError as error:
                self.unreadable.append(str(error))
        return found
