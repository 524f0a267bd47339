"""Time queueing many runs with `dispatch_many` and with RQ's `enqueue_many`, and what serai then does with them.

    python -m benchmarks.dispatch_many [--count 10000]

Redis syncs every write to disk. No worker runs while either queues. Then a validator admits the runs and one job that
waits for them all, and a placement worker evaluates them on no nodes, while one more job is submitted.
"""

import argparse
import statistics
import time
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil
import redis
import rq

import serai
from tests.support.batches import ON_REQUEST, batch
from tests.support.cluster import Cluster
from tests.support.programs import stop, wait_for

TIMEOUT_S = 600
REPEATS = 3


def timed(work):
    start = time.perf_counter()
    result = work()
    return time.perf_counter() - start, result


def until_idle(client, name):
    def idle():
        time.sleep(0.05)
        return not any(queue.due or queue.leased for queue in client.queues() if queue.name == name)

    wait_for(f"the {name}", idle, TIMEOUT_S)


def started(cluster, name):
    process = cluster.worker(name)
    wait_for(name, lambda: any(queue.workers for queue in cluster.client.queues() if queue.name == name), TIMEOUT_S)
    return process


def processor_s(process):
    return sum(psutil.Process(process.pid).cpu_times()[:2])


def boot(cluster):
    """Starts Redis with the job registered, and leaves no worker running."""
    server = cluster.redis()
    validator = started(cluster, "validator")
    cluster.client.submit(batch("work", ON_REQUEST)).accepted(timeout=TIMEOUT_S)
    stop(validator)
    return server


def items(count):
    return [{"meta": {"n": str(number)}} for number in range(count)]


def queueing(cluster, count):
    boot(cluster)
    cluster.worker("api")
    queue = rq.Queue(connection=redis.from_url(cluster.url))
    with serai.Client(f"http://127.0.0.1:{cluster.api_port}") as remote:
        wait_for("the API", remote.jobs, TIMEOUT_S, ignore=serai.SeraiError)
        contenders = {
            "RQ `enqueue_many`": lambda: queue.enqueue_many(
                [queue.prepare_data("work.run", (str(number),)) for number in range(count)]
            ),
            "`dispatch_many` over Redis": lambda: cluster.client.dispatch_many("work", items(count)),
            "`dispatch_many` over HTTP": lambda: remote.dispatch_many("work", items(count)),
        }
        rounds = [{name: timed(work)[0] for name, work in contenders.items()} for _ in range(REPEATS)]
    print(f"| Queueing {count:,} | Median of {REPEATS} |\n|---|--:|")
    for name in contenders:
        print(f"| {name} | {statistics.median(each[name] for each in rounds):.2f} s |")


def working_off(cluster, count):
    server, client = boot(cluster), cluster.client
    runs = client.dispatch_many("work", items(count))
    print("\n| Then | Time | Processor time a run: worker, Redis |\n|---|--:|--:|")
    for name in ("validator", "placement"):
        before = processor_s(server)
        worker = started(cluster, name)
        start, own = time.perf_counter(), processor_s(worker)
        if name == "validator":
            client.submit(batch("report"), after=runs).accepted(timeout=TIMEOUT_S)
        else:
            waited_s, _ = timed(lambda: client.submit(batch("other")).wait(timeout=TIMEOUT_S))
            print(f"| Another job is submitted and evaluated, behind them | {waited_s:.2f} s | |")
        until_idle(client, name)
        used = (processor_s(worker) - own, processor_s(server) - before)
        costs = ", ".join(f"{1000 * each / count:.2f} ms" for each in used)
        print(f"| The {name} worker takes them all | {time.perf_counter() - start:.1f} s | {costs} |")
    assert client.why("report").summary.startswith(f"it waits for {count:,} of {count:,} jobs")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--count", type=int, default=10_000)
    count = parser.parse_args().count
    for measure in (queueing, working_off):
        with TemporaryDirectory() as folder, closing(Cluster(Path(folder))) as cluster:
            measure(cluster, count)


if __name__ == "__main__":
    main()
