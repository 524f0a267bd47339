"""Jobs that wait for something real, for the tests and the benchmark that wake them."""

import shutil
import sys

from tests.support.programs import cni_plugins, wait_for

CONNECT = "${attr.consul.connect} = true"
GRPC = "${attr.consul.grpc} > 0"

COUNTDASH = """
job "countdash" {
  dynamic "group" {
    for_each = { api = [], dashboard = ["counter-api"] }
    labels   = [group.key]
    content {
      network {
        mode = "bridge"
      }
      service {
        name = "counter-${group.key}"
        port = "9000"
        connect {
          sidecar_service {
            proxy {
              dynamic "upstreams" {
                for_each = group.value
                content {
                  destination_name = upstreams.value
                  local_bind_port  = 9100
                }
              }
            }
          }
        }
      }
      task "app" {
        driver = "docker"
        config {
          image = "example/counter-${group.key}:1"
        }
      }
    }
  }
}
"""


def small_job(name, memory_mb=64, needs="kernel.name"):
    return f"""
job "{name}" {{
  constraint {{
    attribute = "${{attr.{needs}}}"
    operator  = "is_set"
  }}
  group "main" {{
    task "app" {{
      driver = "docker"
      config {{
        image = "example/app:1"
      }}
      resources {{
        memory = {memory_mb}
      }}
    }}
  }}
}}
"""


def start_probe(cluster, until="kernel.name", **env):
    """A probe that claims Docker, so that jobs are placed without an engine. Returns once the attribute shows."""
    process = cluster.worker("probe", SERAI_ATTRIBUTES='{"driver.docker": "1"}', **env)
    # On a busy machine, the first report may go out before every probe has answered.
    wanted = {until, "kernel.name", "cpu.arch", "memory.totalbytes", "unique.storage.bytestotal"}
    wanted |= {"unique.network.ip-address", *(["sysctl.net.core.somaxconn"] if sys.platform == "linux" else [])}
    wait_for(until, lambda: any(wanted <= node.attributes.keys() for node in cluster.client.nodes()))
    return process


def install_plugin(name, folder):
    folder.mkdir(exist_ok=True)
    shutil.copy(cni_plugins() / name, folder)


def running(client, job_id):
    return [allocation for allocation in client.allocations(job_id) if allocation.desired_status == "run"]
