"""A real Consul agent on a test host, with its HTTP API and gRPC on loopback as operators usually have them."""

import json
import re
import subprocess

from serai.host.consul import ConsulClient, ConsulError, ConsulSettings
from tests.support.programs import require, require_unpacked, wait_for

DNS_PORT = 8653
GRPC_PORT = 8512
"""Neither is Consul's usual port, so a test passes only if the fingerprinted one is used."""


def version_of(program):
    shown = subprocess.run([program, "version"], capture_output=True, text=True).stdout
    return tuple(map(int, re.search(r"v(\d+)\.(\d+)", shown).groups()))


def consul_with_gateways():
    """Consul 1.8, which is the first with gateways."""
    return require_unpacked("consul18")


class Agent:
    def __init__(self, host, folder, *, join=None, http_port=8500, token="", program=None, **config):
        self.host, self._folder, self._process = host, folder, None
        self._mode = [f"-data-dir={folder}/consul-{host.name}", f"-retry-join={join.address}"] if join else ["-dev"]
        self.config = {
            "node_name": host.name,
            "bind_addr": host.address,
            "disable_update_check": True,
            "log_level": "info",
            "connect": {"enabled": True},
            "addresses": {"dns": host.address},
            "ports": {"http": http_port, "grpc": GRPC_PORT, "dns": DNS_PORT},
            **config,
        }
        self._port, self._token, self.program = http_port, token, program or require("consul")

    def persist(self):
        """Keep registrations over a restart, which dev mode does not."""
        self._mode = ["-server", "-bootstrap", f"-data-dir={self._folder}/consul-{self.host.name}"]

    def start(self):
        path = self._folder / f"consul-{self.host.name}.json"
        path.write_text(json.dumps(self.config))
        log = path.with_suffix(".log")
        self._process = self.host.start(self.program, "agent", *self._mode, f"-config-file={path}", log=log)
        wait_for(
            "Consul",
            lambda: self.ask("GET", "/v1/agent/connect/ca/roots", port=self._port)["Roots"],
            ignore=ConsulError,
        )
        return self

    def stop(self):
        self._process.kill()
        self._process.wait()

    def ask(self, method, path, body=None, port=8500):
        """The answer's JSON; None for 404."""
        consul = ConsulClient(ConsulSettings(http_addr=f"127.0.0.1:{port}", http_token=self._token), timeout_s=30)
        try:
            response = self.host.call(consul.request, method, path, body=body)
            return response.json() if response.content else None
        except ConsulError as error:
            if error.status != 404:
                raise
            return None
        finally:
            consul.close()

    def services(self):
        return {service["Service"]: service for service in self.ask("GET", "/v1/agent/services").values()}
