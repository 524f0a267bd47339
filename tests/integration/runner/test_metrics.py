"""Real tasks of every kind of driver, measured against the kernel's figures, and scraped by a real Prometheus."""

import json
import re
import subprocess
import tempfile
from contextlib import closing
from functools import partial
from pathlib import Path

import httpx
import psutil
import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

from serai.client import operations_of
from serai.host.docker import Endpoint
from serai.model.problem import SeraiError
from serai_workers.runner.metering import readings
from tests.integration.runner.containers import container_task
from tests.support import docker_engine, podman
from tests.support.api import connect
from tests.support.fleet import job, shell
from tests.support.hosts import Lab
from tests.support.programs import ROOT, free_ports, require, require_root, require_unpacked, wait_for

EXAMPLES = ROOT / "examples/monitoring"
# A child that has ended does the work, and then the shell holds 6 MB in silence.
WORK = """(i=0; while [ $i -lt 60000 ]; do i=$((i+1)); done); held=$(head -c 6000000 /dev/zero | tr '\\0' a)
echo ready; sleep 600; true"""
GROWS = "awk 'BEGIN { text = \"x\"; while (1) text = text text }'"
# Docker can miss a kill for memory that ends the container at once, so the shell outlives its child.
GREEDY = f"{GROWS}; sleep 3; exit 137"
DRIVERS = ["raw_exec", "exec", "exec2", "docker", "podman"]
LIMIT = 32 << 20


def task_of(driver, script):
    if image := {"docker": docker_engine.IMAGE, "podman": podman.IMAGE}.get(driver):
        return container_task(script, 'network_mode = "none"', driver=driver, image=image)
    return shell("main", script, driver=driver)


@pytest.fixture(scope="module")
def engines():
    require_root()
    with (
        tempfile.TemporaryDirectory() as folder,
        Lab() as lab,
        closing(podman.Podman(lab, Path(folder))) as one,
        docker_engine.docker_engine(lab.host("docker")) as other,
    ):
        yield {"CONTAINER_HOST": one.address, "DOCKER_HOST": other.address}


@pytest.fixture(scope="module")
def fleet(engines, shared_fleet):
    require("bwrap")
    shared_fleet.cluster.worker("api")
    shared_fleet.add("one", SERAI_USAGE_INTERVAL_S="1", **engines)
    wanted = {f"driver.{name}" for name in DRIVERS}
    wait_for("the drivers", lambda: wanted <= {*shared_fleet.client.node("one").attributes})
    return shared_fleet


@pytest.fixture(scope="module")
def scrape(fleet):
    with closing(connect(fleet.cluster.api_port)) as http:

        def figures(**params):
            found = text_string_to_metric_families(http.get("/metrics", params=params).raise_for_status().text)
            return {each.name: each.value for family in found for each in family.samples}

        yield figures


@pytest.fixture(scope="module")
def idle(fleet):
    """By driver, an allocation that has done its work."""
    placed = {driver: fleet.submit(job(driver, task_of(driver, WORK))).placements[0] for driver in DRIVERS}
    for driver, each in placed.items():
        fleet.running(driver)
        wait_for(f"the work of {driver}", lambda each=each: "ready" in fleet.output(each), 120)
    return placed


def kernel_figures(allocation):
    """The processor time that its processes show, and the peak and the anonymous memory of their cgroup."""
    everyone = psutil.process_iter(["environ"])
    own = [each for each in everyone if (each.info["environ"] or {}).get("NOMAD_ALLOC_ID") == allocation.id]
    lines = (line.split(":", 2) for line in Path(f"/proc/{own[-1].pid}/cgroup").read_text().splitlines())
    paths = {names: path for _, names, path in lines}
    version_1 = "memory" in paths
    folder = Path(f"/sys/fs/cgroup/memory{paths['memory']}" if version_1 else f"/sys/fs/cgroup{paths['']}")
    peak = int((folder / ("memory.max_usage_in_bytes" if version_1 else "memory.peak")).read_text())
    anonymous = int(re.search(r"^(?:rss|anon) (\d+)", (folder / "memory.stat").read_text(), re.MULTILINE)[1])
    return sum(sum(each.cpu_times()[:4]) for each in own), peak, anonymous


