"""Running a command on a terminal."""

import os
import pty
import subprocess
from contextlib import suppress

from tests.support.programs import require


def on_terminal(cluster, *args):
    """The exit code of `serai`, and all that it wrote, escape sequences included."""
    ours, theirs = pty.openpty()
    command, env, shown = [require("serai"), *args], cluster.env | {"TERM": "xterm"}, b""
    with subprocess.Popen(command, cwd=cluster.folder, env=env, stdout=theirs, stderr=theirs) as process:
        os.close(theirs)
        # Reading a terminal whose other side has closed is an error, not an end of file.
        with os.fdopen(ours, "rb", buffering=0) as terminal, suppress(OSError):
            while chunk := terminal.read(4096):
                shown += chunk
    return process.returncode, shown.decode()
