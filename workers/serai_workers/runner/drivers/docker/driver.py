"""Running a task as a container, on Docker or on Podman."""

import signal
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import closing, suppress
from functools import partial
from http import HTTPStatus
from typing import Any

from docker.errors import APIError, NotFound

from serai import threads
from serai.host.docker import FAILURES, DockerError, docker_endpoint, podman_endpoint
from serai.model.drivers.containerd import ContainerdConfig
from serai.model.drivers.docker import ContainerConfig, ContainerOptions, DockerConfig
from serai.model.drivers.podman import PodmanConfig
from serai.model.problem import UnavailableError
from serai.model.task_session import TerminalSize
from serai.retry import retry
from serai_workers.runner.drivers.docker import images, namespaces
from serai_workers.runner.drivers.docker.command import ContainerCommand
from serai_workers.runner.drivers.docker.container import container_body, under_init
from serai_workers.runner.drivers.docker.engine import RECONNECT, Engine, container_name
from serai_workers.runner.drivers.docker.mounts import mount_fields, non_empty
from serai_workers.runner.drivers.docker.network import Network, files_folder
from serai_workers.runner.drivers.docker.permissions import Permissions, capability_names
from serai_workers.runner.drivers.docker.pins import Pins, trial_name
from serai_workers.runner.drivers.docker.podman import adapt_to_podman, pass_gpus, remove_from_podman
from serai_workers.runner.drivers.docker.process import Container, never_ran
from serai_workers.runner.drivers.docker.security import security_options
from serai_workers.runner.drivers.docker.sources import Sources
from serai_workers.runner.drivers.protocol import MAX_OUTPUT_BYTES, Command, Process, Run, TaskConfig
from serai_workers.runner.errors import RefusedError
from serai_workers.runner.settings import RunnerSettings
from serai_workers.runner.state import removal
from serai_workers.runner.supervisor.handle import Launcher, Supervisor
from serai_workers.runner.supervisor.spec import Spec


