"""The items of `dispatch_many`, checked for their form. What a job allows is the cluster's to say."""

import base64
from collections.abc import Iterable, Mapping
from itertools import islice
from typing import Any

from serai.client.dependencies import merged
from serai.model.problem import JobError, Problem
from serai.model.submission import RunRequest
from serai.submissions import dispatch

FIELDS = ("meta", "payload", "idempotency_key")


def run_requests(items: Iterable[Mapping[str, Any]], shared_meta: Mapping[str, str]) -> list[RunRequest]:
    """Raises JobError for the first bad item, with its position."""
    if isinstance(items, Mapping | str | bytes):
        raise JobError([Problem('dispatch_many takes a list of items, such as [{"meta": {"file": "a"}}]')])
    requests = []
    for position, item in enumerate(islice(items, dispatch.MAX_RUNS_PER_CALL + 1)):
        try:
            requests.append(_request(item, shared_meta))
        except UnicodeEncodeError:
            raise JobError([Problem(f"item {position}: it holds text that is not valid Unicode")]) from None
        except ValueError as error:
            raise JobError([Problem(f"item {position}: {error}")]) from None
    if len(requests) > dispatch.MAX_RUNS_PER_CALL:
        raise JobError([Problem(f"One call may dispatch {dispatch.MAX_RUNS_PER_CALL:,} runs at most")])
    return requests


def _request(item: object, shared_meta: Mapping[str, str]) -> RunRequest:
    if not isinstance(item, Mapping):
        raise ValueError(f"it must be a dictionary, not {type(item).__name__}")
    for name in item:
        if name not in FIELDS:
            raise ValueError(f'{name!r:.80} is not one of "meta", "payload" and "idempotency_key"')
    meta, payload, key = map(item.get, FIELDS)
    if not isinstance(meta, Mapping | None):
        raise ValueError(f"meta must be a dictionary, not {type(meta).__name__}")
    for name, value in (meta or {}).items():
        if not (isinstance(name, str) and isinstance(value, str)):
            raise ValueError(f"meta maps text to text, and not {name!r:.80} to {value!r:.80}")
        (name + value).encode()
    if not isinstance(payload, bytes | bytearray | str | None):
        raise ValueError(f"payload must be bytes or text, not {type(payload).__name__}")
    data = payload.encode() if isinstance(payload, str) else payload or b""
    if len(data) > dispatch.MAX_PAYLOAD_BYTES:
        raise ValueError(f"the payload exceeds the maximum of {dispatch.MAX_PAYLOAD_BYTES} bytes")
    if not isinstance(key, str | None):
        raise ValueError(f"idempotency_key must be text, not {type(key).__name__}")
    return RunRequest(
        meta=merged(meta or {}, shared_meta),
        payload_base64=base64.b64encode(data).decode(),
        idempotency_token=dispatch.storable_token(key or ""),
    )
