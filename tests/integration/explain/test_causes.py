"""Causes planted in a running cluster, with real runners. `serai why` names each, and its next command works."""

import json
import re
import signal
import sys
import tempfile
from contextlib import closing
from functools import partial
from pathlib import Path

import httpx
import pytest

import serai
from serai.client import operations_of
from serai.model.acl import AclToken
from serai_workers.runner.drivers.limits import Limits
from tests.integration.runner.containers import container_task
from tests.support.cluster import Cluster
from tests.support.files_server import serving
from tests.support.fleet import WEB_SERVER, job, shell, task, text
from tests.support.hosts import Lab
from tests.support.podman import REGISTRY, Podman
from tests.support.programs import require, require_root, wait_for
from tests.support.site import Site
from tests.support.sysctl_namespace import FILE, KEY, apply, kernel_apart

SECRET = "s3cr3t-4be1c07a"
QUICK = 'update {\n min_healthy_time = "200ms"\n %s\n }\n migrate { min_healthy_time = "200ms" }\n'
EVERYWHERE = "count = 2\n constraint { distinct_hosts = true }\n"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """Nodes `a` and `b`. `site.alice` is a client of the API, so that what it changes is recorded under that name."""
    require_root()
    with (
        tempfile.TemporaryDirectory() as folder,
        Lab() as lab,
        closing(Podman(lab, Path(folder))) as podman,
        closing(Cluster(tmp_path_factory.mktemp("causes"))) as cluster,
    ):
        cluster.env["SERAI_KEY_FILE"] = str(cluster.folder / "root.key")
        cluster.consul()
        site = Site(cluster)
        with closing(site.fleet):
            site.machine("a", CONTAINER_HOST=podman.address)
            site.machine("b")
            secret = site.operations.acl_create_token(AclToken(name="alice", type="management")).secret
            with serai.Client(site.origin, token=secret) as site.alice:
                yield site


@pytest.fixture(autouse=True)
def _stop_jobs(request):
    yield
    if "site" in request.fixturenames:
        everywhere = request.getfixturevalue("site").client.in_namespace("*")
        for each in everywhere.jobs():
            everywhere.in_namespace(each.stored.job.namespace).stop(each.stored.job.id, purge=True)


def found(ask, kind, holds=lambda chain: True):
    """The first chain of that kind, once there is one for which the condition holds."""
    seen = []

    def look():
        seen[:] = ask().chains
        return next((each for each in seen if each.kind == kind and holds(each)), None)

    try:
        return wait_for(f"chain of the kind {kind}", look)
    except AssertionError as error:
        raise AssertionError(f"{error}: {seen}") from None


def of_job(site, name, kind, holds=lambda chain: True):
    return found(lambda: site.client.why(name), kind, holds)


def has_output(chain):
    return chain.output and not chain.output.missing


def run(site, source, client=None):
    return (client or site.alice).submit(source).wait(timeout=60)


def stable(site, name, version):
    wait_for(f"a stable version {version}", lambda: version in site.client.job(name).state.stable_versions)


def said(site, *words):
    code, output = site.cluster.run("why", *words)
    assert code == 0, output
    return output


def paste(site, step):
    code, output = site.paste(step.command)
    assert code == 0, output
    return output


def app(name, mode, *blocks, update="", **options):
    script = '[ "$MODE" = good ] && exec sleep 600; echo starting; echo "cannot parse MODE=$MODE" >&2; exit 3'
    env = f'env {{\n MODE = "{mode}"\n DB_PASSWORD = "{SECRET}-{mode}"\n }}'
    return job(name, QUICK % update, shell("server", script, extra=env), *blocks, **options)


def server(name, provider, version="1", *blocks):
    service = f"""network {{
      port "http" {{}}
    }}
    service {{
      name     = "{name}"
      provider = "{provider}"
      port     = "http"
      check {{
        name     = "alive"
        type     = "http"
        path     = "/"
        interval = "1s"
        timeout  = "5s"
      }}
    }}"""
    env = f'env {{ VERSION = "{version}" }}'
    return job(
        name, QUICK % "", service, task("server", sys.executable, "-S", "-c", WEB_SERVER, extra=env, memory=64), *blocks
    )


