"""A model's two targets, side by side."""

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from canviz.analysis.gate_health import STUCK, GateHealth
from canviz.analysis.summary import at_most
from canviz.charts.gates import both_targets
from canviz.data.cases import SECOND_LABEL
from canviz.data.schema import Target
from canviz.data.vocabulary import encode_target
from canviz.metrics import auc
from canviz.model import score_cases, second_target
from canviz.report.wording import count, fixed, quoted
from canviz.views.common import ModelView
from canviz.views.gates import Gates

CASES = 10_000


class Targets(ModelView):
    """How well the second target is predicted, and how its gates differ from the first's."""

    @property
    def target(self) -> Target:
        """The second target's `name`, and whether it is `binary`."""
        self._space.require(self.model, "second target")
        assert self._space.data.schema.second_target
        return self._space.data.schema.second_target

    def quality(self) -> dict[str, float]:
        """Return the second target's AUC or, for a number, its correlation, where it is known."""
        space, target = self._space, self.target

        def measure() -> dict[str, float]:
            wanted = encode_target(target, space.data.cases.table[SECOND_LABEL])
            rows = space.data.cases.measured
            rows = at_most(space.data, rows[~np.isnan(wanted[rows])], CASES)
            name, value = "auc" if target.binary else "correlation", np.nan
            if len(np.unique(wanted[rows])) > 1:
                found = score_cases(second_target(space.run.model(self.model)), space.data, rows)
                value = (
                    auc(wanted[rows], found)
                    if target.binary
                    else np.corrcoef(wanted[rows], found)[0, 1]
                )
            return {"cases": len(rows), name: float(value)}

        return space.results.get(("second quality", self.model), measure)

    def table(self, unit: str | None = None) -> pd.DataFrame:
        """Return the gates of one `unit`, or of all, with each one's mean and state for both
        targets."""
        space, gates = self._space, Gates(self._space, self._progress, self.model).table(unit)
        rows = at_most(space.data, space.rows(None), CASES)
        health = space.results.get(
            ("second gates", self.model, self.target.name),
            lambda: GateHealth.measure(
                second_target(space.run.model(self.model)), space.data, rows, self._progress
            ),
        )
        second = {"second_mean": health.mean, "second_state": health.states()}
        return gates.assign(**{name: values[gates.index] for name, values in second.items()})

    def verdict(self) -> str:
        """Return how good the second target is, and how far its gates differ."""
        table, (cases, (metric, value)) = self.table(), self.quality().items()
        measure = "an AUC" if metric == "auc" else "a correlation"
        quality = f"has {measure} of {fixed(value, 3)}"
        if np.isnan(value):
            quality = "could not be measured, as it does not vary"
        opening = (
            f"The second target, {quoted(self.target.name)}, {quality} on "
            f"{count(int(cases[1]), 'case')}."
        )
        judged = table.dropna(subset=["state", "second_state"])
        if judged.empty:
            return f"{opening} Too few behaviours reach its gates to judge them."
        stuck = [int(judged[column].isin(STUCK).sum()) for column in ("state", "second_state")]
        which = "them" if len(judged) == len(table) else f"the {len(judged)} that could be judged"
        return (
            f"{opening} Its gates' means differ from the first target's by "
            f"{(judged['mean'] - judged['second_mean']).abs().mean():.2f} on average; {stuck[1]} "
            f"of {which} are stuck, against {stuck[0]}."
        )

    def figure(self, unit: str | None = None) -> go.Figure:
        """Return the mean of each gate of a `unit`, for one target against the other."""
        table = self.table(self._space.gate_unit(self.model, unit))
        names = self._space.wording.action, self.target.name
        return both_targets(table, table["second_mean"].to_numpy(), names)
