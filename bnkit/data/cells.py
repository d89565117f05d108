"""A column's cells as text, and as numbers.

A column is dictionary-encoded first, so each different text is looked at once, however many rows hold it. That
would gain nothing for measurements or identifiers, which hardly repeat, so they are left as they are.
"""

from __future__ import annotations

from collections.abc import Sequence, Sized
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bnkit.errors import InvalidQuery, TooLarge
from bnkit.model.literals import literal
from bnkit.numeric.array import Array

# How many of a column's cells are looked at, to tell whether they repeat.
SAMPLE = 500
_EMPTY = pa.array([""], pa.large_string())
_PLAIN_NUMBER = r"^[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]{1,3})?$"
_DECIMAL_COMMA = r"^[-+]?(0,[0-9]+|[0-9]+,([0-9]{1,2}|[0-9]{4,})|[0-9]{4,},[0-9]+)$"
_POINT_FOR_THOUSANDS = r"^[-+]?[1-9][0-9]{0,2}\.[0-9]{3}$"


@dataclass(frozen=True, eq=False)
class Entries:
    """The texts that a column holds. The last is empty, and stands for a null. A text may come twice.

    `categories` says that they were declared, so they count in this order even where no row holds them.
    """

    array: pa.Array
    categories: bool = False

    def __len__(self) -> int:
        return len(self.array)

    def texts(self, chosen: Array | None = None) -> list[str]:
        """All of them, or those at these positions."""
        return list((self.array if chosen is None else self.array.take(chosen)).to_pylist())

    def matching(self, pattern: str) -> Array:
        """Which of them a regular expression is found in."""
        return _matching(self.array, pattern)

    def among(self, words: Sequence[str]) -> Array:
        """Which of them are one of these words in lower case, whatever their case and the spaces around them."""
        bare = pc.utf8_trim_whitespace(self.array)
        short = pc.less_equal(pc.utf8_length(bare), max(map(len, words)))
        found = np.array(short.to_numpy(zero_copy_only=False))
        named = pc.is_in(pc.utf8_lower(bare.filter(short)), pa.array(words, bare.type))
        found[found] = named.to_numpy(zero_copy_only=False)
        return found

    @cached_property
    def numbers(self) -> Array:
        """NaN where a text is no number. Arrow reads the usual spellings, and `literal` those such as 1/2."""
        with suppress(pa.ArrowInvalid):
            return _floats(self.array, pc.not_equal(self.array, ""))
        bare = pc.utf8_trim_whitespace(self.array)
        if _matching(bare, _DECIMAL_COMMA).any():
            # Beside 1,5 the comma of 1,234 is for decimals too, and the point of 1.234 may not be.
            bare = pc.replace_substring(pc.replace_substring_regex(bare, _POINT_FOR_THOUSANDS, ""), ",", ".")
        values = _floats(bare, _matching(bare, _PLAIN_NUMBER))
        others = np.flatnonzero(np.isnan(values) & _matching(bare, r"^[-+.]*[0-9].*[%/]"))
        for entry, text in zip(others.tolist(), bare.take(others).to_pylist(), strict=True):
            with suppress(TooLarge, OverflowError):
                if number := literal(text):
                    values[entry] = float(number.value)
        return values


def _matching(texts: pa.Array, pattern: str) -> Array:
    return np.asarray(pc.match_substring_regex(texts, pattern).to_numpy(zero_copy_only=False))


def _floats(texts: pa.Array, chosen: Any) -> Array:
    cells = pc.if_else(chosen, texts, pa.scalar(None, texts.type)).cast(pa.float64())
    return np.array(cells.to_numpy(zero_copy_only=False))


@dataclass(frozen=True, eq=False)
class Column:
    """Each cell is the entry at its place. `rows` has the row that it came from, if the table was reshaped."""

    heading: str
    entries: Entries
    places: Array
    rows: Array | None = None

    def text(self, cell: int) -> str:
        """What one cell holds."""
        return str(self.entries.array[int(self.places[cell])].as_py())

    def place(self, cell: int) -> str:
        """Where an error says that the cell is."""
        row = cell if self.rows is None else int(self.rows[cell])
        return f"row {row + 1:,}, column '{self.heading}'"


def column_of(cells: Any, heading: str) -> Column:
    """An Arrow column of any type that can be written as text. NaN is how pandas marks an empty cell.

    >>> column_of(pa.array([1.5, None, 1.5]), "dose").entries.texts()
    ['1.5', '']
    """
    try:
        cells = cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells
        if not pa.types.is_dictionary(cells.type) and repeat(cells[:SAMPLE].unique()):
            cells = cells.dictionary_encode()
        coded = pa.types.is_dictionary(cells.type)
        values = cells.dictionary if coded else cells
        texts = values.cast(pa.large_string())
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        raise InvalidQuery(f"the column {heading} holds {cells.type}, which cannot name states") from None
    if pa.types.is_floating(values.type):
        texts = pc.if_else(pc.is_nan(values), pa.scalar(None, texts.type), texts)
    texts = texts.fill_null("") if texts.null_count else texts
    entries, kind = pa.concat_arrays([texts, _EMPTY]), np.min_scalar_type(len(texts))
    if not coded:
        return Column(heading, Entries(entries), np.arange(len(texts), dtype=kind))
    places = pc.fill_null(cells.indices.cast(pa.int32()), len(texts)) if cells.null_count else cells.indices
    return Column(heading, Entries(entries, cells.type.ordered), places.to_numpy().astype(kind))


def repeat(different: Sized) -> bool:
    """Whether a column is worth a dictionary, if these are the different cells in a `SAMPLE` of it."""
    return len(different) < 0.95 * SAMPLE


def joined(parts: Sequence[Column]) -> Column:
    """The cells of these columns, one after another."""
    if len(parts) == 1:
        return parts[0]
    starts = np.cumsum([0, *(len(part.entries) for part in parts)]).tolist()
    kind = np.min_scalar_type(starts[-1])
    places = np.concatenate(
        [part.places.astype(kind) + start for part, start in zip(parts, starts, strict=False)]
    )
    entries = Entries(pa.concat_arrays([part.entries.array for part in parts]), parts[0].entries.categories)
    return Column(parts[0].heading, entries, places)
