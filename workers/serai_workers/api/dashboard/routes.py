"""Every route of the dashboard."""

from fastapi import APIRouter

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
    router.include_router(_view.router, prefix="/dashboard")
