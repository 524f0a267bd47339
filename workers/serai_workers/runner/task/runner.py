"""One task, from its first start to its last exit."""

import random
import signal
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, Protocol, TypeVar, get_args

import structlog

from serai import threads
from serai.model.allocation import TaskEvent, TaskState
from serai.model.drivers.kinds import is_container
from serai.model.job import Task
from serai.model.job_meta import time_limit_s
from serai.model.problem import SeraiError, UnavailableError
from serai.model.task_session import TerminalSize
from serai.retry import LOCAL_DAEMON, retry
from serai_workers.runner.drivers.protocol import Command, Driver, Exit, OpensCommands, Process, Run, TaskConfig
from serai_workers.runner.errors import PERMANENT, CancelledError
from serai_workers.runner.extensions import AllocationContext, TaskLaunch
from serai_workers.runner.inputs.identities import wanted
from serai_workers.runner.inputs.record import load_inputs
from serai_workers.runner.inputs.task_inputs import TaskInputs
from serai_workers.runner.machine import Machine
from serai_workers.runner.metering.sampler import after_run
from serai_workers.runner.state import local_state
from serai_workers.runner.state.folders import Folders
from serai_workers.runner.state.local_state import Intent, TaskRecord
from serai_workers.runner.task import messages, recorder, restarts
from serai_workers.runner.task.change_modes import ChangeModes
from serai_workers.runner.task.prepare import NOTHING_GIVEN, Preparation, refuse_unsupported
from serai_workers.runner.task.process import Running
from serai_workers.runner.task.supply import Supply

MAX_EVENTS = 20
SAVE_AGAIN_S = 5.0
LATE_TAKE_OVER_S = 0.25
"""A run that is taken over after its time limit may have ended in time, and gets this long to show that."""
T = TypeVar("T")
_STRENGTH = get_args(Intent)
_RECORD_FIELDS = TaskRecord.model_fields.keys() - {"state"}

log = structlog.get_logger()


class Group(Protocol):
    """What a task needs of its allocation."""

    folders: Folders

    @property
    def context(self) -> AllocationContext: ...

    def make_ready(self) -> None:
        """Set up the network and the group's services, if they are not yet."""

    def offer_services(self, task: str) -> None: ...

    def withdraw_services(self, task: str) -> None: ...

    def wake(self) -> None: ...


