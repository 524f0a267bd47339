"""Choosing nodes in the rehearsal view, on a cluster with real runners."""

import pytest
from playwright.sync_api import expect

from serai.model.namespace import Namespace
from tests.support.browser import check_view, sign_in
from tests.support.programs import wait_for

JOB = """job "%s" {
  namespace = "%s"
  group "app" {
    %s
    task "main" {
      driver = "raw_exec"
      config {
        command = "/bin/sleep"
        args    = ["3600"]
      }
      resources {
        cpu    = 20
        memory = 20
      }
    }
  }
}"""
ON_RACK_1 = 'constraint {\n attribute = "${meta.rack}"\n value = "r1"\n}'


@pytest.fixture(scope="module", autouse=True)
def racks(site):
    """`ledger` can run only on n1, in rack r1. `web` is on n2, in a rack whose name looks like markup."""

    def run(job_id, namespace, rules=""):
        client = site.client.in_namespace(namespace)
        client.submit(JOB % (job_id, namespace, rules)).wait(60)
        wait_for(job_id, lambda: [each.client_status for each in client.allocations(job_id)] == ["running"])

    site.operations.apply_namespace(Namespace(name="bank"))
    site.client.apply_node_meta(site.machine("n2").id, {"rack": "<b>r2"})
    run("web", "default")
    site.client.apply_node_meta(site.machine("n1").id, {"rack": "r1"})
    run("ledger", "bank", ON_RACK_1)


def test_a_node_is_chosen_with_the_mouse_and_the_same_command_works_in_a_shell(tab, site):
    tab.goto("/ui/#/rehearsal")
    expect(tab.get_by_text("Choose the nodes to lose")).to_be_visible()
    tab.locator("fleet-map canvas").click(position={"x": 10, "y": 36})
    verdict = tab.locator(".verdict")
    expect(verdict).to_contain_text("Harm: losing n1 would leave 1 job with no copy of a group.")
    expect(tab.locator("section", has_text="Short of copies").locator("tbody tr")).to_contain_text(
        ['ledger in bankapp11none1 node left, 1 ruled out by "${meta.rack} = r1"']
    )
    check_view(tab)

    code, output = site.paste(verdict.locator(".command").inner_text())
    assert code == 2 and verdict.locator("strong").inner_text() in output
    assert site.paste("serai rehearse n3")[0] == 1
    assert all(node.available for node in site.client.nodes())


def test_nodes_are_chosen_and_let_go_by_keyboard(tab):
    tab.goto("/ui/#/rehearsal?as=drain")
    expect(tab.locator("fleet-map canvas")).to_be_visible()
    for key in ("m", "ArrowRight", "Space"):
        tab.keyboard.press(key)
    expect(tab.locator(".verdict")).to_contain_text("No harm: draining n2 would move 1 allocation.")
    expect(tab.locator("section", has_text="What moves where").locator("tbody td")).to_have_text(
        ["web", "web.app[0]", "drained", "n2", "n1"]
    )
    expect(tab.locator("fleet-map .tip")).to_contain_text("chosen")
    expect(tab.locator("fleet-map canvas")).to_be_focused()
    tab.keyboard.press("Space")
    expect(tab.get_by_text("Choose the nodes to lose")).to_be_visible()


def test_nodes_are_chosen_by_attribute_and_a_misspelt_one_is_explained(tab):
    tab.goto("/ui/#/rehearsal")
    tab.get_by_role("group", name="Values of meta.rack").get_by_role("link", name="<b>r2").click()
    expect(tab.locator(".verdict .command")).to_have_text("serai rehearse 'meta.rack=<b>r2'")

    tab.get_by_role("textbox").fill("meta.rak=r1")
    tab.keyboard.press("Enter")
    expect(tab.get_by_role("alert").filter(has_text="meta.rak")).to_contain_text('did you mean "meta.rack"?')
    tab.get_by_role("link", name="Remove meta.rak=r1").click()
    expect(tab.locator(".verdict")).to_contain_text("losing n2")

    tab.get_by_label("Choose by").select_option("node.pool")
    tab.get_by_role("group", name="Values of node.pool").get_by_role("link", name="default").click()
    expect(tab.locator(".verdict")).to_contain_text("losing 2 nodes would leave 2 jobs with no copy")
    tab.locator("fleet-map canvas").click(position={"x": 10, "y": 36})
    expect(tab.locator(".verdict")).to_contain_text("No harm: losing n2")


def test_a_token_is_told_of_harm_to_a_job_that_it_may_not_read(tab, site):
    sign_in(tab, site.token('node { policy = "read" }\nnamespace "default" { policy = "read" }').secret)
    tab.goto("/ui/#/rehearsal?nodes=n1")
    expect(tab.locator(".verdict")).to_contain_text("Harm: losing n1 would harm 1 job that this token may not read.")
    expect(tab.locator("main")).not_to_contain_text("ledger")
