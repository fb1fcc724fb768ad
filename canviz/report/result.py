"""The one shape of an answer: a verdict, a table and a figure."""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

import pandas as pd
import plotly.graph_objects as go

from canviz.errors import InputError
from canviz.report.panel import Panel, Writer
from canviz.report.wording import fixed

_STYLES = {
    "auc": ("AUC", 4, "f"),
    "auc_change": ("Change in AUC", 4, "f"),
    "low": ("95% from", 4, "f"),
    "high": ("to", 4, "f"),
    "median_ms": ("Median, ms", 2, "f"),
    "p99_ms": ("99th percentile, ms", 2, "f"),
    "memory_mb": ("Memory, MB", 3, "f"),
    "largest_logit_change": ("Largest change in logit", 4, "f"),
    "hit_rate": ("Hit rate", 1, "%"),
    "saturated": ("Gate values near 0 or 1", 2, "%"),
    "cases_affected": ("Cases affected", 1, "%"),
    "rate": ("Rate", 3, "%"),
    "lift": ("Lift", 1, "%"),
}


class Result(ABC):
    """What every question about a run, a sweep or an experiment is answered with."""

    def __repr__(self) -> str:
        return self.verdict()

    @abstractmethod
    def verdict(self) -> str:
        """Return the answer in words."""

    @abstractmethod
    def table(self) -> pd.DataFrame:
        """Return the numbers behind the verdict."""

    def figure(self) -> go.Figure | None:
        """Return the main figure, or None if there is nothing to draw."""
        return None

    def to_dict(self) -> dict[str, Any]:
        """Return the "verdict" and the table's "rows", ready for JSON."""
        table = self.table()
        if table.index.name:
            table = table.reset_index()
        rows = json.loads(table.to_json(orient="records", date_format="iso"))
        return {"verdict": self.verdict(), "rows": rows}


@dataclass(frozen=True, repr=False)
class Measurement(Result):
    """The result of a launch check or an A/B test, with its `method` and any `recipe` to try."""

    _verdict: str
    _table: pd.DataFrame
    _draw: Callable[[], go.Figure] | None
    method: str
    recipe: str = ""

    def verdict(self) -> str:
        """Return the answer in words."""
        return self._verdict

    def table(self) -> pd.DataFrame:
        """Return the numbers behind the verdict."""
        return self._table.copy()

    def figure(self) -> go.Figure | None:
        """Return the figure, or None if there is nothing to draw."""
        return self._draw() if self._draw else None

    def to_dict(self) -> dict[str, Any]:
        """Return the "verdict", "rows", "method" and "recipe", ready for JSON."""
        return super().to_dict() | {"method": self.method, "recipe": self.recipe}

    def panel(self) -> Panel:
        """Return the figure, table and method, as the Launch page shows them."""
        out = Writer()
        if figure := self.figure():
            out.chart(figure, "measurement")
        if len(self._table):
            out.table(*spelt_table(self._table))
        out.caption(self.method)
        if self.recipe:
            out.text("To see whether training can recover a loss, train these and run this again:")
            out.recipe(self.recipe)
        return out.panel


def spelt_table(table: pd.DataFrame) -> tuple[list[str], list[list[str]]]:
    """A measurement's table as a header and rows of text."""
    header, columns = [], []
    for name, values in table.items():
        if name == "users_in_each_arm" and values.isna().all():
            continue  # a range stands in its place
        title, digits, style = _STYLES.get(name, (name.replace("_", " ").capitalize(), 0, "f"))
        if name in ("low", "high") and "lift" in table:
            _, digits, style = _STYLES["lift"]
        header.append(title)
        columns.append([v if isinstance(v, str) else fixed(v, digits, style) for v in values])
    return header, [list(row) for row in zip(*columns, strict=True)]


def one_of(name: str, names: Collection[str], noun: str) -> str:
    """The name, if it is among these. Else an error that lists them."""
    if name not in names:
        raise InputError(f"There is no {noun} {name!r}. Choose from: {', '.join(names)}.")
    return name
