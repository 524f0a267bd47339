"""An allocation's page in a real browser, with a real runner, Docker and Consul."""

import re
import socket
import time

import pytest
from playwright.sync_api import expect

from serai.model.usage import UsagePoint
from serai_workers.api.dashboard.allocation.plots import plots_of
from serai_workers.runner.metering.history import History
from tests.integration.runner.containers import container_task
from tests.support.browser import check_view, sign_in
from tests.support.docker_engine import docker_engine
from tests.support.fleet import job, shell, web
from tests.support.hosts import Lab
from tests.support.programs import require_root, wait_for
from tests.support.small_cluster import node

MARKUP = "<img src=x onerror=alert(1)>"
# It prints each file that appears under that name, so that a test decides what is written and when.
RELAY = "echo first; echo warned >&2; while sleep 0.1; do [ -f local/say ] && cat local/say && rm local/say; done"
GREEDY = "sleep 2; echo growing >&2; exec awk 'BEGIN { text = \"x\"; while (1) text = text text }'"
CONSUL_SERVICE = """
network {
  port "admin" {}
}
service {
  name = "till"
  port = "admin"
  check {
    name     = "answers"
    type     = "tcp"
    interval = "1s"
    timeout  = "1s"
  }
}"""


@pytest.fixture(scope="module")
def fleet(site):
    require_root()
    with Lab() as lab, docker_engine(lab.host("docker")) as engine:
        site.cluster.consul()
        site.machine("n1", DOCKER_HOST=engine.address, SERAI_USAGE_INTERVAL_S="1")
        wait_for("its probes", lambda: {"driver.docker", "consul.version"} <= {*site.client.node("n1").attributes})
        yield site.fleet


def open_page(tab, allocation, query=""):
    tab.goto(f"/ui/#/allocation?allocation={allocation.id[:8]}{query}")
    expect(tab.locator("main h1")).to_have_text(allocation.name)


def part(tab, title):
    return tab.locator("section").filter(has=tab.get_by_role("heading", name=re.compile(f"^{title}"), level=2))


def cell(tab, title, label):
    return part(tab, title).locator(f'td[data-label="{label}"]')


def local(fleet, allocation, task="main"):
    return fleet.machines["n1"].folder(allocation) / task / "local"


def say(fleet, allocation, data):
    folder = local(fleet, allocation)
    (folder / "draft").write_bytes(data)
    (folder / "draft").rename(folder / "say")
    wait_for("the task to print it", lambda: not (folder / "say").exists())


def test_a_service_shows_its_tasks_checks_ports_and_use_against_what_it_asked_for(tab, site, fleet):
    setup = shell("setup", "echo migrated", extra='lifecycle { hook = "prestart" }')
    allocation = fleet.start(web(count=1, extra=setup))
    tab.goto("/ui/#/job?job=default/web")
    part(tab, "Allocations").get_by_role("link", name=allocation.id[:8]).click()
    expect(tab.locator("main h1")).to_have_text("web.main[0]")
    expect(cell(tab, "Tasks", "State")).to_have_text(["running", "dead"])
    expect(cell(tab, "Tasks", "Last exit code")).to_have_text(["", "0"])
    expect(cell(tab, "Tasks", "Peak memory").first).to_have_text(re.compile(r"[\d.]+ MiB of 64 MiB"))
    expect(cell(tab, "Checks", "Status")).to_have_text(["passing"])
    expect(cell(tab, "Ports", "Address")).to_have_text([f"127.0.0.1:{allocation.claim.ports[0].value}"])
    expect(cell(tab, "Events of server", "Event").first).to_have_text("Started")

    memory = tab.locator("figure", has_text="Memory")
    expect(memory.locator("polyline")).to_have_attribute("points", re.compile(r"(\S+ ){3}"))
    expect(memory.locator(".series.asked")).to_contain_text("64 MiB")
    # The line of use stands to that of the request as the runner's figures do.
    used = site.operations.usage_history(allocation.id)["server"][1].memory_bytes
    used_y = float(memory.locator("polyline").get_attribute("points").split()[1].partition(",")[2])
    asked_y = float(memory.locator("line.asked").get_attribute("y1"))
    assert (1000 - used_y) / (1000 - asked_y) == pytest.approx(used / (64 << 20), abs=0.002)
    memory.locator(".area").hover()
    expect(memory.locator(".readout")).to_contain_text("MiB at")
    check_view(tab)

    part(tab, "Tasks").get_by_role("link", name="setup").click()
    expect(part(tab, "Logs of setup").get_by_role("log")).to_have_text("migrated\n")
    expect(part(tab, "Logs of setup").get_by_role("status")).to_have_text("The task has ended.")


