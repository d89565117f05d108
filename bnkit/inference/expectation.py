"""The distribution, mean and variance of any expression.

The expression is evaluated in every cell of the posterior of its variables. Each result starts with an axis for
each variable of `applied.each`.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from bnkit.compile.lower import SMALL, classify
from bnkit.engine.contraction import Scope
from bnkit.inference.evidence import AppliedEvidence, lowering_for, undefined_error
from bnkit.inference.posterior import joint, joints, summed_for_each
from bnkit.language.evaluate import Undefined, evaluate, full_grid, require_table
from bnkit.model.expression import Apply, Expression, InState, Parameter, Reference, leaves, variables_in
from bnkit.model.network import Network
from bnkit.model.states import States
from bnkit.numeric import numbers
from bnkit.numeric.array import Numbers
from bnkit.numeric.extended import Extended

_FEW_VARIABLES = 3


def lowered(
    applied: AppliedEvidence, expressions: Sequence[Expression], *, together: bool = False
) -> tuple[AppliedEvidence, list[Expression]]:
    """The expressions over few variables each, and the evidence with the auxiliary tables that this took."""
    if all(len(variables_in(expression)) < 2 for expression in expressions):
        return applied, list(expressions)
    lowering = lowering_for(applied.network)
    short = lowering.shrink_together(expressions) if together else list(map(lowering.shrink, expressions))
    return applied._replace(network=applied.network.extended(lowering.auxiliary)), short


def values_over(
    applied: AppliedEvidence, expression: Expression, axes: Sequence[int], posterior: Numbers
) -> Any:
    """The expression in each cell of a posterior with these axes. It need have no value where that is 0."""
    grid = full_grid(axes, lambda variable: applied.network.variables[variable].states)
    try:
        return evaluate(expression, grid, posterior > 0)
    except Undefined as fault:
        raise undefined_error(applied.network, expression, grid.first(fault.where), fault) from None


def _scope(applied: AppliedEvidence, *expressions: Expression) -> Scope:
    return tuple([variable for variable in variables_in(*expressions) if variable not in applied.each])


def _shape_of_each(applied: AppliedEvidence) -> tuple[int, ...]:
    return applied.network.cardinalities.shape(applied.each)


def distribution(applied: AppliedEvidence, expressions: Sequence[Expression]) -> tuple[list[States], Numbers]:
    """The values that each expression takes, and their joint posterior."""
    variables = applied.network.variables
    plain = [expression.variable for expression in expressions if isinstance(expression, Reference)]
    if len(set(plain)) == len(expressions):
        require_table(len(variables[variable].states) for variable in plain)
        return [variables[variable].states for variable in plain], joint(applied, plain)
    applied, expressions = lowered(applied, expressions, together=True)
    scope = _scope(applied, *expressions)
    axes, posterior = (*applied.each, *scope), joint(applied, scope)
    live = posterior > 0
    shape, taken = list(_shape_of_each(applied)), []
    # For each cell that can occur, its place in the result.
    places = np.flatnonzero(live) // applied.network.cardinalities.cells(scope)
    for expression in expressions:
        if isinstance(expression, Reference):
            states = applied.network.variables[expression.variable].states
            positions = np.nonzero(live)[axes.index(expression.variable)]
        else:
            values = values_over(applied, expression, axes, posterior)
            full = (
                values.broadcast_to(live.shape)
                if isinstance(values, Numbers)
                else np.broadcast_to(values, live.shape)
            )
            states, positions = classify(full[live], expression)
        taken.append(states)
        shape.append(len(states))
        require_table(shape)
        places = places * len(states) + positions
    return taken, numbers.totals_by(posterior[live], places, math.prod(shape)).reshape(shape)


def labels_of(network: Network, targets: Sequence[Expression]) -> tuple[str, ...]:
    """What to call each target in a result."""
    return tuple(
        [network.variables[one.variable].name if isinstance(one, Reference) else one.text for one in targets]
    )


def chances(applied: AppliedEvidence, condition: Expression) -> tuple[Numbers, Numbers]:
    """The probabilities that a condition holds and that it does not, each to full precision."""
    if isinstance(condition, InState) and not applied.each:
        yes, no = numbers.parted(joint(applied, (condition.variable,)), condition.states)
    else:
        _, both = distribution(applied, [condition])
        yes, no = both[..., 0], both[..., 1]
    # With its rest, 1 - P(…) keeps its digits, and a near certainty is not shown as 1.
    return yes.with_rest(numbers.inexact(no)) if isinstance(yes, Extended) else yes, no


def expectation(applied: AppliedEvidence, expression: Expression) -> Numbers:
    """The mean. That of a sum is the sum of its terms' means, so a long count needs no chain of partial sums.

    >>> from bnkit.inference.evidence import apply_findings
    >>> from bnkit.language.questions import read_question
    >>> urn = bnkit.load("urn")
    >>> (query,) = read_question(urn, "E(K)").queries
    >>> expectation(apply_findings(urn), query.targets[0]).floats().round(9)
    array([50.])
    """
    # A small expression is taken whole, so that 1 - p keeps its digits where p is nearly 1.
    scope = _scope(applied, expression)
    whole = len(scope) == 1 or (
        len(scope) <= _FEW_VARIABLES and applied.network.cardinalities.cells(scope) <= SMALL
    )
    applied, terms = (applied, [expression]) if whole else lowered(applied, list(terms_of(expression)))
    scopes = [_scope(applied, term) for term in terms]
    mean: Numbers = numbers.ZERO
    for term, scope, posterior in zip(terms, scopes, joints(applied, scopes), strict=True):
        values = applied.method.operand(values_over(applied, term, (*applied.each, *scope), posterior))
        mean += summed_for_each(applied, posterior * values).reshape(_shape_of_each(applied))
    return mean


def terms_of(expression: Expression) -> Iterator[Expression]:
    """Expressions that add up to this one."""
    if isinstance(expression, Apply) and expression.operator in ("*", "/", "minus"):
        # A constant factor or divisor goes to each term: -10 * count(…) is a sum too.
        parts = expression.arguments
        varying = [at for at, part in enumerate(parts) if _is_random(part)]
        if len(varying) == 1 and (expression.operator != "/" or varying == [0]):
            (at,) = varying
            for term in terms_of(parts[at]):
                yield replace(expression, arguments=(*parts[:at], term, *parts[at + 1 :]))
            return
    if not isinstance(expression, Apply) or expression.operator not in ("+", "-"):
        yield expression
        return
    for position, argument in enumerate(expression.arguments):
        subtracted = expression.operator == "-" and position > 0
        for term in terms_of(argument):
            yield Apply("minus", (term,), "number", term.text) if subtracted else term


def _is_random(expression: Expression) -> bool:
    """A parameter that moves along an axis is still a constant in each case."""
    return any(variables_in(leaf) for leaf in leaves(expression) if not isinstance(leaf, Parameter))


def variance(applied: AppliedEvidence, expression: Expression) -> Numbers:
    """The variance, to full precision however small it is beside the mean."""
    applied, (short,) = lowered(applied, [expression])
    scope = _scope(applied, short)
    posterior = joint(applied, scope)
    values = applied.method.operand(values_over(applied, short, (*applied.each, *scope), posterior))
    values = values.broadcast_to(posterior.shape)
    rows = (-1, applied.network.cardinalities.cells(scope))
    posterior, values = posterior.reshape(rows), values.reshape(rows)
    # Measured from the likeliest value, so that the rounding of the mean is not taken for spread.
    likeliest = posterior.logs().argmax(1)
    gaps = values - values[np.arange(len(likeliest)), likeliest][:, None]
    gaps -= (posterior * gaps).sum(1)
    return (posterior * gaps * gaps).sum(1).reshape(_shape_of_each(applied))
