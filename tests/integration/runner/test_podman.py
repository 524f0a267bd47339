"""The podman driver, and the docker driver on Podman's socket, in a network namespace that has no route out.

The runner is outside the engine's mount namespace, so it cannot pin a mount's source.
"""

import tempfile
import urllib.request
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path

import pytest
from docker.errors import APIError

from serai.model.runner_request import RunnerRequest
from serai.store.nodes import runner_requests
from serai_workers.runner.errors import RefusedError
from serai_workers.runner.extensions import GroupNetwork
from serai_workers.runner.supervisor.handle import Supervisor
from tests.integration.runner.containers import Trial, container_task
from tests.integration.runner.registry import registry
from tests.support.files_server import serving
from tests.support.fleet import events, job
from tests.support.hosts import Lab
from tests.support.podman import IMAGE, REGISTRY, REGISTRY_PORT, Podman
from tests.support.programs import wait_for


def container(script, config='network_mode = "none"', **options):
    return container_task(script, config, **{"image": IMAGE} | options)


def podman_task(script, config='network_mode = "none"', **options):
    return container(script, config, driver="podman", **options)


@pytest.fixture(scope="module")
def podman():
    # Podman refuses a run folder with a path as long as pytest's.
    with tempfile.TemporaryDirectory() as folder, Lab() as lab, closing(Podman(lab, Path(folder))) as engine:
        yield engine


@pytest.fixture(scope="module")
def fleet(podman, shared_fleet):
    (volume := shared_fleet.cluster.folder / "volume").mkdir()
    shared_fleet.add(
        "one",
        SERAI_HOST_VOLUMES=f'{{"shared": "{volume}"}}',
        DOCKER_HOST=podman.address,
        CONTAINER_HOST=podman.address,
        CONSUL_HTTP_TOKEN="runner-only",
    )
    wait_for("the driver", lambda: {"driver.docker", "driver.podman"} <= {*shared_fleet.client.node("one").attributes})
    return shared_fleet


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

    request = RunnerRequest(action="measure", allocation_id=allocation.id)
    assert runner_requests.ask(fleet.client._cluster._store, allocation.node_id, "one", request).tasks["main"].rss_bytes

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


def test_an_image_is_pulled_with_its_password_which_no_failure_shows(fleet, podman):
    def pulled(name, image, password):
        config = f'network_mode = "none"\n auth {{\n username = "me"\n password = "{password}"\n }}'
        return fleet.complete(job(name, container("echo pulled", config, image=f"{REGISTRY}/{image}"), kind="batch"))

    with ExitStack() as stack:
        podman.host.call(stack.enter_context, registry(podman.files.read_bytes(), REGISTRY_PORT, "me:hush"))
        missing, refused = pulled("missing", "none:1", "hush"), pulled("wrong", "private:1", "hush-not")
        assert fleet.output(pulled("right", "private:1", "hush")) == "pulled\n"
    assert f'Could not pull the image "{REGISTRY}/none:1"' in missing.state.description
    assert "unauthorized" in refused.state.description
    assert "hush" not in missing.state.model_dump_json() + refused.state.model_dump_json() + fleet.cluster.logs()


def test_an_image_can_be_loaded_from_an_artifact(fleet, podman, tmp_path):
    podman.run("tag", IMAGE, f"{REGISTRY}/saved:1")
    podman.run("save", "--output", tmp_path / "saved.tar", f"{REGISTRY}/saved:1")
    podman.run("untag", IMAGE, f"{REGISTRY}/saved:1")
    with serving({"/saved.tar": (tmp_path / "saved.tar").read_bytes()}) as server:
        artifact = f'artifact {{ source = "{server.url}/saved.tar?archive=false" }}'
        config = 'network_mode = "none"\n load = "saved.tar"'
        task = container("echo loaded", config, image=f"{REGISTRY}/saved:1", extra=artifact)
        assert fleet.output(fleet.complete(job("loaded", task, kind="batch"))) == "loaded\n"


def test_a_container_gets_its_host_volume_and_the_options_that_confine_it(fleet):
    volume = 'volume "v" {\n type = "host"\n source = "shared"\n }'
    mount = 'volume_mount {\n volume = "v"\n destination = "/data"\n }'
    config = """network_mode = "none"
        hostname = "box"
        readonly_rootfs = true
        work_dir = "/data"
        ulimit = { nofile = "99:100", nproc = 1024 }
        sysctl = { "net.core.somaxconn" = 77 }
        mount {
          type   = "tmpfs"
          target = "/scratch"
        }"""
    script = "! touch /no && touch made /scratch/a && ulimit -n && "
    script += "cat /proc/sys/kernel/hostname /proc/sys/net/core/somaxconn"
    done = fleet.complete(job("confined", volume, container(script, config, extra=mount), kind="batch"))
    assert fleet.output(done).split() == ["99", "box", "77"], events(done)
    assert (fleet.cluster.folder / "volume/made").exists()


