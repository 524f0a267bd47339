"""One allocation on this machine, from its arrival until nothing of it is left running."""

import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import structlog

from serai import threads
from serai.model.allocation import Allocation, AllocationState, TaskState
from serai.model.job import SECOND, TaskGroup
from serai.model.problem import SeraiError
from serai_workers.runner.allocation import failing_checks, group_restart, health, lifecycle
from serai_workers.runner.allocation.health import GROUP
from serai_workers.runner.allocation.predecessors import Lineage
from serai_workers.runner.errors import RefusedError
from serai_workers.runner.extensions import AllocationContext, GroupNetwork
from serai_workers.runner.machine import Machine
from serai_workers.runner.services.registrar import Offer, ServiceRegistrar
from serai_workers.runner.state import last_lines, local_state
from serai_workers.runner.state.folders import Folders
from serai_workers.runner.state.local_state import (
    ASSIGNMENT,
    PROGRESS,
    AssignmentRecord,
    GroupRestart,
    ProgressRecord,
)
from serai_workers.runner.state.state_files import NO_ROOM
from serai_workers.runner.task.messages import sentence, without
from serai_workers.runner.task.runner import TaskRunner

POLL_S = 0.1
SLOW_POLL_S = 0.5
REMOVAL_ATTEMPTS = 3
MOST_FAILED_STEPS = 10
POSTSTOP_WAIT_S = 60.0
"""How long the poststop tasks of an allocation that was told to stop wait for keys and secrets."""
QUIET_S = 0.25
"""For this long a batch task's progress is not reported, so that a short one takes one report: that of its end."""

log = structlog.get_logger()

WaitReason = Callable[[Allocation, TaskGroup, float, Lineage], str]
"""Takes an allocation and when it began to wait. Returns what must end before it starts, or the empty text."""


