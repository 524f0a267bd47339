"""Artifacts from real repositories, over HTTP and over SSH."""

import os
import shutil
import socket
import threading
from base64 import b64encode
from concurrent.futures import ThreadPoolExecutor
from hashlib import sha256
from types import SimpleNamespace

import pytest

from serai_workers.runner.errors import CancelledError, RefusedError
from serai_workers.runner.state.confined import EscapeError
from serai_workers.runner.task.artifacts import ArtifactError, git_command, limits
from tests.support.artifacts import download, tar
from tests.support.certificates import Certificates
from tests.support.files_server import serving
from tests.support.git_servers import commit, git, git_over_http, new_ssh_key, ssh_agent, sshd
from tests.support.programs import require_root

pytestmark = pytest.mark.usefixtures("home")
SMALL = {"a": b"x"}


@pytest.fixture(scope="module")
def repositories(tmp_path_factory):
    top = tmp_path_factory.mktemp("repositories")
    app = top / "app"
    commit(app, {"version": b"0"})
    first = commit(app, {"version": b"1"})
    git(app, "tag", "--annotate", "--message=one", "v1")
    git(app, "checkout", "-b", "feature/x")
    commit(app, {"version": b"feature"})
    git(app, "checkout", "--detach")
    git(app, "update-ref", "refs/pull/7/head", commit(app, {"version": b"pull"}))
    git(app, "checkout", "main")
    commit(
        app, {"version": b"2", "pack-1.0/bin/run": b"#!/bin/sh\n", "pack-1.0/start": "bin/run", "a.tar": tar(a=b"x")}
    )
    for name in ("small", "private"):
        commit(top / name, SMALL)
    with git_over_http(top) as server:
        yield SimpleNamespace(top=top, first=first, server=server, url=f"git::{server.url}")


@pytest.fixture(scope="module")
def ssh(tmp_path_factory):
    with sshd(tmp_path_factory.mktemp("sshd")) as server:
        yield server


def encoded(key):
    return {"sshkey": b64encode(key.read_bytes()).decode()}


def trust(home, ssh):
    (home / ".ssh").mkdir()
    shutil.copy(ssh.known_hosts, home / ".ssh/known_hosts")


def test_a_clone_is_a_clean_repository_with_its_history_links_and_modes(folder, repositories):
    (folder / "local/earlier").write_bytes(b"kept")
    files = download(folder, f"{repositories.url}/app")
    assert (files["version"], files["pack-1.0/start"], files["earlier"]) == (b"2", "bin/run", b"kept")
    assert os.access(folder / "local/pack-1.0/start", os.X_OK)
    assert git(folder / "local", "status", "--short", "--branch") == "## main...origin/main\n?? earlier"
    assert git(folder / "local", "rev-list", "--count", "HEAD") == "3"


@pytest.mark.parametrize("depth", ["", "1"])
@pytest.mark.parametrize(
    ("ref", "version"),
    [("main", b"2"), ("feature/x", b"feature"), ("v1", b"1"), ("FIRST", b"1"), ("refs/pull/7/head", b"pull")],
)
def test_a_ref_is_a_branch_a_tag_or_a_commit(folder, repositories, ref, version, depth):
    options = {"ref": ref.replace("FIRST", repositories.first), "depth": depth}
    assert download(folder, f"{repositories.url}/app", options=options)["version"] == version
    assert (git(folder / "local", "rev-list", "--count", "HEAD") == "1") == bool(depth)
    assert git(folder / "local", "status", "--short") == ""


def test_a_short_commit_id_works_without_a_depth(folder, repositories):
    source = f"{repositories.url}/app?ref={repositories.first[:8]}"
    with pytest.raises(ArtifactError, match="a commit's full ID"):
        download(folder, f"{source}&depth=1")
    assert download(folder, source) == {"version": b"1"}


@pytest.mark.parametrize(("path", "cause"), [("gone", "not found"), ("app?ref=version", "invalid reference: version")])
def test_what_is_not_there_is_named(folder, repositories, path, cause):
    with pytest.raises(ArtifactError, match=cause):
        download(folder, f"{repositories.url}/{path}")
    assert list((folder / "local").iterdir()) == []


@pytest.mark.parametrize(
    ("path", "fields", "files"),
    [
        ("app//pack-*", {}, {"bin/run": b"#!/bin/sh\n", "start": "bin/run"}),
        ("app//pack-1.0/bin/?ref=main", {"mode": "dir"}, {"run": b"#!/bin/sh\n"}),
        ("small//*", {}, SMALL),
        ("app//version", {"mode": "file", "destination": "local/v"}, {"v": b"2"}),
        ("app/version?ref=v1", {"mode": "file", "destination": "local/v"}, {"v": b"1"}),
        (f"app//version?checksum={sha256(b'2').hexdigest()}", {}, {"version": b"2"}),
        ("app/a.tar", {}, SMALL),
    ],
)
def test_one_folder_or_file_of_a_repository_is_taken(folder, repositories, path, fields, files):
    assert download(folder, f"{repositories.url}/{path}", **fields) == files
    assert not (folder / "local/.git").exists()


