"""serai's rules for an ingress gateway, each held against what a real Consul 1.8 takes and refuses."""

import json

import pytest

from serai.host.consul import ConsulError
from serai.model.job import Gateway, GatewayTls, HeaderChanges, Ingress, IngressService, Listener, Service
from serai.model.job.connect import Connect
from serai.validation.rules.gateway import check_gateway
from serai_workers.runner.mesh import entries
from tests.integration.runner.mesh.site import start_consul
from tests.support.hosts import Lab

PROTOCOLS = {"a": "http", "b": "http", "rpc": "grpc", "h2": "http2"}


def to(name, *hosts, **fields):
    return IngressService(name=name, hosts=list(hosts), **fields)


def listener(protocol, *services, port=80):
    return Listener(port=port, protocol=protocol, services=list(services))


def ingress(*listeners, **tls):
    return Ingress(listeners=list(listeners), tls=GatewayTls(**tls) if tls else None)


def with_hosts(*hosts, **tls):
    return ingress(listener("http", to("a", *hosts)), **tls)


BOTH_TAKE = {
    "the wildcard over http": ingress(listener("http", to("*"))),
    "the wildcard over http2": ingress(listener("http2", to("*"))),
    "the wildcard over grpc": ingress(listener("grpc", to("*"))),
    "the wildcard beside a service": ingress(listener("http", to("a", "a.example"), to("*"))),
    "one tcp service": ingress(listener("tcp", to("db"))),
    "a protocol in capitals": ingress(listener("HTTP", to("a"))),
    "several http services": ingress(listener("http", to("a"), to("b"))),
    "a host on two listeners": ingress(listener("http", to("a", "x")), listener("grpc", to("rpc", "x"), port=81)),
    "a wildcard host": with_hosts("*.example.com", enabled=True),
    "any host": with_hosts("*"),
    "a host with a port": with_hosts("a.example:8080", "*.example:8080"),
    "an address as a host": with_hosts("192.0.2.1", "192.0.2.1:80"),
    "a host with an underscore or a last dot": with_hosts("a_b.example", "a.example."),
}

# Each with words from serai's message, and then from Consul's.
BOTH_REFUSE = {
    "one port twice": (
        ingress(listener("http", to("a")), listener("http", to("b"))),
        "another listener",
        "two listeners",
    ),
    "an unknown protocol": (ingress(listener("udp", to("db"))), "protocol", "protocol must be"),
    "no service": (ingress(listener("tcp")), "needs a service", "no service declared"),
    "two tcp services": (ingress(listener("tcp", to("db"), to("kv"))), "one service", "multiple services"),
    "a service with no name": (ingress(listener("http", to(""))), "no name", "cannot be blank"),
    "the wildcard over tcp": (ingress(listener("tcp", to("*"))), "wildcard", "wildcard service name"),
    "hosts over tcp": (ingress(listener("tcp", to("db", "x"))), "by host", "not supported for the tcp"),
    "hosts on the wildcard": (ingress(listener("http", to("*", "x"))), "cannot have hosts", "wildcard service"),
    "one host twice": (ingress(listener("http", to("a", "x"), to("b", "x"))), "already has host", "must be unique"),
    "any host with TLS": (with_hosts("*", enabled=True), "with TLS", "when tls is enabled"),
    "a wildcard inside a host": (with_hosts("x.*.example"), "leftmost", "leftmost"),
    "a wildcard in a label": (with_hosts("*a.example"), "leftmost", "leftmost"),
    "two wildcards": (with_hosts("*.*.example"), "leftmost", "leftmost"),
    "any host with a port": (with_hosts("*:80"), "leftmost", "leftmost"),
    "an empty host": (with_hosts(""), "DNS name", "valid dns hostname"),
    "an empty label": (with_hosts("a..example"), "DNS name", "valid dns hostname"),
    "a long label": (with_hosts("a" * 64 + ".example"), "DNS name", "valid dns hostname"),
    "a long host": (with_hosts(".".join(["a" * 60] * 5)), "DNS name", 'host "aaa'),
    # These settings came after Consul 1.8, which refuses them whatever their values.
    "headers over tcp": (
        ingress(listener("tcp", to("db", request_headers=HeaderChanges(remove=["x"])))),
        "no headers",
        "requestheaders",
    ),
    "an unknown TLS version": (with_hosts(tls_min_version="SSLv3"), "tls_min_version", "tlsminversion"),
    "TLS versions out of order": (
        with_hosts(tls_min_version="TLSv1_3", tls_max_version="TLSv1_2"),
        "later than",
        "tlsmaxversion",
    ),
    "ciphers for TLS 1.3": (with_hosts(tls_min_version="TLSv1_3", cipher_suites=["x"]), "cipher", "ciphersuites"),
}

