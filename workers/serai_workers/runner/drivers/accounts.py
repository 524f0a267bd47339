"""Which of the host's users a task runs as."""

import os
import pwd
import zlib

from serai.model.allocation import Allocation
from serai.model.drivers.kinds import is_container
from serai_workers.runner.errors import RefusedError
from serai_workers.runner.state import confined
from serai_workers.runner.supervisor.spec import ProcessIdentity

Account = pwd.struct_passwd

NOBODY = "65534"
DYNAMIC_IDS = range(80_000, 90_000)
"""Users with no name, of which an exec2 task gets one."""
_LAST_ID = 2**32 - 2


def user_of(driver: str, user: str, allocation: Allocation, task: str) -> str:
    """The user that a task names, or else its driver's default. Empty for the runner's own, or for an image's."""
    # The same for a replacement, which may take over the files.
    name = "/".join((allocation.namespace, allocation.job_id, allocation.group, task))
    dynamic = DYNAMIC_IDS[zlib.crc32(name.encode(errors="replace")) % len(DYNAMIC_IDS)]
    return user or {"exec": NOBODY, "java": NOBODY, "exec2": str(dynamic)}.get(driver, "")


def find_account(user: str) -> Account | None:
    """The account to switch to, or None to stay the runner's. A number needs no entry in the host's user list."""
    if not user:
        return None
    try:
        account = pwd.getpwuid(int(user)) if user.isdecimal() else pwd.getpwnam(user)
    except (KeyError, ValueError):
        if not (user.isdecimal() and len(user) <= len(str(_LAST_ID)) and int(user) <= _LAST_ID):
            raise RefusedError(f'there is no user "{user}" on this machine') from None
        account = pwd.struct_passwd((user, "", int(user), int(user), "", "/", ""))
    if account.pw_uid == os.geteuid():
        return None
    if os.geteuid() != 0:
        raise RefusedError(f'the runner is not root, so it cannot run a task as "{user}"')
    return account


def identity_of(account: Account) -> ProcessIdentity:
    return ProcessIdentity(
        uid=account.pw_uid, gid=account.pw_gid, groups=os.getgrouplist(account.pw_name, account.pw_gid)
    )


def file_owner(driver: str, user: str) -> confined.Owner:
    """Who owns the files that are written for a task. Only its image knows a container's user by name."""
    if is_container(driver):
        uid, _, gid = user.partition(":")
        return (int(uid), int(gid) if gid.isdecimal() else -1) if uid.isdecimal() else confined.UNCHANGED
    account = find_account(user)
    return (account.pw_uid, account.pw_gid) if account else confined.UNCHANGED
