"""An ephemeral disk on its way between two runners."""

import io
import json
import os
from types import SimpleNamespace

import pytest

from serai.model.allocation import Allocation, AllocationState, Claim
from serai.model.problem import SeraiError, UnavailableError
from serai.model.runner_request import DiskPiece
from serai_workers.runner.state.folders import Folders
from serai_workers.runner.storage import disk_stream, incoming, outgoing

FOLDERS = disk_stream.disk_folders(["main"])
SOURCE = Allocation(
    id="old", job_id="j", group="g", node_id="a", node="a", claim=Claim(), state=AllocationState(status="running")
)


@pytest.fixture
def old(tmp_path):
    (folders := Folders.of(tmp_path, "old")).make("main")
    (folders.root / "alloc/data/big").write_bytes(os.urandom(600_000))
    (folders.root / "main/local" / os.fsdecode(b"odd\n\xff")).write_text("name")
    (folders.root / "main/local/empty").touch()
    (folders.root / "main/secrets/key").write_text("hush")
    (folders.root / "main/local/key").symlink_to("../secrets/key")
    return folders


def contents(root):
    paths = (path for folder in FOLDERS for path in (root / folder).rglob("*"))
    return {
        path.relative_to(root): (
            path.readlink() if path.is_symlink() else path.read_bytes(),
            path.lstat().st_mtime_ns,
        )
        for path in paths
    }


def line(kind, path, size=0, target="", mode=0o755):
    return json.dumps([kind, path, mode, 0, 0, 0, size, target]).encode() + b"\n"


def migrate(tmp_path, fetch):
    new = Folders.of(tmp_path, "new")
    disk = incoming.IncomingDisk(SimpleNamespace(fetch_disk=lambda _, __, at: fetch(at)), "new", new, ["main"], 10**9)
    disk.begin([SOURCE])
    assert disk.done.wait(60) and list(new.migrated.parent.iterdir()) == [new.migrated]
    return new.migrated, " ".join(disk.event or ())


def test_the_stream_resumes_at_any_offset_and_holds_no_secret(old):
    os.mkfifo(old.root / "alloc/data/pipe")
    whole = b"".join(disk_stream.blocks(old.root, FOLDERS, 0))
    assert len(whole) == disk_stream.measure(old.root, FOLDERS)[0] and b"hush" not in whole
    for offset in (*range(0, 300, 7), *range(len(whole) - 400, len(whole) + 1)):
        assert b"".join(disk_stream.blocks(old.root, FOLDERS, offset)) == whole[offset:]


def test_a_folder_that_a_task_swapped_for_a_link_is_not_followed(old):
    (old.root / "main/local").rename(old.root / "main/moved")
    (old.root / "main/local").symlink_to("secrets")
    assert b"hush" not in b"".join(disk_stream.blocks(old.root, FOLDERS, 0))


@pytest.mark.parametrize(
    "sent",
    [
        line("file", "main/local/../../../out"),
        line("folder", "main/local/.."),
        line("file", "/out"),
        line("folder", "main/secrets"),
        line("link", "alloc/data", target="../.."),
        line("link", "main/local/up", target="../../..") + line("file", "main/local/up/out"),
        line("link", "main/local/up", target="../../../out") + line("file", "main/local/up"),
        line("file", "main/local/short", size=10) + b"abc",
        line("device", "main/local/disk"),
        b"[" * 300_000,
    ],
    ids=range(10),
)
def test_nothing_is_written_outside_the_disk(tmp_path, sent):
    (root := tmp_path / "root").mkdir()
    with pytest.raises((SeraiError, FileExistsError)):
        disk_stream.unpack(io.BytesIO(line("folder", "main/local") + sent), root, FOLDERS)
    assert list(tmp_path.iterdir()) == [root] and not (root / "main/secrets").exists()


def test_a_program_loses_its_setuid_bit(tmp_path):
    sent = line("folder", "main/local") + line("file", "main/local/sh", mode=0o6755)
    disk_stream.unpack(io.BytesIO(sent), tmp_path, FOLDERS)
    assert (tmp_path / "main/local/sh").stat().st_mode & 0o7777 == 0o755


def test_a_disk_arrives_whole_through_outages_and_a_new_sender_for_each_piece(old, tmp_path, monkeypatch):
    monkeypatch.setattr(outgoing, "PIECE_BYTES", 1)
    troubles = [None, DiskPiece(delay="it has not stopped"), UnavailableError()] * 2

    def fetch(offset):
        if not (offset and troubles):
            return outgoing.OutgoingDisks().piece(old, ["main"], offset)
        if isinstance(trouble := troubles.pop(), Exception):
            raise trouble
        return trouble

    folder, event = migrate(tmp_path, fetch)
    assert event.startswith("Disk Migrated") and contents(folder) == contents(old.root) != {}


@pytest.mark.parametrize("cause", ["that node is down", "changed", "did not answer"])
def test_a_disk_that_breaks_off_leaves_nothing_and_says_why(old, tmp_path, monkeypatch, cause):
    monkeypatch.setattr(outgoing, "PIECE_BYTES", 300_000)
    monkeypatch.setattr(incoming, "PATIENCE_S", 0)
    sender = outgoing.OutgoingDisks()

    def fetch(offset):
        if offset and cause == "changed":
            (old.root / "main/local/late").touch()
        elif offset:
            return DiskPiece(error=cause) if "down" in cause else None
        return sender.piece(old, ["main"], offset)

    folder, event = migrate(tmp_path, fetch)
    assert event.startswith("Migration Failed") and cause in event and not list(folder.iterdir())
