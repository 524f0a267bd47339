"""Time the start of bridge allocations under serai and under Nomad, with the same CNI plugins. Needs root.

    python -m benchmarks.bridge [--runs 9]

The clock runs from submitting a parsed job until each of its tasks has run its first command. Each scheduler has a test
host of its own, they take turns, and a first job that creates the bridge is not counted.
"""

import argparse
import statistics
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.nomad_agent import NomadAgent
from benchmarks.starts import Serai, start_and_stop
from tests.support.hosts import Lab

COUNTS = (1, 10)
BRIDGE = 'network {\n mode = "bridge"\n port "http" { to = 80 }\n}'

start_ms = partial(start_and_stop, network=BRIDGE)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--runs", type=int, default=9)
    runs = parser.parse_args().runs
    with TemporaryDirectory() as scratch, Lab() as lab:
        folder = Path(scratch)
        schedulers = {"serai": Serai(lab, folder), "nomad": NomadAgent(lab.host("nomad"), folder)}
        for side, scheduler in schedulers.items():
            start_ms(scheduler, f"{side}-first", 1, folder)
        print("| Bridge allocations started together | serai | Nomad | Times better |\n|--:|--:|--:|--:|")
        for count in COUNTS:
            rounds = [
                [start_ms(scheduler, f"{side}-{count}-{run}", count, folder) for side, scheduler in schedulers.items()]
                for run in range(runs)
            ]
            ours, theirs = map(statistics.median, zip(*rounds, strict=True))
            print(f"| {count} | {ours:,.0f} ms | {theirs:,.0f} ms | {theirs / ours:.1f} |", flush=True)


if __name__ == "__main__":
    main()
