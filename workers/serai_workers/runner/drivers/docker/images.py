"""Getting a task's image onto the machine."""

import json
import os
import posixpath
import re
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO
from urllib.parse import quote

from docker import APIClient
from docker.auth import encode_header
from docker.errors import NotFound
from docker.utils import parse_repository_tag

from serai import threads
from serai.host.docker import DockerError
from serai.model.drivers.docker import ContainerOptions, DockerConfig, PodmanPull
from serai.model.job import SECOND
from serai.model.job.durations import parse_duration
from serai_workers.runner.drivers.docker.engine import Engine
from serai_workers.runner.drivers.docker.permissions import Permissions
from serai_workers.runner.drivers.docker.podman import podman_call
from serai_workers.runner.drivers.protocol import Run, TaskConfig
from serai_workers.runner.errors import CancelledError, RefusedError
from serai_workers.runner.state import confined

Login = dict[str, str] | None
"""None stands for the machine's own logins, and an empty one for none at all."""

Pull = Callable[[Login], Iterator[Mapping[str, Any]]]
_NO_PERMISSIONS = Permissions()
_LOADED = re.compile(r"Loaded image(?:\(s\)| ID)?: ([^\s,]+)")


def ensure_present(
    engine: Engine,
    options: ContainerOptions,
    run: Run,
    task_config: TaskConfig,
    permissions: Permissions = _NO_PERMISSIONS,
) -> str:
    """Loads or pulls the image, and returns what to create the container from.

    Docker's `latest` is pulled at each start, and a local copy serves if that fails.
    """
    api, config, podman = engine.api, options.docker, options.podman_pull
    if config.load:
        with _archive(run, config.load, "local") as file:
            _load(api, file, config.load)
        return config.image
    if podman and podman.archive:
        with _podman_archive(run, podman.archive, permissions) as file:
            return _load(api, file, podman.archive)
    find = partial(_podman_find, api, config.image, podman) if podman else partial(_find, api, config.image)
    present, moves = find(), not podman and parse_repository_tag(config.image)[1] in (None, "latest")
    if present and not config.force_pull and not moves:
        return present
    task_config.event("Driver", f'Downloading the image "{config.image}"')
    pull = partial(_podman_pull, api, config.image, podman) if podman else partial(_docker_pull, api, config.image)
    if not (failure := await_pull(pull, config, task_config.cancelled)):
        return find() or config.image
    message = f'could not pull the image "{config.image}": {failure}'
    if config.auth and config.auth.password:
        message = message.replace(config.auth.password, "<password>")
    if config.force_pull or not present:
        raise DockerError(message)
    task_config.event("Driver", f"Using the copy on this machine, since the engine {message}")
    return present


@contextmanager
def _archive(run: Run, name: str, start: str) -> Iterator[BinaryIO]:
    path = confined.locate(run.folders.root, run.folders.task(run.task.name) / start, name)
    with ExitStack() as stack:
        try:
            parent = stack.enter_context(confined.folder(run.folders.root, path.parent))
            file = stack.enter_context(confined.open_in(parent, path.name))
        except (FileNotFoundError, IsADirectoryError):
            place = f"{start}/" if start else "the task's folder"
            raise RefusedError(f'the image archive "{name}" is not in {place}') from None
        yield file


@contextmanager
def _podman_archive(run: Run, name: str, permissions: Permissions) -> Iterator[BinaryIO]:
    """A file on the host, or in the task's folder if its path is relative or starts with a NOMAD_*_DIR."""
    name = posixpath.normpath(f"..{name}" if name.startswith("/alloc/") else name)
    if not name.startswith("/") or name.startswith(("/local/", "/secrets/")):
        with _archive(run, name, "") as file:
            yield file
        return
    permissions.require_volumes(f'the image archive "{name}", a file on the host,')
    if not (Path(name).is_file() and os.access(name, os.R_OK)):
        raise RefusedError(f'the image archive "{name}" is not a file that the runner can read')
    with Path(name).open("rb") as file:
        yield file


def _load(api: APIClient, file: BinaryIO, name: str) -> str:
    """Returns the name or the ID of the archive's first image."""
    said = ""
    for progress in api.load_image(file) or ():
        if progress.get("error"):
            raise DockerError(f'could not load the image archive "{name}": {progress["error"]}')
        said += progress.get("stream", "")
    if not (loaded := _LOADED.search(said)):
        raise DockerError(f'the engine found no image in the archive "{name}"')
    return loaded[1]


def _find(api: APIClient, image: str) -> str:
    try:
        api.inspect_image(image)
    except NotFound:
        return ""
    return image


def _docker_pull(api: APIClient, image: str, login: Login) -> Iterator[Mapping[str, Any]]:
    if login is None:
        # The SDK would keep the logins and credential helpers that it first read, long after they have been renewed.
        api.reload_config()
    yield from api.pull(image, stream=True, decode=True, auth_config=login)


def _podman_find(api: APIClient, image: str, podman: PodmanPull) -> str:
    """The image's ID, if it is there for the platform that the task asks for."""
    try:
        found = podman_call(api, "GET", f"images/{quote(image, safe='')}/json", timeout=api.timeout).json()
    except NotFound:
        return ""
    fits = podman.os in ("", found.get("Os")) and podman.arch in ("", found.get("Architecture"))
    return str(found["Id"]) if fits else ""


def _podman_pull(api: APIClient, image: str, podman: PodmanPull, login: Login) -> Iterator[Mapping[str, Any]]:
    """Through Docker's API, Podman would take every short name for Docker Hub's, and always verify TLS."""
    query = {"reference": image, "OS": podman.os, "Arch": podman.arch, "Variant": podman.variant}
    query = {name: value for name, value in query.items() if value}
    # Left out, it is for registries.conf to say.
    query |= {} if podman.tls_verify else {"tlsVerify": "false"}
    headers = {} if login is None else {"X-Registry-Auth": encode_header(login)}
    with podman_call(api, "POST", "images/pull", params=query, headers=headers, stream=True) as response:
        yield from map(json.loads, filter(None, response.iter_lines()))


def await_pull(pull: Pull, config: DockerConfig, cancelled: threading.Event) -> str:
    """Returns why the pull failed, or "". A pull has no time limit of its own, so it runs in another thread."""
    try:
        timeout_ns = parse_duration(config.image_pull_timeout)
    except ValueError:
        raise RefusedError(f'image_pull_timeout "{config.image_pull_timeout}" is not a duration such as "5m"') from None
    deadline = time.monotonic() + timeout_ns / SECOND
    login = None
    if (auth := config.auth) and (auth.username or auth.password or auth.email):
        login = {
            "username": auth.username,
            "password": auth.password,
            "email": auth.email,
            "serveraddress": auth.server_address,
        }
    outcome: Future[str] = Future()

    def attempt(login: Login) -> str:
        try:
            for progress in pull(login):
                if progress.get("error") or cancelled.is_set() or time.monotonic() > deadline:
                    return str(progress.get("error") or "it was given up")
        except Exception as error:
            return str(getattr(error, "explanation", None) or error)
        return ""

    def pull_once_or_twice() -> None:
        failure = attempt(login)
        # If the pull without a login fails too, the first failure says more.
        outcome.set_result("" if failure and config.auth_soft_fail and not attempt({}) else failure)

    threads.run_once("pull", pull_once_or_twice)
    while not cancelled.is_set():
        try:
            return outcome.result(0.2)
        except TimeoutError:
            if time.monotonic() > deadline:
                return f"it took longer than image_pull_timeout ({config.image_pull_timeout})"
    raise CancelledError
