"""Values with units, such as `16 GiB` and `1.5 GHz`, and how a condition on a device compares them."""

import operator
import re
from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple

from serai.constraints.operators import EQUAL, UNEQUAL, holds

_BYTES = {
    **{f"{prefix}B": 1000**power for power, prefix in enumerate(("", *"KMGTPE"))},
    **{f"{prefix}iB": 1024**power for power, prefix in enumerate("KMGTPE", 1)},
    "kB": 1000,
    "kiB": 1024,
}
_UNITS = {
    **{unit: ("bytes", size) for unit, size in _BYTES.items()},
    **{f"{unit}/s": ("bytes a second", size) for unit, size in _BYTES.items()},
    **{f"{prefix}Hz": ("hertz", 1000**power) for power, prefix in enumerate(("", *"kMG"))},
    **{f"{prefix}W": ("watts", 1000**power) for power, prefix in enumerate(("m", "", *"kMG"))},
}
_QUANTITY = re.compile(r"\s*([+-]?(?:[0-9]{1,30}(?:\.[0-9]{0,30})?|\.[0-9]{1,30}))\s*([A-Za-z/]+)\s*")
_ORDERINGS = {
    **dict.fromkeys(EQUAL, operator.eq),
    **dict.fromkeys(UNEQUAL, operator.ne),
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


class Quantity(NamedTuple):
    number: str
    unit: str

    @property
    def measures(self) -> str:
        return _UNITS[self.unit][0]

    @property
    def amount(self) -> Fraction:
        """Exact, in the smallest unit of what it measures."""
        return Fraction(self.number) * Fraction(_UNITS[self.unit][1])


def quantity_of(text: str) -> Quantity | None:
    """None unless the text is a number and a known unit, whose letter case matters."""
    found = _QUANTITY.fullmatch(text)
    return Quantity(found[1], found[2]) if found and found[2] in _UNITS else None


def incomparable(left: str | None, sign: str, right: str | None) -> bool:
    """Whether one side has a unit, and the other has none or one that measures something else."""
    if left is None or right is None or sign not in _ORDERINGS:
        return False
    one, other = quantity_of(left), quantity_of(right)
    return (one and one.measures) != (other and other.measures)


@lru_cache(maxsize=4096)
def holds_with_units(left: str | None, sign: str, right: str | None) -> bool:
    """As `holds`, but values with units compare by amount. Of `incomparable` ones it is true only that they differ."""
    if incomparable(left, sign, right):
        return sign in UNEQUAL
    if sign in _ORDERINGS and (one := quantity_of(left or "")) and (other := quantity_of(right or "")):
        return bool(_ORDERINGS[sign](one.amount, other.amount))
    return holds(left, sign, right)
