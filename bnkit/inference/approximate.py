"""Estimating the answer to a question by likelihood weighting, and saying how far to trust it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from bnkit.errors import InvalidQuery, NotEstimable, TooLarge
from bnkit.inference.evidence import apply_findings
from bnkit.inference.expectation import labels_of
from bnkit.inference.frames import frame_of
from bnkit.inference.likelihood_ratio import overlap
from bnkit.inference.likelihood_weighting import Outcome, WeightedOutcomes, outcomes_at, weighted_outcomes
from bnkit.inference.query import Quantities, answer, assumption_in, combined
from bnkit.inference.results import Independence, Result
from bnkit.inference.sampling import seed_or_new, whole_number
from bnkit.inference.values import ActsAsNumber, Value
from bnkit.language.evaluate import Undefined, evaluate, full_grid
from bnkit.language.findings import Evidence, read_evidence
from bnkit.language.questions import read_question
from bnkit.model.display import Displayed
from bnkit.model.expression import Expression, Reference, variables_in
from bnkit.model.network import Network
from bnkit.model.question import (
    BestQuery,
    DeviationQuery,
    DistributionQuery,
    IndependenceQuery,
    Intervention,
    MapQuery,
    MeanQuery,
    MedianQuery,
    MpeQuery,
    ProbabilityQuery,
    Query,
    Question,
    RatioQuery,
    Uncertain,
    VarianceQuery,
)
from bnkit.model.states import YES_NO
from bnkit.numeric import extended
from bnkit.numeric.array import Array

if TYPE_CHECKING:
    import pandas

# With fewer effective samples than this, their own spread is a poor guide to the error.
FEW = 100
_MOST_SCANNED = 1_000_000
_MOST_LISTED = 10_000
# A ratio of shares is far from normal unless each rests on more effective samples than this.
_FEW_HITS = 10
_INSTEAD = {
    BestQuery: "Estimate E(utility | decision = option) for each option instead.",
    MedianQuery: "Estimate the distribution instead, with dist(…).",
    MapQuery: "Estimate the distribution of the same variables instead, with P(…).",
    MpeQuery: "Estimate the distribution of a few variables instead, with P(…).",
}


class Estimated(NamedTuple):
    """`standard_error` is None if the samples cannot tell it.

    A probability that no sample hit, or that all did, has a `margin`: with 95% confidence it is that close.
    """

    value: float
    standard_error: float | None
    margin: float | None = None


@dataclass(frozen=True, repr=False, eq=False)
class Estimate(Displayed, ActsAsNumber):
    """An estimated number, `float(estimate)`; or for a distribution, `rows` by the states of `variables`.

    `uneven` warns that a case which was never drawn might outweigh all those that were, or move a mean by far
    more than its standard error.
    """

    query: str
    text: str
    samples: int
    seed: int
    effective_sample_size: float
    uneven: bool
    rows: dict[tuple[str, ...], Estimated]
    variables: tuple[str, ...] = ()
    assumption: str = ""

    @property
    def number(self) -> Estimated:
        """The one estimate, of a question whose answer is a number."""
        if self.variables:
            raise InvalidQuery(f"{self.text} is a distribution, not one number", fix="Look in its rows.")
        return self.rows[()]

    @property
    def value(self) -> float:
        """The estimated number."""
        return self.number.value

    @property
    def standard_error(self) -> float | None:
        """None if the samples cannot tell it."""
        return self.number.standard_error

    def as_value(self) -> Value:
        return Value(self.value)

    def __bool__(self) -> bool:
        return bool(self.variables or self.value)

    def __eq__(self, other: object) -> bool:
        return self.rows == other.rows if isinstance(other, Estimate) else super().__eq__(other)

    __hash__ = ActsAsNumber.__hash__

    def to_frame(self) -> pandas.DataFrame:
        """A row for each combination of states, or just one, with its `value`, `standard_error` and `margin`.

        >>> estimate = bnkit.approximate(bnkit.load("taxi"), "P(taxi)", samples=10_000, seed=1)
        >>> estimate.to_frame()["value"].round(1).tolist()
        [0.1, 0.9]
        """
        return frame_of(
            self.variables, Estimated._fields, ((*states, *one) for states, one in self.rows.items())
        )


def approximate(
    network: Network, question: str, evidence: Evidence = None, *, samples: int, seed: int | None = None
) -> Estimate | Result:
    """Like `query`, but from random cases, so it works on a network of any shape.

    Each `P`, `E` and so on in the question gets `samples` cases of its own. `independent` needs none.

    >>> round(approximate(bnkit.load("taxi"), "P(Green | says green)", samples=100_000, seed=1), 1)
    0.3
    """
    count, seed = whole_number(samples, 1, "the number of samples"), seed_or_new(seed)
    read = read_question(network, question, read_evidence(network, evidence), each=True)
    first, random = read.queries[0], np.random.default_rng(seed)
    if isinstance(first, IndependenceQuery):
        independence = answer(network, read)
        assert isinstance(independence, Independence)
        return independence
    if read.each:
        fix = "Name the states and estimate one combination at a time, or ask for the exact table."
        raise NotEstimable(f"{read.text} has many answers, and an estimate is of one", fix=fix)
    for asked in read.queries:
        if type(asked) in _INSTEAD:
            raise NotEstimable(f"{asked.text} cannot be estimated from samples", fix=_INSTEAD[type(asked)])
    sampled = [_sampled(network, asked, count, random) for asked in read.queries]
    if isinstance(first, DistributionQuery):
        variables, rows = tuple(labels_of(network, first.targets)), _rows(network, first.targets, sampled[0])
    else:
        parts = []
        for asked, found in zip(read.queries, list(sampled), strict=True):
            if isinstance(asked, RatioQuery):
                settings = tuple(one for one in asked.findings if isinstance(one, Intervention))
                sampled.append(_sampled(network, replace(asked, findings=settings), count, random))
                parts.append(_ratio(asked, sampled[-1], found))
            else:
                parts.append(_estimated(asked, found))
        variables, rows = (), {(): _number(read, parts)}
    effective = min(min(one.effective_samples for one in sampled), count)
    uneven = any(one.unseen > 1 for one in sampled) or any(
        _may_miss_an_extreme(network, asked, found)
        for asked, found in zip(read.queries, sampled, strict=False)
    )
    return Estimate(
        str(read.typed),
        read.text,
        count,
        seed,
        effective,
        uneven,
        rows,
        variables,
        assumption_in(network, read),
    )


def _sampled(network: Network, asked: Query, count: int, random: np.random.Generator) -> WeightedOutcomes:
    try:
        applied = apply_findings(network, asked.findings)
    except TooLarge as error:
        if any(isinstance(finding, Uncertain) and finding.jeffrey for finding in asked.findings):
            error.fix = (
                "jeffrey(…) needs its variable's exact marginal. Give weights with likelihood(…) instead."
            )
        raise
    return weighted_outcomes(applied, asked.targets, count, random)


def _may_miss_an_extreme(network: Network, asked: Query, found: WeightedOutcomes) -> bool:
    """Whether one more case, at the most extreme value of the formula, could move its mean by 3 standard errors."""
    if found.certain or not isinstance(asked, MeanQuery | VarianceQuery | DeviationQuery):
        return False
    (target,) = asked.targets
    scope = variables_in(target)
    if target.type != "number" or network.cardinalities.cells(scope) > _MOST_SCANNED:
        return False
    try:
        values = evaluate(target, full_grid(scope, lambda one: network.variables[one].states)).floats()
    except (Undefined, TooLarge):
        # The formula has no value at some combination that cannot occur, so its range is not known.
        return False
    drawn = np.array([outcome.number for (outcome,) in found.outcomes])
    beyond = max(values.max() - drawn.max(), drawn.min() - values.min())
    error = _estimated(MeanQuery(asked.targets, asked.findings, asked.text), found).standard_error
    return error is not None and bool(beyond / found.effective_samples > 3 * error)


def _probabilities(found: WeightedOutcomes) -> list[Estimated]:
    """One for each outcome, and a last for any that was never drawn."""
    shares, squares = np.r_[found.shares, 0], np.r_[found.squares, 0]
    if found.certain:
        return [Estimated(share, 0.0) for share in shares.tolist()]
    errors = np.sqrt(squares * _others(shares) ** 2 + _others(squares) * shares**2)
    if found.effective_samples < FEW:
        errors = np.maximum(errors, 1 / (found.effective_samples + 1))
    # What n cases all miss has a chance below 3/n of being drawn, but it may be the heaviest of all.
    margin, doubt = min(3 * found.unseen, 1.0), min(found.unseen, 0.5)
    rows = zip(shares.tolist(), errors.tolist(), ((shares == 0) | (shares == 1)).tolist(), strict=True)
    return [
        Estimated(share, doubt, margin) if flat else Estimated(share, error) for share, error, flat in rows
    ]


def _others(parts: Array) -> Array:
    """The sum of all but each one. Subtracting the largest from the total would lose the rest."""
    rest: Array = parts.sum() - parts
    rest[parts.argmax()] = np.delete(parts, parts.argmax()).sum()
    return rest


def _rows(
    network: Network, targets: Sequence[Expression], found: WeightedOutcomes
) -> dict[tuple[str, ...], Estimated]:
    """Combinations that were never drawn are listed too, unless there are a great many."""
    *hit, missed = _probabilities(found)
    rows = dict(zip(found.outcomes, hit, strict=True))
    axes = [_possible(network, target) or set(drawn) for target, *drawn in zip(targets, *rows, strict=True)]
    keys = product(*axes) if math.prod(map(len, axes)) <= _MOST_LISTED else rows
    return {tuple(outcome.name for outcome in key): rows.get(key, missed) for key in sorted(keys)}


def _possible(network: Network, target: Expression) -> set[Outcome]:
    states = network.variables[target.variable].states if isinstance(target, Reference) else YES_NO
    listed = (isinstance(target, Reference) or target.type == "condition") and len(states) <= _MOST_LISTED
    return set(outcomes_at(target, states, np.arange(len(states)))) if listed else set()


def _number(question: Question, parts: Sequence[Estimated]) -> Estimated:
    arithmetic = question.arithmetic
    if arithmetic is None:
        return parts[0]
    for asked, part in zip(question.queries, parts, strict=True):
        if part.margin is not None or part.standard_error is None or math.isinf(part.value):
            raise _all_alike(asked)

    def value_with(moved: int, step: float) -> float:
        values = [part.value for part in parts]
        values[moved] += step
        result = combined(arithmetic, [Quantities(extended.of(np.array([value]))) for value in values])
        return math.inf if result.infinite.any() else float(result.values.floats().item())

    # The parts are independent, so the errors that they each cause add in squares.
    value = value_with(0, 0)
    effects = [value_with(at, (part.standard_error or 0) / 100) - value for at, part in enumerate(parts)]
    return Estimated(value, 100 * math.hypot(*effects) if math.isfinite(value) else None)


def _all_alike(asked: Query) -> TooLarge:
    return TooLarge(
        f"every sample came out the same way for {asked.text}, so there is nothing to estimate this from",
        fix="Use more samples, or ask for the exact answer.",
    )


def _ratio(asked: RatioQuery, before: WeightedOutcomes, after: WeightedOutcomes) -> Estimated:
    """The posterior odds over the prior odds. The relative errors of the four shares add in squares."""
    odds, spread = [], 0.0
    for found in (before, after):
        holds = np.array([[one.name == YES_NO[0] for one in pair] for pair in found.outcomes])
        if holds.all(1).any():
            raise overlap(asked)
        shares, squares = found.shares @ holds, found.squares @ holds
        for hypothesis, share, square in zip(asked.targets, shares, squares, strict=True):
            if share**2 <= _FEW_HITS * square:
                raise TooLarge(
                    f"too few samples had {hypothesis.text} to estimate {asked.text}",
                    fix="Use more samples, or ask for the exact answer. "
                    "Or estimate P(findings | hypothesis) for each hypothesis, and divide.",
                )
        odds.append(shares[0] / shares[1])
        spread += (squares / shares**2).sum()
    prior, posterior = odds
    return Estimated(float(posterior / prior), float(posterior / prior) * math.sqrt(spread))


def _estimated(asked: Query, found: WeightedOutcomes) -> Estimated:
    if isinstance(asked, DeviationQuery):
        square, error, _ = _estimated(VarianceQuery(asked.targets, asked.findings, asked.text), found)
        return Estimated(math.sqrt(square), error and error / (2 * math.sqrt(square)))
    if isinstance(asked, MeanQuery | VarianceQuery):
        values = np.array([outcome.number for (outcome,) in found.outcomes])
        if np.abs(values).max() > 1e75:
            raise TooLarge(
                f"{asked.text} has values above 1e75, too large to estimate", fix="Use larger units."
            )
        if isinstance(asked, VarianceQuery):
            values = (values - found.shares @ values) ** 2
        mean = float(found.shares @ values)
        if np.count_nonzero(found.shares) == 1:
            return Estimated(mean, 0.0 if found.certain else None)
        return Estimated(mean, math.sqrt(found.squares @ (values - mean) ** 2))
    *hit, missed = _probabilities(found)
    by_name = {outcome.name: one for (outcome,), one in zip(found.outcomes, hit, strict=True)}
    yes, no = (by_name.get(name, missed) for name in YES_NO)
    if isinstance(asked, ProbabilityQuery):
        return yes
    if not (found.certain or (yes.value and no.value > 1e-150)):
        raise _all_alike(asked)
    return (
        Estimated(yes.value / no.value, (no.standard_error or 0) / no.value**2)
        if no.value
        else Estimated(math.inf, 0.0)
    )
