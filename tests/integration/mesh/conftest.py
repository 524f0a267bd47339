import pytest

from tests.support.hosts import Lab


@pytest.fixture
def lab():
    with Lab() as lab:
        yield lab


@pytest.fixture
def host(lab):
    return lab.host("one")
