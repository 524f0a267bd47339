"""`Store`, through which every command, script and read of a record reaches Redis."""

from collections.abc import Iterable, Sequence
from typing import Any

import redis

from serai.model.problem import UnansweredError
from serai.store.redis import keys, scripts
from serai.store.redis.clients import RedisClients
from serai.store.redis.parsing import R, parse, parse_one
from serai.store.redis.round_trip import round_trip

Command = Sequence[str | int | float]

FIELDS_PER_COMMAND = 2000
REPLICA_WAIT_MS = 2000


class Store(RedisClients):
    """A handle on the cluster's Redis, safe to share between threads. Every failure is raised as a SeraiError."""

    def call(self, *command: str | int | float) -> Any:
        with self.access():
            return self._send([command])[0]

    def batch(self, commands: Iterable[Command], *, atomic: bool = False) -> list[Any]:
        """Runs the commands in order in one round trip."""
        with self.access():
            if not atomic:
                return self._send(commands)
            pipeline = self.text.pipeline()
            for command in commands:
                pipeline.execute_command(*command)
            return list(pipeline.execute())

    def batch_unless_changed(self, key: str, value: str, commands: Iterable[Command]) -> bool:
        """Runs the commands atomically if the key is unset or still has that value. Returns whether they ran."""
        with self.access(), self.text.pipeline() as pipeline:
            pipeline.watch(key)
            if pipeline.execute_command("GET", key) not in (value, None):
                return False
            pipeline.multi()
            for command in commands:
                pipeline.execute_command(*command)
            try:
                pipeline.execute()
            except redis.WatchError:
                return False
            return True

    def script(self, name: str, *args: str | bytes | int, after: Sequence[Command] = (), durable: bool = False) -> Any:
        """Runs `lua/<name>.lua`, in one round trip with the commands in `after`, which run first.

        If `durable`, it returns only once as many replicas have the writes as the URL asks for.
        """
        digest, text = scripts.load(name)
        with self.access():
            try:
                return self._run(("EVALSHA", digest, 0, *args), after, durable)
            except redis.exceptions.NoScriptError:
                return self._run(("EVAL", text, 0, *args), (), durable)

    def _run(self, command: Sequence[Any], after: Sequence[Command], durable: bool) -> Any:
        if not (durable and self._wait_replicas):
            return self._send([*after, command])[-1]
        # WAIT covers only this connection's writes, and a resent commit makes none. PUBLISH gives it one to wait for.
        confirm = [("PUBLISH", keys.REPLICATED, ""), ("WAIT", self._wait_replicas, REPLICA_WAIT_MS)]
        *_, reply, _, replicas = self._send([*after, command, *confirm])
        if replicas < self._wait_replicas:
            raise UnansweredError(
                f"Redis at {self.address} took the change, but {replicas} of {self._wait_replicas} replicas have it, "
                "so a failover could lose it: bring the replicas back, and send it again."
            )
        return reply

    def _send(self, commands: Iterable[Sequence[Any]]) -> list[Any]:
        return round_trip(self.text.connection_pool, commands)

    def index(self) -> int:
        """The store's index, which rises with every change of state."""
        return int(self.call("GET", keys.INDEX) or 0)

    def now_ms(self) -> int:
        """Redis's clock, which times leases and heartbeats so that machines need not agree."""
        seconds, microseconds = self.call("TIME")
        return int(seconds) * 1000 + int(microseconds) // 1000

    def fields(self, *requests: tuple[str, Sequence[str]]) -> list[dict[str, str]]:
        """Reads the named fields of each hash in one round trip, and leaves out those that do not exist."""
        parts = [
            (position, table, names[start : start + FIELDS_PER_COMMAND])
            for position, (table, names) in enumerate(requests)
            for start in range(0, len(names), FIELDS_PER_COMMAND)
        ]
        found: list[dict[str, str]] = [{} for _ in requests]
        replies = self.batch(("HMGET", table, *names) for _, table, names in parts)
        for (position, _, names), values in zip(parts, replies, strict=True):
            found[position].update(pair for pair in zip(names, values, strict=True) if pair[1] is not None)
        return found

    def names(self, table: str, prefix: str) -> list[str]:
        """The fields of a hash that start with the prefix, sorted."""
        return sorted(name for name in self.call("HKEYS", table) if name.startswith(prefix))

    def record(self, kind: type[R], table: str, name: str) -> R | None:
        """The record, or None if there is none. Raises UnreadableError."""
        text = self.call("HGET", table, name)
        return None if text is None else parse_one(kind, table, name, text)

    def records(self, kind: type[R], table: str, names: Iterable[str] | None = None) -> dict[str, R]:
        """The named records that exist, or all. One that cannot be read is left out, with a warning."""
        wanted = self.call("HKEYS", table) if names is None else list(names)
        return parse(kind, table, self.fields((table, wanted))[0])
