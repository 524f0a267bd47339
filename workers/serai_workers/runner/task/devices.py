"""How a task reaches the devices that it holds: their IDs in its environment, and their files."""

import re
from pathlib import Path

from serai.model.device import AssignedDevice, devices_in
from serai.model.job import Task
from serai_workers.runner.errors import RefusedError
from serai_workers.runner.extensions import AllocationContext


def held_by(context: AllocationContext, task: Task) -> list[AssignedDevice]:
    return [device for device in context.allocation.claim.devices if device.task == task.name]


def is_nvidia_gpu(vendor: str, kind: str) -> bool:
    return (vendor, kind) == ("nvidia", "gpu")


def gpu_ids(context: AllocationContext, task: Task) -> list[str]:
    """The IDs of the task's NVIDIA GPUs."""
    return [device.id for device in held_by(context, task) if is_nvidia_gpu(device.vendor, device.type)]


def device_variables(context: AllocationContext, task: Task) -> dict[str, str]:
    """`VENDOR_VISIBLE_DEVICES` for each vendor, and CUDA's own variable. A task without a GPU is shown none."""
    by_name: dict[str, list[str]] = {}
    for device in held_by(context, task):
        by_name.setdefault(re.sub(r"\W", "_", device.vendor.upper()) + "_VISIBLE_DEVICES", []).append(device.id)
    found = {name: ",".join(ids) for name, ids in by_name.items()}
    if gpus := ",".join(gpu_ids(context, task)):
        return found | {"CUDA_VISIBLE_DEVICES": gpus, "NVIDIA_VISIBLE_DEVICES": gpus}
    node_has_gpus = any(is_nvidia_gpu(each.vendor, each.type) for each in devices_in(context.node.attributes))
    # A container that names a runtime or device files sees to its GPUs itself.
    if node_has_gpus and not (task.config.get("runtime") or task.config.get("devices")):
        return found | {"CUDA_VISIBLE_DEVICES": "", "NVIDIA_VISIBLE_DEVICES": "void"}
    return found


def device_files(context: AllocationContext, task: Task, *, with_gpus: bool = True) -> list[str]:
    """The files of the task's devices. Raises for a path that is not a device file under /dev."""
    keys = {each.key for each in held_by(context, task) if with_gpus or not is_nvidia_gpu(each.vendor, each.type)}
    if not keys:
        return []
    paths = {path: each for each in devices_in(context.node.attributes) if each.key in keys for path in each.paths}
    for path, device in paths.items():
        file = Path(path)
        if not (file.is_relative_to("/dev") and ".." not in file.parts and _is_device_file(file)):
            raise RefusedError(f'"{path}", a path of the device {device.id}, is not a device file under /dev')
    return list(paths)


def _is_device_file(file: Path) -> bool:
    return file.is_char_device() or file.is_block_device()
