"""What a question is answered with. `query` is the question as typed, and `text` as it was understood."""

from __future__ import annotations

import math
from collections.abc import ItemsView, Iterator, Mapping, Sequence, ValuesView
from dataclasses import dataclass
from fractions import Fraction
from itertools import product
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from bnkit.engine import numbers
from bnkit.engine.numbers import Numbers
from bnkit.engine.rational import Array, Rational
from bnkit.engine.wide import Wide
from bnkit.errors import InvalidQuery, nearest
from bnkit.model.display import Displayed
from bnkit.model.states import States

if TYPE_CHECKING:
    import pandas

# Below this a double starts to lose digits.
_SMALLEST = 2.3e-308


class Value(NamedTuple):
    """One number. `log` is the natural logarithm of its size, given only where a double cannot hold it.

    `gap` is how far below 1 a probability is, given only where a double cannot show that.
    """

    value: float
    exact: Fraction | None = None
    log: float | None = None
    gap: float = 0.0

    def __float__(self) -> float:
        return self.value


INFINITY = Value(math.inf)


def values_of(cells: Numbers) -> list[Value]:
    floats = numbers.floats(cells).ravel()
    exact: Sequence[Fraction | None] = (
        cells.fractions() if isinstance(cells, Rational) else [None] * len(floats)
    )
    values = list(map(Value, floats.tolist(), exact))
    beyond = ((np.abs(floats) < _SMALLEST) | np.isinf(floats)) & (numbers.sign(cells).ravel() != 0)
    if beyond.any():
        logs = numbers.logs(cells).ravel()
        for position in np.flatnonzero(beyond).tolist():
            values[position] = values[position]._replace(log=logs.item(position))
    return values


def value_of(cell: Numbers) -> Value:
    value = values_of(cell)[0]
    if isinstance(cell, Wide) and cell.rest and value.value == 1 and numbers.sign(cell.rest).item() > 0:
        return value._replace(gap=max(numbers.floats(cell.rest).item(), math.ulp(0)))
    return value


@dataclass(frozen=True, repr=False)
class Answer(Displayed):
    """A number: `float(answer)`, and `answer.exact` if a fraction was found."""

    query: str
    text: str
    number: Value

    @property
    def value(self) -> float:
        return self.number.value

    @property
    def exact(self) -> Fraction | None:
        return self.number.exact

    @property
    def log_value(self) -> float:
        """The natural logarithm of the answer's size. It is right even where `value` has underflowed to 0."""
        if self.number.log is not None:
            return self.number.log
        return math.log(abs(self.value)) if self.value else -math.inf

    def __float__(self) -> float:
        return self.value


class Row(NamedTuple):
    states: tuple[str, ...]
    number: Value


