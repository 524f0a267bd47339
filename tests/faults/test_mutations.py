import pytest

from tests.faults.mutations import MUTATIONS, violations_with
from tests.support.programs import ROOT, require


@pytest.mark.parametrize("name", MUTATIONS)
def test_a_mutation_still_names_one_place_in_the_code(name):
    assert (ROOT / MUTATIONS[name].file).read_text().count(MUTATIONS[name].sound) == 1


def test_the_harness_fails_on_broken_code():
    require("redis-server")
    mutation = MUTATIONS["a retry is not recognised"]
    assert any(mutation.violation in line for line in violations_with(mutation, faults=100, seed=1))
