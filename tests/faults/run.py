"""One run: start the cluster, put it under load, inject the faults, let it settle, and judge it."""

import threading
import time
import traceback
from contextlib import ExitStack

from tests.faults import ending
from tests.faults.crew import Crew
from tests.faults.faults import Injector, plan
from tests.faults.judge import Judge
from tests.faults.load import Load
from tests.faults.record import Record
from tests.faults.servers import Servers
from tests.faults.stopwatch import Stopwatch
from tests.faults.world import MACHINES
from tests.support.programs import free_ports, wait_for

SETTLE_S = 45
MOST_UNDER_WAY = 40


def run(folder, faults, seed, *, pace_s=0.85, wait_replicas=1):
    """Returns the record. The first violation ends the faults."""
    with ExitStack() as stack:
        trial = _Trial(folder, stack, seed, wait_replicas)
        stack.callback(trial.abandon)
        trial.start()
        trial.inject(plan(faults, seed), pace_s)
        if not trial.record.violations:
            trial.conclude()
        return trial.record


class _Trial:
    def __init__(self, folder, stack, seed, wait_replicas):
        api_port, closed_port, *ports = free_ports(5)
        self.record = Record(folder, stack)
        self._servers = Servers(folder, stack, ports, wait_replicas)
        self._crew = Crew(folder, stack, self._servers, api_port, closed_port)
        self._load = Load(self._servers, self._crew, self.record, api_port, seed)
        self._judge, self._stopwatch = Judge(self._servers, self.record), Stopwatch(self._servers, self.record)
        self._injector = Injector(self._servers, self._crew, self._judge, self._stopwatch, self.record)
        self._users, self._faults, self._over = [], [], False

    def start(self):
        def machines_are_up():
            self._judge.catch_up()
            return sum(node.get("has_runner", False) for node in self._judge.model.nodes.values()) == len(MACHINES)

        wait_for("machines", machines_are_up, 120)
        wait_for("workers", lambda: all(worker.log.stat().st_size for worker in self._crew.workers.values()), 120)
        self._thread(self._keep_time)
        self._users = [self._thread(routine) for routine in self._load.routines()]
        self._watch(3)

    def inject(self, faults, pace_s):
        for number, fault in enumerate(faults, 1):
            self._faults.append(self._thread(self._injector.inject, fault))
            self._watch(pace_s)
            self._outwait(self._faults, MOST_UNDER_WAY)
            if self.record.violations:
                return
            if number % 100 == 0:
                print(f"{self.record.counts['faults']} faults done", flush=True)
        self._outwait(self._faults)

    def conclude(self):
        self._load.ending = True
        self._outwait(self._users)
        until = self._stopwatch.fair_s + SETTLE_S
        while True:
            self._watch(0.5)
            breaches = list(ending.unsettled(self._judge.model, self._load, self._crew))
            if not breaches or self._stopwatch.fair_s > until:
                break
        self._servers.note_denials()
        breaches += ending.broken_promises(self._judge.model, self._load, self._servers, self.record)
        self._over = True
        for sentence in (*breaches, *ending.unclean(self._crew)):
            self.record.violation(sentence)

    def abandon(self):
        """A fault under way may yet start a process, so each is waited for."""
        self._over = self._injector.abandoned = self._load.ending = self._load.abandoned = True
        for thread in self._faults + self._users:
            thread.join(60)

    def _outwait(self, threads, leaving=0):
        deadline = time.monotonic() + 240
        while sum(thread.is_alive() for thread in threads) > leaving and not self.record.violations:
            if time.monotonic() > deadline:
                self.record.violation("a user was never served, or a worker never came back")
            self._watch(0.3)

    def _watch(self, seconds):
        until = time.monotonic() + seconds
        self._judge.catch_up()
        time.sleep(max(0, until - time.monotonic()))
        for worker in self._crew.workers.values():
            process = worker.process
            if not worker.killed and process.exitcode not in (None, -9) and process is worker.process:
                self.record.violation(f"{worker.name} exited by itself with {process.exitcode}")

    def _keep_time(self):
        while not self._over:
            self._stopwatch.tick()

    def _thread(self, target, *args):
        def guarded():
            try:
                target(*args)
            except Exception:
                self.record.violation(f"unexpected: {traceback.format_exc()}")

        thread = threading.Thread(target=guarded, daemon=True)
        thread.start()
        return thread