class ContainerDriver:
    kill_signal = signal.SIGTERM

    def __init__(
        self, config_type: type[ContainerConfig], engine: Engine, settings: RunnerSettings, launcher: Launcher
    ) -> None:
        self._config_type, self._engine, self._settings, self._launcher = config_type, engine, settings, launcher
        capabilities = capability_names(settings.docker_extra_caps.replace(",", " ").split())
        self._permissions = Permissions(settings.docker_privileged, settings.docker_volumes, capabilities)
        self._pins_reach: bool | None = None

    def start(self, run: Run, task_config: TaskConfig) -> Process:
        engine, options = self._engine, self._config_type.read(task_config.task.config).container_options()
        body = self._request(run, task_config, options)
        with engine.translating_errors("start the container"):
            # Such as a limit that the kernel lacks, and that the engine goes on without.
            for warning in self._create(body, container_name(run), options.docker).get("Warnings") or ():
                task_config.event("Driver", f"The engine warns: {warning}")
            self._copy_output(run, options.docker.tty)
            try:
                engine.api.start(container_name(run))
            except APIError:
                raise
            except FAILURES:
                pass  # Perhaps only the answer was lost.
        # A container that ran is no failed start, or its work would be repeated. So the engine is asked until it says.
        if process := retry(lambda: self.attach(run), RECONNECT, UnavailableError):
            return process
        raise DockerError("could not start the container: the engine did not answer, or the container was removed")

    def _request(self, run: Run, task_config: TaskConfig, options: ContainerOptions) -> dict[str, Any]:
        """Gets ready all that the container needs, and returns the request that creates it."""
        engine, network, permissions = self._engine, Network(options, task_config), self._permissions
        body = container_body(task_config, options, permissions)
        host = body["HostConfig"]
        if not engine.api.base_url.startswith(("http://", "http+docker://localhost")):
            raise RefusedError("the runner needs the engine on a local socket, and its address asks for TLS or SSH")
        with engine.translating_errors(f'get the image "{options.docker.image}"'):
            image = body["Image"] = images.ensure_present(engine, options, run, task_config, permissions)
            if options.init_path:
                body |= under_init(body, engine.api.inspect_image(image).get("Config") or {})
        sources = Sources(run, task_config, permissions, partial(self._can_pin, run, image))
        files = network.write_files(run, self._settings.host_root)
        host |= non_empty(mount_fields(options, task_config.volumes, files, sources, permissions))
        with engine.translating_errors("set up the container's namespaces"):
            if engine.is_podman:
                adapt_to_podman(engine.api, body)
                if "DeviceRequests" in host:
                    pass_gpus(engine.api.version()["Version"], host, task_config)
            host |= non_empty({"SecurityOpt": security_options(engine, options)})
            namespaces.join_other_tasks(engine, host, run, task_config)
            if network.joins_group:
                helper_image = self._settings.docker_network_image
                namespaces.join_group(engine, body, run, task_config, network.hostname, helper_image)
        return body

    def _can_pin(self, run: Run, image: str) -> bool:
        if self._pins_reach is None:
            with self._engine.translating_errors("try out a mount"):
                self._pins_reach = Pins(run).reach(self._engine, image)
        return self._pins_reach

    def _create(self, body: dict[str, Any], name: str, config: DockerConfig) -> dict[str, Any]:
        """Creates the container, in place of one of that name that is not running."""
        api = self._engine.api
        for _ in range(config.container_exists_attempts):
            try:
                return dict(api.create_container_from_config(body, name))
            except APIError as error:
                if error.status_code != HTTPStatus.CONFLICT and "already in use" not in str(error.explanation):
                    raise
            with suppress(APIError):
                api.remove_container(name, v=True)
        return dict(api.create_container_from_config(body, name))

    def _copy_output(self, run: Run, terminal: bool) -> None:
        """Hands the container's output to a supervisor, unless one has it."""
        supervisor = Supervisor(run.state_dir)
        if not supervisor.alive():
            output: Any = self._engine.api.attach_socket(container_name(run))
            with closing(output), run.folders.logs() as logs:
                spec = Spec(logs=run.log_spec, process=None, terminal=terminal)
                supervisor.start(self._launcher, spec, logs, output.fileno())

    def attach(self, run: Run) -> Process | None:
        try:
            details = self._engine.api.inspect_container(container_name(run))
        except NotFound:
            return None
        except (*FAILURES, DockerError) as error:
            raise UnavailableError(str(self._engine.endpoint.unreachable(error))) from None
        if never_ran(details["State"]):
            return None
        return Container(self._engine, run, details, partial(self._copy_output, run, details["Config"]["Tty"]))

    def execute(
        self, run: Run, task_config: Callable[[], TaskConfig], argv: Sequence[str], timeout_s: float
    ) -> tuple[int, str]:
        """Runs a command in the container. The engine cannot kill one, so after its timeout it is left running."""
        outcome: Future[tuple[int, str]] = Future()

        def follow() -> None:
            try:
                with self._engine.translating_errors("run the command"):
                    api = self._engine.api
                    command, output = api.exec_create(container_name(run), list(argv))["Id"], b""
                    for chunk in api.exec_start(command, stream=True):
                        output = (output + chunk)[:MAX_OUTPUT_BYTES]
                    while (state := api.exec_inspect(command))["Running"]:
                        time.sleep(0.05)
                outcome.set_result((state["ExitCode"], output.decode(errors="replace")))
            except Exception as error:
                outcome.set_exception(error)

        threads.run_once("command", follow)
        try:
            return outcome.result(timeout_s)
        except TimeoutError:
            raise DockerError(f"The command did not finish within {timeout_s:g}s") from None

    def open_command(
        self, run: Run, task_config: Callable[[], TaskConfig], argv: Sequence[str], terminal: TerminalSize | None
    ) -> Command:
        return ContainerCommand(self._engine, self._launcher, container_name(run), argv, terminal)

    def pid(self, run: Run) -> int | None:
        with self._engine.translating_errors("look at the container"):
            return self._engine.api.inspect_container(container_name(run))["State"]["Pid"] or None

    def remove(self, run: Run) -> None:
        engine = self._engine
        try:
            if engine.is_podman:
                remove_from_podman(engine.api, container_name(run), run.allocation_id)
            else:
                engine.remove(container_name(run))
                with suppress(APIError):
                    engine.api.kill(namespaces.helper_name(run))
                engine.remove(namespaces.helper_name(run))
            if not run.state_dir.exists():
                engine.remove(trial_name(run))
        except APIError as error:
            raise DockerError(f"could not remove the container: {error.explanation}") from None
        except (*FAILURES, DockerError) as error:
            # A container is started only once its supervisor, and so this folder, is there.
            if run.state_dir.exists():
                raise UnavailableError(str(engine.endpoint.unreachable(error))) from None
        finally:
            Pins(run).release()
            removal.remove_tree(files_folder(run))
        removal.remove_tree(run.state_dir)


def container_driver(name: str, settings: RunnerSettings, launcher: Launcher) -> ContainerDriver:
    if name == "podman":
        return ContainerDriver(PodmanConfig, Engine(podman_endpoint()), settings, launcher)
    config_type = DockerConfig if name == "docker" else ContainerdConfig
    return ContainerDriver(config_type, Engine(docker_endpoint()), settings, launcher)
