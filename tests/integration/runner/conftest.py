from contextlib import closing

import pytest

from tests.support.cluster import Cluster
from tests.support.fleet import Fleet


@pytest.fixture
def fleet(cluster):
    with closing(Fleet(cluster)) as running:
        yield running


@pytest.fixture(scope="module")
def shared_fleet(tmp_path_factory):
    """For tests that harm neither the cluster nor its machines."""
    with closing(Cluster(tmp_path_factory.mktemp("fleet"))) as cluster, closing(Fleet(cluster)) as running:
        yield running
