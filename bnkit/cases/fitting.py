"""Tables that fit the cases: by counting where that is enough, and by expectation–maximisation otherwise."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from bnkit import limits
from bnkit.cases.counting import counted, expected, shown
from bnkit.cases.findings import with_links
from bnkit.cases.grouping import Wanted, groups
from bnkit.cases.record import Evidence
from bnkit.engine import table
from bnkit.engine.rational import Array
from bnkit.errors import Error
from bnkit.model.network import Network

# An expected count this small is 0 on its way there; keeping it would only force the run into logarithms.
_NOTHING = 1e-30


class Method(NamedTuple):
    prior: Fraction
    iterations: int
    tolerance: float
    seed: int


class Fit(NamedTuple):
    """For each family its counts, which are integers unless they are expected ones.

    `history` has what the method maximises, at the start and after each iteration.
    """

    counts: Sequence[Array]
    log_likelihood: float
    history: tuple[float, ...]
    converged: bool


def fit(
    network: Network,
    families: Sequence[Sequence[int]],
    evidence: Evidence,
    method: Method,
    impossible: Callable[[Array], Error],
) -> Fit:
    """The variables of a family share one table. `impossible` makes the error for cases that cannot happen."""
    cases, repeats, prior = evidence.cases, evidence.repeats, float(method.prior)
    counts, weights = _plain_counts(network, families, evidence)
    open_ones = [at for at, family in enumerate(families) if any(one in weights for one in family)]
    rows = [rows_of(own, prior) for own in counts]
    random = np.random.default_rng(method.seed)
    for at in open_ones:
        rows[at] = _start(network, families[at], cases.columns, random)
    planned = list(groups(network, with_links(network, cases), Wanted(gradients=weights)))
    tables, latest, history, change = list(network.tables), list(counts), [], np.inf if open_ones else 0.0
    while True:
        for family, own in zip(families, rows, strict=True):
            shared = table.of_floats(own)
            for variable in family:
                tables[variable] = shared
        logs, expectations = expected(network, planned, tables, weights)
        if logs.min() == -np.inf:
            raise impossible(logs == -np.inf)
        likelihood = float(logs @ repeats)
        history.append(likelihood + (prior and prior * float(sum(np.log(own).sum() for own in rows))))
        finished = change <= method.tolerance or len(history) > method.iterations
        _report(1.0 if finished else _share_done(len(history), change, method))
        if finished:
            return Fit(latest, likelihood, tuple(history), bool(change <= method.tolerance))
        change = 0.0
        for at in open_ones:
            total = counts[at] + sum(expectations[one] for one in families[at] if one in weights)
            latest[at] = np.where(total > _NOTHING, total, 0.0)
            before, rows[at] = rows[at], rows_of(latest[at], prior)
            change = max(change, np.abs(rows[at] - before).max())


def _share_done(iterations: int, change: float, method: Method) -> float:
    """Changes shrink by about the same factor in each iteration, so their logarithm shows how near the end is."""
    nearness = np.log(change) / np.log(method.tolerance) if 0 < method.tolerance < change < 1 else 0
    return min(max(iterations / method.iterations, nearness), 0.99)


def _report(share: float) -> None:
    if progress := limits.current().progress:
        progress(share)


def _plain_counts(
    network: Network, families: Sequence[Sequence[int]], evidence: Evidence
) -> tuple[list[Array], dict[int, Array]]:
    """Each family's counts from the cases that show all of a table's variables, and the weights of the others."""
    cases, repeats, bearing = evidence
    counts, weights = [], {}
    for family in families:
        counts.append(
            np.asarray(sum(counted(network, cases, repeats, network.scopes[one]) for one in family))
        )
        for variable in family:
            partly = bearing.get(variable, False) & ~shown(cases, network.scopes[variable])
            if partly.any():
                weights[variable] = repeats * partly
    return counts, weights


def rows_of(counts: Array, prior: float) -> Array:
    """A row with no count at all is uniform, as it is for any prior above 0."""
    cells = counts + prior
    cells = np.where(cells.any(-1, keepdims=True), cells, 1.0)
    return np.asarray(cells / cells.sum(-1, keepdims=True))


def _start(
    network: Network, family: Sequence[int], observed: Collection[int], random: np.random.Generator
) -> Array:
    """The scenario's own table, less its zeros, which no iteration could ever leave.

    If it treats all the states of a variable that has no column alike, no iteration could tell them apart
    either, so it is disturbed at random.
    """
    cells = network.tables[family[0]].floats
    cells = cells if cells.min() > _NOTHING else 0.99 * cells + 0.01 / cells.shape[-1]
    hidden = {
        axis for one in family for axis, parent in enumerate(network.inputs[one]) if parent not in observed
    }
    if any(np.ptp(cells, axis).max() < 1e-9 for axis in hidden):
        return rows_of(cells * random.uniform(0.5, 1.5, cells.shape), 0)
    return cells
