"""The columns that every row needs, parsed, with unusable rows dropped on the record."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pyarrow as pa

from canviz.arrays import Array
from canviz.errors import InputError
from canviz.ingest.evidence import nobody
from canviz.ingest.options import Columns, ReadOptions
from canviz.tables.column import Column
from canviz.tables.table import Table
from canviz.tables.times import Times, parse_times, wild
from canviz.tables.values import categories, identifiers, is_blank, is_missing_word, labels, numbers

MOSTLY = 0.5


@dataclass(frozen=True)
class Keys:
    """A row each of the table's remaining rows."""

    user: pd.Categorical
    item: pd.Categorical
    time: Array  # NaN throughout, without a time column
    clock: bool
    label: Array | None  # 1, 0, or -1 for a behaviour that is no impression


def read_times(table: Table, roles: Columns, options: ReadOptions) -> Times:
    if "time" not in roles:
        return Times(np.full(len(table), np.nan), False)
    column, *times_of_day = (table[name] for name in roles["time"])
    for more in (part.texts for part in times_of_day):
        if more.dropna().str.isdecimal().all():  # 61443 is 06:14:43
            more = more.str.zfill(6).str.replace(r"(\d\d)(\d\d)(\d\d)", r"\1:\2:\3", regex=True)
        date = column.texts.str.replace(r" 00:00:00(\.0+)?Z?$", "", regex=True)
        column = replace(column, cells=pa.array(date + " " + more))
    return parse_times(column, options.date_order)


def read_users(table: Table, roles: Columns) -> pd.Categorical:
    """Each row's user. Without a column for it, every row is another user."""
    if "user" not in roles:
        return categories(Column.of(np.arange(len(table))))
    return identifiers(table[roles["user"][0]])


def note_roles(table: Table, roles: Columns) -> None:
    for role, columns in roles.items():
        use = "left out, as told" if role == "ignore" else role
        table.account.columns |= dict.fromkeys(columns, use)


def read_keys(
    table: Table, roles: Columns, options: ReadOptions, times: Times | None = None
) -> Keys:
    """The keys of the usable rows. The others are dropped from `table`."""
    note_roles(table, roles)
    if not len(table):
        raise _no_rows(table)
    user, item = read_users(table, roles), identifiers(table[roles["item"][0]])
    problems = {"with no user": nobody(user), "with no item": item.isna()}
    for role, ids in (("user", user[~problems["with no user"]]), ("item", item)):
        for word in ids.categories[is_missing_word(pd.Series(ids.categories))]:
            if count := (ids == word).sum():
                table.account.columns[roles[role][0]] += f" ({word} is an id, on {count:,} rows)"
    times = times or read_times(table, roles, options)
    if "time" in roles:
        unreadable = np.isnan(times.seconds)
        _refuse_if_mostly(table, roles["time"][0], unreadable, "time", "a date or a number")
        problems |= {"with no readable time": unreadable, "with an implausible time": wild(times)}
    label = None
    if "label" in roles:
        label, unreadable = _read_labels(table, roles)
        problems["with no readable label"] = unreadable
    if "quantity" in roles and "label" not in roles:
        quantity = numbers(table[roles["quantity"][0]], options.decimal or "point")
        problems["returns, with a negative quantity"] = quantity < 0
    keep = np.ones(len(table), bool)
    for reason, mask in problems.items():
        table.account.skip(reason, table.lines[mask & keep])
        keep &= ~mask
    if not keep.any():
        raise _no_rows(table)
    if not keep.all():
        table.keep(keep)
        user, item = (ids[keep].remove_unused_categories() for ids in (user, item))
    return Keys(
        user, item, times.seconds[keep], times.clock, None if label is None else label[keep]
    )


def read_second_label(table: Table, roles: Columns, options: ReadOptions) -> Array:
    """Numbers, or words for yes and no. An empty cell is unknown."""
    column = roles["second_label"][0]
    cells = table[column]
    values = numbers(cells, options.decimal or "point")
    values = np.where(np.isfinite(values), values, labels(cells))
    unread = np.isnan(values) & ~is_blank(cells)
    _refuse_if_mostly(table, column, unread, "second_label", "a number, or yes or no", 0.01)
    return values


def _no_rows(table: Table) -> InputError:
    reasons = ", ".join(f"{s.rows:,} {reason}" for reason, s in table.account.skipped.items())
    return InputError(f"{table.file} has no usable rows: {reasons}.")


def _read_labels(table: Table, roles: Columns) -> tuple[Array, Array]:
    column = roles["label"][0]
    cells = table[column]
    label = labels(cells)
    unread = np.isnan(label)
    other = unread & ~is_blank(cells)
    hint = f"0 or 1 (to train without labels, pass --column ignore={column})"
    _refuse_if_mostly(table, column, other, "label", hint, max(0.01, 3 / len(label)))
    # In a log of several behaviour types, only the impressions need a label.
    unusable = other if "behaviour" in roles and "history" not in roles else unread
    return np.where(unread, -1, label).astype(np.int8), unusable


def _refuse_if_mostly(
    table: Table, column: str, bad: Array, role: str, expected: str, share: float = MOSTLY
) -> None:
    if bad.mean() > share:
        cells = table[column].take(np.flatnonzero(bad)[:1]).texts.fillna("")
        raise InputError(
            f"{table.file}, line {cells.index[0]}: the {role} column {column!r} holds "
            f"{cells.iloc[0][:40]!r}, and {bad.sum():,} rows in all are not {expected}. "
            f"If another column is the {role}, name it with --column {role}=NAME."
        )


def require_two_classes(table: Table, roles: Columns, label: Array) -> None:
    found = np.unique(label[label >= 0])
    if len(found) < 2:
        column = roles["label"][0]
        state = f"is {found[0]} in every row" if len(found) else "is empty"
        raise InputError(
            f"{table.file}: the label {column!r} {state}. "
            f"A model needs both classes. To invent negatives, pass --column ignore={column}."
        )
