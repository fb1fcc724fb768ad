"""How a model's training went."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from canviz.analysis.thresholds import DEFAULT_THRESHOLDS
from canviz.charts.training import saturation_map
from canviz.errors import InputError
from canviz.report.wording import count, listed, model_label
from canviz.workspace import Workspace


@dataclass(frozen=True)
class TrainingHistory:
    space: Workspace
    model: str

    def __repr__(self) -> str:
        return self.verdict()

    def table(self) -> pd.DataFrame:
        """A row for each time that training took readings."""
        own = (
            self.space.run.members[self.model]
            .records()
            .dropna(axis=1, how="all")
            .reset_index(drop=True)
        )
        if "gate_shut" in own:
            own["saturated"] = [
                pd.Series(ends).mean() for ends in own["gate_shut"] + own["gate_open"]
            ]
        return own

    @property
    def follows_gates(self) -> bool:
        return self.space.anatomy(self.model).has_gates and "gate_shut" in self.table()

    def deaths(self) -> pd.Series:
        """By gate, the reading from which it stayed stuck through to the saved weights."""
        records = self._gate_records()
        ends = [np.stack(records[end].tolist()) for end in ("gate_shut", "gate_open")]
        stuck = np.array(ends) >= DEFAULT_THRESHOLDS.stuck
        readings = np.logical_and.accumulate(stuck[:, ::-1], axis=1).sum(1).max(0)
        dead = np.flatnonzero(readings)
        return pd.Series(records["step"].to_numpy()[-readings[dead]], dead, name="step")

    def verdict(self) -> str:
        entry, label, records = (
            self.space.run.members[self.model],
            model_label(self.model),
            self.table(),
        )
        if records.empty:
            how = " Call its adapter's record() in your training loop."
            return f"{label}'s training was not recorded.{how if entry.anatomy.rescores else ''}"
        steps, best = int(records["step"].max()), ""
        if entry.validation_auc is not None:
            best = f", with a validation AUC of {entry.validation_auc:.4f}"
        sentence = f"{label}'s training was recorded up to step {steps:,}."
        if entry.best_step is not None:
            sentence = f"{label} was saved at step {entry.best_step:,} of {steps:,}{best}."
        return f"{sentence} {self._stuck_by_then()}" if self.follows_gates else sentence

    def figure(self) -> go.Figure:
        best = self.space.run.members[self.model].best_step
        deaths = self.deaths()
        return saturation_map(self.table(), deaths, self.space.head_labels(self.model), best)

    def _gate_records(self) -> pd.DataFrame:
        """The readings up to the saved weights."""
        self.space.require(self.model, "gates")
        records, best = self.table(), self.space.run.members[self.model].best_step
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
