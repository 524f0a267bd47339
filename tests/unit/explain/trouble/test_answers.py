"""Whole answers on the pipeline, with the test in the place of the runners."""

import json
import time

import pytest
from click.testing import CliRunner

import serai
from serai.client import client_on, operations_of
from serai.model.allocation import AllocationState, TaskEvent, TaskState
from serai.security.actor import acting_as
from serai.security.policy import parse_policy
from serai.security.rights import Caller
from serai.store.jobs import allocations
from serai.store.nodes import last_lines
from serai.store.redis import keys
from serai_workers.cli.commands import serai as cli
from tests.support.small_cluster import job, node


@pytest.fixture
def site(site, monkeypatch):
    monkeypatch.setattr(last_lines, "WAIT_S", 0)
    site.join(node("n1", meta={"rack": "r1"}), node("n2", meta={"rack": "r2"}))
    return site


def crash(site, allocation, *, for_good=False, message="The task exited with code 3"):
    now = time.time()
    run = [("Started", "The task started", None), ("Terminated", message, 3), ("Restarting", "Restarting", None)]
    events = [TaskEvent(time=now, type=kind, message=text, exit_code=code) for kind, text, code in run * 2]
    task = TaskState(state="dead" if for_good else "pending", failed=for_good, restarts=2, events=events)
    state = AllocationState(status="failed" if for_good else "pending", tasks={"server": task})
    allocations.report_states(site.pipeline.store, {allocation.id: state})
    site.pipeline.settle()


def with_env(name, value, **options):
    return job(name, **options).replace("resources", f'env {{ MODE = "{value}" }}\n resources')


def concerns(site, namespace="*"):
    return [(each.kind, each.job_id or each.node) for each in operations_of(site.client).attention(namespace).concerns]


def refusal(*words):
    result = CliRunner().invoke(cli, ["why", *words])
    assert result.exit_code
    return result.output + str(result.exception)


def test_a_cluster_that_is_well_needs_no_attention(site):
    site.submit(job("web", count=2))
    assert site.serai("why") == "Nothing needs attention.\n"
    assert site.serai("why", "n1").endswith(", and needs no attention.\n")
    assert site.client.why("web").chains == ()


def test_a_version_that_had_worked_is_only_a_coincidence_and_no_revert_is_offered(site):
    site.submit(with_env("web", "a"))
    site.submit(with_env("web", "b"))
    crash(site, site.live("web")[0])
    (chain,) = site.client.why("web").chains
    (change,) = chain.changes
    assert (change.details, change.evidence) == (('task "server": Env[MODE]: "a" -> "b"',), "")
    assert "revert" not in str(chain.next) and "may be a coincidence" in site.serai("why", "web")


def test_the_diff_goes_back_to_the_last_version_that_worked_and_names_each_author(site):
    site.submit(with_env("web", "a"))
    for actor, value in (("ann", "b"), ("bob", "c")):
        with acting_as(actor):
            site.client.submit(with_env("web", value))
        site.pipeline.settle()
    crash(site, site.live("web")[0])
    chain = site.client.why("web").chains[0]
    assert (chain.changes[0].actor, chain.next[0].command) == ("ann and bob", "serai job revert web 0")
    assert chain.changes[0].details == ('task "server": Env[MODE]: "a" -> "c"',)


def test_a_long_value_shows_where_it_differs(site):
    for end in "ab":
        site.submit(with_env("web", "very long " * 30 + end))
    crash(site, site.live("web")[0])
    assert site.client.why("web").chains[0].changes[0].details[0].endswith('very long b"')


def test_a_secret_of_the_job_that_a_runner_quotes_is_left_out(site):
    site.submit(job("web").replace("resources", 'env { DB_PASSWORD = "hunter2x" }\n resources'))
    crash(site, site.live("web")[0], message="The task said hunter2x")
    assert "hunter2x" not in site.serai("why", "-json", "web") + site.serai("why", "-json")


def test_a_pools_change_is_put_down_to_whoever_applied_it(site):
    site.submit(job("web"))
    with acting_as("ann"):
        site.client.apply_pools('node_pool "default" {\n meta { tier = "low" }\n}')
    site.settle()
    crash(site, site.live("web")[0])
    (change,) = site.client.why("web").chains[0].changes
    assert (change.actor, change.evidence) == ("ann", "") and 'as pool "default" sets it' in change.text


