"""Readings from both versions of cgroups, and what the runner makes of them."""

import os
import subprocess
import sys
import threading
import time
from types import SimpleNamespace

from serai.model.usage import UsagePoint
from serai_workers.runner.drivers.protocol import Exit
from serai_workers.runner.metering import history, readings, sampler
from serai_workers.runner.metering.meter import Meter
from serai_workers.runner.metering.readings import Reading
from tests.support.contexts import context_of
from tests.support.programs import wait_for

ID = "c0ffee" * 10


def files(folder, contents):
    for name, text in contents.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return str(folder)


def test_a_cgroup_of_version_2_gives_the_working_set_the_peak_and_the_cpu_time(tmp_path):
    stat = "anon 600\nfile 400\ninactive_file 300\nactive_file 100\n"
    own = {"memory.current": "1000\n", "memory.peak": "1500\n", "memory.stat": stat, "cpu.stat": "usage_usec 2500000\n"}
    assert readings.of_cgroups([files(tmp_path, own)]) == Reading(2.5, 700, 1500)
    (tmp_path / "memory.peak").unlink()  # As before Linux 5.19.
    assert readings.of_cgroups([str(tmp_path)]) == Reading(2.5, 700, 0)


def test_cgroups_of_version_1_give_the_same(tmp_path):
    stat = "inactive_file 1\ntotal_inactive_file 300\n"
    memory = {"memory.usage_in_bytes": "1000\n", "memory.max_usage_in_bytes": "1500\n", "memory.stat": stat}
    cpu = {"cpuacct.usage": "2500000000\n", "cpu.stat": "nr_periods 0\n"}
    assert readings.of_cgroups([files(tmp_path / "cpu", cpu), files(tmp_path / "memory", memory)]) == (2.5, 700, 1500)
    assert readings.of_cgroups([str(tmp_path / "gone")]) is None


def test_a_container_s_cgroup_is_taken_only_if_it_names_the_container(tmp_path):
    scope = f"system.slice/docker-{ID}.scope"
    seen = {"proc/7/cgroup": f"0::/{scope}/init.scope\n", "proc/8/cgroup": "0::/system.slice\n"}
    files(tmp_path, seen | {"sys/fs/cgroup/cgroup.controllers": "", f"sys/fs/cgroup/{scope}/memory.current": "1"})
    assert readings.container_cgroups(7, ID, tmp_path) == [f"{tmp_path}/sys/fs/cgroup/{scope}"]
    assert readings.container_cgroups(8, ID, tmp_path) == readings.container_cgroups(9, ID, tmp_path) == []


def test_a_task_without_a_cgroup_is_measured_with_its_descendants():
    child = "import sys, time; held = b'x' * 50_000_000\nwhile time.process_time() < 0.2: pass\nsys.stdin.read()"
    with subprocess.Popen(["sh", "-c", '"$0" -c "$1"; true', sys.executable, child], stdin=subprocess.PIPE) as task:
        wait_for("its use", lambda: (found := readings.of_family(task.pid)) and found.cpu_s > 0.15)
        wait_for("its memory", lambda: readings.of_family(task.pid).memory_bytes > 50_000_000)
    assert readings.of_family(task.pid) is None and readings.of_family(os.getpid())


def test_cpu_is_a_mean_over_at_least_a_second_and_its_total_never_falls():
    meter = Meter(100, 2000, 5, in_container=True)
    assert meter.take(Reading(0.1, 900), 100.1) is None
    assert meter.take(Reading(0.5, 300), 101) == UsagePoint(101, 1000, 900)
    assert meter.latest.memory_bytes == 300
    assert meter.take(Reading(0.25, 300), 102).cpu_mhz == 0
    assert meter.take(Reading(0.5, 300), 103).cpu_mhz == 500
    assert (meter.cpu_s, meter.peak_cpu_mhz, meter.peak_memory_bytes) == (0.75, 1000, 900)


def test_a_run_too_short_to_be_read_gets_its_peaks_from_its_supervisor():
    ending = Meter(100, 2000, 5, in_container=False).with_peaks(Exit(100.5, 0, peak_memory_bytes=77, cpu_s=0.25), 64)
    assert (ending.peak_memory_bytes, ending.peak_cpu_mhz) == (77, 500)


def test_a_burst_between_the_last_reading_and_the_end_counts():
    meter = Meter(100, 2000, 5, in_container=False)
    meter.take(Reading(1, 5), 200)
    assert meter.with_peaks(Exit(202, 0, cpu_s=2), 64).peak_cpu_mhz == 1000


def test_a_container_that_was_killed_for_memory_has_reached_its_limit():
    meter = Meter(100, 2000, 5, in_container=True)
    assert meter.with_peaks(Exit(101, 137, out_of_memory=True), 64).peak_memory_bytes == 64 << 20
    assert meter.with_peaks(Exit(101, 137), 64).peak_memory_bytes is None


def test_the_history_stays_bounded_and_keeps_a_spike_of_memory():
    kept, count = history.History(), 40_000
    for step in range(count):
        kept.add(UsagePoint(5 * step, 100 * (step % 2), 999 if step == count - 5000 else 1))
    points = kept.points()
    assert len(points) <= history.RECENT_POINTS + history.OLDER_POINTS
    assert points == sorted(points) and points[-1].time == 5 * (count - 1) and points[-1].time - points[0].time > 86_400
    assert (points[0].cpu_mhz, max(each.memory_bytes for each in points)) == (50, 999)


def process(measure, asks_engine=False):
    return SimpleNamespace(started_at=time.time() - 9, in_container=True, asks_engine=asks_engine, measure=measure)


def test_an_engine_that_hangs_holds_up_no_other_task(tmp_path):
    own, (stuck, other) = sampler.Sampler(10), (context_of("", tmp_path) for _ in range(2))
    asked, answered = threading.Event(), threading.Event()

    def hang():
        asked.set()
        answered.wait()

    first = own.watch(stuck, stuck.group.tasks[0], process(hang, asks_engine=True))
    assert asked.wait(60)
    second = own.watch(other, other.group.tasks[0], process(lambda: Reading(1, 5)))
    wait_for("a point", lambda: own.history(other.allocation.id))
    answered.set()
    assert [own.release(each, Exit(time.time(), 0)).peak_memory_bytes for each in (first, second)] == [None, 5]


def test_only_the_last_ended_tasks_are_remembered(tmp_path, monkeypatch):
    monkeypatch.setattr(sampler, "MOST_ENDED", 2)
    own, contexts = sampler.Sampler(10), [context_of("", tmp_path) for _ in range(5)]
    for each in contexts:
        watch = own.watch(each, each.group.tasks[0], process(lambda: None))
        own.release(watch, Exit(time.time(), 137, out_of_memory=True))
    assert [bool(own.history(each.allocation.id)) for each in contexts] == [False, False, False, True, True]
    assert [name for name, _ in own.recent_kills()] == [each.allocation.id for each in contexts[-2:]]
