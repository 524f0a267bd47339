"""Who may write to a host volume, and what an allocation's claim says of the volumes that it uses."""

from collections.abc import Iterator, Sequence
from random import Random

from serai.model.allocation import VolumeUse, writer_token, writers_conflict
from serai.model.node import Node
from serai.scheduling.feasibility.demand import WantedVolume

WRITER_LABEL = "single writer of host volume"


def rival_tokens(volume: WantedVolume, held: frozenset[str]) -> set[str]:
    """Those of a node's tokens that keep one more allocation from using the volume as it asks."""
    if not volume.writes:
        return set()
    own = writer_token(volume.name, "" if volume.alone else "new")
    return {token for token in held if writers_conflict(own, token)}


def writer_shortage(volumes: Sequence[WantedVolume], held: frozenset[str]) -> str | None:
    return next((f'{WRITER_LABEL} "{each.name}"' for each in volumes if rival_tokens(each, held)), None)


def volume_uses(volumes: Sequence[WantedVolume], node: Node, random: Random) -> Iterator[VolumeUse]:
    """What a claim records. A volume from the node's settings is left out unless it is sticky or has one writer."""
    for wanted in volumes:
        offered = node.host_volumes.get(wanted.name)
        volume_id, token = offered.id if offered else "", ""
        if wanted.alone:
            token = writer_token(wanted.name)
        elif wanted.writes and volume_id:
            token = writer_token(wanted.name, f"{random.getrandbits(64):x}")
        if volume_id or token or wanted.sticky:
            yield VolumeUse(name=wanted.name, id=volume_id, token=token, sticky=wanted.sticky)
