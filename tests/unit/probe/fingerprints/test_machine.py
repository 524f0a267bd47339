from ipaddress import ip_address
from itertools import count
from types import SimpleNamespace

import pytest

from serai.host.addresses import routed_interfaces
from serai.host.docker import DockerError, podman_endpoint
from serai.model.node import HostVolume, Reserved
from serai_workers.probe.fingerprints import drivers, memory, network, system, volumes
from serai_workers.probe.fingerprints.cpu import Cpu
from serai_workers.probe.fingerprints.disk import Disk
from tests.support.json_server import json_server

CPUS = "sys/devices/system/cpu"


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(f"{text}\n")
    return root


def test_the_operating_system_is_the_hosts(tmp_path):
    write(tmp_path, {"etc/os-release": '# it\'s\nID=ubuntu\nVERSION_ID="24.04"', "etc/debian_version": "trixie/sid"})
    write(tmp_path, {"sys/fs/cgroup/cgroup.controllers": "memory"})
    found = system.read(tmp_path).attributes
    assert (found["os.name"], found["os.version"], found["os.cgroups.version"]) == ("ubuntu", "24.04", "2")
    assert {"SIGHUP", "SIGUSR1"} < set(found["os.signals"].split(","))
    assert found["nomad.service_discovery"] == "true"


def test_compute_is_the_sum_of_each_cores_rated_speed(tmp_path):
    write(tmp_path, {f"{CPUS}/online": "0,2-3", "proc/cpuinfo": "model name\t: Chip @ 2.00GHz\ncpu MHz\t\t: 812.4"})
    write(tmp_path, {f"{CPUS}/cpu0/cpufreq/cpuinfo_max_freq": 3_000_000})
    reading = Cpu(tmp_path, None, Reserved(cpu_mhz=500, cores=(0,)))()
    assert reading.fields == {"cpu_mhz": 7000, "cores": [0, 2, 3]}
    assert (reading.attributes["cpu.usablecompute"], reading.attributes["cpu.reservablecores"]) == ("6500", "2")


def test_the_speed_of_the_moment_is_no_change_but_a_new_core_is(tmp_path):
    cpu = Cpu(write(tmp_path, {f"{CPUS}/online": "0", "proc/cpuinfo": "cpu MHz : 2400.1"}), None, Reserved())
    first = cpu()
    write(tmp_path, {"proc/cpuinfo": "cpu MHz : 800.0"})
    assert cpu() == first
    write(tmp_path, {f"{CPUS}/online": "0-1"})
    assert cpu().attributes["cpu.numcores"] == "2"


def test_an_unknown_speed_is_assumed_aloud_unless_it_is_set(tmp_path):
    write(tmp_path, {f"{CPUS}/online": "0-1"})
    assumed, given = Cpu(tmp_path, None, Reserved())(), Cpu(tmp_path, 5000, Reserved())()
    assert (assumed.fields["cpu_mhz"], len(assumed.notes)) == (2000, 1)
    assert (given.fields["cpu_mhz"], given.notes) == (5000, ())


def test_memory_is_the_total_and_never_what_is_free(tmp_path):
    write(tmp_path, {"proc/meminfo": "MemTotal:  2097152 kB\nMemFree: 5 kB"})
    assert memory.read(tmp_path, None).fields == {"memory_mb": 2048}
    assert memory.read(tmp_path, 512).attributes == {"memory.totalbytes": str(512 << 20)}


def test_a_drifting_disk_size_is_no_change_but_a_resize_is(tmp_path, monkeypatch):
    sizes = iter([1000, 1004, 2000])
    monkeypatch.setattr("shutil.disk_usage", lambda _: SimpleNamespace(total=next(sizes) << 20))
    disk = Disk(tmp_path / "not/yet/made", None)
    assert [disk().fields["disk_mb"] for _ in range(3)] == [1000, 1000, 2000]


def test_a_volume_is_offered_only_while_its_path_exists(tmp_path):
    wanted = {"data": HostVolume(path="/srv/data")}
    assert volumes.read(tmp_path, wanted).fields == {"host_volumes": {}}
    assert "No such file" in volumes.read(tmp_path, wanted).notes[0].message
    (tmp_path / "srv/data").mkdir(parents=True)
    assert list(volumes.read(tmp_path, wanted).fields["host_volumes"]) == ["data"]


def interfaces(**addresses):
    return {name: [ip_address(each) for each in text.split()] for name, text in addresses.items()}


