"""Giving a job's versions names, and taking them away."""

from collections.abc import Collection, Sequence

from serai.model.job_history import VersionTag
from serai.model.problem import NotFoundError, SeraiError
from serai.model.stored_job import StoredJob
from serai.model.wording import listed

MAX_TAGS = 100
MAX_NAME_LENGTH = 128
MAX_DESCRIPTION_LENGTH = 1024

Tags = Sequence[VersionTag]


def named(tags: Tags, name: str, job_id: str) -> VersionTag:
    if found := next((tag for tag in tags if tag.name == name), None):
        return found
    others = f"it has {listed([tag.name for tag in tags], most=10)}" if tags else "it has none"
    raise NotFoundError(f'Job "{job_id}" has no tag "{name[:MAX_NAME_LENGTH]}"; {others}.')


def applied(tags: Tags, tag: VersionTag, versions: Collection[int], job_id: str) -> tuple[VersionTag, ...]:
    """The tags with this one, which takes the place of any that its version had. Raises SeraiError."""
    _check_texts(tag)
    if tag.version not in versions:
        raise no_version(job_id, tag.version, versions)
    others = [each for each in tags if each.version != tag.version]
    if taken := next((each for each in others if each.name == tag.name), None):
        raise SeraiError(f'Version {taken.version} of job "{job_id}" has the tag "{tag.name}" already: unset it first.')
    if len(others) >= MAX_TAGS:
        raise SeraiError(f"A job may have {MAX_TAGS} tagged versions: unset a tag first.")
    return tuple(sorted([*others, tag], key=lambda each: each.version))


def chosen(versions: Sequence[StoredJob], tags: Tags, wanted: int | str) -> StoredJob:
    """The version with that number or that tag. Raises NotFoundError."""
    by_number, job_id = {each.version: each for each in versions}, versions[0].job.id
    number = named(tags, wanted, job_id).version if isinstance(wanted, str) else wanted
    if number not in by_number:
        raise no_version(job_id, number, by_number)
    return by_number[number]


def no_version(job_id: str, number: int, versions: Collection[int]) -> NotFoundError:
    return NotFoundError(f'Job "{job_id}" has no version {number}; it has {", ".join(map(str, sorted(versions)))}.')


def _check_texts(tag: VersionTag) -> None:
    if not (0 < len(tag.name) <= MAX_NAME_LENGTH and tag.name.isprintable()) or "/" in tag.name:
        raise SeraiError(f"A tag's name is 1 to {MAX_NAME_LENGTH} printable characters, without a slash.")
    if tag.name.isdecimal():
        raise SeraiError("A tag's name cannot be a number, since `job revert` would take it for a version.")
    if len(tag.description) > MAX_DESCRIPTION_LENGTH:
        raise SeraiError(f"A tag's description may have {MAX_DESCRIPTION_LENGTH:,} characters.")
    if any("\ud800" <= character <= "\udfff" for character in tag.description):
        raise SeraiError("A tag's description is not valid Unicode.")
