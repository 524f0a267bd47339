import pytest

from tests.faults.faults import ONE_OF_EACH
from tests.faults.run import run


@pytest.mark.timeout(900)
def test_one_fault_of_each_kind_breaks_no_promise(tmp_path):
    record = run(tmp_path, len(ONE_OF_EACH), seed=1)
    assert record.violations == []
    assert record.counts["faults"] == len(ONE_OF_EACH)
    assert record.counts["submissions acknowledged"] > 10
    assert record.counts["allocations placed"] > 10
