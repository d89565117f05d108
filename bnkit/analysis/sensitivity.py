"""`sensitivity`: which numbers an answer hangs on, and where the conclusion flips."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import islice

from bnkit.analysis.cells import cells_in
from bnkit.analysis.curves import fraction_near, slope
from bnkit.analysis.effects import answer_with_effects, effects_on_choice, effects_on_number
from bnkit.analysis.gauge import Gauge, decision_of, kind_of, ranked, read_threshold
from bnkit.analysis.inputs import Conclusion, Inputs
from bnkit.analysis.knobs import Setting, cell_settings, opening_cells, parameter_settings, utility_settings
from bnkit.engine import numbers
from bnkit.engine.numbers import Numbers
from bnkit.engine.rational import Rational
from bnkit.errors import InvalidQuery
from bnkit.inference.results import Answer, Value, value_of, values_of
from bnkit.language.questions import Evidence
from bnkit.model.network import Network

MOST_UTILITIES = 100
# A search answers the question a few dozen times, so a larger network is allowed fewer of them.
_SEARCHES = range(20, 201)
_SEARCHED_TABLES = 3000
_INSTEAD = {
    "dist": "Ask for one state, as in P(variable = state), or for a mean with E(…).",
    "MAP": "Ask for the probability of one assignment, as in P(a = x, b = y | …).",
    "MPE": "Ask for the probability of one assignment, as in P(a = x, b = y | …).",
    "independent": "It follows from the arrows alone, whatever the numbers are.",
}


@dataclass(frozen=True, repr=False)
class Sensitivity(Answer):
    """The answer, and its inputs by the size of value × derivative.

    For a decision the answer is the lead of the best option over the next, and the threshold is 0. Then
    `options` has each option's expected utility, best first.
    """

    threshold: Value
    inputs: Inputs
    options: Mapping[str, Value]
    notes: tuple[str, ...]


def sensitivity(
    network: Network,
    question: str,
    evidence: Evidence = None,
    *,
    threshold: object = None,
    exact: bool | None = None,
    engine: str = "bnkit",
) -> Sensitivity:
    """Rank the parameters and the tables' own numbers by their effect on a `P`, an `E` or a `best`.

    An input's flip point is its nearest value at which the answer reaches `threshold` (by default 0.5), or at
    which another option becomes the best.
    """
    if engine != "bnkit":
        raise InvalidQuery(
            "only bnkit's own engine has the reverse pass that derivatives need",
            fix="Leave out --engine, or check the answers with bnkit sweep --engine pgmpy.",
        )
    gauge = Gauge(question, evidence, exact, engine)
    read = gauge.read(network)
    kind = kind_of(read)
    if kind in _INSTEAD:
        raise InvalidQuery(f"{read.text} is not one number, so it has no derivative", fix=_INSTEAD[kind])
    conclusion = Conclusion(network, gauge, read, read_threshold(network, read, threshold))
    cells, options, notes = cells_in(network), {}, []
    both = None if exact else answer_with_effects(network, cells, read)
    answer, effects = both or (gauge.answer(network, exact), None)
    if answer is None:
        raise InvalidQuery(f"{read.text} is infinite, so it has no derivative", fix="Ask for P(…) instead.")
    if kind == "best":
        states, order, values = network.variables[decision_of(read)].states, ranked(answer), values_of(answer)
        if len(states) < 2:
            raise InvalidQuery(f"{read.text} has only one option, so nothing can change it")
        conclusion = conclusion._replace(options=states, best=order[0])
        options = {states[option]: values[option] for option in order}
    if cells.count and kind == "best":
        effects = effects_on_choice(network, cells, read, exact, answer)
    elif cells.count and kind in ("P", "odds", "E"):
        effects = effects or effects_on_number(network, cells, read.asks[0], exact, answer)
    elif cells.count:
        notes.append(
            "The tables' cells are ranked only for a lone P, odds, E or best; give one a parameter to see it."
        )
    utilities = list(islice(utility_settings(network, read), MOST_UTILITIES + 1))
    if len(utilities) > MOST_UTILITIES:
        notes.append(f"Only the first {MOST_UTILITIES} numbers in the utilities' tables are ranked.")
    settings = parameter_settings(network, gauge, read) + utilities[:MOST_UTILITIES]
    searches = min(max(_SEARCHED_TABLES // len(network.variables), _SEARCHES[0]), _SEARCHES[-1])
    opening, own = opening_cells(network, cells, read), cells.own & bool(effects)
    settings += cell_settings(network, cells, opening, searches)
    own[opening] = False
    height = conclusion.height(answer)
    slopes = [_derivative(conclusion, setting, height) for setting in settings]
    inputs = Inputs(conclusion, settings, slopes, cells, own, effects, searches)
    return Sensitivity(
        question, read.text, value_of(height), value_of(conclusion.threshold), inputs, options, tuple(notes)
    )


def _derivative(conclusion: Conclusion, setting: Setting, height: Numbers) -> Value | None:
    if setting.knob is None:
        return None
    if setting.idle:
        return value_of(numbers.ZERO)
    gauge = conclusion.gauge
    measure: Callable[[Numbers], Numbers] = conclusion.height
    if (
        kind_of(conclusion.question) == "P"
        and not isinstance(height, Rational)
        and value_of(height).value > 0.5
    ):
        # Near 1 a double has no digits to spare, while the opposite's probability has them all.
        gauge, measure = gauge._replace(denied=True), numbers.negate
        height = measure(gauge.answer(conclusion.network, False) or numbers.ZERO)
    if not isinstance(setting.value, Rational):
        height = numbers.inexact(height)
    return slope(gauge.curve(setting.knob, measure), fraction_near(setting.value), height)
