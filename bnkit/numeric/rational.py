"""Arrays of exact fractions.

Numerators and denominators are 64-bit integers for as long as they fit, and are widened to Python's integers
before they could overflow. Fractions are not kept in lowest terms, since a whole table usually shares one
denominator. Every widening is held against the limits first, because fractions can grow without bound.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from contextlib import suppress
from decimal import Decimal
from fractions import Fraction

import numpy as np

from bnkit import limits
from bnkit.errors import TooLarge
from bnkit.numeric.array import Array, Numbers, Operand

# The denominator of whole numbers. Arithmetic knows this very array, and does not multiply by it.
ONE: Array = np.ones(1, np.int64)
# Integers with fewer binary digits than this can be added in 64 bits.
_NARROW = 62
# What Python keeps for each integer besides its digits.
_INTEGER_BYTES = 40
# Python looks through this many integers faster than NumPy can be called.
_FEW = 40


class Rational(Numbers):
    """`top / bottom`, cell by cell. The two broadcast together, and `bottom > 0`.

    >>> Rational(np.array([1, 2, 3]), np.array([6])).sum().fractions()
    [Fraction(1, 1)]
    """

    __slots__ = ("bottom", "top")
    is_doubles = False

    def __init__(self, top: Array, bottom: Array = ONE) -> None:
        self.top, self.bottom = top, bottom

    @property
    def shape(self) -> tuple[int, ...]:
        shape = self.top.shape
        return (
            shape
            if shape and self.bottom.shape in ((1,), shape)
            else np.broadcast(self.top, self.bottom).shape
        )

    @property
    def is_wide(self) -> bool:
        """Whether it holds Python's integers, which have no limit of size."""
        return self.top.dtype.hasobject or self.bottom.dtype.hasobject

    def moved(self, move: Callable[[Array], Array]) -> Rational:
        if self.bottom.size == 1:
            bottom = self.bottom if self.bottom.ndim == 1 else self.bottom.reshape(1)
            return Rational(_moved(self.top, move), bottom)
        top, bottom = np.broadcast_arrays(self.top, self.bottom)
        return Rational(_moved(top, move), _moved(bottom, move))

    def fractions(self) -> list[Fraction]:
        """The cells in one list."""
        top, bottom = np.broadcast_arrays(self.top, self.bottom)
        return list(map(Fraction, top.ravel().tolist(), bottom.ravel().tolist()))

    def sign(self) -> Array:
        signs: Array = np.sign(self.top).astype(np.int8)
        return signs if signs.shape == self.shape else np.broadcast_to(signs, self.shape)

    def split(self) -> tuple[Array, Array | float]:
        """Doubles, and the powers of two that they stand to be multiplied by, however large the integers are."""
        # Python divides long integers to the nearest double, so only a quotient that is out of range needs more.
        with suppress(OverflowError):
            doubles = np.asarray(self.top / self.bottom, float)
            if not self.is_wide or ((np.abs(doubles) > 1e-300) | (self.top == 0)).all():
                return doubles, 0.0
        doubles, powers = np.array(np.frompyfunc(_split, 2, 2)(self.top, self.bottom), float)
        return doubles, powers

    def floats(self) -> Array:
        return times_power_of_two(*self.split())

    def logs(self) -> Array:
        return log_of_split(*self.split())

    def sum(self, axis: int | None = None) -> Rational:
        if axis is None:
            return self.ravel().sum(0)
        top, bottom = self.top, self.bottom
        if bottom.size > 1:
            top, bottom = np.broadcast_arrays(top, bottom)
            largest = bottom.max(axis, keepdims=True)
            if (bottom != largest).any():
                return _sum_in_pairs(Rational(top, bottom), axis)
            bottom = largest
        roomy = widened(top, bits(top) + top.shape[axis].bit_length(), top.size)
        return Rational(roomy.sum(axis, keepdims=True), bottom)

    def normalised(self) -> Numbers | None:
        total = self.sum()
        if not total.top.item():
            return None
        return Rational(self.top, total.top) if self.bottom.size == 1 else self / total

    def __neg__(self) -> Rational:
        return Rational(-self.top, self.bottom)

    def __add__(self, other: Operand) -> Numbers:
        other = as_numbers(other)
        return _add(self, other) if isinstance(other, Rational) else NotImplemented

    def __sub__(self, other: Operand) -> Numbers:
        other = as_numbers(other)
        return _add(self, -other) if isinstance(other, Rational) else NotImplemented

    def __mul__(self, other: Operand) -> Numbers:
        other = as_numbers(other)
        if not isinstance(other, Rational):
            return NotImplemented
        product = Rational(times(self.top, other.top), times(self.bottom, other.bottom))
        return reduced(product) if product.top.size == 1 else product

    def __truediv__(self, other: Operand) -> Numbers:
        other = as_numbers(other)
        return self * _inverse(other) if isinstance(other, Rational) else NotImplemented

    def __rtruediv__(self, other: Operand) -> Numbers:
        return _inverse(self) * other


