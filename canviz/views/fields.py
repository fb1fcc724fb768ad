"""The attention between one model's fields."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from canviz.analysis.bootstrap import MIN_USERS
from canviz.analysis.fields import ACTIVE, FieldStudy, clear_shifts
from canviz.analysis.thresholds import SHUT
from canviz.arrays import Array
from canviz.charts import fields as charts
from canviz.errors import InputError
from canviz.report.panel import Panel, Writer, link
from canviz.report.result import Result
from canviz.report.wording import count, quoted, signed
from canviz.views.common import ModelView, write_cases

NEGLIGIBLE = 0.001
PAIRS_LISTED = 8
_TITLES = {
    "attention": "Attention: the row's field reads the column's",
    "effect": "Size of the change in logit with the link cut",
    "bias": "Learned pair bias",
}


@dataclass(frozen=True, repr=False)
class Fields(ModelView):
    """Over the measured cases, one slice of them (`where`), or one `case`."""

    case: int | None = None

    @property
    def names(self) -> tuple[str, ...]:
        """The fields that attend to one another."""
        return self._capabilities.attended_fields

    @property
    def study(self) -> FieldStudy:
        """Attention, effects and gates, as arrays by field."""
        space = self._space
        if self.case is None:
            return self._summary(FieldStudy)
        space.require(self.model, "fields")
        rows = np.array([space.case_number(self.case)])
        return space.case_results.get(
            (FieldStudy, self.model, self.case),
            lambda: FieldStudy.measure(space.run.model(self.model), space.data, rows),
        )

    def table(self) -> pd.DataFrame:
        """Return a row an ordered pair, the most attended first. `active` is a share of cases."""
        study = self.study
        columns = {name: getattr(study, name) for name in ("attention", "effect", "bias", "active")}
        return self._pairs(columns).sort_values("attention", ascending=False, kind="stable")

    def verdict(self) -> str:
        """Return the most attended link, and the one that moves the score most."""
        table = self.table()
        top, strongest = table.iloc[0], table.loc[table["effect"].idxmax()]
        when, mean = f"In case {self.case}", ""
        if self.case is None:
            when, mean = f"On average over {count(int(self.study.cases), 'case')}", " on average"
        moves = "That link also moves the score most"
        if top.name != strongest.name:
            moves = f"The link that moves the score most is {_link(strongest)}"
        moves += f": cutting it changes the logit by {strongest['effect']:.3f}{mean}"
        if strongest["effect"] < NEGLIGIBLE:
            moves = f"But no link moves the logit by even {NEGLIGIBLE}{mean}"
        return (
            f"{when}, {table['active'].sum():.0f} of the {len(table)} "
            f"pairs are active. The most attended is {_link(top)}, at {top['attention']:.0%}. "
            f"{moves}."
        )

    def figure(self, what: str = "attention") -> go.Figure:
        """Return a figure of `what`: "attention", the measured "effect", the pair "bias", or each
        field's "gates"."""
        if what == "gates":
            return charts.gate_bars(
                self.study.gate, self.names, self._space.colours[self.model], "Mean gate"
            )
        if what not in _TITLES:
            raise InputError(
                f"There is no figure {what!r}. Choose from: {', '.join(_TITLES)}, gates."
            )
        return charts.pair_matrix(
            getattr(self.study, what), self.names, _TITLES[what], what == "bias"
        )

    def shift(self, other: str | None) -> Shift:
        """Return this slice minus the `other`, or minus all cases if that is None."""
        return Shift(self, replace(self, where=other, case=None))

    def strongest(self) -> pd.DataFrame:
        """Return the rows of the `table()` whose links move the score most."""
        return self.table().nlargest(PAIRS_LISTED, "effect")

    def panel(self) -> Panel:
        """Return attention and measured effects, side by side."""
        study, basis = self.study, ""
        if self.case is None:
            cases = count(int(study.cases), "case")
            basis = f"Attention is over {cases}, and effects over {int(study.effect_cases):,}. "
        out = _side_by_side(self, "attention", "effect").caption(
            f"{basis}An effect is measured by setting that one weight to zero. A pair is active in "
            f"a case when it gets at least {ACTIVE} times an even share of its row's attention, "
            f"and the row's mean gate is not shut (under {SHUT})."
        )
        return out.panel

    def links_panel(self) -> Panel:
        """Return the `strongest()` links, as the page spells them."""
        rows = []
        for pair in self.strongest().itertuples():
            measures = f"{pair.effect:.3f}", f"{pair.attention:.1%}", signed(pair.bias)
            rows.append([pair.field, pair.reads, *measures, f"{pair.active:.0%}"])
        header = ["Field", "Reads", "Effect", "Attention", "Bias", "Active"]
        return Writer().section("The links that matter most").table(header, rows, left=2).panel

    def cases_panel(self, pair: int) -> Panel:
        """Return the cases in which a `pair`, by its index in the `table()`, matters most."""
        study, out = self.study, Writer()
        effects = "Effect", study.top_case_effects[:, pair]
        write_cases(out, self._space, study.top_cases[:6, pair], "pair cases", values=effects)
        return out.panel

    def learned_panel(self) -> Panel:
        """Return the learned pair bias and each field's gates, side by side."""
        to_gates = link("Each field's gates, one by one", "gates")
        return _side_by_side(self, "bias", "gates").html(to_gates, "to gates").panel

    def _pairs(self, columns: dict[str, Array]) -> pd.DataFrame:
        """The index numbers the pairs as a flattened matrix does."""
        names = np.array(self.names)
        ends = {"field": np.repeat(names, len(names)), "reads": np.tile(names, len(names))}
        table = pd.DataFrame(ends | {name: values.ravel() for name, values in columns.items()})
        return table[~np.eye(len(names), dtype=bool).ravel()]


