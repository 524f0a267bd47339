"""What one raw_exec task gets, and how it starts and ends."""

import io
import tarfile
import time
from hashlib import sha256

import pytest

import serai
from serai_workers.runner.drivers.limits import Limits
from tests.support.files_server import serving
from tests.support.fleet import events, job, shell, task, web
from tests.support.programs import require_root, wait_for


@pytest.fixture(scope="module")
def fleet(shared_fleet):
    volume = shared_fleet.cluster.folder / "volume"
    volume.mkdir()
    (volume / "greeting").write_text("from the volume\n")
    shared_fleet.add(
        "one",
        SERAI_HOST_VOLUMES=f'{{"shared": "{volume}"}}',
        SERAI_META='{"rack": "r7"}',
        CONSUL_HTTP_TOKEN="runner-only",
        CLOUD_KEY="runner-only",
    )
    return shared_fleet


def batch(name, *blocks, **options):
    return job(name, *blocks, kind="batch", **options)


def hook(name, sidecar=False):
    return f'lifecycle {{\n hook = "{name}"\n sidecar = {str(sidecar).lower()}\n }}'


def test_a_task_gets_nomads_environment_and_none_of_the_runners_credentials(fleet):
    own = 'env { WHERE = "${meta.rack}/${NOMAD_PORT_my-port}" }\n meta { colour = "red" }'
    done = fleet.complete(batch("env", 'network {\n port "my-port" {}\n }', task("main", "env", extra=own)))
    env = dict(line.split("=", 1) for line in fleet.output(done).splitlines())
    port = done.claim.ports[0].value
    assert env["NOMAD_ADDR_my_port"] == f"127.0.0.1:{port}"
    assert env["WHERE"] == f"r7/{port}"
    assert (env["NOMAD_META_colour"], env["NOMAD_META_COLOUR"], env["NOMAD_ALLOC_ID"]) == ("red", "red", done.id)
    assert env["NOMAD_TASK_DIR"] == str(fleet.machines["one"].folder(done) / "main/local")
    assert not [name for name, value in env.items() if name.startswith(("SERAI_", "CONSUL_")) or value == "runner-only"]


def test_arguments_never_pass_through_a_shell(fleet):
    done = fleet.complete(batch("argv", task("main", "printf", "[%s]", "a b", "$HOME; `id` *", "")))
    assert fleet.output(done) == "[a b][$HOME; `id` *][]"


def test_a_missing_binary_fails_at_once_in_plain_words(fleet):
    done = fleet.complete(batch("missing", task("main", "no-such-program"), attempts=3))
    assert (done.client_status, done.state.tasks["main"].restarts) == ("failed", 0)
    assert 'The command "no-such-program" was not found' in done.state.description


def test_a_task_over_its_memory_is_killed_and_says_so(fleet):
    require_root()
    if not Limits().enforced:
        pytest.skip("no memory cgroup can be made")
    done = fleet.complete(batch("greedy", task("main", "dd", "if=/dev/zero", "of=/dev/null", "bs=200M", "count=1")))
    assert "killed for using more than its 32 MB of memory" in done.state.description


def test_a_failing_task_restarts_until_its_attempts_are_used_up(fleet):
    done = fleet.complete(batch("flaky", shell("main", "echo try; exit 3"), attempts=2))
    assert (done.client_status, fleet.output(done)) == ("failed", "try\n" * 3)
    assert [event.exit_code for event in done.state.tasks["main"].events if event.type == "Terminated"] == [3] * 3


def test_a_task_runs_as_its_user(fleet):
    require_root()
    done = fleet.complete(batch("user", shell("main", "id -un && touch local/own own", extra='user = "nobody"')))
    assert (done.client_status, fleet.output(done)) == ("complete", "nobody\n")


def test_lifecycle_hooks_run_in_order(fleet):
    note = "echo {} >> $NOMAD_ALLOC_DIR/order"
    heard = "until grep -q {} $NOMAD_ALLOC_DIR/order; do sleep 0.05; done"
    sidecar = f"trap '{note.format('sidecar-stopped')}; exit' INT; touch ../alloc/up; while :; do sleep 0.05; done"
    source = batch(
        "hooks",
        shell("init", f"until [ -e ../alloc/up ]; do sleep 0.05; done; {note.format('init')}", extra=hook("prestart")),
        shell("side", sidecar, extra=hook("prestart", sidecar=True)),
        shell("main", f"{note.format('main')}; {heard.format('after')}"),
        shell("after", f"{heard.format('main')}; {note.format('after')}", extra=hook("poststart")),
        shell("last", "cat $NOMAD_ALLOC_DIR/order", extra=hook("poststop")),
    )
    done = fleet.complete(source)
    assert done.client_status == "complete"
    assert fleet.output(done, "last").split() == ["init", "main", "after", "sidecar-stopped"]


def test_a_failed_prestart_task_keeps_the_main_one_from_starting(fleet):
    done = fleet.complete(batch("bad-init", shell("init", "exit 1", extra=hook("prestart")), shell("main", "true")))
    assert (done.client_status, done.state.tasks["main"].started_at) == ("failed", None)


