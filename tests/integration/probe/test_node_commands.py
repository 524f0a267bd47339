"""The commands that follow something as it happens."""

import json

import serai
from tests.support.programs import wait_for
from tests.support.stories import running, small_job


def node(name, **attributes):
    attributes |= {"driver.docker": "1", "kernel.name": "linux"}
    return serai.Node(name=name, cpu_mhz=4000, memory_mb=4096, disk_mb=10_000, attributes=attributes)


def test_a_drain_is_followed_until_the_node_is_empty(cluster):
    client = cluster.boot()
    client.report_nodes([node("old")])
    client.submit(small_job("web")).wait(60)
    (moved,) = running(client, "web")
    client.report_nodes([node("new")])

    code, output = cluster.run("node", "drain", "-enable", "-deadline", "10m", "old")
    assert code == 0, output
    assert f'Alloc "{moved.id}" draining' in output and "Drain complete" in output
    wait_for("the replacement", lambda: [each.node for each in running(client, "web")] == ["new"])
    assert not client.node("old").eligible


def test_a_drain_without_workers_says_so_in_place_of_waiting_for_ever(cluster):
    cluster.redis()
    cluster.client.report_nodes([node("old")])
    code, output = cluster.run("node", "drain", "-enable", "old")
    assert code == 1 and "The drain is set, but no" in output


def test_events_are_followed_with_no_gap_after_the_past_ones(cluster):
    cluster.redis()
    cluster.client.report_nodes([node("one", rack="1")])
    cluster.start("serai", "events", "-f", "-json", log="events")
    log = cluster.folder / "events.log"
    wait_for("the past event", log.read_text)
    cluster.client.report_nodes([node("one", rack="2")])
    wait_for("the new event", lambda: log.read_text().count("\n") == 2)
    registered, change = map(json.loads, log.read_text().splitlines())
    assert registered["type"] == "node-registered"
    assert [change[name] for name in ("type", "node", "key", "old", "new")] == [
        "attribute-change",
        "one",
        "rack",
        "1",
        "2",
    ]
