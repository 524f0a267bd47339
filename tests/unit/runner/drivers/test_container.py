"""What the container drivers ask of an engine, and what they refuse, with no engine."""

import threading
from dataclasses import replace

import pytest

from serai.model.drivers import DRIVER_CONFIGS
from serai.model.drivers.config import ConfigError
from serai.model.drivers.docker import DockerConfig, advertises_own_address
from serai.model.problem import SeraiError
from serai.validation import start_failures
from serai_workers.runner.drivers.docker.container import container_body, under_init
from serai_workers.runner.drivers.docker.images import await_pull
from serai_workers.runner.drivers.docker.mounts import mount_fields
from serai_workers.runner.drivers.docker.network import Network
from serai_workers.runner.drivers.docker.permissions import Permissions
from serai_workers.runner.drivers.docker.process import signal_number
from serai_workers.runner.drivers.docker.sources import Sources
from serai_workers.runner.drivers.protocol import Run, TaskConfig
from serai_workers.runner.errors import RefusedError
from serai_workers.runner.extensions import GroupNetwork
from serai_workers.runner.state.folders import Folders
from tests.support.contexts import context_of

EVERYTHING = Permissions(privileged=True, volumes=True)


def task(options="", driver="docker", name="t", extra=""):
    image = "" if options.startswith("image =") else 'image = "a"'
    return f'task "{name}" {{\n driver = "{driver}"\n config {{\n {image}\n {options}\n }}\n {extra}\n }}\n'


class Start:
    """The first task of the group, on a runner that cannot pin."""

    def __init__(self, group, folder, **network):
        context = context_of(f'network {{\n port "web" {{}}\n }}\n {group}', folder)
        self.context, first = replace(context, network=GroupNetwork(**network)), context.group.tasks[0]
        self.run = Run(context.allocation.id, first, 1, Folders.of(folder, context.allocation.id))
        self.run.folders.make(first.name)
        self.folder = self.run.folders.task(first.name)

    def request(self, permissions=Permissions()):  # noqa: B008 - it is frozen
        first = self.run.task
        task_config = TaskConfig(self.context, first, {}, (), (), threading.Event(), self.context.event)
        options = DRIVER_CONFIGS[first.driver].read(first.config).container_options()
        body = container_body(task_config, options, permissions)
        files = Network(options, task_config).write_files(self.run, self.folder)
        sources = Sources(self.run, task_config, permissions, can_pin=lambda: False)
        return body | body["HostConfig"] | mount_fields(options, (), files, sources, permissions)


@pytest.mark.parametrize(
    ("driver", "options"),
    [
        *(("docker", f'ulimit {{ nofile = "{value}" }}') for value in ("1", "1:2", "-1", "1:", ":1", "x", "1:2:3", "")),
        *(("docker", f'volumes = ["{value}"]') for value in ("local:/a", "local:/a:ro", "/a", ":/a", "local:")),
        *(("docker", f'ports = ["{label}"]') for label in ("web", "other", "80")),
        *(("docker", f"port_map {{ {label} = 80 }}") for label in ("web", "other")),
        ("docker", 'mount { target = "/a" }'),
        ("docker", 'mount { source = "a" }'),
        ("docker", 'mount {\n target = "/a"\n volume_options { no_copy = true }\n }'),
        ("docker", "cpu_cfs_period = 1"),
        ("docker", 'isolation = "process"'),
        *(("podman", f'memory_swap = "{value}"') for value in ("-1", "1g", "-2", "lots")),
        ("podman", 'ports = ["other"]'),
        ("podman", 'work_dir = "/a"'),
        ("containerd-driver", 'ports = ["web"]'),
        ("containerd-driver", 'seccomp_profile = "/a"'),
    ],
)
def test_a_container_is_known_to_fail_just_when_the_driver_refuses_it(driver, options, tmp_path):
    start = Start(task(options, driver), tmp_path)
    try:
        start.request(EVERYTHING)
        refused = False
    except SeraiError:
        refused = True
    assert bool(start_failures(start.context.job)) == refused


@pytest.mark.parametrize(
    "options", ['shm_size = "${meta.shm}"', 'devices = ["${meta.device}"]', 'extra_hosts = ["a:${meta.ip}"]']
)
def test_a_value_that_the_node_fills_in_is_not_known_to_fail(options, tmp_path):
    assert not start_failures(Start(task(options, "podman"), tmp_path).context.job)


