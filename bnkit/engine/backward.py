"""The backward pass: gradients and beliefs, written as more steps of the same plan.

A plan's result is linear in each slot. So a slot's gradient is its step's gradient contracted with the step's
other operand, which needs no division and is safe with zeros. A slot times its gradient is its *belief*: the
joint weight of its variables and the evidence. This is reverse-mode differentiation, and it is also the second
pass of the Shafer-Shenoy junction tree algorithm. See Darwiche, "A differential approach to inference in Bayesian
networks" (2003).

A variable that the plan keeps, such as an axis of cases, is kept in every gradient and belief too.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

from bnkit.engine.contraction import Scope
from bnkit.engine.plan import Plan, Step

# Factors up to this size all take about the same time to contract.
_NEGLIGIBLE = 128


def with_gradients(plan: Plan, inputs: Sequence[int]) -> Plan:
    """Outputs: the plan's result, then its gradient by each of these inputs.

    A gradient lacks the axes along which it is constant.
    """
    extension = _Extension(plan)
    gradients = extension.gradients(inputs)
    return extension.finished([gradients[slot] for slot in inputs], partial(with_gradients, inputs=inputs))


def with_marginals(plan: Plan, variables: Sequence[int], joint: Sequence[tuple[int, Scope]] = ()) -> Plan:
    """Outputs: the plan's result, then the joint weight of each of these variables with the evidence.

    After those comes one for each pair in `joint`: an input, and some of its variables that are wanted together.

    >>> from bnkit.engine.contraction import Cardinalities
    >>> from bnkit.engine.search import eliminate
    >>> plan = with_marginals(eliminate(Cardinalities([2, 2]), [(0,), (0, 1)]), [0, 1])
    >>> [plan.scopes[slot] for slot in plan.outputs]
    [(), (0,), (1,)]
    """
    cheapest = _cheapest_slots(plan, variables) if variables else {}
    # For a variable that a cutset has fixed, the weight is the plan's own result.
    wanted = [*[(cheapest.get(variable, plan.outputs[0]), (variable,)) for variable in variables], *joint]
    extension = _Extension(plan)
    gradients = extension.gradients([slot for slot, _ in wanted])
    beliefs = [extension.contract(gradients[slot], slot, scope) for slot, scope in wanted]
    return extension.finished(beliefs, partial(with_marginals, variables=variables, joint=joint))


def _cheapest_slots(plan: Plan, variables: Iterable[int]) -> dict[int, int]:
    """For each variable, the smallest slot that holds it. A later slot needs fewer steps back."""
    slots: dict[int, int] = {}
    least = dict.fromkeys(variables, math.inf)
    sizes = [
        *map(plan.cardinalities.size, plan.scopes[: plan.inputs]),
        1,
        *[step.size for _, _, step in plan.steps],
    ]
    for slot, (scope, size) in enumerate(zip(plan.scopes, sizes, strict=True)):
        for variable in scope:
            if variable in least and (size <= least[variable] or size <= _NEGLIGIBLE):
                slots[variable], least[variable] = slot, size
    return slots


def keeping_operands(plan: Plan, steps: Sequence[Step]) -> Plan:
    """Outputs: the plan's own, then the left and the right operand of each of these steps.

    They serve a traceback, which settles each step's eliminated variables once the rest are known.
    """
    operands = [slot for left, right, _ in steps for slot in (left, right)]
    return plan._replace(outputs=(*plan.outputs, *operands))


def assign(states: dict[int, Any], scope: Scope, cell: Any, sizes: Sequence[int]) -> None:
    """Note each variable's state in the numbered cell of a factor over them, or in an array of such cells."""
    for variable in reversed(scope):
        cell, states[variable] = divmod(cell, sizes[variable])


class _Extension:
    """A plan with one output, while steps are added to it."""

    def __init__(self, plan: Plan) -> None:
        (self.result,) = plan.outputs
        self.plan = plan
        self.scopes, self.steps, self.cost = list(plan.scopes), list(plan.steps), plan.cost

    def contract(self, left: int, right: int, keep: Scope) -> int:
        """Add a step that leaves only these variables, and return its slot."""
        scopes = self.scopes
        eliminated: Scope = ()
        first, second = scopes[left], scopes[right]
        keep += scopes[self.result]
        for variable in first + second:
            if variable not in keep and variable not in eliminated:
                eliminated += (variable,)
        if not eliminated and left == self.plan.inputs:
            return right
        step = self.plan.cardinalities.contraction(first, second, eliminated)
        self.steps.append((left, right, step))
        scopes.append(step.scope)
        self.cost += step.cost
        return len(scopes) - 1

    def gradients(self, wanted: Iterable[int]) -> dict[int, int]:
        """Add the steps for the gradients of these slots, and return the slot of each one's gradient."""
        steps, unit, scopes, needed = self.plan.steps, self.plan.inputs, self.scopes, set(wanted)
        for result, (left, right, _) in enumerate(steps, unit + 1):
            if left in needed or right in needed:
                needed.add(result)
        found, waiting = {self.result: unit}, [self.result]
        while waiting:
            slot = waiting.pop()
            if slot > unit:
                left, right, _ = steps[slot - unit - 1]
                if left in needed:
                    found[left] = (
                        found[slot] if right == unit else self.contract(found[slot], right, scopes[left])
                    )
                    waiting.append(left)
                if right in needed:
                    found[right] = self.contract(found[slot], left, scopes[right])
                    waiting.append(right)
        return found

    def finished(self, outputs: Iterable[int], again: Callable[[Plan], Plan]) -> Plan:
        """The plan with its new steps, and these outputs after its own."""
        plan, outputs = self.plan, (self.result, *outputs)
        return Plan(plan.cardinalities, plan.inputs, self.scopes, self.steps, outputs, self.cost, again)
