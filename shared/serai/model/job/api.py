"""A job in the shape of Nomad's API."""

from copy import deepcopy
from typing import Any

from serai.model.job.credentials import Vault
from serai.model.job.fields import Block
from serai.model.job.files import ChangeScript, Template
from serai.model.job.job import Job
from serai.model.job.launch import Periodic
from serai.model.job.network import Network
from serai.model.job.placement import Affinity, Constraint
from serai.model.job.policies import Scaling
from serai.model.job.schema import KEYED_BY_NAME, fields_of
from serai.model.job.task import Task

# Nomad fills these blocks' defaults in as it parses them.
_FILLED_IN = (Constraint, Affinity, Template, ChangeScript, Vault, Periodic, Scaling)


def job_to_api(job: Job) -> dict[str, Any]:
    result = block_to_api(job, whole=job.admitted)
    if job.admitted:
        # The model has these for every type of job; the API has them only where they may be written.
        for group in result["TaskGroups"]:
            if job.type != "service":
                del group["Migrate"]
            if job.is_system:
                del group["ReschedulePolicy"]
    return result | deepcopy(job.server_fields)


def block_to_api(block: Block, *, whole: bool = True) -> dict[str, Any]:
    """Every field of a block or, unless `whole`, those that were written or changed since."""
    result: dict[str, Any] = {}
    for spec in fields_of(type(block)):
        value = getattr(block, spec.name)
        if not spec.api or value is None:
            continue
        wanted = whole or spec.name in block.model_fields_set or bool(spec.default and isinstance(block, _FILLED_IN))
        if spec.kind == "block":
            inner = block_to_api(value, whole=whole)
            if wanted or inner:
                result[spec.api] = inner
        elif not wanted and value == spec.default:
            continue
        elif spec.name in KEYED_BY_NAME:
            result[spec.api] = {item.name: block_to_api(item, whole=whole) for item in value}
        elif spec.kind == "blocks":
            result[spec.api] = [block_to_api(item, whole=whole) for item in value]
        else:
            result[spec.api] = deepcopy(value) if isinstance(value, list | dict) else value
    if isinstance(block, Network):
        for port in block.ports:
            kind = "ReservedPorts" if port.static > 0 else "DynamicPorts"
            result.setdefault(kind, []).append(block_to_api(port, whole=whole))
    elif isinstance(block, Task):
        for index, identity in enumerate(block.identities):
            if identity.name in ("", "default"):
                result["Identity"] = result["Identities"].pop(index)
                break
    return result
