"""Reads an evaluated HCL file as a job, following the model's fields. `shorthands` covers what has no field."""

from functools import cache
from typing import Any

from serai.jobspec import hcl, shorthands
from serai.jobspec.values import MismatchError, convert
from serai.model.job import Block, Job, Scaling, Source, Task
from serai.model.job.schema import KEYED_BY_NAME, FieldSpec, fields_of
from serai.model.job_meta import QUOTED
from serai.model.misspelling import suggest
from serai.model.problem import JobError, Problem
from serai.validation.violations import MAX_PROBLEMS, shortened

_MAPS = ("map", "multimap", "free")


@cache
def names_in(block: type[Block]) -> dict[str, FieldSpec]:
    """The arguments and blocks that may be written inside a block, by their HCL names."""
    return {spec.hcl: spec for spec in (*fields_of(block), *shorthands.EXTRA_FIELDS.get(block, ())) if spec.hcl}


def forms(block: type[Block], spec: FieldSpec) -> tuple[bool, bool]:
    """Whether a field may be written as `name = ...`, and whether as `name { ... }`."""
    if spec.kind in _MAPS:
        return shorthands.MAP_FORMS.get((block, spec.name), (False, True))
    is_block = spec.kind in ("block", "blocks")
    return not is_block, is_block


class HclReader:
    """Turns evaluated HCL into the data for a Job, and collects each field's position and every problem."""

    def __init__(self, filename: str) -> None:
        self.source = Source(filename)
        self.problems: list[Problem] = []
        # The positions of blocks that could not be read in full.
        self.incomplete_blocks: set[tuple[int, int]] = set()

    def read(self, body: hcl.Body) -> dict[str, Any]:
        for attribute in body.attributes.values():
            self._refuse(attribute, f'"{attribute.name}" is outside the job', "move it into the job block")
        for block in body.blocks:
            if block.type != "job":
                hint = suggest(block.type, ("job", "variable", "variables", "locals"))
                self._refuse(block, f'unknown block "{block.type}" outside the job', hint)
        jobs = [block for block in body.blocks if block.type == "job"]
        for block in jobs[1:]:
            self._refuse(block, "a file holds one job", f"the first is on line {jobs[0].line}")
        if jobs:
            return self._block(jobs[0], Job, "")
        if not body.incomplete and not self.problems:
            self.problems.append(
                Problem("the file has no job block", self.source.file, 1, 1, "`serai job init` writes an example")
            )
        return {}

    def _block(
        self, block: hcl.EvaluatedBlock, model: type[Block], at: str, parent: type[Block] = Block
    ) -> dict[str, Any]:
        self.source.positions[at[:-1]] = (block.line, block.column)
        if len(self.problems) > MAX_PROBLEMS:
            raise JobError(self.problems[:MAX_PROBLEMS])
        before = len(self.problems), len(self.incomplete_blocks)
        data = self._labels(block, model, parent)
        names = names_in(model)
        for attribute in block.body.attributes.values():
            spec = names.get(attribute.name)
            if spec is None and (parent, model) in shorthands.LOOSELY_READ:
                self.source.unknown_keys[f"{block.type}.{attribute.name}"] = (attribute.line, attribute.column)
            elif spec is None:
                self._unknown(attribute, "argument", attribute.name, block.type, model)
            elif not forms(model, spec)[0]:
                self._refuse(attribute, f'"{spec.hcl}" is a block', f"write {spec.hcl} {{ ... }}, without the =")
            elif attribute.value is not None:
                self._attribute(attribute, spec, data, at)
        first_lines = {name: attribute.line for name, attribute in block.body.attributes.items()}
        for inner in block.body.blocks:
            spec = names.get(inner.type)
            if spec is None and (parent, model) in shorthands.LOOSELY_READ:
                self.source.unknown_keys[f"{block.type}.{inner.type}"] = (inner.line, inner.column)
            elif spec is None:
                self._unknown(inner, "block", inner.type, block.type, model)
            elif not forms(model, spec)[1]:
                self._refuse(inner, f'"{spec.hcl}" is an argument', f"write {spec.hcl} = ...")
            elif spec.kind == "blocks":
                items = data.setdefault(spec.name, [])
                items.append(self._block(inner, spec.block, f"{at}{spec.name}.{len(items)}.", model))
            elif inner.type in first_lines and (model, spec.block) not in shorthands.LOOSELY_READ:
                hint = f"the first is on line {first_lines[inner.type]}"
                self._refuse(inner, f'only one "{inner.type}" block is allowed in "{block.type}"', hint)
            else:
                first_lines[inner.type] = inner.line
                if spec.kind == "block":
                    data[spec.name] = self._block(inner, spec.block, f"{at}{spec.name}.", model)
                else:
                    data[spec.name] = data.get(spec.name, {}) | self._map(inner, spec, f"{at}{spec.name}")
        for name in KEYED_BY_NAME:
            if name in data:
                data[name] = list({item.get("name"): item for item in data[name]}.values())
        if (rewrite := shorthands.REWRITES.get(model)) is not None:
            for message in rewrite(data, block, shorthands.BlockLocation(self.source.positions, at, parent)) or ():
                self._refuse(block, message)
        failed = block.body.incomplete or any(attribute.failed for attribute in block.body.attributes.values())
        if failed or before != (len(self.problems), len(self.incomplete_blocks)):
            self.incomplete_blocks.add((block.line, block.column))
        return data

    def _labels(self, block: hcl.EvaluatedBlock, model: type[Block], parent: type[Block]) -> dict[str, Any]:
        wanted = ["type"] if (parent, model) == (Task, Scaling) else [s.name for s in fields_of(model) if s.label]
        if len(block.labels) < len(wanted):
            self._refuse(block, f'"{block.type}" needs a label', f'write {block.type} "name" {{ ... }}')
        elif len(block.labels) > len(wanted):
            self._refuse(block, f'"{block.type}" takes {"one label" if wanted else "no label"}')
        return dict(zip(wanted, block.labels, strict=False))

    def _attribute(self, attribute: hcl.Attribute, spec: FieldSpec, data: dict[str, Any], at: str) -> None:
        self.source.positions[at + spec.name] = (attribute.value_line, attribute.value_column)
        try:
            value = convert(attribute.value, spec, loose=True)
        except MismatchError as error:
            self._mismatch(attribute, error)
        else:
            if value != "" or not spec.default or spec.name in shorthands.NEVER_EMPTY:
                data[spec.name] = value

    def _map(self, block: hcl.EvaluatedBlock, spec: FieldSpec, path: str) -> dict[str, Any]:
        self.source.positions[path] = (block.line, block.column)
        if block.labels:
            self._refuse(block, f'"{block.type}" takes no label')
        if spec.kind == "free":
            for attribute in block.body.attributes.values():
                self.source.positions[f"{path}.{attribute.name}"] = (attribute.line, attribute.column)
            for inner in block.body.blocks:
                self.source.positions.setdefault(f"{path}.{inner.type}", (inner.line, inner.column))
            return self._free(block.body)
        for inner in block.body.blocks:
            self._refuse(inner, f'"{block.type}" holds no blocks', f"write {inner.type} = ...")
        result = {}
        for name, attribute in block.body.attributes.items():
            if "." in name:
                self.source.positions[f"{QUOTED}.{path}"] = (attribute.line, attribute.column)
            if attribute.failed:
                continue
            try:
                result[name] = convert(
                    attribute.value, spec, loose=True, kind="string" if spec.kind == "map" else "strings"
                )
            except MismatchError as error:
                self._mismatch(attribute, error)
        return result

    def _free(self, body: hcl.Body) -> dict[str, Any]:
        """Reads a block with no schema, such as `config`. As in Nomad, each inner block or label is a list of maps."""
        result: dict[str, Any] = {name: shorthands.free_value(item.value) for name, item in body.attributes.items()}
        for block in body.blocks:
            if block.type in body.attributes:
                self._refuse(block, f'"{block.type}" is both an argument and a block')
                continue
            value = self._free(block.body)
            for label in reversed(block.labels):
                value = {label: [value]}
            result.setdefault(block.type, []).append(value)
        return result

    def _unknown(
        self, item: hcl.Attribute | hcl.EvaluatedBlock, what: str, name: str, inside: str, model: type[Block]
    ) -> None:
        if len(self.problems) > MAX_PROBLEMS:
            return
        parents = _parents_by_name().get(name)
        hint = shorthands.ADVICE.get(name) or suggest(name, names_in(model))
        if parents and not (hint and name.rstrip("s") in hint):
            hint = f"it belongs in {' or '.join(parents[:3])}"
        self._refuse(
            item, f'unknown {what} "{name}"' + (f' in "{inside}"' if hint.startswith("it belongs") else ""), hint
        )

    def _mismatch(self, attribute: hcl.Attribute, error: MismatchError) -> None:
        message = f'"{attribute.name}" {error.message}'
        self.problems.append(
            Problem(shortened(message), self.source.file, attribute.value_line, attribute.value_column, error.hint)
        )

    def _refuse(self, item: hcl.Attribute | hcl.EvaluatedBlock, message: str, hint: str = "") -> None:
        self.problems.append(Problem(shortened(message), self.source.file, item.line, item.column, shortened(hint)))


@cache
def _parents_by_name() -> dict[str, list[str]]:
    """For each argument or block name, the blocks that it may be written in, outermost first."""
    parents: dict[str, list[str]] = {}
    queue: list[tuple[str, type[Block]]] = [("job", Job)]
    for name, model in queue:
        for spec in names_in(model).values():
            if f'"{name}"' not in parents.setdefault(spec.hcl, []):
                parents[spec.hcl].append(f'"{name}"')
            if spec.block is not Block and (spec.hcl, spec.block) not in queue:
                queue.append((spec.hcl, spec.block))
    return parents
