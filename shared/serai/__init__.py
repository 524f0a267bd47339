"""serai: a workload scheduler that takes Nomad job files unchanged.

What `__all__` lists is public and stays compatible. Every submodule is private.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from serai.client import Client
    from serai.client.handle import as_completed
    from serai.jobspec import parse_job
    from serai.model.job import Job
    from serai.model.node import Node
    from serai.model.problem import (
        InputError,
        JobError,
        NotFoundError,
        PermissionDeniedError,
        SeraiError,
        UnavailableError,
        VariableConflictError,
    )
    from serai.preview.offline import plan
    from serai.validation import admit

__all__ = [
    "Client",
    "InputError",
    "Job",
    "JobError",
    "Node",
    "NotFoundError",
    "PermissionDeniedError",
    "SeraiError",
    "UnavailableError",
    "VariableConflictError",
    "admit",
    "as_completed",
    "parse_job",
    "plan",
]

# Imported on first use, so that a command pays only for what it needs.
_HOMES = {
    "Client": "client",
    "Job": "model.job",
    "Node": "model.node",
    "admit": "validation",
    "as_completed": "client.handle",
    "parse_job": "jobspec",
    "plan": "preview.offline",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in __all__:
            raise AttributeError(f"module 'serai' has no attribute {name!r}")
        return getattr(import_module(f"serai.{_HOMES.get(name, 'model.problem')}"), name)

    def __dir__() -> list[str]:
        return __all__
