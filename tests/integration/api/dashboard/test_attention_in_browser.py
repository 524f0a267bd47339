"""The first view, a job's page and batch work, on real runners."""

import re

import pytest
from playwright.sync_api import expect

from serai.model.namespace import Namespace
from tests.support import fleet, small_cluster
from tests.support.browser import check_view, sign_in
from tests.support.programs import wait_for
from tests.support.troubled_jobs import awaiting_promotion, deploy, live, service, stable

MARKUP = "<img/src=x/onerror=alert(1)>"
CRASHES = f"echo 'no database {MARKUP}' >&2; exit 3"


@pytest.fixture
def client(site):
    site.machine("n1")
    return site.client


def namespace(site, name):
    site.operations.apply_namespace(Namespace(name=name))
    return site.client.in_namespace(name)


def test_the_first_view_lists_what_is_wrong_with_its_cause_and_next_step(site, client, tab):
    team = namespace(site, "team")
    deploy(team, service("fine"))
    deploy(team, service("canary", update="canary = 1"))
    team.submit(service("canary", update="canary = 1", env='NEW = "1"')).wait(60)
    team.submit(service("crashing", CRASHES, delay="3s")).wait(60)
    team.submit(service("tape", group='constraint {\n attribute = "${meta.disk}"\n value = "tape"\n}')).wait(60)
    team.submit(fleet.web("bad", count=1, deadline_s=600)).wait(60)
    awaiting_promotion(team, "canary")

    tab.goto("/ui/#/waiting?namespace=team")
    badges = tab.locator("article .top .badge")
    expect(badges).to_have_text(["crash loop", "unhealthy", "blocked: constraint", "stuck deployment"])
    crashing = tab.locator("article", has_text="crashing")
    expect(crashing).to_contain_text("code 3")
    expect(crashing.locator("pre")).to_contain_text(f"no database {MARKUP}")
    expect(tab.locator("article", has_text="unhealthy")).to_contain_text("alive")
    expect(tab.locator("article", has_text="tape").locator(".fix")).to_contain_text("disk=tape")
    expect(tab.locator("article", has_text="fine")).to_have_count(0)
    expect(tab.locator("main img")).to_have_count(0)
    check_view(tab)
    code, output = site.paste(crashing.locator(".step code").inner_text())
    assert (code, "no database" in output) == (0, True), output

    tab.get_by_role("group", name="Kind").get_by_role("link", name="crash loop").click()
    expect(badges).to_have_text(["crash loop"])
    expect(crashing.locator(".top .run a").first).to_have_attribute(
        "href", f"#/allocation?allocation={live(team, 'crashing')[0].id}"
    )
    crashing.get_by_role("link", name="crashing").click()
    expect(tab.get_by_role("heading", level=1)).to_have_text("crashing")
    expect(tab.locator("article.concern")).to_contain_text(re.compile('Task "app".*n1.*no database', re.DOTALL))

    tab.goto("/ui/#/jobs?namespace=team&q=crashing")
    expect(tab.locator("tbody .badge").last).to_have_text("crash loop")

    for name in ("canary", "crashing", "tape", "web", "fine"):
        team.stop(name)
    tab.goto("/")
    expect(tab.get_by_text("Nothing needs attention")).to_be_visible()


def test_a_rollback_is_told_with_its_cause_and_its_diff(client, tab):
    update = 'auto_revert = true\nprogress_deadline = "0s"'
    deploy(client, service("api", update=update, env='MODE = "old"', attempts=0))
    client.submit(service("api", CRASHES, update=update, env='MODE = "new"', attempts=0)).wait(60)
    wait_for("the rollback", lambda: client.job("api").stored.version == 2)
    stable(client, "api")

    tab.goto("/ui/#/waiting?q=api")
    expect(tab.locator("article .chain")).to_contain_text("exited with code 3")
    tab.goto("/ui/#/jobs?q=api")
    expect(tab.locator("tbody tr", has_text="rolled back")).to_contain_text("api")
    tab.get_by_role("link", name="api", exact=True).click()
    expect(tab.locator(".heading .badge")).to_have_text(["running", "rolled back"])
    told = tab.locator("article", has_text="Version 1 was rolled back to version 0")
    expect(told).to_contain_text(re.compile("unhealthy allocations.*code 3", re.DOTALL))
    expect(tab.locator("section[data-key=Allocations] tr", has_text="failed")).to_contain_text("exited with code 3")
    expect(tab.locator("section[data-key=Deployment]")).to_contain_text("Version 2, the rollback to version 0")
    expect(tab.locator(".timeline")).to_contain_text(
        re.compile("version 2 succeeded.*Version 2 went back to version 0, by auto_revert.*version 1 failed")
    )

    tab.locator(".timeline li", has_text="Version 1 was submitted").get_by_role("link", name="What changed").click()
    changed = tab.locator(".diff tr", has_text="Env[MODE]")
    expect(changed.locator("del, ins")).to_have_text(["- old", "+ new"])
    expect(tab.locator(".diff")).to_contain_text(MARKUP)
    check_view(tab)
    tab.get_by_label("To version").select_option("2")
    expect(tab.get_by_text("These versions are the same")).to_be_visible()


