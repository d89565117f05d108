"""The assignments of a maximising plan, best first.

Walking the steps backwards, each step's best choice is known given the choices before it. Any other choice
costs a known amount, so the next best assignment is the cheapest single departure from one already found.
"""

from __future__ import annotations

from collections.abc import Sequence
from heapq import heappop, heappush
from itertools import count
from typing import NamedTuple

import numpy as np

from bnkit.engine import execute
from bnkit.engine.arithmetic import LOGS, Index
from bnkit.engine.join import aligned
from bnkit.engine.numbers import TIE
from bnkit.engine.plan import Plan, Step
from bnkit.engine.rational import Array
from bnkit.engine.table import Table
from bnkit.engine.traceback import assign, keeping_operands

_OPEN = slice(None)


class Ranked(NamedTuple):
    """Assignments with the logs of their weights. `more` says that further ones tie with the last."""

    assignments: list[tuple[float, dict[int, int]]]
    more: bool


def tie_width(log_weight: float) -> float:
    """How close two logs must be to tie. Large logs carry a larger rounding error."""
    return TIE + abs(log_weight) * 2e-15


def ranked(plan: Plan, tables: Sequence[Table], indices: Sequence[Index], top: int, most: int) -> Ranked:
    """The `top` best possible assignments of the maximised variables, then those that tie, up to `most`."""
    choices = [step for step in reversed(plan.steps) if step[2].maximise and step[2].dropped]
    keeping = keeping_operands(plan, choices)
    execute.require_room(keeping)
    best, *kept = execute.run_in(LOGS, keeping, tables, indices).values
    slots = dict(zip(keeping.outputs[1:], kept, strict=True))

    found: list[tuple[float, dict[int, int]]] = []
    ticket, bearable = count(), np.inf
    # Each entry: the loss against the best, the assignment that it departs from, where, and to which option.
    departures: list[tuple[float, int, dict[int, int], int, int]] = [(0.0, next(ticket), {}, -1, 0)]
    while best > -np.inf and departures and departures[0][0] <= bearable:
        if len(found) == most:
            return Ranked(found, more=True)
        loss, _, earlier, position, option = heappop(departures)
        if len(found) + 1 == top:
            bearable = loss + tie_width(best)
        assignment = dict(earlier)
        if position >= 0:
            _choose(choices[position], option, assignment)
        for later in range(position + 1, len(choices)):
            weights = _options(choices[later], slots, assignment)
            first, *others = (-weights).argsort(kind="stable")[: most + 1].tolist()
            _choose(choices[later], first, assignment)
            for other in others:
                worse = loss + (weights.item(first) - weights.item(other))
                if worse > bearable or worse == np.inf:
                    break
                heappush(departures, (worse, next(ticket), assignment, later, other))
        found.append((float(best) - loss, assignment))
    return Ranked(found, more=False)


def _options(step: Step, slots: dict[int, Array], assignment: dict[int, int]) -> Array:
    """The log weight of each combination of the step's dropped variables, given its other variables."""
    left, right, join = step
    dropped = join.dropped
    parts = []
    for slot, scope in ((left, join.left), (right, join.right)):
        part = slots[slot][tuple([_OPEN if one in dropped else assignment[one] for one in scope])]
        if len(dropped) > 1:
            part = aligned(np.asarray(part), tuple([one for one in scope if one in dropped]), dropped)
        parts.append(part)
    weights: Array = (parts[0] + parts[1]).ravel()
    return weights


def _choose(step: Step, option: int, assignment: dict[int, int]) -> None:
    assign(assignment, step[2].dropped, option, step[2].sizes)
