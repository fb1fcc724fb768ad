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
from canviz.ingest.beside import use_lists_beside
from canviz.ingest.fields import FieldPlanner, Placed, parse_field
from canviz.ingest.headers import header_key
from canviz.ingest.histories import HistoryColumn, as_events, read_histories
from canviz.ingest.options import SLATE_ROLES, Columns, ReadOptions
from canviz.ingest.roles.guess import find_column, require_roles, resolve, unassigned
from canviz.ingest.roles.main import guess_roles
from canviz.ingest.rows import note_roles, read_times, read_users
from canviz.tables.table import Table
from canviz.tables.values import identifiers


def read_new_rows(
    table: Table,
    known: Dataset,
    users: pd.DataFrame,
    roles: Columns,
    field_columns: dict[str, str],
    options: ReadOptions,
) -> tuple[Dataset, Array, list[str]]:
    """The rows as cases, which of the table's rows those are, and notes."""
    note_roles(table, {role: roles.get(role, []) for role in ("user", "item", "time", "history")})
    usable = ~table[roles["item"][0]].missing
    table.drop("with no item, left without a score", ~usable)
    if not usable.any():
        raise InputError(f"{table.file} has no row with an item.")
    user, item = read_users(table, roles), identifiers(table[roles["item"][0]])
    candidates = known.item_rows.append(item.categories).unique()
    fields = {find_column(table, column) for column in field_columns.values()}
    free = [column for column in unassigned(table, roles) if column not in fields]
    found, notes = read_histories(table, roles["history"], free, candidates, options)
    histories = _in_run_order(found, known, table)
    ids = candidates.append([history.entries.categories for history in histories]).unique()
    candidate = ids.get_indexer(item.categories)[item.codes]
    times = read_times(table, roles, options)
    time = times.seconds

    items = Entities("item", ids, FieldPlanner(options))
    placed, columns = [], {"user": pd.Series(user)}
    for field in known.schema.fields[1:]:
        column = find_column(table, field_columns.get(field.name, field.name))
        cells = None if column is None else parse_field(table[column], field.kind, options)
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
                f"{table.file} lacks the column {field_columns[field.name]!r}, "
                "which the models were trained with."
            )
    for history in histories:
        use_lists_beside(history, table, placed, items, times.clock)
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


def find_new_roles(table: Table, known: Dataset, trained: Columns, options: ReadOptions) -> Columns:
    """As told; else as in training, where the file has those columns; else guessed."""
    told = {column for columns in options.columns.values() for column in columns}
    same = {
        role: columns
        for role, columns in trained.items()
        if role in ("user", "item", "time", "history", *SLATE_ROLES)
        and all(find_column(table, column) and column not in told for column in columns)
    }
    if "item" in options.columns:
        same = {role: columns for role, columns in same.items() if role not in SLATE_ROLES}
    # A few rows are too little evidence to guess from, so a header that names a sequence decides.
    named = [
        next(filter(None, (find_column(table, name) for name in (f"hist_{s.name}", s.name))), None)
        for s in known.schema.sequences
    ]
    if all(named):
        same.setdefault("history", list(map(str, named)))
    given: Columns = same | options.columns | {"label": [], "behaviour": []}
    if "shown" in given:
        given.setdefault("clicked", [])  # new impressions need no outcome
    items = pd.Series(1 / len(known.items), known.item_rows)
    roles = guess_roles(table, given, known_items=items, labelled=True)
    if len(given.get("history", [])) == len(known.schema.sequences):
        roles["history"] = resolve(table, {"history": given["history"]})["history"]
    by_user = "user" in trained and any(field.side == "user" for field in known.schema.fields)
    needed = ["user"] if by_user else []
    require_roles(table, roles, [*needed, *([] if "shown" in roles else ["item"]), "history"])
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
                f"{table.file} has no history for the behaviour type {name!r}. "
                f"Give it a column called hist_{name.replace(' ', '_')}."
            )
    return [by_name[header_key(name)] for name in names]
