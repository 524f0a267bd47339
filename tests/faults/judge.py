"""Follows the primary's history as it grows, and holds each step to the invariants."""

import math

from tests.faults.history import History
from tests.faults.invariants import INVARIANTS
from tests.faults.model import Model
from tests.faults.world import HEARTBEAT_TTL_S


class Judge:
    def __init__(self, servers, record):
        self._servers, self._record = servers, record
        self._server = self._history = None
        self._judged, self._falls = set(), set()
        self.silences = []
        """For each fault of a probe: [its machine, when it began, when the probe was heard again]."""

    def catch_up(self):
        primary = self._servers.primary
        if primary is not self._server or self._history.rewritten():
            # What the last primary did and this one never heard of has not happened.
            self._server, self._history, self.model = primary, History(primary.folder), Model()
            for step in self._history.start():
                self.model.apply(step)
        for step in self._history.news():
            change = self.model.apply(step)
            for invariant in INVARIANTS:
                for sentence in invariant(self.model, change):
                    self._record.violation(sentence, step_time=step.time)
            self._check_falls(change)
            self._count(change)

    def _check_falls(self, change):
        for node_id, old in change.before["nodes"].items():
            node = self.model.nodes[node_id]
            if node.get("status") == "down" and old.get("status") != "down":
                spans = [(began, ended or math.inf) for name, began, ended in self.silences if name == node["name"]]
                if not any(began - 1 <= change.time <= ended + HEARTBEAT_TTL_S for began, ended in spans):
                    self._record.violation(f"node {node['name']} was marked down at {change.time}, with its probe well")
                self._once("nodes marked down", (node_id, change.time))

    def _count(self, change):
        for name, old in change.before["allocations"].items():
            if old is None:
                self._once("allocations placed", name)
        for name, old in change.before["evaluations"].items():
            if old and old.get("status") == "blocked" and self.model.tables["evaluations"].get(name, {}).get("placed"):
                self._once("blocked jobs woken", name)

    def _once(self, what, name):
        """A new primary's history repeats the last one's."""
        if (what, name) not in self._judged:
            self._judged.add((what, name))
            self._record.counts[what] += 1
