"""Taking rights away from this process for good: capabilities, and access to files by Landlock."""

import os
import stat
import struct

from serai_workers.runner import syscalls
from serai_workers.runner.supervisor.spec import PathRule

_SET_KEEP_CAPABILITIES, _DROP_FROM_BOUNDING_SET, _SET_NO_NEW_PRIVILEGES = 8, 24, 38
_AMBIENT, _AMBIENT_RAISE = 47, 2

_EXECUTE, _WRITE, _READ, _LIST, _REFER, _TRUNCATE = 1, 2, 4, 8, 1 << 13, 1 << 14
_MAKE_AND_REMOVE = (1 << 13) - (1 << 4)
_RIGHTS = {"r": _READ | _LIST, "w": _WRITE | _TRUNCATE, "x": _EXECUTE, "c": _MAKE_AND_REMOVE | _REFER}
_OF_A_FILE = _EXECUTE | _WRITE | _READ | _TRUNCATE


def limit_capabilities(numbers: list[int]) -> None:
    """Leaves only these within reach, and keeps them through a change of user. Call it before that change."""
    with open("/proc/sys/kernel/cap_last_cap") as last:
        for number in set(range(int(last.read()) + 1)).difference(numbers):
            syscalls.prctl(_DROP_FROM_BOUNDING_SET, number)
    syscalls.prctl(_SET_KEEP_CAPABILITIES, 1)
    syscalls.prctl(_SET_NO_NEW_PRIVILEGES, 1)


def hold_capabilities(numbers: list[int]) -> None:
    """Holds these and no others, and passes them on to the programs that it runs."""
    syscalls.set_capabilities(sum(1 << number for number in numbers))
    for number in numbers:
        syscalls.prctl(_AMBIENT, _AMBIENT_RAISE, number)


def restrict_paths(rules: list[PathRule]) -> None:
    """Denies every access to files but what the rules allow."""
    version = syscalls.landlock_version()
    known = (_REFER - 1) | (_REFER if version >= 2 else 0) | (_TRUNCATE if version >= 3 else 0)
    ruleset = syscalls.landlock_create_ruleset(struct.pack("Q", known))
    for rule in rules:
        try:
            path = os.open(rule["path"], os.O_PATH)
        except OSError as error:
            if rule["required"]:
                raise OSError(f"{rule['path']}: {error.strerror}") from None
            continue
        rights = sum(_RIGHTS[letter] for letter in set(rule["rights"])) & known
        if not stat.S_ISDIR(os.fstat(path).st_mode):
            rights &= _OF_A_FILE
        if rights:
            syscalls.landlock_add_rule(ruleset, struct.pack("=Qi", rights, path))
        os.close(path)
    syscalls.landlock_restrict_self(ruleset)
