"""Set answers in the shape of Nomad's, for what is awkward to bring about on a real one."""

from contextlib import closing, contextmanager

from serai.jobspec import parse_job
from serai.nomad.api import NomadApi
from serai.nomad.reader import NomadReader
from serai.nomad.settings import NomadSettings
from serai.validation import admit
from tests.support.json_server import json_server

NODE_ID = "11111111-2222-3333-4444-555555555555"


def node(**fields):
    resources = {
        "Cpu": {"CpuShares": 4000},
        "Memory": {"MemoryMB": 1024},
        "Disk": {"DiskMB": 10_000},
        "NodeNetworks": [{"Addresses": [{"Alias": "default", "Address": "192.0.2.1"}]}],
    }
    found = {"ID": NODE_ID, "Name": "n1", "Datacenter": "dc1", "Status": "ready", "Attributes": {"driver.docker": "1"}}
    return found | fields | {"NodeResources": resources | fields.get("NodeResources", {})}


def job(name, group="", *, head="", config="", **fields):
    task = f'task "app" {{\ndriver = "docker"\nconfig {{\nimage = "a"\n{config}\n}}\n}}'
    written = admit(parse_job(f'job "{name}" {{\n{head}\ngroup "g" {{\n{group}\n{task}\n}}\n}}')).to_api()
    for owner in (owner for each in written["TaskGroups"] for owner in (each, *each["Tasks"])):
        for constraint in owner["Constraints"]:
            constraint.pop("ImpliedBy", None)
    return written | {"Version": 0, "Status": "running", "JobModifyIndex": 7} | fields


def allocation(job_id, **fields):
    resources = {"Tasks": {"app": {"Cpu": {"CpuShares": 100}, "Memory": {"MemoryMB": 300}}}, "Shared": {"DiskMB": 300}}
    return {
        "ID": f"{sum(job_id.encode()):08x}-aaaa-bbbb-cccc-dddddddddddd",
        "Name": f"{job_id}.g[0]",
        "Namespace": "default",
        "JobID": job_id,
        "JobVersion": 0,
        "JobType": "service",
        "TaskGroup": "g",
        "NodeID": NODE_ID,
        "NodeName": "n1",
        "DesiredStatus": "run",
        "ClientStatus": "running",
        "CreateTime": 10**18,
        "ModifyTime": 10**18,
        "ModifyIndex": 9,
        "AllocatedResources": resources,
    } | fields


def answers_for(jobs=(), allocations=(), nodes=None, variables=None):
    nodes = [node()] if nodes is None else nodes
    stubs = [each | {key: bool(each.get(key)) for key in ("Periodic", "ParameterizedJob")} for each in jobs]
    found = {
        "acl/token/self": {"AccessorID": "acls-disabled", "Type": "client"},
        "namespaces": [{"Name": "default", "Description": "Default shared namespace"}],
        "operator/scheduler/configuration": {"SchedulerConfig": {}},
        "jobs": stubs,
        "nodes": nodes,
        "allocations": allocations,
        "vars": [{"Namespace": "default", "Path": path} for path in variables or ()],
        **{
            f"var/{path}": {"Namespace": "default", "Path": path, "Items": items}
            for path, items in (variables or {}).items()
        },
        **{f"node/{each['ID']}": each for each in nodes},
        **{f"job/{each['ID']}": each for each in jobs},
        **{f"job/{each['ID']}/versions": {"Versions": [each]} for each in jobs},
    }
    return {f"/v1/{path}": (200, body) for path, body in found.items()}


@contextmanager
def fake_nomad(**contents):
    """A `json_server` with a `.reader` on it."""
    with json_server(answers_for(**contents)) as server, closing(NomadApi(NomadSettings(server.address))) as api:
        server.reader = NomadReader(api)
        yield server