class AllocationRunner:
    """Runs one allocation on a thread of its own: starts and stops its tasks in order, and reports its state."""

    def __init__(self, assignment: AssignmentRecord, machine: Machine, wait_reason: WaitReason) -> None:
        self._machine, self._wait_reason = machine, wait_reason
        self.id = assignment.allocation.id
        self.folders = Folders.of(machine.data_dir, self.id)
        self._network: GroupNetwork | None = None
        self._assign(assignment)
        self._with_network = self._context, self._context
        """The last context that was asked for, without the network and with it."""
        self._progress = local_state.load(self.folders.state_dir / PROGRESS, ProgressRecord) or ProgressRecord()
        self._woken = threading.Event()
        self._setting_up, self._recording = threading.Lock(), threading.RLock()
        self._ready = self._updated = self._suspending = self._ending = self._set_up_failed = False
        self._withdrawn_at: float | None = None
        """When the group's services were withdrawn, for a stop or a restart."""
        self._poststop_deadline: float | None = None
        self._service_trouble = ""
        self._health: health.HealthWatch | None = None
        self._restarts = health.RestartWatch()
        self._failing = failing_checks.FailingChecks(self.state.failing_checks, self._without_secrets)
        self._log = log.bind(job=assignment.allocation.job_id, allocation=self.id)
        group, reported = self.context.group, self.state.tasks
        self.tasks = {task.name: TaskRunner(task.name, self, machine, reported.get(task.name)) for task in group.tasks}
        has_run = any(task.record.run for task in self.tasks.values())
        self._lineage = None if has_run else Lineage(assignment.allocation, group, machine.data_dir)
        """None once its predecessors' data has been taken over."""
        self._waiting_since, self._waiting_for = None if has_run else time.monotonic(), ""
        quiet = assignment.job.is_batch and len(self.tasks) == 1 and not has_run
        self._quiet_until = time.monotonic() + QUIET_S if quiet else 0
        """A group of several tasks is never quiet: its progress stands in for the lost record of one that has ended."""
        # Running tasks keep their services. Otherwise the first to be taken over would deregister those of the rest.
        running = [task for task in self.tasks.values() if task.record.state.state == "running"]
        offered = {task.name: _offer(task) for task in running if not task.record.intent}
        self._services = ServiceRegistrar(machine.extensions.providers, offered)
        self.done = threading.Event()

    def _assign(self, assignment: AssignmentRecord) -> None:
        allocation, job = assignment.allocation, assignment.job
        if not (group := job.group(allocation.group)):
            raise RefusedError(f'version {allocation.job_version} of the job has no group "{allocation.group}"')
        self.assignment = assignment
        self._context = AllocationContext(
            allocation, job, group, assignment.node, self.folders.root, self.event, execute=self._execute
        )

    @property
    def context(self) -> AllocationContext:
        base, network = self._context, self._network
        if network is None:
            return base
        if (known := self._with_network)[0] is not base or known[1].network is not network:
            known = self._with_network = base, replace(base, network=network)
        return known[1]

    @property
    def state(self) -> AllocationState:
        return self._progress.state

    @property
    def stopping(self) -> bool:
        return self.assignment.allocation.desired_status != "run" or self._ending

    @property
    def needs(self) -> frozenset[str]:
        """The IDs of the allocations whose folders must be kept, since it may yet take over their data."""
        lineage = self._lineage
        return lineage.needs() if lineage and not self.state.finished else frozenset()

    def begin(self) -> None:
        name = f"allocation {self.id[:8]}"
        threads.run_reusing(name, partial(threads.until_it_returns, name, self._run))

    def update(self, assignment: AssignmentRecord) -> None:
        """Applies a newer record of this allocation: an in-place update, a promotion or a stop."""
        self._assign(assignment)
        local_state.try_to_save(self.folders.state_dir / ASSIGNMENT, assignment)
        self._updated = True
        self.wake()

    def restart(self, restart: GroupRestart) -> None:
        """Requests a restart of the whole group in place, and returns at once."""
        with self._recording:
            earlier = self._progress.restart
            self._record(restart=earlier if earlier and earlier.all_tasks else restart)
        self.wake()

    def suspend(self) -> None:
        self._suspending = True
        self.wake()

    def wake(self) -> None:
        self._woken.set()

    def event(self, kind: str, message: str) -> None:
        for task in self.tasks.values():
            if task.record.state.state != "dead":
                task.event(kind, message)

    def _execute(self, task: str, argv: Sequence[str], timeout_s: float) -> tuple[int, str] | None:
        if task not in self.tasks:
            raise RefusedError(f'The group has no task "{task}"')
        return self.tasks[task].execute(argv, timeout_s)

    def make_ready(self) -> None:
        with self._setting_up:
            if self._ready:
                return
            try:
                self._set_up()
            except Exception:
                self._set_up_failed = True
                raise
            self._ready, self._set_up_failed = True, False

    def _set_up(self) -> None:
        self._inherit()
        for task in self.tasks.values():
            task.mount_secrets_early()
        networks = self._machine.extensions.networks
        context = replace(self._context, taken_over=any(task.record.driver for task in self.tasks.values()))
        self._network = self._network or (networks.set_up(context) if networks else GroupNetwork())
        if not (self.stopping or self._suspending or self._progress.restart):
            self._services.offer(self.context, GROUP)

    def _inherit(self) -> None:
        """Takes over a sticky disk's data. On a full disk the start fails, and the data stays for another try."""
        if self._lineage and self._lineage.incoming and (outcome := self._lineage.incoming.event):
            self._lineage.incoming.event = None
            self.event(*outcome)
        for source in self._lineage.sources() if self._lineage else ():
            for error in self.folders.inherit(source, list(self.tasks)):
                if error.errno in NO_ROOM:
                    raise error
                self.event("Setup Failure", f"Some of the previous allocation's data was not kept: {sentence(error)}")
        self._lineage = None

    def offer_services(self, task: str) -> None:
        self._with_services(lambda: self._services.offer(self.context, task, _offer(self.tasks[task])))

    def withdraw_services(self, task: str) -> None:
        self._with_services(lambda: self._services.withdraw(self.context, task))

    def _with_services(self, change: Callable[[], None]) -> None:
        """Calls `change`. A failure becomes an event and stops no task, since the registrar tries again."""
        try:
            change()
        except SeraiError as error:
            if str(error) != self._service_trouble:
                self.event("Service Failure", sentence(error))
        self._service_trouble = self._services.trouble
        self.wake()

    def _change_services(self, change: Callable[[], None]) -> None:
        """As `_with_services`, but logs any other error too, so that the allocation's own thread goes on."""
        try:
            self._with_services(change)
        except Exception:
            self._log.exception("could not change the services")

    def _states(self) -> dict[str, TaskState]:
        return {name: task.record.state for name, task in self.tasks.items()}

    def _run(self) -> None:
        self._record()  # Once the record exists, it can be changed on a full disk.
        failures = 0
        while not self.done.is_set() and failures < MOST_FAILED_STEPS:
            self._woken.clear()
            try:
                if time.monotonic() >= self._quiet_until:
                    self._quiet_until = 0
                sleep_s = self._step()
                if self._quiet_until:
                    left_s = max(0, self._quiet_until - time.monotonic())
                    sleep_s = left_s if sleep_s is None else min(sleep_s, left_s)
                self._woken.wait(sleep_s)
                failures = 0
            except Exception as error:
                self._log.exception("a step of the allocation failed")
                if (failures := failures + 1) == MOST_FAILED_STEPS:
                    self._abandon(f"The runner failed: {error!r}")
                else:
                    time.sleep(SLOW_POLL_S)

    def _abandon(self, reason: str) -> None:
        """Fails the allocation after repeated errors of the runner's own, so that it is replaced."""
        self._ending = True
        for task in self.tasks.values():
            if task.record.state.state != "dead":
                task.fail("Runner Failure", reason)
        while any(task.busy for task in self.tasks.values()):
            time.sleep(POLL_S)
        self._finish()

    def _step(self) -> float | None:
        """Moves the allocation one step on. Returns how long to sleep if nothing happens, or None until woken."""
        for runner in self.tasks.values():
            if runner.record.driver:
                runner.begin()
        now, group, states = time.time(), self.context.group, self._states()
        allocation = self.assignment.allocation
        told = allocation.desired_status != "run" and (allocation.desired_description or "The allocation was stopped")
        if reason := told or lifecycle.why_ending(group.tasks, states):
            if not told:
                self._check_health(states, now)
            elif not (self.state.interrupted or lifecycle.why_ending(group.tasks, states)):
                self._record(state=self.state.changed(interrupted=True))
            return self._stop_step(reason)
        if self._suspending:
            return self._suspend_step()
        if self._must_wait():
            self._publish()
            return POLL_S
        if restart := self._progress.restart:
            self._restart_step(restart)
        else:
            for task in lifecycle.to_start(group.tasks, states):
                self.tasks[task.name].allow_start()
        if self._updated or self._services.retry_due:
            self._updated = False
            self._change_services(lambda: self._services.refresh(self.context))
        undecided = self._check_health(states, now)
        watched = any(check.check_restart for service in group.all_services() for check in service.checks)
        if watched and not restart:
            for name, why in self._restarts.due(list(self._services.observe(self.id)), states, now):
                if name == GROUP:
                    self.restart(GroupRestart(intent="unhealthy", reason=why))
                else:
                    self.tasks[name].end("unhealthy", why)
        look_again_s = self._note_failing_checks(now)
        self._publish()
        return POLL_S if undecided or restart else SLOW_POLL_S if watched or self._services.trouble else look_again_s

    def _note_failing_checks(self, now: float) -> float | None:
        """Records the checks that fail. Returns when to look again, or None if the group has no check."""
        if not (self.state.failing_checks or any(each.checks for each in self.context.group.all_services())):
            return None
        if (failing := self._failing.update(list(self._services.observe(self.id)), now)) != self.state.failing_checks:
            self._record(state=self.state.changed(failing_checks=failing))
        return failing_checks.POLL_S

    def secret_values(self) -> set[str]:
        """Those of all its tasks."""
        return {secret for task in self.tasks.values() for secret in task.secret_values()}

    def _without_secrets(self, text: str) -> str:
        return without(self.secret_values(), text)

    def _must_wait(self) -> bool:
        if self._waiting_since is None or self._lineage is None:
            return False
        context = self.context
        if not (reason := self._wait_reason(context.allocation, context.group, self._waiting_since, self._lineage)):
            self._waiting_since = None
        elif reason != self._waiting_for:
            self._waiting_for = reason
            self.event("Waiting", reason)
        return bool(reason)

    def _restart_step(self, restart: GroupRestart) -> None:
        for task in self.tasks.values():
            task.forbid_start()
        if self._delay_left_s() or not group_restart.stop_tasks(restart, self.tasks.values()):
            return
        with self._setting_up:
            with self._recording:
                # A restart that was requested meanwhile may cover more tasks.
                if self._progress.restart is not restart:
                    return
                self._record(restart=None)
            self._withdrawn_at, self._restarts = None, health.RestartWatch()
            # Before any task starts, since a proxy is set up from its service.
            if self._ready:
                self._change_services(lambda: self._services.offer(self.context, GROUP))
        self.wake()

    def _delay_left_s(self) -> float:
        """Withdraws the group's services, and returns what is left of its `shutdown_delay` for the tasks that run."""
        if self._withdrawn_at is None:
            with self._setting_up:
                self._change_services(lambda: self._services.withdraw(self.context, GROUP))
            self._withdrawn_at = time.monotonic()
        left_s = self._withdrawn_at + self.context.group.shutdown_delay_ns / SECOND - time.monotonic()
        return max(0, left_s) if any(state.state == "running" for state in self._states().values()) else 0

    def _check_health(self, states: dict[str, TaskState], now: float) -> bool:
        """Records the health of the current version once it is decided. Returns whether it is still undecided."""
        context, version = self.context, self.assignment.allocation.job_version
        if context.job.is_batch:
            return False
        policy = health.policy_of(context.allocation, context.job, context.group)
        if self._progress.watched_version != version:
            fresh = self.state.changed(healthy=None, health_version=None, healthy_at=None, description="")
            self._record(state=fresh, watched_version=version)
            self._health = None
        if policy is None or self.state.healthy is not None:
            return False
        self._health = self._health or health.HealthWatch(now)
        checks = list(self._services.observe(self.id)) if policy.health_check == "checks" else []
        obstacle = next(health.obstacles(context.group, states, checks), "")
        if policy.health_check == "checks":
            obstacle = obstacle or self._services.trouble or self._services.missing(context)
        healthy, cause = self._health.verdict(policy, states, obstacle, now)
        if healthy is None:
            return True
        if cause:
            self.event("Alloc Unhealthy", f"Unhealthy: {cause}")
        description = cause and f"Unhealthy: {cause}"
        state = self.state.changed(healthy=healthy, health_version=version, description=description)
        self._record(state=state)
        return False

    def _stop_step(self, reason: str) -> float | None:
        self._ending = True
        if left_s := self._delay_left_s():
            self._publish()
            return left_s
        group, states = self.context.group, self._states()
        for task in lifecycle.to_stop(group.tasks, states):
            self.tasks[task.name].end("stop", reason)
        last = [self.tasks[task.name] for task in group.tasks if lifecycle.hook(task) == "poststop"]
        left_s = 0
        if all(task.record.state.state == "dead" and not task.busy for task in self.tasks.values() if task not in last):
            for runner in last:
                if not self._should_run_poststop():
                    runner.end("stop", "No task ran, so there is nothing to clean up after")
                elif self._suspending:
                    runner.end("stop", "The runner is stopping")
                runner.allow_start()
            left_s = self._limit_wait(last)
        if all(task.record.state.state == "dead" and not task.busy for task in self.tasks.values()):
            self._finish()
            return 0
        self._publish()
        return left_s or None

    def _limit_wait(self, poststop: Sequence[TaskRunner]) -> float:
        """Fails the poststop tasks whose time to wait for their inputs is up. Returns what is left of that time."""
        if self.assignment.allocation.desired_status == "run":
            return 0
        self._poststop_deadline = self._poststop_deadline or time.monotonic() + POSTSTOP_WAIT_S
        left_s = max(0, self._poststop_deadline - time.monotonic())
        for task in poststop:
            state = task.record.state
            if not left_s and state.state == "pending" and state.needs and not state.failed:
                task.fail("Template Failure", f"The allocation is stopping, and {state.needs[0]}")
        return left_s

    def _should_run_poststop(self) -> bool:
        """Whether poststop tasks run: not if the group was stopped before its first try, or lacks its network."""
        states = self._states().values()
        if any(state.started_at for state in states):
            return True
        return not self._set_up_failed and (self._ready or any(state.restarts or state.failed for state in states))

    def _finish(self) -> None:
        self._clean_up()
        secrets = {name: task.secret_values() for name, task in self.tasks.items()}
        last_lines.keep(self.folders, secrets)
        if self.context.job.is_batch:
            self._machine.outputs.collect(self.folders, secrets)
        for name in self.tasks:
            self._remove("its secrets", partial(self.folders.remove_secrets, name))
        self._publish(cleaned_up=True)
        self.done.set()
        self._log.info("allocation ended", status=self.state.status)

    def _suspend_step(self) -> float | None:
        for task in self.tasks.values():
            task.end("suspend", "The runner is stopping")
        if any(task.busy for task in self.tasks.values()):
            return None
        self._clean_up()
        for name in self.tasks:
            self._remove("its secrets", partial(self.folders.unmount_secrets, name))
        self._publish(suspended=True)
        self.done.set()
        return 0

    def _clean_up(self) -> None:
        if self._lineage and self._lineage.incoming:
            self._lineage.incoming.canceled.set()
        self._change_services(lambda: self._services.withdraw(self.context, None))
        if networks := self._machine.extensions.networks:
            self._remove("its network", partial(networks.tear_down, self.id))

    def _remove(self, what: str, remove: Callable[[], None]) -> None:
        for _ in range(REMOVAL_ATTEMPTS):
            try:
                remove()
                return
            except Exception as error:
                self._log.warning(f"could not remove {what}", reason=str(error))
                time.sleep(SLOW_POLL_S)

    def _publish(self, *, cleaned_up: bool = False, suspended: bool = False) -> None:
        if self._quiet_until and not (cleaned_up or suspended):
            return
        states = self._states()
        status = "pending" if suspended else lifecycle.status(states, cleaned_up=cleaned_up)
        description = lifecycle.outcome(states) if cleaned_up else self.state.description
        address = self._network.address if self._network else self.state.address
        state = self.state.changed(status=status, description=description, tasks=states, address=address)
        if state != self.state:
            self._record(state=state)

    def _record(self, **changes: Any) -> None:
        with self._recording:
            earlier, self._progress = self._progress, self._progress.changed(**changes)
            local_state.try_to_save(self.folders.state_dir / PROGRESS, self._progress)
            if self.state != earlier.state:
                self._machine.report(self.id, self.state)


def _offer(task: TaskRunner) -> Offer:
    return Offer(task.record.address, task.from_inputs)
