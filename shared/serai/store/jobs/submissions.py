"""Each job's list of submissions: a client appends to it, and the validator pops them and stores their verdicts."""

from bisect import bisect
from collections.abc import Sequence
from contextlib import suppress
from itertools import accumulate, chain, takewhile
from typing import NamedTuple

from pydantic_core import from_json

from serai.events.catalogue import EventType, ValidateSubmission
from serai.model.evaluation import Evaluation
from serai.model.event import Event
from serai.model.problem import Problem, UnavailableError
from serai.model.record import new_id, split_job_key
from serai.model.submission import Submission, Verdict
from serai.security.actor import current_actor
from serai.store.queues import inbox
from serai.store.queues.inbox import Lease
from serai.store.redis import keys
from serai.store.redis.connection import FIELDS_PER_COMMAND, Command, Store
from serai.store.redis.transaction import Transaction, commit, commit_each

WAITING = "submissions-waiting"
RUNS_WAITING = "runs-waiting"
"""Counts those of `dispatch_many`, which have a limit of their own."""
MAX_WAITING = 20_000
# A call with more submissions than this takes turns with other work.
LARGE_CALL = 64
# One transaction admits them, and Redis answers nobody meanwhile.
RUN_BYTES_AT_ONCE = 256 << 10
ANSWER_KEPT_S = 30


class BacklogFullError(UnavailableError):
    """Too many submissions wait for a validator."""


class NextSubmissions(NamedTuple):
    """The oldest submissions that wait for one job: one, or several runs of `dispatch_many`, or none."""

    job: str
    texts: list[str]
    more: bool


def stored_form(submission: Submission) -> str:
    return submission.model_dump_json(exclude_defaults=True)


def is_run(text: str) -> bool:
    """Whether the stored submission is one of `dispatch_many`."""
    return text.startswith('{"run_id":')


def bulk_id(call_id: str, count: int) -> str:
    return call_id[-12:] if count > LARGE_CALL else ""


def queue(transaction: Transaction, submission: Submission, bulk: str = "") -> None:
    if (submission.actor, submission.run_id, submission.bulk_id) != (current_actor(), "", bulk):
        submission = submission.changed(actor=current_actor(), run_id="", bulk_id=bulk)
    transaction.schedule(keys.RECEIPTS, submission.id)
    transaction.call("RPUSH", keys.submissions(submission.job_key), stored_form(submission))
    transaction.call("HINCRBY", keys.COUNTERS, WAITING, 1)
    if submission.subject_key:
        transaction.call("HSET", keys.QUEUED_JOBS, submission.subject_key, submission.id)
    transaction.send_in_lane(ValidateSubmission(job=submission.job_key), bulk)


def submit(store: Store, submissions: Sequence[Submission]) -> None:
    """Queues the submissions in order, but for any whose ID has been seen before."""
    transactions, bulk = [], bulk_id(new_id(), len(submissions))
    for submission in submissions:
        transaction = Transaction()
        transaction.needs_memory = submission.action != "stop"
        transaction.expect_member(keys.RECEIPTS, submission.id, False)
        transaction.expect_below(keys.COUNTERS, WAITING, MAX_WAITING)
        queue(transaction, submission, bulk)
        transactions.append(transaction)
    # Refusing a large batch before any of it is queued leaves its sender in no doubt about what was taken.
    if len(submissions) > 1 and int(store.call("HGET", keys.COUNTERS, WAITING) or 0) + len(submissions) > MAX_WAITING:
        raise _backlog_full(len(submissions), len(submissions))
    if refused := sum(refusal.startswith("below") for refusal in commit_each(store, transactions)):
        raise _backlog_full(refused, len(submissions))


def _backlog_full(refused: int, count: int) -> BacklogFullError:
    what = "the submission" if count == 1 else f"{refused:,} of {count:,} submissions"
    return BacklogFullError(
        f"At most {MAX_WAITING:,} submissions may wait for a validator, so {what} could not be queued: "
        "start more validators, or submit more slowly."
    )


