"""Numbers for a table of working, where room is short."""

from __future__ import annotations

from bnkit.inference.results import Value
from bnkit.views.figures import decimal_text, figure, fraction_of

_BESIDE = 8
_NUMERATOR = 3
_ALONE = 13


def brief(number: Value, insist: bool = False) -> str:
    """`0.8` or `4/13 ≈ 0.3077`: a fraction only where it is short, and says more than the decimal."""
    text = figure(number, insist)
    fraction = fraction_of(number).removeprefix("-")
    short = len(fraction) <= _BESIDE and fraction.find("/") <= _NUMERATOR
    return text if insist or ("≈" in text and short) else decimal_text(number)


def term(number: Value, insist: bool = False) -> str:
    """One form alone, to stand in a sum: the fraction if that is short."""
    fraction = fraction_of(number, insist)
    return fraction if fraction and (insist or len(fraction) <= _ALONE) else brief(number, insist)