def test_chown_gives_every_file_folder_and_link_to_the_tasks_user(folder, repositories):
    require_root()
    for name, chown in (("given", True), ("kept", False)):
        download(folder, f"{repositories.url}/app", owner=(1234, 567), chown=chown, destination=f"local/{name}")
        found = [path.lstat() for path in (folder / "local" / name, *(folder / "local" / name).rglob("*"))]
        assert {(each.st_uid, each.st_gid) for each in found} == {(1234, 567) if chown else (0, 0)}


@pytest.mark.parametrize("depth", ["", "1"])
def test_submodules_come_at_their_commits_and_with_the_login(folder, repositories, depth):
    top, name = repositories.top, f"private-{depth}"
    inner = commit(top / f"{name}-inner", {"link": "app/version"}, {"app": ("../app", repositories.first)})
    commit(top / name, {}, {"inner": (f"../{name}-inner", inner)})
    files = download(folder, f"{repositories.url}/{name}?depth={depth}".replace("//", "//me:hush%2Fword@"))
    assert (files["inner/link"], files["inner/app/version"]) == ("app/version", b"1")
    assert git(folder / "local", "status", "--short") == ""
    assert not any(b"hush" in path.read_bytes() for path in folder.rglob("*") if path.is_file())


def test_a_submodules_server_gets_neither_the_login_nor_the_headers(folder, repositories):
    pinned = git(repositories.top / "private", "rev-parse", "HEAD")
    with git_over_http(repositories.top) as other:
        commit(repositories.top / "private-parent", {}, {"inner": (f"{other.url}/private", pinned)})
        with pytest.raises(ArtifactError, match="git submodule failed"):
            source = f"{repositories.url}/private-parent".replace("//", "//me:hush%2Fword@")
            download(folder, source, headers={"X-Key": "k"})
    assert repositories.server.requests[-1].headers["X-Key"] == "k"
    assert {(each.headers["Authorization"], each.headers["X-Key"]) for each in other.requests} == {(None, None)}


def test_a_redirect_is_followed_without_the_login(folder, repositories):
    moved = {
        f"/{name}/info/refs": f"{repositories.server.url}/{name}/info/refs?service=git-upload-pack"
        for name in ("small", "private")
    }
    with serving(moved) as server:
        url = f"git::{server.url}".replace("//", "//me:hush%2Fword@")
        assert download(folder, f"{url}/small") == SMALL
        with pytest.raises(ArtifactError, match="could not read Username"):
            download(folder, f"{url}/private")
        with pytest.raises(ArtifactError, match="302"):
            download(folder, f"{url}/small", headers={"X-Key": "k"})


def test_a_wrong_password_is_not_shown(folder, repositories):
    with pytest.raises(ArtifactError, match="Authentication failed") as caught:
        download(folder, f"{repositories.url}/private".replace("//", "//hush-user:hush@"))
    assert "hush" not in str(caught.value)


@pytest.mark.parametrize("url", ["TOP/small", "file://TOP/small", "ext::git-upload-pack TOP/small"])
@pytest.mark.parametrize("lent", ["", "git"])
def test_a_submodule_reads_no_file_of_the_node_and_runs_no_program(folder, home, repositories, tmp_path, url, lent):
    (home / ".gitconfig").write_text("[protocol]\nallow = always\n")
    pinned = git(repositories.top / "small", "rev-parse", "HEAD")
    commit(repositories.top / tmp_path.name, {}, {"inner": (url.replace("TOP", str(repositories.top)), pinned)})
    with pytest.raises(ArtifactError, match=r"transport '(file|ext)' not allowed"):
        download(folder, f"{repositories.url}/{tmp_path.name}", lent=lent)
    assert list((folder / "local").iterdir()) == []


@pytest.mark.parametrize("target", ["../../../outside", "/etc/hostname"])
def test_a_link_may_not_leave_the_destination(folder, repositories, tmp_path, target):
    commit(repositories.top / tmp_path.name, {"link": target})
    with pytest.raises(EscapeError, match='links "link" to'):
        download(folder, f"{repositories.url}/{tmp_path.name}")
    with pytest.raises(RefusedError, match="matches 0"):
        download(folder, f"{repositories.url}/{tmp_path.name}//link/*")


def test_the_machines_git_configuration_is_used_only_when_lent_and_its_hooks_never(
    folder, home, repositories, monkeypatch
):
    (hook := home / "post-checkout").write_text(f"#!/bin/sh\ntouch {home}/ran\n")
    hook.chmod(0o755)
    (home / ".git-credentials").write_text(repositories.server.url.replace("//", "//me:hush%2Fword@") + "\n")
    (home / ".netrc").write_text("machine 127.0.0.1 login me password hush/word\n")
    (home / ".gitconfig").write_text(f"[credential]\nhelper = store\n[core]\nhooksPath = {home}\n")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(home / ".gitconfig"))
    for fields in (
        {},
        {"lent": "s3,gcs"},
        {"lent": "git", "insecure": True},
        {"lent": "git", "headers": {"Host": "a"}},
    ):
        with pytest.raises(ArtifactError, match="could not read Username"):
            download(folder, f"{repositories.url}/private", **fields)
    assert download(folder, f"{repositories.url}/private", lent="git") == SMALL
    assert not (home / "ran").exists()


