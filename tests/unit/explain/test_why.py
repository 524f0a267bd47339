import pytest

from serai.explain.remedies import remedies
from serai.explain.why import why
from serai.model.job import Device, Port, Volume
from serai.model.node import Drain, Note
from serai.model.stored_job import StoredJob
from serai.scheduling.plan import JobView
from tests.support.placing import group, job, node, rule, task, tenant, world

GRPC = rule("${attr.consul.grpc}", ">", "0", implied_by='sidecar_service in service "api"')
NO_GRPC = {"consul.grpc": "-1", "consul.version": "1.20.0"}
HTTP = Port(label="http", static=80)


def ask(wanted, nodes, tenants=()):
    return why(JobView(StoredJob(job=wanted)), *world(nodes, tenants))


def explain(wanted, nodes, tenants=()):
    (only,) = ask(wanted, nodes, tenants).groups
    return only


def fixes(explained):
    return [str(fix) for fix in explained.fixes]


def details(explained):
    return [detail for blocker in explained.blockers for detail in blocker.details]


def test_every_blocker_is_counted_by_itself_with_its_values_and_origin():
    nodes = [node("a", NO_GRPC), node("b", memory_mb=10), node("c", {"consul.grpc": "8502"}, eligible=False)]
    explained = explain(job(group(1, GRPC)), nodes)
    assert {each.kind: (each.passing, each.nodes) for each in explained.blockers} == {
        "availability": (2, 3),
        "constraint": (1, 3),
        "memory": (2, 3),
    }
    constraint = explained.blockers[1]
    assert constraint.implied_by == 'sidecar_service in service "api"'
    assert [(seen.value, seen.nodes) for seen in constraint.seen] == [("-1", 1), (None, 1)]
    assert [(near.node, len(near.needs)) for near in explained.nearest] == [("c", 1), ("a", 1), ("b", 2)]


def test_an_implied_constraint_is_mended_on_the_node_and_never_removed():
    assert fixes(explain(job(group(1, GRPC)), [node("web-3", NO_GRPC)])) == [
        "web-3 needs only consul.grpc > 0 (is -1): set ports.grpc in its Consul config"
    ]


def test_a_probes_note_says_why_an_attribute_is_missing():
    notes = (Note(probe="consul", about="consul.", message="Consul answered 403"), Note(probe="x", message="Other"))
    assert details(explain(job(group(1, GRPC)), [node("a", notes=notes)])) == ["on a: Consul answered 403"]


def test_a_lack_of_memory_names_the_largest_gap_and_the_ways_out():
    tenants = [tenant("db-1", memory_mb=3000), tenant("db-2", memory_mb=2200)]
    explained = explain(job(group(memory_mb=2048)), [node("db-1"), node("db-2")], tenants)
    assert details(explained) == ["largest free memory is 1,800 MB on db-2; the group asks for 2,048"]
    assert not explained.never_fits
    lower, add, stop, preempt = explained.fixes
    assert str(add) == "Add 1 node like db-2"
    assert str(lower) == 'In the job, lower memory of task "t" from 2,048 to 1,800 MB'
    assert (stop.nodes, '"other"' in str(stop)) == (("db-2",), True)
    assert (preempt.evicts, "-preempt-service-scheduler=true" in str(preempt)) == (1, True)


def test_preemption_is_not_offered_when_it_would_place_nothing():
    explained = explain(job(group()), [node("a")], [tenant("a", memory_mb=4000, priority=50)])
    assert explained.fixes
    assert not any("preempt" in fix for fix in fixes(explained))


def test_a_change_that_breaks_another_constraint_is_not_offered():
    wanted = job(group(1, rule("${meta.tier}", "=", "a"), rule("${meta.tier}", "=", "b")))
    explained = explain(wanted, [node("n", meta={"tier": "a"})])
    assert fixes(explained) == ["In the job, remove the constraint ${meta.tier} = b"]


def test_the_holder_of_a_port_is_named():
    holder = tenant("a", port=80, job_id="proxy")
    explained = explain(job(group(ports=[HTTP])), [node("a")], [holder])
    assert details(explained) == [f"on a it is held by proxy.g[0], allocation {holder.id[:8]}"]


def test_a_port_held_by_the_jobs_own_copies_needs_as_many_new_nodes_as_copies():
    explained = explain(job(group(4, ports=[HTTP])), [node("a")])
    assert fixes(explained) == ['In the job, make port "http" dynamic by removing its `static`', "Add 3 nodes like a"]


def test_a_fix_touches_the_fewest_nodes_that_place_every_copy():
    nodes = [node(f"n{number}") for number in range(20)]
    fix = explain(job(group(9, rule("${meta.disk}", "=", "ssd"), memory_mb=2000)), nodes).fixes[0]
    assert (len(fix.nodes), fix.places, fix.unplaced) == (5, 9, 0)


@pytest.mark.parametrize(
    ("wanted", "meant"),
    [
        (job(group(1, rule("${attr.kernal.name}", "=", "linux"))), "${attr.kernel.name}"),
        (job(group(1, rule("${meta.kernel.name}", "=", "linux"))), "${attr.kernel.name}"),
        (job(group(1, rule("attr.kernel.name", "=", "linux"))), "${attr.kernel.name}"),
        (job(group(1, rule("${node.name}", "=", "a"))), "${node.unique.name}"),
        (job(group(1, rule("${attr.kernel.name}", "=", "Linux"))), "linux"),
        (job(group(), datacenters=["dc-1"]), "dc1"),
        (job(group(), node_pool="defualt"), "default"),
    ],
)
def test_a_misspelling_is_the_first_fix(wanted, meant):
    explained = explain(wanted, [node("a", {"kernel.name": "linux"})])
    assert f'did you mean "{meant}"?' in details(explained)[0]
    assert fixes(explained)[0].startswith(f'In the job, write "{meant}" for')


