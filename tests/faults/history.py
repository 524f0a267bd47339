"""The history of the store, read from Redis's append-only file: every write that took effect, in order."""

import re
from typing import NamedTuple

_LINE = re.compile(rb"([*$#])([^\r]*)\r\n")


class Step(NamedTuple):
    """The commands that Redis applied as one."""

    time: int
    commands: list[list[bytes]]


class History:
    """Follows one server's file. A server that copied another starts with the state that it was given."""

    def __init__(self, folder):
        self._manifest = folder / "appendonlydir/appendonly.aof.manifest"
        self._listing = self._manifest.read_text()
        files = [line.split() for line in self._listing.splitlines()]
        self._base, self._tail = (
            self._manifest.with_name([words[1] for words in files if words[5] == kind][-1]) for kind in "bi"
        )
        self._offset = self._time = 0

    def rewritten(self):
        return self._manifest.read_text() != self._listing

    def start(self):
        return [step for step, _ in self._steps(self._base.read_bytes())]

    def news(self):
        with self._tail.open("rb") as file:
            file.seek(start := self._offset)
            data = file.read()
        for step, end in self._steps(data):
            self._offset = start + end
            yield step

    def _steps(self, data):
        """Only whole ones: Redis drops a step that its death cut short, too."""
        position, commands, within = 0, [], False
        while head := _LINE.match(data, position):
            position = head.end()
            if head[1] == b"#":
                self._time = int(head[2].removeprefix(b"TS:"))
                continue
            command = []
            for _ in range(int(head[2])):
                if not (size := _LINE.match(data, position)) or (position := size.end() + int(size[2]) + 2) > len(data):
                    return
                command.append(data[size.end() : position - 2])
            verb = command[0] = command[0].upper()
            if verb in (b"MULTI", b"EXEC"):
                within = verb == b"MULTI"
            else:
                commands.append(command)
            if not within:
                yield Step(self._time, commands), position
                commands = []
