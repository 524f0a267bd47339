"""Background threads that cannot die unnoticed."""

import queue
import threading
from collections.abc import Callable
from functools import partial

import structlog

from serai.retry import CRASH, retry

IDLE_S = 1.0

log = structlog.get_logger()

_idle: list[queue.SimpleQueue[Callable[[], object]]] = []
"""An inbox for each thread that waits for more work. Whoever takes one off the list owns it."""
_taking = threading.Lock()


def keep_running(name: str, loop: Callable[[], object]) -> threading.Thread:
    """Runs `loop` in a daemon thread until it returns. If it raises, that is logged and it is called again."""
    return _start(name, partial(until_it_returns, name, loop))


def until_it_returns(name: str, loop: Callable[[], object]) -> None:
    def report(error: Exception) -> None:
        log.error("a background thread failed, and is started again", thread=name, exc_info=error)

    retry(loop, CRASH, Exception, failed=report)


def run_once(name: str, work: Callable[[], object]) -> threading.Thread:
    """Runs `work`, which must not be repeated, in a daemon thread. If it raises, that is logged."""
    return _start(name, partial(_log_failure, name, work))


def run_reusing(name: str, work: Callable[[], object]) -> None:
    """As `run_once`, on a thread that has just finished other work if there is one. A new one costs far more."""
    with _taking:
        inbox = _idle.pop() if _idle else None
    if inbox is None:
        inbox = queue.SimpleQueue()
        _start(name, partial(_serve, inbox))
    inbox.put(partial(_log_failure, name, work))


def _serve(inbox: queue.SimpleQueue[Callable[[], object]]) -> None:
    while True:
        try:
            inbox.get(timeout=IDLE_S)()
        except queue.Empty:
            with _taking:
                if inbox in _idle:
                    _idle.remove(inbox)
                    return
        else:
            with _taking:
                _idle.append(inbox)


def _log_failure(name: str, work: Callable[[], object]) -> None:
    threading.current_thread().name = name
    try:
        work()
    except Exception:
        log.exception("a background thread failed", thread=name)


def _start(name: str, target: Callable[[], object]) -> threading.Thread:
    thread = threading.Thread(target=target, name=name, daemon=True)
    thread.start()
    return thread
