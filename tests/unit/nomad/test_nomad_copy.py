"""Nomad's records as serai's, and the questions that are put to a copy of them."""

import json

import pytest
from click.testing import CliRunner

from serai.cluster.nomad_copy import NomadOperations
from serai.model.device import devices_in
from serai.model.problem import SeraiError
from serai.model.rehearsal import Scenario
from serai.nomad.allocations import allocation_of, deployment_of
from serai.nomad.jobs import as_stored, as_submitted
from serai.nomad.nodes import node_of
from serai.validation import admit
from serai_workers.cli.commands import serai as cli
from tests.support.fake_nomad import NODE_ID, allocation, fake_nomad, job, node

MESH = 'network { mode = "bridge" }\nservice {\nname = "api"\nport = "80"\nconnect {\nsidecar_service {}\n}\n}\n'
VOLUME = 'volume "v" {\ntype = "host"\nsource = "data"\naccess_mode = "single-node-single-writer"\n}'


def constraint(attribute, operator, value):
    return {"LTarget": f"${{{attribute}}}", "Operand": operator, "RTarget": value}


def test_nomads_implicit_constraints_count_there_and_are_not_imported():
    found = job("web", MESH)
    own, implicit = constraint("meta.rack", "=", "r1"), constraint("attr.consul.version", "semver", ">= 1.8.0")
    found["TaskGroups"][0]["Constraints"] = [own, implicit]
    there = as_stored(found).job.groups[0].constraints
    assert [(each.value, each.implied_by) for each in there] == [("r1", ""), (">= 1.8.0", 'service "api"')]
    (here,) = admit(as_submitted(found)).groups
    assert [each.value for each in here.constraints if not each.implicit] == ["r1"]
    assert [task.name for task in here.tasks] == ["app", "connect-proxy-api"]


def test_a_constraint_that_only_looks_implicit_is_imported():
    found = job("web")
    found["TaskGroups"][0]["Constraints"] = [constraint("attr.consul.version", "semver", ">= 1.8.0")]
    assert len(as_submitted(found).groups[0].constraints) == 1


def test_a_node_keeps_its_networks_reservations_drivers_and_devices():
    addresses = [("default", "10.0.0.1"), ("default", "::1"), ("lan", "10.1.0.1"), ("lan", "10.1.0.2")]
    gpus = {"Vendor": "nvidia", "Type": "gpu", "Name": "Tesla T4", "Attributes": {"memory": {"Int": 16, "Unit": "GiB"}}}
    gpus["Instances"] = [{"ID": "GPU-1", "Healthy": True}, {"ID": "MIG/2", "Healthy": False}]
    resources = {
        "NodeNetworks": [{"Addresses": [{"Alias": alias, "Address": address} for alias, address in addresses]}],
        "Networks": [{"Mode": "host"}, {"Mode": "cni/flat"}],
        "Devices": [gpus],
    }
    found = node_of(
        node(
            NodeResources=resources,
            ReservedResources={"Memory": {"MemoryMB": 24}, "Networks": {"ReservedHostPorts": "22, 80-82"}},
            Drivers={"docker": {"Detected": True, "Healthy": False, "HealthDescription": "no daemon"}},
            Status="disconnected",
            DrainStrategy={"Deadline": 0, "ForceDeadline": "0001-01-01T00:00:00Z", "StartedAt": "1970-01-01T00:01:00Z"},
        ),
        {},
    )
    assert (found.address, found.host_networks) == ("10.0.0.1", {"lan": "10.1.0.1", "lan@10.1.0.2": "10.1.0.2"})
    assert (found.usable[1], found.reserved.ports) == (1000, (22, 80, 81, 82))
    assert (found.status, found.drain.started_at, found.drain.deadline_at) == ("down", 60, None)
    assert found.attributes["driver.docker"] == "unhealthy: no daemon"
    assert found.attributes["network.mode.bridge"] == "false" and "plugins.cni.network.flat" in found.attributes
    devices = [(each.model, each.healthy, each.attributes["memory"]) for each in devices_in(found.attributes)]
    assert devices == [("Tesla T4", True, "16 GiB"), ("Tesla T4", False, "16 GiB")]


