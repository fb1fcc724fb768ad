"""The attention of one or two models, over many cases."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from canviz.analysis.attention import (
    MIN_SEQUENCES,
    POSITION_EDGES,
    AttentionStudy,
    relation_classes,
)
from canviz.analysis.bootstrap import Difference
from canviz.analysis.faithfulness import Faithfulness
from canviz.arrays import Array, ratio
from canviz.charts import attention as charts
from canviz.progress import Progress, silent
from canviz.report import verdicts
from canviz.report.wording import model_label
from canviz.workspace import Workspace

_POSITIONS = [
    "newest" if not a else f"{a + 1}" if b == a + 1 else f"{a + 1}\u2013{b}"
    for a, b in pairwise(POSITION_EDGES.tolist())
] + [f"over {POSITION_EDGES[-1]}"]


@dataclass(frozen=True)
class Attention:
    space: Workspace
    models: tuple[str, ...]
    unit: str | None = None  # one behaviour type, or all
    progress: Progress = silent
    absence: str | None = None  # why the model that was asked for is not among them

    def __repr__(self) -> str:
        return self.verdict()

    @property
    def studies(self) -> dict[str, AttentionStudy]:
        return {m: self.space.summary(AttentionStudy, m, None, self.progress) for m in self.models}

    @property
    def faithfulness(self) -> dict[str, Faithfulness]:
        return {m: self.space.summary(Faithfulness, m, None, self.progress) for m in self.models}

    @property
    def sequences(self) -> list[int]:
        wanted = self.unit and self.space.unit(self.unit)
        return [n for n, name in enumerate(self.space.units) if wanted in (None, name)]

    def verdict(self) -> str:
        """What each model's attention favours, after saying if the one asked for has none."""
        found = verdicts.attention(self.studies, self.space.data.schema, self.sequences)
        return f"{self.absence} {found}" if self.absence else found

    @property
    def judged(self) -> bool:
        """Whether enough sequences are long enough for attention to be judged."""
        return all(
            s.sequences[self.sequences].sum() >= MIN_SEQUENCES for s in self.studies.values()
        )

    def table(self) -> pd.DataFrame:
        """How concentrated attention is, by model and behaviour type."""
        return pd.concat(
            pd.DataFrame(
                {
                    "model": model,
                    "unit": self.space.units,
                    "mean_length": ratio(study.length_sum, study.sequences),
                    "top_share": ratio(study.top_share_sum, study.sequences),
                    "effective_behaviours": ratio(study.effective_sum, study.sequences),
                }
            )
            for model, study in self.studies.items()
        ).reset_index(drop=True)

    def checks(self) -> pd.DataFrame:
        """Whether attention and the explanations deserve trust, by model."""
        rows = {}
        for model, study in self.faithfulness.items():
            even = Difference.from_array(study.even_attention).auc
            means = {
                "top_agrees": study.top_agrees[study.testable],
                "top_agrees_by_chance": study.chance[study.testable],
                "correlation_with_effect": study.correlation,
                "correlation_with_shuffled_model": study.randomised,
            }
            rows[model] = {name: pd.Series(values).mean() for name, values in means.items()} | {
                "even_attention_auc_change": even.value,
                "even_attention_low": even.low,
                "even_attention_high": even.high,
            }
        return pd.DataFrame.from_dict(rows, orient="index")

    def figure(self, by: str = "relation") -> go.Figure:
        """Attention as a multiple of an even share, `by` "relation" or "recency"."""
        groups, title = relation_classes(self.space.data.schema), "Relation to the candidate"
        sums = {m: (s.relation_got, s.relation_due) for m, s in self.studies.items()}
        if by == "recency":
            groups, title = _POSITIONS, "Moments back (one basket is one moment)"
            sums = {m: (s.position_got, s.position_due) for m, s in self.studies.items()}
        totals = {m: [part[self.sequences].sum(0) for part in both] for m, both in sums.items()}
        seen: Array = totals[self.models[0]][1] > 0
        lifts = {model_label(m): ratio(got, due)[seen] for m, (got, due) in totals.items()}
        shown = np.array(groups)[seen].tolist()
        return charts.lift_bars(lifts, shown, self.space.label_colours, title)
