"""Restarts, the order of stopping, health, limits and addresses."""

from dataclasses import replace
from pathlib import Path

import pytest

from serai.model.allocation import TaskState
from serai.model.interpolation import interpolate
from serai.model.job import SECOND, Check, CheckRestart, Lifecycle, Restart, Task, TaskGroup, Update
from serai.model.service_instance import CheckResult
from serai_workers.runner.allocation import health, lifecycle
from serai_workers.runner.drivers.limits import Limits
from serai_workers.runner.extensions import GroupNetwork
from serai_workers.runner.services.resolve import registrations
from serai_workers.runner.state.garbage_collection import expired
from serai_workers.runner.task.environment import task_variables
from serai_workers.runner.task.restarts import FailureCount, after_failure
from tests.support.contexts import context_of

RUNNING, DEAD = TaskState(state="running", started_at=1), TaskState(state="dead", started_at=1)
UPDATE = Update(min_healthy_time_ns=10 * SECOND, healthy_deadline_ns=60 * SECOND)


@pytest.mark.parametrize(("mode", "third"), [("fail", None), ("delay", 40)])
def test_attempts_are_counted_within_an_interval(mode, third):
    policy, tally, delays = (
        Restart(attempts=2, interval_ns=60 * SECOND, delay_ns=4 * SECOND, mode=mode),
        FailureCount(),
        [],
    )
    for now in (1000, 1010, 1020, 1061):
        tally, delay_s, _ = after_failure(policy, tally, now, chance=1)
        delays.append(delay_s)
    assert delays == [5, 5, third, 5]


def test_the_leader_stops_first_and_sidecars_last():
    side, last = Lifecycle(hook="prestart", sidecar=True), Lifecycle(hook="poststop")
    tasks = [Task(name="side", lifecycle=side), Task(name="main"), Task(name="lead", leader=True)]
    tasks.append(Task(name="last", lifecycle=last))
    states, order = {task.name: RUNNING for task in tasks}, []
    while stopping := [task.name for task in lifecycle.to_stop(tasks, states)]:
        order.append(stopping)
        states |= dict.fromkeys(stopping, DEAD)
    assert order == [["lead"], ["main"], ["side"]]


def test_poststart_tasks_wait_until_no_main_task_is_waiting_for_a_restart():
    tasks = [Task(name="a"), Task(name="b"), Task(name="after", lifecycle=Lifecycle(hook="poststart"))]
    states = {"a": RUNNING, "b": TaskState(started_at=1, restarts=1), "after": TaskState()}
    assert lifecycle.to_start(tasks, states) == tasks[:2]
    assert lifecycle.to_start(tasks, states | {"b": RUNNING}) == tasks


def test_reserved_cores_and_a_networks_interface_show_in_the_environment():
    group = 'network {\n port "a" {}\n}\ntask "t" {\n driver = "raw_exec"\n resources { cores = 4 }\n}'
    context = context_of(group, Path("/"), cpu_mhz=8000, cores=range(8))
    claim = context.allocation.claim.changed(cores=(0, 1, 2, 7))
    context = replace(
        context, allocation=context.allocation.changed(claim=claim), network=GroupNetwork(address="10.0.0.2")
    )
    env = task_variables(context, context.group.tasks[0], isolated=True)
    assert (env["NOMAD_CPU_CORES"], env["NOMAD_CPU_LIMIT"], env["NOMAD_ALLOC_INTERFACE_a"]) == ("0-2,7", "4000", "eth0")


def test_a_restart_or_a_failing_check_starts_the_healthy_time_anew():
    watch, restarted = health.HealthWatch(0), RUNNING.changed(restarts=1)
    steps = [(0, RUNNING, ""), (9, RUNNING, "down"), (11, RUNNING, ""), (22, restarted, ""), (32, restarted, "")]
    assert [watch.verdict(UPDATE, {"t": state}, why, now)[0] for now, state, why in steps] == [None] * 4 + [True]