def test_names_that_differ_by_a_number_or_a_whole_word_are_no_misspelling():
    wanted = job(group(1, rule("${attr.plugins.cni.version.bridge}", "is_set")), datacenters=["dc2"])
    assert details(explain(wanted, [node("a", {"plugins.cni.version.portmap": "1"})])) == []


@pytest.mark.parametrize(
    ("wanted", "reason"),
    [
        (group(memory_mb=9000), "the group asks for 9,000 MB of memory, and the largest node, b, has 8,000"),
        (group(cpu_mhz=8000, memory_mb=8000), "no node has enough CPU, memory and disk all at once"),
        (group(cores=2), "the group asks for 2 cores, and no node has more than 0"),
        (group(tasks=[task(devices=[Device(name="gpu")])]), 'asks for device "gpu", which no node has'),
    ],
)
def test_a_group_that_no_empty_node_would_hold_is_told_so(wanted, reason):
    assert explain(job(wanted), [node("a", cpu_mhz=8000), node("b", memory_mb=8000)]).never_fits.endswith(reason)


@pytest.mark.parametrize(
    ("fields", "advice"),
    [
        ({"eligible": False}, "serai node eligibility -enable a"),
        ({"eligible": False, "drain": Drain(started_at=1)}, "serai node drain -disable a"),
        ({"status": "down"}, "start its probe"),
        ({"taints": ("gpu",), "meta": {"gpu": "yes"}}, "add the constraint ${meta.gpu} = yes"),
    ],
)
def test_a_node_that_is_held_back_is_the_first_fix(fields, advice):
    assert advice in fixes(explain(job(group()), [node("a", **fields)]))[0]


def test_a_missing_volume_and_host_network_are_one_fix_of_two_steps():
    wanted = group(ports=[Port(label="p", host_network="lan")], volumes=[Volume(name="v", type="host", source="data")])
    network, volume = explain(job(wanted), [node("a")]).fixes[0].steps
    assert "SERAI_HOST_NETWORKS" in network
    assert "SERAI_HOST_VOLUMES" in volume


def test_a_driver_that_the_runner_lacks_is_named_as_such():
    wanted = group()
    wanted.tasks[0].driver = "qemu"
    explained = explain(job(wanted), [node("a", {"driver.raw_exec": "1"})])
    assert details(explained) == [
        "serai's runner has only the drivers containerd-driver, docker, exec, exec2, java, podman and raw_exec"
    ]


def test_a_new_node_gets_a_core_to_spare_for_the_tasks_that_reserve_none():
    wanted = group(tasks=[task("pinned", cores=2), task("other")])
    assert fixes(explain(job(wanted), [node("a")])) == ["Add 1 node like a, but with 3 cores"]


def test_a_suggested_command_quotes_what_the_job_wrote():
    explained = explain(job(group(1, rule("${meta.x}", "=", "a b;c"))), [node("my node")])
    assert "-node-id 'my node' 'x=a b;c'`" in fixes(explained)[0]


def test_a_system_job_is_told_about_its_full_nodes_only():
    nodes = [node("full"), node("fine"), node("cordoned", eligible=False)]
    explained = explain(job(group(), type="sysbatch"), nodes, [tenant("full", memory_mb=4000)])
    assert [near.node for near in explained.nearest] == ["full"]
    assert [fix.unplaced for fix in explained.fixes] == [0, 0]


def test_asking_leaves_the_table_alone_and_tells_a_job_with_room_from_a_stopped_one():
    table, context = world([node("a")])
    assert why(JobView(StoredJob(job=job(group()))), table, context).status == "placeable"
    assert why(JobView(StoredJob(job=job(group()), stop=True)), table, context).status == "settled"
    assert table.usage("a").memory_mb == 0


def test_an_empty_cluster_is_named_as_the_cause():
    assert "no node has joined" in ask(job(group(1, GRPC, ports=[HTTP])), []).summary


def test_changes_are_ranked_by_the_jobs_that_they_unblock_together():
    jobs = [job(group(1, GRPC, memory_mb=3000), id=f"mesh-{number}") for number in range(3)]
    jobs += [job(group(1, rule("${meta.disk}", "=", "ssd")), id="db"), job(group(), id="fine")]
    answer = remedies([JobView(StoredJob(job=each)) for each in jobs], *world([node(n, NO_GRPC) for n in "ab"]))
    assert len(answer.blocked) == 4
    on_nodes = [remedy for remedy in answer.remedies if remedy.fix.where == "node"]
    assert [(remedy.fix.nodes, remedy.unblocks) for remedy in on_nodes] == [
        (("a", "b"), ("default/mesh-0", "default/mesh-1")),
        (("a",), ("default/db",)),
    ]


def test_a_key_that_resembles_another_can_also_be_set_as_it_is_written():
    wanted, setting = job(group(1, rule("${meta.gpus}", "=", "2"))), "serai node meta apply -node-id a gpus=2"
    assert setting in fixes(explain(wanted, [node("a", meta={"gpu": "a100"})]))[0]
    respelling, second, *_ = fixes(explain(wanted, [node("a", meta={"gpu": "2"})]))
    assert respelling.startswith('In the job, write "${meta.gpu}"')
    assert setting in second


def test_a_key_that_resembles_another_and_cannot_be_set_can_be_removed():
    wanted = job(group(1, rule("${attr.kernel.names}", "=", "bsd")))
    assert "remove" in fixes(explain(wanted, [node("a", {"kernel.name": "linux"})]))[0]
