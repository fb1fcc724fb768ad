"""Which column plays which role: as told, else by header, else by content."""

import re

import numpy as np
import pandas as pd

from canviz.errors import InputError
from canviz.ingest.fields import dependence
from canviz.ingest.headers import HISTORY, HISTORY_SIZE, ROLE_HEADERS, header_key
from canviz.ingest.options import FIELD_ROLES, Columns
from canviz.tables.table import LIST_SEPARATOR, Table
from canviz.tables.times import is_time_of_day, parse_times
from canviz.tables.values import keywords, labels, numbers, split_lists

MAX_BEHAVIOUR_TYPES = 8
SAMPLE_ROWS = 20_000
_SINGLE_ROLES = (
    "user",
    "item",
    "behaviour",
    "label",
    "second_label",
    "name",
    "category",
    "item_key",
    "user_key",
)
_PLAUSIBLE_DATES = (6.3e8, 2.3e9)  # 1990 to 2042


def find_column(table: Table, name: str) -> str | None:
    """By exact header, then by header in any spelling, then by position."""
    columns = list(table.rows.columns)
    bare = re.sub(r":(token|float)(_seq)?$", "", name)
    alike = [column for column in columns if header_key(column) == header_key(bare)]
    if name in columns or alike:
        return name if name in columns else alike[0]
    return columns[int(name) - 1] if name.isdecimal() and 1 <= int(name) <= len(columns) else None


def resolve(table: Table, told: Columns) -> Columns:
    roles: Columns = {}
    for role, names in told.items():
        if len(names) > 1 and role in _SINGLE_ROLES:
            raise InputError(f"--column {role} is given more than once.")
        for name in names:
            column = find_column(table, name)
            if column is None:
                raise InputError(
                    f"--column {role}={name}: {table.account.file} has no such column. "
                    f"{_listing(table)} Positions count from 1."
                )
            for other, taken in roles.items():
                if column in taken and {role, other} != {"item", "name"}:
                    raise InputError(f"Column {column!r} is given two roles: {other} and {role}.")
            roles.setdefault(role, []).append(column)
    return roles


def unassigned(table: Table, roles: Columns) -> list[str]:
    taken = {column for columns in roles.values() for column in columns}
    return [column for column in table.rows.columns if column not in taken]


def field_columns(table: Table, roles: Columns) -> list[str]:
    """The columns that may become fields, in an order that the file's does not affect."""
    told = [c for role in FIELD_ROLES if role != "ignore" for c in roles.get(role, [])]
    return roles.get("category", []) + sorted(told + unassigned(table, roles), key=header_key)


def main_roles(table: Table, told: Columns) -> Columns:
    """The roles in an event log or in prepared rows."""
    roles = guess_main_roles(table, told)
    require_roles(table, roles, ("user", "item", "label" if "history" in roles else "time"))
    return roles


def require_roles(table: Table, roles: Columns, needed: tuple[str, ...]) -> None:
    for role in needed:
        if role not in roles:
            raise InputError(
                f"{table.account.file}: no {role} column was recognised. {_listing(table)} "
                f"Name it with --column {role}=NAME."
            )


