"""`import`, `why -from` and `rehearse -from` on a real Nomad server, with ACLs and fake nodes."""

import json
import re
import shlex
from contextlib import closing
from pathlib import Path

import pytest

from serai import Node
from serai.nomad import api
from serai.nomad.copying import copy_cluster
from serai.nomad.inventory import Inventory, Selection
from serai.nomad.reader import NomadReader
from serai.nomad.settings import NomadSettings
from tests.support.cluster import Cluster
from tests.support.fleet import job, shell
from tests.support.nomad import ROOT_TOKEN, Nomad, recording_proxy
from tests.support.programs import wait_for

PAGE = Path(__file__).parents[3] / "docs/start/beside-nomad.md"
SECRET = "marked-s3cret"
APP = shell("app", "exec sleep 600")
GPU = {"Vendor": "nvidia", "Type": "gpu", "Name": "T4", "Instances": [{"ID": "GPU-1", "Healthy": True}]}
ON_GPU = 'task "app" {\ndriver = "raw_exec"\nconfig { command = "true" }\nresources {\ndevice "gpu" {}\n}\n}\n'
PORT = 'network {\nport "http" { static = 8080 }\n}\n'
MESH = 'network { mode = "bridge" }\nservice {\nname = "api"\nport = "80"\nconnect {\nsidecar_service {}\n}\n}\n'
READER = 'namespace "*" { policy = "read" }\nnode { policy = "read" }\n'


def on_rack(rack):
    return f'constraint {{\nattribute = "${{meta.rack}}"\nvalue = "{rack}"\n}}\n'


def having(setting, text):
    return text.replace("{", f"{{\n{setting}\n", 1)


JOBS = {
    "web": job("web", "count = 2\n", PORT, APP),
    "second": job("second", PORT, APP),
    "train": job("train", "count = 2\n", ON_GPU),
    "far": job("far", on_rack("r9"), APP),
    "mesh": job("mesh", MESH, APP),
    "vm": job("vm", 'task "vm" {\ndriver = "qemu"\nconfig { image_path = "a" }\n}\n'),
    "till": having('namespace = "shop"', job("till", on_rack("r1"), APP)),
    "report": having("parameterized {}", job("report", APP, kind="batch")),
    "once": job("once", APP, kind="batch"),
    "old": job("old", APP),
}


@pytest.fixture(scope="module")
def nomad():
    with Nomad(acl=True) as server:
        server.request("POST", "/v1/namespace/shop", {"Name": "shop", "Description": "Tills"})
        server.request("POST", "/v1/node/pools", {"Name": "spare", "Meta": {"team": "a"}})
        server.add_node("n1", meta={"rack": "r1"}, resources={"Devices": [GPU]})
        server.add_node("n2", meta={"rack": "r2"})
        for text in JOBS.values():
            server.run(text)
        server.request("POST", "/v1/job/report/dispatch", {})
        server.wait_for_evaluation(server.request("DELETE", "/v1/job/old")["EvalID"])
        server.request("PUT", "/v1/var/nomad/jobs/till", {"Items": {"key": SECRET}}, namespace="shop")
        yield server


@pytest.fixture(scope="module")
def commands(tmp_path_factory):
    """Runs commands where no Redis does."""
    with closing(Cluster(tmp_path_factory.mktemp("nothing"))) as cluster:
        cluster.env["NOMAD_TOKEN"] = ROOT_TOKEN
        yield cluster


def test_an_import_only_reads_and_its_blocked_job_is_explained_here(nomad, cluster, monkeypatch):
    cluster.env["SERAI_KEY_FILE"] = str(cluster.folder / "root.key")
    monkeypatch.setenv("SERAI_KEY_FILE", cluster.env["SERAI_KEY_FILE"])
    client = cluster.boot()
    with recording_proxy(nomad.address) as proxy:
        # As in the shell of someone who runs Nomad, and also has a token for serai.
        env = {"NOMAD_ADDR": proxy.address, "NOMAD_TOKEN": ROOT_TOKEN, "SERAI_TOKEN": "serai-token"}
        code, planned = cluster.run("import", "-from", proxy.address, "-dry-run", env=env)
        assert (code, client.in_namespace("*").jobs()) == (0, []), planned
        assert [each.path for each in proxy.requests if each.path.startswith("/v1/var/")] == []
        code, done = cluster.run("import", "-from", proxy.address, "-verbose", env=env)
        assert code == 0, done
    assert {each.command for each in proxy.requests} == {"GET"}
    assert {each.headers["X-Nomad-Token"] for each in proxy.requests} == {ROOT_TOKEN}
    assert not any("serai-token" in str(each.headers) for each in proxy.requests)

    assert re.search(r"web +would run +2 allocations", planned)
    assert re.search(r"far +would wait .* no node has meta.rack = r9", planned)
    assert re.search(r'vm +would not start .* the driver "qemu"', planned)
    assert "run 8 jobs here as well as on Nomad" in planned
    assert "Imported 8 jobs, 1 variable, 1 pool and 1 namespace" in done
    assert SECRET not in planned + done + cluster.logs(1000) + cluster.run("events")[1]

    assert {each.stored.job.id for each in client.in_namespace("*").jobs()} == JOBS.keys() - {"once", "old"}
    assert client.in_namespace("shop").variable("nomad/jobs/till").items == {"key": SECRET}
    assert client.pool("spare").pool.node_meta == {"team": "a"}
    assert client.nodes() == []
    # Its own file is no change: nothing of Nomad's making is left in it, or is there twice.
    assert client.plan(JOBS["mesh"]).diff["Type"] == "None"

    client.report_nodes([client_node("m1")])
    wait_for("the placement", lambda: len(client.allocations("web")) + len(client.allocations("second")) == 1)
    (group,) = client.why("far").groups
    assert [each.wanted for each in group.blockers] == ["${meta.rack} = r9"]

    client.scale("web", 5).wait(timeout=60)
    code, again = cluster.run("import", "-from", nomad.address, env={"NOMAD_TOKEN": ROOT_TOKEN})
    assert (code, client.job("web").stored.job.groups[0].count) == (0, 5), again
    assert "1 different here, 7 here already" in again and "Imported nothing" in again


