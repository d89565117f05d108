"""Doing once the steps of a plan that no evidence touches."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from bnkit.engine import execute, numbers, table
from bnkit.engine.plan import Plan, Step
from bnkit.engine.table import Table

_MOST_CELLS = 2**19


class Folded(NamedTuple):
    """The inputs of `plan` are the original inputs listed in `kept`, and then `made`."""

    plan: Plan
    kept: Sequence[int]
    made: Sequence[Table]


def fold(plan: Plan, tables: Sequence[Table], varying: Sequence[bool]) -> Folded | None:
    """For runs in floats. None if nothing can be done beforehand, or it would take too much memory to keep."""
    unit = plan.inputs
    varies = [*varying, False]
    for left, right, join in plan.steps:
        varies.append(varies[left] or varies[right] or not join.scope or len(varies) in plan.outputs)
    slots = range(unit + 1, len(varies))
    early, late = [slot for slot in slots if not varies[slot]], [slot for slot in slots if varies[slot]]
    used = sorted({operand for slot in late for operand in plan.steps[slot - unit - 1][:2]})
    border = [slot for slot in used if slot > unit and not varies[slot]]
    if not early or sum(plan.space.cells(plan.scopes[slot]) for slot in border) > _MOST_CELLS:
        return None
    fixed = [slot for slot in range(unit) if not varies[slot]]
    outcome = execute.run(_part(plan, fixed, early, border), [tables[slot] for slot in fixed])
    made = [table.of_numbers(numbers.inexact(outcome.numbers(output))) for output in range(len(border))]
    kept = [slot for slot in used if slot < unit]
    return Folded(_part(plan, [*kept, *border], late, plan.outputs), kept, made)


def _part(plan: Plan, inputs: Sequence[int], results: Sequence[int], outputs: Sequence[int]) -> Plan:
    """The steps that make `results` from `inputs`, as a plan of their own."""
    slots = [*inputs, plan.inputs, *results]
    number = {slot: position for position, slot in enumerate(slots)}
    chosen = [plan.steps[slot - plan.inputs - 1] for slot in results]
    steps: list[Step] = [(number[left], number[right], join) for left, right, join in chosen]
    scopes, cost = [plan.scopes[slot] for slot in slots], sum(join.cost for _, _, join in steps)
    return Plan(plan.space, len(inputs), scopes, steps, tuple(number[slot] for slot in outputs), cost)
