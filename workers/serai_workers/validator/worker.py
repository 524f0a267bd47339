"""The validator: admits each submission in its job's order, and releases the jobs that no longer have to wait."""

from functools import partial

import structlog
from pydantic import ValidationError

from serai.events.catalogue import ReleaseJob, ValidateSubmission
from serai.model.record import split_job_key
from serai.model.stored_form import first_error
from serai.model.stored_job import StoredJob
from serai.model.submission import Submission
from serai.settings import AclSettings
from serai.store.access.namespaces import NamespaceGate
from serai.store.jobs import bulk_dispatch, jobs, submissions
from serai.store.jobs.submissions import NextSubmissions
from serai.store.queues import inbox
from serai.store.queues.inbox import Lease
from serai.store.queues.loop import Handler, Worker
from serai.store.redis.connection import Store
from serai.store.redis.transaction import Transaction, commit_each
from serai_workers.validator.admission import Admission
from serai_workers.validator.holds import Holds

SETTINGS = AclSettings
RUNS_PER_BATCH = 200
"""How many runs of `dispatch_many` are admitted before other jobs' submissions have their turn."""

log = structlog.get_logger()


def run(settings: AclSettings) -> None:
    store = Store.open(settings.redis_url)
    Worker(store, inbox.VALIDATOR, handler(store, settings.acl)).run()


def handler(store: Store, acls_on: bool | None = None) -> Handler:
    return partial(_validate, store, acls_on)


def _validate(store: Store, acls_on: bool | None, lease: Lease) -> None:
    """Handles one batch: the oldest submissions of each job in it, and the releases."""
    names = [message.job for message in lease.of_type(ValidateSubmission)]
    stored, transactions = jobs.load(store, names), []
    unreadable = jobs.existing(store, [name for name in names if name not in stored])
    heads = submissions.peek(store, names, RUNS_PER_BATCH)
    # Read after the submissions, so that a namespace which was created before one of them is seen.
    gate = NamespaceGate(store, [split_job_key(name)[0] for name in names], acls_on)
    for message in lease.of_type(ReleaseJob):
        with lease.isolating(message):
            transactions.append(_release(store, lease, message))
    for head in heads:
        with lease.isolating(ValidateSubmission(job=head.job)):
            # `get` raises for a job that cannot be read, so that its submissions are parked with the reason.
            old = jobs.get(store, head.job) if head.job in unreadable else stored.get(head.job)
            transactions.append(_answer(store, lease, gate, head, old))
        if transactions and transactions[-1].awaits_jobs:
            # The next job's search for cycles has to see this one, or its commit would be refused.
            commit_each(store, transactions)
            transactions = []
    commit_each(store, transactions)


def _answer(
    store: Store, lease: Lease, gate: NamespaceGate, head: NextSubmissions, old: StoredJob | None
) -> Transaction:
    """The transaction that takes the submissions off their list, and stores their verdicts and their effect."""
    transaction, batch = submissions.pop(lease, head), []
    for text in head.texts:
        try:
            batch.append(Submission.model_validate_json(text))
        except ValidationError as error:
            log.error("dropped an unreadable submission", job=head.job, reason=first_error(error))
            reason = f"this release of serai cannot read the request ({first_error(error)})"
            submissions.refuse_unread(transaction, head.job, text, reason)
    batch += bulk_dispatch.overtake(store, transaction, head)
    Admission(store, transaction, gate, old, batch).answer()
    return transaction


def _release(store: Store, lease: Lease, message: ReleaseJob) -> Transaction:
    transaction = Transaction()
    Holds(store, transaction).release(message.job)
    lease.acknowledge(transaction, message)
    return transaction
