"""Time the rehearsal of a rack's loss in a large cluster, and Nomad placing 1,000 allocations.

    python -m benchmarks.rehearse [--nodes 10000] [--runs 3] [--without-nomad]

The cluster has racks of 40 and ten allocations for each node: one of a system job, and nine of services with 10, 100
or 1,000 copies. They are spread, so that a rack holds as many different jobs as it can. It exits 1 if Nomad is quicker.
"""

import argparse
import statistics
import sys
import time
from contextlib import closing

import serai
from benchmarks.contenders import start_nomad, start_serai
from benchmarks.workloads import make_job, make_nodes
from serai.client import operations_of
from serai.cluster.base import store_of
from serai.model.allocation import AllocationState, TaskEvent, TaskState
from serai.model.stored_form import encode
from serai.store.nodes import nodes
from serai.store.redis import keys
from tests.support.api import connect

RACK_SIZE = 40
RACK = "meta.rack=r1"
# For each size of service, how many of a node's allocations belong to services of that size.
SHARES = {1000: 3, 100: 5, 10: 1}


def racked_nodes(count):
    return [node | {"meta": {"rack": f"r{number // RACK_SIZE}"}} for number, node in enumerate(make_nodes(count))]


def fill(contender, size):
    contender.client.configure_scheduler(algorithm="spread")
    contender.register_nodes(racked_nodes(size))
    jobs = [contender.parse(make_job("agent", kind="system"))]
    for copies, share in SHARES.items():
        example = contender.parse(make_job("service", copies))
        names = (f"service-{copies}-{number}" for number in range(size * share // copies))
        jobs += [example.model_copy(update={"id": name, "name": name}) for name in names]
    contender.submit_all(jobs, threads=2)
    contender.rest()
    return len(jobs), report_running(store_of(operations_of(contender.client)))


def report_running(store):
    """Writes what runners would report of nodes and allocations. Through the client that would take minutes."""
    store.batch(
        ("HSET", keys.NODES, node.id, encode(node.changed(has_runner=True))) for node in nodes.load(store).values()
    )
    now = time.time()
    events = tuple(TaskEvent(time=now, type=kind, message=kind) for kind in ("Received", "Task Setup", "Started"))
    tasks = {"main": TaskState(state="running", started_at=now, events=events)}
    text = encode(AllocationState(status="running", healthy=True, healthy_at=now, tasks=tasks, modified_at=now))
    ids = store.names(keys.ALLOCATIONS, "")
    pages = (ids[start : start + 1000] for start in range(0, len(ids), 1000))
    store.batch(("HSET", keys.ALLOCATION_STATES, *(part for name in page for part in (name, text))) for page in pages)
    return len(ids)


def median_s(runs, action):
    def once():
        start = time.perf_counter()
        action()
        return time.perf_counter() - start

    return statistics.median(once() for _ in range(runs))


def time_serai(size, runs):
    with start_serai("rehearse") as contender:
        cluster = contender.cluster
        jobs, allocations = fill(contender, size)
        with serai.Client(cluster.url) as first:
            found = first.rehearse(RACK)
        assert len(found.nodes) == RACK_SIZE and found.moves and not found.harmful, found.summary
        reached = len({move.job for move in found.moves})
        print(f"{size:,} nodes, {allocations:,} allocations of {jobs:,} jobs. The rack holds {reached:,} of the jobs.")
        print(found.summary, flush=True)

        def from_new_client():
            with serai.Client(cluster.url) as client:
                assert len(client.rehearse(RACK).moves) == len(found.moves)

        def from_new_process():
            code, output = cluster.run("rehearse", RACK)
            assert code == 0 and found.summary in output, output

        times = {"a new client on Redis": median_s(runs, from_new_client)}
        times["`serai rehearse`, with Python's start"] = median_s(runs, from_new_process)
        cluster.worker("api")
        connect(cluster.api_port).close()
        with closing(serai.Client(f"http://127.0.0.1:{cluster.api_port}")) as client:
            client.rehearse(RACK)
            times["a warm api worker"] = median_s(runs, lambda: client.rehearse(RACK))
        return times


def time_nomad(size, runs):
    """From submitting a job of 1,000 until they are committed, on as many nodes, which are empty."""
    with start_nomad("rehearse") as contender:
        contender.register_nodes(racked_nodes(size))
        jobs = [contender.parse(make_job(f"wide-{number}", 1000)) for number in range(runs)]
        contender.rest()
        seconds = median_s(runs, lambda: contender.submit_all([jobs.pop()], threads=1))
        assert contender.allocation_count() == 1000 * runs
        return seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--nodes", type=int, default=10_000)
    parser.add_argument("--runs", type=int, default=3, help="each figure is the median of this many")
    parser.add_argument("--without-nomad", action="store_true")
    arguments = parser.parse_args()

    ours = time_serai(arguments.nodes, arguments.runs)
    theirs = None if arguments.without_nomad else time_nomad(arguments.nodes, arguments.runs)
    print("\n| Measure | Time | Times as fast as Nomad's placing |\n|---|--:|--:|")
    for label, seconds in ours.items():
        print(f"| Rehearsing from {label} | {1000 * seconds:,.0f} ms | {f'{theirs / seconds:.1f}' if theirs else ''} |")
    if theirs:
        print(f"| Nomad placing 1,000 allocations | {1000 * theirs:,.0f} ms | |")
        sys.exit(ours["a new client on Redis"] >= theirs)


if __name__ == "__main__":
    main()