def test_a_change_after_the_symptom_is_not_blamed(site):
    site.submit(job("web"))
    (allocation,) = site.live("web")
    event = TaskEvent(time=time.time() - 60, type="Driver Failure", message="No such image")
    state = AllocationState(tasks={"server": TaskState(events=[event], restarts=1)})
    allocations.report_states(site.pipeline.store, {allocation.id: state})
    site.client.apply_node_meta(allocation.node, {"late": "yes"})
    (chain,) = site.client.why("web").chains
    assert (chain.kind, chain.changes) == ("cannot-start", ())


def test_an_allocation_that_an_operator_stopped_names_them_from_either_end(site):
    site.submit(job("web"))
    (old,) = site.live("web")
    with acting_as("ann"):
        operations_of(site.client).stop_allocation(old.id)
    site.settle()
    for each in (old, *site.live("web")):
        (chain,) = site.client.why(allocation=each.id).chains
        assert (chain.cause, chain.changes[0].actor) == ("an operator stopped it", "ann")


def test_an_allocation_that_has_not_started_or_is_unknown_is_not_called_well(site):
    (pending,) = site.pipeline.run(job("web")).placements
    assert site.client.why(allocation=pending.id).chains[0].cause == "its runner has yet to report on it"
    site.settle()
    site.set_runner(pending.node, "silent")
    answer = site.client.why(allocation=pending.id)
    assert [each.kind for each in answer.chains] == ["runner-silent", "unknown"] and answer.summary.endswith(
        "is unknown"
    )


def test_an_eviction_and_a_lost_node_are_named(site):
    site.client.configure_scheduler(preempting=["service"])
    site.submit(job("low", count=2, memory_mb=3000, head="priority = 10"))
    site.submit(job("high", memory_mb=3000, head="priority = 90"))
    (evicted,) = (each for each in site.client.why("low").chains if each.kind == "moved")
    assert "higher priority" in evicted.cause and evicted.links[-1].text == "Its replacement has found no node"

    site.set_runner(site.live("high")[0].node, "silent")
    site.set_runner(site.live("high")[0].node, "lost")
    (lost,) = (each for each in site.client.why("high").chains if each.kind == "moved")
    assert "fell silent" in lost.changes[0].text and lost.changes[0].evidence


def test_a_paused_deployment_is_resumed_by_its_next_command(site):
    site.submit(with_env("web", "a", count=2))
    site.pipeline.run(with_env("web", "b", count=2))
    deployment = site.client.deployments("web")[-1]
    assert site.client.why(deployment=deployment.id).chains[0].summary.endswith("is under way")
    with acting_as("ann"):
        operations_of(site.client).pause_deployment(deployment.id, True)
    site.pipeline.settle()
    (chain,) = site.client.why(deployment=deployment.id[:8]).chains
    assert (chain.cause, concerns(site)) == ("ann paused it", [("deployment", "web")])
    site.serai(*chain.next[0].command.split()[1:], "-detach")
    assert site.client.deployment(deployment.id).status == "running"


def test_a_deployment_whose_copies_find_no_node_leads_to_the_job_which_does_not_repeat_it(site):
    site.submit(job("big", memory_mb=10**5))
    (chain,) = site.client.why(deployment=site.client.deployments("big")[0].id).chains
    assert "memory is exhausted" in chain.cause and chain.next[0].command == "serai why big"
    assert site.client.why("big").chains == ()


def test_batch_work_holds_a_drain_that_has_no_deadline(site):
    site.submit(job("crunch", head='type = "batch"'))
    home = site.live("crunch")[0].node
    operations_of(site.client).drain(home, None, False)
    site.pipeline.settle()
    (chain,) = site.client.why(node=home).chains
    assert "is stuck" in chain.summary and 'job "crunch" is batch work' in chain.cause
    assert concerns(site) == [("drain", home)]


