"""Choosing well, last decision first.

Nothing is forgotten, so whatever is known at one decision is known at the next. The utilities still to come
are averaged over all that the last decision does not know. Its best option in each situation is then plain,
and what that is worth takes the place of those utilities for the decision before it.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bnkit.engine import numbers, table
from bnkit.engine.numbers import Numbers
from bnkit.engine.rational import Array, Rational
from bnkit.errors import InvalidQuery, listing
from bnkit.inference.expressions import expectation, lowered, terms_of
from bnkit.inference.possibility import is_possible
from bnkit.inference.problem import not_rational
from bnkit.inference.prospects import Prospect, best_of, expected, merged, prospect_of, summed
from bnkit.inference.pruning import require_decided
from bnkit.inference.situation import Situation, clash, intervene, situate
from bnkit.language.decision_order import decision_order
from bnkit.language.names import equation
from bnkit.model.expression import Apply, Expression, variables_in
from bnkit.model.network import Network, reachable
from bnkit.model.question import Condition, Finding, Intervention, Observation


class Stage(NamedTuple):
    """A decision, what it knows that earlier ones did not, and the utilities that no later one affects."""

    decision: int
    news: tuple[int, ...]
    prospects: list[Prospect]


class Agenda(NamedTuple):
    """A decision problem. In `situation` the open decisions are chance variables with even odds, so that
    whatever some choice can bring about is possible. `fixed` are the utilities that follow from no decision.
    """

    situation: Situation
    stages: list[Stage]
    fixed: list[Expression]


class Rule(NamedTuple):
    """`options` is the utility that the decision can change, over what matters to it and then its options.

    `best` marks the best options in the same shape. `unchanged` is the rest of the utility still to come.
    """

    options: Prospect
    best: Array
    unchanged: list[Prospect]


def with_policies(network: Network, findings: Sequence[Finding] = ()) -> Network:
    """The network in which each decision that the findings do not set follows its best policy.

    Options that tie are equally likely. The findings are not applied to the result, and those that follow
    from one of these decisions come too late to shape its policy.
    """
    if not network.decisions:
        return network
    after = consequences(network, findings, network.decisions)
    timely = [finding for finding in findings if after.isdisjoint(_observed_by(finding))]
    agenda = agenda_of(network, timely, exact=None)
    variables = list(network.variables)
    for options, best, _ in solve(agenda, agenda.stages)[0]:
        *inputs, decision = options.scope
        variables[decision] = variables[decision]._replace(
            parents=tuple(dict.fromkeys([*variables[decision].parents, *inputs])),
            inputs=tuple(inputs),
            table=table.of_numbers(Rational(best.astype(np.int64), best.sum(-1, keepdims=True))),
            decision=False,
        )
    return replace(network, variables=tuple(variables))


def option_values(
    network: Network,
    decision: int,
    findings: Sequence[Finding] = (),
    *,
    exact: bool | None = None,
    engine: str = "bnkit",
) -> Numbers:
    """Each option's expected total utility, given just the findings, later decisions being made well."""
    return best_options(network, decision, findings, exact=exact, engine=engine)[0]


def best_options(
    network: Network, decision: int, findings: Sequence[Finding], *, exact: bool | None, engine: str
) -> tuple[Numbers, Array]:
    """The options' values, and which of them are the best."""
    require_utilities(network)
    if any(isinstance(one, Intervention) and one.variable == decision for one in findings):
        name = network.variables[decision].name
        raise InvalidQuery(f"{name} is already set, so there is nothing to choose", fix="Leave that out.")
    order, _ = decision_order(network)
    position = order.index(decision)
    require_timely(network, findings, order[position:])
    agenda = agenda_of(network, findings, exact=exact, engine=engine)
    situation, earlier = agenda.situation, agenda.stages[: position + 1]
    _, prospects = solve(agenda, agenda.stages[position + 1 :], _known_at(earlier))
    prospects += [prospect for stage in earlier for prospect in stage.prospects]
    targets = {*variables_in(*agenda.fixed)}.union(*(prospect.scope for prospect in prospects))
    still_open = _marked(
        situation.network, set(order[:position]).difference(situation.evidence), decision=True
    )
    require_decided(still_open, targets, {*situation.evidence, decision})
    rule, _ = _rule(situation, decision, prospects, {decision})
    return total(agenda, [rule.options, *rule.unchanged]), rule.best


def require_utilities(network: Network) -> None:
    if not network.utilities:
        raise InvalidQuery(
            "there are no utilities, so no option is better than another",
            fix="Say what the outcomes are worth under 'utilities'.",
        )