def test_a_certificate_is_verified_unless_the_artifact_is_insecure(folder, home, repositories, monkeypatch):
    tls = Certificates(home / "tls")
    with git_over_http(repositories.top, tls=tls) as repository, serving({"/a": b"x"}, tls) as plain:
        sources = (f"git::{repository.url}/small", f"{plain.url}/a")
        for source in sources:
            with pytest.raises(ArtifactError, match="certificate"):
                download(folder, source)
            assert download(folder, source, insecure=True) == SMALL
        monkeypatch.setenv("SSL_CERT_FILE", str(tls.authority))
        assert [download(folder, source) for source in sources] == [SMALL, SMALL]


def test_an_ssh_key_opens_a_known_host_and_is_left_nowhere(folder, home, repositories, ssh):
    source = f"git::{ssh.url}{repositories.top}/small"
    with pytest.raises(ArtifactError, match="Host key verification failed"):
        download(folder, source, options=encoded(ssh.key))
    trust(home, ssh)
    assert download(folder, source, options=encoded(ssh.key)) == SMALL
    assert not any(b"PRIVATE KEY" in path.read_bytes() for path in folder.parent.rglob("*") if path.is_file())
    assert not any("sshkey" in os.path.realpath(each) for each in os.scandir("/proc/self/fd"))


@pytest.mark.parametrize("passphrase", ["", "locked"])
def test_a_wrong_or_locked_ssh_key_fails_without_asking(folder, home, repositories, ssh, passphrase):
    trust(home, ssh)
    options = encoded(new_ssh_key(home / "other", passphrase))
    with pytest.raises(ArtifactError, match=r"Permission denied \(publickey\)") as caught:
        download(folder, f"git::{ssh.url}{repositories.top}/small", options=options)
    assert options["sshkey"][100:120] not in str(caught.value)


def test_the_machines_ssh_agent_is_used_only_when_lent(folder, home, repositories, ssh, monkeypatch):
    trust(home, ssh)
    source = f"git::{ssh.url}{repositories.top}/small"
    with ssh_agent(home / "agent", ssh.key) as address:
        monkeypatch.setenv("SSH_AUTH_SOCK", address)
        with pytest.raises(ArtifactError, match="Permission denied"):
            download(folder, source)
        assert download(folder, source, lent="git") == SMALL


def test_a_repository_past_a_limit_is_refused_and_leaves_nothing(folder, repositories, monkeypatch):
    commit(repositories.top / "large", {"zeros": bytes(2 << 20)})
    with pytest.raises(RefusedError, match="SERAI_MAX_ARTIFACT_MB"):
        download(folder, f"{repositories.url}/large")
    commit(repositories.top / "many", {f"{index}": b"" for index in range(60)})
    monkeypatch.setattr(limits, "MAX_ENTRIES", 50)
    with pytest.raises(RefusedError, match="more than 50 files"):
        download(folder, f"{repositories.url}/many")
    assert list((folder / "local").iterdir()) == []


def test_a_tiny_repository_that_describes_a_billion_files_is_stopped(folder, repositories, monkeypatch):
    commit(bomb := repositories.top / "billion", SMALL)
    tree = git(bomb, "rev-parse", "HEAD^{tree}")
    for _ in range(9):
        tree = git(bomb, "mktree", stdin="".join(f"040000 tree {tree}\t{index}\n" for index in range(10)))
    git(bomb, "update-ref", "HEAD", git(bomb, "commit-tree", "-m", "many", tree))
    monkeypatch.setattr(git_command, "MAX_MEMORY_MB", 100)
    with pytest.raises(ArtifactError, match="Out of memory"):
        download(folder, f"{repositories.url}/billion")


@pytest.mark.parametrize("scheme", ["http", "ssh", "git"])
def test_a_stalled_clone_is_killed_when_its_task_stops(folder, scheme):
    cancelled = threading.Event()
    with ThreadPoolExecutor() as pool, socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(60)
        source = f"git::{scheme}://127.0.0.1:{server.getsockname()[1]}/a"
        fetching = pool.submit(download, folder, source, cancelled=cancelled)
        with server.accept()[0] as connection:
            cancelled.set()
            assert isinstance(fetching.exception(60), CancelledError)
            connection.settimeout(20)
            while connection.recv(4096):  # Until the program that connected is gone.
                pass


def test_a_node_without_git_says_so(folder, home, monkeypatch):
    monkeypatch.setenv("PATH", str(home))
    with pytest.raises(RefusedError, match="git, which is not installed"):
        download(folder, "git::http://127.0.0.1/a")
