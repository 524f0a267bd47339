"""How soon a real change places a blocked job, and what an idle probe costs: `python -m benchmarks.probe`.

Each clock starts once the change is there to be seen: Consul has its leader, the plugin is copied, the stop is sent.
Changes come at seeded random moments, so that they do not keep step with the probe's beat.
"""

import argparse
import random
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import psutil

from tests.support.cluster import Cluster
from tests.support.programs import cni_plugins, wait_for
from tests.support.stories import COUNTDASH, install_plugin, running, small_job, start_probe

WAKE_TARGET_S = 3
IDLE_TARGET_PERCENT = 1


@contextmanager
def fresh_cluster() -> Iterator[Cluster]:
    with tempfile.TemporaryDirectory() as folder, closing(Cluster(Path(folder))) as cluster:
        yield cluster


def wake_s(cluster: Cluster, job: str, change: Callable[[], object], pause_s: float) -> float:
    blocked = cluster.client.submit(job).wait(60)
    assert blocked.blocked_eval, "the job was not blocked"
    time.sleep(pause_s)
    change()
    start = time.monotonic()
    wait_for("placement", lambda: running(cluster.client, blocked.job_id))
    return time.monotonic() - start


def consul(cluster: Cluster, pause_s: float, **off: bool) -> float:
    cluster.consul(**off)
    start_probe(cluster, "consul.version", SERAI_CNI_PATH=str(cni_plugins()))
    return wake_s(cluster, COUNTDASH, cluster.consul, pause_s)


def cni(cluster: Cluster, pause_s: float) -> float:
    first, second = cluster.folder / "first", cluster.folder / "second"
    install_plugin("loopback", first)
    start_probe(cluster, "plugins.cni.version.loopback", SERAI_CNI_PATH=f"{first}:{second}")
    job = small_job("net", needs="plugins.cni.version.bridge")
    return wake_s(cluster, job, lambda: install_plugin("bridge", second), pause_s)


def memory(cluster: Cluster, pause_s: float) -> float:
    start_probe(cluster, SERAI_MEMORY_TOTAL_MB="1000")
    cluster.client.submit(small_job("first", 800)).wait(60)
    return wake_s(cluster, small_job("second", 800), lambda: cluster.client.stop("first"), pause_s)


CASES: dict[str, Callable[[Cluster, float], float]] = {
    "Consul turns Connect on": lambda cluster, pause_s: consul(cluster, pause_s, connect=False),
    "Consul opens its gRPC port": lambda cluster, pause_s: consul(cluster, pause_s, grpc=False),
    "A CNI plugin is installed": cni,
    "Another job frees memory": memory,
}


def idle(seconds: float) -> None:
    """With Consul running, every reference plugin installed, and no Docker engine."""
    with fresh_cluster() as cluster:
        cluster.redis()
        cluster.consul()
        probe = psutil.Process(
            start_probe(cluster, "plugins.cni.version.bridge", SERAI_CNI_PATH=str(cni_plugins())).pid
        )
        time.sleep(3)
        before = sum(probe.cpu_times()[:4])
        time.sleep(seconds)
        percent = 100 * (sum(probe.cpu_times()[:4]) - before) / seconds
        size_mb = probe.memory_info().rss >> 20
    print(f"Idle probe: {percent:.2f}% of a core over {seconds:g} s (target {IDLE_TARGET_PERCENT}%), {size_mb} MB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=5, help="of each change")
    parser.add_argument("--idle-s", type=float, default=60)
    arguments = parser.parse_args()
    pauses = random.Random(1)
    for name, case in CASES.items() if arguments.runs else ():
        times = []
        for _ in range(arguments.runs):
            with fresh_cluster() as cluster:
                cluster.boot()
                times.append(case(cluster, pauses.uniform(0, 1)))
        median, worst = statistics.median(times), max(times)
        print(f"{name}: placed in {median:.2f} s, at worst {worst:.2f} s (target {WAKE_TARGET_S} s)", flush=True)
    if arguments.idle_s:
        idle(arguments.idle_s)


if __name__ == "__main__":
    main()
