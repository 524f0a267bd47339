import pytest

from serai import NotFoundError, PermissionDeniedError, SeraiError
from serai.client import operations_of
from serai.model.rehearsal import Scenario
from serai.model.stored_form import decode
from serai.rehearsal import rehearse
from serai.security.policy import parse_policy
from serai.security.rights import Caller
from serai.store.jobs import outlines, views
from serai.store.redis import keys
from tests.support.samples import job, needs, node

ON_SSD = needs("ssd")


@pytest.fixture
def racks(site):
    """Two racks of two nodes. Only a1 has an SSD."""
    names = ("a1", "a2", "b1", "b2")
    site.join(*(node(name, 1000, {"ssd": "on"} if name == "a1" else {}, meta={"rack": name[0]}) for name in names))
    return site


def short(rehearsal):
    return [(each.job, each.count, each.before, each.after) for each in rehearsal.shortfalls]


def moves(rehearsal):
    return sorted((move.job.partition("/")[2], move.cause, move.outcome) for move in rehearsal.moves)


def pinned(rack):
    return f'constraint {{\n attribute = "${{meta.rack}}"\n value = "{rack}"\n}}'


def test_what_has_room_elsewhere_moves_and_is_no_harm(racks):
    racks.submit(job("web", 4, 400))
    lost = [each for each in racks.live("web") if each.node[0] == "a"]
    found = racks.client.rehearse("meta.rack=a")
    assert not found.harmful and [each.name for each in found.nodes] == ["a1", "a2"]
    assert {move.allocation_id for move in found.moves} == {each.id for each in lost} != set()
    assert {move.to_node[0] for move in found.moves} == {"b"}
    assert found.summary == f"No harm: losing 2 nodes would move {len(lost)} allocations."


def test_a_job_with_nowhere_to_go_is_named_with_the_reason_and_those_with_no_copy_come_first(racks):
    racks.submit(job("db", 1, 100, ON_SSD))
    racks.submit(job("big", 4, 800))
    found = racks.client.rehearse("a1")
    assert found.harmful and short(found) == [("default/db", 1, 1, 0), ("default/big", 4, 4, 3)]
    assert found.harms() == [
        'job "db", group "g", would have none of 1: 3 nodes left, 3 ruled out by "${attr.ssd} = on"',
        'job "big", group "g", would have 3 of 4: 3 nodes left, 3 out of memory',
    ]


def test_what_already_waits_is_not_counted(racks):
    racks.submit(job("big", 6, 800, pinned("a")))
    assert not racks.client.rehearse("b1").harmful
    assert short(racks.client.rehearse("a1")) == [("default/big", 6, 2, 1)]


def test_a_job_that_is_short_already_and_loses_nothing_more_is_not_harmed(racks):
    stuck = f'group "stuck" {{\n {needs("gpu")}\n task "t" {{\n driver = "docker"\n config {{ image = "x" }}\n}}\n}}'
    racks.submit(job("half", top=stuck))
    found = racks.client.rehearse(racks.live("half")[0].node)
    assert not found.harmful and moves(found) == [("half", "lost", "placed")]


def test_a_drain_under_way_takes_its_room_first_and_is_not_blamed_on_the_next(site):
    site.join(node("n1", 1000), node("n2", 1000))
    site.submit(job("early", 1, 800, kind="batch", priority=60))
    site.submit(job("late", 1, 800))
    site.join(node("spare", 1000))
    site.client.drain(site.live("early")[0].node, deadline_s=0)
    found = site.client.rehearse(drain=site.live("late")[0].node)
    assert short(found) == [("default/late", 1, 1, 0)] and moves(found) == [("late", "drained", "waits")]


