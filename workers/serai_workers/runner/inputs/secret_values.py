"""The secrets among what a task's templates have read."""

from collections.abc import Iterator
from typing import Any

from serai.templates.dependencies import Answers, is_secret

# A variable's items, a Vault secret's data and token, and the key of a certificate. The rest describes them.
_HOLDERS = {"items", "data", "auth", "privatekeypem"}
_ABOUT = {"metadata", "policies", "token_policies"}


def secrets_in(answers: Answers) -> set[str]:
    found = (answer for dependency, answer in answers.items() if is_secret(dependency) and isinstance(answer, dict))
    parts = (part for answer in found for name, part in answer.items() if name.lower() in _HOLDERS)
    return {text for part in parts for text in _texts(part)}


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list):
        for item in value:
            yield from _texts(item)
    elif isinstance(value, dict):
        for name, item in value.items():
            if name not in _ABOUT or isinstance(item, str):
                yield from _texts(item)
