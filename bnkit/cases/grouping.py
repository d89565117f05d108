"""Which cases share a plan.

A column with no empty cell takes its variable out of the problem. One with some empty cells leaves it in,
beside a table of ones and zeros that says which states each reading allows. That suits any mix of cases but
makes larger tables, so the cases are split by whether a cell is empty wherever that saves more than planning
twice costs.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice
from typing import NamedTuple

import numpy as np

from bnkit.cases.findings import EMPTY, Cases, ranked
from bnkit.cases.running import outcomes
from bnkit.cases.staging import Stages, staged
from bnkit.engine.execute import Outcome
from bnkit.engine.join import Scope, Space
from bnkit.engine.plan import Plan, orders_for, schedule
from bnkit.engine.rational import Array, Rational
from bnkit.engine.reverse import with_gradients, with_marginals
from bnkit.engine.table import Table
from bnkit.model.network import Network, reachable

# What one more group costs for each of its tables, in the multiplications that would take as long.
_GROUP_OVERHEAD = 200_000
_MOST_READING_CELLS = 2**18
# The search for an order of elimination: its effort for each table, and where it ends.
_SEARCH_EFFORT = 100_000
_MOST_ORDERS = 24
_MOST_LATER_ORDERS = 5
_HOPELESS = 1e15
# Plans are compared by their cost over all the cases, but drafted for a chunk of this many.
_NOMINAL_CASES = 8


class Wanted(NamedTuple):
    """With one target, the only output is its joint weight with each case. Otherwise the first output is each
    case's probability, followed by each target's weight, or else by the gradients by those of the tables in
    `gradients` that the group has."""

    targets: Sequence[int] = ()
    gradients: Collection[int] = ()


class Group(NamedTuple):
    """The plan's inputs are the tables of `members`, then `readings`. `states` has a column for each key."""

    rows: Array
    members: Sequence[int]
    readings: Sequence[Table]
    states: Mapping[int, Array]
    stages: Stages

    def run(self, tables: Sequence[Table], exact: bool = False) -> Iterator[tuple[Array, Outcome]]:
        """`tables` has one for each variable. Yields positions in `rows`, and the outcome for those cases."""
        inputs = [*(tables[member] for member in self.members), *self.readings]
        return outcomes(self.stages, inputs, Cases(self.states, len(self.rows)), exact)


def groups(network: Network, cases: Cases, wanted: Wanted) -> Iterator[Group]:
    """A decision that has a column must be set in every case."""
    waiting: list[tuple[Array, Sequence[int]]] = [(np.arange(cases.size), ())] if cases.size else []
    while waiting:
        rows, order = waiting.pop()
        columns = {one: own for one, own in cases.picked(rows).columns.items() if own.max() != EMPTY}
        gaps = {one: own == EMPTY for one, own in columns.items() if own.min() == EMPTY}
        sizes = network.space.sizes
        split = next(
            (one for one in gaps if sizes[one] * min(sizes[one], len(rows)) > _MOST_READING_CELLS), None
        )
        if split is None:
            group, order = _planned(network, rows, columns, {*gaps, *wanted.targets}, wanted, order)
            split = _worth_splitting(group, gaps)
        if split is None:
            yield group
        else:
            waiting += [(rows[~gaps[split]], order), (rows[gaps[split]], order)]


def _worth_splitting(group: Group, gaps: Mapping[int, Array]) -> int | None:
    """The column with empty cells whose variable weighs most on the plan, if it weighs enough."""
    plan, overhead = group.stages.plan, _GROUP_OVERHEAD * (len(group.stages.axes) + 5)
    burden: Counter[int] = Counter()
    for (_, _, join), cost in zip(plan.steps, group.stages.costs[plan.inputs + 1 :], strict=True):
        for variable in gaps.keys() & (join.scope + join.dropped):
            burden[variable] += cost
    savings = {
        one: min(cost, 1e300) * (1 - 1 / plan.space.sizes[one]) * (1 - gaps[one].mean())
        for one, cost in burden.items()
    }
    best = max(savings, key=savings.__getitem__, default=None)
    return best if best is not None and savings[best] > overhead else None


