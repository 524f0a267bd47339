"""Every route of the dashboard."""

from fastapi import APIRouter

from serai_workers.api.dashboard import attributes, changes, files, fleet, jobs, node, pools, queues, rehearsal, waiting

router = APIRouter(include_in_schema=False)
router.include_router(files.router)
for _view in (changes, waiting, jobs, fleet, node, attributes, pools, queues, rehearsal):
    router.include_router(_view.router, prefix="/dashboard")
