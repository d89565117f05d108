"""What the writers of other programs' files share: a network as plain tables under names that are legal there."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from itertools import count
from typing import NamedTuple

import numpy as np

from bnkit.engine import numbers
from bnkit.engine.rational import Array
from bnkit.errors import InvalidNetwork, listing
from bnkit.formats import spellings
from bnkit.formats.pgmpy_model import Node, nodes_of
from bnkit.formats.written import decimal, require_cells
from bnkit.language.evaluate import evaluate, full_grid
from bnkit.model.network import Network, Utility, parents_first
from bnkit.model.scenario import Definition, Dense, Kind

IDENTIFIER = r"[A-Za-z][A-Za-z0-9_]*"
# XML cannot hold these even as escapes.
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]")
_KEEP_AS_YAML = "A .yaml file keeps the whole scenario."


class Rules(NamedTuple):
    """What one format can hold: the patterns of its names and its states, and perhaps decisions."""

    format: str
    names: str
    states: str
    decisions: bool = True


class PlainNode(NamedTuple):
    """`cells` has an axis for each parent and then one for the states; a utility has no states, and a
    decision no cells. The labels are the names as they were, and `record` pairs those that changed."""

    name: str
    kind: Kind
    states: Sequence[str]
    parents: Sequence[str]
    cells: Array
    description: str
    label: str
    state_labels: Sequence[str]
    record: str

    def rows(self, separator: str = " ") -> list[str]:
        rows = self.cells.reshape(-1, self.cells.shape[-1]).tolist()
        return [separator.join(map(decimal, row)) for row in rows]


class Plain(NamedTuple):
    title: str
    description: str
    nodes: Sequence[PlainNode]
    notes: Sequence[str]

    @property
    def name(self) -> str:
        """For the formats that want an identifier."""
        return spellings.legal_names([self.title or "unknown"], re.compile(IDENTIFIER), "network_")[0]

    def layout(self) -> dict[str, tuple[int, int]]:
        """A column and a row for each node, under its parents. Parents come first."""
        at = {node.name: number for number, node in enumerate(self.nodes)}
        places: dict[str, tuple[int, int]] = {}
        columns: dict[int, Iterator[int]] = {}
        for number in parents_first([[at[parent] for parent in node.parents] for node in self.nodes]):
            node = self.nodes[number]
            row = max((places[parent][1] + 1 for parent in node.parents), default=0)
            places[node.name] = next(columns.setdefault(row, count())), row
        return places


def plain(network: Network, rules: Rules) -> Plain:
    """Raises if the format would lose some of the network's meaning."""
    _require_fit(network, rules)
    tables = [*nodes_of(network, dict.fromkeys(network.decisions, 0))]
    tables += [_utility_table(network, utility) for utility in network.utilities]
    require_cells(sum(table.cells.size for table in tables))
    definitions = {name: network.variables[number].definition for name, number in network.index.items()}
    definitions |= {utility.name: utility.definition for utility in network.utilities}
    originals = [table.name for table in tables]
    names = dict(zip(originals, spellings.legal_names(originals, re.compile(rules.names), "n"), strict=True))
    nodes = [_node(network, table, definitions.get(table.name), names, rules) for table in tables]
    notes = [*_losses(network), *_renamings(nodes)]
    if helpers := [names[name] for name in originals if name not in definitions]:
        notes.append(f"a table too large to write whole is a chain of helper nodes: {listing(helpers, 3)}")
    return Plain(_printable(network.scenario.title), _printable(network.scenario.description), nodes, notes)


def _require_fit(network: Network, rules: Rules) -> None:
    choices = [network.variables[number].name for number in network.decisions]
    if not rules.decisions and (lost := choices + [utility.name for utility in network.utilities]):
        problem = f"{rules.format} has no decisions or utilities, so it cannot hold {listing(lost)}"
        raise InvalidNetwork(problem, fix="Write .xdsl, .net, .xmlbif or .yaml instead.")
    for variable in network.variables:
        if variable.table.lossy and (variable.table.possible & (variable.table.floats == 0)).any():
            problem = f"{variable.name}: a probability is too small for {rules.format}, and would become 0"
            raise InvalidNetwork(problem, fix=_KEEP_AS_YAML)


def _utility_table(network: Network, utility: Utility) -> Node:
    grid = full_grid(utility.parents, lambda parent: network.variables[parent].states)
    require_cells(network.space.cells(utility.parents))
    cells = numbers.floats(numbers.spread(evaluate(utility.formula, grid), grid.shape))
    if not np.isfinite(cells).all():
        raise InvalidNetwork(f"{utility.name}: a utility is too large for a double", fix=_KEEP_AS_YAML)
    return Node(utility.name, (), [network.variables[parent].name for parent in utility.parents], cells)


def _node(
    network: Network, table: Node, written: Definition | None, names: dict[str, str], rules: Rules
) -> PlainNode:
    label, state_labels, parents, cells = table.name, list(table.states), table.parents, table.cells
    written = written or Definition(label)
    if written.kind == "decision":
        parents = [network.variables[one].name for one in network.variables[network.index[label]].parents]
    elif written.kind == "chance" and isinstance(written.rule, Dense):
        # Scaling by a sum that is 1 but for its last bit would only turn 0.1 into 0.10000000000000002.
        cells = np.where(
            np.abs(written.rule.cells.sum(-1, keepdims=True) - 1) < 1e-15, written.rule.cells, cells
        )
    name, states = names[label], spellings.legal_names(state_labels, re.compile(rules.states), "s")
    record = spellings.record((name, label), list(zip(states, state_labels, strict=True)))
    return PlainNode(
        name,
        written.kind,
        states,
        [names[parent] for parent in parents],
        cells,
        _printable(written.description),
        _printable(label),
        list(map(_printable, state_labels)),
        record,
    )


def _printable(text: str) -> str:
    return _CONTROL.sub(" ", text)


def _losses(network: Network) -> Iterator[str]:
    scenario = network.scenario
    sources = scenario.source or any(one.source for one in scenario.definitions)
    parts = {
        "parameters": scenario.parameters,
        "events": scenario.events,
        "stored questions": scenario.queries,
        "sources": sources,
    }
    if lost := [name for name, part in parts.items() if part]:
        yield f"the tables are written as numbers, without the scenario's {', '.join(lost)}"


def _renamings(nodes: Sequence[PlainNode]) -> Iterator[str]:
    for node in nodes:
        if node.name != node.label:
            yield f"'{node.label}' is written as {node.name}"
        changed = [
            f"'{old}' as {new}" for old, new in zip(node.state_labels, node.states, strict=True) if old != new
        ]
        if changed:
            yield f"the states of {node.name} are written: {listing(changed, 50)}"
