"""Running a task as a plain process on the host."""

import fnmatch
import os
import shutil
from collections.abc import Sequence
from pathlib import Path

from serai.model.drivers.raw_exec import RawExecConfig
from serai_workers.runner.drivers.accounts import find_account, identity_of
from serai_workers.runner.drivers.commands import environment_as, make_executable
from serai_workers.runner.drivers.limits import Limits
from serai_workers.runner.drivers.protocol import Run, TaskConfig
from serai_workers.runner.drivers.supervised import Supervised
from serai_workers.runner.errors import RefusedError
from serai_workers.runner.state import confined
from serai_workers.runner.supervisor.handle import Launcher
from serai_workers.runner.supervisor.spec import Bind, ProcessSpec


class RawExec(Supervised):
    def __init__(self, launcher: Launcher, limits: Limits) -> None:
        super().__init__(launcher)
        self._limits = limits

    def task_process(self, run: Run, task_config: TaskConfig) -> ProcessSpec:
        config = RawExecConfig.read(task_config.task.config)
        process = self.command_process(run, task_config, [config.command, *config.args])
        process["cgroups"] = self._limits.of(run, task_config)
        return process

    def command_process(self, run: Run, task_config: TaskConfig, argv: Sequence[str]) -> ProcessSpec:
        config = RawExecConfig.read(task_config.task.config)
        folder = run.folders.task(run.task.name)
        if config.work_dir and not Path(config.work_dir).is_absolute():
            raise RefusedError(f'work_dir "{config.work_dir}" is not an absolute path')
        if account := find_account(task_config.task.user):
            os.chown(folder, account.pw_uid, account.pw_gid)
        env = environment_as(account, task_config)
        for pattern in config.denied_envvars:
            env = {name: value for name, value in env.items() if not fnmatch.fnmatchcase(name, pattern)}
        return ProcessSpec(
            programs=[_find_program(argv[0], run.folders.root, folder, env.get("PATH", os.defpath))],
            argv=list(argv),
            env=env,
            cwd=config.work_dir or str(folder),
            identity=identity_of(account) if account else None,
            network_namespace=task_config.context.network.namespace_path,
            binds=_binds(task_config, run.folders.root, folder),
            cgroups=[],
            cores=list(task_config.cores),
            oom_score_adj=config.oom_score_adj,
            sandbox=None,
        )


def _find_program(command: str, root: Path, folder: Path, search_path: str) -> str:
    """Returns the command's path, looking in `local/`, then in the task's folder, then on PATH."""
    for candidate in (folder / "local" / command, folder / command):
        if candidate.is_file():
            if candidate.is_relative_to(root):
                make_executable(root, confined.locate(root, folder, str(candidate)))
            return str(candidate)
    if "/" not in command and (found := shutil.which(command, path=search_path)):
        return found
    where = "on this machine" if "/" in command else "in the task's folder or on PATH"
    raise RefusedError(f'the command "{command}" was not found {where}')


def _binds(task_config: TaskConfig, root: Path, folder: Path) -> list[Bind]:
    binds = [
        Bind(source=source, target=target, read_only=True)
        for target, source in task_config.context.network.files.items()
    ]
    for volume in task_config.volumes:
        if volume.propagation == "bidirectional":
            raise RefusedError('raw_exec cannot mount a volume with propagation_mode "bidirectional"')
        target = Path(volume.destination)
        if not target.is_absolute() or target.is_relative_to(root):
            inside = confined.locate(root, folder, volume.destination)
            with confined.folder(root, inside, create=True):
                target = root / inside
        elif not target.exists():
            raise RefusedError(
                f'raw_exec has no root of its own, and "{target}" does not exist on the host; '
                "give the volume a destination inside the task's folder"
            )
        binds.append(Bind(source=volume.source, target=str(target), read_only=volume.read_only))
    return binds
