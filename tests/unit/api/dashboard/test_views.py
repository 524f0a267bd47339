import pytest

from serai.model.node import Note
from tests.support.small_cluster import job, node
from tests.support.staffed import Staffed

SSD = {"meta.disk": "ssd"}


def column(page, field):
    return [row[field] for row in page["rows"]]


@pytest.mark.parametrize(
    "name", ["waiting", "remedies", "jobs", "fleet", "attributes", "compare", "pools", "drift", "queues"]
)
@pytest.mark.parametrize("params", [{}, {"page": -3, "sort": "?", "group": "?", "q": "\0[("}, {"page": 10**30}])
def test_every_view_answers_on_an_empty_cluster_whatever_it_is_asked(http, name, params):
    assert http.get(f"/dashboard/{name}", params=params).status_code == 200


@pytest.mark.parametrize("path", ["job?job=default/nope", "why?job=default/nope", "job?job=", "node?node=nope"])
def test_what_does_not_exist_is_not_found(http, path):
    assert http.get(f"/dashboard/{path}").status_code == 404


def test_waiting_jobs_come_by_priority_across_namespaces_with_their_reason(pipeline, view):
    pipeline.client.report_nodes([node("one")])
    pipeline.run(job("fits"))
    pipeline.run(job("big", count=3, memory_mb=3000))
    pipeline.run(job("picky", wants=SSD, head='priority = 80\nnamespace = "team"'))

    found = view("waiting", kind="blocked")
    rows = [(row["job"], row["reason"], row["unplaced"], row["placed"]) for row in found["cards"]["rows"]]
    assert rows == [("team/picky", "constraint", 1, 0), ("default/big", "memory", 2, 1)]
    assert (found["jobs"], found["blocked"], found["unplaced"]) == (3, 2, 3)
    assert column(view("waiting", reason="memory")["cards"], "job") == ["default/big"]
    assert column(view("waiting", q="PICK")["cards"], "job") == ["team/picky"]


def test_why_is_the_clients_and_follows_a_new_version_at_once(pipeline, view):
    pipeline.client.report_nodes([node("one", meta={"disk": "hdd"})])
    for wants in (SSD, {"meta.rack": "r1"}):
        pipeline.run(job("db", wants=wants))
        assert view("why", job="default/db")["why"] == pipeline.client.why("db").model_dump(mode="json")


def test_a_kept_ranking_leaves_out_jobs_that_have_since_been_placed(pipeline, view):
    pipeline.client.report_nodes([node("one")])
    for name in "ab":
        pipeline.run(job(name, wants=SSD))
    assert view("remedies")["remedies"][0]["unblocks"] == ["default/a", "default/b"]
    pipeline.run(job("a"))
    assert view("remedies")["remedies"][0]["unblocks"] == ["default/b"]


def test_the_job_list_follows_new_versions_stops_and_purges(pipeline, view):
    def listed():
        pipeline.settle()
        return [(row["id"], row["version"], row["status"]) for row in view("jobs", sort="name")["jobs"]["rows"]]

    pipeline.client.report_nodes([node("one")])
    pipeline.run(job("web-10"))
    pipeline.run(job("web-2"))
    assert listed() == [("web-2", 0, "running"), ("web-10", 0, "running")]
    pipeline.run(job("web-2", wants=SSD))
    pipeline.client.stop("web-10")
    assert [(name, status) for name, _, status in listed()] == [("web-2", "blocked"), ("web-10", "stopped")]
    pipeline.client.stop("web-10", purge=True)
    assert listed() == [("web-2", 1, "blocked")]


def test_a_jobs_page_says_what_woke_it_and_holds_none_of_its_secrets(pipeline, http, view):
    pipeline.client.report_nodes([node("one")])
    pipeline.run(job("db", wants=SSD).replace("resources", 'env { PASSWORD = "hunter2" }\nresources'))
    pipeline.client.apply_node_meta("one", {"disk": "ssd"})
    pipeline.settle()

    found = view("job", job="default/db")
    assert column(found["allocations"], "node") == ["one"]
    assert found["evaluations"][0]["woken_by"]["key"] == "meta.disk"
    assert found["groups"][0]["constraints"] == [["${meta.disk} = ssd", ""]]
    assert "hunter2" not in http.get("/dashboard/job?job=default/db").text


def test_the_map_gives_each_nodes_use_and_sends_names_only_when_they_change(pipeline, view):
    pipeline.client.report_nodes([node("b", node_pool="gpu"), node("c"), node("gpu-less", cpu_mhz=0)])
    pipeline.run(job("web", memory_mb=3000))
    pipeline.client.set_eligibility("b", False)

    first = view("fleet")
    assert first["layout"]["groups"] == [["default", 2], ["gpu", 1]]
    assert dict(zip(first["layout"]["names"], first["cells"], strict=True)) == {
        "c": [0, 3, 75, 1],
        "gpu-less": [0, 0, 0, 0],
        "b": [1, 0, 0, 0],
    }
    # A group that holds anything never reads 0%, though the mean of its rounded shares may round to that.
    assert [each["disk"] for each in first["averages"]] == ["1%", "0%"]
    assert first["averages"][0]["fullest"] == first["averages"][0]["memory"] == "38%"
    assert view("fleet", layout=first["digest"])["layout"] is None
    assert column(view("fleet", sort="memory")["nodes"], "name")[0] == "c"
    assert column(view("fleet", q="pool:gpu")["nodes"], "name") == ["b"]
    pipeline.client.purge_node("b")
    assert view("fleet", layout=first["digest"])["layout"]["names"] == ["c", "gpu-less"]


