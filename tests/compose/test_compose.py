"""What a user does with the Dockerfile and the compose file, on Docker's own engine."""

import functools
import re
import socket
import subprocess
import sys
from pathlib import Path

import httpx
import pytest

import serai
from serai.validation.implicit import BRIDGE_PLUGINS
from tests.compose.project import PASSWORD
from tests.support.docker_engine import IMAGE
from tests.support.programs import wait_for
from tests.support.stories import install_plugin, running

pytestmark = pytest.mark.timeout(1800)

REDIS_URL, TOKEN = f"redis://:{PASSWORD}@127.0.0.1:6379/0", "0123456789abcdef"
SCALE = ("--scale", "placement=3")
WORKERS = {"placement": 3, "validator": 1, "keeper": 1}
PATIENCE_S = 180

WEB = """job "web" {
  group "main" {
    network {
      mode = "bridge"
      port "http" {
        static = 8080
        to     = 80
      }
      dns { options = ["ndots:2"] }
    }
    task "serve" {
      driver = "docker"
      user   = "1000"
      config {
        image   = "IMAGE"
        command = "sh"
        args    = ["-c", "cd /tmp; cp /etc/resolv.conf /secrets/word .; hostname -i > address; exec httpd -f"]
      }
      template {
        data        = "hello"
        destination = "secrets/word"
      }
      kill_signal = "SIGKILL"
    }
  }
}""".replace("IMAGE", IMAGE)

ONCE = """job "once" {
  type = "batch"
  constraint {
    attribute = "${attr.NEEDS}"
    operator  = "is_set"
  }
  task "write" {
    driver = "docker"
    config {
      image   = "IMAGE"
      command = "sh"
      args    = ["-c", "echo hello > /local/greeting"]
    }
  }
}""".replace("IMAGE", IMAGE)


def on_the_engines_host(test):
    """Its loopback has the published ports."""
    return functools.wraps(test)(lambda project, **fixtures: project.host.call(test, project, **fixtures))


def eventually(what, condition):
    return wait_for(what, condition, PATIENCE_S, ignore=(serai.SeraiError, httpx.HTTPError))


def node_with(client, attribute):
    (node,) = eventually(attribute, lambda: [node for node in client.nodes() if attribute in node.attributes])
    return node


def enqueue(job):
    script = [sys.executable, Path(__file__).with_name("enqueue.py")]
    return subprocess.check_output(script, input=job, text=True, env={"SERAI_REDIS_URL": REDIS_URL})


def install_plugins(project):
    for name in BRIDGE_PLUGINS:
        install_plugin(name, project.plugins)


def allow_bridges(project):
    files = (project.folder / name for name in ("docker-compose.yml", "examples/compose-bridge.yml"))
    project.variables["COMPOSE_FILE"] = ":".join(map(str, files))


def served(lab, project, path):
    """What the job "web" answers another host."""
    url = f"http://{project.host.address}:8080/{path}"
    return eventually(url, lambda: lab.switch.call(httpx.get, url, trust_env=False).raise_for_status().text)


def stop_web(project, client):
    eventually("its stop", lambda: client.stop("web").wait(PATIENCE_S))
    eventually("the end of its namespace", lambda: not any(Path("/run/serai/netns").iterdir()))
    assert "--dport 8080" not in project.host.run("iptables-save")


def assert_ran_once(client):
    (done,) = eventually("its end", lambda: [a for a in client.allocations("once") if a.client_status == "complete"])
    assert [path.read_text() for path in Path("/var/lib/serai/allocations", done.id).rglob("greeting")] == ["hello\n"]


