"""`serai node export`, and reading what it writes."""

import json
from collections import Counter
from pathlib import Path

import click
from pydantic import ValidationError

from serai.client import Client
from serai.model.problem import SeraiError
from serai.model.saved_fleet import SavedFleet
from serai_workers.cli.display import output
from serai_workers.cli.display.placement_failures import counted
from serai_workers.cli.flags import command, switch, with_client

MAX_FILE_BYTES = 512 * 2**20


@command
@click.argument("path", metavar="[FILE]", default="-")
@switch("empty", "Leave out the allocations, to plan on an idle fleet.")
@switch("json", "The file is always JSON.", "as_json")
@with_client
def export(client: Client, path: str, empty: bool, as_json: bool) -> None:
    """Save the nodes and what is placed on them, for `job plan -fleet`. Without FILE, print them."""
    fleet = client.export_fleet()
    if empty:
        fleet = fleet.changed(allocations=())
    write_fleet(fleet, path)
    if path != "-":
        output.line(
            f"Saved {counted(len(fleet.nodes), 'node')} and {counted(len(fleet.allocations), 'allocation')} to {path}"
        )


def write_fleet(fleet: SavedFleet, path: str) -> None:
    text = json.dumps(fleet.model_dump(mode="json", exclude={"allocations": {"__all__": {"state"}}}), indent=2)
    try:
        with click.open_file(path, "w", encoding="utf-8", atomic=True) as file:
            file.write(text + "\n")
    except OSError as error:
        raise SeraiError(f"Cannot write {path}: {error.strerror}.") from None


def read_fleet(path: str) -> SavedFleet:
    try:
        with Path(path).open(encoding="utf-8-sig") as file:
            text = file.read(MAX_FILE_BYTES + 1)
        if len(text) > MAX_FILE_BYTES:
            raise SeraiError(f"{path} is larger than {MAX_FILE_BYTES // 2**20} MiB.")
        fleet = SavedFleet.model_validate_json(text)
    except OSError as error:
        raise SeraiError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise SeraiError(f"{path} is not UTF-8 text: save it as UTF-8.") from None
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"]))
        cause = f"{place}: {first['msg']}" if place else first["msg"]
        raise SeraiError(f"{path} is not a fleet as `serai node export` writes it: {cause}") from None
    for node_id, times in Counter(node.id for node in fleet.nodes if node.id).most_common(1):
        if times > 1:
            raise SeraiError(f'{path} has {times} nodes with the ID "{node_id}": leave "id" out of a copied node.')
    return fleet
