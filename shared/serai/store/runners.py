"""Whether a node has a runner, and requests to it. They pass through Redis, so a runner listens on no port."""

import time

from serai.model.node import Node
from serai.model.problem import UnavailableError
from serai.model.record import new_id
from serai.model.runner_request import Reply, Request
from serai.store import keys, nodes
from serai.store.connection import Store
from serai.store.transaction import Transaction, commit_each

REPLY_TIMEOUT_S = 10
BLOCK_S = 2


def heartbeat(store: Store, node: Node) -> bool:
    """Says that the node, as it was read, has a runner. False if it has changed since."""
    transaction = Transaction()
    nodes.write(transaction, node, node.changed(has_runner=True))
    transaction.schedule(keys.RUNNER_HEARTBEATS, node.id, nodes.RUNNER_SILENCE_S)
    return commit_each(store, [transaction]) == [""]


def mark_silent_gone(store: Store, now_ms: int, limit: int = 1000) -> list[Node]:
    """Clears `has_runner` where the runner's heartbeat was overdue at that time, and returns those nodes.

    A node that is down keeps it: its runner's time starts anew when it is back.
    """
    overdue = store.call("ZRANGEBYSCORE", keys.RUNNER_HEARTBEATS, "-inf", now_ms, "LIMIT", 0, limit)
    silent = list(nodes.load(store, overdue).values())
    transactions = []
    for node in silent:
        transaction = Transaction()
        transaction.expect_overdue(keys.RUNNER_HEARTBEATS, node.id)
        transaction.call("ZREM", keys.RUNNER_HEARTBEATS, node.id)
        nodes.write(transaction, node, node if node.status == "down" else node.changed(has_runner=False))
        transactions.append(transaction)
    outcomes = zip(silent, commit_each(store, transactions), strict=True)
    return [node for node, refusal in outcomes if not refusal and node.status != "down"]


def allocation_ids(store: Store, node_id: str) -> set[str]:
    return set(store.call("SMEMBERS", keys.node_allocations(node_id)))


def ask(store: Store, node_id: str, node_name: str, request: Request) -> Reply:
    request = request.changed(id=new_id(), expires_ms=store.now_ms() + REPLY_TIMEOUT_S * 1000)
    _leave(store, keys.runner_requests(node_id), request.model_dump_json(exclude_defaults=True))
    deadline = time.monotonic() + REPLY_TIMEOUT_S
    while time.monotonic() < deadline:
        if found := store.call("BLPOP", keys.runner_reply(request.id), BLOCK_S):
            return Reply.model_validate_json(found[1])
    raise UnavailableError(f'The runner of node "{node_name}" did not answer within {REPLY_TIMEOUT_S} s.')


def next_request(store: Store, node_id: str) -> Request | None:
    """Waits a short while for one."""
    if not (found := store.call("BLPOP", keys.runner_requests(node_id), BLOCK_S)):
        return None
    request = Request.model_validate_json(found[1])
    return request if request.expires_ms > store.now_ms() else None


def answer(store: Store, request: Request, reply: Reply) -> None:
    _leave(store, keys.runner_reply(request.id), reply.model_dump_json(exclude_defaults=True))


def _leave(store: Store, key: str, text: str) -> None:
    store.batch([("RPUSH", key, text), ("EXPIRE", key, REPLY_TIMEOUT_S)], atomic=True)
