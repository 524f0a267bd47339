"""The Procfile and the compose file, as far as they can be run without a container engine."""

import json
import re

import psutil

from serai_workers.cli.processes.dev import WORKERS
from tests.support.cluster import stop
from tests.support.programs import ROOT, wait_for
from tests.support.stories import running, small_job

DOCKER = '{"driver.docker": "1"}'


def compose(cluster, *flags, **env):
    (cluster.folder / "empty.env").touch()
    arguments = ("-f", ROOT / "docker-compose.yml", "--env-file", "empty.env", *flags, "config", "--format", "json")
    code, output = cluster.run(*arguments, program="docker-compose", env=env)
    assert code == 0, output
    return json.loads(output)["services"]


def mounts(service):
    return {volume["target"]: volume["source"] for volume in service["volumes"]}


def worker_counts(cluster):
    return {queue.name: len(queue.workers) for queue in cluster.client.queues()}


def test_the_procfile_has_a_line_for_each_worker():
    assert sorted((ROOT / "Procfile").read_text().splitlines()) == [f"{name}: serai worker {name}" for name in WORKERS]


def test_honcho_scales_the_workers_and_stops_them_cleanly(cluster):
    cluster.redis()
    arguments = ("-f", ROOT / "Procfile", "start", "-c", "placement=3,validator=2")
    honcho = cluster.start("honcho", *arguments, env={"SERAI_ATTRIBUTES": DOCKER})
    wait_for("every worker", lambda: worker_counts(cluster) == {"placement": 3, "validator": 2, "keeper": 1}, 120)
    cluster.client.submit(small_job("web")).wait(60)
    wait_for("the allocation", lambda: cluster.client.allocations("web"))

    children = psutil.Process(honcho.pid).children(recursive=True)
    stop(honcho)
    wait_for("every worker's end", lambda: not any(worker_counts(cluster).values()))
    assert psutil.wait_procs(children, timeout=60)[1] == []


def test_compose_keeps_redis_durable_and_on_loopback(cluster):
    redis = compose(cluster)["redis"]
    assert [port["host_ip"] for port in redis["ports"]] == ["127.0.0.1"]
    assert "--appendfsync always" in " ".join(redis["command"])
    assert redis["healthcheck"]["test"] and redis["volumes"][0]["type"] == "volume"


def test_compose_has_workers_that_scale_and_a_probe_that_sees_the_host(cluster):
    services = compose(cluster)
    assert set(WORKERS) - {"runner", "api"} <= services.keys()
    for name in ("validator", "placement", "keeper"):
        assert not services[name].keys() & {"ports", "container_name", "network_mode"}
    assert services["probe"]["network_mode"] == "host"
    wanted = {"/host/proc": "/proc", "/opt/cni": "/opt/cni", "/var/lib/serai": "probe"}
    assert mounts(services["probe"]).items() >= wanted.items()
    assert "consul" in compose(cluster, "--profile", "consul").keys() - services.keys()


def test_compose_gives_redis_and_every_worker_time_to_stop(cluster):
    services = compose(cluster, "--profile", "*")
    assert {services[name]["stop_grace_period"] for name in services.keys() - {"consul"}} == {"30s"}


def test_compose_has_a_runner_on_the_probes_node_whose_folders_the_engine_can_mount(cluster):
    runner = compose(cluster, "--profile", "runner")["runner"]
    assert mounts(runner)["/var/lib/serai"] == "probe"
    assert mounts(runner)["/var/lib/serai/allocations"] == "/var/lib/serai/allocations"


def test_the_file_for_bridge_networks_shares_the_same_folders_with_the_engine(cluster):
    usual = compose(cluster, "--profile", "*")
    bridged = compose(cluster, "-f", ROOT / "examples/compose-bridge.yml", "--profile", "*")
    for name in ("agent", "runner"):
        folders = re.search(r"for name in ([\w ]+);", bridged[name]["entrypoint"][2])[1].split()
        replaced = mounts(usual[name]).items() - mounts(bridged[name]).items()
        assert replaced == {(f"/var/lib/serai/{folder}",) * 2 for folder in folders}
        assert not usual[name].get("privileged") and bridged[name]["command"] == usual[name]["command"]


def test_compose_has_the_api_in_a_profile_that_takes_a_token(cluster):
    assert "api" not in compose(cluster)
    api = compose(cluster, "--profile", "api", SERAI_HTTP_TOKEN="0123456789abcdef")["api"]
    assert api["environment"]["SERAI_HTTP_TOKEN"] == "0123456789abcdef"
    assert [port["host_ip"] for port in api["ports"]] == ["127.0.0.1"]


def test_the_commands_of_compose_make_a_cluster_with_and_without_a_password(cluster):
    for password in ("", "sesame"):
        services = compose(cluster, SERAI_REDIS_PASSWORD=password, SERAI_REDIS_PORT=str(cluster.redis_port))
        server = services["redis"]
        started = [cluster.redis(*server["command"][1:])]
        check = server["healthcheck"]["test"][1].replace("redis-cli", f"redis-cli -p {cluster.redis_port}")
        assert cluster.run("-c", check, program="sh", env=server["environment"])[0] == 0
        for name in ("validator", "placement", "keeper", "probe"):
            url = services[name]["environment"]["SERAI_REDIS_URL"]
            url = re.sub("@redis:6379", f"@127.0.0.1:{cluster.redis_port}", url)
            env = {"SERAI_REDIS_URL": url, "SERAI_ATTRIBUTES": DOCKER}
            started.append(cluster.start("serai", *services[name]["command"], env=env))
        with type(cluster.client)(url) as client:
            wait_for("the workers", lambda client=client: all(queue.workers for queue in client.queues()), 120)
            job = f"web-{len(password)}"
            client.submit(small_job(job)).wait(60)
            wait_for("the allocation", lambda client=client, job=job: running(client, job))
        for process in reversed(started):
            stop(process)


def test_compose_has_a_server_whose_redis_has_no_network_and_an_agent_that_needs_neither(cluster):
    services = compose(cluster, "--profile", "server", "--profile", "agent", "--profile", "runner")
    assert not compose(cluster).keys() & {"server", "server-redis", "agent"}
    server, store, agent = services["server"], services["server-redis"], services["agent"]
    assert (store["network_mode"], list(server["depends_on"])) == ("none", ["server-redis"])
    assert "--appendfsync always" in " ".join(store["command"])
    assert mounts(store) == {"/data": mounts(server)["/run/redis"]}
    assert server["environment"]["SERAI_REDIS_URL"] == "unix:///run/redis/socket"
    assert store["command"][store["command"].index("--unixsocket") + 1] == "/data/socket"
    assert not agent.get("depends_on") and "SERAI_REDIS_URL" not in agent["environment"]
    assert "keys" not in mounts(agent).values()
    assert mounts(agent) | {"/var/lib/serai-keys": "keys"} == mounts(services["probe"]) | mounts(services["runner"])
