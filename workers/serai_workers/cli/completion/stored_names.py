"""The names of jobs, nodes and other records, for completion. A slow cluster gives none, so the shell never hangs."""

import threading
from contextlib import suppress
from typing import TYPE_CHECKING

import click

from serai.model.problem import SeraiError
from serai_workers.cli.flags import ClusterFlags, namespace_or_default

if TYPE_CHECKING:
    from serai.cluster.operations import NameKind

TIMEOUT_S = 1.0

# By a parameter's placeholder in the help.
KINDS: "dict[str, NameKind]" = {
    "JOB": "job",
    "SUBJECT": "job",
    "NODE": "node",
    "NODES": "node",
    "POOL": "pool",
    "ALLOCATION": "allocation",
    "EVALUATION": "evaluation",
    "DEPLOYMENT": "deployment",
    "NAMESPACE": "namespace",
    "POLICY": "policy",
    "ROLE": "role",
}
VARIABLE = "VARIABLE"


def matching(kind: str, prefix: str, flags: ClusterFlags, namespace: str | None) -> list[str]:
    from serai.client import operations_of

    found: list[str] = []

    def fetch() -> None:
        with suppress(SeraiError, click.UsageError), flags.or_local_server().client() as client:
            if kind == VARIABLE:
                names = [each.path for each in client.in_namespace(namespace_or_default(namespace)).variables(prefix)]
            else:
                names = operations_of(client).names(KINDS[kind])
            if KINDS.get(kind) == "job":
                wanted, split = namespace_or_default(namespace), (name.partition("/") for name in names)
                names = sorted({job_id for job_namespace, _, job_id in split if wanted in ("*", job_namespace)})
            found.extend(name for name in names if name.startswith(prefix))

    thread = threading.Thread(target=fetch, daemon=True)
    thread.start()
    thread.join(TIMEOUT_S)
    return list(found)
