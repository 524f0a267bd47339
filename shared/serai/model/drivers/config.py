"""The base class and field types of every driver's config."""

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError

from serai.model.problem import SeraiError


class ConfigError(SeraiError):
    """A task's `config` cannot be carried out."""


def _bool_as_text(value: object) -> object:
    return str(value).lower() if isinstance(value, bool) else value


def _merged(value: object) -> object:
    """Merges a list of maps into one: HCL gives `labels { ... }` as a list, and `labels = { ... }` as a map."""
    if isinstance(value, list) and all(isinstance(part, dict) for part in value):
        return {key: item for part in value for key, item in part.items()}
    return value


MERGE_BLOCKS = BeforeValidator(_merged)
Text = Annotated[str, BeforeValidator(_bool_as_text)]
TextMap = Annotated[dict[str, Text], MERGE_BLOCKS]


class ConfigBlock(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True, coerce_numbers_to_str=True, extra="forbid")


class DriverConfig(ConfigBlock):
    """A task's `config` block. Each field of a subclass is an option that its driver carries out."""

    own_root: ClassVar[bool] = True
    """Whether tasks see their folders as /alloc, /local and /secrets, and none of the host's environment."""

    container: ClassVar[bool] = False
    """Whether a container engine runs the task, from an image."""

    @classmethod
    def options(cls) -> list[str]:
        """The names of its options, as a job writes them."""
        return [field.alias or name for name, field in cls.model_fields.items()]

    @classmethod
    def read(cls, config: Mapping[str, Any]) -> Self:
        """Parses a task's `config`. Raises ConfigError for a bad value or an unknown option."""
        try:
            return cls.model_validate({name: value for name, value in config.items() if value is not None})
        except ValidationError as error:
            raise ConfigError("; ".join(map(_describe, error.errors()))) from None


def _describe(error: Mapping[str, Any]) -> str:
    name = ".".join(map(str, error["loc"]))
    if error["type"] == "extra_forbidden":
        return f'the config option "{name}" is not carried out, and it is not safe to run without it'
    return describe_value(error)


def describe_value(error: Mapping[str, Any]) -> str:
    """A pydantic error about an option's value, or about the config as a whole, in words."""
    name = ".".join(map(str, error["loc"]))
    return f'config option "{name}": {error["msg"].lower()}' if name else f"config: {error['msg']}"
