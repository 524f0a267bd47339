"""Time exec tasks from submission to a running process, under serai and under Nomad. Needs root and bubblewrap.

    python -m benchmarks.exec [--runs 5]

Nomad links or copies the host's folders into each task's root, so its time depends on how many files they hold. It is
timed with its default folders, and with just the files that the task needs. Redis syncs every write to disk.
"""

import argparse
import os
import statistics
import subprocess
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.nomad_agent import NomadAgent
from benchmarks.starts import JOB, SETTLE_S, Serai
from serai.host.sandbox import host_paths
from tests.support.hosts import Lab
from tests.support.programs import wait_for


def start_ms(scheduler, allocations, name, driver="exec"):
    text = JOB.format(name=name, count=1, marks="$NOMAD_ALLOC_DIR/data", network="").replace("raw_exec", driver)
    job, before = scheduler.parse(text), set(allocations.glob("*/alloc/data/*"))
    submitted = time.time()
    scheduler.submit(job)
    (mark,) = wait_for(f"{name} to start", lambda: set(allocations.glob("*/alloc/data/*")) - before, 900)
    elapsed_ms = 1000 * (mark.stat().st_mtime - submitted)
    scheduler.stop(name)
    time.sleep(SETTLE_S)
    return elapsed_ms


def needed_files():
    programs = ["/bin/sh", "/bin/sleep"]
    libraries = [word for word in subprocess.check_output(["ldd", *programs], text=True).split() if "/lib" in word]
    return {path: os.path.realpath(path) for path in (*programs, *libraries)}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--runs", type=int, default=5)
    runs = parser.parse_args().runs
    files = sum(len(names) for path in host_paths() if not Path(path).is_symlink() for _, _, names in os.walk(path))
    with TemporaryDirectory() as scratch, Lab() as lab:
        (folder := Path(scratch)).chmod(0o711)
        ours = Serai(lab, folder), folder / "serai/allocations"
        sides = {"serai, exec": (*ours, "exec"), "serai, raw_exec": (*ours, "raw_exec")}
        least = {real: path for path, real in needed_files().items()}
        for name, label, client in (
            ("usual", f"Nomad, exec with its default folders ({files:,} files)", {}),
            ("least", f"Nomad, exec with a chroot_env of {len(least)} files", {"chroot_env": least}),
        ):
            (folder / name).mkdir()
            agent = NomadAgent(lab.host(name), folder / name, driver="exec", **client)
            sides[label] = agent, folder / name / "nomad/alloc", "exec"
        rounds = [
            [start_ms(*side[:2], f"job-{run}-{number}", side[2]) for number, side in enumerate(sides.values())]
            for run in range(1 + runs)
        ]
    medians = [statistics.median(times) for times in zip(*rounds[1:], strict=True)]
    print("| Submission to running | Time | Times serai's exec |\n|---|--:|--:|")
    for label, median in zip(sides, medians, strict=True):
        print(f"| {label} | {median:,.0f} ms | {median / medians[0]:,.1f} |")


if __name__ == "__main__":
    main()
