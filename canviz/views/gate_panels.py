"""The parts of the Gates page."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from canviz.analysis.bootstrap import Difference
from canviz.analysis.gate_ablation import FREEZES
from canviz.analysis.gate_health import STUCK, GateHealth
from canviz.arrays import Array, ratio
from canviz.capabilities import UNLABELLED, GateSite
from canviz.charts import gates as charts
from canviz.report import verdicts
from canviz.report.html import part
from canviz.report.panel import Panel, Writer, address
from canviz.report.result import one_of
from canviz.report.wording import count, fixed, listed, quoted, shortened, with_interval
from canviz.views import checkup
from canviz.views.common import write_cases
from canviz.views.gates import Gates
from canviz.views.routers import Routers
from canviz.views.targets import Targets

_FREEZING = (
    "Freezing shows what this trained model relies on. Nothing is retrained, so it does not show "
    "what saturation cost in training."
)
_LOGIT_SCALE = (
    "The scale is even near zero and logarithmic far from it. Each mean is over the same cases as "
    "its shading."
)
_WORKED_BACK = (
    "For a recording these are worked back from the gate's values, which stop telling logits "
    "apart below about \u221269 and above about 17, so a stuck gate may lie further out."
)
_TRIAL = (
    "Soften or shift every gate of the trained model, for this view only. The tower was trained on "
    "the gates as they are, so this shows sensitivity, not what retraining would give."
)


@dataclass(frozen=True, repr=False)
class GatePanels:
    """Each part of the Gates page, for these `gates` and one `unit` of them."""

    gates: Gates
    unit: str | None = None

    @property
    def tabs(self) -> dict[str, str]:
        """The sections that apply, by their key in the address."""
        tabs = {"experts": "Experts"} if self._site.experts else {}
        tabs["values"] = "Values"
        if self._site.bounded and not self._site.experts:
            tabs |= {"logits": "Before the sigmoid", "gradients": "Saturation and gradient"}
        tabs |= {"cost": "Cost", "trial": "Try a change"}
        if not self.gates._capabilities.lacks("second target"):
            tabs["targets"] = "Both targets"
        return tabs

    @property
    def unit_noun(self) -> str:
        """What the gates are on."""
        return self.gates._space.gate_noun(self.gates.model).capitalize()

    @property
    def is_idle(self) -> bool:
        """Whether no behaviour of these cases reaches the unit's gates."""
        return bool(self._table["mean"].isna().all())

    @property
    def can_try(self) -> bool:
        """Whether `trial()` applies."""
        return self.gates._capabilities.rescores and not self.is_idle

    def headline(self) -> Panel:
        """Return the verdict, and how much the model relies on its gates."""
        gates, sentences = self.gates, [self.gates.verdict()]
        if gates._capabilities.rescores and gates.health.judged.any():
            cost = gates.freeze()[FREEZES[0]]
            sentences.append(verdicts.reliance("Freezing every gate at its mean", cost))
        return Writer().answer(*sentences).panel

    def section(self, tab: str = "values") -> Panel:
        """Return the section for one `tab` of `tabs`."""
        one_of(tab, self.tabs, "tab")
        gates, out = self.gates, Writer()
        if self.is_idle:
            unit = quoted(self._table["unit"].iloc[0])
            out.text(f"These cases have no {unit} behaviours, so its gates have nothing to show.")
        elif tab == "experts":
            routers = Routers(gates._space, gates._progress, gates.model, gates.where)
            return replace(routers, thresholds=gates.thresholds).panel(self._site.scope)
        elif tab in ("values", "logits"):
            self._write_distributions(out, tab)
        elif tab == "gradients":
            self._write_gradients(out)
        elif tab == "targets":
            targets = Targets(gates._space, gates._progress, gates.model)
            if gates.where:
                out.caption("This section is over all cases, not the slice.")
            out.text(targets.verdict()).chart(targets.figure(self.unit), "targets")
        elif reason := gates._space.lacks(gates.model, "rescoring"):
            out.text(reason)
        elif tab == "cost":
            self._write_costs(out)
        else:
            out.caption(_TRIAL)
        return out.panel

    def trial(self, temperature: float, bias_shift: float) -> Panel:
        """Return what `Gates.trial` finds for this `temperature` and `bias_shift`."""
        result, rows = self.gates.trial(temperature, bias_shift), []
        for name, health in (("As trained", result.before), ("Changed", result.after)):
            states = health.states(self.gates.thresholds)[health.judged]
            stuck = f"{np.isin(states, STUCK).sum()} of {states.size}"
            ends = [fixed(_overall(health, share), 0, "%") for share in (health.shut, health.open)]
            mean = fixed(_overall(health, health.mean), 2)
            rows.append([name, stuck if states.size else "not judged", *ends, mean])
        basis = f"On {count(int(result.after.cases), 'case')}"
        out = Writer().text(verdicts.reliance("This change", result.change))
        return out.table([basis, "Stuck gates", "Shut", "Open", "Mean gate"], rows).panel

    def one_gate(self, dimension: int) -> Panel:
        """Return the items and cases that move the gate at this `dimension`."""
        gates, space, out = self.gates, self.gates._space, Writer()
        number, profile = gates.gate_number(dimension, self.unit), gates.profile
        gate, on_behaviours = self._table.loc[number], self._site.sequence is not None
        low, high = self._site.limits
        state = gate["state"].replace("_", " ") if isinstance(gate["state"], str) else "not judged"
        out.section(f"Gate {dimension}: {state}", _gate_summary(gate, on_behaviours))
        for end, (column, verb) in enumerate(zip(out.columns(2), ("open", "close"), strict=True)):
            items, means = profile.top_items[number, end], profile.top_item_values[number, end]
            means = low + (high - low) * means
            rows = [
                [shortened(space.item_names[item], 48), f"{mean:.2f}"]
                for item, mean in zip(items, means, strict=True)
                if item >= 0
            ]
            title = f"{'Past items' if on_behaviours else 'Candidates'} that {verb} it most"
            column.table(
                [title, "Mean gate"], rows[:5] or [["No item is common enough to tell", ""]]
            )
            cases, title = profile.top_cases[number, end, :5], f"Cases that {verb} it most"
            values = "Mean gate", low + (high - low) * profile.top_case_values[number, end]
            write_cases(column, space, cases, f"{verb} cases", title, values)
        return out.panel

    def gate_cost(self, dimension: int) -> Panel:
        """Return what freezing the gate at this `dimension` costs. It is empty for a recording."""
        gates, out = self.gates, Writer()
        if gates._capabilities.rescores:
            _write_freezes(out, gates.freeze(dimension, self.unit), f"Gate {dimension}", "its")
            out.caption(f"On {count(int(gates.prices.cases), 'case')}. {_FREEZING}")
        return out.panel

    def findings(self) -> Panel:
        """Return what `canviz check` finds in the model, and what it could not judge."""
        gates, space = self.gates, self.gates._space
        found = checkup.findings(space, gates.model, gates.thresholds, gates._progress)
        scope = checkup.scope(space, gates.model, gates._progress)
        out = Writer().section(
            "Findings", "Over all cases. A fault makes canviz check fail; a note does not."
        )
        if found:
            out.html(part("findings", [(finding.fault, finding.advice, None) for finding in found]))
            if lines := checkup.remedy_lines(gates.model, found):
                out.caption("The first of these, to paste into your recipe:").recipe(lines)
        elif scope.sought:
            out.text(f"Nothing was found. canviz looked for {listed(scope.sought)}.")
        for gap in scope.gaps:
            out.text(gap)
        return out.panel

    @property
    def _site(self) -> GateSite:
        return self.gates.site(self.unit)

    @cached_property
    def _table(self) -> pd.DataFrame:
        return self.gates.table(self.gates._space.gate_unit(self.gates.model, self.unit))

    def _write_distributions(self, out: Writer, tab: str) -> None:
        gates, site, ends = self.gates, self._site, ("zero", "never fully open")
        if site.bounded:
            shut, opened = np.interp(gates.thresholds.ends(site), (0, 1), site.limits)
            ends = f"below {shut:.3g}", f"above {opened:.3g}"
        out.chart(gates.figure(self.unit, tab == "logits"), tab, _choose_gate)
        out.chart(charts.end_shares(self._table, *ends), "ends", _choose_gate)
        shaded = gates.logits if tab == "logits" else gates.profile
        out.caption(
            "Each column is one gate: shading shows where its values fall, and the mark is their "
            f"mean. Shares are over all {count(int(gates.health.cases), 'case')}, and shading over "
            f"{int(shaded.cases):,}; padding never counts. Click a gate for its items, "
            "cases and cost."
        )
        if tab == "logits":
            out.caption(
                _LOGIT_SCALE if gates._capabilities.rescores else f"{_LOGIT_SCALE} {_WORKED_BACK}"
            )

    def _write_gradients(self, out: Writer) -> None:
        gates, table = self.gates, self._table
        left, right = out.columns(2)
        left.chart(charts.shut_against_open(table), "shut against open", _choose_gate)
        if right.unless(gates._space.lacks(gates.model, "rescoring")):
            arriving = table.assign(gradient=gates.profile.gradient[table.index])
            right.chart(charts.gradients(arriving), "gradients", _choose_gate)
        out.caption(
            "A gate on the dashed line is always shut or open, and only one in a corner is "
            "stuck. The gradient is the root mean square, over cases, of the loss's slope at "
            "the gate's bias."
        )

    def _write_costs(self, out: Writer) -> None:
        gates, table = self.gates, self._table
        _write_freezes(out, gates.freeze(), "All gates", "their")
        out.section("Each gate alone, frozen at its mean", "Click a bar for its interval.")
        alone = gates.single_prices
        out.chart(charts.prices(table, alone.log_loss[table.index]), "prices", _choose_gate)
        out.caption(
            f"All gates on {count(int(gates.prices.cases), 'case')}, and each alone on "
            f"{int(alone.cases):,}. {_FREEZING}"
        )


