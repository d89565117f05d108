"""Every cell's derivative from one pass up and one down, and its flip point in closed form.

A probability, odds or a mean is a ratio of weights that are linear in each table. So when one cell moves, and
the rest of its row in proportion, the answer is (a + bt) / (c + dt), and reaches a threshold at most once.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from bnkit.analysis.cells import Cells
from bnkit.analysis.tally import Tally, gradient_problem, tally_of
from bnkit.engine import numbers, wide
from bnkit.engine.arithmetic import DOUBLES, SCALED
from bnkit.engine.execute import Outcome
from bnkit.engine.join import aligned
from bnkit.engine.numbers import Numbers
from bnkit.engine.rational import Array, Rational
from bnkit.engine.wide import Wide
from bnkit.inference.possibility import is_possible
from bnkit.inference.problem import Observed, Problem, runs_exactly
from bnkit.inference.situation import Situation, clash
from bnkit.model.expression import Expression

# Fractions are sought unasked only for this many cells.
_FEW_CELLS = 3000
# Three numbers with binary exponents within this range have a product that a double holds.
_MODEST = 320

# The part of `numbers` that is used here, for plain doubles. They are ten times as quick, where they are safe.
_DOUBLES = SimpleNamespace(
    ZERO=0.0,
    ONE=1.0,
    add=np.add,
    subtract=np.subtract,
    multiply=np.multiply,
    divide=np.divide,
    where=np.where,
    sign=np.sign,
    pick=np.take,
    totals_by=lambda cells, groups, count: np.bincount(groups, cells, count),
    tied=lambda a, b: np.abs(a - b) <= numbers.TIE * np.abs(a),
)


class Weight(NamedTuple):
    """A weight as a share of the evidence's, and its gradient by every cell."""

    value: Numbers
    gradient: Numbers


class Ratio(NamedTuple):
    """`top / bottom`. For a probability, `rest` is `bottom - top` to full precision; otherwise it is `bottom`.

    `shared` marks the cells that stand in more than one of the tables, in which the weights are not linear.
    """

    top: Weight
    bottom: Weight
    rest: Weight
    shared: Array


def ratio_of(cells: Cells, situation: Situation, kind: str, target: Expression) -> Ratio:
    """For `P`, `odds` or `E` of the target."""
    network, evidence = situation.network, cells.lasting_evidence(situation)

    def planned() -> tuple[Tally, Problem, list[int]]:
        # Kept apart from the findings, so that its network remembers the joins that it has met.
        tally = network.memo.get(("tally", target), lambda: tally_of(situation, target))
        wanted = [one in cells.places and own is network.tables[one] for one, own in enumerate(cells.tables)]
        return tally, *gradient_problem(tally, evidence, wanted)

    tally, problem, slots = network.memo.get(("slopes", target, *evidence), planned)
    sources, places, shared = network.memo.get(
        ("places", target, *evidence.items()), lambda: _wiring(cells, tally, problem, slots, evidence)
    )
    wish = False if situation.exact is None and cells.count > _FEW_CELLS else situation.exact
    outcome = problem.run(evidence, runs_exactly(tally.network, problem, wish))
    parts = outcome.numbers()
    whole = numbers.total(parts) if tally.scale is None else numbers.pick(parts, 0)
    if not numbers.sign(whole).any() or not is_possible(network, situation.evidence, set(problem.members)):
        raise clash(situation.base, situation.findings)
    parts = numbers.divide(parts, whole)
    ops, (flat,) = _quickest([numbers.divide(_flattened(outcome), whole)])
    weights = []
    for part, own in enumerate(sources):
        gradient = ops.totals_by(ops.pick(flat, own), places, cells.count + 1)
        weights.append(Weight(numbers.pick(parts, part), numbers.pick(_as_numbers(gradient), slice(-1))))
    if tally.scale is None:
        yes, no = weights
        return Ratio(yes, Weight(*map(numbers.add, yes, no)) if kind == "P" else no, no, shared)
    return Ratio(_times(less(weights[1], weights[2]), tally.scale), weights[0], weights[0], shared)


def _wiring(
    cells: Cells, tally: Tally, problem: Problem, slots: Sequence[int], evidence: Observed
) -> tuple[Array, Array, Array]:
    """Pairs each place in the flattened outputs, for each state of the tally, with the cell that it counts for."""
    plan, indices = problem.plan, problem.indices(evidence)
    sizes = plan.space.sizes
    start = parts = sizes[tally.variable]
    sources, places = [np.zeros((parts, 0), np.intp)], [np.zeros(0, np.intp)]
    for slot, output in zip(slots, plan.outputs[1:], strict=True):
        held, index = plan.scopes[output], indices[slot]
        own = cells.places[problem.members[slot]]
        own = own if index is ... else own[(slice(None), *index)]
        found = np.arange(start, start := start + plan.space.cells(held)).reshape(
            [sizes[one] for one in held]
        )
        spread = np.empty((parts, *own.shape), np.intp)
        spread[...] = aligned(found, held, (tally.variable, *plan.scopes[slot]))[:, None]
        sources.append(spread.reshape(parts, -1))
        places.append(own.ravel())
    members = {problem.members[slot] for slot in slots}
    shared = [len(members.intersection(sheet.variables)) > 1 for sheet in cells.sheets]
    return np.concatenate(sources, 1), np.concatenate(places), np.repeat(shared, np.diff(cells.offsets))


