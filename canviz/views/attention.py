"""The attention of one or two models, over many cases."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from canviz.analysis.attention import (
    MIN_LENGTH,
    MIN_SEQUENCES,
    POSITION_EDGES,
    AttentionStudy,
    relation_classes,
)
from canviz.analysis.doctor import padding_findings
from canviz.analysis.faithfulness import HIDDEN_SHARES, ORDERS, Faithfulness
from canviz.analysis.padding import PaddingStudy
from canviz.arrays import Array, ratio
from canviz.charts import attention as charts
from canviz.progress import Progress
from canviz.report import verdicts
from canviz.report.panel import Panel, Writer
from canviz.report.result import Result
from canviz.report.wording import count, fixed, listed, model_label, with_interval
from canviz.views.common import write_cases
from canviz.workspace import Workspace

_POSITIONS = [
    "newest" if not a else f"{a + 1}" if b == a + 1 else f"{a + 1}\u2013{b}"
    for a, b in pairwise(POSITION_EDGES.tolist())
] + [f"over {POSITION_EDGES[-1]}"]


_CHECKS = {
    "top_agrees": ("The most attended behaviour has the largest effect", 0, "%"),
    "top_agrees_by_chance": ("The same, were attention even", 0, "%"),
    "correlation_with_effect": (
        "Rank correlation of attention with the size of the effect",
        2,
        "f",
    ),
    "correlation_with_shuffled_model": (
        "Rank correlation of effects with those of shuffled weights (near 0 is good)",
        2,
        "f",
    ),
}


@dataclass(frozen=True, repr=False)
class Attention(Result):
    """Where attention goes, in the behaviour type `unit` or in all, and whether to trust it."""

    _space: Workspace
    _progress: Progress
    _asked: list[str]
    unit: str | None = None

    @property
    def models(self) -> list[str]:
        """Those of the models asked for that have attention."""
        return self._space.having(self._asked, "attention") or self._asked

    @property
    def studies(self) -> dict[str, AttentionStudy]:
        """By model, sums of attention by relation and recency."""
        return {
            m: self._space.summary(AttentionStudy, m, None, self._progress) for m in self.models
        }

    @property
    def faithfulness(self) -> dict[str, Faithfulness]:
        """By model, how far attention agrees with measured effects. Recordings are left out."""
        models = self._live or self.models
        return {m: self._space.summary(Faithfulness, m, None, self._progress) for m in models}

    @property
    def _sequences(self) -> list[int]:
        wanted = self.unit and self._space.unit(self.unit)
        return [n for n, name in enumerate(self._space.units) if wanted in (None, name)]

    def verdict(self) -> str:
        """Return what each model's attention favours, after saying if the first has none."""
        found = verdicts.attention(self.studies, self._space.data.schema, self._sequences)
        absence = self._space.lacks(self._asked[0], "attention")
        return f"{absence} {found}" if absence else found

    @property
    def judged(self) -> bool:
        """Whether enough sequences are long enough for attention to be judged."""
        return all(
            s.sequences[self._sequences].sum() >= MIN_SEQUENCES for s in self.studies.values()
        )

    def table(self) -> pd.DataFrame:
        """Return how concentrated attention is, by model and behaviour type."""
        return pd.concat(
            pd.DataFrame(
                {
                    "model": model,
                    "unit": self._space.units,
                    "mean_length": ratio(study.length_sum, study.sequences),
                    "top_share": ratio(study.top_share_sum, study.sequences),
                    "effective_behaviours": ratio(study.effective_sum, study.sequences),
                }
            )
            for model, study in self.studies.items()
        ).reset_index(drop=True)

    def checks(self) -> pd.DataFrame:
        """Return, by model, whether attention and the explanations deserve trust."""
        rows = {}
        for model, study in self.faithfulness.items():
            even = study.even_attention.auc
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
        """Return attention as a multiple of an even share, `by` "relation" or "recency"."""
        groups, title = relation_classes(self._space.data.schema), "Relation to the candidate"
        sums = {m: (s.relation_got, s.relation_due) for m, s in self.studies.items()}
        if by == "recency":
            groups, title = _POSITIONS, "Moments back (one basket is one moment)"
            sums = {m: (s.position_got, s.position_due) for m, s in self.studies.items()}
        totals = {m: [part[self._sequences].sum(0) for part in both] for m, both in sums.items()}
        seen: Array = totals[self.models[0]][1] > 0
        lifts = {model_label(m): ratio(got, due)[seen] for m, (got, due) in totals.items()}
        shown = np.array(groups)[seen].tolist()
        return charts.lift_bars(lifts, shown, self._space.label_colours, title)

    @property
    def relations(self) -> list[str]:
        """The ways in which a behaviour can relate to the candidate."""
        return relation_classes(self._space.data.schema)

    def headline(self, trust: bool = False) -> Panel:
        """Return the verdict, or with `trust` only whether attention deserves it, and any
        warning of attention on padding."""
        sentences = [] if trust and self._live else [self.verdict()]
        # The test is over all behaviour types together, so it says nothing of one.
        if self._live and (trust or (self.judged and not self.unit)):
            sentences.append(verdicts.faithfulness(self.faithfulness))
        out = Writer().answer(*sentences)
        for model in self.models:
            if self._space.lacks(model, "layers"):
                study = self._space.summary(PaddingStudy, model, None, self._progress)
                for finding in padding_findings(study, self._space.capabilities(model)):
                    out.notice(f"{model_label(model)}: {finding.message}")
        return out.panel

    def panel(self) -> Panel:
        """Return where attention goes, and how concentrated it is."""
        space, studies, out = self._space, self.studies, Writer()
        for column, by in zip(out.columns(2), ("relation", "recency"), strict=True):
            column.chart(self.figure(by), by)
        out.caption(
            f"Sequences of {MIN_LENGTH} or more behaviours, in "
            f"{count(int(studies[self.models[0]].cases), 'case')}. A behaviour counts under the "
            "first relation that holds. Each behaviour type has its own attention."
        )
        left, right = out.section("How concentrated is it?").columns(2)
        counts = {
            model_label(model): study.top_share_counts[self._sequences].sum(0)
            for model, study in studies.items()
        }
        left.chart(charts.concentration(counts, space.label_colours), "concentration")
        table = self.table()
        rows = [
            [model_label(model), unit, fixed(length, 0), fixed(top, 0, "%"), fixed(effective, 1)]
            for model, unit, length, top, effective in table.itertuples(index=False)
        ]
        header = ["Model", "Behaviour type", "Mean length", "On the top one", "Effective number"]
        right.table(header, rows, colours=[space.colours[m] for m in table["model"]], left=2)
        return out.panel

    def cases_panel(self, relation: int | None = None) -> Panel:
        """Return the cases in which the first model attends most to a `relation`, by its place in
        `relations`, or by default those in which its attention is most concentrated."""
        study, out = self.studies[self.models[0]], Writer()
        examples = study.focused_cases if relation is None else study.relation_cases[..., relation]
        numbers = list(dict.fromkeys(examples[self._sequences].T.ravel()))[:6]
        write_cases(out, self._space, numbers, "attention cases")
        return out.panel

    def trust_panel(self) -> Panel:
        """Return the deletion curves, the `checks()`, and the cases that agree least."""
        space, first, out = self._space, (self._live or self.models)[0], Writer()
        if not out.unless(space.lacks(first, "rescoring")):
            return out.panel
        studies, checks = self.faithfulness, self.checks()
        top = max(study.deletion.max() for study in studies.values())
        for column, (model, study) in zip(out.columns(len(studies)), studies.items(), strict=True):
            curves = dict(zip(ORDERS, study.deletion, strict=True))
            figure = charts.deletion_curves(
                HIDDEN_SHARES, curves, model_label(model), space.colours[model], top
            )
            column.chart(figure, f"deletion in {model}")
        out.caption(
            f"Over {count(len(studies[first].randomised), 'case')}. Behaviours are hidden in four "
            "orders. Attention points at what matters as far as its curve rises above the random "
            "one."
        )
        rows = [
            [words, *(fixed(value, digits, style) for value in checks[key])]
            for key, (words, digits, style) in _CHECKS.items()
        ]
        even = (study.even_attention.auc for study in studies.values())
        rows.append(["Change in AUC with attention made even", *map(with_interval, even)])
        out.table(["Check", *map(model_label, studies)], rows)
        title = f"Cases where {model_label(first)}'s attention and effects agree least"
        write_cases(out, space, studies[first].least_faithful[:6], "unfaithful cases", title)
        return out.panel

    def notes_panel(self, trust: bool = False) -> Panel:
        """Return how to read each model's attention, or why it is left out of the `panel()` or,
        with `trust`, of the `trust_panel()`."""
        out = Writer()
        for model in self._asked:
            capabilities, label = self._space.capabilities(model), model_label(model)
            reason = self._space.lacks(model, "attention")
            if trust and self._live:
                reason = reason or self._space.lacks(model, "rescoring")
            if reason:
                out.caption(reason)
            elif not capabilities.normalised:
                out.caption(
                    f"{label} has no softmax: its shares are of the weights' absolute sizes."
                )
            if maps := list(capabilities.attention_maps):
                out.caption(f"This page shows the mean of {label}'s attentions: {listed(maps)}.")
        return out.panel

    @property
    def _live(self) -> list[str]:
        return self._space.having(self.models, "rescoring")
