"""The same filters on the same jobs, in serai and in a real Nomad: the same records, or a refusal from both."""

import random
from contextlib import closing

import httpx
import pytest

from tests.support.api import connect
from tests.support.cluster import Cluster
from tests.support.fleet import job, shell
from tests.support.nomad import start_dev_agent
from tests.support.programs import require_root, wait_for

SERVICE = 'network {\nport "http" {}\n}\nservice {\nname = "shop"\nprovider = "nomad"\nport = "http"\ntags = %s\n}\n'
SLEEPER = shell("app", "exec sleep 600")
JOBS = [
    job("web", SERVICE % '["blue", "traefik.enable=true"]', SLEEPER).replace("{", '{\nmeta = { team = "a" }', 1),
    job("api", SERVICE % "[]", SLEEPER).replace("{", '{\npriority = 70\nmeta = { "a.b/c" = "x y" }', 1),
    job("nightly", SLEEPER, kind="batch").replace("{", '{\nperiodic {\ncrons = ["0 0 29 2 *"]\n}', 1),
    job("report", SLEEPER, kind="batch").replace("{", "{\nparameterized {}", 1),
]

JOB_TESTS = r"""
ID == web
ID == `web`
ID=="web"
ID != "w\x65b"
ID == "w\u0065b"
ID == "w\145b"
ID == we.b
ID == 1
Name != ""
"/ID" == web
"/Meta/team" == a
"/Meta/a.b~1c" == "x y"
Meta["a.b/c"] == "x y"
Meta[ `team` ] == a
Meta.team == a
Meta.team != a
Meta.team is empty
Meta.team is not empty
Meta.none is nil
a in Meta.team
a not in Meta.team
Meta.team matches "a"
Meta.team not matches "a"
team in Meta
a in Meta
Meta not contains team
Meta is empty
Meta is nil
ID is empty
Priority == 50
Priority != "70"
Priority == "0x32"
Priority == "062"
Priority == "5_0"
Priority == "+50"
Priority == -50
Stop == false
Stop == 0
Dispatched != T
Periodic is nil
Periodic is not nil
(Periodic is not nil and Periodic.Enabled == true)
(ParentID == "" and ParameterizedJob is not nil)
Constraints is empty
Affinities is nil
Datacenters contains "*"
Datacenters.0 == "*"
Datacenters["0"] != "*"
TaskGroups.0.Meta.x == a
TaskGroups.0.Tasks.0.Vault is nil
TaskGroups.0.Tasks.0.Config.none != a
"exec sleep 600" in TaskGroups.0.Tasks.0.Config.args
TaskGroups.0.Tasks.0.Resources.MemoryMB == 32
(any TaskGroups as g { g.Count == 1 })
(any TaskGroups as i, g { i == 0 and g.Services is empty })
(any TaskGroups as _, g { "/g/Count" == 2 })
(all TaskGroups as g { any g.Services as s { blue in s.Tags } })
(all TaskGroups as g { all g.Services as s { any s.Tags as t { t matches "^traefik" } } })
(any TaskGroups as g { any g.Networks as n { n.ReservedPorts is empty and n.DynamicPorts.0.Label == http } })
(any Meta as k { k == team })
(any Meta as k, v { v == a })
(all Meta as _, v { v == a })
(all Meta.none as k { k == a })
(any Meta.none as k { k == a })
ID matches "^(w.b|api)$"
ID matches `(?i)^\pL{3}$`
ID matches e
e in ID
"" in ID
not in ID
ID contains 1.5
ID is  not   empty
""".strip().splitlines()

REFUSED = r"""
ID == 'web'
"web" == ID
"ID" == web
`/ID` == web
id == web
ID = web
ID == we-b
ID == 1a
ID == "w\qb"
ID == "web
ID ==
ID
()
(ID == web
ID == web)
ID == web and
ID == web AND ID == web
a in 1
Meta[team] == a
Meta.te-am == a
Meta.none.x == a
Meta.team.x == a
Meta == a
Meta matches "a"
ID is nil
Priority > 1
Priority is empty
Priority == 50.0
Priority == 0x32
Priority == 050
Priority == abc
Priority == ""
Priority == " 50"
Priority == 99999999999999999999
Priority matches "5"
5 in Priority
Stop == no
Stop is empty
Periodic is empty
Periodic == a
Periodic.Enabled == true
Datacenters == "*"
Datacenters[0] == "*"
Datacenters.1 == "*"
Datacenters.x == "*"
TaskGroups.Name == g
g in TaskGroups
any TaskGroups as _ { ID == web }
any TaskGroups as g, g { ID == web }
any TaskGroups as g { g.None == a }
any Meta as k { k.x == team }
any ID as k { k == team }
any Periodic as k { k == team }
ID matches "("
ID matches "(?=a)"
ID matches "\d"
""".strip().splitlines()

