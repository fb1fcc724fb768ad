"""Two models on the same cases."""

from dataclasses import asdict, dataclass

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from canviz.analysis.bootstrap import Difference, paired_difference
from canviz.api.workspace import Workspace
from canviz.charts import quality as charts
from canviz.data.splits import sample
from canviz.metrics import calibration
from canviz.report import verdicts
from canviz.report.wording import model_label

SCATTER_CASES = 1_200
SCATTER_EXTREMES = 60


@dataclass(frozen=True)
class Comparison:
    space: Workspace
    first: str
    second: str

    def __repr__(self) -> str:
        return self.verdict()

    @property
    def difference(self) -> Difference:
        cases, logits = self.space.data.cases, self.space.run.logits
        columns = cases.label, cases.user_code, logits[self.first], logits[self.second]
        label, user, first, second = (column[cases.measured] for column in columns)
        return self.space.results.get(
            (Difference, self.first, self.second),
            lambda: paired_difference(label, user, first, second),
        )

    def verdict(self) -> str:
        return verdicts.comparison(self.first, self.second, self.difference)

    def table(self) -> pd.DataFrame:
        """Each metric for both models, and the first minus the second with its 95% interval."""
        entries, gaps = self.space.manifest.models, asdict(self.difference)
        table = pd.DataFrame(
            {m: entries[m].metrics.model_dump() for m in (self.first, self.second)}
        )
        for column, key in (("difference", "value"), ("low", "low"), ("high", "high")):
            table[column] = [gaps[metric][key] for metric in table.index]
        return table.astype(float)

    def calibration_figure(self) -> go.Figure:
        space, rows = self.space, self.space.data.cases.measured
        label, kept = space.data.cases.label[rows], space.manifest.source.negatives_kept
        curves = {
            model_label(model): calibration(label, space.run.logits[model][rows], kept)
            for model in (self.first, self.second)
        }
        return charts.calibration_curves(curves, space.label_colours, space.wording.score)

    def figure(self) -> go.Figure:
        """A sample of the cases, and those that the models disagree on most."""
        space, cases = self.space, self.space.data.cases
        first, second = (space.score(space.run.logits[m]) for m in (self.first, self.second))
        apart = cases.measured[np.argsort(-np.abs(first - second)[cases.measured])]
        rows = np.union1d(sample(cases.measured, SCATTER_CASES, 0), apart[:SCATTER_EXTREMES])
        return charts.score_scatter(
            rows,
            {model_label(self.first): first[rows], model_label(self.second): second[rows]},
            cases.label[rows],
            space.item_names[cases.item[rows]],
            (space.wording.outcome(0), space.wording.outcome(1)),
            space.wording.score,
        )
