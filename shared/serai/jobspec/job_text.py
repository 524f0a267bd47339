"""The text of a saved job file."""

from collections.abc import Callable
from typing import IO, Any

from serai.jobspec.limits import MAX_FILE_BYTES
from serai.model.problem import JobError, Problem


def read_job_text(open_binary: Callable[[], IO[Any]], name: str) -> str:
    """Line ends belong to how a file was saved, so CRLF becomes LF, inside heredocs too. Raises JobError."""
    try:
        with open_binary() as stream:
            data: bytes = stream.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise JobError([Problem(f"cannot read the file: {error.strerror}", name)]) from None
    if len(data) > MAX_FILE_BYTES:
        raise JobError([Problem(f"the file is larger than {MAX_FILE_BYTES // 2**20} MiB", name)])
    try:
        return data.decode().replace("\r\n", "\n")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise JobError([Problem("the file is not UTF-8 text", name, line, 1, "save it as UTF-8")]) from None
