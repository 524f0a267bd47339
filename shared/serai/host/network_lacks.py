"""The file in which a runner tells the probe what keeps it from making networks.

The probe cannot find that out itself, since it may run as another user or in another container.
"""

from pathlib import Path

from pydantic import ValidationError

from serai.host.atomic_file import write_atomically
from serai.model.record import Value

_FILE = "network-lacks.json"


class NetworkLack(Value):
    modes: tuple[str, ...]
    """Those that it rules out, of `bridge`, `cni` and `none`."""
    need: str
    """What is missing, to follow the word "needs"."""
    plugins: tuple[str, ...] = ()
    """The CNI plugins, if it is those that are missing."""


class _Saved(Value):
    lacks: tuple[NetworkLack, ...]


def load(data_dir: Path) -> tuple[NetworkLack, ...]:
    try:
        return _Saved.model_validate_json((data_dir / _FILE).read_bytes()).lacks
    except (OSError, ValidationError):
        return ()


def save(data_dir: Path, lacks: tuple[NetworkLack, ...]) -> None:
    if lacks:
        write_atomically(data_dir / _FILE, _Saved(lacks=lacks).model_dump_json().encode())
    else:
        (data_dir / _FILE).unlink(missing_ok=True)
