"""Finding a Nomad, and what is said when it cannot be read."""

from contextlib import closing

import httpx
import pytest

from serai.model.problem import PermissionDeniedError, SeraiError
from serai.nomad import api
from serai.nomad.copying import copy_cluster
from serai.nomad.settings import NomadSettings
from serai.retry import RetryPolicy
from tests.support.fake_nomad import fake_nomad, job, node
from tests.support.programs import free_ports


@pytest.fixture(autouse=True)
def quick_retries(monkeypatch):
    monkeypatch.setattr(api, "NOMAD", RetryPolicy(0, 0, attempts=2))


def api_on(handler, **environ):
    nomad = api.NomadApi(NomadSettings.read("http://nomad.test:4646", environ))
    nomad._http._transport = httpx.MockTransport(handler)
    return closing(nomad)


@pytest.mark.parametrize("end", ["", "/", "/v1/", "/ui", "/ui/jobs/web@default", " "])
def test_an_address_may_be_pasted_from_a_browser(end):
    assert NomadSettings.read(f"HTTP://nomad.test:4646{end}", {}).address == "http://nomad.test:4646"


@pytest.mark.parametrize(
    "url", ["", "nomad.test:4646", "ftp://a", "http://", "http://u:hunter2@a:b", "http://[", "http://a\0"]
)
def test_a_bad_address_is_refused_without_being_quoted(url):
    with pytest.raises(SeraiError, match="Write Nomad's address like") as raised:
        NomadSettings.read(url, {})
    assert "hunter2" not in str(raised.value)


def test_a_password_in_the_address_is_used_and_never_shown():
    settings = NomadSettings.read("https://me:hunter%32@nomad.test", {"NOMAD_TOKEN": "t0ken"})
    assert (settings.address, settings.basic_auth) == ("https://nomad.test", ("me", "hunter2"))
    assert "hunter" not in repr(settings) and "t0ken" not in repr(settings)


@pytest.mark.parametrize(
    ("usual", "sent"), [("", "t"), ("http://localhost:4646/", "t"), ("http://127.0.0.1:4700", ""), ("http://[", "")]
)
def test_the_token_of_another_server_is_withheld(usual, sent):
    settings = NomadSettings.read(
        "http://127.0.0.1:4646", {"NOMAD_ADDR": usual, "NOMAD_TOKEN": "t", "SERAI_TOKEN": "s"}
    )
    assert (settings.token, settings.withheld) == (sent, not sent)


@pytest.mark.parametrize(
    ("environ", "message"),
    [
        ({"NOMAD_TOKEN": "a\nb"}, "NOMAD_TOKEN holds"),
        ({"NOMAD_CLIENT_CERT": "a.pem"}, "Set both"),
        ({"NOMAD_CACERT": "/no/such.pem"}, "NOMAD_CACERT or NOMAD_CAPATH: No such file"),
        ({"NOMAD_CACERT": __file__}, "not the PEM"),
    ],
)
def test_a_bad_setting_is_named(environ, message):
    with pytest.raises(SeraiError, match=message):
        NomadSettings.read("https://nomad.test", environ).tls()


def test_every_page_is_read_in_the_region_even_an_empty_one():
    pages = {None: ([{"ID": 1}], "a"), "a": ([], "b"), "b": ([{"ID": 2}], "")}

    def answer(request):
        assert request.url.params["region"] == "west"
        entries, token = pages[request.url.params.get("next_token")]
        return httpx.Response(200, json=entries, headers={"X-Nomad-NextToken": token})

    with api_on(answer, NOMAD_REGION="west") as nomad:
        assert nomad.get_list("jobs") == [{"ID": 1}, {"ID": 2}]


@pytest.mark.parametrize(
    ("response", "message"),
    [
        (httpx.Response(200, json=[], headers={"X-Nomad-NextToken": "a"}), "same page"),
        (httpx.Response(200, html="<html>"), "does not answer /v1/jobs as Nomad does"),
        (httpx.Response(200, json={"a": 1}), "does not answer /v1/jobs as Nomad does"),
        (httpx.Response(302, headers={"Location": "http://other.test"}), "redirects"),
        (httpx.Response(500, text="No cluster leader"), "answered 500 to /v1/jobs: No cluster leader"),
        (httpx.Response(400, text="Client sent an HTTP request to an HTTPS server."), "write https://"),
    ],
)
def test_an_answer_of_no_use_is_explained(response, message):
    def answer(request):
        assert request.url.host == "nomad.test"
        return httpx.Response(response.status_code, content=response.content, headers=response.headers)

    with api_on(answer) as nomad, pytest.raises(SeraiError, match=message):
        nomad.get_list("jobs")


def test_an_election_is_waited_out():
    answers = [httpx.Response(500, text="No cluster leader"), httpx.Response(200, json=[{}])]
    with api_on(lambda request: answers.pop(0)) as nomad:
        assert nomad.get_list("jobs") == [{}]


def test_a_nomad_that_is_not_there_is_named():
    address = f"http://127.0.0.1:{free_ports(1)[0]}"
    with closing(api.NomadApi(NomadSettings(address))) as nomad, pytest.raises(SeraiError) as raised:
        nomad.get("jobs")
    assert str(raised.value) == f"Cannot reach Nomad at {address} (Connection refused)."


@pytest.mark.parametrize("name", ["a/b", "..", "a?b#c", "caf\xe9 %41"])
def test_a_jobs_id_stays_one_part_of_the_path(name):
    with api_on(lambda request: httpx.Response(200, json=request.url.path)) as nomad:
        assert nomad.get(f"job/{api.segment(name)}/versions") == f"/v1/job/{name}/versions"


def test_one_record_that_cannot_be_had_is_left_out_by_name():
    failures = {"gone": 404, "hidden": 403, "broken": 500}
    nodes = [node(), node(ID="2" * 36, Name="odd", NodeResources={"Cpu": "fast"})]
    with fake_nomad(jobs=[job("a"), job("gone"), job("hidden"), job("broken")], nodes=nodes) as nomad:
        nomad.answers |= {f"/v1/job/{name}/versions": (status, "") for name, status in failures.items()}
        copy = copy_cluster(nomad.reader)
    assert (list(copy.versions), len(copy.nodes)) == (["default/a"], 1)
    assert sorted(nomad.reader.left_out) == [
        "job default/broken: Nomad fails when it is asked for it",
        "job default/hidden: the token may not read it",
        "node odd: Nomad's answer has a shape that serai does not know",
    ]


def test_without_nodes_nothing_is_explained():
    with fake_nomad() as nomad, pytest.raises(PermissionDeniedError, match="one that has node "):
        nomad.answers["/v1/nodes"] = (403, "")
        copy_cluster(nomad.reader)


@pytest.mark.parametrize("path", ["acl/token/self", "namespaces", "jobs", "nodes", "allocations", "job/a/versions"])
@pytest.mark.parametrize("body", ["1", "[1]", "[{}]", "{}"])
def test_an_answer_of_another_shape_is_an_error_and_no_crash(path, body):
    with fake_nomad(jobs=[job("a")]) as nomad:
        nomad.answers[f"/v1/{path}"] = (200, body)
        with pytest.raises(SeraiError, match="as Nomad does"):
            copy_cluster(nomad.reader)
