"""Filter expressions: their errors and limits, and how they go with paging, prefixes and rights."""

from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from serai.model import job as job_model
from serai.model.job.schema import KEYED_BY_NAME, fields_of
from serai.model.service_instance import ServiceInstance
from serai.store.jobs import services
from serai_workers.api.filters import fields, matching
from serai_workers.api.filters.matching import Filter
from serai_workers.api.filters.syntax import MAX_DEPTH, MAX_LENGTH, FilterError
from tests.support.stories import small_job

RECORD = {
    "ID": 'a "b"',
    "Path": "/bin/sh",
    "Port": 80,
    "Tags": ("all", "é"),
    "Meta": None,
    "Policies": None,
    "Periodic": None,
    "Attributes": {str(number): "" for number in range(100)},
    "Config": {"ratio": 2, "mixed": [1, "a", True], "auth": [{"user": "u"}]},
}


@pytest.mark.parametrize(
    "expression",
    [
        r'ID == "a \"b\""',
        'Path == "/bin/sh"',
        "all in Tags and any not in Tags",
        'Tags contains "é" and Tags.1 matches "^.$"',
        "not(Port == 81)and(Port == 80)",
        "Port == 80 and any Tags as tag {tag == all} and not all Tags as tag {tag == all}",
        "Meta.a != b and Meta is empty and Policies is empty and a not in Policies",
        "Config.ratio == 2.0 and a in Config.mixed and true in Config.mixed and b not in Config.mixed",
        "Config.auth.0.password is empty",
        "any Tags as Port { Port == all }",
        "\tPort\r\n== 80\n",
    ],
)
def test_an_expression_that_holds(expression):
    assert Filter(expression).matches(RECORD) and not Filter(f"not ({expression})").matches(RECORD)


@pytest.mark.parametrize(
    ("expression", "cause"),
    [
        (" ", "character 2: expected a selector"),
        ("Port > 1", 'character 6: expected "==", "!="'),
        ("ID == 'a'", "character 7: expected a value (in quotes"),
        ("Port == 1 AND Port == 2", 'character 11: expected "and", "or" or the end'),
        (r'ID matches "\d"', "character 12: the string has an unknown escape"),
        ('ID matches "("', "the regular expression is not valid (missing )"),
        (r'ID matches "\xff"', "the regular expression is not valid"),
        ("port == 1", 'the record has no field "port"; it has Attributes, Config, ID,'),
        ("Port == http", 'Port is an integer, and "http" is not'),
        ("Tags == a", 'Tags is a list, which "==" does not take'),
        ("Periodic.Enabled == true", 'Periodic is nil, so it has no "Enabled"; put an "is not nil" test before'),
        ("any Config.auth as each { each.user.x == a }", "Config.auth.0.user is text"),
        ("ID == " + "a" * MAX_LENGTH, "longer than 8,192"),
        ("(" * (MAX_DEPTH + 1) + "Port == 1" + ")" * (MAX_DEPTH + 1), "nested more than 32 deep"),
        ("not " * 2000 + "Port == 1", "nested more than 32 deep"),
        (" or ".join(['ID matches "a{1000}"'] * 30), "regular expressions are too large"),
        ("ID matches `" + r"\pL{0}" * 1000 + "`", "regular expressions are too large"),
        ("all Attributes as a {" * 20 + "Port == 80" + "}" * 20, "more than 50,000 steps for a record"),
    ],
    ids=lambda text: text[:30],
)
def test_a_mistake_is_refused_with_its_place_and_cause(expression, cause):
    with pytest.raises(FilterError) as refusal:
        Filter(expression).matches(RECORD)
    assert cause in str(refusal.value)


def test_the_longest_and_the_deepest_expression_are_read():
    assert Filter(" or ".join(["Port == 1"] * 600) + " or Port == 80").matches(RECORD)
    assert Filter("(" * MAX_DEPTH + "Port == 80" + ")" * MAX_DEPTH).matches(RECORD)


def test_a_list_has_a_budget_of_its_own(monkeypatch):
    monkeypatch.setattr(matching, "MAX_STEPS", 150)
    wanted = Filter("all Attributes as _, value { value is empty }")
    assert wanted.matches(RECORD)
    with pytest.raises(FilterError, match="150 for the list"):
        wanted.matches(RECORD)


def test_a_pattern_that_would_backtrack_for_ever_is_answered():
    assert not Filter('ID matches "^(a+)+$"').matches({"ID": "a" * 10_000 + "b"})


