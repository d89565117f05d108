"""`build(scenario, parameters)`: a pure function from what was written to a network."""

from __future__ import annotations

import math
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple

from bnkit import limits
from bnkit.engine import numbers, table
from bnkit.errors import Error, InvalidNetwork, InvalidQuery, raise_all
from bnkit.language.decision_order import decision_order
from bnkit.language.declarations import Instance, declared_states, instances_of, require_distinct
from bnkit.language.faults import blaming
from bnkit.language.formulas import Formulas, implied_states, resolve_formulas, resolve_given
from bnkit.language.lower import Lowering
from bnkit.language.names import Names
from bnkit.language.parameters import checked_settings, parameter_values
from bnkit.language.resolve import Resolver
from bnkit.language.rows import Context
from bnkit.language.tables import Built, build_table
from bnkit.language.utilities import utility_formula
from bnkit.model.expression import renumbered, variables_in
from bnkit.model.network import Network, Utility, Variable, parents_first
from bnkit.model.scenario import Scenario, Value, Weight
from bnkit.model.states import States
from bnkit.model.text import locate


class _Draft(NamedTuple):
    """An instance with its formulas resolved. The first `keyed` parents are those listed in `given`."""

    instance: Instance
    parents: tuple[int, ...]
    keyed: int
    formulas: Formulas


@limits.within_the_stack()
def build(scenario: Scenario, parameters: Mapping[str, object] | None = None) -> Network:
    """Raises the file's first error, with all the others that can be told in `others`."""
    settings = checked_settings(scenario, parameters or {})
    constants = Names(parameter_values(scenario, settings))
    instances = instances_of(scenario.definitions, constants)
    require_distinct([*scenario.parameters, *(instance.name for instance in instances), *scenario.events])
    nodes = [instance for instance in instances if instance.definition.kind != "utility"]
    if not nodes:
        raise InvalidNetwork(f"{scenario.file or 'the scenario'} has no variables")
    errors: list[Error] = []
    names, states = _names(scenario, nodes, constants, errors)
    for event in scenario.events:
        with blaming(event, errors):
            resolver = Resolver(scenario.events[event], names, within=(event,))
            resolver.condition(resolver.root())
    broken = {number for number, node in enumerate(nodes) if states[number] is _BROKEN}
    drafts: dict[int, _Draft] = {}
    failed = None
    for number, node in enumerate(nodes):
        # One fault stands for all of a repeat's instances.
        if number not in broken and node.definition is not failed:
            with blaming(node.name, errors):
                drafts[number] = _draft(node, number, names)
            failed = None if number in drafts else node.definition
    variables, notes = _variables(nodes, drafts, names, states, errors)
    utilities = []
    for instance in instances:
        if instance.definition.kind == "utility":
            with blaming(instance.name, errors):
                draft = _draft(instance, None, names)
                if _all_known(states, draft.parents):
                    utilities.append(_utility(draft, names, states))
    raise_all(errors)
    network = Network(scenario, variables, tuple(utilities), constants.parameters, settings, tuple(notes))
    if len(network.decisions) > 1:
        decision_order(network)
    return network


def with_parameters(network: Network, parameters: Mapping[str, object]) -> Network:
    """The same scenario with some more parameters set."""
    if not parameters:
        return network
    return build(network.scenario, {**network.settings, **checked_settings(network.scenario, parameters)})


# Stands in for states that could not be read, so that the rest of the file can still be checked.
_BROKEN = States(("?",))


def _names(
    scenario: Scenario, nodes: Sequence[Instance], constants: Names, errors: list[Error]
) -> tuple[Names, list[States | None]]:
    states: list[States | None] = [_BROKEN] * len(nodes)
    for number, node in enumerate(nodes):
        with blaming(node.name, errors):
            states[number] = declared_states(node, constants)
    numbering = {str(node.name): number for number, node in enumerate(nodes)}
    # A value may be a copy of a later one, so go to and fro until nothing more is learnt.
    learnt, order = True, range(len(nodes))
    while learnt:
        names, learnt = Names(constants.parameters, numbering, states, scenario.events), False
        unreadable = None
        for number in order:
            _, definition, indices = nodes[number]
            if states[number] is None and isinstance(definition.rule, Value) and definition is not unreadable:
                resolver = Resolver(definition.rule.formula, names, indices)
                try:
                    states[number] = implied_states(resolver, resolver.root())
                except InvalidQuery:
                    unreadable = definition
                learnt |= states[number] is not None
        order = order[::-1]
    return names, states


def _draft(instance: Instance, number: int | None, names: Names) -> _Draft:
    definition = instance.definition
    given = resolve_given(definition, names, instance.indices)
    own = None if number is None else names.states[number]
    formulas = resolve_formulas(definition, own, names, instance.indices)
    mentioned = variables_in(*formulas.values()) if formulas else ()
    itself = number if isinstance(definition.rule, Weight) else None
    parents = dict.fromkeys([*given, *(variable for variable in mentioned if variable != itself)])
    return _Draft(instance, tuple(parents), len(given), formulas)