def test_a_drain_with_no_deadline_stops_one_copy_and_waits_with_the_rest(racks):
    racks.submit(job("db", 3, 100, ON_SSD))
    found = racks.client.rehearse(drain="a1", deadline_s=None)
    assert short(found) == [("default/db", 3, 3, 2)]
    assert [outcome for _, _, outcome in moves(found)] == ["stays", "stays", "waits"]
    assert short(racks.client.rehearse(drain="a1")) == [("default/db", 3, 3, 0)]


def test_an_eviction_is_harm_and_the_victim_is_followed(site):
    site.join(node("n1", 1000, {"ssd": "on"}), node("n2", 1000, {"ssd": "on"}))
    site.client.configure_scheduler(preempting=["service"])
    site.submit(job("gold", 1, 800, ON_SSD, priority=80))
    site.submit(job("lead", 1, 800, priority=20))
    home = site.live("gold")[0].node
    found = site.client.rehearse(home)
    assert moves(found) == [("gold", "lost", "placed"), ("lead", "evicted", "waits")]
    assert found.evictions[0].evicted_by == "default/gold" and short(found) == [("default/lead", 1, 1, 0)]
    site.join(node("n3", 1000))
    found = site.client.rehearse(home)
    assert found.harmful and not found.shortfalls and found.evictions[0].to_node == "n3"


def test_a_system_job_follows_its_nodes_and_is_harmed_only_when_none_is_left(racks):
    racks.submit(job("agent", kind="system", memory_mb=50))
    racks.submit(job("edge", kind="system", memory_mb=50, group=pinned("a")))
    assert not racks.client.rehearse("a1").harmful
    assert moves(racks.client.rehearse(drain="b1", deadline_s=None)) == [("agent", "drained", "ends")]
    assert racks.client.rehearse(drain="meta.rack=a", ignore_system_jobs=True).moves == ()
    assert short(racks.client.rehearse("meta.rack=a")) == [("default/edge", 1, 2, 0)]


@pytest.mark.parametrize(
    ("block", "after"), [('lost_after = "6h"', None), ('stop_on_client_after = "5m"', None), ("replace = false", 0)]
)
def test_a_disconnect_block_delays_a_replacement_or_forbids_it(racks, block, after):
    racks.submit(job("db", 1, 100, f"disconnect {{\n {block}\n}}"))
    found = racks.client.rehearse(racks.live("db")[0].node)
    if after is None:
        assert not found.harmful and moves(found) == [("db", "lost", "placed")]
    else:
        assert short(found) == [("default/db", 1, 1, 0)] and "replace = false" in found.shortfalls[0].reason


def test_a_service_whose_every_copy_goes_at_once_is_said_to_be_interrupted(racks):
    racks.client.set_eligibility("a2", False)
    racks.submit(job("pair", 2, 100, pinned("a")))
    racks.client.set_eligibility("a2", True)
    assert racks.client.rehearse("a1").interrupted == ("default/pair",)
    assert racks.client.rehearse(drain="a1").interrupted == ()


def test_a_changed_attribute_leaves_copies_adrift_and_lets_waiting_jobs_start(racks):
    racks.submit(job("db", 1, 100, ON_SSD))
    racks.submit(job("train", 1, 100, needs("gpu")))
    found = racks.client.rehearse(unset="a1:ssd")
    assert found.harmful and [(each.allocation, each.unmet) for each in found.drift] == [
        ("db.g[0]", ("ssd = on (is not set)",))
    ]
    found = racks.client.rehearse(set="meta.rack=b:attr.gpu=on")
    assert not found.harmful and [each.name for each in found.nodes] == ["b1", "b2"]
    assert moves(found) == [("train", "new", "placed")]


def test_setting_a_key_that_no_node_has_says_so(racks):
    assert racks.client.rehearse(set="meta.rakc=c").notes == ('No node has "meta.rakc" yet; did you mean "meta.rack"?',)


def test_a_node_that_changes_its_pool_loses_its_allocations(racks):
    racks.submit(job("db", 1, 100, ON_SSD))
    found = racks.client.rehearse(set="a1:node.pool=gpu")
    assert moves(found) == [("db", "unsuited", "waits")] and short(found) == [("default/db", 1, 1, 0)]


