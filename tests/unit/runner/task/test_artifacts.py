"""Artifacts over HTTP: their archives, checksums and limits."""

import bz2
import gzip
import hashlib
import io
import lzma
import socket
import tarfile
import threading
import zipfile
from base64 import b64encode
from concurrent.futures import ThreadPoolExecutor
from hashlib import md5

import pytest
import pyzstd

from serai.model.problem import SeraiError
from serai_workers.runner.errors import CancelledError, RefusedError
from serai_workers.runner.state.confined import EscapeError
from serai_workers.runner.task import artifacts
from serai_workers.runner.task.artifacts import limits, web
from tests.support.artifacts import download, tar, task_folder, zipped
from tests.support.files_server import serving


@pytest.fixture
def folder(tmp_path):
    with task_folder(tmp_path) as made:
        yield made


def fetch(folder, path, body, **fields):
    with serving({path.partition("?")[0]: body}) as server:
        download(folder, server.url + path, **fields)
    return server.requests[0]


@pytest.mark.parametrize(
    ("path", "body", "fields", "result"),
    [
        ("/a.txt", b"x", {}, "local/a.txt"),
        ("/a.txt", b"x", {"mode": "file", "destination": "local/b"}, "local/b"),
        ("/a.txt", b"x", {"destination": "../alloc/data"}, "../alloc/data/a.txt"),
        ("/a.txt.gz", gzip.compress(b"x"), {}, "local/a.txt"),
        ("/A.ZIP", zipped("in/a", "x"), {}, "local/in/a"),
        ("/a.tgz", gzip.compress(tar(a=b"x", b="a")), {}, "local/b"),
        ("/get?archive=tar", tar(**{"./a": b"x"}), {}, "local/a"),
        ("/a.zip", b"x", {"options": {"archive": "false"}}, "local/a.zip"),
        ("/a", b"x", {"options": {"checksum": f"MD5:{md5(b'x').hexdigest().upper()}"}}, "local/a"),
        ("/a.tar", tar(**{"in/a": b"x"}), {"mode": "file", "destination": "local/b"}, "local/b"),
        ("/in//a.tar", tar(a=b"x"), {}, "local/a"),
    ],
    ids=range(11),
)
def test_an_artifact_lands_where_its_options_say(folder, path, body, fields, result):
    fetch(folder, path, body, **fields)
    assert (folder / result).read_bytes() == b"x"
    assert not (folder / result).stat().st_mode & 0o7000


def test_a_signed_query_and_headers_reach_the_server_and_our_options_do_not(folder):
    request = fetch(folder, "/a?sig=a%2Bb+c&archive=false", b"x", headers={"X-Key": "k"})
    assert (request.path, request.headers["X-Key"]) == ("/a?sig=a%2Bb+c", "k")


def fetch_from(folder, files, source, **fields):
    with serving(files) as server:
        download(folder, source.replace("URL", server.url).replace("HOST", server.url[7:]), **fields)
    return server.requests


def test_a_user_and_a_password_in_the_url_are_decoded(folder):
    (request,) = fetch_from(folder, {"/a": b"x"}, "http://me:a%2Fb%21@HOST/a")
    assert request.headers["Authorization"] == f"Basic {b64encode(b'me:a/b!').decode()}"


RIGHT, WRONG = md5(b"x").hexdigest(), "0" * 32


@pytest.mark.parametrize(
    "listing",
    [
        RIGHT,
        f"{WRONG}  my-tool\n{RIGHT}  tool\n",
        f"{WRONG} *ool\n{RIGHT.upper()} *tool\r\n",
        f"# a note\n\n{WRONG}  mac/tool\n{RIGHT}  linux/tool",
        f"MD5 (other) = {WRONG}\nMD5 (./tool) = {RIGHT}\n",
    ],
)
def test_a_checksum_is_found_in_a_file_of_them(folder, listing):
    files, source = {"/linux/tool": b"y", "/SUMS": listing.encode()}, "URL/linux/tool?checksum=file:URL/SUMS"
    with pytest.raises(artifacts.ArtifactError, match=f"and not {RIGHT}"):
        fetch_from(folder, files, source)
    requests = fetch_from(folder, files | {"/linux/tool": b"x"}, source, headers={"X-Key": "k"})
    assert [(each.path, each.headers["X-Key"]) for each in requests] == [("/SUMS", "k"), ("/linux/tool", "k")]
    assert (folder / "local/tool").read_bytes() == b"x"


