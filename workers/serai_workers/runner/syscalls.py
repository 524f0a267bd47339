"""The system calls that Python 3.11 lacks. Each task's supervisor loads this module, so it imports little."""

import ctypes
import os

MS_RDONLY, MS_NOSUID, MS_NODEV, MS_REMOUNT = 0x1, 0x2, 0x4, 0x20
MS_BIND, MS_REC, MS_PRIVATE, MS_SLAVE = 0x1000, 0x4000, 0x40000, 0x80000
CLONE_NEWNS, CLONE_NEWNET = 0x20000, 0x40000000
_MNT_DETACH, _UMOUNT_NOFOLLOW = 2, 8

_CAPABILITY_VERSION = 0x20080522
# These numbers are the same on every architecture.
_LANDLOCK_CREATE_RULESET, _LANDLOCK_ADD_RULE, _LANDLOCK_RESTRICT_SELF = 444, 445, 446
_LANDLOCK_ASK_VERSION = _LANDLOCK_PATH_BENEATH = 1

_libc = ctypes.CDLL(None, use_errno=True)


def mount(source: str, target: str | os.PathLike[str], flags: int, kind: str = "", options: str = "") -> None:
    paths = os.fsencode(source), os.fsencode(target)
    _check(_libc.mount(*paths, kind.encode() or None, ctypes.c_ulong(flags), options.encode() or None))


def unmount(target: str | os.PathLike[str]) -> None:
    """Detaches the mount even if it is in use. A link is not followed."""
    _check(_libc.umount2(os.fsencode(target), _MNT_DETACH | _UMOUNT_NOFOLLOW))


def unshare(flags: int) -> None:
    _check(_libc.unshare(flags))


def setns(descriptor: int, kind: int) -> None:
    _check(_libc.setns(descriptor, kind))


def prctl(option: int, first: int, second: int = 0) -> None:
    _check(_libc.prctl(option, *map(ctypes.c_ulong, (first, second, 0, 0))))


def set_capabilities(mask: int) -> None:
    """Sets the effective, permitted and inheritable sets alike."""
    header, words = (ctypes.c_uint32 * 2)(_CAPABILITY_VERSION, 0), [mask & 0xFFFFFFFF] * 3 + [mask >> 32] * 3
    _check(_libc.capset(header, (ctypes.c_uint32 * 6)(*words)))


def landlock_version() -> int:
    return _check(_libc.syscall(_LANDLOCK_CREATE_RULESET, None, ctypes.c_size_t(0), _LANDLOCK_ASK_VERSION))


def landlock_create_ruleset(attributes: bytes) -> int:
    return _check(_libc.syscall(_LANDLOCK_CREATE_RULESET, attributes, ctypes.c_size_t(len(attributes)), 0))


def landlock_add_rule(ruleset: int, path_beneath: bytes) -> None:
    _check(_libc.syscall(_LANDLOCK_ADD_RULE, ruleset, _LANDLOCK_PATH_BENEATH, path_beneath, 0))


def landlock_restrict_self(ruleset: int) -> None:
    _check(_libc.syscall(_LANDLOCK_RESTRICT_SELF, ruleset, 0))


def _check(result: int) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result
