"""What leads into the dashboard from a shell, and out of it into one, on a cluster with a real runner."""

import re

import pytest
from playwright.sync_api import expect

from serai.model.namespace import Namespace
from tests.support import fleet, small_cluster
from tests.support.browser import check_view
from tests.support.programs import wait_for


def sleeper(name, *blocks, **options):
    return fleet.job(name, fleet.shell("main", "sleep 600"), *blocks, **options)


def wanting(key, value):
    return f'constraint {{\n attribute = "${{{key}}}"\n value = "{value}"\n}}'


@pytest.fixture(scope="module")
def shop(site):
    site.machine("n1", SERAI_META='{"gpu": "a100"}')
    for name in ("shop", "finance"):
        site.operations.apply_namespace(Namespace(name=name))
    return site.client.in_namespace("shop")


def is_running(client, job_id):
    return [each for each in client.allocations(job_id) if each.live and each.client_status == "running"]


def paste_fix(site, tab, job_key, verb):
    tab.goto(f"/ui/#/job?job={job_key}")
    command = tab.locator(".fix .command", has_text=verb).first.inner_text()
    code, said = site.paste(command)
    assert code == 0, f"{command}\n{said}"


def test_fixes_outside_the_default_namespace_work_as_pasted(site, shop, tab):
    volume = 'volume "v" {\n type = "host"\n source = "it\'s data"\n sticky = true\n}'
    shop.submit(sleeper("db", volume)).wait(60)
    paste_fix(site, tab, "shop/db", "volume create")
    (first,) = wait_for("db on its new volume", lambda: is_running(shop, "db"))

    site.client.set_eligibility("n1", False)
    try:
        shop.stop_allocation(first.id)
        blocker = tab.locator(".blockers li", has_text="volume claim delete").first.text_content()
        assert site.paste(re.search(r"serai volume claim delete \S+ [0-9a-f]{8}", blocker)[0])[0] == 0
        assert site.operations.volume_claims("shop") == []
    finally:
        site.client.set_eligibility("n1", True)


def test_a_fix_that_scales_down_another_namespaces_job_works_as_pasted(site, shop, tab):
    site.client.report_nodes([small_cluster.node("small", node_pool="tight")])
    options = {"memory_mb": 1900, "head": 'node_pool = "tight"'}
    shop.submit(small_cluster.job("-it's$big", count=2, **options)).wait(60)
    site.client.in_namespace("finance").submit(small_cluster.job("payroll", **options)).wait(60)
    paste_fix(site, tab, "finance/payroll", "job scale")
    wait_for("payroll's place", lambda: site.client.in_namespace("finance").allocations("payroll"))


def test_a_key_that_resembles_another_gets_the_fix_that_sets_it(site, shop, tab):
    shop.submit(sleeper("train", wanting("meta.gpus", "2 of them"))).wait(60)
    paste_fix(site, tab, "shop/train", "node meta apply")
    wait_for("the job to run", lambda: is_running(shop, "train"))
    assert site.client.node("n1").effective_meta.items() >= {"gpu": "a100", "gpus": "2 of them"}.items()


def test_each_link_that_the_nomad_cli_prints_leads_to_its_subject(site, shop, tab):
    def link(*words):
        env = {"NOMAD_ADDR": site.origin, "NOMAD_TOKEN": site.secret, "NOMAD_NAMESPACE": "shop"}
        _, said = site.cluster.run(*words, program="nomad", env=env | {"NOMAD_CLI_SHOW_HINTS": "1"})
        found = re.search(r'http://\S+/ui/[^\s\x1b"]*', said)
        assert found, said
        return found[0]

    def opens(address, title, *shown):
        tab.goto(address)
        expect(tab.get_by_role("heading", level=1)).to_have_text(title)
        for text in shown:
            expect(tab.locator("main")).to_contain_text(text)

    (site.cluster.folder / "cart.hcl").write_text(sleeper("cart"))
    opens(link("job", "run", "-detach", "cart.hcl"), "cart", "shop")
    (allocation,) = wait_for("cart", lambda: is_running(shop, "cart"))
    opens(link("job", "status", "cart"), "cart", "shop")
    opens(link("deployment", "status", allocation.deployment_id), "cart", "shop", allocation.deployment_id[:8])
    opens(link("alloc", "status", allocation.id), re.compile("cart|" + allocation.id[:8]), allocation.id[:8], "n1")
    assert f"#/allocation?allocation={allocation.id}" in tab.url
    opens(link("eval", "status", allocation.eval_id), f"Evaluation {allocation.eval_id[:8]}", "cart in shop", "n1")
    check_view(tab)
    opens(link("eval", "list"), "Evaluations", allocation.eval_id[:8])
    check_view(tab)
    opens(link("node", "status", allocation.node_id), "n1", allocation.node_id)
    opens(link("node", "status"), "Fleet")
    opens(link("job", "status"), "Jobs", "cart")
    check_view(tab)
    opens(link("ui", "-show-url", "cart"), "cart", "shop")
    opens(link("server", "members"), "Queues and workers")
    opens(link("var", "put", "cart/db", "password=hunter2"), "Variables")
    assert "hunter2" in site.paste(tab.locator("main .command").inner_text())[1]

    shop.submit(sleeper("sum", kind="batch").replace("group", "parameterized {}\ngroup", 1)).wait(60)
    opens(link("job", "dispatch", "-verbose", "sum"), re.compile("sum/dispatch-"), "shop")

    site.client.submit(sleeper("cart", wanting("meta.disk", "tape"))).wait(60)
    opens(link("deployment", "status", allocation.deployment_id), "Which job?")
    check_view(tab)
    tab.get_by_role("link", name="cart in shop").click()
    expect(tab.locator("main")).to_contain_text(allocation.deployment_id[:8])


def test_an_evaluation_says_what_it_could_not_place(shop, tab):
    evaluation = shop.submit(sleeper("archive", wanting("meta.disk", "tape"))).wait(60)
    tab.goto(f"/ui/evaluations?currentEval={evaluation.id}")
    expect(tab.get_by_role("row", name="main").first).to_contain_text('Constraint "${meta.disk} = tape"')
    tab.get_by_role("link", name=evaluation.blocked_eval[:8]).click()
    expect(tab.locator(".heading .badge")).to_have_text("blocked")


def test_a_nodes_page_drains_it_says_what_is_left_and_ends_the_drain(site, shop, tab):
    shop.submit(sleeper("report", kind="batch")).wait(60)
    wait_for("the report", lambda: is_running(shop, "report"))
    tab.goto(f"/ui/#/node?node={site.machine('n1').id}")
    for control, status in (("Drain", "draining"), ("End the drain", "ready")):
        tab.get_by_role("button", name=control).click()
        dialog = tab.locator("dialog[open]")
        expect(dialog).to_contain_text("serai node drain")
        dialog.get_by_role("button", name=re.compile("drain", re.IGNORECASE)).click()
        expect(tab.locator(".heading .badge")).to_have_text(status)
        tab.keyboard.press("Escape")
        if status == "draining":
            assert site.client.node("n1").drain
            expect(tab.locator("main .card", has_text="drain").first).to_contain_text("report")
            check_view(tab)
