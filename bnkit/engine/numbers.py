"""Arithmetic on whole arrays that stays exact while its inputs are rational."""

from __future__ import annotations

import math
from collections.abc import Sequence
from fractions import Fraction
from typing import Any

import numpy as np

from bnkit.engine import rational, wide
from bnkit.engine.rational import Array, Rational
from bnkit.engine.wide import Wide

Numbers = Rational | Wide

ZERO = Rational(np.zeros(1, np.int64))
ONE = Rational(np.ones(1, np.int64))
# Inexact numbers this close, relative to their size, count as equal.
TIE = 1e-12


def constant(value: Fraction | int) -> Rational:
    return rational.of([value])


def inexact(a: Numbers) -> Wide:
    return a if isinstance(a, Wide) else wide.of_rational(a)


def floats(a: Numbers) -> Array:
    if isinstance(a, Rational) and a.top.dtype != object and a.bottom.dtype != object:
        return np.asarray(a.top / a.bottom)
    return wide.floats(inexact(a))


def logs(a: Numbers) -> Array:
    """The natural logarithm of each cell's size."""
    return wide.logs(inexact(a))


def sign(a: Numbers) -> Array:
    signs = np.sign(a.top if isinstance(a, Rational) else a.mantissa).astype(np.int8)
    return signs if signs.shape == a.shape else np.broadcast_to(signs, a.shape)


def spread(a: Numbers, shape: Sequence[int]) -> Numbers:
    return a.moved(lambda part: np.broadcast_to(part, tuple(shape) or (1,)))


def pick(a: Numbers, index: Any) -> Numbers:
    return a.moved(lambda part: part[index])


def flat(a: Numbers) -> Numbers:
    return a.moved(np.ravel)


def negate(a: Numbers) -> Numbers:
    return Rational(-a.top, a.bottom) if isinstance(a, Rational) else Wide(-a.mantissa, a.exponent)


def add(a: Numbers, b: Numbers) -> Numbers:
    if isinstance(a, Rational) and isinstance(b, Rational):
        return rational.add(a, b)
    return wide.add(inexact(a), inexact(b))


def subtract(a: Numbers, b: Numbers) -> Numbers:
    if isinstance(b, Wide) and isinstance(a, Rational) and a.top.size == 1 and (a.top == a.bottom).all():
        return (b.rest or inexact(add(a, negate(b))))._replace(rest=b._replace(rest=None))
    return add(a, negate(b))


def multiply(a: Numbers, b: Numbers) -> Numbers:
    if isinstance(a, Rational) and isinstance(b, Rational):
        return rational.multiply(a, b)
    return wide.multiply(inexact(a), inexact(b))


def divide(a: Numbers, b: Numbers) -> Numbers:
    """No cell of `b` may be 0."""
    if isinstance(a, Rational) and isinstance(b, Rational):
        return rational.multiply(a, rational.inverse(b))
    return wide.divide(inexact(a), inexact(b))


def compare(a: Numbers, b: Numbers) -> Array:
    """-1, 0 or 1 where `a` is below, equal to or above `b`."""
    return sign(subtract(a, b))


def where(condition: Array, a: Numbers, b: Numbers) -> Numbers:
    if isinstance(a, Rational) and isinstance(b, Rational):
        left, right, bottom = rational.aligned(a, b)
        return Rational(np.where(condition, left, right), bottom)
    a, b = inexact(a), inexact(b)
    return Wide(np.where(condition, a.mantissa, b.mantissa), np.where(condition, a.exponent, b.exponent))


def floor(a: Numbers) -> Rational:
    if isinstance(a, Rational):
        return Rational(a.top // a.bottom)
    # A negative number too small for a double is still below 0.
    whole = np.where((a.mantissa < 0) & (a.exponent < 0), -1.0, floats(a))
    return Rational(np.frompyfunc(math.floor, 1, 1)(whole))


def concatenate(parts: Sequence[Numbers]) -> Numbers:
    """The cells of all the parts, in one row."""
    exact = [np.broadcast_arrays(*part) for part in parts if isinstance(part, Rational)]
    if len(exact) == len(parts):
        return Rational(*(np.concatenate([pair[half].ravel() for pair in exact]) for half in (0, 1)))
    pairs = [inexact(part) for part in parts]
    mantissas, exponents = (
        [pair.mantissa.ravel() for pair in pairs],
        [pair.exponent.ravel() for pair in pairs],
    )
    return Wide(np.concatenate(mantissas), np.concatenate(exponents))


def total(a: Numbers, axis: int | None = None) -> Numbers:
    """The sum along an axis, which stays with length 1; or of all the cells."""
    if axis is None:
        return total(flat(a), 0)
    if isinstance(a, Wide):
        exponent = a.exponent.max(axis, keepdims=True)
        return wide.of(wide.scaled(a.mantissa, a.exponent - exponent).sum(axis, keepdims=True), exponent)
    top, bottom = a.top, a.bottom
    if bottom.size > 1:
        top, bottom = np.broadcast_arrays(top, bottom)
        common = bottom.max(axis, keepdims=True)
        if (bottom != common).any():
            narrow = rational.bits(bottom) * bottom.shape[axis] < 62
            common = np.lcm.reduce(bottom if narrow else bottom.astype(object), axis, keepdims=True)
            top = rational.times(top, common // bottom)
        bottom = common
    roomy = rational.widened(top, rational.bits(top) + top.shape[axis].bit_length(), top.size)
    return Rational(roomy.sum(axis, keepdims=True), bottom)


def totals_by(a: Numbers, groups: Array, count: int) -> Numbers:
    """For each group from 0 to `count - 1`, the sum of the cells of `a` that `groups` puts in it."""
    if isinstance(a, Wide):
        exponent = np.full(count, a.exponent.min())
        np.maximum.at(exponent, groups, a.exponent)
        shares = wide.scaled(a.mantissa, a.exponent - exponent[groups])
        return wide.of(np.bincount(groups.ravel(), shares.ravel(), count), exponent)
    top, bottom = rational.over_one_denominator(a)
    top = rational.widened(top, rational.bits(top) + top.size.bit_length(), top.size)
    sums = np.zeros(count, top.dtype)
    np.add.at(sums, groups, top)
    return Rational(sums, bottom)


def distinct(a: Numbers) -> tuple[Numbers, Array]:
    """The different values in rising order, and each cell's position among them."""
    if isinstance(a, Rational):
        top, bottom = rational.over_one_denominator(a)
        tops, positions = np.unique(top, return_inverse=True)
        return Rational(tops, bottom), positions.reshape(a.shape)
    values, positions = np.unique(floats(a), return_inverse=True)
    new = np.r_[True, np.diff(values) > TIE * np.abs(values[1:])]
    return wide.of(values[new]), (np.cumsum(new) - 1)[positions].reshape(a.shape)


def tied(a: Numbers, b: Numbers) -> Array:
    """Where the two are equal: exactly if both are exact, else within a relative `TIE`."""
    gap = subtract(a, b)
    if isinstance(gap, Rational):
        return np.asarray(sign(gap) == 0)
    return np.asarray(logs(gap) <= np.maximum(logs(a), logs(b)) + math.log(TIE))
