"""The inputs that are moved and the question put again: parameters, utilities' numbers, and some cells."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from fractions import Fraction
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from bnkit.analysis.cells import Cells
from bnkit.analysis.gauge import Gauge, Knob, decision_of, kind_of
from bnkit.analysis.mentions import Mentions
from bnkit.engine import numbers
from bnkit.engine.numbers import Numbers
from bnkit.engine.rational import Array
from bnkit.errors import Error
from bnkit.language.build import build, with_parameters
from bnkit.language.keys import key_text
from bnkit.language.names import quoted
from bnkit.model.expression import variables_in
from bnkit.model.literals import fraction_text, literal
from bnkit.model.network import Network, Utility, reachable
from bnkit.model.question import Condition, Intervention, Question
from bnkit.model.scenario import Dense, KeyedRows, OneRow, Rule, Value


class Setting(NamedTuple):
    """`idle` says that the question cannot depend on it. One that is not moved has no knob, and a `remark`."""

    name: str
    kind: str
    value: Numbers
    knob: Knob | None
    idle: bool = False
    remark: str = ""


def parameter_knob(mentions: Mentions, name: str) -> Knob:
    """Builds again only the tables that the parameter is in, where those can be told apart from the rest."""
    network = mentions.network

    @cache
    def part() -> Network | None:
        return _part_using(mentions, name)

    def moved(value: Fraction) -> Network:
        small = part()
        patched = small and _patched(network, with_parameters(small, {name: value}))
        return patched or with_parameters(network, {name: value})

    return moved


def _part_using(mentions: Mentions, parameter: str) -> Network | None:
    """The definitions that name the parameter, and their ancestors, as a network of their own."""
    network, using = mentions.network, mentions.users.get(parameter, set())
    written = network.scenario.definitions
    # A `value` has states that follow from the parameter, and so its children's tables do too.
    beyond_tables = any(
        written[one].kind == "utility" or isinstance(written[one].rule, Value) for one in using
    )
    if not using or beyond_tables or parameter in mentions.structural:
        return None
    kept = reachable(mentions.definition_parents, using)
    needed = mentions.with_sources(name for name, sources in mentions.sources.items() if parameter in sources)
    needed |= mentions.structural | {name for name, users in mentions.users.items() if users & kept}
    scenario = replace(
        network.scenario,
        definitions=tuple(written[one] for one in sorted(kept)),
        parameters={name: text for name, text in network.scenario.parameters.items() if name in needed},
        events={},
    )
    try:
        part = build(scenario, {name: text for name, text in network.settings.items() if name in needed})
    except Error:
        # They name an event, which may be about any other variable.
        return None
    return part if _patched(network, part) else None


def _patched(network: Network, part: Network) -> Network | None:
    """The network with the part's tables and parameters; None unless each table fits in the old one's place."""
    variables = list(network.variables)
    for new in part.variables:
        if new.hidden:
            return None
        number = network.index[new.name]
        old = variables[number]
        inputs = tuple(network.index.get(part.variables[one].name) for one in new.inputs)
        if inputs != old.inputs or new.table.shape != old.table.shape:
            return None
        variables[number] = old._replace(table=new.table)
    parameters, settings = {**network.parameters, **part.parameters}, {**network.settings, **part.settings}
    return replace(network, variables=tuple(variables), parameters=parameters, settings=settings)


def parameter_settings(network: Network, gauge: Gauge, question: Question) -> list[Setting]:
    if not network.parameters:
        return []
    mentions = Mentions(network)
    _, used = mentions.during(partial(gauge.read, replace(network, parameters=mentions.watched)))
    parents = [variable.parents for variable in network.variables]
    above = reachable(parents, _variables_of(question))
    bearing = {mentions.place(network.variables[one].definition) for one in above}
    used = mentions.with_sources(used) | {
        name for name, users in mentions.users.items() if network.utilities or users & bearing
    }
    return [
        Setting(
            name,
            "parameter",
            value,
            None if name in mentions.structural else parameter_knob(mentions, name),
            name not in used,
            "sets states or repeats" * (name in mentions.structural),
        )
        for name, value in network.parameters.items()
    ]


def _variables_of(question: Question) -> Iterator[int]:
    for ask in question.asks:
        yield from variables_in(*ask.targets)
        for one in ask.findings:
            yield from variables_in(one.condition) if isinstance(one, Condition) else (one.variable,)


def opening_cells(network: Network, cells: Cells, question: Question) -> Array:
    """The cells of 0 or 1 that a later decision sees the effect of, ones first.

    Moving one makes an impossible situation possible, and the policy that is held has no reason to be good there.
    """
    if kind_of(question) != "best":
        return np.zeros(0, np.intp)
    made = {one.variable for one in question.asks[0].findings if isinstance(one, Intervention)}
    still_open = set(network.decisions) - made - {decision_of(question)}
    seen = reachable([variable.parents + variable.inputs for variable in network.variables], still_open)
    marked = np.repeat(
        [not seen.isdisjoint(sheet.variables) for sheet in cells.sheets], np.diff(cells.offsets)
    )
    return np.concatenate(
        [np.flatnonzero(cells.own & (marked > 0) & (cells.floats == end)) for end in (1, 0)]
    )


def cell_settings(network: Network, cells: Cells, chosen: Array, most: int) -> Iterator[Setting]:
    for place, cell in enumerate(chosen.tolist()):
        knob = partial(cells.moved, network, cell) if place < most else None
        value = numbers.constant(round(cells.floats[cell]))
        yield Setting(cells.name(cell), "cell", value, knob, remark="" if knob else "not worked out")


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
