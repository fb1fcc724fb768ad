"""A typed table, and the account of what became of each of its rows."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel

from canviz.arrays import Array
from canviz.tables.column import TEXT, Column, as_text, is_list, list_lengths, make_lists
from canviz.tables.header import Header

LINES_NAMED = 5
EMPTY, ABOVE = "empty", "above the table"  # reasons to skip a line that held no data
SAMPLE_RUNS, SAMPLE_RUN_ROWS = 40, 500


class Skipped(BaseModel):
    rows: int = 0
    first_lines: list[int] = []


class Account(BaseModel):
    """What was read from one file, and how each column was used."""

    file: str
    read: int = 0
    skipped: dict[str, Skipped] = {}
    columns: dict[str, str] = {}
    encodings: list[str] = []  # of a file of text, or of each part of a folder

    @property
    def used(self) -> int:
        return self.read - sum(entry.rows for entry in self.skipped.values())

    def skip(self, reason: str, lines: Array) -> None:
        if len(lines):
            entry = self.skipped.setdefault(reason, Skipped())
            entry.rows += len(lines)
            first = np.unique(lines)[:LINES_NAMED].tolist()
            entry.first_lines = sorted(entry.first_lines + first)[:LINES_NAMED]

    def describe(self) -> list[str]:
        skipped = self.read - self.used
        lines = [f"{self.file}: {self.read:,} rows read, {self.used:,} used, {skipped:,} skipped"]
        for reason, entry in self.skipped.items():
            where = ", ".join(map(str, entry.first_lines))
            if entry.rows > len(entry.first_lines):
                where += ", ..."
            lines.append(f"  {entry.rows:,} {reason} (line{'s' if entry.rows > 1 else ''} {where})")
        if self.encodings:
            lines.append(f"  Read as {' and '.join(self.encodings)} text")
        return lines + [f"  {column}: {use}" for column, use in self.columns.items()]


class Block(NamedTuple):
    """Some rows of a file, as its format's reader gives them."""

    header: Header
    rows: pa.Table
    lines: Array


@dataclass
class Table:
    rows: pa.Table
    lines: Array  # each row's line in the file
    account: Account
    has_header: bool = True
    types: dict[str, str] = field(default_factory=dict)  # RecBole's `name:type` headers
    whole: bool = True  # False for the first rows of a longer file

    def __post_init__(self) -> None:
        self._columns: dict[str, Column] = {}

    def __len__(self) -> int:
        return len(self.lines)

    def __getitem__(self, name: str) -> Column:
        if name not in self._columns:  # kept, as a column remembers its distinct values
            self._columns[name] = Column(name, self.rows[name], self.lines)
        return self._columns[name]

    @property
    def names(self) -> list[str]:
        return list(self.rows.column_names)

    @property
    def file(self) -> str:
        return self.account.file

    def drop(self, reason: str, mask: Array) -> None:
        """Remove the rows of `mask`, on the record."""
        self.account.skip(reason, self.lines[mask])
        self.keep(~mask)

    def keep(self, mask: Array) -> None:
        """Remove the other rows, which the caller has accounted for."""
        if not mask.all():
            self.rows, self.lines = self.rows.filter(mask), self.lines[mask]
            self._columns.clear()

    def take(self, rows: Array) -> Table:
        return replace(self, rows=self.rows.take(rows), lines=self.lines[rows])

    def with_columns(self, columns: dict[str, pa.Array], without: Sequence[str] = ()) -> Table:
        """A copy with these columns replaced or added, and those of `without` left out."""
        kept = {name: self.rows[name] for name in self.names if name not in without}
        return replace(self, rows=pa.table(kept | columns))

    def sample(self) -> Table:
        """Runs of rows from all through the table, so that neighbours stay together."""
        if len(self) <= SAMPLE_RUNS * SAMPLE_RUN_ROWS:
            return self
        starts = np.linspace(0, len(self) - SAMPLE_RUN_ROWS, SAMPLE_RUNS).astype(int)
        return self.take((starts[:, None] + np.arange(SAMPLE_RUN_ROWS)).ravel())

    def as_text(self) -> pa.Table:
        return pa.table({name: as_text(self[name].array) for name in self.names})


def concat_tables(parts: Sequence[Table]) -> Table:
    """The parts end to end, on the first one's account. A column that a part lacks is missing."""
    columns = {}
    for name in dict.fromkeys(name for part in parts for name in part.names):
        pieces = [part.rows[name] if name in part.names else None for part in parts]
        filled = [p for p in pieces if p is not None and p.null_count < len(p)]
        if len({piece.type for piece in filled}) > 1:
            listed = any(Column.of(piece).is_list for piece in filled)
            pieces = [p if p is None else _in_text(Column.of(p).array, listed) for p in pieces]
            kind = pa.large_list(TEXT) if listed else TEXT
        else:
            kind = filled[0].type if filled else TEXT
        chunks: list[pa.Array] = []
        for part, piece in zip(parts, pieces, strict=True):
            usable = piece is not None and piece.type == kind
            chunks += piece.chunks if usable else [pa.nulls(len(part), kind)]  # type: ignore[union-attr]
        columns[name] = pa.chunked_array(chunks, kind)
    lines = np.concatenate([part.lines for part in parts])
    return replace(parts[0], rows=pa.table(columns), lines=lines)


def _in_text(cells: pa.Array, listed: bool) -> pa.ChunkedArray:
    """What parts that disagree on a column's type have in common: text, or lists of it."""
    if is_list(cells.type):
        return pa.chunked_array([make_lists(as_text(pc.list_flatten(cells)), list_lengths(cells))])
    texts = as_text(cells)
    if listed:
        texts = make_lists(texts.drop_null(), np.asarray(texts.is_valid(), np.int64))
    return pa.chunked_array([texts])
