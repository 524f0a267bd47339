"""Times how long work is held or left waiting, on a clock that runs only while serai could get on with it."""

import time

import redis

from tests.faults.crew import QUEUE_KINDS

LIMIT_S = 10
TICK_S = 0.2


class Stopwatch:
    """The faults leave one worker of each kind alone, so only Redis's absence and a starved machine stop the clock."""

    def __init__(self, servers, record):
        self._servers, self._record = servers, record
        self.fair_s = 0.0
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
        self.fair_s += min(time.monotonic() - started, 1.25 * TICK_S)
        self._since = {found: self._since.get(found, self.fair_s) for found in seen}
        for (kind, state, item, _), since in self._since.items():
            if state == "held":
                self._record.longest_hold_s = max(self._record.longest_hold_s, self.fair_s - since)
            if state == "parked":
                self._record.violation(f"{kind} parked {item}, which is sound")
            elif self.fair_s - since > LIMIT_S:
                self._record.violation(f"{kind}'s item {item} was {state} for over {LIMIT_S} s")

    def _work(self, kind):
        pipeline, prefix = self._servers.primary.admin.pipeline(transaction=False), f"serai:inbox:{kind}:"
        pipeline.hgetall(f"{prefix}tokens").zrange(f"{prefix}parked", 0, -1)
        held, parked, due = pipeline.zrangebyscore(f"{prefix}due", 0, time.time() * 1000, withscores=True).execute()
        yield from ((kind, "held", item, token) for item, token in held.items())
        yield from ((kind, "parked", item, "") for item in parked)
        yield from ((kind, "left waiting", item, score) for item, score in due if item not in held)
