from serai.model.node import Note
from tests.support.devices import asking, device, gpus, holder
from tests.support.placing import node
from tests.unit.explain.test_why import details, explain, fixes


def test_a_constraint_is_shown_with_the_values_that_fail_it():
    explained = explain(asking(device("gpu", 1, ("attr.memory", ">=", "40 GiB"))), [node("a", gpus("x")), node("b")])
    (blocker,) = explained.blockers
    assert blocker.wanted == 'device "gpu" with ${device.attr.memory} >= 40 GiB'
    assert [seen.value for seen in blocker.seen] == ["device.attr.memory = 16384 MiB", "no devices"]
    assert fixes(explained) == [
        "In the job, remove the device's constraint ${device.attr.memory} >= 40 GiB",
        f"Add 1 node like a, but with {blocker.wanted}",
    ]


def test_a_missing_unit_is_named():
    (detail,) = details(explain(asking(device("gpu", 1, ("attr.memory", ">", "4"))), [node("a", gpus("x"))]))
    assert detail.startswith('on a: "16384 MiB" cannot be compared with "4"')


def test_a_failed_instance_is_named_with_what_its_probe_said():
    note = Note(probe="nvidia", about="device.nvidia/gpu/", message="GPU 1 does not answer")
    machine = node("a", gpus("x") | gpus("y", health="failed: GPU is lost"), notes=(note,))
    explained = explain(asking(device("gpu", 2)), [machine])
    assert details(explained) == ["on a: GPU 1 does not answer"]
    assert fixes(explained)[0] == (
        'a needs only 2 devices "gpu" (has 1 of nvidia/gpu/T4 and y failed: GPU is lost): repair or reset y'
    )


def test_an_instance_that_is_taken_is_shown_with_its_holder():
    held = holder("a")
    explained = explain(asking(device()), [node("n", gpus("a") | gpus("b", health="ineligible"))], [held])
    assert not explained.never_fits
    assert details(explained) == [
        f"on n, 0 of 2 free: a is held by other.g[0], allocation {held.id[:8]} and b is ineligible"
    ]
    assert any('stop or scale down "other"' in fix for fix in fixes(explained))


def test_several_blocks_are_blamed_together_only_where_each_would_fit_alone():
    def blamed(*blocks):
        return [each.wanted for each in explain(asking(*blocks), [node("n", gpus("a"))]).blockers]

    assert blamed(device("fpga"), device()) == ['device "fpga"']
    assert blamed(device("nvidia/gpu"), device()) == ['device "nvidia/gpu" and device "gpu" at once']
