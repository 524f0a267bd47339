"""Envoy sidecars, gateways and the transparent proxy, on a real Consul. Envoy is a stand-in unless it is on PATH."""

import json
from pathlib import Path

from tests.integration.runner.mesh.agent import DNS_PORT, GRPC_PORT
from tests.integration.runner.mesh.jobs import ENVOY, RETRY, app, job
from tests.integration.runner.mesh.site import REAL_ENVOY
from tests.integration.runner.mesh.stand_ins.envoy import place, xds_address
from tests.support.programs import wait_for

ENTRY = "/v1/config/ingress-gateway/my-ingress-service"
GENERATOR = f"""
network {{
  mode = "bridge"
}}
service {{
  name = "uuid-api"
  port = "9001"
  connect {{
    sidecar_service {{}}
    {ENVOY}
  }}
}}
{app("127.0.0.1:9001")}
"""


def ingress(service, mode="bridge"):
    return f"""
    {RETRY}
    network {{
      mode = "{mode}"
      port "inbound" {{ static = 8080 }}
    }}
    service {{
      name = "my-ingress-service"
      port = "8080"
      connect {{
        gateway {{
          ingress {{
            listener {{
              port     = 8080
              protocol = "http"
              service {{ name = "{service}" }}
            }}
          }}
        }}
        {ENVOY}
      }}
    }}"""


def bootstrap_of(machine, allocation):
    (path,) = (machine.data_dir / "allocations" / allocation.id).glob("*/secrets/envoy_bootstrap.json")
    return json.loads(path.read_text())


def wait_until_live(machine, allocation):
    admin = bootstrap_of(machine, allocation)["admin"]["address"]["socket_address"]
    url, inside = f"http://{admin['address']}:{admin['port_value']}/ready", allocation.state.address and allocation
    wait_for("Envoy", lambda: machine.fetch(url, inside=inside) == "LIVE\n")


def written(entry):
    """Without the indexes and the empty fields that Consul adds."""
    if isinstance(entry, list):
        return [written(item) for item in entry]
    if isinstance(entry, dict):
        return {
            k: written(v) for k, v in entry.items() if v not in (None, "", {}) and not k.endswith(("Index", "Hash"))
        }
    return entry


def test_the_wildcard_job_writes_the_documented_entry_and_removes_it(site):
    one = site.machine("one", consul="gateways")
    site.run(job("w", gateway=ingress("*"), generator=GENERATOR))
    gateway, generator = site.running("w", 2)
    assert written(one.agent.ask("GET", ENTRY)) == {
        "Kind": "ingress-gateway",
        "Name": "my-ingress-service",
        "TLS": {"Enabled": False},
        "Listeners": [{"Port": 8080, "Protocol": "http", "Services": [{"Name": "*"}]}],
    }
    defaults = {"Kind": "service-defaults", "Name": "uuid-api", "Protocol": "http"}
    site.wait_for_event("w", json.dumps(defaults))
    services = one.agent.services()
    assert services["my-ingress-service"]["Kind"] == "ingress-gateway"
    assert bootstrap_of(one, gateway)["node"]["id"] == services["my-ingress-service"]["ID"]
    assert bootstrap_of(one, generator)["node"]["id"] == services["uuid-api-sidecar-proxy"]["ID"]
    wait_until_live(one, gateway)
    wait_until_live(one, generator)
    assert one.fetch("http://127.0.0.1:19100/ready", inside=gateway) == "LIVE\n"
    one.agent.ask("PUT", "/v1/config", defaults)
    routed = wait_for("a route", lambda: one.agent.ask("GET", "/v1/catalog/gateway-services/my-ingress-service"))
    assert [(each["Service"]["Name"], each["Port"], each["FromWildcard"]) for each in routed] == [
        ("uuid-api", 8080, True)
    ]
    if REAL_ENVOY:
        headers = {"Host": "uuid-api.ingress.dc1.consul:8080"}
        wait_for("a count", lambda: one.fetch(f"http://{one.host.address}:8080/", headers=headers).startswith("count"))
    site.stop("w")
    one.wait_until_clean()
    assert one.agent.ask("GET", ENTRY) is None


def test_a_gateway_waits_for_its_services_protocol_and_then_uses_the_fingerprinted_grpc_port(site):
    one = site.machine("one", consul="gateways")
    site.run(job("w", gateway=ingress("shop", mode="host")))
    defaults = {"Kind": "service-defaults", "Name": "shop", "Protocol": "http"}
    site.wait_for_event("w", json.dumps(defaults))
    assert one.agent.services() == {}
    one.agent.ask("PUT", "/v1/config", defaults)
    (gateway,) = site.running("w")
    assert xds_address(bootstrap_of(one, gateway)) == ("127.0.0.1", GRPC_PORT)
    wait_until_live(one, gateway)
    (listener,) = bootstrap_of(one, gateway)["static_resources"]["listeners"]
    address, port = place(listener["address"])
    assert port > 1024 and one.fetch(f"http://{address}:{port}/ready") == "LIVE\n"


def test_a_transparent_proxy_hands_over_the_fingerprinted_dns_address_and_port(site):
    one = site.machine("one", consul="transparent proxies")
    # As root, so that the proxy can run the test's own Python wherever that is installed.
    uid = 101 if REAL_ENVOY else 0
    group = f"""
    network {{
      mode = "bridge"
      port "metrics" {{
        static = 19100
        to     = 9100
      }}
    }}
    service {{
      name = "captured"
      port = "9001"
      connect {{
        sidecar_service {{
          proxy {{
            transparent_proxy {{
              uid                    = "{uid}"
              exclude_inbound_ports  = ["metrics", "22"]
              exclude_outbound_ports = [443]
              exclude_outbound_cidrs = ["10.77.0.1/32"]
              exclude_uids           = ["1000"]
            }}
          }}
        }}
        {ENVOY}
      }}
    }}
    {app(":9001")}"""
    site.run(job("captured", api=group))
    (allocation,) = site.running("captured")
    assert json.loads(Path(site.cni_record).read_text()) == {
        "ConsulDNSIP": one.host.address,
        "ConsulDNSPort": DNS_PORT,
        "ProxyUserID": str(uid),
        "ProxyInboundPort": one.agent.services()["captured-sidecar-proxy"]["Port"],
        "ProxyOutboundPort": 15001,
        "ExcludeInboundPorts": ["22", "9100"],
        "ExcludeOutboundPorts": ["443"],
        "ExcludeOutboundCIDRs": ["10.77.0.1/32"],
        "ExcludeUIDs": ["1000"],
    }
    seen = json.loads(wait_for("the task", lambda: one.fetch("http://127.0.0.1:9001/self", inside=allocation)))
    assert [line for line in seen["resolver"].splitlines() if "nameserver" in line] == [
        f"nameserver {one.host.address}"
    ]
    site.stop("captured")
    one.wait_until_clean()
