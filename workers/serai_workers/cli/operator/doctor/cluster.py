"""Whether the workers are there and keep up, and whether they can read the records."""

from collections.abc import Iterator, Sequence

from serai.model.queue_status import QueueStatus
from serai.model.scheduler_config import RESUME_COMMAND
from serai.model.wording import counted, listed
from serai_workers.cli.display import output
from serai_workers.cli.operator.doctor.result import DoctorResult

BEHIND_S = 10

_CONSEQUENCES = {
    "validator": "no submitted job is stored",
    "placement": "nothing is placed",
    "keeper": "silent nodes are not marked down and timers do not run",
}


def workers(queues: Sequence[QueueStatus]) -> Iterator[DoctorResult]:
    for queue in queues:
        check, start = f"workers.{queue.name}", f"`serai worker {queue.name}`"
        due = f"{counted(queue.due, 'item')} due" + (
            f", the oldest for {output.duration(queue.oldest_s)}" * bool(queue.due)
        )
        if not queue.workers:
            message = f"None is running, so {_CONSEQUENCES[queue.name]}; {due}."
            yield DoctorResult(check, "failure", message, f"Start {start}, or `serai dev` on a single machine.")
        elif queue.paused:
            message = f"It is paused, so {_CONSEQUENCES[queue.name]}; {due}."
            yield DoctorResult(check, "failure", message, f"Resume it with {RESUME_COMMAND}.")
        elif queue.oldest_s > BEHIND_S:
            message = f"{len(queue.workers)} running, but behind: {due}."
            yield DoctorResult(check, "warning", message, f"Read its log for errors, or start another {start}.")
        else:
            yield DoctorResult(check, "ok", f"{len(queue.workers)} running; {due}.")
    if parked := [_parked(queue, item) for queue in queues for item in queue.parked]:
        message = f"{counted(len(parked), 'item')} kept failing and will not be tried again: {listed(parked, most=3)}."
        fix = "Mend the cause, then `serai queue retry`. `serai queue status` lists them all."
        yield DoctorResult("workers.parked", "failure", message, fix)
    else:
        yield DoctorResult("workers.parked", "ok", "No work is parked.")


def _parked(queue: QueueStatus, item: str) -> str:
    reason = queue.reasons.get(item, "").rstrip(".")
    return f"{item} ({queue.name}{': ' * bool(reason)}{reason})"


def records(unreadable: Sequence[str]) -> DoctorResult:
    if not unreadable:
        return DoctorResult("store.records", "ok", "Every record can be read.")
    message = " ".join(unreadable[:3]) + f" Nor can {len(unreadable) - 3:,} more." * (len(unreadable) > 3)
    fix = (
        "If a newer release wrote it, upgrade this one. Otherwise report a node again or restart its probe; for "
        "another record, restore a snapshot, or delete it with HDEL and run `serai fsck -repair`."
    )
    return DoctorResult("store.records", "failure", message, fix)


def audit(placed: int) -> DoctorResult:
    if not placed:
        return DoctorResult("workers.audit", "ok", "No wake-up has been missed.")
    message = f"The audit has placed {counted(placed, 'job')} that no change had woken, up to a minute late."
    return DoctorResult(
        "workers.audit", "warning", message, 'This is a bug: report it, with placement\'s "audit" log lines.'
    )