SYNTAX = "not any all as in is and or empty nil matches contains == != ( ) { } [ ] , _ . 0 -1.5 a"
WORDS = [*RECORD, *SYNTAX.split()]


@given(st.lists(st.sampled_from([*WORDS, '"', "`", '"/"', '"/Tags/0"', r'"\xff"', "\\", "\0"])), st.booleans())
def test_any_text_gives_an_answer_or_a_filter_error(words, spaced):
    with suppress(FilterError):
        assert Filter((" " * spaced).join(words)).matches(RECORD) in (True, False)


def test_every_map_of_a_job_is_known_as_one():
    blocks = [each for each in vars(job_model).values() if isinstance(each, type) and issubclass(each, job_model.Block)]
    specs = [spec for block in blocks for spec in fields_of(block) if spec.api]
    assert {spec.api for spec in specs if spec.kind == "free"} == fields.FREE_FORM
    assert {spec.api for spec in specs if spec.kind.endswith("map") or spec.name in KEYED_BY_NAME} <= fields.MAPS


def test_every_list_takes_a_filter(http):
    lists = {
        path: {each["name"] for each in route["get"].get("parameters", ())}
        for path, route in http.get("/openapi.json").json()["paths"].items()
        if path.startswith("/v1/") and route.get("get", {}).get("operationId", "").startswith("list_")
    }
    assert len(lists) > 20
    assert {path for path, names in lists.items() if "filter" not in names} == {
        "/v1/job/{job_id}/versions",  # Its reply is an object, whose differences go by position.
        # These list no stored records.
        "/v1/agent/members",
        "/v1/client/fs/ls/{alloc_id}",
        "/v1/status/peers",
    }


def pages(http, path, **params):
    while True:
        reply = http.get(path, params=params).raise_for_status()
        yield [each["Name"] for each in reply.json()]
        if "X-Nomad-NextToken" not in reply.headers:
            return
        params["next_token"] = reply.headers["X-Nomad-NextToken"]


def test_pages_are_full_of_what_passes_and_end_with_the_last_of_that(http, run):
    for name in ("a1", "a2", "a3", "a4", "a5", "a6", "b1"):
        run(small_job(name, memory_mb=64 if name[1] in "135" else 32))
    large = "TaskGroups.0.Tasks.0.Resources.MemoryMB == 64"
    assert list(pages(http, "/v1/jobs", filter=large, per_page=2)) == [["a1", "a3"], ["a5", "b1"]]
    assert list(pages(http, "/v1/jobs", filter=large, per_page=3, prefix="a")) == [["a1", "a3", "a5"]]
    assert list(pages(http, "/v1/jobs", filter=large, per_page=3, reverse=True)) == [["b1", "a5", "a3"], ["a1"]]
    assert list(pages(http, "/v1/jobs", filter="JobSummary.Children.Dead == 1", per_page=2**63 - 1)) == [[]]


def test_nodes_are_filtered_on_what_their_list_does_not_show(http, add_node):
    for name in "abc":
        add_node(name, meta={"rack": "r2" if name == "b" else "r1"})
    found = list(pages(http, "/v1/nodes", filter="Meta.rack == r1 and Drain == false", per_page=1))
    assert sorted(found) == [["a"], ["c"]] and len(http.get("/v1/nodes").json()) == 3


def test_lists_without_pages_are_filtered(http, pipeline, run, add_node):
    node_id = add_node("one")
    run("web")
    place = {"node_id": node_id, "node": "one", "datacenter": "dc1", "allocation_id": pipeline.live("web")[0].id}
    offered = [ServiceInstance(id=name, name=name, job_id="web", tags=(name,), **place) for name in ("shop", "admin")]
    services.set_on_node(pipeline.store, node_id, offered)

    def listed(path, expression):
        return http.get(f"/v1/{path}", params={"filter": expression}).raise_for_status().json()

    assert listed("services", "shop in Tags")[0]["Services"] == [{"ServiceName": "shop", "Tags": ["shop"]}]
    assert [each["ID"] for each in listed("job/web/services", "shop not in Tags")] == ["admin"]
    assert [len(listed("job/web/allocations", f"NodeName == {name}")) for name in ("one", "two")] == [1, 0]
    assert [len(listed("namespaces", f"Name {sign} default")) for sign in ("==", "!=")] == [1, 0]
