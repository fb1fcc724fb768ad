"""What `canviz.open` returns."""

import warnings
from collections.abc import Iterable, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import plotly.graph_objects as go
from markupsafe import Markup
from pydantic import ValidationError

from canviz.analysis.thresholds import Thresholds
from canviz.anatomy import Need
from canviz.arrays import Array
from canviz.charts.quality import score_distributions
from canviz.charts.style import RULE_COLOUR
from canviz.errors import InputError, first_problem
from canviz.launch import Launch
from canviz.launch.subject import Subject
from canviz.progress import Progress, silent
from canviz.report import standing, verdicts
from canviz.report.html import render
from canviz.report.wording import count, model_label
from canviz.views import checkup
from canviz.views.attention import Attention
from canviz.views.case import Case
from canviz.views.comparison import Comparison
from canviz.views.document import report_html
from canviz.views.fields import Fields
from canviz.views.gates import Gates
from canviz.views.heads import Heads
from canviz.views.history import TrainingHistory
from canviz.views.scoring import score_rows
from canviz.views.targets import Targets
from canviz.workspace import Workspace

FEATURED = ("Confidently right", "Models disagree most", "Confidently wrong")


class Explorer(Workspace):
    """A model that is left out is the user's own, or else the run's CAN; the second, its DIN."""

    def __repr__(self) -> str:
        cases = count(len(self.data.cases), "case")
        named = f"<canviz run {self.about.title!r}: {cases}; {', '.join(self.models)}>"
        return "\n".join([*(doubt.warning for doubt in self.doubts), named])

    def metrics(self, rules: bool = False) -> pd.DataFrame:
        """A row a model and, with `rules`, a simple rule. Warns if the AUCs cannot be relied on."""
        for doubt in self.doubts:
            warnings.warn(doubt.warning, stacklevel=2)
        rows = {
            name: entry.metrics.model_dump()
            | {"parameters": entry.parameters, "training_seconds": entry.training_seconds}
            for name, entry in self.run.members.items()
        }
        if rules:
            rows |= {rule.name: {"auc": rule.auc, "gauc": rule.gauc} for rule in self.rules}
        return pd.DataFrame.from_dict(rows, orient="index").astype(
            {"gauc": float, "training_seconds": float}
        )

    def evaluate(self) -> dict[str, Any]:
        """What `canviz evaluate --json` prints."""
        cases, source, users = self.data.cases, self.about.source, self.users
        return {
            "warnings": self.warnings,
            "cases": len(cases.measured),
            "users": int(users.users),
            "users_left_out_of_gauc": int(users.users - users.users_in_gauc),
            "example_cases_left_out": len(cases) - len(cases.measured),
            "unknown_users": source.unknown_users,
            "unknown_items": source.unknown_items,
            "models": {name: e.metrics.model_dump() for name, e in self.run.members.items()},
            "rules": {
                rule.key: {"auc": rule.auc, "gauc": rule.gauc, "reversed": rule.reversed}
                for rule in self.rules
            },
            "repeat_count_rule": self._repeat_count_rule(),
            "rules_verdict": self.shortfall(self.models),
        }

    def standings(self) -> list[dict[str, Any]]:
        """The models and the simple rules, each with its metrics, label, description and colour.

        The highest AUC comes first, unless the AUCs cannot judge a model.
        """
        entries = [
            entry.metrics.model_dump()
            | {
                "label": model_label(name),
                "description": entry.anatomy.description,
                "colour": self.colours[name],
                "parameters": entry.parameters,
                "training_seconds": entry.training_seconds,
            }
            for name, entry in self.run.members.items()
        ]
        entries += [
            dict.fromkeys(entries[0])
            | {"auc": rule.auc, "gauc": rule.gauc, "colour": RULE_COLOUR}
            | {"label": rule.name.capitalize(), "description": rule.description}
            for rule in self.rules
        ]
        return entries if self.doubts else sorted(entries, key=lambda entry: -entry["auc"])

    def quality_table(self) -> Markup:
        """Each AUC as a bar, in plain HTML: it draws a second before any Plotly figure."""
        return render("quality", bars=self.standings(), judged=not self.doubts)

    def score_figure(self, model: str | None = None) -> go.Figure:
        """How far a model's scores set the two outcomes apart."""
        name, cases, wording = self.pair(model)[0], self.data.cases, self.wording
        return score_distributions(
            self.score(self.run.logits[name][cases.measured]),
            cases.label[cases.measured],
            (wording.outcome(0), wording.outcome(1)),
            f"{model_label(name)} {wording.score}",
            max(250, 40 + 33 * len(self.standings())),  # as tall as the table beside it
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
        absence = self.lacks(models[0], "attention")
        return Attention(self, tuple(attending or models), unit, absence=absence)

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
        """How good the models are, against guessing and the simple rules, and which is better."""
        if self.doubts:
            return [standing.no_verdict(self.doubts, "No model is")]
        quality = standing.quality(
            self.aucs(self.models),
            self.best_rule,
            len(self.data.cases.measured),
            self.wording,
            self.about.source.training_cases is not None,
        )
        compared = self.compare(first, second).verdict() if len(self.models) > 1 else None
        return list(filter(None, [self.shortfall(self.models), quality, compared]))

    def coverage(self) -> str:
        return verdicts.coverage(self.evaluate(), self.wording)

    def _having(self, model: str | None, need: Need) -> str:
        """The given model, or else the first that meets the need."""
        able = (name for name in self.models if not self.lacks(name, need))
        return self.pair(model or next(able, None))[0]

    def _repeat_count_rule(self) -> dict[str, float | None] | None:
        """Never reversed, and None where no history holds its candidate."""
        rules = self._rules
        if not rules.applies[0]:
            return None
        by_user = float(rules.gauc[0])
        return {"auc": float(rules.auc[0]), "gauc": None if np.isnan(by_user) else by_user}


def make_thresholds(values: Mapping[str, float] | None) -> Thresholds:
    try:
        return Thresholds(**(values or {}))
    except ValidationError as error:
        raise InputError(f"Threshold {first_problem(error)}.") from error