def test_a_crash_loop_leads_to_the_version_its_diff_and_its_author_and_the_revert_mends_it(site):
    run(site, app("shop", "good", attempts=1000, delay="1s"))
    stable(site, "shop", 0)
    run(site, app("shop", "typo", attempts=1000, delay="1s"))

    chain = of_job(site, "shop", "crash-loop", has_output)
    assert (chain.task, chain.exit_code, chain.severity) == ("server", 3, "critical")
    assert chain.node == site.fleet.client.allocation(chain.allocation_id).node
    assert (chain.output.stdout, chain.output.stderr) == (("starting",), ("cannot parse MODE=typo",))
    (change,) = (each for each in chain.changes if each.evidence)
    assert (change.kind, change.actor) == ("version", "alice")
    assert 'task "server": Env[MODE]: "good" -> "typo"' in change.details

    output = said(site, "shop")
    assert "is in a crash loop" in output and "by alice" in output and SECRET not in output
    assert output.splitlines()[-1].strip() == chain.next[-1].command
    for subject in ({"allocation": chain.allocation_id}, {"deployment": chain.deployment_id}, {"node": chain.node}):
        assert SECRET not in found(partial(site.alice.why, **subject), "crash-loop", has_output).model_dump_json()
    assert re.search(
        r'CRITICAL Job "shop": task "server" is in a crash loop.*\n +the task exited with code 3', said(site)
    )

    revert, logs = chain.next
    assert "cannot parse MODE=typo" in paste(site, logs)
    paste(site, revert)
    stable(site, "shop", 2)
    wait_for("calm", lambda: not site.client.why().attention.concerns)


def test_a_version_that_was_rolled_back_says_so_and_why(site):
    update = "auto_revert = true\n progress_deadline = 0"
    run(site, app("cart", "good", update=update))
    stable(site, "cart", 0)
    run(site, app("cart", "typo", update=update))
    stable(site, "cart", 2)

    chain = of_job(site, "cart", "rolled-back", has_output)
    assert (chain.summary, chain.exit_code) == ("Version 1 was rolled back to version 0", 3)
    assert chain.output.stderr == ("cannot parse MODE=typo",)
    assert 'task "server": Env[MODE]: "good" -> "typo"' in chain.changes[0].details
    assert "rolled back" in said(site, "cart")
    assert [each.kind for each in site.client.why().attention.concerns if each.job_id == "cart"] == ["rolled-back"]
    assert "typo" in paste(site, chain.next[-1])


def test_a_task_that_cannot_start_names_its_command_its_artifact_or_its_image(site):
    with serving({}) as files:
        artifact = f'artifact {{ source = "{files.url}/absent.tar" }}'
        wait_for("the driver", lambda: "driver.podman" in site.client.node("a").attributes)
        image = container_task("true", 'network_mode = "none"', driver="podman", image=f"{REGISTRY}/absent:1")
        planted = {
            "no-command": (task("main", "no-such-program"), 'command "no-such-program" was not found'),
            "no-artifact": (shell("main", "sleep 600", extra=artifact), "absent.tar"),
            "no-image": (image, f"{REGISTRY}/absent:1"),
        }
        for name, (block, _) in planted.items():
            run(site, job(name, block))
        for name, (_, cause) in planted.items():
            chain = of_job(site, name, "cannot-start")
            assert cause in chain.cause and chain.output is None and chain.severity == "critical"
    assert "absent:1" in paste(site, chain.next[-1]) and "cannot start" in said(site, "no-artifact")


def test_a_task_that_is_killed_for_memory_says_so_with_its_limit(site):
    if not Limits().enforced:
        pytest.skip("no memory cgroup can be made")
    run(site, job("greedy", task("main", "dd", "if=/dev/zero", "of=/dev/null", "bs=200M", "count=1")))
    chain = of_job(site, "greedy", "out-of-memory")
    assert "more than its 32 MB of memory" in chain.cause and chain.exit_code == 137
    assert "was killed for memory" in said(site, "greedy") and "greedy" in paste(site, chain.next[0])


