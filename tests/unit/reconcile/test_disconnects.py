import pytest

from serai.model.job import SECOND, Disconnect
from tests.support.simulation import Simulation, job


def cut_off(**policy):
    sim = Simulation(2)
    sim.start(job(1, disconnect=Disconnect(**{"lost_after_ns": 60 * SECOND} | policy)))
    (original,) = sim.live()
    sim.set_node(original.node, status="down")
    return sim, original, sim.step(after_s=1)


def test_an_allocation_is_unknown_and_stood_in_for_until_lost_after():
    sim, original, plan = cut_off()
    assert (sim.allocations[original.id].client_status, len(plan.placements)) == ("unknown", 1)
    assert plan.check_at == sim.now + 60
    assert sim.step(after_s=60).placements == []
    assert (sim.allocations[original.id].client_status, sim.live()) == ("lost", plan.placements)


@pytest.mark.parametrize("keep", ["keep_original", "keep_replacement"])
def test_one_copy_is_left_when_the_node_comes_back(keep):
    sim, original, plan = cut_off(reconcile=keep)
    sim.set_node(original.node, status="ready")
    sim.step(after_s=10)
    (kept,) = sim.live()
    assert kept.id == (original if keep == "keep_original" else plan.placements[0]).id
    assert kept.client_status != "unknown"


def test_replace_false_allows_no_second_copy_until_an_operator_asks():
    sim, original, _ = cut_off(replace=False)
    sim.step(after_s=10_000)
    sim.submit(job(1, image="v2", disconnect=Disconnect(replace=False)))
    assert list(sim.allocations) == [original.id]
    sim.edit(original, replace=True)
    assert len(sim.step().placements) == 1
