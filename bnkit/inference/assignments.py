"""MAP and MPE: the most probable assignments of some variables, or of all."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from bnkit import limits
from bnkit.engine import numbers, table, wide
from bnkit.engine.numbers import Numbers
from bnkit.engine.plan import eliminate
from bnkit.engine.ranking import Ranked, ranked, tie_width
from bnkit.engine.rational import Rational
from bnkit.errors import BeyondPgmpy, InvalidQuery
from bnkit.inference.joint import joint
from bnkit.inference.orders import in_known_order, known_order
from bnkit.inference.possibility import is_possible
from bnkit.inference.problem import Observed, problem_of, runs_exactly
from bnkit.inference.pruning import require_decided, requisite
from bnkit.inference.results import Ranking, Row, values_of
from bnkit.inference.situation import Situation, clash
from bnkit.inference.weights import solve
from bnkit.model.network import Network, reachable

_TIES_LISTED = 20
_SHORT_BITS = 120
_MOST_ROWS = 100_000
_PGMPY_CELLS = 2**20


def most_probable(
    situation: Situation, targets: Sequence[int] | None, top: int, query: str, text: str
) -> Ranking:
    """With no targets, all the variables that are not observed."""
    network, evidence = situation.network, situation.evidence
    if top < 1:
        raise InvalidQuery(f"top must be at least 1, not {top}")
    limits.require(top, _MOST_ROWS, "assignments")
    shown = [one for one in network.index.values() if one not in evidence] if targets is None else targets
    free = [variable for variable in shown if variable not in evidence]
    require_decided(network, free, evidence)
    search = _search_with_pgmpy if situation.engine == "pgmpy" else _search
    found, posteriors = search(situation, free, top)

    order, ranks = _ranks(found, posteriors)
    order = [position for position, rank in zip(order, ranks, strict=True) if rank <= top]
    variables, values = network.variables, values_of(posteriors)
    rows = []
    for position in order:
        states = {**found.assignments[position][1], **evidence}
        rows.append(Row(tuple([variables[one].states.names[states[one]] for one in shown]), values[position]))
    names = tuple([variables[variable].name for variable in shown])
    return Ranking(
        query, text, names, tuple(rows), tuple(ranks[: len(rows)]), found.more and len(rows) == len(ranks)
    )


def _search(situation: Situation, free: Sequence[int], top: int) -> tuple[Ranked, Numbers]:
    network, evidence = situation.network, situation.evidence
    members, unobserved = requisite(network.inputs, network.users, free, evidence)
    if not is_possible(network, evidence, set(members)):
        raise clash(situation.base, situation.findings)
    members.sort()
    maximised = _maximised(network, members, free, evidence)
    guess = known_order(network, unobserved) if len(maximised) == len(unobserved) else None
    problem = problem_of(network, members, evidence, maximise=maximised, guess=guess, uses=4)
    found = ranked(problem.plan, problem.tables, problem.indices(evidence), top, top + _TIES_LISTED)
    if not found.assignments:
        raise clash(situation.base, situation.findings)
    # What is no ancestor of the evidence sums to 1.
    needed = reachable(network.inputs, evidence)
    guess = in_known_order(network, needed.intersection(unobserved))
    below = problem_of(network, [member for member in members if member in needed], evidence, guess=guess)
    # The probability of many states is a product of many numbers, which is short only if they all are.
    if not runs_exactly(network, problem, situation.exact, _SHORT_BITS * (1 if len(free) > 8 else 16)):
        total = numbers.logs(solve(network, below, evidence, (), False))
        return found, wide.of_logs(np.minimum([weight for weight, _ in found.assignments] - total, 0.0))
    fixed = problem_of(network, members, {*evidence, *free})
    weights = [
        solve(network, fixed, {**{variable: states[variable] for variable in free}, **evidence}, (), True)
        for _, states in found.assignments
    ]
    return found, numbers.divide(numbers.concatenate(weights), solve(network, below, evidence, (), True))


def _maximised(network: Network, members: Sequence[int], free: Sequence[int], evidence: Observed) -> set[int]:
    """The targets, and the hidden variables that they determine: for those a sum and a maximum are the same."""
    chosen = set(free)
    # A hidden variable is numbered after the hidden variables that it depends on.
    for member in members:
        variable = network.variables[member]
        determined = variable.hidden and isinstance(variable.table, table.Choices) and member not in evidence
        if determined and all(one in chosen or one in evidence for one in variable.inputs):
            chosen.add(member)
    return chosen


def _search_with_pgmpy(situation: Situation, free: Sequence[int], top: int) -> tuple[Ranked, Numbers]:
    space = situation.network.space
    if space.cells(free) > _PGMPY_CELLS or len(free) > 30:
        problem = "pgmpy finds the most probable assignment in the whole joint table, which is too large here"
        raise BeyondPgmpy(problem, fix="Leave out --engine pgmpy.")
    posterior = numbers.floats(joint(situation, free)).reshape([space.sizes[variable] for variable in free])
    plan = eliminate(space, [tuple(free)], maximise=free)
    found = ranked(plan, [table.of_floats(posterior)], [...], top, top + _TIES_LISTED)
    return found, wide.of_logs(np.array([weight for weight, _ in found.assignments]))


def _ranks(found: Ranked, posteriors: Numbers) -> tuple[list[int], list[int]]:
    """The positions of the assignments, best first with ties in the order of their states, and their ranks."""
    exact = isinstance(posteriors, Rational)
    weights = (
        posteriors.fractions() if isinstance(posteriors, Rational) else [one for one, _ in found.assignments]
    )
    by_weight = sorted(range(len(weights)), key=lambda position: -weights[position])
    rank: dict[int, int] = {}
    leader = by_weight[0]
    for place, position in enumerate(by_weight, 1):
        if weights[leader] - weights[position] > (0 if exact else tie_width(float(weights[leader]))):
            leader = position
        rank[position] = rank.get(leader, place)
    if len(rank) > 1:
        by_weight.sort(key=lambda position: (rank[position], sorted(found.assignments[position][1].items())))
    return by_weight, [rank[position] for position in by_weight]
