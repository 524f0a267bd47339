"""A command that an operator runs inside a task, and the requests that carry its input and output.

The runner sends nothing unasked. So a slow reader holds the command back, and every request after the first can be
repeated when its answer is lost.
"""

from typing import Literal

from pydantic import ConfigDict, Field

from serai.model.record import Value

LEASE_S = 15
"""The runner ends a command about which it has had no request for this long. One lost request takes 10 s."""
PIECE_BYTES = 256 << 10
MAX_COMMAND_BYTES = 128 << 10


class TerminalSize(Value):
    columns: int = Field(80, ge=0, lt=2**16)
    rows: int = Field(24, ge=0, lt=2**16)


class SessionInput(Value):
    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    offset: int = Field(0, ge=0)
    """How many bytes of input come before `data`."""
    data: bytes = Field(b"", max_length=PIECE_BYTES)
    close: bool = False
    """The input ends after `data`."""
    size: TerminalSize | None = None


class SessionOutput(Value):
    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    stdout: bytes = b""
    stderr: bytes = b""
    """Empty on a terminal, which has one stream."""
    exit_code: int | None = None
    """Set once the command has ended and all of its output has come. 128 + N for signal N."""


class SessionOrder(Value):
    kind: Literal["start", "read", "write", "end"]
    id: str
    """Random, and known only to whoever started the command."""
    command: tuple[str, ...] = ()
    terminal: TerminalSize | None = None
    on_node: bool = False
    """The caller may run commands in a task that has no isolation."""
    number: int = 0
    """Of a read. They count from 0, and the last one can be asked for again."""
    input: SessionInput | None = None
