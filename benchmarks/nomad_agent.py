"""A real Nomad, server and client in one process, on a test host that has no route out of its lab."""

import json

import httpx

from tests.support.programs import cni_plugins, require, wait_for


class NomadAgent:
    """It ends with its host. Stop its jobs first, so that it removes their cgroups."""

    def __init__(self, host, folder, *, consul=False, driver="raw_exec", **client):
        self._host = host
        self._http = httpx.Client(base_url="http://127.0.0.1:4646/v1", timeout=60, trust_env=False)
        loopback = dict.fromkeys(("http", "rpc", "serf"), "127.0.0.1")
        settings = {
            "data_dir": str(folder / "nomad"),
            "log_level": "WARN",
            "bind_addr": "127.0.0.1",
            "advertise": loopback,
            "disable_update_check": True,
            "server": {"enabled": True, "bootstrap_expect": 1},
            "client": {
                "enabled": True,
                "cni_path": str(cni_plugins()),
                "network_interface": "eth0",
                "cpu_total_compute": 10_000,
                "options": {
                    "fingerprint.denylist": "env_aws,env_gce,env_azure,env_digitalocean,vault"
                    + ("" if consul else ",consul"),
                    "driver.allowlist": driver,
                },
                **client,
            },
            "plugin": {"raw_exec": {"config": {"enabled": True}}},
            "consul": {"auto_advertise": False, "server_auto_join": False, "client_auto_join": False},
        }
        (config := folder / "nomad.json").write_text(json.dumps(settings))
        env = {"CHECKPOINT_DISABLE": "1", "HOME": str(folder)}
        self.process = host.start(require("nomad"), "agent", "-config", config, log=folder / "nomad.log", env=env)
        wait_for("Nomad", self._ready, ignore=httpx.HTTPError)

    def _ready(self):
        nodes = self.request("GET", "/nodes")
        return nodes and nodes[0]["Status"] == "ready" and self.request("GET", "/operator/keyring/keys")

    def request(self, method, path, body=None):
        return self._host.call(self._http.request, method, path, json=body).raise_for_status().json()

    def parse(self, text):
        return self.request("POST", "/jobs/parse", {"JobHCL": text, "Canonicalize": True})

    def submit(self, job):
        self.request("POST", "/jobs", {"Job": job})

    def stop(self, job_id):
        """Returns once its tasks have ended."""
        self.request("DELETE", f"/job/{job_id}")
        path = f"/job/{job_id}/allocations"
        wait_for(
            "the stop", lambda: all(one["ClientStatus"] in ("complete", "failed") for one in self.request("GET", path))
        )
