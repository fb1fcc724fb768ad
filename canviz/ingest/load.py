"""From the files that a user names to training, validation and test cases."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd
import pyarrow as pa

from canviz.data.log_cases import log_to_splits
from canviz.data.negatives import uniform
from canviz.data.options import DataOptions
from canviz.data.splits import Splits
from canviz.errors import InputError
from canviz.ingest.attributes import SideTable
from canviz.ingest.event_log import read_log
from canviz.ingest.fields import FieldPlanner
from canviz.ingest.options import FIELD_ROLES, Columns, Inputs, ReadOptions
from canviz.ingest.prepared import prepared_to_splits
from canviz.ingest.roles import find_column, main_roles, side_roles
from canviz.progress import Progress, silent
from canviz.tables.reader import preview_table, read_table
from canviz.tables.table import Account, Table
from canviz.tables.values import categories


@dataclass(frozen=True)
class Loaded:
    splits: Splits
    accounts: list[Account]
    roles: Columns
    field_columns: dict[str, str]  # by field name


def load(
    inputs: Inputs, read: ReadOptions, options: DataOptions, seed: int, progress: Progress = silent
) -> Loaded:
    progress("Reading", 0.0)
    first_rows = preview_table(inputs.data, read.encoding)
    items, users = (_optional(path, read) for path in (inputs.items, inputs.users))
    told, told_items, told_users = _share_out(read.columns, first_rows, items, users)
    roles = main_roles(first_rows, told)
    del first_rows
    if inputs.test and "history" not in roles:
        raise InputError(
            "--test goes with prepared rows, and no history column was recognised. An event log is "
            "split by time; for prepared rows, name the history with --column history=NAME."
        )
    item_table, user_table = (
        SideTable(table, side_roles(table, side, roles[side][0], own)) if table else None
        for table, side, own in ((items, "item", told_items), (users, "user", told_users))
    )
    sift = _user_sampler(roles["user"][0], read.sample_users, seed)
    table = read_table(inputs.data, read.encoding, sift)
    test = _optional(inputs.test, read)
    accounts = [found.account for found in (table, test, items, users) if found]

    progress("Making cases", 0.0)
    planner = FieldPlanner(read)
    if "history" in roles:
        sides = item_table, user_table
        splits = prepared_to_splits(table, test, roles, sides, planner, options, seed)
    else:
        log, notes = read_log(table, roles, item_table, user_table, planner, options)
        del table  # the text is several times the size of the log
        pa.default_memory_pool().release_unused()
        splits = log_to_splits(log, options, seed)
        splits = replace(splits, notes=(*notes, *splits.notes))
    splits = replace(splits, warnings=(*splits.warnings, *planner.warnings))
    return Loaded(splits, accounts, roles, {field.name: field.column for field in planner.placed})


def _optional(path: Path | None, read: ReadOptions) -> Table | None:
    return read_table(path, read.encoding) if path else None


def _share_out(
    told: Columns, main: Table, items: Table | None, users: Table | None
) -> tuple[Columns, Columns, Columns]:
    """Which table each `--column` speaks of: the main one, the item table or the user table."""
    shares: tuple[Columns, Columns, Columns] = ({}, {}, {})
    tables = (main, items, users)
    for role, names in told.items():
        for name in names:
            having = [n for n, table in enumerate(tables) if table and find_column(table, name)]
            if role in ("item_key", "user_key"):
                having = [1 if role == "item_key" else 2]
            elif role in ("name", "category") and 1 in having:
                having = [1]
            elif role not in FIELD_ROLES or not having or name.isdecimal():
                having = [0]
            for number in having:
                shares[number].setdefault(role, []).append(name)
    return shares


def _user_sampler(column: str, share: float, seed: int) -> Callable[[Table], None] | None:
    def sift(block: Table) -> None:
        ids = pd.Series(categories(block.rows[column]))
        draw = uniform(pd.util.hash_pandas_object(ids, index=False).to_numpy(), seed)
        block.drop("of users outside the sample", draw >= share)

    return sift if share < 1 else None
