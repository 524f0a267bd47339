import pytest

from tests.compose.project import Project
from tests.support.docker_engine import docker_engine
from tests.support.hosts import Lab
from tests.support.programs import require

# A host as systemd leaves it: mounts are shared, forwarding is off, and the resolver is a stub on loopback.
BOOT = """
mount --make-rshared /
echo 0 > /proc/sys/net/ipv4/ip_forward
mkdir -p /run/systemd/resolve && cd /run/systemd/resolve
printf 'nameserver 10.77.0.1\\nsearch lab.test\\n' > resolv.conf
printf 'nameserver 127.0.0.53\\nsearch lab.test\\n' > stub-resolv.conf
[ "$(readlink -f /etc/resolv.conf)" = "$PWD/stub-resolv.conf" ] || mount --bind stub-resolv.conf /etc/resolv.conf
"""


@pytest.fixture(scope="module")
def lab():
    with Lab() as lab:
        yield lab


@pytest.fixture(scope="module")
def _project(lab, tmp_path_factory):
    require("mmdebstrap")
    host = lab.host("engine")
    host.run("sh", "-ec", BOOT)
    with docker_engine(host) as engine:
        yield Project(engine, tmp_path_factory.mktemp("compose"))


@pytest.fixture
def project(_project):
    _project.reset()
    yield _project
    print(_project.logs("--tail=20"))
