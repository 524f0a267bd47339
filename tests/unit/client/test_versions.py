"""Sources, tags, scaling events, starting and evaluating."""

import json

import pytest

import serai
from serai.client import operations_of
from serai.model.job_history import MAX_SOURCE_BYTES, SCALING_EVENTS_KEPT
from serai.store.redis import keys
from serai.submissions.tags import MAX_TAGS
from tests.support.samples import job, node

pytestmark = pytest.mark.usefixtures("either_transport")

WITH_VARIABLES = '# ours\nvariable "a" {}\nvariable "b" {}\n' + job(top="meta {\na = var.a\nb = var.b[0]\n}")
NEVER_AGAIN = "reschedule {\nattempts = 0\nunlimited = false\n}"


@pytest.fixture
def client(pipeline, either_transport):
    pipeline.client.report_nodes([node()])
    return pipeline.client


@pytest.fixture
def done(pipeline):
    def wait(handle):
        pipeline.settle()
        return handle.wait(0)

    return wait


def history_keys(store):
    return [
        key
        for key in (keys.VERSION_TAGS, keys.SCALING_EVENTS, keys.job_sources("default/web"))
        if store.call("EXISTS", key)
    ]


def test_a_file_is_kept_with_its_variables_and_only_the_environment_that_it_uses(client, done, tmp_path, monkeypatch):
    monkeypatch.setenv("NOMAD_VAR_a", "from the environment")
    monkeypatch.setenv("NOMAD_VAR_another_jobs_password", "hunter2")
    (file := tmp_path / "web.hcl").write_bytes(b"\xef\xbb\xbf" + WITH_VARIABLES.replace("\n", "\r\n").encode())
    done(client.submit(file, variables={"b": ["x"]}))
    source = client.source("web")
    assert (source.text, source.format) == (WITH_VARIABLES, "hcl2")
    assert source.variable_flags == {"a": "from the environment", "b": '["x"]'}


def test_json_text_is_kept_and_a_job_object_has_no_source(client, done):
    text = json.dumps(serai.parse_job(job()).to_api())
    done(client.submit_many([text])[0])
    assert (client.source("web").text, client.source("web").format) == (text, "json")
    done(client.submit(serai.parse_job(job(count=2))))
    with pytest.raises(serai.NotFoundError, match=r"version 1 .* without its file"):
        client.source("web")
    assert client.source("web", 0).text == text
    with pytest.raises(serai.NotFoundError, match="no version 7; it has 0, 1"):
        client.source("web", 7)


def test_a_version_made_from_another_has_that_ones_source(client, done):
    first, second = job(image="a:1"), job(image="a:2")
    for change in (
        lambda: client.submit(first),
        lambda: client.submit(second),
        lambda: client.scale("web", 2),
        lambda: client.stop("web"),
        lambda: client.start("web"),
        lambda: client.revert("web", 0),
    ):
        done(change())
    assert [client.source("web", number).text for number in range(6)] == [first, *[second] * 4, first]


def test_a_changed_comment_replaces_the_source_and_makes_no_version(client, done):
    for text in (job(), "# why\n" + job(), serai.parse_job(job())):
        done(client.submit(text))
    assert (len(client.versions("web")), client.source("web").text) == (1, "# why\n" + job())


def test_a_source_over_the_limit_is_dropped_with_a_warning(client, done):
    evaluation = done(client.submit("#" + "x" * MAX_SOURCE_BYTES + "\n" + job()))
    assert "not kept for `job inspect -hcl`: with its variables it is larger than 1 MiB" in str(evaluation.warnings[-1])
    with pytest.raises(serai.NotFoundError):
        client.source("web")


def test_a_source_that_an_earlier_release_left_behind_is_not_another_jobs(client, done, store):
    done(client.submit(job()))
    left = store.call("HGET", keys.job_sources("default/web"), "0")
    done(client.stop("web"))
    client.collect_garbage()
    store.call("HSET", keys.job_sources("default/web"), "0", left)
    done(client.submit(serai.parse_job(job(count=2))))
    with pytest.raises(serai.NotFoundError):
        client.source("web")


def test_a_tagged_version_and_its_source_outlast_collection_until_it_is_untagged(client, done, pipeline):
    done(client.submit(job(image="a:0")))
    client.tag("web", "golden", description="Known to work")
    for number in range(1, 14):
        done(client.submit(job(image=f"a:{number}")))
    client.collect_garbage()
    assert [each.version for each in client.versions("web")] == [0, *range(4, 14)]
    assert pipeline.store.call("HLEN", keys.job_sources("default/web")) == 11
    done(client.revert("web", "golden"))
    assert client.source("web").text == job(image="a:0")
    done(client.stop("web"))
    assert client.collect_garbage().jobs == 0
    assert [(tag.name, tag.version, tag.description) for tag in client.tags("web")] == [("golden", 0, "Known to work")]
    client.untag("web", "golden")
    assert client.collect_garbage().jobs == 1
    assert (history_keys(pipeline.store), client.fsck()) == ([], [])


def test_a_purge_forgets_sources_tags_and_scaling_events(client, done, store):
    done(client.submit(job()))
    done(client.scale("web", 2))
    client.tag("web", "golden")
    assert len(history_keys(store)) == 3
    done(client.stop("web", purge=True))
    assert history_keys(store) == []
    with pytest.raises(serai.NotFoundError):
        client.tag("web", "again")
    assert client.collect_garbage().jobs == 1