def _planned(
    network: Network,
    rows: Array,
    columns: Mapping[int, Array],
    kept_open: Collection[int],
    wanted: Wanted,
    order: Sequence[int],
) -> tuple[Group, Sequence[int]]:
    """`order` is the order of elimination for a wider group, and the one for this group is returned."""
    needed = sorted(reachable(network.inputs, [*columns, *wanted.targets]))
    members = [one for one in needed if not (network.variables[one].decision and one in columns)]
    sizes, axes = list(network.space.sizes), [network.scopes[member] for member in members]
    states = {variable: column for variable, column in columns.items() if variable not in kept_open}
    readings = []
    for variable, column in columns.items():
        if variable in kept_open:
            seen, states[len(sizes)] = ranked(column.astype(np.intp) + 1, sizes[variable] + 1)
            readings.append(_indicator((seen == 0) | (seen == np.arange(1, sizes[variable] + 1)[:, None])))
            axes.append((variable, len(sizes)))
            sizes.append(len(seen))
    free = [tuple([one for one in own if one not in states]) for own in axes]
    drafts = _drafts(sizes, axes, free, wanted.targets if len(wanted.targets) == 1 else (), order)
    best: tuple[int, Stages, Plan] | None = None
    for tried, plan in enumerate(islice(drafts, _MOST_LATER_ORDERS if order else _MOST_ORDERS), 1):
        stages = staged(_extended(plan, members, wanted), axes, len(rows))
        if best is None or sum(stages.costs) < best[0]:
            best = sum(stages.costs), stages, plan
        if best[0] < _SEARCH_EFFORT * tried * min(tried, 8) * len(axes) or (
            best[0] > _HOPELESS and tried > 3
        ):
            break
    assert best
    eliminated = [variable for _, _, join in best[2].steps for variable in join.dropped]
    return Group(rows, members, readings, states, best[1]), eliminated


def _indicator(allowed: Array) -> Table:
    made = Table(allowed.astype(float), lambda: Rational(allowed.astype(np.int64)))
    made.least = 1.0
    return made


def _drafts(
    sizes: Sequence[int],
    axes: Sequence[Scope],
    free: Sequence[Scope],
    kept: Sequence[int],
    inherited: Sequence[int],
) -> Iterator[Plan]:
    """Plans without end. Every other one minds the axis of cases: that keeps it out of large tables, but may
    make larger ones to do so. `free` are the tables' axes less their keys."""
    case, keep = len(sizes), [len(sizes), *kept]
    scopes = [own if len(own) == len(whole) else (*own, case) for own, whole in zip(free, axes, strict=True)]
    narrow, wide = Space([*sizes, 1]), Space([*sizes, _NOMINAL_CASES])
    attempts: Iterable[tuple[Space, list[int]]] = chain.from_iterable(
        ((narrow, plain), (wide, minding))
        for plain, minding in zip(orders_for(narrow, free, keep), orders_for(wide, scopes, keep), strict=True)
    )
    if inherited:
        present = dict.fromkeys(one for scope in free for one in scope if one not in keep)
        guess = list(dict.fromkeys([*(one for one in inherited if one in present), *present]))
        attempts = chain([(narrow, guess)], attempts)
    return filter(None, (schedule(space, scopes, order, keep, ()) for space, order in attempts))


def _extended(plan: Plan, members: Sequence[int], wanted: Wanted) -> Plan:
    case = (len(plan.space.sizes) - 1,)
    if len(wanted.targets) > 1:
        return with_marginals(plan, wanted.targets, case)
    slots = [slot for slot, member in enumerate(members) if member in wanted.gradients]
    return with_gradients(plan, slots, case) if slots else plan