class Distribution(Displayed, Mapping[Any, Any]):
    """Probabilities by state, or for several variables by a tuple of states.

    They are floats, or fractions if those were asked for. `probabilities` holds the floats as an array with
    an axis for each variable.
    """

    __slots__ = ("_cells", "_in_fractions", "probabilities", "query", "states", "text", "variables")

    def __init__(
        self,
        variables: tuple[str, ...],
        states: tuple[States, ...],
        probabilities: Array,
        cells: Numbers | None = None,
        in_fractions: bool = False,
        query: str = "",
        text: str = "",
    ) -> None:
        self.variables, self.states, self.probabilities = variables, states, probabilities
        self._cells, self._in_fractions, self.query, self.text = cells, in_fractions, query, text

    def __len__(self) -> int:
        return self.probabilities.size

    def __iter__(self) -> Iterator[Any]:
        return iter(self.states[0]) if len(self.states) == 1 else product(*self.states)

    def _index(self, key: object) -> tuple[int, ...]:
        names = key if isinstance(key, tuple) else (key,)
        if len(names) != len(self.states):
            raise UnknownKey(f"a key here gives one state for each of: {', '.join(self.variables)}")
        index = []
        for name, states, variable in zip(map(str, names), self.states, self.variables, strict=True):
            position = states.find(name)
            if position is None:
                raise UnknownKey(f"{variable} has no state '{name}'", fix=nearest(name, states, "Its states"))
            index.append(position)
        return tuple(index)

    def __getitem__(self, key: object) -> Any:
        return self.number(key).exact if self._in_fractions else self.probabilities.item(self._index(key))

    def values(self) -> ValuesView[Any]:
        return self._plain().values()

    def items(self) -> ItemsView[Any, Any]:
        return self._plain().items()

    def _plain(self) -> dict[Any, Any]:
        """Far quicker than looking each state up."""
        return (self._in_fractions and self.exact) or dict(
            zip(self, self.probabilities.ravel().tolist(), strict=True)
        )

    def number(self, key: object) -> Value:
        """One probability, with its fraction if that is known."""
        index = self._index(key)
        if self._cells is None:
            return self._with_gap(Value(self.probabilities.item(index)))
        return self._with_gap(value_of(numbers.pick(self._cells, index)))

    def _with_gap(self, number: Value) -> Value:
        if number.value != 1 or number.exact is not None:
            return number
        possible = np.count_nonzero(self.probabilities if self._cells is None else numbers.sign(self._cells))
        gap = float(self.probabilities.sum(where=self.probabilities < 1))
        return number._replace(gap=max(gap, math.ulp(0))) if possible > 1 else number

    @property
    def rows(self) -> list[Row]:
        floats = map(Value, self.probabilities.ravel().tolist())
        cells = floats if self._cells is None else values_of(self._cells)
        return list(map(Row, product(*self.states), map(self._with_gap, cells)))

    @property
    def exact(self) -> dict[Any, Fraction] | None:
        """The same probabilities as fractions, if those were found."""
        return (
            dict(zip(self, self._cells.fractions(), strict=True))
            if isinstance(self._cells, Rational)
            else None
        )

    def to_series(self) -> pandas.Series:
        import pandas

        index = pandas.MultiIndex.from_product([list(states) for states in self.states], names=self.variables)
        flat = index.get_level_values(0) if len(self.states) == 1 else index
        return pandas.Series(self.probabilities.ravel(), flat, name=self.text or "probability")


class UnknownKey(InvalidQuery, KeyError):
    """A mapping must raise KeyError, and bnkit raises only its own errors."""


def distribution_of(
    variables: Sequence[str],
    states: Sequence[States],
    cells: Numbers,
    in_fractions: bool,
    query: str = "",
    text: str = "",
) -> Distribution:
    return Distribution(
        tuple(variables), tuple(states), numbers.floats(cells), cells, in_fractions, query, text
    )


@dataclass(frozen=True, repr=False)
class Ranking(Displayed):
    """The most probable assignments, best first, with their posterior probabilities.

    Rows that tie have the same entry in `ranks`. `more_ties` says that others tie with the last row.
    """

    query: str
    text: str
    variables: tuple[str, ...]
    rows: tuple[Row, ...]
    ranks: tuple[int, ...]
    more_ties: bool = False

    @property
    def best(self) -> dict[str, str]:
        return dict(zip(self.variables, self.rows[0].states, strict=True))


@dataclass(frozen=True, repr=False)
class Independence(Displayed):
    """Whether two variables are d-separated. If not, `path` is an open one: names with arrows between them."""

    query: str
    text: str
    path: tuple[str, ...]

    def __bool__(self) -> bool:
        return not self.path


@dataclass(frozen=True, repr=False)
class Choice(Displayed):
    """The best options of a decision, more than one if they tie, and the expected utility of every option.

    `unseen` names what the decision would know but the question does not say. The values average over it.
    """

    query: str
    text: str
    decision: str
    best: tuple[str, ...]
    values: Mapping[str, Value]
    unseen: tuple[str, ...] = ()


Result = Answer | Distribution | Ranking | Independence | Choice
