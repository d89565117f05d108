"""Opening cases: a file, or a folder of Parquet files, goes to the reader for its kind.

Workbooks and other programs' files become CSV first, in `dialects`.
"""

from __future__ import annotations

import os
from dataclasses import replace
from pathlib import Path

from bnkit.data.case_file import CaseFile
from bnkit.data.delimited import BLOCK_BYTES, TextFile, named_by, open_text, reading
from bnkit.data.dialects import as_csv, dialect_of, without_comments
from bnkit.data.parquet import ParquetTable, files_in, parquet_table
from bnkit.errors import InvalidQuery, Location, listing
from bnkit.formats.disk import PathLike, refuse_overwriting
from bnkit.formats.headers import TITLE_LINES
from bnkit.formats.workbook import WORKBOOK_STARTS, workbook_sheets
from bnkit.model.network import Network


def open_cases(path: PathLike, network: Network | None, repetitive: bool = False) -> CaseFile:
    """Parquet and workbooks are known by their first bytes. The network's names tell a header from a title.

    `repetitive` asks for text columns whose cells repeat to be dictionary-encoded as they are read.
    """
    name = os.fspath(path)
    with reading(name):
        if Path(name).is_dir():
            return open_parquet(name, parquet_table(name))
        if Path(name).exists() and not Path(name).is_file():
            raise InvalidQuery("is not an ordinary file", Location(name), "Save the cases to a file first.")
        text = TextFile(name)
        head = text.read(BLOCK_BYTES)
        if head.startswith(b"PAR1"):
            return open_parquet(name, parquet_table(name))
        if head.startswith(WORKBOOK_STARTS):
            return _open_workbook(text, network, repetitive)
        if dialect := dialect_of(name, head):
            text = TextFile(name, without_comments(text.read(), dialect))
        return replace(open_text(text, network, dialect, repetitive), dialect=dialect)


def open_parquet(name: str, table: ParquetTable) -> CaseFile:
    """The rows of these Parquet files, under the name that errors call them by."""
    return CaseFile(name, table.schema, table.batches())


def refuse_overwriting_cases(out: PathLike, cases: PathLike) -> None:
    """Refuse an output that is the file of cases or, by whatever name, one of the files in their folder."""
    refuse_overwriting(out, cases)
    if Path(cases).is_dir() and Path(out).exists():
        refuse_overwriting(out, *files_in(os.fspath(cases)))


def _open_workbook(file: TextFile, network: Network | None, repetitive: bool) -> CaseFile:
    """The first sheet that names the most variables, or with no network the largest."""
    sheets = workbook_sheets(file.name, file.read())

    def merit(title: str) -> int:
        if network is None:
            return sum(bool(cell) for row in sheets[title] for cell in row)
        return max(
            len({named_by(network, cell) for cell in row} - {None}) for row in sheets[title][:TITLE_LINES]
        )

    def headings(title: str) -> set[str]:
        widest = max(sheets[title][:TITLE_LINES], key=lambda row: sum(map(bool, row)))
        return {cell.strip().casefold() for cell in widest if cell}

    title = max(sheets, key=merit, default="")
    alike = [f"'{other}'" for other in sheets if headings(other) == headings(title)]
    if len(alike) > 1:
        raise InvalidQuery(
            f"the sheets {listing(alike)} have the same headings, so each may hold cases",
            Location(file.name),
            "Put all the cases on one sheet, or save the one that you mean as a file of its own.",
        )
    cases = open_text(TextFile(file.name, as_csv(sheets.get(title, ()))), network, None, repetitive)
    if len(sheets) > 1:
        cases.notes.append(f"of the workbook's {len(sheets)} sheets, only '{title}' was read")
    return cases
