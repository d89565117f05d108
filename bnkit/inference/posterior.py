"""`posterior`: the quickest way to one distribution."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from bnkit.engine.arithmetic import LOGS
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
# The multiplications that take as long as one small step, or looking for a witness in one table.
_STEP_COST = 2_000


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
        problem, possible, _ = _prepared(network, number, implied)
        outcome = problem.run(implied)
    except TooLarge:
        return None
    (cells,) = outcome.proportions()
    total = sum(cells.tolist()) if len(cells) < 50 else np.add.reduce(cells)
    if not total or outcome.arithmetic is LOGS or (possible and not possible(network, implied)):
        return None
    return Distribution((target,), (variables[number].states,), cells / total)


class _Prepared(NamedTuple):
    """It depends on which variables are observed, and never on their states.

    `possible` is None if the problem catches impossible evidence by itself.
    """

    problem: Problem
    possible: Callable[[Network, Observed], bool] | None
    times_asked: int


def _prepared(network: Network, target: int, observed: Observed) -> _Prepared:
    key = (target, *observed)
    found: _Prepared | None = network.memo.entries.get(key)
    if found is None:
        problem = requisite_problem(network, (target,), observed)
        found = _Prepared(problem, partial(is_possible, covered=set(problem.members)), 1)
    elif found.times_asked > _PATIENCE:
        return found
    elif found.times_asked < _PATIENCE:
        found = _Prepared(found.problem, found.possible, found.times_asked + 1)
    else:
        found = _settled(network, target, observed, found.problem)
    return network.memo.put(key, found)


def _settled(network: Network, target: int, observed: Observed, first: Problem) -> _Prepared:
    """A better plan, folded. It takes in the check for impossible evidence, unless that would be dear."""
    checks = could_clash(network, observed, first.members)
    both = first
    if checks or first.plan.cost > _STEP_COST * len(first.members):
        both = problem_of(network, [*first.members, *checks], observed, (target,), uses=_REPEATED_USES)
    if both.plan.cost <= 3 * first.plan.cost + _STEP_COST * len(checks):
        return _Prepared(both.folded(), None, _PATIENCE + 1)
    check = problem_of(network, checks, observed).folded()
    possible = partial(is_possible, covered=set(first.members), check=check)
    return _Prepared(first.folded(), possible, _PATIENCE + 1)
