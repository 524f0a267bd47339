"""The files in an allocation's folder, as its runner shows them."""

from typing import Literal

from pydantic import ConfigDict

from serai.model.record import Value

PIECE_BYTES = 256 << 10
MAX_PATH_LENGTH = 4096


class FileEntry(Value):
    name: str
    is_dir: bool
    size_bytes: int
    mode: str
    """As `ls -l` prints it."""
    modified_at: float
    content_type: str = ""
    """Empty in a folder's listing."""


class FilePiece(Value):
    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    data: bytes
    offset: int
    """Where `data` starts. It is never past the file's end."""
    size_bytes: int
    inode: int
    """Another one means that the file was replaced."""
    allocation_id: str = ""
    """The whole ID."""
    ended: bool = False
    """Every task of the allocation has ended, so the file will not grow."""


class FileOrder(Value):
    kind: Literal["list", "stat", "read"]
    path: str
    offset: int = 0
    """Bytes from the start or, if negative, from the end."""
    last_lines: int | None = None
    """Start so many lines from the end, and not at `offset`."""
    limit: int = PIECE_BYTES
    wait: bool = False
    """Hold the reply for a moment if `offset` is the file's end."""
