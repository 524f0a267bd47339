"""Podman with runc and its API service, on a test host and with storage of its own."""

from serai.host.docker import Endpoint
from tests.support.docker_engine import busybox_archive
from tests.support.programs import cni_plugins, require, wait_for

IMAGE = "localhost/tiny:1"
REGISTRY_PORT = 5000
REGISTRY = f"127.0.0.1:{REGISTRY_PORT}"


class Podman:
    def __init__(self, lab, folder):
        self.lab, self.host, self.address = lab, lab.host("engine"), f"unix://{folder}/docker.sock"
        (folder / "containers.conf").write_text(
            '[containers]\ndefault_ulimits = ["nofile=1024:1024", "nproc=1024:1024"]\n'
            f'[network]\nnetwork_backend = "cni"\nnetwork_config_dir = "{folder}/net"\n'
            f'cni_plugin_dirs = ["{cni_plugins()}"]\n'
        )
        (folder / "registries.conf").write_text(
            f'unqualified-search-registries = ["{REGISTRY}"]\n[[registry]]\nlocation = "{REGISTRY}"\ninsecure = true\n'
        )
        self.files = folder / "image.tar"
        self.files.write_bytes(busybox_archive())
        flags = f"""--root {folder}/root --runroot {folder}/run --tmpdir {folder}/tmp --storage-driver vfs
            --cgroup-manager cgroupfs --events-backend file --runtime {require("runc")}"""
        # conmon leaves a file in its working folder when a container runs out of memory.
        self._command = ["env", f"--chdir={folder}", require("podman"), *flags.split()]
        self._env = {
            "CONTAINERS_CONF": f"{folder}/containers.conf",
            "CONTAINERS_REGISTRIES_CONF": f"{folder}/registries.conf",
        }
        self._log, self.events_file = folder / "podman.log", folder / "tmp/events/events.log"
        self.run("import", self.files, IMAGE)
        self.serve()

    def run(self, *words):
        return self.host.run(*self._command, *words, env=self._env)

    def serve(self):
        words = ("system", "service", "--time=0", self.address)
        self.service = self.host.start(*self._command, *words, log=self._log, env=self._env)
        self.api = wait_for("Podman", lambda: Endpoint("Podman", self.address).connect().api, ignore=Exception)

    def containers(self, allocation):
        return self.api.containers(all=True, filters={"label": f"serai.allocation={allocation.id}"})

    def close(self):
        self.run("rm", "--all", "--force", "--time=0")
