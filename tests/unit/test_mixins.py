"""The client and the operations are each put together from one class a topic, and none may hide another's method."""

from collections import Counter

import pytest

from serai.client import Client
from serai.cluster.operations import ClusterOperations


@pytest.mark.parametrize("whole", [Client, ClusterOperations])
def test_no_two_parts_define_the_same_name(whole):
    names = Counter(name for part in whole.__mro__ for name in vars(part) if not name.startswith("__"))
    assert [name for name, count in names.items() if count > 1] == []
