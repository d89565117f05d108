"""A sum too big for memory: fix a few variables, run the same steps for each of their values, and add up."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from itertools import product
from typing import Any

from bnkit import limits
from bnkit.engine import execute, numbers
from bnkit.engine.arithmetic import Index
from bnkit.engine.numbers import Numbers
from bnkit.engine.plan import Plan
from bnkit.engine.table import Table

# Each step of each round costs this many multiplications' worth of time, however small its tables.
_STEP_OVERHEAD = 5_000


def run_in_rounds(
    plan: Plan, tables: Sequence[Table], indices: Sequence[Index], scope: Sequence[int], *, exact: bool
) -> Numbers:
    """The plan's one output over `scope`, within the limit of memory. Indices hold only integers and slices."""
    exact_tables = tables if exact else None
    whole = execute.needs(plan, exact_tables)
    allowed = limits.memory_allowed(whole.memory)
    fixed: list[int] = []
    part, needs = plan, whole
    while needs.memory > allowed and needs.work <= limits.current().work:
        variable = _most_burdensome(part, scope)
        if variable is None:
            break
        fixed.append(variable)
        part = _without(part, variable)
        needs = execute.needs(part, exact_tables)
        needs = needs._replace(work=(needs.work + _STEP_OVERHEAD * len(plan.steps)) * plan.space.cells(fixed))
    if needs.memory > allowed or needs.work > limits.current().work:
        raise execute.too_large(whole, exact)

    total: Numbers = numbers.ZERO
    progress, rounds = limits.current().progress, plan.space.cells(fixed)
    for done, states in enumerate(product(*(range(plan.space.sizes[variable]) for variable in fixed)), 1):
        chosen = dict(zip(fixed, states, strict=True))
        narrowed = [_narrowed(index, held, chosen) for index, held in zip(indices, plan.scopes, strict=False)]
        with limits.limited(progress=lambda _: None):
            total = numbers.add(total, execute.run(part, tables, narrowed, exact=exact).numbers(0, scope))
        if progress:
            progress(done / rounds)
    return total


def _most_burdensome(plan: Plan, keep: Sequence[int]) -> int | None:
    """The variable that stands in the most of the largest tables."""
    burden: Counter[int] = Counter()
    for scope in plan.scopes:
        weight = plan.space.cells(scope) ** 2
        burden.update({one: weight for one in scope if one not in keep and plan.space.sizes[one] > 1})
    return burden.most_common(1)[0][0] if burden else None


def _without(plan: Plan, variable: int) -> Plan:
    def others(scope: Sequence[int]) -> tuple[int, ...]:
        return tuple(one for one in scope if one != variable)

    scopes, steps = [others(scope) for scope in plan.scopes[: plan.inputs + 1]], []
    for left, right, join in plan.steps:
        narrow = plan.space.join(scopes[left], scopes[right], others(join.dropped))
        steps.append((left, right, narrow))
        scopes.append(narrow.scope)
    return plan._replace(scopes=scopes, steps=steps, cost=sum(join.cost for _, _, join in steps))


def _narrowed(index: Index, scope: Sequence[int], chosen: dict[int, int]) -> Index:
    """The index with the chosen states in place of those of its open axes that hold a fixed variable."""
    open_axes: list[Any] = [chosen.get(variable, slice(None)) for variable in reversed(scope)]
    if index is ...:
        return tuple(reversed(open_axes))
    return tuple(open_axes.pop() if isinstance(part, slice) else part for part in index)