def of(values: Iterable[Fraction | Decimal | int]) -> Rational:
    """One row of these numbers."""
    pairs = [value.as_integer_ratio() for value in values]
    bottoms = [bottom for _, bottom in pairs]
    return Rational(integers([top for top, _ in pairs]), ONE if bottoms == [1] else integers(bottoms))


def as_numbers(operand: Operand) -> Numbers:
    """A lone integer or fraction as an array of one cell; an array as it is."""
    if isinstance(operand, Numbers):
        return operand
    return Rational(integers([operand])) if isinstance(operand, int) else of([operand])


def integers(values: list[int]) -> Array:
    """An array of the narrowest type that holds them."""
    return np.array(values, np.int64 if max(map(abs, values), default=0) < 2**_NARROW else object)


def bits(array: Array) -> int:
    """The binary digits in the largest of these integers."""
    if array.size == 1:
        return int(array.item()).bit_length()
    if array.size <= _FEW or array.dtype.hasobject:
        return int(max(map(abs, array.ravel().tolist()), default=0)).bit_length()
    return max(int(array.max()).bit_length(), int(array.min()).bit_length())


def widened(array: Array, needed_bits: int, cells: int) -> Array:
    """The array in a type that can hold a result with so many cells of so many binary digits."""
    if needed_bits < _NARROW:
        return array.astype(np.int64, copy=False)
    limits.require(needed_bits, limits.NUMBER_BITS, "binary digits in one number")
    limits.require(needed_bits * cells, limits.ARRAY_BITS, "binary digits in one table")
    limits.require_memory(cells * (_INTEGER_BYTES + needed_bits // 8), "for its fractions")
    return array.astype(object, copy=False)


def times(a: Array, b: Array) -> Array:
    """The product of two arrays of integers, widened if need be."""
    if a is ONE or b is ONE:
        return b if a is ONE else a
    product: Array = widened(a, max(bits(a), 1) + max(bits(b), 1), np.broadcast(a, b).size) * b
    return product


def reduced(a: Rational) -> Rational:
    """In lowest terms."""
    if a.bottom is ONE:
        return a
    divisor = np.gcd(a.top, a.bottom)
    return Rational(a.top // divisor, a.bottom // divisor)


def with_common_denominator(a: Rational, b: Rational) -> tuple[Array, Array, Array]:
    """Both numerators, with room to add them, and the denominator that they share in each cell."""
    if a.bottom is b.bottom:
        left, right, bottom = a.top, b.top, a.bottom
    elif a.bottom is ONE or b.bottom is ONE:
        left, right, bottom = times(a.top, b.bottom), times(b.top, a.bottom), times(a.bottom, b.bottom)
    else:
        shared = np.gcd(a.bottom, b.bottom)
        for_a, for_b = b.bottom // shared, a.bottom // shared
        left, right, bottom = times(a.top, for_a), times(b.top, for_b), times(a.bottom, for_a)
    return widened(left, max(bits(left), bits(right)) + 1, np.broadcast(left, right).size), right, bottom


def common_denominator(a: Rational, most_bits: float) -> int | None:
    """The least common multiple of all the denominators; None as soon as it passes `most_bits`."""
    common = 1
    for bottom in set(a.bottom.ravel().tolist()):
        common = math.lcm(common, bottom)
        if common.bit_length() > most_bits:
            return None
    return common


def over_one_denominator(a: Rational) -> Rational:
    """The same numbers, with one denominator for all the cells."""
    if a.bottom.size == 1:
        return Rational(a.top, a.bottom.reshape(1))
    most = min(limits.NUMBER_BITS, limits.ARRAY_BITS // math.prod(a.shape))
    common = common_denominator(a, most)
    if common is None:
        raise TooLarge(f"these fractions need a common denominator of more than {most:,} binary digits")
    bottom = integers([common])
    return Rational(times(a.top, bottom // a.bottom), bottom)


def power(a: Rational, exponent: Array) -> Rational:
    """`a` to whole powers that are not negative."""
    cells = np.broadcast(a.top, a.bottom, exponent).size
    highest = int(exponent.max())

    def raised(part: Array) -> Array:
        needed = 1 if bits(part) <= 1 else bits(part) * max(highest, 1)
        result: Array = widened(part, needed, cells) ** exponent
        return result

    lowest = reduced(a)
    return Rational(raised(lowest.top), raised(lowest.bottom))


def square_root(a: Rational) -> Rational | None:
    """The root, if every cell's is rational."""
    lowest, root = reduced(a), np.frompyfunc(math.isqrt, 1, 1)
    top, bottom = np.asarray(root(lowest.top)), np.asarray(root(lowest.bottom))
    exact = (top * top == lowest.top).all() and (bottom * bottom == lowest.bottom).all()
    return Rational(top, bottom) if exact else None


def times_power_of_two(doubles: Array, powers: Array | float) -> Array:
    """`doubles × 2^powers`, which may come to 0 or infinity."""
    if isinstance(powers, float) and not powers:
        return doubles
    with np.errstate(over="ignore", under="ignore"):
        result: Array = np.ldexp(doubles, np.clip(powers, -3000, 3000).astype(np.int32))
    return result


@np.errstate(divide="ignore")
def log_of_split(doubles: Array, powers: Array | float, log: np.ufunc = np.log) -> Array:
    """The logarithm of the size of `doubles × 2^powers`. Multiplying first is more precise, where it is safe."""
    logs: Array = log(np.abs(doubles))
    if isinstance(powers, float) and not powers:
        return logs
    far = logs + powers * log(2)
    near = log(np.abs(times_power_of_two(doubles, powers)))
    return np.asarray(np.where(np.abs(far) < 1000 * log(2), near, far))


def _moved(integers: Array, move: Callable[[Array], Array]) -> Array:
    """One cell that is picked out must keep its type: NumPy would make 2^63 unsigned."""
    return np.array(move(integers), integers.dtype, ndmin=1, copy=None)


def _split(top: int, bottom: int) -> tuple[float, int]:
    shift = top.bit_length() - bottom.bit_length()
    return (top / (bottom << shift) if shift > 0 else (top << -shift) / bottom), shift


def _add(a: Rational, b: Rational) -> Rational:
    left, right, bottom = with_common_denominator(a, b)
    return Rational(left + right, bottom)


def _inverse(a: Rational) -> Rational:
    return Rational(np.where(a.top < 0, -a.bottom, a.bottom), np.abs(a.top))


def _sum_in_pairs(a: Rational, axis: int) -> Rational:
    """Putting every term over the common denominator would take memory quadratic in their number."""
    terms = a.moved(lambda part: part.swapaxes(0, axis))
    left_over = []
    while (count := terms.shape[0]) > 1:
        if count % 2:
            left_over.append(terms[-1:])
        terms = _add(terms[: count - 1 : 2], terms[1::2])
    for term in left_over:
        terms = _add(terms, term)
    return terms.broadcast_to(terms.shape).moved(lambda part: part.swapaxes(0, axis))
