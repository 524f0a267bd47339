import pytest

from tests.support.staffed import Staffed


@pytest.fixture
def site(pipeline, monkeypatch):
    return Staffed(pipeline, monkeypatch)
