"""Two models on the same cases."""

import json
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from canviz.analysis.bootstrap import MIN_USERS, Difference, Estimate
from canviz.analysis.gaps import SLICE_COLUMNS, gap_over_seeds
from canviz.analysis.overall import PairGap, SliceGaps
from canviz.arrays import Array
from canviz.charts import quality as charts
from canviz.charts.curves import intervals
from canviz.charts.style import NEUTRAL
from canviz.data.splits import sample
from canviz.errors import InputError
from canviz.metrics import calibration
from canviz.report import standing, weighing
from canviz.report.result import Result
from canviz.report.wording import model_label, shortened
from canviz.serving.latency import time_requests, torch_request, typical_case
from canviz.workspace import Workspace

SCATTER_CASES = 1_200
SCATTER_EXTREMES = 60
LATENCY_CANDIDATES = 100
NOT_JUDGED = "not judged"


@dataclass(frozen=True, repr=False)
class Comparison(Result):
    """Every difference is the first model's figure minus the second's."""

    _space: Workspace
    first: str
    second: str

    def __repr__(self) -> str:
        return " ".join(filter(None, [self._space.shortfall(self.models), self.verdict()]))

    @property
    def models(self) -> tuple[str, str]:
        """The two models' names."""
        return self.first, self.second

    @property
    def difference(self) -> Difference:
        """The difference in `auc`, `gauc` and `log_loss`, each with its 95% interval."""
        measure = partial(PairGap.measure, self._space.data.cases, *self._logits)
        return self._space.kept(PairGap, measure, *self.models).difference

    def verdict(self) -> str:
        """Return which of these two trained models ranks better, if the cases can tell."""
        if self._space.doubts:
            return standing.no_verdict(self._space.doubts, "Neither model is")
        sentence = weighing.comparison(self.first, self.second, self.difference.auc)
        return f"With one seed each: {sentence}" if self.seeds else sentence

    @property
    def seeds(self) -> dict[str, list[str]]:
        """Each recipe's model for every seed. Empty unless both recipes have several."""
        one, other = (self._siblings(model) for model in self.models)
        if min(len(one), len(other)) < 2 or one == other:
            return {}
        return {self.first: one, self.second: other}

    @property
    def seed_basis(self) -> str:
        """Such as "over 3 and 3 seeds", or nothing where there are not several."""
        return weighing.over_seeds(list(map(len, self.seeds.values()))) if self.seeds else ""

    def table(self) -> pd.DataFrame:
        """Return each metric for both models, and their difference with its 95% interval."""
        members, gaps = self._space.run.models, asdict(self.difference)
        table = pd.DataFrame({m: members[m].metrics.model_dump() for m in self.models})
        for column, key in (("difference", "value"), ("low", "low"), ("high", "high")):
            table[column] = [gaps[metric][key] for metric in table.index]
        return table.astype(float)

    def over_seeds(self) -> Estimate | None:
        """Return the difference in mean AUC, or None unless each recipe has several seeds."""
        cases, groups = self._space.data.cases, self.seeds.values()
        if not groups:
            return None
        one, other = (
            [self._space.run.logits[m][cases.measured] for m in group] for group in groups
        )
        label, user = cases.label[cases.measured], cases.user_code[cases.measured]
        return self._space.results.get(
            ("seeds", *self.models), lambda: gap_over_seeds(label, user, [(1, one), (-1, other)])
        )

    def seed_note(self) -> str:
        """Return what the intervals allow for and, with several seeds, the verdict on the
        recipes."""
        if np.isnan(self.difference.auc.low):
            return f"An interval needs {MIN_USERS} {self._space.wording.user}s in the test cases."
        counts = [len(self._siblings(model)) for model in self.models]
        gap = None if self._space.doubts else self.over_seeds()
        return weighing.seeds(*self.models, gap, counts, self._space.wording)

    def slices(self) -> pd.DataFrame:
        """Return AUC by slice. The intervals hold for all tested slices together, 95% of the
        time."""
        space = self._space
        measure = partial(SliceGaps.measure, space.data.cases, *self._logits, space.slices)
        figures = space.kept(SliceGaps, measure, *self.models).figures
        table = pd.DataFrame(figures, pd.Index(list(space.slices), name="slice"), SLICE_COLUMNS)
        table = table.astype({"cases": int, "users": int})
        tests = [table["low"].isna(), table["low"] > 0, table["high"] < 0]
        better = np.select(tests, ["too few", *self.models], "no detectable difference")
        if space.doubts:
            better = np.where(tests[0], better, NOT_JUDGED)
        return table.assign(better=better)

    def slice_verdict(self) -> str:
        """Return in which slices either model wins."""
        if self._space.doubts:
            return standing.no_verdict(self._space.doubts, "No slice is")
        return weighing.slices(*self.models, self.slices())

    def slice_figure(self, names: list[str] | None = None) -> go.Figure:
        """Return the gaps in the slices with these `names`, or in all but the fields' values."""
        table = self.slices()
        names = [n for n in table.index if not n.startswith("Field ")] if names is None else names
        if unknown := [name for name in names if name not in table.index]:
            raise InputError(f"There is no slice {unknown[0]!r}.")
        shown = table.loc[names]
        labels = [
            shortened(name, 44) + (" (too few)" if better == "too few" else "")
            for name, better in shown["better"].items()
        ]
        one, other = map(model_label, self.models)
        colours = self._space.colours[self.first], self._space.colours[self.second]
        if self._space.doubts:
            colours = NEUTRAL, NEUTRAL
        return intervals(shown.set_axis(labels), f"AUC: {one} minus {other}", colours)

    def costs(self) -> pd.DataFrame:
        """Return parameters, training time and latency. Latency is measured now: the median for one
        typical user against 100 candidates."""
        space, members = self._space, self._space.run.models

        def measure() -> dict[str, float]:
            case, items = typical_case(space.data), space.catalogue.some(LATENCY_CANDIDATES)
            live = (model for model in self.models if space.capabilities(model).rescores)
            requests = {m: torch_request(space.run.model(m), case, items) for m in live}
            return {m: timing.median for m, timing in time_requests(requests, 40, 0.5).items()}

        latency = space.results.get(("latency", *self.models), measure)
        figures = {
            m: [members[m].parameters, members[m].training_seconds, latency.get(m)]
            for m in self.models
        }
        table = pd.DataFrame(figures, ["parameters", "training_seconds", "latency_ms"], dtype=float)
        measured = table.where(table > 0)  # a time that was rounded to nothing gives no ratio
        return table.assign(ratio=measured[self.first] / measured[self.second])

    def cost_verdict(self) -> str:
        """Return the gain beside the cost. With several seeds, the gain is their mean."""
        ratios = self.costs()["ratio"]
        if self._space.doubts:
            sentence = standing.no_verdict(self._space.doubts, "No gain is")
            if cost := weighing.multiples(ratios):
                one, other = map(model_label, self.models)
                sentence += f" Against {other}, {one} has {cost}."
            return sentence
        return weighing.costs(*self.models, self._gain, ratios, self.seed_basis)

    def recipe_differences(self) -> pd.DataFrame:
        """Return a row for each option that differs. It is missing where it does not apply."""
        recipes = [self._recipe(model) for model in self.models]
        options = dict.fromkeys([*recipes[0], *recipes[1]] if all(recipes) else [])
        rows = {
            option: [
                json.dumps(recipe[option]).strip('"') if option in recipe else None
                for recipe in recipes
            ]
            for option in options
        }
        differing = {option: row for option, row in rows.items() if row[0] != row[1]}
        return pd.DataFrame.from_dict(differing, orient="index", columns=list(self.models))

    def advice(self) -> list[str]:
        """Return sentences on when each model is the better choice."""
        space = self._space
        return weighing.advice(
            {model: space.capabilities(model) for model in self.models},
            None if space.doubts else self._gain,
            float(space.data.cases.history_length[space.data.cases.measured].mean()),
            self.seed_basis,
        )

    def to_dict(self) -> dict[str, Any]:
        """Return what `canviz evaluate --json` prints under "comparison"."""
        seeds = self.over_seeds()
        tables = {
            "metrics": self.table(),
            "slices": self.slices(),
            "costs": self.costs(),
            "recipe_differences": self.recipe_differences(),
        }
        return {
            "first": self.first,
            "second": self.second,
            "verdict": self.verdict(),
            "seeds": self.seed_note(),
            "over_seeds": seeds and json.loads(pd.Series(asdict(seeds)).to_json()),
            "advice": self.advice(),
            "calibration": {m: bins.to_dict("records") for m, bins in self.calibration().items()},
        } | {name: json.loads(table.to_json(orient="index")) for name, table in tables.items()}

    def calibration(self) -> dict[str, pd.DataFrame]:
        """Return, by model, the predicted and observed rates in bins of the score."""
        space, rows = self._space, self._space.data.cases.measured
        label, kept = space.data.cases.label[rows], space.about.source.negatives_kept

        def measure() -> dict[str, pd.DataFrame]:
            return {m: calibration(label, space.run.logits[m][rows], kept) for m in self.models}

        return space.results.get(("calibration", *self.models), measure)

    def calibration_figure(self) -> go.Figure:
        """Return the `calibration()` as curves."""
        curves = {model_label(model): curve for model, curve in self.calibration().items()}
        return charts.calibration_curves(
            curves, self._space.label_colours, self._space.wording.score
        )

    def figure(self) -> go.Figure:
        """Return both scores for a sample of the cases, and for those they disagree on most."""
        space, cases = self._space, self._space.data.cases
        first, second = (space.score(space.run.logits[m]) for m in self.models)
        apart = space.case_numbers("Models disagree most", *self.models)
        rows = np.union1d(sample(cases.measured, SCATTER_CASES, 0), apart[:SCATTER_EXTREMES])
        return charts.score_scatter(
            rows,
            {model_label(self.first): first[rows], model_label(self.second): second[rows]},
            cases.label[rows],
            space.item_names[cases.item[rows]],
            (space.wording.outcome(0), space.wording.outcome(1)),
            space.wording.score,
        )

    @property
    def _gain(self) -> Estimate:
        return self.over_seeds() or self.difference.auc

    @property
    def _logits(self) -> tuple[Array, Array]:
        return self._space.run.logits[self.first], self._space.run.logits[self.second]

    def _recipe(self, model: str) -> dict[str, Any]:
        return self._space.run.models[model].recipe

    def _siblings(self, model: str) -> list[str]:
        """One model for each seed that this one's recipe was trained with."""
        unseeded = self._recipe(model) | {"seed": None}
        recipes = {name: self._recipe(name) for name in self._space.models}
        alike = {
            r["seed"]: name for name, r in recipes.items() if r and r | {"seed": None} == unseeded
        }
        return list(alike.values()) or [model]
