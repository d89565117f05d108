"""The semirings that a plan can run in: what a slot holds, and how two slots are contracted.

Variable elimination needs only a sum and a product, so one plan serves them all. See Aji and McEliece, "The
generalized distributive law" (2000). Nothing outside this module looks at a slot's value: it is read as `Numbers`.

| semiring    | a slot holds                                            | for                                   |
|-------------|---------------------------------------------------------|---------------------------------------|
| `DOUBLES`   | an array                                                | runs in which nothing can underflow   |
| `SCALED`    | an array, a bound on its least cell, and a power of two | most other runs                       |
| `LOGS`      | logarithms                                              | the rest, and maximising              |
| `SUPPORT`   | 1 where a cell is above 0, and else 0                   | telling a true 0 from an underflow    |
| `FRACTIONS` | integers, and one denominator                           | exact answers                         |
"""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Callable
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from bnkit.engine.contraction import Contraction, contract_logs
from bnkit.engine.factor import SAFE, Factor, Index, least_positive
from bnkit.numeric import extended, rational
from bnkit.numeric.array import Array, Numbers
from bnkit.numeric.extended import Extended
from bnkit.numeric.rational import Rational

Slot = TypeVar("Slot")
_FAR_DOWN = SAFE ** (1 / 8)


class Underflow(Exception):
    """The numbers in one slot span more than a double can hold."""


class Semiring(Generic[Slot]):
    """`one` is the slot for the number 1. The cells of a slot's array are summed by `add`, from `zero`.

    `bulky` says that even a small plan's slots may take much memory.

    >>> prior = bnkit.load("taxi").tables[0]
    >>> FRACTIONS.numbers(FRACTIONS.load(prior, ...)).fractions()
    [Fraction(1, 10), Fraction(9, 10)]
    """

    one: Slot
    add: np.ufunc = np.add
    zero: float = 0
    bulky = False

    @abstractmethod
    def load(self, factor: Factor, index: Index) -> Slot:
        """The slot for the cells of a factor that the index picks."""

    @abstractmethod
    def contract(self, step: Contraction, left: Slot, right: Slot) -> Slot:
        """Do one step of a plan."""

    @abstractmethod
    def numbers(self, value: Slot) -> Numbers:
        """What the slot stands for."""

    @abstractmethod
    def moved(self, value: Slot, move: Callable[[Array], Array]) -> Slot:
        """The slot with its cells moved about, and perhaps some added together."""


class _Doubles(Semiring[Array]):
    one = np.ones(())

    def load(self, factor: Factor, index: Index) -> Array:
        cells: Array = factor.floats[index]
        return cells

    def contract(self, step: Contraction, left: Array, right: Array) -> Array:
        return step.multiply(left, right)

    def numbers(self, value: Array) -> Numbers:
        return Extended(value if value.ndim else value.reshape(1))

    def moved(self, value: Array, move: Callable[[Array], Array]) -> Array:
        return move(value)


class _Logs(_Doubles):
    one = np.zeros(())
    add = np.logaddexp
    zero = -np.inf

    def load(self, factor: Factor, index: Index) -> Array:
        cells: Array = factor.logs[index]
        return cells

    def contract(self, step: Contraction, left: Array, right: Array) -> Array:
        return contract_logs(step, left, right)

    def numbers(self, value: Array) -> Numbers:
        return extended.of_logs(value)


class _Support(_Doubles):
    add = np.maximum

    def load(self, factor: Factor, index: Index) -> Array:
        return np.asarray(factor.support[index], float)

    def contract(self, step: Contraction, left: Array, right: Array) -> Array:
        return np.asarray(np.minimum(step.multiply(left, right), 1))


# An array, a lower bound on its positive cells, and the power of two that it stands to be multiplied by.
_ScaledSlot = tuple[Array, float, int]


class _Scaled(Semiring[_ScaledSlot]):
    """Doubles that are rescaled whenever a product could underflow. Where that cannot help, it gives up."""

    one = (np.ones(()), 1.0, 0)

    def load(self, factor: Factor, index: Index) -> _ScaledSlot:
        if factor.lossy:
            raise Underflow
        return factor.floats[index], factor.least, 0

    def contract(self, step: Contraction, left: _ScaledSlot, right: _ScaledSlot) -> _ScaledSlot:
        left_cells, left_least, left_power = left
        right_cells, right_least, right_power = right
        least = left_least * right_least
        if least < SAFE:
            # An operand whose bound is not far down has little to gain.
            if left_least < _FAR_DOWN:
                left_cells, left_least, left_power = _rescaled(*left)
            if right_least < _FAR_DOWN:
                right_cells, right_least, right_power = _rescaled(*right)
            least = left_least * right_least
            if least < SAFE:
                raise Underflow
        return step.multiply(left_cells, right_cells), least, left_power + right_power

    def numbers(self, value: _ScaledSlot) -> Numbers:
        cells, _, power = value
        return Extended(cells if cells.ndim else cells.reshape(1), float(power))

    def moved(self, value: _ScaledSlot, move: Callable[[Array], Array]) -> _ScaledSlot:
        cells, least, power = value
        return move(cells), least, power


def _rescaled(cells: Array, bound: float, power: int) -> _ScaledSlot:
    """Replace the bound with the true smallest cell, and bring the sum back up to about 1."""
    if not bound:
        raise Underflow
    _, exponent = math.frexp(cells.sum())
    shift = min(exponent, 0)
    least = min(math.ldexp(least_positive(cells), -shift), 1.0)
    return (np.ldexp(cells, -shift) if shift else cells), least, power + shift


class _FractionSlot(NamedTuple):
    tops: Array
    bottom: int


class _Fractions(Semiring[_FractionSlot]):
    """One denominator for a whole slot is far quicker than a fraction in every cell."""

    one = _FractionSlot(np.ones((), object), 1)
    bulky = True

    def load(self, factor: Factor, index: Index) -> _FractionSlot:
        tops, bottom = factor.fractions
        return _FractionSlot(np.asarray(tops[index], object), bottom)

    def contract(self, step: Contraction, left: _FractionSlot, right: _FractionSlot) -> _FractionSlot:
        # NumPy hands back a bare integer for a result with no axes; it must stay an array of objects.
        return _FractionSlot(
            np.asarray(step.multiply(left.tops, right.tops), object), left.bottom * right.bottom
        )

    def numbers(self, value: _FractionSlot) -> Numbers:
        return Rational(np.atleast_1d(value.tops), rational.integers([value.bottom]))

    def moved(self, value: _FractionSlot, move: Callable[[Array], Array]) -> _FractionSlot:
        return _FractionSlot(move(value.tops), value.bottom)


DOUBLES = _Doubles()
SCALED = _Scaled()
LOGS = _Logs()
SUPPORT = _Support()
FRACTIONS = _Fractions()
