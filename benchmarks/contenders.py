"""serai and Nomad behind one interface, so that the same code times both."""

import os
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import psutil

import serai
from benchmarks.nomad_server import NomadServer
from serai.store.admin import config
from tests.support.cluster import Cluster
from tests.support.programs import wait_for


class Serai:
    """Redis with `appendfsync always`, one validator, one keeper and one placement worker."""

    def __init__(self, cluster):
        self.cluster, self.client = cluster, cluster.client
        self._nodes, self._waiting = [], {}

    def register_nodes(self, nodes):
        self._nodes = [serai.Node(**node) for node in nodes]
        self.client.report_nodes(self._nodes)
        self.rest()

    def rest(self):
        wait_for("rest", lambda: not any(queue.due or queue.leased for queue in self.client.queues()[:2]), 600)

    def parse(self, text):
        return serai.parse_job(text)

    def dry_run(self, job):
        """Against the cluster's stored fleet, as `job plan` does."""
        return len(self.client.plan(job).placements)

    def submit_all(self, jobs, threads):
        with ThreadPoolExecutor(threads) as pool:
            handles = list(pool.map(self.client.submit, jobs))
        # As on Nomad's side: wait for the last few, then for the queues, and read no allocation back.
        for handle in handles[-1:]:
            while not self._is_evaluated(handle):
                pass
        while any(queue.due or queue.leased for queue in self.client.queues()[:2]):
            time.sleep(0.005)

    def _is_evaluated(self, handle):
        """`Handle.wait` would also read every allocation that the evaluation placed."""
        verdict, evaluation = self.client._cluster.submission_outcome(handle._job, handle._key, wait_s=1)
        assert verdict is None or verdict.accepted
        return evaluation is not None and evaluation.status != "pending"

    def submit_and_read_back(self, job):
        assert self.client.submit(job).wait(60).placements

    def flip_and_read_back(self, node, job_id):
        events = self.client.events()
        self.client.report_nodes([serai.Node(**node)])
        next(event for event in events if event.type == "allocations-placed" and event.job_id == job_id)
        assert self.client.allocations(job_id)

    def allocation_count(self):
        return sum(group.starting for job in self.client.jobs() for group in job.state.summary.values())

    def nodes_used(self):
        return len({allocation.node_id for allocation in self.client.allocations()})

    def scheduler_runs(self):
        return int(config.counters(self.client._cluster._store).get("evaluations-run", 0))

    def memory_mb(self):
        names = ("redis", "validator", "placement", "keeper")
        sizes = (psutil.Process(process.pid).memory_info().rss / 2**20 for process in self.cluster.processes)
        parts = dict(zip(names, sizes, strict=False))
        return {"memory_mb": sum(parts.values()), "placement_memory_mb": parts["placement"]}


class Nomad:
    """One server with its raft log on disk."""

    def __init__(self, server):
        self._server = server
        self.register_nodes, self.parse, self.scheduler_runs = (
            server.register_nodes,
            server.parse,
            server.scheduler_runs,
        )

    def rest(self):
        time.sleep(0.5)

    def dry_run(self, job):
        updates = self._server.plan_job(job)["Annotations"]["DesiredTGUpdates"]
        return sum(group["Place"] for group in updates.values())

    def submit_all(self, jobs, threads):
        server = self._server
        with ThreadPoolExecutor(threads) as pool:
            eval_ids = list(pool.map(server.register_job, jobs))
        for eval_id in reversed(eval_ids[-10:]):
            server.wait_for_evaluation(eval_id)
        while pending := server.request("GET", "/v1/evaluations", status="pending"):
            server.wait_for_evaluation(pending[0]["ID"])

    def submit_and_read_back(self, job):
        self._server.register_job(job)
        self._server.wait_for_allocations(job["ID"])

    def flip_and_read_back(self, node, job_id):
        self._server.register_node(node)
        self._server.wait_for_allocations(job_id)

    def allocation_count(self):
        jobs = self._server.request("GET", "/v1/jobs")
        return sum(group["Starting"] for job in jobs for group in job["JobSummary"]["Summary"].values())

    def nodes_used(self):
        return len({allocation["NodeID"] for allocation in self._server.request("GET", "/v1/allocations")})

    def memory_mb(self):
        return {"memory_mb": self._server.rss_mb()}


@contextmanager
def start_serai(workload_name):
    with tempfile.TemporaryDirectory() as folder:
        cluster = Cluster(Path(folder))
        try:
            cluster.boot(*["placement"] * (int(os.environ.get("PLACEMENT_WORKERS", "1")) - 1))
            yield Serai(cluster)
        finally:
            cluster.close()


@contextmanager
def start_nomad(workload_name):
    # Only `wake` needs the telemetry that counts scheduler runs, and it is not free.
    with NomadServer(metrics=workload_name == "wake") as server:
        yield Nomad(server)