def test_attention_is_worst_first_and_follows_recovery_and_collection(site):
    site.submit(job("web"))
    site.submit(job("big", memory_mb=10**5))
    site.submit(job("once", head='type = "batch"', group="reschedule {\n attempts = 0\n unlimited = false\n}"))
    site.join(node("n3"))
    site.set_runner("n3", "silent")
    crash(site, site.live("once")[0], for_good=True)
    crash(site, site.live("web")[0])
    assert concerns(site) == [("runner-silent", "n3"), ("crash-loop", "web"), ("blocked", "big"), ("failed", "once")]
    assert concerns(site, "other") == [("runner-silent", "n3")]
    assert site.client.why("once").chains[0].next[-1].command == "serai job retry once"

    for name in ("web", "big", "once"):
        site.client.stop(name, purge=True)
    site.settle()
    assert concerns(site) == [("runner-silent", "n3")]
    assert operations_of(site.client).fsck() == []


def test_paused_placement_is_named_for_the_cluster_and_for_a_job_that_it_holds_up(site):
    site.serai("operator", "scheduler", "set-config", "-pause-eval-broker=true")
    site.client.submit(job("web"))
    site.pipeline.settle()
    (concern,) = site.client.why().attention.concerns
    assert "placement is paused" in site.client.why("web").summary and concern.summary == "Placement is paused"
    site.serai(*concern.next[0].command.split()[1:])
    site.settle()
    assert site.live("web")


def test_parked_work_comes_with_the_command_that_retries_it(site):
    site.pipeline.store.call("ZADD", keys.inbox("placement", "parked"), 1, "job:default/a b")
    (concern,) = site.client.why().attention.concerns
    assert (concern.kind, concern.next[0].command) == ("parked", "serai queue retry 'job:default/a b'")


def test_runs_of_one_job_with_the_same_trouble_are_one_concern(site):
    site.submit(job("render", memory_mb=10**5, head='type = "batch"\n parameterized {}'))
    for _ in range(14):
        site.client.dispatch("render")
    site.settle()
    (concern,) = site.client.why().attention.concerns
    assert (concern.kind, concern.alike) == ("blocked", 13)


def test_attention_reads_no_allocation_that_is_well(site, monkeypatch):
    site.submit(job("web", count=30, memory_mb=10))
    crash(site, sick := site.live("web")[0])
    read, texts_of = [], allocations.texts_of
    monkeypatch.setattr(allocations, "texts_of", lambda store, ids: read.extend(ids) or texts_of(store, ids))
    assert (concerns(site), read) == ([("crash-loop", "web")], [sick.id])


def test_a_caller_is_told_only_of_what_it_may_read(site):
    site.submit(job("web", head='namespace = "finance"', count=2, group="constraint { distinct_hosts = true }"))
    finance = site.client.in_namespace("finance")
    sick = next(each for each in finance.allocations("web") if each.node == "n1")
    site.client.apply_node_meta("n1", {"rack": "r9"})
    crash(site, sick)
    site.client.drain("n2")
    site.pipeline.settle()

    def client(rules):
        return client_on(operations_of(site.client).as_caller(Caller(rights=parse_policy(rules).rights)))

    assert finance.why("web").chains[0].differences
    own = client('namespace "finance" { capabilities = ["read-job"] }').in_namespace("finance")
    (chain,) = own.why("web").chains
    assert (chain.differences, chain.changes) == ((), ())
    assert [each.kind for each in own.why().attention.concerns] == ["crash-loop"]

    other = client('namespace "default" { policy = "read" }\nnode { policy = "read" }')
    shown = "".join(each.model_dump_json() for each in (other.why(), other.why(node="n1"), other.why(node="n2")))
    assert "may not read" in shown and "web" not in shown and "finance" not in shown
    assert operations_of(other).subjects(sick.id) == []
    with pytest.raises(serai.PermissionDeniedError):
        other.why(allocation=sick.id)


