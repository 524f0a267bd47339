import re
import signal
from contextlib import closing
from urllib.parse import urlencode

from playwright.sync_api import expect

from serai.client import operations_of
from serai.model.acl import AclPolicy, AclToken
from serai.model.node import Note, RunnerTrouble
from serai.store.nodes import nodes
from tests.support.api import connect
from tests.support.cluster import stop
from tests.support.small_cluster import job, node

MARKUP = "\"'><img/src=x/onerror=alert(1)>&amp;#?"


def test_a_blocked_job_turns_placed_without_a_reload(client, page):
    client.report_nodes([node("db-1", meta={"disk": "hdd"})])
    loads = []
    page.on("load", loads.append)
    page.goto("/")
    expect(page.get_by_text("No jobs yet")).to_be_visible()

    client.submit(job("postgres", wants={"meta.disk": "ssd"}))
    card = page.locator("article", has_text="postgres")
    expect(card).to_contain_text("${meta.disk} = ssd")
    expect(card.locator(".fix")).to_contain_text("serai node meta apply -node-id db-1 disk=ssd")
    expect(page).to_have_title("(1) Attention · serai")

    client.apply_node_meta("db-1", {"disk": "ssd"})
    expect(page.get_by_text("Nothing needs attention")).to_be_visible()
    page.get_by_role("row", name="allocations placed").get_by_role("link", name="postgres").click()
    expect(page.locator(".heading .badge")).to_have_text("running")
    expect(page.locator("section", has_text="Latest evaluations")).to_contain_text("meta.disk: hdd → ssd")
    assert len(loads) == 1


def test_a_fix_shows_what_it_would_harm(client, page):
    client.report_nodes([node("db-1", meta={"disk": "hdd"})])
    client.submit(job("archive", wants={"meta.disk": "hdd"})).wait(60)
    client.submit(job("postgres", wants={"meta.disk": "ssd"})).wait(60)
    page.goto("/ui/#/job?job=default/postgres")
    expect(page.locator(".fix").last).to_contain_text("disk=ssd")
    expect(page.locator(".fix.harmful .harm")).to_contain_text("1 allocation of archive (archive.app[0] on db-1)")


def test_a_kept_version_and_a_silent_runner_are_on_the_first_view(client, page):
    client.report_nodes([node("one"), node("two")])
    for name, on in (("kept", "one"), ("quiet", "two")):
        (placed,) = client.submit(job(name, wants={"node.unique.name": on})).wait(60).placements
        client.report_allocation(placed.id, "running")
    client.submit(job("kept").replace("resources", "schedule {}\nresources")).wait(60)
    silent = RunnerTrouble(status="silent")
    nodes.update(client._cluster._store, client.node("two").id, lambda old: old.changed(runner_trouble=silent))

    page.goto("/")
    expect(page.locator("article", has_text="Why version 0 is kept")).to_contain_text("schedule")
    expect(page.locator("article", has_text="quiet")).to_contain_text("serai worker runner")
    page.get_by_role("article").get_by_role("link", name="two").first.click()
    expect(page.locator(".heading .badge")).to_have_text("faulty")
    expect(page.locator(".facts")).to_contain_text("serai worker runner")


def test_names_and_attributes_stay_text_in_every_view(client, page):
    note = Note(probe=MARKUP, message=MARKUP, failed=True)
    hostile = node(MARKUP, {MARKUP: MARKUP, "turned": "a\u202eb"}, meta={"k": MARKUP}, node_class=MARKUP, notes=[note])
    client.report_nodes([hostile, node("plain")])
    evaluation = client.submit(job(MARKUP, count=2, memory_mb=3000, wants={"meta.k": MARKUP})).wait(60)
    client.apply_node_meta(MARKUP, {"k": f"{MARKUP}!"})

    views = ["waiting", "jobs", "fleet", "attributes", "pools", "queues", "evaluations"]
    views += [
        f"{view}?{urlencode({name: value})}"
        for view, name, value in (
            ("job", "job", f"default/{MARKUP}"),
            ("job", "job", f"missing/{MARKUP}"),
            ("evaluation", "evaluation", evaluation.id),
            ("link", "job", f"no {MARKUP}"),
            ("attribute", "key", MARKUP),
            ("compare", "nodes", f"{MARKUP},plain"),
            ("node", "node", MARKUP),
        )
    ]
    for view in views:
        page.goto("about:blank")
        page.goto(f"/ui/#/{view}")
        expect(page.locator("main")).to_contain_text(MARKUP)
        expect(page.locator(".working")).to_have_count(0)
        expect(page.locator("main img")).to_have_count(0)
    expect(page.get_by_role("row", name="attr.turned")).to_contain_text("a\\u202eb")

    page.keyboard.press("2")
    expect(page.get_by_role("heading", level=1)).to_have_text("Jobs")
    page.get_by_role("link", name=MARKUP).click()
    expect(page.get_by_role("heading", level=1)).to_have_text(MARKUP)


