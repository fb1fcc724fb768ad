"""What `canviz.open` returns."""

from collections.abc import Iterable, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import plotly.graph_objects as go
from markupsafe import Markup
from pydantic import ValidationError

from canviz.analysis.overall import Coverage
from canviz.analysis.thresholds import Thresholds
from canviz.anatomy import Need
from canviz.api import checkup
from canviz.api.attention import Attention
from canviz.api.case import Case
from canviz.api.comparison import Comparison
from canviz.api.document import report_html
from canviz.api.fields import Fields
from canviz.api.gates import Gates
from canviz.api.heads import Heads
from canviz.api.history import TrainingHistory
from canviz.api.launch import Launch
from canviz.api.launch.subject import Subject
from canviz.api.scoring import score_rows
from canviz.api.targets import Targets
from canviz.api.workspace import Workspace
from canviz.arrays import Array
from canviz.charts.quality import score_distributions
from canviz.errors import InputError, first_problem
from canviz.progress import Progress, silent
from canviz.report import verdicts
from canviz.report.html import render
from canviz.report.wording import count, model_label

RULE = {
    "label": "Repeat-count rule",
    "description": "How often the candidate is in the history",
    "colour": "rgba(138, 144, 153, 0.45)",
    "log_loss": None,
}
FEATURED = ("Confidently right", "Models disagree most", "Confidently wrong")


