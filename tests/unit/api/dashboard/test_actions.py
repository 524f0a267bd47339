import shlex

import pytest
from fastapi.testclient import TestClient

from serai.client import handle, operations_of
from serai.model.acl import AclPolicy, AclToken
from serai_workers.cli.commands import serai as cli
from tests.support.batch_jobs import add_node, add_runner, end, parameterized
from tests.support.small_cluster import job, node
from tests.support.staffed import Staffed

CANARY = "update {\n canary = 1\n auto_revert = true\n}"


@pytest.fixture(autouse=True)
def prompt_workers(pipeline, monkeypatch):
    """A route waits for the validator, which runs only when it is told to."""
    accepted = handle.Handle.accepted
    monkeypatch.setattr(handle.Handle, "accepted", lambda *arguments: (pipeline.settle(), accepted(*arguments))[1])


@pytest.fixture
def site(pipeline, monkeypatch):
    staffed = Staffed(pipeline, monkeypatch)
    staffed.join(node("one"), node("two"))
    staffed.submit(job("web", group=CANARY))
    return staffed


@pytest.fixture
def requests(site):
    """One of each kind that applies to a job in the middle of a canary deployment."""
    site.submit(job("web", memory_mb=200, group=CANARY))
    deployment, allocation = site.client.deployments("web")[-1].id, site.live("web")[0].id
    return {
        "promote": {"subject": deployment},
        "fail": {"subject": deployment},
        "revert": {"subject": "default/web", "version": 0},
        "scale": {"subject": "default/web", "group": "app", "count": 2},
        "stop-job": {"subject": "default/web"},
        "restart-job": {"subject": "default/web"},
        "stop-allocation": {"subject": allocation},
        "restart": {"subject": allocation},
        "drain": {"subject": site.live("web")[0].node_id, "deadline": "10m"},
    }


CHANGES = ["promote", "fail", "revert", "scale", "stop-job", "stop-allocation", "drain"]


def confirmed(http, **request):
    return request | {"seen": http.get("/dashboard/action", params=request).raise_for_status().json()["seen"]}


@pytest.mark.parametrize("action", CHANGES)
def test_asking_changes_nothing_and_a_confirmation_counts_once(pipeline, http, requests, action):
    before = pipeline.store.index()
    body = confirmed(http, action=action, **requests[action])
    assert pipeline.store.index() == before
    assert http.post("/dashboard/action", json=body).status_code == 200
    assert (after := pipeline.store.index()) > before
    assert http.post("/dashboard/action", json=body).status_code in (400, 409)
    assert pipeline.store.index() == after


def test_each_command_is_one_that_the_command_line_takes(view, requests):
    for action, request in requests.items():
        program, family, verb, *arguments = shlex.split(view("action", action=action, **request)["command"])
        command = cli.get_command(None, family).get_command(None, verb)
        assert (program, command.make_context(verb, arguments).args) == ("serai", [])


def test_a_confirmation_is_not_good_for_other_arguments(site, http):
    body = confirmed(http, action="scale", subject="default/web", group="app", count=2)
    assert http.post("/dashboard/action", json=body | {"count": 0}).status_code == 409
    assert len(site.live("web")) == 1


def test_a_drain_is_refused_once_another_service_has_come_to_the_node(site, http):
    body = confirmed(http, action="drain", subject="two")
    site.submit(job("db", wants={"node.unique.name": "two"}))
    assert http.post("/dashboard/action", json=body).status_code == 409
    assert site.client.node("two").eligible


@pytest.mark.parametrize("headers", [{"Origin": "http://elsewhere.example"}, {"Sec-Fetch-Site": "same-site"}])
def test_a_page_of_another_origin_cannot_confirm(site, http, headers):
    body = confirmed(http, action="stop-job", subject="default/web")
    assert http.post("/dashboard/action", json=body, headers=headers).status_code == 403
    assert not site.client.job("web").stored.stop


def test_a_token_that_may_only_read_is_told_the_right_and_refused(pipeline, http, requests):
    acls = operations_of(pipeline.client)
    acls.acl_bootstrap()
    rules = 'namespace "default" { policy = "read" }\nnode { policy = "read" }'
    acls.acl_apply_policy(AclPolicy(name="reads", rules=rules))
    headers = {"X-Nomad-Token": acls.acl_create_token(AclToken(policies=("reads",))).secret}
    reader, before = TestClient(http.app, base_url="http://127.0.0.1", headers=headers), pipeline.store.index()
    for action, request in requests.items():
        shown = reader.get("/dashboard/action", params={"action": action, **request}).json()
        refusal = reader.post("/dashboard/action", json={"action": action, "seen": shown["seen"], **request})
        assert shown["lacks"] and (refusal.status_code, shown["lacks"] in refusal.text) == (403, True)
    assert pipeline.store.index() == before


def test_to_fail_a_deployment_says_where_the_job_goes_back_to(view, requests):
    assert view("action", action="fail", **requests["fail"])["effects"][-1].endswith("goes back to version 0.")


@pytest.mark.parametrize(
    ("request_", "status", "text"),
    [
        ({"action": "explode"}, 400, '"action" is invalid'),
        ({"action": "scale", "group": "app"}, 400, "Give the count"),
        ({"action": "scale", "group": "app", "count": -1}, 400, '"count" is invalid'),
        ({"action": "scale", "group": "nope", "count": 1}, 404, 'no group "nope"'),
        ({"action": "revert", "version": 0}, 400, "is the current one"),
        ({"action": "revert", "version": 7}, 404, "no version 7"),
        ({"action": "retry-job"}, 400, "nothing that has ended in failure"),
        ({"action": "end-drain", "subject": "one"}, 400, "is not draining"),
        ({"action": "restart", "subject": ""}, 404, "No allocation"),
    ],
)
def test_what_cannot_be_done_is_refused_before_it_is_confirmed(site, http, request_, status, text):
    answer = http.get("/dashboard/action", params={"subject": "default/web"} | request_)
    assert (answer.status_code, text in answer.text) == (status, True), answer.text


def test_only_the_failed_runs_of_that_job_are_retried(pipeline, http):
    add_node(pipeline)
    add_runner(pipeline)
    runs = {}
    for parent in ("resize", "resize/large"):
        pipeline.run(parameterized(parent, rules=""))
        for code, run in enumerate(pipeline.client.dispatch_many(parent, [{}, {}])):
            end(pipeline, run.job_id, code)
            runs[parent, code] = run.job_id
    answer = http.post("/dashboard/action", json=confirmed(http, action="retry-job", subject="default/resize"))
    assert answer.json() == {"outcome": "Retrying 1 job."}
    assert [name for name, run in runs.items() if pipeline.live(run)] == [("resize", 1)]


def test_the_first_view_offers_one_retry_for_the_runs_that_share_a_row(pipeline, view):
    add_node(pipeline)
    pipeline.run(parameterized(rules=""))
    for run in pipeline.client.dispatch_many("resize", [{}, {}]):
        end(pipeline, run.job_id, 1)
    (row,) = view("waiting")["cards"]["rows"]
    assert [each["request"] for each in row["actions"]] == [{"action": "retry-job", "subject": "default/resize"}]


def test_the_pages_commands_name_the_default_namespace_and_the_command_lines_do_not(site, view, requests):
    assert (
        view("action", action="stop-job", **requests["stop-job"])["command"] == "serai job stop -namespace=default web"
    )
    site.submit(job("big", memory_mb=10**6))
    (row,) = view("waiting", q="big")["cards"]["rows"]
    assert row["next"][0]["command"] == "serai why -namespace=default big"
    assert site.client.why().attention.concerns[0].next[0].command == "serai why big"
