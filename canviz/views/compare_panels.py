"""The parts of the Compare page."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from canviz.report.html import part
from canviz.report.panel import Panel, Writer, address
from canviz.report.result import one_of
from canviz.report.standing import beside_rules
from canviz.report.wording import fixed, in_order, model_label, shortened, signed, with_interval
from canviz.views import quality
from canviz.views.comparison import LATENCY_CANDIDATES, NOT_JUDGED, Comparison

MOST_SLICES = 30
_METRICS = {"auc": "AUC", "gauc": "GAUC", "log_loss": "Log loss (lower is better)"}
_COSTS = {
    "parameters": ("Parameters", 0),
    "training_seconds": ("Training, seconds", 0),
    "latency_ms": ("Latency, ms", 1),
}


@dataclass(frozen=True, repr=False)
class ComparePanels:
    """Each part of the Compare page, for one `comparison`."""

    comparison: Comparison

    @property
    def slice_groups(self) -> dict[str, str]:
        """The groups that `slices()` takes, with their titles."""
        titles = {"main": "History, popularity and behaviour type", "wins": "Where one model wins"}
        return {key: titles.get(key, key) for key, rows in self._groups.items() if len(rows)}

    def headline(self, tab: str = "overall") -> Panel:
        """Return the opening sentences of the `tab` "overall", "slices" or "worth"."""
        pair, space = self.comparison, self.comparison._space
        sentences = [pair.verdict()]
        if tab == "worth" and (pair.seeds or space.doubts):
            sentences = [pair.cost_verdict()]  # the one pair's verdict may be the opposite
        elif tab == "worth":
            sentences.append(pair.cost_verdict())
        elif tab == "slices" and not space.doubts:
            sentences.append(pair.slice_verdict())
        elif pair.seeds and not space.doubts:
            sentences.append(pair.seed_note())
        return Writer().answer(space.shortfall(pair.models), *sentences).panel

    def overall(self) -> Panel:
        """Return the metrics, the scores case by case, calibration, and every model's standing."""
        pair, space, out = self.comparison, self.comparison._space, Writer()
        table = pair.table()
        rows = [
            [
                name,
                *(fixed(table[model][key], 4) for model in pair.models),
                with_interval(getattr(pair.difference, key)),
            ]
            for key, name in _METRICS.items()
        ]
        out.table(["Metric", *self._labels, " minus ".join(self._labels)], rows)
        seeds = "" if pair.seeds and not space.doubts else pair.seed_note()
        left, right = out.caption(f"{beside_rules({}, space.rules)} {seeds}").columns(2, "medium")
        left.section(
            "Case by case", "A sample, and the largest disagreements. Click one to open it."
        )
        left.chart(pair.figure(), "scatter", lambda number: address("case", case=number))
        against = "this run's own mix of negatives"
        if (kept := space.about.source.negatives_kept) < 1:
            against = f"outcomes, corrected for keeping {kept:.0%} of negatives"
        elif space.wording.score == "probability":
            against = "real outcomes"
        right.section("Calibration", f"Against {against}. On the dashed line is best.")
        right.chart(pair.calibration_figure(), "calibration")
        return quality.write_standings(
            out.section("Every model, and the simple rules"), space
        ).panel

    def slices(self, group: str = "main") -> Panel:
        """Return the gap in AUC for each slice in one `group` of `slice_groups`."""
        pair, space, out = self.comparison, self.comparison._space, Writer()
        shown, user = self._groups[one_of(group, self._groups, "group")], space.wording.user
        if len(shown) > MOST_SLICES:
            shown = shown.loc[shown["difference"].abs().nlargest(MOST_SLICES).index]
        links = [address("cases", slice=name, list="Models disagree most") for name in shown.index]
        out.chart(pair.slice_figure(list(shown.index)), "slice gaps", links.__getitem__)
        rows = [
            [part("link", shortened(name, 56), link), f"{row['users']:,}", *self._slice_cells(row)]
            for link, (name, row) in zip(links, shown.iterrows(), strict=True)
        ]
        header = ["Slice", f"{user.capitalize()}s", *self._labels, "Difference", "Better"]
        out.table(header, rows, "slice table").caption(
            f"Intervals are by {user}, and widened so that all {pair.slices()['low'].count()} hold "
            f"together 95% of the time. A slice with under 30 {user}s, or under 10 cases of "
            "either outcome, has too few. Click a slice for its cases. "
            + beside_rules(space.aucs(pair.models), space.rules)
        )
        return out.panel

    def worth(self) -> Panel:
        """Return the advice, the gain beside the cost, and how the recipes differ."""
        pair, space, out = self.comparison, self.comparison._space, Writer()
        for line in pair.advice():
            out.text(line)
        left, right = out.columns(2, "large")
        rows = self._gain_rows()
        for key, cost in pair.costs().iterrows():
            name, digits = _COSTS[key]
            each = [fixed(cost[model], digits) for model in pair.models]
            rows.append([name, *each, fixed(cost["ratio"], 2)])
        left.section("Gain and cost").table(["", *self._labels, "Ratio"], rows).caption(
            f"Latency was measured just now, on this machine: the median for one "
            f"{space.wording.user} against {LATENCY_CANDIDATES} candidates. Training time is from "
            f"where the run was made. {beside_rules({}, space.rules)}"
        )
        right.section("How the recipes differ")
        differences = pair.recipe_differences().fillna("does not apply")
        if unknown := [model_label(m) for m in pair.models if space.lacks(m, "layers")]:
            right.text(f"canviz did not train {' or '.join(unknown)}, so it cannot tell.")
        elif differences.empty:
            right.text("They do not.")
        else:
            right.table(["Option", *self._labels], differences.reset_index().to_numpy().tolist())
        return out.panel

    @property
    def _labels(self) -> list[str]:
        return [model_label(model) for model in self.comparison.models]

    @cached_property
    def _groups(self) -> dict[str, pd.DataFrame]:
        table = self.comparison.slices()
        family = table.index.str.partition(": ").get_level_values(0)
        return {
            "main": table[~family.str.startswith("Field ")],
            "wins": table[table["better"].isin(self.comparison.models)],
            **{
                name: table.loc[in_order(table.index[family == name])]
                for name in family.unique()
                if name.startswith("Field ")
            },
        }

    def _slice_cells(self, row: pd.Series) -> list[str]:
        if row["better"] == "too few":
            return ["", "", "", "too few"]
        gap = (
            f"{signed(row['difference'], 4)} ({signed(row['low'], 4)} to {signed(row['high'], 4)})"
        )
        better = NOT_JUDGED if row["better"] == NOT_JUDGED else "neither, detectably"
        if row["better"] in self.comparison.models:
            better = model_label(row["better"])
        return [fixed(row["first"], 4), fixed(row["second"], 4), gap, better]

    def _gain_rows(self) -> list[list[str]]:
        pair, aucs = self.comparison, self.comparison._space.aucs
        areas = {"AUC": list(aucs(pair.models).values())}
        if pair.seeds:
            means = [float(np.mean(list(aucs(seeds).values()))) for seeds in pair.seeds.values()]
            areas = {f"Mean AUC {pair.seed_basis}": means, "AUC with one seed each": areas["AUC"]}
        return [[name, *(fixed(area, 4) for area in both), ""] for name, both in areas.items()]