def _flattened(outcome: Outcome) -> Numbers:
    """All the outputs in one row. Converted one by one, they would take longer than the run did."""
    if outcome.arithmetic is DOUBLES:
        return wide.of(np.concatenate(outcome.values, axis=None))
    if outcome.arithmetic is SCALED:
        arrays, _, exponents = zip(*outcome.values, strict=True)
        return wide.of(np.concatenate(arrays, axis=None), np.repeat(exponents, [one.size for one in arrays]))
    return numbers.concatenate(list(map(outcome.numbers, range(len(outcome.values)))))


def _quickest(values: Sequence[Numbers]) -> tuple[Any, Sequence[Any]]:
    """The operations to use on these numbers, and the numbers in the form that those take."""
    if all(isinstance(one, Rational) for one in values):
        return numbers, values
    inexact = list(map(numbers.inexact, values))
    if any(((np.abs(one.exponent) > _MODEST) & (one.mantissa != 0)).any() for one in inexact):
        return numbers, inexact
    return _DOUBLES, list(map(numbers.floats, inexact))


def _as_numbers(values: Any) -> Numbers:
    return values if isinstance(values, Rational | Wide) else wide.of(values)


def _gap(ops: Any, a: Any, b: Any) -> Any:
    """`a - b`, with rounding noise taken for the 0 that it is."""
    return ops.where(ops.tied(a, b), ops.ZERO, ops.subtract(a, b))


def _size(ops: Any, a: Any) -> Any:
    return ops.where(ops.sign(a) < 0, ops.subtract(ops.ZERO, a), a)


def less(a: Weight, b: Weight) -> Weight:
    return Weight(_gap(numbers, a.value, b.value), _gap(numbers, a.gradient, b.gradient))


def _times(weight: Weight, factor: Numbers) -> Weight:
    return Weight(numbers.multiply(weight.value, factor), numbers.multiply(weight.gradient, factor))


def values_for(cells: Cells, like: Numbers) -> Numbers:
    return (isinstance(like, Rational) and cells.exact) or cells.inexact


def _sum_of_others(ops: Any, cells: Cells, terms: Any) -> Any:
    """For each cell, the sum over the rest of its row. Taking the largest from the total would lose the digits."""
    sizes = np.abs(terms) if ops is _DOUBLES else numbers.logs(terms)
    count, rows = len(cells.starts), cells.rows
    peaks = np.full(count, -np.inf)
    np.maximum.at(peaks, rows, sizes)
    largest = sizes == peaks[rows]
    largest &= (np.bincount(rows, largest, count) == 1)[rows]
    lesser = ops.pick(ops.totals_by(ops.where(largest, ops.ZERO, terms), rows, count), rows)
    return ops.where(largest, lesser, ops.subtract(ops.pick(ops.totals_by(terms, rows, count), rows), terms))


def _mean_of_others(ops: Any, cells: Cells, values: Any, gradient: Any) -> Any:
    """For each cell, the gradient over the rest of its row, weighted as that would share the cell's mass."""
    top, bottom = (_sum_of_others(ops, cells, terms) for terms in (ops.multiply(values, gradient), values))
    if (alone := ops.sign(bottom) == 0).any():
        others = (cells.widths - 1)[cells.rows]
        top = ops.where(alone, _sum_of_others(ops, cells, gradient), top)
        bottom = ops.where(alone, others if ops is _DOUBLES else Rational(others), bottom)
    return ops.divide(top, bottom)


def derivatives(cells: Cells, ratio: Ratio) -> Numbers:
    top, bottom, rest, _ = ratio
    ops, (values, u, du, v, dv) = _quickest([values_for(cells, top.gradient), *top, *rest])
    rising, falling = ops.multiply(du, v), ops.multiply(dv, u)
    gradient, size = _gap(ops, rising, falling), ops.add(_size(ops, rising), _size(ops, falling))
    slopes = ops.subtract(gradient, _mean_of_others(ops, cells, values, gradient))
    # What is left when large terms cancel is rounding, and would bring a false flip point with it.
    size = ops.add(size, _mean_of_others(ops, cells, values, size))
    slopes = _as_numbers(ops.where(ops.tied(size, ops.add(size, slopes)), ops.ZERO, slopes))
    return numbers.divide(slopes, numbers.multiply(bottom.value, bottom.value))


def mixed(slopes: Sequence[Numbers], shares: Sequence[Numbers]) -> Numbers:
    """The derivatives of a weighted sum of answers."""
    return reduce(lambda a, b: _gap(numbers, a, numbers.negate(b)), map(numbers.multiply, slopes, shares))


def flips(cells: Cells, ratio: Ratio, threshold: Numbers) -> tuple[Numbers, Array]:
    """The value of each cell at which the ratio equals the threshold, and for which cells there is one."""
    margin, gradient = less(ratio.top, _times(ratio.bottom, threshold))
    values = values_for(cells, gradient)
    in_row = numbers.totals_by(numbers.multiply(values, gradient), cells.rows, len(cells.starts))
    lacking = numbers.pick(_gap(numbers, in_row, margin), cells.rows)
    at_0 = _gap(numbers, _mean_of_others(numbers, cells, values, gradient), lacking)
    at_1 = _gap(numbers, gradient, lacking)
    # An answer that does not move can still seem to cross, where the evidence becomes impossible.
    found = (numbers.sign(at_0) != numbers.sign(at_1)) & (numbers.sign(derivatives(cells, ratio)) != 0)
    return numbers.divide(at_0, numbers.where(found, numbers.subtract(at_0, at_1), numbers.ONE)), found
