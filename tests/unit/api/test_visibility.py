"""A token learns nothing of what it may not read, whichever way it asks, and loses a right at once."""

import json
import os
import re
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from click.testing import CliRunner
from fastapi.routing import iter_route_contexts

import serai
from serai.model.acl import AclPolicy, AclToken
from serai.model.pool import SysctlReport
from serai.model.record import new_id
from serai.store.access import policies, tokens
from serai.store.nodes import rollouts
from serai_workers.api.app import ROUTERS
from serai_workers.cli.commands import serai as cli
from tests.support.api import serving
from tests.support.placing import node
from tests.support.programs import wait_for

JOB = """
job "%s" {
  priority = %d
  group "app" {
    network {
      port "%s" { static = 8080 }
    }
    %s
    task "main" {
      driver = "docker"
      config { image = "x" }
      resources { memory = 3000 }
    }
  }
}
"""
OWN = 'namespace "default" { policy = "write" }\n'
FLEET = 'node { policy = "read" }\nnode_pool "default" { policy = "read" }\noperator { policy = "read" }\n'


@pytest.fixture
def http(pipeline, tmp_path):
    """The node `box` is full of the job `payroll`, of the namespace `finance`, so `web` waits."""
    pipeline.client.report_nodes([node("box").changed(id="")])
    pipeline.client.apply_pools('node_pool "vaults" {}')
    for namespace, name in (("finance", "payroll"), ("finance", "payroll-2"), ("default", "web")):
        pipeline.client.in_namespace(namespace).submit(JOB % (name, 90 if name == "web" else 10, name[:7], ""))
        pipeline.settle()
    with serving(pipeline, data_dir=tmp_path, acl=True) as client:
        yield client


@pytest.fixture
def token(pipeline):
    def create(rules, policy="own"):
        secret = new_id()
        policies.put(pipeline.store, AclPolicy(name=policy, rules=rules))
        made = AclToken(accessor_id=new_id(), policies=(policy,), secret_digest=tokens.digest(secret))
        tokens.create(pipeline.store, made)
        return secret

    return create


def every_answer(http, pipeline, secret):
    """What each GET route answers, when asked about the caller's own records."""
    box, (evaluation, *_) = pipeline.client.node("box"), pipeline.client.evaluations("web")
    values = {"job_id": "web", "node_id": box.id, "eval_id": evaluation.id, "name": "default"}
    queries = [{}, {"namespace": "*"}, {"job": "default/web"}, {"node": "box"}, {"nodes": "box"}]
    for route in (route for router in ROUTERS for route in iter_route_contexts(router.routes)):
        if "GET" in (route.methods or ()) and route.path != "/v1/event/stream":
            path = re.sub(r"\{(\w+)(:path)?\}", lambda found: values.get(found[1], "absent"), route.path)
            for query in queries:
                yield http.get(path, params=query, headers={"X-Nomad-Token": secret}).text


def every_result(client):
    everywhere = client.in_namespace("*")
    calls = [everywhere.jobs, everywhere.allocations, everywhere.evaluations, everywhere.deployments, everywhere.why]
    calls += [everywhere.drift, client.pools, client.export_fleet, client.nodes, client.queues]
    calls += [lambda: client.why("web"), lambda: client.latest_events(100), lambda: list(client.events(follow=False))]
    calls += [lambda: client.node_allocations("box"), lambda: client.node_history("box")]
    for call in [*calls, lambda: client.plan(JOB % ("web", 90, "web", ""))]:
        try:
            yield repr(call())
        except serai.PermissionDeniedError as refusal:
            yield str(refusal)


def first_events(http, secret):
    headers, params = {"X-Nomad-Token": secret}, {"index": 1, "namespace": "*"}
    with http.stream("GET", "/v1/event/stream", params=params, headers=headers) as stream:
        for line in stream.iter_lines():
            yield line
            if '"web"' in line:
                return


def all_that_is_shown(http, pipeline, secret):
    client = serai.Client(str(http.base_url), token=secret)
    return "\n".join([*every_answer(http, pipeline, secret), *every_result(client), *first_events(http, secret)])