def test_a_version_has_one_tag_and_a_tag_one_version(client, done):
    for count in (1, 2):
        done(client.submit(job(count=count)))
    client.tag("web", "old", version=0)
    client.tag("web", "older", version=0)
    with pytest.raises(serai.SeraiError, match='Version 0 of job "web" has the tag "older" already'):
        client.tag("web", "older")
    for act in (client.untag, client.revert):
        with pytest.raises(serai.NotFoundError, match='no tag "old"; it has older'):
            act("web", "old")


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"name": ""}, "1 to 128"),
        ({"name": "a" * 129}, "1 to 128"),
        ({"name": "a/b"}, "slash"),
        ({"name": "a\nb"}, "printable"),
        ({"name": "12"}, "cannot be a number"),
        ({"name": "a", "description": "d" * 1025}, "1,024"),
        ({"name": "a", "description": "\ud800"}, "Unicode"),
        ({"name": "a", "version": 5}, "no version 5"),
    ],
)
def test_a_bad_tag_is_refused_with_its_cause(client, done, given, cause):
    done(client.submit(job()))
    with pytest.raises(serai.SeraiError, match=cause):
        client.tag("web", **given)
    assert client.tags("web") == []


def test_a_job_has_a_limited_number_of_tags(client, done, monkeypatch):
    assert MAX_TAGS > 1
    monkeypatch.setattr("serai.submissions.tags.MAX_TAGS", 1)
    done(client.submit(job()))
    client.tag("web", "one")
    done(client.scale("web", 2))
    with pytest.raises(serai.SeraiError, match="unset a tag first"):
        client.tag("web", "two")


def test_fsck_mends_what_an_earlier_releases_keeper_leaves_behind(client, done, store):
    done(client.submit(job()))
    client.tag("web", "gone")
    done(client.submit(job(priority=60)))
    client.tag("web", "kept")
    store.call("HDEL", keys.versions("default/web"), "0")
    store.call("HSET", keys.SCALING_EVENTS, "default/other", "{}")
    assert [(each.repaired, each.message) for each in client.fsck(repair=True)] == [
        (True, f"1 records in {keys.SCALING_EVENTS} belong to nothing."),
        (True, "1 job sources belong to no version."),
        (True, "1 tags of default/web name a version that is not stored."),
    ]
    assert (client.fsck(), [tag.name for tag in client.tags("web")]) == ([], ["kept"])
    client.untag("web", "kept")


def test_a_snapshot_holds_sources_and_tags(client, done, tmp_path):
    done(client.submit(job()))
    client.tag("web", "golden")
    client.save_snapshot(tmp_path / "snap")
    done(client.stop("web", purge=True))
    client.restore_snapshot(tmp_path / "snap", force=True)
    assert (client.source("web").text, client.tags("web")[0].name) == (job(), "golden")


def test_only_a_stopped_job_can_be_started(client, done, pipeline):
    done(client.submit(job(count=2)))
    with pytest.raises(serai.JobError, match="has not been stopped"):
        done(client.start("web"))
    done(client.stop("web"))
    assert done(client.start("web")).placed == len(pipeline.live("web")) == 2


def test_an_evaluation_changes_nothing_unless_it_forces_a_reschedule(client, done, pipeline):
    done(client.submit(job(count=2, group=NEVER_AGAIN, top="update {\nmax_parallel = 0\n}")))
    failed, running = client.allocations("web")
    client.report_allocation(failed.id, "failed")
    assert (done(client.evaluate("web")).placed, len(client.versions("web"))) == (0, 1)
    (new,) = done(client.evaluate("web", force_reschedule=True)).placements
    assert ({each.id for each in pipeline.live("web")}, new.previous_id) == ({running.id, new.id}, failed.id)
    assert done(client.evaluate("web", force_reschedule=True)).placed == 0


def test_an_evaluation_does_not_run_finished_work_again_or_take_a_parent(client, done):
    done(client.submit(job(kind="batch")))
    client.report_allocation(client.allocations("web")[0].id, "complete")
    assert done(client.evaluate("web", force_reschedule=True)).placed == 0
    done(client.submit(job("parent", kind="batch", top="parameterized {}")))
    with pytest.raises(serai.JobError, match="only launches other jobs"):
        done(client.evaluate("parent"))


def test_the_latest_scaling_events_are_kept(client, done):
    done(client.submit(job(count=0, memory_mb=10)))
    for count in range(1, SCALING_EVENTS_KEPT + 3):
        last = client.scale("web", count)
    done(last)
    events = operations_of(client).scaling_events("default/web")
    assert [(each.previous_count, each.count) for each in events] == [(n - 1, n) for n in range(22, 2, -1)]
    assert events[0].eval_id == last.eval_id


def test_a_failed_deployment_reverts_to_a_version_that_was_marked_stable(client, done, pipeline):
    update = "update {\nauto_revert = true\ncanary = 1\n}"
    done(client.submit(job(image="a:0", top=update)))
    done(client.submit(job(image="a:1", top=update)))
    done(client.submit(job(image="a:2", top=update)))
    operations_of(client).set_stability("default/web", 1, True)
    operations_of(client).set_stability("default/web", 0, False)
    assert client.job("web").state.stable_versions == (1,)
    client.fail_deployment(client.deployments("web")[-1].id)
    pipeline.settle()
    assert client.source("web").text == job(image="a:1", top=update)


def test_a_job_that_is_started_by_sending_back_its_json_keeps_its_source(client, done):
    done(client.submit(text := job(group='service {\nname = "shop"\nprovider = "nomad"\n}')))
    done(client.stop("web"))
    done(client.submit(client.job("web").stored.job.to_api()))
    assert (client.job("web").stored.version, client.source("web").text) == (2, text)