def test_the_reason_follows_a_change_that_does_not_wake_the_job(client, tab):
    client.report_nodes([small_cluster.node("db-1", {"driver.raw_exec": "1"}, meta={"disk": "ssd"})])
    client.submit(small_cluster.job("postgres", wants={"meta.disk": "ssd"}, memory_mb=5000, driver="raw_exec")).wait(60)
    tab.goto("/ui/#/waiting?kind=blocked")
    badge = tab.locator("article", has_text="postgres").locator(".badge")
    expect(badge).to_have_text("blocked: memory")

    client.apply_node_meta("db-1", {"disk": "hdd"})
    expect(badge).to_have_text("blocked: constraint")
    tab.get_by_role("group", name="Reason").get_by_role("link", name="constraint").click()
    expect(tab).to_have_url(re.compile("reason=constraint"))
    expect(badge).to_be_visible()
    client.stop("postgres", purge=True).wait(60)
    client.purge_node("db-1")


def test_runs_show_their_progress_their_failures_by_cause_and_their_dependencies(client, tab):
    script = """case $NOMAD_META_n in
      1|2|3) echo "cannot read /data/part-$NOMAD_META_n.csv" >&2; exit 1;;
      4) echo "the disk is full" >&2; exit 1;;
    esac"""

    def batch(name, script="true"):
        return fleet.job(name, fleet.shell("app", script), kind="batch")

    parent = batch("resize", script).replace('group "main"', 'parameterized { meta_required = ["n"] }\ngroup "main"')
    client.submit(parent).wait(60)
    fetch = client.submit(batch("fetch"))
    fetch.wait(60)
    runs = client.dispatch_many("resize", [{"meta": {"n": str(n)}} for n in range(6)], after=["fetch"])
    client.submit(batch("report"), after=[fetch, *runs]).wait(60)
    assert client.result("report", 60).status == "canceled"
    tab.goto("/ui/#/waiting?q=resize")
    tab.locator("article", has_text="more like it").get_by_role("link", name="resize", exact=True).click()

    progress = tab.locator("section[data-key=Progress]")
    expect(progress).to_contain_text("6 of 6 runs")
    expect(progress.locator(".progress .run a")).to_have_text(["2 complete", "4 failed"])
    expect(progress.locator(".stat", has_text="Rate")).to_contain_text(re.compile(r"\d/(s|min)"))
    causes = tab.locator("section", has_text="Failures by cause").locator("tbody tr")
    expect(causes).to_have_text([re.compile(r"^3.*code 1.*cannot read /data/part-\d"), re.compile("^1.*disk is full")])
    expect(tab.locator(".graph .box")).to_have_text(
        [re.compile("^fetchcomplete"), re.compile("^6 runs of resize2 complete4 failed"), re.compile("^reportcanceled")]
    )
    expect(tab.locator(".graph path")).to_have_count(4)
    check_view(tab)

    progress.get_by_role("link", name="4 failed").click()
    expect(tab.get_by_role("heading", level=1)).to_have_text("Jobs")
    expect(tab.locator("tbody tr")).to_have_count(4)


def test_a_token_that_may_only_list_jobs_is_not_told_that_all_is_well(site, client, tab):
    namespace(site, "listed").submit(service("crashing", CRASHES, attempts=0)).wait(60)
    sign_in(tab, site.token('namespace "listed" { capabilities = ["list-jobs"] }').secret)
    tab.goto("/")
    expect(tab.get_by_text("This token cannot see whether jobs need attention")).to_be_visible()


def test_the_namespace_filter_is_exact_among_500_jobs(site, tab):
    source = small_cluster.job("{name}", head='type = "batch"\nparameterized {}')
    for name, count in (("prod", 3), ("prod-eu", 247), ("preprod", 250)):
        jobs = [source.replace("{name}", f"prod-{number}") for number in range(count)]
        namespace(site, name).submit_many(jobs)
    tab.goto("/ui/#/jobs?type=batch&q=prod")
    expect(tab.get_by_text("of 500")).to_be_visible()
    tab.get_by_label("Namespace").select_option("prod")
    expect(tab.locator("tbody .name")).to_have_text([f"prod-{number} in prod" for number in range(3)])
    check_view(tab)


def test_a_silent_runner_and_the_drain_that_it_holds_up_are_listed(site, client, tab):
    node = site.machine("n2")
    deploy(client, service("held", on="n2"))
    site.runner("n2").kill()
    tab.goto("/ui/#/waiting?q=n2")
    silent = tab.locator("article", has_text="silent runner")
    expect(silent.get_by_role("link", name="n2")).to_have_attribute("href", f"#/node?node={node.id}")
    expect(silent.locator(".step")).to_be_visible()
    client.drain("n2")
    tab.goto("/ui/#/waiting?q=held")
    blocked, unknown = (tab.locator(f"article[data-key^={kind}]") for kind in ("blocked", "unknown"))
    expect(blocked.locator("h3")).to_have_text(["Why", "Smallest fix"])
    expect(unknown.locator("h3")).to_have_text(["Unknown", "Fix"])
    tab.goto("/ui/#/waiting?q=n2")
    expect(tab.locator("article", has_text="stuck drain").locator(".step").last).to_contain_text("drain -disable")
    tab.locator("article", has_text="stuck drain").get_by_role("button", name="End the drain").click()
    tab.get_by_role("dialog").get_by_role("button", name="End the drain").click()
    wait_for("the end of the drain", lambda: client.node("n2").eligible)
