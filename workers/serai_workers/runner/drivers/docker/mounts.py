"""What a container has mounted, as fields of its `HostConfig`."""

import posixpath
from collections.abc import Iterator, Mapping
from typing import Any

from serai.model.drivers.docker import ContainerOptions, DockerConfig, Mount
from serai_workers.runner.drivers.docker.permissions import Permissions
from serai_workers.runner.drivers.docker.sources import Sources
from serai_workers.runner.drivers.protocol import VolumeBind
from serai_workers.runner.errors import RefusedError

INIT_PATH = "/run/podman-init"
_PROPAGATION = {"private": "", "host-to-task": "rslave", "bidirectional": "rshared"}


def mount_fields(
    options: ContainerOptions,
    volumes: tuple[VolumeBind, ...],
    network_files: Mapping[str, tuple[str, str]],
    sources: Sources,
    permissions: Permissions,
) -> dict[str, Any]:
    """`network_files` has the source and the mode of each target. What the task mounts there takes its place."""
    config = options.docker
    binds = [*(_host_volume(volume, sources) for volume in volumes), *_volumes(config, sources, permissions)]
    mounts = [_mount(mount, options, sources, permissions) for mount in (*config.mount, *config.mounts)]
    if options.init_path:
        binds.append(_bind(sources.written(options.init_path), f"{INIT_PATH}:ro"))
    targets = (*(bind.split(":")[1] for bind in binds), *(mount.get("Target", "") for mount in mounts), *options.tmpfs)
    taken = {posixpath.normpath(target) for target in targets}
    usual = {target: (source, "rw") for target, source in sources.standard().items()} | dict(network_files)
    given = [_bind(source, f"{target}:{mode}") for target, (source, mode) in usual.items() if target not in taken]
    return {
        "Binds": [*given, *binds],
        "Mounts": mounts,
        "Tmpfs": dict(options.tmpfs),
        "VolumeDriver": config.volume_driver,
    }


def non_empty(fields: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value}


def _bind(source: str, rest: str) -> str:
    # The engine would end the source at a colon, and so mount another path than the one that was checked.
    if ":" in source:
        raise RefusedError(f'the source of the mount on "{rest.partition(":")[0]}" has a colon in its path')
    return f"{source}:{rest}"


def _host_volume(volume: VolumeBind, sources: Sources) -> str:
    if ":" in volume.destination:
        raise RefusedError(f'the volume destination "{volume.destination}" holds a colon')
    if volume.selinux_label not in ("", "z", "Z"):
        raise RefusedError(f'selinux_label "{volume.selinux_label}" is neither "z" nor "Z"')
    flags = ("ro" if volume.read_only else "rw", _PROPAGATION[volume.propagation], volume.selinux_label)
    target = posixpath.join("/", volume.destination)
    return _bind(sources.host_volume(volume), f"{target}:{','.join(filter(None, flags))}")


def _volumes(config: DockerConfig, sources: Sources, permissions: Permissions) -> Iterator[str]:
    if config.volume_driver:
        permissions.require_volumes('"volume_driver"')
    for text in config.volumes:
        source, _, rest = text.partition(":")
        if not source or not rest:
            raise RefusedError(f'the volume "{text}" is not of the form "source:destination"')
        if "=" in (flags := rest.partition(":")[2]):
            # Such as Podman's upperdir, which is a path on the host.
            permissions.require_volumes(f'the volume option "{flags}"')
        is_named = config.volume_driver and not source.startswith("/")
        yield _bind(source if is_named else sources.written(source, create=True), rest)


def _mount(mount: Mount, options: ContainerOptions, sources: Sources, permissions: Permissions) -> dict[str, Any]:
    if mount.type == "volume":
        permissions.require_volumes(f'the named volume "{mount.source}"')
    bind = {
        "Propagation": mount.bind_options and mount.bind_options.propagation,
        "NonRecursive": mount.target in options.non_recursive,
    }
    tmpfs, volume = mount.tmpfs_options, mount.volume_options
    driver = volume.driver_config if volume else None
    driver_config = driver and non_empty({"Name": driver.name, "Options": driver.options})
    return non_empty(
        {
            "Type": mount.type,
            "Source": sources.written(mount.source) if mount.type == "bind" else mount.source,
            "Target": mount.target,
            "ReadOnly": mount.readonly,
            "BindOptions": non_empty(bind),
            "TmpfsOptions": tmpfs and non_empty({"SizeBytes": tmpfs.size, "Mode": tmpfs.mode}),
            "VolumeOptions": volume
            and non_empty({"NoCopy": volume.no_copy, "Labels": volume.labels, "DriverConfig": driver_config}),
        }
    )
