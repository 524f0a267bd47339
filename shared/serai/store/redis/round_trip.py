"""Sends commands on one of a client's connections, and reads their replies.

redis-py's own calls and pipelines cost several times what a short round trip does, for retries, metrics and reply
conversions that the store has no use for.
"""

from collections.abc import Iterable, Sequence
from typing import Any

import hiredis
import redis


def round_trip(pool: redis.ConnectionPool, commands: Iterable[Sequence[Any]]) -> list[Any]:
    """The replies, in order. If Redis refuses any command, the first refusal is raised once all have run."""
    packed = [hiredis.pack_command(tuple(command)) for command in commands]
    if not packed:
        return []
    connection: Any = pool.get_connection()
    replies, refusals = [], []
    try:
        connection.send_packed_command([b"".join(packed)])
        for _ in packed:
            try:
                replies.append(connection.read_response())
            except redis.ResponseError as refusal:
                refusals.append(refusal)
    except BaseException:
        connection.disconnect()  # The next user would read the replies that are left.
        raise
    finally:
        pool.release(connection)
    if refusals:
        raise refusals[0]
    return replies
