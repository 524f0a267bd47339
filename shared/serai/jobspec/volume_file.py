"""Reads Nomad's specification of a host volume, which has the syntax of a policy: HCL 1 or JSON."""

from collections.abc import Iterator, Sequence
from typing import Any

from pydantic import ByteSize, TypeAdapter

from serai.model.misspelling import suggest
from serai.model.problem import InputError
from serai.model.volume import VolumeAccess, VolumeConstraint, VolumeSpec
from serai.security.policy_syntax import Block, Field, PolicyText, Text

_TEXTS = ("id", "name", "namespace", "type", "plugin_id", "node_id", "node_pool", "host_path")
_SIZES = ("capacity", "capacity_min", "capacity_max")
_BLOCKS = ("capability", "constraint", "parameters")
_OPERATORS = ("version", "semver", "regexp", "set_contains")
"""A constraint may name one of these in place of `operator` and `value`."""


def parse_volume(source: str, filename: str) -> VolumeSpec:
    """Raises InputError, with the line of the first mistake. Keys match in any letter case."""
    return _VolumeFile(PolicyText(source, filename, literals=True)).spec()


class _VolumeFile:
    def __init__(self, text: PolicyText) -> None:
        self._text = text
        self._fields = [field for field in text.parse().fields if field.value is not None]

    def spec(self) -> VolumeSpec:
        self._check_type()
        single = [field for field in self._fields if field.name.lower() not in _BLOCKS]
        given = self._by_name(single, "host volume", (*_TEXTS, *_SIZES, *_BLOCKS))
        values: dict[str, Any] = {name: self._string(given[name]) for name in _TEXTS if name in given}
        values |= {f"{name}_bytes": self._size(given[name]) for name in _SIZES if name in given}
        del values["type"]
        return VolumeSpec(
            capabilities=tuple(map(self._capability, self._blocks("capability"))),
            constraints=tuple(map(self._constraint, self._blocks("constraint"))),
            parameters={each.name: self._string(each) for block in self._blocks("parameters") for each in block.fields},
            **values,
        )

    def _check_type(self) -> None:
        field = next((each for each in self._fields if each.name.lower() == "type"), None)
        if field is None:
            raise self._refusal("the volume has no type", 0, 'write type = "host"')
        if (kind := self._string(field).lower()) != "host":
            message = "serai has no CSI volumes" if kind == "csi" else f'there is no type of volume "{kind[:60]}"'
            raise self._refusal(message, field.at, 'use type = "host"')

    def _capability(self, block: Block) -> VolumeAccess:
        return VolumeAccess(**self._strings(block, "capability", tuple(VolumeAccess.model_fields)))

    def _constraint(self, block: Block) -> VolumeConstraint:
        given = self._strings(block, "constraint", (*VolumeConstraint.model_fields, *_OPERATORS))
        for operator in _OPERATORS:
            if operator in given:
                given |= {"operator": operator, "value": given.pop(operator)}
        return VolumeConstraint(**given)

    def _blocks(self, name: str) -> Iterator[Block]:
        for field in (each for each in self._fields if each.name.lower() == name):
            for value in field.value if isinstance(field.value, list) else [field.value]:
                if not isinstance(value, Block):
                    raise self._refusal(f"{name} is a block", field.at)
                yield value

    def _strings(self, block: Block, what: str, known: Sequence[str]) -> dict[str, str]:
        return {name: self._string(field) for name, field in self._by_name(block.fields, what, known).items()}

    def _by_name(self, fields: list[Field], what: str, known: Sequence[str]) -> dict[str, Field]:
        given: dict[str, Field] = {}
        for field in fields:
            if (name := field.name.lower()) not in known:
                hint = suggest(name, known) or f"use one of {', '.join(known)}"
                raise self._refusal(f'a {what} has no field "{field.name[:60]}"', field.at, hint)
            if given.setdefault(name, field) is not field:
                raise self._refusal(f"{name} is given twice", field.at)
        return given

    def _string(self, field: Field) -> str:
        if not isinstance(field.value, Text):
            raise self._refusal(f"{field.name[:60]} is a string", field.at)
        return field.value.text

    def _size(self, field: Field) -> int:
        text = self._string(field).strip() or "0"
        try:
            # The library reads the start of a text, and would take "1,5 GB" for 1 byte.
            if text.replace(".", "", 1).replace(" ", "", 1).isalnum():
                return int(TypeAdapter(ByteSize).validate_python(text))
        except (ValueError, OverflowError):
            pass
        raise self._refusal(f'"{text[:60]}" is not a size', field.at, 'write it like "10GiB" or "500MB"')

    def _refusal(self, message: str, at: int, hint: str = "") -> InputError:
        return InputError([self._text.problem(message, at, hint)])
