"""The mesh with an agent that asks for tokens and speaks TLS."""

import json
import ssl

import pytest

from tests.integration.runner.mesh.agent import Agent, consul_with_gateways
from tests.integration.runner.mesh.jobs import ENVOY, app, job
from tests.integration.runner.mesh.stand_ins.envoy import xds_tls
from tests.integration.runner.mesh.stand_ins.newer_consul import newer_consul
from tests.integration.runner.mesh.test_envoy import bootstrap_of, ingress, wait_until_live
from tests.integration.runner.mesh.test_traffic import API, BUILTIN, DASHBOARD
from tests.support.executables import script
from tests.support.programs import require, wait_for

READS = 'node_prefix "" { policy = "read" }\nservice_prefix "" { policy = "write" }'


def token_with(agent, name, rules):
    agent.ask("PUT", "/v1/acl/policy", {"Name": name, "Rules": rules})
    return agent.ask("PUT", "/v1/acl/token", {"Policies": [{"Name": name}]})["SecretID"]


def certificates(host, folder):
    """An agent's settings for TLS."""
    consul = require("consul")
    host.run("sh", "-ec", f"cd {folder}; {consul} tls ca create; {consul} tls cert create -server")
    names = {"ca_file": "consul-agent-ca", "cert_file": "dc1-server-consul-0", "key_file": "dc1-server-consul-0-key"}
    return {setting: f"{folder}/{name}.pem" for setting, name in names.items()}


def test_proxies_use_tls_and_a_token_of_their_own(site):
    folder, host = site.folder, site.lab.host("one")
    files = certificates(host, folder)
    authority = files["ca_file"]
    agent = Agent(
        host,
        folder,
        token="root-secret",
        primary_datacenter="dc1",
        acl={"enabled": True, "default_policy": "deny", "tokens": {"master": "root-secret", "agent": "root-secret"}},
        **files,
    )
    agent.config["ports"]["https"] = 8501
    agent.start()
    runners = token_with(agent, "runner", f'{READS}\nagent_prefix "" {{ policy = "read" }}')
    (folder / "token").write_text(f"{(proxies := token_with(agent, 'proxies', READS))}\r\n")
    allow = {"SourceName": "count-dashboard", "DestinationName": "count-api", "SourceType": "consul", "Action": "allow"}
    agent.ask("POST", "/v1/connect/intentions", allow)
    script(folder / "bin/envoy", "exec sleep 600")
    env = {"CONSUL_HTTP_ADDR": "https://127.0.0.1:8501", "CONSUL_CACERT": authority, "CONSUL_HTTP_TOKEN": runners}
    one = site.machine("one", host=host, consul=None, env=env, meta=BUILTIN, connect_token_file=folder / "token")

    service = f'service {{\n name = "other"\n port = "80"\n connect {{\n sidecar_service {{}}\n{ENVOY}\n}}\n}}'
    other = f'network {{ mode = "bridge" }}\n{service}\n{app(":80")}'
    site.run(job("countdash", api=API, dashboard=DASHBOARD, other=other))
    site.running("countdash", 3)
    wait_for("a count", lambda: one.fetch(f"http://{host.address}:9002/").startswith("dashboard: count"))

    (bootstrap,) = (path.read_text() for path in one.data_dir.glob("allocations/*/*/secrets/envoy_bootstrap.json"))
    assert proxies in bootstrap and "BEGIN CERTIFICATE" in bootstrap
    secrets = [path.read_text() for path in one.data_dir.glob("allocations/*/*/secrets/*") if path.is_file()]
    assert runners not in json.dumps(secrets)
    said = site.events("countdash") + (folder / "runner-one.log").read_text()
    assert runners not in said and proxies not in said


@pytest.mark.parametrize("grpc_has_tls", [False, True])
def test_envoy_speaks_as_the_grpc_port_does_where_the_runner_speaks_otherwise(site, grpc_has_tls):
    host = site.lab.host("one")
    files = certificates(host, site.folder)
    agent = Agent(host, site.folder, program=consul_with_gateways(), **files)
    if grpc_has_tls:
        agent.config["ports"]["https"], address = 8501, "127.0.0.1:8500"
    else:
        tls, address = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), "https://127.0.0.1:8501"
        tls.load_cert_chain(files["cert_file"], files["key_file"])
        site.lab.enter_context(newer_consul(host, 8501, 8500, tls))
    site.install_mesh_programs(agent.start().program)
    one = site.machine(
        "one", host=host, consul=None, env={"CONSUL_HTTP_ADDR": address, "CONSUL_CACERT": files["ca_file"]}
    )
    site.run(job("w", gateway=ingress("*")))
    (gateway,) = site.running("w")
    assert (xds_tls(bootstrap_of(one, gateway)) is not None) == grpc_has_tls
    wait_until_live(one, gateway)
