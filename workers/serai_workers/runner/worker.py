"""The runner worker: one a machine. It runs the allocations that were placed here, and reports on them."""

import gc
import signal
import threading
import time
from contextlib import closing, suppress
from dataclasses import replace

import structlog

from serai.host.identity import machine_lock, node_id
from serai.model.problem import SeraiError
from serai.store import nodes, runners
from serai.store.connection import Store
from serai.store.nudges import Nudges
from serai_workers.runner import mesh, requests, tidy
from serai_workers.runner.extensions import Extensions
from serai_workers.runner.machine import Machine
from serai_workers.runner.reporter import Reporter
from serai_workers.runner.roster import Roster
from serai_workers.runner.services.catalogue import Catalogue
from serai_workers.runner.settings import RunnerSettings

SETTINGS = RunnerSettings

# Changes arrive as nudges. This is for one that was missed.
RESYNC_S = 5.0
HEARTBEAT_S = nodes.RUNNER_SILENCE_S / 4
RETRY_S = 0.2
LAST_REPORT_S = 2.0

log = structlog.get_logger()


def run(settings: RunnerSettings) -> None:
    """Returns after SIGTERM or SIGINT. Tasks go on, and the next runner takes them over."""
    stopping = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stopping.set())
    with machine_lock(settings.data_dir, "runner"):
        identity, store = node_id(settings.data_dir), Store.open(settings.redis_url).frugal()
        reporter = Reporter(store, identity)
        extensions = mesh.extensions(settings)
        extensions = replace(extensions, providers={**extensions.providers, "nomad": Catalogue(reporter)})
        machine = Machine(settings, extensions, reporter.set_state)
        roster = Roster(store, identity, machine)
        gc.freeze()  # Or each collection would walk every imported module.
        _take_over(roster, extensions)
        log.info("worker started", node=identity, redis=store.address, allocations=len(roster.unfinished()))
        for target, *arguments in (
            (_follow, store, identity, roster, reporter, stopping),
            (requests.serve, store, identity, roster),
            (tidy.keep_tidy, roster, settings),
        ):
            threading.Thread(target=target, args=arguments, daemon=True).start()
        # A signal may reach another thread, which would not interrupt an endless wait.
        while not stopping.wait(0.5):
            pass
        if settings.stop_tasks_on_exit:
            roster.suspend()
        reporter.flush(LAST_REPORT_S)
    log.info("worker stopped")


def _take_over(roster: Roster, extensions: Extensions) -> None:
    roster.restore()
    kept = {runner.id for runner in roster.unfinished()}
    for part in (extensions.networks, *extensions.providers.values()):
        try:
            if part:
                part.recover(kept)
        except SeraiError as error:
            log.warning("could not clear away what an earlier runner left", reason=str(error))
    # Hear first what was moved meanwhile, so as not to restart it. Without Redis, go on as before.
    with suppress(SeraiError):
        roster.sync(begin=False)
    roster.begin()


def _follow(store: Store, identity: str, roster: Roster, reporter: Reporter, stopping: threading.Event) -> None:
    trouble, checked_at, beat_at = "", -RESYNC_S, -HEARTBEAT_S
    with closing(Nudges(store, identity)) as nudges:
        while not stopping.is_set():
            try:
                if time.monotonic() >= checked_at + RESYNC_S:
                    beat_at = _claim_node(store, identity, beat_at)
                    reporter.resend_services()
                    checked_at = time.monotonic()
                roster.sync()
                if trouble:
                    log.info("in touch with the cluster")
                trouble = ""
                nudges.wait(RESYNC_S)
            except SeraiError as error:
                if str(error) != trouble:
                    log.warning("waiting", reason=(trouble := str(error)))
                stopping.wait(RETRY_S)
            except Exception:
                log.exception("could not follow the store")
                stopping.wait(RESYNC_S)


def _claim_node(store: Store, identity: str, beat_at: float) -> float:
    """Takes, and returns, the time of the last heartbeat."""
    while node := nodes.get(store, identity):
        if node.has_runner and time.monotonic() < beat_at + HEARTBEAT_S:
            return beat_at
        if runners.heartbeat(store, node):
            return time.monotonic()
    raise SeraiError("No probe has registered this node yet: run `serai worker probe` on the same data folder.")
