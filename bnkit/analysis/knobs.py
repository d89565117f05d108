"""The inputs that are moved by building the scenario afresh: parameters, and the numbers in utility tables."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from fractions import Fraction
from functools import partial
from typing import NamedTuple

import numpy as np

from bnkit.analysis.gauge import Gauge, Knob, kind_of
from bnkit.analysis.mentions import Mentions
from bnkit.engine import numbers
from bnkit.engine.numbers import Numbers
from bnkit.language.build import build, with_parameters
from bnkit.language.keys import key_text
from bnkit.language.names import quoted
from bnkit.model.expression import variables_in
from bnkit.model.literals import fraction_text, literal
from bnkit.model.network import Network, Utility, reachable
from bnkit.model.question import Condition, Question
from bnkit.model.scenario import Dense, KeyedRows, OneRow, Rule, Value


class Setting(NamedTuple):
    """`idle` says that the question cannot depend on it. One that sets states or repeats has no knob."""

    name: str
    kind: str
    value: Numbers
    knob: Knob | None
    idle: bool = False


def parameter_knob(network: Network, name: str) -> Knob:
    return lambda value: with_parameters(network, {name: value})


def parameter_settings(network: Network, gauge: Gauge, question: Question) -> list[Setting]:
    if not network.parameters:
        return []
    mentions = Mentions(network)
    _, used = mentions.during(partial(gauge.read, replace(network, parameters=mentions.watched)))
    everything = bool(network.utilities)
    parents = [variable.parents for variable in network.variables]
    above = reachable(parents, _variables_of(question))
    # The instances of a repeat name the same parameters, so one will do.
    names = {
        id(instance.definition): name
        for name, instance in mentions.instances.items()
        if everything or network.index[name] in above
    }
    used = mentions.with_sources(used.union(*(mentions.formulas(name)[1] for name in names.values())))
    return [
        Setting(
            name,
            "parameter",
            value,
            None if name in mentions.structural else parameter_knob(network, name),
            name not in used,
        )
        for name, value in network.parameters.items()
    ]


def _variables_of(question: Question) -> Iterator[int]:
    for ask in question.asks:
        yield from variables_in(*ask.targets)
        for one in ask.findings:
            yield from variables_in(one.condition) if isinstance(one, Condition) else (one.variable,)


def utility_settings(network: Network, question: Question) -> Iterator[Setting]:
    """The plain numbers in the tables of the utilities that the question is about."""
    asked = kind_of(question) == "best"
    first: dict[int, Utility] = {}
    for utility in network.utilities:
        if asked or utility.name.partition("(")[0].replace('"', '""') in question.text:
            first.setdefault(id(utility.definition), utility)
    for utility in first.values():
        for place, label, text in _numbers_in(network, utility):
            if number := literal(text):
                name = str(utility.definition.name) + (label and f", row {label}")
                knob = partial(_with_utility, network, utility, place)
                yield Setting(name, "utility", numbers.constant(number.value), knob)


def _numbers_in(network: Network, utility: Utility) -> Iterator[tuple[int, str, str]]:
    rule = utility.definition.rule
    if isinstance(rule, KeyedRows):
        yield from ((place, key_text(key), str(row)) for place, (key, row) in enumerate(rule.rows))
    elif isinstance(rule, Dense):
        states = [network.variables[parent].states for parent in utility.parents]
        for place, (index, cell) in enumerate(np.ndenumerate(rule.cells)):
            label = ", ".join(quoted(own[at]) for own, at in zip(states, index, strict=True))
            yield place, label, repr(float(cell))
    elif isinstance(rule, OneRow | Value):
        yield 0, "", str(rule[0])


def _with_utility(network: Network, utility: Utility, place: int, value: Fraction) -> Network:
    old, text = utility.definition.rule, fraction_text(value)
    rule: Rule = Value(text)
    if isinstance(old, Dense):
        states = [network.variables[parent].states for parent in utility.parents]
        # As text, since a double could not hold the small steps that a derivative takes.
        rows = [
            (tuple(own[at] for own, at in zip(states, index, strict=True)), repr(float(cell)))
            for index, cell in np.ndenumerate(old.cells)
        ]
        old = KeyedRows(tuple(rows)) if states else None
    if isinstance(old, KeyedRows):
        rule = KeyedRows((*old.rows[:place], (old.rows[place][0], text), *old.rows[place + 1 :]))
    definitions = tuple(
        one._replace(rule=rule) if one is utility.definition else one for one in network.scenario.definitions
    )
    return build(replace(network.scenario, definitions=definitions), network.settings)
