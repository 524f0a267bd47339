"""Reads allocations with their states, and stores runners' reports and operators' requests to stop one."""

import time
from collections.abc import Iterable, Mapping, Sequence

from serai.events.catalogue import EvaluateJob, EventType
from serai.model.allocation import Allocation, AllocationState, awaits_restart
from serai.model.evaluation import Evaluation
from serai.model.event import Event
from serai.model.problem import NotFoundError
from serai.model.record import new_id
from serai.model.task_output import AllocationOutput
from serai.store.jobs import evaluations, output, troubled
from serai.store.redis import keys
from serai.store.redis.connection import Store
from serai.store.redis.parsing import parse
from serai.store.redis.transaction import Transaction, commit, retry_on_conflict


def joined(texts: Mapping[str, str], states: Mapping[str, str]) -> dict[str, str]:
    """The JSON of each allocation, joined from placement's record and its runner's, which are stored apart."""
    return {name: f'{text[:-1]},"state":{states[name]}}}' if name in states else text for name, text in texts.items()}


def in_order(allocations: Iterable[Allocation]) -> list[Allocation]:
    return sorted(allocations, key=lambda found: (found.created_at, found.group, found.index, found.id))


def load(store: Store, allocation_ids: Iterable[str] | None = None) -> list[Allocation]:
    """The named allocations that exist, or all, oldest first."""
    names = store.call("HKEYS", keys.ALLOCATIONS) if allocation_ids is None else list(allocation_ids)
    return in_order(parse(Allocation, keys.ALLOCATIONS, texts_of(store, names)).values())


def texts_of(store: Store, allocation_ids: Sequence[str]) -> dict[str, str]:
    """The JSON of each of the allocations that exists, with its state."""
    return joined(*store.fields((keys.ALLOCATIONS, allocation_ids), (keys.ALLOCATION_STATES, allocation_ids)))


def of_job(store: Store, job: str) -> list[Allocation]:
    return load(store, store.call("SMEMBERS", keys.job_allocations(job)))


def on_node(store: Store, node_id: str) -> list[Allocation]:
    """The node's allocations, including stopped and finished ones until they are collected."""
    return load(store, store.call("SMEMBERS", keys.node_allocations(node_id)))


def occupants(store: Store, node_ids: Iterable[str]) -> list[Allocation]:
    """The allocations that count against these nodes' capacity."""
    groups = store.batch(("SMEMBERS", keys.occupants(node_id)) for node_id in node_ids)
    return load(store, (name for names in groups for name in names))


def has_unreadable_occupant(store: Store, node_id: str) -> bool:
    """Whether an allocation that counts against the node's capacity has a record which cannot be read."""
    texts = texts_of(store, list(store.call("SMEMBERS", keys.occupants(node_id))))
    return len(parse(Allocation, keys.ALLOCATIONS, texts)) < len(texts)


def unfinished_on(store: Store, node_ids: Iterable[str]) -> list[Allocation]:
    """The nodes' allocations that have not been seen to end, whether or not they were told to stop."""
    groups = store.batch(("SMEMBERS", keys.node_allocations(node_id)) for node_id in node_ids)
    found = load(store, (name for names in groups for name in names))
    return [each for each in found if not (each.state.finished or each.lost)]


def invalidate_plans(transaction: Transaction, job: str) -> None:
    """Has the job evaluated again, and refuses any plan for it that was made before this transaction."""
    transaction.call("HSET", keys.PLAN_TOKENS, job, new_id())
    transaction.send(EvaluateJob(job=job))


def evaluate_again(transaction: Transaction, allocation: Allocation, trigger: str, now: float) -> Evaluation:
    """Queues an evaluation for the job of an allocation that was changed from outside the job's own plans."""
    invalidate_plans(transaction, allocation.job_key)
    evaluation = Evaluation(
        id=new_id(),
        namespace=allocation.namespace,
        job_id=allocation.job_id,
        job_version=allocation.job_version,
        type=allocation.job_type,
        priority=allocation.priority,
        triggered_by=trigger,
        created_at=now,
    )
    evaluations.queue(transaction, evaluation)
    return evaluation


