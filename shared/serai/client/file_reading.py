"""Reading a file of an allocation piece by piece."""

from collections.abc import Iterator
from typing import NamedTuple

from serai.cluster.operations import ClusterOperations
from serai.model.problem import SeraiError
from serai.model.task_files import PIECE_BYTES, FilePiece


class Stretch(NamedTuple):
    data: bytes
    end: int
    """The offset after `data`."""
    truncated: bool = False
    """The file was cut short or replaced, and is read again from its start."""


def read_file(
    cluster: ClusterOperations,
    allocation_id: str,
    path: str,
    *,
    offset: int = 0,
    last_lines: int | None = None,
    limit: int | None = None,
    follow: bool = False,
) -> Iterator[Stretch]:
    """Reads up to the size that the file has now, or with `follow` until the allocation's tasks have ended.

    The first piece is fetched at once, so that a refusal comes from this call and not from the iterator.
    """

    def stretches(piece: FilePiece) -> Iterator[Stretch]:
        stop, inode = piece.size_bytes if limit is None else min(piece.size_bytes, piece.offset + limit), piece.inode
        while True:
            yield Stretch(piece.data, end := piece.offset + len(piece.data))
            if (piece.ended and end >= piece.size_bytes) if follow else end >= stop:
                return
            wanted = PIECE_BYTES if follow else min(PIECE_BYTES, stop - end)
            piece = cluster.read_file(piece.allocation_id, path, end, wanted, None, follow)
            if piece.inode != inode or piece.size_bytes < (end if follow else stop):
                if not follow:
                    raise SeraiError(f'"{path}" was replaced or cut short while it was being read.')
                yield Stretch(b"", 0, truncated=True)
                inode = (piece := cluster.read_file(piece.allocation_id, path)).inode

    return stretches(
        cluster.read_file(allocation_id, path, offset, PIECE_BYTES if limit is None else limit, last_lines)
    )
