"""The output of finished batch tasks, within one budget for the whole cluster. The oldest makes room for the newest."""

from collections.abc import Iterable, Mapping, Sequence

from serai.model.allocation import Allocation
from serai.model.stored_form import encode
from serai.model.task_output import DEFAULT_BUDGET_MB, AllocationOutput, TaskOutput
from serai.store.redis import keys
from serai.store.redis.connection import Store
from serai.store.redis.parsing import parse
from serai.store.redis.transaction import Transaction

KEPT_FOR = ("batch", "sysbatch")
BYTES, BUDGET = "bytes", "budget"
"""The fields of `keys.OUTPUT_SPACE`."""


def keep(transaction: Transaction, allocation: Allocation, tasks: Mapping[str, TaskOutput]) -> None:
    """Stores the output of a batch allocation's tasks. It reads nothing, and a repeated report changes nothing."""
    written = {name: output for name, output in tasks.items() if output != _SILENT}
    if written and allocation.job_type in KEPT_FOR:
        text = encode(AllocationOutput(tasks=written))
        transaction.keep_output(field(allocation.namespace, allocation.id), text, DEFAULT_BUDGET_MB << 20)


def load(store: Store, namespace: str, allocation_ids: Sequence[str]) -> dict[str, AllocationOutput | None]:
    """By allocation ID, for those that wrote anything. None stands for output that is no longer kept."""
    ids = {field(namespace, each): each for each in allocation_ids}
    texts = store.fields((keys.OUTPUT, list(ids)))[0]
    found = parse(AllocationOutput, keys.OUTPUT, {name: text for name, text in texts.items() if text})
    return {ids[name]: found.get(name) for name in texts}


def forget(transaction: Transaction, namespace: str, allocation_ids: Iterable[str]) -> None:
    transaction.forget_output([field(namespace, each) for each in allocation_ids])


def set_budget(store: Store, transaction: Transaction, budget_mb: int) -> None:
    """Sets the budget, which the next output to be stored enforces. It is at most a quarter of Redis's own limit."""
    limit = int(store.info().get("maxmemory") or 0)
    budget = min(budget_mb << 20, limit // 4) if limit else budget_mb << 20
    if budget != int(store.call("HGET", keys.OUTPUT_SPACE, BUDGET) or DEFAULT_BUDGET_MB << 20):
        transaction.call("HSET", keys.OUTPUT_SPACE, BUDGET, budget)


def field(namespace: str, allocation_id: str) -> str:
    """The namespace is part of it, so that the right to read logs in one gives nothing of another."""
    return f"{namespace}/{allocation_id}"


_SILENT = TaskOutput()
