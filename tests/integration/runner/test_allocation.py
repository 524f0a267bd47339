"""One allocation with real processes and no cluster, so that a test can stage what a crash or a fault leaves."""

import errno
import socket
from contextlib import closing
from dataclasses import replace

import psutil
import pytest

from serai.model.problem import SeraiError
from serai_workers.runner import notes
from serai_workers.runner.allocation.runner import AllocationRunner
from serai_workers.runner.extensions import Extensions, Network
from serai_workers.runner.folders import Folders
from serai_workers.runner.machine import Machine
from serai_workers.runner.network.networks import GroupNetworks
from serai_workers.runner.notes import AssignmentNote, TaskNote
from serai_workers.runner.settings import RunnerSettings
from tests.support.contexts import context_of
from tests.support.fleet import task
from tests.support.programs import wait_for

SLEEP = task("main", "sleep", "600")
WITH_SERVICE = task("main", "sleep", "600", extra='service { name = "web" }')


class Bench:
    def __init__(self, folder):
        self.settings, self._made = RunnerSettings(data_dir=folder, raw_exec=True), []

    def assignment(self, group_text, **options):
        context = context_of(group_text, None, address="127.0.0.1", **options)
        self.folders = Folders.of(self.settings.data_dir, context.allocation.id)
        self.folders.notes.mkdir(parents=True)
        return AssignmentNote(allocation=context.allocation, job=context.job, node=context.node)

    def begin(self, assignment, **extensions):
        machine = Machine(self.settings, Extensions(**extensions), lambda name, state: None)
        runner = AllocationRunner(assignment, machine, lambda *_: "")
        self._made.append((machine, runner))
        runner.begin()
        return runner

    def close(self):
        for _, runner in self._made:
            runner.update(stopped(runner.assignment))
        for machine, runner in self._made:
            runner.done.wait(60)
            machine.launcher.close()


@pytest.fixture
def bench(tmp_path):
    with closing(Bench(tmp_path)) as made:
        yield made


def stopped(assignment):
    return assignment.changed(allocation=assignment.allocation.changed(desired_status="stop"))


def said(runner):
    return " ".join(event.message for event in runner.tasks["main"].note.state.events)


def is_running(runner):
    return wait_for("the task", lambda: runner.state.status == "running")


class Registry:
    """Fails with `fault` once it is given one."""

    fault = None

    def sync(self, context, registrations):
        if self.fault:
            raise self.fault

    def health(self, allocation_id):
        return {}


def test_a_stop_that_a_crash_cut_short_is_finished_by_the_next_runner(bench):
    assignment = stopped(bench.assignment(SLEEP))
    notes.save(bench.folders.notes / "task.main.json", TaskNote(run=1, intent="stop"))
    runner = bench.begin(assignment)
    wait_for("its end", runner.done.is_set)
    assert runner.state.status == "complete"


@pytest.mark.parametrize(
    ("fault", "status"), [(OSError(errno.ENOSPC, "No space left"), "complete"), (KeyError("a bug"), "failed")]
)
def test_no_task_runs_on_after_a_fault_in_withdrawing_its_services(bench, fault, status):
    registry = Registry()
    runner = bench.begin(bench.assignment(WITH_SERVICE), providers={"consul": registry})
    is_running(runner)
    pid, registry.fault = runner.tasks["main"].pid(), fault
    runner.tasks["main"].end("stop", "The test is over")
    wait_for("the task's end", lambda: runner.tasks["main"].note.state.state == "dead")
    assert not psutil.pid_exists(pid)
    registry.fault = None
    wait_for("its end", runner.done.is_set)
    assert runner.state.status == status


def test_a_busy_port_in_host_mode_holds_the_task_back_until_it_is_free(bench):
    retry = 'restart {\n attempts = 3000\n delay = "50ms"\n}'
    with socket.create_server(("127.0.0.1", 0)) as other:
        port = other.getsockname()[1]
        assignment = bench.assignment(f'{retry}\nnetwork {{\n port "http" {{}}\n}}\n{SLEEP}', first_port=port)
        runner = bench.begin(assignment, networks=GroupNetworks(bench.settings))
        wait_for("the cause", lambda: f'Port {port}/tcp ("http") is in use' in said(runner))
        assert not runner.tasks["main"].note.run
    is_running(runner)


def test_a_network_is_known_to_be_in_use_only_where_a_task_was_taken_over(bench):
    class Recorder:
        def set_up(self, context):
            seen.append(context.taken_over)
            return Network()

        def tear_down(self, allocation_id):
            pass

    seen, assignment = [], bench.assignment(SLEEP)
    is_running(bench.begin(assignment, networks=Recorder()))
    bench.begin(assignment, networks=Recorder())
    wait_for("both set-ups", lambda: len(seen) == 2)
    assert seen == [False, True]


def test_a_script_check_cannot_run_on_the_host_beside_a_proxy_where_raw_exec_is_off(bench, tmp_path):
    def stand_in(context, launch):
        changes = {"driver": "raw_exec", "config": {"command": "sleep", "args": ["600"]}}
        return replace(launch, task=launch.task.model_copy(update=changes))

    bench.settings = bench.settings.model_copy(update={"raw_exec": False})
    container = 'task "main" {\n driver = "docker"\n config { image = "proxy" }\n}'
    runner = bench.begin(bench.assignment(container), task_hooks=(stand_in,))
    is_running(runner)
    with pytest.raises(SeraiError, match="raw_exec is off"):
        runner.context.execute("main", ["touch", str(tmp_path / "ran")], 5)
    assert not (tmp_path / "ran").exists()
