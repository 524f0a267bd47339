"""Warnings: what a valid job asks for and will not get, and what is probably a mistake."""

import time
from itertools import chain

from serai.model.job import Job
from serai.model.problem import Problem
from serai.validation.dead_crons import dead_crons, dead_timetable
from serai.validation.group_failures import failures, missing_drivers
from serai.validation.no_effect import settings_without_effect, sysbatch_settings, unusable_services
from serai.validation.node_keys import keys_without_effect
from serai.validation.obsolete import obsolete_settings
from serai.validation.rules.meta import meta_warnings
from serai.validation.rules.policies import check_restart
from serai.validation.unsupported import UNSUPPORTED_IN_GROUP, UNSUPPORTED_IN_JOB, UNSUPPORTED_IN_TASK, unsupported_uses
from serai.validation.violations import MAX_PROBLEMS, Violations, to_problems


def warnings(job: Job, now: float | None = None) -> list[Problem]:
    """Every warning about a job that `admit` returned or accepts."""
    now = time.time() if now is None else now
    problems = to_problems(job, chain(will_not_run(job, now), dead_crons(job, now), _other_warnings(job)), "warning")
    if job.source is not None:
        for key, (line, column) in list(job.source.unknown_keys.items())[:MAX_PROBLEMS]:
            problems.append(
                Problem(f"unknown key {key[:300]} is ignored", job.source.file, line, column, severity="warning")
            )
    return problems


def will_not_run(job: Job, now: float) -> Violations:
    """The warnings which say that some of the job's work will not run. Strict admission refuses these."""
    return chain(dead_timetable(job, now), failures(job), missing_drivers(job))


def _other_warnings(job: Job) -> Violations:
    yield from unsupported_uses(UNSUPPORTED_IN_JOB, "runs", job, "")
    yield from keys_without_effect(job)
    yield from settings_without_effect(job)
    yield from meta_warnings(job)
    for index, group in enumerate(job.groups):
        at = f".groups.{index}"
        yield from unsupported_uses(UNSUPPORTED_IN_GROUP, "runs", group, at)
        yield from obsolete_settings(group, at)
        yield from unusable_services(group, at)
        if job.type == "sysbatch":
            yield from sysbatch_settings(job, group, at)
        for number, task in enumerate(group.tasks):
            yield from unsupported_uses(UNSUPPORTED_IN_TASK, "runs", task, f"{at}.tasks.{number}")
            if task.restart != group.restart:
                # Nomad holds only a group's restart block to these rules.
                yield from check_restart(task.restart, f"{at}.tasks.{number}.restart")
