"""Random states for many cases at once: from the rows of a table, or from a whole sum by traceback."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from bnkit.engine import execute, numbers
from bnkit.engine.arithmetic import Index
from bnkit.engine.join import Join, Scope
from bnkit.engine.plan import Plan
from bnkit.engine.rational import Array
from bnkit.engine.table import Choices, Table
from bnkit.engine.traceback import assign, keeping_operands

# Each variable's state in every case. One that is the same in all of them has an array of length 1.
Cases = dict[int, Array]
# The cell that each case draws, given its row and a number that is uniform on [0, 1).
Chooser = Callable[[Array, Array], Array]

_BLOCK = 2**18


class Draw(NamedTuple):
    """How to draw some variables once those that they are `given` have been."""

    given: Scope
    drawn: Scope
    choose: Chooser


def rows_in(cases: Cases, scope: Scope, sizes: Sequence[int]) -> Array:
    """The number of each case's cell in a table over the scope."""
    rows = np.zeros(1, np.intp)
    for variable in scope:
        rows = rows * sizes[variable] + cases[variable]
    return rows


def drawn(
    draws: Sequence[Draw], fixed: Cases, sizes: Sequence[int], count: int, random: np.random.Generator
) -> Cases:
    cases = dict(fixed)
    for given, scope, choose in draws:
        cells = choose(np.broadcast_to(rows_in(cases, given, sizes), count), random.random(count))
        if len(scope) > 1:
            assign(cases, scope, cells, sizes)
        else:
            cases[scope[0]] = cells
        for variable in scope:
            cases[variable] = cases[variable].astype(np.uint8 if sizes[variable] <= 256 else np.int32)
    return cases


def chooser(table: Table) -> Chooser:
    if isinstance(table, Choices):
        choices = table.choices.ravel()
        return lambda rows, _: choices[rows]
    return partial(_search, _bounds(table.floats.reshape(-1, table.shape[-1])))


def _bounds(weights: Array) -> Array:
    """Running totals that end at exactly 1, so that rounding can never pick a cell of weight 0."""
    bounds = weights.cumsum(-1)
    bounds /= np.where(bounds[:, -1:] > 0, bounds[:, -1:], 1)
    return bounds


def _search(bounds: Array, rows: Array, uniform: Array) -> Array:
    """The first cell of each case's row whose bound is above its number, by halving all the rows at once."""
    flat, left = bounds.ravel(), bounds.shape[1]
    start = rows * left
    at = start
    while left > 1:
        half = left // 2
        at = at + (flat[half - 1 :].take(at) <= uniform) * half
        left -= half
    cells: Array = at - start
    return cells


def traceback(plan: Plan, tables: Sequence[Table], indices: Sequence[Index]) -> list[Draw] | None:
    """Draws of all the plan's variables in proportion to the tables' product; None if that is 0 everywhere."""
    steps = [step for step in reversed(plan.steps) if step[2].dropped]
    outcome = execute.run(keeping_operands(plan, steps), tables, indices)
    if outcome.log() == -np.inf:
        return None
    draws = []
    for number, (_, _, join) in enumerate(steps):
        outputs = (2 * number + 1, 2 * number + 2)
        operands = [numbers.logs(outcome.numbers(one, join.scope + join.dropped)) for one in outputs]
        for one in outputs:
            outcome.values[one] = None
        if join.cost <= 2 * sum(operand.size for operand in operands) + 2**12:
            choose = partial(_search, _step_bounds(join, operands, np.arange(join.size)))
        else:
            choose = partial(_search_in_blocks, join, operands)
        draws.append(Draw(join.scope, join.dropped, choose))
    return draws


def _step_bounds(join: Join, operands: Sequence[Array], rows: Array) -> Array:
    """Some rows of the product that the step summed up. The operands are logs, over its kept axes first."""
    states: Cases = {}
    assign(states, join.scope, rows, join.sizes)
    logs = np.zeros((len(rows), *(join.sizes[variable] for variable in join.dropped)))
    for operand, held in zip(operands, (join.left, join.right), strict=True):
        logs += operand[tuple(states[one] if one in held else 0 for one in join.scope)] if held else operand
    logs = logs.reshape(len(rows), -1)
    return _bounds(np.exp(logs - np.maximum(logs.max(-1, keepdims=True), -1e300)))


def _search_in_blocks(join: Join, operands: Sequence[Array], rows: Array, uniform: Array) -> Array:
    """The product may be far larger than its operands, so only the rows in use are made, a few at a time."""
    used, positions = np.unique(rows, return_inverse=True)
    order = positions.argsort()
    step = max(1, _BLOCK // int(np.prod([join.sizes[variable] for variable in join.dropped])))
    firsts = range(0, len(used), step)
    cells = np.empty(len(rows), np.intp)
    for first, cases in zip(firsts, np.split(order, positions[order].searchsorted(firsts[1:])), strict=True):
        bounds = _step_bounds(join, operands, used[first : first + step])
        cells[cases] = _search(bounds, positions[cases] - first, uniform[cases])
    return cells
