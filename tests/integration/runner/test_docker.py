"""The drivers docker and containerd-driver on Docker's own engine, with the runner on the engine's host."""

import json
import os
from contextlib import ExitStack, closing, contextmanager

import pytest

from serai.host.docker import DockerError
from serai.model.node import HostVolume
from serai_workers.runner.drivers.docker.engine import container_name
from serai_workers.runner.drivers.protocol import VolumeBind
from serai_workers.runner.errors import PERMANENT, RefusedError
from tests.integration.runner.containers import Trial, container_task
from tests.integration.runner.mesh.site import Site
from tests.integration.runner.registry import registry
from tests.support.docker_engine import IMAGE, busybox_archive, docker_engine
from tests.support.executables import script
from tests.support.fleet import events, job
from tests.support.hosts import Lab
from tests.support.programs import wait_for

BRIDGE = 'network { mode = "bridge" }'
NO_NETWORK = 'network_mode = "none"\n'
OTHER = container_task("sleep 600", name="other")
PRIVATE = "127.0.0.1:5000/private:1"
GRACEFUL = "trap 'echo QUIT; exit' QUIT; trap 'echo TERM; exit' TERM; echo ready; while :; do sleep 0.1; done"
NET_RAW = 1 << 13


@pytest.fixture(scope="module")
def lab():
    with Lab() as lab:
        yield lab


@pytest.fixture(scope="module")
def engine(lab):
    with docker_engine(lab.host("one")) as running:
        running.import_image("graceful:1", "STOPSIGNAL SIGQUIT")
        yield running


@pytest.fixture(scope="module")
def site(lab, engine, tmp_path_factory):
    site = Site(lab, tmp_path_factory.mktemp("site"))
    (site.folder / "docker.sock").symlink_to(engine.folder / "docker.sock")
    site.machine("one", host=engine.host, consul=None, docker_network_image=IMAGE)
    return site


@pytest.fixture
def trial(engine, tmp_path):
    with closing(Trial(engine.address, tmp_path, engine.host.call)) as made:
        yield made


def printed(site, allocation, task="main"):
    return (site.machines[0].data_dir / "allocations" / allocation.id / f"alloc/logs/{task}.stdout.0").read_text()


def started(site, name, *blocks):
    """The job's allocation, once its task has printed `ready`."""
    site.run(job(name, *blocks))
    (allocation,) = site.running(name)
    wait_for("its output", lambda: "ready" in printed(site, allocation))
    return allocation


def finished(site, allocation_id):
    return wait_for("its end", lambda: (found := site.client.allocation(allocation_id)).state.finished and found, 120)


def completed(site, name, *blocks):
    done = finished(site, site.run(job(name, *blocks, kind="batch")).placements[0].id)
    assert done.client_status == "complete", site.events(name)
    return done


def test_the_probe_reports_the_engine(site):
    attributes = wait_for("the driver", lambda: "driver.docker" in (got := site.client.node("one").attributes) and got)
    assert (attributes["driver.containerd-driver"], attributes["driver.docker.bridge_ip"]) == ("1", "172.17.0.1")
    assert "runc" in attributes["driver.docker.runtimes"].split(",")
    assert "driver.podman" not in attributes


@pytest.mark.parametrize(
    ("driver", "kill_signal", "got"), [("docker", "", "QUIT"), ("containerd-driver", "SIGTERM", "TERM")]
)
def test_a_task_is_limited_found_again_and_stopped_by_its_own_or_its_images_signal(
    site, engine, driver, kill_signal, got
):
    extra = f'kill_signal = "{kill_signal}"\n kill_timeout = "60s"'
    task = container_task(GRACEFUL, "pids_limit = 40", driver=driver, image="graceful:1", extra=extra)
    allocation, machine = started(site, driver, BRIDGE, task), site.machines[0]
    (found,) = engine.docker("ps", "--quiet", f"--filter=label=serai.allocation={allocation.id}").split()
    limits = json.loads(engine.docker("inspect", found))[0]["HostConfig"]
    assert (limits["Memory"], limits["CpuShares"], limits["PidsLimit"]) == (32 << 20, 100, 40)
    machine.crash_runner()
    machine.start_runner()
    site.stop(driver)
    assert printed(site, allocation).split() == ["ready", got]
    assert site.client.allocation(allocation.id).state.tasks["main"].restarts == 0
    assert engine.docker("ps", "--all", "--quiet", f"--filter=name={allocation.id}") == ""
    assert not list(machine.data_dir.glob(f"containers/{allocation.id}*"))


