"""Devices from the probe to the task, with a stand-in for NVIDIA's library, and harmless files as device files."""

import json
import os
import tempfile
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import httpx
import pytest

from serai.host.docker import DockerError
from serai.model.allocation import Claim
from serai.scheduling.feasibility.devices import assign_devices, devices_of
from serai.scheduling.reconcile.reasons import DEVICE_FAILED
from tests.integration.runner.containers import Trial, container_task
from tests.support import nvml
from tests.support import podman as podman_engine
from tests.support.devices import gpus
from tests.support.docker_engine import docker_engine
from tests.support.executables import script
from tests.support.fleet import events, job, shell
from tests.support.hosts import Lab
from tests.support.programs import require, require_root, wait_for

A, B = {"uuid": "GPU-a"}, {"uuid": "GPU-b", "memory_mib": 16384, "Name": "Tesla T4"}
SHOW = 'echo "[${CUDA_VISIBLE_DEVICES-unset}] [$NVIDIA_VISIBLE_DEVICES]"'
GPU = 'device "nvidia/gpu" {}'
CARDS = {"one": "zero", "two": "null"}
"""The device that each card's file is a second name of."""


def asking(blocks, task):
    return task.replace("resources {", f"resources {{\n{blocks}\n").replace("memory = 32 }", "memory = 32\n}")


@pytest.fixture(scope="module")
def cards():
    require_root()
    with tempfile.TemporaryDirectory(dir="/dev", prefix="serai-test-") as folder:
        Path(folder).chmod(0o755)
        for name, like in CARDS.items():
            real = Path("/dev", like).stat()
            os.mknod(f"{folder}/{name}", real.st_mode, real.st_rdev)
            Path(folder, name).chmod(0o666)
        yield folder


@pytest.fixture(scope="module")
def fleet(shared_fleet, cards):
    require("bwrap")
    folder = shared_fleet.cluster.folder
    for name in ("library", "probes"):
        (folder / name).mkdir()
    env = nvml.environment(folder / "library")
    nvml.describe(env[nvml.VARIABLE], [A, B])
    lines = [f"device.acme/card/{name}{fact}" for name in CARDS for fact in ("=healthy", f"/paths={cards}/{name}")]
    lines += ["device.acme/file/f=healthy", "device.acme/file/f/paths=/etc/passwd"]
    script(folder / "probes/cards", "\n".join(f"echo {line}" for line in lines))
    shared_fleet.add("one", SERAI_PROBE_DIR=str(folder / "probes"), SERAI_STOP_TASKS_ON_EXIT="true", **env)
    shared_fleet.cluster.worker("placement")
    expected = {"device.nvidia/gpu/GPU-b", "device.acme/card/two"}
    wait_for("the devices", lambda: expected <= shared_fleet.client.node("one").attributes.keys())
    return shared_fleet


def set_gpus(fleet, *described):
    nvml.describe(fleet.machines["one"].env[nvml.VARIABLE], described)


def output_of(fleet, name, task):
    done = fleet.complete(job(name, task, kind="batch"))
    assert done.client_status == "complete", events(done)
    return fleet.output(done).splitlines()


def test_a_task_is_shown_its_own_gpus_and_a_task_without_one_none(fleet):
    large = 'device "gpu" {\nconstraint {\nattribute = "${device.attr.memory}"\noperator = ">"\nvalue = "40 GiB"\n}\n}'
    assert output_of(fleet, "large", asking(large, shell("main", SHOW))) == ["[GPU-a] [GPU-a]"]
    assert output_of(fleet, "both", asking(f"{GPU}\n{GPU}", shell("main", SHOW))) == ["[GPU-a,GPU-b] [GPU-a,GPU-b]"]
    assert output_of(fleet, "none", shell("main", SHOW)) == ["[] [void]"]
    assert output_of(fleet, "own", shell("main", SHOW, extra='env { CUDA_VISIBLE_DEVICES = "0" }')) == ["[0] [void]"]


def test_many_jobs_and_two_placement_workers_never_share_an_instance(fleet, tmp_path):
    alone = f'cd {tmp_path} && mkdir "$CUDA_VISIBLE_DEVICES" && sleep 0.1 && rmdir "$CUDA_VISIBLE_DEVICES"'
    names = [f"turn-{number}" for number in range(12)]
    for name in names:
        fleet.client.submit(job(name, asking(GPU, shell("main", alone)), kind="batch"))

    def ended():
        found = [each for name in names for each in fleet.client.allocations(name) if each.state.finished]
        return len(found) == len(names) and found

    assert {each.client_status for each in wait_for("the end of every job", ended, 120)} == {"complete"}


@pytest.mark.parametrize("driver", ["exec", "exec2"])
def test_a_sandbox_has_the_files_of_its_own_devices_alone(fleet, cards, driver):
    look = f"echo $ACME_VISIBLE_DEVICES; ls {cards}; head -c 3 {cards}/one | wc -c; echo > {cards}/one && echo written"
    look += f"; chown nobody {cards}/one || echo kept"
    task = shell("main", look, driver=driver, config='cap_add = ["chown"]' * (driver == "exec"))
    assert output_of(fleet, driver, asking('device "card" {}', task)) == ["one", "one", "3", "written", "kept"]
    assert output_of(fleet, f"{driver}-none", shell("main", f"ls {cards} || echo none", driver=driver)) == ["none"]


def test_under_exec2_only_a_task_with_a_gpu_may_name_its_threads_as_cuda_does(fleet):
    task = shell("main", "echo name > /proc/$$/task/$$/comm && echo yes || echo no", driver="exec2")
    assert (output_of(fleet, "names", asking(GPU, task)), output_of(fleet, "no-names", task)) == (["yes"], ["no"])