@pytest.mark.parametrize(
    ("where", "cause"),
    [("URL/SUMS", "holds no checksum of"), ("URL/gone", "answered 404"), ("./SUMS", "files on the node cannot")],
)
def test_nothing_is_taken_unchecked_when_its_checksum_is_not_found(folder, where, cause):
    with pytest.raises(SeraiError, match=cause):
        fetch_from(folder, {"/tool": b"x", "/SUMS": f"{RIGHT}  other".encode()}, f"URL/tool?checksum=file:{where}")
    assert list((folder / "local").iterdir()) == []


RELEASE = {"/a.tar": tar(**{"./app-1/bin/run": b"x", "app-1/notes": b"x", "other/z": b"x"})}


@pytest.mark.parametrize(
    ("path", "result"), [("app-1", ["bin", "bin/run", "notes"]), ("app-*/bin/", ["run"]), ("other/z", ["z"])]
)
def test_a_double_slash_takes_one_part_of_an_archive(folder, path, result):
    fetch_from(folder, RELEASE, f"URL/a.tar//{path}")
    assert sorted(str(each.relative_to(folder / "local")) for each in (folder / "local").rglob("*")) == result
    assert (folder / "local" / result[-1]).stat().st_mtime == 0


@pytest.mark.parametrize(
    ("path", "mode", "cause"),
    [("//*", "any", "matches 2"), ("//no", "any", "matches 0"), ("", "file", "holds 3 files")],
)
def test_an_archive_that_is_not_as_the_job_says_is_refused(folder, path, mode, cause):
    with pytest.raises(RefusedError, match=cause):
        fetch_from(folder, RELEASE, f"URL/a.tar{path}", mode=mode, destination="local/out")


def test_a_wrong_checksum_leaves_nothing(folder):
    with pytest.raises(artifacts.ArtifactError, match=f"is {md5(b'x').hexdigest()}, and not 0"):
        fetch(folder, "/a", b"x", options={"checksum": "md5:" + "0" * 32})
    assert list((folder / "local").iterdir()) == []


@pytest.mark.parametrize(
    ("path", "body", "fields"),
    [
        ("/a", b"x", {"destination": "../../outside"}),
        ("/a", b"x", {"options": {"filename": "../../../outside/a"}}),
        ("/a.tar", tar(**{"../../../outside/a": b"x"}), {}),
        ("/a.tar", tar(**{"up": "../../../outside", "up/a": b"x"}), {}),
        ("/a.tar", tar(**{"here": ".", "here/up": "..", "here/up/a": b"x"}), {}),
        ("/a.zip", zipped("../../../outside/a", "x"), {}),
    ],
    ids=range(6),
)
def test_no_artifact_leaves_the_allocations_folder(folder, path, body, fields):
    with pytest.raises(EscapeError):
        fetch(folder, path, body, **fields)


@pytest.mark.parametrize("body", [b"0" * (2 << 20), gzip.compress(b"0" * (2 << 20))], ids=["packed", "unpacked"])
def test_an_artifact_over_the_limit_is_refused(folder, body):
    with pytest.raises(RefusedError, match="SERAI_MAX_ARTIFACT_MB"):
        fetch(folder, "/a.gz", body)
    assert list((folder / "local").iterdir()) == []


@pytest.mark.parametrize("path", ["/a.zip", "/a.tar.gz", "/a.xz", "/a.gz"])
def test_a_damaged_archive_is_named(folder, path):
    with pytest.raises(artifacts.ArtifactError, match=f"could not unpack .*{path}"):
        fetch(folder, path, b"<html>not found</html>")