@pytest.mark.parametrize("preempting", [[], ["service"]])
def test_nothing_names_a_job_or_a_pool_that_the_token_may_not_read(http, pipeline, token, preempting):
    # Whoever may read everything goes first, so that an answer which was cached for them would show.
    everything = all_that_is_shown(
        http, pipeline, token(OWN.replace("default", "*") + FLEET.replace("default", "*"), "all")
    )
    assert {"payroll", "finance", "vaults"} == set(re.findall("payroll|finance|vaults", everything))
    pipeline.client.configure_scheduler(preempting=preempting)
    shown = all_that_is_shown(http, pipeline, token(OWN + FLEET))
    assert "box" in shown
    assert re.findall(".{0,80}(?:payroll|finance|vaults).{0,20}", shown) == []


def test_without_read_on_node_no_node_is_shown_and_why_still_gives_the_cause(http, pipeline, token):
    secret = token(OWN)
    assert re.findall(r".{0,80}\bbox\b.{0,20}", all_that_is_shown(http, pipeline, secret)) == []
    (group,) = serai.Client(str(http.base_url), token=secret).why("web").groups
    assert "memory" in [each.kind for each in group.conditions if not each.passing]


@pytest.mark.parametrize(
    ("change", "blocker"),
    [
        (("3000", "9000"), "9,000 MB of free memory"),
        # The one fix lowers the job's memory and also gives the node a volume.
        (("task ", 'volume "v" {\n type = "host"\n source = "ssd"\n}\ntask '), 'host volume "ssd"'),
    ],
)
def test_without_read_on_node_the_why_command_gives_the_blockers_and_no_node(http, pipeline, token, change, blocker):
    pipeline.client.submit((JOB % ("big", 50, "big", "")).replace("8080", "81").replace(*change))
    pipeline.settle()
    shown = {}
    for name, rules in (("narrow", OWN), ("wide", OWN + FLEET)):
        environment = {"SERAI_ADDR": str(http.base_url), "SERAI_TOKEN": token(rules, name)}
        commands = ("why big", "why -json big", "why", "why -json")
        shown[name] = [CliRunner().invoke(cli, words.split(), env=environment).output for words in commands]
    assert f"{blocker}: 0 of 1 node" in shown["narrow"][0]
    assert "box" in shown["wide"][0]
    assert re.findall(r".{0,80}\bbox\b.{0,20}", "\n".join(shown["narrow"])) == []


def test_an_id_or_its_start_tells_nothing_of_another_namespace(http, pipeline, token):
    client = serai.Client(str(http.base_url), token=token(OWN))
    theirs = pipeline.client.in_namespace("finance").allocations("payroll")[0]
    ids = {client.allocation: theirs.id, client.evaluation: theirs.eval_id, client.deployment: theirs.deployment_id}
    for read, whole in ids.items():
        with pytest.raises(serai.NotFoundError):
            read(whole[:8])
        with pytest.raises(serai.PermissionDeniedError, match=r"read-job in the \w+'s namespace"):
            read(whole)


def test_a_record_of_another_namespace_is_refused_by_its_id_and_stays_as_it_is(http, pipeline, token):
    client, finance = (
        serai.Client(str(http.base_url), token=token(OWN + FLEET)),
        pipeline.client.in_namespace("finance"),
    )
    (allocation,), (deployment,) = finance.allocations("payroll"), finance.deployments("payroll")
    theirs = client.in_namespace("finance")
    for call, *arguments in [
        *((call, allocation.id) for call in (client.allocation, client.stop_allocation, client.restart_allocation)),
        *((call, deployment.id) for call in (client.deployment, client.fail_deployment, client.pause_deployment)),
        *((call, "payroll") for call in (theirs.job, theirs.stop, theirs.why, theirs.versions, theirs.launch)),
        (client.logs, allocation.id),
        (client.evaluation, allocation.eval_id),
        (client.report_allocation, allocation.id, "failed"),
        (theirs.submit, JOB % ("payroll", 50, "x", "")),
        (client.submit, (JOB % ("payroll", 50, "x", "")).replace("priority", 'namespace = "finance"\npriority')),
        (client.drain, "box"),
        (client.delete_pool, "vaults"),
        (client.fsck,),
    ]:
        with pytest.raises(serai.PermissionDeniedError):
            call(*arguments)
    assert finance.allocations("payroll") == [allocation]
    assert finance.job("payroll").stored.version == 0