def test_a_path_that_is_no_device_file_is_not_shown(fleet):
    done = fleet.complete(job("file", asking('device "file" {}', shell("main", "true", driver="exec")), kind="batch"))
    assert done.client_status == "failed" and "is not a device file under /dev" in "".join(events(done))


def test_the_commands_of_serai_and_of_nomad_show_devices(fleet):
    cluster = fleet.cluster
    held = fleet.start(job("shown", asking('device "nvidia/gpu/Tesla T4" {}', shell("main", "exec sleep 600"))))
    assert ["nvidia/gpu/Tesla", "T4[GPU-b]", "healthy", held.id[:8]] in [
        line.split() for line in cluster.run("node", "status", "one")[1].splitlines()
    ]
    assert "nvidia/gpu/Tesla T4[GPU-b]" in cluster.run("alloc", "status", held.id)[1]

    cluster.worker("api")
    address = f"http://127.0.0.1:{cluster.api_port}"
    wait_for("the API", lambda: httpx.get(f"{address}/v1/nodes", trust_env=False).json(), ignore=httpx.HTTPError)

    def nomad(kind, *words):
        code, output = cluster.run(kind, "status", *words, program="nomad", env={"NOMAD_ADDR": address})
        assert code == 0, output
        return output

    groups = json.loads(nomad("node", "-json", held.node_id))["NodeResources"]["Devices"]
    (t4,) = (each for each in groups if each["Name"] == "Tesla T4")
    assert t4["Attributes"]["memory"] == {"Int": 16384, "Unit": "MiB"}
    assert [(each["ID"], each["Healthy"]) for each in t4["Instances"]] == [("GPU-b", True)]
    assert "16384 MiB" in nomad("node", "-verbose", held.node_id).partition("Device Group Attributes")[2]
    assert json.loads(nomad("alloc", "-json", held.id))["AllocatedResources"]["Tasks"]["main"]["Devices"] == [
        {"Vendor": "nvidia", "Type": "gpu", "Name": "Tesla T4", "DeviceIDs": ["GPU-b"]}
    ]
    fleet.client.stop("shown")
    fleet.finished(held)


def test_a_gpu_that_fails_moves_its_task_and_one_that_appears_wakes_it(fleet):
    fleet.submit(job("train", "count = 2", asking(GPU, shell("main", f"{SHOW}; exec sleep 600"))))
    on_a, on_b = sorted(fleet.running("train", 2), key=lambda each: each.claim.devices[0].id)
    set_gpus(fleet, A | {"lost": True}, B)
    assert fleet.finished(on_a).desired_description == DEVICE_FAILED
    said = fleet.cluster.run("why", "train")[1]
    assert "GPU-a is failed: GPU is lost" in said and f"GPU-b is held by {on_b.name}" in said

    set_gpus(fleet, A | {"lost": True}, B, {"uuid": "GPU-c"})
    (moved,) = (each for each in fleet.running("train", 2) if each.id != on_b.id)
    assert moved.previous_id == on_a.id
    assert wait_for("its output", lambda: fleet.output(moved)) == "[GPU-c] [GPU-c]\n"
    changes = [(each.type, each.new) for each in fleet.client.node_history("one") if each.key.endswith("/GPU-a")]
    assert changes[-1] == ("attribute-change", "failed: GPU is lost")
    assert fleet.cluster.run("fsck")[0] == 0
    fleet.client.stop("train")
    set_gpus(fleet, A, B)


def prepare(trial, group, attributes):
    trial.prepare(group, attributes=attributes)
    context = trial.context
    held = assign_devices(devices_of(context.group), context.node, frozenset())
    trial.context = replace(context, allocation=context.allocation.changed(claim=Claim(devices=held)))


def test_docker_asks_nvidias_hook_for_the_gpus_and_passes_other_devices_as_files(cards, tmp_path):
    attributes = gpus("GPU-a", "GPU-b", "GPU-c") | gpus("one", kind="acme/card", paths=f"{cards}/one")
    task = container_task(f"echo $NVIDIA_VISIBLE_DEVICES; head -c 3 {cards}/one | wc -c", 'network_mode = "none"')
    group = asking('device "gpu" { count = 2 }\ndevice "card" {}', task)
    with Lab() as lab, docker_engine(host := lab.host("one")) as engine:
        with closing(Trial(engine.address, tmp_path, host.call)) as trial:
            prepare(trial, group, attributes)
            with pytest.raises(DockerError, match='could not select device driver "nvidia"'):
                trial.start()

        # The engine looks for the hook of NVIDIA's container toolkit as it starts.
        engine.stop()
        script(tmp_path / "nvidia-container-runtime-hook", f'echo "$1" > {tmp_path}/called')
        engine.add_to_path(tmp_path)
        engine.start()
        with closing(Trial(engine.address, tmp_path, host.call)) as trial:
            prepare(trial, group, attributes)
            assert trial.output().split() == ["GPU-a,GPU-b", "3"]
            assert (tmp_path / "called").read_text() == "prestart\n"


def test_an_older_podman_gets_a_gpus_device_files(cards, tmp_path):
    task = container_task(f"ls {cards}", 'network_mode = "none"', driver="podman", image=podman_engine.IMAGE)
    with (
        tempfile.TemporaryDirectory() as folder,
        Lab() as lab,
        closing(podman_engine.Podman(lab, Path(folder))) as podman,
        closing(Trial(podman.address, tmp_path)) as trial,
    ):
        prepare(trial, asking(GPU, task), gpus("GPU-a", paths=f"{cards}/one") | gpus("GPU-b", paths=f"{cards}/two"))
        assert trial.output().split() == ["one"]
        assert any("passes only a GPU's device files" in message for message in trial.events)
