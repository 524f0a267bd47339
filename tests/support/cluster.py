"""A throw-away cluster of real processes on loopback."""

import json
import os
import re
import socket
import subprocess

import httpx
import psutil

import serai
from tests.support.programs import SEARCH_PATH, free_ports, require, stop, wait_for
from tests.support.vault import Vault

CORE = ("validator", "placement", "keeper")


def unmount_under(folder):
    """A task that is ended without its runner leaves the tmpfs of its secrets mounted."""
    for mount in psutil.disk_partitions(all=True):
        if mount.mountpoint.startswith(f"{folder}/") and re.search(r"/(secrets|private\.[^/]+)$", mount.mountpoint):
            subprocess.run([require("umount"), "--lazy", mount.mountpoint], check=False)


class Cluster:
    """Every address in `env` points at something of its own, so that nothing else on the machine is reached."""

    def __init__(self, folder):
        self.folder = folder
        self.redis_port, self.api_port, *ports = free_ports(7)
        self.consul_ports = dict(zip(("http", "dns", "grpc", "server", "serf_lan"), ports, strict=True))
        self.url = f"redis://127.0.0.1:{self.redis_port}/0"
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(("SERAI_", "CONSUL_", "NOMAD_", "VAULT_"))}
        self.env = inherited | {
            "PATH": SEARCH_PATH,
            "SERAI_REDIS_URL": self.url,
            "SERAI_DATA_DIR": str(folder / "data"),
            "SERAI_NODE_NAME": "local",
            "SERAI_CNI_PATH": str(folder / "cni"),
            "SERAI_HTTP_ADDR": f"127.0.0.1:{self.api_port}",
            "CONSUL_HTTP_ADDR": f"127.0.0.1:{self.consul_ports['http']}",
            "DOCKER_HOST": f"unix://{folder}/docker.sock",
            "CONTAINER_HOST": f"unix://{folder}/podman.sock",
            "CHECKPOINT_DISABLE": "1",
        }
        self.client = serai.Client(self.url)
        self.processes = []
        self._consul = self._vault = None

    def start(self, program, *args, env=None, log=None):
        with (self.folder / f"{log or program}.log").open("ab") as output:
            process = subprocess.Popen(
                [require(program), *map(str, args)],
                env=self.env | (env or {}),
                cwd=self.folder,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )
        self.processes.append(process)
        return process

    def redis(self, *options):
        """Starts Redis, on the data that an earlier one left."""
        fixed = ("--port", self.redis_port, "--bind", "127.0.0.1", "--save", "")
        process = self.start("redis-server", *fixed, "--appendonly", "yes", "--appendfsync", "always", *options)
        wait_for("Redis", self._redis_answers)
        return process

    def _redis_answers(self):
        with socket.create_connection(("127.0.0.1", self.redis_port)) as connection:
            connection.sendall(b"PING\r\n")
            return not connection.recv(64).startswith(b"-LOADING")

    def worker(self, name, **env):
        return self.start("serai", "worker", name, env=env, log=name)

    def boot(self, *workers):
        """Starts Redis, a validator, a placement worker, a keeper and any others, and waits for the first three."""
        self.redis()
        for name in (*CORE, *workers):
            self.worker(name)
        wait_for("workers", lambda: all(queue.workers for queue in self.client.queues()))
        return self.client

    def consul(self, *, connect=True, grpc=True):
        """Starts Consul, or restarts it with other settings, and waits for its leader."""
        if self._consul:
            stop(self._consul)
        ports = self.consul_ports | {"serf_wan": -1} | ({} if grpc else {"grpc": -1})
        config = self.folder / "consul.json"
        config.write_text(json.dumps({"connect": {"enabled": connect}, "ports": ports, "disable_update_check": True}))
        self._consul = self.start("consul", "agent", "-dev", "-node=x52", "-bind=127.0.0.1", f"-config-file={config}")
        leader = f"http://{self.env['CONSUL_HTTP_ADDR']}/v1/status/leader"
        wait_for("Consul", lambda: httpx.get(leader, trust_env=False).json(), ignore=(httpx.HTTPError, ValueError))
        return self._consul

    def vault(self):
        """Starts Vault, and gives its address to the processes that start from now on."""
        self._vault = Vault(self.folder)
        self.env |= self._vault.env
        return self._vault.wait_until_ready()

    def run(self, *args, program="serai", env=None, stdin=None):
        """The exit code and the output of one command."""
        done = subprocess.run(
            [require(program), *map(str, args)],
            env=self.env | (env or {}),
            cwd=self.folder,
            input=stdin or "",
            text=True,
            timeout=120,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )
        return done.returncode, done.stdout

    def close(self):
        self.client.close()
        for process in reversed(self.processes):
            stop(process)
        if self._vault:
            self._vault.close()
        unmount_under(self.folder)

    def logs(self, lines=30):
        tails = ((log.name, log.read_text(errors="replace").splitlines()[-lines:]) for log in self.folder.glob("*.log"))
        return "\n".join(f"--- {name}\n" + "\n".join(tail) for name, tail in tails)
