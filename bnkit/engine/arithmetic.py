"""The kinds of number that a plan can run in. Each says how to load a table and how to do one join."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from bnkit.engine import rational, wide
from bnkit.engine.join import Join, add_logs, multiply_exactly
from bnkit.engine.numbers import Numbers
from bnkit.engine.rational import Array, Rational
from bnkit.engine.table import SAFE, Table, least_positive

# What picks the observed states out of a table: an integer, a slice or an array of cases for each axis.
Index = Any


class Underflow(Exception):
    """The numbers in one table span more than a double can hold."""


def _rearrange_first(value: tuple[Any, ...], move: Callable[[Array], Array]) -> tuple[Any, ...]:
    return move(value[0]), *value[1:]


class Arithmetic(NamedTuple):
    """`rearrange` applies a function to a value's array, whose cells are summed by `add` from `zero`."""

    load: Callable[[Table, Index], Any]
    join: Callable[[Join, Any, Any], Any]
    numbers: Callable[[Any], Numbers]
    rearrange: Callable[[Any, Callable[[Array], Array]], Any] = lambda value, move: move(value)
    add: np.ufunc = np.add
    zero: float = 0


# Plain doubles, for runs in which nothing can underflow.
DOUBLES = Arithmetic(
    lambda table, index: table.floats[index],
    lambda join, left, right: join.multiply(left, right),
    wide.of,
)

# An array, a lower bound on its positive cells, and the power of two that it stands to be multiplied by.
Scaled = tuple[Array, float, int]


def _join_scaled(join: Join, left: Scaled, right: Scaled) -> Scaled:
    if left[1] * right[1] < SAFE:
        left, right = _rescaled(left), _rescaled(right)
        if left[1] * right[1] < SAFE:
            raise Underflow
    return join.multiply(left[0], right[0]), left[1] * right[1], left[2] + right[2]


def _rescaled(value: Scaled) -> Scaled:
    """Replace the bound with the true smallest cell, and bring the sum back up to about 1."""
    array, bound, exponent = value
    if not bound:
        raise Underflow
    shift = min(math.frexp(array.sum())[1], 0)
    least = min(math.ldexp(least_positive(array), -shift), 1.0)
    return (np.ldexp(array, -shift) if shift else array), least, exponent + shift


def _load_scaled(table: Table, index: Index) -> Scaled:
    if table.lossy:
        raise Underflow
    return table.floats[index], table.least, 0


# Doubles that are rescaled whenever a product could underflow, and give up where that cannot help.
SCALED = Arithmetic(
    _load_scaled, _join_scaled, lambda value: wide.of(value[0], float(value[2])), _rearrange_first
)

LOGS = Arithmetic(
    lambda table, index: table.logs[index], add_logs, wide.of_logs, add=np.logaddexp, zero=-np.inf
)


def _load_fractions(table: Table, index: Index) -> tuple[Array, int]:
    tops, bottom = table.fractions
    return np.asarray(tops[index], object), bottom


# Integers over one denominator a table, which is far quicker than a fraction in every cell.
FRACTIONS = Arithmetic(
    _load_fractions,
    lambda join, left, right: (multiply_exactly(join, left[0], right[0]), left[1] * right[1]),
    lambda value: Rational(np.atleast_1d(value[0]), rational.integers([value[1]])),
    _rearrange_first,
)