def test_the_leaders_end_stops_the_others(fleet):
    done = fleet.complete(
        batch("led", shell("main", "sleep 0.2", extra="leader = true"), task("other", "sleep", "600"))
    )
    assert done.client_status == "complete"
    assert 'Killing: The leader task "main" ended' in events(done, "other")


def test_a_stop_waits_then_signals_then_kills_the_whole_group(fleet):
    script = "trap 'echo signalled' USR1; sleep 600 & echo ready; while :; do sleep 0.05; done"
    timing = 'kill_signal = "SIGUSR1"\n kill_timeout = "1s"\n shutdown_delay = "1s"'
    allocation = fleet.start(job("stubborn", shell("main", script, extra=timing)))
    wait_for("its trap", lambda: fleet.output(allocation))
    asked_at = time.time()
    fleet.client.stop("stubborn")
    done = fleet.finished(allocation)
    assert done.state.tasks["main"].finished_at >= asked_at + 2
    assert (done.client_status, fleet.output(done)) == ("complete", "ready\nsignalled\n")
    wait_for("end of its children", lambda: not fleet.processes(allocation))


def test_a_replacement_waits_for_its_forerunner_and_keeps_its_sticky_data(fleet):
    script = "trap 'sleep 1; echo down >> local/log; exit' INT; echo up >> local/log; cat local/log; "
    script += "while :; do sleep 0.05; done"
    first = fleet.start(job("sticky", shell("main", script)).replace("size = 110", "sticky = true"))
    wait_for("its trap", lambda: fleet.output(first))
    code, said = fleet.cluster.run("alloc", "stop", first.id[:8])
    second = fleet.running("sticky")[0]
    assert (code, second.previous_id) == (0, first.id), said
    assert wait_for("its output", lambda: fleet.output(second)) == "up\ndown\nup\n"
    fleet.client.stop("sticky")


def test_another_job_waits_for_a_static_port_to_be_really_free(fleet, tmp_path):
    network = 'network {\n port "p" { static = 19999 }\n }'
    script = f"trap 'sleep 1; touch {tmp_path}/free; exit' INT; echo ready; while :; do sleep 0.05; done"
    holder = fleet.start(job("holder", network, shell("main", script)))
    wait_for("its trap", lambda: fleet.output(holder))
    fleet.client.stop("holder").wait(timeout=60)
    assert (
        fleet.complete(batch("taker", network, shell("main", f"test -e {tmp_path}/free"))).client_status == "complete"
    )


def test_artifacts_and_templates_are_in_place_before_the_start(fleet):
    script, archive = b'#!/bin/sh\ncat local/conf; echo "$WORD"\n', io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w:gz") as tar:
        member = tarfile.TarInfo("bin/app")
        member.size = len(script)
        tar.addfile(member, io.BytesIO(script))
    with serving({"/app.tar.gz": archive.getvalue()}) as server:
        files = f"""
        artifact {{
          source = "{server.url}/app.tar.gz"
          options {{ checksum = "sha256:{sha256(archive.getvalue()).hexdigest()}" }}
        }}
        template {{
          data        = "rack {{{{ env \\"meta.rack\\" }}}}\\n"
          destination = "${{NOMAD_TASK_DIR}}/conf"
        }}
        template {{
          data        = "WORD='two words'"
          destination = "secrets/env"
          env         = true
        }}"""
        done = fleet.complete(batch("files", task("main", "local/bin/app", extra=files)))
    assert fleet.output(done) == "rack r7\ntwo words\n"
    assert not (fleet.machines["one"].folder(done) / "main/secrets").exists()


def test_a_failed_download_is_retried_and_shows_no_credential(fleet):
    with serving({}) as server:
        artifact = f'artifact {{ source = "{server.url}/gone?token=hush" }}'
        done = fleet.complete(batch("gone", task("main", "true", extra=artifact), attempts=1))
    assert len(server.requests) == 2
    assert f"Could not download {server.url}/gone: the server answered 404" in done.state.description
    assert "hush" not in done.state.model_dump_json() + fleet.cluster.logs()


def test_a_host_volume_is_mounted_read_only(fleet):
    require_root()
    volume = 'volume "v" {\n type = "host"\n source = "shared"\n read_only = true\n }'
    mount = 'volume_mount {\n volume = "v"\n destination = "data"\n }'
    done = fleet.complete(batch("mounted", volume, shell("main", "cat data/greeting; ! touch data/new", extra=mount)))
    assert (done.client_status, fleet.output(done)) == ("complete", "from the volume\n")
    assert list((fleet.machines["one"].folder(done) / "main/data").iterdir()) == []


def test_a_dispatched_job_gets_its_payload(fleet):
    source = batch("mail", task("main", "cat", "local/in", extra='dispatch_payload { file = "in" }'))
    fleet.submit(source.replace('type = "batch"', 'type = "batch"\n parameterized {}'))
    (allocation,) = fleet.client.dispatch("mail", payload=b"a letter").wait(timeout=60).placements
    assert fleet.output(fleet.finished(allocation)) == "a letter"


