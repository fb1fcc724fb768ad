"""A column as lists, whether the file typed them or joined their entries as text."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from canviz.arrays import Array, expand_spans
from canviz.errors import InputError
from canviz.tables.column import LIST_SEPARATOR, TEXT, Column, list_lengths, make_lists, tidy
from canviz.tables.values import is_missing_word

SEPARATORS = (LIST_SEPARATOR, "^", "|", ",", ";", " ")


@dataclass(frozen=True)
class Lists:
    """Rows that hold the same list may share it, which keeps a repeated history small."""

    entries: Column  # of every stored list, end to end. A blank entry is missing.
    sizes: Array  # [stored lists]
    index: Array  # [rows]: which stored list each row holds

    @property
    def name(self) -> str:
        return self.entries.name

    @property
    def lengths(self) -> Array:
        """[rows]"""
        return np.asarray(self.sizes[self.index])

    @property
    def starts(self) -> Array:
        """[rows]: where each row's list begins in `entries`."""
        return np.asarray((self.sizes.cumsum() - self.sizes)[self.index])

    def spread(self) -> tuple[Column, Array]:
        """Every row's entries end to end, and the row of each."""
        entry, row = expand_spans(self.starts, self.starts + self.lengths)
        return self.entries.take(entry), row

    def keep(self, mask: Array) -> Lists:
        """Only the entries of `mask`."""
        kept_before = np.r_[0, mask.cumsum()]
        sizes = np.diff(kept_before[self.sizes.cumsum()], prepend=0)
        return replace(self, entries=self.entries.take(mask), sizes=sizes)

    def take(self, rows: Array) -> Lists:
        """These rows' lists, sharing the entries."""
        return replace(self, index=self.index[rows])

    def as_cells(self) -> pa.Array:
        """As a column's cells, with each stored list still held once."""
        stored = make_lists(self.entries.array, self.sizes)
        return pa.DictionaryArray.from_arrays(self.index.astype(np.int64), stored)


def read_lists(column: Column, whole: pd.Index | None = None) -> Lists:
    """The column's lists. A lone value is a list of one, and so is any text that is in `whole`."""
    index, stored = column.stored
    if column.is_text:
        stored = _split(pd.Series(tidy(stored.cast(TEXT)), dtype="str"), whole)
    elif not column.is_list:
        filled = pc.invert(stored.is_null(nan_is_null=True))
        stored = make_lists(stored.filter(filled), np.asarray(filled, np.int64))
    sizes = np.r_[list_lengths(stored), 0]  # the last is for the missing cells
    index = np.where(index < 0, len(stored), index)
    first_line = np.zeros(len(sizes), np.int32)
    first_line[index[::-1]] = column.lines[::-1]
    entries = Column(column.name, pc.list_flatten(stored), np.repeat(first_line, sizes))
    return Lists(entries, sizes, index)


def refuse_shortened(lists: Lists) -> None:
    """NumPy and pandas print a long list with its middle left out."""
    entries = lists.entries
    if entries.is_text and (cut := np.flatnonzero(entries.distinct == "...")).size:
        raise InputError(
            f"Column {lists.name!r}, line {entries.lines[entries.codes == cut[0]].min()}: the list "
            "was shortened with ... when the file was saved. Save it as Parquet, or join the ids."
        )


def _split(texts: pd.Series, whole: pd.Index | None) -> pa.Array:
    # "NA" may be an item. A lone "nan" or "None" is how pandas and Python print an empty cell.
    texts = texts.mask(is_missing_word(texts) & (texts != "NA")).fillna("")
    single = texts.isin([] if whole is None else whole)
    joined = texts.mask(single, "")
    if joined.str.match(r"[\[({]").any():  # as Python, NumPy, JSON or PostgreSQL print a list
        joined = joined.str.replace(r"np\.\w+\(([^)]*)\)", r"\1", regex=True)
        joined = joined.str.replace(r"""^[\[({]\s*|,?\s*[\])}]$|["']""", "", regex=True)
        joined = joined.str.replace(r"\s*\n\s*", " ", regex=True)
    marks = (mark for mark in SEPARATORS if joined.str.contains(mark, regex=False).any())
    mark = next(marks, LIST_SEPARATOR)
    joined = joined.str.removesuffix(mark)
    if mark == " ":
        joined = joined.str.replace("  +", " ", regex=True)
    joined = joined.str.replace(mark, LIST_SEPARATOR).mask(single, texts)
    lists = pc.split_pattern(Column.of(joined.mask(joined == "")).array, LIST_SEPARATOR)
    return make_lists(tidy(pc.list_flatten(lists).cast(TEXT)), list_lengths(lists))
