"""The network modes that the machine's runner says it cannot carry out."""

import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from serai.host import network_lacks
from serai.host.cni import find_plugin
from serai.model.node import Note
from serai_workers.probe.reading import Reading

NOTICE_S = 10
"""How long the runner is given to notice a new plugin."""


def read(data_dir: Path, cni_path: str, clock: Callable[[], float] = time.time) -> Reading:
    """Plugins count only if the probe has them and the runner does not. Otherwise their own attributes say it all."""
    notes = tuple(
        Note(probe="network_modes", about=f"network.mode.{mode}", message=f'For "{mode}", the runner needs {lack.need}')
        for lack in network_lacks.load(data_dir)
        if not lack.plugins or any(_installed_at(name, cni_path) < clock() - NOTICE_S for name in lack.plugins)
        for mode in lack.modes
    )
    return Reading({note.about: "false" for note in notes}, notes)


def _installed_at(name: str, cni_path: str) -> float:
    with suppress(OSError):
        if path := find_plugin(name, cni_path):
            return path.stat().st_ctime
    return float("inf")
