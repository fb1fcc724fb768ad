"""A table of text, and the account of what became of each of its rows."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from pydantic import BaseModel

from canviz.arrays import Array

LIST_SEPARATOR = "\x02"  # joins the entries of a cell that the file held as a list
LINES_NAMED = 5
EMPTY, ABOVE = "empty", "above the table"  # reasons to skip a line that held no data


class Skipped(BaseModel):
    rows: int = 0
    first_lines: list[int] = []


class Account(BaseModel):
    """What was read from one file, and how each column was used."""

    file: str
    read: int = 0
    skipped: dict[str, Skipped] = {}
    columns: dict[str, str] = {}

    @property
    def used(self) -> int:
        return self.read - sum(entry.rows for entry in self.skipped.values())

    def skip(self, reason: str, lines: Array) -> None:
        if len(lines):
            entry = self.skipped.setdefault(reason, Skipped())
            entry.rows += len(lines)
            first = np.sort(lines)[:LINES_NAMED].tolist()
            entry.first_lines = sorted(entry.first_lines + first)[:LINES_NAMED]

    def describe(self) -> list[str]:
        skipped = self.read - self.used
        lines = [f"{self.file}: {self.read:,} rows read, {self.used:,} used, {skipped:,} skipped"]
        for reason, entry in self.skipped.items():
            where = ", ".join(map(str, entry.first_lines)) + ", ..." * (entry.rows > LINES_NAMED)
            lines.append(f"  {entry.rows:,} {reason} (line{'s' * (entry.rows > 1)} {where})")
        return lines + [f"  {column}: {use}" for column, use in self.columns.items()]


@dataclass
class Table:
    rows: pd.DataFrame  # every cell is text or missing; the index is the line in the file
    account: Account
    has_header: bool = True
    types: dict[str, str] = field(default_factory=dict)  # RecBole's `name:type` headers

    def drop(self, reason: str, mask: Array) -> None:
        if mask.any():
            self.account.skip(reason, self.rows.index.to_numpy()[mask])
            self.rows = self.rows[~mask]
