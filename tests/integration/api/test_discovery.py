"""A real Traefik, and a real scraper with Prometheus's configuration, follow a service through a rolling update."""

import json
from contextlib import ExitStack, closing

import httpx
import pytest

from tests.support.api import connect
from tests.support.cluster import Cluster
from tests.support.fleet import Fleet, job, shell, web
from tests.support.programs import free_ports, require_unpacked, stop, wait_for

TAGS = ("traefik.enable=true", "traefik.http.routers.web.rule=Host(`web.test`)", "metrics")
UNTAGGED = 'network {\n port "http" {}\n}\nservice {\n name = "private"\n provider = "nomad"\n port = "http"\n}'
POLICY = 'namespace "default" { capabilities = ["read-job"] }'


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    """With ACLs on. `token` has the one capability that the docs ask for."""
    with closing(Cluster(tmp_path_factory.mktemp("discovery"))) as cluster, closing(Fleet(cluster)) as running:
        cluster.worker("api", SERAI_ACL="true")
        running.add("one")
        with closing(connect(cluster.api_port)) as http:
            http.headers["X-Nomad-Token"] = http.put("/v1/acl/bootstrap").json()["SecretID"]
            http.put("/v1/acl/policy/discovery", json={"Rules": POLICY}).raise_for_status()
            made = http.put("/v1/acl/token", json={"Type": "client", "Policies": ["discovery"]})
            running.token, running.address = made.json()["SecretID"], f"127.0.0.1:{cluster.api_port}"
        running.start(job("private", UNTAGGED, shell("app", "exec sleep 600")))
        yield running


@pytest.fixture
def start(fleet):
    """Starts an unpacked program for the length of the test."""
    with ExitStack() as stack:

        def start_program(name, *arguments):
            stack.callback(stop, fleet.cluster.start(require_unpacked(name), *arguments, log=name))

        yield start_program
    print(fleet.cluster.logs(10))
    fleet.client.stop("web", purge=True).wait(timeout=60)


def get(port, path="/", **options):
    return httpx.get(f"http://127.0.0.1:{port}{path}", trust_env=False, timeout=30, **options)


def until_equal(what, read, wanted):
    def equal():
        assert read() == wanted
        return True

    wait_for(what, equal, ignore=(AssertionError, httpx.TransportError))


def deploy(fleet, version):
    """The addresses of the version's two instances, once it has replaced any other."""
    wanted = fleet.submit(web(version, count=2, tags=TAGS)).job_version

    def replaced():
        live = fleet.running("web", 2)
        return all(each.job_version == wanted and each.healthy for each in live) and live

    return {f"127.0.0.1:{each.claim.ports[0].value}" for each in wait_for("the update", replaced, 120)}


@pytest.mark.parametrize("mode", [("refreshInterval=1s",), ("watch=true", "refreshInterval=1h")], ids=["poll", "watch"])
def test_traefik_routes_to_a_service_through_a_rolling_update_until_it_stops(fleet, start, mode):
    port, own_port = free_ports(2)
    provider = (f"endpoint.address=http://{fleet.address}", f"endpoint.token={fleet.token}", "exposedByDefault=false")
    start(
        "traefik",
        *("--global.checkNewVersion=false", "--global.sendAnonymousUsage=false", "--log.noColor=true"),
        *(f"--entryPoints.web.address=127.0.0.1:{port}", f"--entryPoints.traefik.address=127.0.0.1:{own_port}"),
        *("--api.insecure=true", "--providers.providersThrottleDuration=100ms"),
        *(f"--providers.nomad.{option}" for option in (*provider, *mode)),
    )

    def backends():
        reply = get(own_port, "/api/http/services", params={"search": "@nomad"})
        assert reply.is_success
        servers = (server for each in reply.json() for server in each["loadBalancer"]["servers"])
        return {server["url"].removeprefix("http://") for server in servers}

    def answers():
        return {get(port, headers={"Host": "web.test"}).text for _ in range(4)}

    until_equal("Traefik", backends, set())
    for version in ("1", "2"):
        until_equal(f"the instances of version {version}", backends, deploy(fleet, version))
        until_equal(f"answers of version {version}", answers, {version})
    fleet.client.stop("web")
    until_equal("no instance", backends, set())


def test_a_scraper_with_nomad_sd_configs_follows_the_instances(fleet, start):
    port, nowhere = free_ports(2)
    discovery = {"server": f"http://{fleet.address}", "authorization": {"credentials": fleet.token}}
    relabelling = [
        {"source_labels": ["__meta_nomad_tags"], "regex": ".*,metrics,.*", "action": "keep"},
        {"source_labels": ["__meta_nomad_service"], "target_label": "service"},
    ]
    scrape = {"job_name": "serai", "scrape_interval": "1s", "metrics_path": "/", "relabel_configs": relabelling}
    config = fleet.cluster.folder / "prometheus.yml"
    config.write_text(json.dumps({"scrape_configs": [scrape | {"nomad_sd_configs": [discovery]}]}))
    start(
        "vmagent",
        *(f"-promscrape.config={config}", "-promscrape.nomadSDCheckInterval=1s", f"-httpListenAddr=127.0.0.1:{port}"),
        f"-remoteWrite.url=http://127.0.0.1:{nowhere}/",
    )

    def scraped():
        targets = get(port, "/api/v1/targets").json()["data"]["activeTargets"]
        return {(each["labels"]["service"], each["labels"]["instance"], each["health"]) for each in targets}

    for version in ("1", "2"):
        until_equal(f"version {version}", scraped, {("web", address, "up") for address in deploy(fleet, version)})


def test_the_go_client_that_prometheus_uses_reads_what_its_labels_are_made_of(fleet):
    """Prometheus lists the services and then reads each, with a region and `stale`, as these two commands do."""

    def nomad(*words):
        env = {"NOMAD_ADDR": f"http://{fleet.address}", "NOMAD_TOKEN": fleet.token, "NOMAD_REGION": "global"}
        code, output = fleet.cluster.run("service", *words, program="nomad", env=env)
        assert code == 0, output
        return json.loads(output)

    (allocation,) = fleet.running("private")
    wait_for("the service", lambda: fleet.client.services("private"))
    assert {"ServiceName": "private", "Tags": []} in nomad("list", "-json")[0]["Services"]
    (found,) = nomad("info", "-json", "-filter", "JobID == private", "private")
    wanted = {"Address": "127.0.0.1", "Port": allocation.claim.ports[0].value, "NodeID": allocation.node_id}
    assert found.items() >= (wanted | {"Datacenter": "dc1", "Namespace": "default", "ServiceName": "private"}).items()
    reply = get(fleet.cluster.api_port, "/v1/services?region=global&stale=", headers={"X-Nomad-Token": fleet.token})
    assert reply.is_success
