"""Numbers for people and for JSON. Small numbers keep their digits; only 0 prints as 0, and only 1 as 1."""

from __future__ import annotations

import math
from fractions import Fraction
from typing import Any

from bnkit.inference.results import Value
from bnkit.model.literals import fraction_text

_SHORT = 10**10


def decimal_text(number: Value | float, digits: int = 4) -> str:
    """To `digits` significant figures, with more where fewer would round to 1."""
    value, exact, log, gap = number if isinstance(number, Value) else Value(float(number))
    if log is not None:
        return "-" * (math.copysign(1, value) < 0) + _from_log(log, digits)
    if math.isinf(value):
        return "∞" if value > 0 else "-∞"
    if exact is not None and exact.denominator == 1 and abs(value) < 1e15:
        return str(exact)
    text = _plain(value, digits) if value else "0"
    excess = Fraction(value if exact is None else exact) - 1 - Fraction(gap) if text == "1" else Fraction()
    if not excess:
        return text
    if abs(float(excess)) > 1e-9:
        return f"{value:.{1 - math.floor(math.log10(abs(excess)))}f}".rstrip("0")
    size = _from_log(math.log(abs(excess.numerator)) - math.log(excess.denominator), 2)
    return f"1 {'+' if excess > 0 else '-'} {'ε' if 0 < gap < 1e-307 else size}"


def _from_log(log: float, digits: int) -> str:
    exponent, fraction = divmod(log / math.log(10), 1)
    mantissa, _, carry = f"{10**fraction:.{digits - 1}e}".partition("e")
    return f"{mantissa.rstrip('0').rstrip('.')}e{int(exponent) + int(carry)}"


def _plain(value: float, digits: int) -> str:
    if 10 ** (digits - 1) <= abs(value) < 1e15:
        return f"{value:.{int(abs(value) < 1e6)}f}".removesuffix(".0")
    mantissa, _, exponent = f"{value:.{digits}g}".partition("e")
    return f"{mantissa}e{int(exponent)}" if exponent else mantissa


def fraction_of(number: Value, insist: bool = False) -> str:
    """The fraction, if there is one and it is short or insisted on; else nothing. A whole number has none."""
    exact = number.exact
    if exact is None or exact.denominator == 1:
        return ""
    return fraction_text(exact) if insist or max(abs(exact.numerator), exact.denominator) < _SHORT else ""


def figure(number: Value | float, insist: bool = False) -> str:
    """`2/3 ≈ 0.6667`, `1/2 = 0.5`, `67`, or a decimal alone."""
    number = number if isinstance(number, Value) else Value(float(number))
    if insist and number.exact is not None and number.exact.denominator == 1:
        return fraction_text(number.exact)
    fraction, decimal = fraction_of(number, insist), decimal_text(number)
    return f"{fraction} {'=' if _spells(decimal, number) else '≈'} {decimal}" if fraction else decimal


def equated(number: Value, insist: bool = False) -> str:
    """The figure, after the sign that joins it to its question."""
    plain = (
        fraction_of(number, insist)
        or (insist and number.exact is not None)
        or _spells(decimal_text(number), number)
    )
    return f"{'=' if plain else '≈'} {figure(number, insist)}"


def _spells(text: str, number: Value) -> bool:
    if "∞" in text or " " in text or number.log is not None:
        return "∞" in text
    return Fraction(text) == number.exact if number.exact is not None else float(text) == number.value


def json_number(value: float | None) -> float | str | None:
    return value if value is None or math.isfinite(value) else "inf" if value > 0 else "-inf"


def json_value(number: Value) -> dict[str, Any]:
    exact = None if number.exact is None else fraction_text(number.exact)
    beyond = {} if number.log is None else {"log_value": number.log}
    return {"value": json_number(number.value), "exact": exact, **beyond}
