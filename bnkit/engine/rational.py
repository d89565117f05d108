"""Arrays of exact fractions: integer numerators and denominators, widened before they overflow."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from decimal import Decimal
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bnkit import limits

Array = NDArray[Any]
ONE: Array = np.ones(1, np.int64)


class Rational(NamedTuple):
    """`top / bottom`, cell by cell. The two broadcast together, have at least one axis, and `bottom > 0`."""

    top: Array
    bottom: Array = ONE

    @property
    def shape(self) -> tuple[int, ...]:
        return np.broadcast(self.top, self.bottom).shape

    def moved(self, move: Callable[[Array], Array]) -> Rational:
        """The same numbers, rearranged by an indexing or reshaping function."""
        if self.bottom.size == 1:
            return Rational(np.atleast_1d(move(self.top)), self.bottom.reshape(1))
        return Rational(*(np.atleast_1d(move(part)) for part in np.broadcast_arrays(*self)))

    def fractions(self) -> list[Fraction]:
        tops, bottoms = (part.ravel().tolist() for part in np.broadcast_arrays(*self))
        return list(map(Fraction, tops, bottoms))


def of(values: Iterable[Fraction | Decimal | int]) -> Rational:
    pairs = [value.as_integer_ratio() for value in values]
    return Rational(integers([top for top, _ in pairs]), integers([bottom for _, bottom in pairs]))


def integers(values: list[int]) -> Array:
    return np.array(values, np.int64 if max(map(abs, values), default=0) < 2**62 else object)


def bits(array: Array) -> int:
    if array.size == 1:
        return int(array.item()).bit_length()
    return max(int(array.max(initial=0)).bit_length(), int(array.min(initial=0)).bit_length())


def widened(array: Array, needed_bits: int, cells: int) -> Array:
    """The array in a type that can hold results of that many bits."""
    if needed_bits < 62:
        return array.astype(np.int64, copy=False)
    limits.require(needed_bits, limits.NUMBER_BITS, "binary digits in one number")
    limits.require(needed_bits * cells, limits.ARRAY_BITS, "binary digits in one table")
    return array.astype(object, copy=False)


def times(a: Array, b: Array) -> Array:
    if a is ONE or b is ONE:
        return b if a is ONE else a
    product: Array = widened(a, max(bits(a), 1) + max(bits(b), 1), np.broadcast(a, b).size) * b
    return product


def reduced(a: Rational) -> Rational:
    if a.bottom is ONE:
        return a
    divisor = np.gcd(a.top, a.bottom)
    return Rational(a.top // divisor, a.bottom // divisor)


def aligned(a: Rational, b: Rational) -> tuple[Array, Array, Array]:
    """Both numerators over one denominator, with room to add them."""
    if a.bottom is b.bottom:
        left, right, bottom = a.top, b.top, a.bottom
    else:
        shared = np.gcd(a.bottom, b.bottom)
        for_a, for_b = b.bottom // shared, a.bottom // shared
        left, right, bottom = times(a.top, for_a), times(b.top, for_b), times(a.bottom, for_a)
    return widened(left, max(bits(left), bits(right)) + 1, np.broadcast(left, right).size), right, bottom


def over_one_denominator(a: Rational) -> Rational:
    if a.bottom.size == 1:
        return Rational(a.top, a.bottom.reshape(1))
    common = 1
    for bottom in set(a.bottom.ravel().tolist()):
        common = math.lcm(common, bottom)
        limits.require(common.bit_length(), limits.NUMBER_BITS, "binary digits in one number")
    bottom = integers([common])
    return Rational(times(a.top, bottom // a.bottom), bottom)


def add(a: Rational, b: Rational) -> Rational:
    left, right, bottom = aligned(a, b)
    return Rational(left + right, bottom)


def multiply(a: Rational, b: Rational) -> Rational:
    product = Rational(times(a.top, b.top), times(a.bottom, b.bottom))
    return reduced(product) if product.top.size == 1 else product


def inverse(a: Rational) -> Rational:
    return Rational(np.where(a.top < 0, -a.bottom, a.bottom), np.abs(a.top))


def power(a: Rational, exponent: Array) -> Rational:
    """`a` to whole powers that are not negative."""
    cells = np.broadcast(a.top, a.bottom, exponent).size
    highest = int(exponent.max())

    def raised(part: Array) -> Array:
        needed = 1 if bits(part) <= 1 else bits(part) * max(highest, 1)
        result: Array = widened(part, needed, cells) ** exponent
        return result

    return Rational(*map(raised, reduced(a)))


def square_root(a: Rational) -> Rational | None:
    """The root, if every cell's is rational."""
    parts = reduced(a)
    roots = [np.asarray(np.frompyfunc(math.isqrt, 1, 1)(part)) for part in parts]
    exact = all((root * root == part).all() for root, part in zip(roots, parts, strict=True))
    return Rational(*roots) if exact else None