def peek(store: Store, jobs: Sequence[str], most_runs: int = 1) -> list[NextSubmissions]:
    """The jobs that have runs of `dispatch_many` next share `most_runs` among them, with at least one each."""
    lists = dict(zip(jobs, store.batch(("LRANGE", keys.submissions(job), 0, 1) for job in jobs), strict=True))
    with_runs = [job for job, texts in lists.items() if len(texts) > 1 and is_run(texts[0])]
    share = max(1, most_runs // max(1, len(with_runs)))
    lists.update(
        zip(with_runs, store.batch(("LRANGE", keys.submissions(job), 0, share) for job in with_runs), strict=True)
    )
    heads = []
    for job, texts in lists.items():
        runs = list(takewhile(is_run, texts[:share]))
        taken = runs[: bisect(list(accumulate(map(len, runs))), RUN_BYTES_AT_ONCE)] or texts[:1]
        heads.append(NextSubmissions(job, taken, len(texts) > len(taken)))
    return heads


def queued(store: Store, jobs: Sequence[str]) -> set[str]:
    """Those of the keys whose job a submission that has no verdict yet is to make or change."""
    return set(queued_by(store, jobs))


def queued_by(store: Store, jobs: Sequence[str]) -> dict[str, str]:
    """As `queued`, each with the ID of its latest submission."""
    listed = store.fields((keys.QUEUED_JOBS, jobs))[0]
    if not listed:
        return {}
    # A validator of an earlier release answers a submission and leaves it listed.
    names = list(listed.values())
    parts = [names[start : start + FIELDS_PER_COMMAND] for start in range(0, len(names), FIELDS_PER_COMMAND)]
    replies = store.batch(
        command for part in parts for command in (("HMGET", keys.VERDICTS, *part), ("ZMSCORE", keys.RECEIPTS, *part))
    )
    answers = zip(listed.items(), chain(*replies[::2]), chain(*replies[1::2]), strict=True)
    return {job: name for (job, name), verdict, receipt in answers if verdict is None and receipt is not None}


def waiting(store: Store, job: str) -> int:
    """How many of the job's submissions have no verdict yet."""
    return int(store.call("LLEN", keys.submissions(job)))


def pop(lease: Lease, head: NextSubmissions) -> Transaction:
    """Returns a transaction that takes the submissions off their list and acknowledges their message."""
    transaction = Transaction()
    _remove(transaction, head)
    if head.more:
        transaction.send(ValidateSubmission(job=head.job))
    lease.acknowledge(transaction, ValidateSubmission(job=head.job))
    return transaction


def _remove(transaction: Transaction, head: NextSubmissions) -> None:
    if head.texts:
        transaction.call("LTRIM", keys.submissions(head.job), len(head.texts), -1)
        transaction.call("HINCRBY", keys.COUNTERS, RUNS_WAITING if is_run(head.texts[0]) else WAITING, -len(head.texts))


def drop_oldest(store: Store, job: str) -> None:
    """Refuses the submission at the head of a parked job's list, without looking at the job in it."""
    (head,) = peek(store, [job])
    if not head.texts:
        return
    transaction = Transaction()
    transaction.expect_member(keys.inbox(inbox.VALIDATOR, "parked"), ValidateSubmission(job=job).item, True)
    _remove(transaction, head)
    reason = "an operator dropped this submission, which kept crashing the validator"
    refuse_unread(transaction, job, head.texts[0], reason)
    commit(store, transaction)


def refuse_unread(transaction: Transaction, job: str, text: str, reason: str) -> None:
    """Refuses a submission without parsing it. Its sender is told, provided that at least its ID can be read."""
    if known := identity_of(job, text):
        write_verdict(transaction, known, Verdict(accepted=False, problems=(Problem(reason),)))


def identity_of(job: str, text: str) -> Submission | None:
    """A stand-in with the stored submission's ID, and the key of the job that it is about. None if unreadable."""
    namespace, job_id = split_job_key(job)
    with suppress(ValueError, LookupError, TypeError):
        fields = from_json(text)
        name, run_id = fields["id"], fields.get("run_id", "")
        known = Submission(id=name, run_id=run_id, action="register", namespace=namespace, job_id=job_id)
        return known.changed(action="dispatch") if run_id or fields.get("action") in ("dispatch", "launch") else known
    return None


def write_verdict(transaction: Transaction, submission: Submission, verdict: Verdict, parent: str = "") -> None:
    """`parent` is the key of the job that launched the one which the submission is about, if any did."""
    transaction.put(keys.VERDICTS, {submission.id: verdict})
    transaction.schedule(keys.RECEIPTS, submission.id)
    if subject := submission.subject_key:
        transaction.delete_if_equal(keys.QUEUED_JOBS, subject, submission.id)
        if not verdict.accepted:
            # Other jobs may have waited for this submission, and no evaluation will follow it.
            transaction.announce_end(subject, parent)
    if not verdict.accepted:
        data = {"submission": submission.id, "reason": verdict.problems[0].message[:500]}
        transaction.log(
            Event(type=EventType.JOB_REJECTED, namespace=submission.namespace, job_id=submission.job_id, data=data)
        )
        notify_client(transaction, submission.id)


def notify_client(transaction: Transaction, submission_id: str) -> None:
    """Ends the wait of a client that blocks in `outcome`."""
    transaction.call("RPUSH", keys.answered(submission_id), 1)
    transaction.call("EXPIRE", keys.answered(submission_id), ANSWER_KEPT_S)


def outcome(store: Store, submission_id: str, wait_s: float = 0) -> tuple[Verdict | None, Evaluation | None]:
    """The verdict and evaluation so far, after waiting up to `wait_s` for the submission to be answered."""
    commands: list[Command] = [("BLPOP", keys.answered(submission_id), f"{wait_s:.3f}")] if wait_s >= 0.001 else []
    commands += [("HGET", keys.VERDICTS, submission_id), ("HGET", keys.EVALUATIONS, submission_id)]
    *_, verdict, evaluation = store.batch(commands)
    return (
        Verdict.model_validate_json(verdict) if verdict else None,
        Evaluation.model_validate_json(evaluation) if evaluation else None,
    )


def known(store: Store, submission_id: str) -> bool:
    return store.call("ZSCORE", keys.RECEIPTS, submission_id) is not None