def test_a_long_history_shows_its_last_half_hour_until_all_of_it_is_asked_for(tab, site, fleet):
    task = shell("main", "sleep 600").replace("memory = 32", "memory = 32\n memory_max = 96")
    allocation, day = fleet.start(job("old", task)), History()
    for step in range(17_280):
        day.add(UsagePoint(time.time() - 86_400 + 5 * step, 10 + step % 700 // 25, (80 << 20) - 3000 * step))
    plots = plots_of(day.points(), site.operations.allocation_usage(allocation.id)[0])
    tab.route("**/dashboard/allocation/usage?*", lambda route: route.fulfill(json=plots))
    open_page(tab, allocation)
    memory = tab.locator("figure", has_text="Memory")
    expect(memory.get_by_role("img")).to_have_attribute("aria-label", re.compile("at most 32 MiB, and last 31 MiB"))
    tab.get_by_role("link", name="All that is kept").click()
    expect(memory.get_by_role("img")).to_have_attribute("aria-label", re.compile("at most 80 MiB, and last 31 MiB"))
    expect(memory.locator(".series.limit")).to_have_text("Limit 96 MiB")
    check_view(tab)


def test_the_log_follows_stays_text_and_stays_bounded(tab, fleet):
    allocation = fleet.start(job("talker", shell("main", RELAY)))
    open_page(tab, allocation)
    log, status = tab.get_by_role("log"), part(tab, "Logs").get_by_role("status")
    expect(log).to_have_text("first\n")
    expect(status).to_have_text("Following.")

    # A character, a colour and a line's end are each cut in two by a read.
    pieces = [MARKUP.encode() + b" caf\xc3", b"\xa9 \x1b[3", b"1mred\x1b[0m one\r", b"\n\xe2\x80\xaetwo\n"]
    for piece, shown in zip(pieces, ("caf", "café", "one", "two"), strict=True):
        say(fleet, allocation, piece)
        expect(log).to_contain_text(shown)
    assert log.text_content() == f"first\n{MARKUP} café red one\n\\u202etwo\n"
    expect(log.locator("*")).to_have_count(0)

    for count in (3000, 400_000):
        say(fleet, allocation, "".join(f"line {number}\n" for number in range(count + 1)).encode())
        expect(log).to_contain_text(f"line {count}")
        assert log.text_content().split("\n") == [*(f"line {n}" for n in range(count - 1999, count + 1)), ""]
    expect(status).to_have_text("Earlier lines are left out. Following.")
    assert log.evaluate("box => box.scrollTop > 0 && box.scrollHeight - box.scrollTop - box.clientHeight < 2")
    log.evaluate("box => box.scrollTop = 0")
    say(fleet, allocation, b"while reading above\n")
    expect(log).to_contain_text("while reading above")
    assert log.evaluate("box => box.scrollTop") < 100

    tab.get_by_role("link", name="stderr").click()
    expect(log).to_have_text("warned\n")


def test_files_are_listed_and_shown_as_text_and_secrets_are_not(tab, site, fleet):
    allocation = fleet.start(job("files", shell("main", "echo hidden > secrets/key; sleep 600")))
    folder = local(fleet, allocation)
    (folder / f"{MARKUP}.html").write_bytes(f"\ufeff{MARKUP}\r\nsecond\r\n".encode())
    (folder / "large").write_text("é" * 50_000 + "end")
    (folder / "program").write_bytes(b"\x7fELF\0\0")
    open_page(tab, allocation)
    files = part(tab, "Files")
    files.get_by_role("link", name="main/").click()
    files.get_by_role("link", name="local/").wait_for()
    expect(files.get_by_role("link", name="secrets/")).to_have_count(0)
    files.get_by_role("link", name="local/").click()
    files.get_by_role("link", name=MARKUP).click()
    expect(files.locator("pre")).to_contain_text("second")
    assert files.locator("pre").text_content() == f"{MARKUP}\nsecond\n"
    check_view(tab)

    open_page(tab, allocation, "&path=main/local/large")
    expect(files).to_contain_text("The first 64 KiB of 98 KiB.")
    assert site.paste(files.locator(".command").text_content()) == (0, "é" * 50_000 + "end")
    for path, said in (
        ("local/program", "6 B that are not text"),
        ("secrets/key", "secrets"),
        ("../../..", "leads out"),
    ):
        open_page(tab, allocation, f"&path=main/{path}")
        expect(files.locator("p:not(.working)")).to_contain_text(said)
        expect(files.locator("pre")).to_have_count(0)


def test_a_task_that_was_killed_for_memory_shows_its_exit_code_its_peak_and_why(tab, fleet):
    open_page(tab, fleet.complete(job("greedy", shell("main", GREEDY))))
    expect(cell(tab, "Tasks", "State")).to_contain_text("killed for memory")
    expect(cell(tab, "Tasks", "Last exit code")).to_have_text("137")
    expect(cell(tab, "Tasks", "Peak memory")).to_have_text("32 MiB of 32 MiB")
    expect(tab.locator("article.concern")).to_contain_text("memory")
    expect(tab.get_by_role("img", name=re.compile("^Memory .* at most 32 MiB"))).to_be_visible()
    expect(tab.get_by_role("log")).to_have_text("growing\n")
    check_view(tab)


def test_a_container_that_fails_to_start_shows_the_engine_s_reason(tab, fleet):
    task = container_task("true", 'network_mode = "none"').replace('"/bin/sh"', '"/bin/missing"')
    open_page(tab, fleet.complete(job("broken", task)))
    expect(cell(tab, "Tasks", "State")).to_have_text("failed")
    failure = part(tab, "Events").get_by_role("row", name="Driver Failure")
    expect(failure).to_contain_text(re.compile("/bin/missing.*no such file"))
    expect(tab.locator("article.concern")).to_contain_text("/bin/missing")
    expect(tab.locator("figure p")).to_have_text(["It has not run."] * 2)
    expect(tab.get_by_role("button", name="Restart")).to_have_count(0)
    check_view(tab)


def test_a_failing_consul_check_shows_with_consul_s_output(tab, fleet):
    allocation = fleet.start(job("till", CONSUL_SERVICE, shell("main", "sleep 600")))
    open_page(tab, allocation)
    expect(cell(tab, "Checks", "Status")).to_contain_text(["critical"])
    expect(cell(tab, "Checks", "Output")).to_contain_text(
        [f"{allocation.claim.ports[0].value}: connect: connection refused"]
    )
    expect(tab.locator("article.concern")).to_contain_text("answers")
    check_view(tab)
    with socket.create_server(("127.0.0.1", allocation.claim.ports[0].value)):
        expect(cell(tab, "Checks", "Status")).to_have_text(["no failure reported"])


def test_each_part_names_the_right_that_the_token_lacks(tab, site, fleet):
    allocation = fleet.start(job("guarded", shell("main", RELAY)))
    sign_in(tab, site.token('namespace "default" { capabilities = ["read-job"] }').secret)
    open_page(tab, allocation)
    expect(part(tab, "Logs")).to_contain_text('needs read-logs or read-fs in namespace "default"')
    expect(part(tab, "Files")).to_contain_text('needs read-fs in namespace "default"')
    expect(tab.locator(".actions")).to_contain_text("alloc-lifecycle")
    expect(tab.locator("figure polyline")).to_have_count(2)
    check_view(tab)

    elsewhere = site.token('namespace "other" { policy = "write" }').secret
    for route in ("", "/usage", "/log", "/files"):
        asked = {"params": {"allocation": allocation.id, "task": "main"}, "headers": {"X-Nomad-Token": elsewhere}}
        assert tab.request.get(f"/dashboard/allocation{route}", **asked).status == 403

    token = site.token('namespace "default" { capabilities = ["read-job", "read-logs"] }')
    sign_in(tab, token.secret)
    open_page(tab, allocation)
    expect(tab.get_by_role("log")).to_have_text("first\n")
    expect(part(tab, "Files")).to_contain_text("needs read-fs")
    site.operations.acl_delete_token(token.token.accessor_id)
    expect(tab.locator("task-log")).to_have_count(0)


def test_restart_and_stop_act_on_the_allocation_and_the_page_follows(tab, fleet):
    allocation = fleet.start(job("acted", shell("main", RELAY)))
    open_page(tab, allocation)
    dialog = tab.locator("#act")

    def act(label):
        tab.locator("main").get_by_role("button", name=label).click()
        expect(dialog).to_contain_text(f"serai alloc {label.lower()} -namespace=default {allocation.id}")
        dialog.get_by_role("button", name=label).click()
        dialog.get_by_role("button", name="Close").click()

    act("Restart")
    expect(cell(tab, "Tasks", "Restarts")).to_have_text("1")
    expect(tab.get_by_role("log")).to_have_text("first\nfirst\n")
    act("Stop")
    expect(part(tab, "Logs").get_by_role("status")).to_have_text("The task has ended.")
    replacement = fleet.until(allocation, "its replacement", lambda found: found.next_id).next_id
    tab.locator(".facts").get_by_role("link", name=replacement[:8]).click()
    expect(tab.locator(".facts")).to_contain_text(replacement)


def test_without_its_runner_the_page_shows_what_the_store_has(tab, site, fleet):
    site.client.report_nodes([node("far", {"driver.podman": "1"})])
    (allocation,) = fleet.submit(job("far", container_task("true", driver="podman"))).placements
    open_page(tab, allocation)
    expect(cell(tab, "Tasks", "State")).to_have_text("pending")
    for title in ("CPU and memory", "Logs", "Files"):
        expect(part(tab, title)).to_contain_text('Node "far" has no runner')
    tab.goto("/ui/#/allocation?allocation=nothing")
    expect(tab.locator("main h1")).to_have_text("Not found")