@dataclass(frozen=True, repr=False)
class Shift(Result):
    """How attention between fields differs: the `first` slice minus the `second`."""

    first: Fields
    second: Fields

    def table(self) -> pd.DataFrame:
        """Return a row a pair, the largest shift first. `clear` allows for the number of pairs."""
        one, other = self.first.study, self.second.study
        columns = {
            "attention": one.attention - other.attention,
            "effect": one.effect - other.effect,
            "clear": clear_shifts(one, other),
        }
        return self.first._pairs(columns).sort_values("attention", key=abs, ascending=False)

    def verdict(self) -> str:
        """Return how many pairs shift clearly, and the largest shift."""
        table = self.table()
        clear = table[table["clear"]]
        one, other = (
            quoted(f.where) if f.where else "all cases" for f in (self.first, self.second)
        )
        users = int(min(self.first.study.users, self.second.study.users))
        if users < MIN_USERS:
            user = self.first._space.wording.user
            return (
                f"The shift between {one} and {other} could not be tested: each side needs "
                f"{MIN_USERS} {user}s, and one has {users}."
            )
        if clear.empty:
            return f"No pair's attention differs detectably between {one} and {other}."
        top = clear.iloc[0]
        return (
            f"Attention shifts in {count(len(clear), 'pair')} of {len(table)}. The largest is "
            f"{_link(top)}: {signed(100 * top['attention'], 1)} points in {one} against {other}."
        )

    def figure(self, what: str = "attention") -> go.Figure:
        """Return the shift in `what`: "attention", with a dot on each clear one, or "effect"."""
        one, other = self.first.study, self.second.study
        if what == "effect":
            return charts.pair_matrix(
                one.effect - other.effect, self.first.names, "Shift in the size of the effect", True
            )
        gap, marked = one.attention - other.attention, clear_shifts(one, other)
        return charts.pair_matrix(gap, self.first.names, "Shift in attention", True, marked)

    def panel(self) -> Panel:
        """Return the shifts in attention and in effect, side by side."""
        return (
            _side_by_side(self, "attention", "effect")
            .caption(
                f"A dot marks a shift that clears its noise, by {self.first._space.wording.user}, "
                "allowing for the number of pairs. Shifts in the effect are not tested."
            )
            .panel
        )


def _side_by_side(view: Fields | Shift, *figures: str) -> Writer:
    out = Writer()
    for column, what in zip(out.columns(len(figures)), figures, strict=True):
        column.chart(view.figure(what), what)
    return out


def _link(pair: pd.Series) -> str:
    return f"{quoted(pair['field'])} reading {quoted(pair['reads'])}"
