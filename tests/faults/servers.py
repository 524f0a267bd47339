"""A primary, its replica and a Sentinel behind the proxy, and what can happen to them."""

import signal
import time
from contextlib import contextmanager

import redis

from tests.faults.proxy import Proxy
from tests.support.programs import wait_for
from tests.support.redis_servers import PASSWORD, PRIMARY, SENTINEL_PASSWORD, Sentinel, Server

# The append-only file is the recorded history, so it is kept whole, as plain commands with their times.
RECORDING = ("aof-use-rdb-preamble no", "aof-timestamp-enabled yes", "auto-aof-rewrite-percentage 0")
BALLAST_BYTES = 16 << 20


class Servers:
    def __init__(self, folder, stack, ports, wait_replicas):
        self.primary, self.replica = (Server(folder / name, *RECORDING, port=ports.pop()) for name in "ab")
        self.sentinel = Sentinel(folder / "sentinel", self.primary, port=ports.pop())
        self.all = (self.primary, self.replica, self.sentinel)
        self.wait_replicas, self.up, self.full = wait_replicas, True, False
        self.failovers = []
        """For each, the span of time in which a write may have been lost."""
        self.denied = set()
        for server in self.all:
            stack.callback(server.kill)
        self.primary.start()
        self.replica.follow(self.primary)
        self.sentinel.start()
        self.proxy = Proxy([server.port for server in self.all])
        stack.callback(self.proxy.close)
        self._wait_for_replica()

    def url(self, client):
        options = f"sentinel_password={SENTINEL_PASSWORD}&client_name={client}&wait_replicas={self.wait_replicas}"
        return f"redis+sentinel://serai:{PASSWORD}@127.0.0.1:{self.proxy.front[self.sentinel.port]}/{PRIMARY}?{options}"

    def restart(self, down_s, probes_late_s=0):
        with self._outage(probes_late_s):
            self.primary.kill()
            time.sleep(down_s)
            self.primary.start()

    def freeze(self, down_s, probes_late_s=0):
        with self._outage(probes_late_s):
            self.primary.process.send_signal(signal.SIGSTOP)
            time.sleep(down_s)
            self.primary.process.send_signal(signal.SIGCONT)

    def fill(self, full_s):
        admin, self.full = self.primary.admin, True
        admin.config_set("maxmemory", admin.info("memory")["used_memory"] + BALLAST_BYTES // 4)
        admin.setrange("ballast", BALLAST_BYTES, "x")
        try:
            admin.set("more", "x")
        except redis.OutOfMemoryError:
            time.sleep(full_s)
        else:
            raise AssertionError("Redis did not fill up")
        admin.delete("ballast")
        admin.config_set("maxmemory", 0)
        self.full = False

    def fail_over(self, lag_s, *, old_primary_returns):
        """The replica misses the last `lag_s` of writes. A primary that returns does not know that it was replaced."""
        old, new, began = self.primary, self.replica, time.time()
        new.process.send_signal(signal.SIGSTOP)
        old.admin.client_kill_filter(_type="replica")
        time.sleep(lag_s)
        with self._outage():
            if old_primary_returns:
                # Or the replica would catch up from a stopped process's socket.
                old.process.send_signal(signal.SIGSTOP)
            else:
                old.kill()
            new.process.send_signal(signal.SIGCONT)
            self.sentinel.set_patience(1000)
            wait_for("failover", lambda: self.sentinel.primary_port() == new.port, 120)
            self.sentinel.set_patience(600_000)
            self.primary, self.replica = new, old
            if old_primary_returns:
                old.process.send_signal(signal.SIGCONT)
            else:
                old.follow(new)
        self.failovers.append((began, time.time()))

    def note_denials(self):
        """What the ACL user was refused. redis-py offers its version to any server, and does without."""
        found = {entry["object"] for entry in self.primary.admin.acl_log()}
        self.denied |= found - {"client|setinfo"}

    @contextmanager
    def _outage(self, probes_late_s=0):
        """In a real fleet the keeper is back before the last probe is. On one machine that has to be arranged."""
        self.note_denials()
        self.up = False
        if probes_late_s:
            self.proxy.probes_pass.clear()
        yield
        self.up = True
        time.sleep(probes_late_s)
        self.proxy.probes_pass.set()
        self._wait_for_replica()

    def _wait_for_replica(self):
        def ready():
            return self.replica.in_step_with(self.primary) and self.sentinel.can_promote(self.replica)

        wait_for("replica", ready, 120, ignore=(redis.RedisError,))
        # Its append-only file is written anew after a full copy, and is of no use until then.
        wait_for("replica's file", lambda: not _rewriting(self.replica), 120, ignore=(redis.RedisError,))


def _rewriting(server):
    state = server.admin.info("persistence")
    return state["aof_rewrite_in_progress"] or state["aof_rewrite_scheduled"]
