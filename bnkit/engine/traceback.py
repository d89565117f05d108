"""Walking a plan backwards. Each step's eliminated variables can then be settled, since the rest are known."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from bnkit.engine.join import Scope
from bnkit.engine.plan import Plan, Step


def keeping_operands(plan: Plan, steps: Sequence[Step]) -> Plan:
    """Outputs: the plan's own, then the left and the right operand of each of these steps."""
    return plan._replace(outputs=(*plan.outputs, *(slot for step in steps for slot in step[:2])))


def assign(states: dict[int, Any], scope: Scope, cell: Any, sizes: Sequence[int]) -> None:
    """Note each variable's state in the numbered cell of a table over them, or in an array of such cells."""
    for variable in reversed(scope):
        cell, states[variable] = divmod(cell, sizes[variable])
