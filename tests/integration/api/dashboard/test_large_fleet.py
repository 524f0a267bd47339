"""Tables, figures and the keyboard, on a fleet of 2,000 nodes."""

import re

import pytest
from playwright.sync_api import expect

from tests.support.browser import NARROW, check_view, sign_in
from tests.support.small_cluster import job, node
from tests.support.sysctl_namespace import KEY, apply

LONG = "gke-production-europe-west4-highmem-preemptible-pool-{}-8f3a2c1d-x7k2p9q4-node-of-a-managed-group"
# Each is 28% of 4,000 MB when rounded. Rounding up made the first two 28% and 29%, and left the others in name order.
MEMORY_MB = {"web-1": 1120, "web-2": 1121, "web-3": 1139, "web-4": 1130}


@pytest.fixture(scope="module", autouse=True)
def _fleet(site):
    names = [*(f"web-{number}" for number in range(1998)), LONG.format("a"), LONG.format("b")]
    site.client.report_nodes(
        node(name, meta={"rack": f"r{number % 40}", "image": f"build-{number // 2}"}, node_pool=pool)
        for number, name in enumerate(names)
        for pool in ["web" if number >= 1502 else "default"]
    )
    for name, memory_mb in MEMORY_MB.items():
        site.client.submit(job(f"on-{name}", memory_mb=memory_mb, wants={"node.unique.name": name})).wait(60)


def names(tab):
    return tab.locator("tbody tr a.name")


def test_nodes_sort_by_their_true_fullness_and_show_the_clis_figure(site, tab):
    tab.goto("/ui/#/fleet")
    tab.get_by_role("columnheader", name="Memory").get_by_role("link").click()
    expect(names(tab).first).to_have_text("web-3")
    assert names(tab).all_inner_texts()[:4] == ["web-3", "web-4", "web-2", "web-1"]
    expect(tab.get_by_role("columnheader", name="Memory")).to_have_attribute("aria-sort", "descending")
    assert tab.locator("td[data-label=Memory]").all_inner_texts()[:5] == ["28%"] * 4 + ["0%"]

    tab.get_by_role("columnheader", name="Memory").get_by_role("link").click()
    expect(tab.locator("td[data-label=Memory]").first).to_have_text("0%")

    printed = site.paste("serai node status web-1")[1].partition("Allocated Resources")[2].splitlines()[2:4]
    tab.goto("/ui/#/node?node=web-1")
    expect(tab.get_by_role("heading", level=1)).to_have_text("web-1")
    amounts, percents = (re.split(r"\s{2,}", line)[:3] for line in printed)
    assert tab.locator(".stat strong").all_inner_texts() == percents == ["3%", "28%", "1%"]
    assert [text.strip() for text in tab.locator(".stat .muted").all_inner_texts()] == amounts


def test_a_rollout_that_no_node_takes_part_in_says_so(site, tab):
    code, said = apply(site.cluster, {KEY: 12345})
    assert code == 0
    for printed in (said, site.paste("serai pool status web")[1]):
        assert "0 of 498 applied" in printed and "SERAI_APPLY_SYSCTLS=true" in printed and "complete" not in printed
    tab.goto("/ui/#/pools")
    rollout = tab.locator("tr[data-key=web] td[data-label=Rollout]")
    expect(rollout).to_contain_text(re.compile(r"not applied\s*0 of 498 applied.*498 nodes: not opted in"))
    expect(tab.locator("section", has_text="Sysctls that differ").locator("a.name").first).to_have_attribute(
        "href", f"#/node?node={site.client.node(LONG.format('a')).id}"
    )
    check_view(tab)


def test_a_rare_value_can_be_searched_for(tab):
    tab.goto("/ui/#/attribute?key=meta.image")
    expect(tab.get_by_text("with 1,000 values")).to_be_visible()
    expect(tab.get_by_role("link", name="build-987")).to_have_count(0)
    tab.keyboard.type("/987")
    tab.get_by_role("link", name="build-987").click()
    expect(names(tab)).to_have_text(["web-1974", "web-1975"])
    check_view(tab)


