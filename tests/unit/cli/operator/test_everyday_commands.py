"""`serai status`, `search`, `job inspect -hcl`, `eval delete`, `snapshot inspect`, and Nomad's other names."""

import json
import os
from pathlib import Path

import click
import pytest
from click.testing import CliRunner

from serai.model.problem import SeraiError
from serai.store.redis.connection import Store
from serai_workers.cli.commands import serai
from serai_workers.cli.operator.doctor import cluster as doctor
from tests.support.samples import job, node


@pytest.fixture(autouse=True)
def client(pipeline, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(os, "environ", {})
    monkeypatch.setattr(Store, "open", lambda *_, **__: pipeline.store)
    monkeypatch.setattr(Store, "close", lambda _: None)
    pipeline.client.report_nodes([node("box")])
    pipeline.run(job("web"))
    return pipeline.client


def run(*words):
    try:
        return CliRunner().invoke(serai, words, standalone_mode=False, catch_exceptions=False).output
    except click.ClickException as error:
        return error.format_message()
    except SeraiError as error:
        return str(error)


def test_status_prefers_a_whole_id_and_lists_what_a_prefix_could_mean(client, pipeline):
    pipeline.run(job("web-2"))
    client.apply_pools('node_pool "web" {}')
    assert run("status", "-json", "web") == run("job", "status", "-json", "web")
    assert run("status", "we") == 'Several IDs start with "we": job web, job web-2, pool web'
    assert "Nothing has an ID" in run("status", "xyz")
    assert "web-2" in run("status")


def test_status_finds_a_node_by_name_and_an_allocation_in_any_namespace(client, pipeline):
    client.in_namespace("shop").submit(job("cart"))
    pipeline.settle()
    (allocation,) = client.in_namespace("shop").allocations("cart")
    assert json.loads(run("status", "-json", allocation.id[:8]))["job_id"] == "cart"
    assert allocation.node_id in run("status", "box")
    assert "Nothing has an ID" in run("status", "cart")
    assert run("status", "-namespace=*", "-json", "cart") == run("job", "status", "-namespace=shop", "-json", "cart")


def test_search_shows_where_a_name_is():
    assert run("search", "APP:").splitlines()[1].split(None, 2) == ["images", "app:1", "default > web > g > t"]
    assert run("search", "-context=nodes", "app:") == "No matches found\n"


def test_inspect_gives_a_pipe_the_exact_text(pipeline):
    pipeline.run(text := "# \x1b[31m\tcolour é\n" + job("odd").rstrip())
    assert run("job", "inspect", "-hcl", "odd") == run("inspect", "-hcl", "odd") == text
    assert "goes with -hcl" in run("job", "inspect", "-with-vars", "odd")


def test_deleting_by_a_filter_needs_a_yes(client):
    assert "matches 1 evaluation: add -yes" in run("eval", "delete", "-filter", "Priority == 50")
    assert "either" in run("eval", "delete")
    assert len(client.evaluations()) == 1


def test_a_damaged_snapshot_is_named(client):
    client.save_snapshot("whole")
    Path("half").write_bytes(Path("whole").read_bytes()[:200])
    assert ["Jobs", "1"] in [line.split()[:2] for line in run("snapshot", "inspect", "whole").splitlines()]
    assert run("snapshot", "inspect", "half") == "half is not a serai snapshot, or is damaged."


def test_a_pause_shows_wherever_an_operator_would_look(client):
    assert "Pause Eval Broker             = true" in run(
        "operator", "scheduler", "set-config", "-pause-eval-broker=true"
    )
    assert "-pause-eval-broker=false" in run("queue", "status")
    queues = [each.changed(workers=("one",)) for each in client.queues()]
    assert [each.check for each in doctor.workers(queues) if "paused" in each.message] == ["workers.placement"]


@pytest.mark.parametrize(
    ("words", "feature"),
    [
        ("sentinel list", "Sentinel"),
        ("server join a", "gossip"),
        ("volume snapshot list -help", "CSI"),
        ("fmt", "formatter"),
    ],
)
def test_a_command_that_serai_lacks_names_its_feature(words, feature):
    assert run(*words.split()).startswith(f"serai has no {feature}")
