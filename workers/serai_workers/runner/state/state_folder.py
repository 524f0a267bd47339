"""A folder of records, one for each allocation, that tell a later runner what there is to undo."""

from pathlib import Path
from typing import Generic, TypeVar

import structlog
from pydantic import BaseModel, ValidationError

from serai_workers.runner.state import state_files

R = TypeVar("R", bound=BaseModel)

log = structlog.get_logger()


class StateFolder(Generic[R]):
    def __init__(self, folder: Path, kind: type[R]) -> None:
        self.folder, self._kind = folder, kind

    def ids(self) -> list[str]:
        return sorted({path.name.partition(".")[0] for path in self.folder.glob("*")})

    def exists(self, allocation_id: str) -> bool:
        return self._path(allocation_id).exists()

    def read(self, allocation_id: str) -> R | None:
        try:
            return self._kind.model_validate_json(state_files.read(self._path(allocation_id)))
        except FileNotFoundError:
            return None
        except (OSError, ValidationError):
            # Only a power cut tears a record, and that also ends the namespaces and rules that it lists.
            log.warning("unreadable record", path=str(self._path(allocation_id)))
            return None

    def write(self, allocation_id: str, record: R) -> None:
        self.folder.mkdir(0o700, parents=True, exist_ok=True)
        state_files.write(self._path(allocation_id), record.model_dump_json())

    def file(self, allocation_id: str, suffix: str) -> Path:
        """A further file, which `forget` removes with the record."""
        self.folder.mkdir(0o700, parents=True, exist_ok=True)
        return self.folder / f"{allocation_id}.{suffix}"

    def forget(self, allocation_id: str) -> None:
        try:
            own = [path for path in self.folder.iterdir() if path.name.startswith(f"{allocation_id}.")]
        except (FileNotFoundError, NotADirectoryError, PermissionError):
            return
        for path in sorted(own, key=lambda each: each.suffix == ".json" and each.stem == allocation_id):
            path.unlink(missing_ok=True)

    def _path(self, allocation_id: str) -> Path:
        return self.folder / f"{allocation_id}.json"
