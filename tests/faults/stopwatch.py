"""Times how long work is held or left waiting, on a clock that runs only while serai could get on with it."""

import os
import time
from pathlib import Path

import redis

from tests.faults.crew import QUEUE_KINDS

LIMIT_S = 10
TICK_S = 0.2


def _share():
    """1, unless more than three threads want each processor."""
    runnable = int(Path("/proc/loadavg").read_text().split()[3].partition("/")[0])
    return min(1, 3 * len(os.sched_getaffinity(0)) / max(runnable, 1))


class Stopwatch:
    """The faults leave one worker of each kind alone, so only Redis's absence and a starved machine slow the clock."""

    def __init__(self, servers, record):
        self._servers, self._record = servers, record
        self.up_s = self.fair_s = 0.0
        """How long Redis has been up, and that less what other programs took of the processors."""
        self._since = {}

    def tick(self):
        started, was_up = time.monotonic(), self._servers.up
        time.sleep(TICK_S)
        try:
            if not (was_up and self._servers.up):
                return
            seen = [found for kind in QUEUE_KINDS for found in self._work(kind)]
        except redis.RedisError:
            return
        self.up_s += (passed_s := time.monotonic() - started)
        self.fair_s += min(passed_s, 1.25 * TICK_S) * _share()
        self._since = {found: self._since.get(found, (self.up_s, self.fair_s)) for found in seen}
        for (kind, state, item, token), (up_since, since) in self._since.items():
            if token in self._record.orphaned:
                self._record.takeovers_s[token] = self.up_s - max(up_since, self._record.orphaned[token])
            if state == "parked":
                self._record.violation(f"{kind} parked {item}, which is sound")
            elif self.fair_s - since > LIMIT_S:
                self._record.violation(f"{kind}'s item {item} was {state} for over {LIMIT_S} s")

    def _work(self, kind):
        pipeline, prefix = self._servers.primary.admin.pipeline(transaction=False), f"serai:inbox:{kind}:"
        pipeline.hgetall(f"{prefix}tokens").zrange(f"{prefix}parked", 0, -1)
        pipeline.zrangebyscore(f"{prefix}leased", (time.time() + 2 * LIMIT_S) * 1000, "+inf")
        held, parked, far, due = pipeline.zrangebyscore(
            f"{prefix}due", 0, time.time() * 1000, withscores=True
        ).execute()
        yield from ((kind, "held", item, token) for item, token in held.items())
        # However slowly the clock runs, nobody can take these over in time.
        for item in far:
            if held.get(item) in self._record.orphaned:
                self._record.violation(f"{kind}'s item {item} will be held for over {LIMIT_S} s by a dead worker")
        yield from ((kind, "parked", item, "") for item in parked)
        yield from ((kind, "left waiting", item, score) for item, score in due if item not in held)