def test_the_command_takes_names_ids_and_their_starts(site):
    site.submit(job("web"))
    site.submit(job("n1-backup"))
    (allocation,) = site.live("web")

    def subject(*words):
        answer = json.loads(site.serai("why", "-json", *words))
        return answer["subject"]["kind"] if "subject" in answer else answer["job_id"]

    assert (subject("we"), subject("n1"), subject("-kind", "job", "n1")) == ("web", "node", "n1-backup")
    assert subject(allocation.id[:8]) == subject(allocation.id) == "allocation"
    assert (subject(allocation.deployment_id[:8]), subject(allocation.node_id[:8])) == ("deployment", "node")


def test_a_name_that_means_several_things_or_none_says_so(site):
    site.submit(job("api", head='namespace = "team"'))
    assert all(words in refusal("n") for words in ("can mean node", "(n1)", "(n2)", "-kind"))
    assert 'No job, allocation, node or deployment matches "zzz"' in refusal("zzz")
    assert "-namespace=team" in refusal("api")
    assert "No node matches" in refusal("-kind", "node", "")
    with pytest.raises(serai.SeraiError, match="one job"):
        site.client.why("api", node="n1")


APART = "constraint { distinct_hosts = true }"
NO_REPLACEMENT = "reschedule {\n attempts = 0\n unlimited = false\n}"


def on_n1(site, name):
    return next(each for each in site.live(name) if each.node == "n1")


def later(monkeypatch, seconds):
    now = time.time
    monkeypatch.setattr(time, "time", lambda: now() + seconds)


@pytest.mark.parametrize(
    ("reads", "is_evidence"),
    [
        ("", False),
        ('env { RACKS = "${meta.racks}" }', False),
        ('env { RACK = "${meta.rack}" }', True),
        ('template {\n data = "{{ env \\"meta.rack\\" }}"\n destination = "local/x"\n}', True),
    ],
)
def test_meta_is_blamed_only_if_the_job_names_it(site, reads, is_evidence):
    site.submit(job("web", count=2, group=APART).replace("resources", f"{reads}\n resources"))
    site.client.apply_node_meta("n1", {"rack": "r9"})
    crash(site, on_n1(site, "web"))
    (chain,) = site.client.why("web").chains
    assert chain.differences[0].attribute == "meta.rack"
    assert (bool(chain.changes[0].evidence), "meta apply" in chain.next[0].command) == (is_evidence, is_evidence)


def test_a_change_with_which_the_copy_was_long_healthy_is_not_blamed(site, monkeypatch):
    site.client.apply_node_meta("n1", {"rack": "r9"})
    site.submit(with_env("web", "${meta.rack}", count=2, group=APART))
    later(monkeypatch, 86400)
    crash(site, on_n1(site, "web"))
    (chain,) = site.client.why("web").chains
    assert chain.differences and chain.changes == ()


def test_one_failed_copy_of_batch_work_does_not_put_its_node_at_fault(site):
    site.submit(job("crunch", count=2, head='type = "batch"', group=f"{APART}\n{NO_REPLACEMENT}"))
    done = {each.id: AllocationState(status="complete") for each in site.live("crunch") if each.node == "n2"}
    allocations.report_states(site.pipeline.store, done)
    crash(site, on_n1(site, "crunch"), for_good=True)
    (chain,) = site.client.why("crunch").chains
    assert chain.differences and not any(each.command.startswith("serai node") for each in chain.next)


def test_a_task_that_is_never_tried_again_is_not_said_to_be_in_a_loop(site):
    site.submit(job("web", group=NO_REPLACEMENT))
    crash(site, site.live("web")[0], for_good=True)
    for each in (*site.client.why("web").chains, *site.client.why().attention.concerns):
        assert f"kept crashing on {each.node}, and is not tried again" in each.summary


def test_a_prestart_task_that_fails_is_said_to_hold_up_the_others(site):
    main = 'task "main" {\n driver = "docker"\n config { image = "app" }\n}'
    site.submit(job("web", group=main).replace("resources", 'lifecycle { hook = "prestart" }\n resources'))
    crash(site, site.live("web")[0])
    assert "the group's main tasks do not start" in site.serai("why", "web")


