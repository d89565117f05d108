"""The ranked list of inputs. A network may have a million, so each is spelt out only when it is read."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property, partial
from typing import NamedTuple, overload

import numpy as np

from bnkit.analysis.cells import Cells
from bnkit.analysis.curves import Curve, fraction_near, nearest_zero, only_whole
from bnkit.analysis.effects import Effects, Flips, nearest_flips
from bnkit.analysis.gauge import Gauge, excess, lead, rival
from bnkit.analysis.knobs import Setting
from bnkit.analysis.slopes import values_for
from bnkit.engine import numbers, wide
from bnkit.engine.numbers import Numbers
from bnkit.engine.rational import Array
from bnkit.errors import nearest
from bnkit.inference.results import UnknownKey, Value, value_of, values_of
from bnkit.model.network import Network
from bnkit.model.question import Question

SWING = Fraction(1, 10)
NOT_SMOOTH = "the answer is not smooth here"
_BATCH = 4096


class Input(NamedTuple):
    """`kind` is parameter, cell or utility. `flips_to` is the option that takes over, for a decision.

    `remark` says why there is no derivative, or why no flip point was sought.
    """

    name: str
    kind: str
    value: Value
    derivative: Value | None
    flips_at: Value | None
    flips_to: str | None = None
    remark: str = ""


class Swing(NamedTuple):
    """An input's value a little way off, and the answer there."""

    value: float
    answer: float


class Conclusion(NamedTuple):
    """The side of `threshold` that the answer is on; or, if there are `options`, that `best` is the best."""

    network: Network
    gauge: Gauge
    question: Question
    threshold: Numbers
    options: Sequence[str] = ()
    best: int = 0

    def height(self, answer: Numbers) -> Numbers:
        return lead(answer, self.best) if self.options else answer

    def margin(self, answer: Numbers) -> Numbers:
        return excess(self.height(answer), self.threshold)


