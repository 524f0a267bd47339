"""Many machines in one process. Each sends what a probe and a runner send over HTTPS, and runs no task."""

import asyncio
import asyncio.sslproto
import secrets
import ssl
import time
from collections import Counter
from contextlib import suppress
from urllib.parse import urlencode, urlsplit

from serai.model.allocation import AllocationState
from serai.model.joining import Enrolment
from serai.model.node import Node
from serai.model.pace import MAX_HEARTBEAT_INTERVAL_S
from serai.model.pool import SysctlReport
from serai.model.record import new_id
from serai.model.usage import AllocationSample, MachineSample, NodeSample, TaskSample
from serai.node_api import wire
from serai.node_api.access import TIMEOUT_S
from serai.node_api.backoff import Backoff, connect_timeout_s
from serai.node_api.http import MIN_HOLD_S
from serai.node_api.watcher import PAUSE_AFTER_CHANGE_S
from serai.remote import PREFIX
from serai.retry import CLUSTER
from serai_workers.probe.sysctls.follower import LOOK_EVERY_S

ATTRIBUTES = {f"simulated.attribute-{number}": f"value {number}" for number in range(99)} | {"driver.docker": "1"}
JOINING_AT_ONCE = 8
TASK_SAMPLES = {"main": TaskSample(100, 300, 300, 0, None, 1.5, 10, 1 << 20, 20, 2 << 20)}
MACHINE_SAMPLE = MachineSample(1.5, 0.1, 1 << 30, 4 << 30)

asyncio.sslproto.SSLProtocol.max_size = 17_000  # It keeps this much for each connection.


class Simulation:
    def __init__(self, url, ca_file, join_secret):
        self.where, self.join_secret = urlsplit(url), join_secret
        self.tls = ssl.create_default_context(cafile=ca_file)
        self.counts, self.interval_s = Counter(), 0
        self._tasks = []

    async def grow_to(self, size):
        async def join(number):
            async with room:
                self._tasks += await SimulatedNode(self, f"simulated-{number}").start()
                self.counts["nodes"] += 1

        room = asyncio.Semaphore(JOINING_AT_ONCE)
        await asyncio.gather(*map(join, range(self.counts["nodes"], size)))

    def check(self):
        """Raises what ended any node's loop."""
        for task in filter(asyncio.Task.done, self._tasks):
            task.result()


class Process:
    """A probe's or a runner's connections."""

    def __init__(self, node):
        self._node, self._simulation, self._idle = node, node.simulation, {}
        self.interval_s, self._backoff = MAX_HEARTBEAT_INTERVAL_S, Backoff()

    async def call(self, name, *args, **kwargs):
        signature, failures = wire.signature_of(name), 0
        while True:
            if self._backoff.left_s:
                await asyncio.sleep(self._backoff.left_s + CLUSTER.pause_s(failures + 1))
                continue
            try:
                body = signature.encode_arguments(*args, **kwargs)
                answer = await self._post(name, body, TIMEOUT_S + kwargs.get("hold_s", 0))
                break
            except (OSError, EOFError):
                self._simulation.counts["failures"] += 1
                self._backoff.failed(self.interval_s)
                await asyncio.sleep(CLUSTER.pause_s(failures := failures + 1))
        self._backoff.succeeded()
        self._simulation.counts["requests"] += 1
        if name != "enrol":
            status, answer = wire.decode_answer(answer)
            if status.interval_s:
                self.interval_s = self._simulation.interval_s = status.interval_s
        return signature.decode_result(answer)

    async def _post(self, name, body, timeout_s):
        where = self._simulation.where
        if self._idle:
            (reader, writer), expiry = self._idle.popitem()
            expiry.cancel()
        else:
            async with asyncio.timeout(connect_timeout_s(self.interval_s)):
                reader, writer = await asyncio.open_connection(where.hostname, where.port, ssl=self._simulation.tls)
            self._simulation.counts["handshakes"] += 1
        try:
            head = (
                f"POST {PREFIX}/node/{name}?{self._node.query} HTTP/1.1\r\nHost: {where.netloc}\r\n"
                f"Content-Type: application/json\r\nX-Nomad-Token: {self._node.secret}\r\n"
                f"Content-Length: {len(body)}\r\n\r\n"
            )
            writer.write(head.encode() + body)
            async with asyncio.timeout(timeout_s):
                reply = await reader.readuntil(b"\r\n\r\n")
                answer = await reader.readexactly(int(reply.partition(b"content-length: ")[2].split()[0]))
            if (status := int(reply.split()[1])) in (429, 503):
                raise ConnectionError(answer)
            assert status == 200, answer
        except BaseException:
            writer.transport.abort()
            raise
        self._idle[reader, writer] = asyncio.get_running_loop().call_later(
            wire.KEEP_ALIVE_S, self._close, reader, writer
        )
        return answer

    def _close(self, reader, writer):
        del self._idle[reader, writer]
        writer.transport.abort()


