"""The values in a job file that look like secrets. Whoever may read the job can see them, but an answer gets pasted."""

import re
from collections.abc import Collection, Iterator
from itertools import pairwise

from serai.model.job import Job
from serai.model.task_output import MIN_SECRET_BYTES, REDACTED

_NAME = r"pass(?:word|wd|phrase|\b|_)|pwd|secret|token|credential|private|auth|cookie|dsn|salt|signature|key(?:\b|_)"
_SECRET_NAME = re.compile(_NAME, re.IGNORECASE)
# Each repeat is bounded, so that no job can make a search take long.
_ASSIGNED = re.compile(
    rf"""(?:{_NAME})[\w-]{{0,40}}["']?\s{{0,40}}[=:]\s{{0,9}}["']?(?:Bearer |Basic )?([^\s"'&;]+)""", re.IGNORECASE
)
_AFTER_FLAG = re.compile(rf"""(?<!\S)-[\w-]{{0,40}}(?:{_NAME})[\w-]{{0,40}}\s{{1,9}}["']?([^\s"'&;]+)""", re.IGNORECASE)
_IN_URL = re.compile(r"://(?:[^/\s:@]*:)?([^/\s@]+)@")
_RANDOM = re.compile(r"(?<!sha256:)(?<![\w+=-])(?=[\w+=-]*\d)(?=[\w+=-]*[A-Za-z])[\w+=-]*[A-Za-z0-9]{20}[\w+=-]*")
_VARIABLE = re.compile(r"\$[{(]|\{\{|\$[A-Z_][A-Z0-9_]*(?:$|/)")
_PATH = re.compile(r"/[\w./${}-]*")
_MARK = REDACTED.decode()


def is_secret_name(name: str) -> bool:
    return bool(_SECRET_NAME.search(name))


def secrets_in(job: Job) -> set[str]:
    """What the job gives under a name such as `password`, after such a flag, or as the password of a URL."""
    found = _secrets(job.model_dump(exclude_defaults=True), "")
    return {each for each in found if len(each) >= MIN_SECRET_BYTES and not _is_reference(each)}


def _is_reference(value: str) -> bool:
    """Whether it only says where a secret is: in a variable or a file."""
    return bool(_VARIABLE.match(value) or (_PATH.fullmatch(value) and not _RANDOM.search(value)))


def _secrets(value: object, name: str) -> Iterator[str]:
    if isinstance(value, str):
        yield from [value] * is_secret_name(name)
        yield from (found for pattern in (_ASSIGNED, _AFTER_FLAG, _IN_URL) for found in pattern.findall(value))
    elif isinstance(value, dict):
        for key, item in value.items():
            yield from _secrets(item, str(key))
    elif isinstance(value, list | tuple):
        for before, item in pairwise(["", *value]):
            is_flag = isinstance(before, str) and before.startswith("-") and "=" not in before
            yield from _secrets(item, before if is_flag else name)


def without(secrets: Collection[str], text: str) -> str:
    """The text without those secrets, and without the password of any URL."""
    for secret in sorted(secrets, key=len, reverse=True):
        text = text.replace(secret, _MARK)
    return _IN_URL.sub(_marked, text)


def shown_value(secrets: Collection[str], name: str, value: str) -> str:
    """A field's value for a diff. It errs towards hiding, since `serai job history -p` has it whole."""
    if is_secret_name(name):
        return _MARK
    value = _AFTER_FLAG.sub(_marked, _ASSIGNED.sub(_marked, without(secrets, value)))
    return value if name == "image" else _RANDOM.sub(_MARK, value)


def _marked(found: re.Match[str]) -> str:
    return found.string[found.start() : found.start(1)] + _MARK + found.string[found.end(1) : found.end()]
