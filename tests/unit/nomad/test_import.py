"""`serai import`, into a cluster behind a real api worker."""

import json
import re

import pytest
from click.testing import CliRunner
from structlog.testing import capture_logs

from serai.client import connecting
from serai.model.problem import SeraiError
from serai_workers.cli.commands import serai as cli
from serai_workers.cli.node.fleet_file import read_fleet
from serai_workers.cli.nomad import importing
from tests.support import placing
from tests.support.api import serving
from tests.support.fake_nomad import allocation, fake_nomad, job
from tests.support.nomad import recording_proxy
from tests.support.programs import free_ports
from tests.support.variables import MARK, key_file  # noqa: F401

BATCH = 'type = "batch"'


@pytest.fixture(autouse=True)
def no_cluster(monkeypatch, tmp_path):
    for name in ("SERAI_ADDR", "SERAI_REDIS_URL", "SERAI_TOKEN", "NOMAD_ADDR", "NOMAD_TOKEN"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("SERAI_DATA_DIR", str(tmp_path))
    monkeypatch.setattr(connecting, "DEFAULT_URL", f"redis://127.0.0.1:{free_ports(1)[0]}/0")


@pytest.fixture
def client(pipeline, monkeypatch, no_cluster):
    # The workers' threads would log into the output of the command.
    with capture_logs(), serving(pipeline, acl=False) as http:
        pipeline.client.url = str(http.base_url).rstrip("/")
        monkeypatch.setenv("SERAI_ADDR", pipeline.client.url)
        yield pipeline.client


def run(nomad, *arguments, **options):
    arguments = ["import", "-from", nomad.address, *arguments]
    return CliRunner().invoke(cli, arguments, catch_exceptions=False, standalone_mode=False, **options)


def report(nomad, *arguments):
    items = json.loads(run(nomad, "-json", *arguments).stdout)["items"]
    return {each["name"]: each["outlook"] or each["action"] for each in items if each["kind"] != "namespace"}


def test_a_dry_run_needs_no_cluster_and_places_the_jobs_together():
    jobs = [job(name, "count = 2") for name in "ab"] + [
        job("odd", config="newer_option = true"),
        job("bad", Priority=900),
    ]
    with fake_nomad(jobs=jobs) as nomad:
        assert report(nomad, "-dry-run") == {"a": "runs", "b": "waits", "odd": "fails", "bad": "refused"}
        assert "tried on Nomad's nodes" in run(nomad, "-dry-run").stdout
        with pytest.raises(SeraiError, match="Redis"):
            run(nomad)


def test_a_job_that_runs_on_nomad_is_not_crowded_out_by_one_that_waits_there():
    with fake_nomad(jobs=[job("a", "count = 3"), job("z")], allocations=[allocation("z")]) as nomad:
        assert report(nomad, "-dry-run") == {"a": "waits", "z": "runs"}


def test_jobs_are_tried_on_this_clusters_nodes_if_it_has_any(client):
    client.report_nodes([placing.node("m1").changed(id="", attributes={})])
    with fake_nomad(jobs=[job("a")]) as nomad:
        assert report(nomad, "-dry-run") == {"a": "waits"}
        assert report(nomad, "-dry-run", "-nomad-nodes") == {"a": "runs"}
    assert client.jobs() == []


def test_no_work_is_done_twice(client):
    jobs = [
        job("stopped", Stop=True),
        job("ended", head=BATCH, Status="dead"),
        job("begun", head=BATCH, JobSummary={"Summary": {"g": {"Running": 1}}}),
        job("child", head=BATCH, ParentID="parent"),
        job("parent", head=f"{BATCH}\nparameterized {{}}"),
        job("queued", head=BATCH, JobSummary={"Summary": {"g": {"Queued": 1, "Running": 0}}}),
        job("idle", "count = 0", Status="dead"),
    ]
    with fake_nomad(jobs=jobs) as nomad:
        result = run(nomad)
    assert [each.stored.job.id for each in client.jobs()] == ["idle", "parent", "queued"]
    assert "run 3 jobs here as well as on Nomad" in result.stderr and result.return_value == 0


def test_what_is_here_stays_unless_overwriting_is_asked_for(client):
    with fake_nomad(jobs=[job("a")], variables={"db": {"key": "first"}}) as nomad:
        run(nomad)
        assert report(nomad) == {"db": "same", "a": "same"}
    client.stop("a").wait(timeout=60)
    with fake_nomad(jobs=[job("a", "count = 2")], variables={"db": {"key": MARK}}) as nomad:
        assert report(nomad) == {"db": "differs", "a": "differs"}
        assert client.variable("db").items == {"key": "first"}
        assert "differs here  in Count\n" in run(nomad, "-dry-run").output
        result = run(nomad, "-overwrite", "-verbose")
    stored = client.job("a").stored
    assert (client.variable("db").items, stored.job.groups[0].count, stored.stop) == ({"key": MARK}, 2, True)
    assert MARK not in result.output


def test_named_jobs_come_stopped_with_their_file_and_their_variables(client):
    variables = {path: {"k": "v"} for path in ("nomad/jobs", "nomad/jobs/a/g", "nomad/jobs/ab", "other")}
    with fake_nomad(jobs=[job("a"), job("ab")], variables=variables) as nomad:
        nomad.answers["/v1/job/a/submission"] = (200, {"Source": "# mine", "Format": "hcl2"})
        output = run(nomad, "-stopped", "a").output
        assert "as well as" not in output and "serai job start" in output
        with pytest.raises(SeraiError, match='No job of Nomad\'s matches "c"'):
            run(nomad, "c")
    assert [(each.stored.job.id, each.stored.stop) for each in client.jobs()] == [("a", True)]
    assert [each.path for each in client.variables()] == ["nomad/jobs", "nomad/jobs/a/g"]
    assert client._cluster.job_source("default/a", None).text == "# mine"
    client.start("a").wait(timeout=60)
    assert not client.job("a").stored.stop


def test_what_cannot_be_brought_is_named_and_the_rest_comes(client):
    variables = {"hidden": {"k": MARK}, "large": {"k": MARK * 10_000}, "fine": {"k": MARK}, "leader": None}
    with fake_nomad(jobs=[job("a"), job("bad", Priority=900)], variables=variables) as nomad:
        nomad.answers["/v1/var/hidden"] = (403, "")
        result = run(nomad)
    assert result.return_value == importing.EXIT_INCOMPLETE
    assert re.search("bad +is refused .*priority", result.stdout, re.I)
    assert "Left out variable default/hidden" in result.stdout and "Variable large was refused" in result.stdout
    assert "Variable leader was skipped" in result.stdout
    assert "Imported 1 job and 1 variable" in result.stdout and MARK not in result.output


def test_nomads_nodes_go_to_a_file_and_take_no_work_here(client, tmp_path):
    with fake_nomad(jobs=[job("a")], allocations=[allocation("a")]) as nomad:
        run(nomad, "-fleet", str(tmp_path / "fleet.json"))
    fleet = read_fleet(str(tmp_path / "fleet.json"))
    assert ([node.name for node in fleet.nodes], len(fleet.allocations)) == (["n1"], 1)
    assert (client.nodes(), client.allocations("a")) == ([], [])


def test_each_token_goes_only_to_its_own_cluster(client):
    with fake_nomad(jobs=[job("a")]) as nomad, recording_proxy(client.url) as serai:
        for own in ({}, {"SERAI_TOKEN": "serais"}):
            env = {"NOMAD_ADDR": nomad.address, "NOMAD_TOKEN": "nomads", "SERAI_ADDR": serai.address} | own
            run(nomad, env=env)
    assert serai.requests and not any("nomads" in str(each.headers) for each in serai.requests)
    assert {each.headers["X-Nomad-Token"] for each in nomad.requests} == {"nomads"}
    assert not any("serais" in str(each.headers) for each in nomad.requests)


def test_nomad_is_never_taken_for_the_target():
    with fake_nomad() as nomad:
        run(nomad, "-dry-run", env={"NOMAD_ADDR": nomad.address})
        assert all(each.path.startswith("/v1/") for each in nomad.requests)
    address = f"http://127.0.0.1:{free_ports(1)[0]}"
    with pytest.raises(SeraiError, match="they must differ"):
        CliRunner().invoke(cli, ["import", "-from", address, "-address", address], catch_exceptions=False)


@pytest.mark.parametrize(("answer", "imported"), [("n\n", 0), ("y\n", 1)])
def test_on_a_terminal_it_asks_first(client, monkeypatch, answer, imported):
    monkeypatch.setattr(importing, "_on_terminal", lambda: True)
    with fake_nomad(jobs=[job("a")]) as nomad:
        CliRunner().invoke(cli, ["import", "-from", nomad.address], input=answer)
    assert len(client.jobs()) == imported
