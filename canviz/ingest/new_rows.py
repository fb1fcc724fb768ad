"""Prepared rows, read in the terms of a run that is already trained."""

from dataclasses import replace

import numpy as np
import pandas as pd

from canviz.arrays import Array
from canviz.data.batch import Dataset
from canviz.data.cases import Cases, case_table
from canviz.data.clock import CLOCK_FIELDS, clock_fields
from canviz.data.schema import UNKNOWN
from canviz.errors import InputError
from canviz.ingest.attributes import Entities
from canviz.ingest.fields import FieldPlanner, Placed, parse_field
from canviz.ingest.headers import header_key
from canviz.ingest.histories import HistoryColumn, as_events, read_histories, use_lists_beside
from canviz.ingest.options import Columns, ReadOptions
from canviz.ingest.roles import find_column, guess_main_roles, require_roles
from canviz.ingest.rows import read_times
from canviz.tables.table import Table
from canviz.tables.values import identifiers


def read_new_rows(
    table: Table,
    known: Dataset,
    users: pd.DataFrame,
    trained_roles: Columns,
    field_columns: dict[str, str],
    options: ReadOptions,
) -> tuple[Dataset, Array, list[str]]:
    """The rows as cases, which of the table's rows those are, and notes."""
    roles = _roles(table, known, trained_roles, options)
    usable = table.rows[roles["item"][0]].notna().to_numpy()
    table.drop("with no item, left without a score", ~usable)
    if not usable.any():
        raise InputError(f"{table.account.file} has no row with an item.")
    user, item = (identifiers(table.rows[roles[role][0]]) for role in ("user", "item"))
    candidates = known.item_rows.append(item.categories).unique()
    found, notes = read_histories(table.rows, roles["history"], candidates, options, known.schema)
    histories = _in_run_order(found, known, table)
    ids = candidates.append([history.entries.cat.categories for history in histories]).unique()
    candidate = ids.get_indexer(item.categories)[item.codes]
    time = read_times(table, roles, options).seconds

    items = Entities("item", ids, FieldPlanner(options))
    placed, columns = [], {"user": pd.Series(user)}
    for field in known.schema.fields[1:]:
        column = find_column(table, field_columns.get(field.name, field.name))
        cells = None if column is None else parse_field(table.rows[column], field.kind, options)
        if field.side == "item":
            placed.append(Placed(column or field.name, field.name, "item", field.kind))
            items.add(placed[-1], known.item_fields[field.name], np.arange(len(known.items)))
            if cells is not None:
                items.add(placed[-1], cells, candidate)
        elif field.name in CLOCK_FIELDS:
            columns[field.name] = pd.Series(clock_fields(time)[field.name])
        elif field.name == "user":
            continue
        elif cells is not None:
            columns[field.name] = cells
        elif field.name in users:
            row = pd.Index(users["user"]).get_indexer(pd.Index(user.astype("str")))
            columns[field.name] = pd.Series(users[field.name].array.take(row, allow_fill=True))
        else:
            raise InputError(
                f"{table.account.file} lacks the column {field_columns[field.name]!r}, "
                "which the models were trained with."
            )
    for history in histories:
        use_lists_beside(history, table, placed, items)
    if CLOCK_FIELDS[0] in columns and np.isnan(time).any():
        notes.append(f"{np.isnan(time).sum():,} rows have no time: weekday and hour are unknown.")

    outcomes = case_table(user, candidate, time, np.zeros(len(candidate)))
    cases = Cases(outcomes, pd.DataFrame(columns), *as_events(histories, ids))
    cases = cases.without_repeats() if known.schema.drop_repeats else cases
    data = replace(
        known,
        items=items.catalogue.table,
        item_fields=items.attributes.values.assign(item=ids),
        cases=cases.cut_to([sequence.limit for sequence in known.schema.sequences]),
    )
    unknown = data.encoded_items["item"][candidate] == UNKNOWN
    notes.append(f"{unknown.mean():.1%} of the candidates are outside the run's vocabulary.")
    return data, usable, notes


def _roles(table: Table, known: Dataset, trained: Columns, options: ReadOptions) -> Columns:
    """As told; else as in training, where the file has those columns; else guessed."""
    told = {column for columns in options.columns.values() for column in columns}
    same = {
        role: columns
        for role, columns in trained.items()
        if role in ("user", "item", "time", "history")
        and all(find_column(table, column) and column not in told for column in columns)
    }
    named = [s.name for s in known.schema.sequences if find_column(table, s.name)]
    if len(named) == len(known.schema.sequences) > 1:
        same.setdefault("history", named)
    roles = guess_main_roles(table, same | options.columns, prepared=True)
    if "history" not in same | options.columns:  # histories of one item do not look like lists
        spelt = [f"hist_{s.name}{end}" for s in known.schema.sequences for end in ("", "_times")]
        found = filter(None, (find_column(table, name) for name in spelt))
        if histories := list(dict.fromkeys([*roles.get("history", []), *found])):
            roles["history"] = histories
    require_roles(table, roles, ("user", "item", "history"))
    for role in ("user", "item", "time", "history"):
        table.account.columns |= dict.fromkeys(roles.get(role, []), role)
    return roles


def _in_run_order(found: list[HistoryColumn], known: Dataset, table: Table) -> list[HistoryColumn]:
    names = [sequence.name for sequence in known.schema.sequences]
    if len(found) == len(names) == 1:
        return found
    by_name = {
        header_key(key): history for history in found for key in (history.name, history.column)
    }
    for name in names:
        if header_key(name) not in by_name:
            raise InputError(
                f"{table.account.file} has no history for the behaviour type {name!r}. "
                f"Give it a column called hist_{name.replace(' ', '_')}."
            )
    return [by_name[header_key(name)] for name in names]