def eventually(check):
    wait_for(check.__name__, lambda: check() or True, ignore=(AssertionError, KeyError))


@pytest.mark.parametrize("driver", DRIVERS)
def test_a_task_s_metrics_are_the_kernel_s_figures(fleet, idle, scrape, driver):
    def agreement():
        found = scrape(job=driver)
        assert found["serai_task_cpu_used_mhz"] == 0
        cpu_s, peak, anonymous = kernel_figures(idle[driver])
        assert cpu_s > 0.03 and found["serai_task_cpu_seconds_total"] == pytest.approx(cpu_s, abs=0.1, rel=0.1)
        assert found["serai_task_memory_peak_bytes"] == peak
        assert 6_000_000 < anonymous <= found["serai_task_memory_used_bytes"] <= peak
        assert found["serai_task_memory_requested_bytes"] == found["serai_task_memory_limit_bytes"] == LIMIT

    eventually(agreement)
    points = operations_of(fleet.client).usage_history(idle[driver].id)["main"]
    assert max(each.cpu_mhz for each in points) > 0 and points[-1].memory_bytes > 6_000_000


@pytest.mark.parametrize(("driver", "variable"), [("docker", "DOCKER_HOST"), ("podman", "CONTAINER_HOST")])
def test_an_engine_s_statistics_will_do_where_the_cgroups_are_out_of_sight(engines, idle, driver, variable):
    with closing(Endpoint(driver, engines[variable]).connect().api) as api:
        (container,) = api.containers(filters={"label": f"serai.allocation={idle[driver].id}"})
        found = readings.of_engine(api.stats(container["Id"], stream=False, one_shot=True))
    cpu_s, peak, anonymous = kernel_figures(idle[driver])
    assert found.cpu_s == pytest.approx(cpu_s, abs=0.1, rel=0.1)
    assert anonymous <= found.memory_bytes <= found.peak_memory_bytes <= peak


def test_the_node_s_metrics_are_the_kernel_s_figures(idle, scrape):
    def busy_s():
        user, nice, system, _, _, *rest = map(int, Path("/proc/stat").read_text().split()[1:9])
        return (user + nice + system + sum(rest)) / 100

    before = busy_s()
    wait_for("a new sample", lambda: scrape(only="nodes").get("serai_node_cpu_seconds_total", 0) >= before)
    found = scrape(only="nodes")
    assert found["serai_node_cpu_seconds_total"] <= busy_s()
    assert found["serai_node_memory_capacity_bytes"] == int(Path("/proc/meminfo").read_text().split()[1]) << 10
    assert 0 < found["serai_node_memory_used_bytes"] < found["serai_node_memory_capacity_bytes"]
    assert found["serai_node_memory_allocated_bytes"] == len(DRIVERS) * LIMIT


def test_status_shows_what_was_asked_for_beside_the_use_of_a_running_task(fleet, idle, scrape):
    wait_for("a sample", lambda: scrape(job="exec"))
    row = r"main +20 MHz +\d+ MHz +\d+ MHz \(\d+%\) +32 MiB +[\d.]+ MiB +[\d.]+ MiB \(\d+%\)"
    for command in (("job", "status", "exec"), ("alloc", "status", idle["exec"].id)):
        code, printed = fleet.cluster.run(*command)
        assert code == 0 and re.search(row, printed), printed


@pytest.mark.parametrize("driver", ["raw_exec", "exec", "docker"])
def test_a_task_that_was_killed_for_memory_keeps_its_peak_and_has_a_series_that_says_when(fleet, scrape, driver):
    state = fleet.complete(job(f"greedy-{driver}", task_of(driver, GREEDY))).state.tasks["main"]
    assert (state.oom_kills, state.peak_memory_bytes) == (1, pytest.approx(LIMIT, rel=0.02))
    code, printed = fleet.cluster.run("job", "status", f"greedy-{driver}")
    assert code == 0 and re.search(r"32 MiB +- +3[12] MiB \((9\d|10\d)%\) +1$", printed, re.MULTILINE), printed

    def only_the_kill():
        found = scrape(job=f"greedy-{driver}")
        assert state.started_at < found["serai_task_oom_killed_timestamp_seconds"] <= state.finished_at
        assert "serai_task_memory_used_bytes" not in found

    eventually(only_the_kill)


