"""Real git repositories on loopback: behind `git http-backend`, and behind a real sshd."""

import getpass
import os
import subprocess
from base64 import b64encode
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from types import SimpleNamespace

from tests.support.files_server import running
from tests.support.programs import free_ports, require, stop, wait_for

_ENV = {
    "PATH": os.environ["PATH"],
    "GIT_CONFIG_NOSYSTEM": "1",
    **{f"GIT_{who}_{what}": "a@example.com" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")},
}


def git(folder, *arguments, stdin=None):
    argv = [require("git"), "-C", folder, *arguments]
    return subprocess.run(argv, env=_ENV, input=stdin, check=True, capture_output=True, text=True).stdout.strip()


def commit(folder, files, submodules=None):
    """Commits to a repository, new or not, and returns the commit's ID.

    Bytes make a file, and text a link. `submodules` maps a path to a URL and a commit.
    """
    folder.mkdir(parents=True, exist_ok=True)
    git(folder, "init", "--initial-branch=main")
    for name, content in files.items():
        (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, str):
            path.symlink_to(content)
        else:
            path.write_bytes(content)
            path.chmod(0o755 if content.startswith(b"#!") else 0o644)
        git(folder, "add", "--", name)
    for name, (url, pinned) in (submodules or {}).items():
        with (folder / ".gitmodules").open("a") as file:
            file.write(f'[submodule "{name}"]\npath = {name}\nurl = {url}\n')
        git(folder, "add", ".gitmodules")
        git(folder, "update-index", "--add", "--cacheinfo", f"160000,{pinned},{name}")
    git(folder, "commit", "--allow-empty", "--message=change")
    return git(folder, "rev-parse", "HEAD")


@contextmanager
def git_over_http(folder, login="me:hush/word", tls=None):
    """Serves the repositories in a folder. Those whose name starts with "private" ask for the login."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.requests.append(self)
            path, _, query = self.path.partition("?")
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            if path.startswith("/private") and self.headers["Authorization"] != basic:
                self.send_response(401)
                self.send_header("WWW-Authenticate", 'Basic realm="git"')
                self.end_headers()
                return
            request = {"PATH_INFO": path, "QUERY_STRING": query, "REQUEST_METHOD": self.command}
            request["CONTENT_TYPE"] = self.headers.get("Content-Type", "")
            request["HTTP_CONTENT_ENCODING"] = self.headers.get("Content-Encoding", "")
            request["GIT_PROTOCOL"] = self.headers.get("Git-Protocol", "")
            env = _ENV | request | {"GIT_PROJECT_ROOT": str(folder), "GIT_HTTP_EXPORT_ALL": "1"}
            answer = subprocess.run([require("git"), "http-backend"], env=env, input=body, capture_output=True).stdout
            self.send_response(int(answer[8:11]) if answer.startswith(b"Status: ") else 200)
            self.send_header("Content-Length", str(len(answer.partition(b"\r\n\r\n")[2])))
            self.flush_headers()
            self.wfile.write(answer)

        do_POST = do_GET

        def log_message(self, *arguments):
            pass

    basic = f"Basic {b64encode(login.encode()).decode()}"
    with running(Handler, tls) as server:
        yield server


def new_ssh_key(path, passphrase=""):
    subprocess.run([require("ssh-keygen"), "-q", "-t", "ed25519", "-N", passphrase, "-f", path], check=True)
    return path


@contextmanager
def sshd(folder):
    """Lets this user in with `key`. Yields that, the `url` of the machine's root, and a `known_hosts` file."""
    (port,) = free_ports(1)
    host_key, key = new_ssh_key(folder / "host"), new_ssh_key(folder / "id_ed25519")
    (known_hosts := folder / "known_hosts").write_text(f"[127.0.0.1]:{port} {Path(f'{host_key}.pub').read_text()}")
    options = (
        *(f"ListenAddress=127.0.0.1:{port}", f"HostKey={host_key}", f"AuthorizedKeysFile={key}.pub", "PidFile=none"),
        *("StrictModes=no", "PasswordAuthentication=no", "KbdInteractiveAuthentication=no", "UsePAM=yes"),
    )
    if os.geteuid() == 0:
        Path("/run/sshd").mkdir(0o755, exist_ok=True)
    program = "/usr/sbin/sshd" if Path("/usr/sbin/sshd").exists() else require("sshd")
    with (log := folder / "sshd.log").open("w") as output:
        argv = [program, "-D", "-e", "-f", os.devnull, *(f"-o{option}" for option in options)]
        process = subprocess.Popen(argv, stderr=output)
    try:
        wait_for("sshd", lambda: "Server listening" in log.read_text())
        url = f"ssh://{getpass.getuser()}@127.0.0.1:{port}"
        yield SimpleNamespace(url=url, port=port, key=key, known_hosts=known_hosts, log=log)
    finally:
        stop(process)


@contextmanager
def ssh_agent(path, key):
    """Yields the address of an agent that holds the key."""
    process = subprocess.Popen([require("ssh-agent"), "-D", "-a", path], stdout=subprocess.DEVNULL)
    try:
        add, env = [require("ssh-add"), "-q", key], {"SSH_AUTH_SOCK": str(path)}
        wait_for("the agent", lambda: subprocess.run(add, env=env, capture_output=True).returncode == 0)
        yield str(path)
    finally:
        stop(process)
