import re

import pytest

from tests.support.stories import small_job


def test_a_name_with_a_line_end_reaches_its_route(http):
    for path in ("/v1/var/a%0A", "/v1/job/a%0Ab", "/v1/job/a%0Ab/summary"):
        assert http.get(path).status_code in (400, 404)


def test_a_route_that_serai_lacks_answers_501_with_its_name(http):
    for route in ("DELETE /v1/nodes", "GET /v1/job/web/evaluate", "DELETE /v1/job/web/plan"):
        reply = http.request(*route.split())
        assert (reply.status_code, reply.text) == (501, f"serai does not implement {route}.")


def test_a_route_of_a_feature_that_serai_lacks_names_the_feature(http):
    for route, feature in {
        "GET /v1/plugins": "CSI plugins",
        "PUT /v1/volume/csi/a": "CSI plugins",
        "PUT /v1/quotas": "resource quotas",
        "GET /v1/jobs/statuses": "route for the Nomad UI",
        "PUT /v1/deployment/unblock/a": "multiregion deployments",
        "DELETE /v1/service/web/a": "deletion of a service's instance",
        "PUT /v1/job/web/dispatch/payload": "route for a dispatch's raw payload",
    }.items():
        reply = http.request(*route.split())
        assert reply.status_code == 501, route
        assert reply.text.startswith(f"serai does not implement {route}. serai has no {feature}")


def test_a_bad_query_is_refused_with_its_cause(http):
    for route, cause in {
        "GET /v1/job/web?filter=Name==a": '"filter" is not carried out',
        "GET /v1/jobs?filter=Name=a": "The filter cannot be read at character 5",
        "GET /v1/service/web?choose=1|a": '"choose" is not carried out',
        "GET /v1/job/web?per_page=1": '"per_page" is not carried out',
        "GET /v1/event/stream?topic=ACLToken": "the topics are",
        "GET /v1/jobs?index=x": '"index" is invalid',
        "GET /v1/jobs?wait=soon": "like 30s",
        "GET /v1/jobs?per_page=-1": '"per_page" is invalid',
        "GET /v1/job/b?namespace=default/a": '"namespace" is invalid',
        "DELETE /v1/job/web?no_shutdown_delay=true": "does not carry it out",
    }.items():
        reply = http.request(*route.split())
        assert reply.status_code == 400 and cause in reply.text, route


def test_parameters_without_a_value_ask_for_nothing(http):
    assert http.get("/v1/nodes?filter=&prefix=&stale=&index=&namespace=").json() == []


def test_a_bad_body_is_refused_with_its_cause(http):
    for content, cause in {
        b"": "The body is missing",
        b"{": "not JSON",
        b"[1]": "must be a JSON object",
        b"{}": '"Job" is missing',
        b"\xff\xfe\xfd": "body",
        b"[" * 100_000: "body",
        b'{"Job": {"ID": "\\ud800"}}': "",
        b'{"Job": {"ID": "a", "Priority": NaN}}': "",
        b'{"Job": {"ID": "a"}, "\\ud800": 1}': "",
        b'{"Job": {"ID": "a"}}': "group",
        b'{"Job": {"ID": "a"}, "EvalPriority": 70}': '"EvalPriority" is not carried out',
    }.items():
        reply = http.put("/v1/jobs", content=content)
        assert reply.status_code == 400 and reply.text and cause in reply.text, (content[:50], reply.text)


def test_a_body_is_json_whatever_its_type_and_letter_case(http):
    content = b'{"jobhcl": "job \\"a\\" {}", "CANONICALIZE": null, "SecretID": "x", "Unheard": false}'
    reply = http.post("/v1/jobs/parse", content=content, headers={"Content-Type": "application/x-www-form-urlencoded"})
    assert reply.json()["ID"] == "a"


@pytest.mark.parametrize("call", ['file("%s")', 'fileexists("%s")', 'templatefile("%s", {})', 'fileset("%s/..", "*")'])
def test_parsing_reads_no_file(http, tmp_path, call):
    (secret := tmp_path / "note").write_text("sesame")
    source = small_job("web").replace('"example/app:1"', call % secret)
    for body in ({"JobHCL": source}, {"JobHCL": small_job("web"), "Variables": f"a = {call % secret}"}):
        reply = http.post("/v1/jobs/parse", json=body)
        assert reply.status_code == 400 and "sesame" not in reply.text


def test_parsing_reads_neither_the_environment_nor_a_path(http, monkeypatch, tmp_path):
    monkeypatch.setenv("NOMAD_VAR_image", "sesame")
    source = 'variable "image" {\n default = "plain"\n}\n' + small_job("web").replace('"example/app:1"', "var.image")
    assert '"plain"' in http.post("/v1/jobs/parse", json={"JobHCL": source}).text
    assert '"given"' in http.post("/v1/jobs/parse", json={"JobHCL": source, "Variables": 'image = "given"'}).text
    (file := tmp_path / "web.hcl").write_text(small_job("web"))
    assert http.post("/v1/jobs/parse", json={"JobHCL": str(file)}).status_code == 400
    assert http.post("/v1/jobs", json={"Job": str(file)}).status_code == 400


def test_the_openapi_page_loads_only_from_this_server(http):
    page = http.get("/docs").text
    links = re.findall(r'(?:src|href)="([^"]+)"', page)
    assert len(links) == 3 and "://" not in page and '"validatorUrl": null' in page
    assert all(http.get(link).status_code == 200 for link in links)
