"""`canviz.open_sweep`: what a sweep's finished trials show."""

import json
from collections.abc import Mapping
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from canviz.analysis.bootstrap import MIN_USERS, Estimate
from canviz.analysis.gaps import gap_over_seeds
from canviz.charts.style import model_colours
from canviz.charts.sweep import sweep_panels
from canviz.errors import InputError
from canviz.metrics import auc
from canviz.report import standing
from canviz.report.panel import Panel, Writer
from canviz.report.result import Result
from canviz.report.wording import count, fixed, listed, model_label, signed, with_interval
from canviz.runs.trials import PLAN, read_outcome, read_plan
from canviz.views.document import sweep_html

Setting = tuple[str] | tuple[str, str, Any]
"""A model as the recipe has it, or a model, an option and a value."""

UNTESTED = "untested"
METHOD = (
    "Each option is varied alone. A change is in mean test AUC against the recipe's own value, "
    "with a 95% interval that allows for seeds and users, but not for how many values were tried. "
    "Choose by validation AUC."
)


class Sweep(Result):
    """Return what the finished trials show, in a `folder` that `canviz sweep` wrote."""

    def __init__(self, folder: str | PathLike[str]) -> None:
        path = Path(folder).expanduser()
        self._plan = read_plan(path)
        outcomes = {key: read_outcome(path, key) for key in {t.key for t in self._plan.trials}}
        self._outcomes = {key: outcome for key, outcome in outcomes.items() if outcome}
        self.title, self._planned = self._plan.title, len(outcomes)
        if not self._outcomes:
            raise InputError(f"None of the trials in {path} has finished.")

    @property
    def warnings(self) -> list[str]:
        """What a reader must know before any of this sweep's AUCs."""
        return [doubt.warning for doubt in self._doubts]

    def trials(self) -> pd.DataFrame:
        """Return a row for each finished trial. A model's recipe appears under each of its
        options."""
        return self._trials.drop(columns="key")

    def gap(self, weights: Mapping[Setting, float]) -> Estimate:
        """Return a sum of settings' mean test AUCs, with `weights` such as {("can",): 1, ("din",):
        -1}."""
        trials, groups = self._trials, []
        for (model, *varied), weight in weights.items():
            option, value = (varied[0], _spelt(varied[1])) if varied else ("", "")
            chosen = trials[
                (trials[["model", "option", "value"]] == [model, option, value]).all(axis=1)
            ]
            if chosen.empty:
                raise InputError(f"This sweep has no finished trial of {model} {option} {value}.")
            groups.append((weight, [self._outcomes[key].logit for key in chosen["key"]]))
        cases = next(iter(self._outcomes.values()))
        return gap_over_seeds(cases.label, cases.user, groups)

    def table(self) -> pd.DataFrame:
        """Return a row a setting: means over its seeds, and its change from the model's recipe."""
        return self._table.copy()

    def verdict(self) -> str:
        """Return how many changes to the recipe helped, and which helped most."""
        table = self._table[~self._table["is_base"]]
        opening = f"{len(self._outcomes)} of {count(self._planned, 'trial')} finished."
        if failed := self._plan.failed.keys() - self._outcomes.keys():
            opening += f" {len(failed)} failed, and no mean counts a failed trial."
        if self._doubts:
            return f"{standing.no_verdict(self._doubts, 'No change is')} {opening}"
        if table.empty:
            return f"{opening} None of them changes the recipe."
        clauses = [
            f"{(table['result'] == word).sum()} {word}"
            for word in ("better", "worse", "inconclusive")
        ]
        if untested := (table["result"] == UNTESTED).sum():
            needs = f"a test needs two seeds of each side, and {MIN_USERS} users"
            clauses = [] if untested == len(table) else clauses
            clauses.append(f"{untested} {UNTESTED} ({needs})")
        sentence = f"{opening} Of {count(len(table), 'change')} to the recipe: {listed(clauses)}."
        better = table[table["result"] == "better"]
        if better.empty:
            return sentence
        best = better.loc[better["change"].idxmax()]
        return (
            f"{sentence} The largest gain is {best['option']} = {best['value']} in "
            f"{model_label(best['model'])}, {signed(best['change'], 4)} AUC."
        )

    def figure(self) -> go.Figure:
        """Return test AUC against each option's values."""
        trials = self._trials
        varied = trials["model"].isin(trials["model"][trials["option"] != ""])
        shown = trials[(trials["option"] != "") | ~varied]
        colours = {
            model_label(m): c for m, c in model_colours({m: m for m in trials["model"]}).items()
        }
        return sweep_panels(shown.assign(model=shown["model"].map(model_label)), colours)

    def spelt_table(self) -> tuple[list[str], list[list[str]]]:
        """Return the table as a header and rows of text."""
        rows = [
            [
                model_label(row["model"]),
                f"{row['option']} = {row['value']}" if row["option"] else "as in the recipe",
                str(row["seeds"]),
                *(fixed(row[key], 4) for key in ("validation_auc", "auc")),
                "" if row["is_base"] else _change(row),
                row["result"],
            ]
            for row in self._table.to_dict("records")
            if not (row["option"] and row["is_base"])
        ]
        return ["Model", "Setting", "Seeds", "Validation AUC", "Test AUC", "Change", "Result"], rows

    def panel(self) -> Panel:
        """Return the figure, the table and the method."""
        out = Writer().chart(self.figure(), "sweep").table(*self.spelt_table(), left=2)
        return out.caption(METHOD).panel

    def report(self) -> str:
        """Return one self-contained HTML page."""
        return sweep_html(self.title, self.verdict(), self.figure(), self.spelt_table(), METHOD)

    @cached_property
    def _doubts(self) -> list[standing.Doubt]:
        cases = next(iter(self._outcomes.values()))
        return standing.size_doubts(cases.label, len(np.unique(cases.user)))

    def _result(self, gap: Estimate) -> str:
        if self._doubts or np.isnan(gap.low):
            return UNTESTED
        return {1: "better", 0: "inconclusive", -1: "worse"}[gap.sign]

    @cached_property
    def _trials(self) -> pd.DataFrame:
        areas = {key: auc(trial.label, trial.logit) for key, trial in self._outcomes.items()}
        trials = pd.DataFrame(
            trial.model_dump()
            | {
                "value": _spelt(trial.value) if trial.option else "",
                "validation_auc": float(self._outcomes[trial.key].validation_auc),
                "auc": areas[trial.key],
            }
            for trial in self._plan.trials
            if trial.key in areas
        )
        # A value that was listed twice, however it was spelt, is still one trial for each seed.
        return trials.drop_duplicates(["model", "option", "key"], ignore_index=True)

    @cached_property
    def _table(self) -> pd.DataFrame:
        trials, rows = self._trials, []
        with_base = set(trials["model"][trials["option"] == ""])
        for (model, option, value), seeds in trials.groupby(
            ["model", "option", "value"], sort=False
        ):
            is_base, gap = bool(seeds["is_base"].iloc[0]), Estimate(*[np.nan] * 4)
            if not is_base and model in with_base:
                gap = self.gap({(model, option, value): 1, (model,): -1})
            rows.append(
                {"model": model, "option": option, "value": value, "is_base": is_base}
                | {"seeds": len(seeds)}
                | seeds[["validation_auc", "auc"]].mean().to_dict()
                | {
                    "spread": seeds["auc"].std(),
                    "change": gap.value,
                    "low": gap.low,
                    "high": gap.high,
                }
                | {"result": "" if is_base else self._result(gap)}
            )
        return pd.DataFrame(rows)


def nearby_sweeps() -> list[str]:
    """The sweep folders within two levels of the working folder."""
    return sorted(str(p.parent) for depth in ("*", "*/*") for p in Path().glob(f"{depth}/{PLAN}"))


def _spelt(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value)


def _change(row: Mapping[str, Any]) -> str:
    if np.isnan(row["low"]):
        return signed(row["change"], 4)
    return with_interval(Estimate(row["change"], row["low"], row["high"], np.nan)).replace(
        "95% interval ", ""
    )
