"""The series of nodes and tasks: their figures, who sees which, and how a scrape is narrowed."""

import pytest
from fastapi.testclient import TestClient
from prometheus_client.parser import text_string_to_metric_families

from serai.client import operations_of
from serai.model.acl import AclPolicy, AclToken
from serai.model.allocation import AllocationState, TaskState
from serai.model.record import new_id
from serai.model.usage import AllocationSample, MachineSample, NodeSample, TaskSample
from serai.store.access import policies, tokens
from serai.store.admin import dump
from serai.store.nodes import usage_samples
from serai.store.redis import keys
from serai_workers.api.app import create_app
from serai_workers.api.backend import Backend
from serai_workers.api.monitoring.metrics import families
from serai_workers.api.settings import ApiSettings
from tests.support.small_cluster import job, node

MACHINE = MachineSample(cpu_s=1234.5, cpu_share=0.25, memory_bytes=1 << 30, total_memory_bytes=4 << 30)
TASK = TaskSample(100, 64, 128, 2, None, 7.5, 250, 40 << 20, 900, 50 << 20)
ALL = 'namespace "*" { policy = "read" }\nnode { policy = "read" }\noperator { policy = "read" }'


def report(pipeline, allocation, task=TASK, name="server"):
    own = AllocationSample(allocation.namespace, allocation.job_id, allocation.group, {name: task})
    sample = NodeSample(interval_s=100, machine=MACHINE, allocations={allocation.id: own})
    usage_samples.put(pipeline.store, allocation.node_id, sample)


@pytest.fixture
def placed(pipeline):
    """`web` on the node `one`, and `payroll`, of the namespace `finance`, on `two` in the pool `vault`."""
    pipeline.client.apply_pools('node_pool "vault" {}')
    pipeline.client.report_nodes([node("one"), node("two", node_pool="vault")])
    (web,) = pipeline.run(job("web", memory_mb=64)).placements
    finance = pipeline.client.in_namespace("finance")
    finance.submit(job("payroll", head='node_pool = "vault"'))
    pipeline.settle()
    (payroll,) = finance.allocations("payroll")
    report(pipeline, web)
    report(pipeline, payroll)
    return web, payroll


@pytest.fixture
def backend(pipeline, tmp_path):
    return Backend(ApiSettings(http_token=None, http_read_token=None, acl=True, data_dir=tmp_path), pipeline.client)


@pytest.fixture
def get(pipeline, backend):
    with TestClient(create_app(backend), base_url="http://127.0.0.1") as http:

        def metrics(rules=ALL, encoding="gzip", **params):
            secret, name = new_id(), new_id()
            policies.put(pipeline.store, AclPolicy(name=name, rules=rules))
            made = AclToken(accessor_id=new_id(), policies=(name,), secret_digest=tokens.digest(secret))
            tokens.create(pipeline.store, made)
            return http.get("/metrics", params=params, headers={"X-Nomad-Token": secret, "Accept-Encoding": encoding})

        yield metrics


def series(reply, prefix=""):
    found = text_string_to_metric_families(reply.raise_for_status().text)
    return [each for family in found for each in family.samples if each.name.startswith(prefix)]


def subjects(reply):
    """The jobs and the nodes that have series, and whether the cluster has."""
    jobs = {each.labels["job_id"] for each in series(reply, "serai_task_")}
    return jobs, {each.labels["node"] for each in series(reply, "serai_node_")}, bool(series(reply, "serai_queue_"))


def test_a_task_s_use_stands_beside_what_it_asked_for(placed, get):
    found = series(get(job="web"))
    labels = {"namespace": "default", "job_id": "web", "task_group": "app", "task": "server", "node": "one"}
    assert [each.labels for each in found] == [labels | {"alloc_id": placed[0].id}] * 8
    assert {each.name.removeprefix("serai_task_"): each.value for each in found} == {
        "cpu_requested_mhz": 100,
        "cpu_used_mhz": 250,
        "cpu_seconds_total": 7.5,
        "memory_requested_bytes": 64 << 20,
        "memory_limit_bytes": 128 << 20,
        "memory_used_bytes": 40 << 20,
        "memory_peak_bytes": 50 << 20,
        "restarts_total": 2,
    }


def test_a_node_s_use_stands_beside_what_is_allocated(placed, get):
    found = series(get(only="nodes", pool="default", encoding="identity"))
    assert {each.name.removeprefix("serai_node_"): each.value for each in found} == {
        "cpu_capacity_mhz": 4000,
        "cpu_allocatable_mhz": 4000,
        "cpu_allocated_mhz": 100,
        "cpu_used_mhz": 1000,
        "cpu_seconds_total": 1234.5,
        "memory_capacity_bytes": 4 << 30,
        "memory_allocatable_bytes": 4000 << 20,
        "memory_allocated_bytes": 64 << 20,
        "memory_used_bytes": 1 << 30,
    }


@pytest.mark.parametrize(
    ("rules", "seen"),
    [
        (ALL, ({"web", "payroll"}, {"one", "two"}, True)),
        ('namespace "default" { policy = "read" }', ({"web"}, set(), False)),
        ('node { policy = "read" }', (set(), {"one", "two"}, False)),
        ('operator { policy = "read" }', (set(), set(), True)),
        ('operator { policy = "read" }\nnamespace "*" { capabilities = ["list-jobs"] }', (set(), set(), True)),
    ],
)
def test_a_token_gets_only_the_series_that_it_may_read(placed, get, rules, seen):
    assert subjects(get(rules)) == seen


