"""Doing once, for a plan that will be run again and again, the steps that need not wait for the evidence.

Those are the steps that no evidence touches, and those whose result stays small with the observed variables
kept as axes. Picking the observed states out of such a result is far quicker than redoing its steps.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from bnkit.engine import execute, table
from bnkit.engine.join import Scope
from bnkit.engine.plan import Plan, Step
from bnkit.engine.table import Table

_LARGEST_OPEN = 2**13
_MOST_KEPT = 2**20


class Folded(NamedTuple):
    """Input `i` of the plan is `tables[i]`, whose axes are `axes[i]`, with the observed ones fixed."""

    tables: Sequence[Table]
    axes: Sequence[Scope]
    plan: Plan


def fold(tables: Sequence[Table], axes: Sequence[Scope], plan: Plan) -> Folded:
    """The same problem in fewer steps, for runs in floats. Its last step is always left to the run."""
    space, unit = plan.space, plan.inputs
    # The early plan has the same inputs, with nothing fixed. `early` maps our slots to its slots.
    early = {slot: slot for slot in range(unit + 1)}
    scopes, steps, late = [*axes, ()], [], []
    for slot, (left, right, join) in enumerate(plan.steps, unit + 1):
        if left in early and right in early and slot not in plan.outputs:
            opened = space.join(scopes[early[left]], scopes[early[right]], join.dropped)
            if (
                opened.scope
                and opened.cost <= max(join.cost, 8 * _LARGEST_OPEN)
                and opened.size <= max(join.size, _LARGEST_OPEN)
            ):
                steps.append((early[left], early[right], opened))
                early[slot] = len(scopes)
                scopes.append(opened.scope)
                continue
        late.append(slot)
    used = sorted({one for slot in late for one in plan.steps[slot - unit - 1][:2] if one in early} - {unit})
    border = [slot for slot in used if slot > unit]
    if not border or sum(space.cells(scopes[early[slot]]) for slot in border) > _MOST_KEPT:
        return Folded(tables, axes, plan)

    outputs, cost = tuple(early[slot] for slot in border), sum(join.cost for _, _, join in steps)
    outcome = execute.run(Plan(space, unit, scopes, steps, outputs, cost), tables)
    inputs = {slot: (tables[slot], axes[slot]) for slot in used if slot < unit}
    for output, slot in enumerate(border):
        observed = tuple(one for one in scopes[early[slot]] if one not in plan.scopes[slot])
        own = observed + plan.scopes[slot] if observed else plan.scopes[slot]
        inputs[slot] = table.of_numbers(outcome.numbers(output, own)), own
    kept = inputs.values()
    return Folded([one for one, _ in kept], [own for _, own in kept], _remainder(plan, list(inputs), late))


def _remainder(plan: Plan, inputs: Sequence[int], results: Sequence[int]) -> Plan:
    """The steps that make `results` from `inputs`, as a plan of their own."""
    slots = [*inputs, plan.inputs, *results]
    number = {slot: position for position, slot in enumerate(slots)}
    chosen = [plan.steps[slot - plan.inputs - 1] for slot in results]
    steps: list[Step] = [(number[left], number[right], join) for left, right, join in chosen]
    scopes, cost = [plan.scopes[slot] for slot in slots], sum(join.cost for _, _, join in steps)
    return Plan(plan.space, len(inputs), scopes, steps, tuple(number[slot] for slot in plan.outputs), cost)
