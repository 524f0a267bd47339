"""Checks that sources and tags belong to a version of a job.

A keeper of an earlier release leaves them behind, since it does not know them.
"""

from collections.abc import Iterator

from serai.store.admin.fsck.indexes import Repair, encode_at
from serai.store.admin.fsck.records import DumpedRecords
from serai.store.redis import keys
from serai.store.redis.connection import Command


def repairs(records: DumpedRecords) -> Iterator[Repair]:
    stray: list[Command] = [
        ("HDEL", keys.job_sources(job), number)
        for job, sources in records.sources.items()
        for number in sources.keys() - _version_numbers(records, job)
    ]
    if stray:
        yield Repair(f"{len(stray)} job sources belong to no version.", stray)
    for job, stored in records.tags.items():
        numbers = _version_numbers(records, job)
        kept = tuple(tag for tag in stored.tags if str(tag.version) in numbers)
        if kept != stored.tags:
            text = encode_at(stored.changed(tags=kept), records.index + 1)
            command = ("HSET", keys.VERSION_TAGS, job, text) if kept else ("HDEL", keys.VERSION_TAGS, job)
            yield Repair(f"{len(stored.tags) - len(kept)} tags of {job} name a version that is not stored.", [command])


def _version_numbers(records: DumpedRecords, job: str) -> set[str]:
    return {*records.versions[job], str(records.jobs[job].version)} if job in records.jobs else set()
