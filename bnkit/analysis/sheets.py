"""The tables' own numbers, as the user wrote them, and where each of them ends up.

One written row may fill many places: every row that `any` or `otherwise` matches, every instance of a repeat,
or several cells in a link of a gate. A sheet is some such rows, with the tables that are made from them.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from bnkit.analysis.mentions import Mentions
from bnkit.engine.rational import Array
from bnkit.language.build import build
from bnkit.language.formulas import REST, resolve_given
from bnkit.language.keys import row_owners, split_key
from bnkit.language.names import equation, quoted
from bnkit.language.rows import placed_cells
from bnkit.model.expression import variables_in
from bnkit.model.network import Network, Variable
from bnkit.model.scenario import Definition, Dense, KeyedRows, Noisy, OneRow, Row, Weight


class Sheet(NamedTuple):
    """Its rows are the rows `lines` of the table that `variables` share, and `own` marks the inputs in them.

    `places` holds one or more arrays in the table's shape. A cell of the table is the sum of the sheet's cells
    that they number, or is none of its business if they all hold -1.
    """

    variables: Sequence[int]
    lines: Array
    own: Array
    places: Array
    name: Callable[[int, int], str]


def sheets_of(network: Network) -> list[Sheet]:
    sharing: dict[tuple[int, int], list[int]] = {}
    for number in network.index.values():
        variable = network.variables[number]
        if len(variable.states) > 1:
            sharing.setdefault((id(variable.definition), id(variable.table)), []).append(number)
    mentions = Mentions(network)
    sheets, gates = [], []
    for group in sharing.values():
        rule = _definition(network.variables[group[0]]).rule
        if isinstance(rule, Noisy):
            gates.append((group, rule))
        elif isinstance(rule, OneRow | KeyedRows | Dense | Weight):
            sheets.append(_table_sheet(mentions, group, rule))
    if gates:
        sheets += _gate_sheets(mentions, gates)
    return [sheet for sheet in sheets if sheet.own.any()]


def _definition(variable: Variable) -> Definition:
    assert variable.definition
    return variable.definition


def _read_row(mentions: Mentions, variable: Variable, row: Row) -> tuple[Array, bool]:
    """Which cells are inputs, and whether the row is the same whatever the parents' states.

    A `rest` follows the others, and a parameter stands for the formulas that it is in.
    """
    states = variable.states
    formulas, parameters = mentions.formulas(variable.name, OneRow(row))
    own = np.full(len(states), not parameters)
    if not isinstance(row, str):
        for position, text in placed_cells(row, states, "").items():
            formula = formulas.get(("cell", text))
            own[position] = formula is None or (formula is not REST and not parameters)
    elif states.yes is not None:
        own[1 - states.yes] = False
    return own, not variables_in(*formulas.values())


def _table_sheet(mentions: Mentions, group: list[int], rule: OneRow | KeyedRows | Dense | Weight) -> Sheet:
    network = mentions.network
    variable = network.variables[group[0]]
    *shape, width = variable.table.shape
    count = variable.table.floats.size // width
    nameable = not any(network.variables[one].hidden for one in variable.inputs)
    leaders, keys = np.arange(count), {}
    if isinstance(rule, Dense | Weight):
        free = isinstance(rule, Dense) or (nameable and not mentions.formulas(variable.name)[1])
        own = np.full((count, width), free)
    else:
        rows, conditions, owners = _written(mentions, variable, rule)
        owners = np.broadcast_to(
            owners.reshape(owners.shape + (1,) * (len(shape) - owners.ndim)), shape
        ).ravel()
        marks, plain = map(np.array, zip(*(_read_row(mentions, variable, row) for row in rows), strict=True))
        firsts = np.unique(owners, return_index=True)[1]
        own = (marks & (plain | nameable)[:, None])[owners]
        leaders = np.where(plain[owners], firsts[owners], leaders)
        keys = {int(firsts[row]): conditions[row] for row in np.flatnonzero(plain).tolist()}
    used = np.asarray(own.any(1))
    lines = np.flatnonzero(used & (leaders == np.arange(count)))
    places = np.where(used[:, None], np.searchsorted(lines, leaders)[:, None] * width + np.arange(width), -1)

    def name(row: int, state: int) -> str:
        line = lines.item(row)
        given = keys[line] if line in keys else _conditions(network, variable, line)
        cell = equation(variable.name, variable.states[state])
        return f"P({cell}{given and ' | ' + given}){_alike(group)}"

    return Sheet(group, lines, own[lines], places.reshape(1, *shape, width), name)


def _written(
    mentions: Mentions, variable: Variable, rule: OneRow | KeyedRows
) -> tuple[list[Row], list[str], Array]:
    """The rows, the conditions that their keys stand for, and which applies to each combination of `given`."""
    if isinstance(rule, OneRow):
        return [rule.row], [""], np.zeros((), np.intp)
    _, definition, indices = mentions.instances[variable.name]
    parents = [mentions.network.variables[one] for one in resolve_given(definition, mentions.names, indices)]
    names, states = [one.name for one in parents], [one.states for one in parents]
    keys, rows = zip(*rule.rows, strict=True)
    conditions = []
    for key in keys:
        parts = split_key(key, states)
        otherwise = len(parts) == 1 and parts[0].casefold() != "any" and states[0].find(parts[0]) is None
        whole = otherwise or len(parts) != len(names)
        conditions.append("otherwise" if whole else ", ".join(map(equation, names, parts)))
    return list(rows), conditions, row_owners(variable.name, keys, names, states)


def _conditions(network: Network, variable: Variable, line: int) -> str:
    parts = []
    for number in reversed(variable.inputs):
        parent = network.variables[number]
        line, state = divmod(line, len(parent.states))
        parts.append(equation(parent.name, parent.states[state]))
    return ", ".join(reversed(parts))


def _alike(group: Sequence[int]) -> str:
    return f" and {len(group) - 1:,} alike" if len(group) > 1 else ""


def _gate_sheets(mentions: Mentions, gates: Sequence[tuple[list[int], Noisy]]) -> Iterator[Sheet]:
    """A link with a strength of 0 does not show where its cause is present; one with even odds does."""
    network = mentions.network
    marks, evened = {}, {}
    for group, gate in gates:
        variable = network.variables[group[0]]
        read = [_read_row(mentions, variable, row) for _, row in gate.causes]
        marks[group[0]] = [own & plain for own, plain in read]
        even = dict.fromkeys(variable.states, f"1/{len(variable.states)}")
        causes = [
            (cause, even if plain else row)
            for (cause, row), (_, plain) in zip(gate.causes, read, strict=True)
        ]
        definition = _definition(variable)
        states = definition.states or tuple(variable.states)
        evened[id(definition)] = definition._replace(states=states, rule=gate._replace(causes=tuple(causes)))
    definitions = tuple(evened.get(id(one), one) for one in network.scenario.definitions)
    probe = build(replace(network.scenario, definitions=definitions), network.settings)
    for group, gate in gates:
        variable, links = network.variables[group[0]], group
        for (cause, _), own in zip(reversed(gate.causes), reversed(marks[group[0]]), strict=True):
            yield _link_sheet(probe, links, own, partial(_strength_name, variable, gate, cause, group))
            links = [network.inputs[link][0] for link in links]


def _link_sheet(probe: Network, links: list[int], own: Array, name: Callable[[int, int], str]) -> Sheet:
    """Where the cause is present, a level that it brings about ends up as the higher of it and the one before."""
    link = probe.variables[links[0]]
    width = len(link.states)
    levels = np.array([1, 0]) if link.states.yes == 0 else np.arange(width)
    lowest = int(levels.argmin())
    present = link.table.floats.reshape(width, -1, width)[lowest, :, lowest] < 1
    ends = np.maximum(levels[:, None], levels)[..., None, None] == levels
    places = np.where(ends & present[:, None], np.arange(width).reshape(-1, 1, 1, 1), -1)
    line = lowest * len(present) + int(present.argmax())
    return Sheet(
        links, np.array([line]), own[None] & present.any(), places.reshape(-1, *link.table.shape), name
    )


def _strength_name(variable: Variable, gate: Noisy, cause: str, group: list[int], _: int, state: int) -> str:
    effect = equation(variable.name, variable.states[state]) if gate.graded else quoted(variable.name)
    return f"strength of {cause} on {effect}{_alike(group)}"
