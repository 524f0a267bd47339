"""What every stored record shares."""

import os
from typing import Any, Self

from pydantic import BaseModel, ConfigDict


class Value(BaseModel):
    """An immutable piece of a record."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    def changed(self, **fields: Any) -> Self:
        return self.model_copy(update=fields)


class Record(Value):
    """Stored as one JSON text. Times are seconds since the Unix epoch."""

    revision: int = 0
    """The store's index when the record was last written, or 0 if it never was. The store sets it."""


def new_ids(count: int) -> list[str]:
    """Random version 4 UUIDs. Five times as fast as `uuid.uuid4`, which shows in a plan of thousands."""
    digits = os.urandom(15 * count).hex()
    parts = (digits[start : start + 30] for start in range(0, len(digits), 30))
    return [f"{p[:8]}-{p[8:12]}-4{p[12:15]}-a{p[15:18]}-{p[18:]}" for p in parts]


def new_id() -> str:
    return new_ids(1)[0]


def job_key(namespace: str, job_id: str) -> str:
    """A job's name across namespaces. A job ID may hold a slash; a namespace may not."""
    return f"{namespace}/{job_id}"


def split_job_key(key: str) -> tuple[str, str]:
    namespace, _, job_id = key.partition("/")
    return namespace, job_id
