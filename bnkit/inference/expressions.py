"""The distribution, mean and variance of any expression."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np

from bnkit.engine import numbers
from bnkit.engine.numbers import Numbers
from bnkit.engine.wide import Wide
from bnkit.inference.joint import joint, joints
from bnkit.inference.situation import Situation, extended, lowering_for, undefined_error
from bnkit.language.evaluate import Undefined, evaluate, full_grid, require_table
from bnkit.language.lower import classify
from bnkit.model.expression import Apply, Expression, Reference, variables_in
from bnkit.model.states import States


def lowered(
    situation: Situation, expressions: Sequence[Expression], *, together: bool = False
) -> tuple[Situation, list[Expression]]:
    """The expressions over few variables each, and the situation with the hidden tables that this took."""
    if all(len(variables_in(expression)) < 2 for expression in expressions):
        return situation, list(expressions)
    lowering = lowering_for(situation.network)
    short = lowering.shrink_together(expressions) if together else list(map(lowering.shrink, expressions))
    return situation._replace(network=extended(situation.network, lowering.hidden)), short


def values_over(
    situation: Situation, expression: Expression, scope: Sequence[int], posterior: Numbers
) -> Any:
    """The expression in each cell of the posterior. It need have no value where the posterior is 0."""
    grid = full_grid(scope, lambda variable: situation.network.variables[variable].states)
    try:
        return evaluate(expression, grid, numbers.sign(posterior) > 0)
    except Undefined as fault:
        raise undefined_error(situation.network, expression, grid.first(fault.where), fault) from None


def distribution(situation: Situation, expressions: Sequence[Expression]) -> tuple[list[States], Numbers]:
    """The values that each expression takes, and their joint posterior."""
    variables = situation.network.variables
    plain = [expression.variable for expression in expressions if isinstance(expression, Reference)]
    if len(set(plain)) == len(expressions):
        require_table(len(variables[variable].states) for variable in plain)
        return [variables[variable].states for variable in plain], joint(situation, plain)
    situation, expressions = lowered(situation, expressions, together=True)
    scope = variables_in(*expressions)
    posterior = joint(situation, scope)
    live = numbers.sign(posterior) > 0
    axes: list[States] = []
    groups = np.zeros(int(live.sum()), np.intp)
    for expression in expressions:
        if isinstance(expression, Reference):
            states = situation.network.variables[expression.variable].states
            positions = np.nonzero(live)[scope.index(expression.variable)]
        else:
            values = values_over(situation, expression, scope, posterior)
            if isinstance(values, np.ndarray):
                states, positions = classify(np.broadcast_to(values, live.shape)[live], expression)
            else:
                states, positions = classify(
                    numbers.pick(numbers.spread(values, live.shape), live), expression
                )
        axes.append(states)
        require_table(map(len, axes))
        groups = groups * len(states) + positions
    shape = [len(states) for states in axes]
    totals = numbers.totals_by(numbers.pick(posterior, live), groups, int(np.prod(shape)))
    return axes, totals.moved(lambda part: part.reshape(shape))


def chances(situation: Situation, condition: Expression) -> tuple[Numbers, Numbers]:
    """The probabilities that a condition holds and that it does not, each to full precision."""
    _, both = distribution(situation, [condition])
    yes, no = numbers.pick(both, 0), numbers.pick(both, 1)
    # With its rest, 1 - P(…) keeps its digits, and a near certainty is not shown as 1.
    return yes._replace(rest=numbers.inexact(no)) if isinstance(yes, Wide) else yes, no


def expectation(situation: Situation, expression: Expression) -> Numbers:
    """A sum's mean is the sum of its terms' means, so a long count needs no chain of partial sums."""
    situation, terms = lowered(situation, list(terms_of(expression)))
    scopes = [variables_in(term) for term in terms]
    means = [
        numbers.total(numbers.multiply(posterior, values_over(situation, term, scope, posterior)))
        for term, scope, posterior in zip(terms, scopes, joints(situation, scopes), strict=True)
    ]
    return reduce(numbers.add, means)


def terms_of(expression: Expression) -> Iterator[Expression]:
    """Expressions that add up to this one."""
    if isinstance(expression, Apply) and expression.operator in ("*", "/", "minus"):
        # A constant factor or divisor goes to each term: -10 * count(…) is a sum too.
        parts = expression.arguments
        varying = [at for at, part in enumerate(parts) if variables_in(part)]
        if len(varying) == 1 and (expression.operator != "/" or varying == [0]):
            (at,) = varying
            for term in terms_of(parts[at]):
                yield replace(expression, arguments=(*parts[:at], term, *parts[at + 1 :]))
            return
    if not isinstance(expression, Apply) or expression.operator not in ("+", "-"):
        yield expression
        return
    for position, argument in enumerate(expression.arguments):
        negative = expression.operator == "-" and position
        yield from (
            Apply("minus", (term,), "number", term.text) if negative else term for term in terms_of(argument)
        )


def variance(situation: Situation, expression: Expression) -> Numbers:
    situation, (short,) = lowered(situation, [expression])
    scope = variables_in(short)
    posterior = joint(situation, scope)
    values = values_over(situation, short, scope, posterior)
    gaps = numbers.subtract(values, numbers.total(numbers.multiply(posterior, values)))
    return numbers.total(numbers.multiply(posterior, numbers.multiply(gaps, gaps)))
