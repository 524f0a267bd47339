"""What a filter reads of each kind of record.

As in Nomad that is the whole record, which has more than its list shows. Here it has the list's own fields as well.
"""

from collections.abc import Iterable
from typing import Any

from serai.cluster.results import JobStatus
from serai.model.job import Block, Job, Network, Task
from serai.model.job.schema import fields_of
from serai.model.variable import VariableMetadata
from serai.model.variable_json import variable_json
from serai_workers.api.filters.matching import Filter
from serai_workers.api.shapes import jobs
from serai_workers.api.shapes.common import Json

_WRITTEN_APART: dict[type[Block], tuple[str, ...]] = {Network: ("ReservedPorts", "DynamicPorts"), Task: ("Identity",)}


def job(status: JobStatus, children: Iterable[JobStatus], wanted: Filter) -> Json:
    stored = status.stored
    if not wanted.reads("TaskGroups"):
        stored = stored.changed(job=stored.job.model_copy(update={"groups": []}))
    return with_unset(jobs.job(stored, status.state), Job) | {"JobSummary": jobs.summary(status, children)}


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


def variable(found: VariableMetadata) -> Json:
    """Nomad has the fields below `VariableMetadata` alone. Both places work here."""
    shape = {"Lock": None} | variable_json(found)
    return shape | {"VariableMetadata": shape}
