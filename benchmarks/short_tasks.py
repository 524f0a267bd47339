"""Time many short tasks on one machine under serai, plain RQ and HyperQueue, and say where serai's time goes.

    python -m benchmarks.short_tasks [--count 2000] [--only serai]

Each contender runs copies of /bin/true, four at a time. The clock runs from the submission to the last result. Redis
syncs every write to disk. HyperQueue takes part if its package is installed, and `xargs` shows what the processes
alone cost. "The rest of the machine" is the supervisors, the tasks and the kernel, so run nothing else meanwhile.
"""

import argparse
import importlib.util
import subprocess
import time
from collections import Counter
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil
import redis
import rq

from tests.support.cluster import CORE, Cluster
from tests.support.programs import require, wait_for

SLOTS = 4
TIMEOUT_S = 600
POLL_S = 0.05
JOB = """
job "{name}" {{
  type = "batch"
  group "work" {{
    count = {count}
    task "true" {{
      driver = "raw_exec"
      config {{ command = "/bin/true" }}
      resources {{ memory = {memory_mb} }}
    }}
  }}
}}
"""


def timed(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def until(what, condition):
    wait_for(what, lambda: time.sleep(POLL_S) or condition(), TIMEOUT_S)


def xargs(count, _):
    command = [require("xargs"), f"-P{SLOTS}", "-n1", "/bin/true"]
    return timed(lambda: subprocess.run(command, input=b"x\n" * count, check=True))


def hyperqueue(count, _):
    import hyperqueue
    from hyperqueue.cluster import LocalCluster, WorkerConfig

    with LocalCluster(worker_config=WorkerConfig(cores=SLOTS)) as local:
        client, job = local.client(), hyperqueue.Job()
        for _ in range(count):
            job.program(["/bin/true"], stdout=None, stderr=None)
        time.sleep(1)
        return timed(lambda: client.wait_for_jobs([client.submit(job)]))


def plain_rq(count, cluster):
    cluster.redis()
    queue = rq.Queue(connection=redis.from_url(cluster.url))
    for _ in range(SLOTS):
        cluster.start("rq", "worker", "--quiet", "--url", cluster.url, "--worker-class", "rq.worker.SimpleWorker")
    until("RQ's workers", lambda: rq.Worker.count(queue=queue) == SLOTS)

    def work():
        queue.enqueue_many([queue.prepare_data("subprocess.check_call", (["/bin/true"],)) for _ in range(count)])
        until("RQ's results", lambda: queue.finished_job_registry.get_job_count(cleanup=False) == count)

    return timed(work)


def start_serai(cluster):
    """Returns its processes by name, once a first job has run."""
    cluster.env["SERAI_RAW_EXEC"] = "true"
    processes = {"Redis": cluster.redis()} | {name: cluster.worker(name) for name in (*CORE, "probe", "runner")}
    until("the workers", lambda: cluster.client.nodes() and all(queue.workers for queue in cluster.client.queues()))
    run_job(cluster.client, "first", SLOTS)
    return {name: psutil.Process(process.pid) for name, process in processes.items()}


def run_job(client, name, count):
    [node] = client.export_fleet().nodes
    client.submit(JOB.format(name=name, count=count, memory_mb=int(node.memory_mb / (SLOTS + 0.5)))).wait(timeout=60)
    until("the job's end", lambda: client.job(name).state.status == "dead")


def processor_s(processes):
    used = Counter({name: sum(process.cpu_times()[:2]) for name, process in processes.items()})
    machine = psutil.cpu_times()
    used["the rest of the machine"] = machine.user + machine.system + machine.softirq - used.total()
    return used


def ours(count, cluster):
    processes = start_serai(cluster)
    before = processor_s(processes)
    elapsed_s = timed(lambda: run_job(cluster.client, "timed", count))
    used = processor_s(processes) - before
    assert sum(each.client_status == "complete" for each in cluster.client.allocations("timed")) == count
    print("| Process | Processor time a task |\n|---|--:|")
    for name, seconds in used.most_common():
        print(f"| {name} | {1000 * seconds / count:.2f} ms |")
    print()
    return elapsed_s


def main():
    contenders = {"xargs": xargs, "HyperQueue": hyperqueue, "RQ": plain_rq, "serai": ours}
    if not importlib.util.find_spec("hyperqueue"):
        del contenders["HyperQueue"]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--count", type=int, default=2000)
    parser.add_argument("--only", choices=contenders, action="append")
    options, rates = parser.parse_args(), {}
    for name in options.only or contenders:
        with TemporaryDirectory() as folder, closing(Cluster(Path(folder))) as cluster:
            rates[name] = options.count / contenders[name](options.count, cluster)
    print("| Contender | Tasks a second |\n|---|--:|")
    for name, rate in rates.items():
        print(f"| {name} | {rate:,.0f} |")


if __name__ == "__main__":
    main()
