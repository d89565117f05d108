"""Cases in: a CSV file, a Parquet file or a folder of Parquet files, a batch at a time."""

from __future__ import annotations

import csv
import io
import os
import re
from codecs import BOM_UTF8
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache, partial
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from bnkit import limits
from bnkit.cases.columns import no_match, variable_named
from bnkit.errors import InvalidQuery, Location
from bnkit.formats.disk import PathLike
from bnkit.model.network import Network

_BATCH_CELLS = 2**22
_BATCH_ROWS = 2**17
_BATCH_BYTES = 2**25
# Arrow reads text in blocks, and no row may be longer than one.
_BLOCK_BYTES = 2**21
_TITLE_LINES = 30
_AS_UTF8 = "Save it as 'CSV UTF-8', or as Parquet."

Batches = Iterator[tuple[pa.RecordBatch, float]]


@dataclass
class CaseFile:
    """An open file. `notes` tells of lines that were no cases, and is complete once all have been read."""

    name: str
    schema: pa.Schema
    pieces: Batches
    is_text: bool
    notes: list[str] = field(default_factory=list)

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


def _report(start: float, end: float, share: float) -> None:
    if progress := limits.current().progress:
        progress(start + (end - start) * share)


@contextmanager
def _reading(name: str) -> Iterator[None]:
    try:
        yield
    except (OSError, pa.ArrowException) as error:
        if "invalid UTF8" in str(error):
            raise InvalidQuery("is not UTF-8 text", Location(name), _AS_UTF8) from None
        reason = getattr(error, "strerror", None) or str(error).partition("\n")[0]
        if "straddl" in reason:
            reason = f"a row is longer than {limits.size_text(_BLOCK_BYTES)}, or a quote is never closed"
        raise InvalidQuery(f"cannot be read: {reason}", Location(name)) from None


def open_cases(path: PathLike, network: Network) -> CaseFile:
    """Parquet is known by its first bytes. The network's names tell a CSV file's header from its title."""
    name = os.fspath(path)
    with _reading(name):
        if Path(name).exists() and not Path(name).is_file():
            if not Path(name).is_dir():
                raise InvalidQuery(
                    "is not an ordinary file", Location(name), "Save the cases to a file first."
                )
            return open_parquet(name, parquet_parts(name))
        with Path(name).open("rb") as file, _unzipped(name, file) as stream:
            head = stream.read(_BLOCK_BYTES)
        return (
            open_parquet(name, parquet_parts(name))
            if head.startswith(b"PAR1")
            else _open_csv(name, head, network)
        )


def _unzipped(name: str, file: Any) -> Any:
    return pa.input_stream(file, compression="gzip" if name.lower().endswith(".gz") else None)


class Parts(NamedTuple):
    """The files of a Parquet folder, in order, and the columns that any of them has."""

    schema: pa.Schema
    files: Sequence[Any]


def parquet_parts(name: str) -> Parts:
    from pyarrow.dataset import dataset

    def natural(part: Any) -> list[str]:
        return [piece.zfill(20) if piece.isdigit() else piece for piece in re.split(r"(\d+)", part.path)]

    with _reading(name):
        # As a Path, a name is never taken for the address of some other machine.
        found = dataset(Path(name).absolute(), format="parquet", partitioning="hive")
        files = sorted(found.get_fragments(), key=natural)
        if not files:
            raise InvalidQuery("is a folder with no Parquet file in it", Location(name))
        schemas = [found.schema, *(part.physical_schema for part in files[1:])]
        return Parts(pa.unify_schemas(schemas, promote_options="permissive"), files)


def open_parquet(name: str, parts: Parts) -> CaseFile:
    def pieces() -> Batches:
        with _reading(name):
            total, done = sum(part.metadata.num_rows for part in parts.files), 0
            for part in parts.files:
                for group in part.split_by_row_group():
                    for batch in group.to_batches(parts.schema, batch_readahead=1, use_threads=False):
                        done += len(batch)
                        yield batch, done / (total or 1)

    return CaseFile(name, parts.schema, pieces(), is_text=False)


class _Header(NamedTuple):
    """`lines` and `size` count the lines and bytes up to its end."""

    headings: Sequence[str]
    delimiter: str
    lines: int
    size: int
    titles: int