class Explorer(Workspace):
    """A model that is left out is the user's own, or else the run's CAN; the second, its DIN."""

    def __repr__(self) -> str:
        cases = count(len(self.data.cases), "case")
        return f"<canviz run {self.about.title!r}: {cases}; {', '.join(self.models)}>"

    def metrics(self) -> pd.DataFrame:
        """A row a model."""
        rows = {
            name: entry.metrics.model_dump()
            | {"parameters": entry.parameters, "training_seconds": entry.training_seconds}
            for name, entry in self.run.members.items()
        }
        return pd.DataFrame.from_dict(rows, orient="index").astype(
            {"gauc": float, "training_seconds": float}
        )

    def evaluate(self) -> dict[str, Any]:
        """What `canviz evaluate --json` prints."""
        return dict(self.results.get("evaluate", self._evaluate))

    def quality_table(self) -> Markup:
        """Each model's AUC as a bar, in plain HTML: it draws a second before any Plotly figure."""
        bars = [
            entry.metrics.model_dump()
            | {
                "label": model_label(name),
                "description": entry.anatomy.description,
                "colour": self.colours[name],
            }
            for name, entry in self.run.members.items()
        ]
        if rule := self.evaluate()["repeat_count_rule"]:
            bars.append(rule | RULE)
        return render("quality", bars=sorted(bars, key=lambda bar: -bar["auc"]))

    def score_figure(self, model: str | None = None) -> go.Figure:
        """How far a model's scores set the two outcomes apart."""
        name, cases, wording = self.pair(model)[0], self.data.cases, self.wording
        return score_distributions(
            self.score(self.run.logits[name][cases.measured]),
            cases.label[cases.measured],
            (wording.outcome(0), wording.outcome(1)),
            f"{model_label(name)} {wording.score}",
            max(250, 60 + 38 * len(self.models)),  # as tall as the table beside it
        )

    def featured(self, first: str | None = None, second: str | None = None) -> dict[str, int]:
        """Up to three different cases worth opening, by what makes them so."""
        chosen: dict[str, int] = {}
        for preset in FEATURED if len(self.models) > 1 else ("Typical", *FEATURED[::2]):
            numbers = self.case_numbers(preset, first, second)
            # The very surest hits are freaks, with scores that no longer move.
            skipped = len(numbers) // 20 if preset == "Confidently right" else 0
            fresh = [int(n) for n in numbers[skipped:][:3] if n not in chosen.values()]
            chosen |= {preset: fresh[0]} if fresh else {}
        return chosen

    def cases(
        self,
        preset: str = "All",
        search: str = "",
        where: str | None = None,
        first: str | None = None,
        second: str | None = None,
    ) -> pd.DataFrame:
        """`search` finds a user's id, an item's id, or part of an item's name or category."""
        return self.case_table(self.matching(preset, search, where, first, second))

    def matching(
        self,
        preset: str,
        search: str,
        where: str | None,
        first: str | None = None,
        second: str | None = None,
    ) -> Array:
        cases, items = self.data.cases, self.data.items
        rows = self.case_numbers(preset, first, second)
        if where:
            rows = rows[np.isin(rows, self.rows(where), kind="table")]
        if text := search.strip():
            named = items["id"] == text
            for column in ("name", "category"):
                named |= items[column].str.contains(text, case=False, regex=False)
            rows = rows[(named.to_numpy()[cases.item] | (cases.table["user"] == text))[rows]]
        return rows

    def case_table(self, rows: Array) -> pd.DataFrame:
        cases, items = self.data.cases, self.data.items
        return pd.DataFrame(
            {
                "user": cases.table["user"].array.take(rows),
                "item": items["id"].array.take(cases.item[rows]),
                "name": items["name"].array.take(cases.item[rows]),
                "time": self.times(cases.time[rows]),
                "label": cases.label[rows],
                "history": cases.history_length[rows],
                **{f"{m}_score": self.score(self.run.logits[m][rows]) for m in self.models},
                "note": cases.table["note"].array.take(rows),
            },
            index=pd.Index(rows, name="case"),
        )

    def case(self, number: int) -> Case:
        return Case(self, int(number))

    def gates(
        self,
        model: str | None = None,
        where: str | None = None,
        thresholds: Mapping[str, float] | None = None,
    ) -> Gates:
        return Gates(self, self.pair(model)[0], where, make_thresholds(thresholds))

    def heads(self, model: str | None = None) -> Heads:
        return Heads(self, self.pair(model)[0])

    def attention(
        self, first: str | None = None, second: str | None = None, unit: str | None = None
    ) -> Attention:
        models = self.pair(first, second)
        attending = [model for model in models if self.anatomy(model).has_attention]
        return Attention(self, tuple(attending or models), unit)

    def fields(
        self, model: str | None = None, where: str | None = None, case: int | None = None
    ) -> Fields:
        return Fields(self, self._having(model, "fields"), where, case)

    def targets(self, model: str | None = None) -> Targets:
        return Targets(self, self._having(model, "second target"))

    def launch(self, model: str | None = None, progress: Progress = silent) -> Launch:
        return Launch(Subject(self, self.pair(model)[0], progress))

    def training(self, model: str | None = None) -> TrainingHistory:
        return TrainingHistory(self, self.pair(model)[0])

    def compare(self, first: str | None = None, second: str | None = None) -> Comparison:
        if len(self.models) < 2:
            raise InputError("This run has one model, so there is nothing to compare it with.")
        return Comparison(self, *self.pair(first, second))

    def check(
        self,
        model: str | None = None,
        thresholds: Mapping[str, float] | None = None,
        progress: Progress = silent,
    ) -> dict[str, Any]:
        models = [self.run.model_name(model)] if model else self.models
        return checkup.check(self, models, make_thresholds(thresholds), progress)

    def hit_rates(self, model: str | None = None, progress: Progress = silent) -> dict[str, float]:
        """How often a chosen item is in the top ten: by model, raw score and popularity."""
        name = self.pair(model)[0]
        self.require(name, "rescoring")
        return self.results.get(
            ("hit rates", name), lambda: self.catalogue.hit_rates(self.run.model(name), progress)
        )

    def report(
        self,
        cases: Iterable[int | Case] = (),
        first: str | None = None,
        second: str | None = None,
        user_ids: bool = False,
        progress: Progress = silent,
    ) -> str:
        """One self-contained HTML page. With no cases named, it holds the featured ones."""
        chosen = [c if isinstance(c, Case) else self.case(c) for c in cases]
        chosen = chosen or [self.case(number) for number in self.featured(first, second).values()]
        models = self.pair(first, second)
        summary = self.summary_sentences(first, second)
        return report_html(self, models, summary, self.quality_table(), chosen, user_ids, progress)

    def score_rows(self, rows: str | PathLike[str], **columns: str | list[str]) -> pd.DataFrame:
        """A file of prepared rows, with each model's logit and score added."""
        told = {role: [n] if isinstance(n, str) else n for role, n in columns.items()}
        return score_rows(self, Path(rows), told, {})[0]

    def summary_sentences(self, first: str | None = None, second: str | None = None) -> list[str]:
        areas = {name: entry.metrics.auc for name, entry in self.run.members.items()}
        opening = verdicts.quality(
            areas,
            self.evaluate()["cases"],
            self.wording,
            self.about.source.training_cases is not None,
        )
        return [opening, self.compare(first, second).verdict()] if len(areas) > 1 else [opening]

    def coverage(self) -> str:
        return verdicts.coverage(self.evaluate(), self.wording)

    def _having(self, model: str | None, need: Need) -> str:
        """The given model, or else the first that meets the need."""
        able = (name for name in self.models if not self.lacks(name, need))
        return self.pair(model or next(able, None))[0]

    def _evaluate(self) -> dict[str, Any]:
        cases, source = self.data.cases, self.about.source
        coverage = self.kept(Coverage, lambda: Coverage.measure(cases))
        figures = [None if np.isnan(value) else value for value in coverage.repeat_rule.tolist()]
        rule = dict(zip(("auc", "gauc"), figures, strict=True)) if figures else None
        return {
            "cases": len(cases.measured),
            "users": int(coverage.users),
            "users_left_out_of_gauc": int(coverage.users - coverage.users_in_gauc),
            "example_cases_left_out": len(cases) - len(cases.measured),
            "unknown_users": source.unknown_users,
            "unknown_items": source.unknown_items,
            "models": {name: e.metrics.model_dump() for name, e in self.run.members.items()},
            "repeat_count_rule": rule,
            "warnings": source.warnings,
        }


def make_thresholds(values: Mapping[str, float] | None) -> Thresholds:
    try:
        return Thresholds(**(values or {}))
    except ValidationError as error:
        raise InputError(f"Threshold {first_problem(error)}.") from error
