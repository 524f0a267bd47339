"""Where Podman's copy of Docker's API differs from Docker's own."""

import re
from contextlib import suppress
from typing import Any

from docker import APIClient
from docker.errors import APIError, NotFound, create_api_error_from_http_exception
from requests import HTTPError, Response

from serai_workers.runner.drivers.protocol import TaskConfig
from serai_workers.runner.errors import RefusedError
from serai_workers.runner.task.devices import device_files, gpu_ids

# Podman reads Docker's -1 as "twice the memory".
_UNLIMITED_SWAP = 1 << 60
_ENDED = ".ended"
_FIRST_WITH_CDI_REQUESTS = (5, 4)


def podman_call(api: APIClient, method: str, path: str, **arguments: Any) -> Response:
    """One request to Podman's own API, which fails as the SDK's do."""
    response = api.request(method, f"{api.base_url}/v4.0.0/libpod/{path}", **arguments)
    try:
        response.raise_for_status()
    except HTTPError as error:
        create_api_error_from_http_exception(error)
    return response


def adapt_to_podman(api: APIClient, body: dict[str, Any]) -> None:
    """Changes a request that creates a container so that Podman does as Docker would, or refuses it."""
    host = body["HostConfig"]
    _refuse_what_it_ignores(api, host)
    for mount in host.get("Mounts", ()):
        # Podman joins a mount's fields and reads them again as CSV, so one could pose as another source.
        if set(',"\r\n') & set(mount.get("Source", "") + mount.get("Target", "")):
            reason = "its source or target has a comma, a quote or a line end"
            raise RefusedError(f"Podman cannot mount {mount.get('Target')!r}, since {reason}")
    if host.get("MemorySwap") == -1:
        host["MemorySwap"] = _UNLIMITED_SWAP
    network = host.get("NetworkMode", "bridge")
    endpoint = body.pop("NetworkingConfig", {}).get("EndpointsConfig", {}).get(network, {})
    if endpoint := endpoint | ({"MacAddress": body.pop("MacAddress")} if "MacAddress" in body else {}):
        body["NetworkingConfig"] = {"EndpointsConfig": {"default" if network == "bridge" else network: endpoint}}


def pass_gpus(version: str, host: dict[str, Any], task_config: TaskConfig) -> None:
    """Replaces Docker's request for GPUs, which Podman would ignore, by what that version of Podman takes."""
    context, task = task_config.context, task_config.task
    del host["DeviceRequests"]
    if tuple(map(int, re.findall(r"\d+", version)[:2])) >= _FIRST_WITH_CDI_REQUESTS:
        names = [f"nvidia.com/gpu={gpu}" for gpu in gpu_ids(context, task)]
        host["DeviceRequests"] = [{"Driver": "cdi", "DeviceIDs": names}]
        return
    devices = host.setdefault("Devices", [])
    for path in device_files(context, task):
        if all(each["PathOnHost"] != path for each in devices):
            devices.append({"PathOnHost": path, "PathInContainer": path, "CgroupPermissions": "rw"})
    message = f"Podman {version} passes only a GPU's device files; 5.4 and later also mount the driver's libraries"
    task_config.event("Driver", message)


def _refuse_what_it_ignores(api: APIClient, host: dict[str, Any]) -> None:
    if not ("Runtime" in host or "CgroupnsMode" in host):
        return
    info = api.info()
    always = {
        "runtime": (host.get("Runtime"), str(info.get("DefaultRuntime")).rpartition("/")[2]),
        "cgroupns": (host.get("CgroupnsMode"), "private" if info.get("CgroupVersion") == "2" else "host"),
    }
    for option, (asked, given) in always.items():
        if asked and asked != given:
            raise RefusedError(f'Podman\'s socket cannot set {option} = "{asked}": every container gets "{given}"')


def remove_from_podman(api: APIClient, name: str, allocation_id: str) -> None:
    """Podman keeps a container for as long as another has joined its namespaces. So it goes with the last of those."""
    try:
        api.remove_container(name, v=True, force=True)
    except NotFound:
        pass
    except APIError as error:
        if "dependent containers" not in str(error.explanation):
            raise
        api.rename(name, name + _ENDED)
    # Newest first, since a container can only have joined an older one.
    left = api.containers(all=True, filters={"label": f"serai.allocation={allocation_id}"})
    for found in sorted(left, key=lambda each: -each["Created"]):
        if found["Names"][0].endswith(_ENDED):
            with suppress(APIError):
                api.remove_container(found["Id"], v=True, force=True)
