"""What the cells do to the answer of one question: their derivatives, and the flip points that have a closed form."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bnkit.analysis.cells import Cells
from bnkit.analysis.findings import is_jeffrey
from bnkit.analysis.gauge import decision_of, excess, kind_of, ranked
from bnkit.analysis.slopes import Ratio, derivatives, flips, less, mixed, ratio_of, values_for
from bnkit.engine import numbers
from bnkit.engine.numbers import Numbers
from bnkit.engine.rational import Array
from bnkit.inference.decisions import with_policies
from bnkit.inference.situation import situate
from bnkit.model.expression import Apply, InState
from bnkit.model.network import Network
from bnkit.model.question import Ask, Intervention, Observation, Question, Uncertain

# From this many variables on, a fraction is seldom cheap enough to be sought unasked.
_LARGE = 500


class Effects(NamedTuple):
    """The conclusion flips where one of the `margins` reaches the threshold. For a decision there is one for each
    rival option, under its position. The flip points of the cells in `searched` have no closed form."""

    derivatives: Numbers
    margins: dict[int, Ratio]
    searched: Array


class Flips(NamedTuple):
    """For each cell, the key of the margin that is first to cross, or -1; and if one does, where."""

    margin: Array
    at: Numbers


def effects_on_number(
    network: Network, cells: Cells, ask: Ask, exact: bool | None, answer: Numbers
) -> Effects:
    revision = next((one for one in ask.findings if isinstance(one, Uncertain) and one.jeffrey), None)
    if revision is None:
        ratio = ratio_of(cells, situate(network, ask.findings, exact=exact), ask.kind, ask.targets[0])
        return Effects(derivatives(cells, ratio), {0: ratio}, ratio.shared)
    # Jeffrey's rule mixes the answers that the variable's states would give, in shares that no table affects.
    others = [one for one in ask.findings if one is not revision]
    slopes, shares, touched = [], [], np.zeros(cells.count, bool)
    for state in np.flatnonzero(numbers.sign(revision.weights)).tolist():
        situation = situate(network, [*others, Observation(revision.variable, state, "")], exact=exact)
        slopes.append(
            derivatives(cells, ratio_of(cells, situation, ask.kind.replace("odds", "P"), ask.targets[0]))
        )
        shares.append(numbers.pick(revision.weights, state))
        touched |= numbers.sign(slopes[-1]) != 0
    if ask.kind == "odds":
        growth = numbers.add(numbers.ONE, answer)
        shares = [numbers.multiply(share, numbers.multiply(growth, growth)) for share in shares]
    return Effects(mixed(slopes, shares), {}, touched)


def answer_with_effects(network: Network, cells: Cells, question: Question) -> tuple[Numbers, Effects] | None:
    """The commonest question on a large network, in floats: the pass up gives the answer, with no run of its own."""
    ask = question.asks[0]
    plain = kind_of(question) == "P" and isinstance(ask.targets[0], InState) and not network.decisions
    if not plain or not cells.count or len(network.variables) < _LARGE or any(map(is_jeffrey, ask.findings)):
        return None
    effects = effects_on_number(network, cells, ask, False, numbers.ZERO)
    yes, _, no, _ = effects.margins[0]
    return numbers.inexact(yes.value)._replace(rest=numbers.inexact(no.value)), effects


def effects_on_choice(
    network: Network, cells: Cells, question: Question, exact: bool | None, values: Numbers
) -> Effects:
    """On the best option's lead. A small move leaves later decisions as they are, so their policies are held."""
    decision, findings = decision_of(question), question.asks[0].findings
    worth = Apply("+", tuple(utility.formula for utility in network.utilities), "number")
    best, second, *others = ranked(values)
    chosen = {one.variable for one in findings if isinstance(one, Intervention)}
    alone = chosen.issuperset(set(network.decisions) - {decision})
    plain = alone and not any(map(is_jeffrey, findings))
    effects = {}
    for option in (best, second, *others):
        own = (*findings, Intervention(decision, option, ""))
        played = network if alone else with_policies(network, own)
        effects[option] = effects_on_number(played, cells, Ask("E", (worth,), own, ""), exact, values)
    slopes = excess(effects[best].derivatives, effects[second].derivatives)
    if plain:
        ratios = {option: one.margins[0] for option, one in effects.items()}
        leader = ratios.pop(best)
        # The findings come before the decision, so they weigh the same under every option.
        if all(numbers.tied(one.bottom.gradient, leader.bottom.gradient).all() for one in ratios.values()):
            margins = {
                option: leader._replace(top=less(leader.top, one.top)) for option, one in ratios.items()
            }
            return Effects(slopes, margins, np.logical_or.reduce([one.searched for one in effects.values()]))
    return Effects(slopes, {}, np.ones(cells.count, bool))


def nearest_flips(cells: Cells, margins: Sequence[tuple[int, Ratio]], threshold: Numbers) -> Flips:
    nearest = Flips(np.full(cells.count, -1), numbers.spread(numbers.ZERO, (cells.count,)))
    least = np.full(cells.count, np.inf)
    for key, ratio in margins:
        at, found = flips(cells, ratio, threshold)
        distance = numbers.logs(numbers.subtract(at, values_for(cells, at)))
        nearer = found & (distance < least)
        nearest = Flips(np.where(nearer, key, nearest.margin), numbers.where(nearer, at, nearest.at))
        least = np.where(nearer, distance, least)
    return nearest
