"""How a model's training went."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from canviz.analysis.thresholds import DEFAULT_THRESHOLDS
from canviz.api.workspace import Workspace
from canviz.charts.training import saturation_map
from canviz.errors import InputError
from canviz.report.wording import count, listed, model_label


@dataclass(frozen=True)
class TrainingHistory:
    space: Workspace
    model: str

    def __repr__(self) -> str:
        return self.verdict()

    def table(self) -> pd.DataFrame:
        """A row for each time that training took readings."""
        records = self.space.run.training
        own = records[records["model"] == self.model].drop(columns="model")
        own = own.dropna(axis=1, how="all").reset_index(drop=True)
        if "gate_shut" in own:
            own["saturated"] = [
                pd.Series(ends).mean() for ends in own["gate_shut"] + own["gate_open"]
            ]
        return own

    def deaths(self) -> pd.Series:
        """By gate, the reading from which it stayed stuck through to the saved weights."""
        if not self.space.architecture(self.model).has_gates:
            raise InputError(f"{model_label(self.model)} has no gates.")
        records = self.table()
        records = records[records["step"] <= self.space.manifest.models[self.model].best_step]
        ends = [np.stack(records[end].tolist()) for end in ("gate_shut", "gate_open")]
        stuck = np.array(ends) >= DEFAULT_THRESHOLDS.stuck
        readings = np.logical_and.accumulate(stuck[:, ::-1], axis=1).sum(1).max(0)
        dead = np.flatnonzero(readings)
        return pd.Series(records["step"].to_numpy()[-readings[dead]], dead, name="step")

    def verdict(self) -> str:
        entry, steps = self.space.manifest.models[self.model], int(self.table()["step"].max())
        best = (
            f", with a validation AUC of {entry.validation_auc:.4f}" if entry.validation_auc else ""
        )
        sentence = (
            f"{model_label(self.model)} was saved at step {entry.best_step:,} of {steps:,}{best}."
        )
        if not entry.architecture.has_gates:
            return sentence
        deaths = self.deaths()
        if deaths.empty:
            return f"{sentence} No gate had stuck by then."
        later, born = deaths[deaths > 0], int((deaths == 0).sum())
        when = [f"{born} from the very start"] if born else []
        if len(later):
            middle = int(later.quantile(0.5, interpolation="higher"))
            when.append(f"half of {'the rest' if born else 'them'} by step {middle:,}")
        return (
            f"{sentence} By then {count(len(deaths), 'gate')} had stuck for good: {listed(when)}."
        )

    def figure(self) -> go.Figure:
        best = self.space.manifest.models[self.model].best_step
        deaths = self.deaths()
        return saturation_map(self.table(), deaths, self.space.head_labels(self.model), best)
