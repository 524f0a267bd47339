"""Finds what needs attention from summaries and indexes, so that its cost follows the trouble and not the cluster."""

import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import cache, partial

from serai.explain.trouble import attention, drains
from serai.explain.trouble import nodes as node_chains
from serai.explain.trouble.facts import JobFacts, Records
from serai.model.allocation import Allocation
from serai.model.chain import Concern
from serai.model.deployment import Deployment
from serai.model.job_entry import JobEntry
from serai.model.node import Node
from serai.security.rights import Rights
from serai.store.admin import config
from serai.store.jobs import allocations, jobs, troubled
from serai.store.nodes import rollouts
from serai.store.queues import inbox
from serai.store.redis import keys
from serai.store.redis.connection import Store

MAX_ALLOCATIONS = 300
MAX_OF_JOB = 10
"""The troubled allocations that are read in all, and of one job. Every job gets at least one."""
MAX_RUNS = 10
"""The runs of one parent that are read. The others count by their summaries."""
MAX_DRAINS = 100


class Survey:
    """`entries` are the jobs that the caller may read."""

    def __init__(self, store: Store, rights: Rights, entries: Sequence[JobEntry]) -> None:
        self._store, self._rights, self._now = store, rights, time.time()
        self._entries = {each.key: each for each in entries}
        self._facts: dict[str, JobFacts] = {}

    def concerns(self, nodes: Mapping[str, Node]) -> list[Concern]:
        found = [*self._of_jobs(), *self._of_nodes(nodes)]
        if self._rights.may("operator", "read"):
            paused = config.scheduler(self._store).paused
            for name in inbox.NAMES:
                found += attention.queue_concerns(inbox.status(self._store, name), paused and name == inbox.PLACEMENT)
        halted = (each for each in rollouts.load(self._store).values() if each.status == "halted")
        return found + [
            attention.rollout_concern(each) for each in halted if self._rights.on_node_pool(each.pool, "read")
        ]

    def _of_jobs(self) -> Iterator[Concern]:
        now = self._now
        current = {key: each for key, each in self._entries.items() if not attention.has_ended_long_ago(each, now)}
        deploying = self._deployments(
            [key for key, each in current.items() if attention.may_have_deployment_trouble(each, now)]
        )
        indexed = {
            job: entries
            for job, entries in troubled.by_job(self._store).items()
            if job in current and (job in deploying or attention.may_still_fail(current[job], entries[0].urgency, now))
        }
        candidates = {*indexed, *deploying, *(key for key, each in current.items() if attention.shows_trouble(each))}
        read, unread = self._sampled(sorted(candidates, key=lambda key: -current[key].state.modified_at))
        sampled = self._allocations({job: indexed[job] for job in read if job in indexed})
        # A job's version tells which secrets to take out of a runner's message.
        records = Records(version=cache(partial(jobs.version, self._store)))
        for job in read:
            own = sampled.get(job, [])
            is_part = len(own) < len(indexed.get(job, ()))
            self._facts[job] = JobFacts(current[job], now, own, deploying.get(job, ()), records, is_part, brief=True)
            concerns = attention.job_concerns(self._facts[job])
            if concerns and (alike := unread.pop(_likeness(current[job]), 0)):
                concerns[0] = concerns[0].changed(alike=alike)
            yield from concerns

    def _sampled(self, candidates: Sequence[str]) -> tuple[list[str], Counter[object]]:
        """The jobs to read, and how many like runs there are beyond those."""
        seen, read, unread = Counter[object](), [], Counter[object]()
        for job in candidates:
            seen[likeness := _likeness(self._entries[job])] += 1
            if seen[likeness] <= MAX_RUNS:
                read.append(job)
            elif attention.shows_trouble(self._entries[job]):
                unread[likeness] += 1
        return read, unread

    def _deployments(self, job_keys: Sequence[str]) -> dict[str, list[Deployment]]:
        """The last two of each job that has one among them which has not ended well."""
        names = self._store.batch(("ZRANGE", keys.job_deployments(job), -2, -1) for job in job_keys)
        found: dict[str, list[Deployment]] = {}
        for each in self._store.records(Deployment, keys.DEPLOYMENTS, (name for own in names for name in own)).values():
            if each.status not in ("successful", "cancelled"):
                found.setdefault(each.job_key, []).append(each)
        return found

    def _allocations(self, indexed: Mapping[str, Sequence[troubled.Entry]]) -> dict[str, list[Allocation]]:
        each_job = min(MAX_OF_JOB, max(1, MAX_ALLOCATIONS // max(1, len(indexed))))
        found: dict[str, list[Allocation]] = {}
        for each in allocations.load(
            self._store, [one.allocation_id for own in indexed.values() for one in own[:each_job]]
        ):
            found.setdefault(each.job_key, []).append(each)
        return found

    def _of_nodes(self, nodes: Mapping[str, Node]) -> Iterator[Concern]:
        unwell = [node for node in nodes.values() if node_chains.needs_attention(node)]
        for node in unwell:
            yield from map(attention.in_brief, node_chains.node_chains(node, Records(), self._now))
        draining = sorted(
            (node for node in unwell if node.drain), key=lambda node: node.drain.started_at if node.drain else 0
        )
        for node in draining[:MAX_DRAINS]:
            on_node = allocations.on_node(self._store, node.id)
            if chain := drains.drain_chain(node, on_node, self._job_facts, Records(), self._now):
                yield attention.in_brief(chain)

    def _job_facts(self, job: str) -> JobFacts | None:
        entry = self._entries.get(job)
        return self._facts.get(job) or (entry and JobFacts(entry, self._now))


def _likeness(entry: JobEntry) -> object:
    """The same for the runs of one parent that are in one state, and for no other two jobs."""
    return entry.job.namespace, attention.parent_of(entry.job.id), entry.state.status, entry.blocked is not None
