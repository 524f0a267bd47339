"""A real probe in a network namespace, whose sysctls a pool may change without touching the host's."""

import json
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

import serai
from tests.support.cluster import CORE
from tests.support.programs import require, require_root, wait_for

KEY, FILE = "net.core.somaxconn", Path("/proc/sys/net/core/somaxconn")


class Namespace:
    """It outlives any probe in it, which reaches Redis through a Unix socket."""

    def __init__(self, cluster):
        self.cluster = cluster
        self.pid = cluster.start("unshare", "--net", "--mount", "sleep", "600").pid
        wait_for("the namespace", lambda: Path(f"/proc/{self.pid}/comm").read_text() == "sleep\n")
        for kind in ("net", "mnt"):
            assert Path(f"/proc/{self.pid}/ns/{kind}").readlink() != Path(f"/proc/self/ns/{kind}").readlink()
        self.enter = ("nsenter", "--target", str(self.pid), "--net", "--mount")

    def shell(self, script):
        return subprocess.run([*self.enter, "sh", "-c", script], check=True, text=True, capture_output=True).stdout

    def value(self):
        return self.shell(f"cat {FILE}").strip()

    def probe(self, applies):
        env = {
            "SERAI_REDIS_URL": f"unix://{self.cluster.folder}/r.sock",
            "SERAI_NODE_POOL": "web",
            "SERAI_RAW_EXEC": "true",
            "SERAI_APPLY_SYSCTLS": str(applies),
        }
        process = self.cluster.start(*self.enter, require("serai"), "worker", "probe", env=env, log="probe")
        nodes = lambda: self.cluster.client.pool("web").nodes  # noqa: E731
        wait_for("the probe", lambda: [node.applies for node in nodes()] == [applies], ignore=(serai.NotFoundError,))
        return process


@contextmanager
def kernel_apart(cluster):
    """Boots the cluster, and checks afterwards that the host's own value was left alone."""
    require_root()
    require("nsenter")
    if subprocess.run([require("unshare"), "--net", "--mount", "true"], capture_output=True).returncode:
        pytest.skip("cannot make a network namespace")
    cluster.redis("--unixsocket", cluster.folder / "r.sock")
    for name in CORE:
        cluster.worker(name)
    outside = FILE.read_text()
    yield Namespace(cluster)
    assert FILE.read_text() == outside


def apply(cluster, sysctls, *flags):
    text = json.dumps({"node_pools": [{"name": "web"}], "node_pools_linux_node_configs_sysctls": {"web": sysctls}})
    return cluster.run("pool", "apply", *flags, "-", stdin=text)
