"""The Consul provider against a real agent."""

import json
import time
from dataclasses import replace

import pytest

from serai.host.consul import ConsulClient, ConsulSettings
from serai.model.problem import SeraiError
from serai_workers.runner.mesh import registrations, services
from serai_workers.runner.mesh.services import ConsulServices
from serai_workers.runner.services import resolve
from tests.integration.runner.mesh.agent import Agent
from tests.integration.runner.mesh.site import start_consul
from tests.support.contexts import context_of
from tests.support.programs import wait_for

WEB = """
network {
  mode = "bridge"
  port "http" {
    static = 20000
    to     = 80
  }
  port "admin" {}
}
service {
  name             = "web"
  port             = "http"
  tags             = ["blue"]
  meta             { team = "shop" }
  tagged_addresses { wan = "192.0.2.7" }
  weights { passing = 5 }
  check {
    name     = "up"
    type     = "http"
    path     = "/health?deep=1"
    method   = "POST"
    body     = "{}"
    header   { Accept = ["text/plain"] }
    interval = "1s"
    timeout  = "1s"
    expose   = true
    success_before_passing = 2
  }
  check {
    name         = "rpc"
    type         = "grpc"
    port         = "admin"
    grpc_service = "shop.Cart"
    interval     = "1s"
    timeout      = "1s"
  }
  connect {
    sidecar_service {
      proxy {
        upstreams {
          destination_name = "db"
          local_bind_port  = 5432
          mesh_gateway { mode = "local" }
        }
      }
    }
  }
}
"""
INGRESS = 'ingress {\n listener {\n port = %d\n service { name = "db" }\n}\n}'
ENTRY = "/v1/config/ingress-gateway/gate"


def gateway(block):
    network = 'network {\n mode = "bridge"\n port "in" { static = 8443 }\n}'
    return f'{network}\nservice {{\n name = "gate"\n port = "in"\n connect {{\n gateway {{\n{block}\n}}\n}}\n}}'


class Runner:
    """The provider as one run of a runner has it."""

    def __init__(self, host, folder, token=""):
        self._host, self._folder, self.events = host, folder, []
        consul = ConsulClient(ConsulSettings(http_addr="127.0.0.1:8500", http_token=token))
        self.provider = ConsulServices(consul, folder / f"notes-{host.name}")

    def start(self, text, **options):
        context = context_of(text, self._folder, events=self.events, address=self._host.address, **options)
        self.sync(context)
        return context

    def sync(self, context, wanted=None):
        self._host.call(
            self.provider.sync, context, list(resolve.registrations(context, None)) if wanted is None else wanted
        )

    def stop(self, context):
        self.sync(context, [])
        self._host.call(self.provider.release, context.allocation.id)

    def crash(self):
        self.provider._allocations.clear()
        wait_for("the watcher to end", lambda: not self.provider._watching)


@pytest.fixture
def runner_on(lab, tmp_path, monkeypatch):
    monkeypatch.setattr(services, "POLL_S", 0.05)
    monkeypatch.setattr(services, "ENTRY_POLL_S", 0.2)

    def make(host, **options):
        lab.callback((runner := Runner(host, tmp_path, **options)).crash)
        return runner

    return make


def test_a_service_is_registered_with_its_checks_and_sidecar_and_is_then_left_alone(host, tmp_path, runner_on):
    agent, runner = Agent(host, tmp_path, log_level="debug").start(), runner_on(host)
    context = runner.start(WEB)
    web, sidecar = agent.services()["web"], agent.services()["web-sidecar-proxy"]
    assert (web["Address"], web["Port"], web["Tags"], web["Meta"]["team"]) == (host.address, 20000, ["blue"], "shop")
    assert web["TaggedAddresses"]["wan"] == {"Address": "192.0.2.7", "Port": 20000}
    assert web["Weights"]["Passing"] == 5
    assert (sidecar["Port"], sidecar["Proxy"]["LocalServicePort"]) == (20002, 80)
    assert sidecar["Proxy"]["Upstreams"][0]["MeshGateway"] == {"Mode": "local"}
    (path,) = sidecar["Proxy"]["Expose"]["Paths"]
    assert (path["ListenerPort"], path["LocalPathPort"]) == (20003, 80)

    def failing():
        results = runner.provider.health(context.allocation.id).get(web["ID"], ())
        return {result.name for result in results if result.status == "critical"}

    wait_for("results", lambda: failing() == {"up", "rpc", "Connect Sidecar Listening"})
    assert (tmp_path / "consul-one.log").read_text().count("service/register") == 1
    runner.stop(context)
    assert agent.services() == {} and agent.ask("GET", "/v1/agent/checks") == {}


