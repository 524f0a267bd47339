import pytest

from tests.support.api import connect


@pytest.fixture
def http(cluster):
    cluster.boot("api")
    client = connect(cluster.api_port)
    yield client
    client.close()