def _choose_gate(dimension: int) -> str:
    return address(gate=dimension)


def _write_freezes(out: Writer, costs: dict[str, Difference], subject: str, pronoun: str) -> None:
    rows = [
        [f"Frozen {how.replace('its', pronoun)}", *map(with_interval, (cost.auc, cost.log_loss))]
        for how, cost in costs.items()
    ]
    out.table([subject, "Change in AUC", "Change in log loss"], rows)


def _gate_summary(gate: pd.Series, on_behaviours: bool) -> str:
    mean, shut, opened = f"Mean {gate['mean']:.2f}.", f"{gate['shut']:.1%}", f"{gate['open']:.1%}"
    if not on_behaviours:
        if gate["field"] not in (UNLABELLED, gate["unit"]):
            mean = f"On {quoted(str(gate['field']))}. {mean}"
        return f"{mean} Shut in {shut} of cases, and open in {opened}."
    place = f"Head {gate['head']}"
    if gate["field"] != UNLABELLED:
        place += f", on the field {quoted(str(gate['field']))}"
    if np.isnan(gate["shut_attention"]):
        return f"{place}. {mean} Shut on {shut} of behaviours, and open on {opened}."
    return (
        f"{place}. {mean} Shut on {shut} of behaviours, which get {gate['shut_attention']:.1%} of "
        f"the attention; open on {opened}, which get {gate['open_attention']:.1%}."
    )


def _overall(health: GateHealth, values: Array) -> float:
    """The mean of values [gates] over all behaviours, so that a rare unit counts little."""
    return float(ratio(np.nansum(values * health.behaviours), health.behaviours.sum()))
