"""The cases worth opening: presets, search and the featured few."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from canviz.analysis.selection import PRESETS
from canviz.arrays import Array
from canviz.report.result import Result
from canviz.report.wording import count, model_label, quoted
from canviz.workspace import Workspace

FEATURED = ("Confidently right", "Models disagree most", "Confidently wrong")


@dataclass(frozen=True, repr=False)
class CaseList(Result):
    """The cases of a `preset` for one or two `models`, that match `search` and lie in `where`."""

    _space: Workspace
    models: list[str]
    preset: str
    search: str
    where: str | None

    @cached_property
    def numbers(self) -> Array:
        """The cases' numbers, in the preset's order."""
        cases, items = self._space.data.cases, self._space.data.items
        rows = self._space.case_numbers(self.preset, *self.models)
        if self.where:
            rows = rows[np.isin(rows, self._space.rows(self.where), kind="table")]
        if text := self.search.strip():
            named = items["id"] == text
            for column in ("name", "category"):
                named |= items[column].str.contains(text, case=False, regex=False)
            rows = rows[(named.to_numpy()[cases.item] | (cases.table["user"] == text))[rows]]
        return rows

    @property
    def presets(self) -> list[str]:
        """The presets that apply to these models."""
        return [name for name in PRESETS if len(self.models) > 1 or name != "Models disagree most"]

    def verdict(self) -> str:
        """Return how many cases there are, and what the preset means."""
        one, other = model_label(self.models[0]), model_label(self.models[-1])
        action = self._space.wording.action
        meanings = {
            "Typical": "the most ordinary first, in error, agreement and history length",
            "Models disagree most": f"ordered by how far {one} and {other} are apart",
            "Confidently wrong": f"where {one} leans the wrong way, the surest first",
            "Confidently right": f"that were {action} and that {one} favoured, the surest first",
            "Long history": "with over 20 behaviours, the longest first",
            "Short history": "with 1 to 4 behaviours",
            "Empty history": "with no behaviours at all",
            "All": "in the order of the run",
        }
        matching = f" matching {quoted(self.search)}" if self.search else ""
        return f"{count(len(self.numbers), 'case')}{matching}, {meanings[self.preset]}."

    def table(self, limit: int | None = None) -> pd.DataFrame:
        """Return a row a case, with every model's score: all of them, or the first `limit`."""
        space, rows = self._space, self.numbers[:limit]
        cases, items = space.data.cases, space.data.items
        return pd.DataFrame(
            {
                "user": cases.table["user"].array.take(rows),
                "item": items["id"].array.take(cases.item[rows]),
                "name": items["name"].array.take(cases.item[rows]),
                "time": space.times(cases.time[rows]),
                "label": cases.label[rows],
                "history": cases.history_length[rows],
                **{f"{m}_score": space.score(space.run.logits[m][rows]) for m in space.models},
                "note": cases.table["note"].array.take(rows),
            },
            index=pd.Index(rows, name="case"),
        )

    def grid(self, limit: int) -> tuple[pd.DataFrame, dict[str, dict[str, Any]]]:
        """Return the first `limit` rows as the Cases page has them, and each column's "label"
        and, for a score, its "color"."""
        space, wording = self._space, self._space.wording
        table = self.table(limit).reset_index()
        labels = {"case": "Case", "user": wording.user.capitalize(), "name": "Candidate"}
        columns = {name: {"label": label} for name, label in labels.items()}
        columns["label"] = {"label": "Outcome"}
        for model in self.models:
            label = f"{model_label(model)} {wording.score}".replace("score", "").strip()
            columns[f"{model}_score"] = {"label": label, "color": space.colours[model]}
        columns["history"] = {"label": "Behaviours"}
        if wording.clock:
            columns["time"] = {"label": "When"}
        if self.preset in ("Short history", "Empty history") and table["note"].notna().any():
            columns["note"] = {"label": "Note"}
        return table.assign(label=table["label"].map(wording.outcome))[list(columns)], columns

    def around(self, number: int) -> tuple[int, int]:
        """Return the cases before and after the case `number`. The list's ends meet."""
        place = int(np.argmax(self.numbers == number))
        return int(self.numbers[place - 1]), int(self.numbers[(place + 1) % len(self.numbers)])


def featured(space: Workspace, models: list[str]) -> dict[str, int]:
    """Up to three different cases worth opening, by what makes them so."""
    chosen: dict[str, int] = {}
    for preset in FEATURED if len(models) > 1 else ("Typical", *FEATURED[::2]):
        numbers = space.case_numbers(preset, *models)
        # The very surest hits are freaks, with scores that no longer move.
        skipped = len(numbers) // 20 if preset == "Confidently right" else 0
        if fresh := [int(n) for n in numbers[skipped:][:3] if n not in chosen.values()]:
            chosen[preset] = fresh[0]
    return chosen