@pytest.mark.parametrize("provider", ["nomad", "consul"])
def test_a_check_that_fails_after_the_deployment_is_named_with_its_output(site, provider):
    name = f"front-{provider}"
    run(site, server(name, provider))
    stable(site, name, 0)
    (allocation,) = site.fleet.running(name)
    sick = site.fleet.machines[allocation.node].folder(allocation) / "server/local/sick"
    sick.touch()

    chain = of_job(site, name, "unhealthy", lambda chain: "500" in chain.cause)
    assert f'the check "alive" of service "{name}" is critical' in chain.cause and chain.node == allocation.node
    assert "fails its health check" in said(site, name)
    assert [each.kind for each in site.client.why().attention.concerns if each.job_id == name] == ["unhealthy"]

    sick.unlink()
    wait_for("calm", lambda: not site.client.why(name).chains)


def test_copies_that_fail_only_on_one_kind_of_node_name_the_attribute_and_who_set_it(site):
    for node in "ab":
        site.alice.apply_node_meta(node, {"codec": "v1"})
    site.alice.apply_node_meta("b", {"codec": "v2", "owner": "video"})
    site.alice.apply_node_meta("a", {"owner": "video"})
    script = '[ "$CODEC" = v1 ] && exec sleep 600; echo "unknown codec" >&2; exit 4'
    player = shell("player", script, extra='env { CODEC = "${meta.codec}" }')
    run(site, job("player", EVERYWHERE, QUICK % "", player, attempts=1000, delay="1s"))

    chain = of_job(site, "player", "crash-loop", lambda chain: chain.differences)
    first = chain.differences[0]
    assert (chain.node, first.attribute, first.failing, first.healthy) == ("b", "meta.codec", ("v2",), ("v1",))
    by_key = {each.text.split()[0]: each for each in chain.changes}
    assert by_key["meta.codec"].actor == "alice" and by_key["meta.codec"].evidence
    assert not by_key["meta.owner"].evidence
    assert re.search(r"(?s)with evidence.*meta\.codec.*may be a coincidence.*meta\.owner", said(site, "player"))

    paste(site, chain.next[0])
    assert site.client.node("b").effective_meta["codec"] == "v1"


def reader(name, expression, script):
    data = text(f"V={expression}")
    template = f'template {{\n data = {data}\n destination = "secrets/env"\n env = true\n splay = "0s"\n }}'
    return job(name, QUICK % "", shell("main", script, extra=template), attempts=2, delay="500ms")


def test_a_crash_after_a_variable_changed_names_it_and_who_wrote_it_and_never_its_value(site):
    path = "nomad/jobs/billing"
    site.alice.put_variable(path, {"url": "first-value"})
    script = '[ "$V" = first-value ] && exec sleep 600; echo "cannot connect to $V" >&2; exit 5'
    run(site, reader("billing", f'{{{{ with nomadVar "{path}" }}}}{{{{ .url }}}}{{{{ end }}}}', script))
    stable(site, "billing", 0)
    site.alice.put_variable(path, {"url": SECRET})

    for ended in (False, True):
        if ended:
            site.fleet.finished(site.client.allocations("billing")[0])
        chain = of_job(site, "billing", "crash-loop", has_output)
        assert chain.output.stderr == ("cannot connect to [redacted]",)
    change = chain.changes[0]
    assert f'variable "{path}"' in change.text and change.actor == "alice" and change.evidence
    assert SECRET not in said(site, "-json", "billing")


def test_a_restart_names_the_templates_key_or_who_asked_for_it(site):
    def put(value):
        url = f"http://{site.cluster.env['CONSUL_HTTP_ADDR']}/v1/kv/app/level"
        httpx.put(url, content=value, trust_env=False).raise_for_status()

    put("info")
    run(site, reader("logger", '{{ key "app/level" }}', "exec sleep 600"))
    stable(site, "logger", 0)
    put("debug")
    chain = of_job(site, "logger", "restarted")
    assert 'Consul key "app/level"' in chain.changes[0].text and chain.severity == "notice"

    site.fleet.running("logger")
    wait_for("the restart", lambda: site.client.allocation(chain.allocation_id).state.tasks["main"].restarts)
    site.fleet.running("logger")
    operations_of(site.alice).restart_allocation(chain.allocation_id)
    chain = of_job(site, "logger", "restarted", lambda chain: "operator" in chain.cause)
    assert chain.changes[0].actor == "alice" and "by alice" in said(site, "logger")