def test_batch_work_that_is_long_in_starting_or_has_completed_says_so(site, monkeypatch):
    (pending,) = site.pipeline.run(job("crunch", head='type = "batch"')).placements
    pull = TaskEvent(time=time.time(), type="Driver", message="Downloading the image")
    allocations.report_states(
        site.pipeline.store, {pending.id: AllocationState(tasks={"server": TaskState(events=[pull])})}
    )
    assert site.client.why("crunch").chains == ()
    later(monkeypatch, 600)
    (chain,) = site.client.why("crunch").chains
    assert (chain.summary, chain.cause) == (f"1 allocation has yet to start on {pending.node}", "downloading the image")

    allocations.report_states(site.pipeline.store, {pending.id: AllocationState(status="complete")})
    assert site.client.why("crunch").summary == "its 1 allocation has completed"


def test_a_stuck_drain_does_not_quote_a_secret_of_the_job_that_holds_it(site):
    site.submit(job("web", count=2, group=APART).replace("resources", 'env { DB_PASSWORD = "hunter2x" }\n resources'))
    crash(site, on_n1(site, "web"), message="The task said hunter2x")
    site.client.drain("n2")
    site.pipeline.settle()
    (chain,) = site.client.why(node="n2").chains
    assert "the task said [redacted]" in chain.cause and "hunter2x" not in site.serai("why", "-json")


def test_a_node_is_not_called_well_to_a_caller_who_cannot_see_its_work(site):
    site.submit(job("web"))
    crash(site, sick := site.live("web")[0])
    caller = Caller(rights=parse_policy('node { policy = "read" }').rights)
    answer = client_on(operations_of(site.client).as_caller(caller)).why(node=sick.node)
    assert answer.summary.endswith("with 0 allocations that this token may read")


def test_a_first_version_that_fails_is_not_asked_what_it_changed(site):
    site.pipeline.run(job("web"))
    site.serai("deployment", "fail", "-detach", site.client.deployments("web")[0].id)
    site.pipeline.settle()
    (chain,) = site.client.why("web").chains
    assert [each.command.split()[1:3] for each in chain.next] == [["deployment", "status"]]


def test_a_nodes_own_trouble_comes_before_that_of_its_jobs(site):
    site.submit(job("web", count=2, group=APART))
    site.submit(job("crunch", count=2, head='type = "batch"', group=APART))
    site.submit(job("agent", head='type = "system"'))
    crash(site, on_n1(site, "agent"))
    operations_of(site.client).drain("n1", None, False)
    site.pipeline.settle()
    assert [each.kind for each in site.client.why(node="n1").chains] == ["drain", "crash-loop"]


def test_a_task_is_named_with_its_group_where_two_groups_have_one_of_that_name(site):
    other = 'group "other" {\n task "server" {\n driver = "docker"\n config { image = "app" }\n}\n}'
    site.submit(job("web", head=other))
    crash(site, next(each for each in site.live("web") if each.group == "other"))
    assert site.client.why("web").chains[0].summary.startswith('Task "server" of group "other" is in a crash loop')


@pytest.mark.parametrize(
    ("block", "launch", "afterwards"),
    [
        ('periodic { crons = ["0 0 1 1 * 2099"] }', "launch", "notice"),
        ("parameterized {}", "dispatch", "warning"),
    ],
)
def test_a_job_that_launches_others_is_explained_by_its_last_run_in_trouble(
    site, monkeypatch, block, launch, afterwards
):
    def new_run():
        later(monkeypatch, 2)
        getattr(site.client, launch)("nightly")
        site.settle()
        return site.live(max(each.stored.job.id for each in site.client.jobs("nightly/")))[0]

    site.submit(job("nightly", head=f'type = "batch"\n {block}', group=NO_REPLACEMENT))
    failed = new_run()
    assert site.client.why("nightly").chains == ()
    crash(site, failed, for_good=True)
    (chain,) = site.client.why("nightly").chains
    assert chain.summary.startswith(f'Run "{failed.job_id}": task "server" has failed')
    assert (chain.severity, chain.next[-1].command) == ("warning", f"serai job retry {failed.job_id}")

    allocations.report_states(site.pipeline.store, {new_run().id: AllocationState(status="complete")})
    site.pipeline.settle()
    (chain,) = site.client.why("nightly").chains
    assert chain.severity == afterwards and "Runs in trouble: 1 of the last 2" in [each.text for each in chain.links]