@pytest.mark.parametrize("length", [8, 36])
def test_a_node_that_is_named_as_anothers_id_gets_nothing_meant_for_that_one(pipeline, length):
    client = pipeline.client
    client.report_nodes([node(name).changed(id="") for name in ("box", "0123abcd")])
    box = client.node("box")
    client.report_nodes([node(box.id[:length]).changed(id="")])
    assert client.set_eligibility(box.id[:length], False).name == "box"
    assert client.node("0123abcd").name == "0123abcd"


def test_a_host_volume_needs_its_own_right(http, token):
    job = JOB % ("db", 50, "db", 'volume "data" {\n type = "host"\n source = "ssd-1"\n}')
    for policy in ("deny", "read"):
        client = serai.Client(str(http.base_url), token=token(OWN + f'host_volume "ssd-*" {{ policy = "{policy}" }}'))
        with pytest.raises(serai.PermissionDeniedError, match='mount-readwrite on host_volume "ssd-1"'):
            client.submit(job)
    token(OWN + 'host_volume "ssd-*" { policy = "write" }')
    assert client.submit(job).wait(30).job_id == "db"


def test_list_jobs_shows_a_job_without_its_tasks(http, token):
    client = serai.Client(str(http.base_url), token=token('namespace "default" { capabilities = ["list-jobs"] }'))
    (listed,) = client.jobs()
    assert (listed.stored.job.id, [group.tasks for group in listed.stored.job.groups]) == ("web", [[]])


def test_a_waiting_query_and_a_stream_lose_a_right_that_is_taken_away(http, pipeline, token):
    headers, opened = {"X-Nomad-Token": token(OWN)}, threading.Event()
    index = http.get("/v1/jobs", headers=headers).headers["X-Nomad-Index"]

    def follow():
        with http.stream("GET", "/v1/event/stream", headers=headers) as stream:
            return [line for line in stream.iter_lines() if opened.set() or json.loads(line)]

    with ThreadPoolExecutor() as threads:
        query = threads.submit(http.get, "/v1/jobs", params={"index": index}, headers=headers)
        stream = threads.submit(follow)
        wait_for("the stream", opened.is_set)
        (found,) = tokens.load(pipeline.store)
        tokens.delete(pipeline.store, found)
        pipeline.client.submit(JOB % ("next", 50, "next", ""))
        assert (query.result().status_code, stream.result()) == (403, [])


def test_a_token_for_one_namespace_is_enough_for_the_commands_about_its_jobs(http, pipeline, token, tmp_path):
    pipeline.client.report_nodes([node("spare").changed(id="")])
    (allocation,) = wait_for("web to be placed", lambda: pipeline.live("web"))
    (tmp_path / "big.hcl").write_text(JOB % ("big", 50, "big", ""))
    environment = {"SERAI_ADDR": str(http.base_url), "SERAI_TOKEN": token(OWN)}
    deployment = allocation.deployment_id
    for words, code in {
        f"job plan {tmp_path}/big.hcl": 1,
        f"job run -detach {tmp_path}/big.hcl": 0,
        "job status": 0,
        "job status web": 0,
        "job status big": 0,
        "job history web": 0,
        "job inspect web": 0,
        f"alloc status {allocation.id[:8]}": 0,
        f"eval status {allocation.eval_id[:8]}": 0,
        f"deployment status {deployment[:8]}": 0,
        "service list": 0,
        "job scale -detach web 0": 0,
        "job stop -purge big": 0,
    }.items():
        result = CliRunner().invoke(cli, words.split(), env=environment, standalone_mode=False)
        assert (words, result.exception, result.return_value or 0) == (words, None, code)