@pytest.mark.parametrize(
    ("option", "said"),
    [
        ("privileged = true", "SERAI_DOCKER_PRIVILEGED"),
        ('volumes = ["../..:/others"]', "SERAI_DOCKER_VOLUMES"),
        ('isolation = "process"', '"isolation" is not carried out'),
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


@pytest.fixture
def trial(podman, tmp_path):
    with closing(Trial(podman.address, tmp_path)) as made:
        yield made


def test_a_podman_task_runs_within_its_limits_is_found_again_and_stops_by_its_images_signal(fleet, podman):
    podman.run("import", "--change=STOPSIGNAL SIGQUIT", podman.files, "localhost/graceful:1")
    script = "trap 'echo quit; exit 0' QUIT; httpd -p 80 -h /etc; echo ready; while :; do sleep 0.1; done"
    config = 'ports = ["http"]\n memory_reservation = "16m"\n memory_swap = "48M"\n pids_limit = 40'
    task = podman_task(script, config, image="docker://localhost/graceful:1", extra='kill_timeout = "60s"')
    allocation = fleet.start(job("pod", 'network {\n port "http" { to = 80 }\n }', task))
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    url = f"http://127.0.0.1:{allocation.claim.ports[0].value}/hosts"
    assert b"localhost" in wait_for("an answer", lambda: podman.host.call(lambda: opener.open(url, timeout=5).read()))
    (found,) = podman.containers(allocation)
    limits = podman.api.inspect_container(found["Id"])["HostConfig"]
    assert [limits[name] >> 20 for name in ("Memory", "MemoryReservation", "MemorySwap")] == [32, 16, 48]
    assert limits["PidsLimit"] == 40

    machine = fleet.machines["one"]
    machine.kill_runner()
    machine.start_runner()
    fleet.client.stop("pod")
    done = fleet.finished(allocation)
    assert (fleet.output(done).split(), done.state.tasks["main"].restarts) == (["ready", "quit"], 0)
    assert podman.containers(allocation) == []


def test_a_podman_task_is_held_to_its_memory(trial):
    ending = trial.start(podman_task("exec dd if=/dev/zero of=/dev/null bs=200M count=1")).wait()
    assert ending.code == 137


def test_a_podman_task_may_swap_without_limit(trial):
    trial.start(podman_task("true", 'network_mode = "none"\n memory_swap = "-1"\n memory_swappiness = 7')).wait()
    assert trial.details()["HostConfig"]["MemorySwap"] > 1 << 50


def test_podmans_own_options_are_carried_out(trial):
    trial.allow(docker_privileged=True, docker_volumes=True)
    config = """network_mode = "none"
        working_dir = "/tmp"
        tmpfs       = ["/scratch:size=1m"]
        shm_size    = "2m"
        devices     = ["/dev/null:/dev/void:rw"]
        dns         = ["10.77.0.53"]
        extra_hosts = ["six.test:[fd00::9]"]
        init        = true
        init_path   = "/usr/libexec/podman/catatonit"
        tty         = true
        logging     = { driver = "nomad" }"""
    script = (
        "pwd; df -k /scratch /dev/shm | awk 'NR > 1 {print $2}'; find /dev/void; grep -o 10.77.0.53 /etc/resolv.conf"
    )
    script += "; grep six /etc/hosts; cat /proc/1/comm; test -t 1 && echo terminal >&2"
    said = ["/tmp", "1024", "2048", "/dev/void", "10.77.0.53", "fd00::9", "six.test", "podman-init", "terminal"]
    assert trial.output(podman_task(script, config)).split() == said


def test_podman_gives_a_container_the_address_and_user_namespace_that_it_asks_for(trial):
    config = """ipv4_address = "10.88.7.7"
        static_mac   = "02:00:00:00:07:07" """
    output = trial.output(podman_task("ip address show eth0", config))
    assert "inet 10.88.7.7/" in output and "02:00:00:00:07:07" in output


def test_a_podman_task_joins_the_network_of_another_task(fleet):
    server = podman_task("exec httpd -f -p 127.0.0.1:80 -h /etc", name="pod", extra='kill_timeout = "100ms"')
    script = "until wget -qO- http://127.0.0.1/hostname; do sleep 0.1; done; echo reached"
    client = podman_task(script, 'network_mode = "task:pod"', extra="leader = true")
    assert fleet.output(fleet.complete(job("pair", server, client, kind="batch")), "main").endswith("reached\n")


def test_a_container_whose_network_another_has_joined_is_removed_with_that_one(podman, trial):
    trial.start(podman_task("sleep 600", name="pod") + "\n" + podman_task("sleep 600", 'network_mode = "task:pod"'))
    pod, trial.run = trial.run, replace(trial.run, task=trial.context.group.tasks[1])
    joined = trial.start()
    (process := trial.driver.attach(pod)).signal(9)
    process.wait()
    trial.driver.remove(pod)
    assert trial.details()["State"]["Running"]
    joined.signal(9)
    joined.wait()
    trial.driver.remove(trial.run)
    assert podman.containers(trial.context.allocation) == []


def test_podman_pulls_a_short_name_from_its_own_registries_and_only_once(trial, podman):
    config = 'network_mode = "none"\n auth {\n username = "me"\n password = "hush"\n tls_verify = false\n }'
    podman.run("rmi", "--ignore", "--force", f"{REGISTRY}/private:1")
    task = podman_task("echo pulled", config, image="docker://private:1")
    with ExitStack() as stack:
        podman.host.call(stack.enter_context, registry(podman.files.read_bytes(), REGISTRY_PORT, "me:hush"))
        assert trial.output(task) == "pulled\n"
    trial.events.clear()
    assert (trial.output(task), trial.events) == ("pulled\n", [])


@pytest.mark.parametrize("transport", ["docker-archive", "oci-archive"])
def test_podman_runs_an_image_from_an_archive(trial, podman, transport):
    trial.prepare(podman_task("echo loaded", image=f"{transport}:local/image.tar"))
    podman.run("save", f"--format={transport}", "--output", trial.folder / "local/image.tar", IMAGE)
    assert trial.output() == "loaded\n"


def test_a_runner_that_cannot_pin_refuses_a_source_that_a_running_task_could_swap(trial):
    other = podman_task("sleep 600", name="other")
    with pytest.raises(RefusedError, match=r'could swap "\.\./alloc/data" for a link'):
        trial.start(podman_task("true", 'volumes = ["../alloc/data:/data"]') + "\n" + other)
    own = podman_task("echo ran", 'network_mode = "none"\n volumes = ["local/new:/data", "../alloc:/shared"]')
    assert trial.output(f"{own}\n{other}") == "ran\n"


def test_a_runner_beside_podman_pins_a_source_that_is_swapped_after_the_check(podman, tmp_path):
    (tmp_path / "elsewhere").mkdir()
    with closing(Trial(podman.address, tmp_path, podman.host.call)) as trial:
        task = podman_task("ls /data", 'network_mode = "none"\n volumes = ["../alloc/data:/data"]')
        trial.prepare(task + "\n" + podman_task("sleep 600", name="other"))
        (trial.run.folders.shared / "data/checked").touch()
        trial.swap_before_the_start(trial.run.folders.shared / "data", tmp_path / "elsewhere")
        assert trial.output() == "checked\n"


def test_a_runtime_that_podman_would_ignore_is_refused(trial):
    with pytest.raises(RefusedError, match='runtime = "runsc": every container gets "runc"'):
        trial.start(container("true", 'runtime = "runsc"'))


def test_a_comma_cannot_give_a_mount_another_source(trial, tmp_path):
    config = f'mount {{\n type = "bind"\n source = "local"\n target = "/x,source={tmp_path}"\n }}'
    with pytest.raises(RefusedError, match="comma"):
        trial.start(container("true", config))


def test_a_container_starts_inside_a_given_network_namespace(podman, trial):
    other, path = podman.lab.host("other"), "/run/namespace"
    podman.host.run("sh", "-c", f"touch {path}; mount --bind /proc/{other.pid}/ns/net {path}")
    trial.prepare(podman_task("ip addr; hostname -i", 'extra_hosts = ["db.test:10.77.0.9"]'))
    trial.context = replace(trial.context, network=GroupNetwork(namespace_path=path, address=other.address))
    output = trial.output()
    assert f"inet {other.address}/24" in output and output.endswith(f"\n{other.address}\n")


def test_attaching_just_after_a_containers_end_does_not_lose_its_exit_code(podman, trial):
    trial.start(container("exit 7")).wait()
    Supervisor(trial.run.state_dir).join()
    # Between a container's end and its cleanup, Podman refuses to attach.
    podman.run("container", "cleanup", podman.containers(trial.context.allocation)[0]["Id"])
    trial.driver._copy_output(trial.run, terminal=False)
    # A busy engine has many events to read before it comes to this container's.
    logged = podman.events_file.read_text()
    podman.events_file.write_text(logged.splitlines(keepends=True)[0] * 200_000 + logged)
    ending = trial.driver.attach(trial.run).wait()
    podman.events_file.write_text(logged)
    assert ending.code == 7
    trial.driver.remove(trial.run)
    assert podman.containers(trial.context.allocation) == []


@pytest.mark.parametrize(
    ("call", "fault"),
    [
        # Podman's answer when the container's process ends while it is being described.
        ("inspect_container", APIError("500", explanation="read /proc/9/cgroup: no such process")),
        ("start", ConnectionResetError()),
    ],
)
def test_a_container_that_ran_is_no_failed_start_although_an_answer_was_lost(trial, call, fault):
    api = trial.engine.api

    def fail_once(name):
        delattr(api, call)
        getattr(api, call)(name)
        raise fault

    setattr(api, call, fail_once)
    assert trial.start(container("exit 7")).wait().code == 7
