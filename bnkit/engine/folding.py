"""Doing once, for a plan that will be run again and again, the steps that need not wait for the evidence.

Those are the steps that no evidence touches, and those whose result stays small with the observed variables
kept as axes. Picking the observed states out of such a result is far quicker than redoing its steps.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bnkit.engine import execute, table
from bnkit.engine.arithmetic import DOUBLES
from bnkit.engine.execute import Outcome
from bnkit.engine.join import Join, Scope, aligned
from bnkit.engine.parts import operands, part
from bnkit.engine.plan import Plan
from bnkit.engine.table import Table

_LARGEST_OPEN = 2**13
_MOST_KEPT = 2**19


class Folded(NamedTuple):
    """Input `i` of the plan is `tables[i]`, whose axes are `axes[i]`, with the observed ones fixed."""

    tables: Sequence[Table]
    axes: Sequence[Scope]
    plan: Plan


def fold(tables: Sequence[Table], axes: Sequence[Scope], plan: Plan) -> Folded:
    """The same problem in fewer steps, for runs in floats. Its last step is always left to the run."""
    space, unit = plan.space, plan.inputs
    # For each slot that can be filled early, the observed variables that it would need as axes.
    keys = {slot: set(own).difference(plan.scopes[slot]) for slot, own in enumerate([*axes, ()])}
    late = []
    for slot, (left, right, join) in enumerate(plan.steps, unit + 1):
        both = (
            keys[left] | keys[right] if left in keys and right in keys and slot not in plan.outputs else None
        )
        if both is not None and (both or join.scope) and _stays_small(join, space.cells(both)):
            keys[slot] = both
        else:
            late.append(slot)
    used = sorted({one for slot in late for one in operands(plan, slot) if one in keys} - {unit})
    border = [slot for slot in used if slot > unit]
    if not border or sum(space.cells([*keys[slot], *plan.scopes[slot]]) for slot in border) > _MOST_KEPT:
        return Folded(tables, axes, plan)

    early = part(plan, space, dict(enumerate(axes)), [slot for slot in keys if slot > unit], border)
    outcome = execute.run(early, tables)
    own = {slot: (*keys[slot], *plan.scopes[slot]) if keys[slot] else plan.scopes[slot] for slot in border}
    made = {slot: _as_table(outcome, output, own[slot]) for output, slot in enumerate(border)}
    return Folded(
        [made[slot] if slot > unit else tables[slot] for slot in used],
        [own[slot] if slot > unit else axes[slot] for slot in used],
        part(plan, space, {slot: plan.scopes[slot] for slot in used}, late, plan.outputs),
    )


def _as_table(outcome: Outcome, output: int, axes: Scope) -> Table:
    if outcome.arithmetic is not DOUBLES:
        return table.of_numbers(outcome.numbers(output, axes))
    held = outcome.plan.scopes[outcome.plan.outputs[output]]
    return table.of_floats(np.ascontiguousarray(aligned(outcome.values[output], held, axes)))


def _stays_small(join: Join, combinations: int) -> bool:
    return combinations == 1 or combinations * max(join.size, join.cost // 8) <= _LARGEST_OPEN
