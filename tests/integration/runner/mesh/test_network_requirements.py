"""A runner that cannot make a network says why, and groups that need one wait."""

import sys

import pytest

from serai.host import network_lacks
from tests.support.executables import script
from tests.support.programs import cni_plugins, wait_for

JOB = """job "idle" {
  group "main" {
    network { mode = "bridge" }
    task "app" {
      driver = "raw_exec"
      config {
        command = "sleep"
        args    = ["600"]
      }
    }
  }
}"""
REPORT = """
from serai_workers.runner.network.requirements import NetworkRequirements, NetworkSettings
NetworkRequirements(NetworkSettings()).report()
"""


@pytest.fixture
def needs(host, tmp_path):
    """What a runner on the host lacks, with the modes that each rules out."""

    def report(*prefix, host_root="/"):
        env = {"SERAI_DATA_DIR": str(tmp_path), "SERAI_CNI_PATH": str(cni_plugins()), "SERAI_HOST_ROOT": host_root}
        host.run(*prefix, sys.executable, "-c", REPORT, env=env)
        return {lack.need: lack.modes for lack in network_lacks.load(tmp_path)}

    return report


def test_a_bridge_group_waits_while_iptables_is_broken_and_starts_once_it_works(site):
    broken = script(site.folder / "bin/iptables", "echo no such table >&2; exit 3")
    site.machine("one", consul=None)
    assert "an iptables that works" in (site.folder / "runner-one.log").read_text()
    wait_for("the attribute", lambda: site.client.nodes()[0].attributes.get("network.mode.bridge") == "false")
    assert site.run(JOB).failures["main"].constraint_filtered == {"missing network": 1}
    (group,) = site.client.why("idle").groups
    assert "no such table" in " ".join(group.blockers[0].details)
    assert group.fixes
    broken.unlink()
    site.running("idle")
    assert len(site.client.allocations("idle")) == 1


def test_a_runner_that_lacks_nothing_changes_nothing_by_looking(host, needs):
    def state():
        return host.run("sh", "-c", "cat /proc/self/mountinfo; ip link; iptables-save; ls -R /run")

    before = state()
    assert needs() == {}
    assert state() == before


@pytest.mark.parametrize("capability", ["sys_admin", "net_admin"])
def test_root_without_a_capability_can_make_no_network(needs, capability):
    ((need, modes),) = needs("setpriv", f"--bounding-set=-{capability}").items()
    assert capability.upper() in need and modes == ("bridge", "cni", "none")


def test_a_runner_in_a_container_needs_a_shared_mount_writable_sysctls_and_the_hosts_iptables(host, needs):
    host.run("mkdir", "/run/serai")
    ((need, modes),) = needs(host_root="/host").items()
    assert "shared mount" in need and modes == ("bridge", "cni", "none")
    host.run("mount", "--make-shared", "/run")
    host.run("iptables-legacy", "-S")
    assert needs(host_root="/host") == {}
    host.run("iptables-legacy", "-P", "FORWARD", "DROP")
    ((need, modes),) = needs(host_root="/host").items()
    assert "iptables-legacy" in need and modes == ("bridge",)
    host.run("mount", "--bind", "-o", "ro", "/proc/sys", "/proc/sys")
    assert needs(host_root="/host") == {"a privileged container, to write to /proc/sys/net": ("bridge",)}
