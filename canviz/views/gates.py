"""One model's gates and heads, over many cases."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from canviz.analysis.bootstrap import Difference, paired_difference
from canviz.analysis.gate_health import GateHealth
from canviz.analysis.gate_logits import REACH, GateLogits
from canviz.analysis.gate_prices import FREEZES, Freezer, GatePrices, SingleGatePrices
from canviz.analysis.gate_profile import GateProfile
from canviz.analysis.summary import at_most
from canviz.analysis.thresholds import DEFAULT_THRESHOLDS, OPEN, SHUT, Thresholds
from canviz.charts import gates as charts
from canviz.errors import InputError
from canviz.model import UNCHANGED, Intervention, score_cases
from canviz.progress import Progress, silent
from canviz.report import verdicts
from canviz.tables.export import safe_csv
from canviz.workspace import Workspace

TRIAL_CASES = 3_000


@dataclass(frozen=True)
class Trial:
    """A temperature and bias shift, tried on the trained weights without changing them."""

    before: GateHealth
    after: GateHealth
    change: Difference


@dataclass(frozen=True)
class Gates:
    """`unit` is a behaviour type or, where the gates are on fields, a field; left out, it is the
    first.
    """

    space: Workspace
    model: str
    where: str | None = None
    thresholds: Thresholds = DEFAULT_THRESHOLDS
    progress: Progress = silent

    def __repr__(self) -> str:
        return self.verdict()

    @property
    def health(self) -> GateHealth:
        space, limits = self.space, self.thresholds
        if (limits.shut, limits.open) == (SHUT, OPEN):
            return space.summary(GateHealth, self.model, self.where, self.progress)
        space.require(self.model, "gates")
        return space.results.get(
            (GateHealth, self.model, self.where, limits.shut, limits.open),
            lambda: GateHealth.measure(
                space.run.model(self.model),
                space.data,
                space.rows(self.where),
                self.progress,
                limits,
            ),
        )

    @property
    def profile(self) -> GateProfile:
        return self.space.summary(GateProfile, self.model, self.where, self.progress)

    @property
    def logits(self) -> GateLogits:
        """Each gate's mean and distribution before the sigmoid."""
        return self.space.summary(GateLogits, self.model, self.where, self.progress)

    @property
    def prices(self) -> GatePrices:
        return self.space.summary(GatePrices, self.model, self.where, self.progress)

    @property
    def single_prices(self) -> SingleGatePrices:
        return self.space.summary(SingleGatePrices, self.model, self.where, self.progress)

    def verdict(self) -> str:
        """How many gates are stuck, and which could not be judged."""
        anatomy = self.space.anatomy(self.model)
        return verdicts.gates(self.model, self.health, self.thresholds, anatomy)

    def table(self, unit: str | None = None) -> pd.DataFrame:
        """A row a gate, of every unit unless one is named. Heads count from 1."""
        health, anatomy = self.health, self.space.anatomy(self.model)
        units = len(anatomy.gate_units)
        measures = ("mean", "spread", "shut", "open", "shut_attention", "open_attention", "slope")
        table = pd.DataFrame(
            {
                "unit": np.repeat(anatomy.unit_names, anatomy.width),
                "dimension": np.tile(np.arange(anatomy.width), units),
                "field": [field for own in anatomy.gate_units for field in own.fields],
                "head": np.tile(anatomy.dimension_heads + 1, units),
                "state": health.states(self.thresholds).ravel(),
            }
            | {name: getattr(health, name).ravel() for name in measures}
        )
        return (
            table
            if unit is None
            else table[table["unit"] == self.space.gate_unit(self.model, unit)]
        )

    def csv(self) -> bytes:
        """The table as a file, which also says which model, slice and thresholds it is of."""
        limits = self.thresholds.model_dump(exclude={"fault", "collapsed", "dead"})
        basis = {"model": self.model, "slice": self.where or "All cases"}
        basis |= {f"threshold_{name}": value for name, value in limits.items()}
        return safe_csv(self.table().assign(**basis))

    def figure(self, unit: str | None = None, before_sigmoid: bool = False) -> go.Figure:
        """Each gate's distribution and mean, as values or `before_sigmoid`."""
        gates, limits = self.table(self.space.gate_unit(self.model, unit)), self.thresholds
        lines = np.array([limits.shut, limits.open])
        if before_sigmoid:
            gates = gates.assign(logit=self.logits.mean[gates.index])
            counts = self.logits.counts[gates.index]
            return charts.logit_distributions(gates, counts, REACH, np.log(lines / (1 - lines)))
        return charts.value_distributions(gates, self.profile.value_counts[gates.index], lines)

    def freeze(
        self, dimension: int | None = None, unit: str | None = None
    ) -> dict[str, Difference]:
        """The change in the metrics with one gate, or all, held at its mean, shut and open."""
        if dimension is None:
            return dict(
                zip(FREEZES, map(Difference.from_array, self.prices.all_gates), strict=True)
            )
        space, gate = self.space, np.array([self.gate_number(dimension, unit)])

        def measure() -> dict[str, Difference]:
            space.require(self.model, "rescoring")
            rows = space.rows(self.where)
            freezer = space.large_results.get(
                (Freezer, self.model, self.where),
                lambda: Freezer.prepare(
                    space.run.model(self.model), space.data, rows, self.progress
                ),
            )
            return {freeze: freezer.price(freezer.logits(gate, freeze)) for freeze in FREEZES}

        return space.results.get(("freeze", self.model, self.where, gate[0]), measure)

    def gate_number(self, dimension: int, unit: str | None = None) -> int:
        gates = self.table(self.space.gate_unit(self.model, unit))
        if not 0 <= dimension < len(gates):
            raise InputError(f"There is no gate {dimension}: they run from 0 to {len(gates) - 1}.")
        return int(gates.index[dimension])

    def trial(self, temperature: float = 1.0, bias_shift: float = 0.0) -> Trial:
        if not temperature > 0:
            raise InputError("The temperature must be above 0.")
        space, edit = self.space, Intervention(temperature, bias_shift)
        space.require(self.model, "gates", "rescoring")
        data, model = space.data, space.run.model(self.model)
        rows = at_most(data, space.rows(self.where), TRIAL_CASES)

        def health(edit: Intervention) -> GateHealth:
            return space.results.get(
                ("trial", self.model, self.where, self.thresholds, edit),
                lambda: GateHealth.measure(model, data, rows, self.progress, self.thresholds, edit),
            )

        change = space.results.get(
            ("trial change", self.model, self.where, edit),
            lambda: paired_difference(
                data.cases.label[rows],
                data.cases.user_code[rows],
                score_cases(model, data, rows, edit, self.progress),
                space.run.logits[self.model][rows],
            ),
        )
        return Trial(health(UNCHANGED), health(edit), change)
