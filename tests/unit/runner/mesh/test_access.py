from dataclasses import replace

import pytest

from serai.host.consul import ConsulClient, ConsulSettings
from serai.model.problem import SeraiError
from serai_workers.runner.extensions import GroupNetwork, TaskLaunch
from serai_workers.runner.mesh import access, extensions
from serai_workers.runner.mesh.credentials import Credentials
from serai_workers.runner.mesh.scope import Scope
from serai_workers.runner.mesh.settings import MeshSettings
from tests.support.contexts import context_of

GRPC = {"consul.grpc": "8512"}


@pytest.fixture(autouse=True)
def no_grpc_address(monkeypatch):
    monkeypatch.delenv("CONSUL_GRPC_ADDR", raising=False)


def bridged(connect="sidecar_service {}", port="9001", **node):
    text = f'network {{ mode = "bridge" }}\nservice {{\n name = "web"\n port = "{port}"\n connect {{\n{connect}\n}}\n}}'
    return replace(context_of(text, None, **node), network=GroupNetwork(namespace_path="/run/serai/netns/a"))


def agent_at(address, **settings):
    return ConsulClient(ConsulSettings(http_addr=address, **settings))


def test_a_group_with_only_envoy_is_given_no_way_to_the_http_api():
    assert access.relay_for(agent_at("127.0.0.1:8500"), bridged(attributes=GRPC)).routes == {
        "grpc": ("127.0.0.1", 8512)
    }


def test_the_relay_reaches_an_agent_on_a_socket_and_steps_aside_for_the_groups_ports():
    relay = access.relay_for(agent_at("unix:///run/c.sock"), bridged("native = true", port="18500", attributes=GRPC))
    assert relay.routes == {"http": ("/run/c.sock", 0), "grpc": ("127.0.0.1", 8512)}
    assert relay.ports == {"http": 18510, "grpc": 18502}


def described(version, https=True, **config):
    listeners = ["tcp://127.0.0.1:8501"] if https else []
    return {"Config": {"Version": version}, "DebugConfig": {"GRPCPort": 8512, "HTTPSAddrs": listeners} | config}


@pytest.mark.parametrize("runners", ["http://c.example:8500", "https://c.example:8501"])
@pytest.mark.parametrize(
    ("agent", "scheme"),
    [
        (described("1.8.7", https=False), "http"),
        (described("1.8.7"), "https"),
        (described("1.13.9", TLS={"GRPC": {"CertFile": ""}}), "http"),
        (described("1.13.9", TLS={"GRPC": {"CertFile": "grpc.pem"}}), "https"),
        (described("1.14.0", GRPCTLSPort=-1), "http"),
        (described("1.20.0", GRPCTLSPort=8503), "http"),
        (described("1.20.0", GRPCTLSPort=8512, GRPCPort=-1), "https"),
    ],
)
def test_envoy_uses_tls_where_the_port_takes_it_whatever_the_runner_speaks(runners, agent, scheme):
    assert access.grpc_address(agent_at(runners), bridged(attributes=GRPC), agent) == f"{scheme}://127.0.0.1:18502"


@pytest.mark.parametrize(
    ("given", "used"),
    [
        ("c.example:8512", "http://c.example:8512"),
        ("https://c.example:8512", "https://c.example:8512"),
        ("front.example:443", "https://front.example:443"),
        ("http://front.example:80", "http://front.example:80"),
    ],
)
def test_an_address_that_the_operator_gives_keeps_its_scheme(monkeypatch, given, used):
    monkeypatch.setenv("CONSUL_GRPC_ADDR", given)
    context = replace(bridged(), network=GroupNetwork())
    assert access.grpc_address(agent_at("https://c.example:8501"), context, described("1.20.0", GRPCTLSPort=-1)) == used


def test_envoy_is_refused_without_grpc():
    with pytest.raises(SeraiError, match=r"ports\.grpc"):
        access.grpc_address(agent_at("127.0.0.1:8500"), bridged(attributes={"consul.grpc": "-1"}), {})


def test_a_native_task_gets_the_authority_and_token_in_its_secrets(tmp_path):
    (tmp_path / "ca.pem").write_text("authority")
    context, consul = bridged("native = true"), agent_at("https://c.example:8501", cacert=tmp_path / "ca.pem")
    assert access.environment(
        consul, context, TaskLaunch(context.group.tasks[0], tmp_path), Scope(namespace="shop"), Credentials("t")
    ) == {
        "CONSUL_HTTP_ADDR": "127.0.0.1:18500",
        "CONSUL_HTTP_SSL": "true",
        "CONSUL_HTTP_SSL_VERIFY": "true",
        "CONSUL_TLS_SERVER_NAME": "c.example",
        "CONSUL_CACERT": "${NOMAD_SECRETS_DIR}/consul_ca.pem",
        "CONSUL_HTTP_TOKEN": "t",
        "CONSUL_HTTP_TOKEN_FILE": "${NOMAD_SECRETS_DIR}/consul_token",
        "CONSUL_NAMESPACE": "shop",
    }
    assert (tmp_path / "secrets/consul_ca.pem").read_text() == "authority"


@pytest.mark.parametrize(
    ("connect", "builtin"),
    [
        ("sidecar_service {}", True),
        ("sidecar_service {}\nsidecar_task {\n resources { cpu = 50 }\n}", True),
        ('sidecar_service {}\nsidecar_task {\n config { image = "own" }\n}', False),
        ('sidecar_service {}\nsidecar_task {\n env { GOGC = "50" }\n}', False),
        ('sidecar_service {}\nsidecar_task { user = "proxy" }', False),
        ("sidecar_service {\n proxy {\n transparent_proxy {}\n}\n}", False),
        ('sidecar_service {\n proxy {\n config { protocol = "http" }\n}\n}', False),
    ],
)
def test_the_builtin_proxy_replaces_envoy_only_where_nothing_would_be_lost(connect, builtin):
    context = bridged(connect, meta={"connect.proxy": "builtin"})
    task = context.group.task("connect-proxy-web")
    assert access.uses_builtin_proxy(context, task) == builtin
    assert not access.uses_builtin_proxy(bridged(connect), task)


@pytest.mark.parametrize("given", [False, True])
def test_a_task_gets_the_credentials_that_are_meant_for_it_and_never_the_runners(tmp_path, given):
    for name in ("runner", "task"):
        (tmp_path / name).write_text(f"{name}-secret")
    own, events = tmp_path / "runner", []
    consul = agent_at("https://127.0.0.1:8501", http_token="runner-secret", client_cert=own, client_key=own)
    files = dict.fromkeys(("connect_token_file", "connect_client_cert", "connect_client_key"), tmp_path / "task")
    (prepare,) = extensions(MeshSettings(data_dir=tmp_path, **(files if given else {})), consul).task_hooks
    context = context_of(
        'service {\n name = "web"\n port = "80"\n task = "app"\n connect { native = true }\n}', None, events=events
    )
    launch = prepare(context, TaskLaunch(context.group.tasks[0], tmp_path))
    assert [path.read_text() for path in tmp_path.glob("secrets/*")] == ["task-secret"] * 3 * given
    assert launch.env.get("CONSUL_HTTP_TOKEN") == ("task-secret" if given else None)
    for setting in ("SERAI_CONNECT_TOKEN_FILE", "SERAI_CONNECT_CLIENT_CERT"):
        assert (setting in " ".join(events)) != given
