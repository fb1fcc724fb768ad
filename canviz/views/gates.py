"""One model's gates, over many cases."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from canviz.analysis.bootstrap import Difference, paired_difference
from canviz.analysis.gate_ablation import FREEZES, Freezer, GateAblation, SingleGateAblation
from canviz.analysis.gate_health import GateHealth
from canviz.analysis.gate_logits import REACH, GateLogits
from canviz.analysis.gate_profile import GateProfile
from canviz.analysis.summary import at_most
from canviz.analysis.thresholds import DEFAULT_THRESHOLDS, OPEN, SHUT, Thresholds
from canviz.arrays import logit_of
from canviz.capabilities import GateSite
from canviz.charts import gates as charts
from canviz.errors import InputError
from canviz.model import UNCHANGED, Intervention, Interventions, at_each, score_cases
from canviz.report import verdicts
from canviz.tables.export import safe_csv
from canviz.views.common import ModelView

TRIAL_CASES = 3_000


@dataclass(frozen=True)
class GateTrial:
    """A temperature and bias shift, tried on the trained weights without changing them."""

    before: GateHealth
    after: GateHealth
    change: Difference


@dataclass(frozen=True, repr=False)
class Gates(ModelView):
    """A `unit` is a set of gates, named for its behaviour type, field or submodule. The default
    is the first. A `dimension` is a gate's place in its unit, from 0."""

    thresholds: Thresholds = DEFAULT_THRESHOLDS

    @property
    def units(self) -> list[str]:
        """The names of the sets of gates."""
        return self._capabilities.gate_scopes

    def site(self, unit: str | None = None) -> GateSite:
        """Return what the model says of a `unit`: its `width`, `limits`, `heads` and so on."""
        return self._capabilities.gates[self.units.index(self._space.gate_unit(self.model, unit))]

    @property
    def health(self) -> GateHealth:
        """Each gate's mean, spread and shares shut and open, as arrays."""
        space, limits = self._space, self.thresholds
        if (limits.shut, limits.open) == (SHUT, OPEN):
            return self._summary(GateHealth)
        space.require(self.model, "gates")
        return space.results.get(
            (GateHealth, self.model, self.where, limits.shut, limits.open),
            lambda: GateHealth.measure(
                space.run.model(self.model),
                space.data,
                space.rows(self.where),
                self._progress,
                limits,
            ),
        )

    @property
    def profile(self) -> GateProfile:
        """Each gate's histogram, gradient, and the items and cases that move it most."""
        return self._summary(GateProfile)

    @property
    def logits(self) -> GateLogits:
        """Each gate's mean and distribution before the sigmoid."""
        return self._summary(GateLogits)

    @property
    def prices(self) -> GateAblation:
        """What freezing all the gates, or shutting a head, costs."""
        return self._summary(GateAblation)

    @property
    def single_prices(self) -> SingleGateAblation:
        """What freezing each gate alone costs."""
        return self._summary(SingleGateAblation)

    def verdict(self) -> str:
        """Return how many gates are stuck, and which could not be judged."""
        return verdicts.gates(self.model, self.health, self.thresholds, self._capabilities)

    def table(self, unit: str | None = None) -> pd.DataFrame:
        """Return a row a gate, of one `unit` or by default of all. Heads count from 1. The mean
        and spread are in the gate's own range, from `low` to `high`."""
        health, sites = self.health, self._capabilities.gates
        table = pd.concat(map(_described, sites), ignore_index=True)
        low, high = np.array([site.limits for site in sites])[self._capabilities.gate_sites].T
        shares = ("shut", "open", "shut_attention", "open_attention", "slope")
        table.insert(4, "state", health.states(self.thresholds))
        table.insert(5, "mean", low + (high - low) * health.mean)
        table.insert(6, "spread", (high - low) * health.spread)
        for place, name in enumerate(shares, 7):
            table.insert(place, name, getattr(health, name))
        return (
            table
            if unit is None
            else table[table["unit"] == self._space.gate_unit(self.model, unit)]
        )

    def csv(self) -> bytes:
        """Return the table as a file, which also names the model, slice and thresholds."""
        limits = self.thresholds.model_dump(exclude={"fault", "collapsed", "dead"})
        basis = {"model": self.model, "slice": self.where or "All cases"}
        basis |= {f"threshold_{name}": value for name, value in limits.items()}
        return safe_csv(self.table().assign(**basis))

    def figure(self, unit: str | None = None, before_sigmoid: bool = False) -> go.Figure:
        """Return the distribution and mean of each gate of a `unit`, as values or
        `before_sigmoid`."""
        site = self.site(unit)
        gates, lines = self.table(site.scope), np.array(self.thresholds.ends(site))
        if before_sigmoid:
            gates = gates.assign(logit=self.logits.mean[gates.index])
            counts = self.logits.counts[gates.index]
            return charts.logit_distributions(gates, counts, REACH, logit_of(lines))
        counts = self.profile.value_counts[gates.index]
        return charts.value_distributions(gates, counts, lines[np.isfinite(lines)], site.limits)

    def freeze(
        self, dimension: int | None = None, unit: str | None = None
    ) -> dict[str, Difference]:
        """Return the change in the metrics with one `dimension` of a `unit`, or by default every
        gate, held at its mean, shut and open."""
        if dimension is None:
            return dict(zip(FREEZES, self.prices.all_gates, strict=True))
        space, gate = self._space, np.array([self.gate_number(dimension, unit)])

        def measure() -> dict[str, Difference]:
            space.require(self.model, "rescoring")
            rows = space.rows(self.where)
            freezer = space.large_results.get(
                (Freezer, self.model, self.where),
                lambda: Freezer.prepare(
                    space.run.model(self.model), space.data, rows, self._progress
                ),
            )
            return {freeze: freezer.change(freezer.logits(gate, freeze)) for freeze in FREEZES}

        return space.results.get(("freeze", self.model, self.where, gate[0]), measure)

    def gate_number(self, dimension: int, unit: str | None = None) -> int:
        """Return the row of `table()` for this `dimension` of a `unit`."""
        gates = self.table(self._space.gate_unit(self.model, unit))
        if not 0 <= dimension < len(gates):
            raise InputError(f"There is no gate {dimension}: they run from 0 to {len(gates) - 1}.")
        return int(gates.index[dimension])

    def trial(self, temperature: float = 1.0, bias_shift: float = 0.0) -> GateTrial:
        """Return the gates' health and the change in the metrics, with every gate's logit divided
        by `temperature` and then moved by `bias_shift`."""
        if not temperature > 0:
            raise InputError("The temperature must be above 0.")
        space, asked = self._space, Intervention(temperature, bias_shift)
        space.require(self.model, "gates", "rescoring")
        edit = at_each(self._capabilities.gates, asked)
        data, model = space.data, space.run.model(self.model)
        rows = at_most(data, space.rows(self.where), TRIAL_CASES)

        def health(edit: Interventions) -> GateHealth:
            return space.results.get(
                ("trial", self.model, self.where, self.thresholds, *edit.values()),
                lambda: GateHealth.measure(
                    model, data, rows, self._progress, self.thresholds, edit
                ),
            )

        change = space.results.get(
            ("trial change", self.model, self.where, asked),
            lambda: paired_difference(
                data.cases.label[rows],
                data.cases.user_code[rows],
                score_cases(model, data, rows, edit, self._progress),
                space.run.logits[self.model][rows],
            ),
        )
        return GateTrial(health(UNCHANGED), health(edit), change)


def _described(site: GateSite) -> pd.DataFrame:
    kind = "case" if site.sequence is None else "behaviour"
    return pd.DataFrame(
        {
            "unit": site.scope,
            "dimension": np.arange(site.width),
            "field": site.fields,
            "head": site.dimension_heads + 1,
            "kind": "router" if site.experts else kind,
            "low": float(site.limits[0]),
            "high": float(site.limits[1]) if site.bounded else np.nan,
        }
    )
