"""Push a million events through real workers, and watch whether memory levels off.

    python -m benchmarks.soak [--events 1000000]

Attributes change to values never seen before, and jobs with new names are submitted, block, are placed and are
stopped. The keeper keeps finished work for seconds in place of hours, so that the run reaches its steady state.
"""

import argparse
import itertools
import sys
import tempfile
import time
from pathlib import Path

import psutil

import serai
from benchmarks.contenders import Serai
from benchmarks.workloads import LINUX, make_job, make_nodes
from tests.support.cluster import CORE, Cluster

NODES, CHANGING_ATTRIBUTES, JOBS_A_ROUND = 100, 10, 10
SAMPLES = 10
# How much higher the last three samples may stand than the three before them.
LEVEL = 1.10


def one_round(client, number):
    """Returns how many events it caused."""
    start = client._cluster._store.call("XINFO", "STREAM", "serai:events")
    waits = LINUX.replace("attr.kernel.name", "attr.a0").replace('"linux"', f'"{number}"')
    names = [f"job-{number}-{each}" for each in range(JOBS_A_ROUND)]
    for handle in client.submit_many(make_job(name, 3, waits) for name in names):
        assert handle.wait(120).blocked_eval
    changed = {f"a{each}": str(number) for each in range(CHANGING_ATTRIBUTES)}
    client.report_nodes(serai.Node(**node | {"attributes": node["attributes"] | changed}) for node in make_nodes(NODES))
    while not client.allocations(names[-1]):
        time.sleep(0.01)
    for handle in [client.stop(name) for name in names]:
        handle.wait(120)
    end = client._cluster._store.call("XINFO", "STREAM", "serai:events")
    before, after = (reply[reply.index("entries-added") + 1] for reply in (start, end))
    return after - before


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--events", type=int, default=1_000_000)
    total = parser.parse_args().events
    samples, events = [], 0
    with tempfile.TemporaryDirectory() as folder:
        cluster = Cluster(Path(folder))
        cluster.env |= {
            "SERAI_KEEP_FINISHED_S": "5",
            "SERAI_KEEP_RESULTS_S": "5",
            "SERAI_KEEP_DEAD_JOBS_S": "5",
            "SERAI_LOG_LEVEL": "warning",
        }
        try:
            client = cluster.boot()
            Serai(cluster).register_nodes(make_nodes(NODES))
            print("| Events | Jobs stored | Redis data | " + " | ".join(CORE) + " |\n" + "|--:" * 6 + "|")
            for number in itertools.count():
                events += one_round(client, number)
                if events >= total * (len(samples) + 1) / SAMPLES:
                    sizes = [client._cluster._store.binary.info("memory")["used_memory"]]
                    sizes += [psutil.Process(worker.pid).memory_info().rss for worker in cluster.processes[1:]]
                    samples.append(sizes)
                    cells = " | ".join(f"{size / 2**20:.1f} MB" for size in sizes)
                    print(f"| {events:,} | {len(client.jobs()):,} | {cells} |", flush=True)
                if len(samples) == SAMPLES:
                    break
            Serai(cluster).rest()
            faults = client.fsck()
        finally:
            cluster.close()
    columns = zip(("Redis", *CORE), zip(*samples, strict=True), strict=True)
    growing = [name for name, sizes in columns if sum(sizes[-3:]) > LEVEL * sum(sizes[-6:-3])]
    print(f"Still growing: {', '.join(growing) or 'nothing'}. Faults that fsck found: {len(faults)}.")
    sys.exit(bool(growing or faults))


if __name__ == "__main__":
    main()
