"""`posterior`: the quickest way to one distribution."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from bnkit.engine.arithmetic import LOGS
from bnkit.engine.folding import fold
from bnkit.errors import InvalidQuery, TooLarge
from bnkit.inference.joint import joint
from bnkit.inference.possibility import is_possible
from bnkit.inference.problem import Observed, Problem, problem_of
from bnkit.inference.pruning import could_clash
from bnkit.inference.results import Distribution, distribution_of
from bnkit.inference.situation import situate, with_implied
from bnkit.inference.weights import requisite_problem
from bnkit.language.questions import Evidence, read_evidence, variable_numbers
from bnkit.model.network import Network

# A question that has come this often will come again, so its plan is worth this much more search.
_PATIENCE = 3
_REPEATED_USES = 20
# The multiplications that take as long as looking for a witness in one table.
_CHECK_COST = 5_000


def posterior(
    network: Network,
    target: str | Sequence[str],
    evidence: Evidence = None,
    *,
    exact: bool = False,
    engine: str = "bnkit",
) -> Distribution:
    """The distribution of a variable, or the joint one of several, given the evidence."""
    if (
        exact is False
        and engine == "bnkit"
        and (plain := _plain_posterior(network, target, evidence or {})) is not None
    ):
        return plain
    targets = variable_numbers(network, target)
    if not targets or len(set(targets)) < len(targets):
        raise InvalidQuery("a posterior needs one or more different variables")
    situation = situate(network, read_evidence(network, evidence), exact=exact, engine=engine)
    variables = [network.variables[number] for number in targets]
    cells = joint(situation, targets)
    return distribution_of([one.name for one in variables], [one.states for one in variables], cells, exact)


def _plain_posterior(network: Network, target: Any, evidence: Any) -> Distribution | None:
    """The commonest case, with no overhead: exactly spelt names, one target, and an answer that doubles hold.

    For anything else, every error included, it returns None and leaves the question to the general way.
    """
    index, variables = network.index, network.variables
    try:
        number = index[target]
        observed = {
            (at := index[name]): variables[at].states.positions[state] for name, state in evidence.items()
        }
    except (KeyError, TypeError, AttributeError):
        return None
    if number in observed or network.decisions:
        return None
    implied = with_implied(network, observed)
    try:
        problem, covered = _remembered(network, number, implied)
        outcome = problem.run(implied)
    except TooLarge:
        return None
    (cells,) = outcome.proportions()
    total = sum(cells.tolist()) if len(cells) < 50 else np.add.reduce(cells)
    if (
        not total
        or outcome.arithmetic is LOGS
        or not (covered is None or is_possible(network, implied, covered))
    ):
        return None
    return Distribution((target,), (variables[number].states,), cells / total)


def _remembered(network: Network, target: int, observed: Observed) -> tuple[Problem, Collection[int] | None]:
    """The problem, and the variables that it covers; None if it catches impossible evidence by itself.

    It depends on which variables are observed, and never on their states.
    """
    key = (target, *observed)
    found: tuple[Problem, Collection[int] | None, int] | None = network.memo.entries.get(key)
    if found is None:
        problem = requisite_problem(network, (target,), observed)
        found = network.memo.put(key, (problem, set(problem.members), 1))
    elif found[2] < _PATIENCE:
        network.memo.put(key, (found[0], found[1], found[2] + 1))
    elif found[2] == _PATIENCE:
        found = network.memo.put(key, (*_settled(network, target, observed, found[0]), _PATIENCE + 1))
    return found[0], found[1]


def _settled(
    network: Network, target: int, observed: Observed, first: Problem
) -> tuple[Problem, set[int] | None]:
    """A better plan, folded. It takes in the check for impossible evidence, unless that would be dear."""
    checks = could_clash(network, observed, first.members)
    problem = problem_of(network, [*first.members, *checks], observed, (target,), uses=_REPEATED_USES)
    covered = None
    if problem.plan.cost > 3 * first.plan.cost + _CHECK_COST * len(checks):
        problem, covered = first, set(first.members)
    return Problem((), *fold(problem.tables, problem.axes, problem.plan)), covered
