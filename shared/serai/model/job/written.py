"""A job as plain data that still tells what was written from what is a default."""

from functools import cache
from typing import Any

from serai.model.job.fields import Block


def written(block: Block) -> dict[str, Any]:
    """The fields that were set, or changed in place since.

    pydantic's `exclude_unset` would lose `job.constraints.append(...)` and `task.resources.cpu_mhz = 500`.
    """
    defaults = _defaults(type(block))
    given = block.__pydantic_fields_set__
    result = {}
    for name, value in block.__dict__.items():
        default = defaults[name]
        if default is Block:
            inner = written(value) if hasattr(value, "__pydantic_fields_set__") else value
            if inner or name in given:
                result[name] = inner
        elif name in given or value != default:
            if type(value) is list:
                value = [written(item) if hasattr(item, "__pydantic_fields_set__") else item for item in value]
            elif default is None and hasattr(value, "__pydantic_fields_set__"):
                value = written(value)
            result[name] = value
    return result


@cache
def _defaults(block: type[Block]) -> dict[str, Any]:
    """Each field's default, or `Block` where that is a block."""
    defaults: dict[str, Any] = {}
    for name, info in block.model_fields.items():
        # `info.get_default` would inspect each factory's signature, which delays a new client's first call.
        factory: Any = info.default_factory
        is_block = isinstance(factory, type) and issubclass(factory, Block)
        defaults[name] = Block if is_block else factory() if factory else info.default
    return defaults
