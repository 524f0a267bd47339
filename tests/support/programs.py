"""Finding the real programs that integration tests run."""

import itertools
import os
import random
import shutil
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
SEARCH_PATH = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"], str(ROOT / ".tools/bin")])
# What .ci/programs unpacks: Docker's engine, a registry, Traefik and Consul 1.8. They stay off PATH.
PROGRAMS = ROOT / ".tools/programs"
# When tests run in parallel, each process keeps to its own share of the ports.
WORKER = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
WORKERS = int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", 1))
_OWN_PORTS = range(10_000 + WORKER % WORKERS, 19_000, WORKERS)
_PORTS = itertools.cycle(random.SystemRandom().sample(_OWN_PORTS, len(_OWN_PORTS)))


def require(name):
    """The program's path. Without it, the test skips."""
    return shutil.which(name, path=SEARCH_PATH) or pytest.skip(f"{name} is not installed")


def require_unpacked(name):
    """The path of a program that .ci/programs unpacks. Without it, the test skips."""
    return PROGRAMS / "bin" / name if (PROGRAMS / "bin" / name).exists() else pytest.skip(f"{name} is not unpacked")


def require_root():
    if os.geteuid() != 0:
        pytest.skip("needs root")


def cni_plugins():
    """The folder that holds the CNI reference plugins."""
    for folder in (os.environ.get("CNI_PLUGINS"), ROOT / ".tools/lib/cni", "/opt/cni/bin", "/usr/lib/cni"):
        if folder and Path(folder, "bridge").exists():
            return Path(folder)
    return pytest.skip("the CNI plugins are not installed")


def free_ports(count):
    """Never the same port twice running, and below those that the kernel and allocations hand out.

    So no connection takes one before its server starts, or while that is down.
    """
    ports = []
    while len(ports) < count:
        with suppress(OSError), socket.create_server(("127.0.0.1", next(_PORTS))) as listener:
            ports.append(listener.getsockname()[1])
    return ports


def stop(process):
    process.terminate()
    try:
        process.wait(15)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()


def wait_for(what, condition, timeout_s=60, ignore=(OSError,)):
    """The condition's first true result."""
    deadline, last = time.monotonic() + timeout_s, None
    while time.monotonic() < deadline:
        try:
            if last := condition():
                return last
        except ignore as error:
            last = error
        time.sleep(0.05)
    raise AssertionError(f"no {what} within {timeout_s} s; last saw {last!r}")
