"""The record of who signalled a task, or ran a command in one."""

from collections.abc import Mapping

from serai.events.catalogue import EventType
from serai.model.allocation import Allocation
from serai.model.event import Event
from serai.store.redis.connection import Store
from serai.store.redis.transaction import Transaction, commit


def log_exec(store: Store, allocation: Allocation, task: str, program: str, action: str, *, terminal: bool) -> None:
    data: dict[str, str | bool] = {"task": task, "program": program, "action": action, "terminal": terminal}
    _log(store, EventType.ALLOCATION_EXEC_REQUESTED, allocation, data)


def log_signal(store: Store, allocation: Allocation, task: str, signal: str) -> None:
    _log(store, EventType.ALLOCATION_SIGNALED, allocation, {"task": task, "signal": signal})


def _log(store: Store, kind: EventType, allocation: Allocation, data: Mapping[str, str | bool]) -> None:
    transaction = Transaction()
    transaction.log(
        Event(
            type=kind,
            node=allocation.node,
            node_id=allocation.node_id,
            namespace=allocation.namespace,
            job_id=allocation.job_id,
            data={"allocation": allocation.id, **{key: value for key, value in data.items() if value}},
        )
    )
    commit(store, transaction)