@pytest.mark.parametrize(
    ("driver", "options", "fields"),
    [
        ("docker", 'image = "https://hub.test/redis:7"', {"Image": "hub.test/redis:7"}),
        ("docker", "", {"CapDrop": ["NET_RAW"], "LogConfig": {"Type": "none"}, "StopTimeout": 5}),
        ("docker", "privileged = true", {"CapDrop": None}),
        ("docker", 'logging { driver = "local" }', {"LogConfig": {"Type": "local", "Config": {}}}),
        ("docker", "logging = []", {"LogConfig": {"Type": "none"}}),
        ("docker", 'extra_hosts = ["a:::1", "b:host-gateway"]', {"ExtraHosts": ("a:::1", "b:host-gateway")}),
        ("podman", 'image = "docker://redis"', {"Image": "redis", "NetworkMode": None}),
        ("podman", 'entrypoint = "/a b"\n args = ["c"]', {"Entrypoint": ("/a b",), "Cmd": ("c",)}),
        ("podman", 'entrypoint = ["/a", "b"]\n command = "c"', {"Entrypoint": ("/a", "b"), "Cmd": ["c"]}),
        ("podman", 'shm_size = "1.5GiB"\n memory_reservation = "100"', {"ShmSize": 3 << 29, "MemoryReservation": 100}),
        ("podman", "memory_swappiness = 0", {"MemorySwappiness": 0}),
        ("podman", 'userns = "keep-id:uid=200"', {"UsernsMode": "keep-id:uid=200"}),
        (
            "podman",
            'logging = { driver = "journald", options = [{ tag = "a" }] }',
            {"LogConfig": {"Type": "journald", "Config": {"tag": "a"}}},
        ),
        ("containerd-driver", 'args = ["c"]', {"Cmd": ("c",), "Entrypoint": None, "NetworkMode": "none"}),
    ],
)
def test_each_drivers_options_reach_the_engine(driver, options, fields, tmp_path):
    request = Start(task(options, driver), tmp_path).request(EVERYTHING)
    assert {name: request.get(name) for name in fields} == fields


def test_fstab_options_become_those_of_a_mount(tmp_path):
    options = 'mounts = [{ source = "/usr", target = "/b", options = ["bind", "ro", "rslave"] }]'
    (mount,) = Start(task(options, "containerd-driver"), tmp_path).request(EVERYTHING)["Mounts"]
    bind = {"Propagation": "rslave", "NonRecursive": True}
    assert mount == {"Type": "bind", "Source": "/usr", "Target": "/b", "ReadOnly": True, "BindOptions": bind}


@pytest.mark.parametrize(
    ("driver", "options", "said"),
    [
        ("docker", 'cgroupns = "host"', '"cgroupns" needs a node with SERAI_DOCKER_PRIVILEGED'),
        ("docker", 'volume_driver = "local"', '"volume_driver" needs a node with SERAI_DOCKER_VOLUMES'),
        ("docker", 'logging { config = { path = "/a" } }', "SERAI_DOCKER_VOLUMES"),
        ("docker", 'network_mode = "task:b"\n ipv4_address = "10.0.0.1"', '"ipv4_address" needs a network'),
        ("podman", 'volumes = ["local:/a:O,upperdir=/etc"]', "SERAI_DOCKER_VOLUMES"),
        ("podman", 'init = true\n init_path = "/sbin/init"', "SERAI_DOCKER_VOLUMES"),
        ("podman", 'userns = "host"', '"userns" needs a node with'),
        ("podman", 'apparmor_profile = "unconfined"', '"apparmor_profile" needs a node with'),
        ("containerd-driver", 'seccomp = true\n seccomp_profile = "/a"', '"seccomp_profile" needs a node with'),
        ("containerd-driver", 'mounts = [{ type = "bind", source = "/", target = "/a" }]', "SERAI_DOCKER_VOLUMES"),
    ],
)
def test_what_the_node_does_not_allow_is_refused_by_the_drivers_own_name_for_it(driver, options, said, tmp_path):
    with pytest.raises(RefusedError, match=said):
        Start(task(options, driver), tmp_path).request()


