"""`alloc fs` and `job restart`, with serai's command line and with Nomad's."""

import json
import os
import re
from itertools import pairwise

import pytest

import serai
from tests.support.fleet import job, shell
from tests.support.programs import wait_for

BOTH = pytest.mark.parametrize("program", ["serai", "nomad"])
FILES = """seq 100 > local/numbers; echo hush > secrets/key; mkfifo local/pipe
ln -s /etc/passwd local/out; ln -s ../secrets/key local/key; ln -s numbers local/current; echo ready; exec sleep 900"""


@pytest.fixture(scope="module")
def fleet(operator, shared_fleet):
    return shared_fleet


@pytest.fixture(scope="module")
def files(fleet):
    started = fleet.start(job("files", shell("main", FILES)))
    wait_for("its files", lambda: "ready" in fleet.output(started))
    return started


@BOTH
def test_folders_are_listed_and_files_are_printed(operator, files, program):
    def fs(*words):
        code, printed, said = operator.run(program, "alloc", "fs", *words)
        assert code == 0, said
        return printed

    assert re.findall(r"(?m)(\S+)$", fs(files.id[:8], "main")) == ["Name", "local/", "tmp/"]
    assert re.search(r"-rw-r--r-- +292 B +20\S+ +numbers", fs("-job", "files", "main/local"))
    assert re.search(
        r"292 +20\S+ +text/plain; charset=utf-8 +numbers", fs("-stat", "-H", files.id, "main/local/numbers")
    )
    assert fs(files.id, "/main/local/current").split() == list(map(str, range(1, 101)))
    assert fs("-tail", "-n", "2", files.id, "main/local/numbers") == "99\n100\n"
    assert fs("-tail", "-c", "3", files.id, "main/local/numbers") == "00\n"


@BOTH
def test_secrets_the_machines_files_and_pipes_are_refused(operator, files, program):
    for path, reason in (("key", "secrets"), ("out", "leads out"), ("pipe", "a pipe"), ("none", "no file")):
        code, printed, said = operator.run(program, "alloc", "fs", files.id, f"main/local/{path}")
        assert (code, printed) == (1, "") and reason in said


def test_the_routes_read_a_large_file_whole_and_in_part(operator, fleet, files):
    (fleet.machines["one"].folder(files) / "alloc/data/big.html").write_bytes(data := os.urandom(900_000))

    def get(route, **query):
        return operator.http.get(f"/v1/client/fs/{route}/{files.id}", params={"path": "alloc/data/big.html"} | query)

    assert (whole := get("cat")).content == data and whole.headers["content-type"].startswith("text/plain")
    assert get("readat", offset=1000, limit=600_000).content == data[1000:601_000]
    assert get("readat", offset=10**7).content == b""
    assert json.loads(get("stream", origin="end", offset=3, follow=False).text)["Offset"] == len(data)
    refused = ("main/secrets/key", "../..", "nothing", "main")
    assert [get("cat", path=path).status_code for path in refused] == [403, 403, 404, 400]


@BOTH
def test_a_file_is_followed_through_its_rotation(operator, fleet, files, program):
    path = fleet.machines["one"].folder(files) / f"alloc/data/{program}.log"
    path.write_text("one\n")
    follower = operator.start(program, "alloc", "fs", "-f", files.id, f"alloc/data/{path.name}")
    assert follower.stdout.readline() == b"one\n"
    with path.open("a") as file:
        file.write("two\n")
    assert follower.stdout.readline() == b"two\n"
    path.with_suffix(".new").write_text("three, which is longer\n")
    path.with_suffix(".new").rename(path)
    assert follower.stdout.readline() == b"three, which is longer\n"
    follower.kill()


def test_a_finished_allocations_files_can_be_read_and_following_them_ends(fleet):
    done = fleet.complete(job("done", shell("main", "echo result > local/out"), kind="batch"))
    assert b"".join(fleet.client.read_file(done.id[:8], "main/local/out", follow=True)) == b"result\n"
    with pytest.raises(serai.SeraiError, match="not running"):
        fleet.client.execute(done.id, ["true"])


def slow_to_stop(fleet, name, *blocks):
    """Three copies, and the file in which they note when they stop and start."""
    notes = fleet.cluster.folder / f"{name}.notes"
    note = f"echo $1 $NOMAD_ALLOC_ID >> {notes}"
    script = f"note() {{ {note}; }}; trap 'note stop; sleep 0.5; exit' INT; note start; while :; do sleep 0.1; done"
    fleet.submit(job(name, "count = 3\n update { max_parallel = 0 }", shell("main", script), *blocks))
    fleet.running(name, 3)
    wait_for("the starts", lambda: notes.read_text().count("start") == 3)
    return notes


