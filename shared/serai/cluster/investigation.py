"""Reads what `serai.explain.trouble` decides from, as far as one caller may see it, for one answer."""

import time
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cache, partial

from serai.explain.trouble import drains, runs, summaries
from serai.explain.trouble import jobs as job_chains
from serai.explain.trouble import nodes as node_chains
from serai.explain.trouble.facts import JobFacts, Records
from serai.explain.trouble.ranking import worst_first
from serai.explain.trouble.symptoms import symptoms_of
from serai.model.allocation import Allocation
from serai.model.chain import Chain, Findings, Subject
from serai.model.deployment import Deployment
from serai.model.event import Event
from serai.model.job_entry import JobEntry, JobHeader
from serai.model.node import Node
from serai.model.problem import not_found
from serai.model.record import job_key, split_job_key
from serai.model.stored_job import JobState
from serai.model.task_output import TaskOutput
from serai.preview.diff import job_diff
from serai.security.rights import Rights
from serai.security.visibility import reads_job, visible_event
from serai.store.admin.event_search import EventSearch
from serai.store.jobs import allocations, deployments, evaluations, jobs
from serai.store.nodes import nodes
from serai.store.redis.connection import Store

MAX_JOBS_OF_NODE = 10
MAX_OUTPUTS = 5


class Investigation:
    """Without `outputs_of`, no chain has output."""

    def __init__(
        self,
        store: Store,
        rights: Rights,
        allocations_of: Callable[[str], Sequence[Allocation]],
        outputs_of: Callable[[Sequence[Chain]], Sequence[TaskOutput | str]] | None,
    ) -> None:
        self._store, self._rights, self._now = store, rights, time.time()
        self._allocations_of, self._outputs_of = allocations_of, outputs_of
        search, self._known_nodes = EventSearch(store), dict[str, Node]()
        self._records = Records(
            nodes=lambda node_ids: self._nodes(node_ids) if rights.may("node", "read") else {},
            history=cache(lambda node_id: self._visible(nodes.history(store, node_id))),
            logged=cache(lambda event_type: self._visible(search.logged(event_type))),
            version=cache(partial(jobs.version, store)),
            diff=job_diff,
        )
        self._facts = cache(self._read_facts)

    def job(self, job: str) -> Findings:
        facts = self._required(job)
        header = facts.entry.job
        chains = self._with_outputs(self._of_runs(facts) if header.launches else job_chains.job_chains(facts))
        subject = Subject(kind="job", id=header.id, name=header.id, namespace=header.namespace)
        return Findings(subject=subject, summary=summaries.of_job(facts, chains), chains=chains)

    def allocation(self, placed: Allocation) -> Findings:
        """`placed` need not have its state."""
        facts = self._required(placed.job_key)
        allocation = next((each for each in facts.allocations if each.id == placed.id), placed)
        found = job_chains.allocation_chains(facts, allocation)
        node = self._records.nodes([allocation.node_id]).get(allocation.node_id)
        if node and (allocation.unknown or allocation.client_status == "pending"):
            of_node = node_chains.node_chains(node, self._records, self._now)
            found = [*(each for each in of_node if each.kind != "ineligible"), *found]
        subject = Subject(kind="allocation", id=allocation.id, name=allocation.name, namespace=allocation.namespace)
        summary = summaries.of_allocation(allocation, found)
        return Findings(subject=subject, summary=summary, chains=self._with_outputs(found))

    def deployment(self, deployment: Deployment) -> Findings:
        found = job_chains.deployment_chains(self._required(deployment.job_key), deployment)
        subject = Subject(kind="deployment", id=deployment.id, name=deployment.id[:8], namespace=deployment.namespace)
        summary = summaries.of_deployment(deployment, self._now)
        return Findings(subject=subject, summary=summary, chains=self._with_outputs(found))

    def node(self, node: Node) -> Findings:
        on_node, now = allocations.on_node(self._store, node.id), self._now
        own, found = [*node_chains.node_chains(node, self._records, now)], list[Chain]()
        own += filter(None, [drains.drain_chain(node, on_node, self._facts, self._records, now)])
        readable = [each for each in on_node if reads_job(self._rights, each.job_key)]
        symptoms = sorted(
            (one for each in readable for one in symptoms_of(each, now)), key=lambda one: (not one.ongoing, -one.latest)
        )
        for job in list(dict.fromkeys(each.allocation.job_key for each in symptoms))[:MAX_JOBS_OF_NODE]:
            found += job_chains.job_chains(facts, node.id) if (facts := self._facts(job)) else ()
        # What is wrong with the node itself was asked about, so it comes before any job's trouble.
        found = [*sorted(own, key=worst_first), *sorted(found, key=worst_first)][: job_chains.MAX_CHAINS]
        chains = self._with_outputs(sorted(found, key=lambda each: each.severity == "notice"))
        subject = Subject(kind="node", id=node.id, name=node.name)
        summary = summaries.of_node(node, readable, chains, hides_some=len(readable) < len(on_node))
        return Findings(subject=subject, summary=summary, chains=chains)

    def _of_runs(self, parent: JobFacts) -> list[Chain]:
        # A run's ID has its time in it, so the latest sort last.
        latest = jobs.children(self._store, parent.entry.key)[-runs.LATEST_RUNS :]
        stored = parent.version(parent.entry.job.version)
        periodic = stored is not None and stored.job.parameterized is None
        return runs.run_chains([*filter(None, map(self._facts, latest))], periodic)

    def _required(self, job: str) -> JobFacts:
        if (facts := self._facts(job)) is None:
            raise not_found("job", split_job_key(job)[1])
        return facts

    def _read_facts(self, job: str) -> JobFacts | None:
        store = self._store
        if not reads_job(self._rights, job) or (stored := jobs.get(store, job)) is None:
            return None
        state = jobs.states(store, [job]).get(job) or JobState()
        blocked = evaluations.get(store, state.blocked_eval) if state.blocked_eval else None
        entry = JobEntry(job, JobHeader.of(stored), state, blocked)
        return JobFacts(entry, self._now, self._allocations_of(job), deployments.load(store, job), self._records)

    def _nodes(self, node_ids: Collection[str]) -> Mapping[str, Node]:
        known = self._known_nodes
        if missing := [each for each in node_ids if each not in known]:
            known |= nodes.load(self._store, missing)
        return {each: known[each] for each in node_ids if each in known}

    def _visible(self, events: Sequence[Event]) -> list[Event]:
        return [event for each in events if (event := visible_event(self._rights, each))]

    def _with_outputs(self, chains: Sequence[Chain]) -> tuple[Chain, ...]:
        wanting = [each for each in chains if each.output is not None][:MAX_OUTPUTS] if self._outputs_of else []
        allowed = [each for each in wanting if self._rights.in_namespace(each.namespace, "read-logs", "read-fs")]
        written = dict(zip(allowed, self._outputs_of(allowed), strict=True)) if self._outputs_of and allowed else {}

        def completed(chain: Chain) -> Chain:
            if chain not in wanting:
                return chain.changed(output=None)
            facts = self._required(job_key(chain.namespace, chain.job_id))
            return job_chains.with_output(facts, chain, written.get(chain, "this token lacks read-logs"))

        return tuple(map(completed, chains))
