"""Many cases' findings, as integers."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from bnkit.engine.rational import Array
from bnkit.inference.situation import with_implied
from bnkit.model.network import Network

EMPTY = -1


class Cases(NamedTuple):
    """For each variable that has a column, the position of its state in each case, or `EMPTY`."""

    columns: Mapping[int, Array]
    size: int

    def picked(self, rows: Array) -> Cases:
        return Cases({variable: column[rows] for variable, column in self.columns.items()}, len(rows))


def ranked(keys: Array, bound: int) -> tuple[Array, Array]:
    """The different keys in order, and each key's position among them. Keys run from 0 to below `bound`."""
    if bound > 8 * len(keys) + 1000:
        return np.unique(keys, return_inverse=True)
    present = np.zeros(bound, bool)
    present[keys] = True
    return np.flatnonzero(present), (present.cumsum() - 1)[keys]


def distinct(cases: Cases) -> tuple[Cases, Array]:
    """Each different case once, and where each of the cases is among those."""
    keys, bound = np.zeros(cases.size, np.int64), 1
    for column in cases.columns.values():
        width = int(column.max(initial=0)) + 2
        if bound * width >= 2**62:
            found, keys = ranked(keys, bound)
            bound = len(found)
        keys *= width
        keys += column
        keys += 1
        bound *= width
    found, places = ranked(keys, bound)
    examples = np.empty(len(found), np.intp)
    examples[places] = np.arange(cases.size)
    return cases.picked(examples), places


def with_links(network: Network, cases: Cases) -> Cases:
    """Also fill in the links of a gate, in the cases where the gate's state leaves them no choice."""
    columns = dict(cases.columns)
    for variable, column in cases.columns.items():
        own = network.variables[variable]
        if not own.hidden and any(network.variables[one].hidden for one in own.inputs):
            for state in np.unique(column[column != EMPTY]).tolist():
                rows = column == state
                for link, implied in with_implied(network, {variable: state}).items():
                    if link not in cases.columns:
                        columns.setdefault(link, np.full(cases.size, EMPTY, np.int32))[rows] = implied
    return Cases(columns, cases.size)


def bearing(network: Network, cases: Cases, targets: Iterable[int] = ()) -> dict[int, Array]:
    """For each variable, the cases in which it or a descendant is observed or a target. In the others its
    table sums to 1 and says nothing. A variable with no such case is left out."""
    found = {variable: column != EMPTY for variable, column in cases.columns.items()}
    found |= dict.fromkeys(targets, np.ones(cases.size, bool))
    for variable in reversed(network.order):
        if variable in found:
            for parent in network.inputs[variable]:
                found[parent] = found[parent] | found[variable] if parent in found else found[variable]
    return {variable: rows for variable, rows in found.items() if rows.any()}


def unset_decisions(
    network: Network, cases: Cases, targets: Iterable[int] = ()
) -> Iterator[tuple[Array, str]]:
    """The cases that leave a decision open although a finding or a target follows from it, and the reason."""
    if network.decisions:
        rows = bearing(network, cases, targets)
        for decision in sorted(rows.keys() & network.decisions):
            unset = np.flatnonzero(rows[decision] & (cases.columns.get(decision, EMPTY) == EMPTY))
            if len(unset):
                yield unset, f"the decision {network.variables[decision].name} is not set"


def with_decisions_set(network: Network, cases: Cases) -> Cases:
    """Where nothing follows from a decision, its first option will do as well as any."""
    chosen = {one: np.maximum(cases.columns[one], 0) for one in network.decisions if one in cases.columns}
    return Cases({**cases.columns, **chosen}, cases.size)
