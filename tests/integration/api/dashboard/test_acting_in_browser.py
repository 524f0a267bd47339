"""Each action is taken in the page, or pasted from it into a shell, and its effect is checked outside the page."""

import re
from collections import Counter

import pytest
from playwright.sync_api import expect

from serai.cluster.base import store_of
from serai.model.namespace import Namespace
from serai.store.redis import keys
from tests.support import fleet
from tests.support.browser import check_view, sign_in
from tests.support.programs import wait_for
from tests.support.troubled_jobs import awaiting_promotion, deploy, live, service, stable


@pytest.fixture
def shop(site):
    site.machine("n1")
    site.operations.apply_namespace(Namespace(name="shop"))
    return site.client.in_namespace("shop")


def ask(scope, label):
    """Presses a control, and returns its confirmation."""
    scope.get_by_role("button", name=label, exact=True).click()
    dialog = getattr(scope, "page", scope).get_by_role("dialog")
    expect(dialog.locator(".shell")).to_be_visible()
    return dialog


def confirm(dialog, outcome):
    dialog.locator(".confirm").click()
    expect(dialog.locator(".result")).to_contain_text(outcome)
    dialog.get_by_role("button", name="Close").click()
    expect(dialog).to_be_hidden()


def paste(site, dialog):
    code, output = site.paste(f"SERAI_NAMESPACE=shop {dialog.locator('.shell code').inner_text()}")
    assert code == 0, output
    dialog.get_by_role("button", name="Cancel").click()


def versions_running(site, client, job_id):
    """The VERSION of each process of the job, as the kernel has it."""
    found = [each for placed in client.allocations(job_id) for each in site.fleet.processes(placed)]
    return sorted(each.info["environ"].get("VERSION") for each in found if each.info["name"] == "sleep")


def test_a_canary_is_promoted_another_is_failed_and_the_job_is_reverted(site, shop, tab):
    def version(number):
        return service("cart", update="canary = 1", env=f'VERSION = "{number}"')

    def runs(number):
        wait_for(f"version {number} alone", lambda: versions_running(site, shop, "cart") == [number])

    deploy(shop, version("a"))
    shop.submit(version("b")).wait(60)
    promoted = awaiting_promotion(shop, "cart")
    tab.goto("/")
    dialog = ask(tab.locator("article", has_text="cart"), "Promote")
    expect(dialog).to_contain_text("1 of 1 canaries healthy")
    expect(dialog).to_contain_text(f"serai deployment promote -namespace=shop {promoted.id}")
    check_view(tab)
    confirm(dialog, "Version 1 is promoted.")
    runs("b")
    stable(shop, "cart")

    shop.submit(version("c")).wait(60)
    failed = awaiting_promotion(shop, "cart")
    tab.goto("/ui/#/job?job=shop/cart")
    dialog = ask(tab, "Fail the deployment")
    expect(dialog).to_contain_text("version 2 stays current until you revert it")
    confirm(dialog, "is being marked as failed")
    wait_for("the failure", lambda: shop.deployment(failed.id).status == "failed")
    expect(tab.locator(".heading")).to_contain_text("deployment failed")
    runs("b")

    ask(tab.locator("section[data-key=Versions] tbody tr").nth(1), "Revert")
    tab.goto("/ui/#/waiting")
    dialog = ask(tab.locator("article", has_text="cart"), "Revert to version 1")
    expect(dialog).to_contain_text("That changes Env[VERSION].")
    expect(dialog).to_contain_text("serai job revert -namespace=shop cart 1")
    confirm(dialog, "going back to version 1")
    assert shop.job("cart").stored.job == shop.versions("cart")[1].job


