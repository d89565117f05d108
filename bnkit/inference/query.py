"""Answering a question that is written as text."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import compress

from bnkit import limits
from bnkit.engine import numbers
from bnkit.engine.numbers import Numbers
from bnkit.engine.rational import Rational
from bnkit.errors import InvalidQuery
from bnkit.inference import expressions
from bnkit.inference.assignments import most_probable
from bnkit.inference.independence import open_path
from bnkit.inference.problem import not_rational
from bnkit.inference.results import (
    INFINITY,
    Answer,
    Choice,
    Independence,
    Result,
    distribution_of,
    value_of,
    values_of,
)
from bnkit.inference.situation import Situation, situate
from bnkit.language.evaluate import NO_VARIABLES, Undefined, evaluate
from bnkit.language.questions import Evidence, read_evidence, read_question
from bnkit.model.expression import Apply, Expression, Lookup, Reference, variables_in
from bnkit.model.network import Network
from bnkit.model.question import Ask, Question


def query(
    network: Network,
    question: str,
    evidence: Evidence = None,
    *,
    exact: bool | None = None,
    top: int = 1,
    engine: str = "bnkit",
) -> Result:
    """Answer a question such as `P(Door3 | host opens 2)`. `evidence` joins every ask in it.

    A fraction is found where that is cheap; `exact=True` insists on one and `exact=False` does not look.
    `top` is how many assignments `MAP` and `MPE` rank.
    """
    with limits.within_the_stack():
        read = read_question(network, question, read_evidence(network, evidence))
        return answer(network, read, exact=exact, top=top, engine=engine)


def answer(
    network: Network, question: Question, *, exact: bool | None = None, top: int = 1, engine: str = "bnkit"
) -> Result:
    typed, text, ask = str(question.typed), question.text, question.asks[0]
    if question.arithmetic is not None or ask.kind in ("P", "odds", "E", "Var"):
        number = number_for(network, question, exact=exact, engine=engine)
        return Answer(typed, text, INFINITY if number is None else value_of(number))
    if ask.kind == "independent":
        first, second = (variables_in(target)[0] for target in ask.targets)
        return Independence(typed, text, open_path(network, first, second, ask.known))
    if ask.kind == "best":
        return _choice(network, question, exact, engine)
    situation = situate(network, ask.findings, exact=exact, engine=engine)
    if ask.kind == "dist":
        states, cells = expressions.distribution(situation, ask.targets)
        if exact and any(one.values is not None and not isinstance(one.values, Rational) for one in states):
            raise not_rational("one of the values")
        return distribution_of(labels_of(network, ask.targets), states, cells, bool(exact), typed, text)
    return most_probable(
        situation, variables_in(*ask.targets) if ask.kind == "MAP" else None, top, typed, text
    )


def labels_of(network: Network, targets: Sequence[Expression]) -> list[str]:
    return [
        network.variables[one.variable].name if isinstance(one, Reference) else one.text for one in targets
    ]


def _choice(network: Network, question: Question, exact: bool | None, engine: str) -> Choice:
    from bnkit.inference.decisions import best_options, unseen

    ask = question.asks[0]
    (decision,) = variables_in(*ask.targets)
    values, best = best_options(network, decision, ask.findings, exact=exact, engine=engine)
    name, options = network.variables[decision][:2]
    by_option = dict(zip(options, values_of(values), strict=True))
    averaged = tuple(network.variables[one].name for one in unseen(network, decision, ask.findings))
    return Choice(
        str(question.typed), question.text, name, tuple(compress(options, best)), by_option, averaged
    )


def number_for(
    network: Network, question: Question, *, exact: bool | None = None, engine: str = "bnkit"
) -> Numbers | None:
    """The answer to a question whose answer is a number; None if it is infinite."""
    found = [
        _number(situate(network, ask.findings, exact=exact, engine=engine), ask) for ask in question.asks
    ]
    result = found[0] if question.arithmetic is None else combined(question.arithmetic, found)
    if exact and result is not None and not isinstance(result, Rational):
        raise not_rational("a formula in the question")
    return result


def _number(situation: Situation, ask: Ask) -> Numbers | None:
    target = ask.targets[0]
    if ask.kind in ("E", "Var"):
        return (expressions.expectation if ask.kind == "E" else expressions.variance)(situation, target)
    yes, no = expressions.chances(situation, target)
    if ask.kind == "P":
        return yes
    return numbers.divide(yes, no) if numbers.sign(no).any() else None


def combined(arithmetic: Expression, found: list[Numbers | None]) -> Numbers | None:
    """A likelihood ratio may be infinite, so the outermost division is allowed a divisor of 0."""

    def filled(part: Expression) -> Expression:
        if isinstance(part, Apply):
            return Apply(part.operator, tuple(map(filled, part.arguments)), part.type)
        if not isinstance(part, Reference):
            return part
        value = found[part.variable]
        if value is None:
            raise InvalidQuery(f"{part.text} is infinite, so it cannot be used in arithmetic")
        return Lookup((), value)

    whole = filled(arithmetic)
    try:
        if isinstance(whole, Apply) and whole.operator == "/":
            top, bottom = (numbers.sign(evaluate(part, NO_VARIABLES)).item() for part in whole.arguments)
            if top > 0 and bottom == 0:
                return None
        result: Numbers = evaluate(whole, NO_VARIABLES)
    except Undefined as fault:
        raise InvalidQuery(f"{arithmetic.text} {fault.problem}") from None
    return result
