"""Time serai and Nomad on the same workloads, each on fresh servers, and print the ratios.

    python -m benchmarks.placement [--runs 3] [--without-nomad] [--chart FILE] [WORKLOAD ...]

Nodes are registered and jobs parsed before the clock starts.
"""

import argparse
import json
import statistics
import sys
import time
from contextlib import suppress
from pathlib import Path

from benchmarks.contenders import start_nomad, start_serai
from benchmarks.report import chart, table
from benchmarks.workloads import WORKLOADS

CUT_OFF_S = 300
IDLE_GAP_S = 0.05
# Long enough for serai's workers to leave their inboxes and go back to sleep on RQ.
COLD_GAP_S = 4.0
QUIET_S = 0.3
# Nomad takes minutes over each of these, or does not finish.
SERAI_ONLY = ("spread", "huge")


def timed(action, *arguments):
    start = time.perf_counter()
    action(*arguments)
    return time.perf_counter() - start


def burst(contender, workload, jobs):
    """From the first submission until every allocation is committed."""
    dry_runs = [timed(contender.dry_run, jobs[0]) for _ in range(3 if len(jobs) > 1 else 1)]
    start = time.perf_counter()
    with suppress(TimeoutError):
        contender.submit_all(jobs, workload.threads)
    seconds = time.perf_counter() - start
    # Nomad retries, on a timer, a job whose plans were refused too often.
    while (placed := contender.allocation_count()) < workload.allocations and seconds < CUT_OFF_S:
        time.sleep(0.05)
        seconds = time.perf_counter() - start
    return {
        "allocations": placed,
        "allocations_per_s": placed / seconds,
        "first_dry_run_ms": 1000 * dry_runs[0],
        "dry_run_ms": 1000 * statistics.median(dry_runs),
        **contender.memory_mb(),
        "nodes_used": contender.nodes_used(),
    }


def idle(contender, workload, jobs):
    """From submitting one job to reading its allocation back."""

    def latencies(some, gap_s):
        for job in some:
            time.sleep(gap_s)
            yield timed(contender.submit_and_read_back, job)

    return {
        "median_ms": 1000 * statistics.median(latencies(jobs[:-5], IDLE_GAP_S)),
        "cold_median_ms": 1000 * statistics.median(latencies(jobs[-5:], COLD_GAP_S)),
    }


def runs_when_quiet(contender):
    before = -1
    while (now := contender.scheduler_runs()) != before:
        before = now
        time.sleep(QUIET_S)
    return now


def wake(contender, workload, jobs):
    """From updating one node to reading back the allocation that this allowed."""
    contender.submit_all(jobs, workload.threads)
    runs = runs_when_quiet(contender)
    if contender.allocation_count():
        sys.exit("A job was placed before its flip.")
    latencies, reruns = [], []
    for flip in workload.flips:
        latencies.append(timed(contender.flip_and_read_back, flip.node, flip.job_id))
        before, runs = runs, runs_when_quiet(contender)
        reruns.append(runs - before)
    return {"median_ms": 1000 * statistics.median(latencies), "evaluations": statistics.median(reruns)}


def run_once(start, name):
    workload = WORKLOADS[name]()
    with start(name) as contender:
        contender.register_nodes(workload.nodes)
        jobs = [contender.parse(text) for text in workload.jobs.values()]
        contender.rest()
        return {"wake": wake, "idle": idle}.get(name, burst)(contender, workload, jobs)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("workloads", nargs="*", metavar="WORKLOAD", help=f"any of: {', '.join(WORKLOADS)}")
    parser.add_argument("--runs", type=int, default=3, help="each figure is the median of this many")
    parser.add_argument("--without-nomad", action="store_true")
    parser.add_argument("--chart", type=Path, help="draw the ratios into this SVG file")
    arguments = parser.parse_args()
    if unknown := set(arguments.workloads) - set(WORKLOADS):
        parser.error(f"unknown workload: {', '.join(sorted(unknown))}")

    results = {"serai": {}, "nomad": {}}
    for name in arguments.workloads or WORKLOADS:
        for side, start in (("serai", start_serai), ("nomad", start_nomad)):
            if side == "nomad" and (arguments.without_nomad or name in SERAI_ONLY):
                continue
            runs = [run_once(start, name) for _ in range(arguments.runs)]
            results[side][name] = {key: round(statistics.median(run[key] for run in runs), 2) for key in runs[0]}
            print(side, name, json.dumps(results[side][name]), file=sys.stderr)
    print(table(results))
    if arguments.chart:
        chart(results, arguments.chart)


if __name__ == "__main__":
    main()