@pytest.mark.parametrize("driver", ["docker", "containerd-driver"])
def test_a_task_is_held_to_its_memory(trial, driver):
    process = trial.start(container_task("dd if=/dev/zero of=/dev/null bs=200M count=1; sleep 600", driver=driver))
    wait_for("the kernel's verdict", lambda: trial.details()["State"]["OOMKilled"])
    process.signal(9)
    assert process.wait().out_of_memory


def test_a_batch_containers_peak_memory_is_read_from_the_engine_while_it_runs(site):
    done = completed(site, "measured", container_task("dd if=/dev/zero bs=16M count=1 | sleep 8", NO_NETWORK))
    assert 16 << 20 < done.state.tasks["main"].peak_memory_bytes <= 32 << 20


def test_the_containers_of_a_bridge_group_get_its_name_and_resolver_and_their_own_options(site):
    network = 'network {\n mode = "bridge"\n dns { servers = ["10.77.0.53"] }\n }'
    show = "hostname; hostname -i; grep -h -e db.test -e ^nameserver -e ^search /etc/hosts /etc/resolv.conf"
    config = 'hostname = "own"\n extra_hosts = ["db.test:10.77.0.9"]\n dns_search_domains = ["x.test"]'
    done = completed(site, "named", network, container_task(show, config), container_task(show, name="plain"))
    address, server = done.state.address, "nameserver 10.77.0.53"
    assert printed(site, done).splitlines() == ["own", address, "10.77.0.9 db.test", server, "search x.test"]
    assert printed(site, done, "plain").splitlines()[:3] == [done.id.replace("-", "")[:12], address, server]


def test_a_container_joins_another_task_by_the_name_that_nomad_gives_its_container(site):
    server = container_task("exec httpd -f -p 127.0.0.1:80 -h /etc", name="vpn", extra='kill_timeout = "100ms"')
    fetch = "until wget -qO- http://127.0.0.1/hosts; do sleep 0.1; done"
    client = container_task(fetch, 'network_mode = "container:vpn-${NOMAD_ALLOC_ID}"', extra="leader = true")
    assert "localhost" in printed(site, completed(site, "pair", server, client))


def test_a_service_has_its_containers_address_on_a_user_defined_network(site, engine):
    engine.docker("network", "create", "--subnet=10.66.0.0/24", "own")
    service = 'kill_timeout = "100ms"\n service {\n name = "routed"\n provider = "nomad"\n port = "http"\n }'
    task = container_task("echo ready; sleep 600", 'network_mode = "own"\n ipv4_address = "10.66.0.7"', extra=service)
    started(site, "routed", 'network {\n port "http" { to = 80 }\n }', task)
    (instance,) = wait_for("the service", lambda: site.client.services("routed"))
    assert (instance.address, instance.port) == ("10.66.0.7", 80)
    site.stop("routed")


def test_a_container_can_advertise_its_ipv6_address(trial, engine):
    engine.docker("network", "create", "--ipv6", "--subnet=fd00:66::/64", "six")
    config = 'network_mode = "six"\n ipv6_address = "fd00:66::7"\n advertise_ipv6_address = true'
    assert trial.start(container_task("sleep 600", config)).address == "fd00:66::7"


def test_the_groups_dns_block_wins_over_the_tasks_servers(trial):
    task = container_task("cat /etc/resolv.conf", 'dns_servers = ["10.77.0.6"]\n dns_options = ["ndots:3"]')
    lines = trial.output('network {\n dns { servers = ["10.77.0.5"] }\n }\n' + task).splitlines()
    assert [line for line in lines if line.startswith(("nameserver", "options"))] == [
        "nameserver 10.77.0.5",
        "options ndots:3",
    ]


def test_a_container_has_net_raw_only_if_it_asks_and_the_node_allows_it(trial):
    def capabilities(config):
        return int(trial.output(container_task("grep CapBnd /proc/1/status", NO_NETWORK + config)).split()[1], 16)

    assert capabilities("") == 0xA80405FB
    with pytest.raises(RefusedError, match=r"cap_add NET_RAW.*SERAI_DOCKER_EXTRA_CAPS"):
        capabilities('cap_add = ["net_raw"]')
    trial.allow(docker_extra_caps="sys_time, CAP_NET_RAW")
    assert capabilities('cap_add = ["net_raw"]\n cap_drop = ["all"]') == NET_RAW


def test_a_terminal_a_log_driver_and_a_health_check_are_the_tasks_to_choose(trial, engine):
    config = """tty = true
        cgroupns = "private"
        healthchecks { disable = true }
        logging {
          type = "json-file"
          config { max-size = "1m" }
        }"""
    assert trial.output(container_task("test -t 1 && echo out && echo err >&2", NO_NETWORK + config)) == "out\nerr\n"
    details = trial.details()
    assert engine.docker("logs", details["Id"]).split() == ["out", "err"]
    assert (details["Config"]["Healthcheck"], details["HostConfig"]["CgroupnsMode"]) == ({"Test": ["NONE"]}, "private")


