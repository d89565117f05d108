"""The pass back down, written as more steps of the same plan.

The result is linear in each slot. So a slot's gradient is its step's gradient joined with the step's other
operand, which needs no division, and a slot times its gradient is the joint weight of its variables.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence

from bnkit.engine.join import Scope
from bnkit.engine.plan import Plan

# Tables up to this size all take about the same time to join.
_NEGLIGIBLE = 128


class _Extension:
    """A plan with one output, while steps are added to it."""

    def __init__(self, plan: Plan, shared: Scope) -> None:
        self.plan, self.shared = plan, shared
        self.scopes, self.steps, self.cost = list(plan.scopes), list(plan.steps), plan.cost

    def join(self, left: int, right: int, keep: Collection[int]) -> int:
        a, b = self.scopes[left], self.scopes[right]
        dropped = [one for one in dict.fromkeys(a + b) if one not in keep and one not in self.shared]
        if left == self.plan.inputs and not dropped:
            return right
        join = self.plan.space.join(a, b, tuple(dropped))
        self.steps.append((left, right, join))
        self.scopes.append(join.scope)
        self.cost += join.cost
        return len(self.scopes) - 1

    def gradients(self, wanted: Iterable[int]) -> Iterable[tuple[int, int]]:
        """Add the steps for the gradients of these slots; yield each slot with that of its gradient."""
        plan, unit = self.plan, self.plan.inputs
        asked = set(wanted)
        needed = set(asked)
        for result, (left, right, _) in enumerate(plan.steps, unit + 1):
            if left in needed or right in needed:
                needed.add(result)
        waiting = [(plan.outputs[0], unit)]
        while waiting:
            slot, gradient = waiting.pop()
            if slot in asked:
                yield slot, gradient
            if slot > unit:
                left, right, _ = plan.steps[slot - unit - 1]
                for one, other in ((left, right), (right, left)):
                    if one in needed:
                        same = other == unit
                        waiting.append(
                            (one, gradient if same else self.join(gradient, other, plan.scopes[one]))
                        )

    def finished(self, outputs: Iterable[int]) -> Plan:
        return self.plan._replace(
            scopes=self.scopes, steps=self.steps, outputs=(*self.plan.outputs, *outputs), cost=self.cost
        )


def with_gradients(plan: Plan, inputs: Sequence[int], shared: Scope = ()) -> Plan:
    """Outputs: the plan's result, then its gradient by each of these inputs.

    A gradient lacks the axes along which it is constant. Variables in `shared`, such as an axis of cases,
    are never summed over.
    """
    extension = _Extension(plan, shared)
    gradients = dict(extension.gradients(inputs))
    return extension.finished(gradients[slot] for slot in inputs)


def with_marginals(plan: Plan, variables: Sequence[int], shared: Scope = ()) -> Plan:
    """Outputs: the plan's result, then the joint weight of each of these variables with the evidence."""
    cheapest = cheapest_slots(plan)
    return with_readings(plan, [(cheapest[variable], (variable,)) for variable in variables], shared)


def cheapest_slots(plan: Plan) -> dict[int, int]:
    """For each variable, the smallest slot that holds it. A later slot needs fewer steps back."""
    slots: dict[int, int] = {}
    sizes: dict[int, int] = {}
    for slot, scope in enumerate(plan.scopes):
        size = max(plan.space.size(scope), _NEGLIGIBLE)
        for variable in scope:
            if size <= sizes.get(variable, size):
                slots[variable], sizes[variable] = slot, size
    return slots


def with_readings(plan: Plan, readings: Sequence[tuple[int, Collection[int]]], shared: Scope = ()) -> Plan:
    """Outputs: the plan's result, then for each slot the joint weight of some of its variables."""
    readers: dict[int, list[int]] = {}
    for output, (slot, _) in enumerate(readings):
        readers.setdefault(slot, []).append(output)
    extension = _Extension(plan, shared)
    made = {
        output: extension.join(gradient, slot, readings[output][1])
        for slot, gradient in extension.gradients(readers)
        for output in readers[slot]
    }
    return extension.finished(made[output] for output in range(len(readings)))
