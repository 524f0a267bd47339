"""Time raw_exec tasks from submission to a running process under serai and under Nomad, and weigh both. Needs root.

    python -m benchmarks.runner [--runs 15]

The clock runs from submitting a parsed job until the last of its tasks has run its first command. Each scheduler has a
test host of its own, they take turns, and the first job of each is not counted. Redis syncs every write to disk.
"""

import argparse
import statistics
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

from benchmarks.nomad_agent import NomadAgent
from benchmarks.starts import SETTLE_S, Serai, start, start_and_stop
from tests.support.hosts import Lab

COUNTS = (1, 20)


def memory_mb(scheduler, measure):
    """Of the runner or agent and the processes that it keeps, without the tasks."""
    root = psutil.Process(scheduler.process.pid)
    family = [root, *(child for child in root.children(recursive=True) if child.name() != "sleep")]
    return sum(getattr(process.memory_full_info(), measure) for process in family) / 2**20


def memory_a_task_mb(scheduler, name, folder):
    """In proportional set size, since the processes beside the tasks share pages."""
    before = memory_mb(scheduler, "pss")
    start(scheduler, name, COUNTS[-1], folder)
    time.sleep(SETTLE_S)
    grown = memory_mb(scheduler, "pss") - before
    scheduler.stop(name)
    return grown / COUNTS[-1]


def row(label, unit, ours, theirs):
    print(f"| {label} | {ours:,.1f} {unit} | {theirs:,.1f} {unit} | {theirs / ours:.1f} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--runs", type=int, default=15)
    runs = parser.parse_args().runs
    with TemporaryDirectory() as scratch, Lab() as lab:
        folder = Path(scratch)
        sides = {"serai": Serai(lab, folder), "nomad": NomadAgent(lab.host("nomad"), folder)}.items()
        for side, scheduler in sides:
            start_and_stop(scheduler, f"{side}-first", 1, folder)
        print("| Measure | serai | Nomad | Times better |\n|---|--:|--:|--:|")
        idle = (memory_mb(scheduler, "rss") for _, scheduler in sides)
        row("Idle runner, and Nomad's agent with its server (RSS)", "MB", *idle)
        for count in COUNTS:
            rounds = [
                [start_and_stop(scheduler, f"{side}-{count}-{run}", count, folder) for side, scheduler in sides]
                for run in range(runs if count == 1 else max(1, runs // 3))
            ]
            row(f"Submission to {count} running", "ms", *map(statistics.median, zip(*rounds, strict=True)))
        each = (memory_a_task_mb(scheduler, f"{side}-weighed", folder) for side, scheduler in sides)
        row("Memory beside each task (PSS)", "MB", *each)


if __name__ == "__main__":
    main()
