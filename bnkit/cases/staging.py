"""When each step of a plan for many cases is done. The cases are one more axis, which is never eliminated.

A table meets the cases through its keys: those of its axes whose state each case gives. The first steps of a
plan involve few keys, so they are done early, once, with the keys left as axes. The others are done late, a
chunk of cases at a time, on the rows that each case's keys pick out.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from bnkit import limits
from bnkit.cases.findings import Cases, distinct
from bnkit.engine.join import Scope
from bnkit.engine.parts import operands
from bnkit.engine.plan import Plan
from bnkit.engine.rational import Array

# A chunk's largest table should stay in the processor's cache, and all its tables in memory.
_CHUNK_CELLS = 2**17
_HELD_CELLS = 2**23
_EARLY_CELLS = 2**20
# What a step costs however small it is, and what a run of their own must save some steps, in multiplications.
_STEP_OVERHEAD = 15_000
_WORTH_A_RUN = 10_000_000


class Stages(NamedTuple):
    """The last variable of `plan` is the axis of cases, and `axes` are those of its input tables.

    For each slot, `keys` has the keys that it depends on, or None if it is made late; `cells` has its size for one
    case, and `costs` the predicted cost of its step over all the cases.
    """

    plan: Plan
    axes: Sequence[Scope]
    keys: Sequence[Scope | None]
    cells: Sequence[int]
    costs: Sequence[int]


def _spare_cells() -> int:
    return min(_HELD_CELLS, (limits.current().memory or 2**40) // 32)


def staged(plan: Plan, axes: Sequence[Scope], count: int) -> Stages:
    """The plan's scopes have the axis of cases in place of the keys in `axes`."""
    space, case = plan.space, len(plan.space.sizes) - 1
    cells = [space.cells(scope) // (space.sizes[case] if case in scope else 1) for scope in plan.scopes]
    keys: list[Scope | None] = [
        tuple([one for one in own if one not in scope])
        for own, scope in zip((*axes, ()), plan.scopes, strict=False)
    ]
    costs, outputs, room = [0] * len(keys), set(plan.outputs), min(_EARLY_CELLS, _spare_cells() // 4)
    for slot, (left, right, join) in enumerate(plan.steps, plan.inputs + 1):
        first, second = keys[left], keys[right]
        both = None if first is None or second is None else tuple(dict.fromkeys(first + second))
        times = count if both is None else space.cells(both)
        if slot in outputs or (both and (2 * times > count or times * cells[slot] > room)):
            both, times = None, count
        keys.append(both)
        work = cells[slot] * space.cells(join.dropped)
        if both is None:
            varying = [cells[one] for one in (left, right) if keys[one] != ()]
            # A table that all the cases share makes the step one matrix product, which is far quicker.
            work = work // (2 if len(varying) == 2 else 8) + cells[slot] + sum(varying)
        costs.append(work * times + _STEP_OVERHEAD)
    return Stages(plan, axes, keys, cells, costs)


def needed_for(plan: Plan, slots: Iterable[int], ready: Collection[int] = ()) -> list[int]:
    """These slots and all that go into them, in order, without looking behind those that are ready."""
    found = set(slots)
    waiting = list(found)
    for slot in waiting:
        fresh = [] if slot in ready else [one for one in operands(plan, slot) if one not in found]
        found.update(fresh)
        waiting += fresh
    return sorted(found - {plan.inputs})


def repeated(stages: Stages, states: Mapping[int, Array], count: int) -> dict[int, tuple[Cases, Array]]:
    """Dear late slots on whose keys many cases agree, with the different cases and each case's place among them.

    Such a slot is better made by a run of its own over the different cases, if its result fits in memory.
    """
    plan, spare, found = stages.plan, _spare_cells(), {}
    if len(plan.outputs) > 1 or sum(stages.costs) < _WORTH_A_RUN:
        return {}
    # With one output the plan is a tree, so this is the cost of all the late steps under each slot.
    under = [0] * len(plan.scopes)
    for slot, keys in enumerate(stages.keys):
        if keys is None:
            under[slot] = stages.costs[slot] + sum(under[one] for one in operands(plan, slot))
    waiting = list(operands(plan, plan.outputs[0]))
    for slot in waiting:
        if under[slot] >= _WORTH_A_RUN:
            inputs = [one for one in needed_for(plan, [slot]) if one < plan.inputs]
            own = {key: states[key] for one in inputs for key in stages.keys[one] or ()}
            cases, places = distinct(Cases(own, count))
            held = cases.size * stages.cells[slot]
            if held <= spare and under[slot] * (1 - cases.size / count) > under[slot] / 3 + 4 * held:
                found[slot], spare = (cases, places), spare - held
            else:
                waiting += operands(plan, slot)
    return found


def chunk_size(stages: Stages, border: Sequence[int], late: Sequence[int], count: int) -> int:
    """Chunks are of one size, such that the last needs little padding."""
    picked = [stages.cells[slot] for slot in border if stages.keys[slot] != ()]
    largest = max([1, *picked, *(stages.cells[slot] for slot in late)])
    held = sum(picked) + sum(stages.cells[slot] for slot in stages.plan.outputs) + 3 * largest
    most = max(1, min(_CHUNK_CELLS // largest, _spare_cells() // held))
    return math.ceil(count / math.ceil(count / most))
