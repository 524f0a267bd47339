import json
import os

import pytest
from click import UsageError
from click.testing import CliRunner

from serai import InputError, NotFoundError
from serai.rehearsal.rehearse import Rehearser
from serai.store.redis.connection import Store
from serai_workers.cli.commands import serai as cli
from tests.support.samples import job, needs, node

pytestmark = pytest.mark.usefixtures("either_transport")


@pytest.fixture(autouse=True)
def client(pipeline, either_transport, monkeypatch):
    """`db` can run only on a1, and `web` is on b1."""
    monkeypatch.setattr(Store, "open", lambda url, **options: pipeline.store)
    monkeypatch.setattr(os, "environ", {key: value for key, value in os.environ.items() if key == "SERAI_ADDR"})
    pipeline.client.report_nodes([node("b1", meta={"rack": "b"})])
    pipeline.run(job("web"))
    pipeline.client.report_nodes([node("a1", attributes={"ssd": "on"}, meta={"rack": "a"})])
    pipeline.run(job("db", group=needs("ssd")))
    return pipeline.client


def run(*words, code=0):
    result = CliRunner().invoke(cli, words, catch_exceptions=False, standalone_mode=False)
    assert result.return_value == code, result.output
    return result


def test_harm_has_an_exit_code_of_its_own_and_a_table():
    assert run("rehearse", "meta.rack=a", code=2).stdout.splitlines() == [
        "Harm: losing a1 would leave 1 job with no copy of a group.",
        "",
        "Short of copies",
        "Job  Task Group  Count  Before  After  Why the rest wait",
        'db   g           1      1       none   1 node left, 1 ruled out by "${attr.ssd} = on"',
        "",
        "Moves",
        "Job  Allocation  From  To",
        "db   db.g[0]     a1    (waits for a node)",
    ]
    found = json.loads(run("rehearse", "-json", "-lose", "b1").stdout)
    assert (found["harmful"], [move["to_node"] for move in found["moves"]]) == (False, ["a1"])


def test_each_prints_the_failures_that_are_not_absorbed():
    shown = run("rehearse", "-each", "meta.rack", code=2).stdout
    assert shown.startswith("Harm: the fleet cannot absorb 1 of 2 single failures of meta.rack.\n\nmeta.rack=a (a1)\n")
    assert json.loads(run("rehearse", "-each=node", "-add-node=a1", "-json").stdout)["tried"] == 3


def test_a_pool_file_as_saved_on_windows_is_rehearsed_and_a_bad_one_is_refused(tmp_path):
    file = tmp_path / "pools.tfvars"
    taint = 'node_pools_taints = {\n all = [{ key = "gpu", value = "yes", effect = "NO_SCHEDULE" }]\n}\n'
    file.write_text(taint, encoding="utf-8-sig", newline="\r\n")
    assert "a constraint on its taint gpu" in run("rehearse", "-pools", str(file), code=2).stdout
    file.write_text("node_pools_taints = {")
    with pytest.raises(InputError):
        run("rehearse", "-pools", str(file))


def test_mistakes_are_errors():
    with pytest.raises(NotFoundError, match=r'did you mean "meta\.rack"'):
        run("rehearse", "-each", "meta.rakc")
    mistakes = {
        "rehearse": "Name nodes to lose",
        "rehearse a1 -force": "go with -drain",
        "rehearse a1 -var a=b": "go with -pools",
        "node drain -disable -dry-run a1": "go with -enable",
    }
    for line, message in mistakes.items():
        with pytest.raises(UsageError, match=message):
            run(*line.split())


def test_a_dry_run_of_a_drain_changes_nothing(client):
    assert "draining a1 would leave 1 job" in run("node", "drain", "-dry-run", "a1", code=2).stdout
    assert json.loads(run("node", "drain", "-enable", "-dry-run", "-force", "-json", "b1").stdout)["harmful"] is False
    assert all(each.available for each in client.nodes())


def test_a_harmful_drain_warns_first_and_safe_refuses_it(client):
    refused = run("node", "drain", "-enable", "-safe", "a1", code=2)
    assert 'Warning: job "db", group "g", would have none of 1' in refused.stderr and not client.node("a1").drain
    assert "Warning" not in run("node", "drain", "-enable", "-safe", "-detach", "b1").stderr
    started = run("node", "drain", "-enable", "-detach", "-json", "a1")
    assert started.stderr.index("Warning") < started.stderr.index("drain strategy set")
    assert json.loads(started.stdout)["drain"]


def test_a_drain_that_cannot_be_rehearsed_starts_unless_it_is_to_be_safe(client, monkeypatch):
    def fail(self, scenario):
        raise NotFoundError("No such call.")

    monkeypatch.setattr(Rehearser, "rehearse", fail)
    with pytest.raises(NotFoundError):
        run("node", "drain", "-enable", "-safe", "b1")
    assert not client.node("b1").drain
    assert "could not be rehearsed" in run("node", "drain", "-enable", "-detach", "b1").stderr
    assert client.node("b1").drain
