"""`-filter` on the commands that list."""

import json

import pytest
from click.testing import CliRunner

from serai.model.service_instance import ServiceInstance
from serai.store.jobs import services
from serai_workers.cli.commands import serai as cli
from tests.support.api import serving
from tests.support.placing import node
from tests.support.stories import small_job

# Each command has two records to list, and the filter takes one, whose JSON has the text.
CASES = {
    "node status": ("Meta.rack == r2", '"two"'),
    "pool nodes default": ("Meta.rack == r2", '"two"'),
    "pool list": ("Name != default", '"gpu"'),
    "pool jobs default": ("TaskGroups.0.Tasks.0.Resources.MemoryMB == 32", '"api"'),
    "eval list": ("JobID == api", '"api"'),
    "deployment list": ("JobID == api", '"api"'),
    "service info shop": ("Port == 81", "81"),
    "var list": ('Path matches "^b/"', '"b/c"'),
}


@pytest.fixture
def serai(pipeline, tmp_path, monkeypatch):
    monkeypatch.setenv("SERAI_KEY_FILE", str(tmp_path / "root.key"))
    client = pipeline.client
    client.report_nodes(
        [node(name).changed(id="", meta={"rack": rack}) for name, rack in (("one", "r1"), ("two", "r2"))]
    )
    client.apply_pools('node_pool "gpu" {}')
    for path in ("a", "b/c"):
        client.put_variable(path, {"k": "v"})
    pipeline.run(small_job("api", memory_mb=32, needs="driver.docker"))
    (web,) = pipeline.run(small_job("web", needs="driver.docker")).placements
    place = {"job_id": "web", "allocation_id": web.id, "node_id": web.node_id, "node": web.node, "datacenter": "dc1"}
    offered = [ServiceInstance(id=str(port), name="shop", port=port, **place) for port in (80, 81)]
    services.set_on_node(pipeline.store, web.node_id, offered)
    with serving(pipeline, data_dir=tmp_path) as http:
        yield lambda *words: CliRunner().invoke(
            cli, words, env={"SERAI_ADDR": str(http.base_url)}, standalone_mode=False
        )


def test_each_list_shows_only_what_matches(serai):
    for words, (expression, text) in CASES.items():
        assert len(json.loads(serai(*words.split(), "-json").stdout)) == 2, words
        (shown,) = json.loads(serai(*words.split(), "-json", "-filter", expression).stdout)
        assert text in json.dumps(shown), words


def test_a_filter_that_cannot_be_carried_out_is_refused(serai):
    assert 'has no field "name"' in str(serai("node", "status", "-filter", "name == one").exception)
    assert "cannot go with a node's name" in str(serai("node", "status", "-filter", "Name == one", "one").exception)
