"""Each case's probability and posteriors, and for an impossible case the findings that clash."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

import numpy as np

from bnkit.cases.findings import EMPTY, Cases, distinct, with_links
from bnkit.cases.grouping import Wanted, groups
from bnkit.cases.running import doubles
from bnkit.engine import numbers
from bnkit.engine.execute import Outcome
from bnkit.engine.rational import Array, Rational
from bnkit.inference.problem import require_rational
from bnkit.inference.pruning import could_clash
from bnkit.inference.situation import clash_text
from bnkit.language.names import equation
from bnkit.model.network import Network, reachable

# Finding which of them clash takes a run for each.
_MOST_SUSPECTS = 50


class Posteriors(NamedTuple):
    """`cells` has for each target a row for each state and a column for each case: floats, or else fractions.
    An impossible case has the logarithm -inf, and its cells mean nothing."""

    logs: Array
    cells: Sequence[Array]


def posteriors(
    network: Network,
    cases: Cases,
    targets: Sequence[int] = (),
    exact: bool = False,
    progress: Callable[[float], None] | None = None,
) -> Posteriors:
    different, places = distinct(cases)
    if exact:
        needed = sorted(reachable(network.inputs, [*cases.columns, *targets]))
        require_rational(network, ((one, network.tables[one]) for one in needed))
    logs, done = np.empty(different.size), 0
    cells = [
        np.empty((network.space.sizes[one], different.size), object if exact else float) for one in targets
    ]
    for group in groups(network, with_links(network, different), Wanted(targets)):
        for chunk, outcome in group.run(network.tables, exact):
            rows = group.rows[chunk]
            if not targets:
                logs[rows] = shares(outcome, 0, None, len(rows))[0]
            for output, (target, own) in enumerate(zip(targets, cells, strict=True), len(targets) > 1):
                logs[rows], own[:, rows] = shares(outcome, output, target, len(rows))
            done += len(rows)
            if progress:
                progress(done / different.size)
    return Posteriors(logs[places], [own.take(places, axis=1) for own in cells])


def shares(outcome: Outcome, output: int, target: int | None, count: int) -> tuple[Array, Array]:
    """For the first `count` cases, the logarithm of an output's sum over the target, and each state's share."""
    case = len(outcome.plan.space.sizes) - 1
    scope = (-1 if target is None else target, case)
    if (plain := doubles(outcome, output, scope)) is not None:
        totals = plain[:, :count].sum(0)
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.log(totals), plain[:, :count] / totals
    weights = outcome.numbers(output, scope).moved(lambda part: np.atleast_2d(part)[:, :count])
    total = numbers.total(weights, 0)
    parts = numbers.divide(weights, numbers.where(numbers.sign(total) == 0, numbers.ONE, total))
    cells = np.array(parts.fractions()) if isinstance(parts, Rational) else numbers.floats(parts)
    return numbers.logs(total)[0], cells.reshape(parts.shape)


def clashes(network: Network, impossible: Cases, fixed: Collection[int] = ()) -> list[str]:
    """Why each case is impossible: findings of which none can be spared. Columns in `fixed` are never named."""
    cases, places = distinct(impossible)
    involved = {one for member in could_clash(network, cases.columns) for one in network.scopes[member]}
    columns = {one: own for one, own in cases.columns.items() if one in involved}
    suspects = [one for one in columns if one not in fixed and not network.variables[one].decision]
    if len(suspects) > _MOST_SUSPECTS:
        return ["impossible evidence: the findings cannot all hold"] * impossible.size
    for suspect in suspects:
        rows = np.flatnonzero(columns[suspect] != EMPTY)
        others = Cases({one: own for one, own in columns.items() if one != suspect}, cases.size)
        columns[suspect][rows[posteriors(network, others.picked(rows)).logs == -np.inf]] = EMPTY
    found, kinds = distinct(Cases({one: columns[one] for one in suspects}, cases.size))
    reasons = [_reason(network, found, row, bool(fixed)) for row in range(found.size)]
    return [reasons[kind] for kind in kinds[places].tolist()]


def _reason(network: Network, cases: Cases, row: int, given: bool) -> str:
    variables = network.variables
    texts = [
        equation(variables[one].name, variables[one].states[int(own[row])])
        for one, own in cases.columns.items()
        if own[row] != EMPTY
    ]
    return clash_text(texts or ["this case"]) + " with what is given" * given