@on_the_engines_host
def test_a_scripts_job_waits_until_the_host_changes_and_then_its_container_answers(project, lab):
    project.compose("up", "--build", "--detach", *SCALE)
    allow_bridges(project)
    with serai.Client(REDIS_URL) as client:
        eventually("workers", lambda: {queue.name: len(queue.workers) for queue in client.queues()} == WORKERS)
        node_with(client, "driver.docker")
        node = node_with(client, "unique.network.ip-address")
        assert (node.name, node.address) == (socket.gethostname(), project.host.address)
        assert "-P FORWARD DROP" in project.host.run("iptables", "-S", "FORWARD")

        project.compose("--profile", "runner", "up", "--build", "--detach", *SCALE)
        eventually("the runner", lambda: client.node(node.id).has_runner)
        assert "the CNI plugins bridge, firewall, host-local and portmap in /opt/cni/bin" in project.logs("runner")
        assert "plugins.cni.version.bridge" in enqueue(WEB)
        assert running(client, "web") == []

        install_plugins(project)
        assert served(lab, project, "word") == "hello"
        assert served(lab, project, "resolv.conf") == "nameserver 10.77.0.1\nsearch lab.test\noptions ndots:2\n"
        assert served(lab, project, "address").startswith("172.26.64.")
        assert not client.node(node.id).attributes.keys() & {"driver.exec", "driver.raw_exec"}
        project.compose("exec", "runner", "sh", "-ec", "git --version; ssh -V")

        # The data, the node's ID, the task and its network outlive the containers that made them.
        (before,), tasks = running(client, "web"), project.engine.docker("ps", "--quiet", "--filter=name=serve")
        project.compose("up", "--detach", "--force-recreate", "--no-deps", "redis", "probe", "runner")
        assert served(lab, project, "word") == "hello"
        assert [each.id for each in eventually("Redis", lambda: running(client, "web"))] == [before.id]
        client.submit(ONCE.replace("NEEDS", "rack"))
        (probe := project.probes / "rack").write_text("#!/bin/sh\necho rack=r1\n")
        probe.chmod(0o755)
        assert_ran_once(client)
        assert [each.id for each in client.nodes()] == [node.id]
        assert tasks and project.engine.docker("ps", "--quiet", "--filter=name=serve") == tasks
        stop_web(project, client)

    project.compose("--profile=*", "stop")
    assert project.exit_codes() == {service: {0} for service in (*WORKERS, "probe", "runner", "redis")}
    assert PASSWORD not in project.logs()
    project.compose("--profile=*", "down")
    assert project.exit_codes() == {}
    assert "/volumes/" not in project.host.run("cat", "/proc/self/mounts")
    assert project.engine.docker("volume", "ls", "--quiet").split() == ["serai_keys", "serai_probe", "serai_redis"]


@on_the_engines_host
def test_the_profiles_work_and_a_runner_without_privileges_says_so_and_gets_no_bridge_group(project):
    install_plugins(project)
    profiles = ("--profile=api", "--profile=consul", "--profile=runner")
    project.compose(*profiles, "up", "--build", "--detach", SERAI_HTTP_TOKEN=TOKEN)
    with serai.Client(REDIS_URL) as client:
        for attribute in ("consul.version", "driver.docker", "plugins.cni.version.portmap", "network.mode.bridge"):
            node_with(client, attribute)
        said = project.logs("runner")
        assert "a privileged container" in said and "/run/serai as a shared mount" in said
        assert enqueue(WEB) == "missing network\n"
        assert "the runner needs a privileged container" in project.compose("exec", "runner", "serai", "why", "web")
        client.submit(ONCE.replace("NEEDS", "kernel.name"))
        assert_ran_once(client)
        assert client.allocations("web") == []

    with httpx.Client(base_url="http://127.0.0.1:4646", trust_env=False, timeout=60) as http:
        assert eventually("the API", lambda: http.get("/v1/jobs")).status_code == 403
        assert "main.js" in http.get("/ui/").text
        # The api writes the key that the runner's container then reads with.
        http.headers["X-Nomad-Token"] = TOKEN
        http.put("/v1/var/db", json={"Items": {"word": "opened"}}).raise_for_status()
        assert "opened" in project.compose("exec", "runner", "serai", "var", "get", "db")
    project.compose("stop", "api")
    assert project.exit_codes()["api"] == {0}


@on_the_engines_host
def test_three_commands_make_a_fleet_that_runs_a_bridge_group_and_has_no_port_but_the_apis(project, lab):
    install_plugins(project)
    allow_bridges(project)
    project.compose("up", "--build", "--detach", "server")
    eventually("the server", lambda: "The server is ready" in project.logs("server"))
    on_server = functools.partial(project.compose, "exec", "server")
    token = re.search(r"serai-join-[\w-]+", on_server("serai", "node", "token", "create"))[0]
    project.compose("up", "--build", "--detach", "agent", SERAI_JOIN_TOKEN=token)
    admin = re.search("SERAI_TOKEN=(.+)", on_server("cat", "/var/lib/serai/server/admin.env"))[1]
    (ca := Path("/run/ca.pem")).write_text(on_server("cat", "/var/lib/serai/tls/ca.pem"))
    with serai.Client(f"https://{project.host.address}:4646", token=admin, ca_cert=ca) as client:
        node = node_with(client, "driver.docker")
        project.compose("up", "--detach", "--force-recreate", "server", "server-redis", "agent")
        eventually("the API", client.nodes)
        client.submit(WEB)
        assert served(lab, project, "word") == "hello"
        assert [each.id for each in client.nodes()] == [node.id]
        assert "driver.exec" not in client.node(node.id).attributes
        stop_web(project, client)
    assert re.findall(r":(\d+) ", project.host.run("ss", "-Hltn")) == ["4646"]
    project.compose("--profile=*", "stop")
    assert project.exit_codes() == {service: {0} for service in ("server", "server-redis", "agent")}
