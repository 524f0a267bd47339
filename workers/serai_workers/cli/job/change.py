"""`serai job stop`, `start`, `eval`, `scale`, `revert`, `dispatch` and `periodic force`."""

from contextlib import suppress
from typing import BinaryIO

import click

from serai.client import Client
from serai.client.dependencies import merged
from serai.client.handle import Handle
from serai.model.problem import PermissionDeniedError
from serai.submissions.dispatch import MAX_PAYLOAD_BYTES
from serai_workers.cli.display import output
from serai_workers.cli.flags import command, ignored_switch, option, refuse_flags, switch, with_client
from serai_workers.cli.job import monitor, nomad_flags
from serai_workers.cli.job.batch_flags import batch_flags
from serai_workers.cli.job.dispatch_each import dispatch_each

check_index_option = option(
    "check-index", type=click.IntRange(0), metavar="N", help="Go ahead only if the job still has this modify index."
)


@refuse_flags(nomad_flags.STOP)
@command
@click.argument("job_ids", metavar="JOB...", nargs=-1, required=True)
@switch("purge", "Also forget the job and its history.")
@ignored_switch("yes", "serai asks no question")
@ignored_switch("global", "a cluster is one region")
@monitor.monitor_flags
@with_client
def stop(client: Client, job_ids: tuple[str, ...], purge: bool, detach: bool, verbose: bool, as_json: bool) -> int:
    """Stop every allocation of each JOB. If one of the jobs does not exist, none is stopped."""
    for job_id in job_ids:
        _check_exists(client, job_id)
    handles = [client.stop(job_id, purge=purge) for job_id in dict.fromkeys(job_ids)]
    return monitor.report(client, *handles, detach=detach, verbose=verbose, as_json=as_json)


@command
@click.argument("job_ids", metavar="JOB...", nargs=-1, required=True)
@monitor.monitor_flags
@with_client
def start(client: Client, job_ids: tuple[str, ...], **monitor_options: bool) -> int:
    """Run each stopped JOB again, as a new version. If one of the jobs does not exist, none is started."""
    for job_id in job_ids:
        _check_exists(client, job_id)
    return monitor.report(client, *map(client.start, dict.fromkeys(job_ids)), **monitor_options)


@command
@click.argument("job_id", metavar="JOB")
@switch("force-reschedule", "Replace the failed allocations now, whatever their reschedule block says.")
@monitor.monitor_flags
@with_client
def evaluate(client: Client, job_id: str, force_reschedule: bool, **monitor_options: bool) -> int:
    """Have a job planned again. Any change that it waits for does that by itself."""
    _check_exists(client, job_id)
    return monitor.report(client, client.evaluate(job_id, force_reschedule=force_reschedule), **monitor_options)


@command
@click.argument("job_id", metavar="JOB")
@click.argument("group", metavar="[GROUP]", nargs=-1)
@click.argument("count", type=click.IntRange(0))
@check_index_option
@monitor.monitor_flags
@with_client
def scale(
    client: Client, job_id: str, group: tuple[str, ...], count: int, check_index: int | None, **monitor_options: bool
) -> int:
    """Set a group's count. GROUP may be left out where the job has only one."""
    if len(group) > 1:
        raise click.UsageError("Scale one group at a time.")
    _check_exists(client, job_id)
    # As in Nomad, an index of 0 asks for no check.
    handle = client.scale(job_id, count, group="".join(group), check_index=check_index or None)
    return monitor.report(client, handle, **monitor_options)


@command
@click.argument("job_id", metavar="JOB")
@click.argument("version", metavar="VERSION|TAG")
@check_index_option
@monitor.monitor_flags
@with_client
def revert(client: Client, job_id: str, version: str, check_index: int | None, **monitor_options: bool) -> int:
    """Run an earlier version of the job again, as a new version. `job history` lists them."""
    _check_exists(client, job_id)
    return monitor.report(client, client.revert(job_id, version, check_index=check_index), **monitor_options)


@command
@click.argument("job_id", metavar="JOB")
@click.argument("payload", metavar="[PAYLOAD-FILE]", type=click.File("rb"), required=False)
@option("meta", "pairs", multiple=True, metavar="KEY=VALUE", help="Set a meta key that the job allows.")
@option("idempotency-token", metavar="TOKEN", help="Dispatches of the job with the same token start one run.")
@option("id-prefix-template", "id_prefix", default="", metavar="TEXT", help="Put this into the run's ID.")
@option("priority", type=click.IntRange(0, 100), default=0, metavar="N", help="The run's priority; 0 for the job's.")
@option("each", metavar="FILE", help="Start a run for each line of this file, and wait for them all.")
@batch_flags
@monitor.monitor_flags
@with_client
def dispatch(
    client: Client,
    job_id: str,
    payload: BinaryIO | None,
    pairs: tuple[str, ...],
    idempotency_token: str | None,
    id_prefix: str,
    priority: int,
    each: str | None,
    batch_meta: dict[str, str],
    **monitor_options: bool,
) -> int:
    """Start one run of a parameterized job. The payload is a file, or - for standard input.

    With -each, a line is JSON such as {"meta": {"file": "a"}, "payload": "text"}, or KEY=VALUE pairs, or just the
    value where the job takes only one. A .csv or .tsv file has meta keys as its header. If one line is bad, nothing
    is dispatched. The exit code is that of `job wait`.
    """
    if not all("=" in pair for pair in pairs):
        raise click.UsageError("-meta takes KEY=VALUE.")
    meta = merged({key: value for key, _, value in (pair.partition("=") for pair in pairs)}, batch_meta)
    # One byte over the limit is enough to be refused.
    data = payload.read(MAX_PAYLOAD_BYTES + 1) if payload else b""
    _check_exists(client, job_id)
    if each is not None:
        if idempotency_token:
            raise click.UsageError('With -each, give each line its own "idempotency_key", and no -idempotency-token.')
        detach, as_json = monitor_options["detach"], monitor_options["as_json"]
        return dispatch_each(
            client,
            job_id,
            each,
            meta=meta,
            payload=data,
            id_prefix=id_prefix,
            priority=priority,
            detach=detach,
            as_json=as_json,
        )
    handle = client.dispatch(
        job_id,
        meta=meta,
        payload=data,
        idempotency_key=idempotency_token or None,
        id_prefix=id_prefix,
        priority=priority,
    )
    return _report_child(client, handle, "Dispatched Job ID", **monitor_options)


@command
@click.argument("job_id", metavar="JOB")
@monitor.monitor_flags
@with_client
def force(client: Client, job_id: str, **monitor_options: bool) -> int:
    """Start one run of a periodic job now, whatever its timetable and prohibit_overlap say."""
    _check_exists(client, job_id)
    return _report_child(client, client.launch(job_id), "Launched Job ID", **monitor_options)


def _check_exists(client: Client, job_id: str) -> None:
    """A token may have the right to change a job and not to read it. The validator then answers for a missing one."""
    with suppress(PermissionDeniedError):
        client.job(job_id)


def _report_child(client: Client, handle: Handle, label: str, *, detach: bool, verbose: bool, as_json: bool) -> int:
    if not as_json:
        monitor.warn_if_no_workers(client, detach=True)
        handle.accepted()
        output.fields([(label, handle.job_id), ("Evaluation ID", output.short(handle.eval_id, verbose))])
        if detach:
            return 0
        output.line()
    return monitor.report(client, handle, detach=detach, verbose=verbose, as_json=as_json)
