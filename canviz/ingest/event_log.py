"""A table of events as a sorted, coded log."""

from dataclasses import replace

import numpy as np
import pandas as pd

from canviz.arrays import Array
from canviz.data.log_cases import Log, time_order
from canviz.data.options import DataOptions
from canviz.data.splits import Attributes, split_times
from canviz.errors import InputError
from canviz.ingest.attributes import Entities, SideTable
from canviz.ingest.fields import FieldPlanner, parse_field
from canviz.ingest.options import Columns
from canviz.ingest.roles import MAX_BEHAVIOUR_TYPES, field_columns
from canviz.ingest.rows import read_keys, read_second_label, require_two_classes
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
        table.drop("with no behaviour type", table.rows[roles["behaviour"][0]].isna().to_numpy())
    keys = read_keys(table, roles, planner.options)
    if keys.label is not None:
        require_two_classes(table, roles, keys.label)
    behaviour, behaviours = _behaviours(table, roles)
    user, item = (ids.codes.astype(np.int32) for ids in (keys.user, keys.item))
    ties = [user, item, behaviour, *([] if keys.label is None else [keys.label])]
    order = time_order(keys.time, *ties)
    time = keys.time[order]

    items = Entities("item", keys.item.categories, planner)
    users = Entities("user", keys.user.categories, planner)
    items.add_table(item_table)
    users.add_table(user_table)
    if "name" in roles:
        items.add_names(table.rows[roles["name"][0]].iloc[order], item[order])
    training = order[: np.searchsorted(time, split_times(time, options)[0])]
    columns = field_columns(table, roles) + roles.get("quantity", [])
    context = Attributes(pd.DataFrame(index=pd.RangeIndex(len(order))))
    for placed in planner.place_row_columns(
        table, roles, columns, training, (user, item), keys.label
    ):
        values = parse_field(table.rows[placed.column], placed.kind, planner.options)
        values = values.iloc[order].reset_index(drop=True)
        if placed.side == "context":
            context.values[placed.name], context.kinds[placed.name] = values, placed.kind
        else:
            entities, key = (items, item) if placed.side == "item" else (users, user)
            entities.add(placed, values, key[order])
    log = Log(
        user=user[order],
        item=item[order],
        time=time,
        behaviour=behaviour[order],
        label=None if keys.label is None else keys.label[order],
        context=context,
        behaviours=behaviours,
        user_ids=keys.user.categories,
        users=users.attributes,
        catalogue=items.catalogue,
        clock=keys.clock,
    )
    if "second_label" in roles:
        second = read_second_label(table, roles, planner.options)[order]
        log = replace(log, second_label=second, second_name=roles["second_label"][0])
    return log, items.notes + users.notes


def _behaviours(table: Table, roles: Columns) -> tuple[Array, list[str]]:
    if "behaviour" not in roles:
        return np.zeros(len(table.rows), np.int8), ["click" if "label" in roles else "history"]
    column = roles["behaviour"][0]
    codes, written = pd.factorize(table.rows[column])
    types = categories(keywords(pd.Series(written, dtype="str"))).take(codes)
    if len(types.categories) > MAX_BEHAVIOUR_TYPES:
        raise InputError(
            f"Column {column!r} has {len(types.categories):,} behaviour types; the limit is "
            f"{MAX_BEHAVIOUR_TYPES}. Merge some, or pass --column ignore={column}."
        )
    counts = (f"{name} {count:,}" for name, count in types.value_counts().items())
    table.account.columns[column] = f"behaviour ({', '.join(counts)})"
    return types.codes, types.categories.tolist()
