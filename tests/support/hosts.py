"""Test hosts: network namespaces on one bridge, which itself lives in a namespace.

The machine's own links, firewall and sysctls are never touched, and no host has a route out of the lab. Each host has
its own /run and /var/lib, and shares the rest of the file system, Unix sockets included.
"""

import ctypes
import os
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil

from tests.support.programs import SEARCH_PATH, require, require_root

CLONE_FS = 0x200
PATH = f"{SEARCH_PATH}:/usr/sbin:/sbin"
_LIBC = ctypes.CDLL(None, use_errno=True)
# The namespaces last as long as `cat` does, and `cat` ends with the test process, however that ends.
_HOLD = """mount -t tmpfs tmpfs /run && mount -t tmpfs tmpfs /var/lib && ip link set lo up && echo ready && exec cat"""


class Host:
    def __init__(self, name, address):
        self.name, self.address = name, address
        self._started = []
        self._holder = subprocess.Popen(
            [require("unshare"), "--net", "--mount", "sh", "-c", _HOLD],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={"PATH": PATH},
        )
        self.pid = self._holder.pid
        assert self._holder.stdout.readline() == b"ready\n", "cannot make a network namespace"

    def command(self, *argv):
        """The command line that runs `argv` on this host, as the same process."""
        return [require("nsenter"), f"--target={self.pid}", "--net", "--mount", f"--wd={Path.cwd()}", *map(str, argv)]

    def run(self, *argv, env=None, check=True):
        """The command's output."""
        done = subprocess.run(
            self.command(*argv), capture_output=True, text=True, env={"PATH": PATH, **(env or {})}, timeout=120
        )
        assert not (check and done.returncode), f"{argv} exited with {done.returncode}: {done.stdout}{done.stderr}"
        return done.stdout

    def start(self, *argv, log, env=None):
        """A process that ends with the host at the latest. It sees only PATH and `env`."""
        with Path(log).open("ab") as output:
            process = subprocess.Popen(
                self.command(*argv),
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
                env={"PATH": PATH, **(env or {})},
                start_new_session=True,
            )
        self._started.append(process)
        return process

    def call(self, function, *args, **kwargs):
        """Call a function on this host. Sockets, threads and processes that it makes stay there."""

        def inside():
            with Path(f"/proc/{self.pid}/ns/net").open() as net, Path(f"/proc/{self.pid}/ns/mnt").open() as mounts:
                here = Path.cwd()
                if _LIBC.unshare(CLONE_FS) or _LIBC.setns(net.fileno(), 0) or _LIBC.setns(mounts.fileno(), 0):
                    raise OSError(ctypes.get_errno(), f"cannot enter {self.name}")
                os.chdir(here)
            return function(*args, **kwargs)

        with ThreadPoolExecutor(1) as thread:
            return thread.submit(inside).result()

    def processes(self):
        """The ID of every process that was started on this host, however far it has detached."""
        mine, found = Path(f"/proc/{self.pid}/ns/mnt").readlink(), []
        for entry in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                if (entry / "ns/mnt").readlink() == mine and int(entry.name) not in (self.pid, os.getpid()):
                    found.append(int(entry.name))
        return found

    def close(self):
        doomed = []
        for pid in self.processes():
            with suppress(psutil.Error):
                # A task may have a mount namespace of its own, but its supervisor is on the host.
                doomed += [process := psutil.Process(pid), *process.children(recursive=True)]
        for process in doomed:
            with suppress(psutil.Error):
                process.send_signal(signal.SIGKILL)
        for process in self._started:
            process.wait()
        self._holder.communicate()


class Lab(ExitStack):
    """`with Lab() as lab: one, two = lab.host("one"), lab.host("two")`. `lab.switch` is a host too, at 10.77.0.1."""

    def __enter__(self):
        require_root()
        self._count = 1
        self.switch = Host("switch", "10.77.0.1")
        self.callback(self.switch.close)
        self.switch.run(
            "sh", "-ec", "ip link add lan type bridge; ip addr add 10.77.0.1/24 dev lan; ip link set lan up"
        )
        return self

    def host(self, name):
        self._count += 1
        host, port = Host(name, f"10.77.0.{self._count}"), f"port{self._count}"
        self.callback(host.close)
        self.switch.run("ip", "link", "add", port, "type", "veth", "peer", "name", "eth0", "netns", host.pid)
        self.switch.run("ip", "link", "set", port, "master", "lan", "up")
        setup = f"ip addr add {host.address}/24 dev eth0; ip link set eth0 up; ip route add default via 10.77.0.1"
        host.run("sh", "-ec", setup)
        return host
