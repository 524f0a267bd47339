"""What routes share. A route gets it by a parameter of the type `Cluster`."""

from typing import Annotated

from fastapi import Depends, Request

from serai.client import Client
from serai_workers.api.index_watch import IndexWatch
from serai_workers.api.node_cache import NodeCache
from serai_workers.api.settings import ApiSettings


class Backend:
    def __init__(self, settings: ApiSettings, client: Client) -> None:
        self.settings = settings
        self.client = client
        self.store = client._store
        self.watch = IndexWatch(self.store)
        # A connection of its own, so that a new one means a lost one, and not that the shared pool grew.
        self.fleet = NodeCache(self.store.sibling())


async def _backend(request: Request) -> Backend:
    backend: Backend = request.app.state.backend
    return backend


Cluster = Annotated[Backend, Depends(_backend)]
