"""One model's heads of attention, over many cases."""

from itertools import pairwise

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from canviz.analysis.attention import POSITION_EDGES
from canviz.analysis.attention_heads import AttentionHeadStudy, attention_heads, key_classes, roles
from canviz.analysis.heads import MIN_CONTRAST, MIN_USERS, REGROUPINGS, REINITIALISATIONS
from canviz.charts.heads import effect_matrix, lift_matrix
from canviz.report.panel import Panel, Writer
from canviz.report.wording import count, fixed, listed, model_label, quoted, signed, with_interval
from canviz.views.common import ModelView, write_cases

_DISTANCES = [
    f"{low}" if high == low + 1 else f"{low}\u2013{high - 1}"
    for low, high in pairwise(POSITION_EDGES.tolist())
] + [f"{POSITION_EDGES[-1]} or more"]


class AttentionHeads(ModelView):
    """What each head of attention looks at, and which could go."""

    @property
    def labels(self) -> list[str]:
        """Each head's name, in the order of the `table()`."""
        return self._space.attention_head_labels(self.model)

    @property
    def judged(self) -> bool:
        """Whether any query had a choice of keys."""
        return bool(self.study.relation_due.any())

    @property
    def study(self) -> AttentionHeadStudy:
        """Where each head looks, and what shutting it costs, as arrays."""
        return self._summary(AttentionHeadStudy)

    def verdict(self) -> str:
        """Return which heads earned a name, and which one the model can least do without."""
        if not self.judged:
            label = model_label(self.model)
            return f"{label}'s heads could not be judged: no history gives them a choice."
        return f"{self._specialists()} {self._dearest()}"

    def table(self) -> pd.DataFrame:
        """Return a row a head: any name it earned, the change with it shut, and its `rank` by
        that, from 1 for the head that the AUC needs most."""
        study, names = self.study, self._names()
        table = pd.DataFrame(
            {
                "unit": head.site.scope,
                "layer": head.site.part,
                "head": head.number + 1,
                "name": names.get(number),
                "effective_keys": study.effective_keys[number],
                "auc_change": cost.auc.value,
                "auc_low": cost.auc.low,
                "auc_high": cost.auc.high,
                "log_loss_change": cost.log_loss.value,
            }
            for number, (head, cost) in enumerate(
                zip(attention_heads(self._capabilities), study.shut, strict=True)
            )
        )
        return table.assign(rank=table["auc_change"].rank(method="min").astype("Int64"))

    def figure(self) -> go.Figure:
        """Return how much more than an even share each head gives to each kind of key."""
        study, names = self.study, [role.name for role in roles(self._space.data.schema)]
        seen = np.isfinite(study.effect).any(0) | np.isnan(study.effect).all()
        effect, error = study.effect[:, seen], study.error[:, seen]
        return effect_matrix(effect, error, None, self.labels, np.array(names)[seen].tolist())

    def panel(self) -> Panel:
        """Return the figure, how a head earns a name, and what each head is worth."""
        study, names, out = self.study, self._names(), Writer()
        out.chart(self.figure(), "effects").caption(
            "The share of a query's attention that goes to keys of that kind, less the share that "
            f"an even spread would give them, with 95% intervals by {self._space.wording.user}, "
            f"over {count(int(study.cases), 'case')}. A key counts under the first relation that "
            "holds. To earn a name, a head must stand out from "
            f"the others of its layer by over {MIN_CONTRAST}, by more than in any of "
            f"{REINITIALISATIONS} re-initialised networks ({study.reinitialised_bar:.2f}), and by "
            f"more than in 95% of {REGROUPINGS} random regroupings of the heads "
            f"({study.regrouped_bar:.2f})."
        )
        out.section(
            "Which could go?",
            "The trained model with one head shut, not retrained, over "
            f"{count(int(study.ablation_cases), 'case')}. The most needed comes first.",
        )
        rows = [
            [
                self.labels[number],
                names.get(number, "none"),
                fixed(study.effective_keys[number], 1),
                with_interval(study.shut[number].auc),
            ]
            for number in self._ranked()
        ]
        header = ["Head", "Name", "Tokens that share its attention", "Change in AUC without it"]
        return out.table(header, rows, left=2).panel

    def lifts_panel(self) -> Panel:
        """Return where each head looks, by relation and by distance in time."""
        study, out = self.study, Writer()
        if not out.unless(None if self.judged else self.verdict()):
            return out.panel
        out.caption(
            f"{model_label(self.model)}'s attention as a multiple of an even share, over "
            f"{count(int(study.cases), 'case')}. A query is a token that looks, and a key is one "
            "that is looked at. A key counts under the first relation that holds. Behaviours with "
            "one timestamp make one moment."
        )
        parts = {
            "By how the key relates to the query": (
                study.relation_lift,
                key_classes(self._space.data.schema),
            ),
            "By how far apart in time they are, in moments": (study.distance_lift, _DISTANCES),
        }
        for title, (lift, groups) in parts.items():
            seen = np.isfinite(lift).any(0)
            figure = lift_matrix(lift[:, seen], self.labels, np.array(groups)[seen].tolist())
            out.section(title).chart(figure, f"{title}: {self.model}")
        return out.panel

    def cases_panel(self, head: int = 0) -> Panel:
        """Return the cases in which a `head`, a row of the `table()`, matters most."""
        study, out = self.study, Writer()
        changes = "Size of the change in logit", study.top_case_changes[:, head]
        write_cases(out, self._space, study.top_cases[:5, head], "head cases", values=changes)
        return out.panel

    def detail_panel(self, head: int = 0) -> Panel:
        """Return where a `head`, a row of the `table()`, looks."""
        lifts = zip(
            key_classes(self._space.data.schema), self.study.relation_lift[head], strict=True
        )
        rows = [[name, f"{lift:.1f}\u00d7"] for name, lift in lifts if np.isfinite(lift)]
        out = Writer().section("Where it looks")
        return out.table([self.labels[head], "Multiple of an even share"], rows).panel

    def _names(self) -> dict[int, str]:
        study, kinds = self.study, roles(self._space.data.schema)
        return {
            head: f"{kinds[role].noun} {'matcher' if study.effect[head, role] > 0 else 'damper'}"
            for head, role in study.roles_earned(self._capabilities).items()
        }

    def _ranked(self) -> list[int]:
        changes = [cost.auc.value for cost in self.study.shut]
        return [int(head) for head in np.argsort(changes, kind="stable")]

    def _specialists(self) -> str:
        study, label, names = self.study, model_label(self.model), self._names()
        if all(layer.heads == 1 for layer in self._capabilities.attention_layers):
            return f"{label} has one head to a layer, so there is nothing for it to differ from."
        if np.isnan(study.effect).all():
            return f"No head of {label} is named: no kind of key was seen for {MIN_USERS} users."
        if not names:
            strongest = study.contrasts(self._capabilities).max()
            unmet = f"; a name needs over {study.bar:.2f}"
            if strongest > study.bar:
                unmet = ", but that head's effect is within three standard errors of zero"
            return (
                f"No sign of specialisation among {label}'s {len(self.labels)} heads of attention. "
                f"The largest contrast between heads is {strongest:.2f}{unmet}."
            )
        kinds = roles(self._space.data.schema)
        found = [
            f"{self.labels[head]} is a {names[head]} ({signed(study.effect[head, role])} of its "
            f"attention for {quoted(kinds[role].name)})"
            for head, role in study.roles_earned(self._capabilities).items()
        ]
        verb = "stands" if len(found) == 1 else "stand"
        return (
            f"{len(found)} of {label}'s {len(self.labels)} heads of attention {verb} out: "
            f"{listed(found)}."
        )

    def _dearest(self) -> str:
        head = self._ranked()[0]
        cost = self.study.shut[head].auc
        if np.isnan(cost.value):
            return "These cases have one outcome, so what a head is worth is unknown."
        if not cost.high < 0:
            return "No single head clearly costs AUC when it is shut."
        return f"Shutting {self.labels[head]} costs most: {with_interval(cost)} in AUC."
