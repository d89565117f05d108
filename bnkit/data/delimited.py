"""Cases as CSV.

That is as in RFC 4180, and also as spreadsheets save it: split by semicolons or tabs, under a title, with empty
rows. Arrow parses it. Every cell stays text, so `007` and `NA` reach the output as they were written.
"""

from __future__ import annotations

import io
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import islice, zip_longest
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from bnkit import limits
from bnkit.data.case_file import Batches, CaseFile
from bnkit.data.cells import SAMPLE, repeat
from bnkit.data.columns import Spelling, StateReader, no_match, steps_named, variable_named
from bnkit.data.dialects import Dialect, as_csv, is_lined_up, rows_at_spaces
from bnkit.errors import InvalidQuery, Location
from bnkit.formats.headers import AS_UTF8, SPACES, Header, find_header
from bnkit.model.network import UNLISTED, Network

# Arrow reads text in blocks, and no row may be longer than one.
BLOCK_BYTES = 2**21


@contextmanager
def reading(name: str) -> Iterator[None]:
    """Within the block, an error of Arrow's or of the system becomes one about this file."""
    try:
        yield
    except (OSError, pa.ArrowException) as error:
        if "invalid UTF8" in str(error):
            raise InvalidQuery("is not UTF-8 text", Location(name), AS_UTF8) from None
        reason = getattr(error, "strerror", None) or str(error).partition("\n")[0]
        # Arrow speaks of an object that "straddles" two blocks.
        if "straddl" in reason:
            reason = f"a row is longer than {limits.size_text(BLOCK_BYTES)}, or a quote is never closed"
        raise InvalidQuery(f"cannot be read: {reason}", Location(name)) from None


class TextFile(NamedTuple):
    """A file, or the `content` that was made from it."""

    name: str
    content: bytes | None = None

    @contextmanager
    def opened(self) -> Iterator[tuple[Any, int]]:
        """A stream of its bytes, and its size as stored."""
        if self.content is not None:
            yield pa.BufferReader(self.content), len(self.content)
            return
        # Python's own error says best why a file cannot be opened.
        Path(self.name).open("rb").close()
        with pa.OSFile(self.name) as file:
            compression = "gzip" if self.name.lower().endswith(".gz") else None
            yield pa.input_stream(file, compression=compression), file.size()

    def read(self, size: int | None = None) -> bytes:
        """Its first bytes, or all of them."""
        with self.opened() as (stream, _):
            return bytes(stream.read(size))


def named_by(network: Network, heading: str) -> int | None:
    """The variable that a heading names, or the first of the repeat that it does."""
    variable = variable_named(network, heading)
    return next(iter(steps_named(network, heading)), None) if variable is None else variable


def open_text(text: TextFile, network: Network | None, dialect: Dialect | None, repetitive: bool) -> CaseFile:
    """The cases under the header, which is the line that names the network's variables."""
    name, head = text.name, text.read(BLOCK_BYTES)
    header = find_header(name, head, partial(named_by, network) if network else None)
    if network and all(named_by(network, heading) is None for heading in header.headings):
        raise no_match(network, find_header(name, head).headings, name)
    notes = [f"the header is on line {header.lines}; what is above it was left out"] if header.titles else []
    if header.delimiter == SPACES or (dialect and is_lined_up(header, head)):
        headings, *rows = rows_at_spaces(name, text.read(), header)
        text, header = TextFile(name, as_csv(rows)), Header(headings, ",", 0, 0, 0)
        head = text.read(BLOCK_BYTES)
    if re.search("[\r\n]", "".join(header.headings)):
        _refuse_stray_quotes(text, header, network)
    # Where every column is a variable, a row of empty cells is a case in which nothing was observed.
    spacers = not network or any(variable_named(network, heading) is None for heading in header.headings)
    schema = _schema(header, head, repetitive)

    def pieces() -> Batches:
        if len(head) <= header.size:
            return
        skipped = 0
        with reading(name):
            for batch, share in _csv_blocks(text, header, network, schema):
                filled = _without_empty_rows(batch) if spacers else batch
                skipped += len(batch) - len(filled)
                yield filled, share
        if skipped:
            notes.append(f"{skipped:,} empty row{'s were' if skipped > 1 else ' was'} left out")

    return CaseFile(name, schema, pieces(), header.delimiter, notes)


def _schema(header: Header, head: bytes, repetitive: bool) -> pa.Schema:
    """Every column is text. Quotes may put the sample's cells in the wrong column, which only costs time."""
    kinds = dict.fromkeys(header.headings, pa.string())
    if repetitive:
        lines = islice(io.BytesIO(head[header.size :]), SAMPLE)
        columns = zip_longest(*(line.split(header.delimiter.encode()) for line in lines))
        for heading, cells in zip(header.headings, columns, strict=False):
            if repeat(set(cells)):
                kinds[heading] = pa.dictionary(pa.int32(), pa.string())
    return pa.schema([(heading, kinds[heading]) for heading in header.headings])