@pytest.mark.parametrize(
    ("params", "right"),
    [
        ({"namespace": "finance"}, 'read-job in namespace "finance"'),
        ({"only": "nodes"}, "read on node"),
        ({"pool": "vault"}, "read on node"),
        ({"only": "cluster"}, "read on operator"),
    ],
)
def test_a_scrape_that_names_what_it_may_not_read_is_refused(placed, get, params, right):
    reply = get('namespace "default" { policy = "read" }', **params)
    assert (reply.status_code, right in reply.text) == (403, True)


def test_a_scrape_can_be_narrowed(placed, get):
    assert subjects(get(namespace="finance")) == subjects(get(job="payroll")) == ({"payroll"}, set(), False)
    assert subjects(get(pool="vault")) == ({"payroll"}, {"two"}, False)
    assert subjects(get(only="tasks")) == ({"web", "payroll"}, set(), False)
    assert subjects(get(only="cluster")) == (set(), set(), True)
    assert subjects(get(job="we")) == (set(), set(), False)


def test_the_shards_add_up_to_the_whole_and_share_no_series(pipeline, placed, get):
    pipeline.client.report_nodes([node(f"n{number}") for number in range(60)])

    def names(**params):
        return [(each.name, sorted(each.labels.items())) for each in series(get(**params))]

    shards = [names(shard=f"{number}/3") for number in (1, 2, 3)]
    assert all(shards) and sorted(each for shard in shards for each in shard) == sorted(names())


@pytest.mark.parametrize("shard", ["0/2", "3/2", "2", "1/0", "a/b", "1/2/3"])
def test_a_shard_that_makes_no_sense_is_refused(get, shard):
    reply = get(shard=shard)
    assert (reply.status_code, "like 2/8" in reply.text) == (400, True)


def test_any_name_comes_back_as_it_was(pipeline, placed, get):
    name = 'a"b\\c\nserai_forged{} 1 %s é'
    report(pipeline, placed[0], name=name)
    assert {each.labels["task"] for each in series(get(job="web"))} == {name}


def test_the_objects_hold_the_same_series_as_the_text(placed, get, backend):
    def usage(samples):
        return [(each.name, each.labels, each.value) for each in samples if "node" in each.labels]

    assert usage(each for family in families(backend) for each in family.samples) == usage(series(get()))


def test_a_sample_changes_nothing_that_lasts_and_is_gone_once_it_is_stale(pipeline, placed, get):
    store, key = pipeline.store, keys.usage_sample(placed[0].node_id)
    before = dump.take(store)
    report(pipeline, placed[0], TASK._replace(cpu_mhz=1))
    assert dump.take(store) == before and keys.INDEX in before and keys.EVENTS in before
    assert 200 < store.call("TTL", key) <= 300
    store.call("EXPIRE", key, 0)
    assert series(get(job="web")) == []
    assert {each.labels["node"] for each in series(get(), "serai_node_memory_used")} == {"two"}


def test_a_job_s_usage_has_one_entry_for_each_size_with_the_highest_figures_of_its_copies(pipeline):
    client, operations = pipeline.client, operations_of(pipeline.client)
    client.report_nodes([node("one")])
    ended, running = pipeline.run(job("sum", count=2, memory_mb=64, head='type = "batch"')).placements
    last = TaskState(state="dead", peak_memory_bytes=64 << 20, peak_cpu_mhz=30, oom_kills=1)
    operations.report_allocation(ended.id, AllocationState(status="complete", tasks={"server": last}))
    operations.report_allocation(
        running.id, AllocationState(status="running", tasks={"server": TaskState(state="running")})
    )
    report(pipeline, running)
    (usage,) = operations.job_usage("default/sum")
    assert (usage.copies, usage.requested_memory_mb, usage.oom_kills) == (2, 64, 1)
    assert (usage.cpu_mhz, usage.peak_cpu_mhz) == (250, 900)
    assert (usage.memory_bytes, usage.peak_memory_bytes) == (40 << 20, 64 << 20)

    operations.report_allocation(running.id, AllocationState(status="complete", tasks={"server": last}))
    assert operations.allocation_usage(running.id)[0].memory_bytes is None
    pipeline.run(job("sum", count=2, memory_mb=256, head='type = "batch"'))
    sizes = [(each.requested_memory_mb, each.peak_memory_bytes) for each in operations.job_usage("default/sum")]
    assert sizes == [(256, None), (64, 64 << 20)]


def test_reserved_cores_count_as_the_cpu_that_was_asked_for(pipeline):
    pipeline.client.report_nodes([node("one", cores=(0, 1, 2, 3))])
    pinned = 'task "pinned" {\n driver = "docker"\n config { image = "x" }\n resources { cores = 2 }\n}'
    pipeline.run(job("web", group=pinned))
    found = operations_of(pipeline.client).job_usage("default/web")
    assert {each.task: each.requested_cpu_mhz for each in found} == {"pinned": 2000, "server": 100}
