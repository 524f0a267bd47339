"""Which node this machine is, and the lock that keeps it to one probe and one runner."""

import fcntl
import os
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from serai.model.problem import SeraiError
from serai.model.record import new_id

_ID_FILE = "node-id"


def stored_node_id(data_dir: Path) -> str | None:
    """The node's ID, or None where no probe or runner has run yet."""
    path = data_dir / _ID_FILE
    try:
        return str(uuid.UUID(path.read_text(encoding="utf-8-sig").strip()))
    except FileNotFoundError:
        return None
    except OSError as error:
        raise _unusable(data_dir, error) from error
    except ValueError:
        raise SeraiError(f"{path} does not hold a UUID; restore it, or delete it to join as a new node.") from None


def node_id(data_dir: Path) -> str:
    """The node's ID, made on first use. Processes that start together get the same one."""
    while not (found := stored_node_id(data_dir)):
        try:
            data_dir.mkdir(parents=True, exist_ok=True)
            with tempfile.NamedTemporaryFile("w", dir=data_dir) as draft:
                print(new_id(), file=draft, flush=True)
                os.fchmod(draft.fileno(), 0o644)
                os.fsync(draft.fileno())
                # A link appears whole and, unlike a rename, never replaces the ID of whoever came first.
                with suppress(FileExistsError):
                    os.link(draft.name, data_dir / _ID_FILE)
            (data_dir / _ID_FILE).stat()
        except OSError as error:
            raise _unusable(data_dir, error) from error
    return found


@contextmanager
def machine_lock(data_dir: Path, worker: str) -> Iterator[None]:
    """Be the only `worker` on this data folder. The kernel frees the lock however the process ends."""
    try:
        data_dir.mkdir(parents=True, exist_ok=True)
        file = (data_dir / f"{worker}.lock").open("a+")
    except OSError as error:
        raise _unusable(data_dir, error) from error
    with file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            file.seek(0)
            holder = file.read().strip() or "unknown"
            raise SeraiError(f"Another {worker} (process {holder}) already uses the data folder {data_dir}.") from None
        file.truncate(0)
        print(os.getpid(), file=file, flush=True)
        yield


def _unusable(data_dir: Path, error: OSError) -> SeraiError:
    return SeraiError(f"Cannot use the data folder {data_dir}: {error.strerror}. Set SERAI_DATA_DIR to another.")
