"""Who may look inside a task, on a machine that has joined and through an API with TLS and ACLs."""

import json
import socket
from contextlib import closing, suppress
from urllib.parse import urlencode

import psutil
import pytest
from wsproto import ConnectionType, WSConnection, events

import serai
from tests.integration.runner.inspection import commands
from tests.support.api import connect
from tests.support.cluster import Cluster
from tests.support.fleet import Fleet, job, shell
from tests.support.programs import require, require_root
from tests.support.tls import Tls, trusting

RIGHTS = {
    "reader": [],
    "files": ["read-fs"],
    "execs": ["alloc-exec"],
    "node-only": ["alloc-node-exec"],
    "anywhere": ["alloc-exec", "alloc-node-exec"],
    "lifecycle": ["alloc-lifecycle"],
}
ACTION = 'action "hello" {\n command = "/bin/echo"\n args = ["hello"]\n }'


class Site(Fleet):
    def __init__(self, cluster):
        super().__init__(cluster)
        self.tls, self.address = Tls(cluster.folder / "tls"), f"https://127.0.0.1:{cluster.api_port}"
        with closing(self.tls.start_api(cluster, SERAI_ACL="true")) as http:
            self.tokens = {"root": (root := http.post("/v1/acl/bootstrap").json()["SecretID"])}
        self.http = connect(cluster.api_port, self.tls.ca, headers={"X-Nomad-Token": root})
        for name, capabilities in RIGHTS.items():
            rules = f'namespace "default" {{\n policy = "read"\n capabilities = {json.dumps(capabilities)}\n}}'
            self.http.post(f"/v1/acl/policy/{name}", json={"Name": name, "Rules": rules}).raise_for_status()
            self.tokens[name] = self.new_token(name)["SecretID"]
        code, printed = cluster.run("node", "token", "create")
        assert code == 0, printed
        del cluster.env["SERAI_REDIS_URL"]
        self.add("one", SERAI_ADDR=self.address, SERAI_JOIN_TOKEN=printed.split()[0], SERAI_STOP_TASKS_ON_EXIT="true")

    def new_token(self, policy):
        return self.http.post("/v1/acl/token", json={"Name": policy, "Type": "client", "Policies": [policy]}).json()

    def client_of(self, name):
        return serai.Client(self.address, token=self.tokens[name], ca_cert=self.tls.ca)

    def nomad(self, name, *words):
        env = {"NOMAD_ADDR": self.address, "NOMAD_CACERT": str(self.tls.ca), "NOMAD_TOKEN": self.tokens[name]}
        return self.cluster.run(*words, program="nomad", env=env)


class Socket:
    def __init__(self, site, allocation, command, headers, **query):
        raw = socket.create_connection(("127.0.0.1", site.cluster.api_port), 60)
        self._socket = trusting(site.tls.ca).wrap_socket(raw, server_hostname="127.0.0.1")
        self._protocol = WSConnection(ConnectionType.CLIENT)
        target = f"/v1/client/allocation/{allocation.id}/exec?{urlencode({'command': json.dumps(command)} | query)}"
        extra = [(name.encode(), value.encode()) for name, value in headers.items()]
        host = site.address.removeprefix("https://")
        self._socket.sendall(self._protocol.send(events.Request(host, target, extra_headers=extra)))
        self._events = self._receive()
        self.status = getattr(next(self._events), "status_code", 101)

    def _receive(self):
        while data := self._socket.recv(65536):
            self._protocol.receive_data(data)
            yield from self._protocol.events()

    def send(self, frame):
        self._socket.sendall(self._protocol.send(events.TextMessage(json.dumps(frame))))

    def to_the_end(self):
        """The frames that are no heartbeats, and the code and reason of the closing."""
        frames = []
        with self._socket:
            while not isinstance(event := next(self._events), events.CloseConnection):
                frames.append(json.loads(event.data))
        return list(filter(None, frames)), event.code, event.reason


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    require_root()
    require("bwrap")
    with closing(Cluster(tmp_path_factory.mktemp("site"))) as cluster, closing(Site(cluster)) as made:
        yield made


@pytest.fixture(scope="module")
def tasks(site):
    for driver in ("raw_exec", "exec"):
        site.submit(job(driver, shell("main", "exec sleep 900", driver=driver, extra=ACTION)))
    return {driver: site.running(driver)[0] for driver in ("raw_exec", "exec")}


