"""`serai job run`."""

import sys
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import TypeVar

import click

from serai.client import Client, operations_of
from serai.client.dependencies import with_meta
from serai.client.handle import Handle
from serai.client.submitting import registration, send
from serai.jobspec.preserving import preserve
from serai.jobspec.submitted import submitted_source
from serai.model.evaluation import Evaluation
from serai.model.job import Job
from serai.model.problem import JobError, NotFoundError, SeraiError
from serai.submissions import periodic
from serai_workers.cli.deployment.monitor import FAILED
from serai_workers.cli.display import output
from serai_workers.cli.display.placement_failures import show_failures, why_hint
from serai_workers.cli.flags import command, option, refuse_flags, switch, with_client
from serai_workers.cli.job import monitor, nomad_flags
from serai_workers.cli.job.batch_flags import batch_flags
from serai_workers.cli.job.files import (
    JobFile,
    VariableFlags,
    load,
    policy_override_switch,
    strict_switch,
    variable_flags,
)

T = TypeVar("T")


@refuse_flags(nomad_flags.RUN)
@command
@click.argument("paths", metavar="FILE...", nargs=-1, required=True)
@option("check-index", type=click.IntRange(0), metavar="N", help="Submit only if the job is as `job plan` saw it.")
@switch("preserve-counts", "Keep the count that each group has now.")
@switch("preserve-resources", "Keep the resources that each task has now.")
@strict_switch
@policy_override_switch
@switch("output", "Print the job as API JSON, and submit nothing.", "print_only")
@batch_flags
@monitor.monitor_flags
@variable_flags
@with_client
def run(
    client: Client,
    paths: tuple[str, ...],
    check_index: int | None,
    preserve_counts: bool,
    preserve_resources: bool,
    strict: bool,
    print_only: bool,
    batch_meta: dict[str, str],
    detach: bool,
    verbose: bool,
    as_json: bool,
    variables: VariableFlags,
) -> int:
    """Submit jobs, and follow them until they are placed and deployed.

    FILE is HCL or API JSON, or - for standard input. Exits with 0 on success, 2 if an allocation could not be
    placed, and 1 on any other failure. If one of several files has an error, none is submitted.
    """
    if len(paths) > 1 and check_index is not None:
        raise click.UsageError("-check-index goes with one file.")
    with _with_progress_bar(paths, "Reading") as each_path:
        files = [load(path, variables, check=not print_only, strict=strict) for path in each_path]
    for file in files:
        file.show()
    jobs = [with_meta(file.job, batch_meta) for file in files if file.job]
    if len(jobs) < len(files):
        return FAILED
    if print_only:
        documents = [{"Job": job.to_api()} for job in jobs]
        output.print_json(documents if len(documents) > 1 else documents[0])
        return 0
    _refuse_duplicates(jobs)
    if preserve_counts or preserve_resources:
        for job in jobs:
            scoped = client if job.namespace in ("", "default") else client.in_namespace(job.namespace)
            with suppress(NotFoundError):
                preserve(job, scoped.job(job.id).stored.job, counts=preserve_counts, resources=preserve_resources)
    sources = (submitted_source(file.text, variables.values, variables.files) for file in files)
    batch = [
        registration(job, client.namespace, check_index, source=each) for job, each in zip(jobs, sources, strict=True)
    ]
    handles = send(operations_of(client), batch)
    if len(files) > 1:
        return _run_several(client, files, handles, detach, verbose, as_json)
    (handle,) = handles
    try:
        if (detach or jobs[0].is_parent) and not as_json:
            monitor.warn_if_no_workers(client, detach=True)
            _show_registration(jobs[0], handle)
            return 0
        return monitor.report(client, handle, detach=detach, verbose=verbose, as_json=as_json)
    except JobError as error:
        files[0].show(error.problems)
        return FAILED


def _refuse_duplicates(jobs: Sequence[Job]) -> None:
    (_, job_id), times = Counter((job.namespace, job.id) for job in jobs).most_common(1)[0]
    if times > 1:
        raise SeraiError(
            f'{times} of the files define job "{job_id}", so only the last would run. Nothing was submitted.'
        )


def _show_registration(job: Job, handle: Handle) -> None:
    handle.accepted()
    output.line("Job registration successful")
    if launch_at := periodic.next_launch(job, time.time()):
        output.line(f"Approximate next launch time: {output.from_now(launch_at)}")
    if not job.is_parent:
        output.line(f"Evaluation ID: {handle.eval_id}")


def _run_several(
    client: Client, files: Sequence[JobFile], handles: Sequence[Handle], detach: bool, verbose: bool, as_json: bool
) -> int:
    accepted: list[Handle] = []
    evaluations: list[Evaluation] = []
    if not as_json:
        monitor.warn_if_no_workers(client, detach=detach)
    refused: list[tuple[JobFile, JobError]] = []
    with _with_progress_bar(list(zip(files, handles, strict=True)), "Submitting" if detach else "Placing") as submitted:
        for file, handle in submitted:
            try:
                if detach:
                    handle.accepted()
                else:
                    evaluations.append(handle.wait())
                accepted.append(handle)
            except JobError as error:
                refused.append((file, error))
    for file, refusal in refused:
        output.line(f"{file.name} was refused:", err=True)
        file.show(refusal.problems)
    if detach and not as_json:
        output.table(["Job ID", "Evaluation ID"], ((handle.job_id, handle.eval_id) for handle in accepted))
    elif not as_json:
        _show_summary(evaluations, verbose)
    outcomes = [monitor.follow_deployment(client, each, verbose=verbose, quiet=as_json) for each in evaluations]
    if as_json:
        output.print_json([*map(monitor.ids_as_json, accepted)] if detach else [each.as_json() for each in outcomes])
    codes = {each.code for each in outcomes}
    return FAILED if FAILED in codes or refused else max(codes, default=0)


def _show_summary(evaluations: Sequence[Evaluation], verbose: bool) -> None:
    rows = (
        (
            each.job_id,
            output.short(each.id, verbose),
            each.status,
            each.placed,
            sum(f.unplaced for f in each.failures.values()),
        )
        for each in evaluations
    )
    output.table(["Job ID", "Evaluation", "Status", "Placed", "Unplaced"], rows)
    for each in evaluations:
        if each.status in ("failed", "canceled") or (each.blocked_eval and not each.failures):
            output.line(f'==> Job "{each.job_id}": {each.description}')
        elif each.failures:
            output.line(f'==> Job "{each.job_id}" is waiting for additional capacity to place remainder:')
            show_failures(each.failures, "    ")
            output.line(f"    {why_hint(each.namespace, each.job_id)}")


@contextmanager
def _with_progress_bar(items: Sequence[T], description: str) -> Iterator[Iterable[T]]:
    """Yields the items with a progress bar on a terminal. On exit the bar is erased, and the cursor restored."""
    if len(items) < 2 or not sys.stderr.isatty():
        yield items
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True) as progress:
        yield progress.track(items, description=description)
