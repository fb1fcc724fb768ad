"""The roles of every file of one training, each of which has its own."""

import re
from dataclasses import dataclass

import pandas as pd

from canviz.ingest.evidence import frequencies, lists_in
from canviz.ingest.options import FIELD_ROLES, Columns, ReadOptions
from canviz.ingest.roles.guess import find_column
from canviz.ingest.roles.main import guess_roles
from canviz.ingest.roles.side import guess_side_roles
from canviz.ingest.shapes import fold_role_columns, without_outcomes
from canviz.tables.column import Column
from canviz.tables.table import Table


@dataclass(frozen=True)
class FileRoles:
    main: Columns
    items: Columns
    users: Columns


def guess_file_roles(
    main: Table, items: Table | None, users: Table | None, read: ReadOptions, strict: bool = True
) -> FileRoles:
    """The roles in the main file, and in the item and user tables if there are any."""
    told = _share_out(read, main, items, users)
    known_items = None
    if items and main.has_header:  # its key may tell which column is the item
        key = guess_side_roles(items, "item", told.items, strict=False)["item"][0]
        known_items = frequencies(items[key])
    roles = guess_roles(main, told.main, strict=strict, known_items=known_items)
    sample, folded = fold_role_columns(main.sample(), roles)
    item_ids, user_ids = _ids(sample, folded, "item", "shown"), _ids(sample, folded, "user")
    # Choices in a log make their own histories. Impressions and rows with no time need one.
    needs_history = bool({"label", "shown"} & roles.keys()) or "time" not in roles
    candidates: pd.Series | None = None
    if needs_history and item_ids is not None:
        candidates = frequencies(item_ids)
    return FileRoles(
        roles,
        guess_side_roles(items, "item", told.items, item_ids, strict=strict) if items else {},
        guess_side_roles(users, "user", told.users, user_ids, candidates, strict) if users else {},
    )


def _ids(table: Table, roles: Columns, *named: str) -> Column | None:
    column = next((table[roles[role][0]] for role in named if role in roles), None)
    lists = None if column is None else lists_in(column)
    return without_outcomes(lists.entries) if lists else column


def _share_out(
    read: ReadOptions, main: Table, items: Table | None, users: Table | None
) -> FileRoles:
    """`columns` is the main file's. A header in it also reaches a side table that has that header,
    and so does a name or a category, unless the side table was given roles of its own."""
    shares: dict[str, Columns] = {"main": {}, "item": {}, "user": {}}
    tables = {"main": main, "item": items, "user": users}
    for role, names in read.columns.items():
        if not names:
            shares["main"][role] = []
        for name in names:
            if role in ("item_key", "user_key"):
                side = role.removesuffix("_key")
                shares[side][side] = [name]
                continue
            by_place = re.fullmatch(r"(column )?\d+", name)
            having = [side for side, table in tables.items() if table and find_column(table, name)]
            if "main" in having:
                having = [side for side in having if not getattr(read, f"{side}_columns", None)]
            if role in ("name", "category") and "item" in having:
                guessed = by_place and guess_roles(main, {}, strict=False).get(role)
                having = ["main" if guessed == [find_column(main, name)] else "item"]
            elif role not in FIELD_ROLES or by_place or not having:
                having = ["main"]
            for side in having:
                shares[side].setdefault(role, []).append(name)
    return FileRoles(
        shares["main"], shares["item"] | read.item_columns, shares["user"] | read.user_columns
    )