@dataclass(frozen=True, eq=False, repr=False)
class Inputs(Sequence[Input]):
    """By position, largest value × derivative first, or by name.

    `slopes` are the settings' derivatives, and `own` marks the cells that are ranked by their `effects`.
    At most `searches` cells have their flip points searched for.
    """

    conclusion: Conclusion
    settings: Sequence[Setting]
    slopes: Sequence[Value | None]
    cells: Cells
    own: Array
    effects: Effects | None
    searches: int

    @cached_property
    def _ranking(self) -> tuple[Array, Array]:
        """The inputs in order, and their derivatives. Cells go by their numbers, and settings from -1 down."""
        numbered = [-1 - np.arange(len(self.settings))]
        slopes = [_as_numbers(one) for one in self.slopes]
        values = [one.value for one in self.settings]
        if self.effects:
            numbered.append(np.flatnonzero(self.own))
            slopes.append(numbers.pick(self.effects.derivatives, numbered[-1]))
            values.append(numbers.pick(self._values, numbered[-1]))
        if not slopes:
            return numbered[0], np.zeros(0)
        slope, value = (numbers.concatenate(list(map(numbers.inexact, one))) for one in (slopes, values))
        floats = numbers.floats(slope)
        with np.errstate(all="ignore"):
            size = np.nan_to_num(np.abs(floats * numbers.floats(value)))
        # Where the product is 0 or too small for a double, its logarithm or the derivative alone decides.
        faint = np.where(
            numbers.sign(value) == 0, numbers.logs(slope) - 1e12, numbers.logs(slope) + numbers.logs(value)
        )
        order = np.lexsort((np.where(size > 0, 0, -faint), -size))
        return np.concatenate(numbered)[order], floats[order]

    @property
    def _order(self) -> Array:
        return self._ranking[0]

    @property
    def derivatives(self) -> Array:
        """All of them as one array, in the inputs' order, with 0 for an input that has none."""
        return self._ranking[1]

    @cached_property
    def _values(self) -> Numbers:
        assert self.effects
        return values_for(self.cells, self.effects.derivatives)

    @cached_property
    def _flips(self) -> Flips:
        assert self.effects
        return nearest_flips(self.cells, list(self.effects.margins.items()), self.conclusion.threshold)

    @cached_property
    def _sought(self) -> set[int]:
        assert self.effects
        cells = self._order[self._order >= 0]
        return set(cells[self.effects.searched[cells]][: self.searches].tolist())

    @cached_property
    def _found(self) -> dict[int, tuple[Value | None, str | None]]:
        return {}

    def __len__(self) -> int:
        return len(self.settings) + int(self.own.sum())

    def __iter__(self) -> Iterator[Input]:
        for start in range(0, len(self), _BATCH):
            yield from self._spelt(self._order[start : start + _BATCH])

    @overload
    def __getitem__(self, key: int | str) -> Input: ...
    @overload
    def __getitem__(self, key: slice) -> list[Input]: ...
    def __getitem__(self, key: int | str | slice) -> Input | list[Input]:
        if isinstance(key, str):
            names = [self._name(number) for number in self._order.tolist()]
            if key not in names:
                raise UnknownKey(f"there is no input '{key}'", fix=nearest(key, names, "The inputs"))
            key = names.index(key)
        found = list(self._spelt(np.atleast_1d(self._order[key])))
        return found if isinstance(key, slice) else found[0]

    def _name(self, number: int) -> str:
        return self.settings[-1 - number].name if number < 0 else self.cells.name(number)

    def _spelt(self, chosen: Array) -> Iterator[Input]:
        cells = self._spelt_cells(chosen[chosen >= 0])
        return (self._spelt_setting(number) if number < 0 else next(cells) for number in chosen.tolist())

    def _spelt_setting(self, number: int) -> Input:
        (name, kind, value, knob, idle, remark), slope = self.settings[-1 - number], self.slopes[-1 - number]
        if knob is None:
            return Input(name, kind, value_of(value), None, None, None, remark)
        flip = (None, None) if idle else self._searched(number)
        return Input(name, kind, value_of(value), slope, *flip, "" if slope else NOT_SMOOTH)

    def _spelt_cells(self, chosen: Array) -> Iterator[Input]:
        assert self.effects
        options = self.conclusion.options
        columns = (self._values, self.effects.derivatives, self._flips.at)
        found = zip(
            chosen.tolist(),
            self.effects.searched[chosen].tolist(),
            self._flips.margin[chosen].tolist(),
            *(values_of(numbers.pick(column, chosen)) for column in columns),
            strict=True,
        )
        for cell, searched, margin, value, slope, at in found:
            flip: tuple[Value | None, str | None] = (
                (None, None) if margin < 0 or searched else (at, options[margin] if options else None)
            )
            skipped = searched and cell not in self._sought
            if searched and not skipped:
                flip = self._searched(cell)
            yield Input(self.cells.name(cell), "cell", value, slope, *flip, "not searched" * skipped)

    def _start(self, number: int) -> Fraction:
        return fraction_near(
            self.settings[-1 - number].value if number < 0 else numbers.pick(self._values, number)
        )

    def _curve(self, number: int, height: Callable[[Numbers], Numbers]) -> Curve:
        network, gauge, question = self.conclusion[:3]
        if number >= 0:
            return gauge._replace(fixed=question).curve(partial(self.cells.moved, network, number), height)
        knob = self.settings[-1 - number].knob
        return gauge.curve(knob, height) if knob else lambda point, exact: None

    def _searched(self, number: int) -> tuple[Value | None, str | None]:
        if number not in self._found:
            conclusion, start = self.conclusion, self._start(number)
            curve = self._curve(number, conclusion.margin)
            bounded = number >= 0 or self.settings[-1 - number].kind == "cell"
            whole = not bounded and only_whole(lambda point: curve(point, False) is not None, start)
            rough = number < 0 and self.slopes[-1 - number] is None
            at, option = nearest_zero(curve, start, bounded=bounded, whole=whole, rough=rough), None
            if at and conclusion.options:
                values = self._curve(number, numbers.flat)(at.exact or Fraction(at.value), False)
                option = None if values is None else conclusion.options[rival(values, conclusion.best)]
            self._found[number] = at, option
        return self._found[number]

    def swings(self, position: int) -> tuple[Swing | None, Swing | None]:
        """The answer with an input a tenth lower and a tenth higher, or at 1 if it cannot go past that."""
        number = self._order.item(position)
        start, curve = self._start(number), self._curve(number, self.conclusion.height)

        def first_valid(*points: Fraction) -> Swing | None:
            heights = ((point, curve(point, False)) for point in points)
            return next(
                (Swing(float(at), value_of(one).value) for at, one in heights if one is not None), None
            )

        low, high = start - abs(start) * SWING, start + abs(start) * SWING
        return first_valid(low), first_valid(high, *[Fraction(1)] * (start < 1 < high))


def _as_numbers(slope: Value | None) -> Numbers:
    if slope is None:
        return numbers.ZERO
    return wide.of(np.array(slope.value)) if slope.log is None else wide.of_logs(np.array([slope.log]))