def test_a_job_is_scaled_once_for_a_double_click_and_not_at_all_from_a_stale_page(site, shop, tab):
    name = "-it's;$(odd)"
    deploy(shop, service(name, env='VERSION = "a"'))
    tab.goto("/ui/#/jobs?namespace=shop")
    tab.get_by_role("link", name=name).click()
    posts = []
    tab.on("request", lambda request: request.method == "POST" and posts.append(request))

    dialog = ask(tab, "Scale")
    dialog.get_by_role("spinbutton").fill("-1")
    expect(dialog).to_contain_text("The count must be a whole number")
    dialog.get_by_role("spinbutton").fill("2")
    expect(dialog).to_contain_text("goes from 1 to 2")
    dialog.locator(".confirm").dblclick()
    expect(dialog.locator(".result")).to_contain_text("has a count of 2")
    dialog.get_by_role("button", name="Close").click()
    wait_for("two processes", lambda: versions_running(site, shop, name) == ["a", "a"])
    assert (len(posts), shop.job(name).stored.version) == (1, 1)

    dialog = ask(tab, "Stop")
    expect(dialog).to_contain_text("a revert to version 1")
    shop.scale(name, 1).wait(60)
    dialog.locator(".confirm").click()
    expect(dialog.get_by_role("alert")).to_contain_text("Nothing was done")
    expect(dialog).to_contain_text("a revert to version 2")
    assert not shop.job(name).stored.stop
    dialog.get_by_role("button", name="Cancel").click()

    dialog = ask(tab, "Scale")
    dialog.get_by_role("spinbutton").fill("3")
    expect(dialog).to_contain_text("goes from 1 to 3")
    paste(site, dialog)
    assert len(live(shop, name)) == 3

    confirm(ask(tab, "Stop"), "is stopping")
    wait_for("the end of its processes", lambda: not versions_running(site, shop, name))


def test_an_allocation_is_restarted_and_stopped(site, shop, tab):
    def process_of(allocation):
        return {each.pid for each in site.fleet.processes(allocation) if each.info["name"] == "sleep"}

    deploy(shop, service("search"))
    (placed,) = live(shop, "search")
    before = process_of(placed)
    tab.goto(f"/ui/#/allocation?allocation={placed.id}")
    confirm(ask(tab, "Restart"), "is restarting")
    wait_for("a new process", lambda: process_of(placed) - before)

    confirm(ask(tab, "Stop"), "is being stopped and replaced")
    wait_for("its replacement", lambda: [each.previous_id for each in live(shop, "search")] == [placed.id])
    wait_for("the end of its process", lambda: not process_of(placed))


def test_a_job_is_restarted_one_allocation_at_a_time_and_can_be_halted(site, shop, tab, tmp_path):
    def starts():
        return sorted(Counter((tmp_path / "started").read_text().split()).values())

    deploy(shop, service("basket", f"echo $NOMAD_ALLOC_INDEX >> {tmp_path}/started; exec sleep 3600", count=3))
    tab.goto("/ui/#/job?job=shop/basket")
    confirm(ask(tab, "Restart"), 'Job "basket" has been restarted.')
    wait_for("a second start of each", lambda: starts() == [2, 2, 2])
    wait_for("all to run", lambda: {each.client_status for each in live(shop, "basket")} == {"running"})

    held = []
    tab.route("**/dashboard/action", lambda route: held.append(route))
    dialog = ask(tab, "Restart")
    dialog.locator(".confirm").click()
    dialog.get_by_role("button", name="Halt").click()
    wait_for("the request", lambda: tab.evaluate("true") and held)[0].continue_()
    expect(dialog.locator(".done")).to_have_text(re.compile("^Halted.*with 2 allocations left"))
    wait_for("a third start of one", lambda: starts() == [2, 2, 3])
    assert len(held) == 1


def test_failed_copies_are_retried_and_the_others_are_not(site, shop, tab, tmp_path):
    script = f"echo $NOMAD_ALLOC_INDEX >> {tmp_path}/ran; test $NOMAD_ALLOC_INDEX = 0 -o -e {tmp_path}/mended"
    assert not shop.submit(fleet.job("export", "count = 2", fleet.shell("app", script), kind="batch")).result(60).ok
    (tmp_path / "mended").touch()
    tab.goto("/ui/#/job?job=shop/export")
    dialog = ask(tab, "Retry")
    expect(dialog).to_contain_text("serai job retry -namespace=shop export")
    confirm(dialog, "Retrying 1 job.")
    assert shop.result("export", 60).ok
    assert sorted((tmp_path / "ran").read_text().split()) == ["0", "1", "1"]


