"""Running a plan: the one elimination loop, and the choice of arithmetic for it."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np

from bnkit import limits
from bnkit.engine import numbers, table
from bnkit.engine.arithmetic import DOUBLES, FRACTIONS, LOGS, SCALED, Arithmetic, Index, Underflow
from bnkit.engine.functions import is_large_function, sparing
from bnkit.engine.join import aligned
from bnkit.engine.numbers import Numbers
from bnkit.engine.plan import Plan
from bnkit.engine.rational import Array, Rational
from bnkit.engine.table import SAFE, Table
from bnkit.errors import TooLarge

UNIT = table.ones(())
# By cost: a light plan need not free its tables, a long one shows progress, and under this none can fill memory.
_LIGHT = 50_000
_SURELY_FITS = 2_000_000
_LONG = 10**8
_SURE = 1e-250
# A multiplication of small Python integers takes about as long as this many in doubles.
_EXACT_SLOWDOWN = 100


class Outcome(NamedTuple):
    """The plan's outputs, as its arithmetic holds them."""

    plan: Plan
    arithmetic: Arithmetic
    values: list[Any]

    def numbers(self, output: int = 0, scope: Sequence[int] | None = None) -> Numbers:
        """One output, with its axes in the order of `scope`; those that it lacks have length 1."""
        result = self.arithmetic.numbers(self.values[output])
        held = self.plan.scopes[self.plan.outputs[output]]
        if scope is None or not held:
            return result
        return result.moved(lambda part: aligned(part, held, tuple(scope)))

    def log(self, output: int = 0) -> float:
        """The natural logarithm of an output that has no axes."""
        if self.arithmetic is DOUBLES:
            return math.log(self.values[output]) if self.values[output] else -math.inf
        return float(numbers.logs(self.numbers(output)).item())

    def proportions(self) -> list[Array]:
        """Each output in doubles, up to a factor of its own."""
        if self.arithmetic is DOUBLES:
            return self.values
        if self.arithmetic is SCALED:
            return [value[0] for value in self.values]
        if self.arithmetic is LOGS:
            return [np.exp(logs - max(logs.max(), -1e300)) for logs in self.values]
        return [numbers.floats(Rational(*_over_largest(top))) for top, _ in self.values]


def _over_largest(top: Array) -> tuple[Array, Array]:
    return np.atleast_1d(top), np.array([top.max() or 1], object)


def run(
    plan: Plan, tables: Sequence[Table], indices: Iterable[Index] | None = None, *, exact: bool = False
) -> Outcome:
    """Run the plan on `tables[i][indices[i]]`: in fractions, or else in the cheapest floats that lose nothing."""
    picks = [...] * len(tables) if indices is None else list(indices)
    require_room(plan, tables if exact else None)
    if exact:
        return run_in(FRACTIONS, plan, tables, picks)
    least = 1.0
    for one in tables:
        least *= one.least
    try:
        return run_in(DOUBLES if least > SAFE else SCALED, plan, tables, picks)
    except Underflow:
        pass
    # What underflows is lost, but no number is much above 1, so it cannot matter to a result that is not tiny.
    with np.errstate(under="ignore"):
        outcome = run_in(DOUBLES, plan, tables, picks)
    return (
        outcome if all(cells.min() > _SURE for cells in outcome.values) else run_in(LOGS, plan, tables, picks)
    )


def run_in(arithmetic: Arithmetic, plan: Plan, tables: Sequence[Table], indices: Iterable[Index]) -> Outcome:
    load, join_values = arithmetic.load, arithmetic.join
    if (
        plan.cost > _LIGHT
        and min(plan.outputs, default=0) > plan.inputs
        and any(map(is_large_function, tables))
    ):
        load, join_values, *_ = sparing(arithmetic)
    slots = [*map(load, tables, indices), load(UNIT, ...)]
    releases: Iterable[Sequence[int]] = repeat(())
    if plan.cost > _LIGHT or arithmetic is FRACTIONS:
        releases = plan.releases() if plan.cost < _LONG else _releases_with_progress(plan)
    for (left, right, join), released in zip(plan.steps, releases, strict=False):
        slots.append(join_values(join, slots[left], slots[right]))
        for slot in released:
            slots[slot] = None
    return Outcome(plan, arithmetic, [slots[slot] for slot in plan.outputs])


def _releases_with_progress(plan: Plan) -> Iterator[Sequence[int]]:
    progress = limits.current().progress
    done = 0
    for (_, _, join), released in zip(plan.steps, plan.releases(), strict=True):
        done += join.cost
        if progress:
            progress(done / plan.cost)
        yield released


class Needs(NamedTuple):
    """Multiplications of doubles (or what takes as long), and bytes."""

    work: int
    memory: int


def needs(plan: Plan, exact_tables: Sequence[Table] | None = None) -> Needs:
    if exact_tables is None:
        return Needs(plan.cost, 8 * plan.peak_cells())
    # A product has as many digits as its factors together, and costs the product of their lengths.
    words = [one.fractions[1].bit_length() / 30 for one in exact_tables] + [0.0]
    work, weighted_cells, cells = 0, 0, 1
    for left, right, join in plan.steps:
        words.append(words[left] + words[right])
        work += join.cost * int(_EXACT_SLOWDOWN + 3 * (words[left] + 1) * (words[right] + 1))
        weighted_cells, cells = weighted_cells + join.size * int(words[-1]), cells + join.size
    # Reducing the answer to its lowest terms is quadratic too.
    work += sum(plan.space.cells(plan.scopes[slot]) * int(10 * words[slot] ** 2) for slot in plan.outputs)
    return Needs(work, plan.peak_cells() * (40 + 4 * (weighted_cells // cells)))


def require_room(plan: Plan, exact_tables: Sequence[Table] | None = None) -> None:
    """Refuse, before anything is allocated, a plan that is past the limit of work or memory."""
    allowed = limits.current()
    if (
        plan.cost < _SURELY_FITS
        and plan.cost < allowed.work
        and allowed.memory is None
        and exact_tables is None
    ):
        return
    work, memory = needs(plan, exact_tables)
    if work > allowed.work or memory > limits.memory_allowed(memory):
        raise too_large(Needs(work, memory), exact_tables is not None)


def too_large(wanted: Needs, exact: bool = False) -> TooLarge:
    return TooLarge(
        f"this needs {limits.count_text(wanted.work)} multiplications and {limits.size_text(wanted.memory)} "
        f"of memory; the limits are {limits.count_text(limits.current().work)} and "
        f"{limits.size_text(limits.memory_allowed(float('inf')))}",
        fix="Leave out --exact, or raise --max-work or --max-memory."
        if exact
        else "Observe more, ask about less, or raise --max-work or --max-memory. "
        "A probability or a mean can be estimated with bnkit query --approximate N.",
    )
