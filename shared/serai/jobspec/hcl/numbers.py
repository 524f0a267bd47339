"""HCL's numbers: binary floating point with 512 bits, held as an int when whole and otherwise as a Fraction."""

import math
import re
from decimal import Context, Decimal
from fractions import Fraction
from functools import lru_cache
from typing import TypeAlias

from serai.jobspec.hcl.errors import HclError

Number: TypeAlias = int | Fraction

_PRECISION_BITS = 512
_MAX_EXPONENT_BITS = 1023
_MAX_DIGITS = 160
_NUMBER = re.compile(r"[+-]?(?:[0-9]{1,400}(?:\.[0-9]{0,400})?|\.[0-9]{1,400})(?:[eE][+-]?0*[0-9]{1,3})?")


def rounded(exact: Number) -> Number:
    """The nearest number that HCL can hold."""
    top, bottom = exact.numerator, exact.denominator
    if bottom == 1 and top.bit_length() <= _PRECISION_BITS:
        return top
    exponent = top.bit_length() - bottom.bit_length()
    if abs(exponent) >= _MAX_EXPONENT_BITS:
        raise HclError("the number is out of range", hint="numbers lie between 1e-307 and 1e307")
    shift = _PRECISION_BITS - exponent
    top, bottom = (top << shift, bottom) if shift >= 0 else (top, bottom << -shift)
    if abs(top) >= bottom << _PRECISION_BITS:
        shift, bottom = shift - 1, bottom << 1
    mantissa, remainder = divmod(top, bottom)
    mantissa += 2 * remainder > bottom or (2 * remainder == bottom and mantissa & 1)
    if shift <= 0:
        return mantissa << -shift
    result = Fraction(mantissa, 1 << shift)
    return result.numerator if result.denominator == 1 else result


def parse_number(text: str) -> Number:
    if len(text) < 20 and text.isascii() and text.isdigit():
        return int(text)
    if len(text) > 1000 or not _NUMBER.fullmatch(text):
        raise HclError("this is not a number that HCL can hold")
    return rounded(Fraction(Decimal(text)))


def from_float(value: float) -> Number:
    if not math.isfinite(value):
        raise HclError("the result is not a finite number")
    return parse_number(repr(value))


def number_text(number: Number) -> str:
    """The shortest decimal that reads back as the same number, with no exponent."""
    if isinstance(number, int) and number.bit_length() <= _PRECISION_BITS:
        return str(number)
    return _shortest(number)


@lru_cache(maxsize=256)
def _shortest(number: Number) -> str:
    top, bottom = Decimal(number.numerator), Decimal(number.denominator)
    # Digits that are not needed come out as zeros, so only the last few lengths have to be tried.
    for digits in range(153, _MAX_DIGITS):
        context = Context(prec=digits)
        candidate = context.divide(top, bottom).normalize(context)
        if rounded(Fraction(candidate)) == number:
            break
    return f"{candidate:f}"
