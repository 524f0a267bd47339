"""Periodic launches, the audit, and collecting what jobs leave behind."""

from serai.events.catalogue import AuditBlockedJobs, CollectJob, CollectReceipts, LaunchPeriodicJob, RequestAudit
from serai.scheduling.reconcile.garbage_collection import Retention
from serai.store.admin import collection
from serai.store.jobs import children, jobs, outcomes, output, submissions, views
from serai.store.queues import timers
from serai.submissions import periodic
from serai_workers.keeper.timers.handler import TimerContext

RECEIPTS_EVERY_S = 10.0
# Collecting a few at a time would keep the keeper busy for no gain.
MIN_COLLECTION_GAP_S = 10.0
MAX_WAITING_LAUNCHES = 10
VALIDATOR_RECHECK_S = 1.0


def launch_periodic(context: TimerContext, message: LaunchPeriodicJob) -> float | None:
    stored, planned = jobs.get(context.store, message.job), timers.next_launch(context.store, message.job)
    if stored is None or stored.stop or stored.hold or periodic.why_no_launches(stored.job):
        timers.set_next_launch(context.transaction, message.job, None)
        return None
    job = stored.job
    due_at = planned.due_at if planned else None
    if due_at is None or (planned and planned.job_revision != stored.revision and due_at > stored.submitted_at):
        due_at = periodic.next_launch(job, stored.submitted_at)
    if due_at is not None and due_at <= context.now:
        exclusive = periodic.prohibits_overlap(job)
        # While no validator takes the launches, those that fall due merge into one, as in any outage.
        if submissions.waiting(context.store, message.job) >= (1 if exclusive else MAX_WAITING_LAUNCHES):
            return VALIDATOR_RECHECK_S
        # The validator checks for overlap again. Checking here spares the event log a refusal at each launch.
        if not (exclusive and children.unfinished(context.store, message.job)):
            submissions.queue(
                context.transaction, periodic.scheduled(job, periodic.due_launch(job, due_at, context.now))
            )
        due_at = periodic.next_launch(job, context.now)
    launch_next = None if due_at is None else timers.NextLaunch(job_revision=stored.revision, due_at=due_at)
    timers.set_next_launch(context.transaction, message.job, launch_next)
    return None if due_at is None else max(due_at - context.now, 0.01)


def request_audit(context: TimerContext, message: RequestAudit) -> float:
    if jobs.some_blocked(context.store, 1):
        context.transaction.send(AuditBlockedJobs())
    return context.settings.audit_every_s


def collect_job(context: TimerContext, message: CollectJob) -> float | None:
    snapshot = views.load(context.store, [message.job]).get(message.job)
    if snapshot is None:
        return None
    retention = Retention(context.settings.keep_finished_s, context.settings.keep_dead_jobs_s)
    garbage = collection.collect_job(context.store, context.transaction, snapshot, retention, context.now)
    return None if garbage.again_at is None else max(garbage.again_at - context.now, MIN_COLLECTION_GAP_S)


def collect_receipts(context: TimerContext, message: CollectReceipts) -> float:
    more = collection.collect_receipts(context.store, context.transaction, context.settings.keep_finished_s)
    more |= outcomes.expire(context.store, context.transaction, context.settings.keep_results_s)
    output.set_budget(context.store, context.transaction, context.settings.result_budget_mb)
    return 0 if more else RECEIPTS_EVERY_S
