"""An allocation's files: what is shown, and every way out of its folder or into its secrets."""

import os
import threading
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from serai.model.problem import NotFoundError, PermissionDeniedError, SeraiError
from serai.model.task_files import PIECE_BYTES, FileOrder
from serai_workers.runner.inspection import files

LINKS = {
    "out": "../../../outside",
    "out-and-back": "../../../root/web/local/note",
    "machine": "/etc",
    "key": "../secrets/key",
    "hidden": "../secrets",
    "by-another": "hidden/key",
    "up": "..",
    "current": "note",
    "loop": "loop",
    "dangling": "nothing",
}


def lay_out(folder):
    root = folder / "root"
    for name in ("web/local", "web/secrets", "web/private", "alloc/secrets"):
        (root / name).mkdir(parents=True)
    for path in (root / "web/secrets/key", root / "web/private/token", folder / "outside"):
        path.write_text("forbidden")
    for name in ("web/local/note", "alloc/secrets/shared"):
        (root / name).write_text("allowed")
    absolute = {
        "absolute": root / "web/local/note",
        "absolute-key": root / "web/secrets/key",
        "trick": f"{root}/../outside",
    }
    for name, target in (LINKS | absolute).items():
        (root / "web/local" / name).symlink_to(target)
    return root


@pytest.fixture
def root(tmp_path):
    return lay_out(tmp_path)


@pytest.fixture(scope="module")
def shared_root(tmp_path_factory):
    return lay_out(tmp_path_factory.mktemp("files"))


def read(root, path, **where):
    return files.read(root, FileOrder(kind="read", path=path, **where)).data


@pytest.mark.parametrize(
    "path",
    [
        "web/local/note",
        "/web//./local/note",
        "alloc/../web/local/current",
        "web/local/absolute",
        "alloc/secrets/shared",
    ],
)
def test_a_path_or_a_link_that_stays_inside_is_followed(root, path):
    assert read(root, path) == b"allowed"


@pytest.mark.parametrize(
    "path",
    [
        *("..", "../outside", "/../root/web", "web/secrets", "web/secrets/key", "web/private/token", "web/SECRETS/key"),
        *("web/local/../secrets/key", "web/secrets/../local/note", "web/secrets/nothing", "web/local/up/secrets/key"),
        *(f"web/local/{link}" for link in ("out", "out-and-back", "machine/passwd", "key", "hidden", "by-another")),
        *("web/local/absolute-key", "web/local/trick"),
    ],
)
def test_no_path_or_link_leads_outside_or_into_secrets(root, path):
    for look in (read, files.entries, files.describe):
        with pytest.raises(PermissionDeniedError):
            look(root, path)


@given(st.lists(st.sampled_from([*LINKS, "web", "local", "secrets", "private", "token", "outside", "..", ".", ""])))
def test_no_path_at_all_reads_what_is_forbidden(shared_root, parts):
    before = len(os.listdir("/proc/self/fd"))  # noqa: PTH208
    with suppress(SeraiError):
        assert read(shared_root, "/".join(["web/local", *parts])) == b"allowed"
    assert len(os.listdir("/proc/self/fd")) <= before  # noqa: PTH208


def test_a_folder_that_keeps_turning_into_a_link_never_leads_to_the_secrets(root):
    (real := root / "web/local/real").mkdir()
    (real / "key").write_text("allowed")
    place, link, done = real.with_name("place"), real.with_name("hidden"), threading.Event()

    def swap():
        while not done.is_set():
            for each in (real, link):
                each.rename(place)
                place.rename(each)

    (thread := threading.Thread(target=swap)).start()
    seen = set()
    try:
        for _ in range(1000):
            with suppress(SeraiError):
                seen.add(read(root, "web/local/place/key"))
    finally:
        done.set()
        thread.join()
    assert seen <= {b"allowed"}


def test_a_listing_leaves_out_secrets_and_shows_links_as_links(root):
    assert [each.name for each in files.entries(root, "web")] == ["local"]
    assert [each.name for each in files.entries(root, "web/local/up")] == ["local"]
    (root / os.fsdecode(b"web/local/caf\xe9")).touch()
    listed = {each.name: each for each in files.entries(root, "web/local")}
    assert (listed["machine"].mode[0], listed["machine"].is_dir, listed["note"].size_bytes) == ("l", False, 7)
    assert "caf\\xe9" in listed


def test_what_cannot_be_read_is_refused_at_once(root, monkeypatch):
    os.mkfifo(root / "web/local/pipe")
    assert files.describe(root, "web/local/pipe").mode[0] == "p"
    for path, reason in (("pipe", "a pipe"), ("", "a folder"), ("loop", "more than 16 links")):
        with pytest.raises(SeraiError, match=reason):
            read(root, f"web/local/{path}")
    for path in ("dangling", "note/below"):
        with pytest.raises(NotFoundError):
            read(root, f"web/local/{path}")
    monkeypatch.setattr(files, "MAX_ENTRIES", 5)
    with pytest.raises(SeraiError, match="too many to list"):
        files.entries(root, "web/local")


@pytest.mark.parametrize(
    ("content", "count", "expected"),
    [
        (b"a\nb\nc\n", 2, b"b\nc\n"),
        (b"a\nb\nc", 2, b"b\nc"),
        (b"a\nb\n", 5, b"a\nb\n"),
        (b"a\n", 0, b""),
        (b"", 3, b""),
        (b"a\n" + b"x" * PIECE_BYTES + b"\nb\n", 2, b"x" * PIECE_BYTES),
    ],
    ids=range(6),
)
def test_the_last_lines_are_counted_as_tail_does(root, content, count, expected):
    (root / "alloc/file").write_bytes(content)
    assert read(root, "alloc/file", last_lines=count) == expected


def test_offsets_count_from_either_end_and_stop_there(root):
    offsets = {2: b"lowed", -2: b"ed", 99: b"", -99: b"allowed", 2**70: b""}
    assert {offset: read(root, "web/local/note", offset=offset) for offset in offsets} == offsets
    assert read(root, "web/local/note", offset=1, limit=2) == b"ll"
