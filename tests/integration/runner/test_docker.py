"""The docker driver against Podman with runc, in a network namespace that has no route out."""

import tarfile
import tempfile
import threading
import urllib.request
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path

import pytest

from serai.host.docker import connect
from serai_workers.runner.drivers.container import Permissions
from serai_workers.runner.drivers.engine import Docker
from serai_workers.runner.drivers.protocol import Order, Run
from serai_workers.runner.extensions import Network
from serai_workers.runner.folders import Folders
from serai_workers.runner.supervisor.handle import Launcher
from tests.support.contexts import context_of
from tests.support.files_server import serving
from tests.support.fleet import events, job, text
from tests.support.hosts import Lab
from tests.support.programs import cni_plugins, require, wait_for

IMAGE = "localhost/tiny:1"
PROGRAMS = ("sh", "cat", "dd", "httpd", "id", "ip", "nsenter", "seq", "sleep", "touch")


class Podman:
    def __init__(self, lab, folder):
        self.lab, self.host, self.address = lab, lab.host("engine"), f"unix://{folder}/docker.sock"
        (folder / "containers.conf").write_text(
            '[containers]\ndefault_ulimits = ["nofile=1024:1024", "nproc=1024:1024"]\n'
            f'[network]\nnetwork_backend = "cni"\nnetwork_config_dir = "{folder}/net"\n'
            f'cni_plugin_dirs = ["{cni_plugins()}"]\n'
        )
        with tarfile.open(folder / "image.tar", "w", dereference=True) as image:
            image.add(require("busybox"), "bin/busybox")
            for name in PROGRAMS:
                link = tarfile.TarInfo(f"bin/{name}")
                link.type, link.linkname = tarfile.SYMTYPE, "busybox"
                image.addfile(link)
        flags = f"""--root {folder}/root --runroot {folder}/run --tmpdir {folder}/tmp --storage-driver vfs
            --cgroup-manager cgroupfs --events-backend file --runtime {require("runc")}"""
        # conmon leaves a file in its working folder when a container runs out of memory.
        self._command = ["env", f"--chdir={folder}", require("podman"), *flags.split()]
        self._env = {"CONTAINERS_CONF": f"{folder}/containers.conf"}
        self._log = folder / "podman.log"
        self.run("import", folder / "image.tar", IMAGE)
        self.serve()

    def run(self, *words):
        return self.host.run(*self._command, *words, env=self._env)

    def serve(self):
        words = ("system", "service", "--time=0", self.address)
        self.service = self.host.start(*self._command, *words, log=self._log, env=self._env)
        self.api = wait_for("Podman", lambda: connect({"DOCKER_HOST": self.address}).api, ignore=Exception)

    def containers(self, allocation):
        return self.api.containers(all=True, filters={"label": f"serai.allocation={allocation.id}"})

    def close(self):
        self.run("rm", "--all", "--force", "--time=0")


@pytest.fixture(scope="module")
def podman():
    # Podman refuses a run folder with a path as long as pytest's.
    with tempfile.TemporaryDirectory() as folder, Lab() as lab, closing(Podman(lab, Path(folder))) as engine:
        yield engine


@pytest.fixture(scope="module")
def fleet(podman, shared_fleet):
    shared_fleet.add("one", DOCKER_HOST=podman.address, CONSUL_HTTP_TOKEN="runner-only")
    wait_for("the driver", lambda: "driver.docker" in shared_fleet.client.node("one").attributes)
    return shared_fleet


def container(script, config='network_mode = "none"', *, image=IMAGE, extra=""):
    return f"""task "main" {{
      driver = "docker"
      config {{
        image   = "{image}"
        command = "/bin/sh"
        args    = ["-c", {text(script)}]
        {config}
      }}
      resources {{ memory = 32 }}
      {extra}
    }}"""


def test_a_container_answers_on_its_mapped_port_and_is_removed_when_stopped(fleet, podman):
    page = 'template {\n data = "hello"\n destination = "local/www/index.html"\n }'
    config = 'ports = ["http"]\n volumes = ["local/www:/www:ro"]\n labels { team = "${NOMAD_JOB_ID}" }'
    script = "trap 'exit 0' TERM; httpd -p $NOMAD_PORT_http -h /www; while :; do sleep 0.1; done"
    allocation = fleet.start(
        job("site", 'network {\n port "http" { to = 80 }\n }', container(script, config, extra=page))
    )
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    url = f"http://127.0.0.1:{allocation.claim.ports[0].value}/"
    assert wait_for("an answer", lambda: podman.host.call(lambda: opener.open(url, timeout=5).read())) == b"hello"
    (found,) = podman.containers(allocation)
    limits = podman.api.inspect_container(found["Id"])["HostConfig"]
    assert (found["Labels"]["team"], limits["Memory"], limits["CpuShares"]) == ("site", 32 << 20, 100)

    fleet.client.stop("site")
    assert "Terminated: The task exited with code 0" in events(fleet.finished(allocation))
    assert podman.containers(allocation) == []


