"""The api worker as a process."""

import socket
from contextlib import ExitStack

import httpx
import psutil

import serai
from tests.support.api import connect
from tests.support.cluster import stop
from tests.support.programs import wait_for
from tests.support.stories import small_job

WAITERS = 400


def ask(stack, port, path):
    """Sends a request, and leaves its reply to be read."""
    connection = stack.enter_context(socket.create_connection(("127.0.0.1", port), timeout=60))
    connection.sendall(f"GET {path} HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n".encode())
    return stack.enter_context(connection.makefile("rb"))


def connections_to(process, port):
    return sum(bool(each.raddr) and each.raddr.port == port for each in process.net_connections())


def test_hundreds_of_waiters_take_few_threads_and_connections(http, cluster):
    api = psutil.Process(cluster.processes[-1].pid)
    index = http.get("/v1/nodes").headers["X-Nomad-Index"]
    with ExitStack() as stack:
        replies = [ask(stack, cluster.api_port, f"/v1/nodes?index={index}&per_page={n % 50}") for n in range(WAITERS)]
        assert http.get("/v1/jobs").json() == []
        assert api.num_threads() < 30 and connections_to(api, cluster.redis_port) < 20
        cluster.client.report_nodes([serai.Node(name="newcomer")])
        assert all(b"newcomer" in reply.read() for reply in replies)


def test_sigterm_answers_those_who_wait_and_exits_cleanly(http, cluster):
    api, index = cluster.processes[-1], http.get("/v1/jobs").headers["X-Nomad-Index"]
    with ExitStack() as stack:
        query = ask(stack, cluster.api_port, f"/v1/jobs?index={index}")
        stream = ask(stack, cluster.api_port, "/v1/event/stream")
        assert b"200" in stream.readline()
        api.terminate()
        assert query.read().endswith(b"[]") and stream.read().endswith(b"0\r\n\r\n")
    assert api.wait(60) == 0
    assert '"level": "error"' not in (cluster.folder / "api.log").read_text()


def test_several_workers_share_a_port(cluster):
    cluster.redis()
    workers = [cluster.worker("api") for _ in range(2)]
    wait_for("both", lambda: (cluster.folder / "api.log").read_text().count('"listening"') == 2)
    with ExitStack() as stack:
        for _ in range(40):
            assert b"200" in ask(stack, cluster.api_port, "/v1/event/stream").readline()
        assert all(connections_to(psutil.Process(worker.pid), cluster.redis_port) for worker in workers)
    stop(workers[0])
    assert connect(cluster.api_port).get("/v1/jobs").json() == []


def test_an_outage_gives_503_with_its_cause_and_passes(http, cluster):
    cluster.client.report_nodes([serai.Node(name="one")])
    index = http.get("/v1/nodes").headers["X-Nomad-Index"]
    job = http.post("/v1/jobs/parse", json={"JobHCL": small_job("web")}).json()
    with ExitStack() as stack:
        waiting = ask(stack, cluster.api_port, f"/v1/nodes?index={index}")
        stop(cluster.processes[0])
        assert b"503" in waiting.readline()
    for reply in (http.get("/v1/nodes"), http.get("/v1/event/stream"), http.put("/v1/jobs", json={"Job": job})):
        assert reply.status_code == 503 and reply.text.startswith("Cannot reach Redis at")
    assert http.get("/healthz").status_code == 503

    # It comes back empty, and is at the old index again before the API looks.
    cluster.redis("--appendonly", "no")
    wait_for("Redis", cluster.client.queues, ignore=serai.SeraiError)
    cluster.client.report_nodes([serai.Node(name=name) for name in ("two", "three")])
    listed = wait_for("the API", lambda: http.get("/v1/nodes").raise_for_status(), ignore=httpx.HTTPStatusError)
    assert sorted(node["Name"] for node in listed.json()) == ["three", "two"]


def test_it_does_not_start_on_an_open_address_or_a_taken_port(cluster):
    code, output = cluster.run("worker", "api", "-http-addr", f"0.0.0.0:{cluster.api_port}")
    assert code == 1 and "set SERAI_HTTP_TOKEN" in output
    with socket.create_server(("127.0.0.1", cluster.api_port)):
        code, output = cluster.run("worker", "api")
    assert code == 1 and "Address already in use" in output and "Traceback" not in output
