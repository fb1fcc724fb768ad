"""One model's routers and experts, over many cases."""

from dataclasses import asdict, dataclass

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from canviz.analysis.bootstrap import Difference
from canviz.analysis.gate_ablation import GateAblation
from canviz.analysis.routing import RouterStudy, affinities
from canviz.analysis.thresholds import DEFAULT_THRESHOLDS, Thresholds
from canviz.capabilities import GateSite
from canviz.charts.gates import loads
from canviz.report.panel import Panel, Writer, link
from canviz.report.result import one_of
from canviz.report.wording import count, fixed, listed, model_label, quoted, with_interval
from canviz.views.common import ModelView
from canviz.views.gates import Gates

DOMINANT = 0.8  # of the load
_STATES = {"stuck_shut": "dead", "stuck_open": "dominant"}


@dataclass(frozen=True, repr=False)
class Routers(ModelView):
    """A router weighs a model's experts for each case. An expert's load is its mean weight."""

    thresholds: Thresholds = DEFAULT_THRESHOLDS

    @property
    def study(self) -> RouterStudy:
        """Each case's weights, and each router's entropy, as arrays."""
        return self._summary(RouterStudy)

    def verdict(self) -> str:
        """Return which experts are dead or dominant, router by router."""
        loads, sentences = self._loads(), []
        for router, experts in loads.groupby("router", sort=False):
            dead, dominant = (experts[experts["state"] == s] for s in ("dead", "dominant"))
            said = [
                f"gives expert {row.expert} {row.load:.0%} of the load"
                for row in dominant.itertuples()
            ]
            if len(dead):
                noun = "experts" if len(dead) > 1 else "expert"
                said.append(f"almost never uses {noun} {listed(list(map(str, dead['expert'])))}")
            if said:
                sentences.append(f"The router {quoted(str(router))} {listed(said)}.")
        label = model_label(self.model)
        if loads["state"].isna().all():
            return f"Too few cases reach {label}'s routers to judge them."
        low, high = loads["load"].min(), loads["load"].max()
        even = f"No expert of {label} is dead or dominant: loads run from {low:.0%} to {high:.0%}."
        return " ".join(sentences) or even

    def table(self) -> pd.DataFrame:
        """Return a row for each expert of each router: its load, state and worth. The worth is the
        change in the metrics of the router's task, with that expert's weight given to the rest."""
        costs = [cost for site in self._capabilities.routers for cost in self._worth(site)]
        return self._loads().assign(
            auc_change=[cost.auc.value for cost in costs],
            auc_low=[cost.auc.low for cost in costs],
            auc_high=[cost.auc.high for cost in costs],
            log_loss_change=[cost.log_loss.value for cost in costs],
        )

    def figure(self) -> go.Figure:
        """Return the load on each expert, by router and task."""
        table = self._loads()
        names = table["router"] + np.where(table["task"].notna(), " (" + table["task"] + ")", "")
        grid = table.assign(name=names).pivot(index="name", columns="expert", values="load")
        grid = grid.loc[names.unique()]
        return loads(grid.to_numpy(), list(grid.index))

    def routed(self, router: str | None = None) -> pd.DataFrame:
        """Return the slices that lean to each expert of a `router`, by default the first, with the
        expert's mean weight `inside` and `outside` the slice."""
        space, study, site = self._space, self.study, self._site(router)
        columns = np.flatnonzero(self._loads()["router"] == site.scope)
        found = space.results.get(
            ("routed", self.model, self.where, site.scope),
            lambda: affinities(
                study.weight[:, columns],
                space.data.cases.user_code[study.rows],
                {name: np.isin(study.rows, rows) for name, rows in space.slices.items()},
            ),
        )
        return pd.DataFrame(map(asdict, found), columns=["expert", "slice", "inside", "outside"])

    def panel(self, router: str | None = None) -> Panel:
        """Return every router's loads, and the experts of one `router`, by default the first."""
        site, table, out = self._site(router), self._loads(), Writer()
        experts, routed = table[table["router"] == site.scope], self.routed(site.scope)
        out.text(self.verdict()).chart(self.figure(), "loads")
        out.section(
            f"The experts of {quoted(site.scope)}",
            f"Its entropy is {fixed(experts['entropy'].iloc[0], 2)}, where 0 means one expert for "
            "each case and 1 means all experts equally.",
        )
        rows = [
            [
                link(f"Expert {row.expert}", gate=int(row.expert)),
                row.state if isinstance(row.state, str) else "not judged",
                fixed(row.load, 1, "%"),
                fixed(row.first_choice, 0, "%"),
                with_interval(cost.auc),
            ]
            for row, cost in zip(experts.itertuples(), self._worth(site), strict=True)
        ]
        task = f" of {quoted(self._task(site))}" if site.tasks else ""
        header = ["Expert", "State", "Load", "First choice", f"Change in AUC{task} without it"]
        out.table(header, rows, "experts", left=2).caption(
            "An expert is taken out of this router alone, and its weight is shared among the "
            "others that the router chose. Nothing is retrained."
        )
        out.section("Who is routed where")
        if routed.empty:
            return out.text("No slice of the cases leans clearly to any one expert.").panel
        rows = [
            [f"Expert {expert}", link(name, "cases", slice=name), f"{inside:.0%}", f"{outside:.0%}"]
            for expert, name, inside, outside in routed.itertuples(index=False)
        ]
        out.table(["Expert", "Slice", "Its weight there", "Elsewhere"], rows, "routed", left=2)
        return out.caption(
            f"From {count(len(self.study.rows), 'case')}. Slices were chosen on half of the "
            f"{self._space.wording.user}s, and these figures are the other half's."
        ).panel

    def _site(self, router: str | None) -> GateSite:
        self._space.require(self.model, "experts")
        sites = {site.scope: site for site in self._capabilities.routers}
        return sites[one_of(router or next(iter(sites)), sites, "router")]

    def _task(self, site: GateSite) -> str:
        """The chosen output if the router reaches it, or else the first that it does reach."""
        chosen = self._space.run.output
        return chosen if chosen in site.tasks or not site.tasks else site.tasks[0]

    def _worth(self, site: GateSite) -> list[Difference]:
        space, gates = self._space.at_output(self._task(site)), self._capabilities.gates
        first = sum(other.heads for other in gates[: gates.index(site)])
        shut = space.summary(GateAblation, self.model, self.where, self._progress).heads
        return shut[first : first + site.width]

    def _loads(self) -> pd.DataFrame:
        study, routers = self.study, self._capabilities.routers
        gates = Gates(self._space, self._progress, self.model, self.where, self.thresholds).table()
        gates = gates[gates["kind"] == "router"].reset_index(drop=True)
        widths = [site.width for site in routers]
        state = gates["state"].map(lambda state: _STATES.get(state, "in use"), na_action="ignore")
        tasks = pd.Series([", ".join(site.tasks) or None for site in routers], dtype="str")
        return pd.DataFrame(
            {
                "router": gates["unit"],
                "task": tasks.repeat(widths).array,
                "expert": gates["dimension"],
                "state": state.mask(state.notna() & (gates["mean"] >= DOMINANT), "dominant"),
                "load": gates["mean"],
                "first_choice": study.first_choice,
                "entropy": study.entropy.repeat(widths),
            }
        )
