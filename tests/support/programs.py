"""Finding the real programs that integration tests run."""

import os
import shutil
import socket
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
SEARCH_PATH = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"], str(ROOT / ".tools/bin")])


def require(name):
    """The program's path. Without it, the test skips."""
    return shutil.which(name, path=SEARCH_PATH) or pytest.skip(f"{name} is not installed")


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
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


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
