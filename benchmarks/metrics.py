"""What a scrape of a large cluster costs, and what its samples do: `python -m benchmarks.metrics`.

The samples are written to a real Redis as runners write them, and a real api worker is scraped.
"""

import argparse
import re
import statistics
import tempfile
import time
from contextlib import closing
from pathlib import Path

import psutil

import serai
from benchmarks.workloads import make_nodes
from serai.model.record import new_id
from serai.model.usage import AllocationSample, MachineSample, NodeSample, TaskSample
from serai.store.nodes import usage_samples
from serai.store.redis.connection import Store
from tests.support.api import connect
from tests.support.cluster import Cluster

TASK = TaskSample(500, 256, 256, 0, None, 12345.678, 137, 123_456_789, 1200, 201_326_592)
MACHINE = MachineSample(987654.32, 0.4321, 12_345_678_901, 34_359_738_368)
SCRAPES = ("", "only=cluster", "only=nodes", "shard=1/8", "job=service-7")


def cpu_s(process):
    return sum(psutil.Process(process.pid).cpu_times()[:2])


def used_bytes(store):
    return int(re.search(r"used_memory:(\d+)", store.call("INFO", "memory"))[1])


def sample_of(number, tasks):
    jobs = (f"service-{(number * tasks + each) % 1000}" for each in range(tasks))
    own = {new_id(): AllocationSample("default", name, "app", {"server": TASK}) for name in jobs}
    return NodeSample(interval_s=600, machine=MACHINE, allocations=own)


def scrape(http, api, query):
    """The seconds on the clock and of the worker's processor time, the series, and the bytes on the wire."""
    started, before = time.perf_counter(), cpu_s(api)
    with http.stream("GET", f"/metrics?{query}", headers={"Accept-Encoding": "gzip"}) as reply:
        lines = sum(piece.count(b"\n") - piece.count(b"# ") for piece in reply.raise_for_status().iter_bytes())
    return time.perf_counter() - started, cpu_s(api) - before, lines, reply.num_bytes_downloaded


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=10_000)
    parser.add_argument("--tasks", type=int, default=10, help="on each node")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, closing(Cluster(Path(folder))) as cluster:
        redis = cluster.redis("--appendfsync", "everysec")
        cluster.client.report_nodes(serai.Node(**node) for node in make_nodes(options.nodes))
        node_ids = [node.id for node in cluster.client.nodes()]
        with closing(Store.open(cluster.url)) as store:
            before, used = cpu_s(redis), used_bytes(store)
            for number, node_id in enumerate(node_ids):
                usage_samples.put(store, node_id, sample_of(number, options.tasks))
            added = used_bytes(store) - used
        print(f"One sample of each node: {added / 1e6:.0f} MB in Redis, and {cpu_s(redis) - before:.2f} s of its CPU\n")
        api = cluster.worker("api")
        print("| Scrape | Series | Gzipped | Time | The api worker's CPU |\n|---|---|---|---|---|")
        with closing(connect(cluster.api_port)) as http:
            scrape(http, api, "only=cluster")
            for query in SCRAPES:
                rounds = [scrape(http, api, query) for _ in range(options.rounds)]
                wall_s, used_s, lines, size = map(statistics.median_low, zip(*rounds, strict=True))
                print(
                    f"| `{query or '/metrics'}` | {lines:,} | {size / 1e6:.2f} MB | {wall_s:.2f} s | {used_s:.2f} s |"
                )


if __name__ == "__main__":
    main()
