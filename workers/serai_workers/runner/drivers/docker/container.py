"""Building the request that creates a task's container."""

import math
from collections.abc import Mapping
from typing import Any

from serai.model.drivers.container_values import HostDevice
from serai.model.drivers.docker import ContainerOptions, DockerConfig
from serai.model.job import SECOND
from serai_workers.runner.drivers.docker.mounts import INIT_PATH, non_empty
from serai_workers.runner.drivers.docker.network import Network
from serai_workers.runner.drivers.docker.permissions import Permissions, dropped_capabilities
from serai_workers.runner.drivers.protocol import TaskConfig
from serai_workers.runner.errors import RefusedError
from serai_workers.runner.task.devices import device_files, gpu_ids
from serai_workers.runner.task.process import signal_named

IPV6_LABEL = "serai.advertise-ipv6"


def container_body(task_config: TaskConfig, options: ContainerOptions, permissions: Permissions) -> dict[str, Any]:
    """Returns the body of `POST /containers/create`. The driver adds the mounts, and the namespaces to join."""
    permissions.check(options)
    config, task, allocation = options.docker, task_config.task, task_config.context.allocation
    network = Network(options, task_config)
    # A GPU comes by a request, with which the engine also mounts the driver's libraries.
    gpus = gpu_ids(task_config.context, task)
    held = [HostDevice(host_path=path) for path in device_files(task_config.context, task, with_gpus=False)]
    host = {
        **network.host_fields(),
        **_limits(task_config, options),
        "Init": config.init,
        "ReadonlyRootfs": config.readonly_rootfs,
        "StorageOpt": config.storage_opt,
        "Sysctls": config.sysctl,
        "GroupAdd": config.group_add,
        "CapAdd": config.cap_add,
        "CapDrop": dropped_capabilities(config),
        "Privileged": config.privileged,
        "Devices": [
            {
                "PathOnHost": device.host_path,
                "PathInContainer": device.container_path or device.host_path,
                "CgroupPermissions": device.cgroup_permissions or "rwm",
            }
            for device in (*config.devices, *held)
        ],
        "DeviceRequests": [{"Driver": "nvidia", "DeviceIDs": gpus, "Capabilities": [["gpu"]]}] if gpus else [],
        "PidMode": config.pid_mode,
        "IpcMode": config.ipc_mode,
        "UTSMode": config.uts_mode,
        "UsernsMode": config.userns_mode,
        "CgroupnsMode": config.cgroupns,
        "Runtime": config.runtime,
        "LogConfig": _log_config(config, permissions),
    }
    swappiness = {} if options.memory_swappiness is None else {"MemorySwappiness": options.memory_swappiness}
    own_labels = {
        "serai.allocation": allocation.id,
        "serai.namespace": allocation.namespace,
        "serai.job": allocation.job_id,
        "serai.group": allocation.group,
        "serai.task": task.name,
    } | ({IPV6_LABEL: "true"} if config.advertise_ipv6_address else {})
    kill_signal = signal_named(task.kill_signal)
    body = {
        **network.fields(),
        "Image": config.image,
        "Entrypoint": config.entrypoint,
        "Cmd": [config.command, *config.args] if config.command else config.args,
        "Env": [f"{name}={value}" for name, value in task_config.env.items()],
        "User": task.user,
        "WorkingDir": config.work_dir,
        "OpenStdin": config.interactive,
        "Tty": config.tty,
        "Healthcheck": config.healthchecks and config.healthchecks.disable and {"Test": ["NONE"]},
        # For when the engine itself stops the container.
        "StopSignal": kill_signal and kill_signal.name,
        "StopTimeout": math.ceil(task.kill_timeout_ns / SECOND),
        "Labels": config.labels | own_labels,
        "HostConfig": non_empty(host) | swappiness,
    }
    return non_empty(body)


def under_init(body: Mapping[str, Any], image: Mapping[str, Any]) -> dict[str, Any]:
    """The fields that run the container's command under its `init_path`. `image` is the image's own `Config`."""
    inherited = {} if "Entrypoint" in body else image
    return {
        "Entrypoint": [INIT_PATH, "--", *(body.get("Entrypoint") or inherited.get("Entrypoint") or ())],
        "Cmd": body.get("Cmd") or inherited.get("Cmd") or [],
    }


def _log_config(config: DockerConfig, permissions: Permissions) -> dict[str, Any]:
    logging = config.logging
    if not logging or not (logging.type or logging.driver or logging.config):
        # The supervisor keeps the logs, so the engine need not keep a second copy without bounds.
        return {"Type": "none"}
    if "path" in logging.config:
        permissions.require_volumes('the logging option "path", a file on the host,')
    return {"Type": logging.type or logging.driver or "json-file", "Config": logging.config}


def _limits(task_config: TaskConfig, options: ContainerOptions) -> dict[str, Any]:
    config, memory_mb = options.docker, task_config.task.resources.memory_mb
    limit_mb = config.memory_hard_limit or task_config.memory_limit_mb or 0
    limits = {
        "Memory": limit_mb << 20,
        "MemorySwap": options.memory_swap_bytes or limit_mb << 20,
        "MemoryReservation": options.memory_reservation_bytes or (memory_mb << 20 if limit_mb > memory_mb else 0),
        "CpuShares": min(max(task_config.cpu_mhz, 2), 262_144),
        "CpusetCpus": config.cpuset_cpus or ",".join(map(str, task_config.cores)),
        "PidsLimit": config.pids_limit,
        "ShmSize": config.shm_size,
        "OomScoreAdj": config.oom_score_adj,
        "Ulimits": [_ulimit(name, value) for name, value in config.ulimit.items()],
    }
    if config.cpu_hard_limit:
        node = task_config.context.node
        cores = task_config.cpu_mhz * max(1, len(node.cores)) / max(1, node.cpu_mhz)
        limits |= {"CpuPeriod": config.cpu_cfs_period, "CpuQuota": max(1000, int(cores * config.cpu_cfs_period))}
    return limits


def _ulimit(name: str, value: str) -> dict[str, Any]:
    soft, _, hard = value.partition(":")
    try:
        return {"Name": name, "Soft": int(soft), "Hard": int(hard or soft)}
    except ValueError:
        raise RefusedError(f'ulimit {name} = "{value}" is neither a number nor "soft:hard"') from None
