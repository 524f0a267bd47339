"""The hint for a name that is probably a slip of the keyboard."""

from collections.abc import Iterable
from difflib import get_close_matches
from itertools import accumulate, islice

_MAX_CANDIDATES = 300
_MAX_LENGTH = 64
# difflib takes quadratic time, and a file can hold hundreds of long unknown names.
_COMPARED_CHARACTERS = 400


def suggest(name: str, candidates: Iterable[str]) -> str:
    """`did you mean "x"?` for the nearest candidate, or nothing."""
    name = name[:_MAX_LENGTH].lower()
    letters = set(name)
    by_lower = {
        each.lower(): each
        for each in islice(candidates, _MAX_CANDIDATES)
        if len(each) <= _MAX_LENGTH and each.isprintable()
    }
    ranked = sorted(by_lower, key=lambda each: len(letters.symmetric_difference(each)) + abs(len(each) - len(name)))
    totals = accumulate(map(len, ranked))
    likely = [each for each, total in zip(ranked, totals, strict=True) if total <= _COMPARED_CHARACTERS]
    close = get_close_matches(name, likely, n=1, cutoff=0.65)
    return f'did you mean "{by_lower[close[0]]}"?' if close else ""
