"""Stopping, scaling, reverting and retrying a job."""

from typing import Any

from serai.client.submitting import send
from serai.client.waiting import WaitTimeoutError
from serai.cluster.outcomes import MAX_JOBS
from serai.model.commands import command_line
from serai.model.problem import JobError, NotFoundError, SeraiError
from serai.model.record import new_id, split_job_key
from serai.model.stored_job import StoredJob
from serai.model.submission import Submission
from serai.model.wording import counted, listed
from serai_workers.api.backend import Backend
from serai_workers.api.dashboard.actions.offers import job_rule
from serai_workers.api.dashboard.actions.proposal import ActionRequest, Proposal
from serai_workers.api.dashboard.version_diff import changed_fields

VALIDATOR_TIMEOUT_S = 10
RETRIED_OUTCOMES = ("failed", "canceled")


def stop(backend: Backend, request: ActionRequest) -> Proposal:
    found = backend.cluster.job(request.subject)
    stored, job = found.stored, found.stored.job
    if stored.stop:
        raise SeraiError(f'Job "{job.id}" is already stopped.')
    live = sum(group.starting + group.running + group.unknown for group in found.state.summary.values())
    effects = [
        "It launches no more runs. Those that it has launched go on."
        if job.is_parent
        else f"It stops {counted(live, 'allocation')}, and places no more.",
        *["The jobs that wait for it are cancelled, unless they run after a failure."] * job.is_batch,
        f"The job is kept: a revert to version {stored.version} starts it again.",
    ]
    return Proposal(
        f"Stop {job.id}",
        effects,
        command_line("job stop", job.id, namespace=job.namespace),
        job_rule(stored, "stop"),
        stored.revision,
        lambda: _submit(backend, stored, f'Job "{job.id}" is stopping.', "stop"),
    )


def scale(backend: Backend, request: ActionRequest) -> Proposal:
    stored = backend.cluster.job(request.subject).stored
    job, count = stored.job, request.count
    if (group := job.group(request.group)) is None:
        raise NotFoundError(f'Job "{job.id}" has no group "{request.group}".')
    if count is None:
        raise SeraiError("Give the count to scale to.")
    if count == group.count:
        effects = [f'Group "{group.name}" has a count of {count:,} now, so nothing changes.']
    else:
        change = counted(abs(count - group.count), "allocation")
        effects = [
            f'Group "{group.name}" goes from {group.count:,} to {count:,}, as version {stored.version + 1}.',
            f"It places {change}, where there is room." if count > group.count else f"It stops up to {change}.",
            *["Nothing of the group will run."] * (count == 0),
        ]
    done = f'Group "{group.name}" has a count of {count:,}.'
    return Proposal(
        f"Scale {job.id}",
        effects,
        command_line("job scale", job.id, group.name, str(count), namespace=job.namespace),
        job_rule(stored, "scale"),
        stored.revision,
        lambda: _submit(backend, stored, done, "scale", group=group.name, count=count),
    )


def revert(backend: Backend, request: ActionRequest) -> Proposal:
    found = backend.cluster.job(request.subject)
    stored, job, version = found.stored, found.stored.job, request.version
    if version is None:
        raise SeraiError("Give the version to revert to.")
    if version == stored.version:
        raise SeraiError(f'Version {version} of job "{job.id}" is the current one.')
    if (earlier := backend.cluster.job_version(stored.key, version)) is None:
        raise NotFoundError(f'Job "{job.id}" has no version {version}.')
    # Only the names: a value may be one that nobody has asked to see.
    fields = list(dict.fromkeys(each.name for each in changed_fields(stored, earlier.changed(stop=False))))
    effects = [
        f"Version {version} runs again, as version {stored.version + 1}, in place of version {stored.version}."
        if fields
        else f"Version {version} is the same as the current one, so nothing changes.",
        *[f"That changes {listed(fields, 5)}."] * bool(fields),
    ]
    if found.state.deployment_id and version not in found.state.stable_versions:
        effects.append(f"Version {version} is not known to be stable.")
    done = f'Job "{job.id}" is going back to version {version}.'
    return Proposal(
        f"Revert {job.id} to version {version}",
        effects,
        command_line("job revert", job.id, str(version), namespace=job.namespace),
        job_rule(stored, "revert"),
        stored.revision,
        lambda: _submit(backend, stored, done, "revert", version=version),
    )


def retry(backend: Backend, request: ActionRequest) -> Proposal:
    stored = backend.cluster.job(request.subject).stored
    job = stored.job
    failed = {
        entry.key: entry.state.revision
        for entry in backend.cluster.job_entries()
        if stored.key == (entry.job.parent if job.is_parent else entry.key)
        and entry.state.outcome in RETRIED_OUTCOMES
        and not entry.job.stop
    }
    if not failed:
        raise SeraiError(f'Job "{job.id}" has nothing that has ended in failure and is still stored, to retry.')
    what = counted(len(failed), "run") if job.is_parent else "the copies"
    return Proposal(
        f"Retry {job.id}",
        [f"It runs {what} that failed or were cancelled again.", "What succeeded, or has not ended, is left alone."],
        command_line("job retry", job.id, namespace=job.namespace),
        job_rule(stored, "retry"),
        # Runs keep failing while someone reads the confirmation, and to retry those too is what they want.
        stored.revision if job.is_parent else failed,
        lambda: _retry_each(backend, list(failed)),
    )


def _submit(backend: Backend, stored: StoredJob, done: str, action: Any, **details: Any) -> str:
    namespace, job_id = split_job_key(stored.key)
    submission = Submission(
        id=new_id(), action=action, namespace=namespace, job_id=job_id, check_index=stored.revision, **details
    )
    try:
        send(backend.cluster, [submission])[0].accepted(VALIDATOR_TIMEOUT_S)
    except WaitTimeoutError as error:
        return f"{error} The change stays queued."
    return done


def _retry_each(backend: Backend, jobs: list[str]) -> str:
    batch = [
        Submission(id=new_id(), action="retry", namespace=namespace, job_id=job_id)
        for namespace, job_id in map(split_job_key, jobs)
    ]
    handles = [
        handle
        for start in range(0, len(batch), MAX_JOBS)
        for handle in send(backend.cluster, batch[start : start + MAX_JOBS])
    ]
    if len(handles) > MAX_JOBS:
        return f"The retries of {counted(len(handles), 'job')} are queued."
    refusals = []
    for handle in handles:
        try:
            handle.accepted(VALIDATOR_TIMEOUT_S)
        except WaitTimeoutError as error:
            return f"{error} The retries stay queued."
        except (JobError, NotFoundError) as error:
            refusals.append(f'Job "{handle.job_id}" cannot be retried: {error}')
    if len(refusals) == len(handles):
        raise SeraiError(refusals[0])
    done = f"Retrying {counted(len(handles) - len(refusals), 'job')}."
    return f"{done} {len(refusals):,} refused. {refusals[0]}" if refusals else done
