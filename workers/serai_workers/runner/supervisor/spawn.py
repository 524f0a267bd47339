"""Turning a fork of the supervisor into the task."""

import errno
import os
import signal
import time
from collections.abc import Sequence
from typing import NoReturn

from serai_workers.runner import syscalls
from serai_workers.runner.supervisor import cgroup, privileges, sandbox
from serai_workers.runner.supervisor.spec import Bind, Ended, ProcessIdentity, ProcessSpec

_NOT_SET_UP, _NOT_FOUND = 126, 127


class GatedProcess:
    """A child that becomes the task only once released, so its ID can be on disk before the task does anything."""

    def __init__(self, spec: ProcessSpec, streams: Sequence[int] = ()) -> None:
        """Its output goes to two new pipes, unless it is given its three standard `streams` or one terminal."""
        self.sandbox, namespaces = 0, []
        if box := spec["sandbox"]:
            self.sandbox = box["source"] if isinstance(box["source"], int) else sandbox.create(box["source"])
            namespaces = sandbox.open_namespaces(self.sandbox)
        outputs = []
        if not streams:
            (self.stdout, stdout), (self.stderr, stderr) = os.pipe(), os.pipe()
            outputs = [stdout, stderr]
        self._errors, errors = os.pipe()
        gate, self._gate = os.pipe()
        self.pid = os.fork()
        if self.pid == 0:
            os.close(self._gate)
            for number, descriptor in enumerate(streams or outputs, 0 if streams else 1):
                os.dup2(descriptor, number)
            _exec_task(spec, namespaces, gate, errors, has_input=bool(streams))
        for descriptor in (*outputs, errors, gate, *namespaces):
            os.close(descriptor)

    def release(self) -> Ended | None:
        """Lets the child run the task's program. Returns why it could not, if so."""
        os.write(self._gate, b"!")
        with open(self._errors, "rb", 0) as errors:
            error = errors.read().decode(errors="replace")
        if not error:
            return None
        code = os.waitstatus_to_exitcode(os.waitpid(self.pid, 0)[1])
        return Ended(time=time.time(), error=error, not_found=code == _NOT_FOUND)


def _exec_task(spec: ProcessSpec, namespaces: list[int], gate: int, errors: int, *, has_input: bool) -> NoReturn:
    step, box = "set up the process", spec["sandbox"]
    try:
        if os.isatty(0):
            os.login_tty(0)
        else:
            os.setsid()
        if not os.read(gate, 1):
            os._exit(1)
        # An ignored signal would stay ignored in the task.
        for number in (signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(number, signal.SIG_DFL)
        step = "enter the task's cgroup"
        for group in (*spec["cgroups"], *(box["cgroups"] if box else ())):
            cgroup.write(f"{group['folder']}/{group['join']}", "0")
        if spec["cores"]:
            step = "keep to the reserved cores"
            os.sched_setaffinity(0, spec["cores"])
        if spec["oom_score_adj"]:
            step = "set oom_score_adj"
            cgroup.write("/proc/self/oom_score_adj", str(spec["oom_score_adj"]))
        if spec["network_namespace"]:
            step = "enter the allocation's network"
            syscalls.setns(os.open(spec["network_namespace"], os.O_RDONLY), syscalls.CLONE_NEWNET)
        if box:
            step = "enter the task's sandbox"
            sandbox.enter(namespaces, box, keep=errors)
        elif spec["binds"]:
            step = "give the task mounts of its own"
            syscalls.unshare(syscalls.CLONE_NEWNS)
            syscalls.mount("none", "/", syscalls.MS_REC | syscalls.MS_SLAVE)
        for bind in spec["binds"]:
            step = f"mount on {bind['target']}" if box else f"mount {bind['source']} on {bind['target']}"
            (sandbox.bind if box else _bind)(bind)
        step = f"enter the folder {spec['cwd']}"
        if box:
            os.chdir("/")
            privileges.limit_capabilities(box["capabilities"])
        else:
            os.chdir(spec["cwd"])
        if identity := spec["identity"]:
            step = f"become user {identity['uid']}"
            _become(identity, (0, 1, 2) if has_input else (1, 2))
        if box:
            step = "give up capabilities"
            privileges.hold_capabilities(box["capabilities"])
            step = f"enter the folder {spec['cwd']}"
            os.chdir(spec["cwd"])
            if box["path_rules"] is not None:
                step = "limit the task to what it unveils"
                privileges.restrict_paths(box["path_rules"])
        if not (program := next(filter(os.path.isfile, spec["programs"]), None) if box else spec["programs"][0]):
            _report(errors, f'the command "{spec["argv"][0]}" was not found among the files that the task sees')
            os._exit(_NOT_FOUND)
        step = f'run "{spec["argv"][0]}"'
        try:
            os.execve(program, spec["argv"], spec["env"])
        except OSError as error:
            if not (reason := why_unrunnable(program, error)):
                raise
            _report(errors, f"could not {step}: {reason}")
            os._exit(_NOT_FOUND)
    except (OSError, ValueError) as error:
        _report(errors, f"could not {step}: {getattr(error, 'strerror', None) or error}")
    finally:
        os._exit(_NOT_SET_UP)


def why_unrunnable(program: str, error: Exception) -> str:
    """Why no later attempt to run the program can succeed, or the empty text. The kernel's own words mislead here."""
    number = getattr(error, "errno", None)
    if number == errno.ENOENT and os.path.isfile(program):
        return "the interpreter on its #! line, or its loader, is missing"
    return "it is no program for this machine; a script needs a #! line" if number == errno.ENOEXEC else ""


def _report(errors: int, message: str) -> None:
    os.write(errors, message.encode(errors="replace"))


def _become(identity: ProcessIdentity, streams: Sequence[int]) -> None:
    # Programs open their output again as /dev/stdout, which only a pipe's owner may.
    for stream in streams:
        os.fchown(stream, identity["uid"], identity["gid"])
    os.setgroups(identity["groups"])
    os.setgid(identity["gid"])
    os.setuid(identity["uid"])


def _bind(bind: Bind) -> None:
    syscalls.mount(bind["source"], bind["target"], syscalls.MS_BIND)
    if bind["read_only"]:
        syscalls.mount("none", bind["target"], syscalls.MS_BIND | syscalls.MS_REMOUNT | syscalls.MS_RDONLY)
