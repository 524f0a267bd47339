"""Where in a file each part of a job was written."""

from dataclasses import dataclass, field


@dataclass(frozen=True, slots=True)
class Source:
    """Lines and columns by path, such as `groups.0.tasks.1.driver`. The job's own path is empty."""

    file: str = ""
    positions: dict[str, tuple[int, int]] = field(default_factory=dict)
    # Names that mean nothing, where Nomad skips such names (all of API JSON), each with its line and column.
    unknown_keys: dict[str, tuple[int, int]] = field(default_factory=dict)

    def locate(self, path: str) -> tuple[int, int]:
        """The position of a path or, if that was not written, of the nearest block around it."""
        path = path.lstrip(".")
        while path and path not in self.positions:
            path = path.rpartition(".")[0]
        return self.positions.get(path, (0, 0))