def guess_main_roles(
    table: Table, told: Columns, strict: bool = True, prepared: bool = False
) -> Columns:
    """As many roles as can be told. Unless `strict`, an ambiguous one is left open."""
    roles = resolve(table, told)
    rows = table.rows.iloc[:: len(table.rows) // SAMPLE_ROWS + 1]
    if table.has_header:
        for role in ROLE_HEADERS:
            _guess_by_header(table, rows, roles, role, strict)
        if "item" not in roles and "name" in roles:
            roles["item"] = roles["name"]
    prepared = prepared or "label" in roles
    if "history" not in roles and (
        found := [c for c in unassigned(table, roles) if _is_history(rows, c, roles, prepared)]
    ):
        roles["history"] = found
    if not table.has_header:
        _guess_by_content(table, rows, roles)
    return roles


def side_roles(table: Table, side: str, main_column: str, told: Columns) -> Columns:
    """The roles in an item or user table. Its key goes by the role `side`."""
    roles = resolve(table, told)
    if key := roles.pop(f"{side}_key", None):
        roles[side] = key
    elif table.has_header and (same := find_column(table, main_column)):
        roles[side] = [same]
    for role in (side, "name", "category") if side == "item" else (side,):
        _guess_by_header(table, table.rows, roles, role, strict=False)
    if side not in roles:
        roles[side] = [find_column(table, "id") or table.rows.columns[0]]
    if side == "item" and not table.has_header:
        texts = [c for c in unassigned(table, roles) if not _is_numeric(table.rows[c])]
        for column in texts:
            distinct = table.rows[column].nunique() > len(table.rows) / 2
            roles.setdefault("name" if distinct else "category", [column])
    return roles


def _listing(table: Table) -> str:
    columns = list(table.rows.columns)
    return f"Its columns are: {', '.join(columns[:30])}{', ...' * (len(columns) > 30)}."


def _guess_by_header(
    table: Table, rows: pd.DataFrame, roles: Columns, role: str, strict: bool
) -> None:
    if role in roles:
        return
    free = unassigned(table, roles)
    levels = [
        [c for c in free if re.fullmatch(pattern, header_key(c)) and _fits(rows[c], role, level)]
        for level, pattern in enumerate(ROLE_HEADERS[role])
    ]
    if role == "time":
        named = {column for level in levels for column in level}
        dated = [c for c in named if rows[c].notna().mean() > 0.9 and _holds_dates(rows[c])]
        clocks = [column for column in named if is_time_of_day(rows[column])]
        if len(clocks) == len(dated) == 1:
            roles[role] = dated + clocks
            return
        # Real dates beat a likelier header: "time" may be seconds watched.
        levels = [[c for c in level if c in dated] for level in levels] if dated else levels[:-1]
    found = next((level for level in levels if level), [])
    if len(found) > 1 and role in ("user", "item", "time", "label", "behaviour"):
        if strict:
            flags = " or ".join(f"--column {role}={_quoted(column)}" for column in found)
            raise InputError(
                f"{table.account.file}: {' and '.join(map(repr, found))} could each be the "
                f"{role} column. Settle it with {flags}."
            )
    elif found:
        roles[role] = [min(found, key=header_key)]


def _quoted(column: str) -> str:
    return f'"{column}"' if " " in column else column


def _fits(column: pd.Series, role: str, level: int) -> bool:
    if role == "behaviour":
        return 0 < len(set(keywords(column.drop_duplicates().dropna()))) <= MAX_BEHAVIOUR_TYPES
    return level == 0 or role != "label" or _is_binary(column)


def _is_binary(column: pd.Series) -> bool:
    found = labels(column.dropna())
    return len(found) > 0 and bool(np.isfinite(found).mean() > 0.99)


def _is_numeric(column: pd.Series) -> bool:
    return bool(np.isfinite(numbers(column.dropna(), "point")).sum() > 0.9 * column.count())


def _is_history(rows: pd.DataFrame, column: str, roles: Columns, prepared: bool) -> bool:
    cells, key = rows[column].dropna().head(2_000), header_key(column)
    entries, _ = split_lists(cells)
    lists = len(entries) > len(cells) or cells.str.startswith("[").any()
    if HISTORY.search(key) and not HISTORY_SIZE.search(key):
        items = rows[roles["item"][0]] if "item" in roles else cells
        if lists or (prepared and (cells.empty or cells.isin(items).mean() > 0.2)):
            return True
    if "item" not in roles or column.startswith("column "):
        joined = cells.str.contains(rf"[{LIST_SEPARATOR}^]").any()
        return bool(joined) or (len(entries) > 3 * len(cells) and not _holds_dates(cells))
    items = rows[roles["item"][0]]
    return prepared and len(entries) > 2 * len(cells) and entries.isin(items).mean() > 0.2


def _guess_by_content(table: Table, rows: pd.DataFrame, roles: Columns) -> None:
    """With no header: the time, label and behaviour by their values, then user and item in turn."""

    def claim(role: str, columns: list[str]) -> None:
        if columns and role not in roles:
            roles[role] = columns[:1]

    dated = [c for c in reversed(unassigned(table, roles)) if _holds_dates(rows[c])]
    for history in roles.get("history", [])[:1]:  # an ISBN reads as an epoch time, too
        past = split_lists(rows[history])[0]
        dated = [c for c in dated if rows[c].isin(past).mean() < 0.05]
    claim("time", dated)
    binary = [c for c in unassigned(table, roles) if _is_binary(rows[c])]
    claim("label", [c for c in binary if "history" in roles or rows[c].nunique() > 1])
    claim("user", unassigned(table, roles))
    claim("item", unassigned(table, roles))
    few = [c for c in unassigned(table, roles) if _fits(rows[c], "behaviour", 0)]
    if "item" in roles:
        item = pd.factorize(rows[roles["item"][0]])[0]
        claim("category", [c for c in unassigned(table, roles) if dependence(rows[c], item) > 0.9])
    if "history" not in roles:
        free = unassigned(table, roles)
        claim("behaviour", [c for c in few if c in free and not _is_numeric(rows[c])])


def _holds_dates(column: pd.Series) -> bool:
    if not column.count():
        return False
    times = parse_times(column.dropna().head(200), "day-first")
    low, high = _PLAUSIBLE_DATES
    return times.clock and bool(((times.seconds > low) & (times.seconds < high)).mean() > 0.8)