class SimulatedNode:
    def __init__(self, simulation, name):
        self.simulation, self.secret = simulation, secrets.token_urlsafe(32)
        sizes = {"cpu_mhz": 10_000, "memory_mb": 16_000, "disk_mb": 100_000}
        self._node = Node(id=new_id(), name=name, attributes=ATTRIBUTES, **sizes)
        self.query = urlencode(wire.Machine(node_id=self._node.id, holder=new_id(), ttl_s=20).model_dump())
        self._probe, self._runner, self._changed = Process(self), Process(self), asyncio.Event()

    async def start(self):
        await self._probe.call("enrol", Enrolment(new_secret=self.secret, join_secret=self.simulation.join_secret))
        await self._probe.call("register", self._node, expects_runner=False)
        await self._runner.call("runner_heartbeat")
        return [asyncio.create_task(loop()) for loop in (self._beat, self._follow_sysctls, self._watch, self._run)]

    async def _beat(self):
        while True:
            await asyncio.sleep(self._probe.interval_s)
            if not await self._probe.call("heartbeat"):
                await self._probe.call("register", self._node, expects_runner=True)

    async def _follow_sysctls(self):
        while True:
            await self._probe.call("get_sysctl_rollout", "default")
            await self._probe.call("report_sysctls", SysctlReport(node_id=self._node.id, pool="default", applies=False))
            await asyncio.sleep(LOOK_EVERY_S * max(1, self._probe.interval_s / MAX_HEARTBEAT_INTERVAL_S))

    async def _watch(self):
        positions = {}
        while True:
            hold_s = min(max(MIN_HOLD_S, self._runner.interval_s), wire.MAX_HOLD_S)
            news = await self._runner.call("watch", positions, True, hold_s=hold_s)
            self.simulation.counts["moves"] += bool(positions) and news.worker not in positions
            positions[news.worker] = news.position
            if news.has_changed:
                self._changed.set()
                await asyncio.sleep(PAUSE_AFTER_CHANGE_S)

    async def _run(self):
        samples, sample_at = {}, 0.0
        call, running, beat_at = self._runner.call, set(), time.monotonic() + self._runner.interval_s
        await call("report_services", [], keep=[])
        while True:
            self._changed.clear()
            for allocation in (await call("orders", also=list(running), skip=[])).assignments.allocations.values():
                if allocation.live and allocation.id not in running:
                    await call("report_allocations", {allocation.id: AllocationState(status="running")})
                    running.add(allocation.id)
                    owner = allocation.namespace, allocation.job_id, allocation.group
                    samples[allocation.id] = AllocationSample(*owner, TASK_SAMPLES)
            if time.monotonic() >= beat_at:
                await call("runner_heartbeat")
                beat_at = time.monotonic() + self._runner.interval_s
                if time.monotonic() >= sample_at:
                    interval_s = max(10, self._runner.interval_s)
                    await call(
                        "report_usage", NodeSample(interval_s=interval_s, machine=MACHINE_SAMPLE, allocations=samples)
                    )
                    sample_at = time.monotonic() + 0.9 * interval_s
            with suppress(TimeoutError):
                await asyncio.wait_for(self._changed.wait(), beat_at - time.monotonic())