def client_node(name):
    sizes = {"cpu_mhz": 4000, "memory_mb": 4096, "disk_mb": 10_000}
    return Node(name=name, attributes={"driver.raw_exec": "1"}, meta={"rack": "r1"}, **sizes)


@pytest.mark.parametrize(("name", "blocker"), [("second", "port"), ("train", "devices")])
def test_why_counts_the_ports_and_devices_that_nomad_has_given_out(nomad, commands, name, blocker):
    with recording_proxy(nomad.address) as proxy:
        code, text = commands.run("why", "-from", proxy.address, "-json", name)
    assert code == 0, text
    (group,) = json.loads(text)["groups"]
    assert (
        group["unplaced"] == nomad.request("GET", f"/v1/job/{name}/summary")["Summary"][group["group"]]["Queued"] == 1
    )
    assert {each["kind"] for each in group["conditions"] if each["passing"] < each["nodes"]} >= {blocker}
    assert {each.command for each in proxy.requests} == {"GET"}
    assert [each.path for each in proxy.requests if each.path.startswith("/v1/var")] == []


def test_the_command_that_why_suggests_places_the_job_on_nomad(nomad, commands):
    node_id = nomad.add_node("n3", pool="spare")
    nomad.request("POST", f"/v1/node/{node_id}/eligibility", {"Eligibility": "ineligible"})
    nomad.run(having('node_pool = "spare"', job("late", APP)))
    try:
        _, text = commands.run("why", "-from", nomad.address, "late")
        program, *arguments = shlex.split(re.search(r"run `(.*?)`", text)[1])
        assert commands.run(*arguments, program=program)[0] == 0 and program == "nomad"
        assert [each["NodeID"] for each in nomad.wait_for_allocations("late")] == [node_id]
    finally:
        nomad.wait_for_evaluation(nomad.request("DELETE", "/v1/job/late")["EvalID"])
        nomad.request("PUT", f"/v1/node/{node_id}/purge")


def test_a_rehearsal_finds_the_jobs_that_a_rack_takes_with_it(nomad, commands):
    code, text = commands.run("rehearse", "-from", nomad.address, "-json", "meta.rack=r1")
    left = {each["job"]: each["after"] for each in json.loads(text)["shortfalls"]}
    assert (code, left) == (2, {"shop/till": 0, "default/train": 0, "default/web": 1})


def test_an_answer_says_what_the_token_could_not_see(nomad, commands):
    env = {"NOMAD_TOKEN": nomad.token(READER.replace("*", "default"))}
    code, text = commands.run("why", "-from", nomad.address, "far", env=env)
    assert code == 0 and 'Job "far" is blocked' in text
    assert "rests on a part of the cluster" in text and "shown only 1 namespace (default)" in text
    assert "Left out the scheduler's configuration" in text
    code, text = commands.run("rehearse", "-from", nomad.address, "-json", "meta.rack=r1", env=env)
    answer, _ = json.JSONDecoder().raw_decode(text, text.index("{"))
    assert "Only a part of the Nomad was read, so there may be more harm." in answer["notes"]


def reader_of(nomad, token):
    return NomadReader(api.NomadApi(NomadSettings.read(nomad.address, {"NOMAD_TOKEN": token})))


def test_the_documented_policy_gets_no_warning_and_every_page(nomad, monkeypatch):
    monkeypatch.setattr(api, "PAGE_SIZE", 1)
    reader = reader_of(nomad, nomad.token(re.search(r"(?s)```hcl\n(.*?)```", PAGE.read_text())[1]))
    with closing(reader.api):
        copy = copy_cluster(reader)
        assert (reader.left_out, reader.doubts) == ([], [])
        inventory = Inventory(reader, Selection())
        assert list(inventory.variable_items(inventory.variable_names()).values()) == [{"key": SECRET}]
    assert copy.versions.keys() == {
        f"{each['Namespace']}/{each['ID']}" for each in nomad.request("GET", "/v1/jobs", namespace="*")
    }
    assert len(copy.allocations) == len(nomad.request("GET", "/v1/allocations", namespace="*"))
    assert {node.name for node in copy.nodes} == {"n1", "n2"}


def test_a_namespace_that_is_denied_or_only_listed_is_not_passed_over(nomad):
    denied = reader_of(nomad, nomad.token(READER + 'namespace "shop" { policy = "deny" }'))
    listed = reader_of(nomad, nomad.token(READER + 'namespace "shop" { capabilities = ["list-jobs"] }'))
    for reader in (denied, listed):
        with closing(reader.api):
            assert "shop/till" not in copy_cluster(reader).versions
    assert "shown only 1 namespace" in denied.doubts[0]
    assert {"job shop/till: the token may not read it"} < set(listed.left_out)


@pytest.mark.parametrize(
    ("token", "message"),
    [("", "wants a token: set NOMAD_TOKEN"), (ROOT_TOKEN.replace("5", "6"), "refuses NOMAD_TOKEN")],
)
def test_without_a_good_token_the_error_says_so(nomad, commands, token, message):
    code, text = commands.run("why", "-from", nomad.address, env={"NOMAD_TOKEN": token})
    assert code == 1 and message in text and len(text.splitlines()) == 1
