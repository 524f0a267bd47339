"""`serai volume create`, `register` and `delete`."""

from collections.abc import Callable
from dataclasses import replace

import click

from serai.client import Client, operations_of
from serai.jobspec.volume_file import parse_volume
from serai.model.problem import InputError
from serai.model.volume import DynamicVolume, VolumeSpec
from serai.validation.volume_spec import volume_problems, volume_warnings
from serai_workers.cli.access import files
from serai_workers.cli.display import output
from serai_workers.cli.display.problems import show_problems
from serai_workers.cli.flags import command, ignored_switch, json_switch, option, refuse_flags, switch, with_client
from serai_workers.cli.volume.status import show_volume, type_option

_file = click.argument("path", metavar="FILE")
_id = option("id", "volume_id", metavar="ID", help="Change the volume whose ID starts with this.")
_no_sentinel = refuse_flags({"policy-override": "it has no Sentinel policies"})


@_no_sentinel
@command
@_file
@_id
@ignored_switch("detach", "a volume is ready when the command returns")
@ignored_switch("verbose", "whole IDs are always shown")
@json_switch
@with_client
def create(client: Client, path: str, volume_id: str | None, as_json: bool) -> int:
    """Make a host volume on a node, from FILE: Nomad's specification in HCL or JSON, or - for standard input."""
    return _apply(client, operations_of(client).create_volume, path, volume_id, as_json, registering=False)


@_no_sentinel
@command
@_file
@_id
@json_switch
@with_client
def register(client: Client, path: str, volume_id: str | None, as_json: bool) -> int:
    """Offer a path that a node already has as a host volume. FILE gives its node_id and its host_path."""
    return _apply(client, operations_of(client).register_volume, path, volume_id, as_json, registering=True)


@refuse_flags({"secret": "it has no CSI volumes"})
@command
@click.argument("volume_id", metavar="ID")
@type_option
@switch("force", "Forget a volume whose node is gone or down. Its folder stays.")
@json_switch
@with_client
def delete(client: Client, volume_id: str, force: bool, as_json: bool) -> None:
    """Delete a host volume that no allocation uses, with its data. A registered volume keeps its data."""
    deleted = operations_of(client).delete_volume(client.namespace, volume_id, force)
    if as_json:
        output.print_json({"deleted": deleted})
    else:
        output.line(f'Successfully deleted volume "{deleted}"!')


def _apply(
    client: Client,
    send: Callable[[VolumeSpec], DynamicVolume],
    path: str,
    volume_id: str | None,
    as_json: bool,
    *,
    registering: bool,
) -> int:
    filename, text = files.read(path)
    try:
        spec = parse_volume(text, filename)
        spec = spec.changed(id=volume_id or spec.id, namespace=spec.namespace or client.namespace)
        if problems := volume_problems(spec, registering=registering):
            raise InputError(replace(each, file=filename) for each in problems)
    except InputError as error:
        show_problems(error.problems, {filename: text})
        return 1
    volume = send(spec)
    for warning in volume_warnings(volume):
        output.line(f"Warning: {warning}", err=True)
    if as_json:
        output.print_json(volume)
    else:
        done = "Updated" if spec.id else "Registered" if registering else "Created"
        output.line(f"==> {done} host volume {volume.name} with ID {volume.id}")
        show_volume(volume)
    return 0
