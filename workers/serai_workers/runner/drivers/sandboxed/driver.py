"""What exec, java and exec2 share: the user, the limits and the host's folders."""

import os
import pwd
from abc import abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from serai import config_file
from serai.host import sandbox
from serai.model.drivers.sandboxed import CAPABILITIES, SANDBOXED_DRIVERS
from serai.model.problem import SeraiError
from serai_workers.runner.drivers import accounts
from serai_workers.runner.drivers.commands import environment_as, make_executable
from serai_workers.runner.drivers.limits import Limits
from serai_workers.runner.drivers.protocol import Run, TaskConfig
from serai_workers.runner.drivers.supervised import Supervised
from serai_workers.runner.errors import RefusedError
from serai_workers.runner.settings import RunnerSettings
from serai_workers.runner.state import confined
from serai_workers.runner.supervisor.handle import Launcher, Supervisor
from serai_workers.runner.supervisor.spec import Bind, PathRule, ProcessSpec, SandboxSpec

PROGRAM_FOLDERS = ("/usr/local/bin", "/usr/bin", "/bin")
_CONFIG_FOLDER = Path("/etc/serai")


@dataclass(frozen=True)
class Program:
    """What a task runs, and with which rights. Its paths are those that the task sees."""

    argv: Sequence[str]
    cwd: str
    env: dict[str, str] = field(default_factory=dict)
    """Variables that the driver sets."""
    capabilities: frozenset[str] = frozenset({"net_bind_service"})
    path_rules: list[PathRule] | None = None
    oom_score_adj: int = 0


@dataclass(frozen=True)
class Mounts:
    """A new sandbox's files."""

    command: list[str]
    """Bubblewrap's."""
    binds: list[Bind]
    private: list[str]
    """Those of bubblewrap's mounts that the host's later ones do not reach."""
    devices: list[str] = field(default_factory=list)
    """The files of the task's devices, which `command` shows."""


class Sandboxed(Supervised):
    root: str
    """The task's root, among bubblewrap's mounts."""

    def __init__(self, launcher: Launcher, limits: Limits, settings: RunnerSettings) -> None:
        super().__init__(launcher)
        self._limits, self._settings = limits, settings

    @abstractmethod
    def program(self, run: Run, task_config: TaskConfig) -> Program: ...

    @abstractmethod
    def mounts(self, run: Run, task_config: TaskConfig, program: Program, owner: confined.Owner) -> Mounts:
        """Also makes the mount points."""

    @abstractmethod
    def search(self, run: Run, task_config: TaskConfig, command: str) -> dict[str, Path | None]:
        """Where a command may be before PATH is tried: as the task sees it, and on the host if the allocation's own."""

    def host_paths(self) -> list[str]:
        return sandbox.host_paths(self._settings.exec_host_folders)

    def hidden_paths(self, shown: Iterable[str]) -> list[str]:
        """The runner's own files that lie within what a task would see."""
        settings, folders = self._settings, list(shown)
        config = os.environ.get(config_file.VARIABLE)
        own = {settings.data_dir, settings.key_path, _CONFIG_FOLDER, *([Path(config)] if config else [])}
        real = (str(path.resolve()) for path in own)
        return sandbox.outermost(path for path in real if sandbox.within(path, folders))

    def require_privilege(self, asked: str) -> None:
        if not self._settings.exec_privileged:
            raise RefusedError(f"{asked} needs a node with SERAI_EXEC_PRIVILEGED=true")

    def task_process(self, run: Run, task_config: TaskConfig) -> ProcessSpec:
        account, program = self._account(run, task_config), self.program(run, task_config)
        owner = (account.pw_uid, account.pw_gid)
        os.chown(run.folders.task(run.task.name), *owner)
        if all(task.driver in SANDBOXED_DRIVERS for task in task_config.context.group.tasks):
            # No task comes by this path, so the host's users need not reach the files, or a setuid one among them.
            run.folders.root.chmod(0o700)
        return self._process(run, task_config, program, program.argv, self.mounts(run, task_config, program, owner))

    def command_process(self, run: Run, task_config: TaskConfig, argv: Sequence[str]) -> ProcessSpec:
        supervisor = Supervisor(run.state_dir)
        if not (started := supervisor.started()) or not supervisor.alive():
            raise SeraiError("The task is not running")
        return self._process(run, task_config, self.program(run, task_config), argv, started["sandbox"])

    def _account(self, run: Run, task_config: TaskConfig) -> accounts.Account:
        if os.geteuid() != 0 or not self._limits.enforced:
            raise RefusedError(f'the driver "{run.task.driver}" needs a runner that is root and can make cgroups')
        user = accounts.user_of(run.task.driver, task_config.task.user, task_config.context.allocation, run.task.name)
        account = accounts.find_account(user) or pwd.getpwuid(0)
        if account.pw_uid == 0:
            self.require_privilege(f'the user "{user}"')
        return account

    def _process(
        self, run: Run, task_config: TaskConfig, program: Program, argv: Sequence[str], place: Mounts | int
    ) -> ProcessSpec:
        """`place` is a sandbox to make, or the ID of one that is there."""
        account, new = self._account(run, task_config), isinstance(place, Mounts)
        mounts = place if isinstance(place, Mounts) else Mounts([], [], [])
        env = environment_as(account, task_config, home=program.env.get("HOME", "")) | {
            name: value for name, value in program.env.items() if name not in task_config.task.env
        }
        cgroups = self._limits.of(run, task_config)
        return ProcessSpec(
            programs=self._programs(run, task_config, argv[0], env.get("PATH", "")),
            argv=list(argv),
            env=env,
            cwd=program.cwd,
            identity=accounts.identity_of(account),
            network_namespace=task_config.context.network.namespace_path,
            binds=mounts.binds,
            cgroups=cgroups if new else [],
            cores=list(task_config.cores),
            oom_score_adj=program.oom_score_adj,
            sandbox=SandboxSpec(
                source=place.command if isinstance(place, Mounts) else place,
                cgroups=[] if new else cgroups,
                private=mounts.private,
                devices=mounts.devices,
                root=self.root,
                capabilities=sorted(map(CAPABILITIES.index, program.capabilities)),
                path_rules=program.path_rules,
            ),
        )

    def _programs(self, run: Run, task_config: TaskConfig, command: str, search_path: str) -> list[str]:
        found = self.search(run, task_config, command)
        for path in filter(None, found.values()):
            make_executable(run.folders.root, confined.locate(run.folders.root, run.folders.root, str(path)))
        folders = () if "/" in command else (*filter(None, search_path.split(":")), *PROGRAM_FOLDERS)
        return [*found, *(f"{folder}/{command}" for folder in folders)]


def network_files(task_config: TaskConfig) -> tuple[list[str], list[Bind]]:
    """Bubblewrap's options and the binds that give a task its group's /etc/hosts and /etc/resolv.conf."""
    options, binds = [], []
    for target, source in task_config.context.network.files.items():
        staged = f"/.network/{Path(target).name}"
        options += ["--ro-bind", source, staged]
        binds.append(Bind(source=staged, target=target, read_only=True))
    return options, binds
