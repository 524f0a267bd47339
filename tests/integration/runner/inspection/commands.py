"""What an operator's command does under every driver and over every route."""

import hashlib
import os
import random
from pathlib import Path

import psutil

from tests.support.programs import wait_for


class Sleepers:
    """A shell command that leaves three processes: a child, one without its environment, and a daemon."""

    def __init__(self):
        self.seconds = str(random.SystemRandom().randrange(10**6, 10**7))
        sleep = f"sleep {self.seconds}"
        self.script = f"trap '' HUP; {sleep} & env -i /bin/{sleep} & (setsid {sleep} &); echo ready; wait"

    def running(self):
        listed = psutil.process_iter(["cmdline"])
        return [each for each in listed if (each.info["cmdline"] or [])[1:] == [self.seconds]]

    def await_start(self):
        return wait_for("three processes", lambda: len(found := self.running()) == 3 and found)

    def await_end(self):
        wait_for("the end of the command's processes", lambda: not self.running())


def run(client, allocation, script, data=b"", **options):
    with client.execute(allocation.id, ["sh", "-c", script], **options) as session:
        stdout, stderr = session.communicate(data)
        return session.exit_code, stdout.decode(), stderr.decode()


def read_until(session, text):
    seen = b""

    def has_come():
        nonlocal seen
        seen += session.read().stdout
        return text.encode() in seen

    wait_for(f"{text!r} on the terminal", has_come)
    return seen.decode()


def check_streams(client, allocation):
    assert run(client, allocation, "cat; echo err >&2; exit 3", b"out\n") == (3, "out\n", "err\n")
    assert run(client, allocation, "kill -9 $$")[0] == 137
    data = os.urandom(1_500_000)
    with client.execute(allocation.id, ["cat"]) as session:
        assert hashlib.sha256(session.communicate(data)[0]).digest() == hashlib.sha256(data).digest()


def check_terminal(client, allocation):
    with client.execute(allocation.id, ["sh"], terminal=(100, 31)) as session:
        session.write(b"while [ \"$(stty size)\" != '31 100' ]; do sleep 0.1; done; echo on-$(tty)-$((6*7))\n")
        assert "on-/dev/pts/" in read_until(session, "-42")
        session.resize(120, 40)
        session.write(b"while [ \"$(stty size)\" != '40 120' ]; do sleep 0.1; done; echo resized-$((2+2))\n")
        read_until(session, "resized-4")
        session.write(b"sh -c 'echo asleep-$((1+1)); exec sleep 600'\n")
        read_until(session, "asleep-2")
        session.write(b"\x03")
        read_until(session, "^C")
        session.write(b"exit 5\n")
        list(session)
        assert session.exit_code == 5


def check_closing(client, allocation):
    sleepers = Sleepers()
    with client.execute(allocation.id, ["sh", "-c", sleepers.script]):
        sleepers.await_start()
    sleepers.await_end()


def cgroups_of(process):
    return dict(line.split(":", 2)[1:] for line in Path(f"/proc/{process.pid}/cgroup").read_text().splitlines())