def test_tasks_that_never_run_together_share_their_memory():
    sizes = {"init": 500, "proxy": 100, "app": 300, "tidy": 550}
    resources = {
        "Tasks": {name: {"Cpu": {"CpuShares": 1}, "Memory": {"MemoryMB": size}} for name, size in sizes.items()},
        "TaskLifecycles": {
            "init": {"Hook": "prestart"},
            "proxy": {"Hook": "prestart", "Sidecar": True},
            "tidy": {"Hook": "poststop"},
        },
    }
    assert allocation_of(allocation("web", AllocatedResources=resources), None, None).claim.memory_mb == 600


def test_a_task_killed_for_memory_on_a_node_that_does_not_answer_is_explained():
    killed = {"Type": "Terminated", "Time": 10**18, "Signal": 9, "Details": {"oom_killed": "true"}}
    states = {"app": {"State": "dead", "Failed": True, "Events": [killed]}}
    with fake_nomad(
        jobs=[job("web")], allocations=[allocation("web", ClientStatus="failed", TaskStates=states)]
    ) as nomad:
        (chain,) = NomadOperations(nomad.reader).why("default/web").chains
    assert (chain.kind, chain.exit_code) == ("out-of-memory", 137)
    assert chain.output.missing == "Nomad's client on n1 did not give it"


def test_a_volume_has_the_one_writer_that_nomad_gave_it():
    nodes = [node(HostVolumes={"data": {"ID": "v1", "Path": "/data"}})]
    volume = {"ID": "v1", "Name": "data", "Namespace": "default"}
    volume["RequestedCapabilities"] = [{"AccessMode": "single-node-single-writer"}]
    with fake_nomad(jobs=[job("a", VOLUME), job("b", VOLUME)], allocations=[allocation("a")], nodes=nodes) as nomad:
        nomad.answers |= {"/v1/volumes": (200, [volume]), "/v1/volume/host/v1": (200, volume)}
        (group,) = NomadOperations(nomad.reader).why("default/b").groups
    assert [each.kind for each in group.blockers] == ["writer"]


def test_what_serais_runner_cannot_do_is_not_held_against_a_job_on_nomad():
    csi = 'volume "v" {\ntype = "csi"\nsource = "ebs"\naccess_mode = "single-node-writer"\n'
    found = job("web", csi + 'attachment_mode = "file-system"\n}', config="newer_option = true")
    nodes = [node(), node(ID="2" * 36, Name="n2")]
    with fake_nomad(jobs=[found], allocations=[allocation("web")], nodes=nodes) as nomad:
        operations = NomadOperations(nomad.reader)
        assert "known not to start" not in operations.why("default/web").summary
        assert [move.to_node for move in operations.rehearse(Scenario(lose=("n1",))).moves] == ["n2"]
    assert nomad.reader.left_out[0].startswith("the CSI volumes of default/web")


def test_where_only_nomad_refuses_a_job_its_own_reason_is_given():
    blocked = {"ID": "e" * 36, "Namespace": "default", "JobID": "web", "Type": "service", "Priority": 50}
    blocked |= {"TriggeredBy": "queued-allocs", "Status": "blocked", "CreateIndex": 8}
    blocked["FailedTGAllocs"] = {"g": {"ConstraintFiltered": {"missing CSI Volume ebs": 1}}}
    with fake_nomad(jobs=[job("web")]) as nomad:
        nomad.answers["/v1/evaluations"] = (200, [blocked])
        answer = NomadOperations(nomad.reader).why("default/web")
    assert answer.status == "blocked" and answer.summary.endswith("missing CSI Volume ebs")


