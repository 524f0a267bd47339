import pytest

from serai.host.consul import Consul, ConsulError, ConsulSettings
from tests.support.json_server import json_server


@pytest.mark.parametrize(
    ("given", "ssl", "address"),
    [
        ("127.0.0.1:8501", False, "http://127.0.0.1:8501"),
        ("127.0.0.1:8501", True, "https://127.0.0.1:8501"),
        ("HTTPS://127.0.0.1:8501/", False, "https://127.0.0.1:8501"),
        ("http://user:secret@127.0.0.1:8501", False, "http://127.0.0.1:8501"),
        ("unix:///run/consul.sock", True, "unix:///run/consul.sock"),
    ],
)
def test_every_form_of_address_is_understood(given, ssl, address):
    assert Consul(ConsulSettings(http_addr=given, http_ssl=ssl)).address == address


def test_a_bad_variable_is_named(monkeypatch):
    monkeypatch.setenv("CONSUL_HTTP_SSL", "perhaps")
    with pytest.raises(ConsulError, match="CONSUL_HTTP_SSL"):
        Consul()


def test_the_token_file_wins_and_can_be_rotated(tmp_path):
    with json_server({"/v1/x": (200, {})}) as server:
        consul = Consul(ConsulSettings(http_addr=server.address, http_token="a", http_token_file=tmp_path / "token"))
        for text in ("", "\ufeffb\r\n", "c"):
            (tmp_path / "token").write_text(text)
            consul.get("/v1/x")
    assert [request.headers["X-Consul-Token"] for request in server.requests] == ["a", "b", "c"]


def test_basic_auth_and_scope_are_sent():
    with json_server({"/v1/x": (200, {})}) as server:
        Consul(ConsulSettings(http_addr=server.address, http_auth="a:b", namespace="team")).get("/v1/x", {"dc": "x"})
    (request,) = server.requests
    assert (request.path, request.headers["Authorization"]) == ("/v1/x?ns=team&dc=x", "Basic YTpi")


def test_a_refusal_carries_its_status_but_never_the_token():
    with json_server({"/v1/x": (403, "bad token hunter2")}) as server, pytest.raises(ConsulError) as raised:
        Consul(ConsulSettings(http_addr=server.address, http_token="hunter2")).get("/v1/x")
    assert raised.value.status == 403
    assert str(raised.value).endswith("bad token <token>")


def test_a_token_of_two_lines_is_refused_unquoted(tmp_path):
    with pytest.raises(ConsulError, match=r"^The Consul token is not one line of ASCII$"):
        Consul(ConsulSettings(http_addr=f"unix://{tmp_path}/none", http_token="a\nb")).get("/v1/x")
