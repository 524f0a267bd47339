"""The files in an allocation's folder. Its runner reads them."""

from serai.cluster.allocations import AllocationOperations, check_unicode
from serai.cluster.base import query
from serai.model.allocation import Allocation
from serai.model.problem import SeraiError
from serai.model.runner_request import RunnerReply
from serai.model.task_files import MAX_PATH_LENGTH, PIECE_BYTES, FileEntry, FileOrder, FilePiece
from serai.security.rules import in_some_namespace

READ_FILES = in_some_namespace("read-fs")


class TaskFileOperations(AllocationOperations):
    """A `path` counts from the allocation's folder, with or without a leading slash."""

    @query(READ_FILES, cost="waits")
    def list_files(self, allocation_id: str, path: str = "/") -> list[FileEntry]:
        """A folder's entries by name, or the one entry of a file."""
        allocation = self._allocation(allocation_id, "read-fs")
        return list(self._about_files(allocation, FileOrder(kind="list", path=path)).files)

    @query(READ_FILES, cost="waits")
    def stat_file(self, allocation_id: str, path: str) -> FileEntry:
        allocation = self._allocation(allocation_id, "read-fs")
        if not (found := self._about_files(allocation, FileOrder(kind="stat", path=path)).files):
            raise SeraiError("The runner's answer names no file.")
        return found[0]

    @query(READ_FILES, cost="waits")
    def read_file(
        self,
        allocation_id: str,
        path: str,
        offset: int = 0,
        limit: int = PIECE_BYTES,
        last_lines: int | None = None,
        wait: bool = False,
    ) -> FilePiece:
        """One piece, of at most `PIECE_BYTES`. See `FileOrder`."""
        order = FileOrder(kind="read", path=path, offset=offset, limit=limit, last_lines=last_lines, wait=wait)
        allocation = self._allocation(allocation_id, "read-fs")
        if not (piece := self._about_files(allocation, order).piece):
            raise SeraiError("The runner's answer holds no part of the file.")
        return piece.changed(allocation_id=allocation.id)

    def _about_files(self, allocation: Allocation, order: FileOrder) -> RunnerReply:
        if len(order.path) > MAX_PATH_LENGTH or "\0" in order.path:
            raise SeraiError(f"A path has at most {MAX_PATH_LENGTH:,} characters, and no NUL.")
        check_unicode(order.path, "The path")
        return self._ask_newer_runner(self._with_runner(allocation), "read files", files=order)