def test_a_joined_machine_runs_commands_and_shows_files(site, tasks):
    assert "SERAI_REDIS_URL" not in psutil.Process(site.machines["one"].runner.pid).environ()
    with site.client_of("root") as client:
        for check in (commands.check_streams, commands.check_terminal, commands.check_closing):
            check(client, tasks["exec"])
        assert commands.run(client, tasks["exec"], "head -c 700000 /dev/zero > /local/zeros")[0] == 0
        assert b"".join(client.read_file(tasks["exec"].id, "main/local/zeros")) == bytes(700_000)
    assert site.nomad("execs", "alloc", "exec", tasks["exec"].id, "id", "-un") == (0, "nobody\n")


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("reader", set()),
        ("node-only", set()),
        ("files", {"list", "read"}),
        ("execs", {"exec", "action"}),
        ("anywhere", {"exec", "action", "exec on the node", "action on the node"}),
        ("lifecycle", {"signal"}),
    ],
)
def test_each_right_allows_just_its_own(site, tasks, name, expected):
    isolated, raw, allowed = tasks["exec"].id, tasks["raw_exec"].id, set()
    with site.client_of(name) as client:
        attempts = {
            "list": lambda: client.files(isolated),
            "read": lambda: client.read_file(isolated, "alloc/logs/main.stdout.0"),
            "exec": lambda: client.execute(isolated, ["true"]).close(),
            "action": lambda: client.run_action(isolated, "hello").close(),
            "exec on the node": lambda: client.execute(raw, ["true"]).close(),
            "action on the node": lambda: client.run_action(raw, "hello").close(),
            "signal": lambda: client.signal_allocation(isolated, "SIGCONT"),
        }
        for what, attempt in attempts.items():
            with suppress(serai.PermissionDeniedError):
                attempt()
                allowed.add(what)
    assert allowed == expected


def test_a_restart_without_its_right_is_denied_and_is_no_failure_of_an_allocation(site, tasks):
    with site.client_of("reader") as client, pytest.raises(serai.PermissionDeniedError, match="alloc-lifecycle"):
        client.restart_job("exec")


def test_nomads_command_line_is_told_which_right_it_lacks(site, tasks):
    for name, right in (("reader", "needs alloc-exec"), ("execs", "needs alloc-node-exec")):
        code, said = site.nomad(name, "alloc", "exec", tasks["raw_exec"].id, "true")
        assert code == 1 and right in said


def test_who_ran_a_command_is_logged_without_its_arguments(site, tasks):
    assert site.nomad("anywhere", "alloc", "exec", tasks["raw_exec"].id, "printf", "hunter2") == (0, "hunter2")
    assert site.nomad("anywhere", "alloc", "exec", tasks["raw_exec"].id, "login --password hunter2")[0] == 1
    logged = site.cluster.run("events", "-redis-url", site.cluster.url, "-n", "1000")[1]
    assert [line for line in logged.splitlines() if "allocation-exec-requested" in line and "printf" in line]
    assert 'by "anywhere"' in logged and "hunter2" not in logged + site.cluster.logs(1000)


def test_a_page_of_another_origin_cannot_open_the_socket(site, tasks):
    def status(origin, **query):
        headers = {"X-Nomad-Token": site.tokens["root"], "Origin": origin}
        return Socket(site, tasks["exec"], ["true"], headers, **query).status

    assert status("https://elsewhere.example") == status("null", ws_handshake="true") == 403
    assert status(site.address) == 101


def test_a_browser_sends_its_token_in_the_first_message(site, tasks):
    def outcome(first):
        opened = Socket(site, tasks["exec"], ["echo", "hi"], {"Origin": site.address}, ws_handshake="true")
        opened.send(first)
        return opened.to_the_end()

    frames, code, _ = outcome({"version": 1, "auth_token": site.tokens["execs"]})
    assert (frames[0], frames[-1], code) == (
        {"stdout": {"data": "aGkK"}},
        {"exited": True, "result": {"exit_code": 0}},
        1000,
    )
    assert outcome({"version": 1, "auth_token": site.tokens["reader"]})[2].startswith("Permission denied")
    assert "first message" in outcome([])[2]


def test_bad_requests_and_frames_are_refused(site, tasks):
    token = {"X-Nomad-Token": site.tokens["root"]}
    assert Socket(site, tasks["exec"], "true", token).status == 400
    assert Socket(site, tasks["exec"], ["true"], {}).status == 403
    assert "is a WebSocket" in site.http.get(f"/v1/client/allocation/{tasks['exec'].id}/exec").text
    assert site.http.get("/v1/jobs", headers={"Connection": "Upgrade", "Upgrade": "websocket"}).status_code == 200
    for frame, code in (({"stdin": {"data": 7}}, 1011), ({"tty_size": {"width": -1}}, 1011)):
        opened = Socket(site, tasks["exec"], ["cat"], token)
        opened.send(frame)
        assert opened.to_the_end()[1] == code


def test_deleting_a_token_ends_its_commands(site, tasks):
    token, sleepers = site.new_token("execs"), commands.Sleepers()
    opened = Socket(site, tasks["exec"], ["sh", "-c", sleepers.script], {"X-Nomad-Token": token["SecretID"]})
    sleepers.await_start()
    site.http.delete(f"/v1/acl/token/{token['AccessorID']}").raise_for_status()
    assert "Permission denied" in opened.to_the_end()[2]
    sleepers.await_end()
