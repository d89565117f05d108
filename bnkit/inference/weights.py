"""The joint weight of some variables and the evidence: the question under all the others."""

from __future__ import annotations

from collections.abc import Collection, Sequence

import numpy as np

from bnkit.engine import numbers
from bnkit.engine.conditioning import run_in_rounds
from bnkit.engine.numbers import Numbers
from bnkit.engine.rational import Rational
from bnkit.inference.orders import known_order
from bnkit.inference.possibility import is_possible
from bnkit.inference.problem import Observed, Problem, problem_of, runs_exactly
from bnkit.inference.pruning import requisite
from bnkit.language.evaluate import require_table
from bnkit.model.network import Network, reachable


def requisite_problem(network: Network, targets: Sequence[int], observed: Collection[int]) -> Problem:
    """Its result is the unobserved targets' joint weight, up to a factor, if the evidence is possible."""
    members, free = requisite(network.inputs, network.users, targets, observed)
    keep = [target for target in targets if target not in observed]
    # Farthest first is a perfect order for a tree, and often good enough for a small problem.
    summed = free[len(keep) :]
    guess = known_order(network, summed) or summed[::-1]
    return problem_of(network, sorted(members), observed, keep, guess=guess)


def weights(network: Network, evidence: Observed, targets: Sequence[int], exact: bool | None) -> Numbers:
    """Proportional to the posterior, with an axis for each target; all 0 if the evidence is impossible."""
    problem = requisite_problem(network, targets, evidence)
    free = [target for target in targets if target not in evidence]
    cells = solve(network, problem, evidence, free, exact)
    if not is_possible(network, evidence, set(problem.members)):
        cells = numbers.multiply(cells, numbers.ZERO)
    return with_observed_axes(network, evidence, targets, cells)


def evidence_weight(network: Network, evidence: Observed, exact: bool | None) -> Numbers:
    """The probability of the evidence."""
    members = sorted(reachable(network.inputs, evidence))
    return solve(network, problem_of(network, members, evidence), evidence, (), exact)


def solve(
    network: Network, problem: Problem, evidence: Observed, scope: Sequence[int], exact: bool | None
) -> Numbers:
    in_fractions = runs_exactly(network, problem, exact)
    return run_in_rounds(problem.plan, problem.tables, problem.indices(evidence), scope, exact=in_fractions)


def with_observed_axes(
    network: Network, evidence: Observed, scope: Sequence[int], free_part: Numbers
) -> Numbers:
    """Numbers over the scope's unobserved variables, spread over all of it with 0 at the unobserved states."""
    sizes = network.space.sizes
    if not any(variable in evidence for variable in scope):
        return free_part
    require_table(sizes[variable] for variable in scope)
    seen = np.zeros([sizes[variable] if variable in evidence else 1 for variable in scope], np.int64)
    seen[tuple(evidence.get(variable, 0) for variable in scope)] = 1
    shape = [1 if variable in evidence else sizes[variable] for variable in scope]
    return numbers.multiply(free_part.moved(lambda part: part.reshape(shape)), Rational(seen))
