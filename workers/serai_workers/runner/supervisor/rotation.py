"""A log kept as `<task>.<stream>.<number>`, with only the newest files left."""

import os
import stat
from contextlib import suppress

from serai_workers.runner.supervisor.spec import LogSpec

MARGIN_SHARE = 64
"""A file is closed at the first line end in this last part of its size: 16 KiB of each MiB."""


def file_numbers(folder: int, task: str, stream: str) -> list[int]:
    prefix = f"{task}.{stream}."
    suffixes = (name.removeprefix(prefix) for name in os.listdir(folder) if name.startswith(prefix))
    return sorted(int(suffix) for suffix in suffixes if suffix.isascii() and suffix.isdigit())


class RotatedLog:
    def __init__(self, folder: int, stream: str, spec: LogSpec) -> None:
        self._folder, self._stream, self._spec = folder, stream, spec
        self._file: int | None = None
        self._size, self._mid_line = 0, False
        self._number = max(file_numbers(folder, spec["task"], stream), default=0)
        if not spec["disabled"]:
            with suppress(OSError):
                self._open()

    def write(self, data: bytes) -> None:
        """Output that cannot be written is dropped, since a full disk should not stop the task."""
        with suppress(OSError):
            while data and not self._spec["disabled"]:
                file = self._open() if self._file is None else self._file
                if not (fits := self._bytes_that_fit(data)):
                    self._file, self._number = None, self._number + 1
                    os.close(file)
                    continue
                written = os.write(file, data[:fits])
                self._size, self._mid_line = self._size + written, not data.endswith(b"\n", 0, written)
                data = data[written:]

    def _bytes_that_fit(self, data: bytes) -> int:
        """How many of the bytes belong in the open file.

        Output is written as it comes, before the length of its line is known. So a line is never begun in the margin,
        and one that is no longer than the margin stays whole however it arrives.
        """
        space = max(0, self._spec["max_file_bytes"] - self._size)
        before_margin = space - self._spec["max_file_bytes"] // MARGIN_SHARE
        if before_margin <= 0 and not self._mid_line:
            return 0
        if end := data.find(b"\n", max(0, before_margin - 1), space) + 1:
            return end
        if len(data) <= space:
            return len(data)
        # A longer line moves to the next file if none of it has been written yet.
        return data.rfind(b"\n", 0, space) + 1 or (space if self._mid_line or not self._size else 0)

    def _name(self, number: int) -> str:
        return f"{self._spec['task']}.{self._stream}.{number}"

    def _open(self) -> int:
        # Tasks can write to this folder, so a link, a pipe or a device may stand where the file should be.
        flags = os.O_RDWR | os.O_CREAT | os.O_APPEND | os.O_NOFOLLOW | os.O_NONBLOCK
        file = os.open(self._name(self._number), flags, 0o644, dir_fd=self._folder)
        if not stat.S_ISREG((status := os.fstat(file)).st_mode):
            os.close(file)
            raise OSError("it is not a file")
        self._file, self._size = file, status.st_size
        self._mid_line = self._size > 0 and os.pread(self._file, 1, self._size - 1) != b"\n"
        for number in file_numbers(self._folder, self._spec["task"], self._stream):
            if number <= self._number - self._spec["max_files"]:
                os.unlink(self._name(number), dir_fd=self._folder)
        return self._file