def test_named_volumes_are_made_with_their_options_and_outlast_the_container(trial, engine):
    trial.allow(docker_volumes=True)
    config = """volume_driver = "local"
        volumes = ["kept:/kept"]
        mount {
          source = "small"
          target = "/small"
          volume_options {
            labels { team = "a" }
            driver_config {
              name = "local"
              options = { type = "tmpfs", device = "tmpfs", o = "size=1m" }
            }
          }
        }"""
    show = "echo hello > /kept/note; df -k /small | awk 'NR > 1 {print $2}'"
    assert trial.output(container_task(show, NO_NETWORK + config)) == "1024\n"
    trial.close()
    assert engine.docker("run", "--rm", "--network=none", "--volume=kept:/kept", IMAGE, "cat", "/kept/note") == "hello"
    assert engine.docker("volume", "ls", "--quiet", "--filter=label=team=a") == "small"


def test_an_option_that_the_engine_cannot_honour_fails_the_start_by_name(trial):
    with pytest.raises(DockerError, match="storage-opt"):
        trial.start(container_task("true", 'storage_opt = { size = "1G" }'))
    trial.allow(docker_privileged=True)
    with pytest.raises(RefusedError, match='"label=type:strict_t" needs SELinux'):
        trial.start(container_task("true", 'security_opt = ["label=type:strict_t"]'))


def test_a_stopped_container_of_the_same_name_makes_way(trial, engine):
    trial.prepare(container_task("echo new", NO_NETWORK))
    engine.docker("create", f"--name={container_name(trial.run)}", IMAGE, "echo", "old")
    assert trial.output() == "new\n"


def test_containerds_own_options_are_carried_out(trial, tmp_path):
    trial.allow(docker_privileged=True)
    rule = {"names": ["mkdir", "mkdirat"], "action": "SCMP_ACT_ERRNO"}
    (tmp_path / "seccomp.json").write_text(json.dumps({"defaultAction": "SCMP_ACT_ALLOW", "syscalls": [rule]}))
    config = f"""cwd = "/made"
        file_limit = 99
        shm_size   = "2M"
        host_dns   = false
        devices    = ["/dev/kmsg"]
        seccomp    = true
        seccomp_profile = "{tmp_path}/seccomp.json"
        mounts = [
          {{ type = "bind", source = "local", target = "/fixed", options = ["rbind", "ro"] }},
          {{ type = "tmpfs", target = "/scratch", options = ["size=8m"] }},
        ]"""
    show = "set -e; pwd; ulimit -n; df -k /dev/shm /scratch | awk 'NR > 1 {print $2}'; cat /etc/resolv.conf; "
    show += "ls /dev/kmsg /sys/class/net/*/ -d; cp /bin/busybox /scratch/echo; /scratch/echo runs; "
    show += "touch /fixed/a || mkdir /tmp/a || echo denied"
    said = ["/made", "99", "2048", "8192", "/dev/kmsg", "/sys/class/net/lo/", "runs", "denied"]
    assert trial.output(container_task(show, config, driver="containerd-driver")).split() == said


def test_a_containerd_task_has_the_hosts_network_when_it_asks(trial, engine):
    task = container_task("ip address", "host_network = true", driver="containerd-driver")
    assert f"inet {engine.host.address}/24" in trial.output(task)


@pytest.fixture
def elsewhere(tmp_path):
    """A folder that no task may mount."""
    (folder := tmp_path / "elsewhere").mkdir()
    (folder / "note").write_text("forbidden\n")
    return folder


@pytest.mark.parametrize(
    ("config", "source", "seen_at"),
    [
        ('volumes = ["../alloc/data:/data"]', "../alloc/data", "/data"),
        ('mount {\n type = "bind"\n source = "../alloc/data"\n target = "/data"\n }', "../alloc/data", "/data"),
        ("", "../alloc", "/alloc"),
        ("", "local", "/local"),
        ("", "secrets", "/secrets"),
    ],
)
def test_a_source_that_is_swapped_for_a_link_after_the_check_is_not_followed(trial, elsewhere, config, source, seen_at):
    trial.prepare(container_task("sleep 600", NO_NETWORK + config) + "\n" + OTHER)
    (path := (trial.folder / source).resolve()).joinpath("note").write_text("checked\n")
    trial.swap_before_the_start(path, elsewhere)
    trial.start()
    assert trial.driver.execute(trial.run, None, ["cat", f"{seen_at}/note"], 60) == (0, "checked\n")


