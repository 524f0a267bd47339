"""A real Nomad on loopback, with fake nodes or a client of its own, and a proxy that records what is sent to it."""

import json
import threading
import uuid
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import httpx

from benchmarks.nomad_server import NomadError, NomadServer, wire_node
from tests.support.programs import free_ports, require, wait_for

ROOT_TOKEN = "5e7a1c0d-0000-4000-8000-00000000c0de"


class Nomad(NomadServer):
    """`settings` go over the server's own. With `acl`, its requests are made with ROOT_TOKEN."""

    def __init__(self, *, acl=False, **settings):
        require("nomad")
        super().__init__()
        self._extra = settings | {"acl": {"enabled": acl}}

    def _settings(self, home, http, serf, no_consul):
        self.address = f"http://127.0.0.1:{http}"
        return super()._settings(home, http, serf, no_consul) | self._extra

    def _wait_until_ready(self, log):
        if self._extra["acl"]["enabled"]:
            bootstrap = ("POST", "/v1/acl/bootstrap", {"BootstrapSecret": ROOT_TOKEN})
            wait_for("Nomad", lambda: self.request(*bootstrap), ignore=(httpx.TransportError, NomadError))
            self._http.headers["X-Nomad-Token"] = ROOT_TOKEN
        super()._wait_until_ready(log)

    def add_node(self, name, *, memory_mb=1024, pool="default", meta=None, resources=None, **fields):
        """Returns its ID. `resources` and `fields` go into the node as the RPC has it."""
        node = {"name": name, "datacenter": "dc1", "node_class": "", "node_pool": pool, "meta": meta or {}}
        node |= {"cpu_mhz": 4000, "memory_mb": memory_mb, "disk_mb": 10_000, "attributes": {"driver.raw_exec": "1"}}
        wire = wire_node(node, str(uuid.uuid4())) | fields
        wire["NodeResources"] |= resources or {}
        self._rpc.call("Node.Register", {"Node": wire})
        return wire["ID"]

    def run(self, text):
        """Registers the job, and returns its evaluation, if it has one, once that is done."""
        job = self.parse(text)
        eval_id = self.request("POST", "/v1/jobs", {"Job": job})["EvalID"]
        path = f"/v1/evaluation/{eval_id}"
        return eval_id and wait_for(
            "the evaluation",
            lambda: (found := self.request("GET", path, namespace=job["Namespace"]))["Status"] != "pending" and found,
        )

    def token(self, rules):
        """The secret of a new token with one policy."""
        name = uuid.uuid4().hex
        self.request("POST", f"/v1/acl/policy/{name}", {"Name": name, "Rules": rules})
        return self.request("POST", "/v1/acl/token", {"Type": "client", "Policies": [name]})["SecretID"]


def start_dev_agent(cluster, *, meta=None, **settings):
    """Starts a server and client in one, which runs only raw_exec and looks for nothing else. Returns its HTTP port."""
    ports = dict(zip(("http", "rpc", "serf"), free_ports(3), strict=True))
    options = {
        "fingerprint.denylist": "env_aws,env_gce,env_azure,env_digitalocean,consul,vault",
        "driver.allowlist": "raw_exec",
    }
    config = {
        "bind_addr": "127.0.0.1",
        "name": "local",
        "ports": ports,
        "log_level": "warn",
        "disable_update_check": True,
        "consul": {"auto_advertise": False, "server_auto_join": False, "client_auto_join": False},
        "client": {"options": options, "cpu_total_compute": 4000} | ({"meta": meta} if meta else {}),
    }
    (cluster.folder / "nomad.json").write_text(json.dumps(config | settings, default=str))
    cluster.start("nomad", "agent", "-dev", "-config=nomad.json")
    return ports["http"]


@contextmanager
def recording_proxy(address):
    """Passes every request on. Its `.requests` have `.command`, `.path` and `.headers`."""
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def forward(self):
            requests.append(SimpleNamespace(command=self.command, path=self.path, headers=self.headers))
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            reply = http.request(self.command, address + self.path, content=body, headers=dict(self.headers))
            self.send_response(reply.status_code)
            for name, value in reply.headers.items():
                if name.lower() not in ("content-length", "content-encoding", "transfer-encoding", "connection"):
                    self.send_header(name, value)
            self.send_header("Content-Length", str(len(reply.content)))
            self.end_headers()
            self.wfile.write(reply.content)

        do_GET = do_PUT = do_POST = do_DELETE = do_PATCH = do_HEAD = forward

        def log_message(self, *args):
            pass

    class Server(ThreadingHTTPServer):
        request_queue_size = 64

    with httpx.Client(trust_env=False, timeout=60) as http, Server(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield SimpleNamespace(address=f"http://127.0.0.1:{server.server_port}", requests=requests)
        finally:
            server.shutdown()
