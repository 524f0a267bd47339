import pytest

from tests.support.samples import job, needs, node


@pytest.fixture
def client(pipeline):
    machines = [node("a 1", attributes={"ssd": "on"}, meta={"rack": "a"}), node("-b", meta={"rack": "b"})]
    pipeline.client.report_nodes(machines)
    pipeline.run(job("db", group=needs("ssd")))
    return pipeline.client


def test_the_command_names_nodes_and_works_as_pasted(client, view):
    a, b = client.node("a 1").id, client.node("-b").id
    assert view("rehearsal", lose=f"{a}\n{b}\nmeta.rack=a")["command"] == "serai rehearse -- 'a 1' -b meta.rack=a"
    drains = {"-force": {"deadline_s": 0}, "-deadline=600s": {"deadline_s": 600}, "-no-deadline": {"no_deadline": True}}
    for flag, params in drains.items():
        found = view("rehearsal", drain=a, **params)
        assert found["harmful"] and found["command"] == f"serai rehearse '-drain=a 1' {flag}"


def test_a_selector_that_matches_nothing_is_marked_among_the_choices_and_refused_in_a_rehearsal(client, view, http):
    offered = view("rehearsal-choices", nodes="meta.rack=a\nmeta.rak=a")
    assert (offered["by"], offered["values"]) == ("meta.rack", [["a", 1], ["b", 1]])
    assert [(len(each["ids"]), "did you mean" in each["error"]) for each in offered["chosen"]] == [
        (1, False),
        (0, True),
    ]
    assert http.get("/dashboard/rehearsal", params={"lose": "meta.rak=a"}).status_code == 404
    assert http.get("/dashboard/rehearsal").status_code == 400


@pytest.mark.parametrize(("zones", "by"), [("aa", "node.datacenter"), ("ab", "meta.zone")])
def test_the_first_key_to_choose_by_is_not_meta_that_all_nodes_share(pipeline, view, zones, by):
    machines = [node(f"n{number}", meta={"owner": "ops", "zone": zone}) for number, zone in enumerate(zones)]
    pipeline.client.report_nodes(machines)
    assert view("rehearsal-choices")["by"] == by