def test_a_command_needs_no_right_but_its_own(http, pipeline, token, tmp_path):
    def capable(name):
        return f'namespace "default" {{ capabilities = ["{name}"] }}\n'

    def run(rules, words):
        environment = {"SERAI_ADDR": str(http.base_url), "SERAI_TOKEN": token(rules)}
        return CliRunner().invoke(cli, words.split(), env=environment, standalone_mode=False)

    (tmp_path / "big.hcl").write_text(JOB % ("big", 50, "big", ""))
    pipeline.client.submit(
        (JOB % ("run", 50, "run", "")).replace("priority", 'type = "batch"\nparameterized {}\npriority')
    )
    for rules, words, shown in [
        (capable("plan-job"), f"job plan {tmp_path}/big.hcl", "Scheduler dry-run"),
        (capable("scale-job"), "job scale -detach web 2", "Evaluation ID"),
        (capable("revert-job"), "job revert -detach web 0", "Evaluation ID"),
        (capable("dispatch-job"), "job dispatch -detach run", "run/dispatch-"),
        (capable("read-job"), "job status run", "Parameterized"),
        (capable("read-job") + 'node { policy = "read" }', "drift", "Every live allocation"),
        (capable("deregister-job"), "job stop -detach web", "Evaluation ID"),
        ('node { policy = "write" }', "node drain -enable -deadline 1s box", "Drain complete"),
    ]:
        result = run(rules, words)
        assert (words, result.exception, shown in result.output, "denied" in result.output) == (
            words,
            None,
            True,
            False,
        )
    assert isinstance(run(capable("scale-job"), "job scale -detach absent 2").exception, serai.NotFoundError)
    assert "The change was accepted" in str(run(capable("submit-job"), f"job run {tmp_path}/big.hcl").exception)


def test_many_runs_are_dispatched_only_with_the_right_in_their_namespace(http, pipeline, token):
    pipeline.run((JOB % ("run", 50, "run", "")).replace("priority", 'type = "batch"\nparameterized {}\npriority'))

    def dispatch(namespace, capability):
        secret = token(f'namespace "{namespace}" {{ capabilities = ["{capability}"] }}')
        with serai.Client(str(http.base_url), token=secret) as client:
            return client.dispatch_many("run", [{}, {}])

    for denied in (("default", "read-job"), ("other", "dispatch-job")):
        with pytest.raises(serai.PermissionDeniedError, match="dispatch-job"):
            dispatch(*denied)
    runs = dispatch("default", "dispatch-job")
    pipeline.settle()
    assert [each.stored.job.id for each in pipeline.client.jobs() if each.stored.parent_id] == sorted(
        run.job_id for run in runs
    )


def test_a_rollout_is_followed_with_a_right_on_its_pool_alone(http, pipeline, token, tmp_path):
    box = pipeline.client.node("box")
    rollouts.report(pipeline.store, box.name, SysctlReport(node_id=box.id, pool="default", applies=True))
    (file := tmp_path / "pools.tfvars").write_text(
        'node_pools = [{ name = "default" }]\n'
        'node_pools_linux_node_configs_sysctls = { all = { "net.core.somaxconn" = 4096 } }'
    )
    given = {"SERAI_ADDR": str(http.base_url), "SERAI_TOKEN": token('node_pool "default" { policy = "write" }')}
    words = [sys.executable, "-m", "serai_workers.cli", "pool", "apply", file]
    with subprocess.Popen(words, env=os.environ | given, stdout=subprocess.PIPE, text=True) as command:
        progress = next((line for line in command.stdout if line.startswith("==>")), None)
        command.kill()  # No probe runs, so the rollout would wait for the node.
    assert progress == '==> Pool "default": applying on 1 node\n'


def test_a_refusal_says_so_if_no_token_was_sent(http, token):
    for secret in ("", token(OWN)):
        with pytest.raises(serai.PermissionDeniedError, match="read on node") as refusal:
            serai.Client(str(http.base_url), token=secret).nodes()
        assert ("set SERAI_TOKEN" in str(refusal.value)) == (not secret)


def test_a_filter_reads_only_what_the_token_may(http, token):
    def listed(secret, expression):
        query = {"namespace": "*", "filter": expression}
        return [each["ID"] for each in http.get("/v1/jobs", params=query, headers={"X-Nomad-Token": secret}).json()]

    by_image = "any TaskGroups as group { any group.Tasks as task { task.Config.image == x } }"
    assert listed(token(OWN), by_image) == ["web"]
    # A record that the token may not see cannot fail the request either.
    assert listed(token(OWN), "ID == web or Periodic.Enabled == true") == ["web"]
    assert listed(token('namespace "default" { capabilities = ["list-jobs"] }', "names"), by_image) == []
