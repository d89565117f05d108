"""Posteriors in a situation: of one set of variables, or of several sets from one pass up and down."""

from __future__ import annotations

from collections.abc import Sequence

from bnkit.engine import numbers, table
from bnkit.engine.numbers import Numbers
from bnkit.engine.reverse import with_gradients
from bnkit.inference.possibility import is_possible
from bnkit.inference.problem import problem_of, runs_exactly
from bnkit.inference.pruning import require_decided, requisite
from bnkit.inference.situation import Situation, clash
from bnkit.inference.weights import evidence_weight, weights, with_observed_axes


def joint(situation: Situation, variables: Sequence[int]) -> Numbers:
    """The posterior, with an axis for each variable."""
    network, evidence = situation.network, situation.evidence
    require_decided(network, variables, evidence)
    posterior = normalised(situation, weights(network, evidence, variables, situation.exact))
    if situation.engine == "pgmpy":
        from bnkit.inference.pgmpy_engine import pgmpy_joint

        return pgmpy_joint(network, evidence, variables, posterior)
    return posterior


def normalised(situation: Situation, cells: Numbers) -> Numbers:
    total = numbers.total(cells)
    if not numbers.sign(total).any():
        raise clash(situation.base, situation.findings)
    return numbers.divide(cells, total)


def joints(situation: Situation, scopes: Sequence[Sequence[int]]) -> list[Numbers]:
    """The posterior of each scope. It is the gradient by a table of ones over that scope, rescaled."""
    if len(scopes) < 2 or situation.engine == "pgmpy":
        return [joint(situation, scope) for scope in scopes]
    network, evidence = situation.network, situation.evidence
    targets = list(dict.fromkeys(variable for scope in scopes for variable in scope))
    require_decided(network, targets, evidence)
    members, _ = requisite(network.inputs, network.users, targets, evidence)
    if not is_possible(network, evidence, set(members)):
        raise clash(situation.base, situation.findings)
    free = [tuple(variable for variable in scope if variable not in evidence) for scope in scopes]
    shapes = {scope: tuple(network.space.sizes[variable] for variable in scope) for scope in free}
    ones = {shape: table.ones(shape) for shape in set(shapes.values())}
    problem = problem_of(
        network, members, evidence, extra=[(one, ones[shapes[one]]) for one in shapes], uses=3
    )
    first = len(problem.members)
    problem = problem._replace(plan=with_gradients(problem.plan, range(first, first + len(shapes))))
    outcome = problem.run(evidence, runs_exactly(network, problem, situation.exact))
    found = {
        scope: normalised(situation, outcome.numbers(output, scope)) for output, scope in enumerate(shapes, 1)
    }
    return [
        with_observed_axes(network, evidence, scope, found[own])
        for scope, own in zip(scopes, free, strict=True)
    ]


def findings_weight(situation: Situation) -> Numbers:
    """The probability of the findings, times any likelihoods."""
    weight = evidence_weight(situation.network, situation.evidence, situation.exact)
    return numbers.multiply(weight, situation.scale)
