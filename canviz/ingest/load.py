"""From the files that a user names to training, validation and test cases."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from canviz.data.log_cases import log_to_splits
from canviz.data.negatives import uniform
from canviz.data.options import DataOptions
from canviz.data.splits import Splits
from canviz.errors import InputError
from canviz.ingest.attributes import SideTable
from canviz.ingest.event_log import read_log
from canviz.ingest.evidence import lists_in
from canviz.ingest.example import example_case
from canviz.ingest.fields import FieldPlanner
from canviz.ingest.histories import lists_beside
from canviz.ingest.options import Columns, Inputs, ReadOptions
from canviz.ingest.prepared import prepared_to_splits
from canviz.ingest.roles.files import FileRoles, guess_file_roles
from canviz.ingest.roles.guess import find_column, require_roles, unassigned
from canviz.ingest.shapes import fold_role_columns, unfold
from canviz.progress import Progress, silent
from canviz.tables.lists import read_lists
from canviz.tables.reader import preview_table, read_table
from canviz.tables.table import Account, Table
from canviz.tables.values import categories, identifiers


@dataclass(frozen=True)
class Loaded:
    splits: Splits
    accounts: list[Account]
    read: ReadOptions  # with every column's role spelt out
    field_columns: dict[str, str]  # by field name
    has_users: bool  # if not, each row stands for another user
    example: str  # one real case, in words


def load(
    inputs: Inputs,
    read: ReadOptions,
    options: DataOptions,
    seed: int,
    progress: Progress = silent,
    preview: bool = False,
) -> Loaded:
    """Read the files, work out what their columns mean, and make the cases.

    Args:
        preview: Use only the first rows of a long main file, to show how it would be read.
    """
    progress("Reading", 0.0)
    table = preview_table(inputs.data, read.encoding)
    items, users, test = (
        _optional(path, read) for path in (inputs.items, inputs.users, inputs.test)
    )
    found = guess_file_roles(table, items, users, read)
    _require_a_shape(table, found, has_test=test is not None)
    sift = _user_sampler(table, found.main, read.sample_users, seed)
    if not (table.whole or preview):
        table = read_table(inputs.data, read.encoding, sift, progress=progress)
    elif sift:
        sift(table)

    progress("Making cases", 0.0)
    test = test and _in_terms_of(test, table, found.main)
    accounts = [part.account for part in (table, test, items, users) if part]
    table, roles = unfold(table, found.main)
    if "shown" in found.main and "label" not in roles:
        raise InputError(f"{inputs.data.name}: name the clicks with --column clicked=NAME.")
    test = test and _unfolded_test(test, found.main, roles)
    accounts += [part.account for part in (table, test) if part and part.account not in accounts]
    item_table = SideTable(items, found.items) if items else None
    user_table = SideTable(*fold_role_columns(users, found.users)) if users else None
    if user_table and "history" in user_table.roles:
        table = _with_users_lists(table, roles, user_table)
        test = test and _with_users_lists(test, roles, user_table)
        roles = roles | {"history": roles.get("history", []) + user_table.roles["history"]}
        lists = [
            name for name in user_table.table.names if name in table.names and table[name].is_list
        ]
        user_table = replace(user_table, roles=user_table.roles | {"history": lists})

    planner = FieldPlanner(read)
    if "history" in roles:
        splits = prepared_to_splits(
            table, test, roles, (item_table, user_table), planner, options, seed
        )
    else:
        log, notes = read_log(table, roles, item_table, user_table, planner, options)
        del table  # the text is several times the size of the log
        pa.default_memory_pool().release_unused()
        splits = log_to_splits(log, options, seed)
        splits = replace(splits, notes=(*notes, *splits.notes))
    splits = replace(splits, warnings=(*splits.warnings, *planner.warnings))
    spelt_out = {"columns": found.main, "item_columns": found.items, "user_columns": found.users}
    return Loaded(
        splits,
        accounts,
        read.model_copy(update=spelt_out),
        {field.name: field.column for field in planner.placed},
        "user" in roles,
        example_case(splits.test, "user" in roles, splits.clock, splits.negatives == "invented"),
    )


def _optional(path: Path | None, read: ReadOptions) -> Table | None:
    return read_table(path, read.encoding) if path else None


def _require_a_shape(table: Table, found: FileRoles, has_test: bool) -> None:
    """Prepared rows need an item. An event log needs a user and a time too."""
    roles, prepared = found.main, "history" in found.main or "history" in found.users
    needed = [] if "shown" in roles else ["item"]
    nested = "item" in roles and lists_in(table.sample()[roles["item"][0]]) is not None
    if "history" in found.users:
        needed.append("user")
    elif not prepared and not nested:
        needed = ["user", *needed, "time"]
    require_roles(table, roles, needed)
    if has_test and not prepared:
        raise InputError(
            "--test goes with prepared rows, and no history column was recognised. An event log is "
            "split by time; for prepared rows, name the history with --column history=NAME."
        )


def _in_terms_of(test: Table, table: Table, roles: Columns) -> Table:
    """The test rows, under the training file's headers."""
    ignored = roles.get("ignore", [])
    columns = {}
    for name in table.names:
        if match := find_column(test, name):
            columns[name] = test.rows[match]
        elif name not in ignored:
            raise InputError(f"{test.file} lacks the column {name!r} of the training file.")
    return replace(test, rows=pa.table(columns))


def _unfolded_test(test: Table, found: Columns, unfolded: Columns) -> Table:
    rows, roles = unfold(test, found)
    if "label" in unfolded and "label" not in roles:
        raise InputError(f"{test.file} does not say which of the items shown were clicked.")
    return rows


def _with_users_lists(table: Table, roles: Columns, users: SideTable) -> Table:
    """Each row with its user's history, and the lists beside that, from the user table."""
    source, histories = users.table, users.roles["history"]
    ours, theirs = identifiers(table[roles["user"][0]]), identifiers(source[users.roles["user"][0]])
    keyed = np.flatnonzero(~theirs.isna() & ~pd.Series(theirs).duplicated().to_numpy())
    found = pd.Index(theirs[keyed].astype("str")).get_indexer(ours.categories)
    row = np.r_[np.r_[keyed, -1][found], -1][ours.codes]
    free = unassigned(source, users.roles)
    columns = {}
    for name in [*histories, *lists_beside(source.sample(), histories, free, pd.Index([]))]:
        if name in table.names:
            raise InputError(f"{table.file} and {source.file} both have {name!r}. Rename one.")
        lists = read_lists(source[name])
        empty = len(lists.sizes) - 1
        columns[name] = replace(lists, index=np.r_[lists.index, empty][row]).as_cells()
    return table.with_columns(columns)


def _user_sampler(
    table: Table, roles: Columns, share: float, seed: int
) -> Callable[[Table], None] | None:
    if share == 1:
        return None
    require_roles(table, roles, ["user"])

    def sift(block: Table) -> None:
        ids = pd.Series(categories(block[roles["user"][0]]))
        draw = uniform(pd.util.hash_pandas_object(ids, index=False).to_numpy(), seed)
        block.drop("of users outside the sample", draw >= share)

    return sift
