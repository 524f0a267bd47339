import pytest

from serai.explain.trouble.differences import differences
from serai.explain.trouble.wording import difference_text
from tests.support.placing import node


def names(failing, healthy, changed=()):
    return [each.attribute for each in differences(failing, healthy, changed)]


def test_only_a_property_that_splits_the_nodes_is_named():
    failing = [node(name, {"kernel.version": "6.1", "unique.hostname": name}, meta={"rack": name}) for name in "ab"]
    healthy = [node(name, {"kernel.version": "5.4", "unique.hostname": name}, meta={"rack": "a"}) for name in "cd"]
    (found,) = differences(failing, healthy)
    assert (found.attribute, found.failing, found.healthy, found.failing_nodes) == (
        "kernel.version",
        ("6.1",),
        ("5.4",),
        2,
    )


def test_a_property_that_one_side_lacks_is_a_difference():
    (found,) = differences([node("a")], [node("b", meta={"gpu": "yes"})])
    assert (found.failing, found.healthy) == ((None,), ("yes",))


def test_values_that_differ_on_every_node_explain_nothing():
    assert names(*([node(name, meta={"slot": name}) for name in side] for side in ("ab", "cd"))) == []


def test_a_node_with_a_failing_and_a_healthy_copy_decides_nothing():
    assert names([node("a", meta={"x": "1"})], [node("a", meta={"x": "1"}), node("b")]) == []


def test_what_changed_comes_first():
    failing, healthy = [node("a", {"z": "1"}, meta={"m": "1"})], [node("b")]
    assert (names(failing, healthy), names(failing, healthy, {"z"})) == (["meta.m", "z"], ["z", "meta.m"])


def on_kernels(side, **counts):
    return [node(f"{side}-{name}-{at}", {"kernel": name}) for name, count in counts.items() for at in range(count)]


def test_a_few_exceptions_in_a_large_fleet_do_not_hide_the_difference():
    (found,) = differences(on_kernels("bad", new=40, old=1), on_kernels("good", old=60, new=2))
    assert difference_text(found) == (
        'kernel is "new" where it fails (40 nodes), and "old" where it is healthy (60 nodes), with 3 exceptions'
    )


@pytest.mark.parametrize(
    ("failing", "healthy"),
    [
        ({"new": 1}, {"old": 100, "new": 1}),
        ({"new": 40}, {"old": 20, "new": 4}),
        ({"old": 3}, {"old": 100}),
        ({"new": 4, "old": 1}, {"old": 100}),
    ],
)
def test_more_than_a_few_exceptions_are_no_difference(failing, healthy):
    assert names(on_kernels("bad", **failing), on_kernels("good", **healthy)) == []
