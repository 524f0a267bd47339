"""Every route of the dashboard."""

from fastapi import APIRouter, Depends

from serai.model.commands import FOR_ANY_SHELL
from serai_workers.api.dashboard import (
    attributes,
    chains,
    changes,
    evaluations,
    files,
    fleet,
    job,
    jobs,
    links,
    node,
    pools,
    queues,
    rehearsal,
    waiting,
)
from serai_workers.api.dashboard.actions import routes as actions
from serai_workers.api.dashboard.allocation import routes as allocation
from serai_workers.api.dashboard.batch import routes as batch


# Async, so that it runs in the request's own context, which the request's threads then copy.
async def _name_every_namespace() -> None:
    FOR_ANY_SHELL.set(True)


router = APIRouter(include_in_schema=False)
router.include_router(files.router)
for _view in (
    allocation,
    job,
    chains,
    batch,
    actions,
    changes,
    waiting,
    jobs,
    evaluations,
    links,
    fleet,
    node,
    attributes,
    pools,
    queues,
    rehearsal,
):
    router.include_router(_view.router, prefix="/dashboard", dependencies=[Depends(_name_every_namespace)])
