"""How often the cases show each cell of a table: counted where they show it, and expected where they do not."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from bnkit.cases.findings import EMPTY, Cases
from bnkit.cases.grouping import Group
from bnkit.cases.posteriors import shares
from bnkit.cases.running import doubles
from bnkit.engine import numbers
from bnkit.engine.execute import Outcome
from bnkit.engine.join import Scope
from bnkit.engine.rational import Array
from bnkit.engine.table import SAFE, Table
from bnkit.model.network import Network


def shown(cases: Cases, variables: Scope) -> Array:
    """The cases that show all these variables."""
    rows = np.ones(cases.size, bool)
    for variable in variables:
        rows &= cases.columns.get(variable, EMPTY) != EMPTY
    return rows


def counted(network: Network, cases: Cases, repeats: Array, variables: Scope) -> Array:
    """How many cases show each combination of these variables' states."""
    counts = np.zeros([network.space.sizes[one] for one in variables], np.int64)
    rows = shown(cases, variables)
    if rows.any():
        np.add.at(counts, tuple(cases.columns[one][rows] for one in variables), repeats[rows])
    return counts


class Expectation(NamedTuple):
    """The logarithm of each case's probability, and the expected counts for some variables' tables."""

    logs: Array
    counts: Mapping[int, Array]


def expected(
    network: Network, groups: Sequence[Group], tables: Sequence[Table], weights: Mapping[int, Array]
) -> Expectation:
    """A case's probability is linear in each cell, so the cell times the gradient by it, over that probability,
    is the chance that the case used the cell. `weights` says how much each case counts for each table."""
    logs = np.empty(sum(len(group.rows) for group in groups))
    sums = {variable: np.zeros(tables[variable].shape) for variable in weights}
    for group in groups:
        members = [member for member in group.members if member in weights]
        places = [_places(network, group, member) for member in members]
        for chunk, outcome in group.run(tables):
            rows = group.rows[chunk]
            logs[rows] = shares(outcome, 0, None, len(rows))[0]
            for output, (member, (free, cells, offsets)) in enumerate(zip(members, places, strict=True), 1):
                ratios = _ratios(outcome, output, free)[..., : len(rows)] * weights[member][rows]
                if offsets is None:
                    sums[member] += ratios.sum(-1)
                else:
                    at = cells + offsets[chunk]
                    np.add.at(sums[member].reshape(-1), at.ravel(), np.broadcast_to(ratios, at.shape).ravel())
    return Expectation(logs, {variable: own * tables[variable].floats for variable, own in sums.items()})


def _places(network: Network, group: Group, member: int) -> tuple[Scope, Array, Array | None]:
    """The table's axes that are not keys; where their cells lie in it; and how far each case's keys shift them."""
    scope, shape = network.scopes[member], network.tables[member].shape
    free = tuple([one for one in scope if one not in group.states])
    if free == scope:
        return free, np.zeros(0), None
    grid = np.indices([network.space.sizes[one] for one in free], sparse=True)
    cells = np.ravel_multi_index([grid[free.index(one)] if one in free else 0 for one in scope], shape)
    offsets = np.ravel_multi_index([group.states.get(one, 0) for one in scope], shape)
    return free, np.asarray(cells)[..., None], offsets


def _ratios(outcome: Outcome, output: int, free: Scope) -> Array:
    """A gradient over each case's probability. It is vast only beside a cell that is 0 or next to it."""
    case = len(outcome.plan.space.sizes) - 1
    gradient, total = doubles(outcome, output, (*free, case)), doubles(outcome, 0, (case,))
    if gradient is not None and total is not None:
        return np.asarray(gradient / np.where(total > 0, total, 1))
    whole = outcome.numbers(0)
    whole = numbers.where(numbers.sign(whole) > 0, whole, numbers.ONE)
    return np.asarray(
        numbers.floats(numbers.divide(outcome.numbers(output, (*free, case)), whole)).clip(max=1 / SAFE)
    )
