"""The output of finished batch tasks, within one budget for the whole cluster. The oldest makes room for the newest."""

from collections.abc import Iterable, Mapping, Sequence

from serai.model.allocation import Allocation
from serai.model.stored_form import encode
from serai.model.task_output import AllocationOutput, TaskOutput
from serai.store.redis import keys
from serai.store.redis.connection import Store
from serai.store.redis.parsing import parse
from serai.store.redis.transaction import Transaction

DEFAULT_BUDGET_MB = 256
BYTES, BUDGET = "bytes", "budget"
"""The fields of `keys.OUTPUT_SPACE`."""


def keep(transaction: Transaction, allocation: Allocation, tasks: Mapping[str, TaskOutput]) -> None:
    """Stores the output of a batch allocation's tasks. It reads nothing, and a repeated report changes nothing."""
    written = {name: output for name, output in tasks.items() if output != _SILENT}
    if written and allocation.job_type in ("batch", "sysbatch"):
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


def field(namespace: str, allocation_id: str) -> str:
    """The namespace is part of it, so that the right to read logs in one gives nothing of another."""
    return f"{namespace}/{allocation_id}"


_SILENT = TaskOutput()
