"""Search, sources, tags, status and upkeep through Nomad's routes, and the right that each needs."""

import gzip
import io
import json
import os
import tarfile

import pytest

from serai.model.acl import AclPolicy, AclToken
from serai.model.record import new_id
from serai.model.search import MAX_FUZZY_MATCHES, MAX_PREFIX_MATCHES
from serai.store.access import policies, tokens
from tests.support.api import serving
from tests.support.samples import job, node

SERVICE = 'service {\nname = "storefront"\nprovider = "nomad"\n}'


@pytest.fixture
def fleet(pipeline):
    pipeline.client.report_nodes([node("web-box", attributes={"nomad.service_discovery": "true"})])
    pipeline.run(job(group=SERVICE, image="web:1"))
    pipeline.client.in_namespace("finance").submit(job("web-payroll", image="web:secret"))
    pipeline.settle()
    return pipeline.client


@pytest.fixture
def holder_of(fleet, pipeline, tmp_path):
    """Gives a function that sends `METHOD PATH` with a token that has these rules."""
    with serving(pipeline, data_dir=tmp_path, acl=True) as http:

        def with_rules(rules):
            secret, name = new_id(), new_id()
            policies.put(pipeline.store, AclPolicy(name=name, rules=rules))
            made = AclToken(accessor_id=new_id(), policies=(name,), secret_digest=tokens.digest(secret))
            tokens.create(pipeline.store, made)
            return lambda route, body=None: http.request(*route.split(), json=body, headers={"X-Nomad-Token": secret})

        yield with_rules


def can(*capabilities, namespace="default"):
    return f'namespace "{namespace}" {{ capabilities = {list(capabilities)} }}\n'.replace("'", '"')


def found(reply):
    return {kind: matches for kind, matches in reply.raise_for_status().json()["Matches"].items() if matches}


def test_each_route_needs_its_own_right_in_the_jobs_own_namespace(holder_of, fleet):
    deployment = fleet.deployments("web")[0].id
    needs = [
        ("read-job", "GET /v1/job/web/submission?version=0", None),
        ("read-job", "GET /v1/evaluations/count", None),
        ("read-job-scaling", "GET /v1/job/web/scale", None),
        ("tag-job-version", "PUT /v1/job/web/versions/golden/tag", {"Version": 0}),
        ("tag-job-version", "DELETE /v1/job/web/versions/golden/tag", None),
        ("stable-job", "PUT /v1/job/web/stable", {"JobVersion": 0, "Stable": True}),
        ("evaluate-job", "PUT /v1/job/web/evaluate", None),
    ]
    health = f"PUT /v1/deployment/allocation-health/{deployment}", {"HealthyAllocationIDs": ["x"]}
    elsewhere, lister = holder_of('namespace "finance" { policy = "write" }'), holder_of(can("list-jobs"))
    for capability, *request in needs:
        statuses = [each(*request).status_code for each in (elsewhere, lister, holder_of(can(capability)))]
        assert statuses == [403, 403, 200], request
    assert [each(*health).status_code for each in (elsewhere, holder_of(can("submit-job")))] == [403, 400]


def test_upkeep_needs_a_management_token_and_the_rest_its_scope(holder_of):
    everything = 'namespace "*" { policy = "write" }\n' + "".join(
        f'{scope} {{ policy = "write" }}\n' for scope in ("node", "agent", "operator")
    )
    powerful, reader = holder_of(everything), holder_of(can("list-jobs"))
    for route in ("PUT /v1/system/gc", "PUT /v1/system/reconcile/summaries", "PUT /v1/operator/snapshot"):
        assert powerful(route).status_code == 403
    assert powerful("DELETE /v1/evaluations", {"Filter": "Priority == 1"}).status_code == 403
    for route in (
        "GET /v1/agent/members",
        "GET /v1/operator/snapshot",
        "PUT /v1/node/web-box/evaluate",
        "GET /v1/metrics",
    ):
        assert (reader(route).status_code, powerful(route).status_code) == (403, 200), route
    for route in ("GET /v1/status/leader", "GET /v1/status/peers", "GET /v1/agent/health"):
        assert reader(route).status_code == 200


def test_a_search_shows_only_what_the_token_may_read(holder_of, fleet):
    reader, lister = holder_of(can("read-job")), holder_of(can("list-jobs"))
    fuzzy, prefix = "PUT /v1/search/fuzzy?namespace=*", "PUT /v1/search?namespace=*"
    (allocation,) = fleet.allocations("web")
    assert found(reader(fuzzy, {"Text": "WEB", "Context": "all"})) == {
        "jobs": [{"ID": "web", "Scope": ["default", "web"]}],
        "images": [{"ID": "web:1", "Scope": ["default", "web", "g", "t"]}],
        "allocs": [{"ID": "web.g[0]", "Scope": ["default", allocation.id]}],
    }
    assert list(found(lister(fuzzy, {"Text": "web"}))) == ["jobs"]
    assert found(reader(prefix, {"Prefix": ""})) == {
        "jobs": ["web"],
        "allocs": [allocation.id],
        "evals": sorted(each.id for each in fleet.evaluations()),
        "deployment": [allocation.deployment_id],
        "namespaces": ["default"],
    }
    assert reader(prefix, {"Prefix": "", "Context": "nodes"}).status_code == 403
    assert reader("PUT /v1/search?namespace=finance", {"Prefix": "web", "Context": "jobs"}).status_code == 403
    assert found(reader("PUT /v1/search?namespace=finance", {"Prefix": "web"})) == {}
    nodes = found(holder_of('node { policy = "read" }')(fuzzy, {"Text": "web"}))
    assert nodes == {"nodes": [{"ID": "web-box", "Scope": [allocation.node_id]}]}


