"""A table of numbers from 0 to 1, in each of the forms that a run may ask for."""

from __future__ import annotations

import math
from collections.abc import Callable
from decimal import Decimal
from functools import cached_property, partial

import numpy as np

from bnkit.engine import numbers, rational, wide
from bnkit.engine.numbers import Numbers
from bnkit.engine.rational import Array, Rational

# Products above this keep all their digits in a double.
SAFE = 1e-290


class Table:
    """`floats` is made at once. The exact and logarithmic forms are made from `source` when first needed.

    `lossy` says that some cell is above 0 but too small for a double.
    """

    exact = True
    lossy = False

    def __init__(
        self, floats: Array, source: Callable[[], Numbers], *, exact: bool = True, lossy: bool = False
    ) -> None:
        floats.flags.writeable = False
        self.floats, self.shape, self.source, self.exact, self.lossy = (
            floats,
            floats.shape,
            source,
            exact,
            lossy,
        )

    @cached_property
    def numbers(self) -> Numbers:
        return numbers.spread(self.source(), self.shape)

    @cached_property
    def fractions(self) -> tuple[Array, int]:
        """Python integers, and the denominator that they share. Only for an exact table."""
        assert isinstance(self.numbers, Rational)
        top, bottom = rational.over_one_denominator(self.numbers)
        shared = np.gcd(np.gcd.reduce(top, axis=None, keepdims=True).reshape(1), bottom)
        return (top // shared).astype(object).reshape(self.shape), int((bottom // shared)[0])

    @cached_property
    def denominator_bits(self) -> float:
        """The length of the denominator in `fractions`; infinite if many different ones would make it vast."""
        assert isinstance(self.numbers, Rational)
        bottom = self.numbers.bottom
        most = rational.bits(bottom) * (len(np.unique(bottom)) if bottom.size > 1 else 1)
        return math.log2(self.fractions[1]) if most < 64 or most * self.floats.size < 2**27 else math.inf

    @cached_property
    def logs(self) -> Array:
        if self.lossy:
            return numbers.logs(self.numbers).reshape(self.shape)
        with np.errstate(divide="ignore"):
            return np.asarray(np.log(self.floats))

    @cached_property
    def possible(self) -> Array:
        """Which cells are above 0."""
        return self.logs > -np.inf if self.lossy else self.floats > 0

    def allowing(self, state: int) -> Array:
        """Which rows give this state a chance."""
        return self.possible[..., state]

    @cached_property
    def has_zero(self) -> bool:
        return not self.possible.all()

    @cached_property
    def least(self) -> float:
        """The smallest cell above 0; itself 0 where a double cannot hold it."""
        return 0.0 if self.lossy else least_positive(self.floats)


class Choices(Table):
    """A table that gives each row wholly to the state that `choices` names for it.

    The links of a long count are large and nearly all zeros, so they are spelt out only when a run needs them.
    """

    def __init__(self, choices: Array, count: int) -> None:
        self.choices, self.shape = choices, (*choices.shape, count)
        self.has_zero, self.least, self.denominator_bits = count > 1, 1.0, 0.0

    def spelt(self, kind: type) -> Array:
        cells: Array = np.zeros((self.choices.size, self.shape[-1]), kind)
        cells[np.arange(self.choices.size), self.choices.ravel()] = 1
        cells.flags.writeable = False
        return cells.reshape(self.shape)

    @cached_property
    def floats(self) -> Array:  # type: ignore[override]
        return self.spelt(float)

    def allowing(self, state: int) -> Array:
        return np.asarray(self.choices == state)

    @cached_property
    def numbers(self) -> Numbers:
        return Rational(self.spelt(np.int64))

    @cached_property
    def fractions(self) -> tuple[Array, int]:
        return self.spelt(object), 1


def least_positive(array: Array) -> float:
    return float(array.min() or array.min(where=array > 0, initial=1.0))


def of_numbers(values: Numbers) -> Table:
    floats = numbers.floats(values)
    lossy = bool(((floats < SAFE) & (numbers.sign(values) > 0)).any())
    source = partial(numbers.spread, values, values.shape)
    return Table(np.ascontiguousarray(floats), source, exact=isinstance(values, Rational), lossy=lossy)


def of_floats(floats: Array) -> Table:
    """Inexact numbers, taken as they are."""
    return Table(floats, partial(wide.of, floats), exact=False)


def of_decimals(rows: Array, totals: Array) -> Table:
    """Rows of doubles that stand for their shortest decimals, each row divided by its total."""
    return Table(np.divide(rows, totals, order="C"), partial(_decimal_rows, rows))


def decimals(floats: Array) -> Numbers:
    """The shortest decimal that each double stands for."""
    values, positions = np.unique(floats, return_inverse=True)
    exact = rational.of(Decimal(repr(value)) for value in values.tolist())
    return numbers.pick(rational.over_one_denominator(exact), positions.reshape(floats.shape))


def _decimal_rows(rows: Array) -> Numbers:
    cells = decimals(rows)
    return numbers.divide(cells, numbers.total(cells, -1))


def ones(shape: tuple[int, ...]) -> Table:
    return Table(np.ones(shape), partial(Rational, np.ones(shape or (1,), np.int64)))
