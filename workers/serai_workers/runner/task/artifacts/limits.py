"""How large an artifact may be, and how long it may take."""

import threading
import time
from collections.abc import Iterable
from dataclasses import dataclass, field

from serai.model.problem import SeraiError
from serai_workers.runner.errors import CancelledError, RefusedError

SILENCE_TIMEOUT_S = 30
TOTAL_TIMEOUT_S = 1800
MAX_REDIRECTS = 20
MAX_ENTRIES = 100_000
MAX_DEPTH = 100
MAX_CHECKSUM_FILE_MB = 16


class ArtifactError(SeraiError):
    """A download failed, and may not the next time."""


class DownloadError(ArtifactError):
    """A transfer failed. The message is the reason alone, and names no source."""


class MissingError(DownloadError):
    """The server has nothing under that name, or does not say whether it has."""


@dataclass(frozen=True)
class Limits:
    """The limits of one artifact, from the moment that its download starts."""

    max_bytes: int
    cancelled: threading.Event
    started: float = field(default_factory=time.monotonic)

    def is_over(self) -> bool:
        return self.cancelled.is_set() or time.monotonic() - self.started > TOTAL_TIMEOUT_S

    def check_time(self) -> None:
        """Raises once the task is stopped, or the time is up."""
        if self.is_over():
            if self.cancelled.is_set():
                raise CancelledError
            raise DownloadError(f"it took longer than {TOTAL_TIMEOUT_S // 60} minutes")

    def check_size(self, size_bytes: int) -> None:
        if size_bytes > self.max_bytes:
            raise RefusedError(
                f"an artifact is larger than SERAI_MAX_ARTIFACT_MB ({self.max_bytes >> 20} MB), packed or unpacked"
            )

    def check_count(self, entries: int) -> None:
        if entries > MAX_ENTRIES:
            raise RefusedError(f"an artifact holds more than {MAX_ENTRIES:,} files and folders")


def read_whole(chunks: Iterable[bytes], max_mb: int, what: str) -> bytes:
    data = bytearray()
    for chunk in chunks:
        data += chunk
        if len(data) > max_mb << 20:
            raise RefusedError(f"{what} is larger than {max_mb} MB")
    return bytes(data)
