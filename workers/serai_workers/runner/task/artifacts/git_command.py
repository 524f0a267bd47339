"""Running git for a job: with the job's credentials alone, and with nothing that a repository could make it run."""

import os
import re
import shlex
import shutil
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from serai.host.child import ChildError, run_child
from serai.model.artifacts.repositories import TRANSPORTS, Repository
from serai.model.job import Artifact
from serai_workers.runner.errors import RefusedError
from serai_workers.runner.task.artifacts.limits import SILENCE_TIMEOUT_S, TOTAL_TIMEOUT_S, DownloadError

MAX_MEMORY_MB = 2048
_MAX_OUTPUT_BYTES = 64 << 20
_CONFIG = (
    f"core.hooksPath={os.devnull}",
    "core.fsmonitor=false",
    # Links are checked out as plain files, so that git cannot be led to write through one.
    "core.symlinks=false",
    "fetch.unpackLimit=1",
    "gc.auto=0",
    "maintenance.auto=false",
    "pack.threads=2",
    "advice.detachedHead=false",
    "http.lowSpeedLimit=1",
    f"http.lowSpeedTime={SILENCE_TIMEOUT_S}",
)
_SSH_OPTIONS = (
    *("BatchMode=yes", "StrictHostKeyChecking=yes", "UpdateHostKeys=no", "ForwardAgent=no", "ControlPath=none"),
    *(f"ConnectTimeout={SILENCE_TIMEOUT_S}", f"ServerAliveInterval={SILENCE_TIMEOUT_S // 3}"),
)
_ALWAYS_INHERITED = re.compile(r"PATH|SSL_CERT_(FILE|DIR)|(?i:(https?|all|no)_proxy)")
_LENT = re.compile(r"HOME|XDG_CONFIG_HOME|SSH_AUTH_SOCK")
_LOGIN_HELPER = """!f() { printf 'username=%s\\npassword=%s\\n' "$ARTIFACT_USER" "$ARTIFACT_PASSWORD"; }; f"""
_HEADER = re.compile(r"[\w!#$%&'*+.^`|~-]+: [^\r\n\0]*")
_URL_SECRETS = re.compile(r"(?<=://)[^/\s]{1,1000}@|\?[^\s'\"]+")


class GitCommand:
    """`lent` says whether the machine's own git and SSH configuration may be used, and `stack` holds the SSH key."""

    def __init__(self, repository: Repository, artifact: Artifact, home: Path, stack: ExitStack, *, lent: bool) -> None:
        if not shutil.which("git"):
            raise RefusedError("an artifact comes from git, which is not installed on this node")
        self._secrets = [*(repository.login or ()), *artifact.headers.values()]
        self._options = [part for setting in _CONFIG for part in ("-c", setting)]
        self._env = _environment(home, lent=lent)
        key = _key_in_memory(repository.ssh_key, stack) if repository.ssh_key else None
        self._env["GIT_SSH_COMMAND"] = _ssh_command(key, lent=lent)
        if artifact.insecure:
            self._options += ["-c", "http.sslVerify=false"]
        # Secrets go through the environment, since any user can read a command line, and only to the source's server.
        if repository.login:
            helper = f"credential.{repository.origin}.helper"
            self._options += ["-c", f"{helper}=", "-c", f"{helper}={_LOGIN_HELPER}"]
            self._env["ARTIFACT_USER"], self._env["ARTIFACT_PASSWORD"] = repository.login
        if artifact.headers and repository.origin.startswith("http"):
            # After a redirect, git would send the headers to the other server.
            self._options += ["-c", "http.followRedirects=false"]
            for index, header in enumerate(map(": ".join, artifact.headers.items())):
                if not _HEADER.fullmatch(header):
                    raise RefusedError("one of an artifact's headers is not valid")
                self._options.append(f"--config-env=http.{repository.origin}.extraHeader=ARTIFACT_HEADER_{index}")
                self._env[f"ARTIFACT_HEADER_{index}"] = header

    def run(self, folder: Path, *arguments: str, watch: Callable[[], None]) -> str:
        """Returns git's output. It is killed if `watch` raises."""
        # A small repository can describe more files than fit in memory.
        limited = ("/bin/sh", "-c", f'ulimit -d {MAX_MEMORY_MB << 10} 2> /dev/null; exec git "$@"', "git")
        argv = [*limited, *self._options, "-C", str(folder), *arguments]
        try:
            finished = run_child(
                argv, timeout_s=TOTAL_TIMEOUT_S, env=self._env, max_output_bytes=_MAX_OUTPUT_BYTES, watch=watch
            )
        except ChildError as error:
            raise DownloadError(f"git {error}") from None
        if finished.code:
            raise DownloadError(f"git {arguments[0]} failed: {self._complaint(finished.stderr)}")
        return finished.stdout

    def _complaint(self, stderr: str) -> str:
        """What git said, on one line and without secrets."""
        for secret in sorted(filter(None, self._secrets), key=len, reverse=True):
            stderr = re.sub(rf"(?<![A-Za-z0-9]){re.escape(secret)}(?![A-Za-z0-9])", "***", stderr)
        # The rest is advice that suits a person at a terminal.
        text = _URL_SECRETS.sub("", stderr[:10_000]).partition("Please make sure you have")[0]
        lines = dict.fromkeys(line.strip("@ \t") for line in text.splitlines() if not line.startswith("hint:"))
        return "".join(filter(str.isprintable, " ".join(filter(None, lines))))[:600].rstrip(".")


def _environment(home: Path, *, lent: bool) -> dict[str, str]:
    env = {"PATH": os.defpath, "HOME": str(home)} | ({} if lent else {"GIT_CONFIG_NOSYSTEM": "1"})
    for name, value in os.environ.items():
        if _ALWAYS_INHERITED.fullmatch(name) or (lent and _LENT.fullmatch(name)):
            env[name] = value
    for ours, gits in (("SSL_CERT_FILE", "GIT_SSL_CAINFO"), ("SSL_CERT_DIR", "GIT_SSL_CAPATH")):
        if env.get(ours):
            env[gits] = env[ours]
    return env | {
        "GIT_ALLOW_PROTOCOL": ":".join(TRANSPORTS),
        "GIT_SSH_VARIANT": "ssh",
        "GIT_TEMPLATE_DIR": "",
        "GIT_TERMINAL_PROMPT": "0",
    }


def _key_in_memory(key: bytes, stack: ExitStack) -> Path:
    """A path at which ssh can read the key. It is on no disk, so not even a crash leaves it behind."""
    if not hasattr(os, "memfd_create"):
        raise RefusedError('the option "sshkey" works only on Linux')
    file = stack.enter_context(os.fdopen(os.memfd_create("sshkey"), "wb", buffering=0))
    os.fchmod(file.fileno(), 0o600)
    file.write(key)
    # ssh closes the descriptors that it inherits, so it opens the runner's.
    return Path("/proc/self").resolve() / "fd" / str(file.fileno())


def _ssh_command(key: Path | None, *, lent: bool) -> str:
    options = [*_SSH_OPTIONS, f'UserKnownHostsFile="{Path.home() / ".ssh/known_hosts"}"']
    if key or not lent:
        options += ["IdentitiesOnly=yes", "IdentityAgent=none", "PreferredAuthentications=publickey"]
        options.append(f"IdentityFile={key}" if key else "PubkeyAuthentication=no")
    return shlex.join(["ssh", *(() if lent else ("-F", os.devnull)), *(f"-o{option}" for option in options)])
