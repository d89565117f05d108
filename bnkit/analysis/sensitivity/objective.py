"""The objective: the question whose answer is followed while an input moves, and the conclusion drawn from it.

Every conclusion is treated as a contest that the highest score wins. For a decision the scores are the options'
expected utilities. For a number there are two: "above" scores the answer, and "below" scores the threshold. A flip
point is then a change of winner, whatever the question.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from fractions import Fraction
from itertools import compress
from typing import NamedTuple

from bnkit.analysis.rounding import exactly, fraction_near, fractions_near, shares_of
from bnkit.errors import InvalidQuery
from bnkit.inference.method import CHEAP_FRACTIONS, Method
from bnkit.inference.parametric import Answers
from bnkit.inference.values import INFINITY, Value, value_of, values_of
from bnkit.language.findings import Evidence, read_evidence
from bnkit.language.names import Names
from bnkit.language.questions import read_question
from bnkit.language.resolve import Resolver
from bnkit.model.expression import Apply, Constant, Expression, Reference, variables_in
from bnkit.model.network import Network
from bnkit.model.question import (
    BestQuery,
    DistributionQuery,
    OddsQuery,
    ProbabilityQuery,
    Query,
    Question,
    RatioQuery,
)
from bnkit.numeric import numbers
from bnkit.numeric.array import Numbers
from bnkit.numeric.rational import Rational

ABOVE, BELOW = "above", "below"
# Floats this close, relative to their size, may differ only by rounding.
TIE = Fraction(str(numbers.TIE))
# Stands for an infinite answer, of which a search needs to know only that it is past the threshold.
VAST = Fraction(2**4000)
LONG = 10**24
_ONE = Constant(Fraction(1), "number")


class Sample(NamedTuple):
    """The contest at one value of an input. Scores within `noise` of each other tie; it is 0 for fractions."""

    scores: Mapping[str, Fraction]
    noise: Fraction
    winners: frozenset[str]
    exact: bool

    @property
    def ranking(self) -> list[str]:
        """From the highest score down, and in their own order where they tie."""
        best = [name for name in self.scores if name in self.winners]
        others = [name for name in self.scores if name not in self.winners]
        return best + sorted(others, key=self.scores.__getitem__, reverse=True)

    @property
    def is_long(self) -> bool:
        """Whether some score is a fraction with too many digits for anything that follows from it to be short."""
        return any(score.denominator >= LONG for score in self.scores.values())

    def lead(self, one: str, other: str) -> Fraction:
        """How far one is ahead of the other. An option that does not exist here is far behind."""
        return self.scores.get(one, -VAST) - self.scores.get(other, -VAST)


class Objective(NamedTuple):
    """`typed` is kept beside the `question` that was read from it, since a parameter may be part of it.

    `threshold` is None for a decision, and for a number that has none.
    """

    network: Network
    question: Question
    typed: str
    evidence: Evidence
    threshold: Numbers | None
    method: Method = CHEAP_FRACTIONS

    @property
    def kind(self) -> type[Query] | None:
        """The kind of question."""
        return kind_of(self.question)

    @property
    def has_conclusion(self) -> bool:
        """Whether there is anything to flip."""
        return self.kind is BestQuery or self.threshold is not None

    def read(self, network: Network) -> Question:
        """The question, read again for a network in which something has moved."""
        return read_question(network, self.typed, read_evidence(network, self.evidence))

    def samples(self, answers: Answers) -> Iterator[Sample | None]:
        """The contest in each row of the answers, or None where there is no answer."""
        cells, complements = fractions_near(answers.cells), fractions_near(answers.complements)
        width = len(answers.labels)
        for row, present in enumerate(answers.present.tolist()):
            if row in answers.failures:
                yield None
                continue
            scores = answers.fractions.get(row) or {
                label: cells[row * width + column]
                for column, label in enumerate(answers.labels)
                if present[column]
            }
            exact = row in answers.fractions or isinstance(answers.cells, Rational)
            noise = Fraction(0) if exact else TIE * max(map(abs, scores.values()))
            if self.kind is BestQuery:
                best = [label for label, wins in zip(answers.labels, answers.best[row], strict=True) if wins]
                # The solver also knows how large the utilities were that cancelled.
                spread = max(scores.values()) - min(scores[label] for label in best)
                yield Sample(scores, max(noise, spread), frozenset(best), exact)
            elif answers.infinite[row]:
                yield self._against_threshold(VAST, Fraction(0), False)
            elif self.kind is ProbabilityQuery and not exact and scores[""] > 0.5:
                # Near 1 a double has no digits to spare, while the complement has them all.
                yield self._against_threshold(1 - complements[row], TIE * abs(complements[row]), exact)
            else:
                yield self._against_threshold(scores[""], noise, exact)

    def _against_threshold(self, answer: Fraction, noise: Fraction, exact: bool) -> Sample:
        scores = {ABOVE: answer, BELOW: fraction_near(self.threshold or numbers.ZERO)}
        top = max(scores.values())
        winners = frozenset(side for side in scores if top - scores[side] <= noise)
        return Sample(scores, noise, winners, exact)

    def values(self, answers: Answers) -> list[dict[str, Value]]:
        """Each row of the answers as it is shown, by label. It is empty where there is no answer."""
        rows = []
        for row, present in enumerate(answers.present):
            labels = list(compress(answers.labels, present))
            cells = answers.cells[row, present]
            if not labels:
                values = []
            elif answers.infinite[row]:
                values = [INFINITY]
            elif row in answers.fractions:
                values = [exactly(answers.fractions[row][label]) for label in labels]
            elif self.kind is DistributionQuery:
                values = shares_of(cells)
            elif self.kind is BestQuery or isinstance(cells, Rational):
                values = values_of(cells)
            else:
                rest = numbers.inexact(answers.complements[row, present])
                values = [value_of(numbers.inexact(cells).with_rest(rest))]
            rows.append(dict(zip(labels, values, strict=True)))
        return rows


def kind_of(question: Question) -> type[Query] | None:
    """The type of a lone query; None for arithmetic on several.

    >>> kind_of(read_question(bnkit.load("taxi"), "odds(Green)", ())).keyword
    'odds'
    """
    return type(question.queries[0]) if question.arithmetic is None else None


def read_threshold(network: Network, question: Question, threshold: object) -> Numbers | None:
    """The threshold that is given. Failing that it is 1/2 for a `P`, 1 for odds, an `LR` or a ratio of
    probabilities, and None for any other number, since only the user knows what value of a mean would matter.

    >>> taxi = bnkit.load("taxi")
    >>> read_threshold(taxi, read_question(taxi, "P(Green)", ()), None).fractions()
    [Fraction(1, 2)]
    """
    kind = kind_of(question)
    if threshold is None:
        if kind is ProbabilityQuery:
            return numbers.constant(Fraction(1, 2))
        return numbers.ONE if kind in (OddsQuery, RatioQuery) or _is_ratio(question) else None
    if kind is BestQuery:
        raise InvalidQuery("a decision flips where two options tie", fix="Leave out the threshold.")
    if kind is DistributionQuery:
        raise InvalidQuery("a distribution has no one threshold", fix="Ask for one state, or leave it out.")
    value = threshold_value(network, threshold)
    if kind is ProbabilityQuery and not 0 <= fraction_near(value) <= 1:
        raise InvalidQuery(f"a probability never crosses {threshold}", fix="Write it like 0.9 or 90%.")
    return value


def threshold_value(network: Network, threshold: object) -> Numbers:
    """A number, or a formula over the parameters as they are now.

    >>> threshold_value(bnkit.load("taxi"), "1 - accuracy").fractions()
    [Fraction(1, 5)]
    """
    resolver = Resolver(str(threshold), Names(network.parameters))
    try:
        return resolver.constant(resolver.root())
    except InvalidQuery as error:
        raise InvalidQuery(
            f"the threshold: {error.message}", error.where, "Write a number, such as 0.9."
        ) from None


def _is_ratio(question: Question) -> bool:
    """Whether it multiplies and divides only odds, LRs, and probabilities that stand over and under the line."""
    if question.arithmetic is None:
        return False
    lines = set()
    for factor, over in _factors(question.arithmetic, True):
        kinds = {type(question.queries[number]) for number in variables_in(factor)}
        if kinds == {ProbabilityQuery} and _is_probability(factor):
            lines.add(over)
        elif not (kinds in ({OddsQuery}, {RatioQuery}) and isinstance(factor, Reference)):
            return False
    return len(lines) != 1


def _factors(expression: Expression, over: bool) -> Iterator[tuple[Expression, bool]]:
    """The factors of a product or quotient, each with whether it stands over the line."""
    if isinstance(expression, Apply) and expression.operator == "*":
        for factor in expression.arguments:
            yield from _factors(factor, over)
    elif isinstance(expression, Apply) and expression.operator == "/":
        top, bottom = expression.arguments
        yield from _factors(top, over)
        yield from _factors(bottom, not over)
    elif expression != _ONE:
        yield expression, over


def _is_probability(expression: Expression) -> bool:
    """Whether it is made from probabilities as another one would be: as `1 - P(a)` is, or a mixture."""
    if not isinstance(expression, Apply) or not variables_in(expression):
        return True
    if expression.operator == "-":
        return expression.arguments[0] == _ONE and _is_probability(expression.arguments[-1])
    if expression.operator == "/":
        top, bottom = expression.arguments
        return _is_probability(top) and not variables_in(bottom)
    return expression.operator in ("+", "*") and all(map(_is_probability, expression.arguments))
