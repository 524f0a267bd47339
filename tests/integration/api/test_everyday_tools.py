"""An operator's everyday commands, with the real nomad binary, with serai's own, and with python-nomad."""

import json
import re

import nomad as python_nomad
import pytest

import serai
from tests.support.api import connect
from tests.support.cluster import Cluster, stop
from tests.support.programs import require, wait_for
from tests.support.samples import job, node


@pytest.fixture(params=["nomad", "serai"])
def program(request):
    return request.param


def source(name, image):
    return '# ours\nvariables {\na = ""\nb = ""\n}\n' + job(name, image=image, top='meta { ab = "${var.a}${var.b}" }')


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    require("nomad")
    cluster = Cluster(tmp_path_factory.mktemp("site"))
    try:
        cluster.env["NOMAD_ADDR"] = f"http://127.0.0.1:{cluster.api_port}"
        cluster.boot("api").report_nodes([node("box", memory_mb=65536)])
        connect(cluster.api_port).close()
        (cluster.folder / "vars.hcl").write_text('b = "from-file"\n')
        yield cluster
    finally:
        cluster.close()


@pytest.fixture
def run(site, program):
    def command(words, *more, code=0, stdin=None):
        env = {"SERAI_ADDR": site.env["NOMAD_ADDR"]}
        found, output = site.run(*words.split(), *more, program=program, stdin=stdin, env=env)
        assert found == code and "panic:" not in output and "Traceback" not in output, output
        return output

    return command


def test_a_jobs_source_tags_and_restart(site, run, program):
    name, client = f"web-{program}", site.client
    run("job run -var a=1 -var-file vars.hcl -", stdin=source(name, "app:1"))
    assert run(f"job inspect -hcl {name}").strip() == source(name, "app:1").strip()
    assert re.search(r"(?s)-var a=1.*from-file", run(f"job inspect -hcl -with-vars {name}"))
    assert 'version 0 tagged with name "golden"' in run(f"job tag apply -name golden -description Works {name}")
    client.submit(source(name, "app:2"), variables={"a": "1", "b": "from-file"}).wait(60)
    history = run(f"job history -p -diff-tag golden {name}")
    assert '"app:1" => "app:2"' in history and re.search(r"Tag Name += golden", history)
    assert '"app:2" => "app:1"' in run(f"job history -p -diff-version 1 {name}")
    run(f"job revert {name} golden")
    assert 'Tag "golden" removed' in run(f"job tag unset -name golden {name}")
    client.stop(name).wait(60)
    run(f"job start {name}")
    assert (client.job(name).state.status, client.source(name).text) == ("running", source(name, "app:1"))
    assert "has not been stopped" in run(f"job start {name}", code=1)


@pytest.mark.parametrize("form", ["object", "json"])
def test_a_job_without_an_hcl_source_can_be_started(site, run, program, form):
    name, client = f"{form}-{program}", site.client
    parsed = serai.parse_job(job(name))
    client.submit(parsed if form == "object" else json.dumps({"Job": parsed.to_api()})).wait(60)
    client.stop(name).wait(60)
    run(f"job start -detach {name}")
    assert not client.job(name).stored.stop


def test_looking_at_a_job_and_having_it_planned_again(site, run, program):
    name, client = f"shop-{program}", site.client
    client.submit(job(name, group="reschedule {\nattempts = 0\nunlimited = false\n}")).wait(60)
    (allocation,) = client.allocations(name)
    for given, shown in (
        (name, r"Status += running"),
        (allocation.id[:8], r"Client Status += pending"),
        (allocation.eval_id[:8], r"TriggeredBy += job-register"),
        (allocation.deployment_id[:8], r"Status += successful"),
        (allocation.node_id[:8], r"Name += box"),
    ):
        assert re.search(shown, run(f"status {given}"))
    assert allocation.id[:8] in run(f"job allocs {name}")
    assert allocation.deployment_id[:8] in run(f"job deployments {name}")
    client.report_allocation(allocation.id, "failed")
    run(f"job eval -force-reschedule {name}")
    assert [each.previous_id for each in client.allocations(name) if each.live] == [allocation.id]
    run(f"job scale {name} 3")
    assert re.search(r"\ng +3 +1 ", run(f"job scaling-events {name}"))


