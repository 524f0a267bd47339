import pytest
from prometheus_client.parser import text_string_to_metric_families

from serai.model.node import Note
from serai.store.admin import config
from serai.store.redis import keys
from serai.store.redis.transaction import Transaction, commit
from serai_workers.api.monitoring.cluster_figures import MAX_PROBE_LABELS
from tests.support.small_cluster import job, node


@pytest.fixture
def scrape(http):
    def samples():
        families = text_string_to_metric_families(http.get("/metrics?only=cluster").raise_for_status().text)
        return {(each.name, *each.labels.values()): each.value for family in families for each in family.samples}

    return samples


@pytest.mark.parametrize(
    ("reason", "details"),
    [
        ("constraint", {"wants": {"meta.disk": "ssd"}}),
        ("no_nodes", {"head": 'datacenters = ["moon"]'}),
        ("driver", {"driver": "raw_exec"}),
        ("memory", {"memory_mb": 9000}),
        ("disk", {"group": "ephemeral_disk { size = 90000 }"}),
        ("network", {"group": 'network { mode = "cni/lab" }'}),
        ("volume", {"group": 'volume "data" {\n type = "host"\n source = "data"\n}'}),
        ("distinct", {"count": 2, "group": "constraint { distinct_hosts = true }"}),
        ("ports", {"count": 2, "group": 'network {\n port "http" { static = 80 }\n}'}),
    ],
)
def test_a_blocked_job_counts_once_under_its_reason(pipeline, scrape, reason, details):
    pipeline.client.report_nodes([node("one")])
    pipeline.run(job("web", **details))
    assert {key[1]: value for key, value in scrape().items() if key[0] == "serai_blocked_jobs" and value} == {reason: 1}


def test_no_label_of_the_cluster_s_figures_comes_from_a_job(pipeline, scrape):
    before = scrape().keys()
    pipeline.client.report_nodes([node("one")])
    pipeline.run(job("web", wants={"meta.disk": "ssd"}))
    assert scrape().keys() == before


def test_a_wake_up_shows_in_the_histogram(pipeline, scrape):
    pipeline.client.report_nodes([node("one")])
    pipeline.run(job("db", count=2, wants={"meta.disk": "ssd"}))
    assert (scrape()["serai_wake_latency_seconds_count",], scrape()["serai_unplaced_allocations",]) == (0, 2)
    pipeline.client.apply_node_meta("one", {"disk": "ssd"})
    pipeline.settle()

    found = scrape()
    assert found["serai_wake_latency_seconds_count",] == found["serai_wake_latency_seconds_bucket", "+Inf"] == 1
    assert (found["serai_jobs", "blocked"], found["serai_jobs", "running"]) == (0, 1)


def test_queues_parked_work_and_the_audit_are_counted(pipeline, store, scrape):
    pipeline.client.submit(job("web"))
    store.call("ZADD", keys.inbox("placement", "parked"), 1, "job:default/bad")
    config.count(transaction := Transaction(), "audit-placed")
    commit(store, transaction)

    found = scrape()
    assert found["serai_queue_depth", "validator"] == found["serai_submissions_waiting",] == 1
    assert found["serai_queue_parked", "placement"] == found["serai_audit_placed_total",] == 1
    assert found["serai_workers", "validator"] == 0


def test_probe_failures_keep_a_bounded_number_of_labels(pipeline, scrape):
    def failed(probe):
        return Note(probe=probe, message="no", failed=True)

    skipped = Note(probe="cni", message="skipped a file")
    pipeline.client.report_nodes(
        [node(f"n{n}", notes=[failed("consul"), failed(f"own-{n}"), skipped]) for n in range(50)]
    )
    pipeline.client.drain("n0")

    found = scrape()
    failures = {key[1]: value for key, value in found.items() if key[0] == "serai_probe_failures"}
    assert (failures["consul"], sum(failures.values()), len(failures)) == (50, 100, MAX_PROBE_LABELS + 1)
    assert (found["serai_nodes", "ready"], found["serai_nodes", "draining"]) == (49, 1)