def test_a_container_gets_its_user_folders_and_both_streams(fleet):
    script = (
        "touch $NOMAD_TASK_DIR/a $NOMAD_ALLOC_DIR/data/b; id -u; echo $NOMAD_SECRETS_DIR$CONSUL_HTTP_TOKEN >&2; exit 3"
    )
    done = fleet.complete(job("streams", container(script, extra='user = "1234"'), kind="batch"))
    assert (fleet.output(done), fleet.output(done, stderr=True)) == ("1234\n", "/secrets\n")
    assert "exited with code 3" in done.state.description
    assert (fleet.machines["one"].folder(done) / "alloc/data/b").exists()


def test_a_container_killed_for_memory_says_so(fleet):
    done = fleet.complete(job("greedy", container("exec dd if=/dev/zero of=/dev/null bs=200M count=1"), kind="batch"))
    assert "more than its 32 MB of memory" in done.state.description


def test_a_missing_image_is_named_and_its_password_is_not(fleet, podman):
    with ExitStack() as stack:
        registry = podman.host.call(stack.enter_context, serving({}))
        image, auth = f"127.0.0.1:{registry.server_port}/none:1", 'auth {\n username = "me"\n password = "hush"\n }'
        done = fleet.complete(job("imageless", container("true", auth, image=image), kind="batch"))
    assert f'Could not pull the image "{image}"' in done.state.description
    assert "hush" not in done.state.model_dump_json() + fleet.cluster.logs()


@pytest.mark.parametrize(
    ("option", "said"),
    [
        ("privileged = true", "SERAI_DOCKER_PRIVILEGED"),
        ('volumes = ["../..:/others"]', "SERAI_DOCKER_VOLUMES"),
        ('storage_opt = { size = "1G" }', '"storage_opt" is not carried out'),
    ],
)
def test_what_the_node_does_not_allow_fails_by_name(fleet, podman, option, said):
    done = fleet.complete(job(f"refused-{option[0]}", container("true", option), kind="batch", attempts=2))
    assert said in done.state.description
    assert (done.state.tasks["main"].restarts, podman.containers(done)) == (0, [])


def test_output_and_exit_code_are_kept_while_no_runner_is_there(fleet, podman):
    script = "echo start; until [ -e /local/go ]; do sleep 0.1; done; seq 3; exit 7"
    allocation, machine = fleet.start(job("alone", container(script), kind="batch")), fleet.machines["one"]
    machine.kill_runner()
    (machine.folder(allocation) / "main/local/go").touch()
    wait_for("its end", lambda: podman.containers(allocation)[0]["State"] == "exited")
    machine.start_runner()
    done = fleet.finished(allocation)
    assert "exited with code 7" in done.state.description
    assert fleet.output(done).split() == ["start", "1", "2", "3"]


def test_a_container_outlives_a_restart_of_the_engines_service(fleet, podman):
    allocation = fleet.start(job("steady", container("until [ -e /local/go ]; do sleep 0.1; done"), kind="batch"))
    podman.service.kill()
    podman.service.wait()
    podman.serve()
    (fleet.machines["one"].folder(allocation) / "main/local/go").touch()
    done = fleet.finished(allocation)
    assert (done.client_status, done.state.tasks["main"].restarts) == ("complete", 0)


@pytest.mark.parametrize("joins_namespaces", [True, False], ids=["by-path", "through-a-container"])
def test_a_container_starts_inside_a_given_network_namespace(podman, tmp_path, joins_namespaces):
    other, path = podman.lab.host("other"), f"/run/namespace-{joins_namespaces}"
    podman.host.run("sh", "-c", f"touch {path}; mount --bind /proc/{other.pid}/ns/net {path}")
    context = context_of(container("ip addr", ""), tmp_path)
    context = replace(context, network=Network(namespace_path=path))
    task, folders = context.group.tasks[0], Folders.of(tmp_path, context.allocation.id)
    folders.make(task.name)
    with closing(Launcher()) as launcher:
        driver = Docker(launcher, Permissions(), IMAGE, {"DOCKER_HOST": podman.address})
        driver.joins_namespaces = joins_namespaces
        run = Run(context.allocation.id, task, 1, folders)
        assert driver.start(run, Order(context, task, {}, (), (), threading.Event(), print)).wait().code == 0
        driver.remove(run)
    assert f"inet {other.address}/24" in (folders.shared / "logs/main.stdout.0").read_text()
    assert not [each for each in podman.api.containers(all=True) if run.allocation_id in each["Names"][0]]
