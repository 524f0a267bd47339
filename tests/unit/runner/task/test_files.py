"""Templates and secrets, and the folder that they may not leave."""

import pytest

from serai.model.job import Template
from serai.templates.errors import TemplateError
from serai_workers.runner.inputs.renderer import Renderer
from serai_workers.runner.inputs.task_templates import TaskTemplates
from serai_workers.runner.inputs.template_files import TaskFiles
from serai_workers.runner.state.confined import UNCHANGED, EscapeError
from serai_workers.runner.state.folders import Folders
from tests.support.artifacts import task_folder


@pytest.fixture
def folder(tmp_path):
    with task_folder(tmp_path) as made:
        yield made


def write(folder, **fields):
    templates = TaskTemplates([Template(**{"destination": "local/out", **fields})], {}, Renderer(), folder.parent)
    list(templates.update(TaskFiles(folder.parent, folder, UNCHANGED, {}), {}, {}, 0, running=False))
    return templates.written[0].variables


@pytest.mark.parametrize(
    "fields", [{"destination": "../../outside/a"}, {"destination": "local/up/a"}, {"source": "local/link"}]
)
def test_no_template_leaves_the_folder_even_through_a_link_that_the_task_made(folder, fields):
    (folder / "local/up").symlink_to(folder.parents[1] / "outside")
    (folder / "local/link").symlink_to(__file__)
    with pytest.raises(EscapeError):
        write(folder, data="x", **fields)


@pytest.mark.parametrize("start", ["", "\ufeff"])
@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_an_env_template_reads_the_same_however_it_was_saved(folder, start, end):
    data = start + end.join(["A=1", "", "# note", 'export B = "two words"', "C=", "D=$A", ""])
    assert write(folder, data=data, env=True, perms="600") == {"A": "1", "B": "two words", "C": "", "D": "$A"}
    assert (folder / "local/out").stat().st_mode & 0o777 == 0o600


def test_a_bad_env_line_is_named_by_its_number_alone(folder):
    with pytest.raises(TemplateError, match=r'"local/out": line 3 is not of the form NAME=value$'):
        write(folder, data="A=1\n\nhush hush\n", env=True)


def test_secrets_are_removed_but_not_through_a_link(tmp_path):
    folders = Folders.of(tmp_path, "a")
    folders.make("honest")
    (tmp_path / "elsewhere/secrets").mkdir(parents=True)
    folders.task("linked").symlink_to(tmp_path / "elsewhere")
    for name in ("honest", "linked", "never-made"):
        folders.remove_secrets(name)
    assert (tmp_path / "elsewhere/secrets").exists()
    assert not (folders.task("honest") / "secrets").exists()
