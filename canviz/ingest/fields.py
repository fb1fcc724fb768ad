"""What the remaining columns become: fields of the item, the user or the moment, or nothing."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from canviz.arrays import Array
from canviz.data.clock import CLOCK_FIELDS
from canviz.data.schema import TAG_SEPARATOR, Kind, Side
from canviz.ingest.evidence import (
    dependence,
    has_fractions,
    holds_dates,
    is_numeric,
    present_texts,
    readable_times,
)
from canviz.ingest.headers import AMOUNT, CODE, COUNT, OUTCOME, PRICE, TAGS, header_key, words
from canviz.ingest.options import Columns, ReadOptions
from canviz.metrics import auc
from canviz.tables.column import LIST_SEPARATOR, Column
from canviz.tables.limits import MAX_CELL_CHARACTERS
from canviz.tables.lists import read_lists
from canviz.tables.table import Table
from canviz.tables.times import DAY
from canviz.tables.values import categories, exact_ids, numbers, parse_numbers, refuse_long_cells

JUDGED_ROWS = 300_000
GIVEAWAY_AUC = 0.98
NEVER_VARIES = "it never varies"
_TOLD_KINDS: dict[str, Kind] = {"number": "number", "categorical": "category", "tags": "tags"}
_KIND_WORDS = {"category": "categories", "tags": "several tags", "number": "a number"}


@dataclass(frozen=True)
class Placed:
    column: str
    name: str
    side: Side
    kind: Kind


class Keyed(NamedTuple):
    """Whose each row is, as codes, and when it happened."""

    user: Array
    item: Array
    time: Array | None


class FieldPlanner:
    """Names fields uniquely across tables, and writes each decision into the table's account."""

    def __init__(self, options: ReadOptions) -> None:
        self.options = options
        self.placed: list[Placed] = []
        self.warnings: list[str] = []
        self.details: list[str] = []  # columns that describe a behaviour, and are no field

    def place_attributes(
        self, table: Table, roles: Columns, columns: list[str], side: Side
    ) -> list[Placed]:
        """The columns of an item or user table."""
        placed = []
        for column in columns:
            cells = table[column]
            kind, distinct = _kind(table, roles, cells), len(cells.distinct)
            why_not = _unusable(cells, kind)
            if not distinct or (distinct < 2 and not cells.missing.any()):
                why_not = NEVER_VARIES
            elif (
                kind == "category"
                and distinct > max(len(cells) / 2, 50)
                and not _told(roles, column)
            ):
                if _spans_magnitudes(cells) and column not in table.types:
                    kind = "number"
                else:
                    why_not = f"nearly every {side} has its own value"
            if why_not:
                table.account.columns[column] = f"left out: {why_not}"
            else:
                placed.append(self._place(table, roles, column, side, kind))
        return placed

    def place_row_columns(
        self,
        table: Table,
        roles: Columns,
        columns: list[str],
        training: Array,
        keys: Keyed,
        label: Array | None,
    ) -> list[Placed]:
        """The columns of a log or of prepared rows, judged on `training` rows in time order."""
        rows = training[:: len(training) // JUDGED_ROWS + 1]
        judged = Keyed(*(key if key is None else key[rows] for key in keys))  # type: ignore[arg-type]
        placed = []
        for column in columns:
            cells = table[column].take(rows)
            kind = _kind(table, roles, cells)
            values = parse_field(cells, kind, self.options)
            told = _told(roles, column)
            side, why_not = _side(column, values, judged, label is None, told)
            if column in roles.get("category", []):
                side, why_not = "item", None
            elif why_not == NEVER_VARIES:
                table.account.columns[column] = f"left out: {why_not}"
                continue
            elif not told and _repeats_the_time(cells, judged.time):
                why_not = "it repeats the time"
            elif label is None and side == "context" and not told and is_measurement(cells):
                why_not = "it measures the event, and an invented negative has no such value"
                self._keep_with_behaviours(cells, values)
                if values.nunique() == 2:
                    why_not += f"; if it is the label, pass --column label={column}"
            elif label is not None and not told and OUTCOME.search(header_key(column)):
                why_not = "by its name, it is known only after the impression"
                self._keep_with_behaviours(cells, values)
            if label is not None and _gives_away(values, label[rows]):
                why_not = "it gives away the label"
                self.warnings.append(f"Column {column!r} was left out: it gives away the label.")
                self._keep_with_behaviours(cells, values)
            if why_not := why_not or _unusable(cells, kind):
                table.account.columns[column] = f"left out: {why_not}"
            else:
                placed.append(self._place(table, roles, column, side, kind))
        return placed

    def _keep_with_behaviours(self, cells: Column, values: pd.Series) -> None:
        """What is no input may still tell a reader about a behaviour. A date or id does not."""
        numbered = values.nunique() > len(values) / 2 and not has_fractions(cells)
        if (
            values.nunique() > 0
            and not numbered
            and not holds_dates(cells)
            and cells.name not in self.details
        ):
            self.details.append(cells.name)

    def _place(self, table: Table, roles: Columns, column: str, side: Side, kind: Kind) -> Placed:
        if kind == "category":
            refuse_long_cells(table[column])
        wanted = "category" if column in roles.get("category", []) else header_key(column)
        taken = {"item", "user", *CLOCK_FIELDS, *(field.name for field in self.placed)}
        name = _free_name(wanted if wanted == "category" else "_".join(words(column)), taken)
        role = "category" if wanted == "category" and side == "item" else f"{side} field"
        table.account.columns[column] = f"{role} ({_KIND_WORDS[kind]})"
        self.placed.append(Placed(column, name, side, kind))
        return self.placed[-1]


def parse_field(cells: Column, kind: Kind, options: ReadOptions) -> pd.Series:
    if kind == "number":
        return pd.Series(numbers(cells, options.decimal))
    if kind == "category":
        return pd.Series(categories(cells))
    return pd.Series(categories(cells, _as_tags))


def _as_tags(texts: pd.Series) -> pd.Series:
    lists = read_lists(Column.of(texts))
    tags, row = lists.keep(~lists.entries.missing).spread()
    joined = tags.texts.groupby(row).agg(TAG_SEPARATOR.join).astype("str")
    return exact_ids(joined.reindex(range(len(texts))))


def parse_detail(cells: Column) -> pd.Series:
    """A behaviour's number or code, as the Case page shows it."""
    if is_measurement(cells) and not cells.distinct.str.contains(r"^0\d|,").any():
        return pd.Series(numbers(cells, "point"))
    refuse_long_cells(cells)
    return pd.Series(categories(cells))


def first_seen(values: pd.Series, key: Array, keys: int) -> pd.Series:
    """For each key, its first value that is not missing."""
    present = np.flatnonzero(values.notna().to_numpy())[::-1]
    row = np.full(keys, -1)
    row[key[present]] = present
    return pd.Series(values.array.take(row, allow_fill=True))


def _free_name(name: str, taken: Collection[str]) -> str:
    name = name or "field"
    return next(n for n in (name, *(f"{name}_{k}" for k in range(2, 2_000))) if n not in taken)


def _told(roles: Columns, column: str) -> bool:
    return any(column in roles.get(role, []) for role in ("category", *_TOLD_KINDS))


def is_measurement(cells: Column) -> bool:
    """Numbers that are amounts, as far as their fractions and their header tell."""
    return is_numeric(cells) and (has_fractions(cells) or not CODE.search(header_key(cells.name)))


def _kind(table: Table, roles: Columns, cells: Column) -> Kind:
    column, key = cells.name, header_key(cells.name)
    for role, kind in _TOLD_KINDS.items():
        if column in roles.get(role, []):
            return kind
    texts, declared = present_texts(cells), table.types.get(column)
    if declared:
        return "number" if declared == "float" else "category" if declared == "token" else "tags"
    joined = texts.str.contains(rf"[{LIST_SEPARATOR}|^]|^\[.*\]$")
    if joined.sum() > 0.05 * len(texts) or (TAGS.search(key) and texts.str.contains("[,;]").any()):
        return "tags"
    if column in roles.get("category", []) or not is_measurement(cells):
        return "category"
    if texts.str.match(r"0\d").any():
        return "category"
    amount = AMOUNT.search(key) or COUNT.search(" ".join(words(column)))
    return "number" if has_fractions(cells) or amount or _counts_up(texts) else "category"


def _counts_up(texts: pd.Series) -> bool:
    """Many small whole numbers are a count. Large scattered ones are ids."""
    return len(texts) > 30 and bool(np.nanmedian(parse_numbers(texts, "point")) < 1_000)


def _spans_magnitudes(cells: Column) -> bool:
    """Totals of any size, where ids would have much the same number of digits."""
    if not is_measurement(cells) or cells.distinct.str.match(r"0\d").any():
        return False
    low, high = np.nanquantile(parse_numbers(present_texts(cells), "point"), [0.1, 0.9])
    return bool(high > 3 * low)


def _unusable(cells: Column, kind: Kind) -> str | None:
    """Why no field can be made of this column, whomever it describes."""
    if cells.distinct.str.len().mean() > MAX_CELL_CHARACTERS:
        return "its cells are too long for a field"
    if kind == "tags" and len(cells.distinct):
        entries = read_lists(Column.of(cells.distinct.head(200))).entries
        if is_numeric(entries) and has_fractions(entries):
            return "it holds lists of numbers, which no model reads"
    return None


def _side(
    column: str, values: pd.Series, rows: Keyed, invented: bool, told: bool
) -> tuple[Side, str | None]:
    """Whom a column describes, and any reason to leave it out."""
    codes, distinct = pd.factorize(values, use_na_sentinel=False)
    if len(distinct) < 2:
        return "context", NEVER_VARIES
    on_user = dependence(codes, rows.user, rows.time) or dependence(codes, rows.user)
    on_item = dependence(codes, rows.item, rows.user)
    if on_item >= 0.9 and on_item > on_user:
        return "item", None
    if on_user >= 0.98:
        users = len(np.unique(rows.user))
        if values.dtype == "category" and not told and len(distinct) > max(0.9 * users, 50):
            return "user", "nearly every user has their own value"
        return "user", None
    if invented and (on_item >= 0.5 or PRICE.search(header_key(column))):
        return "item", None
    if told:
        return "context", None
    if invented and on_item - max(on_user, 0) > 0.2:
        return "context", "it hints at the chosen item, which would give away the label"
    early, late = values.iloc[: len(values) * 3 // 4], values.iloc[len(values) * 3 // 4 :]
    if values.dtype == "category":
        if late.isin(early.unique()).mean() < 0.2 or _marks_visits(codes, rows):
            return "context", "its values do not recur, like an order number or free text"
    elif values.nunique() == len(values) and (values % 1 == 0).all():
        return "context", "it numbers the rows"
    return "context", None


def _repeats_the_time(cells: Column, time: Array | None) -> bool:
    """As a partition's date does. No test case would have a value that training saw."""
    if time is None or not holds_dates(cells):
        return False
    return bool((np.abs(readable_times(cells) - time) < 2 * DAY).mean() > 0.95)


def _marks_visits(codes: Array, rows: Keyed) -> bool:
    """Many values that each belong to one user, as a session's id does."""
    return bool(codes.max() > 50 and dependence(rows.user, codes) > 0.98)


def _gives_away(values: pd.Series, label: Array) -> bool:
    """Whether this column alone all but settles the label, on rows that it was not fitted on."""
    values, label = values[label >= 0], label[label >= 0]
    if min((label == 0).sum(), (label == 1).sum()) < 20:
        return False
    codes = pd.factorize(values, use_na_sentinel=False)[0]
    unusual = codes != np.bincount(codes[label == 0]).argmax()
    if (
        unusual[label == 1].sum() >= 20
        and unusual[label == 0].mean() <= 0.01 * unusual[label == 1].mean()
    ):
        return True  # such as a duration that only clicks have
    fitted = np.random.default_rng(0).random(len(label)) < 0.5
    size = codes.max() + 1
    rate = (np.bincount(codes[fitted], label[fitted], size) + label.mean()) / (
        np.bincount(codes[fitted], minlength=size) + 1
    )
    scores = [auc(label[~fitted], rate[codes[~fitted]])]
    if values.dtype != "category":
        scores.append(0.5 + abs(auc(label, values.fillna(-np.inf).to_numpy()) - 0.5))
    return max(scores) > GIVEAWAY_AUC
