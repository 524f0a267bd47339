"""Saves and loads a dump as a file of gzipped JSON, which does not depend on the version of Redis."""

import gzip
import os
import tempfile
import zlib
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, StringConstraints, ValidationError
from pydantic_core import to_json

from serai.model.problem import SeraiError
from serai.store.admin.dump import Dump
from serai.store.redis import keys

Key = Annotated[str, StringConstraints(pattern=f"^{keys.PREFIX}")]
Score = Annotated[str, StringConstraints(pattern=r"^-?\d+(\.\d+)?(e\+?\d+)?$")]
EntryId = Annotated[str, StringConstraints(pattern=r"^\d+-\d+$")]
Contents = (
    tuple[Literal["string"], str]
    | tuple[Literal["hash"], dict[str, str]]
    | tuple[Literal["zset"], dict[str, Score]]
    | tuple[Literal["set", "list"], list[str]]
    | tuple[Literal["stream"], list[tuple[EntryId, tuple[str, str]]]]
)

_NOMADS_FIRST_MEMBER = b"meta.json\0"
"""Nomad's snapshot is a tar file, which starts with the name of its first member."""
_COUNTED = {
    "Jobs": keys.JOBS,
    "Evaluations": keys.EVALUATIONS,
    "Allocations": keys.ALLOCATIONS,
    "Deployments": keys.DEPLOYMENTS,
    "Results": keys.OUTCOMES,
    "Nodes": keys.NODES,
    "Node pools": keys.POOLS,
    "Namespaces": keys.NAMESPACES,
    "Services": keys.SERVICES,
    "Variables": keys.VARIABLES,
    "Volumes": keys.VOLUMES,
    "ACL policies": keys.ACL_POLICIES,
    "ACL roles": keys.ACL_ROLES,
    "ACL tokens": keys.ACL_TOKENS,
    "Keyring keys": keys.KEYRING,
    "Events": keys.EVENTS,
}


class Holding(BaseModel):
    """How many records of one kind a snapshot holds, and their size before compression."""

    kind: str
    count: int
    size_bytes: int


class Summary(BaseModel):
    size_bytes: int
    format: int
    index: int
    holdings: list[Holding]


class _Header(BaseModel):
    serai_snapshot: int
    """The store's format."""


class _Snapshot(_Header):
    keys: dict[Key, Contents]


def encode(dump: Dump) -> bytes:
    text = _Snapshot.model_validate({"serai_snapshot": keys.FORMAT_VERSION, "keys": dump}).model_dump_json()
    return gzip.compress(text.encode(), compresslevel=3)


def decode(contents: bytes, shown_as: str) -> Dump:
    """`shown_as` names the file in an error."""
    try:
        text = gzip.decompress(contents)
        if text.startswith(_NOMADS_FIRST_MEMBER):
            raise SeraiError(
                f"{shown_as} is a snapshot of Nomad, which serai cannot read: "
                "copy a running Nomad with `serai import -from NOMAD_URL`."
            )
        if (found := _Header.model_validate_json(text).serai_snapshot) != keys.FORMAT_VERSION:
            raise SeraiError(
                f"{shown_as} holds a store of format {found}, and this release reads format {keys.FORMAT_VERSION}: "
                "upgrade serai."
            )
        return dict(_Snapshot.model_validate_json(text).keys)
    except (gzip.BadGzipFile, EOFError, zlib.error, ValidationError):
        raise SeraiError(f"{shown_as} is not a serai snapshot, or is damaged.") from None


def summary(contents: bytes, shown_as: str) -> Summary:
    dump = decode(contents, shown_as)
    index = dump.get(keys.INDEX, ("", "0"))[1]
    if not (isinstance(index, str) and index.isdecimal()):
        raise SeraiError(f"{shown_as} is damaged: its index is not a number.")
    return Summary(size_bytes=len(contents), format=keys.FORMAT_VERSION, index=int(index), holdings=_holdings(dump))


def _holdings(dump: Dump) -> list[Holding]:
    """The main kinds of record that the dump has, the largest first."""
    kinds = {kind: [dump[key][1]] for kind, key in _COUNTED.items() if key in dump}
    for kind, family in (("Job versions", keys.versions), ("Job sources", keys.job_sources)):
        kinds[kind] = [contents for key, (_, contents) in dump.items() if key.startswith(family(""))]
    found = [
        Holding(kind=kind, count=sum(map(len, tables)), size_bytes=len(to_json(tables)))
        for kind, tables in kinds.items()
        if tables
    ]
    return sorted(found, key=lambda each: -each.size_bytes)


def write(contents: bytes, file: Path) -> None:
    """Replaces the file in one step. Only its owner may read it, since jobs can hold secrets."""
    try:
        with tempfile.TemporaryDirectory(dir=file.parent) as folder:
            draft = Path(folder, "draft")
            draft.touch(0o600)
            with draft.open("wb") as stream:
                stream.write(contents)
                stream.flush()
                os.fsync(stream.fileno())
            draft.replace(file)
    except OSError as error:
        raise SeraiError(f"Cannot write {file}: {error.strerror}.") from None


def read(file: Path) -> bytes:
    try:
        return file.read_bytes()
    except OSError as error:
        raise SeraiError(f"Cannot read {file}: {error.strerror}.") from None
