"""An open file of cases, of whatever kind, which is read a batch at a time."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial

import pyarrow as pa

from bnkit import limits
from bnkit.data.columns import Spelling, markers
from bnkit.data.dialects import Dialect

_BATCH_CELLS = 2**22
_BATCH_ROWS = 2**17
_BATCH_BYTES = 2**25
Batches = Iterator[tuple[pa.RecordBatch, float]]


@dataclass
class CaseFile:
    """An open file. `notes` tells of lines that were no cases, and is complete once all have been read.

    `delimiter` is what splits the cells of a text file, and is empty for Parquet. `dialect` is Netica's or Hugin's.
    """

    name: str
    schema: pa.Schema
    pieces: Batches
    delimiter: str = ""
    notes: list[str] = field(default_factory=list)
    dialect: Dialect | None = None

    def batches(self, added_columns: int = 0) -> Iterator[tuple[pa.RecordBatch, Callable[[float], None]]]:
        """At least one batch, each small enough to hold with some more columns.

        With each comes a function that turns progress within the batch into progress through the file.
        """
        most = max(1, min(_BATCH_ROWS, _BATCH_CELLS // (len(self.schema) + added_columns)))
        held: list[pa.RecordBatch] = []
        rows = size = 0
        began = reached = 0.0
        for piece, share in self.pieces:
            before = reached
            for start in range(0, len(piece), most):
                part = piece.slice(start, most)
                if held and (rows + len(part) > most or size > _BATCH_BYTES):
                    yield pa.concat_batches(held), partial(_report, began, reached)
                    held, rows, size, began = [], 0, 0, reached
                held.append(part)
                rows, size = rows + len(part), size + part.nbytes
                reached = before + (min(share, 1) - before) * (start + len(part)) / len(piece)
        last = pa.concat_batches(held) if held else pa.RecordBatch.from_pylist([], self.schema)
        yield last, partial(_report, began, 1.0)


def spelling_of(source: CaseFile | None, missing: object) -> Spelling:
    """How the cells of this file are written, or with None those of a table in memory."""
    marks = source.dialect.marks if source and source.dialect else ()
    return Spelling(markers(missing), bool(source and source.delimiter), marks)


def _report(start: float, end: float, share: float) -> None:
    if progress := limits.current().progress:
        progress(start + (end - start) * share)
