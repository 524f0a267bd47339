"""The `exec2` driver: paths are the host's, and Landlock denies all that the task has not unveiled."""

import os
import posixpath
from pathlib import Path

from serai.host import sandbox
from serai.model.drivers.sandboxed import Exec2Config
from serai_workers.runner.drivers.protocol import Run, TaskConfig
from serai_workers.runner.drivers.sandboxed.driver import Mounts, Program, Sandboxed, network_files
from serai_workers.runner.errors import RefusedError
from serai_workers.runner.state import confined
from serai_workers.runner.supervisor.spec import PathRule
from serai_workers.runner.task.devices import device_files, gpu_ids

_IN_ETC = (
    *("ld.so.cache", "ld.so.conf", "ld.so.conf.d", "localtime", "timezone", "passwd", "group", "nsswitch.conf"),
    *("hosts", "host.conf", "resolv.conf", "gai.conf", "services", "protocols", "mime.types"),
    *("ssl/certs", "ssl/cert.pem", "ssl/openssl.cnf", "pki", "ca-certificates"),
)
_SYSTEM = {"/dev": "rw", "/dev/shm": "rwc", "/proc": "r", "/sys/fs/cgroup": "r", "/sys/devices/system/cpu": "r"}
# CUDA does not start unless it can name its threads through /proc, and no rule can cover just those files.
_FOR_GPUS = {"/proc": "rw", "/sys": "r"}


def _unveiled(config: Exec2Config) -> list[PathRule]:
    parts = (text.partition(":") for text in config.unveil)
    return [PathRule(path=posixpath.normpath(path), rights=rights, required=True) for rights, _, path in parts]


def _own_folders(run: Run) -> list[str]:
    return [str(run.folders.task(run.task.name)), str(run.folders.shared)]


class Exec2(Sandboxed):
    root = "/"

    def program(self, run: Run, task_config: TaskConfig) -> Program:
        config, folder = Exec2Config.read(task_config.task.config), str(run.folders.task(run.task.name))
        rights = {path: "rx" for path in self.host_paths() if path != "/etc"}
        rights |= {f"/etc/{name}": "r" for name in _IN_ETC} | _SYSTEM | dict.fromkeys(_own_folders(run), "rwxc")
        if gpu_ids(task_config.context, task_config.task):
            rights |= _FOR_GPUS
        rules = [PathRule(path=path, rights=letters, required=False) for path, letters in rights.items()]
        return Program(
            [config.command, *config.args],
            config.work_dir or folder,
            {"HOME": folder},
            path_rules=[*rules, *_unveiled(config)],
            oom_score_adj=config.oom_score_adj,
        )

    def mounts(self, run: Run, task_config: TaskConfig, program: Program, owner: confined.Owner) -> Mounts:
        if task_config.volumes:
            raise RefusedError('the driver "exec2" cannot mount a volume; unveil its path instead')
        host_paths, own = self.host_paths(), _own_folders(run)
        writable = self._shared_folders(Exec2Config.read(task_config.task.config), host_paths, own)
        options, binds = network_files(task_config)
        options += sandbox.showing(host_paths)
        for folder in sorted(writable):
            options += sandbox.showing([folder], writable=writable[folder])
        options += sandbox.hiding(self.hidden_paths([*host_paths, *writable]))
        options += sandbox.showing(own, writable=True)
        devices = device_files(task_config.context, task_config.task)
        return Mounts(sandbox.command([*options, *sandbox.showing_devices(devices)]), binds, ["/"], devices)

    def _shared_folders(self, config: Exec2Config, host_paths: list[str], own: list[str]) -> dict[str, bool]:
        """The node's folders for unveiling that the task uses, and whether it writes there.

        Each is mounted whole. A path below it might be swapped for a link by another task, and lead out of it.
        """
        writable: dict[str, bool] = {}
        for rule in _unveiled(config):
            path, writes = rule["path"], not set(rule["rights"]).isdisjoint("wc")
            if sandbox.within(path, [*own, *_SYSTEM]) or (not writes and sandbox.within(path, [*host_paths, "/sys"])):
                continue
            if not (allowed := [folder for folder in self._settings.exec2_unveil if sandbox.within(path, [folder])]):
                asked = f"{rule['rights']}:{path}"
                raise RefusedError(f'to unveil "{asked}", the node needs a folder above it in SERAI_EXEC2_UNVEIL')
            if (folder := min(allowed, key=len)) != os.path.realpath(folder):
                raise RefusedError(f'"{folder}" in SERAI_EXEC2_UNVEIL is a link; name the folder that it leads to')
            writable[folder] = writable.get(folder, False) or writes
        return writable

    def search(self, run: Run, task_config: TaskConfig, command: str) -> dict[str, Path | None]:
        folder = run.folders.task(run.task.name)
        paths = (Path(posixpath.normpath(start / command)) for start in (folder / "local", folder))
        return {str(path): path if sandbox.within(str(path), _own_folders(run)) else None for path in paths}