def test_a_deployment_that_waits_to_be_promoted_gives_the_command_in_its_namespace(site):
    site.paste("serai namespace apply team")
    team, source = site.alice.in_namespace("team"), app("my$api", "good", update="canary = 1")
    run(site, source, team)
    wait_for("a stable version", lambda: team.job("my$api").state.stable_versions)
    run(site, source.replace("starting", "beginning"), team)

    chain = found(lambda: team.why("my$api"), "deployment", lambda chain: chain.severity == "warning")
    assert "waits to be promoted" in chain.summary
    assert "Other namespaces have 1 more" in said(site)
    paste(site, chain.next[0])
    wait_for("the promotion", lambda: 1 in team.job("my$api").state.stable_versions)


def test_a_move_names_the_drain_and_a_stuck_drain_names_what_holds_it(site):
    run(site, app("pair", "good", "count = 2", 'constraint {\n attribute = "${meta.pair}"\n value = "yes"\n }'))
    site.alice.apply_node_meta("a", {"pair": "yes"})
    stable(site, "pair", 0)
    try:
        site.alice.drain("a")
        chain = found(lambda: site.client.why(node="a"), "drain", lambda chain: chain.severity == "warning")
        assert 'job "pair"' in chain.cause and "${meta.pair} = yes" in chain.cause
        assert re.search(r"(?s)is stuck.*begun by alice", said(site, "a"))
        assert "drain" in {each.kind for each in site.client.why().attention.concerns}
        assert "meta.pair" in paste(site, chain.next[0])

        site.alice.apply_node_meta("b", {"pair": "yes"})
        wait_for("the end of the drain", lambda: not site.client.node("a").drain)
        moved = site.fleet.running("pair", 2)[0]
        (chain,) = site.client.why(allocation=moved.id).chains
        assert "moved from a to b" in chain.summary and chain.cause == "its node was drained"
        assert chain.changes[0].actor == "alice" and "The drain of a began" in said(site, moved.id)
    finally:
        site.client.end_drain("a")


def test_output_needs_the_right_to_read_logs_and_a_runner_that_is_away_holds_nothing_up(site):
    run(site, app("mail", "typo"))
    chain = of_job(site, "mail", "failed", has_output)
    narrow = site.token('namespace "default" { capabilities = ["read-job"] }').secret
    with serai.Client(site.origin, token=narrow) as client:
        assert client.why("mail").chains[0].output.missing == "this token lacks read-logs"
        assert "cannot parse" not in client.why(allocation=chain.allocation_id).model_dump_json()

    runner = site.runner(chain.node)
    runner.send_signal(signal.SIGSTOP)
    try:
        (unheard,) = json.loads(said(site, "-json", "mail"))["chains"]
        assert unheard["exit_code"] == 3 and "runner" in unheard["output"]["missing"]
        silent = found(lambda: site.client.why(node=chain.node), "runner-silent")
        assert silent.summary in said(site)
    finally:
        runner.send_signal(signal.SIGCONT)
    wait_for("the runner's return", lambda: site.client.node(chain.node).has_runner)


def test_a_crash_after_a_pools_sysctl_was_rolled_out_names_it(cluster):
    with kernel_apart(cluster) as namespace:
        namespace.probe(applies=True)
        env = {"SERAI_REDIS_URL": f"unix://{cluster.folder}/r.sock", "SERAI_NODE_POOL": "web", "SERAI_RAW_EXEC": "true"}
        cluster.start(*namespace.enter, require("serai"), "worker", "runner", env=env, log="runner")
        script = f'while [ "$(cat {FILE})" != 12345 ]; do sleep 0.2; done; echo "backlog too large" >&2; exit 6'
        source = job("proxy", shell("main", script)).replace("type =", 'node_pool = "web"\n type =')
        wait_for("the runner", lambda: cluster.client.nodes()[0].has_runner)
        cluster.client.submit(source).wait(timeout=60)
        wait_for(
            "the task",
            lambda: [each for each in cluster.client.allocations("proxy") if each.client_status == "running"],
        )
        assert apply(cluster, {KEY: 12345})[0] == 0

        chain = found(
            lambda: cluster.client.why("proxy"),
            "failed",
            lambda chain: has_output(chain) and "sysctl" in str(chain.changes),
        )
        (change,) = (each for each in chain.changes if each.kind == "sysctl")
        assert re.fullmatch(rf'sysctl\.{KEY} went from "\d+" to "12345" on local, as pool "web" sets it', change.text)
        assert not change.evidence and chain.output.stderr == ("backlog too large",)