def consequences(network: Network, findings: Sequence[Finding], decisions: Collection[int]) -> set[int]:
    """Those of the decisions that the findings leave open, and all that follows from them."""
    settings = {one.variable: one.state for one in findings if isinstance(one, Intervention)}
    return reachable(intervene(network, settings).users, set(decisions).difference(settings))


def _observed_by(finding: Finding) -> Sequence[int]:
    return variables_in(finding.condition) if isinstance(finding, Condition) else (finding.variable,)


def require_timely(network: Network, findings: Sequence[Finding], decisions: Sequence[int]) -> None:
    """Findings are known from the start, so none of them may follow from a decision that is still open."""
    after = consequences(network, findings, decisions)
    for finding in findings:
        if not after.isdisjoint(_observed_by(finding)):
            before = reachable(network.inputs, _observed_by(finding)) & after
            causes = [network.variables[one] for one in decisions if one in before]
            raise InvalidQuery(
                f"{finding.text} follows from the decision {listing(one.name for one in causes)}, "
                "so it cannot be known before that is made",
                fix="Leave it out; or, to choose a later decision, set this one, as in: "
                f"{equation(causes[0].name, causes[0].states[0])}.",
            )


def agenda_of(
    network: Network, findings: Sequence[Finding], *, exact: bool | None, engine: str = "bnkit"
) -> Agenda:
    situation = situate(network, findings, exact=exact, engine=engine)
    if not is_possible(situation.network, situation.evidence):
        raise clash(network, findings)
    decisions, made = decision_order(network)
    terms: list[Expression] = []
    turns: list[int] = []
    for utility in network.utilities:
        own = list(terms_of(utility.formula))
        after = [max((made[one] for one in variables_in(term)), default=0) for term in own]
        # A term that follows from no decision, such as a constant, is counted with the first that does.
        first = min(filter(None, after), default=0)
        terms += own
        turns += [turn or first for turn in after]
    situation, terms = lowered(situation, terms)
    situation = situation._replace(network=_marked(situation.network, decisions, decision=False))
    agenda = Agenda(situation, [Stage(one, network.variables[one].parents, []) for one in decisions], [])
    for term, turn in zip(terms, turns, strict=True):
        if turn:
            agenda.stages[turn - 1].prospects.append(prospect_of(situation, term))
        else:
            agenda.fixed.append(term)
    return agenda


def _known_at(stages: Sequence[Stage]) -> set[int]:
    return {one for stage in stages for one in (*stage.news, stage.decision)}


def _marked(network: Network, chosen: Iterable[int], *, decision: bool) -> Network:
    variables = list(network.variables)
    for number in chosen:
        variables[number] = variables[number]._replace(decision=decision)
    return replace(network, variables=tuple(variables))


def solve(
    agenda: Agenda, stages: Sequence[Stage], known_before: Collection[int] = ()
) -> tuple[list[Rule], list[Prospect]]:
    """The rule of each open decision among the stages, first to last, and what following them is worth."""
    situation = agenda.situation
    learnt: list[set[int]] = []
    known = set(known_before)
    for stage in stages:
        learnt.append(_known_at([stage]) - known)
        known |= learnt[-1]
    rules: list[Rule] = []
    prospects: list[Prospect] = []
    for stage in reversed(stages):
        prospects += stage.prospects
        if stage.decision not in situation.evidence:
            rule, worth = _rule(situation, stage.decision, prospects, known)
            rules.append(rule)
            prospects = [worth, *rule.unchanged]
        known -= learnt.pop()
    return rules[::-1], prospects


def _rule(
    situation: Situation, decision: int, prospects: Sequence[Prospect], known: set[int]
) -> tuple[Rule, Prospect]:
    seen = [expected(situation, prospect, known) for prospect in merged(situation, prospects)]
    options = summed(situation, [one for one in seen if decision in one.scope], (decision,))
    worth, best = best_of(options)
    return Rule(options, best, merged(situation, (one for one in seen if decision not in one.scope))), worth


def unseen(network: Network, decision: int, findings: Sequence[Finding]) -> list[int]:
    """What the decision is told itself, but the findings do not say."""
    said = {one.variable for one in findings if isinstance(one, Observation | Intervention)}
    return [one for one in network.variables[decision].parents if one not in said]


def total(agenda: Agenda, prospects: Sequence[Prospect]) -> Numbers:
    """The sum of the prospects and of the utilities that follow from no decision."""
    situation = agenda.situation
    value = summed(situation, prospects).mean
    if agenda.fixed:
        value = numbers.add(value, expectation(situation, Apply("+", tuple(agenda.fixed), "number")))
    if situation.exact and not isinstance(value, Rational):
        raise not_rational("a utility")
    return numbers.inexact(value) if situation.exact is False else value
