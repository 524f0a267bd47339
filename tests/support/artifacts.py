"""Archives, and a task's folder to fetch artifacts into."""

import io
import tarfile
import threading
import zipfile
from contextlib import contextmanager

from serai.model.job import Artifact
from serai_workers.runner.state.confined import UNCHANGED
from serai_workers.runner.task import artifacts


@contextmanager
def task_folder(tmp_path):
    """Checks at the end that nothing was written outside the allocation, and that no scratch file is left in it."""
    (tmp_path / "outside").mkdir()
    (tmp_path / "allocation/task/local").mkdir(parents=True)
    yield tmp_path / "allocation/task"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["allocation", "outside"]
    assert list((tmp_path / "outside").iterdir()) == []
    assert {path.name for path in (tmp_path / "allocation").iterdir()} <= {"alloc", "task"}


def download(folder, source, *, owner=UNCHANGED, max_mb=1, cancelled=None, lent="", **fields):
    """Fetches an artifact, and returns what `local/` then holds outside `.git`: bytes for a file, text for a link."""
    artifact = Artifact(source=source, **fields)
    artifacts.fetch(artifact, folder.parent, folder, owner, max_mb << 20, cancelled or threading.Event(), lent)
    paths = {str(path.relative_to(folder / "local")): path for path in (folder / "local").rglob("*")}
    return {
        name: str(path.readlink()) if path.is_symlink() else path.read_bytes()
        for name, path in paths.items()
        if ".git" not in path.parts and (path.is_symlink() or path.is_file())
    }


def tar(**members):
    """Bytes make a file, and text a link."""
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w") as archive:
        for name, content in members.items():
            member = tarfile.TarInfo(name)
            if isinstance(content, str):
                member.type, member.linkname = tarfile.SYMTYPE, content
                archive.addfile(member)
            else:
                member.size, member.mode = len(content), 0o4755
                archive.addfile(member, io.BytesIO(content))
    return data.getvalue()


def zipped(name, content):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        archive.writestr(name, content)
    return data.getvalue()
