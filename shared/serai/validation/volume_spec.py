"""The rules on a volume specification, whether it came from a file or through the API."""

import re
from collections.abc import Iterator

from serai.constraints.operators import DISTINCT
from serai.model.job import Constraint
from serai.model.misspelling import suggest
from serai.model.problem import Problem
from serai.model.volume import ACCESS_MODES, MKDIR, VolumeSpec
from serai.validation.rules.placement import check_constraints
from serai.validation.violations import RuleViolation, Violations, one_of

MAX_BLOCKS = 100
MAX_TEXT = 1024
_PARAMETERS = {
    "mode": (r"0?[0-7]{1,4}", "an octal number such as 0755"),
    "uid": (r"[0-9]{1,9}", "a user's number"),
    "gid": (r"[0-9]{1,9}", "a group's number"),
}


def volume_problems(spec: VolumeSpec, *, registering: bool) -> list[Problem]:
    found = (*_identity(spec), *(_registered(spec) if registering else _created(spec)), *_blocks(spec), *_sizes(spec))
    return [Problem(message[:300], hint=hint if isinstance(hint, str) else hint()) for _, message, hint in found]


def volume_warnings(spec: VolumeSpec) -> Iterator[str]:
    if spec.plugin_id and (spec.capacity_min_bytes or spec.capacity_max_bytes):
        yield "capacity_min and capacity_max are only recorded: the mkdir plugin reserves no space and sets no quota."


def _identity(spec: VolumeSpec) -> Violations:
    if not spec.name:
        yield RuleViolation("", "the volume has no name", 'write name = "NAME"')
    elif len(spec.name) > 128 or not spec.name.isprintable():
        yield RuleViolation("", "a volume's name has up to 128 printable characters")
    if not re.fullmatch(r"[\w-]{1,128}", spec.namespace, re.ASCII):
        yield RuleViolation("", f'"{spec.namespace}" cannot be the name of a namespace')


def _created(spec: VolumeSpec) -> Violations:
    if not spec.plugin_id:
        yield RuleViolation("", "the volume has no plugin_id", f'write plugin_id = "{MKDIR}"')
    elif spec.plugin_id != MKDIR:
        hint = f'use "{MKDIR}", or make the volume on its node and run `serai volume register`'
        yield RuleViolation("", f'serai does not run the host volume plugin "{spec.plugin_id}"', hint)
        return
    if spec.host_path and not spec.id:
        yield RuleViolation("", "the plugin chooses the host_path", "use `serai volume register` for an existing path")
    if spec.capacity_bytes:
        yield RuleViolation("", "only a registered volume takes a capacity", "leave it out")
    for name, value in list(spec.parameters.items())[:MAX_BLOCKS]:
        if name not in _PARAMETERS:
            hint = suggest(name, _PARAMETERS) or "it has mode, uid and gid"
            yield RuleViolation("", f'the {MKDIR} plugin has no parameter "{name[:60]}"', hint)
        elif not re.fullmatch(_PARAMETERS[name][0], value):
            yield RuleViolation("", f'{name} must be {_PARAMETERS[name][1]}, not "{value[:60]}"')


def _registered(spec: VolumeSpec) -> Violations:
    if not spec.node_id:
        yield RuleViolation("", "a registered volume needs the node_id of the node that has it")
    if not (spec.host_path.startswith("/") and spec.host_path.isprintable() and len(spec.host_path) <= MAX_TEXT):
        yield RuleViolation("", f"a registered volume needs an absolute host_path of up to {MAX_TEXT:,} characters")
    if spec.plugin_id or spec.parameters:
        yield RuleViolation("", "a registered volume takes no plugin_id and no parameters", "leave them out")


def _blocks(spec: VolumeSpec) -> Violations:
    if max(len(spec.capabilities), len(spec.constraints)) > MAX_BLOCKS:
        yield RuleViolation("", f"a volume may have {MAX_BLOCKS} capability blocks and {MAX_BLOCKS} constraints")
        return
    for capability in spec.capabilities:
        if capability.access_mode not in ACCESS_MODES:
            yield one_of("", "a host volume's access_mode", capability.access_mode, ACCESS_MODES)
        if capability.attachment_mode != "file-system":
            yield one_of("", "a folder's attachment_mode", capability.attachment_mode, ("file-system",))
    for each in spec.constraints:
        if each.operator in DISTINCT:
            yield RuleViolation("", f"{each.operator} does not apply to a volume, of which a node has one of each name")
        elif max(len(each.attribute), len(each.value)) > MAX_TEXT:
            yield RuleViolation("", f"each side of a volume's constraint may have {MAX_TEXT:,} characters")
        else:
            yield from check_constraints([Constraint(**each.model_dump())], "")


def _sizes(spec: VolumeSpec) -> Violations:
    sizes = [spec.capacity_min_bytes, spec.capacity_bytes, spec.capacity_max_bytes]
    if not all(0 <= size < 2**63 for size in sizes):
        yield RuleViolation("", "a capacity must be from 0 to 8 EiB")
    elif (given := list(filter(None, sizes))) != sorted(given):
        yield RuleViolation("", "capacity_min, capacity and capacity_max must each be at most the next")