class TaskRunner:
    """Starts, watches and restarts one task on a thread of its own. `record` is saved for the next runner."""

    def __init__(self, name: str, group: Group, machine: Machine, reported: TaskState | None = None) -> None:
        self.name, self._group, self._machine = name, group, machine
        self._path = group.folders.state_dir / f"task.{name}.json"
        self.record = recorder.recover(self._path, self.task, reported)
        self._maybe_signalled = bool(self.record.intent)
        """Whether an earlier runner had begun to end the run that this one takes over."""
        self._task_config: TaskConfig | None = None
        self._taken_over: Preparation | None = None
        """That of a run which an earlier runner started, once a command has been run in it."""
        self._supply: Supply | None = None
        self._process: Process | None = None
        self._past_secrets: set[str] = set()
        self._saved = True
        self._may_start = False
        self.begun = False
        self.busy = False
        self._lock = threading.RLock()
        self._woken = threading.Event()
        self._cancelled = threading.Event()
        allocation = group.context.allocation
        self._log = log.bind(job=allocation.job_id, allocation=allocation.id, task=name)

    @property
    def task(self) -> Task:
        return next(task for task in self._group.context.group.tasks if task.name == self.name)

    def begin(self) -> None:
        """Starts its thread, which takes over a run that is there, and makes a new one only after `allow_start`."""
        with self._lock:
            if not self.begun:
                self.begun = self.busy = True
                try:
                    threads.run_reusing(f"task {self.name}", self._live)
                except RuntimeError:
                    self.begun = self.busy = False
                    raise

    def allow_start(self) -> None:
        if not self._may_start:
            self._may_start = True
            self._woken.set()
        self.begin()

    def forbid_start(self) -> None:
        """Allows no new run. One that has begun goes on."""
        with self._lock:
            self._may_start = False
        self._woken.set()

    def skip_delay(self) -> None:
        if self.record.start_at > time.time():
            self._change(start_at=0)

    def reset(self) -> None:
        """Makes a task that is not running wait for its turn again, even if it has ended."""
        with self._lock:
            state = self.record.state
            if state.state == "dead":
                self.begun = False
                again = {"state": "pending", "restarts": state.restarts + 1, "finished_at": None}
                self.event("Restarting", "Restarting with all of the group's tasks", started_at=None, **again)
            else:
                self._change(started_at=None)

    @property
    def from_inputs(self) -> dict[str, str]:
        """What its `secret` blocks and templates let a `${...}` in its services read."""
        if not (self.task.templates or self.task.secrets):
            return {}
        record = self._supply.inputs.record if self._supply else load_inputs(self._group.folders.private(self.name))
        return record.secrets | record.variables

    def secret_values(self) -> set[str]:
        """The secrets that its runs are known to have had."""
        if not (self.task.templates or self.task.secrets):
            return self._past_secrets
        return self._past_secrets | load_inputs(self._group.folders.private(self.name)).secret_values()

    def fail(self, kind: str, message: str) -> None:
        """Stops the task for good, as failed."""
        self.event(kind, message, failed=True)
        self.end("stop", "The task has failed")

    def end(self, intent: Intent, reason: str) -> None:
        """Requests that the task stop, be suspended or restart, and returns at once."""
        with self._lock:
            if self.record.state.state == "dead":
                return
            # An intent that is already on record may be an earlier runner's, which nothing is carrying out yet.
            if _STRENGTH.index(intent) > _STRENGTH.index(self.record.intent):
                self.event("Killing" if intent in ("stop", "suspend") else "Restart Signaled", reason, intent=intent)
            if intent in ("stop", "suspend"):
                self._cancelled.set()
            if intent == "stop" and not self.busy:
                self.begun = False  # The thread of a suspended task has returned, and only a thread marks it dead.
        self._woken.set()
        self.begin()

    def event(self, kind: str, message: str, **changes: Any) -> None:
        """Records an event in one step with changes to the record, or to the state within it."""
        if supply := self._supply:
            message = messages.without(supply.inputs.secret_values(), message)
        event = TaskEvent(time=changes.get("started_at") or time.time(), type=kind, message=message[:1000])
        with self._lock:
            self._change(events=(*self.record.state.events, event)[-MAX_EVENTS:], **changes)
        self._log.info(kind.lower(), detail=message)

    def _change(self, **changes: Any) -> None:
        with self._lock:
            own = {name: changes.pop(name) for name in _RECORD_FIELDS & changes.keys()}
            self.record = self.record.changed(state=self.record.state.changed(**changes), **own)
            self._saved = local_state.try_to_save(self._path, self.record)
        self._group.wake()

    def _live(self) -> None:
        try:
            if self.record.driver and not self.record.exited and (process := self._attach()):
                self._watch(process, signalled=self._maybe_signalled)
            self._clear()
            while self.record.state.state != "dead" and self._await_turn():
                if process := self._try_to_start():
                    self._watch(process)
                self._clear()
        except Exception as error:
            if self.record.state.state != "dead":
                self._finish("Runner Failure", f"The runner failed: {error!r}", failed=True)
            self._clear()
            raise
        finally:
            try:
                self._close_inputs()
            finally:
                self.busy = False
                self._group.wake()

    def _open_inputs(self) -> Supply:
        if not self._supply:
            context, folders, wake = self._group.context, self._group.folders, self._woken.set
            inputs = TaskInputs(context, self.task, folders, self._machine, wake, self.event)
            self._supply = Supply(self, inputs, self._woken, self.record.state.needs)
        return self._supply

    def _close_inputs(self) -> None:
        if sockets := self._machine.extensions.task_sockets:
            sockets.close(self._group.context.allocation.id, self.name)
        self._note_secrets()
        supply, self._supply = self._supply, None
        if supply:
            supply.inputs.close()

    def _note_secrets(self) -> None:
        if self._supply and self._supply.inputs.any:
            self._past_secrets |= self._supply.inputs.all_secret_values()

    def _open_socket(self) -> None:
        if sockets := self._machine.extensions.task_sockets:
            sockets.open(self._group.context, self.name)

    def _run(self) -> Run:
        return Run(self._group.context.allocation.id, self.task, self.record.run, self._group.folders)

    def _call_driver(self, aim: str, call: Callable[[Driver], T]) -> T:
        """Calls the driver until it answers. Meanwhile the task may be running, so it is not started or given up."""
        told = False

        def tell_once(error: Exception) -> None:
            nonlocal told
            if not told:
                self.event("Driver", f"Waiting to {aim}: {error}")
            told = True

        return retry(
            lambda: call(self._machine.driver(self.record.driver)), LOCAL_DAEMON, UnavailableError, failed=tell_once
        )

    def _attach(self) -> Process | None:
        process = self._call_driver("find the task again", lambda driver: driver.attach(self._run()))
        if process is None and self.record.state.state == "running":
            self._exited(Exit(time.time(), reason="it vanished while no runner was there"))
        elif process:
            self._process = process
            if self.record.state.state != "running":
                self._started(process)
            try:
                self._group.make_ready()
                self._open_socket()
            except Exception as error:  # Whatever failed, the process is there and must be watched.
                self.event("Setup Failure", messages.sentence(error))
        return process

    def _await_turn(self) -> bool:
        """Waits until the task may start. Returns False if it is not to start after all."""
        while True:
            self._woken.clear()
            with self._lock:
                if self.record.intent == "stop":
                    self._finish("Killed", "The task was stopped while it was not running")
                if self.record.intent in ("stop", "suspend"):
                    return False
                if self.record.intent:
                    self._change(intent="", start_at=0)
            if not self._may_start:
                self._woken.wait()
            elif (left_s := self.record.start_at - time.time()) > 0:
                self._woken.wait(left_s)
            else:
                return True

    def _try_to_start(self) -> Process | None:
        try:
            process = self._start()
        except CancelledError:
            return None
        except (SeraiError, OSError) as error:
            with self._lock:
                self.event(
                    "Driver Failure" if self.record.driver else "Setup Failure", messages.sentence(error), exited=True
                )
                if isinstance(error, PERMANENT):
                    self._finish("Not Restarting", "Another try would end the same way", failed=True)
                elif not self._cancelled.is_set():
                    self._after_failure()
            return None
        self._started(process)
        return process

    def _start(self) -> Process:
        refuse_unsupported(self.task)
        self._group.folders.make(self.name)
        self._group.make_ready()
        supply = self._open_inputs()
        if supply.inputs.any or self.task.resources.secrets_mb:
            self._hold_secrets_in_memory()
        self._open_socket()
        steps = self._preparation()
        driver = steps.launch.task.driver
        # A program that a hook put in the task's place is the node's own choice.
        if driver == self.task.driver:
            self._machine.check_driver_allowed(driver)
        start = self._machine.driver(driver).start
        steps = supply.obtain_credentials(steps, self._given_up)
        if not self.record.fetched:
            steps.fetch_files()
            with self._lock:
                self.record = self.record.changed(fetched=True)
        task_config = self._task_config = supply.write_templates(steps, self._given_up).task_config()
        with self._lock:
            if self._given_up():
                raise CancelledError
            tally = self.record.tally if self.record.tally.since else restarts.FailureCount(since=time.time())
            record = self.record.changed(run=self.record.run + 1, driver=driver, exited=False, tally=tally)
            # A run that is not on disk could be started twice, so a failure to write it fails the start.
            local_state.save(self._path, record)
            self.record = record
        return start(self._run(), task_config)

    def _given_up(self) -> bool:
        return self._cancelled.is_set() or bool(self.record.intent) or not self._may_start

    def mount_secrets_early(self) -> None:
        """Mounts its `secrets/` before any task of the group starts, since an earlier one may write into it."""
        task = self.task
        has_secrets = task.templates or task.secrets or task.vault or wanted(task) or task.resources.secrets_mb
        if has_secrets and not self.record.driver and self.record.state.state != "dead":
            with suppress(SeraiError, OSError):  # Its own start meets the same error, and reports it.
                self._group.folders.make(self.name)
                self._hold_secrets_in_memory()

    def _hold_secrets_in_memory(self) -> None:
        task, resources = self.task, self.task.resources
        size_mb, for_engine = resources.secrets_mb or resources.memory_mb, is_container(task.driver)
        mounted = self._group.folders.hold_secrets_in_memory(self.name, size_mb, for_engine=for_engine)
        # After a reboot, what was fetched into the tmpfs is gone.
        if mounted and any("secrets" in artifact.destination.lower() for artifact in task.artifacts):
            self._change(fetched=False)

    def _preparation(self) -> Preparation:
        machine, context = self._machine, self._group.context
        launch = TaskLaunch(self.task, self._group.folders.task(self.name))
        for hook in machine.extensions.task_hooks:
            launch = hook(context, launch)
        return Preparation(context, launch, machine.host_env, machine.settings, self._cancelled, self.event)

    def execute(self, argv: Sequence[str], timeout_s: float) -> tuple[int, str] | None:
        """Runs a command in the task. Returns its exit code and output, or None while the task is not running."""
        record = self.record
        if record.state.state != "running" or not record.driver:
            return None
        self._machine.check_driver_allowed(record.driver)
        try:
            return self._machine.driver(record.driver).execute(self._run(), self._current_task_config, argv, timeout_s)
        except OSError as error:
            raise SeraiError(f"The command could not be run: {error}") from error

    def is_running(self, run: int) -> bool:
        record = self.record
        return record.run == run and record.state.state == "running" and bool(record.driver)

    def open_command(self, record: TaskRecord, argv: Sequence[str], terminal: TerminalSize | None) -> Command:
        """Starts an operator's command in the run of that record."""
        self._machine.check_driver_allowed(record.driver)
        if not isinstance(driver := self._machine.driver(record.driver), OpensCommands):
            raise SeraiError(f'The driver "{record.driver}" cannot run a command in its tasks.')
        return driver.open_command(replace(self._run(), number=record.run), self._current_task_config, argv, terminal)

    def send_signal(self, number: signal.Signals) -> bool:
        """Passes on an operator's signal. False if the task is not running."""
        if not (process := self._process) or self.record.state.state != "running":
            return False
        self.event("Signaling", f"An operator sent {number.name}")
        process.signal(number)
        return True

    def pid(self) -> int | None:
        record = self.record
        running = record.state.state == "running" and record.driver
        return self._machine.driver(record.driver).pid(self._run()) if running else None

    def _current_task_config(self) -> TaskConfig:
        """The config of the current run, worked out again if an earlier runner started it."""
        if not self._task_config:
            given = self._supply.inputs.given if self._supply else NOTHING_GIVEN
            self._taken_over = self._taken_over or self._preparation()
            return replace(self._taken_over, given=given).task_config()
        return self._task_config

    def _started(self, process: Process) -> None:
        self._note_secrets()
        self._process = process
        found = {"started_at": process.started_at, "address": process.address}
        self.event("Started", "The task started", state="running", exit_code=None, **found)

    def _watch(self, process: Process, *, signalled: bool = False) -> None:
        running = Running(process, self._woken.set)
        modes = ChangeModes(self, process)
        measured = self._machine.sampler.watch(self._group.context, self.task, process)
        earliest_kill_at, late = time.time() + LATE_TAKE_OVER_S, False
        try:
            if not self.record.intent:
                self._group.offer_services(self.name)
            while not (running.outcome.done() or self.record.intent):
                sleep_s = self._open_inputs().follow(self._preparation, modes)
                self._note_secrets()
                if limit_s := self._time_limit_s():
                    left_s = max(earliest_kill_at, process.started_at + limit_s) - time.time()
                    if late := left_s <= 0:
                        self.event("Killing", f"It {messages.past_time_limit(limit_s)}")
                        break
                    sleep_s = min(left_s, threading.TIMEOUT_MAX if sleep_s is None else sleep_s)
                self._woken.wait(sleep_s)
                self._woken.clear()
            modes.ending.set()
            self._group.withdraw_services(self.name)
            overdue = partial(self.event, "Killing", "The task outlasted its kill_timeout, so it gets SIGKILL")
            signalled |= running.stop(self.task, self._machine.driver(self.record.driver).kill_signal, overdue)
        finally:
            # After a fault of the runner's own the task counts as dead, so it must not run on.
            running.kill()
            ending = self._machine.sampler.release(measured, running.outcome.result())
        self._exited(ending, signalled=signalled, late=late)

    def _time_limit_s(self) -> float | None:
        context = self._group.context
        return time_limit_s(context.job, context.group, self.task)

    def _exited(self, ending: Exit, *, signalled: bool = False, late: bool = False) -> None:
        """Records the exit and what follows from it in one write, or a crash between them could rerun the task."""
        with self._lock:
            limit_s, started_at = self._time_limit_s(), self.record.state.started_at
            # It may have passed its limit while no runner was there, or an earlier runner may have signalled it.
            late |= bool(limit_s and started_at and ending.code is not None and ending.time >= started_at + limit_s)
            # A task that ended by itself has done its work, and the next runner must not do it again.
            done = ending.code == 0 and not late and restarts.is_meant_to_finish(self._group.context.job, self.task)
            intent = "" if done and self.record.intent == "suspend" and not signalled else self.record.intent
            ended_at = max(ending.time, self.record.state.started_at or 0)
            message = messages.exit_message(ending, self.task, asked=bool(intent) or late)
            if late and limit_s:
                message += f", after it {messages.past_time_limit(limit_s)}"
            event = TaskEvent(time=ended_at, type="Terminated", message=message, exit_code=ending.code)
            self._log.info("terminated", detail=message)
            state = after_run(self.record.state, ending)
            state = state.changed(state="pending", events=(*state.events, event), exit_code=ending.code)
            self.record = self.record.changed(state=state, exited=True)
            if intent == "stop":
                self._finish("Killed", "The task was stopped")
            elif intent == "suspend":
                self._change()
            elif intent == "restart":
                self.event("Restarting", "Restarting as asked", intent="", restarts=state.restarts + 1)
            elif done and not intent:
                self._change(state="dead", finished_at=ended_at, needs=(), events=state.events[-MAX_EVENTS:])
            else:
                self._after_failure()

    def _after_failure(self) -> None:
        now = time.time()
        tally, delay_s, reason = restarts.after_failure(self.task.restart, self.record.tally, now, random.random())
        if delay_s is None:
            self._finish("Not Restarting", f"The task failed, and {reason}", failed=True)
        else:
            message, count = f"Restarting in {delay_s:.1f}s: {reason}", self.record.state.restarts + 1
            self.event("Restarting", message, tally=tally, start_at=now + delay_s, restarts=count, intent="")

    def _finish(self, kind: str, message: str, *, failed: bool = False) -> None:
        state = self.record.state
        now = max(time.time(), state.started_at or 0)
        self.event(kind, message, state="dead", failed=failed or state.failed, finished_at=now, needs=())

    def _clear(self) -> None:
        if not self.record.driver:
            return
        if self._saved:
            try:
                self._call_driver("clear the last run away", lambda driver: driver.remove(self._run()))
            except (SeraiError, OSError) as error:
                self._log.warning("could not clear a run away", reason=str(error))
        else:
            threads.run_once(
                "clear", partial(self._clear_once_saved, self._machine.driver(self.record.driver), self._run())
            )
        with self._lock:
            # A suspension that an earlier runner began ends with that run.
            resumed = self.record.intent == "suspend" and not self._cancelled.is_set()
            self._change(driver="", intent="" if resumed else self.record.intent)

    def _clear_once_saved(self, driver: Driver, run: Run) -> None:
        """Removes the run once the task's record is saved. Until then, only the run tells how the task ended."""
        while not self._saved and self._path.exists():
            time.sleep(SAVE_AGAIN_S)
            self._change()
        driver.remove(run)
