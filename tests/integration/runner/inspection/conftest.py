import subprocess
from contextlib import closing

import pexpect
import pytest

from tests.support.api import connect
from tests.support.programs import require


class Operator:
    """Runs `serai` on Redis, or `nomad` against the API."""

    def __init__(self, fleet):
        self.cluster, self.address = fleet.cluster, f"http://127.0.0.1:{fleet.cluster.api_port}"
        self.env = fleet.cluster.env | {"NOMAD_ADDR": self.address, "TERM": "xterm"}

    def run(self, program, *words, data=b"", env=None):
        """The exit code, standard output and standard error."""
        command, env = [require(program), *words], self.env | (env or {})
        done = subprocess.run(command, env=env, input=data, capture_output=True, timeout=120)
        return done.returncode, done.stdout.decode(errors="surrogateescape"), done.stderr.decode()

    def start(self, program, *words, env=None):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        self.cluster.processes.append(subprocess.Popen([require(program), *words], env=self.env | (env or {}), **pipes))
        return self.cluster.processes[-1]

    def on_terminal(self, program, *words):
        return pexpect.spawn(require(program), list(words), env=self.env, timeout=60, dimensions=(31, 100))


@pytest.fixture(scope="module")
def operator(shared_fleet):
    shared_fleet.cluster.worker("api")
    shared_fleet.add("one")
    with closing(connect(shared_fleet.cluster.api_port)) as http:
        made = Operator(shared_fleet)
        made.http = http
        yield made
