"""Reading a task's rotated logs as one stream."""

import os
from collections.abc import Iterator
from contextlib import suppress
from typing import BinaryIO

from serai.model.runner_request import LogPosition
from serai_workers.runner.state import confined
from serai_workers.runner.supervisor.rotation import file_numbers

PIECE_BYTES = 256 << 10


class LogReader:
    def __init__(self, folder: int, task: str, stream: str) -> None:
        self._folder, self._task, self._stream = folder, task, stream

    def _files(self, *, backwards: bool = False, first: int = 0) -> Iterator[tuple[int, BinaryIO, int]]:
        """Each file with its number and size. A file is complete if a later one was listed before it was measured."""
        numbers = [number for number in file_numbers(self._folder, self._task, self._stream) if number >= first]
        for number in reversed(numbers) if backwards else numbers:
            name = f"{self._task}.{self._stream}.{number}"
            with suppress(FileNotFoundError), confined.open_in(self._folder, name) as file:
                yield number, file, os.fstat(file.fileno()).st_size

    def at_offset(self, offset: int) -> LogPosition:
        """The position at that offset in the stream. A negative one counts from the end."""
        position, left = LogPosition(), abs(offset)
        for number, _, size in self._files(backwards=offset < 0):
            step = min(left, size)
            position, left = LogPosition(file=number, offset=size - step if offset < 0 else step), left - step
            if not left:
                break
        return position

    def at_last_lines(self, count: int) -> LogPosition:
        position, at_end = LogPosition(), True
        for number, file, end in self._files(backwards=True):
            if count <= 0:
                return LogPosition(file=number, offset=end)
            position = LogPosition(file=number)
            while end > 0:
                start = file.seek(max(0, end - PIECE_BYTES))
                block = file.read(end - start)
                # The newline that closes the last line starts no new one.
                found, at_end = len(block) - at_end, False
                while (found := block.rfind(b"\n", 0, found)) >= 0:
                    if (count := count - 1) == 0:
                        return LogPosition(file=number, offset=start + found + 1)
                end = start
        return position

    def last_bytes(self, count: int) -> tuple[bytes, bool]:
        """The end of the stream, and whether it had more, if only in a file that rotation has removed."""
        data, had_more = b"", False
        for number, file, size in self._files(backwards=True):
            start = max(0, size - count + len(data))
            if start < size:
                file.seek(start)
                data = file.read(size - start) + data
            had_more = bool(start or number)
            if start:
                break
        return data, had_more

    def read(self, position: LogPosition) -> tuple[bytes, LogPosition]:
        """The next piece, which is short only at the end. What rotation has removed meanwhile is skipped."""
        data = b""
        for number, file, size in self._files(first=position.file):
            offset = position.offset if number == position.file else 0
            if offset < size:
                file.seek(offset)
                data += (piece := file.read(PIECE_BYTES - len(data)))
                offset += len(piece)
            position = LogPosition(file=number, offset=offset)
            if len(data) == PIECE_BYTES:
                break
        return data, position
