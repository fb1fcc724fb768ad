"""The attention between one model's fields."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from canviz.analysis.bootstrap import MIN_USERS
from canviz.analysis.fields import FieldStudy, clear_shifts
from canviz.arrays import Array
from canviz.charts import fields as charts
from canviz.errors import InputError
from canviz.progress import Progress, silent
from canviz.report.wording import count, quoted, signed
from canviz.workspace import Workspace

NEGLIGIBLE = 0.001
_TITLES = {
    "attention": "Attention: the row's field reads the column's",
    "effect": "Size of the change in logit with the link cut",
    "bias": "Learned pair bias",
}


@dataclass(frozen=True)
class Fields:
    """Over the measured cases, one slice of them (`where`), or one case."""

    space: Workspace
    model: str
    where: str | None = None
    case: int | None = None
    progress: Progress = silent

    def __repr__(self) -> str:
        return self.verdict()

    @property
    def names(self) -> tuple[str, ...]:
        return self.space.anatomy(self.model).attended_fields

    @property
    def study(self) -> FieldStudy:
        space = self.space
        if self.case is None:
            return space.summary(FieldStudy, self.model, self.where, self.progress)
        space.require(self.model, "fields")
        rows = np.array([space.case_number(self.case)])
        return space.case_results.get(
            (FieldStudy, self.model, self.case),
            lambda: FieldStudy.measure(space.run.model(self.model), space.data, rows),
        )

    def table(self) -> pd.DataFrame:
        """A row an ordered pair, the most attended first. `active` is a share of the cases."""
        study = self.study
        columns = {name: getattr(study, name) for name in ("attention", "effect", "bias", "active")}
        return self._pairs(columns).sort_values("attention", ascending=False, kind="stable")

    def verdict(self) -> str:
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
        """Of the "attention", the measured "effect", the pair "bias", or each field's "gates"."""
        if what == "gates":
            return charts.gate_bars(self.study.gate, self.names, self.space.colours[self.model])
        if what not in _TITLES:
            raise InputError(
                f"There is no figure {what!r}. Choose from: {', '.join(_TITLES)}, gates."
            )
        return charts.pair_matrix(
            getattr(self.study, what), self.names, _TITLES[what], what == "bias"
        )

    def shift(self, other: str | None) -> Shift:
        """This slice minus another."""
        return Shift(self, replace(self, where=other, case=None))

    def _pairs(self, columns: dict[str, Array]) -> pd.DataFrame:
        """The index numbers the pairs as a flattened matrix does."""
        names = np.array(self.names)
        ends = {"field": np.repeat(names, len(names)), "reads": np.tile(names, len(names))}
        table = pd.DataFrame(ends | {name: values.ravel() for name, values in columns.items()})
        return table[~np.eye(len(names), dtype=bool).ravel()]


@dataclass(frozen=True)
class Shift:
    first: Fields
    second: Fields

    def __repr__(self) -> str:
        return self.verdict()

    def table(self) -> pd.DataFrame:
        """A row a pair, the largest shift first. `clear` allows for the number of pairs."""
        one, other = self.first.study, self.second.study
        columns = {
            "attention": one.attention - other.attention,
            "effect": one.effect - other.effect,
            "clear": clear_shifts(one, other),
        }
        return self.first._pairs(columns).sort_values("attention", key=abs, ascending=False)

    def verdict(self) -> str:
        table = self.table()
        clear = table[table["clear"]]
        one, other = (
            quoted(f.where) if f.where else "all cases" for f in (self.first, self.second)
        )
        users = int(min(self.first.study.users, self.second.study.users))
        if users < MIN_USERS:
            user = self.first.space.wording.user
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
        """Of the "attention", with a dot on each clear shift, or of the measured "effect"."""
        one, other = self.first.study, self.second.study
        if what == "effect":
            return charts.pair_matrix(
                one.effect - other.effect, self.first.names, "Shift in the size of the effect", True
            )
        gap, marked = one.attention - other.attention, clear_shifts(one, other)
        return charts.pair_matrix(gap, self.first.names, "Shift in attention", True, marked)


def _link(pair: pd.Series) -> str:
    return f"{quoted(pair['field'])} reading {quoted(pair['reads'])}"
