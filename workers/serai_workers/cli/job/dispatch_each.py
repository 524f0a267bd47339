"""`serai job dispatch -each`."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from serai.client import Client
from serai.client.dependencies import merged
from serai.client.handle import awaited_by
from serai.model.job import Parameterized
from serai.model.problem import InputError, JobError, Problem, SeraiError
from serai.model.wording import counted
from serai_workers.cli.display import output
from serai_workers.cli.job import each_file, monitor
from serai_workers.cli.job.each_file import Item
from serai_workers.cli.job.results import wait_and_report


def dispatch_each(
    client: Client,
    job_id: str,
    path: str,
    *,
    meta: Mapping[str, str],
    payload: bytes,
    id_prefix: str,
    priority: int,
    detach: bool,
    as_json: bool,
) -> int:
    """Starts a run for each item of the file, and waits for them. `meta` and `payload` are defaults for all."""

    def rules() -> Parameterized:
        if (found := client.job(job_id).stored.job.parameterized) is None:
            raise SeraiError(f'Job "{job_id}" is not parameterized, so it cannot be dispatched.')
        required, optional = (
            [key for key in keys if key not in meta] for keys in (found.meta_required, found.meta_optional)
        )
        takes_payload = "forbidden" if payload else found.payload
        return Parameterized(payload=takes_payload, meta_required=required, meta_optional=optional)

    items = each_file.read_items(path, rules)
    runs = [_with_defaults(item.fields, meta, payload) for item in items]
    try:
        handles = client.dispatch_many(job_id, runs, id_prefix=id_prefix, priority=priority)
    except JobError as error:
        raise InputError([_located(problem, items, path) for problem in error.problems]) from None
    if detach and as_json:
        output.print_json([*map(monitor.ids_as_json, handles)])
    elif detach:
        output.table(["Dispatched Job ID"], ([handle.job_id] for handle in handles))
    elif not as_json:
        output.line(f'Dispatched {counted(len(handles), "run")} of job "{job_id}".')
    if detach:
        return 0
    monitor.warn_if_no_workers(client, detach=False)
    return wait_and_report(client, [*map(awaited_by, handles)], [job_id], None, as_json)


def _with_defaults(fields: Any, meta: Mapping[str, str], payload: bytes) -> Any:
    """One that is not well formed is left for `dispatch_many` to refuse."""
    if not isinstance(fields, dict) or not isinstance(own := fields.get("meta") or {}, dict):
        return fields
    return {"payload": payload} | fields | {"meta": merged(meta, own)}


def _located(problem: Problem, items: Sequence[Item], path: str) -> Problem:
    """With the file's line in place of the item's position."""
    if not (found := re.match(r"item (\d+): ", problem.message)):
        return problem
    line = items[int(found[1])].line
    message = problem.message[found.end() :] if line else problem.message
    return replace(problem, message=message, file=each_file.name_of(path), line=line)