def test_a_zip_whose_name_is_not_the_utf8_that_it_claims_counts_as_damaged(folder):
    with pytest.raises(artifacts.ArtifactError, match="could not unpack"):
        fetch(folder, "/a.zip", zipped("é", "x").replace("é".encode(), b"\xff\xff"))


PACKERS = {"gz": gzip.compress, "bz2": bz2.compress, "xz": lzma.compress, "zst": pyzstd.compress}
SHORT = {"gz": "tgz", "bz2": "tbz2", "xz": "txz", "zst": "tzst"}


@pytest.mark.parametrize("kind", PACKERS)
def test_every_compression_is_unpacked_by_its_ending_or_its_option_and_noticed_when_cut_short(folder, kind):
    single, archive = PACKERS[kind](b"x"), PACKERS[kind](tar(a=b"x"))
    forms = {f"/a.{kind.upper()}": single, f"/a.tar.{kind}": archive, f"/a.{SHORT[kind]}": archive}
    forms |= {f"/a?archive={kind}": single, f"/a.zip?archive=tar.{kind}": archive, "/misnamed.tar": archive}
    for index, (path, body) in enumerate(forms.items()):
        fetch(folder, path, body, destination=f"local/{index}")
        assert (folder / f"local/{index}/a").read_bytes() == b"x"
    with pytest.raises(artifacts.ArtifactError, match="could not unpack"):
        fetch(folder, f"/a.{kind}", PACKERS[kind](bytes(range(256)))[:-20])


@pytest.mark.parametrize("kind", PACKERS)
def test_a_compressed_file_of_several_streams_is_unpacked_whole(folder, kind):
    fetch(folder, f"/a.{kind}", PACKERS[kind](b"x") + PACKERS[kind](b"y"))
    assert (folder / "local/a").read_bytes() == b"xy"


def test_a_large_member_is_skipped_and_read_whole(folder):
    large = bytes(40 << 20)
    with serving({"/a.tzst": pyzstd.compress(tar(large=large, last=b"x"))}) as server:
        assert download(folder, f"{server.url}/a.tzst", max_mb=41) == {"large": large, "last": b"x"}


@pytest.mark.parametrize("algorithm", ["md5", "sha1", "sha256", "sha512"])
@pytest.mark.parametrize("form", ["{algorithm}:{digest}", "{digest}"])
def test_every_checksum_is_checked(folder, algorithm, form):
    path = "/a?checksum=" + form.format(algorithm=algorithm, digest=hashlib.new(algorithm, b"x").hexdigest())
    with pytest.raises(artifacts.ArtifactError, match=f"the {algorithm} checksum"):
        fetch(folder, path, b"y")
    assert fetch(folder, path, b"x").path == "/a"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_line_that_names_a_file_best_counts_however_the_list_was_saved(folder, encoding):
    listing = f"{WRONG}  tool\r\n\r\n{RIGHT}  linux/tool\r\n".encode(encoding)
    fetch_from(folder, {"/linux/tool": b"x", "/SUMS": listing}, "URL/linux/tool?checksum=file:URL/SUMS")
    assert (folder / "local/tool").read_bytes() == b"x"


def test_an_option_takes_the_place_of_the_querys(folder):
    request = fetch(folder, "/a?filename=b&x=1&y=2", b"x", options={"filename": "c", "x": "a&b"})
    assert (request.path, (folder / "local/c").read_bytes()) == ("/a?y=2&x=a%26b", b"x")


def special(name, kind, target=""):
    member = tarfile.TarInfo(name)
    member.type, member.linkname = kind, target
    return member.tobuf()


def test_a_hard_link_copies_a_member_and_never_a_file_of_the_node(folder):
    fetch(folder, "/a.tar", tar(a=b"x")[:1024] + special("b", tarfile.LNKTYPE, "a"))
    assert (folder / "local/b").read_bytes() == b"x"
    with pytest.raises(artifacts.ArtifactError, match="could not unpack"):
        fetch(folder, "/a.tar", special("c", tarfile.LNKTYPE, __file__))
    assert not (folder / "local/c").exists()


