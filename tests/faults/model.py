"""The cluster as its history shows it. Only records are read: never the ledger of usage, nor any other index."""

import json
from collections import defaultdict
from dataclasses import dataclass, field

TABLES = ("nodes", "jobs", "job-states", "allocations", "allocation-states", "verdicts", "evaluations")
_TABLES = {f"serai:{table}".encode(): table for table in TABLES}
_WORK = (b"serai:inbox:placement:due", b"serai:inbox:placement:leased")
_LISTS = b"serai:job-submissions:"


@dataclass
class Change:
    """What one step did."""

    time: int = 0
    before: dict = field(default_factory=lambda: defaultdict(dict))
    """By table and name, each written record as it was, or None."""
    queued: list = field(default_factory=list)
    taken: list = field(default_factory=list)
    work_done: bool = False


class Model:
    def __init__(self):
        self.tables = {table: {} for table in TABLES}
        self.nodes, self.jobs, self.verdicts = (self.tables[table] for table in ("nodes", "jobs", "verdicts"))
        self.waiting = defaultdict(list)
        """By job key, the submissions that have no verdict yet."""
        self.live = {}
        self._work = {key: set() for key in _WORK}

    def work(self):
        """What placement has been told of, and has not finished."""
        return set().union(*self._work.values())

    def apply(self, step):
        change = Change(step.time)
        for verb, key, *words in (command for command in step.commands if len(command) > 1):
            if key in _TABLES:
                self._write(_TABLES[key], verb, words, change)
            elif key in _WORK and verb == b"ZADD":
                self._work[key].update(word.decode() for word in words[:0:-2] if b":" in word)
            elif key in _WORK:
                assert verb == b"ZREM", verb
                self._work[key].difference_update(word.decode() for word in words)
                change.work_done = True
            elif key.startswith(_LISTS):
                waiting = self.waiting[key.removeprefix(_LISTS).decode()]
                if verb == b"RPUSH":
                    waiting += (added := [json.loads(word) for word in words])
                    change.queued += added
                else:
                    assert verb == b"LTRIM", verb
                    change.taken += waiting[: int(words[0])]
                    del waiting[: int(words[0])]
        for name in change.before["allocations"].keys() | change.before["allocation-states"].keys():
            self._note_life(name)
        return change

    def _write(self, table, verb, words, change):
        records = self.tables[table]
        if verb == b"HDEL":
            written = dict.fromkeys(words)
        else:
            assert verb in (b"HSET", b"HMSET"), verb
            written = dict(zip(words[::2], words[1::2], strict=True))
        for name, text in written.items():
            change.before[table].setdefault(name := name.decode(), records.get(name))
            if text is None:
                records.pop(name, None)
            else:
                records[name] = json.loads(text)

    def _note_life(self, name):
        allocation = self.tables["allocations"].get(name)
        ended = self.client_status(name) in ("complete", "failed", "lost")
        if allocation and allocation.get("desired_status", "run") == "run" and not ended:
            self.live[name] = allocation
        else:
            self.live.pop(name, None)

    def client_status(self, name):
        return self.tables["allocation-states"].get(name, {}).get("status", "pending")

    def job(self, job_id):
        return self.jobs.get(f"default/{job_id}")

    def wanted(self, job_id):
        stored = self.job(job_id)
        return 0 if not stored or stored.get("stop") else count_of(stored)

    def live_of(self, job_id):
        return [allocation for allocation in self.live.values() if allocation["job_id"] == job_id]

    def live_on(self, node_id):
        return [allocation for allocation in self.live.values() if allocation["node_id"] == node_id]

    def blocked(self, job_id):
        name = self.tables["job-states"].get(f"default/{job_id}", {}).get("blocked_eval")
        return self.tables["evaluations"].get(name, {}).get("status") == "blocked"


def count_of(stored):
    return stored["job"]["groups"][0].get("count", 1)


def tag_of(stored):
    return stored["job"]["meta"]["tag"]