def test_nodes_can_be_compared_with_the_keyboard_alone(site, tab):
    tab.goto("/ui/#/fleet?q=web-1997")
    expect(names(tab)).to_have_count(1)
    tab.keyboard.type("jc")
    expect(tab.get_by_role("link", name="Remove web-1997")).to_be_visible()
    tab.keyboard.type("/web-1996")
    expect(tab.get_by_role("link", name="Add web-")).to_have_text(["Add web-1996"])
    for key in ("Enter", "j", "Enter"):
        tab.keyboard.press(key)
    expect(tab.get_by_role("row", name="meta.rack")).to_contain_text(re.compile(r"r37\s*r36"))
    assert site.client.node("web-1996").id in tab.url
    check_view(tab)

    tab.keyboard.press("4")
    expect(tab.get_by_role("heading", level=1)).to_have_text("Attributes")
    for key in ("Tab", "Enter"):
        tab.keyboard.press(key)
    expect(tab.get_by_role("heading", level=1)).to_have_text("Compare nodes")


def test_the_focus_stays_on_a_row_that_moves_and_near_one_that_goes(site, tab):
    tab.goto("/ui/#/fleet?q=web-150+pool:default&sort=memory")
    expect(names(tab)).to_have_text(["web-150", "web-1500", "web-1501"])
    tab.keyboard.type("jjj")
    site.client.submit(job("mover", wants={"node.unique.name": "web-1501"}))
    expect(names(tab)).to_have_text(["web-1501", "web-150", "web-1500"])
    expect(names(tab).first).to_be_focused()

    site.client.stop("mover")
    expect(names(tab)).to_have_text(["web-150", "web-1500", "web-1501"])
    expect(names(tab).last).to_be_focused()

    tab.keyboard.press("k")
    site.client.report_nodes([node("web-1500", node_pool="elsewhere")])
    expect(names(tab)).to_have_text(["web-150", "web-1501"])
    expect(names(tab).last).to_be_focused()


def test_long_names_are_shown_whole_and_link_by_id(site, tab):
    tab.goto("/ui/#/fleet?q=gke-production")
    expect(names(tab)).to_have_text([LONG.format("a"), LONG.format("b")])
    is_whole = "link => link.scrollWidth <= link.clientWidth + 1 && getComputedStyle(link).textOverflow === 'clip'"
    assert names(tab).last.evaluate(is_whole)
    check_view(tab)
    names(tab).last.click()
    expect(tab).to_have_url(re.compile(f"node={site.client.node(LONG.format('b')).id}$"))
    expect(tab.get_by_role("heading", level=1)).to_have_text(LONG.format("b"))
    check_view(tab)


def test_a_phone_reaches_every_tab_and_column(tab):
    for label, title in (("Attributes", "Attributes"), ("Queues", "Queues and workers")):
        tab.set_viewport_size(NARROW)
        tab.goto("/ui/#/fleet")
        for link in tab.get_by_role("navigation", name="Views").get_by_role("link").all():
            expect(link).to_be_in_viewport(ratio=1)
        tab.get_by_role("link", name=label, exact=True).click()
        expect(tab.get_by_role("heading", level=1)).to_have_text(title)
        for cell in tab.locator("tbody tr").first.get_by_role("cell").all():
            cell.scroll_into_view_if_needed()
            expect(cell).to_be_in_viewport(ratio=0.99)
        check_view(tab)


@pytest.mark.parametrize("paused", [False, True])
def test_a_revoked_token_leaves_nothing_on_the_page(site, tab, paused):
    token = site.token('node { policy = "read" }')
    sign_in(tab, token.secret)
    tab.goto("/ui/#/node?node=web-7")
    expect(tab.get_by_role("heading", level=1)).to_have_text("web-7")
    if paused:
        tab.keyboard.press("p")
    site.operations.acl_delete_token(token.token.accessor_id)
    expect(tab.get_by_role("dialog")).to_contain_text("the token is not known")
    assert re.findall("web-7|build-3|rack", tab.content()) == []
    expect(tab.locator("#link")).to_have_text("Signed out")

    tab.get_by_label("Token", exact=True).fill(site.secret)
    tab.keyboard.press("Enter")
    expect(tab.get_by_role("heading", level=1)).to_have_text("web-7")
