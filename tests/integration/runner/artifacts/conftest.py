import pytest

from tests.support.artifacts import task_folder


@pytest.fixture
def folder(tmp_path):
    with task_folder(tmp_path) as made:
        yield made


@pytest.fixture
def home(tmp_path_factory, monkeypatch):
    """An empty home folder for the runner."""
    monkeypatch.setenv("HOME", str(made := tmp_path_factory.mktemp("home")))
    return made