def test_a_failed_task_or_the_deadline_makes_it_unhealthy():
    assert health.HealthWatch(0).verdict(UPDATE, {"t": DEAD.changed(failed=True)}, "", 1)[0] is False
    late = health.HealthWatch(0).verdict(UPDATE, {"t": RUNNING}, "down", 60)
    assert late == (False, "after its healthy_deadline of 1m, down")


@pytest.mark.parametrize(
    ("on_update", "status", "blocks"),
    [
        ("require_healthy", "warning", True),
        ("ignore_warnings", "warning", False),
        ("ignore_warnings", "critical", True),
        ("ignore", "critical", False),
    ],
)
def test_on_update_says_which_results_block_health(on_update, status, blocks):
    seen = health.Observation("id", "", Check(on_update=on_update), CheckResult(name="c", status=status))
    assert bool(list(health.obstacles(TaskGroup(tasks=[Task(name="t")]), {"t": RUNNING}, [seen]))) is blocks


def test_check_restart_waits_for_its_grace_and_for_failures_in_a_row():
    check = Check(name="c", interval_ns=10 * SECOND, check_restart=CheckRestart(limit=3, grace_ns=30 * SECOND))
    watch, states, due = health.RestartWatch(), {"t": RUNNING, "other": RUNNING}, []
    for now in range(0, 90, 10):
        seen = health.Observation(
            "id", "t", check, CheckResult(name="c", status="passing" if now == 50 else "critical")
        )
        due += [(now, name) for name, _ in watch.due([seen], states, now)]
    assert due == [(80, "t")]


def test_cgroup_v2_gets_a_hard_limit_a_floor_and_a_weight(tmp_path):
    (top := tmp_path / "sys/fs/cgroup").mkdir(parents=True)
    (top / "cgroup.controllers").write_text("cpu memory")
    (group,) = Limits(tmp_path).cgroups("a", cpu_mhz=1024, memory_mb=1, limit_mb=2)
    assert group["folder"] == str(top / "serai.slice/a")
    assert group["limits"] == {
        "memory.max": "2097152",
        "memory.low": "1048576",
        "memory.swap.max": "0",
        "cpu.weight": "39",
    }


def test_without_cgroups_a_task_runs_unlimited(tmp_path):
    assert Limits(tmp_path).cgroups("a", 100, 1, 1) == []


def test_references_are_replaced_once_and_unknown_ones_stay():
    values = {"a.b": "${c}", "c": "no"}
    assert interpolate({"k": ['${a.b} ${env["a.b"]} ${d} ${c:-x} $c', 1]}, values) == {
        "k": ["${c} ${c} ${d} ${c:-x} $c", 1]
    }


@pytest.mark.parametrize(
    ("fields", "canary", "expected"),
    [
        ("", False, ("10.77.0.2", 20000, ["g-0"])),
        ('address_mode = "alloc"', False, ("172.26.64.2", 80, ["g-0"])),
        ('address = "web.example"', True, ("web.example", 20000, ["new"])),
    ],
)
def test_a_service_publishes_the_address_of_its_mode(tmp_path, fields, canary, expected):
    group = f"""network {{
      mode = "bridge"
      port "http" {{ to = 80 }}
    }}
    service {{
      port        = "http"
      tags        = ["${{NOMAD_GROUP_NAME}}-${{NOMAD_ALLOC_INDEX}}"]
      canary_tags = ["new"]
      {fields}
    }}"""
    context = context_of(group, tmp_path)
    context = replace(
        context, network=GroupNetwork(address="172.26.64.2"), allocation=context.allocation.changed(canary=canary)
    )
    (found,) = registrations(context, None)
    assert (found.address, found.port, found.service.tags) == expected


def test_folders_expire_by_count_and_by_age():
    ended_at = {"old": 0, "middle": 80, "new": 90}
    assert expired(ended_at, keep=5, max_age_s=50, now=100) == ["old"]
    assert expired(ended_at, keep=1, max_age_s=500, now=100) == ["middle", "old"]
