"""A log kept as `<task>.<stream>.<number>`, with only the newest files left."""

import os
from contextlib import suppress

from serai_workers.runner.supervisor.spec import LogSpec


def file_numbers(folder: int, task: str, stream: str) -> list[int]:
    prefix = f"{task}.{stream}."
    suffixes = (name.removeprefix(prefix) for name in os.listdir(folder) if name.startswith(prefix))
    return sorted(int(suffix) for suffix in suffixes if suffix.isascii() and suffix.isdigit())


class RotatedLog:
    def __init__(self, folder: int, stream: str, spec: LogSpec) -> None:
        self._folder, self._stream, self._spec = folder, stream, spec
        self._file: int | None = None
        self._size = 0
        self._number = max(file_numbers(folder, spec["task"], stream), default=0)
        if not spec["disabled"]:
            with suppress(OSError):
                self._open()

    def write(self, data: bytes) -> None:
        """Output that cannot be written is dropped, since a full disk should not stop the task."""
        with suppress(OSError):
            while data and not self._spec["disabled"]:
                file = self._open() if self._file is None else self._file
                room = max(0, self._spec["max_file_bytes"] - self._size)
                # A file ends with a whole line where one fits.
                fits = len(data) if len(data) <= room else data.rfind(b"\n", 0, room) + 1 or room
                written = os.write(file, data[:fits])
                self._size += written
                data = data[written:]
                if data and written == fits:
                    os.close(file)
                    self._file = None
                    self._number += 1

    def _name(self, number: int) -> str:
        return f"{self._spec['task']}.{self._stream}.{number}"

    def _open(self) -> int:
        # Tasks can write to this folder, so a link or a pipe may stand where the file should be.
        flags = os.O_WRONLY | os.O_CREAT | os.O_APPEND | os.O_NOFOLLOW | os.O_NONBLOCK
        self._file = os.open(self._name(self._number), flags, 0o644, dir_fd=self._folder)
        self._size = os.fstat(self._file).st_size
        for number in file_numbers(self._folder, self._spec["task"], self._stream):
            if number <= self._number - self._spec["max_files"]:
                os.unlink(self._name(number), dir_fd=self._folder)
        return self._file
