"""The `exec` driver: a task's folder is its root."""

import posixpath
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from serai.host import sandbox
from serai.model.drivers.sandboxed import CAPABILITIES, ExecConfig, OwnRootConfig
from serai_workers.runner.drivers.protocol import Run, TaskConfig
from serai_workers.runner.drivers.sandboxed.driver import PROGRAM_FOLDERS, Mounts, Program, Sandboxed, network_files
from serai_workers.runner.drivers.sandboxed.own_root import WHOLE_SANDBOX, OwnRoot, make_mount_point, place_of
from serai_workers.runner.drivers.sandboxed.volume_access import open_up_or_tell
from serai_workers.runner.errors import RefusedError
from serai_workers.runner.state import confined
from serai_workers.runner.storage.host_volumes import volumes_dir
from serai_workers.runner.supervisor.spec import Bind
from serai_workers.runner.task.devices import device_files

UNPRIVILEGED = frozenset({"audit_write", "chown", "fsetid", "kill", "mknod", "net_bind_service", "sys_chroot"})
"""The capabilities that any task may add, since none of them opens the host's files to it."""


def _absolute(path: str) -> str:
    return posixpath.normpath(f"/{path.lstrip('/')}")


class Exec(Sandboxed):
    root = "/.task"

    def config(self, task_config: TaskConfig) -> OwnRootConfig:
        return ExecConfig.read(task_config.task.config)

    def program(self, run: Run, task_config: TaskConfig) -> Program:
        config = ExecConfig.read(task_config.task.config)
        return self.running([config.command, *config.args], config)

    def running(self, argv: Sequence[str], config: OwnRootConfig, **env: str) -> Program:
        kept = Program.capabilities - set(CAPABILITIES if "all" in config.cap_drop else config.cap_drop)
        added = set(CAPABILITIES).difference(config.cap_drop) if "all" in config.cap_add else set(config.cap_add)
        if beyond := added - UNPRIVILEGED:
            self.require_privilege(f'the option cap_add "{"all" if "all" in config.cap_add else min(beyond)}"')
        return Program(argv, config.work_dir or "/", env, kept | added)

    def mounts(self, run: Run, task_config: TaskConfig, program: Program, owner: confined.Owner) -> Mounts:
        config, host_paths = self.config(task_config), self.host_paths()
        for option, mode in (("pid_mode", config.pid_mode), ("ipc_mode", config.ipc_mode)):
            if mode == "host":
                self.require_privilege(f'the option {option} "host"')
        hidden, devices = self.hidden_paths(host_paths), device_files(task_config.context, task_config.task)
        private = [path for path in (*host_paths, "/sys") if not Path(path).is_symlink()]
        options, binds = network_files(task_config)
        options += [*sandbox.showing(host_paths), *sandbox.hiding(hidden), *sandbox.showing_devices(devices)]
        options += ["--bind", str(run.folders.task(run.task.name)), self.root]
        options += ["--bind", str(run.folders.shared), "/alloc"]
        if "chown" in program.capabilities:
            options += ["--remount-ro", "/proc"]  # The owner of a file there is the same for the whole machine.
        outer: dict[str, Path] = {}  # The volumes in which the mount point of a later one can be made.
        targets = dict(task_config.context.network.files)
        for number, volume in enumerate(sorted(task_config.volumes, key=lambda each: _absolute(each.destination))):
            staged, target = f"/.volumes/{number}", _absolute(volume.destination)
            if volume.propagation == "bidirectional":
                raise RefusedError(f'the driver "{run.task.driver}" cannot mount a volume as "bidirectional"')
            if target == "/" or sandbox.within(target, ["/proc", WHOLE_SANDBOX]):
                raise RefusedError(f'a volume cannot be mounted on "{target}"')
            open_up_or_tell(volume, owner, volumes_dir(self._settings), task_config.event)
            options += ["--ro-bind" if volume.read_only else "--bind", volume.source, staged]
            binds.append(Bind(source=staged, target=target, read_only=volume.read_only))
            private += [staged] if volume.propagation == "private" else []
            if around := next((each for each in reversed(outer) if sandbox.within(target, [each])), None):
                inside = PurePosixPath(target).relative_to(around)
                make_mount_point(outer[around], inside, owner, is_folder=Path(volume.source).is_dir())
            else:
                targets[target] = volume.source
            if not volume.read_only:
                outer[target] = Path(volume.source)
        system = OwnRoot(run.folders.root, run.task.name, owner).lay_out(host_paths, hidden, targets)
        command = sandbox.command(options, own_pids=config.pid_mode != "host", own_ipc=config.ipc_mode != "host")
        return Mounts(command, [*system, *binds], private, devices)

    def search(self, run: Run, task_config: TaskConfig, command: str) -> dict[str, Path | None]:
        folders: tuple[str, ...] = ("/",) if command.startswith("/") else ("/local", "/")
        folders += () if "/" in command else PROGRAM_FOLDERS
        own = [_absolute(f"{folder}/{command}") for folder in folders]
        in_volumes = [_absolute(f"{volume.destination}/{command}") for volume in task_config.volumes]
        found: dict[str, Path | None] = dict.fromkeys([*own[:2], *in_volumes])
        return found | {path: run.folders.root / place_of(run.task.name, path) for path in own}
