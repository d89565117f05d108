"""A plan made from some of the steps of another."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence

from bnkit.engine.join import Scope, Space
from bnkit.engine.plan import Plan, Step


def operands(plan: Plan, slot: int) -> tuple[int, ...]:
    return plan.steps[slot - plan.inputs - 1][:2] if slot > plan.inputs else ()


def part(
    plan: Plan,
    space: Space,
    inputs: Mapping[int, Scope],
    made: Sequence[int],
    outputs: Iterable[int],
    fixed: Collection[int] = (),
) -> Plan:
    """The steps that fill the `made` slots, joined afresh for inputs with these scopes.

    The inputs may have gained axes, which are never eliminated, and may have lost the `fixed` ones.
    """
    number = {slot: position for position, slot in enumerate([*inputs, plan.inputs, *made])}
    scopes: list[Scope] = [*inputs.values(), ()]
    steps: list[Step] = []
    for slot in made:
        left, right, join = plan.steps[slot - plan.inputs - 1]
        dropped = tuple([one for one in join.dropped if one not in fixed]) if fixed else join.dropped
        join = space.join(scopes[number[left]], scopes[number[right]], dropped)
        steps.append((number[left], number[right], join))
        scopes.append(join.scope)
    cost = sum(join.cost for _, _, join in steps)
    return Plan(space, len(inputs), scopes, steps, tuple(number[slot] for slot in outputs), cost)
