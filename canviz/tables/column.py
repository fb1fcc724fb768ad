"""One column of a table: its cells in the type that the file gave them, and their text."""

import uuid
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from canviz.arrays import Array

TEXT = pa.large_string()
LIST_SEPARATOR = "\x02"  # joins the entries of a list that is spelt as text
EXACT_IN_A_FLOAT = 2**53
_NOTHING = pa.array(["", "\\N"], TEXT)  # the second is how Hive and MySQL write null


@dataclass(frozen=True)
class Column:
    """A column reads the same whether the file typed it or spelt it as text.

    Rows that share one list hold it once, as a dictionary array of lists.
    """

    name: str
    cells: pa.Array | pa.ChunkedArray
    lines: Array  # each row's line in the file

    @classmethod
    def of(cls, values: Any, name: str = "") -> Column:
        """A column of these values, with its rows numbered from 1."""
        typed = isinstance(values, pa.Array | pa.ChunkedArray)
        cells = values if typed else pa.array(values, from_pandas=True)
        return cls(name, cells, np.arange(1, len(cells) + 1))

    def __len__(self) -> int:
        return len(self.cells)

    @property
    def type(self) -> pa.DataType:
        """The type of a cell, however it is stored."""
        stored = self.cells.type
        return stored.value_type if pa.types.is_dictionary(stored) else stored

    @property
    def is_list(self) -> bool:
        return is_list(self.type)

    @property
    def is_text(self) -> bool:
        return is_text(self.type)

    @property
    def is_number(self) -> bool:
        return bool(pa.types.is_integer(self.type) or pa.types.is_floating(self.type))

    @property
    def array(self) -> pa.Array:
        """The cells in one piece, with no dictionary."""
        cells = self.cells
        if pa.types.is_dictionary(cells.type):
            index, values = self.stored
            return values.take(pa.array(index, mask=index < 0))
        return cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells

    @property
    def texts(self) -> pd.Series:
        """Each cell as text, indexed by its line."""
        return pd.Series(as_text(self.array), dtype="str", name=self.name).set_axis(self.lines)

    @cached_property
    def stored(self) -> tuple[Array, pa.Array]:
        """Each row's index into the values that the column stores, -1 for null, and those."""
        cells = (
            self.cells
            if isinstance(self.cells, pa.ChunkedArray)
            else pa.chunked_array([self.cells])
        )
        if is_list(cells.type):
            return np.where(cells.is_null(), -1, np.arange(len(cells))), cells.combine_chunks()
        if not pa.types.is_dictionary(cells.type):
            encoded = cells.dictionary_encode().combine_chunks()
            return np.asarray(encoded.indices.fill_null(-1)), encoded.dictionary
        indices, before = [np.zeros(0, np.int64)], 0
        for chunk in cells.chunks:
            indices.append(np.asarray(pc.add(chunk.indices.cast(pa.int64()), before).fill_null(-1)))
            before += len(chunk.dictionary)
        dictionaries = pa.chunked_array([chunk.dictionary for chunk in cells.chunks], self.type)
        return np.concatenate(indices), dictionaries.combine_chunks()

    @property
    def codes(self) -> Array:
        """Each row's index into `distinct`, or -1 where the cell is missing."""
        return self._coded[0]

    @property
    def distinct(self) -> pd.Series:
        """The column's different texts. Anything slow is done once for each of these."""
        return self._coded[1]

    @property
    def missing(self) -> Array:
        return np.asarray(self.codes < 0)

    def take(self, rows: Array) -> Column:
        """The given rows, by number or by mask."""
        rows = np.flatnonzero(rows) if rows.dtype == bool else rows
        return Column(self.name, self.cells.take(rows), self.lines[rows])

    def present(self, most: int | None = None) -> Column:
        """The cells that are not missing, or the first `most` of them."""
        return self.take(np.flatnonzero(~self.missing)[:most])

    @cached_property
    def _coded(self) -> tuple[Array, pd.Series]:
        index, values = self.stored
        if pa.types.is_dictionary(self.cells.type):  # a dictionary outlives the rows that used it
            used, index = np.unique(index, return_inverse=True)
            values = values.take(pa.array(used, mask=used < 0))
        texts = as_text(values).dictionary_encode()
        codes = np.append(texts.indices.fill_null(-1), np.int32(-1))[index]
        return codes, pd.Series(texts.dictionary, dtype="str", name=self.name)


def is_list(kind: pa.DataType) -> bool:
    return isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def is_text(kind: pa.DataType) -> bool:
    return bool(pa.types.is_string(kind) or pa.types.is_large_string(kind))


def list_lengths(lists: pa.Array) -> Array:
    """The number of entries in each list, and 0 for a missing one."""
    return np.asarray(pc.list_value_length(lists).fill_null(0)).astype(np.int64)


def make_lists(entries: pa.Array, lengths: Array) -> pa.Array:
    """Entries that lie end to end, as lists of these lengths."""
    return pa.LargeListArray.from_arrays(np.r_[0, lengths.cumsum()], entries)


def tidy(texts: pa.Array) -> pa.Array:
    """Text without the spaces around it, and missing where nothing is left."""
    trimmed = pc.utf8_trim_whitespace(texts)
    return pc.if_else(pc.is_in(trimmed, _NOTHING), None, trimmed)


def as_text(cells: pa.Array) -> pa.Array:
    """Cells of any type as the text that a clean CSV would hold."""
    kind = cells.type
    if is_list(kind):
        entries = as_text(pc.list_flatten(cells)).fill_null("")
        separator = pa.scalar(LIST_SEPARATOR, TEXT)
        return tidy(pc.binary_join(make_lists(entries, list_lengths(cells)), separator))
    if pa.types.is_floating(kind):  # 1.7e12 must read as the whole number that it is
        wide = cells.cast(pa.float64())
        whole = pc.and_(pc.equal(pc.floor(wide), wide), pc.less(pc.abs(wide), EXACT_IN_A_FLOAT))
        integers = pc.if_else(whole, wide, None).cast(pa.int64()).cast(TEXT)
        return pc.if_else(pc.is_nan(wide), None, pc.coalesce(integers, cells.cast(TEXT)))
    if pa.types.is_decimal(kind):
        return pc.replace_substring_regex(cells.cast(TEXT), r"^(0)E-\d+$|\.0+$", r"\1")
    try:
        return tidy(cells.cast(TEXT))
    except pa.ArrowInvalid:  # bytes that are no text
        return pa.array([cell and _spelt_bytes(cell) for cell in cells.to_pylist()], TEXT)


def _spelt_bytes(cell: bytes) -> str:
    return str(uuid.UUID(bytes=cell)) if len(cell) == 16 else cell.hex()
