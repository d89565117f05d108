"""All the sheets' cells in one row, so that their derivatives can be worked out together."""

from __future__ import annotations

from bisect import bisect_right
from dataclasses import replace
from fractions import Fraction
from functools import cached_property
from itertools import accumulate

import numpy as np

from bnkit.analysis.sheets import Sheet, sheets_of
from bnkit.analysis.tally import stated_evidence
from bnkit.engine import numbers, table, wide
from bnkit.engine.numbers import Numbers
from bnkit.engine.rational import Array
from bnkit.engine.table import Table
from bnkit.errors import InvalidNetwork
from bnkit.inference.problem import Observed
from bnkit.inference.situation import Situation, with_implied
from bnkit.model.network import Network


class Cells:
    """`own` marks the inputs. `rows` gives each cell's row, and `starts` each row's first cell.

    `places` has, for each table that is made from a sheet, the sheet's places with the cells numbered as they
    are here. Those that stand for no cell hold `count`.
    """

    def __init__(self, network: Network) -> None:
        self.tables, self.sheets = network.tables, sheets_of(network)
        self.offsets = [0, *accumulate(sheet.own.size for sheet in self.sheets)]
        self.count = self.offsets[-1]
        self.own = np.concatenate([np.zeros(0, bool), *(sheet.own.ravel() for sheet in self.sheets)])
        shapes = np.array([sheet.own.shape for sheet in self.sheets], np.intp).reshape(-1, 2)
        self.widths = shapes[:, 1].repeat(shapes[:, 0])
        self.starts = self.widths.cumsum() - self.widths
        self.rows = np.arange(len(self.widths)).repeat(self.widths)
        self.places: dict[int, Array] = {}
        for sheet, offset in zip(self.sheets, self.offsets, strict=False):
            places = np.where(sheet.places < 0, self.count, sheet.places + offset)
            self.places.update(dict.fromkeys(sheet.variables, places))

    def _table(self, sheet: Sheet) -> Table:
        return self.tables[sheet.variables[0]]

    def _rows(self, sheet: Sheet) -> Numbers:
        return self._table(sheet).numbers.moved(lambda part: part.reshape(-1, part.shape[-1])[sheet.lines])

    @cached_property
    def floats(self) -> Array:
        rows = (self._table(one).floats.reshape(-1, one.own.shape[1])[one.lines] for one in self.sheets)
        return np.concatenate([np.zeros(0), *rows], axis=None)

    @cached_property
    def inexact(self) -> Numbers:
        lossy = any(self._table(sheet).lossy for sheet in self.sheets)
        return (
            numbers.inexact(numbers.concatenate(list(map(self._rows, self.sheets))))
            if lossy
            else wide.of(self.floats)
        )

    @cached_property
    def exact(self) -> Numbers | None:
        if not all(self._table(sheet).exact for sheet in self.sheets):
            return None
        return numbers.concatenate(list(map(self._rows, self.sheets)))

    def locate(self, cell: int) -> tuple[Sheet, int, int]:
        """The cell's sheet, and its row and state there."""
        number = bisect_right(self.offsets, cell) - 1
        sheet = self.sheets[number]
        row, state = divmod(cell - self.offsets[number], sheet.own.shape[1])
        return sheet, row, state

    def name(self, cell: int) -> str:
        sheet, row, state = self.locate(cell)
        return sheet.name(row, state)

    def moved(self, network: Network, cell: int, value: Fraction) -> Network:
        """The network with one cell moved, and the rest of its row in proportion, or evenly if that is all 0."""
        if not 0 <= value <= 1:
            raise InvalidNetwork(f"{self.name(cell)} must be from 0 to 1")
        sheet, row, state = self.locate(cell)
        rows, (height, width) = self._rows(sheet), sheet.own.shape
        itself = np.arange(width) == state
        rest = numbers.where(itself, numbers.ZERO, numbers.pick(rows, row))
        if not numbers.sign(rest).any():
            rest = numbers.where(itself, numbers.ZERO, numbers.ONE)
        rest = numbers.divide(numbers.multiply(rest, numbers.constant(1 - value)), numbers.total(rest))
        changed = numbers.where(itself, numbers.constant(value), rest)
        rows = numbers.flat(numbers.where((np.arange(height) == row)[:, None], changed, rows))
        filled = sheet.places >= 0
        parts = numbers.where(filled, numbers.pick(rows, sheet.places), numbers.ZERO)
        sums = numbers.pick(numbers.total(parts, 0), 0)
        new = table.of_numbers(numbers.where(np.asarray(filled.any(0)), sums, self._table(sheet).numbers))
        return _with_tables(network, dict.fromkeys(sheet.variables, new))

    def lasting_evidence(self, situation: Situation) -> Observed:
        """The evidence, with only those of the links that it implies which no move of a cell would free."""
        stated = stated_evidence(situation)
        if len(stated) == len(situation.evidence):
            return stated
        network = situation.network
        opened = {
            variable: table.of_floats(1.0 * (self.tables[variable].possible | (places < self.count).any(0)))
            for variable, places in self.places.items()
            if variable in situation.evidence and network.tables[variable] is self.tables[variable]
        }
        return with_implied(_with_tables(network, opened), stated)


def _with_tables(network: Network, tables: dict[int, Table]) -> Network:
    variables = list(network.variables)
    for number, new in tables.items():
        variables[number] = variables[number]._replace(table=new)
    return replace(network, variables=tuple(variables))


def cells_in(network: Network) -> Cells:
    if "cells" not in network.lasting:
        network.lasting["cells"] = Cells(network)
    cells: Cells = network.lasting["cells"]
    return cells
