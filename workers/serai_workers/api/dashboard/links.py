"""Where the links to Nomad's own UI lead, which the nomad CLI prints."""

from collections.abc import Iterator, Sequence
from urllib.parse import parse_qs, urlencode

from fastapi import APIRouter, Response

from serai.model.commands import command_line
from serai.model.record import job_key, split_job_key
from serai.security.rules import READ_SOMETHING, in_some_namespace
from serai_workers.api.backend import BackendDep
from serai_workers.api.dashboard.replies import reply
from serai_workers.api.http.rules import needs

_LISTS = {"jobs": "jobs", "clients": "fleet", "topology": "fleet", "evaluations": "evaluations", "servers": "queues"}
_JOB_PAGES = ("deployments", "allocations", "evaluations", "versions", "definition", "services", "clients", "dispatch")

router = APIRouter()


def view_for(path: str, query: str) -> str:
    """The view, with its parameters, that stands for what follows `/ui/` in a link."""
    kind, _, name = path.rstrip("/").partition("/")
    params = {key: values[0] for key, values in parse_qs(query).items()}
    subject = name.partition("/")[0]
    if kind == "jobs" and name:
        # The CLI does not escape a job's ID, so what looks like a query may be the rest of it.
        return _job_view(name if params or not query else f"{name}?{query}", params.get("namespace"))
    if kind == "jobs" and params.get("namespace", "*") != "*":
        return _view("jobs", namespace=params["namespace"])
    if kind == "allocations" and name:
        return _view("allocation", allocation=subject)
    if kind == "clients" and name:
        return _view("node", node=subject)
    if kind == "evaluations" and "currentEval" in params:
        return _view("evaluation", evaluation=params["currentEval"])
    if kind == "variables":
        return _view("link", variable=name)
    return _LISTS.get(kind, "")


def _view(view: str, **params: str) -> str:
    return f"{view}?{urlencode(params)}"


def _job_view(name: str, namespace: str | None) -> str:
    job_id, at, suffix = name.rpartition("@")
    # `nomad job run` writes @default for a job that -namespace sent elsewhere, so that is looked up like no namespace.
    if at and suffix != "default" and "/" not in suffix:
        return _view("job", job=job_key(suffix, job_id))
    return _view("link", job=f"{name}@{namespace}" if namespace else name)


def jobs_meant_by(name: str, keys: Sequence[str]) -> list[str]:
    """The jobs that `ID`, `ID@NAMESPACE`, or either with a page such as `/deployments` after it, may stand for."""
    for job_id, namespace in _readings(name):
        named = [key for key in keys if split_job_key(key)[1] == job_id]
        if found := [key for key in named if namespace in (None, split_job_key(key)[0])]:
            return found
        if named and namespace == "default":
            return named
    return []


def _readings(name: str) -> Iterator[tuple[str, str | None]]:
    start, _, page = name.rpartition("/")
    for text in (start, name) if page in _JOB_PAGES else (name,):
        job_id, at, namespace = text.rpartition("@")
        if at:
            yield job_id, namespace
        yield text, None


@router.get("/link/job", dependencies=needs(in_some_namespace("list-jobs", "read-job")))
def job_link(backend: BackendDep, name: str) -> Response:
    return reply(jobs=sorted(jobs_meant_by(name, [entry.key for entry in backend.cluster.job_entries()])))


@router.get("/link/variable", dependencies=needs(READ_SOMETHING))
def variable_link(name: str = "") -> Response:
    """The dashboard is never sent a variable, so this is the command that shows it."""
    kind, _, rest = name.partition("/")
    path, _, namespace = rest.partition("@")
    if kind == "var" and path:
        return reply(command=command_line("var get", path, namespace=namespace))
    return reply(command=command_line("var list", *filter(None, [path]), namespace=namespace or "*"))
