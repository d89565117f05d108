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
from bnkit.inference.problem import Observed, Problem
from bnkit.inference.results import Distribution, distribution_of
from bnkit.inference.situation import situate, with_implied
from bnkit.inference.weights import requisite_problem
from bnkit.language.questions import Evidence, read_evidence, variable_number
from bnkit.model.network import Network

# A question that comes a second time will come again, so its plan is worth this much more search.
_REPEATED_USES = 20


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
    targets = [variable_number(network, name) for name in ([target] if isinstance(target, str) else target)]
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
        problem, members = _remembered(network, number, implied)
        outcome = problem.run(implied)
    except TooLarge:
        return None
    (cells,) = outcome.proportions()
    total = sum(cells.tolist()) if len(cells) < 50 else np.add.reduce(cells)
    if not total or outcome.arithmetic is LOGS or not is_possible(network, implied, members):
        return None
    return Distribution((target,), (variables[number].states,), cells / total)


def _remembered(network: Network, target: int, observed: Observed) -> tuple[Problem, Collection[int]]:
    """A plan depends on which variables are observed, and not on their states. No answer is ever kept."""
    key = (target, *observed)
    found: tuple[Problem, Collection[int], bool] | None = network.memo.entries.get(key)
    if found is None:
        problem = requisite_problem(network, (target,), observed)
        found = network.memo.put(key, (problem, set(problem.members), False))
    elif not found[2]:
        better = requisite_problem(network, (target,), observed, _REPEATED_USES)
        found = network.memo.put(
            key, (_folded(min(found[0], better, key=lambda one: one.plan.cost)), found[1], True)
        )
    return found[0], found[1]


def _folded(problem: Problem) -> Problem:
    varying = [axes is not scope for axes, scope in zip(problem.axes, problem.plan.scopes, strict=False)]
    folded = fold(problem.plan, problem.tables, varying)
    if folded is None:
        return problem
    tables = [*(problem.tables[slot] for slot in folded.kept), *folded.made]
    axes = [
        *(problem.axes[slot] for slot in folded.kept),
        *folded.plan.scopes[len(folded.kept) : len(tables)],
    ]
    return Problem((), tables, axes, folded.plan)
