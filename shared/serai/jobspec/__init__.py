"""Job files to jobs, with source positions."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from serai.jobspec.parse import parse_job
    from serai.jobspec.wire import from_wire, to_wire

__all__ = ["from_wire", "parse_job", "to_wire"]


def __getattr__(name: str) -> Any:
    # A worker needs no HCL parser, and a reader of pool files no job model.
    if name == "parse_job":
        from serai.jobspec import parse

        return parse.parse_job
    if name in __all__:
        from serai.jobspec import wire

        return getattr(wire, name)
    raise AttributeError(name)
