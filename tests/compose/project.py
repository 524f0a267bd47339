"""The compose file on a test host, with an engine of its own, and with images and folders that need no real machine."""

import json
import shutil

from tests.compose import images
from tests.support.docker_engine import IMAGE
from tests.support.programs import ROOT

PYTHON_IMAGE, REDIS_IMAGE, CONSUL_IMAGE = (f"localhost/{name}:trial" for name in ("python", "redis", "consul"))
PASSWORD = "sesame"
CACHE = ROOT / ".tools/compose"


class Project:
    def __init__(self, engine, folder):
        self.engine, self.host, self.folder = engine, engine.host, folder / "project"
        self.plugins, self.probes = folder / "cni/bin", folder / "config/probes"
        self.variables = {
            "SERAI_BASE_IMAGE": PYTHON_IMAGE,
            "SERAI_REDIS_IMAGE": REDIS_IMAGE,
            "SERAI_CONSUL_IMAGE": CONSUL_IMAGE,
            "SERAI_DOCKER_NETWORK_IMAGE": IMAGE,
            "SERAI_HEARTBEAT_TTL_S": "90",  # A busy machine may take longer than the default to replace a container.
            "SERAI_REDIS_PASSWORD": PASSWORD,
            "SERAI_CNI_ROOT": str(self.plugins.parent),
            "SERAI_CONFIG_ROOT": str(self.probes.parent),
            "SERAI_DOCKER_SOCKET": engine.address.removeprefix("unix://"),
        }
        # A copy, so that no .env or override file of the checkout applies, and an edit starts no second build.
        shutil.copytree(ROOT, self.folder, ignore=_left_behind)
        archive = folder / "image.tar"
        engine.docker("import", images.python_root(archive, CACHE), PYTHON_IMAGE, timeout_s=600)
        redis = images.program_root(archive, "redis-server", "redis-cli")
        engine.docker("import", "--change=WORKDIR /data", redis, REDIS_IMAGE)
        consul = images.program_root(archive, "consul")
        engine.docker("import", '--change=ENTRYPOINT ["/bin/consul"]', consul, CONSUL_IMAGE)
        archive.unlink()

    def compose(self, *words, **variables):
        print("$ docker compose", *words, flush=True)
        flags = ("--ansi=never", f"--project-directory={self.folder}")
        return self.engine.docker("compose", *flags, *words, env=self.variables | variables, timeout_s=1200)

    def logs(self, *services):
        return self.compose("--profile=*", "logs", *services)

    def exit_codes(self):
        """Those of each service's containers."""
        codes = {}
        for container in map(json.loads, self.compose("--profile=*", "ps", "--all", "--format=json").splitlines()):
            codes.setdefault(container["Service"], set()).add(container["ExitCode"])
        return codes

    def reset(self):
        """Leaves only the images."""
        self.variables.pop("COMPOSE_FILE", None)
        self.compose("--profile=*", "down", "--volumes", "--timeout=0")
        self.engine.remove_containers()
        self.host.run("rm", "-rf", "/var/lib/serai", self.plugins, self.probes)
        for folder in (self.plugins, self.probes):
            folder.mkdir(parents=True)


def _left_behind(folder, names):
    """Local settings, caches and environments."""
    return [
        name
        for name in names
        if name != ".dockerignore" and (name.startswith(".") or name == "__pycache__" or ".override." in name)
    ]
