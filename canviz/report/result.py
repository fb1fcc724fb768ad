"""A measured answer: a sentence, its figures, a chart, and how it was got."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import pandas as pd
import plotly.graph_objects as go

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


@dataclass(frozen=True)
class Result:
    sentence: str
    rows: pd.DataFrame
    chart: Callable[[], go.Figure] | None
    method: str
    recipe: str = ""  # TOML that is worth trying next

    def __repr__(self) -> str:
        return self.sentence

    def verdict(self) -> str:
        return self.sentence

    def table(self) -> pd.DataFrame:
        return self.rows.copy()

    def figure(self) -> go.Figure | None:
        return self.chart() if self.chart else None

    def to_dict(self) -> dict[str, Any]:
        rows = json.loads(self.rows.to_json(orient="records"))
        return {
            "verdict": self.sentence,
            "rows": rows,
            "method": self.method,
            "recipe": self.recipe,
        }

    def spelt_table(self) -> tuple[list[str], list[list[str]]]:
        """The table as a header and rows of text."""
        header, columns = [], []
        for name, values in self.rows.items():
            if name == "users_in_each_arm" and values.isna().all():
                continue  # a range stands in its place
            title, digits, style = _STYLES.get(name, (name.replace("_", " ").capitalize(), 0, "f"))
            if name in ("low", "high") and "lift" in self.rows:
                _, digits, style = _STYLES["lift"]
            header.append(title)
            columns.append([v if isinstance(v, str) else fixed(v, digits, style) for v in values])
        return header, [list(row) for row in zip(*columns, strict=True)]
