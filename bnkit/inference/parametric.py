"""One question, answered at many values of the parameters in one batched run.

The values become the states of one more variable, the axis, on which the tables that use them depend. The
question is then answered for each state of the axis, as it would be for each row of a table of cases. Only a
parameter that changes the network's shape needs a network for each of its values.

A value at which there is no answer is no error here, since a search is expected to run past the range in which
the scenario is valid.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from fractions import Fraction
from functools import lru_cache
from itertools import product
from typing import NamedTuple

import numpy as np

from bnkit import limits
from bnkit.compile.build import along, with_parameters
from bnkit.compile.parameters import Reading, parameter_name, parameters_read
from bnkit.engine.contraction import Scope
from bnkit.engine.factor import Factor
from bnkit.errors import Error, ImpossibleEvidence, InvalidNetwork
from bnkit.inference.decisions import best_options
from bnkit.inference.evidence import apply_findings
from bnkit.inference.expectation import distribution
from bnkit.inference.method import CHEAP_FRACTIONS, Method
from bnkit.inference.posterior import can_occur
from bnkit.inference.query import numbers_for
from bnkit.inference.values import value_of
from bnkit.language.findings import Evidence, read_evidence
from bnkit.language.questions import read_question
from bnkit.model.expression import variables_in
from bnkit.model.network import Network
from bnkit.model.question import BestQuery, Question
from bnkit.numeric import numbers
from bnkit.numeric.array import Array, Numbers
from bnkit.numeric.rational import Rational

MOST_COLUMNS = 50
TOO_MANY_COLUMNS = "Ask for one state, or for a mean with E(…)."
# The most cells that the moving tables may take in one batch.
_BATCH_CELLS = 2**22
# What a batch takes for each of those cells, with all that is worked out from them.
_BYTES_PER_CELL = 200
# A batch that fails is cut into this many parts, to find the values that it failed at.
_PARTS = 6
_NEAR_1 = 1e-3
_FEW_FRACTIONS = 50_000
_UTILITY_PASSES = 6


class Answers(NamedTuple):
    """A row for each point, and a column for each of `labels`: a distribution's states, a decision's options, or
    the one label "" of a number.

    `present` marks the cells that hold an answer, and `best` the best options. `complements` is 1 minus each cell,
    to full precision for a lone probability. `failures` says why a row has no answer, as when a table is not valid
    or the evidence is impossible. Where only some rows were found in fractions, `fractions` has those.
    """

    labels: tuple[str, ...]
    cells: Numbers
    complements: Numbers
    present: Array
    best: Array
    infinite: Array
    failures: Mapping[int, Error]
    fractions: Mapping[int, Mapping[str, Fraction]]


class _Block(NamedTuple):
    """The answers of one run. `cells` and `best` have a row for each of `rows`, and a column for each label."""

    rows: Sequence[int]
    labels: Sequence[str]
    cells: Numbers
    complements: Numbers
    best: Array | bool
    infinite: Array | bool
    possible: Array


def answers_along(
    network: Network,
    question: str,
    evidence: Evidence,
    values: Mapping[str, Numbers],
    method: Method = CHEAP_FRACTIONS,
    rounded: bool = False,
    reasons: bool = True,
    known: tuple[Question, Reading] | None = None,
) -> Answers:
    """The answers to a number, a distribution or a `best`, with row i for the i-th value of every parameter.

    `rounded` lets tables whose fractions would be slow be built in floats, at the values that bear it.
    Without `reasons`, a row that has no answer may get another row's error, which saves it a build of its own.
    `known` is the question as it reads with nothing moved, and the parameters in it. It need not be read again.

    >>> accuracy = Rational(np.array([5, 9, 11]), np.array([10]))
    >>> found = answers_along(bnkit.load("taxi"), "P(Green | says green)", None, {"accuracy": accuracy})
    >>> found.cells.floats()[found.present].tolist(), list(found.failures)
    ([0.1, 0.5], [2])
    """
    (count,) = next(iter(values.values())).shape
    failures: dict[int, Error] = {}
    moving = network.dependencies.following(parameter_name(network.scenario, name) for name in values)
    in_floats = np.zeros(count, bool)
    tables = _tables_with(network, moving) if rounded else set()
    cells = sum(math.prod(table.shape) for table in tables) + (
        _utility_cells(network, moving) if rounded else 0
    )
    many = count * cells > _FEW_FRACTIONS
    if many or any(map(_is_long, tables)):
        in_floats = np.logical_and.reduce([_bears_rounding(column, many) for column in values.values()])

    def read(own: Network) -> Question:
        if known:
            asked, reading = known
            shaping = reading.parameters | reading.structural | network.dependencies.structural
            nodes = zip(network.variables[: len(network.index)], own.variables, strict=False)
            if moving.isdisjoint(shaping) and all(old.states is new.states for old, new in nodes):
                return asked
        return read_question(own, question, read_evidence(own, evidence))

    # The build that shows some rows to be valid is then the one that answers them.
    @lru_cache(maxsize=1)
    def built(rows: tuple[int, ...], floats: bool) -> tuple[Network, Scope]:
        columns = _moving(network, {name: column[list(rows)] for name, column in values.items()})
        if len(rows) == 1:
            settings = {name: _setting(one) for name, one in columns.items()}
            return with_parameters(network, settings, all_errors=False), ()
        if floats:
            columns = {name: _floats(column) for name, column in columns.items()}
        own, axis = along(network, columns)
        return own, (axis,)

    def to_retry(rows: Sequence[int], floats: bool, error: Error) -> list[tuple[Sequence[int], bool]]:
        """Of rows that could not be built together, the parts that may yet be. The others are failures."""
        if len(rows) == 1:
            failures[rows[0]] = error.with_traceback(None)
            return []
        if reasons or not isinstance(error, InvalidNetwork) or not error.along:
            return [(part, floats) for part in _parts(rows)]
        marked = [rows[at] for at in error.along]
        rest = [(part, floats) for part in _cut(sorted({*rows} - {*marked}), len(rows))]
        if floats:
            # Rounding alone may have taken them out of range.
            return [*rest, (marked, False)]
        failures.update(dict.fromkeys(marked, error.with_traceback(None)))
        return rest

    def valid(rows: Sequence[int], error: Error) -> Iterator[int]:
        """Of rows that could not be built together, those that can be built at all."""
        waiting = to_retry(rows, in_floats[rows[0]], error)
        while waiting:
            part, floats = waiting.pop()
            try:
                built(tuple(part), floats)
            except Error as again:
                waiting += to_retry(part, floats, again)
            else:
                yield from part

    def answered(rows: Sequence[int]) -> Iterator[_Block]:
        own = None
        try:
            own, each = built(tuple(rows), in_floats[rows[0]])
            block = _block(rows, own, read(own), method, each)
        except Error as error:
            if len(rows) == 1:
                failures[rows[0]] = error.with_traceback(None)
                return
            # The invalid values are found without running anything, so that the others still share one run.
            kept = sorted(valid(rows, error)) if own is None else rows
            retries = _parts(rows) if len(kept) == len(rows) else _cut(kept, len(rows))
        else:
            yield block
            impossible = np.array(rows)[np.flatnonzero(~block.possible)].tolist() if each else []
            failures.update(dict.fromkeys(impossible, ImpossibleEvidence("the findings are impossible")))
            # Only a run of its own can say which findings are in conflict.
            retries = [[row] for row in impossible if reasons]
        for part in retries:
            yield from answered(part)

    # pgmpy is asked about one value at a time in any case.
    size = 1 if method.pgmpy else batch_size(network, moving, read)
    batches = [
        batch for marks in (in_floats, ~in_floats) for batch in _cut(np.flatnonzero(marks).tolist(), size)
    ]
    return _stacked([block for batch in batches for block in answered(batch)], count, failures)


def _moving(network: Network, columns: Mapping[str, Numbers]) -> Mapping[str, Numbers]:
    """Without the parameters that stay as they are, whose tables need not be built again; but at least one."""

    def stays(name: str, column: Numbers) -> bool:
        now = network.parameters[name]
        comparable = isinstance(now, Rational) and isinstance(column, Rational)
        return comparable and not network.dependencies.needs[name] and bool(numbers.tied(column, now).all())

    named = {parameter_name(network.scenario, name): column for name, column in columns.items()}
    return {name: column for name, column in named.items() if not stays(name, column)} or named


def _setting(number: Numbers) -> Fraction | float:
    value = value_of(number)
    return value.value if value.exact is None else value.exact


def _tables_with(network: Network, parameters: frozenset[str]) -> set[Factor]:
    return {
        network.tables[one]
        for number, variable in enumerate(network.variables)
        if variable.origin and not parameters.isdisjoint(variable.origin.parameters)
        for one in (number, *variable.origin.links)
    }


def _utility_cells(network: Network, parameters: frozenset[str]) -> int:
    """What the utilities with these parameters cost, in cells. Each is worked out twice, and then term by term."""
    moving = [one for one in network.utilities if not parameters.isdisjoint(one.origin.parameters)]
    return _UTILITY_PASSES * sum(network.cardinalities.cells(one.declared_parents) for one in moving)


def _is_long(table: Factor) -> bool:
    return not table.exact or table.denominator_bits > numbers.SHORT_BITS


def _bears_rounding(column: Numbers, any_length: bool) -> Array:
    """Short decimals that are not just under 1.

    Floats that are very close count as equal, so a long decimal could land on the wrong side of `p > 0.4`. And
    just under 1, a float has lost the digits of `1 - p`. The first moves a jump only in its twelfth digit, which
    `any_length` accepts, for tables so large that fractions would take seconds.
    """
    floats = column.floats()
    short = np.array([any_length or float(f"{one:.9g}") == one for one in floats.tolist()])
    return np.asarray(short & ((np.abs(1 - floats) > _NEAR_1) | numbers.tied(column, numbers.ONE)))


def _floats(column: Numbers) -> Numbers:
    """Whole numbers are kept as they are, since they may be counts."""
    return column if numbers.tied(column, numbers.floor(column)).all() else numbers.inexact(column)


def answers_in(
    networks: Sequence[Callable[[], Network]],
    read: Callable[[Network], Question],
    method: Method = CHEAP_FRACTIONS,
) -> Answers:
    """The same, for networks that are made one at a time. `read` gives the question for each.

    >>> read = lambda own: read_question(own, "P(Green)", ())
    >>> answers_in([lambda: bnkit.load("taxi")], read).cells.fractions()
    [Fraction(1, 10)]
    """
    blocks, failures = [], {}
    for row, make in enumerate(networks):
        try:
            network = make()
            blocks.append(_block([row], network, read(network), method))
        except Error as error:
            failures[row] = error.with_traceback(None)
    return _stacked(blocks, len(networks), failures)


def one_probability(yes: Numbers, no: Numbers) -> Answers:
    """The answers that hold just a probability, which was found along with its complement."""
    block = _Block([0], [""], yes.reshape((1, 1)), no.reshape((1, 1)), False, False, np.ones(1, bool))
    return _stacked([block], 1, {})


def _cut(rows: Sequence[int], size: int) -> list[Sequence[int]]:
    return [rows[start : start + size] for start in range(0, len(rows), size)]


def _parts(rows: Sequence[int]) -> list[Sequence[int]]:
    return _cut(rows, math.ceil(len(rows) / _PARTS))


def batch_size(
    network: Network,
    moving: frozenset[str],
    read: Callable[[Network], Question],
    drawn: Collection[Factor] = (),
) -> int:
    """How many values can share a run: one, if a parameter changes the shape of the network or of the question.

    The tables in `drawn` move too, besides those of the parameters.
    """
    try:
        structural = network.dependencies.structural | parameters_read(network, read).structural
    except Error:
        return 1
    if not moving.isdisjoint(structural):
        return 1
    tables = _tables_with(network, moving).union(drawn)
    cells = sum(math.prod(table.shape) for table in tables) + MOST_COLUMNS
    # The posteriors that utilities are averaged over are all held at once, for every value.
    cells += sum(network.cardinalities[one] for own in network.utilities for one in variables_in(own.formula))
    return max(min(_BATCH_CELLS, (limits.current().memory or 2**40) // _BYTES_PER_CELL) // cells, 1)


def _block(
    rows: Sequence[int], network: Network, question: Question, method: Method, each: Scope = ()
) -> _Block:
    first, count = question.queries[0], len(rows)
    if question.is_number:
        found = numbers_for(network, question, method, each)
        cells, rest = (one.broadcast_to((count,))[:, None] for one in (found.values, 1 - found.values))
        infinite, possible = np.broadcast_to(found.infinite, count), np.broadcast_to(found.possible, count)
        return _Block(rows, [""], cells, rest, False, infinite, possible)
    applied = apply_findings(network, first.findings, method, each)
    best: Array | bool = False
    labels: Sequence[str]
    if isinstance(first, BestQuery):
        (decision,) = variables_in(*first.targets)
        cells, marks = best_options(network, decision, first.findings, method, each)
        labels, best = network.variables[decision].states, marks.reshape(count, -1)
    else:
        axes, cells = distribution(applied, first.targets)
        limits.require(math.prod(map(len, axes)), MOST_COLUMNS, "columns", TOO_MANY_COLUMNS)
        labels = [", ".join(states) for states in product(*axes)]
    cells = cells.reshape((count, -1))
    possible = can_occur(applied) if each else np.ones(1, bool)
    return _Block(rows, labels, cells, 1 - cells, best, False, possible)


def _stacked(blocks: Sequence[_Block], count: int, failures: Mapping[int, Error]) -> Answers:
    """A parameter may set the states, so the blocks need not have the same labels."""
    labels = tuple(dict.fromkeys(label for block in blocks for label in block.labels))
    column = {label: position for position, label in enumerate(labels)}
    # Where each cell is among all the blocks' cells. Place 0 holds the 0 of those that are absent.
    places = np.zeros((count, len(labels)), np.intp)
    best, infinite = np.zeros(places.shape, bool), np.zeros(count, bool)
    start = 1
    for block in blocks:
        own = np.ix_(block.rows, [column[label] for label in block.labels])
        size = math.prod(block.cells.shape)
        places[own] = np.arange(start, start + size).reshape(block.cells.shape)
        best[own], infinite[list(block.rows)] = block.best, block.infinite
        start += size
    places[list(failures)], best[list(failures)] = 0, False
    cells = numbers.concatenate([numbers.ZERO, *(block.cells for block in blocks)])
    complements = numbers.concatenate([numbers.ONE, *(block.complements for block in blocks)])
    fractions = {
        row: dict(zip(block.labels, block.cells[position].fractions(), strict=True))
        for block in blocks
        if isinstance(block.cells, Rational) and not isinstance(cells, Rational)
        for position, row in enumerate(block.rows)
    }
    failures = dict(sorted(failures.items()))
    return Answers(
        labels, cells[places], complements[places], places > 0, best, infinite, failures, fractions
    )
