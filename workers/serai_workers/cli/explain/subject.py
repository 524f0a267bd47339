"""Which job, allocation, node or deployment a name means."""

from contextlib import suppress

from serai.client import Client, operations_of
from serai.model.chain import Subject, SubjectKind
from serai.model.problem import NotFoundError, PermissionDeniedError, SeraiError
from serai.model.record import split_job_key

MAX_LISTED = 10


def find_subject(client: Client, name: str, kind: SubjectKind | None) -> Subject:
    """The first of these that matches: a job's ID, a whole name or ID, the start of a job's ID, any other start."""
    denied, matching = None, []
    if name and kind in (None, "job"):
        try:
            matching = _jobs(client, name)
        except PermissionDeniedError as error:
            denied = error
    found = [each for each in matching if each.id == name]
    if name and not found and kind != "job":
        others = [each for each in operations_of(client).subjects(name) if kind in (None, each.kind)]
        by_id = [each for each in others if name in (each.id, each.id[:8])]
        # A machine chooses its own name, so an ID goes first.
        found = by_id or [each for each in others if each.kind == "node" and each.name == name] or matching or others
    found = found or matching
    if len(found) == 1:
        return found[0]
    if found:
        raise SeraiError(_ambiguous(name, found, client.namespace))
    raise denied or NotFoundError(
        f'No {kind or "job, allocation, node or deployment"} matches "{name}".{_elsewhere(client, name, kind)}'
    )


def _jobs(client: Client, prefix: str) -> list[Subject]:
    try:
        found = client.jobs(prefix)
    except PermissionDeniedError:
        found = []
        # A token that may read a job and not list it must give the whole ID.
        with suppress(NotFoundError):
            found = [client.job(prefix)]
    return [
        Subject(kind="job", id=job.id, name=job.id, namespace=job.namespace)
        for job in (each.stored.job for each in found)
    ]


def _elsewhere(client: Client, name: str, kind: SubjectKind | None) -> str:
    keys = operations_of(client).names("job") if kind in (None, "job") else []
    namespaces = [namespace for namespace, job_id in map(split_job_key, keys) if job_id == name]
    return f" There is such a job in another namespace: add -namespace={namespaces[0]}" if namespaces else ""


def _ambiguous(name: str, found: list[Subject], namespace: str) -> str:
    more = ", ..." if len(found) > MAX_LISTED else ""
    if all(each.kind == "job" for each in found):
        names = [f"{each.namespace}/{each.id}" if namespace == "*" else each.id for each in found]
        return f'{len(found)} jobs match "{name}": {", ".join(names[:MAX_LISTED])}{more}'
    listed = ", ".join(f"{each.kind} {each.id[:8]} ({each.name})" for each in found[:MAX_LISTED])
    return f'"{name}" can mean {listed}{more}. Give more of it, or choose with -kind.'
