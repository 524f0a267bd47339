"""Guesses what a name that matches no node was meant to be."""

import re
from collections.abc import Collection, Iterable
from difflib import SequenceMatcher
from functools import lru_cache

from serai.constraints.operators import EQUAL
from serai.explain.wording import value_of
from serai.model.drivers import DRIVER_CONFIGS
from serai.model.node import Node
from serai.scheduling.feasibility.checks import NodeCheck
from serai.scheduling.fleet.targets import key_of

_MIN_SIMILARITY = 0.74
_MAX_LENGTH = 128


@lru_cache(maxsize=4096)
def _normalized(text: str) -> str:
    return re.sub(r"[\s._-]", "", text.casefold())


@lru_cache(maxsize=4096)
def _without_numbers(text: str) -> str:
    return re.sub(r"\d+", "0", text)


def _similarity(written: str, known: str) -> float:
    if _normalized(written) == _normalized(known):
        return 1
    # dc1 and dc2 are two things, and not one misspelt.
    if _without_numbers(written) == _without_numbers(known) or max(len(written), len(known)) > _MAX_LENGTH:
        return 0
    if len(written) > 2 and sorted(written) == sorted(known):
        return 0.9
    # Most names are told apart by their letters alone, which is far quicker than matching them.
    if sum(map(known.casefold().__contains__, written.casefold())) < _MIN_SIMILARITY * (len(written) + len(known)) / 2:
        return 0
    matcher = SequenceMatcher(None, written.casefold(), known.casefold())
    return matcher.ratio() if matcher.quick_ratio() >= _MIN_SIMILARITY else 0


def _key_similarity(written: str, known: str) -> float:
    """Names under one prefix always look alike, so only the one part that differs is compared."""
    ours, theirs = (key.replace("unique.", "").split(".") for key in (written, known))
    if _normalized("".join(theirs[1:])) in (_normalized("".join(ours[1:])), _normalized("".join(ours))):
        return 1
    differing = [pair for pair in zip(ours, theirs, strict=False) if pair[0] != pair[1]]
    return _similarity(*differing[0]) if len(ours) == len(theirs) and len(differing) == 1 else 0


def _best(scored: Iterable[tuple[float, str]]) -> str | None:
    score, name = max(scored, default=(0, ""))
    return name if score >= _MIN_SIMILARITY else None


def closest(written: str, known: Collection[str]) -> str | None:
    return None if written in known else _best((_similarity(written, name), name) for name in known)


def known_keys(nodes: Collection[Node]) -> set[str]:
    attributes = set[str]().union(*(node.attributes for node in nodes))
    meta = set[str]().union(*(node.effective_meta for node in nodes))
    built_in = Node(name="any").properties()
    return {*built_in, *(f"attr.{key}" for key in attributes), *(f"meta.{key}" for key in meta)}


def corrected(check: NodeCheck, nodes: Collection[Node], keys: Collection[str]) -> tuple[str, str] | None:
    """For a check that no node passes: the text that is probably wrong, and what it should be."""
    if not check.terms or check.kind == "taint":
        return None
    if check.kind == "driver":
        drivers = {key.removeprefix("attr.driver.") for key in keys if key.startswith("attr.driver.")}
        # Real drivers have similar names, and one of them gives a task the run of the machine.
        return _respelt(check.terms, drivers) if check.terms[0] not in DRIVER_CONFIGS else None
    if check.kind != "constraint":
        return _respelt(check.terms, {value_of(check.subject, node) or "" for node in nodes})
    attribute, operator, value = check.terms
    key = key_of(attribute) or (None if key_of(value) else attribute)
    if key and (key not in keys or not check.subject):
        meant = _best((_key_similarity(key, known), known) for known in keys)
        return (attribute, f"${{{meant}}}") if meant else None
    if operator in EQUAL and not key_of(value):
        return _respelt([value], {value_of(check.subject, node) or "" for node in nodes})
    return None


def _respelt(words: Iterable[str], known: Collection[str]) -> tuple[str, str] | None:
    return next(((word, meant) for word in words if (meant := closest(word, known))), None)
