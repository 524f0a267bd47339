"""`alloc exec`, `job action` and `alloc signal`, with serai's command line and with Nomad's."""

import os
import random
import select
import signal

import psutil
import pytest

import serai
from serai_workers.runner.inspection.sessions import MAX_SESSIONS
from tests.integration.runner.inspection.commands import Sleepers, run
from tests.support.api import connect
from tests.support.fleet import events, job, shell
from tests.support.programs import free_ports, wait_for

BOTH = pytest.mark.parametrize("program", ["serai", "nomad"])
ACTION = """env { GREETING = "hello" }
action "greet" {
  command = "/bin/sh"
  args    = ["-c", "read name; echo $GREETING $name; exit 4"]
}"""
SIGNALS = 'for s in USR1 HUP; do trap "echo got-$s" $s; done; echo ready; while :; do sleep 0.1; done'


@pytest.fixture(scope="module")
def fleet(operator, shared_fleet):
    return shared_fleet


@pytest.fixture(scope="module")
def web(fleet):
    sidecar = shell("side", SIGNALS, extra='lifecycle {\n hook = "prestart"\n sidecar = true\n }')
    started = fleet.start(job("web", shell("main", SIGNALS, extra=ACTION), sidecar))
    wait_for("both tasks", lambda: all("ready" in fleet.output(started, task) for task in ("main", "side")))
    return started


@BOTH
def test_a_command_gets_its_input_and_gives_both_outputs_and_its_exit_code(operator, web, program):
    execute = (program, "alloc", "exec", "-task", "main", web.id[:8])
    assert operator.run(*execute, "sh", "-c", "cat; echo $GREETING >&2; exit 3", data=b"in") == (3, "in", "hello\n")
    data = os.urandom(1_000_000)
    assert operator.run(*execute, "cat", data=data) == (0, data.decode(errors="surrogateescape"), "")
    by_job = (program, "alloc", "exec", "-i=false", "-task", "side", "-job", "web")
    assert operator.run(*by_job, "sh", "-c", "cat; echo $NOMAD_TASK_NAME", data=b"unread") == (0, "side\n", "")
    code, _, said = operator.run(*execute, "no-such-program")
    assert code == 1 and '"no-such-program" was not found' in said


@BOTH
def test_a_terminal_follows_its_size_and_passes_keys_on(operator, web, program):
    with operator.on_terminal(program, "alloc", "exec", "-task", "main", web.id[:8], "env", "PS1=in> ", "sh") as shown:
        shown.expect("in> ")
        for rows, columns in ((31, 100), (40, 120)):
            shown.setwinsize(rows, columns)
            shown.send(f"until [ \"$(stty size)\" = '{rows} {columns}' ]; do sleep 0.1; done; echo $((6*7))\r")
            shown.expect("42\r\n")
        shown.send("sh -c 'echo $((5*5)); exec sleep 600'\r")
        shown.expect("25\r\n")
        shown.sendintr()
        shown.expect("in> ")
        shown.send("exit 6\r")
        shown.read()
    assert shown.exitstatus == 6


@BOTH
def test_the_escape_character_ends_the_command(operator, web, program):
    sleepers = Sleepers()
    words = ("alloc", "exec", "-task", "main", "-e", "%", web.id[:8], "sh", "-c", sleepers.script)
    with operator.on_terminal(program, *words) as shown:
        shown.expect("ready")
        sleepers.await_start()
        shown.send("\r~.\ra%.\r")
        shown.expect("a%.")
        shown.send("%.")
        shown.expect("Connection closed")
        shown.read()
    sleepers.await_end()


@BOTH
def test_an_action_runs_in_its_task(operator, web, program):
    action = (program, "job", "action", "-job", "web")
    assert operator.run(*action, "-group", "main", "-task", "main", "greet", data=b"ann\n") == (4, "hello ann\n", "")
    assert operator.run(*action, "-alloc", web.id, "-task", "main", "greet", data=b"bo\n") == (4, "hello bo\n", "")
    code, _, said = operator.run(*action, "-alloc", web.id, "-task", "main", "wave")
    assert code == 1 and 'no action "wave"; it has greet' in said