def _csv_blocks(text: TextFile, header: Header, network: Network | None, schema: pa.Schema) -> Batches:
    from pyarrow.csv import ConvertOptions, ParseOptions, ReadOptions, open_csv

    ragged: list[Any] = []

    def on_ragged(row: Any) -> str:
        if not row.text.replace(header.delimiter, "").strip():
            return "skip"
        ragged.append(row)
        return "error"

    with text.opened() as (stream, size):
        quotes_checked = False
        stream.read(header.size)
        options = (
            ReadOptions(use_threads=False, block_size=BLOCK_BYTES, column_names=header.headings),
            ParseOptions(
                delimiter=header.delimiter,
                newlines_in_values=True,
                ignore_empty_lines=len(header.headings) > 1,
                invalid_row_handler=on_ragged,
            ),
            ConvertOptions(
                column_types=dict(zip(schema.names, schema.types, strict=True)),
                null_values=[""],
                strings_can_be_null=True,
            ),
        )
        try:
            for blocks, batch in enumerate(open_csv(stream, *options), 1):
                if not quotes_checked and any(map(_has_line_break, batch.columns)):
                    _refuse_stray_quotes(text, header, network)
                    quotes_checked = True
                yield batch, blocks * BLOCK_BYTES / size
        except pa.ArrowInvalid:
            _refuse_stray_quotes(text, header, network)
            if not ragged:
                raise
            row = ragged[0]
            raise InvalidQuery(
                f"row {row.number} under the header has {row.actual_columns} cell(s), not {row.expected_columns}",
                Location(text.name, text=row.text.partition("\n")[0]),
                f"Give it a cell for every column, and put a cell that holds {header.delimiter!r} in double quotes.",
            ) from None


def _has_line_break(column: pa.Array) -> bool:
    cells = column.dictionary if pa.types.is_dictionary(column.type) else column
    _validity, _offsets, characters = cells.buffers()
    text = characters.to_pybytes() if characters else b""
    return b"\n" in text or b"\r" in text


def _refuse_stray_quotes(source: TextFile, header: Header, network: Network | None) -> None:
    """Check every quoted cell that runs over several lines.

    Arrow takes all the rows between a stray quote and the next one for a single cell, and does not complain. A
    true cell's closing quote stands at its end, and its lines are not cases, either by what lies within the
    quotes or together with the line that opens them.
    """
    split = header.delimiter
    inside = '(?:[^"]++|"")*+'
    cell = f'"{inside}"[^{split}]*+|[^"{split}][^{split}]*+|'
    leaves_open = re.compile(f'(?:(?:{cell}){split})*+(?P<quote>"){inside}')
    closes = re.compile(f'{inside}"(?P<rest>[^{split}\r\n]*)')
    is_case = _case_test(header, network)
    opened: Location | None = None

    def stray(problem: str) -> InvalidQuery:
        fix = 'Remove it, or put the whole cell in quotes and double those within it, as in "5"" nail".'
        return InvalidQuery(problem, opened, fix)

    with source.opened() as (stream, _):
        text = io.TextIOWrapper(stream, "utf-8-sig", "replace", newline="")
        for number, line in enumerate(iter(partial(text.readline, 2 * BLOCK_BYTES), ""), 1):
            if len(line) == 2 * BLOCK_BYTES:
                # Arrow refuses such a row for its length.
                return
            start = 0
            if opened:
                closing = closes.match(line)
                if closing and closing["rest"].strip():
                    raise stray(f"a stray quote makes one cell of everything up to line {number}")
                within = line[: closing.start("rest")] if closing else line
                if is_case(within) or (is_case(line) and is_case(opened.text)):
                    raise stray(f"a quote is never closed before the case on line {number}")
                if not closing:
                    continue
                opened, start = None, closing.end()
            if '"' in line and (opening := leaves_open.fullmatch(line, start)):
                opened = Location(source.name, number, opening.end("quote"), line.rstrip("\r\n"))
    if opened:
        raise stray("a quote is never closed")


def _case_test(header: Header, network: Network | None) -> Callable[[str], bool]:
    """A test of whether a line has a cell for each column, some state, and nothing else under a variable.

    Where no variable's states are known yet, the number of cells has to do.
    """
    readers = {
        place: StateReader(network.variables[variable], Spelling(guarded=True))
        for place, heading in enumerate(header.headings)
        if network
        and (variable := variable_named(network, heading)) is not None
        and network.variables[variable].states is not UNLISTED
    }

    def is_case(line: str) -> bool:
        cells = [cell.strip().strip('"') for cell in line.split(header.delimiter)]
        if len(cells) != len(header.headings):
            return False
        if not readers:
            return True
        filled = [place for place in readers if cells[place]]
        return bool(filled) and all(readers[place].position(cells[place]) >= 0 for place in filled)

    return is_case


def _without_empty_rows(batch: pa.RecordBatch) -> pa.RecordBatch:
    if not all(column.null_count for column in batch.columns):
        return batch
    filled = batch.column(0).is_valid()
    for column in batch.columns[1:]:
        filled = pc.or_(filled, column.is_valid())
    return batch.filter(filled) if filled.false_count else batch