def test_a_host_volume_inside_a_writable_one_cannot_be_swapped_either(trial, elsewhere, tmp_path):
    (inner := tmp_path / "outer/inner").mkdir(parents=True)
    (inner / "note").write_text("checked\n")
    offered = {path.name: HostVolume(path=str(path)) for path in (inner, inner.parent)}
    trial.prepare(container_task("cat /data/note", NO_NETWORK), host_volumes=offered)
    trial.volumes = (VolumeBind(str(inner), "/data", read_only=True),)
    trial.swap_before_the_start(inner, elsewhere)
    assert trial.output() == "checked\n"


@pytest.mark.parametrize("others", ["", OTHER], ids=["alone", "with another task"])
def test_a_folder_that_is_a_link_already_is_refused(trial, elsewhere, others):
    trial.prepare(container_task("true", NO_NETWORK) + "\n" + others)
    (trial.folder / "local").rmdir()
    (trial.folder / "local").symlink_to(elsewhere)
    with pytest.raises(PERMANENT, match="is a link"):
        trial.start()


def test_pins_go_with_their_container_and_leave_the_mounts_below_their_source(trial, engine):
    trial.prepare(container_task("cat /own/secrets/key", NO_NETWORK + 'volumes = [".:/own"]') + "\n" + OTHER)
    secrets = trial.folder / "secrets"
    with ExitStack() as undo:
        engine.host.run("mount", "--bind", "--make-shared", trial.folder, trial.folder)
        undo.callback(engine.host.run, "umount", "--lazy", trial.folder)
        engine.host.run("sh", "-ec", f"mount -t tmpfs tmpfs {secrets}; echo hush > {secrets}/key")
        assert trial.output() == "hush\n"
        trial.close()
        assert engine.host.run("cat", secrets / "key") == "hush\n"
    assert trial.run.allocation_id not in engine.host.run("sh", "-c", "cat /proc/self/mounts; ls /run/serai/mounts")


@contextmanager
def registry_with(engine, login):
    with ExitStack() as stack:
        engine.host.call(stack.enter_context, registry(busybox_archive(), 5000, login))
        yield


@pytest.fixture
def pull(trial, engine, monkeypatch):
    """Runs the private image, pulled with the logins of the engine's own client."""
    config = engine.folder / "client/config.json"
    before = config.read_text()
    monkeypatch.setenv("DOCKER_CONFIG", str(config.parent))
    yield lambda more="": trial.output(
        container_task("echo ran", f"{NO_NETWORK}force_pull = true\n{more}", image=PRIVATE)
    )
    config.write_text(before)


def test_a_renewed_login_or_a_new_credential_helper_serves_the_next_pull(engine, pull, tmp_path, monkeypatch):
    for password in ("monday", "tuesday"):
        with registry_with(engine, f"ci:{password}"):
            engine.docker("login", "--username=ci", "--password-stdin", "127.0.0.1:5000", stdin=password.encode())
            assert pull() == "ran\n"
    script(tmp_path / "bin/docker-credential-test", """echo '{"Username": "ci", "Secret": "wednesday"}'""")
    monkeypatch.setenv("PATH", f"{tmp_path}/bin:{os.environ['PATH']}")
    (engine.folder / "client/config.json").write_text('{"credHelpers": {"127.0.0.1:5000": "test"}}')
    with registry_with(engine, "ci:wednesday"):
        assert pull() == "ran\n"


@pytest.mark.filterwarnings("ignore:docker-credential")
def test_auth_soft_fail_pulls_a_public_image_although_the_credential_helper_fails(engine, pull):
    (engine.folder / "client/config.json").write_text('{"credsStore": "not-installed"}')
    with registry_with(engine, None):
        with pytest.raises(DockerError, match="docker-credential-not-installed"):
            pull()
        assert pull("auth_soft_fail = true") == "ran\n"


def test_an_archive_that_holds_no_image_fails_the_start(trial):
    trial.prepare(container_task("true", 'load = "image.tar"'))
    (trial.folder / "local/image.tar").write_bytes(b"not an archive")
    with pytest.raises(DockerError, match=r"image\.tar"):
        trial.start()


def test_a_restart_of_the_engine_is_not_blamed_on_memory(site, engine):
    allocation = started(site, "idle", container_task("echo ready; exec sleep 600", extra='kill_timeout = "1s"'))
    engine.stop()
    engine.start()
    (ending,) = (event for event in events(finished(site, allocation.id)) if event.startswith("Terminated"))
    assert "code 137" in ending and "memory" not in ending
