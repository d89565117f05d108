"""A question that is put again and again, to a network whose numbers are being moved."""

from __future__ import annotations

from collections.abc import Callable
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from bnkit.analysis.curves import Curve
from bnkit.engine import numbers
from bnkit.engine.numbers import Numbers
from bnkit.errors import Error, InvalidQuery
from bnkit.inference.decisions import option_values
from bnkit.inference.query import number_for
from bnkit.language.names import Names
from bnkit.language.questions import Evidence, read_evidence, read_question
from bnkit.language.resolve import Resolver
from bnkit.model.expression import Apply, variables_in
from bnkit.model.network import Network
from bnkit.model.question import Question

# The network in which one input has the given value.
Knob = Callable[[Fraction], Network]
# Stands for infinite odds, of which a search needs to know only that they are past the threshold.
_VAST = numbers.constant(2**1000)


class Gauge(NamedTuple):
    """The question is kept as text, since a parameter may be part of it. While no parameter moves, `fixed` spares
    reading it again. `denied` turns a `P` into that of the opposite."""

    typed: str
    evidence: Evidence
    exact: bool | None
    engine: str
    fixed: Question | None = None
    denied: bool = False

    def read(self, network: Network) -> Question:
        question = self.fixed or read_question(network, self.typed, read_evidence(network, self.evidence))
        if not self.denied:
            return question
        (ask,) = question.asks
        return question._replace(asks=(ask._replace(targets=(Apply("not", ask.targets, "condition"),)),))

    def answer(self, network: Network, exact: bool | None) -> Numbers | None:
        """The number, or None if it is infinite; for `best`, each option's expected utility."""
        question = self.read(network)
        if kind_of(question) == "best":
            findings = question.asks[0].findings
            return option_values(network, decision_of(question), findings, exact=exact, engine=self.engine)
        return number_for(network, question, exact=exact, engine=self.engine)

    def curve(self, knob: Knob, height: Callable[[Numbers], Numbers]) -> Curve:
        """Something made from the answer, as the knob turns. It has no value where the scenario is not valid."""
        known: dict[tuple[Fraction, bool], Numbers | None] = {}

        def at(point: Fraction, exact: bool) -> Numbers | None:
            if (point, exact) not in known:
                try:
                    answer = self.answer(knob(point), None if exact and self.exact is not False else False)
                    known[point, exact] = height(_VAST if answer is None else answer)
                except Error:
                    known[point, exact] = None
            return known[point, exact]

        return at


def kind_of(question: Question) -> str:
    return question.asks[0].kind if question.arithmetic is None else "arithmetic"


def decision_of(question: Question) -> int:
    return variables_in(*question.asks[0].targets)[0]


def ranked(values: Numbers) -> list[int]:
    """Positions from the greatest value down, and in their own order where they tie."""
    return [int(one) for one in np.argsort(-numbers.distinct(values)[1], kind="stable")]


def excess(a: Numbers, b: Numbers) -> Numbers:
    """`a - b`, and 0 where they tie."""
    return numbers.where(numbers.tied(a, b), numbers.ZERO, numbers.subtract(a, b))


def rival(values: Numbers, option: int) -> int:
    return next(other for other in ranked(values) if other != option)


def lead(values: Numbers, option: int) -> Numbers:
    """How far an option is ahead of the best of the others."""
    return excess(numbers.pick(values, option), numbers.pick(values, rival(values, option)))


def read_threshold(network: Network, question: Question, threshold: object) -> Numbers:
    """A number or a formula over the parameters; by default one half."""
    if kind_of(question) == "best":
        if threshold is not None:
            raise InvalidQuery("a decision flips where two options tie", fix="Leave out the threshold.")
        return numbers.ZERO
    text = "1/2" if threshold is None else str(threshold)
    resolver = Resolver(text, Names(network.parameters))
    try:
        value = resolver.constant(resolver.root())
    except InvalidQuery as error:
        raise InvalidQuery(
            f"the threshold: {error.message}", error.where, "Write a number, such as 0.9."
        ) from None
    if kind_of(question) == "P" and not 0 <= numbers.floats(value).item() <= 1:
        raise InvalidQuery(f"a probability never crosses {text}", fix="Write it like 0.9 or 90%.")
    return value
