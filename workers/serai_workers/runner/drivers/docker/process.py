"""A container that has started: following it to its end, and signalling it."""

import signal
import time
from collections.abc import Callable, Mapping
from contextlib import closing, suppress
from datetime import datetime
from typing import Any

from docker.errors import APIError, NotFound

from serai.host.docker import FAILURES, DockerError
from serai.retry import retry
from serai_workers.runner.drivers.docker.container import IPV6_LABEL
from serai_workers.runner.drivers.docker.engine import RECONNECT, Engine, container_name
from serai_workers.runner.drivers.protocol import Exit, Run
from serai_workers.runner.metering import readings
from serai_workers.runner.supervisor.handle import Supervisor
from serai_workers.runner.task.process import signal_named

EVENTS_TIMEOUT_S = 30
LAST_OUTPUT_S = 2
_UNSTARTED = ("created", "configured", "initialized")
_NOT_RUNNING = ("exited", "stopped", "dead", *_UNSTARTED)
# The engines' numbers, which are glibc's whatever the runner's own C library is.
_REAL_TIME = {"SIGRTMIN": 34, "SIGRTMAX": 64}


def never_ran(state: Mapping[str, Any]) -> bool:
    return state["Status"] in _UNSTARTED and not _time(state, "FinishedAt")


def _time(state: Mapping[str, Any], name: str) -> float:
    """A time in a container's state, or 0 if that has not happened yet."""
    return max(0, datetime.fromisoformat(state[name]).timestamp())


def signal_number(text: str) -> int:
    """For a STOPSIGNAL such as `3`, `quit`, `SIGQUIT` or `SIGRTMIN+3`. 0 for any other text."""
    if text.isdecimal():
        return int(text)
    name = f"SIG{text.upper().removeprefix('SIG')}"
    with suppress(KeyError, ValueError):
        return _REAL_TIME[name[:8]] + int(name[8:] or 0)
    return signal_named(name) or 0


class Container:
    in_container = True

    def __init__(self, engine: Engine, run: Run, details: Mapping[str, Any], copy_output: Callable[[], None]) -> None:
        self._engine, self._run, self._name, self._copy_output = engine, run, container_name(run), copy_output
        networks = (details["NetworkSettings"].get("Networks") or {}).values()
        family = "GlobalIPv6Address" if IPV6_LABEL in (details["Config"].get("Labels") or ()) else "IPAddress"
        self.address: str = next((network[family] for network in networks if network.get(family)), "")
        self.started_at = _time(details["State"], "StartedAt") or time.time()
        self.stop_signal = signal_number(str(details["Config"].get("StopSignal") or ""))
        self._engine_was_away = False
        self._cgroups = readings.container_cgroups(details["State"].get("Pid") or 0, details.get("Id") or "")
        self.asks_engine = not self._cgroups

    def wait(self) -> Exit:
        """Returns once the engine says that it has ended. An engine that restarts may keep its containers running."""
        return retry(self._wait, RECONNECT, FAILURES, failed=self._note_failure)

    def _note_failure(self, error: Exception) -> None:
        self._engine_was_away |= not isinstance(error, APIError)

    def _wait(self) -> Exit:
        api = self._engine.api
        try:
            while (state := api.inspect_container(self._name)["State"])["Status"] not in _NOT_RUNNING:
                self._engine_was_away = False
                with suppress(*FAILURES, DockerError):
                    self._copy_output()
                api.wait(self._name)
            return self._exit(state)
        except NotFound:
            return Exit(time.time(), reason="its container was removed")

    def _exit(self, state: Mapping[str, Any]) -> Exit:
        supervisor, deadline = Supervisor(self._run.state_dir), time.monotonic() + LAST_OUTPUT_S
        while supervisor.alive() and time.monotonic() < deadline:
            time.sleep(0.01)
        ended_at, code = _time(state, "FinishedAt") or time.time(), state["ExitCode"]
        if state["Status"] in _UNSTARTED:
            return self._logged_exit(ended_at)
        if code and state["OOMKilled"]:
            return Exit(ended_at, code, out_of_memory=True)
        # Docker would have said if memory was the cause. Podman does not always know.
        killed = code == 128 + signal.SIGKILL and not self._engine.is_podman
        reason = f"while {self._engine.endpoint.name} was stopping or away" if self._engine_was_away else ""
        return Exit(ended_at, code, signal=signal.SIGKILL if killed else 0, reason=reason)

    def _logged_exit(self, ended_at: float) -> Exit:
        """Reads the exit code from the events, since Podman resets a container attached to just after its end."""
        wanted: dict[str, Any] = {"container": self._name}
        # Podman stops reading its log when the clock reaches `until`, even if earlier events are still unread.
        since, until = int(ended_at) - 1, int(time.time()) + EVENTS_TIMEOUT_S
        with closing(self._engine.api.events(since, until, wanted, decode=True)) as events:
            for event in events:
                if event["Action"] == "die":
                    return Exit(ended_at, int(event["Actor"]["Attributes"]["exitCode"]))
        return Exit(ended_at, reason="the engine has forgotten how its container ended")

    def measure(self) -> readings.Reading | None:
        if not self.asks_engine:
            return readings.of_cgroups(self._cgroups)
        try:
            return readings.of_engine(self._engine.api.stats(self._name, stream=False, one_shot=True))
        except (*FAILURES, DockerError):
            return None

    def signal(self, number: int) -> None:
        with suppress(*FAILURES):
            self._engine.api.kill(self._name, number)
