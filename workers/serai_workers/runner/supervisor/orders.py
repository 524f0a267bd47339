"""A supervisor takes one order after another, since forking a new one costs more than a short task does.

An order is a length and a `Spec`, with the descriptors of the lock, the run's folder, the logs' folder and perhaps a
container's output. It is answered with one byte, once the task runs or has failed to start.
An order for an operator's command has a `SessionSpec` instead, and is a supervisor's last: see `session`.
"""

import json
import os
import select
import signal
import socket
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from serai_workers.runner.supervisor import session
from serai_workers.runner.supervisor.spec import SessionSpec, Spec
from serai_workers.runner.supervisor.supervise import supervise

IDLE_S = 1.0
_LENGTH_BYTES = 8
_MOST_DESCRIPTORS = 4
_HIGHEST_DESCRIPTOR = 255


def send(channel: socket.socket, spec: Spec | SessionSpec, descriptors: Sequence[int]) -> None:
    """The runner's side. If it raises, the order is not carried out."""
    text = json.dumps(spec).encode()
    data = len(text).to_bytes(_LENGTH_BYTES) + text
    if rest := data[socket.send_fds(channel, [data], descriptors) :]:
        channel.sendall(rest)


def follow(channel: socket.socket) -> None:
    """Returns when no order comes, or after one that has left this process unfit for another."""
    signals, patience_s = _catch_signals(), None
    own = sorted((2, channel.fileno(), *signals, _HIGHEST_DESCRIPTOR + 1))
    while order := _next(channel, signals[0], patience_s):
        spec, descriptors = order
        if "logs" not in spec:
            session.attend(spec, channel, signals[0], descriptors)
            return
        # The first descriptor is the lock.
        if not supervise(spec, partial(_answer, channel), signals[0], *descriptors[1:]):
            return
        # That frees the lock, as an exit would.
        for below, above in zip(own, own[1:], strict=False):  # noqa: RUF007 - one module less in each supervisor
            if above > below + 1:
                os.closerange(below + 1, above)
        patience_s = IDLE_S


def _next(channel: socket.socket, signals: int, patience_s: float | None) -> tuple[Any, list[int]] | None:
    while channel.fileno() not in (ready := select.select([channel.fileno(), signals], [], [], patience_s)[0]):
        if not ready or set(os.read(signals, 4096)) != {signal.SIGCHLD}:
            # From here on the runner's sending fails, so an order is either read below or given to another.
            channel.shutdown(socket.SHUT_RD)
    head, descriptors, _, _ = socket.recv_fds(channel, _LENGTH_BYTES, _MOST_DESCRIPTORS)
    for descriptor in descriptors:
        os.set_inheritable(descriptor, False)
    length, text = int.from_bytes(head), b""
    while len(text) < length and (piece := channel.recv(length - len(text))):
        text += piece
    return (json.loads(text), descriptors) if length and len(text) == length else None


def _answer(channel: socket.socket) -> None:
    with suppress(OSError):  # The runner may have died, and the task goes on.
        channel.send(b"!")


def _catch_signals() -> tuple[int, int]:
    """Returns both ends of a pipe that gets a byte for each signal."""
    signal.signal(signal.SIGQUIT, signal.SIG_DFL)  # An ignored signal would stay ignored in the task.
    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    signal.set_wakeup_fd(writer)
    for number in (signal.SIGCHLD, signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda *_: None)
    return reader, writer
