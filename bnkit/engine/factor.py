"""Factors: arrays of numbers that are not negative, with an axis for each of some variables.

A conditional probability table is a factor, and so is what is left of a product of them once some variables are
summed out. A factor does not know its variables; a plan does. It offers its cells in each form that a semiring
may ask for, and makes each form when it is first wanted.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np

from bnkit.numeric import extended, numbers, rational
from bnkit.numeric.array import Array, Numbers
from bnkit.numeric.rational import Rational

# Products above this keep all their digits in a double.
SAFE = 1e-290
# What picks the observed states out of a factor: `...`, or an integer or a slice for each axis.
Index = Any


class Factor:
    """`floats` is made at once, and the exact and logarithmic forms from `source` when first needed.

    `exact` says that the cells are rational, and `lossy` that one is above 0 but too small for a double.

    >>> coin = of_numbers(numbers.decimals(np.array([0.25, 0.75])))
    >>> coin.floats, coin.fractions
    (array([0.25, 0.75]), (array([1, 3], dtype=object), 4))
    """

    exact = True
    lossy = False

    def __init__(
        self, floats: Array, source: Callable[[], Numbers], *, exact: bool = True, lossy: bool = False
    ) -> None:
        floats.setflags(write=False)
        self.floats = floats
        self.shape = floats.shape
        self.source = source
        self.exact = exact
        self.lossy = lossy
        if not lossy:
            lowest = floats.item(floats.argmin())
            self.has_zero = not lowest
            if lowest:
                self.least = lowest

    @cached_property
    def numbers(self) -> Numbers:
        """The cells with nothing lost."""
        return self.source().broadcast_to(self.shape)

    @cached_property
    def fractions(self) -> tuple[Array, int]:
        """Python integers, and the denominator that they share. Only for an exact factor."""
        assert isinstance(self.numbers, Rational)
        common = rational.over_one_denominator(self.numbers)
        shared = np.gcd(np.gcd.reduce(common.top, axis=None, keepdims=True).reshape(1), common.bottom)
        return (common.top // shared).astype(object).reshape(self.shape), int((common.bottom // shared)[0])

    @cached_property
    def denominator_bits(self) -> float:
        """The length of the denominator in `fractions`; infinite if many different ones would make it vast."""
        assert isinstance(self.numbers, Rational)
        bottom = self.numbers.bottom
        most = rational.bits(bottom) * len(set(bottom.ravel().tolist()))
        return math.log2(self.fractions[1]) if most < 64 or most * self.floats.size < 2**27 else math.inf

    @cached_property
    def logs(self) -> Array:
        """The natural logarithm of each cell."""
        if self.lossy:
            return self.numbers.logs().reshape(self.shape)
        with np.errstate(divide="ignore"):
            return np.asarray(np.log(self.floats))

    @cached_property
    def support(self) -> Array:
        """Which cells are above 0."""
        return self.logs > -np.inf if self.lossy else self.floats > 0

    def allowing(self, state: int) -> Array:
        """Which rows give this state a chance."""
        return self.support[..., state]

    @cached_property
    def has_zero(self) -> bool:
        """Only such a factor can make evidence impossible."""
        return not self.support.all()

    @cached_property
    def least(self) -> float:
        """A lower bound on the cells that are above 0; itself 0 where a double cannot hold it."""
        return 0.0 if self.lossy else least_positive(self.floats)


class Deterministic(Factor):
    """A table that gives each row wholly to one state: the one that `choices` names for that row.

    The links of a long count are large and nearly all zeros, so they are spelt out only when a run needs them.
    """

    def __init__(self, choices: Array, count: int) -> None:
        self.choices = choices
        self.shape = (*choices.shape, count)
        self.has_zero = count > 1
        self.least = 1.0
        self.denominator_bits = 0.0

    def _spelt_out(self, kind: type) -> Array:
        cells: Array = np.zeros((self.choices.size, self.shape[-1]), kind)
        cells[np.arange(self.choices.size), self.choices.ravel()] = 1
        cells.flags.writeable = False
        return cells.reshape(self.shape)

    @cached_property
    def floats(self) -> Array:  # type: ignore[override]
        return self._spelt_out(float)

    @cached_property
    def logs(self) -> Array:
        return np.where(self._spelt_out(bool), 0.0, -np.inf)

    def allowing(self, state: int) -> Array:
        return np.asarray(self.choices == state)

    @cached_property
    def numbers(self) -> Numbers:
        return Rational(self._spelt_out(np.int64))

    @cached_property
    def fractions(self) -> tuple[Array, int]:
        return self._spelt_out(object), 1


class Rearranged(Factor):
    """The cells of another factor, moved or picked by a function. It serves only as the input of a run."""

    def __init__(self, whole: Factor, move: Callable[[Array], Array]) -> None:
        self.whole = whole
        self.move = move
        self.least, self.lossy, self.exact = whole.least, whole.lossy, whole.exact

    @cached_property
    def denominator_bits(self) -> float:
        return self.whole.denominator_bits

    @cached_property
    def floats(self) -> Array:  # type: ignore[override]
        return self.move(self.whole.floats)

    @cached_property
    def logs(self) -> Array:
        return self.move(self.whole.logs)

    @cached_property
    def fractions(self) -> tuple[Array, int]:
        tops, bottom = self.whole.fractions
        return self.move(tops), bottom


def least_positive(array: Array) -> float:
    """The smallest cell above 0, or 1 if there is none."""
    cells = array.ravel("K")
    if lowest := cells.item(cells.argmin()):
        return float(lowest)
    # Read as integers, doubles keep their order, and one less than 0 wraps round to the largest.
    return cells.item((cells.view(np.uint64) - np.uint64(1)).argmin()) or 1.0


def of_numbers(values: Numbers, shape: Sequence[int] | None = None) -> Factor:
    """A factor with these cells. It takes a `shape` to have no axes, which numbers always have."""
    floats = np.ascontiguousarray(values.floats())
    lossy = not values.is_doubles and bool(((floats < SAFE) & (values > 0)).any())
    floats = floats.reshape(floats.shape if shape is None else shape)
    return Factor(
        floats, partial(values.reshape, floats.shape), exact=isinstance(values, Rational), lossy=lossy
    )


def of_floats(floats: Array) -> Factor:
    """Inexact numbers, taken as they are."""
    return Factor(floats, partial(extended.of, floats), exact=False)


def of_decimals(rows: Array, totals: Array) -> Factor:
    """Rows of doubles that stand for their shortest decimals, each row divided by its total."""
    return Factor(np.divide(rows, totals, order="C"), partial(_decimal_rows, rows))


def _decimal_rows(rows: Array) -> Numbers:
    cells = numbers.decimals(rows)
    return cells / cells.sum(-1)


def indicator(allowed: Array) -> Factor:
    """1 where an array of truths holds, and 0 elsewhere."""
    made = Factor(allowed.astype(float), partial(_as_integers, allowed))
    made.least = 1.0
    return made


def _as_integers(truths: Array) -> Numbers:
    return Rational(np.atleast_1d(truths).astype(np.int64))


def ones(shape: tuple[int, ...]) -> Factor:
    """The factor that changes no product."""
    return indicator(np.ones(shape, bool))


class Restricted(Factor):
    """In floats, with 0 in every cell where the variable of this axis is in another state. For one run only."""

    exact = False

    def __init__(self, whole: Factor, axis: int, state: int) -> None:
        index = (slice(None),) * axis + (state,)
        self.floats, self.least = np.zeros(whole.floats.shape), whole.least
        self.floats[index] = whole.floats[index]