# Consul 1.8 stores these, though the gateway could serve no request by them.
ONLY_SERAI_REFUSES = {
    "no listener": (ingress(), "needs a listener"),
    "port 0": (ingress(listener("tcp", to("db"), port=0)), "from 1 to 65535"),
    "port 70000": (ingress(listener("tcp", to("db"), port=70_000)), "from 1 to 65535"),
    "one service twice": (ingress(listener("http", to("a"), to("a"))), "already has service"),
    "a wildcard of nothing": (with_hosts("*."), "leftmost"),
}

# Later releases of Consul take these, so serai leaves them to the agent.
ONLY_CONSUL_REFUSES = {
    "several grpc services": ingress(listener("grpc", to("rpc"), to("*"))),
    "several http2 services": ingress(listener("http2", to("h2"), to("*"))),
    "a least TLS version": with_hosts(enabled=True, tls_min_version="TLSv1_2"),
    "a limit on connections": ingress(listener("http", to("a", max_connections=5))),
}


@pytest.fixture(scope="module")
def agent(tmp_path_factory):
    with Lab() as lab:
        started = start_consul(lab, lab.host("one"), tmp_path_factory.mktemp("consul"), "gateways")
        for name, protocol in PROTOCOLS.items():
            started.ask("PUT", "/v1/config", {"Kind": "service-defaults", "Name": name, "Protocol": protocol})
        yield started


def verdicts(agent, block):
    """What serai and Consul have against it. An entry that Consul takes must read back as it was written."""
    service = Service(name="gate", connect=Connect(gateway=Gateway(ingress=block)))
    ours, entry = " ".join(map(str, check_gateway(service, service.gateway, ""))), entries.entry_of(service)
    try:
        agent.ask("PUT", "/v1/config", entry)
    except ConsulError as error:
        return ours, str(error).lower()
    stored = agent.ask("GET", "/v1/config/ingress-gateway/gate")
    assert entries.same(stored, entry), json.dumps(stored)
    return ours, ""


@pytest.mark.parametrize("case", BOTH_TAKE)
def test_both_take(agent, case):
    assert verdicts(agent, BOTH_TAKE[case]) == ("", "")


@pytest.mark.parametrize("case", BOTH_REFUSE)
def test_both_refuse_for_the_same_reason(agent, case):
    block, our_words, their_words = BOTH_REFUSE[case]
    ours, theirs = verdicts(agent, block)
    assert our_words in ours and their_words in theirs, (ours, theirs)


@pytest.mark.parametrize("case", ONLY_SERAI_REFUSES)
def test_only_serai_refuses(agent, case):
    block, our_words = ONLY_SERAI_REFUSES[case]
    ours, theirs = verdicts(agent, block)
    assert our_words in ours and theirs == "", (ours, theirs)


@pytest.mark.parametrize("case", ONLY_CONSUL_REFUSES)
def test_only_this_consul_refuses(agent, case):
    ours, theirs = verdicts(agent, ONLY_CONSUL_REFUSES[case])
    assert ours == "" and theirs