def test_an_artifact_is_not_written_through_a_link_that_a_task_made(folder):
    (folder / "local/up").symlink_to(folder.parents[1] / "outside")
    with pytest.raises(EscapeError):
        fetch(folder, "/a.tar", tar(**{"up/a": b"x"}))


def bzip2_zip():
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w", zipfile.ZIP_BZIP2) as archive:
        archive.writestr("a", "x")
    return data.getvalue()


@pytest.mark.parametrize(
    ("path", "body", "cause"),
    [
        ("/a.tar", special("a", tarfile.FIFOTYPE), "a device or a pipe"),
        ("/a.tar", tar(**{"a/" * 101 + "b": b""}), "nest more than 100 deep"),
        ("/a.tgz", gzip.compress(tar(**{"a" * (2 << 20): b""})), "list of its files is too large"),
        ("/a.tgz", gzip.compress(tar(a=bytes(600_000), b=bytes(600_000))), "SERAI_MAX_ARTIFACT_MB"),
        ("/a.tar", tar(**dict.fromkeys("abcd", b"")), "more than 3 files"),
        ("/a.zip", bzip2_zip(), "neither stored nor deflated"),
    ],
    ids=range(6),
)
def test_an_archive_past_a_limit_is_refused_and_leaves_nothing(folder, monkeypatch, path, body, cause):
    monkeypatch.setattr(limits, "MAX_ENTRIES", 3)
    with pytest.raises(RefusedError, match=cause):
        fetch(folder, path, body)
    assert list((folder / "local").iterdir()) == []


def test_a_redirect_is_followed_but_takes_no_password_to_another_server(folder):
    with serving({"/b": b"x"}) as other, serving({"/a": "/moved", "/moved": f"{other.url}/b"}) as server:
        assert download(folder, server.url.replace("//", "//me:hush@") + "/a") == {"a": b"x"}
    assert ["Authorization" in each.headers for each in server.requests + other.requests] == [True, True, False]


@pytest.mark.parametrize(
    ("target", "cause"),
    [("/a?hush", "more than 20 times"), ("file:///hush", "is not valid"), ("http://a:hush/", "not valid")],
)
def test_a_redirect_that_leads_nowhere_is_an_error_without_secrets(folder, target, cause):
    with pytest.raises(artifacts.ArtifactError, match=cause) as caught:
        fetch_from(folder, {"/a": target}, "http://me:hush@HOST/a?key=hush")
    assert "hush" not in str(caught.value)


def test_a_header_cannot_hold_another(folder):
    with pytest.raises(RefusedError, match=r"headers is not valid$"):
        fetch(folder, "/a", b"x", headers={"X-Key": "hush\r\nHost: other"})


@pytest.mark.parametrize("answer", [b"", b"HTTP/1.0 200 OK\r\n\r\nthe start"])
@pytest.mark.parametrize("ending", ["stop", "deadline"])
def test_a_stalled_download_ends_when_its_task_stops_or_its_time_is_up(folder, monkeypatch, answer, ending):
    monkeypatch.setattr(web, "SILENCE_TIMEOUT_S", 600)
    cancelled = threading.Event()
    with ThreadPoolExecutor() as pool, socket.create_server(("127.0.0.1", 0)) as server:
        fetching = pool.submit(download, folder, f"http://127.0.0.1:{server.getsockname()[1]}/a", cancelled=cancelled)
        with server.accept()[0] as connection:
            connection.recv(4096)
            connection.sendall(answer)
            if ending == "stop":
                cancelled.set()
            else:
                monkeypatch.setattr(limits, "TOTAL_TIMEOUT_S", 0)
            error = fetching.exception(60)
    assert isinstance(error, CancelledError) if ending == "stop" else "took longer than" in str(error)
    assert list((folder / "local").iterdir()) == []