def test_a_sticky_volume_keeps_its_copy_from_moving():
    volume = {"ID": "v1", "Name": "data", "Namespace": "default"}
    volume["RequestedCapabilities"] = [{"AccessMode": "single-node-single-writer"}]
    nodes = [node(HostVolumes={"data": {"ID": "v1"}}), node(ID="2" * 36, Name="n2", HostVolumes={"data": {}})]
    sticky = job("db", VOLUME.replace("{", "{\nsticky = true"))
    for claims, outcome in (([], "placed"), ([{"ID": "c1", "VolumeID": "v1"}], "waits")):
        with fake_nomad(jobs=[sticky], allocations=[allocation("db")], nodes=nodes) as nomad:
            nomad.answers |= {"/v1/volumes": (200, [volume]), "/v1/volume/host/v1": (200, volume)}
            nomad.answers["/v1/volumes/claims"] = (200, claims)
            (move,) = NomadOperations(nomad.reader).rehearse(Scenario(lose=("n1",))).moves
        assert move.outcome == outcome


def test_the_copy_cannot_be_changed():
    with fake_nomad() as nomad, pytest.raises(SeraiError, match="cannot be changed"):
        NomadOperations(nomad.reader).set_eligibility("n1", False)


@pytest.mark.parametrize(("subject", "kind"), [("n1", "node"), (allocation("web")["ID"][:8], "allocation")])
def test_why_takes_a_node_or_an_allocation(subject, kind):
    with fake_nomad(jobs=[job("web")], allocations=[allocation("web")]) as nomad:
        result = CliRunner().invoke(cli, ["why", "-from", nomad.address, "-json", subject], catch_exceptions=False)
    assert json.loads(result.stdout)["subject"]["kind"] == kind


def test_a_node_that_is_down_needs_attention_in_nomads_words():
    with fake_nomad(nodes=[node(Status="down")]) as nomad:
        result = CliRunner().invoke(cli, ["why", "-from", nomad.address, "n1"], catch_exceptions=False)
    assert f"-X PUT /v1/node/{NODE_ID}/purge" in result.stdout
    assert "Nomad client" in result.stdout and "probe" not in result.stdout


def test_serais_token_is_refused_with_from():
    with fake_nomad() as nomad:
        result = CliRunner().invoke(cli, ["why", "-from", nomad.address, "-token", "s"])
    assert "-token is for a serai cluster" in result.stderr and nomad.requests == []


@pytest.mark.parametrize(
    ("reason", "job_fields", "node_fields", "cause"),
    [
        ("is being migrated", {}, {}, "an operator stopped it"),
        ("is being migrated", {}, {"LastDrain": {"StartedAt": "1999-01-01T00:00:00Z"}}, "an operator stopped it"),
        ("is being migrated", {}, {"LastDrain": {"StartedAt": "2001-09-09T02:00:00Z"}}, "its node was drained"),
        ("not needed due to job update", {}, {}, "the job's new version does not need it"),
        ("not needed due to job update", {"Stop": True}, {}, "the job was stopped"),
    ],
)
def test_causes_for_which_nomad_has_the_same_words_are_told_apart(reason, job_fields, node_fields, cause):
    ended = {"DesiredStatus": "stop", "ClientStatus": "complete", "ModifyTime": 11 * 10**17}
    stopped = allocation("web", DesiredDescription=f"alloc {reason}", **ended)
    with fake_nomad(jobs=[job("web", **job_fields)], allocations=[stopped], nodes=[node(**node_fields)]) as nomad:
        (chain,) = NomadOperations(nomad.reader).findings("allocation", stopped["ID"]).chains
    assert chain.cause == cause


@pytest.mark.parametrize(
    ("ending", "version"),
    [
        (" - rolling back to job version 3", 3),
        (" - not rolling back to stable job version 3 as current job has same specification", None),
        ("", None),
    ],
)
def test_a_rollback_is_known_by_its_deployments_description(ending, version):
    found = {"ID": "d", "Namespace": "default", "JobID": "web", "JobVersion": 4, "Status": "failed", "CreateIndex": 1}
    description = f"Failed due to unhealthy allocations{ending}"
    assert deployment_of(found | {"StatusDescription": description}).reverted_to == version