def test_the_keyboard_reaches_a_node_and_keeps_its_place_through_updates(client, page):
    client.report_nodes([node(f"web-{number}") for number in range(30)])
    page.goto("/")
    expect(page.get_by_text("No jobs yet")).to_be_visible()
    page.keyboard.press("3")
    expect(page.get_by_text("1–25 of 30")).to_be_visible()  # noqa: RUF001
    page.keyboard.press("]")
    expect(page.locator("tbody tr")).to_have_count(5)

    page.keyboard.type("/web-2")
    expect(page.locator("tbody tr")).to_have_count(11)
    client.report_nodes([node("web-200")])
    expect(page.locator("tbody tr")).to_have_count(12)
    expect(page.get_by_role("searchbox")).to_be_focused()

    for key in ("Escape", "j", "j"):
        page.keyboard.press(key)
    client.report_nodes([node("a-web-2")])
    expect(page.locator("tbody tr")).to_have_count(13)
    expect(page.get_by_role("link", name="web-20", exact=True)).to_be_focused()

    for key in ("m", "End", "ArrowLeft", "Enter"):
        page.keyboard.press(key)
    expect(page.get_by_role("heading", level=1)).to_have_text("web-29")


def test_the_map_changes_colour_with_use_and_with_the_theme(client, page):
    def first_square():
        pixel = "canvas => [...canvas.getContext('2d').getImageData(10, 36, 1, 1).data.slice(0, 3)]"
        return sum(page.locator("canvas").evaluate(pixel))

    client.report_nodes([node("one")])
    page.goto("/ui/#/fleet")
    idle = first_square()
    client.submit(job("web", memory_mb=3900))
    expect(page.locator("tbody tr")).to_contain_text("98%")
    full = first_square()
    assert full < idle
    page.keyboard.press("t")
    assert first_square() > full
    page.reload()
    expect(page.locator("html")).to_have_attribute("data-theme", "dark")


def test_a_token_is_asked_for_once_and_stays_out_of_the_address(cluster, page):
    token = "0123456789abcdef0123"
    cluster.boot().report_nodes([node("web-1")])
    cluster.worker("api", SERAI_HTTP_READ_TOKEN=token, SERAI_HTTP_TOKEN="w" * 20)
    with closing(connect(cluster.api_port)) as http:
        assert [http.get(path).status_code for path in ("/dashboard/fleet", "/metrics")] == [403, 403]
    addresses = []
    page.on("request", lambda request: addresses.append(request.url))
    page.goto("/ui/#/fleet")
    for attempt, outcome in (("wrong", "the token is not known"), (f" {token} ", "web-1")):
        page.get_by_label("Token", exact=True).fill(attempt)
        page.keyboard.press("Enter")
        expect(page.get_by_text(outcome)).to_be_visible()
    page.reload()
    expect(page.get_by_role("link", name="web-1")).to_be_visible()
    assert not any(token in address for address in addresses)


def test_a_token_for_one_namespace_sees_its_jobs_and_why_they_wait_and_nothing_else(cluster, page):
    client = cluster.boot()
    client.report_nodes([node("db-1", meta={"disk": "hdd"})])
    client.in_namespace("finance").submit(job("payroll", wants={"meta.disk": "tape"})).wait(60)
    client.in_namespace("shop").submit(job("basket", wants={"meta.disk": "ssd"})).wait(60)
    client.in_namespace("shop").submit(job("search", memory_mb=90_000)).wait(60)
    acls = operations_of(client)
    acls.acl_bootstrap()
    acls.acl_apply_policy(AclPolicy(name="shop", rules='namespace "shop" { policy = "read" }'))
    made = acls.acl_create_token(AclToken(name="ana", policies=("shop",)))
    cluster.worker("api")
    connect(cluster.api_port).close()

    page.goto("/")
    page.get_by_label("Token", exact=True).fill(made.secret)
    page.keyboard.press("Enter")
    expect(page.locator("article", has_text="basket")).to_contain_text(re.compile(r"meta.disk} = ssd\s*0 of 1 node"))
    expect(page).to_have_title("(2) Attention · serai")
    for view, shown in {
        "waiting": "No node could ever take it",
        "jobs": "basket",
        "job?job=shop/basket": "They are shown to a token with read on node",
        "job?job=shop/search": "90,000 MB of free memory",
        "fleet": "this needs read on node",
        "pools": "this needs read on a node_pool",
        "queues": "this needs read on operator",
    }.items():
        page.goto(f"/ui/#/{view}")
        expect(page.locator("main")).to_contain_text(shown)
        assert re.findall("payroll|finance|db-1|hdd", page.locator("body").inner_text()) == []

    acls.acl_delete_token(made.token.accessor_id)
    expect(page.get_by_role("dialog")).to_contain_text("the token is not known")


def test_an_outage_is_shown_and_the_page_recovers_by_itself(cluster, client, page):
    redis, _, placement, *_ = cluster.processes
    client.report_nodes([node("web-1")])
    page.goto("/ui/#/fleet")
    expect(page.get_by_role("link", name="web-1")).to_be_visible()

    stop(placement)
    expect(page.get_by_role("alert")).to_contain_text(re.compile("No .*placement.* worker is running"))

    # A Redis that is frozen refuses no connection, so only the silence tells. Pausing updates must not hide it.
    page.keyboard.press("p")
    redis.send_signal(signal.SIGSTOP)
    try:
        expect(page.locator("#link")).to_have_text("Offline")
        page.keyboard.press("p")
        assert page.locator("#link").inner_text() == "Offline"
    finally:
        redis.send_signal(signal.SIGCONT)
    expect(page.locator("#link")).to_have_text("Live")

    stop(redis)
    expect(page.get_by_role("alert")).to_contain_text("Cannot reach Redis")
    expect(page.locator("#link")).to_have_text("Offline")
    expect(page.get_by_role("link", name="web-1")).to_be_visible()

    cluster.redis()
    client.close()
    client.report_nodes([node("web-2")])
    expect(page.get_by_role("link", name="web-2")).to_be_visible()
    expect(page.get_by_role("status")).to_have_text("Live")