def test_a_pool_file_is_tried_on_its_nodes_and_not_stored(site):
    site.join(node("n1", node_pool="web"))
    site.client.apply_pools('node_pool "web" {\n meta {\n tier = "gold"\n}\n}')
    rule = 'constraint {\n attribute = "${meta.tier}"\n value = "gold"\n}'
    site.submit(job("shop", group=rule, top='node_pool = "web"'))
    found = site.client.rehearse(pools='node_pool "web" {\n meta {\n tier = "tin"\n}\n}')
    assert [each.unmet for each in found.drift] == [("meta.tier = gold (is tin)",)]
    assert site.client.node("n1").pool_meta == {"tier": "gold"}


def test_added_nodes_can_absorb_a_loss(racks):
    racks.submit(job("db", 1, 100, ON_SSD))
    assert [move.to_node for move in racks.client.rehearse("a1", add="a1").moves] == ["a1-new-1"]


def test_each_lists_the_single_failures_that_are_not_absorbed(racks):
    racks.submit(job("db", 1, 100, ON_SSD))
    racks.submit(job("web", 2, 100))
    racks.join(node("loose"))
    found = racks.client.rehearse_each("meta.rack")
    assert (found.harmful, found.tried, found.nodes_without_key) == (True, 2, 1)
    assert [(each.value, short(each.rehearsal)) for each in found.unabsorbed] == [("a", [("default/db", 1, 1, 0)])]
    assert [each.value for each in racks.client.rehearse_each("node").unabsorbed] == ["a1"]


def test_each_refuses_a_key_with_too_many_values(racks, monkeypatch):
    monkeypatch.setattr(rehearse, "MAX_SINGLE_FAILURES", 3)
    with pytest.raises(SeraiError, match="has 4 values, and at most 3"):
        racks.client.rehearse_each("node")


@pytest.mark.parametrize(
    ("selector", "message"),
    [
        ("a11", 'No node matches "a11"; did you mean "a1"?'),
        ("meta.rak=a", 'No node has "meta.rak"; did you mean "meta.rack"?'),
        ("rack=a", 'No node has "rack"; did you mean "meta.rack"?'),
        ("meta.rack=A", 'No node matches "meta.rack=A"; did you mean "a"? The nodes have "a" and "b".'),
        ("meta.rack=z", 'No node matches "meta.rack=z". The nodes have "a" and "b".'),
        ("", 'No node matches "".'),
    ],
)
def test_a_selector_that_matches_nothing_is_an_error_with_the_likely_spelling(racks, selector, message):
    with pytest.raises(NotFoundError) as refusal:
        racks.client.rehearse(["b1", selector])
    assert str(refusal.value) == message


def test_nodes_are_chosen_by_pattern_id_or_any_property(racks):
    b2 = racks.client.node("b2").id
    for selector, names in {"a*": "a1 a2", b2: "b2", b2[:8]: "b2", "${attr.ssd}=o*": "a1", "ssd=on": "a1"}.items():
        assert [each.name for each in racks.client.rehearse(selector).nodes] == names.split()


def test_nothing_to_rehearse_and_a_bad_argument_are_errors(racks):
    with pytest.raises(SeraiError, match="nothing to rehearse"):
        racks.client.rehearse()
    with pytest.raises(SeraiError, match="deadline_s"):
        racks.client.rehearse(drain="a1", deadline_s=float("nan"))
    with pytest.raises(SeraiError, match="at most 2000 items"):
        racks.client.rehearse(["a1"] * 2001)
    with pytest.raises(SeraiError, match='cannot rehearse "flood"'):
        operations_of(racks.client).rehearse(decode(Scenario, '{"lose": ["a1"], "flood": true}'))


