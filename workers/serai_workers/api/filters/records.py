"""What a filter reads of each kind of record.

As in Nomad that is the whole record, which may have more than its list shows.
"""

from typing import Any

from serai.cluster.results import JobStatus
from serai.model.deployment import Deployment
from serai.model.evaluation import Evaluation
from serai.model.job import Block, Job, Network, Task
from serai.model.job.schema import fields_of
from serai.model.node import Node
from serai.model.pool import Pool
from serai.model.service_instance import ServiceInstance
from serai.model.variable import VariableMetadata
from serai.model.variable_json import variable_json
from serai_workers.api.filters.matching import Filter
from serai_workers.api.shapes import deployments, evaluations, jobs, nodes, services
from serai_workers.api.shapes.common import Json

Listed = JobStatus | Node | Pool | Evaluation | Deployment | ServiceInstance | VariableMetadata

_WRITTEN_APART: dict[type[Block], tuple[str, ...]] = {Network: ("ReservedPorts", "DynamicPorts"), Task: ("Identity",)}


def of(record: Listed, wanted: Filter) -> Json:
    """What the filter is to read of the record."""
    match record:
        case JobStatus():
            return _job(record, wanted)
        case Node():
            return nodes.node(record)
        case Pool():
            return nodes.pool(record)
        case Evaluation():
            return evaluations.evaluation(record)
        case Deployment():
            return deployments.deployment(record)
        case ServiceInstance():
            return services.registration(record)
        case VariableMetadata():
            # Nomad has the fields below `VariableMetadata` alone. Both places work here.
            shape = {"Lock": None} | variable_json(record)
            return shape | {"VariableMetadata": shape}


def _job(status: JobStatus, wanted: Filter) -> Json:
    stored = status.stored
    if not wanted.reads("TaskGroups"):
        stored = stored.changed(job=stored.job.model_copy(update={"groups": []}))
    return with_unset(jobs.job(stored, status.state), Job)


def with_unset(shape: Json, block: type[Block]) -> Json:
    """A block's JSON, with a null for each field that it leaves out."""
    filled: Json = dict.fromkeys(_WRITTEN_APART.get(block, ())) | shape
    for spec in fields_of(block):
        if not spec.api or (value := filled.setdefault(spec.api, None)) is None:
            continue
        if spec.kind == "block":
            filled[spec.api] = with_unset(value, spec.block)
        elif spec.kind == "blocks":
            filled[spec.api] = _each_with_unset(value, spec.block)
    return filled


def _each_with_unset(blocks: list[Json] | dict[str, Json], block: type[Block]) -> Any:
    if isinstance(blocks, dict):
        return {name: with_unset(each, block) for name, each in blocks.items()}
    return [with_unset(each, block) for each in blocks]
