"""`sweep`: the answer, or each option's expected utility, as one parameter runs over a range."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import partial
from itertools import pairwise
from typing import NamedTuple

from bnkit import limits
from bnkit.analysis.curves import exactly, zero_between
from bnkit.analysis.gauge import Gauge, decision_of, excess, kind_of, lead, ranked, read_threshold
from bnkit.analysis.ranges import Range, read_range
from bnkit.engine import numbers
from bnkit.engine.numbers import Numbers
from bnkit.errors import Error, ImpossibleEvidence, InvalidQuery
from bnkit.inference.query import answer
from bnkit.inference.results import Answer, Choice, Distribution, Value, value_of
from bnkit.language.questions import Evidence
from bnkit.model.display import Displayed
from bnkit.model.literals import number_text
from bnkit.model.network import Network

MOST_SERIES = 50
_MOST_CROSSINGS = 20


class Point(NamedTuple):
    """`values` has an entry for each series. It is empty where the evidence is impossible."""

    at: Value
    values: Mapping[str, Value]
    best: tuple[str, ...] = ()


class Crossing(NamedTuple):
    """Where the answer passes the threshold, or one option takes over from another.

    For a parameter that is a whole number, `at` is the first at which it has happened.
    """

    at: Value
    height: float
    before: str
    after: str


@dataclass(frozen=True, repr=False)
class Sweep(Displayed):
    """`series` names the columns: the question itself, a decision's options, or a distribution's states."""

    query: str
    text: str
    kind: str
    parameter: str
    current: Value
    logarithmic: bool
    series: tuple[str, ...]
    points: tuple[Point, ...]
    threshold: Value | None
    crossings: tuple[Crossing, ...]


def sweep(
    network: Network,
    question: str,
    over: str | Mapping[str, object],
    evidence: Evidence = None,
    *,
    log: bool = False,
    points: int | None = None,
    threshold: object = None,
    exact: bool | None = None,
    engine: str = "bnkit",
) -> Sweep:
    """Answer the question at each value of `over`: `"accuracy=0.5..1 by 0.1"`, or `{"accuracy": [0.6, 0.9]}`.

    A range with no step has `points` values, evenly spaced, or with `log` in even ratios. Crossings are those
    of `threshold`, which for a probability is 0.5 by default, or for `best` those between options.
    """
    gauge = Gauge(question, evidence, exact, engine)
    read = gauge.read(network)
    kind = kind_of(read)
    if kind in ("MAP", "MPE", "independent"):
        raise InvalidQuery(f"{read.text} is not a number to follow", fix="Sweep a P, odds, E, Var or best.")
    if kind == "dist" and threshold is not None:
        raise InvalidQuery("a distribution has no one threshold", fix="Ask for one state, or leave it out.")
    level = (
        read_threshold(network, read, threshold) if kind in ("P", "best") or threshold is not None else None
    )
    span = read_range(network, over, log, points)
    found = list(_points(gauge, span, read.text))
    series = tuple(dict.fromkeys(name for point in found for name in point.values))
    limits.require(len(series), MOST_SERIES, "columns", "Ask for one state, or for a mean with E(…).")
    if kind == "dist":
        nothing = dict.fromkeys(series, exactly(Fraction(0)))
        found = [one._replace(values=nothing | dict(one.values)) if one.values else one for one in found]
    return Sweep(
        question,
        read.text,
        kind,
        span.parameter,
        value_of(span.current),
        span.logarithmic,
        series,
        tuple(found),
        None if level is None or kind == "best" else value_of(level),
        () if level is None else tuple(_crossings(network, gauge, span, found, level)),
    )


def _points(gauge: Gauge, span: Range, text: str) -> Iterator[Point]:
    progress = limits.current().progress
    clashes = []
    for done, at in enumerate(span.values, 1):
        try:
            moved = span.knob(at)
            result = answer(moved, gauge.read(moved), exact=gauge.exact, engine=gauge.engine)
        except ImpossibleEvidence as clash:
            clashes.append(clash)
            yield Point(exactly(at), {})
            continue
        except Error as error:
            error.message, error.others = f"with {span.parameter} = {number_text(at)}: {error.message}", ()
            raise
        if isinstance(result, Distribution):
            limits.require(len(result), MOST_SERIES, "columns", "Ask for one state, or for a mean with E(…).")
            yield Point(exactly(at), {", ".join(row.states): row.number for row in result.rows})
        elif isinstance(result, Choice):
            yield Point(exactly(at), result.values, result.best)
        elif isinstance(result, Answer):
            yield Point(exactly(at), {text: result.number})
        if progress and len(span.values) > 200:
            progress(done / len(span.values))
    if len(clashes) == len(span.values):
        raise clashes[0]


def _sides(point: Point, level: Value) -> tuple[str, ...]:
    """The best options; or the side of the threshold, and both sides if it is on it."""
    if point.best:
        return point.best
    (value,) = point.values.values()
    a, b = (value.value, level.value) if None in (value.exact, level.exact) else (value.exact, level.exact)
    assert a is not None and b is not None
    tie = a == b or (isinstance(a, float) and math.isclose(a, b, rel_tol=numbers.TIE))
    return ("below", "above") if tie else ("below",) if a < b else ("above",)


def _crossings(
    network: Network, gauge: Gauge, span: Range, points: Sequence[Point], level: Numbers
) -> Iterator[Crossing]:
    """Each time the side that has held so far is lost, refined between the two points around it."""
    knob, read = span.knob, gauge.read(network)
    options = network.variables[decision_of(read)].states if kind_of(read) == "best" else None
    sided = [
        (at, _sides(one, value_of(level))) for at, one in zip(span.values, points, strict=True) if one.values
    ]
    holding, left = set(sided[0][1]), _MOST_CROSSINGS
    for (near, sides), (far, next_sides) in pairwise(sided):
        if not holding.isdisjoint(next_sides):
            holding.intersection_update(next_sides)
            continue
        before, holding = next(one for one in sides if one in holding), set(next_sides)
        while left and before not in next_sides:
            left -= 1
            margin = partial(lead, option=options.index(before)) if options else partial(excess, b=level)
            curve = gauge.curve(knob, margin)
            start = curve(near, False)
            tied = start is not None and not numbers.sign(start).any()
            at = exactly(near) if tied else zero_between(curve, near, far, whole=span.whole)
            if at is None:
                break
            near, after, height = at.exact or Fraction(at.value), next_sides[0], value_of(level).value
            if options:
                # A third option may be the best for a while between two points, so look just past this one.
                near = near + tied if span.whole else near + (far - near) / 10**6
                values = gauge.curve(knob, numbers.flat)(near, False)
                if values is None:
                    break
                best = next(one for one in ranked(values) if options[one] != before)
                after, height = options[best], value_of(numbers.pick(values, best)).value
            yield Crossing(at, height, before, after)
            before = after
