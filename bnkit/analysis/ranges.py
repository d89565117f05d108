"""The values that a sweep gives its input."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from bnkit import limits
from bnkit.analysis.rounding import fraction_near, log10
from bnkit.analysis.sensitivity.cells import cells_in
from bnkit.analysis.sensitivity.flips import BESIDE
from bnkit.analysis.sensitivity.perturbation import STRUCTURAL, Perturbation, of_cell, of_parameter
from bnkit.compile.build import with_parameters
from bnkit.compile.parameters import checked_settings, range_of
from bnkit.errors import Error, InvalidQuery, nearest
from bnkit.language.names import Names
from bnkit.language.resolve import Resolver
from bnkit.model.network import Network

POINTS = 21
MOST_POINTS = 10_001
_USAGE = "Write NAME=LOW..HIGH, NAME='LOW..HIGH by STEP', or a list such as NAME=1,2,5."


class Range(NamedTuple):
    """`values` rise. `whole` says that the input can only be a whole number."""

    input: Perturbation
    values: list[Fraction]
    logarithmic: bool
    whole: bool


def read_range(network: Network, over: str | Mapping[str, object], log: bool, points: int | None) -> Range:
    """The input that `over` names, and its values: a list, or a range that `log` and `points` fill.

    >>> read_range(bnkit.load("taxi"), "accuracy=0.5..1", log=False, points=3).values
    [Fraction(1, 2), Fraction(3, 4), Fraction(1, 1)]
    """
    name, written = _one_pair(network, over)
    moved = _input_named(network, name)
    whole = must_be_whole(network, moved)
    if points is not None and points < 2:
        raise InvalidQuery(f"a range needs at least 2 points, not {points}")
    limits.require(points or 0, MOST_POINTS, "points in one sweep")
    if isinstance(written, str) and ".." in written:
        values = _spanned(Resolver(written, Names(network.parameters)), log, points, whole)
    elif points is not None:
        raise InvalidQuery("a list of values has its own number of points", fix="Leave out `points`.")
    else:
        values = _listed(network, written)
    if log and min(values) <= 0:
        raise InvalidQuery(
            "a logarithmic range must lie above 0", fix="Start it at a small number, such as 1e-6."
        )
    return Range(moved, sorted(set(values)), log, whole)


def _one_pair(network: Network, over: str | Mapping[str, object]) -> tuple[str, object]:
    if isinstance(over, str):
        if ends := range_of(network, over.strip()):
            return over.strip(), "..".join(f"({fraction_near(end)})" for end in ends)
        name, _, written = (part.strip() for part in over.rpartition("="))
        if name and written:
            return name, written
    elif isinstance(over, Mapping) and len(over) == 1:
        return next(iter(over.items()))
    raise InvalidQuery(f"a sweep needs one parameter and its range, not {over!r}", fix=_USAGE)


def _input_named(network: Network, name: str) -> Perturbation:
    """A parameter, or a cell as `sensitivity` names it."""
    if name not in network.parameters and name.startswith(("P(", "strength of ")):
        cells = cells_in(network)
        named = {cells.name(cell): cell for cell in np.flatnonzero(cells.own).tolist()}
        if name not in named:
            raise InvalidQuery(f"there is no input '{name}'", fix=nearest(name, named, "The cells"))
        return of_cell(network, cells, named[name])
    if not network.parameters:
        fix = "This scenario has none. Name a cell as bnkit sensitivity does, such as 'P(rain = yes)=0..1'."
        raise InvalidQuery(f"there is no parameter '{name}'", fix=fix)
    (name,) = checked_settings(network.scenario, {name: ""})
    return of_parameter(network, name)


def must_be_whole(network: Network, moved: Perturbation) -> bool:
    """Whether an input can only be a whole number, as a count of cycles or of trials can."""
    if moved.kind == "cell" or moved.start.denominator != 1:
        return False
    if moved.remark == STRUCTURAL:
        return True
    return not any(_builds(network, moved.name, moved.start + way * BESIDE) for way in (-1, 1))


def _builds(network: Network, name: str, value: Fraction) -> bool:
    try:
        with_parameters(network, {name: value})
    except Error:
        return False
    return True


def _listed(network: Network, written: object) -> list[Fraction]:
    if isinstance(written, str):
        parts: Iterable[object] = written.strip("[]{}").split(",")
    else:
        parts = written if isinstance(written, Iterable) else ()
    texts = [str(part).strip() for part in parts]
    if len(texts) < 2 or not all(texts):
        raise InvalidQuery(f"'{written}' is not a range", fix=_USAGE)
    limits.require(len(texts), MOST_POINTS, "points in one sweep")
    resolvers = [Resolver(text, Names(network.parameters)) for text in texts]
    return [fraction_near(one.constant(one.root())) for one in resolvers]


def _spanned(resolver: Resolver, log: bool, points: int | None, whole: bool) -> list[Fraction]:
    node = resolver.root()
    if node.kind != "range":
        raise InvalidQuery(f"'{resolver.text}' is not a range", fix=_USAGE)
    low, high, *step = (fraction_near(resolver.constant(part)) for part in node.parts)
    if high <= low or (step and step[0] <= 0):
        raise resolver.fault(node, "a range must rise, by a step above 0")
    if step and (log or points):
        raise resolver.fault(
            node, "'by' sets the points already", "Leave out the step, or `log=True` and `points`."
        )
    if not (step or log or points) and low.denominator == high.denominator == 1:
        fewest = 1 if whole else 5
        if fewest <= high - low <= 2 * POINTS:
            step = [Fraction(1)]
    if step:
        steps = (high - low) // step[0]
        limits.require(steps, MOST_POINTS - 1, "steps in one sweep", "Take larger ones.")
        return [low + step[0] * number for number in range(steps + 1)]
    last = (points or POINTS) - 1
    if log and low > 0:
        inner = [_log_point(low, high, Fraction(number, last)) for number in range(1, last)]
    else:
        inner = [low + (high - low) * number / last for number in range(1, last)]
    return [low, *(Fraction(round(one)) if whole else one for one in inner), high]


def _log_point(low: Fraction, high: Fraction, share: Fraction) -> Fraction:
    """To six figures, so that it can be typed in again."""
    first, last = log10(low), log10(high)
    exponent, rest = divmod(first + (last - first) * float(share), 1)
    return min(max(Fraction(f"{10**rest:.5f}") * Fraction(10) ** int(exponent), low), high)
