"""What the remaining columns become: fields of the item, the user or the moment, or nothing."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import pandas as pd

from canviz.arrays import Array
from canviz.data.clock import CLOCK_FIELDS
from canviz.data.schema import TAG_SEPARATOR, Kind, Side
from canviz.ingest.headers import AMOUNT, CODE, OUTCOME, PRICE, TAGS, header_key, words
from canviz.ingest.options import Columns, ReadOptions
from canviz.metrics import auc
from canviz.tables.table import LIST_SEPARATOR, Table
from canviz.tables.values import categories, is_missing_word, numbers, split_lists

JUDGED_ROWS = 300_000
GIVEAWAY_AUC = 0.98
_TOLD_KINDS: dict[str, Kind] = {"number": "number", "categorical": "category", "tags": "tags"}
_KIND_WORDS = {"category": "categories", "tags": "several tags", "number": "a number"}


@dataclass(frozen=True)
class Placed:
    column: str
    name: str
    side: Side
    kind: Kind


class FieldPlanner:
    """Names fields uniquely across tables, and writes each decision into the table's account."""

    def __init__(self, options: ReadOptions) -> None:
        self.options = options
        self.placed: list[Placed] = []
        self.warnings: list[str] = []

    def place_attributes(
        self, table: Table, roles: Columns, columns: list[str], side: Side
    ) -> list[Placed]:
        """The columns of an item or user table."""
        placed = []
        for column in columns:
            cells = table.rows[column]
            kind, distinct = _kind(table, roles, cells), cells.nunique()
            if distinct < 2 and not cells.hasnans or not distinct:  # noqa: RUF021
                table.account.columns[column] = "left out: it never varies"
            elif (
                kind == "category"
                and distinct > max(len(cells) / 2, 50)
                and not _told(roles, column)
            ):
                table.account.columns[column] = f"left out: nearly every {side} has its own value"
            else:
                placed.append(self._place(table, roles, column, side, kind))
        return placed

    def place_row_columns(
        self,
        table: Table,
        roles: Columns,
        columns: list[str],
        training: Array,
        keys: tuple[Array, Array],
        label: Array | None,
    ) -> list[Placed]:
        """The columns of a log or of prepared rows, judged on `training` rows in time order."""
        rows = training[:: len(training) // JUDGED_ROWS + 1]
        user, item = (key[rows] for key in keys)
        placed = []
        for column in columns:
            cells = table.rows[column].iloc[rows]
            kind = _kind(table, roles, cells)
            values = parse_field(cells, kind, self.options)
            told = _told(roles, column)
            side, why_not = _side(column, values, user, item, label is None, told)
            if column in roles.get("category", []):
                side, why_not = "item", None
            elif label is None and side == "context" and not told and _is_measurement(cells):
                why_not = "it measures the event, and an invented negative has no such value"
                if values.nunique() == 2:
                    why_not += f"; if it is the label, pass --column label={column}"
            elif label is not None and not told and OUTCOME.search(header_key(column)):
                why_not = "by its name, it is known only after the impression"
            if label is not None and _gives_away(values, label[rows]):
                why_not = "it gives away the label"
                self.warnings.append(f"Column {column!r} was left out: it gives away the label.")
            if why_not:
                table.account.columns[column] = f"left out: {why_not}"
            else:
                placed.append(self._place(table, roles, column, side, kind))
        return placed

    def _place(self, table: Table, roles: Columns, column: str, side: Side, kind: Kind) -> Placed:
        wanted = "category" if column in roles.get("category", []) else header_key(column)
        taken = {"item", "user", *CLOCK_FIELDS, *(field.name for field in self.placed)}
        name = _free_name(wanted if wanted == "category" else "_".join(words(column)), taken)
        role = "category" if wanted == "category" and side == "item" else f"{side} field"
        table.account.columns[column] = f"{role} ({_KIND_WORDS[kind]})"
        self.placed.append(Placed(column, name, side, kind))
        return self.placed[-1]


def parse_field(cells: pd.Series, kind: Kind, options: ReadOptions) -> pd.Series:
    if kind == "number":
        return pd.Series(numbers(cells, options.decimal))
    if kind == "category":
        return pd.Series(categories(cells))
    codes, distinct = pd.factorize(cells)
    tags, owner = split_lists(pd.Series(distinct, dtype="str"))
    joined = tags.groupby(owner).agg(TAG_SEPARATOR.join).astype("str")
    return pd.Series(categories(joined.reindex(codes)))


def first_seen(values: pd.Series, key: Array, keys: int) -> pd.Series:
    """For each key, its first value that is not missing."""
    present = np.flatnonzero(values.notna().to_numpy())[::-1]
    row = np.full(keys, -1)
    row[key[present]] = present
    return pd.Series(values.array.take(row, allow_fill=True))


def dependence(values: pd.Series, key: Array) -> float:
    """How far the key decides the value, from 0 (as by chance) to 1. 0 without evidence."""
    codes = pd.factorize(values, use_na_sentinel=False)[0]
    _, first, group = np.unique(key, return_index=True, return_inverse=True)
    repeated = np.arange(len(key)) != first[group]
    chance = float((np.bincount(codes) ** 2).sum() / len(codes) ** 2) if len(codes) else 1.0
    if repeated.sum() < 5 or chance == 1:
        return 0.0
    agreement = float((codes == codes[first[group]])[repeated].mean())
    return (agreement - chance) / (1 - chance)


def _free_name(name: str, taken: Collection[str]) -> str:
    name = name or "field"
    return next(n for n in (name, *(f"{name}_{k}" for k in range(2, 2_000))) if n not in taken)


def _told(roles: Columns, column: str) -> bool:
    return any(column in roles.get(role, []) for role in ("category", *_TOLD_KINDS))


def _present_texts(cells: pd.Series) -> pd.Series:
    texts = pd.Series(cells.dropna().unique(), dtype="str")
    return texts[~is_missing_word(texts)]


def _is_measurement(cells: pd.Series) -> bool:
    texts = _present_texts(cells)
    numeric = np.isfinite(numbers(texts, "point")).sum() > 0.9 * len(texts)
    return bool(numeric) and (_has_fractions(texts) or not CODE.search(header_key(str(cells.name))))


def _has_fractions(texts: pd.Series) -> bool:
    return bool(texts.str.contains(r"[.,]\d*[1-9]").any())


def _kind(table: Table, roles: Columns, cells: pd.Series) -> Kind:
    column, key = str(cells.name), header_key(str(cells.name))
    for role, kind in _TOLD_KINDS.items():
        if column in roles.get(role, []):
            return kind
    texts, declared = _present_texts(cells), table.types.get(column)
    if declared:
        return "number" if declared == "float" else "category" if declared == "token" else "tags"
    joined = texts.str.contains(rf"[{LIST_SEPARATOR}|^]|^\[.*\]$")
    if joined.sum() > 0.05 * len(texts) or (TAGS.search(key) and texts.str.contains("[,;]").any()):
        return "tags"
    if column in roles.get("category", []) or not _is_measurement(cells):
        return "category"
    if texts.str.match(r"0\d").any():
        return "category"
    measures = _has_fractions(texts) or AMOUNT.search(key) or _counts_up(texts)
    return "number" if measures else "category"


def _counts_up(texts: pd.Series) -> bool:
    """Many small whole numbers are a count. Large scattered ones are ids."""
    return len(texts) > 30 and bool(np.nanmedian(numbers(texts, "point")) < 1_000)


def _side(
    column: str, values: pd.Series, user: Array, item: Array, invented: bool, told: bool
) -> tuple[Side, str | None]:
    """Whom a column describes, and any reason to leave it out."""
    if values.nunique(dropna=False) < 2:
        return "context", "it never varies"
    on_user, on_item = dependence(values, user), dependence(values, item)
    if on_item >= 0.9 and on_item > on_user:
        return "item", None
    if on_user >= 0.98:
        return "user", None
    if invented and (on_item >= 0.5 or PRICE.search(header_key(column))):
        return "item", None
    if told:
        return "context", None
    if invented and on_item - max(on_user, 0) > 0.2:
        return "context", "it hints at the chosen item, which would give away the label"
    early, late = values.iloc[: len(values) * 3 // 4], values.iloc[len(values) * 3 // 4 :]
    if values.dtype == "category":
        if late.isin(early.unique()).mean() < 0.2:
            return "context", "its values do not recur, like an order or session number"
    elif values.nunique() == len(values) and (values % 1 == 0).all():
        return "context", "it numbers the rows"
    return "context", None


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
