"""Places the jobs that have changed, and the waiting jobs that a node's change lets fit."""

import sys
from contextlib import closing
from functools import partial
from random import Random

from serai.events.catalogue import AuditBlockedJobs, EvaluateJob, NodeChanged, RecheckJob
from serai.settings import Settings
from serai.store.nodes.fleet import pending_changes
from serai.store.nodes.fleet_cache import FleetCache
from serai.store.queues import inbox
from serai.store.queues.inbox import Lease
from serai.store.queues.loop import Handler, Worker
from serai.store.redis.connection import Store
from serai_workers.placement.batch import Batch
from serai_workers.placement.large_jobs import LargeJobs
from serai_workers.placement.turns import Service
from serai_workers.placement.waiting_jobs import WaitingJobs

SETTINGS = Settings
SWITCH_INTERVAL_S = 0.0005
"""Kept short: while a plan is being made, each call of a commit in the background waits this long for the GIL."""


def run(settings: Settings) -> None:
    sys.setswitchinterval(SWITCH_INTERVAL_S)
    store = Store.open(settings.redis_url)
    Worker(store, inbox.PLACEMENT, handler(store)).run()


def handler(store: Store, random: Random | None = None) -> Handler:
    fleet = FleetCache(store)
    return partial(place, store, fleet, LargeJobs(store), WaitingJobs(store, fleet), Service(), random or Random())


def place(
    store: Store,
    fleet: FleetCache,
    jobs: LargeJobs,
    waiting_jobs: WaitingJobs,
    service: Service,
    random: Random,
    lease: Lease,
) -> None:
    """Handles one batch of messages."""
    with closing(Batch(store, fleet, jobs, random, lease)) as batch:
        # The fleet is refreshed last, so that it is at least as new as the changes and the jobs.
        changes = pending_changes(store, [message.node_id for message in lease.of_type(NodeChanged)])
        requested = batch.load([message.job for message in lease.of_type(EvaluateJob)])
        fleet.refresh()
        rechecked = [message.job for message in lease.of_type(RecheckJob)]
        batch.evaluate_in_turn(requested, waiting_jobs.affected_by(changes, rechecked, requested), service)
        if lease.messages == [AuditBlockedJobs()]:
            batch.audit()
        batch.finish(changes)