@BOTH
def test_a_job_is_restarted_one_allocation_after_another(operator, fleet, program):
    notes = slow_to_stop(fleet, name := f"in-place-{program}")
    before = {each.id for each in fleet.running(name, 3)}
    code, printed, said = operator.run(program, "job", "restart", "-yes", name)
    assert code == 0 and "Job restarted successfully!" in printed, said
    after = fleet.running(name, 3)
    assert {each.id: each.state.tasks["main"].restarts for each in after} == dict.fromkeys(before, 1)
    spans = sorted(
        [each.time for each in one.state.tasks["main"].events if each.type != "Received"][1:] for one in after
    )
    assert all(earlier[-1] <= later[0] for earlier, later in pairwise(spans))
    wait_for("the new starts", lambda: notes.read_text().count("start") == 6)
    fleet.client.stop(name)


def test_a_script_that_asks_the_api_for_a_restart_does_not_wait_for_the_task_to_end(operator, fleet):
    script = "trap '' INT; echo ready; until [ -e local/end ]; do sleep 0.1; done; rm local/end"
    allocation = fleet.start(job("stubborn", shell("main", script, extra='kill_timeout = "10m"')))
    wait_for("the trap", lambda: "ready" in fleet.output(allocation))
    before = fleet.client.allocation(allocation.id).state.tasks["main"].started_at
    assert operator.http.put(f"/v1/client/allocation/{allocation.id}/restart").json() == {}
    assert fleet.client.allocation(allocation.id).state.tasks["main"].started_at == before
    (fleet.machines["one"].folder(allocation) / "main/local/end").touch()
    fleet.until(allocation, "the new start", lambda found: found.state.tasks["main"].started_at not in (None, before))


@BOTH
def test_a_job_is_rescheduled_in_batches(operator, fleet, program):
    slow_to_stop(fleet, name := f"moved-{program}")
    before = {each.id for each in fleet.running(name, 3)}
    code, printed, said = operator.run(program, "job", "restart", "-yes", "-reschedule", "-batch-size=50%", name)
    assert code == 0 and "Job restarted successfully!" in printed, said
    live = [each for each in fleet.client.allocations(name) if each.live]
    assert {each.previous_id for each in live} == before and {each.client_status for each in live} == {"running"}
    fleet.client.stop(name)


def test_the_operator_is_asked_between_batches_and_can_halt(operator, fleet):
    slow_to_stop(fleet, "asking")
    with operator.on_terminal("serai", "job", "restart", "-batch-wait=ask", "ask") as shown:
        for question, answer in (('Restart "asking"', "y"), ("Batch 1 of 3.*Go on", ""), ("Batch 2 of 3.*Go on", "n")):
            shown.expect(question)
            shown.sendline(answer)
        assert b"halted, with 1 allocation left" in shown.read()
    assert shown.exitstatus == 1
    assert sorted(each.state.tasks["main"].restarts for each in fleet.running("asking", 3)) == [0, 1, 1]
    fleet.client.stop("asking")


def test_a_system_job_is_rescheduled(fleet):
    source = re.sub(r"reschedule \{[^}]*\}", "", job("everywhere", shell("main", "exec sleep 900"), kind="system"))
    before = fleet.start(source)
    assert fleet.client.restart_job("everywhere", reschedule=True) == [before.id]
    (after,) = [each for each in fleet.client.allocations("everywhere") if each.live]
    assert after.id != before.id and after.client_status == "running"


def test_only_the_named_task_is_restarted_and_a_failure_halts_the_rest(operator, fleet):
    slow_to_stop(fleet, "pair", shell("side", "exec sleep 900"))
    fleet.client.restart_job("pair", tasks=["side"], batch_size=3)
    counts = [{name: task.restarts for name, task in each.state.tasks.items()} for each in fleet.running("pair", 3)]
    assert counts == [{"main": 0, "side": 1}] * 3
    assert 'No task "db" is among main, side' in operator.run("serai", "job", "restart", "-task=db", "pair")[2]
    fleet.client.set_eligibility("one", False)
    code, _, said = operator.run("serai", "job", "restart", "-yes", "-reschedule", "-on-error=fail", "pair")
    assert code == 1 and "with 2 allocations left" in said and "No node can take its replacement" in said
    assert sum(each.live for each in fleet.client.allocations("pair")) == 2
