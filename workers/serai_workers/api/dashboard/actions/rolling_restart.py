"""Restarting a job's allocations one by one.

The page sends a request for each, so it can show progress and halt, and the worker keeps nothing in between.
"""

from serai.client.job_restart import JobRestart
from serai.model.commands import command_line
from serai.model.problem import SeraiError
from serai.model.wording import counted
from serai_workers.api.backend import Backend
from serai_workers.api.dashboard.actions.offers import lifecycle_rule
from serai_workers.api.dashboard.actions.proposal import ActionRequest, Proposal, Unfinished


def restart(backend: Backend, request: ActionRequest) -> Proposal:
    stored = backend.cluster.job(request.subject).stored
    job, rolling = stored.job, JobRestart(backend.cluster, stored.key)
    if not (rolling.allocations or request.after):
        raise SeraiError(f'Job "{job.id}" has no running allocation.')
    left = sorted((each for each in rolling.allocations if each.id > request.after), key=lambda each: each.id)

    def carry_out() -> str | Unfinished:
        if left and (failures := rolling.run(left[:1])):
            raise SeraiError(f"The restart was halted, with {counted(len(left) - 1, 'allocation')} left. {failures[0]}")
        if len(left) <= 1:
            return f'Job "{job.id}" has been restarted.'
        return Unfinished(f"{left[0].name} runs again, with {counted(len(left) - 1, 'allocation')} left.", left[0].id)

    return Proposal(
        f"Restart {job.id}",
        [
            f"It restarts the tasks of {counted(len(left), 'allocation')} in place.",
            *["It takes one at a time, and halts if one does not run again, or if you close this page."]
            * (len(left) > 1),
        ],
        command_line("job restart", job.id, namespace=job.namespace),
        lifecycle_rule(job.namespace),
        stored.revision,
        carry_out,
    )
