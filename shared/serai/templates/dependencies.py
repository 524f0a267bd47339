"""What a template reads from outside. Rendering is pure: it is given the answers, and says which it asked for."""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

from serai.model.need import Need

System = Literal["consul", "vault", "serai", "file"]


class Dependency(NamedTuple):
    """One query. Two calls that ask the same of the same system give equal dependencies, and so share a watch."""

    system: System
    kind: str
    name: str = ""
    options: tuple[tuple[str, str], ...] = ()
    """Sorted. They may hold what a template sends to Vault, so they are never shown."""


def is_secret(dependency: Dependency) -> bool:
    return dependency.system == "vault" or dependency.kind in ("variable", "leaf")


def described(dependency: Dependency) -> str:
    """Its name for a message: `Consul key "app/mode"`, `variable "nomad/jobs/web"`."""
    system = {"consul": "Consul ", "vault": "Vault "}.get(dependency.system, "")
    kind = "secret" if dependency.system == "vault" else dependency.kind
    return system + kind + (f' "{dependency.name}"' if dependency.name else "")


Answers = Mapping[Dependency, Any]
"""Each value is plain JSON. None means that the system has no such thing."""


class Reads:
    """What one pass over a template reads. The pass goes on past an unknown answer, to find all that it needs."""

    def __init__(self, answers: Answers) -> None:
        self._answers = answers
        self.used: set[Dependency] = set()
        self.absent: dict[Dependency, Need] = {}
        self.env_names: set[str] = set()

    def get(self, dependency: Dependency) -> Any:
        """The answer, or None if there is no such thing or the answer is not known yet."""
        self.used.add(dependency)
        return self._answers.get(dependency)

    def require(self, dependency: Dependency, need: Need) -> None:
        """Holds the template back, since what `get` gave is not enough."""
        if dependency in self._answers:
            self.absent[dependency] = need

    @property
    def complete(self) -> bool:
        """Whether every answer so far was known and enough."""
        return not self.absent and all(dependency in self._answers for dependency in self.used)