def _header(name: str, head: bytes, network: Network) -> _Header:
    """Of the first rows, split at commas, semicolons or tabs: the one that names the most variables."""
    if b"\0" in head[:200]:
        kind = "a workbook" if head.startswith((b"PK", b"\xd0\xcf")) else "not UTF-8 text"
        raise InvalidQuery(f"is {kind}", Location(name), _AS_UTF8)
    text = io.StringIO(head.decode("utf-8-sig", "surrogateescape"), newline="")
    lines, named = list(islice(text, 10 * _TITLE_LINES)), cache(partial(variable_named, network))
    rows: list[_Header] = []
    for delimiter in "\t,;" if ".tsv" in Path(name.lower()).suffixes else ",;\t":
        reader = csv.reader(lines, delimiter=delimiter)
        filled = (cells for cells in reader if "".join(cells).strip())
        with suppress(csv.Error):
            for titles, cells in enumerate(islice(filled, _TITLE_LINES)):
                rows.append(_Header(cells, delimiter, reader.line_num, 0, titles))
    if not rows:
        raise InvalidQuery("is empty", Location(name), "Its first row should name the variables.")

    def merit(row: _Header) -> tuple[int, bool, int]:
        return len(set(map(named, row.headings)) - {None}), sum(map(bool, row.headings)) > 1, -row.lines

    best = max(rows, key=merit)
    if re.search("[\udc80-\udcff]", "".join(best.headings)):
        raise InvalidQuery("is not UTF-8 text", Location(name), _AS_UTF8)
    if not merit(best)[0]:
        raise no_match(network, best.headings, name)
    size = len("".join(lines[: best.lines]).encode("utf-8", "surrogateescape"))
    return best._replace(size=size + len(BOM_UTF8) * head.startswith(BOM_UTF8))


def _open_csv(name: str, head: bytes, network: Network) -> CaseFile:
    header = _header(name, head, network)
    notes = [f"the header is on line {header.lines}; what is above it was left out"] if header.titles else []
    # Where every column is a variable, a row of empty cells is a case in which nothing was observed.
    spacers = any(variable_named(network, heading) is None for heading in header.headings)

    def pieces() -> Batches:
        skipped = 0
        with _reading(name):
            for batch, share in _csv_blocks(name, header) if len(head) > header.size else ():
                filled = _without_empty_rows(batch) if spacers else batch
                skipped += len(batch) - len(filled)
                yield filled, share
        if skipped:
            notes.append(f"{skipped:,} empty row{'s were' if skipped > 1 else ' was'} left out")

    return CaseFile(name, pa.schema([(one, pa.string()) for one in header.headings]), pieces(), True, notes)


def _csv_blocks(name: str, header: _Header) -> Batches:
    from pyarrow.csv import ConvertOptions, ParseOptions, ReadOptions, open_csv

    ragged: list[Any] = []

    def on_ragged(row: Any) -> str:
        if not row.text.replace(header.delimiter, "").strip():
            return "skip"
        ragged.append(row)
        return "error"

    with pa.OSFile(name) as file:
        size, stream, last = file.size(), _unzipped(name, file), ""
        stream.read(header.size)
        options = (
            ReadOptions(use_threads=False, block_size=_BLOCK_BYTES, column_names=header.headings),
            ParseOptions(
                delimiter=header.delimiter,
                newlines_in_values=True,
                ignore_empty_lines=len(header.headings) > 1,
                invalid_row_handler=on_ragged,
            ),
            ConvertOptions(
                column_types=dict.fromkeys(header.headings, pa.string()),
                null_values=[""],
                strings_can_be_null=True,
            ),
        )
        try:
            for blocks, batch in enumerate(open_csv(stream, *options), 1):
                last = (batch.columns[-1][-1].as_py() or "") if len(batch) else last
                yield batch, blocks * _BLOCK_BYTES / size
        except pa.ArrowInvalid:
            if not ragged:
                raise
            row = ragged[0]
            raise InvalidQuery(
                f"row {row.number} under the header has {row.actual_columns} cell(s), not {row.expected_columns}",
                Location(name, text=row.text.partition("\n")[0]),
                f"Give it a cell for every column, and put a cell that holds {header.delimiter!r} in double quotes.",
            ) from None
    # Arrow takes all that follows a quote that is never closed for one cell.
    if re.search("[\r\n]", last) and not _ends_in_quote(name):
        raise InvalidQuery("a quote is never closed", Location(name, text='"' + last.partition("\n")[0]))


def _ends_in_quote(name: str) -> bool:
    tail = b""
    with pa.OSFile(name) as file, _unzipped(name, file) as stream:
        while block := stream.read(_BLOCK_BYTES):
            tail = block.rstrip()[-1:] or tail
    return tail == b'"'


def _without_empty_rows(batch: pa.RecordBatch) -> pa.RecordBatch:
    if not all(column.null_count for column in batch.columns):
        return batch
    filled = batch.column(0).is_valid()
    for column in batch.columns[1:]:
        filled = pc.or_(filled, column.is_valid())
    return batch.filter(filled) if filled.false_count else batch
