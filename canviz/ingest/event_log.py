"""A table of events as a sorted, coded log."""

import numpy as np
import pandas as pd

from canviz.arrays import Array
from canviz.data.impressions import describing_rows, join_clicks
from canviz.data.log import Log, Rows
from canviz.data.log_cases import time_order
from canviz.data.options import DataOptions
from canviz.data.splits import Attributes, split_times
from canviz.errors import InputError
from canviz.ingest.attributes import Entities, SideTable
from canviz.ingest.fields import FieldPlanner, Keyed, parse_detail, parse_field
from canviz.ingest.options import Columns
from canviz.ingest.roles.guess import field_columns
from canviz.ingest.rows import read_keys, read_second_label, require_two_classes
from canviz.tables.limits import MAX_BEHAVIOUR_TYPES
from canviz.tables.table import Table
from canviz.tables.values import categories, keywords


def read_log(
    table: Table,
    roles: Columns,
    item_table: SideTable | None,
    user_table: SideTable | None,
    planner: FieldPlanner,
    options: DataOptions,
) -> tuple[Log, list[str]]:
    """The log, and notes on it."""
    if "behaviour" in roles:
        table.drop("with no behaviour type", table[roles["behaviour"][0]].missing)
    keys = read_keys(table, roles, planner.options)
    behaviour, behaviours = _behaviours(table, roles)
    user, item = (ids.codes.astype(np.int32) for ids in (keys.user, keys.item))
    ties = [user, item, behaviour, *([] if keys.label is None else [keys.label])]
    order = time_order(keys.time, *ties)
    second = read_second_label(table, roles, planner.options) if "second_label" in roles else None
    rows = Rows(
        user=user[order],
        item=item[order],
        time=keys.time[order],
        behaviour=behaviour[order],
        behaviours=behaviours,
        clock=keys.clock,
        label=None if keys.label is None else keys.label[order],
        second_label=None if second is None else second[order],
    )
    rows, notes = join_clicks(rows, options)
    label = None  # in the table's order
    if rows.label is not None:
        label = np.empty_like(rows.label)
        label[order] = rows.label
        if "label" in roles:
            require_two_classes(table, roles, label)

    items = Entities("item", keys.item.categories, planner)
    users = Entities("user", keys.user.categories, planner)
    items.add_table(item_table)
    users.add_table(user_table)
    if "name" in roles:
        items.add_names(table[roles["name"][0]], item, order)
    # A joined case has its impression's columns, so those rows alone are judged.
    judged = slice(None) if rows.shown is None else rows.shown
    time = rows.time[judged]
    training = order[judged][: np.searchsorted(time, split_times(time, options)[0])]
    columns = field_columns(table, roles) + roles.get("quantity", [])
    if rows.shown is not None:
        columns = _filled_in(table, columns, order[rows.shown])
    context = Attributes(pd.DataFrame(index=pd.RangeIndex(len(order))))
    keyed = Keyed(user, item, keys.time)
    for placed in planner.place_row_columns(table, roles, columns, training, keyed, label):
        values = parse_field(table[placed.column], placed.kind, planner.options)
        values = values.iloc[order].reset_index(drop=True)
        if placed.side == "context":
            context.values[placed.name], context.kinds[placed.name] = values, placed.kind
        else:
            entities, key = (items, rows.item) if placed.side == "item" else (users, rows.user)
            entities.add(placed, values.where(describing_rows(rows, key)), key)
    second_name = roles["second_label"][0] if "second_label" in roles else None
    details = pd.DataFrame({c: parse_detail(table[c]).array.take(order) for c in planner.details})
    details = details.loc[:, [details[c].iloc[rows.acts].nunique() > 1 for c in details]]
    for column in details:
        table.account.columns[column] += ". It is shown with each behaviour"
    log = Log(
        rows, context, keys.user.categories, users.attributes, items.catalogue, details, second_name
    )
    return log, items.notes + users.notes + notes


def _filled_in(table: Table, columns: list[str], impressions: Array) -> list[str]:
    """The columns that have a value in some impression's row."""
    empty = [c for c in columns if table[c].missing[impressions].all()]
    table.account.columns |= dict.fromkeys(empty, "left out: no impression has a value")
    return [column for column in columns if column not in empty]


def _behaviours(table: Table, roles: Columns) -> tuple[Array, list[str]]:
    if "behaviour" not in roles:
        return np.zeros(len(table), np.int8), ["click" if "label" in roles else "history"]
    column = roles["behaviour"][0]
    types = categories(table[column], keywords)
    if len(types.categories) > MAX_BEHAVIOUR_TYPES:
        raise InputError(
            f"Column {column!r} has {len(types.categories):,} behaviour types; the limit is "
            f"{MAX_BEHAVIOUR_TYPES}. If it is no type of behaviour, pass --column behaviour=none."
        )
    counts = (f"{name} {count:,}" for name, count in types.value_counts().items())
    table.account.columns[column] = f"behaviour ({', '.join(counts)})"
    return types.codes, types.categories.tolist()
