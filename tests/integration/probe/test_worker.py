"""The probe as a process, on real Redis."""

import json
import shutil
import signal
import time

import pytest

from serai import SeraiError
from tests.support.cluster import stop
from tests.support.executables import is_gone, plugin, script
from tests.support.programs import cni_plugins, wait_for
from tests.support.stories import install_plugin, running, small_job, start_probe


def attributes(cluster):
    return cluster.client.node("local").attributes


def failures(cluster):
    return {note.probe: note.message for note in cluster.client.node("local").notes if note.failed}


def test_serai_probe_needs_no_redis_and_writes_nothing(cluster):
    code, output = cluster.run("probe", "-cni-path", cni_plugins())
    assert code == 0, output
    shown = {name.strip() for name, _, _ in (line.partition("=") for line in output.splitlines())}
    assert {"kernel.name", "cpu.totalcompute", "plugins.cni.version.bridge", "plugins.cni.spec.portmap"} <= shown
    assert json.loads(cluster.run("probe", "--json", "-node-class", "big")[1])["node_class"] == "big"
    assert not (cluster.folder / "data").exists()


def test_a_restart_keeps_the_id_and_changes_nothing_even_while_a_probe_hangs(cluster):
    cluster.redis()
    folder = cluster.folder
    script(folder / "probes/gpu", f"[ -e {folder}/hang ] && echo $$ > {folder}/pid && exec sleep 600; echo gpu=1")
    env = {"SERAI_PROBE_DIR": str(folder / "probes"), "SERAI_HEARTBEAT_TTL_S": "4"}
    first = start_probe(cluster, "gpu", **env)
    wait_for("the Consul probe", lambda: "consul" in failures(cluster))
    before = cluster.client.node("local")
    assert cluster.run("worker", "probe")[1].startswith(f"Error: Another probe (process {first.pid})")
    stop(first)
    assert first.returncode == 0
    assert cluster.client.node("local").status == "ready"

    (folder / "hang").touch()
    second = start_probe(cluster, **env)
    wait_for("a second report", lambda: (folder / "probe.log").read_text().count("node registered") == 2)
    (after,) = cluster.client.nodes()
    assert (after.id, after.attributes) == (before.id, before.attributes)
    stop(second)
    wait_for("end of the hanging probe", lambda: is_gone((folder / "pid").read_text()))


def test_an_idle_probe_sends_no_event(cluster):
    cluster.redis()
    cluster.consul()
    start_probe(cluster, "consul.version", SERAI_HEARTBEAT_TTL_S="2")
    before = list(cluster.client.events(follow=False))
    time.sleep(3)
    assert list(cluster.client.events(follow=False)) == before


def test_a_directory_that_cannot_be_scanned_keeps_its_plugins_and_leaves_other_probes_alone(cluster):
    cluster.redis()
    first, second, probes = (cluster.folder / name for name in ("first", "second", "probes"))
    install_plugin("loopback", first)
    start_probe(
        cluster, "plugins.cni.version.loopback", SERAI_CNI_PATH=f"{first}:{second}", SERAI_PROBE_DIR=str(probes)
    )
    second.touch()
    assert str(second) in wait_for("the failure", lambda: failures(cluster).get("cni"))
    (first / "loopback").unlink()
    script(probes / "rack", "echo rack=7")
    wait_for("another probe's change", lambda: "rack" in attributes(cluster))
    assert "plugins.cni.version.loopback" in attributes(cluster)
    assert f"{second}: Not a directory" in cluster.run("node", "status", "-self")[1]

    second.unlink()
    wait_for("the removal", lambda: "plugins.cni.version.loopback" not in attributes(cluster))


def test_an_agent_that_stays_away_loses_its_attributes_with_the_reason_shown(cluster):
    cluster.redis()
    consul = cluster.consul()
    start_probe(cluster, "consul.version")
    stop(consul)
    wait_for("the loss", lambda: not any("consul" in key for key in attributes(cluster)))
    assert "Cannot reach Consul at http://127.0.0.1" in cluster.run("node", "status", "-self")[1]


@pytest.mark.parametrize("wiped", [False, True])
def test_the_probe_outlives_redis_and_reports_what_changed_meanwhile(cluster, wiped):
    redis = cluster.redis()
    probe = start_probe(cluster)
    stop(redis)
    plugin(cluster.folder / "cni/late")
    wait_for("the warning", lambda: "waiting for Redis" in (cluster.folder / "probe.log").read_text())
    if wiped:
        for files in cluster.folder.glob("appendonly*"):
            shutil.rmtree(files) if files.is_dir() else files.unlink()
    cluster.redis()
    wait_for("the change", lambda: "plugins.cni.version.late" in attributes(cluster), ignore=SeraiError)
    assert probe.poll() is None


def test_a_silent_node_goes_down_and_takes_work_again_when_it_is_back(cluster):
    client = cluster.boot()
    probe = start_probe(cluster, SERAI_HEARTBEAT_TTL_S="3")
    probe.send_signal(signal.SIGSTOP)
    try:
        wait_for("down", lambda: client.node("local").status == "down")
        assert client.submit(small_job("web")).wait(60).blocked_eval
    finally:
        probe.send_signal(signal.SIGCONT)
    wait_for("the allocation", lambda: running(client, "web"))
