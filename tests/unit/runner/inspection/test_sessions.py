"""The runner's side of a command: repeated requests, leases, and whose session it is."""

import threading

import pytest

from serai.model.problem import NotFoundError, PermissionDeniedError, SeraiError
from serai.model.task_session import SessionInput, SessionOrder, SessionOutput
from serai_workers.runner.inspection.sessions import Session, Sessions


class Echo:
    """A command that takes three bytes at a time, and prints what it has taken."""

    def __init__(self):
        self.taken, self.unread, self.input_closed = b"", b"", False
        self.killed, self.closed = threading.Event(), threading.Event()
        self.kill, self.close = self.killed.set, self.closed.set

    def read(self, timeout_s):
        data, self.unread = self.unread, b""
        return SessionOutput(stdout=data, exit_code=0 if self.input_closed and not data else None)

    def write(self, data, timeout_s):
        self.taken += data[:3]
        self.unread += data[:3]
        return len(data[:3])

    def close_input(self):
        self.input_closed = True


def test_a_repeated_request_neither_doubles_input_nor_loses_output():
    session, given = Session("a", command := Echo(), on_node=False), SessionInput(data=b"hello", close=True)
    assert (session.write(given, 0), command.input_closed) == (3, False)
    assert session.read(0, 0) == session.read(0, 0) == SessionOutput(stdout=b"hel")
    assert [session.write(given, 0) for _ in range(2)] == [None, None] and command.taken == b"hello"
    assert [session.read(1, 0).stdout, session.read(2, 0).exit_code, session.read(2, 0).exit_code] == [b"lo", 0, 0]
    with pytest.raises(SeraiError, match="out of order"):
        session.read(0, 0)


def test_input_with_a_gap_is_refused():
    with pytest.raises(SeraiError, match="input is missing"):
        Session("a", Echo(), on_node=False).write(SessionInput(offset=1, data=b"x"), 0)


def test_a_session_is_found_only_with_its_allocation_and_the_right_that_it_needed():
    sessions, order = Sessions(), SessionOrder(kind="read", id="s", on_node=True)
    sessions.start("s", lambda: Session("a", Echo(), on_node=True), lambda: True)
    with pytest.raises(NotFoundError):
        sessions.find("b", order)
    with pytest.raises(PermissionDeniedError, match="alloc-node-exec"):
        sessions.find("a", order.changed(on_node=False))
    sessions.find("a", order).ending.set()


def test_a_command_is_ended_once_nobody_asks_about_it():
    sessions, command = Sessions(lease_s=0), Echo()
    sessions.start("s", lambda: Session("a", command, on_node=False), lambda: True)
    assert command.closed.wait(60) and command.killed.is_set()
    with pytest.raises(NotFoundError, match="no word from you"):
        sessions.find("a", SessionOrder(kind="read", id="s"))


def test_a_command_is_killed_when_its_task_has_ended_and_its_output_can_still_be_read():
    sessions, command = Sessions(lease_s=600), Echo()
    sessions.start("s", lambda: Session("a", command, on_node=False), lambda: False)
    assert command.killed.wait(60) and not command.closed.is_set()
    sessions.find("a", SessionOrder(kind="end", id="s")).ending.set()