def test_a_page_past_the_end_is_the_last(pipeline, view):
    pipeline.client.report_nodes([node(f"n{number}") for number in range(27)])
    assert column(view("fleet", page=9)["nodes"], "name") == ["n25", "n26"]


def test_attributes_tell_which_nodes_lack_one_and_why(pipeline, view):
    def tallies():
        return [
            (row["key"], row["nodes"], row["commonest"])
            for row in view("attributes", show="missing")["attributes"]["rows"]
        ]

    note = Note(probe="consul", about="consul.", message="Consul answered 403", failed=True)
    pipeline.client.report_nodes(
        [node("a", {"consul.grpc": "8502"}), node("b", {"consul.grpc": "-1"}), node("c", notes=[note])]
    )
    lacking = view("attribute", key="consul.grpc", unset=True)["nodes"]
    assert (column(lacking, "name"), column(lacking, "note")) == (["c"], ["Consul answered 403"])
    assert column(view("attribute", key="${attr.consul.grpc}", value="-1")["nodes"], "name") == ["b"]
    assert tallies()[0][:2] == ("attr.consul.grpc", 2)

    pipeline.client.report_nodes([node("b", {"consul.grpc": "8502"})])
    assert tallies() == [("attr.consul.grpc", 2, [["8502", 2]])]
    for name in "ab":
        pipeline.client.purge_node(name)
    assert tallies() == []


def test_nodes_are_compared_though_one_name_is_wrong(pipeline, view):
    pipeline.client.report_nodes([node("one", meta={"disk": "ssd"}), node("two")])
    found = view("compare", nodes="one, nope,two,")
    assert dict(found["rows"])["meta.disk"] == ["ssd", None]
    assert found["problems"] == ['No node matches "nope".']


def test_a_node_shows_its_history_and_drift_shows_what_the_change_left_behind(pipeline, view):
    pipeline.client.report_nodes([node("one", {"sysctl.net.core.somaxconn": "128"}, meta={"disk": "ssd"})])
    pipeline.run(job("db", wants=SSD))
    pipeline.client.apply_pools('node_pools_linux_node_configs_sysctls = { all = { "net.core.somaxconn" = "4096" } }')
    pipeline.client.apply_node_meta("one", {"disk": "hdd"})

    latest = view("node", node="one")["history"][0]
    assert (latest["key"], latest["old"], latest["new"]) == ("meta.disk", "ssd", "hdd")
    assert column(view("drift")["allocations"], "unmet") == [["meta.disk = ssd (is hdd)"]]
    assert [(row["wanted"], row["found"]) for row in view("pools")["sysctls"]["rows"]] == [("4096", "128")]


@pytest.mark.parametrize("trouble", ["silent", "detached"])
def test_nothing_on_a_node_whose_runner_is_in_trouble_looks_healthy(pipeline, monkeypatch, view, trouble):
    site = Staffed(pipeline, monkeypatch)
    site.join(node("one"))
    site.submit(job("web"))
    site.set_runner("one", trouble)

    page, waiting = view("job", job="default/web"), view("waiting")
    assert (page["job"]["status"], column(page["allocations"], "healthy")) == ("unknown", [None])
    assert [(group["healthy"], group["unknown"]) for group in page["deployment"]["groups"].values()] == [(0, 1)]
    assert (waiting["running"], waiting["faulty"]) == (0, 1)
    assert [(row["kind"], row["job"]) for row in waiting["cards"]["rows"]] == [
        ("runner-silent", ""),
        ("unknown", "default/web"),
    ]
    assert column(view("fleet", status="faulty")["nodes"], "name") == ["one"]
    assert view("node", node="one")["node"]["fixes"] == [view("why", job="default/web")["why"]["unknown"][0]["fix"]]


def test_the_page_comes_with_a_policy_that_allows_nothing_foreign_or_inline(http):
    policy = http.get("/").headers["content-security-policy"]
    sources = {source for rule in policy.split(";") for source in rule.split()[1:]}
    assert policy.startswith("default-src 'none'")
    assert sources == {"'none'", "'self'", "'script'"}


@pytest.mark.parametrize(
    ("path", "place"),
    [
        ("/ui/jobs/web@team", "/ui/#/job?job=team%2Fweb"),
        ("/ui/jobs/web", "/ui/#/link?job=web"),
        ("/ui/jobs/web?namespace=team", "/ui/#/link?job=web%40team"),
        ("/ui/jobs/sum%2Fdispatch-1@team", "/ui/#/job?job=team%2Fsum%2Fdispatch-1"),
        ("/ui/jobs/why?not@team", "/ui/#/job?job=team%2Fwhy%3Fnot"),
        ("/ui/jobs?namespace=team", "/ui/#/jobs?namespace=team"),
        ("/ui/allocations/abc/server/logs", "/ui/#/allocation?allocation=abc"),
        ("/ui/evaluations?currentEval=abc", "/ui/#/evaluation?evaluation=abc"),
        ("/ui/servers", "/ui/#/queues"),
        ("/ui/clients/abc", "/ui/#/node?node=abc"),
        ("/ui/%2e%2e/files.py", "/ui/#/"),
    ],
)
def test_links_into_nomads_ui_lead_to_the_same_thing_here(http, path, place):
    assert http.get(path, follow_redirects=False).headers["location"] == place
