"""The life of a queue worker: sleep on RQ, wake, take batches from the inbox, and outlive every error."""

import os
import signal
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from types import FrameType

import redis
import structlog
from rq.exceptions import StopRequested

from serai.model.problem import SeraiError, UnavailableError
from serai.store import inbox, keys, wakeups
from serai.store.connection import FormatError, Store
from serai.store.inbox import Lease
from serai.store.transaction import ConflictError
from serai.warm_up import warm_up

Handler = Callable[[Lease], None]

BATCH_SIZE = 64
# An RQ job costs some 5 ms, so a woken worker stays by its inbox for a while in case more comes.
LINGER_S = 3.0
LONGEST_WAKE_S = 60.0
# A worker that is stuck on one batch for this long stops renewing its lease, so that another can try.
LONGEST_BATCH_S = 120.0
TEND_EVERY_S = 1.0
RECONNECT_S = 0.5

log = structlog.get_logger()


def work(store: Store, lease: Lease, handle: Handler) -> None:
    """Handles one batch, and gives back what that left undone."""
    failed = False
    try:
        handle(lease)
    except ConflictError as conflict:
        log.debug("batch will be tried again", reason=str(conflict))
    except (UnavailableError, FormatError):
        raise
    except Exception:
        log.exception("batch failed", items=sorted(lease.open))
        failed = True
    inbox.give_back(store, lease, failed=failed)


def work_until_idle(store: Store, name: str, handle: Handler) -> int:
    """Handles what is due now, without RQ. Returns the number of batches."""
    batches = 0
    while (lease := inbox.claim(store, name, BATCH_SIZE)).items:
        work(store, lease, handle)
        batches += 1
    return batches


class Worker:
    def __init__(self, store: Store, name: str, handle: Handler, on_tend: Callable[[], None] = lambda: None) -> None:
        self._store, self._name, self._handle, self._on_tend = store, name, handle, on_tend
        self._process = f"{socket.gethostname()}:{os.getpid()}"
        self._stopping = threading.Event()
        self._sleeper: wakeups.Sleeper | None = None
        self._asleep = False
        self._lease = Lease(name, "", [])
        self._leased_at = 0.0

    def run(self) -> None:
        """Returns after SIGTERM or SIGINT, once the batch in hand is done."""
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, self._stop)
        warm_up()
        wakeups.current_drain.set(self._drain)
        tender = threading.Thread(target=self._tend_forever, daemon=True)
        tender.start()
        log.info("worker started", redis=self._store.address)
        while not self._stopping.is_set():
            # The tending thread reports an outage, once.
            with suppress(UnavailableError, redis.RedisError, StopRequested):
                self._sleep_on_rq()
            self._stopping.wait(RECONNECT_S)
        tender.join(TEND_EVERY_S)
        with suppress(SeraiError):
            self._store.call("ZREM", keys.workers(self._name), self._process)
        log.info("worker stopped")

    def _sleep_on_rq(self) -> None:
        self._sleeper = wakeups.sleeper(self._store, self._name)
        try:
            self._asleep = True
            if not self._stopping.is_set():
                self._sleeper.work(logging_level="CRITICAL")
        finally:
            self._asleep = False

    def _stop(self, number: int, frame: FrameType | None) -> None:
        self._stopping.set()
        if self._sleeper:
            self._sleeper.stop_after_this_job()
        if self._asleep:
            self._asleep = False
            raise StopRequested

    def _drain(self) -> None:
        self._asleep = False
        try:
            with suppress(UnavailableError):
                self._take_batches()
        finally:
            self._asleep = not self._stopping.is_set()

    def _take_batches(self) -> None:
        inbox.give_back(self._store, self._lease)  # What an outage interrupted.
        woken = busy = time.monotonic()
        wait_s = 0.0
        while not self._stopping.is_set():
            lease = inbox.claim(self._store, self._name, BATCH_SIZE, wait_s)
            if lease.items:
                self._lease, self._leased_at = lease, time.monotonic()
                work(self._store, lease, self._handle)
                busy = time.monotonic()
            if time.monotonic() > min(busy + LINGER_S, woken + LONGEST_WAKE_S):
                return
            wait_s = min(0.5, 0.5 if lease.next_due_s is None else lease.next_due_s)

    def _tend_forever(self) -> None:
        trouble = ""
        while not self._stopping.is_set():
            try:
                self._tend()
            except SeraiError as error:
                if not trouble:
                    log.warning("waiting for Redis", reason=str(error))
                trouble = str(error)
            else:
                if trouble:
                    log.info("Redis is back")
                trouble = ""
            self._stopping.wait(TEND_EVERY_S)

    def _tend(self) -> None:
        lease = self._lease
        working = not self._asleep and time.monotonic() - self._leased_at < LONGEST_BATCH_S
        held = list(lease.open) if working else []
        self._on_tend()
        if self._store.script("tend", self._name, self._process, inbox.LEASE_MS, lease.token, *held):
            wakeups.wake(self._store, self._name)