def test_the_commands_that_retry_a_job_and_end_a_drain_work_in_a_shell_of_another_namespace(site, shop, tab, tmp_path):
    source = fleet.job("import", fleet.shell("app", f"test -e {tmp_path}/mended"), kind="batch")
    assert not any(each.submit(source).result(60).ok for each in (site.client, shop))
    (tmp_path / "mended").touch()
    tab.goto("/ui/#/job?job=default/import")
    paste(site, ask(tab, "Retry"))
    assert [each.result("import", 60).ok for each in (site.client, shop)] == [True, False]

    # Batch work keeps a drain open until its deadline.
    site.fleet.start(fleet.job("long", fleet.shell("app", "exec sleep 3600"), kind="batch"))
    node = site.machine("n1")
    site.client.drain(node.id)
    tab.goto(f"/ui/#/node?node={node.id}")
    paste(site, ask(tab, "End the drain"))
    assert site.client.node(node.id).eligible


def test_parked_work_is_retried_and_a_refusal_is_shown(site, tab):
    store = store_of(site.operations)
    for item in ("job:default/one", "job:default/two"):
        store.call("HSET", keys.inbox("placement", "reasons"), item, "KeyError: 'x'")
        store.call("ZADD", keys.inbox("placement", "parked"), 1, item)
    tab.goto("/ui/#/waiting?kind=parked")
    expect(tab.locator("article", has_text="job:default/one")).to_contain_text("KeyError: 'x'")
    confirm(ask(tab.locator("article", has_text="job:default/one"), "Retry"), "is queued again")
    assert [item for queue in site.client.queues() for item in queue.parked] == ["job:default/two"]

    dialog = ask(tab.locator("article", has_text="job:default/two"), "Retry")
    assert site.paste(dialog.locator(".shell code").inner_text()) == (0, "Queued job:default/two again\n")
    confirm(dialog, 'Nothing named "job:default/two" is parked.')


def test_a_control_says_which_right_the_token_lacks(site, shop, tab):
    deploy(shop, service("prices"))
    sign_in(tab, site.token('namespace "shop" { capabilities = ["read-job", "list-jobs", "scale-job"] }').secret)
    tab.goto("/ui/#/job?job=shop/prices")
    stop = tab.get_by_role("button", name="Stop")
    expect(stop).to_be_disabled()
    expect(tab.locator(".heading")).to_contain_text('deregister-job or purge-job in namespace "shop"')
    stop.click(force=True)
    expect(tab.get_by_role("dialog")).to_be_hidden()
    check_view(tab)

    dialog = ask(tab, "Scale")
    dialog.get_by_role("spinbutton").fill("0")
    expect(dialog).to_contain_text("Nothing of the group will run.")
    confirm(dialog, "has a count of 0")
    wait_for("the scaling", lambda: not live(shop, "prices"))


def test_a_drain_is_confirmed_with_its_rehearsal(site, shop, tab):
    node = site.machine("n2")
    deploy(shop, service("pinned", on="n2"))
    tab.goto(f"/ui/#/node?node={node.id}")
    dialog = ask(tab, "Drain")
    expect(dialog.locator(".rehearsed")).to_contain_text(re.compile('job "pinned".* would have none of 1'))
    dialog.get_by_role("combobox").select_option("now")
    expect(dialog).to_contain_text(f"serai node drain -enable -force {node.id}")
    expect(dialog.locator(".confirm")).to_have_text("Drain anyway")
    check_view(tab)
    assert site.client.node("n2").eligible

    (placed,) = live(shop, "pinned")
    confirm(dialog, 'Node "n2" is draining.')
    wait_for("the end of its process", lambda: not site.fleet.processes(placed))
    assert not site.client.node("n2").eligible
