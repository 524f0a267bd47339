"""A real Nomad server with fake nodes, as the peer in benchmarks.

The agent is server-only, so allocations are placed but never run. Nodes are
plain dictionaries (see `Node`) written to the server over its msgpack RPC port.
"""

from __future__ import annotations

import json
import os
import shutil
import socket
import subprocess
import tempfile
import time
import uuid
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Self, TypedDict

import httpx
import msgpack
import psutil

from tests.support.programs import SEARCH_PATH, free_ports

Json = dict[str, Any]

HOST = "127.0.0.1"
REGION = "global"
TIMEOUT_S = 300.0


class Node(TypedDict):
    """A fake node. A driver is present when `attributes["driver.<name>"]` is "1"."""

    name: str
    datacenter: str
    node_class: str
    node_pool: str
    cpu_mhz: int
    memory_mb: int
    disk_mb: int
    attributes: dict[str, str]
    meta: dict[str, str]


class NomadError(RuntimeError):
    """Nomad is missing, did not start, or refused a request."""


def nomad_binary() -> str:
    """Return $NOMAD_BIN, or else the `nomad` on PATH."""
    path = shutil.which(os.environ.get("NOMAD_BIN") or "nomad", path=SEARCH_PATH)
    if path is None:
        raise NomadError("nomad not found: put it on PATH or set NOMAD_BIN")
    return path


class _Rpc:
    """One connection to the RPC port: a mode byte, then header/body msgpack pairs."""

    def __init__(self, port: int) -> None:
        self._sock = socket.create_connection((HOST, port), timeout=TIMEOUT_S)
        self._sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._sock.sendall(b"\x01")
        self._unpacker = msgpack.Unpacker(unicode_errors="replace", strict_map_key=False)
        self._seq = 0

    def call(self, method: str, args: Json) -> Json:
        self._seq += 1
        header = msgpack.packb({"ServiceMethod": method, "Seq": self._seq})
        self._sock.sendall(header + msgpack.packb({"Region": REGION, **args}))
        reply_header, reply = self._read(), self._read()
        if reply_header["Error"]:
            raise NomadError(f"{method}: {reply_header['Error']}")
        return reply

    def close(self) -> None:
        self._sock.close()

    def _read(self) -> Json:
        while True:
            try:
                return self._unpacker.unpack()
            except msgpack.OutOfData:
                data = self._sock.recv(65536)
                if not data:
                    raise NomadError("RPC connection closed") from None
                self._unpacker.feed(data)


def wire_node(node: Node, node_id: str) -> Json:
    address = "192.0.2.1"  # reserved for documentation; recorded, never dialled
    return {
        "ID": node_id,
        "SecretID": str(uuid.uuid5(uuid.NAMESPACE_OID, node_id)),
        "Name": node["name"],
        "Datacenter": node["datacenter"],
        "NodeClass": node["node_class"],
        "NodePool": node["node_pool"],
        "Attributes": node["attributes"],
        "Meta": node["meta"],
        "Status": "ready",
        "NodeResources": {
            "Cpu": {"CpuShares": node["cpu_mhz"], "TotalCpuCores": 1},
            "Memory": {"MemoryMB": node["memory_mb"]},
            "Disk": {"DiskMB": node["disk_mb"]},
            "MinDynamicPort": 20000,
            "MaxDynamicPort": 32000,
            "Networks": [
                {
                    "Mode": "host",
                    "Device": "eth0",
                    "IP": address,
                    "CIDR": f"{address}/32",
                    "MBits": 1000,
                },
                {"Mode": "bridge"},
            ],
            "NodeNetworks": [
                {
                    "Mode": "host",
                    "Device": "eth0",
                    "Speed": 1000,
                    "Addresses": [{"Family": "ipv4", "Alias": "default", "Address": address}],
                },
                {"Mode": "bridge"},
            ],
        },
    }


