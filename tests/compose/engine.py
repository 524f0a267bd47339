"""A Podman of the trial's own, on a test host, with docker-compose pointed at it."""

import json
import shutil
import subprocess
import threading
from pathlib import Path

from tests.support.hosts import PATH
from tests.support.programs import ROOT, require, wait_for

DEBIAN_PLUGINS = Path("/usr/lib/cni")
LEFT_BEHIND = (".*", "__pycache__", "*.override.y*ml")


class Engine:
    def __init__(self, host, folder):
        require(str(DEBIAN_PLUGINS / "dnsname"))  # Without it, no container finds "redis".
        self.host, self.socket = host, folder / "docker.sock"
        (folder / "containers.conf").write_text(
            '[containers]\ndefault_ulimits = ["nofile=1024:1024", "nproc=1024:1024"]\nlog_driver = "k8s-file"\n'
            f'[network]\nnetwork_backend = "cni"\nnetwork_config_dir = "{folder}/net"\n'
            f'cni_plugin_dirs = ["{DEBIAN_PLUGINS}"]\n'
        )
        # A copy, so that no .env or override file of the checkout applies, and an edit starts no second build.
        shutil.copytree(ROOT, folder / "project", ignore=shutil.ignore_patterns(*LEFT_BEHIND))
        shutil.copy(ROOT / ".dockerignore", folder / "project")
        flags = f"""--root {folder}/root --runroot {folder}/run --tmpdir {folder}/tmp
            --cgroup-manager cgroupfs --events-backend file --runtime {require("runc")}"""
        self._podman = ["env", f"--chdir={folder}", require("podman"), *flags.split()]
        self._compose = ["env", f"--chdir={folder}/project", require("docker-compose"), "--ansi=never"]
        self._env = {"CONTAINERS_CONF": f"{folder}/containers.conf", "BUILDAH_RUNTIME": require("runc")}
        self.variables = {
            "DOCKER_HOST": f"unix://{self.socket}",
            "DOCKER_CONFIG": str(folder / "docker"),
            "DOCKER_BUILDKIT": "0",
        }
        service = ("system", "service", "--time=0", self.variables["DOCKER_HOST"])
        host.start(*self._podman, *service, log=folder / "podman.log", env=self._env)
        wait_for("Podman", self.socket.exists)
        self._closed = threading.Event()
        self._checker = threading.Thread(target=self._run_health_checks)
        self._checker.start()

    def podman(self, *words, check=True):
        return self.host.run(*self._podman, *words, env=self._env, check=check)

    def compose(self, *words, **variables):
        print("$ docker-compose", *words, flush=True)
        command, env = self.host.command(*self._compose, *words), {"PATH": PATH} | self.variables | variables
        done = subprocess.run(command, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=1200)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def containers(self, service):
        label = f"label=com.docker.compose.service={service}"
        return json.loads(self.podman("ps", "--all", "--format=json", "--filter", label))

    def _run_health_checks(self):
        """Podman leaves this to systemd's timers, which a test host lacks."""
        while not self._closed.wait(2):
            for name in self.podman("ps", "--quiet", "--filter=health=starting", check=False).split():
                self.podman("healthcheck", "run", name, check=False)

    def close(self):
        self._closed.set()
        self._checker.join()
        self.podman("rm", "--all", "--force", "--time=0")
