import pytest

from serai_workers.api.dashboard import slow_cache
from serai_workers.api.dashboard.version_diff import MAX_SHOWN_LINES, ChangedField, changed_lines
from tests.support.small_cluster import job, node
from tests.support.staffed import Staffed


@pytest.fixture
def site(pipeline, monkeypatch):
    monkeypatch.setattr(slow_cache, "COOLDOWN_FACTOR", 0)
    staffed = Staffed(pipeline, monkeypatch)
    staffed.join(node("one", meta={"disk": "ssd"}))
    return staffed


def told(view):
    return [row["text"] for row in reversed(view("job", job="default/web")["timeline"]["rows"])]


def with_task(lines, **options):
    return job("web", **options).replace("resources", f"{lines}\nresources")


@pytest.mark.parametrize(("auto_revert", "setback"), [("true", "rolled back"), ("false", "deployment failed")])
def test_a_failed_deployment_shows_wherever_the_status_does_until_the_next_version(site, view, auto_revert, setback):
    def shown():
        return {view("job", job="default/web")["job"]["setback"], view("jobs")["jobs"]["rows"][0]["setback"]}

    update = f"update {{\n canary = 1\n auto_revert = {auto_revert}\n}}"
    site.submit(job("web", group=update))
    site.submit(job("web", memory_mb=200, group=update))
    assert shown() == {""}
    site.client.fail_deployment(site.client.deployments("web")[-1].id)
    site.settle()
    assert shown() == {setback}
    assert ("Version 2 went back to version 0, by auto_revert" in told(view)) == (setback == "rolled back")
    site.submit(job("web", memory_mb=300))
    assert shown() == {""}


def test_the_timeline_tells_what_woke_scaled_and_moved_the_job(site, view):
    site.submit(job("web", wants={"meta.rack": "r1"}, group="update { max_parallel = 0 }"))
    site.client.apply_node_meta("one", {"rack": "r1"})
    site.join(node("two", meta={"rack": "r9"}))
    site.client.apply_node_meta("two", {"rack": "r1"})
    site.client.drain("one")
    site.settle()
    site.client.scale("web", 2)
    site.settle()
    assert told(view) == [
        "Version 0 was submitted",
        "A change placed 1 allocation",
        "1 allocation moved",
        'Version 1 scaled group "app" from 1 to 2',
    ]
    _, moved, woken, _ = view("job", job="default/web")["timeline"]["rows"]
    assert (woken["event"]["key"], moved["moves"][0]["from"][0], moved["moves"][0]["to"][0]) == (
        "meta.rack",
        "one",
        "two",
    )


def test_only_the_diff_sends_a_tasks_values_and_only_those_that_differ(site, http, view):
    for mode in ("first", "second"):
        template = f'template {{\n destination = "local/a"\n data = "one\\n{mode}\\nthree"\n}}'
        site.submit(with_task(f'env {{\n PASSWORD = "hunter2"\n MODE = "{mode}"\n}}\n{template}'))
    assert not any(word in http.get("/dashboard/job?job=default/web").text for word in ("hunter2", "second"))
    rows = view("diff", job="default/web", old=0, new=1)["fields"]["rows"]
    assert {row["name"]: row["lines"] for row in rows} == {
        "Env[MODE]": [["-", "first"], ["+", "second"]],
        "Template[local/a].EmbeddedTmpl": [[" ", "one"], ["-", "first"], ["+", "second"], [" ", "three"]],
    }
    assert http.get("/dashboard/diff?job=default/web&old=0&new=9").status_code == 404


def test_a_huge_text_is_cut_short_in_a_diff():
    lines = changed_lines(ChangedField("", "data", "a\n" * 100_000, "b\n" * 100_000, ""))
    assert (len(lines), lines[-1][0]) == (MAX_SHOWN_LINES + 1, "@")


def test_the_reason_and_its_filter_follow_a_change_that_wakes_nothing(site, view):
    site.submit(job("web", wants={"meta.disk": "ssd"}, memory_mb=5000))
    assert view("waiting")["reasons"] == [["memory", 1]]
    evaluations = site.client.evaluations("web")
    site.client.apply_node_meta("one", {"disk": "hdd"})
    site.settle()
    assert site.client.evaluations("web") == evaluations
    assert view("why", job="default/web")["reason"] == "constraint"
    assert [row["reason"] for row in view("waiting", reason="constraint")["cards"]["rows"]] == ["constraint"]


def test_the_counts_by_reason_follow_for_jobs_that_no_page_has_shown(site, view):
    for number in range(12):
        site.submit(job(f"web-{number}", wants={"meta.disk": "ssd"}, memory_mb=5000))
    assert view("reasons")["reasons"] == [["memory", 12]]
    site.client.apply_node_meta("one", {"disk": "hdd"})
    site.settle()
    assert view("reasons", q="web-1")["reasons"] == [["constraint", 3]]
    assert view("reasons", namespace="other")["reasons"] == []
    assert view("waiting", reason="constraint")["cards"]["total"] == 12


def test_filters_are_exact_and_count_what_each_value_would_leave(site, view):
    for namespace, kind in (("prod", "service"), ("prod-eu", "service"), ("prod", "batch"), ("preprod", "sysbatch")):
        site.submit(job(f"prod-{kind}", memory_mb=5000, head=f'namespace = "{namespace}"\ntype = "{kind}"'))
    found = view("jobs", namespace="prod", type="batch")
    assert [row["job"] for row in found["jobs"]["rows"]] == ["prod/prod-batch"]
    assert (found["namespaces"], found["types"]) == ([["prod", 1]], [["batch", 1], ["service", 1]])
    for kind in ("", "blocked"):
        assert {row["job"] for row in view("waiting", namespace="prod", kind=kind)["cards"]["rows"]} == {
            "prod/prod-service",
            "prod/prod-batch",
        }
