"""Dependencies and the cap on runs, with real Redis and two of each worker."""

import pytest

from tests.support.batches import ON_REQUEST, batch
from tests.support.cluster import Cluster
from tests.support.programs import wait_for
from tests.support.samples import node

PATIENCE_S = 240


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    cluster = Cluster(tmp_path_factory.mktemp("flow"))
    client = cluster.boot("validator", "placement")
    client.report_nodes([node(f"n{number}", memory_mb=100_000) for number in range(4)])
    yield client
    cluster.close()
    print(cluster.logs())


def finish_all(client, names, check):
    """Completes each allocation of these jobs as it appears. `check` sees those that are live, before any is ended."""
    left = set(names)

    def step():
        live = [each for each in client.allocations() if each.live and each.job_id in left]
        check(live, left)
        for allocation in live:
            client.report_allocation(allocation.id, "complete")
            left.remove(allocation.job_id)
        return not left

    wait_for("the end of every job", step, PATIENCE_S)


def test_the_cap_holds_and_the_last_job_starts_only_after_every_run(client):
    client.submit(batch("capped", ON_REQUEST, max_running=7))
    runs = client.dispatch_many("capped", [{}] * 100)
    client.submit(batch("report"), after=runs).wait(timeout=PATIENCE_S)

    def check(live, left):
        assert len(live) <= 7
        assert client.allocations("report") == []

    finish_all(client, [run.job_id for run in runs], check)
    wait_for("the report", lambda: client.allocations("report"), PATIENCE_S)
    assert client._cluster.fsck() == []


def test_a_chain_that_is_submitted_at_once_runs_in_order(client):
    names = [f"step-{number * 37 % 70}" for number in range(70)]
    texts = [batch(name, after=names[at - 1]) if at else batch(name) for at, name in enumerate(names)]
    client.submit_many(texts)

    def check(live, left):
        assert [each.job_id for each in live] in ([], [names[-len(left)]])

    finish_all(client, names, check)
