"""A sum too big for memory: fix a few variables, run the same steps for each of their values, and add up."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from itertools import chain, islice, product
from typing import Any, NamedTuple

from bnkit import limits
from bnkit.engine import execute, numbers, parts
from bnkit.engine.arithmetic import Index
from bnkit.engine.execute import Needs
from bnkit.engine.numbers import Numbers
from bnkit.engine.plan import Plan, orders_for, schedule
from bnkit.engine.table import Table
from bnkit.errors import TooLarge

# Each step of each round costs this many multiplications' worth of time, however small its tables.
_STEP_OVERHEAD = 5_000
_ORDERS_TRIED = 24
# An order that costs too much even in one piece is a sign that the rest will too.
_MOST_DEARER = 3
_GOOD_ENOUGH = 10**9


class _Rounds(NamedTuple):
    """`part` is run once for each combination of the `fixed` variables. `needs` is for all the rounds."""

    fixed: tuple[int, ...]
    part: Plan
    needs: Needs


def run_in_rounds(
    plan: Plan, tables: Sequence[Table], indices: Sequence[Index], scope: Sequence[int], *, exact: bool
) -> Numbers:
    """The plan's one output over `scope`, within the limit of memory. Indices hold only integers and slices."""
    try:
        return execute.run(plan, tables, indices, exact=exact).numbers(0, scope)
    except TooLarge:
        found = _cheapest_rounds(plan, tables if exact else None, scope)
        if found is None:
            raise
    fixed, part, _ = found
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


def _cheapest_rounds(plan: Plan, exact_tables: Sequence[Table] | None, keep: Sequence[int]) -> _Rounds | None:
    """The order that is best in one piece is seldom the best to cut up, so several are tried."""
    whole, most_work = execute.needs(plan, exact_tables), limits.current().work
    if whole.work > most_work:
        return None
    allowed, inputs = limits.memory_allowed(whole.memory), plan.scopes[: plan.inputs]

    def rounds(base: Plan, fixed: tuple[int, ...]) -> _Rounds:
        part = _without(base, fixed)
        work, memory = execute.needs(part, exact_tables)
        return _Rounds(
            fixed, part, Needs((work + _STEP_OVERHEAD * len(part.steps)) * plan.space.cells(fixed), memory)
        )

    best, dearer = None, 0
    orders = islice(orders_for(plan.space, inputs, keep), _ORDERS_TRIED)
    others = (schedule(plan.space, inputs, order, keep, ()) for order in orders)
    for base in filter(None, chain([plan], others)):
        dearer += base.cost > most_work
        if dearer > _MOST_DEARER:
            break
        found = rounds(base, ())
        while found.needs.memory > allowed and found.needs.work < most_work:
            variable = _most_burdensome(found.part, keep)
            if variable is None:
                break
            found = rounds(base, (*found.fixed, variable))
        if found.needs.memory <= allowed and found.needs.work < most_work:
            best, most_work = found, found.needs.work
            if most_work < _GOOD_ENOUGH:
                break
    return best


def _most_burdensome(plan: Plan, keep: Sequence[int]) -> int | None:
    """The variable that stands in the most of the largest tables."""
    burden: Counter[int] = Counter()
    for scope in plan.scopes:
        weight = plan.space.cells(scope) ** 2
        burden.update({one: weight for one in scope if one not in keep and plan.space.sizes[one] > 1})
    return burden.most_common(1)[0][0] if burden else None


def _without(plan: Plan, fixed: Sequence[int]) -> Plan:
    scopes = [tuple([one for one in scope if one not in fixed]) for scope in plan.scopes[: plan.inputs]]
    made = range(plan.inputs + 1, len(plan.scopes))
    return parts.part(plan, plan.space, dict(enumerate(scopes)), made, plan.outputs, fixed)


def _narrowed(index: Index, scope: Sequence[int], chosen: dict[int, int]) -> Index:
    """The index with the chosen states in place of those of its open axes that hold a fixed variable."""
    open_axes: list[Any] = [chosen.get(variable, slice(None)) for variable in reversed(scope)]
    if index is ...:
        return tuple(reversed(open_axes))
    return tuple(open_axes.pop() if isinstance(part, slice) else part for part in index)
