"""One model's heads, over many cases."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from canviz.analysis.bootstrap import Difference
from canviz.analysis.gate_prices import GatePrices
from canviz.analysis.heads import HeadStudy
from canviz.analysis.relations import relations
from canviz.charts.heads import effect_matrix
from canviz.progress import Progress, silent
from canviz.report import verdicts
from canviz.workspace import Workspace


@dataclass(frozen=True)
class Heads:
    space: Workspace
    model: str
    progress: Progress = silent

    def __repr__(self) -> str:
        return self.verdict()

    @property
    def study(self) -> HeadStudy:
        return self.space.summary(HeadStudy, self.model, progress=self.progress)

    @property
    def prices(self) -> GatePrices:
        return self.space.summary(GatePrices, self.model, progress=self.progress)

    def verdict(self) -> str:
        return verdicts.heads(
            self.model,
            self.study,
            self.space.data.schema,
            self.space.anatomy(self.model),
        )

    def table(self) -> pd.DataFrame:
        """A row a head: any name it earned, its redundancy, and the change with it shut."""
        study, schema = self.study, self.space.data.schema
        names = {(earned.unit, earned.head): earned.name for earned in study.names_earned(schema)}
        anatomy, unknown = self.space.anatomy(self.model), np.append(np.full(12, np.nan), 0)
        prices = self.prices.heads if anatomy.rescores else [unknown] * study.mean.size
        costs = map(Difference.from_array, prices)
        return pd.DataFrame(
            {
                "unit": anatomy.unit_names[sequence],
                "head": head + 1,
                "name": names.get((sequence, head)),
                "mean_gate": study.mean[sequence, head],
                "redundancy": study.redundancy[sequence, head],
                "auc_change": cost.auc.value,
                "auc_low": cost.auc.low,
                "auc_high": cost.auc.high,
                "log_loss_change": cost.log_loss.value,
            }
            for (sequence, head), cost in zip(np.ndindex(study.mean.shape), costs, strict=True)
        )

    def figure(self) -> go.Figure:
        study, names = self.study, [r.name for r in relations(self.space.data.schema)]
        effect, error, level = (
            values.transpose(0, 2, 1).reshape(-1, len(names))
            for values in (study.effect, study.error, study.level)
        )
        return effect_matrix(effect, error, level, self.space.head_labels(self.model), names)
