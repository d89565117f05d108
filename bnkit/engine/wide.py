"""Arrays of inexact numbers with a double's precision and no limit of range: a far tail never becomes 0."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bnkit.engine.rational import Array, Rational, bits

LOG_2 = float(np.log(2))
_OF_ZERO = -1e300


class Wide(NamedTuple):
    """`mantissa × 2^exponent`, cell by cell. The two have one shape, with at least one axis."""

    mantissa: Array
    exponent: Array
    # 1 minus the number, where that is known to more digits: 1 - exp(-1e-20) is 1e-20, not 0.
    rest: Wide | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        return self.mantissa.shape

    def moved(self, move: Callable[[Array], Array]) -> Wide:
        """The same numbers, rearranged by an indexing or reshaping function."""
        return Wide(np.atleast_1d(move(self.mantissa)), np.atleast_1d(move(self.exponent)))


def of(values: Array, exponent: Array | float = 0.0) -> Wide:
    mantissa, shift = np.frexp(np.atleast_1d(values))
    return Wide(mantissa, np.where(mantissa == 0, _OF_ZERO, shift + exponent))


def of_rational(a: Rational) -> Wide:
    if max(bits(a.top), bits(a.bottom)) < 1000:
        return of(np.asarray(a.top / a.bottom, float))
    mantissa, exponent = np.array(np.frompyfunc(_split, 2, 2)(a.top, a.bottom), float)
    return of(mantissa, exponent)


def _split(top: int, bottom: int) -> tuple[float, int]:
    shift = top.bit_length() - bottom.bit_length()
    return (top / (bottom << shift) if shift > 0 else (top << -shift) / bottom), shift


def of_logs(logs: Array) -> Wide:
    shift = np.where(np.isfinite(logs) & (np.abs(logs) > 700), np.round(logs / LOG_2), 0.0)
    # Past 2^53 the remainder is rounding noise, and the exponent alone carries the number.
    remainder = np.where(shift == 0, logs, np.clip(logs - shift * LOG_2, -1, 1))
    return of(np.exp(remainder), shift)


def scaled(mantissa: Array, exponent: Array) -> Array:
    with np.errstate(over="ignore", under="ignore"):
        result: Array = np.ldexp(mantissa, np.clip(exponent, -3000, 3000).astype(np.int32))
    return result


def floats(a: Wide) -> Array:
    return scaled(a.mantissa, a.exponent)


def logs(a: Wide, log: np.ufunc = np.log) -> Array:
    ordinary = np.abs(a.exponent) < 1000
    with np.errstate(divide="ignore"):
        far = log(np.abs(a.mantissa)) + a.exponent * log(2)
        return np.asarray(np.where(ordinary, log(np.abs(floats(a))), far))


def add(a: Wide, b: Wide) -> Wide:
    exponent = np.maximum(a.exponent, b.exponent)
    return of(scaled(a.mantissa, a.exponent - exponent) + scaled(b.mantissa, b.exponent - exponent), exponent)


def multiply(a: Wide, b: Wide) -> Wide:
    return of(a.mantissa * b.mantissa, a.exponent + b.exponent)


def divide(a: Wide, b: Wide) -> Wide:
    return of(a.mantissa / b.mantissa, a.exponent - b.exponent)


def power(a: Wide, b: Wide) -> Wide:
    """Where `a` is negative `b` must be whole, and where `a` is 0 `b` must not be negative."""
    exponent = floats(b)
    with np.errstate(all="ignore"):
        direct = np.abs(floats(a)) ** exponent
        size = np.where((exponent == 0) | (logs(a) == 0), 0.0, logs(a) * exponent)
        far = of_logs(np.where(a.mantissa == 0, size, np.clip(size, -1e299, 1e299)))
        sign = np.where((a.mantissa < 0) & (exponent % 2 == 1), -1.0, 1.0)
    ordinary = (np.abs(far.exponent) < 1000) & (np.abs(a.exponent) < 1000)
    return of(sign * np.where(ordinary, direct, far.mantissa), np.where(ordinary, 0.0, far.exponent))