def test_a_search_stops_at_its_limit_and_says_so(http, fleet, pipeline):
    pipeline.run(job("many", count=MAX_FUZZY_MATCHES + 1, memory_mb=10))
    for path, body, limit in (
        ("/v1/search", {"Prefix": ""}, MAX_PREFIX_MATCHES),
        ("/v1/search/fuzzy", {"Text": "any.g["}, MAX_FUZZY_MATCHES),
    ):
        reply = http.put(path, json=body).json()
        assert (len(reply["Matches"]["allocs"]), reply["Truncations"]["allocs"]) == (limit, True)
        assert not reply["Truncations"]["jobs"]
    assert found(http.put("/v1/search/fuzzy", json={"Text": "front"})) == {
        "services": [{"ID": "storefront", "Scope": ["default", "web", "g"]}]
    }
    assert found(http.put("/v1/search", json={"Prefix": "a", "Context": "plugins"})) == {}


@pytest.mark.parametrize(
    ("route", "body", "cause"),
    [
        ("PUT /v1/search/fuzzy", {"Text": "w"}, "at least 2"),
        ("PUT /v1/search", {"Prefix": "w" * 2000}, "1,024"),
        ("PUT /v1/search", {"Prefix": "w", "Context": "planets"}, "Context"),
        ("DELETE /v1/evaluations", {}, "either"),
        ("DELETE /v1/evaluations", {"Filter": "Status ="}, "filter"),
        ("GET /v1/job/web/versions?diff_tag=a&diff_version=0", None, "not both"),
        ("GET /v1/metrics?format=xml", None, "format"),
        ("PUT /v1/operator/snapshot", {"a": 1}, "not a serai snapshot"),
    ],
)
def test_a_bad_request_is_refused_with_its_cause(http, fleet, route, body, cause):
    reply = http.request(*route.split(), json=body)
    assert (reply.status_code, cause in reply.text) == (400, True), reply.text


def test_nomads_snapshot_is_told_from_a_damaged_one(http):
    with tarfile.open(fileobj=(archive := io.BytesIO()), mode="w", format=tarfile.USTAR_FORMAT) as tar:
        tar.addfile(tarfile.TarInfo("meta.json"))
    assert "serai import -from" in http.put("/v1/operator/snapshot", content=gzip.compress(archive.getvalue())).text


def test_a_snapshot_over_the_usual_limit_of_a_body_is_restored(http, fleet, pipeline):
    pipeline.store.call("SET", "serai:ballast", os.urandom(6 << 20).hex())
    saved = http.get("/v1/operator/snapshot").content
    http.delete("/v1/job/web?purge=true")
    assert len(saved) > 5 << 20
    assert http.put("/v1/operator/snapshot", content=saved).text == ""
    assert http.get("/v1/job/web").json()["Status"] == "running"


def test_each_version_is_compared_with_a_tagged_one(http, fleet, pipeline):
    for count in (2, 3):
        pipeline.run(job(group=SERVICE, image="web:1", count=count))
    http.put("/v1/job/web/versions/golden/tag", json={"Version": 1, "Description": "d"}).raise_for_status()
    reply = http.get("/v1/job/web/versions?diffs=true&diff_tag=golden").json()
    counts = [[(each["Old"], each["New"]) for each in diff["TaskGroups"][0]["Fields"]] for diff in reply["Diffs"]]
    assert counts == [[("2", "3")], [], [("2", "1")]]
    assert [each.get("VersionTag", {}).get("Name") for each in reply["Versions"]] == [None, "golden", None]
    assert http.get("/v1/job/web/versions?diff_tag=other").status_code == 404


def test_a_verdict_by_hand_counts_in_the_deployment_and_keeps_the_runners_report(http, pipeline):
    client = pipeline.client
    client.report_nodes([node()])
    pipeline.run(job())
    (allocation,) = pipeline.run(job(image="app:2", top="update {\ncanary = 1\n}")).placements
    client.report_allocation(allocation.id, "running")
    path = f"/v1/deployment/allocation-health/{allocation.deployment_id}"
    assert "has no allocation" in http.put(path, json={"HealthyAllocationIDs": [allocation.id, new_id()]}).text
    for field, healthy_canaries in (("UnhealthyAllocationIDs", 0), ("HealthyAllocationIDs", 1)):
        http.put(path, json={field: [allocation.id]}).raise_for_status()
        pipeline.settle()
        assert client.deployment(allocation.deployment_id).groups["g"].healthy_canaries == healthy_canaries
    assert client.allocation(allocation.id).client_status == "running"


@pytest.mark.parametrize(
    "submission",
    [
        {"Source": "x", "Format": "hcl"},
        {"Source": "x", "VariableFlags": {"count": 1}},
        {"Source": "x", "Origin": "git"},
        {"Source": "\ud800"},
    ],
)
def test_a_job_whose_source_cannot_be_kept_is_registered_with_a_warning(http, pipeline, submission):
    parsed = http.put("/v1/jobs/parse", json={"JobHCL": job()}).json()
    reply = http.put("/v1/jobs", content=json.dumps({"Job": parsed, "Submission": submission})).raise_for_status()
    assert "file is not kept" in reply.json()["Warnings"]
    assert [http.get(f"/v1/job/web{path}").status_code for path in ("", "/submission?version=0")] == [200, 404]


def test_a_long_message_does_not_stop_a_scaling(http, fleet):
    body = {"Count": 2, "Target": {"Group": "g"}, "Message": "\ud800" + "m" * 5000}
    http.put("/v1/job/web/scale", content=json.dumps(body)).raise_for_status()
    (event,) = http.get("/v1/job/web/scale").json()["TaskGroups"]["g"]["Events"]
    assert (event["Count"], event["Message"]) == (2, "?" + "m" * 1023)
