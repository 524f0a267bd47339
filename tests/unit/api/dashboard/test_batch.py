import pytest

from serai.cluster.cached import CachedOperations
from serai.model.job import Job
from serai.model.job_entry import JobEntry, JobHeader
from serai.model.outcome import TaskResult
from serai.model.stored_job import JobState, StoredJob
from serai_workers.api.dashboard import slow_cache
from serai_workers.api.dashboard.batch import endings
from serai_workers.api.dashboard.batch.failures import Failure, by_cause
from serai_workers.api.dashboard.batch.graph import MAX_LAYERS, graph
from serai_workers.api.dashboard.batch.progress import Work, progress
from tests.support.batch_jobs import add_node, batch, end, keep_later, parameterized, report_end

HEADER = JobHeader.of(StoredJob(job=Job(id="x", namespace="default")))


@pytest.fixture(autouse=True)
def no_cooldown(monkeypatch):
    monkeypatch.setattr(slow_cache, "COOLDOWN_FACTOR", 0)


def causes(found):
    return [(each["count"], each["last_line"]) for each in found["failures"]["causes"]]


def entry(name, *after, parent=""):
    header = HEADER._replace(id=name, after=after, parent=parent and f"default/{parent}")
    return JobEntry(f"default/{name}", header, JobState(), None)


def layers(job, entries):
    def name(box):
        return box["job"].partition("/")[2] if box["kind"] == "job" else box["kind"]

    return [[(name(box), box["from"]) for box in layer] for layer in graph(f"default/{job}", entries)["layers"]]


def test_copies_are_counted_once_each_and_their_failures_grouped(pipeline, view):
    add_node(pipeline)
    pipeline.run(batch(count=6))
    ends = [(0, b""), (1, b"x\nno such file: /in/1.csv\n"), (1, b"no such file: /in/b.csv"), (1, b"out of disk")]
    for allocation, (code, stderr) in zip(pipeline.live("work"), ends, strict=False):
        report_end(pipeline.store, allocation, code, stderr=stderr)
    pipeline.settle()
    found = view("batch", job="default/work")
    assert found["progress"]["counts"] == [["complete", 1], ["failed", 3], ["running", 2]]
    assert [count for count, _ in causes(found)] == [2, 1]
    assert (causes(found)[1][1], found["actions"]) == ("out of disk", [])
    end(pipeline, "work")
    found = view("batch", job="default/work")
    assert (found["progress"]["percent"], found["actions"][0]["label"]) == ("100%", "Retry")


def test_runs_count_while_they_are_queued_and_after_they_are_collected(pipeline, monkeypatch, view):
    add_node(pipeline)
    pipeline.run(parameterized(rules=""))
    good, bad = pipeline.client.dispatch_many("resize", [{}, {}])
    end(pipeline, good.job_id)
    end(pipeline, bad.job_id, 2, stderr=b"broken")
    keep_later(pipeline, monkeypatch, 5 * 3600, *(f"collect:default/{each.job_id}" for each in (good, bad)))
    assert [each.stored.job.id for each in pipeline.client.jobs()] == ["resize"]
    pipeline.client.dispatch_many("resize", [{}] * 3)
    found = view("batch", job="default/resize")
    assert found["progress"]["counts"] == [["complete", 1], ["failed", 1], ["waiting", 3]]
    assert (causes(found), found["actions"]) == ([(1, "broken")], [])


def test_a_request_reads_only_so_many_failures_and_none_twice(pipeline, monkeypatch, view):
    add_node(pipeline)
    pipeline.run(parameterized(rules=""))
    for run in pipeline.client.dispatch_many("resize", [{}] * 3):
        end(pipeline, run.job_id, 1, stderr=b"broken")
    read, outcomes = [], CachedOperations.outcomes
    monkeypatch.setattr(endings, "MAX_READ_AT_ONCE", 2)
    monkeypatch.setattr(CachedOperations, "outcomes", lambda self, jobs: read.extend(jobs) or outcomes(self, jobs))
    assert view("batch", job="default/resize")["failures"]["unread"] == 1
    add_node(pipeline, "n2")
    found = view("batch", job="default/resize")
    assert (causes(found), found["failures"]["unread"], len(read)) == ([(3, "broken")], 0, 3)


def test_without_the_right_to_read_logs_a_failure_has_no_output(pipeline, http):
    add_node(pipeline)
    pipeline.run(batch())
    end(pipeline, "work", 1, stderr=b"private")
    cache, cluster = endings.EndingsCache(), http.app.state.backend.cluster
    job, failed = cluster.job("default/work").stored.job, cluster.job_allocations("default/work")
    lines = [cache.of(job, allowed).of_copies(cluster, job, failed)[0].last_line for allowed in (True, False)]
    assert lines == ["private", ""]


def test_the_rate_is_that_of_the_last_five_minutes_until_all_have_ended():
    work = [Work("complete", 1000 + second) for second in (*range(100), *range(700, 1000, 2))]
    going = progress(work, 60, 1000, now=2000)
    assert (going["rate"]["text"], going["remaining"]["text"], going["percent"]) == ("30/min", "2m0s", "81%")
    ended = progress(work, 0, 1000, now=10**6)
    assert (ended["rate"]["text"], ended["remaining"], sum(map(sum, ended["bars"]))) == ("15/min", None, 250)


@pytest.mark.parametrize(
    ("one", "other", "alike"),
    [
        ("KeyError: 'a'", "KeyError: 'b'", True),
        ("cannot open cat.jpg", "cannot open dog.jpg", True),
        ("timed out after 30s", "timed out after 31s", True),
        ("json.JSONDecodeError: bad", "yaml.ScannerError: bad", False),
        ("can't connect, won't retry", "can't parse, won't retry", False),
    ],
)
def test_failures_are_alike_if_only_names_and_numbers_differ(one, other, alike):
    task = TaskResult(group="g", task="t", index=0, node="n", allocation_id="a", ok=False, exit_code=1)
    assert len(by_cause(Failure("j", "exited", task, line) for line in (one, other))["causes"]) == 2 - alike


def test_the_graph_has_what_leads_to_the_job_and_what_follows_and_no_other():
    entries = [entry("a"), entry("b", "a"), entry("c", "a", "b"), entry("aside", "a"), entry("alone")]
    assert layers("b", entries) == [[("a", [])], [("b", [0]), ("line", [0])], [("c", [0, 1])]]
    assert graph("default/alone", entries) is None


def test_ten_thousand_runs_share_a_box_and_a_crowded_layer_is_cut_short():
    runs = [entry(f"map/dispatch-{number}", "fetch", parent="map") for number in range(10_000)]
    reports = [entry(f"report-{number}", "reduce") for number in range(50)]
    entries = [entry("fetch"), entry("map"), *runs, entry("reduce", *(each.job.id for each in runs)), *reports]
    found = layers("map", entries)
    assert found[:3] == [[("fetch", [])], [("runs", [0])], [("reduce", [0])]]
    assert [name for name, _ in found[3]] == ["report-0", "report-1", "report-2", "report-3", "more"]


def test_a_long_chain_a_cycle_and_a_job_that_is_gone_are_all_drawn():
    chain = [entry(f"step-{number}", f"step-{number - 1}") for number in range(1, 100)]
    found = graph("default/step-50", chain)
    assert (len(found["layers"]), found["hidden"]) == (MAX_LAYERS, 100 - MAX_LAYERS)
    assert graph("default/step-1", chain)["layers"][0][0]["counts"] == [("gone", 1)]
    assert layers("a", [entry("a", "b"), entry("b", "a")]) == [[("a", [])], [("b", [0])]]
