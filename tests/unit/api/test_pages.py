"""The long lists: a page reads only what it shows, and is current."""

import pytest

from serai.store.lists import listing
from serai.store.redis import keys
from tests.support.samples import job, node
from tests.support.traffic import measured
from tests.support.volumes import WithVolumes, user

LISTS = ["allocations", "evaluations", "deployments", "jobs"]


def add(pipeline, numbers):
    pipeline.client.report_nodes([node(memory_mb=1_000_000)])
    pipeline.client.submit_many(job(f"j{number:03}") for number in numbers)
    pipeline.settle()


def walk(http, kind, **params):
    found, token = [], ""
    while True:
        reply = http.get(f"/v1/{kind}", params={"per_page": 4, "next_token": token, **params}).raise_for_status()
        found += [each["ID"] for each in reply.json()]
        if not (token := reply.headers.get("X-Nomad-NextToken")):
            return found


def stored(pipeline, kind):
    found = getattr(pipeline.client, kind)()
    if kind == "jobs":
        return [each.stored.job.id for each in found]
    return [each.id for each in sorted(found, key=lambda each: (round(each.created_at, 6), each.id))]


def test_a_page_reads_no_more_of_a_longer_list(pipeline, http):
    def reads(numbers):
        add(pipeline, numbers[1:])
        for kind in LISTS:
            http.get(f"/v1/{kind}?per_page=3")
        add(pipeline, numbers[:1])
        with pipeline._settling, measured() as traffic:  # Keeps the server's workers from running meanwhile.
            assert [len(http.get(f"/v1/{kind}?per_page=3").json()) for kind in LISTS] == [3] * len(LISTS)
        return traffic.values

    few = reads(range(10))
    assert reads(range(10, 70)) < few + 50


@pytest.mark.parametrize("few", [2, 500], ids=["sorted anew", "inserted"])
def test_the_pages_hold_every_record_once_as_records_come_and_go(pipeline, http, monkeypatch, few):
    monkeypatch.setattr(listing, "_FEW", few)
    for numbers in (range(5, 11), range(5)):
        add(pipeline, numbers)
        for kind in LISTS:
            wanted = stored(pipeline, kind)
            assert walk(http, kind) == wanted
            assert walk(http, kind, reverse=True, namespace="*") == wanted[::-1]
            prefix = wanted[0][:1]
            assert walk(http, kind, prefix=prefix) == sorted(name for name in wanted if name.startswith(prefix))
        pipeline.store.call("HDEL", keys.EVALUATIONS, stored(pipeline, "evaluations")[0])


def test_a_record_that_no_event_names_is_listed(pipeline, http):
    add(pipeline, range(2))
    first, _ = walk(http, "evaluations")
    text = pipeline.store.call("HGET", keys.EVALUATIONS, first)
    pipeline.store.call("HSET", keys.EVALUATIONS, "unlogged", text.replace(first, "unlogged"))
    assert "unlogged" in walk(http, "evaluations")


def test_a_parents_counts_follow_its_children_without_reading_those_that_wait(pipeline, http):
    def children():
        pipeline.settle()
        with pipeline._settling, measured() as traffic:
            (parent,) = http.get("/v1/jobs?per_page=1").json()
        return parent["JobSummary"]["Children"], traffic.values

    client = pipeline.client
    client.report_nodes([node(memory_mb=300)])
    pipeline.run(job(kind="batch", top="parameterized {}"))
    for _ in range(40):
        client.dispatch("web")
    assert children()[0] == {"Pending": 39, "Running": 1, "Dead": 0}
    assert children()[1] < 40
    client.report_allocation(client.allocations()[0].id, "complete")
    client.stop(next(each for each in client.jobs() if each.state.blocked_eval).stored.job.id, purge=True)
    client.dispatch("web")
    assert children()[0] == {"Pending": 38, "Running": 1, "Dead": 1}


def test_volumes_and_their_claims_are_paged_as_they_come_and_go(pipeline, http, monkeypatch, tmp_path):
    fleet, made = WithVolumes(pipeline, monkeypatch, tmp_path), []
    for name in ("db", "b", "c", "d", "e"):
        made.append(fleet.create("a", name=name).id)
        assert walk(http, "volumes", type="host") == sorted(made)
    fleet.operations.delete_volume("default", made.pop(), False)
    made.append(fleet.create("b", name="f").id)
    assert walk(http, "volumes", type="host", reverse=True) == sorted(made, reverse=True)
    assert walk(http, "volumes", type="host", prefix=made[0][:8]) == made[:1]
    assert walk(http, "volumes/claims") == []
    fleet.submit(user("web", "", "sticky = true"))
    (claim,) = fleet.operations.volume_claims("default")
    assert walk(http, "volumes/claims") == [claim.id]