def test_a_job_that_cannot_be_read_is_said_to_be_left_out(racks):
    racks.submit(job("db", 1, 100, ON_SSD))
    racks.pipeline.store.call("HSET", keys.JOBS, "default/db", "{")
    assert "1 job on these nodes" in racks.client.rehearse("a1").notes[0]


def test_a_safe_drain_is_refused_if_it_would_do_harm(racks):
    racks.submit(job("db", 1, 100, ON_SSD))
    with pytest.raises(SeraiError, match='Node "a1" was not drained, since job "db", group "g", would have none of 1'):
        racks.client.drain("a1", safe=True)
    assert racks.client.node("a1").available and racks.client.drain("a2", safe=True).drain


def test_reading_jobs_in_outline_changes_no_answer(racks, monkeypatch):
    racks.submit(job("agent", kind="system", memory_mb=50))
    racks.submit(job("web", 7, 200, 'spread {\n attribute = "${meta.rack}"\n}'))
    racks.submit(job("solo", 3, 100, 'constraint {\n operator = "distinct_hosts"\n value = "true"\n}'))
    racks.submit(job("work", 3, 150, kind="batch"))
    racks.client.stop_allocation(racks.live("web")[0].id)
    racks.settle()
    store, names = racks.pipeline.store, [f"default/{name}" for name in ("agent", "web", "solo", "work")]
    assert [len(view.settled) for view in outlines.load(store, names)] == [4, 7, 3, 3]

    def answers():
        ways = [{way: nodes} for way in ("lose", "drain") for nodes in ("a1", "b2", "meta.rack=a", "*")]
        found = [racks.client.rehearse(**way) for way in ways]
        return [(set(each.moves), each.changed(moves=())) for each in found]

    in_outline = answers()
    monkeypatch.setattr(outlines, "load", lambda store, jobs: [each.view for each in views.load(store, jobs).values()])
    assert answers() == in_outline


def test_a_caller_sees_only_the_jobs_that_it_may_read_and_that_others_are_harmed(site):
    def as_reader(rules):
        return operations_of(site.client).as_caller(Caller(rights=parse_policy(rules).rights))

    site.join(node("n1", 1000), node("n2", 1000))
    site.client.configure_scheduler(preempting=["service"])
    site.submit(job("secret", 1, 800, priority=80, top='namespace = "vault"'))
    site.submit(job("mine", 1, 800, priority=20))
    scenario = Scenario(lose=("n1", "n2"))
    found = as_reader('node { policy = "read" }').rehearse(scenario)
    assert (found.harmful, found.hidden_jobs, found.moves, found.shortfalls) == (True, 2, (), ())
    assert found.summary == "Harm: losing 2 nodes would harm 2 jobs that this token may not read."

    reader = as_reader('node { policy = "read" }\nnamespace "default" { policy = "read" }')
    each = reader.rehearse_each("node", Scenario())
    assert {move.cause for failure in each.unabsorbed for move in failure.rehearsal.moves} == {"lost", "evicted"}
    assert "secret" not in each.model_dump_json() and "vault" not in each.model_dump_json()
    with pytest.raises(PermissionDeniedError):
        as_reader('namespace "default" { policy = "read" }').rehearse(scenario)


@pytest.mark.parametrize(("other_port", "competes"), [(80, True), (8080, False)])
def test_a_job_competes_for_a_static_port_only_with_one_that_wants_it_too(racks, other_port, competes):
    port = 'network {{\n port "http" {{ static = {} }}\n}}'.format
    racks.submit(job("api", 1, 50, group=port(other_port)))
    racks.submit(job("web", 3 if competes else 4, 50, group=port(80)))
    lost = [racks.live("api")[0].node]
    if competes:
        racks.join(node("c1", 1000))
        lost.append(racks.live("web")[0].node)
    found = racks.client.rehearse(lost)
    assert found.shortfalls and any("compete" in note for note in found.notes) == competes
