"""A blocked job is placed, unasked, when a real change allows it."""

import pytest

from tests.support.programs import cni_plugins, wait_for
from tests.support.stories import CONNECT, COUNTDASH, GRPC, install_plugin, running, small_job, start_probe

GATEWAY = """
job "edge" {
  group "gateway" {
    network {
      mode = "bridge"
    }
    service {
      name = "edge"
      port = "8080"
      connect {
        gateway {
          ingress {
            listener {
              port     = 8080
              protocol = "http"
              service {
                name = "*"
              }
            }
          }
        }
      }
    }
  }
}
"""


@pytest.mark.parametrize(("off", "constraint", "key"), [("connect", CONNECT, "connect"), ("grpc", GRPC, "grpc")])
def test_a_connect_job_waits_until_consul_is_back_with_the_setting_on(cluster, off, constraint, key):
    client = cluster.boot()
    cluster.consul(**{off: False})
    start_probe(cluster, "consul.version", SERAI_CNI_PATH=str(cni_plugins()))
    wait_for("the plugins", lambda: "plugins.cni.version.bridge" in client.node("local").attributes)
    (cluster.folder / "countdash.hcl").write_text(COUNTDASH)

    code, output = cluster.run("job", "run", "countdash.hcl")
    assert code == 2, output
    assert output.count(f'* Constraint "{constraint}": 1 nodes excluded by filter') == 2
    assert "waiting for additional capacity to place remainder" in output

    cluster.consul()
    wait_for("both groups", lambda: len(running(client, "countdash")) == 2)
    change = [event for event in client.node_history("local") if event.key == f"consul.{key}"][-1]
    assert (change.type, change.new) == ("attribute-change", client.node("local").attributes[f"consul.{key}"])


def test_a_job_waits_until_its_plugin_lands_in_the_second_directory(cluster):
    client = cluster.boot()
    first, second = cluster.folder / "first", cluster.folder / "second"
    install_plugin("loopback", first)
    start_probe(cluster, "plugins.cni.version.loopback", SERAI_CNI_PATH=f"{first}:{second}")
    assert client.submit(small_job("net", needs="plugins.cni.version.bridge")).wait(60).blocked_eval

    install_plugin("bridge", second)
    wait_for("the allocation", lambda: running(client, "net"))


def test_a_job_waits_for_memory_until_another_stops(cluster):
    client = cluster.boot()
    start_probe(cluster, SERAI_MEMORY_TOTAL_MB="2000", SERAI_RESERVED_MEMORY_MB="1000")
    assert client.submit(small_job("first", 800)).wait(60).placements
    assert client.submit(small_job("second", 800)).wait(60).failures["main"].dimension_exhausted == {"memory": 1}

    client.stop("first")
    wait_for("the allocation", lambda: running(client, "second"))


def test_an_ingress_gateway_may_route_to_every_service(cluster):
    client = cluster.boot()
    # Gateways need a later Consul than the one that conda-forge has.
    fixed = '{"driver.docker": "1", "consul.version": "1.9.5", "consul.connect": "true", "consul.grpc": "8502"}'
    cluster.worker("probe", SERAI_ATTRIBUTES=fixed, SERAI_CNI_PATH=str(cni_plugins()))
    client.submit(GATEWAY).wait(60)
    wait_for("the gateway", lambda: running(client, "edge"))
