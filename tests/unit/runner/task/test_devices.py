import threading
from dataclasses import replace

import pytest

from serai.model.allocation import Claim
from serai.scheduling.feasibility.devices import assign_devices, devices_of
from serai_workers.runner.drivers.docker.podman import pass_gpus
from serai_workers.runner.drivers.protocol import TaskConfig
from serai_workers.runner.errors import RefusedError
from serai_workers.runner.task.devices import device_files, device_variables
from tests.support.contexts import context_of
from tests.support.devices import gpus


def task(name, device="", config=""):
    block = f'device "{device}" {{}}' if device else ""
    return f'task "{name}" {{\ndriver = "docker"\nconfig {{\nimage = "x"\n{config}\n}}\nresources {{\n{block}\n}}\n}}\n'


def placed(tasks, attributes, folder):
    context = context_of(tasks, folder, attributes=attributes)
    held = assign_devices(devices_of(context.group), context.node, frozenset())
    return replace(context, allocation=context.allocation.changed(claim=Claim(devices=held)))


def test_each_task_of_a_group_is_shown_its_own_instances(tmp_path):
    tasks = task("a", "gpu") + task("b", "gpu") + task("c", "fpga") + task("d", config='runtime = "nvidia"')
    context = placed(tasks, gpus("G1", "G2") | gpus("f", kind="big-chips/fpga"), tmp_path)
    assert [device_variables(context, each) for each in context.group.tasks] == [
        {"CUDA_VISIBLE_DEVICES": "G1", "NVIDIA_VISIBLE_DEVICES": "G1"},
        {"CUDA_VISIBLE_DEVICES": "G2", "NVIDIA_VISIBLE_DEVICES": "G2"},
        {"CUDA_VISIBLE_DEVICES": "", "NVIDIA_VISIBLE_DEVICES": "void", "BIG_CHIPS_VISIBLE_DEVICES": "f"},
        {},
    ]


def test_a_node_without_gpus_sets_no_variable(tmp_path):
    context = placed(task("a"), {}, tmp_path)
    assert device_variables(context, context.group.tasks[0]) == {}


@pytest.mark.parametrize("path", ["/etc/passwd", "/dev", "/dev/absent", "/dev/../dev/null", "dev/null"])
def test_only_a_device_file_under_dev_is_passed(tmp_path, path):
    context = placed(task("a", "gpu"), gpus("G1", paths=f"/dev/null,{path}"), tmp_path)
    with pytest.raises(RefusedError, match=f'"{path}", a path of the device G1, is not a device file'):
        device_files(context, context.group.tasks[0])


@pytest.mark.parametrize("version", ["5.4.0", "5.10.1-dev", "6.0.0"])
def test_a_newer_podman_is_asked_for_a_gpu_by_its_cdi_name(tmp_path, version):
    context, host = placed(task("a", "gpu"), gpus("G1"), tmp_path), {"DeviceRequests": [{"Driver": "nvidia"}]}
    pass_gpus(version, host, TaskConfig(context, context.group.tasks[0], {}, (), (), threading.Event(), context.event))
    assert host == {"DeviceRequests": [{"Driver": "cdi", "DeviceIDs": ["nvidia.com/gpu=G1"]}]}
