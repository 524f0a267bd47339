"""Running the iptables that the CNI plugins run."""

import shutil

from serai.host.child import ChildError, Finished, run_child
from serai_workers.runner.network.cni import TIMEOUT_S, CniError, search_path


def find(name: str = "iptables") -> str | None:
    return shutil.which(name, path=search_path())


def attempt(program: str, *arguments: str) -> Finished:
    try:
        return run_child([program, "--wait", *arguments], timeout_s=TIMEOUT_S, max_output_bytes=1 << 26)
    except ChildError as error:
        raise CniError(f"{program} {error}") from error


def run(program: str, *arguments: str) -> str:
    """Returns its output, or raises CniError."""
    finished = attempt(program, *arguments)
    if finished.code:
        raise CniError(f"{program} failed: {finished.stderr.strip()}")
    return finished.stdout
