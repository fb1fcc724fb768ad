"""The roles that a user gave, and the state of the guess at the others."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from canviz.errors import InputError
from canviz.ingest.evidence import (
    frequencies,
    holds_dates,
    in_order,
    is_numeric,
    lists_in,
    readable_times,
)
from canviz.ingest.headers import ROLE_HEADERS, header_key, leaf, plain_key
from canviz.ingest.options import FIELD_ROLES, Columns
from canviz.tables.column import Column
from canviz.tables.lists import Lists
from canviz.tables.table import Table

SEVERAL = ("time", "history", "shown", "quantity", *FIELD_ROLES)

Flag = Callable[[str, str], str]
"""Spells how a user gives a column a role, for messages."""


def command_flag(role: str, column: str, option: str = "--column") -> str:
    return f'{option} {role}="{column}"' if " " in column else f"{option} {role}={column}"


def keyword_flag(role: str, column: str) -> str:
    return f'{role}="{column}"'


def find_column(table: Table, name: str) -> str | None:
    """By exact header, then by header in any spelling, then by position."""
    columns = table.names
    bare = re.sub(r":(token|float)(_seq)?$", "", name)
    alike = [column for column in columns if header_key(column) == header_key(bare)]
    if name in columns or alike:
        return name if name in columns else alike[0]
    return columns[int(name) - 1] if name.isdecimal() and 1 <= int(name) <= len(columns) else None


def resolve(table: Table, told: Columns, flag: Flag = command_flag) -> Columns:
    """The told roles, under the table's own names for its columns."""
    roles: Columns = {}
    for role, names in told.items():
        if len(names) > 1 and role not in SEVERAL:
            raise InputError(f"{flag(role, 'NAME')} is given more than once.")
        roles[role] = []
        for name in names:
            column = find_column(table, name)
            if column is None:
                raise InputError(
                    f"{flag(role, name)}: {table.file} has no such column. "
                    f"{listing(table)} Positions count from 1."
                )
            for other, taken in roles.items():
                if column in taken and {role, other} != {"item", "name"}:
                    raise InputError(f"Column {column!r} is given two roles: {other} and {role}.")
            roles[role].append(column)
    return roles


def require_roles(
    table: Table, roles: Columns, needed: Sequence[str], flag: Flag = command_flag
) -> None:
    for role in needed:
        if not roles.get(role):
            raise InputError(
                f"{table.file}: no {role} column was recognised. {listing(table)} "
                f"Name it with {flag(role, 'NAME')}."
            )


def unassigned(table: Table, roles: Columns) -> list[str]:
    taken = {column for columns in roles.values() for column in columns}
    return [column for column in table.names if column not in taken]


def field_columns(table: Table, roles: Columns) -> list[str]:
    """The columns that may become fields, in an order that the file's does not affect."""
    told = [c for role in FIELD_ROLES if role != "ignore" for c in roles.get(role, [])]
    return roles.get("category", []) + sorted(told + unassigned(table, roles), key=header_key)


def listing(table: Table) -> str:
    columns = table.names if len(table.names) <= 30 else [*table.names[:30], "..."]
    return f"Its columns are: {', '.join(columns)}."


@dataclass
class Guess:
    """A sample of a table, and the roles that are settled so far."""

    table: Table
    roles: Columns
    flag: Flag = command_flag
    strict: bool = True  # otherwise, a role with split evidence is left open
    known_items: pd.Series | None = None  # the `frequencies` of item ids, from another table
    labelled: bool = False  # the rows are known to be cases, though their label may be absent

    @cached_property
    def lists(self) -> dict[str, Lists]:
        """The columns that plainly hold lists."""
        found = {name: lists_in(self.table[name]) for name in self.table.names}
        return {name: lists for name, lists in found.items() if lists is not None}

    @cached_property
    def lists_of_times(self) -> list[str]:
        """The lists that are in order, and hold dates, or numbers under a time's header."""
        named, found = self.hinted("time", list(self.lists))[0], []
        for name, lists in self.lists.items():
            entries, row = lists.take(np.arange(min(len(lists.index), 500))).spread()
            plausible = holds_dates(entries) or (name in named and is_numeric(entries))
            if plausible and in_order(readable_times(entries), row):
                found.append(name)
        return found

    @property
    def free(self) -> list[str]:
        return unassigned(self.table, self.roles)

    @property
    def free_values(self) -> list[str]:
        """The free columns that hold one value a row."""
        return [name for name in self.free if name not in self.lists]

    @property
    def candidates(self) -> pd.Series | None:
        """The `frequencies` of the candidate items' ids."""
        if self.roles.get("shown"):
            return self.known_items
        item = self.column("item")
        return self.known_items if item is None else frequencies(item)

    def column(self, role: str) -> Column | None:
        return self.table[self.roles[role][0]] if self.roles.get(role) else None

    def hinted(self, role: str, columns: list[str] | None = None) -> list[list[str]]:
        """The free columns whose header suggests the role, in groups from surest to least sure."""
        columns = self.free_values if columns is None else columns
        levels: list[list[str]] = [[] for _ in ROLE_HEADERS[role]]
        for name in columns if self.table.has_header else ():
            fits = [bool(re.fullmatch(p, plain_key(name))) for p in ROLE_HEADERS[role]]
            # `context.user_id` is a user id, but `device.type` is no type of behaviour.
            fits[0] |= bool(re.fullmatch(ROLE_HEADERS[role][0], plain_key(leaf(name))))
            if any(fits):
                levels[fits.index(True)].append(name)
        return levels

    def settle(self, role: str, columns: list[str], why: str = "") -> None:
        """Give the role to the one column that fits. With several, the user must choose."""
        if len(columns) == 1:
            self.roles[role] = columns
        elif columns and self.strict:
            raise InputError(
                f"{self.table.file}: {' and '.join(map(repr, columns))} could each be the {role} "
                f"column{why}. Settle it with {' or '.join(self.flag(role, c) for c in columns)}."
            )
