"""Time the start of bridge allocations under serai and under Nomad, with the same CNI plugins. Needs root.

    python -m benchmarks.bridge [--runs 9]

The clock runs from submitting a parsed job until each of its tasks has run its first command. Each scheduler has a test
host of its own, they take turns, and a first job that creates the bridge is not counted.
"""

import argparse
import statistics
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import serai
from benchmarks.nomad_agent import NomadAgent
from tests.integration.mesh.site import Site
from tests.support.hosts import Lab
from tests.support.programs import wait_for

COUNTS = (1, 10)
SETTLE_S = 1.0
JOB = """
job "{name}" {{
  group "app" {{
    count = {count}
    network {{
      mode = "bridge"
      port "http" {{ to = 80 }}
    }}
    task "app" {{
      driver = "raw_exec"
      config {{
        command = "/bin/sh"
        args    = ["-c", ": > {marks}/$NOMAD_ALLOC_ID; exec sleep 600"]
      }}
      resources {{
        cpu    = 20
        memory = 32
      }}
    }}
  }}
}}
"""


class Serai:
    def __init__(self, lab, folder):
        site = Site(lab, folder, "--appendonly", "yes", "--appendfsync", "always")
        site.machine("serai", consul=None)
        self.parse, self.submit, self.stop = serai.parse_job, site.client.submit, site.stop


def start_ms(scheduler, name, count, folder):
    marks = folder / name
    marks.mkdir()
    job = scheduler.parse(JOB.format(name=name, count=count, marks=marks))
    submitted = time.time()
    scheduler.submit(job)
    wait_for(f"{name} to start", lambda: len(list(marks.iterdir())) >= count)
    last = max(mark.stat().st_mtime for mark in marks.iterdir())
    scheduler.stop(name)
    time.sleep(SETTLE_S)
    return 1000 * (last - submitted)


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
