"""Reading a template's text and writing its result, inside the allocation's folder."""

import io
import posixpath
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from serai.model.interpolation import interpolate
from serai.model.job import Template
from serai.templates.errors import TemplateError
from serai.templates.values import from_bytes, to_bytes
from serai_workers.runner.state import confined

MAX_FILE_BYTES = 16 << 20


@dataclass(frozen=True)
class TaskFiles:
    root: Path
    folder: Path
    owner: confined.Owner
    values: Mapping[str, str]
    """What a `${...}` in a path reads."""
    sees_alloc: bool = False
    """Whether the shared folder is mounted on `alloc` in the task's own."""

    def meant(self, path: str) -> str:
        """The path from the task's folder at which the task will find what the job put at `path`."""
        inside = posixpath.normpath(interpolate(path, self.values).lstrip("/"))
        return f"../{inside}" if self.sees_alloc and inside.partition("/")[0] == "alloc" else path

    def write(self, path: str, content: bytes, mode: int, owner: confined.Owner | None = None) -> None:
        place = confined.locate(self.root, self.folder, interpolate(self.meant(path), self.values))
        confined.write(self.root, place, io.BytesIO(content), mode, owner or self.owner)

    def write_result(self, template: Template, text: str) -> None:
        asked = zip((template.uid, template.gid), self.owner, strict=True)
        uid, gid = (default if own is None or own < 0 else own for own, default in asked)
        self.write(template.destination, to_bytes(text), int(template.perms or "644", 8), (uid, gid))

    def read(self, path: str) -> str | None:
        """The text at a path that a `template` block gives, or None if there is no such file."""
        return self._text(self.root, interpolate(self.meant(path), self.values))

    def read_own(self, path: str) -> str | None:
        """The same for the function `file`, which may not leave the task's own folder."""
        if not Path(self.folder, path).is_relative_to(self.folder):
            raise TemplateError("`file` was given a path outside the task's folder")
        try:
            return self._text(self.folder, path)
        except confined.EscapeError:
            raise TemplateError("`file` was given a link, or a path outside the task's folder") from None

    def _text(self, root: Path, path: str) -> str | None:
        try:
            content = confined.read(root, confined.locate(root, self.folder, path), MAX_FILE_BYTES)
        except FileNotFoundError:
            return None
        return from_bytes(content)
