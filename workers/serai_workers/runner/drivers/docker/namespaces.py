"""Putting a container in namespaces that are there already: its group's network, or those of another task."""

import time
from typing import Any

from serai.host.docker import DockerError
from serai.model.drivers.docker import ContainerOptions, DockerConfig
from serai_workers.runner.drivers.docker import images
from serai_workers.runner.drivers.docker.engine import Engine, container_name
from serai_workers.runner.drivers.protocol import Run, TaskConfig
from serai_workers.runner.errors import CancelledError, RefusedError

ENTER_TIMEOUT_S = 30


def helper_name(run: Run) -> str:
    return f"{container_name(run)}.network"


def join_group(
    engine: Engine, body: dict[str, Any], run: Run, task_config: TaskConfig, hostname: str, helper_image: str
) -> None:
    """Changes the request so that the container starts in the group's network, under that host name."""
    path = task_config.context.network.namespace_path
    if engine.is_podman:
        body["HostConfig"]["NetworkMode"] = f"ns:{path}"
        if body["HostConfig"].get("UTSMode") != "host":
            body["Hostname"] = hostname
        return
    # Docker cannot join a namespace by its path. So a helper enters it, and lends the task its network and its name.
    name = helper_name(run)
    images.ensure_present(engine, ContainerOptions(DockerConfig(image=helper_image)), run, task_config)
    helper = {
        "Image": helper_image,
        "Entrypoint": ["nsenter", "--net=/netns", "sh", "-c", "echo entered; exec sleep 2147483647"],
        "Hostname": hostname,
        # As a container's first process, sleep ignores SIGTERM, and would hold up an engine that is stopping.
        "StopSignal": "SIGKILL",
        "HostConfig": {
            "NetworkMode": "none",
            "Privileged": True,
            "Mounts": [{"Type": "bind", "Source": path, "Target": "/netns"}],
            "LogConfig": {"Type": "json-file"},
        },
    }
    engine.api.create_container_from_config(helper, name)
    engine.api.start(name)
    deadline = time.monotonic() + ENTER_TIMEOUT_S
    while b"entered" not in (output := engine.api.logs(name)):
        if output or time.monotonic() > deadline:
            raise DockerError(f"could not enter the allocation's network: {output.decode(errors='replace')}")
        time.sleep(0.02)
    body["HostConfig"]["NetworkMode"] = f"container:{name}"


def join_other_tasks(engine: Engine, host: dict[str, Any], run: Run, task_config: TaskConfig) -> None:
    """Points each mode of the `HostConfig` that names another task of the group at that task's container.

    A task is named as `task:NAME`, or by the name that Nomad gives its container: `container:NAME-ALLOCATION_ID`.
    """
    others = {task.name for task in task_config.context.group.tasks} - {run.task.name}
    for field in ("NetworkMode", "IpcMode", "PidMode"):
        kind, _, name = host.get(field, "").partition(":")
        task = name.removesuffix(f"-{run.allocation_id}")
        if kind == "task" or (kind == "container" and task != name):
            if task not in others:
                raise RefusedError(f'"{host[field]}" names no other task of the group')
            host[field] = f"container:{_await_container(engine, run.allocation_id, task, task_config)}"


def _await_container(engine: Engine, allocation_id: str, task: str, task_config: TaskConfig) -> str:
    """The ID of the task's running container, which may be starting at this moment."""
    deadline = time.monotonic() + ENTER_TIMEOUT_S
    while time.monotonic() < deadline:
        for found in engine.api.containers(filters={"label": f"serai.allocation={allocation_id}"}):
            if found["Labels"].get("serai.task") == task and found["State"] == "running":
                return str(found["Id"])
        if task_config.cancelled.wait(0.2):
            raise CancelledError
    raise DockerError(f'the task "{task}", whose namespace it shares, has no running container')
