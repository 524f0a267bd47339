"""`/metrics`. Every figure is read from the store, so all api workers give the same ones."""

import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import StreamingResponse
from prometheus_client import Metric
from prometheus_client.exposition import CONTENT_TYPE_PLAIN_0_0_4, generate_latest, gzip_accepted
from prometheus_client.registry import Collector

from serai.security.rules import READ_JOBS, READ_NODES, READ_OPERATOR, either
from serai_workers.api.backend import Backend, BackendDep
from serai_workers.api.http.rules import needs
from serai_workers.api.monitoring.cluster_figures import cluster_families
from serai_workers.api.monitoring.scope import EVERYTHING, MetricsScope
from serai_workers.api.monitoring.usage_figures import usage_tables

READ_METRICS = either(READ_OPERATOR, READ_NODES, READ_JOBS)
_GZIP_FORMAT = 16 + zlib.MAX_WBITS

router = APIRouter(tags=["Operations"])


@router.get("/metrics", response_class=Response, dependencies=needs(READ_METRICS))
def metrics(backend: BackendDep, request: Request, scope: Annotated[MetricsScope, Query()]) -> Response:
    """For Prometheus: the figures of the cluster, its nodes and its tasks, as far as the token may read them."""
    return prometheus_response(backend, request, scope)


def prometheus_response(backend: Backend, request: Request, scope: MetricsScope = EVERYTHING) -> Response:
    """It reads the store before it returns, so that a failure is an error and not half an answer."""
    of_cluster = generate_latest(_Collected(_of_cluster(backend, scope)))
    pieces = chain([of_cluster], *(table.text() for table in usage_tables(backend, scope)))
    if gzip_accepted(request.headers.get("accept-encoding", "")):
        headers = {"Content-Encoding": "gzip", "Vary": "Accept-Encoding"}
        return StreamingResponse(_compressed(pieces), media_type=CONTENT_TYPE_PLAIN_0_0_4, headers=headers)
    return StreamingResponse(pieces, media_type=CONTENT_TYPE_PLAIN_0_0_4)


def families(backend: Backend, scope: MetricsScope = EVERYTHING) -> Iterator[Metric]:
    """The same figures as objects, which cost several times as much as the text."""
    yield from _of_cluster(backend, scope)
    for table in usage_tables(backend, scope):
        yield from table.families()


def _of_cluster(backend: Backend, scope: MetricsScope) -> list[Metric]:
    return list(cluster_families(backend)) if scope.shows("cluster", backend.caller.rights) else []


@dataclass
class _Collected(Collector):
    found: list[Metric]

    def collect(self) -> list[Metric]:
        return self.found


def _compressed(pieces: Iterable[bytes]) -> Iterator[bytes]:
    compressor = zlib.compressobj(level=1, wbits=_GZIP_FORMAT)
    yield from map(compressor.compress, pieces)
    yield compressor.flush()