class NomadServer:
    """Context manager around one Nomad server with its raft log on disk.

    HTTP methods may be called from several threads; node methods from one only.
    `metrics=True` turns on the telemetry that `scheduler_runs` reads.
    """

    def __init__(self, *, metrics: bool = False) -> None:
        self._metrics = metrics
        self._node_ids: dict[str, str] = {}
        self._stack = ExitStack()

    def __enter__(self) -> Self:
        try:
            self._start()
        except BaseException:
            self._stack.close()
            raise
        return self

    def __exit__(self, *exc_info: object) -> None:
        self._stack.close()

    # Server lifecycle

    def _start(self) -> None:
        binary = nomad_binary()
        stack = self._stack
        home = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="nomad-")))

        http_port, self._rpc_port, serf_port, unused_port = free_ports(4)
        config = home / "server.json"
        settings = self._settings(home, http_port, serf_port, unused_port)
        config.write_text(json.dumps(settings))
        log = home / "server.log"
        self._process = subprocess.Popen(
            [binary, "agent", "-config", str(config)],
            # A bare environment keeps the caller's cluster addresses and tokens out.
            env={"CHECKPOINT_DISABLE": "1", "PATH": os.defpath, "HOME": str(home)},
            stdin=subprocess.DEVNULL,
            stdout=stack.enter_context(log.open("wb")),
            stderr=subprocess.STDOUT,
        )
        stack.callback(self._stop)
        self._http = stack.enter_context(
            httpx.Client(
                base_url=f"http://{HOST}:{http_port}",
                headers={"Accept-Encoding": "identity"},
                timeout=TIMEOUT_S,
                trust_env=False,
            )
        )
        self._wait_until_ready(log)
        self._rpc = _Rpc(self._rpc_port)
        stack.callback(self._rpc.close)

    def _settings(self, home: Path, http: int, serf: int, no_consul: int) -> Json:
        return {
            "data_dir": str(home / "data"),
            "region": REGION,
            "log_level": "WARN",
            "bind_addr": HOST,
            "advertise": {"http": HOST, "rpc": HOST, "serf": HOST},
            "ports": {"http": http, "rpc": self._rpc_port, "serf": serf},
            "disable_update_check": True,
            "server": {
                "enabled": True,
                "bootstrap_expect": 1,
                "min_heartbeat_ttl": "240h",
                "client_introduction": {"enforcement": "none"},
            },
            "consul": {
                "address": f"{HOST}:{no_consul}",
                "auto_advertise": False,
                "server_auto_join": False,
                "client_auto_join": False,
            },
            "telemetry": {"prometheus_metrics": self._metrics},
        }

    def _wait_until_ready(self, log: Path) -> None:
        """Wait for a leader with a signing key, which nodes and allocations need."""
        deadline = time.monotonic() + 60
        while time.monotonic() < deadline and self._process.poll() is None:
            try:
                if self.request("GET", "/v1/operator/keyring/keys"):
                    return
            except (httpx.TransportError, NomadError):
                pass
            time.sleep(0.05)
        raise NomadError(f"Nomad did not start:\n{log.read_text()[-2000:]}")

    def _stop(self) -> None:
        self._process.kill()  # the data directory is about to be deleted anyway
        self._process.wait()

    def version(self) -> str:
        return self.request("GET", "/v1/agent/self")["member"]["Tags"]["build"]

    def rss_mb(self) -> float:
        return psutil.Process(self._process.pid).memory_info().rss / 2**20

    def cpu_seconds(self) -> float:
        times = psutil.Process(self._process.pid).cpu_times()
        return times.user + times.system

    def scheduler_runs(self) -> int:
        """Count service evaluations processed so far, re-runs included."""
        reply = self._http.get("/v1/metrics", params={"format": "prometheus"})
        reply.raise_for_status()
        prefix = "nomad_nomad_worker_invoke_scheduler_service_count"
        lines = (line for line in reply.text.splitlines() if line.startswith(prefix))
        return sum(int(float(line.split()[-1])) for line in lines)

    def request(self, method: str, path: str, body: Json | None = None, **params: str | int) -> Any:
        reply = self._http.request(method, path, json=body, params=params)
        if reply.is_error:
            raise NomadError(f"{method} {path}: {reply.status_code} {reply.text}")
        return reply.json() if reply.content else None

    # Nodes

    def register_node(self, node: Node) -> None:
        """Add a ready node, or update the node of the same name."""
        self._register_node(self._rpc, node)

    def register_nodes(self, nodes: list[Node], connections: int = 16) -> None:
        """Add many nodes over parallel connections, so raft can batch the writes."""

        def register_share(offset: int) -> None:
            rpc = _Rpc(self._rpc_port)
            try:
                for node in nodes[offset::connections]:
                    self._register_node(rpc, node)
            finally:
                rpc.close()

        with ThreadPoolExecutor(connections) as pool:
            list(pool.map(register_share, range(min(connections, len(nodes)))))

    def _register_node(self, rpc: _Rpc, node: Node) -> None:
        node_id = self._node_ids.setdefault(node["name"], str(uuid.uuid4()))
        rpc.call("Node.Register", {"Node": wire_node(node, node_id)})

    # Jobs

    def parse(self, hcl: str) -> Json:
        body = {"JobHCL": hcl, "Canonicalize": True}
        return self.request("POST", "/v1/jobs/parse", body)

    def register_job(self, job: Json) -> str:
        """Submit a parsed job and return the ID of its evaluation."""
        return self.request("POST", "/v1/jobs", {"Job": job})["EvalID"]

    def plan_job(self, job: Json) -> Json:
        """Run the scheduler without committing anything."""
        return self.request("POST", f"/v1/job/{job['ID']}/plan", {"Job": job})

    def wait_for_evaluation(self, eval_id: str) -> Json:
        """Return the evaluation once processed; see its `FailedTGAllocs`."""
        path = f"/v1/evaluation/{eval_id}"
        return self._watch(path, lambda found: found["Status"] != "pending")

    def allocations(self, job_id: str) -> list[Json]:
        return self.request("GET", f"/v1/job/{job_id}/allocations")

    def wait_for_allocations(self, job_id: str, count: int = 1) -> list[Json]:
        path = f"/v1/job/{job_id}/allocations"
        return self._watch(path, lambda found: len(found) >= count)

    def _watch(self, path: str, done: Callable[[Any], bool]) -> Any:
        """Follow a blocking query until `done` accepts its result."""
        deadline = time.monotonic() + TIMEOUT_S
        index = "0"
        while time.monotonic() < deadline:
            reply = self._http.get(path, params={"index": index, "wait": "10s"})
            if reply.is_error:
                raise NomadError(f"GET {path}: {reply.status_code} {reply.text}")
            if done(result := reply.json()):
                return result
            index = reply.headers["X-Nomad-Index"]
        raise TimeoutError(f"gave up watching {path}")
