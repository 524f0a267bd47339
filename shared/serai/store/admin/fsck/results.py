"""Checks that stored output and archived outcomes belong to something, are in line for deletion, and are counted."""

from collections.abc import Collection, Iterator

from serai.store.admin.fsck.indexes import Repair
from serai.store.admin.fsck.records import DumpedRecords
from serai.store.jobs import output
from serai.store.jobs.outcomes import ARCHIVED_BYTES
from serai.store.redis import keys
from serai.store.redis.connection import Command


def repairs(records: DumpedRecords) -> Iterator[Repair]:
    prefix = keys.job_attempts("")
    if stray := [key for key in records.dump if key.startswith(prefix) and key[len(prefix) :] not in records.jobs]:
        yield Repair(f"{len(stray)} lists of attempts belong to no job.", [("DEL", key) for key in stray])
    if unowned := records.contents(keys.OUTPUT).keys() - _owners(records):
        commands: list[Command] = [("HDEL", keys.OUTPUT, name) for name in unowned]
        yield Repair(f"{len(unowned)} records in {keys.OUTPUT} belong to nothing.", commands)
    kept = {name: text for name, text in records.output.items() if name not in unowned}
    archived = records.contents(keys.OUTCOMES)
    yield from _order(records, keys.OUTPUT_ORDER, kept, records.index)
    # One that is added counts as collected when the last job ended.
    ends = [round(outcome.finished_at * 1000) for outcome in records.outcomes.values()]
    yield from _order(records, keys.OUTCOME_ORDER, archived, max(ends, default=0))
    for counter, texts in ((output.BYTES, kept), (ARCHIVED_BYTES, archived)):
        size = sum(len(text.encode()) for text in texts.values())
        if records.contents(keys.OUTPUT_SPACE).get(counter, "0") != str(size):
            yield Repair(f'The count of "{counter}" of results is wrong.', [("HSET", keys.OUTPUT_SPACE, counter, size)])


def _owners(records: DumpedRecords) -> set[str]:
    found = {output.field(each.namespace, each.id) for each in records.allocations.values()}
    for job, attempts in records.attempts.items():
        found.update(output.field(records.jobs[job].job.namespace, name) for name in attempts)
    for outcome in records.outcomes.values():
        found.update(output.field(outcome.namespace, task.allocation_id) for task in outcome.tasks)
    return found


def _order(records: DumpedRecords, key: str, wanted: Collection[str], score: int) -> Iterator[Repair]:
    found = set(records.contents(key))
    lacking, stray = set(wanted) - found, found.difference(wanted)
    commands: list[Command] = [("ZREM", key, name) for name in stray]
    commands += [("ZADD", key, score, name) for name in lacking]
    if commands:
        yield Repair(f"The index {key} lacks {len(lacking)} entries and has {len(stray)} too many.", commands)
