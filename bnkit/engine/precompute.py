"""Precomputation: doing once, for a plan that will run many times, the steps that need not wait for the evidence.

A slot's *keys* are the observed variables that went into it. With its keys left as axes, a slot can be filled
early, for all their states at once, and each run then only picks its own states out. That pays while the keys
have few combinations. It serves both a question that is asked again and a batch of cases.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial
from operator import itemgetter

import numpy as np

from bnkit.engine import execute
from bnkit.engine.contraction import MULTIPLICATIONS_PER_CELL, Scope, aligned
from bnkit.engine.execute import Observed, Problem
from bnkit.engine.factor import Factor, Index, Rearranged
from bnkit.engine.plan import subplan
from bnkit.numeric.array import Array

# For a question that is asked again: the largest slot with keys, and all the cells that are kept for it.
_LARGEST_KEYED = 2**13
_MOST_KEPT = 2**19


def early_keys(
    problem: Problem, cells: Sequence[int], room: int, most_combinations: float = math.inf
) -> list[Scope | None]:
    """For each slot, its keys if it is to be filled early, and otherwise None.

    `cells` is each slot's size for one state of its keys, and `room` the most that it may take for all of them.
    """
    plan, size = problem.plan, problem.plan.cardinalities.cells
    inputs = zip((*problem.axes, ()), plan.scopes, strict=False)
    keys: list[Scope | None] = [tuple([one for one in axes if one not in scope]) for axes, scope in inputs]
    for slot, (left, right, step) in enumerate(plan.steps, plan.inputs + 1):
        first, second = keys[left], keys[right]
        if first is None or second is None:
            keys.append(None)
            continue
        both = tuple(dict.fromkeys(first + second))
        bulk = cells[slot] * max(size(step.eliminated) // MULTIPLICATIONS_PER_CELL, 1)
        small = not both or (size(both) <= most_combinations and size(both) * bulk <= room)
        keys.append(both if small else None)
    return keys


def filled_early(
    problem: Problem, slots: Sequence[int], exact: bool = False
) -> dict[int, tuple[Factor, Scope]]:
    """Each of these slots as a factor, with its axes. Those include its keys."""
    plan = problem.plan
    filled = {slot: (problem.factors[slot], problem.axes[slot]) for slot in slots if slot < plan.inputs}
    results = [slot for slot in slots if slot > plan.inputs]
    if results:
        made = [slot for slot in plan.needed_for(results) if slot > plan.inputs]
        early = subplan(plan, plan.cardinalities, dict(enumerate(problem.axes)), made, results)
        outputs = execute.run(early, problem.factors, exact=exact)
        for output, slot in enumerate(results):
            axes = early.scopes[early.outputs[output]]
            filled[slot] = outputs.factor(output, axes), axes
    return filled


def precomputed(problem: Problem) -> Problem:
    """The same problem in fewer steps, for many runs in floats with other states of the same variables.

    >>> from bnkit.inference.problem import problem_of
    >>> problem = problem_of(bnkit.load("taxi"), [0, 1], [1], keep=[0])
    >>> len(problem.plan.steps), len(precomputed(problem).plan.steps)
    (1, 0)
    """
    plan, size = problem.plan, problem.plan.cardinalities.size
    cells = list(map(size, plan.scopes))
    keys = early_keys(problem, cells, _LARGEST_KEYED)
    needed = plan.needed_for(plan.outputs, {slot for slot, own in enumerate(keys) if own is not None})
    ready = {slot: own for slot in needed if (own := keys[slot]) is not None}
    if sum(size(own) * cells[slot] for slot, own in ready.items() if slot > plan.inputs) > _MOST_KEPT:
        return problem
    factors, axes, scopes = [], [], {}
    for slot, (whole, held) in filled_early(problem, list(ready)).items():
        free = scopes[slot] = tuple([one for one in held if one not in ready[slot]])
        # With the keys first, a run's cells lie side by side, and picking them takes one look-up.
        axes.append(ready[slot] + free if ready[slot] else free)
        factors.append(whole if held == axes[-1] else Rearranged(whole, partial(_in_order, held, axes[-1])))
    late = subplan(
        plan, plan.cardinalities, scopes, [slot for slot in needed if slot not in ready], plan.outputs
    )
    pickers = [itemgetter(*own) if own else _everything for own in ready.values()]
    return Problem(problem.members, factors, axes, late, pickers)


def _in_order(scope: Scope, wanted: Scope, cells: Array) -> Array:
    return np.ascontiguousarray(aligned(cells, scope, wanted))


def _everything(_: Observed) -> Index:
    return ...
