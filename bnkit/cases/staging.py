"""One plan for many cases: they are one more axis, which is never eliminated.

A table meets the cases through its keys: those of its axes whose state each case gives. The first steps of a
plan involve few keys, so they run once with the keys left as axes. The later steps run a chunk of cases at a
time, on the rows that each case's keys pick out.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bnkit import limits
from bnkit.engine import execute, table
from bnkit.engine.arithmetic import DOUBLES, SCALED
from bnkit.engine.execute import Outcome
from bnkit.engine.join import Scope, Space, aligned
from bnkit.engine.plan import Plan, Step
from bnkit.engine.rational import Array
from bnkit.engine.table import Table

# A chunk's largest table should stay in the processor's cache, and all its tables in memory.
_CHUNK_CELLS = 2**17
_HELD_CELLS = 2**23
_EARLY_CELLS = 2**21
# What a step costs however small it is, in the multiplications that would take as long.
STEP_OVERHEAD = 15_000


class Stages(NamedTuple):
    """How `plan` will run. Its last variable is the axis of cases, and `axes` are those of its input tables.

    `keys` has for each slot the keys that it depends on if it is made early, and None if it is made late.
    `costs` has each step's predicted cost over all the cases.
    """

    plan: Plan
    axes: Sequence[Scope]
    keys: Sequence[Scope | None]
    costs: Sequence[float]
    chunk: int


def staged(plan: Plan, axes: Sequence[Scope], count: int) -> Stages:
    """The plan's scopes have the axis of cases in place of the keys in `axes`."""
    space, case = plan.space, len(plan.space.sizes) - 1
    cells = [space.cells(scope) // (space.sizes[case] if case in scope else 1) for scope in plan.scopes]
    keys: list[Scope | None] = [
        tuple([one for one in own if one not in scope]) for own, scope in zip(axes, plan.scopes, strict=False)
    ]
    keys.append(())
    costs, outputs, largest, held = [], set(plan.outputs), 1, 1
    room = min(_EARLY_CELLS, (limits.current().memory or 2**40) // 64)
    for slot, (left, right, join) in enumerate(plan.steps, plan.inputs + 1):
        first, second = keys[left], keys[right]
        both = None if first is None or second is None else tuple(dict.fromkeys(first + second))
        times = count if both is None else space.cells(both)
        if slot in outputs or (both and (2 * times > count or times * cells[slot] > room)):
            both, times = None, count
        keys.append(both)
        work = cells[slot] * space.cells(join.dropped)
        if both is None:
            varying = [one for one in (left, right) if keys[one] != ()]
            moved = [cells[slot], *(cells[one] for one in varying)]
            largest = max(largest, *moved)
            held += sum(cells[one] for one in varying if keys[one]) + cells[slot] * (slot in outputs)
            # A table that all the cases share makes the step a matrix product, which is far quicker.
            work = work // (2 if len(varying) == 2 else 8) + sum(moved)
        costs.append(work * times + STEP_OVERHEAD)
    most = max(1, min(_CHUNK_CELLS // largest, min(_HELD_CELLS, 4 * room) // held))
    return Stages(plan, axes, keys, costs, -(-count // -(-count // most)))


class _Keyed(Table):
    """A table whose keys have become one last axis."""

    def __init__(self, whole: Table, axes: Scope, keys: Scope) -> None:
        self.whole, self.axes, self.keys = whole, axes, keys
        self.free = tuple([one for one in axes if one not in keys])
        self.least, self.lossy, self.exact = whole.least, whole.lossy, whole.exact

    def _moved(self, cells: Array) -> Array:
        moved = aligned(cells, self.axes, self.free + self.keys)
        return np.ascontiguousarray(moved).reshape(*moved.shape[: len(self.free)], -1)

    @cached_property
    def floats(self) -> Array:  # type: ignore[override]
        return self._moved(self.whole.floats)

    @cached_property
    def logs(self) -> Array:
        return self._moved(self.whole.logs)

    @cached_property
    def fractions(self) -> tuple[Array, int]:
        return self._moved(self.whole.fractions[0]), self.whole.fractions[1]


class _Picked(_Keyed):
    """The rows of a keyed table that some cases pick. Unlike indexing, `take` lays the cases side by side."""

    def __init__(self, whole: _Keyed, rows: Array) -> None:
        self.whole, self.rows = whole, rows
        self.least, self.lossy, self.exact = whole.least, whole.lossy, whole.exact

    def _moved(self, cells: Array) -> Array:
        return cells.take(self.rows, axis=-1, mode="clip")


def key_rows(space: Space, keys: Scope, states: Mapping[int, Array]) -> Array:
    """For each case, the position of its keys' states among all their combinations."""
    rows = states[keys[0]].astype(np.intp)
    for key in keys[1:]:
        rows *= space.sizes[key]
        rows += states[key]
    return rows


def outcomes(
    stages: Stages, tables: Sequence[Table], states: Mapping[int, Array], count: int, exact: bool = False
) -> Iterator[tuple[Array, Outcome]]:
    """Each chunk's cases, and the plan's outputs for them. The last chunk may be padded with repeats."""
    plan, keys = stages.plan, stages.keys
    case = len(plan.space.sizes) - 1
    space = Space([*plan.space.sizes[:case], stages.chunk])
    late = [slot for slot, own in enumerate(keys) if own is None]
    used = {operand for slot in late for operand in plan.steps[slot - plan.inputs - 1][:2]}
    border = sorted((used | set(plan.outputs)) - {*late, plan.inputs})
    ready = dict(enumerate(zip(tables, stages.axes, strict=True)))
    ready |= _early(stages, space, tables, [slot for slot in border if slot > plan.inputs], exact)
    inputs: list[tuple[Table, Array | None]] = []
    scopes = {}
    for slot in border:
        whole, scopes[slot] = ready[slot]
        if own := keys[slot]:
            keyed = _Keyed(whole, scopes[slot], own)
            scopes[slot] = (*keyed.free, case)
        inputs.append((keyed, key_rows(space, own, states)) if own else (whole, None))
    chunked = _part(plan, space, scopes, late, plan.outputs)
    for start in range(0, count, stages.chunk):
        rows = np.arange(start, start + stages.chunk).clip(max=count - 1)
        picked = [one if picks is None else _Picked(one, picks[rows]) for one, picks in inputs]  # type: ignore[arg-type]
        yield rows[: count - start], _quiet_run(chunked, picked, exact)


def _early(
    stages: Stages, space: Space, tables: Sequence[Table], wanted: Sequence[int], exact: bool
) -> dict[int, tuple[Table, Scope]]:
    plan = stages.plan
    made = [slot for slot, own in enumerate(stages.keys) if slot > plan.inputs and own is not None]
    part = _part(plan, space, dict(enumerate(stages.axes)), made, wanted)
    outcome = _quiet_run(part, tables, exact)
    return {
        slot: (_as_table(outcome, output), part.scopes[part.outputs[output]])
        for output, slot in enumerate(wanted)
    }


def _as_table(outcome: Outcome, output: int) -> Table:
    scope = outcome.plan.scopes[outcome.plan.outputs[output]]
    if (plain := doubles(outcome, output, scope)) is not None:
        return table.of_floats(plain)
    made = table.of_numbers(outcome.numbers(output))
    return made if scope else Table(made.floats.reshape(()), made.source, exact=made.exact, lossy=made.lossy)


def doubles(outcome: Outcome, output: int, scope: Scope) -> Array | None:
    """As `Outcome.numbers`, but far quicker; None unless the run held this output as plain doubles."""
    value, held = outcome.values[output], outcome.plan.scopes[outcome.plan.outputs[output]]
    if outcome.arithmetic is DOUBLES or (outcome.arithmetic is SCALED and not value[2]):
        return aligned(np.asarray(value if outcome.arithmetic is DOUBLES else value[0]), held, scope)
    return None


def _quiet_run(plan: Plan, tables: Sequence[Table], exact: bool) -> Outcome:
    """Progress is counted in cases, not within one chunk."""
    with limits.limited(progress=lambda _: None):
        return execute.run(plan, tables, exact=exact)


def _part(
    plan: Plan, space: Space, inputs: Mapping[int, Scope], made: Sequence[int], outputs: Sequence[int]
) -> Plan:
    """The steps that make some slots, planned afresh for inputs with these scopes."""
    number = {slot: position for position, slot in enumerate([*inputs, plan.inputs, *made])}
    scopes: list[Scope] = [*inputs.values(), ()]
    steps: list[Step] = []
    for slot in made:
        left, right, join = plan.steps[slot - plan.inputs - 1]
        join = space.join(scopes[number[left]], scopes[number[right]], join.dropped)
        steps.append((number[left], number[right], join))
        scopes.append(join.scope)
    cost = sum(join.cost for _, _, join in steps)
    return Plan(space, len(inputs), scopes, steps, tuple(number[slot] for slot in outputs), cost)