def _context(draft: _Draft, number: int, names: Names, states: Sequence[States | None]) -> Context:
    """Numbers the parents from 0, so that instances of a repeat that mean the same table look the same."""
    parents, formulas = draft.parents, draft.formulas
    if formulas:
        local = {variable: position for position, variable in enumerate((*parents, number))}
        formulas = {key: renumbered(formula, local.__getitem__) for key, formula in formulas.items()}
    # Only a weight looks at the variable's own states, and it always has them.
    own = states[number] if number >= 0 else None
    known: list[Any] = [*map(states.__getitem__, parents), own]
    lowering = Lowering(known, (len(parents),))
    return Context(draft.instance.name, own, list(map(names.labels.__getitem__, parents)), formulas, lowering)


def _variables(
    nodes: Sequence[Instance],
    drafts: Mapping[int, _Draft],
    names: Names,
    states: list[States | None],
    errors: list[Error],
) -> tuple[tuple[Variable, ...], list[str]]:
    """Parents first, since the states of a `value` follow from theirs. Those are filled in as they are found."""
    parents = [drafts[number].parents if number in drafts else () for number in range(len(nodes))]
    order = parents_first(parents)
    if len(order) < len(nodes):
        errors.append(_cycle(nodes, parents, set(order)))
    visible: dict[int, Variable] = {}
    hidden: list[Variable] = []
    tables = _Tables()
    for number in order:
        draft = drafts.get(number)
        if draft is None or not _all_known(states, draft.parents):
            continue
        name, definition, _ = draft.instance
        with blaming(name, errors):
            built, links = tables.of(draft, _context(draft, number, names, states))
            first = len(nodes) + len(hidden)
            renumber = [*draft.parents, number, *range(first, first + len(links))].__getitem__
            if links:
                limits.require(len(hidden) + len(links), limits.VARIABLES * 4, "hidden tables")
                hidden += [link._replace(inputs=tuple(map(renumber, link.inputs))) for link in links]
            states[number], inputs = built.states, tuple(map(renumber, built.inputs))
            decision = definition.kind == "decision"
            visible[number] = Variable(
                str(name), built.states, draft.parents, inputs, built.table, definition, decision
            )
    return (*map(visible.__getitem__, sorted(visible)), *hidden), tables.notes


def _all_known(states: Sequence[States | None], variables: Sequence[int]) -> bool:
    return not [one for one in variables if states[one] is None or states[one] is _BROKEN]


class _Tables:
    """Builds each table with its hidden links. Instances of a repeat that mean the same table share it."""

    def __init__(self) -> None:
        self.shared: dict[Hashable, tuple[Built, list[Variable]]] = {}
        self.notes: list[str] = []
        self.cells = 0

    def of(self, draft: _Draft, context: Context) -> tuple[Built, list[Variable]]:
        _, definition, indices = draft.instance
        key = (
            (id(definition), *map(id, context.lowering.known), *context.formulas.values()) if indices else ()
        )
        if key and key in self.shared:
            return self.shared[key]
        built = (
            _unset(context) if definition.rule is None else build_table(context, definition.rule, draft.keyed)
        )
        self.notes += built.notes
        self.cells += math.prod(built.table.shape)
        limits.require(self.cells, limits.NETWORK_CELLS, "cells in all the tables")
        if key:
            self.shared[key] = built, context.lowering.hidden
        return built, context.lowering.hidden


def _unset(context: Context) -> Built:
    assert context.states is not None
    count = len(context.states)
    even = numbers.spread(numbers.divide(numbers.ONE, numbers.constant(count)), (count,))
    return Built(context.states, (), table.of_numbers(even))


def _utility(draft: _Draft, names: Names, states: Sequence[States | None]) -> Utility:
    name, definition, _ = draft.instance
    assert definition.rule is not None
    formula = utility_formula(_context(draft, -1, names, states), definition.rule, draft.keyed)
    return Utility(str(name), draft.parents, renumbered(formula, draft.parents.__getitem__), definition)


def _cycle(nodes: Sequence[Instance], parents: Sequence[Sequence[int]], placed: set[int]) -> Error:
    """Every unplaced variable has an unplaced parent, so walking up from one must come round."""
    path: dict[int, None] = {}
    current = next(number for number in range(len(nodes)) if number not in placed)
    while current not in path:
        path[current] = None
        current = next(parent for parent in parents[current] if parent not in placed)
    walked = list(path)
    loop = [current, *reversed(walked[walked.index(current) :])]
    shown = [nodes[number].name for number in loop]
    arrows = " → ".join(shown if len(shown) <= 20 else [*shown[:10], "…", *shown[-5:]])
    if decisions := [nodes[number].name for number in loop if nodes[number].definition.kind == "decision"]:
        problem = f"the decision {decisions[0]} knows its own consequence: {arrows}"
        return InvalidNetwork(problem, locate(decisions[0]), "Take the consequence out of 'knows'.")
    return InvalidNetwork(f"a cycle: {arrows}", locate(shown[0]), "No variable can be its own ancestor.")