def report_states(
    store: Store,
    states: Mapping[str, AllocationState],
    node_id: str = "",
    outputs: Mapping[str, AllocationOutput] | None = None,
) -> None:
    """Stores what a runner has seen. A finished allocation frees its claim, keeps its output, and stays finished.

    Reports on allocations that have been collected, or that are not on the node given, are dropped.
    """

    def attempt() -> None:
        transaction = Transaction()
        for allocation in load(store, states):
            if node_id in ("", allocation.node_id):
                _report(transaction, allocation, states[allocation.id], (outputs or {}).get(allocation.id))
        commit(store, transaction)

    retry_on_conflict(attempt)


def _report(
    transaction: Transaction, allocation: Allocation, state: AllocationState, written: AllocationOutput | None
) -> None:
    old, now = allocation.state, time.time()
    if state.finished and state.interrupted and allocation.desired_status == "run":
        # A restore or a failover has undone the order to stop it, or its runner stopped it while cut off. Its work is
        # not done, and it cannot start again.
        state = state.changed(status="lost", description="It was stopped, and the store has no order to stop it")
    if old.finished and state.status != old.status:
        return
    state = _merged(allocation, state)
    if state.healthy is not None and state.healthy_at is None:
        same = (state.healthy, state.health_version) == (old.healthy, old.health_version)
        state = state.changed(healthy_at=old.healthy_at if same else now)
    transaction.expect_revision(keys.ALLOCATIONS, allocation.id, allocation.revision)
    transaction.expect_revision(keys.ALLOCATION_STATES, allocation.id, old.revision)
    transaction.put(keys.ALLOCATION_STATES, {allocation.id: state.changed(modified_at=now)})
    troubled.index(transaction, allocation, state, now)
    if state.finished:
        transaction.release(allocation)
        if written:
            output.keep(transaction, allocation, written.tasks)
    if (state.status, state.healthy, state.health_version) != (old.status, old.healthy, old.health_version):
        transaction.send(EvaluateJob(job=allocation.job_key))
        data = {"allocation": allocation.id, "status": state.status, "healthy": state.healthy}
        transaction.log(_event(EventType.ALLOCATION_REPORTED, allocation, data))
    elif state.healthy and awaits_restart(state) != awaits_restart(old):
        # Another task keeps the status at "running", and a deployment or a drain may be waiting for this one.
        transaction.send(EvaluateJob(job=allocation.job_key))


def _merged(allocation: Allocation, state: AllocationState) -> AllocationState:
    """The reported state, with the stored values of what it leaves out.

    A runner and a script may both report, as with `health_check = "manual"`, and neither must erase the other.
    """
    old = allocation.state
    checks = state.failing_checks if state.tasks else old.failing_checks
    state = state.changed(tasks=state.tasks or old.tasks, address=state.address or old.address, failing_checks=checks)
    if state.healthy is not None:
        return state.changed(health_version=allocation.job_version) if state.health_version is None else state
    if old.healthy is None or old.health_version not in (None, allocation.job_version):
        return state
    description = state.description or ("" if state.finished else old.description)
    return state.changed(
        healthy=old.healthy, health_version=old.health_version, healthy_at=old.healthy_at, description=description
    )


def replace(store: Store, allocation_id: str) -> Evaluation:
    """Asks for the allocation to be stopped and placed again. Returns the evaluation that will do so."""

    def attempt() -> Evaluation:
        found = load(store, [allocation_id])
        if not found:
            raise NotFoundError(f'No allocation has the ID "{allocation_id}".')
        allocation, transaction = found[0].changed(replace=True, modified_at=time.time()), Transaction()
        transaction.expect_revision(keys.ALLOCATIONS, allocation.id, allocation.revision)
        transaction.put(keys.ALLOCATIONS, {allocation.id: allocation})
        transaction.log(_event(EventType.ALLOCATION_STOP_REQUESTED, allocation, {"allocation": allocation.id}))
        evaluation = evaluate_again(transaction, allocation, "alloc-stop", allocation.modified_at)
        commit(store, transaction)
        return evaluation

    return retry_on_conflict(attempt)


def log_restart(store: Store, allocation: Allocation, task: str) -> None:
    transaction, data = Transaction(), {"allocation": allocation.id, "task": task or None}
    transaction.log(_event(EventType.ALLOCATION_RESTARTED, allocation, data))
    commit(store, transaction)


def _event(kind: EventType, allocation: Allocation, data: Mapping[str, str | bool | None]) -> Event:
    return Event(
        type=kind,
        node=allocation.node,
        node_id=allocation.node_id,
        namespace=allocation.namespace,
        job_id=allocation.job_id,
        data={key: value for key, value in data.items() if value is not None},
    )
