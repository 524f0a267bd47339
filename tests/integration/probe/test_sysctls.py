"""A real probe on a real kernel. Only keys that a network namespace has to itself are ever in a pool here."""

import json

import pytest

from tests.support.cluster import stop
from tests.support.programs import wait_for
from tests.support.sysctl_namespace import FILE, KEY, apply, kernel_apart

JOB = """
job "busy" {
  node_pool = "web"
  constraint {
    attribute = "${attr.sysctl.net.core.somaxconn}"
    operator  = ">="
    value     = "12000"
  }
  group "g" {
    task "t" {
      driver = "raw_exec"
      config { command = "true" }
    }
  }
}
"""


@pytest.fixture
def namespace(cluster):
    with kernel_apart(cluster) as apart:
        yield apart


def drift(cluster):
    found = json.loads(cluster.run("drift", "-json")[1])["sysctls"]
    return [(each["key"], each["found"], each["state"]) for each in found]


def test_a_pool_wakes_a_job_and_its_value_is_put_back_and_at_last_restored(cluster, namespace):
    client, original = cluster.client, namespace.value()
    probe = namespace.probe(applies=True)
    assert client.submit(JOB).wait(timeout=60).blocked_eval

    code, said = apply(cluster, {KEY: 12345, "net.ipv4.tcp_rmem": "4096 87380 4000000"})
    assert (code, namespace.value()) == (0, "12345"), said
    assert namespace.shell("cat /proc/sys/net/ipv4/tcp_rmem") == "4096\t87380\t4000000\n"
    wait_for("the job to wake", lambda: client.allocations("busy"))
    assert drift(cluster) == []

    namespace.shell(f"echo 200 > {FILE}")
    wait_for("the drift", lambda: drift(cluster) == [(KEY, "200", "put back")])
    assert namespace.value() == "12345"

    stop(probe)
    assert apply(cluster, {}, "-detach")[0] == 0
    namespace.probe(applies=True)
    wait_for("the original", lambda: namespace.value() == original)


def test_a_node_that_has_not_opted_in_only_reports(cluster, namespace):
    namespace.shell(f"echo 12345 > {FILE}")
    namespace.probe(applies=False)
    assert apply(cluster, {KEY: 12345})[0] == 0
    wait_for("a match", lambda: cluster.client.pool("web").nodes[0].matches)
    namespace.shell(f"echo 200 > {FILE}")
    wait_for("the drift", lambda: drift(cluster) == [(KEY, "200", "differs")])
    assert namespace.value() == "200"


def test_a_read_only_proc_halts_the_rollout_and_names_node_and_key(cluster, namespace):
    namespace.shell("mount --bind /proc/sys /proc/sys && mount -o remount,bind,ro /proc/sys")
    namespace.probe(applies=True)
    code, said = apply(cluster, {KEY: 12345})
    assert code == 2
    assert f'halted at node "local": {KEY}: /proc/sys is mounted read-only' in said