def test_deleting_evaluations_and_collecting_garbage(site, run, program):
    name, client = f"old-{program}", site.client
    first = client.submit(job(name)).wait(60)
    run("operator scheduler set-config -pause-eval-broker=true")
    try:
        client.stop(name).accepted(60)
        assert "deleted 1 evaluation" in run(f"eval delete {first.id}")
        assert "deleted 1 evaluation" in run("eval delete -yes -filter", f'JobID == "{name}" and Status == "pending"')
        assert (client.evaluations(name), client.job(name).state.status) == ([], "running")
    finally:
        run("operator scheduler set-config -pause-eval-broker=false")
    wait_for("the job's end", lambda: client.job(name).state.status == "dead")
    run("system reconcile summaries")
    wait_for("the collection", lambda: (run("system gc"), client.jobs(name))[1] == [])
    assert client.fsck() == []


def test_the_members_and_what_is_not_served(site, run, program):
    members = run("server members")
    assert re.search(
        rf"127.0.0.1.* {site.api_port} +alive +true" if program == "nomad" else r"placement +alive", members
    )
    assert re.search(r"version += \d", run("agent-info"))
    assert "serai has no resource quotas" in run("quota list", code=1)
    assert "serai has no Raft" in run("operator raft list-peers", code=1)


def test_a_snapshot_is_saved_and_restored(cluster, program):
    require("nomad")
    cluster.env |= dict.fromkeys(("NOMAD_ADDR", "SERAI_ADDR"), f"http://127.0.0.1:{cluster.api_port}")
    cluster.redis()
    validator = cluster.worker("validator")
    cluster.worker("api")
    connect(cluster.api_port).close()
    cluster.client.submit(job("before")).accepted(60)
    assert cluster.run("operator", "snapshot", "save", "backup.snap", program=program)[0] == 0
    holdings = json.loads(cluster.run("operator", "snapshot", "inspect", "-json", "backup.snap")[1])["holdings"]
    assert {each["kind"]: each["count"] for each in holdings}["Job sources"] == 1
    cluster.client.submit(job("after")).accepted(60)
    restore = ("operator", "snapshot", "restore", *["-force"] * (program == "serai"), "backup.snap")
    wait_for("the validator's presence", lambda: cluster.client.queues()[0].workers)
    assert "Stop these workers first" in cluster.run(*restore, program=program)[1]
    stop(validator)
    wait_for("the validator's absence", lambda: not cluster.client.queues()[0].workers)
    assert cluster.run(*restore, program=program)[0] == 0
    assert [each.stored.job.id for each in cluster.client.jobs()] == ["before"]


def test_python_nomads_everyday_calls(site):
    api, client = python_nomad.Nomad(address=site.env["NOMAD_ADDR"], timeout=60), site.client
    (allocation,) = client.submit(job("scripted")).wait(60).placements
    assert api.search.search("scrip", "jobs")["Matches"] == {"jobs": ["scripted"]}
    assert api.search.fuzzy_search("ript", "jobs")["Matches"]["jobs"][0]["ID"] == "scripted"
    assert client.evaluation(api.job.evaluate_job("scripted")["EvalID"]).job_id == "scripted"
    assert api.job.stable_job("scripted", 0, False)["Index"] and not api.job.get_job("scripted")["Stable"]
    assert "scripted" in {
        client.evaluation(each).job_id for each in api.node.evaluate_node(allocation.node_id)["EvalIDs"]
    }
    assert api.status.peers.get_peers() == [api.status.leader.get_leader()] == [f"127.0.0.1:{site.api_port}"]
    assert [each["Status"] for each in api.agent.get_members()["Members"]] == ["alive"]
    gauges = api.metrics.get_metrics()["Gauges"]
    assert {"Name": "serai_nodes", "Labels": {"status": "ready"}, "Value": 1} in gauges
    assert api.system.reconcile_summaries() and api.system.initiate_garbage_collection()
    assert api.allocations.get_allocations(prefix=allocation.id[:8], resources=True, task_states=False)
    for call, feature in (
        (api.sentinel.get_policies, "Sentinel policies"),
        (api.scaling.get_scaling_policies, "scaling policies"),
        (api.operator.get_configuration, "Raft"),
        (api.agent.get_servers, "list of servers"),
        (lambda: api.agent.force_leave("a"), "gossip"),
        (api.client.gc_all_allocations.garbage_collect, "collection of a node's folders"),
        (lambda: api.client.gc_allocation.garbage_collect(allocation.id), "collection of a node's folders"),
    ):
        with pytest.raises(python_nomad.api.exceptions.BaseNomadException) as refused:
            call()
        assert f"serai has no {feature}" in refused.value.nomad_resp.text
