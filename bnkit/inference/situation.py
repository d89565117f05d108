"""Findings of every kind, reduced to one: a network in which some variables are observed.

An intervention replaces a table. A condition or a piece of uncertain evidence becomes a hidden yes/no child
that is observed to be yes. So whatever can handle plain evidence can handle them all.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bnkit.engine import numbers, table
from bnkit.engine.numbers import Numbers
from bnkit.engine.table import Choices
from bnkit.errors import ImpossibleEvidence, InvalidQuery, listing
from bnkit.inference.orders import inherit_plans
from bnkit.inference.possibility import is_possible
from bnkit.inference.problem import Observed
from bnkit.inference.pruning import require_decided
from bnkit.inference.weights import weights
from bnkit.language.decision_order import decision_order
from bnkit.language.evaluate import Undefined, evaluate, full_grid
from bnkit.language.lower import Lowering
from bnkit.model.expression import Apply, Expression, InState, variables_in
from bnkit.model.network import Network, Variable
from bnkit.model.question import Condition, Finding, Intervention, Observation, Uncertain
from bnkit.model.states import YES_NO

_FEW_HIDDEN = 4
ENGINES = ("bnkit", "pgmpy")


class Situation(NamedTuple):
    """`network` is `base` as the findings left it, with the same numbers for the same variables.

    `exact` is True to insist on fractions, False for floats, and None for fractions where they are cheap.
    Likelihoods are scaled to at most 1, so the findings' own weight is `scale` times that of the evidence.
    """

    base: Network
    findings: Sequence[Finding]
    network: Network
    evidence: Observed
    exact: bool | None = False
    engine: str = "bnkit"
    scale: Numbers = numbers.ONE


def situate(
    network: Network, findings: Sequence[Finding] = (), *, exact: bool | None = False, engine: str = "bnkit"
) -> Situation:
    if engine not in ENGINES:
        raise InvalidQuery(f"there is no engine '{engine}'", fix=f"The engines are {' and '.join(ENGINES)}.")
    if engine == "pgmpy" and exact:
        raise InvalidQuery("pgmpy's engine has no fractions", fix="Leave out --exact or --engine pgmpy.")
    exact = False if engine == "pgmpy" else exact
    situation = _apply(Situation(network, findings, network, {}, exact, engine))
    if situation is None:
        raise clash(network, findings)
    return situation


def _apply(situation: Situation) -> Situation | None:
    """None if the findings are seen to be impossible on the way."""
    findings = situation.findings
    chosen: dict[int, Intervention] = {}
    for finding in findings:
        if (
            isinstance(finding, Intervention)
            and chosen.setdefault(finding.variable, finding).state != finding.state
        ):
            raise InvalidQuery(f"{chosen[finding.variable].text} and {finding.text} set one variable twice")
    evidence = {variable: finding.state for variable, finding in chosen.items()}
    situation = situation._replace(network=intervene(situation.network, evidence), evidence=evidence)
    for finding in findings:
        if (
            isinstance(finding, Observation)
            and evidence.setdefault(finding.variable, finding.state) != finding.state
        ):
            return None
    soft = [
        one
        for one in findings
        if isinstance(one, Condition) or (isinstance(one, Uncertain) and not one.jeffrey)
    ]
    situation = _with_children(situation, soft) if soft else situation
    revisions = [finding for finding in findings if isinstance(finding, Uncertain) and finding.jeffrey]
    if len(revisions) > 1:
        raise InvalidQuery(
            "a question can have only one jeffrey(…)", fix="Their order would change the answer."
        )
    if revisions:
        revision = revisions[0]
        require_decided(situation.network, [revision.variable], situation.evidence)
        before = weights(situation.network, situation.evidence, [revision.variable], situation.exact)
        never = numbers.sign(before) == 0
        if (never & (numbers.sign(revision.weights) > 0)).any():
            return None
        ratios = numbers.multiply(revision.weights, numbers.total(before))
        ratios = numbers.divide(ratios, numbers.where(never, numbers.ONE, before))
        situation = _with_children(situation, [revision._replace(weights=ratios)])
    return situation._replace(evidence=with_implied(situation.network, situation.evidence))


def intervene(network: Network, settings: Observed) -> Network:
    """The network with these variables cut from their parents and held in one state."""
    if not settings:
        return network
    variables = list(network.variables)
    # Nothing is forgotten: a decision must still know the past when the arrows that led there are cut.
    past: tuple[int, ...] = ()
    for number in decision_order(network)[0] if len(network.decisions) > 1 else ():
        past += variables[number].parents
        if number not in settings:
            variables[number] = variables[number]._replace(parents=tuple(dict.fromkeys(past)))
            past = (number,)
    for number, state in settings.items():
        held = Choices(np.array(state), len(variables[number].states))
        variables[number] = variables[number]._replace(parents=(), inputs=(), table=held, decision=False)
    return replace(network, variables=tuple(variables))


def lowering_for(network: Network) -> Lowering:
    return Lowering([variable.states for variable in network.variables])


def extended(network: Network, hidden: Iterable[Variable]) -> Network:
    added = tuple(hidden)
    if not added:
        return network
    larger = replace(network, variables=network.variables + added)
    if len(added) <= _FEW_HIDDEN:
        inherit_plans(network, larger)
    return larger


def _with_children(situation: Situation, findings: Sequence[Condition | Uncertain]) -> Situation:
    lowering, evidence, scale = lowering_for(situation.network), dict(situation.evidence), situation.scale
    for finding in findings:
        if isinstance(finding, Condition):
            evidence[_condition_child(situation, lowering, finding)] = 0
            continue
        largest = numbers.pick(finding.weights, int(numbers.logs(finding.weights).argmax()))
        # Twice the largest, so that no rounding can take a probability past 1.
        largest = numbers.add(largest, largest)
        yes = numbers.divide(finding.weights, largest)
        both = numbers.concatenate([yes, numbers.subtract(numbers.ONE, yes)])
        rows = table.of_numbers(both.moved(lambda part: part.reshape(2, -1).T))
        evidence[lowering.add(finding.text, YES_NO, (finding.variable,), rows)] = 0
        scale = numbers.multiply(scale, largest)
    return situation._replace(
        network=extended(situation.network, lowering.hidden), evidence=evidence, scale=scale
    )


def _condition_child(situation: Situation, lowering: Lowering, finding: Condition) -> int:
    """A condition needs a value only where the other findings allow: P(… | K > 0, 1/K < 0.1) is fine."""
    condition = lowering.shrink(finding.condition)
    scope = variables_in(condition)
    grid = full_grid(scope, lowering.states)
    try:
        holds = evaluate(condition, grid)
    except Undefined:
        others = [
            one.condition for one in situation.findings if isinstance(one, Condition) and one is not finding
        ]
        others += [InState(variable, (state,)) for variable, state in situation.evidence.items()]
        guards = [other for other in others if set(variables_in(other)) <= set(scope)]
        grid = lowering.possible_grid(scope)
        try:
            holds = evaluate(Apply("and", (*guards, condition), "condition"), grid)
        except Undefined as fault:
            network = extended(situation.network, lowering.hidden)
            raise undefined_error(network, condition, grid.first(fault.where), fault) from None
    choices = np.broadcast_to(~holds, grid.shape).astype(np.intp).reshape(grid.shape[: len(scope)])
    return lowering.add(finding.text, YES_NO, scope, Choices(choices, 2))


def undefined_error(
    network: Network, expression: Expression, states: dict[int, str], fault: Undefined
) -> InvalidQuery:
    where = listing(f"{network.variables[variable].name} = {state}" for variable, state in states.items())
    return InvalidQuery(f"{expression.text} {fault.problem}" + (f" where {where}" if where else ""))


def with_implied(network: Network, evidence: Observed) -> Observed:
    """Also observe the hidden variables that the evidence leaves one state for.

    A symptom that is absent fixes every link of its gate, which unties its causes from each other.
    """
    variables = network.variables
    if not variables[-1].hidden:
        return evidence
    implied, waiting = dict(evidence), list(evidence)
    for child in waiting:
        for axis, parent in enumerate(variables[child].inputs):
            if variables[parent].hidden and parent not in implied:
                cells = variables[child].table.allowing(implied[child])
                states = np.flatnonzero(cells.swapaxes(0, axis).reshape(cells.shape[axis], -1).any(1))
                if len(states) == 1:
                    implied[parent] = int(states[0])
                    waiting.append(parent)
    return implied


def clash(network: Network, findings: Sequence[Finding]) -> ImpossibleEvidence:
    """The error for impossible findings, naming a set of them from which none can be spared."""
    settings = [finding for finding in findings if isinstance(finding, Intervention)]

    def impossible(some: Sequence[Finding]) -> bool:
        situation = _apply(Situation(network, [*settings, *some], network, {}))
        return situation is None or not is_possible(situation.network, situation.evidence)

    # Each round finds, by halving, the first finding that tips the scale; only earlier ones can join it.
    suspects: list[Finding] = [finding for finding in findings if not isinstance(finding, Intervention)]
    guilty: list[Finding] = []
    while suspects and not (guilty and impossible(guilty)):
        low, high = 0, len(suspects) - 1
        if guilty and not impossible([*suspects[:-1], *guilty]):
            low = high
        while low < high:
            middle = (low + high) // 2
            low, high = (
                (low, middle) if impossible([*suspects[: middle + 1], *guilty]) else (middle + 1, high)
            )
        guilty, suspects = [suspects[low], *guilty], suspects[:low]
    texts = tuple(finding.text for finding in guilty)
    after = f" after {listing(finding.text for finding in settings)}" if settings else ""
    error = ImpossibleEvidence(clash_text(texts) + after, fix="Leave one out, or look for a 0 in the tables.")
    error.findings = texts
    return error


def clash_text(findings: Sequence[str]) -> str:
    if len(findings) == 2:
        return f"impossible evidence: {findings[0]} and {findings[1]} cannot both hold"
    outcome = "cannot happen" if len(findings) == 1 else "cannot all hold"
    return f"impossible evidence: {listing(findings, 50)} {outcome}"