@pytest.mark.parametrize(
    ("driver", "config", "name"),
    [
        ("docker", {"extra_hosts": ["a\n1.1.1.1 b:10.0.0.1"]}, "extra_hosts.0"),
        ("podman", {"extra_hosts": ["a"]}, "extra_hosts.0"),
        ("podman", {"image": "dir:/a"}, "image"),
        ("podman", {"socket": "other"}, "socket"),
        ("podman", {"init_path": "/a"}, "init_path"),
        ("podman", {"devices": ["/dev/a:/b:x"]}, "devices.0"),
        ("podman", {"logging": {"driver": "k8s-file"}}, "logging.driver"),
        ("containerd-driver", {"privileged": True, "seccomp": True}, "seccomp"),
        ("containerd-driver", {"mounts": [{"target": "/a", "options": ["rbind", "noexec"]}]}, "mounts.0.*noexec"),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(driver, config, name):
    with pytest.raises(ConfigError, match=f'config option "{name}'):
        DRIVER_CONFIGS[driver].read({"image": "a"} | config)


def test_a_link_with_a_colon_cannot_make_the_engine_mount_another_path(tmp_path):
    start = Start(task('volumes = ["local/data:/data"]'), tmp_path)
    (start.folder / "local/data").symlink_to("other:/mnt")
    with pytest.raises(RefusedError, match="colon"):
        start.request()


def test_a_link_is_followed_inside_the_allocation_and_never_out_of_it(tmp_path):
    start = Start(task('volumes = ["local/in:/data"]'), tmp_path)
    (start.folder / "local/in").symlink_to("../tmp")
    assert f"{start.folder}/tmp:/data" in start.request()["Binds"]
    (start.folder / "tmp").rmdir()
    (start.folder / "tmp").symlink_to(tmp_path)
    with pytest.raises(RefusedError, match="through a link"):
        start.request(EVERYTHING)


@pytest.mark.parametrize("source", ["../alloc/data", "../other/local", ".."])
@pytest.mark.parametrize(
    ("lifecycle", "refused"),
    [
        ("", True),
        ('lifecycle { hook = "poststart" }', True),
        ('lifecycle {\n hook = "prestart"\n sidecar = true\n }', True),
        ('lifecycle { hook = "prestart" }', False),
        ('lifecycle { hook = "poststop" }', False),
    ],
)
def test_with_no_pins_a_shared_source_is_refused_just_if_another_task_may_be_running(
    source, lifecycle, refused, tmp_path
):
    start = Start(task(f'volumes = ["{source}:/data"]') + task(name="other", extra=lifecycle), tmp_path)
    if refused:
        with pytest.raises(RefusedError, match="could swap"):
            start.request()
    assert start.request(Permissions(volumes=refused))["Binds"][-1] == f"{(start.folder / source).resolve()}:/data"


def test_what_a_task_mounts_takes_the_place_of_the_networks_file(tmp_path):
    start = Start(task('volumes = ["local/hosts:/etc/hosts"]'), tmp_path, namespace_path="/ns")
    assert [bind for bind in start.request()["Binds"] if ":/etc/hosts" in bind] == [
        f"{start.folder}/local/hosts:/etc/hosts"
    ]


@pytest.mark.parametrize(
    ("body", "command"), [({}, ["/entry", "usual"]), ({"Cmd": ["a"]}, ["/entry", "a"]), ({"Entrypoint": ["a"]}, ["a"])]
)
def test_an_init_of_the_tasks_choice_runs_the_same_command(body, command):
    fields = under_init(body, {"Entrypoint": ["/entry"], "Cmd": ["usual"]})
    assert fields["Entrypoint"] + fields["Cmd"] == ["/run/podman-init", "--", *command]


def test_a_stopsignal_is_read_in_each_of_its_forms():
    forms = {"3": 3, "quit": 3, "SIGQUIT": 3, "SIGRTMIN+3": 37, "RTMAX-1": 63, "SIGRTMIN": 34, "": 0, "SIGRTMINx": 0}
    assert {text: signal_number(text) for text in forms} == forms


def test_a_soft_failure_of_the_login_tries_once_without_it_and_reports_the_first_failure():
    sent = []

    def pull(login):
        sent.append(login)
        yield {"error": f"failure {len(sent)}"}

    auth = {"username": "u", "password": "p", "email": "e"}
    config = DockerConfig.read({"image": "a", "auth": auth | {"server_address": "s"}, "auth_soft_fail": True})
    assert await_pull(pull, config, threading.Event()) == "failure 1"
    assert sent == [auth | {"serveraddress": "s"}, {}]


def test_only_a_user_defined_network_or_the_option_makes_a_service_take_the_containers_address():
    modes = ("", "bridge", "host", "none", "container:a", "weave")
    assert [mode for mode in modes if advertises_own_address("docker", {"network_mode": mode})] == ["weave"]
    assert advertises_own_address("docker", {"advertise_ipv6_address": True})