OTHER_LISTS = {
    ("nodes", "Name"): [
        "Meta.rack == r1",
        "Meta.rack == r2",
        'Attributes["kernel.name"] == linux',
        '"kernel.name" not in Attributes',
        "Drivers.raw_exec.Healthy == true",
        "Drivers.qemu.Healthy == true",
        "DrainStrategy is nil and SchedulingEligibility == eligible and Status == ready",
        "NodeResources.Memory.MemoryMB != 0",
        "HostVolumes is empty",
    ],
    ("node/pool/default/nodes", "Name"): ["Meta.rack == r1", "Meta.rack != r1"],
    ("node/pool/default/jobs", "ID"): ["Meta.team == a", "TaskGroups.0.Services is empty"],
    ("node/pools", "Name"): ["Name != all", "Meta.a is empty", "SchedulerConfiguration is nil", "None == a"],
    ("allocations", "JobID"): [
        "Job.Meta.team == a",
        "Job.Periodic is nil and Job.Priority == 70",
        "ClientStatus == running and DesiredStatus == run",
        "TaskStates.app.State == running",
        "any TaskStates as _, task { any task.Events as event { event.Type == Started } }",
        "AllocatedResources.Tasks.app.Memory.MemoryMB == 32",
        "DesiredTransition.Migrate is nil",
        "RescheduleTracker is not nil",
    ],
    ("evaluations", "JobID"): [
        'TriggeredBy == "job-register" and Type == service',
        "Priority == 70",
        "FailedTGAllocs is not empty",
    ],
    ("deployments", "JobID"): [
        "JobID == web and JobVersion == 0",
        "any TaskGroups as _, group { group.DesiredTotal == 1 }",
        "none in TaskGroups",
    ],
    ("service/shop", "JobID"): ['Tags contains "traefik.enable=true"', "Tags is empty", "traefik in Tags", "Port != 0"],
    ("vars", "Path"): ['VariableMetadata.Path matches "^a/"', "VariableMetadata.Lock is nil", "Items is empty"],
}


def fill(http):
    wait_for("a node", lambda: http.get("/v1/nodes").json(), ignore=(httpx.HTTPError, ValueError))
    for source in JOBS:
        parsed = http.post("/v1/jobs/parse", json={"JobHCL": source}).raise_for_status().json()
        http.put("/v1/jobs", json={"Job": parsed}).raise_for_status()
    for path in ("a/b", "c"):
        wait_for("the keyring", lambda path=path: http.put(f"/v1/var/{path}", json={"Items": {"k": "v"}}).is_success)
    wait_for("the services", lambda: len(http.get("/v1/service/shop").json()) == 2)
    wait_for("the tasks", lambda: {each["ClientStatus"] for each in http.get("/v1/allocations").json()} == {"running"})


@pytest.fixture(scope="module")
def both(tmp_path_factory):
    require_root()
    with closing(Cluster(tmp_path_factory.mktemp("filters"))) as cluster:
        cluster.env |= {"SERAI_RAW_EXEC": "true", "SERAI_STOP_TASKS_ON_EXIT": "true", "SERAI_META": '{"rack": "r1"}'}
        cluster.boot("api", "probe", "runner")
        with (
            closing(connect(cluster.api_port)) as serai,
            closing(connect(start_dev_agent(cluster, meta={"rack": "r1"}))) as nomad,
        ):
            try:
                fill(serai)
                fill(nomad)
            finally:
                print(cluster.logs())
            yield serai, nomad


def answer(http, path, name, expression):
    reply = http.get(f"/v1/{path}", params={"filter": expression})
    return {each[name] for each in reply.json()} if reply.is_success else reply.status_code


def differences(both, expressions, path="jobs", name="ID"):
    answers = {each: [answer(http, path, name, each) for http in both] for each in expressions}
    return {each: {"serai": ours, "Nomad": theirs} for each, (ours, theirs) in answers.items() if ours != theirs}


def test_each_operator_and_selector_picks_the_same_jobs(both):
    assert [each for each in JOB_TESTS if answer(both[1], "jobs", "ID", each) == 400] == []
    assert differences(both, JOB_TESTS) == {}


def test_both_refuse_the_same_mistakes(both):
    assert [each for each in REFUSED if answer(both[1], "jobs", "ID", each) != 400] == []
    assert differences(both, REFUSED) == {}


def test_not_and_or_bind_and_stop_early_alike(both):
    rng, parts = random.Random(1), [*JOB_TESTS, "None == a", "Periodic.Enabled == true"]

    def expression(depth):
        if depth == 0:
            return rng.choice(parts)
        form = rng.choice(["{} and {}", "{} or {}", "({} or {})", "not ({} and {})", "not {} and {}"])
        return form.format(expression(depth - 1), expression(rng.randrange(depth)))

    assert differences(both, [expression(2) for _ in range(150)]) == {}


@pytest.mark.parametrize(("path", "name"), OTHER_LISTS)
def test_each_list_filters_on_the_same_record(both, path, name):
    assert differences(both, OTHER_LISTS[path, name], path, name) == {}