def test_services_return_after_consul_restarts_or_someone_changes_them(host, tmp_path, runner_on):
    agent, runner = Agent(host, tmp_path).start(), runner_on(host)
    context = runner.start(WEB)
    agent.stop()
    wait_for("an event", lambda: runner.events)
    assert "Cannot reach Consul" in runner.events[0]
    assert runner.provider.health(context.allocation.id) == {}
    agent.start()
    wait_for("the services", lambda: agent.services().keys() == {"web", "web-sidecar-proxy"})
    agent.ask("PUT", f"/v1/agent/service/deregister/{agent.services()['web-sidecar-proxy']['ID']}")
    wait_for("the sidecar", lambda: "web-sidecar-proxy" in agent.services())
    agent.ask("PUT", "/v1/agent/service/register", {"ID": agent.services()["web"]["ID"], "Name": "web", "Port": 1})
    wait_for("the port", lambda: agent.services()["web"]["Port"] == 20000)


def test_an_update_in_place_changes_tags_and_drops_checks(host, tmp_path, runner_on):
    agent, runner = Agent(host, tmp_path).start(), runner_on(host)
    context = runner.start(WEB)
    group = context.group.model_copy(deep=True)
    group.services[0].tags, group.services[0].checks = ["green"], []
    runner.sync(replace(context, group=group))
    assert agent.services()["web"]["Tags"] == ["green"]
    assert {check["ServiceName"] for check in agent.ask("GET", "/v1/agent/checks").values()} == {"web-sidecar-proxy"}


def test_a_later_runner_removes_only_the_services_that_it_does_not_keep(host, tmp_path, runner_on, monkeypatch):
    monkeypatch.setattr(registrations, "INHERITED_S", 2)
    agent, first = Agent(host, tmp_path).start(), runner_on(host)
    agent.ask("PUT", "/v1/agent/service/register", {"Name": "foreign"})
    kept = first.start('service { name = "kept" }\nservice { name = "late" }')
    first.start('service { name = "dropped" }')
    first.crash()
    second = runner_on(host)
    host.call(second.provider.recover, [kept.allocation.id])
    wait_for("the removal", lambda: agent.services().keys() == {"foreign", "kept", "late"})
    offered = time.monotonic()
    second.sync(kept, list(resolve.registrations(kept, None))[:1])
    wait_for("the unclaimed to go", lambda: agent.services().keys() == {"foreign", "kept"})
    assert time.monotonic() - offered >= 2


def test_a_refused_token_is_named_as_the_cause_and_never_shown(host, tmp_path, runner_on):
    acl = {"enabled": True, "default_policy": "deny", "tokens": {"master": "root-secret"}}
    agent = Agent(host, tmp_path, token="root-secret", acl=acl, primary_datacenter="dc1").start()
    refused = runner_on(host, token="wrong-secret")
    with pytest.raises(SeraiError, match=r'Cannot register the service "web": .* 403 .*ACL not found') as error:
        refused.start(WEB)
    assert "wrong-secret" not in str(error.value) and agent.services() == {}
    runner_on(host, token="root-secret").start(WEB)
    assert "web" in agent.services()
    assert all("secret" not in path.read_text() for path in tmp_path.glob("notes-one/*"))


def test_a_stop_does_not_wait_for_consul_and_is_carried_out_when_it_returns(host, tmp_path, runner_on):
    server = Agent(host, tmp_path)
    server.persist()
    server.start()
    runner = runner_on(host)
    context = runner.start(WEB)
    server.stop()
    runner.stop(context)
    assert any(tmp_path.glob("notes-one/*"))
    server.start()
    wait_for("the removal", lambda: not any(tmp_path.glob("notes-one/*")))
    assert server.services() == {}


def test_an_entry_stays_while_another_copy_of_the_gateway_runs(lab, tmp_path, runner_on):
    one, two = lab.host("one"), lab.host("two")
    agent = start_consul(lab, one, tmp_path, "gateways")
    start_consul(lab, two, tmp_path, "gateways", join=one)
    here, there = runner_on(one), runner_on(two)
    first, second = here.start(gateway(INGRESS % 8443)), there.start(gateway(INGRESS % 8443))
    wait_for("both copies", lambda: len(agent.ask("GET", "/v1/catalog/service/gate")) == 2)
    there.crash()
    here.stop(first)
    assert agent.ask("GET", ENTRY)
    there = runner_on(two)
    two.call(there.provider.recover, [second.allocation.id])
    there.sync(second, [])
    assert agent.ask("GET", ENTRY), "a gateway that is draining still needs its listeners"
    there.stop(second)
    assert agent.ask("GET", ENTRY) is None
    assert agent.ask("GET", "/v1/kv/serai?keys") is None