def test_a_task_too_short_to_be_sampled_has_peaks(fleet):
    state = fleet.complete(job("short", shell("main", "true"), kind="batch")).state.tasks["main"]
    assert state.peak_memory_bytes > 0 and state.peak_cpu_mhz is not None


def test_the_alert_rules_pass_their_own_tests_and_each_has_one():
    for words in (("check", "config", "prometheus.yml"), ("test", "rules", "alerts.test.yml")):
        subprocess.run([require_unpacked("promtool"), *words], cwd=EXAMPLES, check=True)
    tests = yaml.safe_load((EXAMPLES / "alerts.test.yml").read_text())["tests"]
    fired = {case["alertname"] for test in tests for case in test.get("alert_rule_test", ()) if case["exp_alerts"]}
    assert fired == {rule["alert"] for rule in alert_rules()}


def alert_rules():
    return [
        rule for group in yaml.safe_load((EXAMPLES / "alerts.yml").read_text())["groups"] for rule in group["rules"]
    ]


def test_prometheus_finds_every_metric_that_the_rules_and_the_dashboard_name(fleet, idle):
    fleet.submit(job("crashing", shell("main", GROWS), attempts=1000, delay="1s"))
    fleet.submit(job("blocked", shell("main", "true", memory=10**7)))
    cluster, (port,) = fleet.cluster, free_ports(1)
    config = (EXAMPLES / "prometheus.yml").read_text().replace("15s", "1s").replace(":4646", f":{cluster.api_port}")
    (cluster.folder / "prometheus.yml").write_text(config.replace("alerts.yml", str(EXAMPLES / "alerts.yml")))
    flags = ("--config.file=prometheus.yml", f"--web.listen-address=127.0.0.1:{port}", "--storage.tsdb.path=tsdb")
    server = cluster.start(str(require_unpacked("prometheus")), *flags, log="prometheus")

    def has_result(query):
        asked = {"query": re.sub(r"\$\w+", ".*", query)}
        reply = httpx.get(f"http://127.0.0.1:{port}/api/v1/query", params=asked, trust_env=False)
        return reply.raise_for_status().json()["data"]["result"]

    board = json.loads((EXAMPLES / "grafana-dashboard.json").read_text())
    plotted = [target["expr"] for panel in board["panels"] for target in panel.get("targets", ())]
    choices = re.findall(
        r"label_values\((.*), (\w+)\)", "\n".join(each["query"] for each in board["templating"]["list"])
    )
    named = {name for rule in alert_rules() for name in re.findall(r"\bserai_\w+", rule["expr"])}
    assert len(plotted) > 20 and len(choices) == 3 and len(named) > 15
    labelled = [f"count by ({label}) ({series}) unless on ({label}) vector(1)" for series, label in choices]
    firing = 'ALERTS{alertname="SeraiTaskKilledForMemory", alertstate="firing", job_id="crashing"}'
    for query in (*named, *plotted, *labelled, firing):
        wait_for(f"result of {query}", lambda query=query: has_result(query), ignore=httpx.HTTPError)
    server.terminate()
    fleet.client.stop("crashing")

    text = httpx.get(f"http://127.0.0.1:{cluster.api_port}/metrics", trust_env=False).text
    subprocess.run([require_unpacked("promtool"), "check", "metrics"], input=text, text=True, check=True)


def test_a_stopped_task_s_series_vanish_and_its_peak_stays(fleet, idle, scrape):
    wait_for("its series", lambda: scrape(job="docker"))
    peak = kernel_figures(idle["docker"])[1]
    fleet.client.stop("docker")
    assert fleet.finished(idle["docker"]).state.tasks["main"].peak_memory_bytes >= peak
    wait_for("no series", lambda: not scrape(job="docker"))
    assert operations_of(fleet.client).usage_history(idle["docker"].id)["main"]


def test_a_new_runner_measures_the_tasks_that_it_takes_over(fleet, idle):
    machine = fleet.machines["one"]
    machine.kill_runner()
    machine.start_runner()
    for driver in ("exec", "podman"):
        history = partial(operations_of(fleet.client).usage_history, idle[driver].id)
        assert wait_for("a point", history, ignore=SeraiError)["main"][-1].memory_bytes > 6_000_000