MACHINE = interfaces(lo="127.0.0.1", docker0="172.17.0.1", eth0="fe80::1 fd00::5 10.0.0.5", eth1="192.168.1.5")


@pytest.mark.parametrize(
    ("found", "routed", "named", "address"),
    [
        (MACHINE, ["eth1"], {}, "192.168.1.5"),
        (MACHINE, [], {}, "10.0.0.5"),
        (interfaces(lo="127.0.0.1", serai0="172.26.64.1"), [], {}, "127.0.0.1"),
        (MACHINE, ["eth1"], {"default": "eth0"}, "10.0.0.5"),
        (MACHINE, ["eth1"], {"default": "fd00::/8"}, "fd00::5"),
        (MACHINE, ["eth1"], {"default": "wg0"}, "127.0.0.1"),
    ],
)
def test_the_nodes_address(found, routed, named, address):
    assert network.describe(found, routed, named).fields["address"] == address


def test_a_host_network_that_matches_nothing_is_left_out_with_a_note():
    reading = network.describe(MACHINE, [], {"private": "10.0.0.0/8", "vpn": "wg0"})
    assert reading.fields["host_networks"] == {"private": "10.0.0.5"}
    assert '"wg0"' in reading.notes[0].message


def test_a_host_network_has_every_address_of_one_family():
    found = {"eth1": [ip_address(each) for each in ("fd00::1", "10.0.0.5", "169.254.0.1", "10.0.0.6")]}
    networks = network.describe(found, [], {"lan": "eth1"}).fields["host_networks"]
    assert networks == {"lan": "10.0.0.5", "lan@10.0.0.6": "10.0.0.6"}


def test_the_default_route_with_the_lowest_metric_comes_first(tmp_path):
    rows = ["head", "wlan0 00000000 1 3 0 0 600 00000000", "eth0 00000000 1 3 0 0 100 00000000"]
    write(tmp_path, {"proc/net/route": "\n".join([*rows, "tun0 00000000 1 3 0 0 0 00000080"])})
    assert routed_interfaces(tmp_path) == ["eth0", "wlan0"]


def test_raw_exec_is_a_driver_only_where_enabled():
    assert (drivers.raw_exec(True).attributes, drivers.raw_exec(False).attributes) == ({"driver.raw_exec": "1"}, {})


def test_docker_is_a_driver_only_while_it_answers():
    version = (200, {"ApiVersion": "1.41", "Version": "24.0.7", "Os": "linux"})
    with json_server({"/version": version, "/v1.41/version": version, "/v1.41/_ping": (200, "OK")}) as server:
        engine = drivers.DockerEngine({"DOCKER_HOST": server.address}, count(step=2).__next__)
        assert engine().attributes == {
            "driver.docker": "1",
            "driver.containerd-driver": "1",
            "driver.docker.version": "24.0.7",
            "driver.docker.os_type": "linux",
        }
        server.answers["/v1.41/_ping"] = (500, "")
        with pytest.raises(DockerError, match="500"):
            engine()
    with pytest.raises(DockerError, match=f"^Cannot reach Docker at {server.address}: No such file or directory$"):
        engine()


@pytest.mark.parametrize(
    ("component", "attributes"),
    [("Podman Engine", {"driver.podman": "1", "driver.podman.version": "4.3.1"}), ("Engine", {})],
)
def test_podman_is_a_driver_only_if_the_engine_at_its_socket_is_podman(component, attributes):
    version = (200, {"ApiVersion": "1.41", "Version": "4.3.1", "Components": [{"Name": component}]})
    with json_server({"/version": version, "/v1.41/version": version, "/v1.41/_ping": (200, "OK")}) as server:
        reading = drivers.PodmanEngine({"CONTAINER_HOST": server.address})()
    assert (reading.attributes, bool(reading.notes)) == (attributes, not attributes)


@pytest.mark.parametrize(
    ("user", "environ", "path"),
    [(0, {"XDG_RUNTIME_DIR": "/x"}, "/run"), (7, {"XDG_RUNTIME_DIR": "/x"}, "/x"), (7, {}, "/run/user/7")],
)
def test_podmans_socket_is_by_default_that_of_the_user(monkeypatch, user, environ, path):
    monkeypatch.setattr("os.geteuid", lambda: user)
    assert podman_endpoint(environ).address == f"unix://{path}/podman/podman.sock"
