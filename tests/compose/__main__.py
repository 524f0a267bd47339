"""The Dockerfile and the compose file in real containers: `python -m tests.compose`, as root on Debian.

It needs the packages of .ci/run, and mmdebstrap, dnsmasq-base, containernetworking-plugins and
golang-github-containernetworking-plugin-dnsname. The engine runs on a test host, so its networks and firewall rules end
with it.
"""

import argparse
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import pytest

from tests.compose import images, steps
from tests.compose.engine import Engine
from tests.support.hosts import Lab
from tests.support.programs import ROOT

PYTHON_IMAGE, REDIS_IMAGE, CONSUL_IMAGE = (f"localhost/{name}:trial" for name in ("python", "redis", "consul"))


def prepare(engine, folder, cache):
    print("Making the base images.", flush=True)
    engine.podman("import", images.python_root(cache), PYTHON_IMAGE)
    redis = images.program_root(folder / "redis.tar", "redis-server", "redis-cli")
    engine.podman("import", "--change=WORKDIR=/data", redis, REDIS_IMAGE)
    consul = images.program_root(folder / "consul.tar", "consul")
    engine.podman("import", '--change=ENTRYPOINT=["/bin/consul"]', consul, CONSUL_IMAGE)
    for name in ("cni/bin", "config/probes"):
        (folder / name).mkdir(parents=True)
    engine.variables |= {
        "SERAI_BASE_IMAGE": PYTHON_IMAGE,
        "SERAI_REDIS_IMAGE": REDIS_IMAGE,
        "SERAI_CONSUL_IMAGE": CONSUL_IMAGE,
        "SERAI_REDIS_PASSWORD": steps.PASSWORD,
        "SERAI_CNI_ROOT": str(folder / "cni"),
        "SERAI_CONFIG_ROOT": str(folder / "config"),
        "SERAI_DOCKER_SOCKET": str(engine.socket),
    }


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.compose", description=__doc__)
    parser.add_argument("--cache", type=Path, default=ROOT / ".venv/compose", help="keeps Debian's root and the wheels")
    cache = parser.parse_args().cache.resolve()
    with tempfile.TemporaryDirectory() as name, Lab() as lab, closing(Engine(lab.host("engine"), Path(name))) as engine:
        prepare(engine, Path(name), cache)
        try:
            engine.host.call(steps.play, engine)
        except Exception:
            print(engine.compose("--profile=*", "logs", "--tail=20"))
            raise


if __name__ == "__main__":
    try:
        main()
    except pytest.skip.Exception as lack:
        sys.exit(f"The trial cannot run: {lack}.")
