"""How a model's training went."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from canviz.analysis.thresholds import DEFAULT_THRESHOLDS
from canviz.charts.training import curves, saturation_map
from canviz.errors import InputError
from canviz.report.panel import Panel, Writer
from canviz.report.result import Result
from canviz.report.standing import beside_rules
from canviz.report.wording import count, listed, model_label
from canviz.workspace import Workspace

_CURVES = (  # title, each column's words, and whether the scale is logarithmic
    ("Validation AUC", {"validation_auc": ""}, False),
    ("Log loss", {"validation_loss": "validation", "loss": "training"}, False),
    ("Gradient norm", {"gradient_attention": "attention", "gradient_gates": "gates"}, True),
    ("Gradient norm", {"gradient_tower": "tower", "gradient_embeddings": "embeddings"}, True),
    ("Attention on the top behaviour", {"top_attention": ""}, False),
    ("Share of gate values near 0 or 1", {"saturated": ""}, False),
)


@dataclass(frozen=True, repr=False)
class TrainingHistory(Result):
    """The readings that were taken while one `model` trained."""

    _space: Workspace
    model: str

    def table(self) -> pd.DataFrame:
        """Return a row for each time that training took readings."""
        records = self._space.run.models[self.model].records()
        table = records.dropna(axis=1, how="all").reset_index(drop=True)
        if "gate_shut" in table:
            ends = table["gate_shut"] + table["gate_open"]
            table["saturated"] = [pd.Series(shares).mean() for shares in ends]
        return table

    @property
    def follows_gates(self) -> bool:
        """Whether the gates were recorded in training."""
        return self._space.capabilities(self.model).has_gates and "gate_shut" in self.table()

    def deaths(self) -> pd.Series:
        """Return, by gate, the step from which it stayed stuck through to the saved weights."""
        records = self._gate_records()
        ends = [np.stack(records[end].tolist()) for end in ("gate_shut", "gate_open")]
        stuck = np.array(ends) >= DEFAULT_THRESHOLDS.stuck
        readings = np.logical_and.accumulate(stuck[:, ::-1], axis=1).sum(1).max(0)
        dead = np.flatnonzero(readings)
        return pd.Series(records["step"].to_numpy()[-readings[dead]], dead, name="step")

    def verdict(self) -> str:
        """Return when the model was saved, and how many gates had stuck by then."""
        entry, label, records = (
            self._space.run.models[self.model],
            model_label(self.model),
            self.table(),
        )
        if records.empty:
            how = " Call its adapter's record() in your training loop."
            return (
                f"{label}'s training was not recorded.{how if entry.capabilities.rescores else ''}"
            )
        steps, best = int(records["step"].max()), ""
        if entry.validation_auc is not None:
            best = f", with a validation AUC of {entry.validation_auc:.4f}"
        sentence = f"{label}'s training was recorded up to step {steps:,}."
        if entry.best_step is not None:
            sentence = f"{label} was saved at step {entry.best_step:,} of {steps:,}{best}."
        return f"{sentence} {self._stuck_by_then()}" if self.follows_gates else sentence

    def figure(self) -> go.Figure:
        """Return each gate's saturation, step by step. The gates must have been recorded."""
        best = self._space.run.models[self.model].best_step
        deaths, labels = self.deaths(), self._space.head_labels(self.model)
        heads = self._space.capabilities(self.model).head_gates
        return saturation_map(self.table(), deaths, labels, heads, best)

    def panel(self, beside: str | None = None) -> Panel:
        """Return the Training page: verdict, gates and curves, with the model named `beside`."""
        space, histories = self._space, [self]
        if beside:
            histories.append(TrainingHistory(space, space.run.model_name(beside)))
        out = Writer().answer(*(history.verdict() for history in histories))
        out.caption(beside_rules(space.aucs([h.model for h in histories]), space.rules))
        columns = out.columns(2, "medium")
        gated = [history for history in histories if history.follows_gates]
        for history in gated:
            columns[0].section(
                f"{model_label(history.model)}'s gates, step by step",
                "A row is one gate, read on the same few cases, so counts can differ "
                "slightly from the Gates page.",
            ).chart(history.figure(), f"saturation of {history.model}")
        if not gated:
            columns[0].unless(space.lacks(self.model, "gates"))
        records = {model_label(history.model): history.table() for history in histories}
        heights = [2 * len(gated), 0]  # in charts: a map of gates is as tall as two
        for number, (title, measures, log) in enumerate(_CURVES):
            figure = curves(records, measures, space.label_colours, title, log)
            if figure.data:
                side = heights.index(min(heights))
                heights[side] += 1
                columns[side].chart(figure, f"curve {number}")
        return out.panel

    def _gate_records(self) -> pd.DataFrame:
        """The readings up to the saved weights."""
        self._space.require(self.model, "gates")
        records, best = self.table(), self._space.run.models[self.model].best_step
        if "gate_shut" not in records:
            raise InputError(f"{model_label(self.model)}'s gates were not recorded in training.")
        return records[records["step"] <= (np.inf if best is None else best)]

    def _stuck_by_then(self) -> str:
        deaths, unread = self.deaths(), pd.isna(self._gate_records()["gate_shut"].iloc[-1])
        if unread.all():
            return "Its gates were not judged: the cases that they were read on have no history."
        later, born = deaths[deaths > 0], int((deaths == 0).sum())
        when = [f"{born} from the very start"] if born else []
        if len(later) == 1:
            when.append(f"1 from step {int(later.iloc[0]):,}")
        elif len(later):
            middle = int(later.quantile(0.5, interpolation="higher"))
            when.append(f"half of {'the rest' if born else 'them'} by step {middle:,}")
        sentence = "No gate was stuck then."
        if when:
            sentence = f"By then {count(len(deaths), 'gate')} had stuck: {listed(when)}."
        if unread.any():
            sentence += f" {count(int(unread.sum()), 'gate')} saw no behaviour, and went unjudged."
        return sentence
