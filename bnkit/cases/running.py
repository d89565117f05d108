"""Running a staged plan over many cases, in the engine's one loop."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from bnkit import limits
from bnkit.cases.findings import Cases
from bnkit.cases.staging import Stages, chunk_size, needed_for, repeated, staged
from bnkit.engine import execute, numbers, table
from bnkit.engine.arithmetic import DOUBLES, SCALED
from bnkit.engine.execute import Outcome
from bnkit.engine.join import Scope, Space, aligned
from bnkit.engine.parts import part
from bnkit.engine.plan import Plan
from bnkit.engine.rational import Array
from bnkit.engine.table import SAFE, Table


def outcomes(
    stages: Stages, tables: Sequence[Table], cases: Cases, exact: bool = False
) -> Iterator[tuple[Array, Outcome]]:
    """Each chunk's cases, and the plan's outputs for them. The last chunk may be padded with repeats.

    `cases` has a column for each key.
    """
    plan, keys, count = stages.plan, stages.keys, cases.size
    apart = {} if exact else repeated(stages, cases.columns, count)
    ready = {slot for slot, own in enumerate(keys) if own is not None or slot in apart}
    needed = needed_for(plan, plan.outputs, ready)
    border, late = [slot for slot in needed if slot in ready], [slot for slot in needed if slot not in ready]
    chunk = chunk_size(stages, border, late, count)
    space = Space([*plan.space.sizes[:-1], chunk])
    inputs = {slot: _made_apart(stages, tables, slot, *found) for slot, found in apart.items()}
    for slot, whole, axes in _made_early(
        stages, space, tables, [one for one in border if one not in apart], exact
    ):
        inputs[slot] = _keyed(space, whole, axes, keys[slot] or (), cases.columns)
    chunked = part(plan, space, {slot: one.scope for slot, one in inputs.items()}, late, plan.outputs)
    for start in range(0, count, chunk):
        rows = np.minimum(np.arange(start, start + chunk), count - 1)
        yield rows[: count - start], _quiet_run(chunked, [one.picked(rows) for one in inputs.values()], exact)


def doubles(outcome: Outcome, output: int, scope: Scope) -> Array | None:
    """As `Outcome.numbers`, but far quicker; None unless plain doubles are sure to hold this output."""
    cells, held = outcome.values[output], outcome.plan.scopes[outcome.plan.outputs[output]]
    if outcome.arithmetic is SCALED and math.ldexp(cells[1], cells[2]) >= SAFE:
        cells = cells[0] * 2.0 ** cells[2] if cells[2] else cells[0]
    elif outcome.arithmetic is not DOUBLES:
        return None
    return aligned(np.asarray(cells), held, scope)


class _Derived(Table):
    """The cells of another table, moved or picked in the same way for every kind of number."""

    def __init__(self, whole: Table, move: Callable[[Array], Array]) -> None:
        self.whole, self.move = whole, move
        self.least, self.lossy, self.exact = whole.least, whole.lossy, whole.exact

    @cached_property
    def floats(self) -> Array:  # type: ignore[override]
        return self.move(self.whole.floats)

    @cached_property
    def logs(self) -> Array:
        return self.move(self.whole.logs)

    @cached_property
    def fractions(self) -> tuple[Array, int]:
        return self.move(self.whole.fractions[0]), self.whole.fractions[1]


class _Input(NamedTuple):
    """A table as the late steps see it. If it varies with the case, `rows` has each one's place along `axis`."""

    table: Table
    scope: Scope
    axis: int = 0
    rows: Array | None = None

    def picked(self, cases: Array) -> Table:
        if self.rows is None:
            return self.table
        return _Derived(self.table, partial(np.ndarray.take, indices=self.rows[cases], axis=self.axis))


def _keyed(space: Space, whole: Table, axes: Scope, keys: Scope, states: Mapping[int, Array]) -> _Input:
    if not keys:
        return _Input(whole, axes)
    case, free = len(space.sizes) - 1, tuple([one for one in axes if one not in keys])
    # Whichever is longer lies side by side in memory: the cases, or one case's cells.
    leading = space.cells(free) > space.sizes[case]
    order, scope = (keys + free, (case, *free)) if leading else (free + keys, (*free, case))
    shape = [-1 if one == case else space.sizes[one] for one in scope]
    keyed = _Derived(whole, lambda cells: np.ascontiguousarray(aligned(cells, axes, order)).reshape(shape))
    rows = np.ravel_multi_index([states[key] for key in keys], [space.sizes[key] for key in keys])
    return _Input(keyed, scope, scope.index(case), np.asarray(rows))


def _made_early(
    stages: Stages, space: Space, tables: Sequence[Table], wanted: Sequence[int], exact: bool
) -> Iterator[tuple[int, Table, Scope]]:
    """Each of these slots as a table, with its axes."""
    plan = stages.plan
    yield from ((slot, tables[slot], stages.axes[slot]) for slot in wanted if slot < plan.inputs)
    results = [slot for slot in wanted if slot > plan.inputs]
    made = [slot for slot in needed_for(plan, results) if slot > plan.inputs]
    piece = part(plan, space, dict(enumerate(stages.axes)), made, results)
    outcome = _quiet_run(piece, tables, exact)
    for output, slot in enumerate(results):
        scope = piece.scopes[piece.outputs[output]]
        yield slot, _as_table([outcome], output, scope, [space.sizes[one] for one in scope]), scope


def _made_apart(stages: Stages, tables: Sequence[Table], slot: int, cases: Cases, places: Array) -> _Input:
    """A late slot, from a run of its own over the different cases."""
    plan, case = stages.plan, len(stages.plan.space.sizes) - 1
    needed = needed_for(plan, [slot])
    inputs, made = [one for one in needed if one < plan.inputs], [one for one in needed if one > plan.inputs]
    piece = part(plan, plan.space, {one: plan.scopes[one] for one in inputs}, made, [slot])
    own = staged(piece, [stages.axes[one] for one in inputs], cases.size)
    chunks = [outcome for _, outcome in outcomes(own, [tables[one] for one in inputs], cases)]
    free = [one for one in plan.scopes[slot] if one != case]
    whole = _as_table(chunks, 0, (case, *free), [-1, *(plan.space.sizes[one] for one in free)])
    return _Input(_Derived(whole, np.ascontiguousarray), (case, *free), 0, places)


def _as_table(chunks: Sequence[Outcome], output: int, scope: Scope, shape: Sequence[int]) -> Table:
    """The chunks' outputs, one after the other along the first axis."""
    plain = [cells for outcome in chunks if (cells := doubles(outcome, output, scope)) is not None]
    if len(plain) == len(chunks):
        return table.of_floats(np.concatenate(plain) if len(plain) > 1 else plain[0])
    made = table.of_numbers(numbers.concatenate([outcome.numbers(output, scope) for outcome in chunks]))
    return _Derived(made, lambda cells: cells.reshape(shape))


def _quiet_run(plan: Plan, tables: Sequence[Table], exact: bool) -> Outcome:
    """Progress is counted in cases, not within one chunk."""
    with limits.limited(progress=lambda _: None):
        return execute.run(plan, tables, exact=exact)
