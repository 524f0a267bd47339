"""A sticky disk, through replacements that never ran."""

from contextlib import closing

import pytest
from structlog.testing import capture_logs

from serai.host.identity import MEMBERSHIP_FILE
from serai.model.allocation import AllocationState, TaskState
from serai.model.assignment import Predecessor
from serai.model.problem import UnavailableError
from serai_workers.runner.allocation import start_blockers
from serai_workers.runner.allocation.start_blockers import StartBlockers
from tests.support.bench import Bench, ended, said, stopped
from tests.support.fleet import job, shell
from tests.support.programs import wait_for

STICKY = "ephemeral_disk { sticky = true }\n"
READ = "cat ../alloc/data/a local/b > $OUT/.found 2>/dev/null; mv $OUT/.found $OUT/found; exec sleep 600"
WRITE = """trap 'until [ -e $OUT/release ]; do sleep 0.05; done; echo last > local/b; chmod 555 local; exit' INT
echo first > ../alloc/data/a; touch $OUT/up; while :; do sleep 0.05; done"""


def main(script, out):
    return shell("main", script, extra=f'kill_timeout = "2m"\n env {{ OUT = "{out}" }}')


def found(out):
    return wait_for("the last one's start", lambda: [(out / "found").read_text()])[0]


class Chain:
    """One allocation that writes, and is slow to stop; then others, each in the place of the one before."""

    def __init__(self, bench, out, monkeypatch):
        self.bench, self.out, self.stored, self.outage = bench, out, {}, False
        self._blockers, self._last = StartBlockers(self, bench.unfinished, 1), None
        self.first = self.take(WRITE)
        self.first.begin()
        wait_for("its data", (out / "up").exists)
        self.first.update(stopped(self.first.assignment))

    def get_predecessor(self, allocation_id, name):
        """As the cluster's `NodeApi` does."""
        if self.outage:
            raise UnavailableError("Redis is away")
        return Predecessor(allocation=self.stored[name]) if name in self.stored else None

    def place(self, script="true", **changes):
        assignment, last = self.bench.assignment(STICKY + main(script, self.out)), self._last
        links = {"previous_id": last.id, "created_at": last.created_at + 1} if last else {}
        self._last = assignment.allocation.changed(**links, **changes)
        self.stored[self._last.id] = self._last.changed(desired_status="stop")
        return assignment.changed(allocation=self._last)

    def take(self, script):
        return self.bench.take(self.place(script), wait_reason=self._blockers.reason)


@pytest.fixture
def chain(tmp_path, monkeypatch):
    with closing(Bench(tmp_path / "data")) as bench:
        yield Chain(bench, tmp_path, monkeypatch)
        (tmp_path / "release").touch()


@pytest.mark.parametrize("middle", ["unheard of", "elsewhere", "stopped while waiting", "forgotten", "out of reach"])
def test_the_last_waits_for_the_first_and_gets_its_data(chain, middle, monkeypatch):
    for _ in range(3):
        if middle == "stopped while waiting":
            (runner := chain.take("true")).begin()
            runner.update(stopped(runner.assignment))
            ended(runner)
        else:
            chain.place(node_id="other" if middle == "elsewhere" else "n")
    if middle == "forgotten":
        chain.stored.clear()
    if middle == "out of reach":
        chain.outage = True
        monkeypatch.setattr(start_blockers, "EXTRA_WAIT_S", -1000)
    last = chain.take(READ)
    assert chain.first.id in last.needs
    last.begin()
    wait_for("its wait", lambda: f"Waiting for allocation {chain.first.id[:8]}" in said(last))
    assert chain.first.id in last.needs
    (chain.out / "release").touch()
    assert (found(chain.out), last.needs) == ("first\nlast\n", set())


def test_data_is_passed_on_by_one_that_took_it_and_could_not_start(chain):
    (chain.out / "release").touch()
    assignment = chain.place()
    assignment.job.groups[0].tasks[0].config["command"] = "no-such-program"
    ended(chain.first)
    assert ended(chain.bench.begin(assignment)).status == "failed"
    chain.take(READ).begin()
    assert found(chain.out) == "first\nlast\n"


def test_old_data_does_not_come_back_after_a_copy_has_run_on_another_node(chain):
    (chain.out / "release").touch()
    ended(chain.first)
    chain.place(node_id="other", state=AllocationState(status="complete", tasks={"main": TaskState(started_at=1)}))
    chain.take(READ).begin()
    assert found(chain.out) == ""


def test_updates_while_the_runner_is_away_keep_the_disk(fleet, tmp_path):
    def version(script):
        text = job("db", "update { max_parallel = 0 }", main(script, tmp_path))
        return text.replace("size = 110", "sticky = true")

    machine = fleet.add("one", SERAI_KEEP_ALLOCATIONS="0")
    fleet.start(version(WRITE))
    wait_for("its data", (tmp_path / "up").exists)
    machine.kill_runner()
    for script in ("sleep 1", "sleep 2", READ):
        (last,) = fleet.submit(version(script)).placements
    machine.start_runner()
    fleet.until(last, "its wait", lambda found: found.state.tasks and found.state.tasks["main"].events)
    machine.kill_runner()
    machine.start_runner()
    (tmp_path / "release").touch()
    assert found(tmp_path) == "first\nlast\n"


def test_the_search_for_a_forgotten_predecessor_takes_no_other_file_for_a_damaged_record(chain):
    (chain.out / "release").touch()
    ended(chain.first)
    (chain.bench.settings.data_dir / MEMBERSHIP_FILE).write_text("{}")
    chain.place()
    chain.stored.clear()
    with capture_logs() as logs:
        chain.take(READ).begin()
        assert found(chain.out) == "first\nlast\n"
    assert [entry for entry in logs if entry["log_level"] == "warning"] == []