def test_actions_are_listed_and_found_by_name_alone(operator, web):
    assert operator.http.get("/v1/job/web/actions").json() == [
        {
            "Name": "greet",
            "Command": "/bin/sh",
            "Args": ["-c", "read name; echo $GREETING $name; exit 4"],
            "TaskName": "main",
            "TaskGroupName": "main",
        }
    ]
    assert "greet   main   main  /bin/sh -c" in operator.run("serai", "job", "action", "-job", "web")[1]
    assert operator.run("serai", "job", "action", "-job", "web", "greet", data=b"cy\n") == (4, "hello cy\n", "")


def test_a_signal_reaches_one_task_or_all(operator, fleet, web):
    assert operator.run("serai", "alloc", "signal", "-s", "usr1", web.id[:8], "side")[0] == 0
    assert operator.run("nomad", "alloc", "signal", "-s", "SIGHUP", web.id[:8])[0] == 0
    wait_for("the signals", lambda: all("got-HUP" in fleet.output(web, task) for task in ("main", "side")))
    assert ["got-USR1" in fleet.output(web, task) for task in ("main", "side")] == [False, True]
    fleet.until(web, "the event", lambda found: "Signaling: An operator sent SIGUSR1" in events(found, "side"))
    assert "no signal SIGNOPE" in operator.run("nomad", "alloc", "signal", "-s", "nope", web.id[:8])[2]


def test_a_command_ends_when_its_client_or_api_worker_is_killed_but_not_while_it_is_quiet_or_unread(
    operator, fleet, web
):
    (port,) = free_ports(1)
    doomed = fleet.cluster.worker("api", SERAI_HTTP_ADDR=f"127.0.0.1:{port}")
    connect(port).close()
    execute, size = ("alloc", "exec", "-task", "main", web.id, "sh", "-c"), 20_000_000 + random.randrange(10**6)
    quiet = [operator.start(program, *execute, "cat") for program in ("serai", "nomad")]
    ways = [("serai", {}), ("serai", {"SERAI_ADDR": operator.address}), ("nomad", {}), ("nomad", {})]
    ways.append(("nomad", {"NOMAD_ADDR": f"http://127.0.0.1:{port}"}))
    sleepers = [Sleepers() for _ in ways]
    clients = [
        operator.start(way, *execute, each.script, env=env) for (way, env), each in zip(ways, sleepers, strict=True)
    ]
    for each in sleepers:
        each.await_start()
    # One of them has input that its command never reads, so the api worker has stopped reading its socket.
    os.set_blocking(flooded := clients[3].stdin.fileno(), False)
    while select.select([], [flooded], [], 1)[1]:
        os.write(flooded, bytes(65536))
    unread = [operator.start(program, *execute, f"head -c {size} /dev/zero") for program in ("serai", "nomad")]

    def writers():
        return [each for each in psutil.process_iter(["cmdline"]) if str(size) in (each.info["cmdline"] or [])]

    wait_for("the writers", lambda: len(writers()) == 2)
    for process in (*clients[:-1], doomed):
        process.kill()
    for each in sleepers:
        each.await_end()
    assert len(writers()) == 2, "output that nobody reads holds its writer back"
    assert [len(each.communicate(timeout=120)[0]) for each in unread] == [size, size]
    assert [each.communicate(b"still here", 120)[0] for each in quiet] == [b"still here"] * 2


def test_an_interrupted_command_line_ends_its_command_at_once(operator, web):
    sleepers = Sleepers()
    client = operator.start("serai", "alloc", "exec", web.id, "sh", "-c", sleepers.script)
    assert client.stdout.readline() == b"ready\n"
    sleepers.await_start()
    client.send_signal(signal.SIGTERM)
    assert client.wait(60) == 143
    sleepers.await_end()


def test_a_command_whose_output_has_been_collected_gives_its_place_back(fleet, web):
    sessions = []
    for _ in range(MAX_SESSIONS + 1):
        sessions.append(fleet.client.execute(web.id, ["cat"]))
        assert (sessions[-1].communicate(b"x"), sessions[-1].exit_code) == ((b"x", b""), 0)


def test_a_node_runs_only_so_many_commands(fleet, web):
    def start():
        return wait_for("room", lambda: fleet.client.execute(web.id, ["cat"]), ignore=serai.SeraiError)

    sessions = [start() for _ in range(MAX_SESSIONS)]
    with pytest.raises(serai.SeraiError, match=f"already runs {MAX_SESSIONS} commands"):
        run(fleet.client, web, "true")
    for session in sessions:
        session.close()
    with start() as session:
        assert session.communicate(b"room") == (b"room", b"")
