"""A network's tables, cut down by the evidence, as a problem for the engine."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import repeat
from typing import NamedTuple

from bnkit import limits
from bnkit.engine import execute
from bnkit.engine.arithmetic import Index
from bnkit.engine.folding import fold
from bnkit.engine.join import Scope
from bnkit.engine.plan import Plan, eliminate
from bnkit.engine.table import Table
from bnkit.errors import InvalidQuery
from bnkit.model.network import Network

Observed = Mapping[int, int]
_OPEN = repeat(slice(None))
# A fraction is sought unasked only if it may be short, and takes a few tenths of a second at the very most.
_CHEAP_BITS = 2_000
_TRIVIAL = 50_000
_CHEAP_CELLS = 5_000_000
_CHEAP_WORK = 1_500_000_000


class Problem(NamedTuple):
    """Input `i` of the plan is `tables[i]`, whose axes are `axes[i]`, with the observed ones fixed.

    The first inputs are the tables of the variables in `members`.
    """

    members: Sequence[int]
    tables: Sequence[Table]
    axes: Sequence[Scope]
    plan: Plan

    def indices(self, evidence: Observed) -> list[Index]:
        state = evidence.get
        return [
            ... if axes is scope else tuple(map(state, axes, _OPEN))
            for axes, scope in zip(self.axes, self.plan.scopes, strict=False)
        ]

    def folded(self) -> Problem:
        """For many runs in floats. Its tables are no longer those of its variables, so it has no members."""
        return Problem((), *fold(self.tables, self.axes, self.plan))

    def run(self, evidence: Observed, exact: bool = False) -> execute.Outcome:
        return execute.run(self.plan, self.tables, self.indices(evidence), exact=exact)


def problem_of(
    network: Network,
    members: Sequence[int],
    observed: Collection[int],
    keep: Collection[int] = (),
    *,
    extra: Sequence[tuple[Scope, Table]] = (),
    maximise: Collection[int] = (),
    guess: Sequence[int] | None = None,
    uses: float = 1,
) -> Problem:
    """The product of the members' tables and any extra ones, with all but `keep` eliminated."""
    all_scopes, all_tables = network.scopes, network.tables
    axes, tables = [all_scopes[member] for member in members], [all_tables[member] for member in members]
    for scope, table in extra:
        axes.append(scope)
        tables.append(table)
    untouched = set(observed).isdisjoint
    scopes = [
        scope if untouched(scope) else tuple([variable for variable in scope if variable not in observed])
        for scope in axes
    ]
    plan = eliminate(network.space, scopes, keep, maximise=maximise, guess=guess, uses=uses)
    return Problem(members, tables, axes, plan)


def runs_exactly(
    network: Network, problem: Problem, exact: bool | None, most_bits: int = _CHEAP_BITS
) -> bool:
    """Whether to run in fractions: always if `exact`, never if it is False, and if it is None where that is cheap."""
    if exact:
        require_rational(network, zip(problem.members, problem.tables, strict=False))
        return all(table.exact for table in problem.tables)
    plan, bits, cells = problem.plan, 0.0, 0
    if exact is False or plan.cost > _CHEAP_CELLS:
        return False
    for table, axes in zip(problem.tables, problem.axes, strict=True):
        cells += plan.space.size(axes)
        bits += table.denominator_bits if table.exact and cells <= _CHEAP_CELLS else math.inf
        if bits > most_bits:
            return False
    allowed = limits.current()
    if plan.cost < _TRIVIAL and allowed.memory is None and allowed.work >= _CHEAP_WORK:
        return True
    work, memory = execute.needs(plan, problem.tables)
    return work <= min(_CHEAP_WORK, allowed.work) and memory <= limits.memory_allowed(memory)


def require_rational(network: Network, tables: Iterable[tuple[int, Table]]) -> None:
    """Each table comes with the number of its variable."""
    for member, table in tables:
        if not table.exact:
            while network.variables[member].hidden and network.users[member]:
                member = network.users[member][0]
            raise not_rational(f"the table of {network.variables[member].name}")


def not_rational(what: str) -> InvalidQuery:
    return InvalidQuery(
        f"there is no exact answer: {what} is not rational",
        fix="exp, log, roots, normal, poisson, beta and very large binomials give inexact numbers. Leave out --exact.",
    )