def test_entries_that_others_wrote_are_never_lost(lab, host, tmp_path, runner_on):
    agent, runner = start_consul(lab, host, tmp_path, "gateways"), runner_on(host)

    def port():
        return agent.ask("GET", ENTRY)["Listeners"][0]["Port"]

    def write(number):
        listeners = [{"Port": number, "Protocol": "tcp", "Services": [{"Name": "db"}]}]
        agent.ask("PUT", "/v1/config", {"Kind": "ingress-gateway", "Name": "gate", "Listeners": listeners})

    for theirs in (8443, 9000):
        write(theirs)
        context = runner.start(gateway(INGRESS % 8443))
        assert port() == 8443
        runner.stop(context)
        assert port() == theirs
    agent.ask("DELETE", ENTRY)
    context = runner.start(gateway(INGRESS % 8443))
    write(9001)
    runner.stop(context)
    assert port() == 9001


def test_the_newest_version_of_a_gateway_decides_its_entry_which_returns_if_deleted(lab, host, tmp_path, runner_on):
    agent, runner = start_consul(lab, host, tmp_path, "gateways"), runner_on(host)
    copies = [runner.start(gateway(INGRESS % port), version=version) for version, port in ((0, 80), (1, 81), (0, 80))]
    assert agent.ask("GET", ENTRY)["Listeners"][0]["Port"] == 81
    runner.stop(copies[0])
    runner.stop(copies[2])
    agent.ask("DELETE", ENTRY)
    assert wait_for("the entry", lambda: agent.ask("GET", ENTRY))["Listeners"][0]["Port"] == 81
    runner.stop(copies[1])
    assert agent.ask("GET", ENTRY) is None


def test_a_terminating_gateway_has_an_entry_and_a_mesh_gateway_two_addresses(lab, host, tmp_path, runner_on):
    agent, runner = start_consul(lab, host, tmp_path, "gateways"), runner_on(host)
    context = runner.start(gateway('terminating {\n service {\n name = "bank"\n ca_file = "/ca.pem"\n}\n}'))
    path = "/v1/config/terminating-gateway/gate"
    assert json.dumps(agent.ask("GET", path)["Services"]).startswith('[{"Name": "bank", "CAFile": "/ca.pem"')
    runner.stop(context)
    assert agent.ask("GET", path) is None
    runner.start(gateway("mesh {}"))
    found = agent.services()["gate"]
    assert found["Kind"] == "mesh-gateway"
    assert [found["TaggedAddresses"][side]["Port"] for side in ("lan", "wan")] == [20001, 8443]


def test_a_service_that_the_agent_refuses_holds_up_no_other(host, tmp_path, runner_on):
    agent, runner = Agent(host, tmp_path).start(), runner_on(host)
    good = "".join(f'service {{ name = "good-{number}" }}\n' for number in range(5))
    with pytest.raises(SeraiError, match='Cannot register the service "bad"'):
        runner.start(f'service {{\n name = "bad"\n meta {{ consul-own = "reserved" }}\n}}\n{good}')
    assert agent.services().keys() == {f"good-{number}" for number in range(5)}


def test_a_fault_in_one_allocations_services_keeps_no_others_from_being_restored(host, tmp_path, runner_on):
    agent, runner = Agent(host, tmp_path).start(), runner_on(host)
    faulty, _ = (runner.start(f'service {{ name = "{name}" }}') for name in ("faulty", "sound"))
    runner.provider._allocations[faulty.allocation.id].drop_unclaimed = lambda: {}["a bug"]
    wait_for("an event", lambda: any("a bug" in event for event in runner.events))
    agent.ask("PUT", f"/v1/agent/service/deregister/{agent.services()['sound']['ID']}")
    wait_for("the service", lambda: "sound" in agent.services())


def test_what_this_consul_is_too_old_for_is_refused_in_its_own_words_and_leaves_nothing(lab, host, tmp_path, runner_on):
    agent, runner = start_consul(lab, host, tmp_path, "gateways"), runner_on(host)
    agent.ask("PUT", "/v1/config", {"Kind": "proxy-defaults", "Name": "global", "Config": {"protocol": "grpc"}})
    listener = 'listener {\n port = 80\n protocol = "grpc"\n service { name = "a" }\n service { name = "b" }\n}'
    context = context_of(gateway(f"ingress {{\n{listener}\n}}"), tmp_path, address=host.address)
    with pytest.raises(SeraiError, match="Multiple services per listener are only supported"):
        runner.sync(context)
    runner.stop(context)
    assert (agent.services(), agent.ask("GET", ENTRY), agent.ask("GET", "/v1/kv/serai?keys")) == ({}, None, None)
