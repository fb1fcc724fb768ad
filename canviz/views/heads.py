"""One model's heads, over many cases."""

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from canviz.analysis.bootstrap import UNMEASURED, Estimate
from canviz.analysis.gate_ablation import GateAblation
from canviz.analysis.heads import MIN_CONTRAST, REGROUPINGS, REINITIALISATIONS, HeadStudy
from canviz.analysis.relations import relations
from canviz.charts.heads import effect_matrix, similarity_matrix
from canviz.report import verdicts
from canviz.report.panel import Panel, Writer
from canviz.report.wording import count, fixed, with_interval
from canviz.views.common import ModelView, write_cases


class Heads(ModelView):
    """What each head responds to, and which could go."""

    @property
    def labels(self) -> list[str]:
        """Each head's name, in the order of the `table()`."""
        return self._space.head_labels(self.model)[: self.study.mean.size]

    @property
    def judged(self) -> bool:
        """Whether any case has a history for the heads to respond to."""
        return not np.isnan(self.study.mean).all()

    @property
    def study(self) -> HeadStudy:
        """Each head's response to each relation, as arrays."""
        return self._summary(HeadStudy)

    @property
    def prices(self) -> GateAblation:
        """What shutting each head costs, as arrays."""
        return self._summary(GateAblation)

    def verdict(self) -> str:
        """Return which heads earned a name, and for what."""
        return verdicts.heads(self.model, self.study, self._space.data.schema, self._capabilities)

    def table(self) -> pd.DataFrame:
        """Return a row a head: any name it earned, its redundancy, and the change with it shut."""
        study, schema = self.study, self._space.data.schema
        names = {(earned.site, earned.head): earned.name for earned in study.names_earned(schema)}
        capabilities = self._capabilities
        costs = self.prices.heads if capabilities.rescores else [UNMEASURED] * study.mean.size
        return pd.DataFrame(
            {
                "unit": capabilities.gate_scopes[sequence],
                "head": head + 1,
                "name": names.get((sequence, head)),
                "mean_gate": np.interp(
                    study.mean[sequence, head], (0, 1), capabilities.gates[sequence].limits
                ),
                "redundancy": study.redundancy[sequence, head],
                "auc_change": cost.auc.value,
                "auc_low": cost.auc.low,
                "auc_high": cost.auc.high,
                "log_loss_change": cost.log_loss.value,
            }
            for (sequence, head), cost in zip(np.ndindex(study.mean.shape), costs, strict=False)
        )

    def figure(self) -> go.Figure:
        """Return how much wider each head opens for each relation to the candidate."""
        study, names = self.study, [r.name for r in relations(self._space.data.schema)]
        effect, error, level = (
            values.transpose(0, 2, 1).reshape(-1, len(names))
            for values in (study.effect, study.error, study.level)
        )
        return effect_matrix(effect, error, level, self.labels, names)

    def panel(self) -> Panel:
        """Return the figure, how a head earns a name, and what each head is worth."""
        study, capabilities, out = self.study, self._capabilities, Writer()
        tested = study.judged & (capabilities.gates[0].heads > 1) & capabilities.rescores
        naming = ""
        if tested.any():
            naming = (
                f"To earn a name, a head must stand out from the others by over {MIN_CONTRAST}, by "
                f"more than in any of {REINITIALISATIONS} re-initialised networks "
                f"({study.reinitialised_bar:.2f}), and by more than in 95% of {REGROUPINGS} random "
                f"regroupings of its dimensions ({study.regrouped_bar:.2f}). "
            )
        out.chart(self.figure(), "effects").caption(
            "How much wider a head's gates open when a behaviour relates to the candidate in that "
            f"way, with 95% intervals by {self._space.wording.user}, over "
            f"{count(int(study.cases), 'case')}. {naming}Heads share one attention, and each "
            "behaviour type has its own heads."
        )
        out.section(
            "Which could go?",
            "The trained model with one head shut, not retrained. Redundancy is the share of a "
            "head's variation that the other heads predict.",
        )
        rows = []
        for number, head in enumerate(self.table().itertuples()):
            name = "none" if tested[number // capabilities.gates[0].heads] else "not judged"
            if isinstance(head.name, str):
                name = head.name
            change = "unknown"
            if capabilities.rescores and not np.isnan(head.mean_gate):
                change = with_interval(Estimate(head.auc_change, head.auc_low, head.auc_high, 0))
            measures = fixed(head.mean_gate, 2), fixed(head.redundancy, 2)
            rows.append([self.labels[number], name, *measures, change])
        header = ["Head", "Name", "Mean gate", "Redundancy", "Change in AUC without it"]
        return out.table(header, rows, left=2).panel

    def cases_panel(self, head: int = 0) -> Panel:
        """Return the cases in which a `head`, a row of the `table()`, matters most."""
        out = Writer()
        if out.unless(self._space.lacks(self.model, "rescoring")):
            changes = "Change in logit", self.prices.head_case_changes[:, head]
            cases = self.prices.head_cases[:5, head]
            write_cases(out, self._space, cases, "head cases", values=changes)
        return out.panel

    def detail_panel(self, head: int = 0) -> Panel:
        """Return how alike the heads are, in the behaviour type that this `head` belongs to."""
        sequence = head // self._capabilities.gates[0].heads
        similarity = self.study.similarity[sequence]
        out = Writer().section(
            "How alike the heads are",
            f"In “{self._capabilities.gate_scopes[sequence]}”: 1 means that two heads' gates move "
            "together, 0 that they are unrelated (linear CKA).",
        )
        if np.isnan(similarity).all():
            out.text("Its gates do not vary on these cases, so there is nothing to compare.")
        else:
            out.chart(similarity_matrix(similarity), "similarity")
        return out.panel
