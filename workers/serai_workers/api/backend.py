"""What routes work with. A route declares a parameter of the type `BackendDep`, and gets its caller's."""

import asyncio
import copy
from typing import Annotated, Self

from anyio import CapacityLimiter
from fastapi import Depends
from starlette.requests import HTTPConnection

from serai.client import Client, client_on, operations_of
from serai.cluster.base import store_of
from serai.cluster.cached import CachedOperations
from serai.cluster.callers import Callers
from serai.node_api.served.service import NodeService
from serai.security.rights import DIRECT, Caller
from serai_workers.api.dashboard.caches import DashboardCaches
from serai_workers.api.http.access import Authenticator
from serai_workers.api.http.blocking import BlockingReader
from serai_workers.api.node_list import NodeListCache
from serai_workers.api.nodes.gateway import NodeGateway
from serai_workers.api.settings import ApiSettings

RUNNER_THREADS = 16
FOLLOWER_THREADS = 32
"""For requests that hold a thread and a connection until a runner or a worker answers. Others take turns."""
SESSION_THREADS = 64
"""For commands inside tasks. Each needs one for its output, and at times one for its input."""
JOB_THREADS = 32
"""Requests that carry a job have threads of their own, so that many of them at once delay no other change."""


class Backend:
    """The cluster as one caller may use it, and the caches and thread pools that all callers share."""

    def __init__(self, settings: ApiSettings, client: Client) -> None:
        self.settings = settings
        self.caller = DIRECT
        self.cluster = CachedOperations(operations_of(client))
        self.authenticator = Authenticator(settings, Callers(self.cluster))
        self.client = client_on(self.cluster)
        self.reader = BlockingReader(self.cluster)
        self.node_list = NodeListCache()
        self.runner_threads = CapacityLimiter(RUNNER_THREADS)
        self.follower_threads = CapacityLimiter(FOLLOWER_THREADS)
        self.session_threads = CapacityLimiter(SESSION_THREADS)
        self.session_room = asyncio.Semaphore(SESSION_THREADS // 2)
        self.job_threads = CapacityLimiter(JOB_THREADS)
        self.node_gateway = NodeGateway(
            NodeService(store_of(self.cluster).clone(), settings.max_heartbeats_per_second), settings
        )
        self.dashboard = DashboardCaches()

    def as_caller(self, caller: Caller) -> Self:
        other = copy.copy(self)
        other.caller, other.cluster = caller, self.cluster.as_caller(caller)
        other.client = client_on(other.cluster)
        return other

    async def refreshed(self, request: HTTPConnection) -> Self:
        """With the caller's rights as they are now, since a wait can outlive a token. Raises PermissionDeniedError."""
        return self.as_caller(await self.authenticator.caller_of(request.scope))


async def _backend(request: HTTPConnection) -> Backend:
    backend: Backend = request.app.state.backend
    return backend.as_caller(request.state.caller)


BackendDep = Annotated[Backend, Depends(_backend)]
