"""All the cases to learn from, held as a small integer for each cell of each different case."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from bnkit.cases.columns import UNKNOWN, Column, Matching, StateReader, markers, match
from bnkit.cases.counting import shown
from bnkit.cases.findings import EMPTY, Cases, bearing, distinct, unset_decisions, with_decisions_set
from bnkit.cases.frames import column_at, headings_of, library_of
from bnkit.cases.reading import open_cases
from bnkit.engine.rational import Array
from bnkit.engine.table import Choices
from bnkit.errors import InvalidQuery, Location, nearest
from bnkit.model.network import Network


class Record(NamedTuple):
    """`cases` are the different ones, and `places` has the place among them of each of the `size` rows."""

    cases: Cases
    places: Array
    size: int
    matching: Matching
    where: Location
    notes: Sequence[str]


def recorded(network: Network, cases: Any, missing: object) -> Record:
    source = open_cases(cases, network) if isinstance(cases, str | os.PathLike) else None
    where = Location(source.name if source else "")
    frames: Iterable[Any] = [cases]
    if source:
        frames = (batch for batch, _ in source.batches())
    elif library_of(cases) == "dask":
        frames = (part.compute() for part in cases.partitions)
    matching = match(network, source.schema.names if source else headings_of(cases), where.file)
    guarded, empty = bool(source and source.is_text), markers(missing)
    readers = {one: StateReader(network.variables[one], empty, guarded) for one in matching.places}
    parts: dict[int, list[Array]] = {variable: [] for variable in readers}
    size = 0
    for frame in frames:
        for variable, reader in readers.items():
            column = column_at(frame, matching.places[variable], reader.variable.name)
            parts[variable].append(_known_states(reader, column, size, where))
        size += len(frame)
    if not size:
        raise InvalidQuery("there are no cases to learn from", where)
    different, places = distinct(Cases({one: np.concatenate(own) for one, own in parts.items()}, size))
    return Record(different, places, size, matching, where, source.notes if source else ())


def _known_states(reader: StateReader, column: Column, earlier: int, where: Location) -> Array:
    positions = reader.positions(column)
    if (positions == UNKNOWN).any():
        row = int(positions.argmin())
        text = column.texts[column.places[row]]
        fix = nearest(text, reader.variable.states, "Its states") + " If it means unobserved, use --missing."
        raise InvalidQuery(f"case {earlier + row + 1:,}: {reader.complaint(text)}", where, fix)
    return positions


class Evidence(NamedTuple):
    """Each different case, how often it occurs, and for each variable the cases that bear on its table."""

    cases: Cases
    repeats: Array
    bearing: Mapping[int, Array]


def evidence_in(network: Network, record: Record) -> Evidence:
    for unset, reason in unset_decisions(network, record.cases):
        problem = f"case {np.isin(record.places, unset).argmax() + 1:,}: {reason}"
        raise InvalidQuery(problem, record.where, "Give it a column, and say in every case what was chosen.")
    filled = _with_values(network, with_decisions_set(network, record.cases))
    return Evidence(filled, np.bincount(record.places), bearing(network, record.cases))


def _with_values(network: Network, cases: Cases) -> Cases:
    """Also fill in each `value` in the cases that show all its inputs, so that its children can be counted."""
    columns = dict(cases.columns)
    for variable in network.order:
        own, inputs = network.tables[variable], network.inputs[variable]
        if isinstance(own, Choices) and all(one in columns for one in inputs):
            implied = own.choices[tuple(columns[one] for one in inputs)]
            found = np.where(shown(Cases(columns, cases.size), inputs), implied, EMPTY).astype(np.int32)
            written = columns.get(variable, found)
            columns[variable] = np.where(written == EMPTY, found, written)
    return Cases(columns, cases.size)