def test_logs_rotate_and_read_as_one_stream(fleet):
    logs = "logs {\n max_files = 2\n max_file_size = 1\n }"
    done = fleet.complete(batch("chatty", task("main", "seq", "600000", extra=logs)))
    kept = sorted(path.name for path in (fleet.machines["one"].folder(done) / "alloc/logs").glob("main.stdout.*"))
    numbers = list(map(int, fleet.output(done).split()))
    assert kept == ["main.stdout.2", "main.stdout.3"]
    assert numbers == list(range(numbers[0], 600001))
    assert fleet.cluster.run("alloc", "logs", "-tail", "-n", "2", "-job", "chatty") == (0, "599999\n600000\n")


def test_following_logs_lasts_until_the_task_ends(fleet):
    allocation = fleet.start(
        batch("followed", shell("main", "echo one; until [ -e go ]; do sleep 0.05; done; echo two"))
    )
    seen = b""
    for piece in fleet.client.logs(allocation.id, follow=True):
        if (seen := seen + piece) == b"one\n":
            (fleet.machines["one"].folder(allocation) / "main/go").touch()
    assert seen == b"one\ntwo\n"
    with pytest.raises(serai.NotFoundError, match='no task "other"; it has main'):
        fleet.client.logs(allocation.id, "other")


def test_an_operators_restart_uses_no_attempt(fleet):
    allocation = fleet.start(job("again", task("main", "sleep", "600"), attempts=0))
    (before,) = fleet.processes(allocation)
    assert fleet.cluster.run("alloc", "restart", allocation.id[:8])[0] == 0
    fleet.until(
        allocation, "restart", lambda found: found.state.tasks["main"].restarts and found.client_status == "running"
    )
    assert [process.pid == before.pid for process in fleet.processes(allocation)] == [False]
    fleet.client.stop("again")
    fleet.finished(allocation)
    with pytest.raises(serai.SeraiError, match="not running"):
        fleet.client.restart_allocation(allocation.id)


def test_an_update_in_place_gets_a_fresh_verdict_and_a_failing_check_restarts_the_task(fleet):
    options = {"count": 1, "check": 'check_restart {\n limit = 2\n grace = "5s"\n }'}
    allocation = fleet.start(web(tags=["old"], **options))
    fleet.until(allocation, "health", lambda found: found.state.healthy)
    (process,) = fleet.processes(allocation)
    fleet.submit(web(tags=["new"], **options))
    fleet.until(
        allocation, "a new verdict", lambda found: (found.state.healthy, found.state.health_version) == (True, 1)
    )
    assert [instance.tags for instance in fleet.client.services("web")] == [("new",)]
    assert fleet.processes(allocation) == [process]

    (fleet.machines["one"].folder(allocation) / "server/local/sick").touch()
    restarted = fleet.until(allocation, "restart", lambda found: found.state.tasks["server"].restarts)
    assert any('The check "alive" failed 2 time(s) in a row' in line for line in events(restarted, "server"))
    fleet.client.stop("web")


def test_no_task_finishes_before_it_starts(fleet):
    placed = fleet.submit(batch("blink", "count = 30", task("main", "true", memory=16))).placements
    for state in (fleet.finished(each).state.tasks["main"] for each in placed):
        assert [event.time for event in state.events] == [state.started_at, state.finished_at]
        assert state.started_at < state.finished_at


def test_a_poststop_task_runs_after_a_main_task_that_could_not_start(fleet):
    with serving({}) as server:
        main = task("main", "true", extra=f'artifact {{ source = "{server.url}/gone" }}')
        done = fleet.complete(batch("tidy", main, task("last", "echo", "tidied", extra=hook("poststop"))))
    assert (done.client_status, fleet.output(done, "last")) == ("failed", "tidied\n")


def test_a_dispatch_without_a_payload_gets_an_empty_file(fleet):
    source = batch("blank", task("main", "wc", "-c", "local/in", extra='dispatch_payload { file = "in" }'))
    fleet.submit(source.replace('type = "batch"', 'type = "batch"\n parameterized {}'))
    (allocation,) = fleet.client.dispatch("blank").wait(timeout=60).placements
    assert fleet.output(fleet.finished(allocation)) == "0 local/in\n"


def test_a_service_reads_the_region_and_what_a_template_sets_and_no_note_keeps_that(fleet):
    blocks = """template {
      destination = "secrets/env"
      data        = "TAG=blue"
      env         = true
    }
    service {
      name     = "tagged"
      provider = "nomad"
      tags     = ["${TAG}", "${node.region}"]
    }"""
    allocation = fleet.start(job("tagged", task("main", "sleep", "600", extra=blocks)))
    assert wait_for("its service", lambda: fleet.client.services("tagged"))[0].tags == ("blue", "global")
    fleet.client.stop("tagged")
    fleet.finished(allocation)
    assert "blue" not in (fleet.machines["one"].data_dir / "runner" / allocation.id / "task.main.json").read_text()


def test_logs_that_are_disabled_are_not_found(fleet):
    done = fleet.complete(batch("quiet", task("main", "echo", "hello", extra="logs { disabled = true }")))
    with pytest.raises(serai.NotFoundError, match="keeps no logs"):
        fleet.output(done)
