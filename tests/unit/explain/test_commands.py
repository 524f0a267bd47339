import json
import re
import shlex

import pytest
from click.testing import CliRunner

import serai
from serai.store.redis.connection import Store
from serai_workers.cli.commands import serai as cli
from tests.support.placing import node

pytestmark = pytest.mark.usefixtures("either_transport")

JOB = """
job "%s" {
  priority = %d
  group "app" {
    %s
    task "main" {
      driver = "docker"
      config { image = "x" }
      resources { memory = 3000 }
    }
  }
}
"""
SSD = 'constraint {\n attribute = "${meta.disk}"\n value = "ssd"\n}'


@pytest.fixture
def run(pipeline, monkeypatch):
    monkeypatch.setattr(Store, "open", lambda url, **options: pipeline.store)
    monkeypatch.setattr(Store, "close", lambda self: None)

    def invoke(*words):
        result = CliRunner().invoke(cli, words, catch_exceptions=False)
        pipeline.settle()
        return result.output

    return invoke


@pytest.mark.parametrize("obstacle", ["meta", "ineligible", "draining", "occupied"])
def test_the_command_that_why_suggests_places_the_job(pipeline, run, obstacle):
    client = pipeline.client
    client.report_nodes([node("a", meta={} if obstacle == "meta" else {"disk": "ssd"}).changed(id="")])
    if obstacle == "ineligible":
        client.set_eligibility("a", False)
    elif obstacle == "draining":
        client.drain("a")
    elif obstacle == "occupied":
        pipeline.run(JOB % ("filler", 10, ""))
    assert pipeline.run(JOB % ("web", 50, SSD)).failures
    assert "1 job blocked: web." in run("why")

    run(*shlex.split(re.search(r"run `serai (.*?)`", run("why", "web"))[1]))

    assert len(pipeline.live("web")) == 1
    assert json.loads(run("why", "-json", "web"))["status"] == "settled"


def test_drift_lists_an_allocation_once_its_node_changes(pipeline, run):
    pipeline.client.report_nodes([node("a", meta={"disk": "ssd"}).changed(id="")])
    pipeline.run(JOB % ("web", 50, SSD))
    assert json.loads(run("drift", "-json"))["allocations"] == []
    pipeline.client.apply_node_meta("a", {"disk": "h\x1b[2Jdd"})
    assert re.search(r"web\.app\[0\] +a +meta\.disk = ssd \(is h\\x1b\[2Jdd\)", run("drift"))
    assert pipeline.client.in_namespace("other").drift() == []


def test_why_refuses_an_unknown_job(pipeline):
    with pytest.raises(serai.NotFoundError, match="nope"):
        pipeline.client.why("nope")
