"""Tables of other shapes, brought to a row for each case or event."""

import re
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from canviz.arrays import Array, expand_spans
from canviz.errors import InputError
from canviz.ingest.evidence import contained, is_binary, lists_in, numbers_the_rows
from canviz.ingest.headers import HISTORY, ITEM_WORD, RECENT, SHOWN, header_key, words
from canviz.ingest.options import SLATE_ROLES, Columns
from canviz.ingest.roles.guess import unassigned
from canviz.tables.column import TEXT, Column, as_text, make_lists
from canviz.tables.lists import Lists, read_lists
from canviz.tables.table import Account, Table, concat_tables
from canviz.tables.values import categories, is_blank, labels

NO_CLICK = ("0", "-1")  # in a column of clicked ids, unless it is among the items shown
ORDER = "place in the list"  # stands in for the time, in sessions that have none
_OUTCOME = r"[-:][01]$"


def unfold(table: Table, roles: Columns) -> tuple[Table, Columns]:
    """The table with a row for each case or event, and the roles of its columns.

    Numbered columns become one list. A row with a list of shown items, or of a session's events,
    becomes a row for each, on an account of its own.
    """
    table, roles = fold_role_columns(table, roles)
    if "shown" in roles:
        return _unfold_slates(table, roles)
    if "item" in roles and (items := lists_in(table.sample()[roles["item"][0]])):
        return _unfold_sessions(table, roles, items.name)
    return table, roles


def numbered_groups(table: Table) -> dict[str, list[str]]:
    """Columns such as hist_1 to hist_10 that may be one list, by their stem and oldest first."""
    found: dict[str, dict[int, str]] = {}
    for name in table.names if table.has_header else ():
        if (match := re.fullmatch(r"(\D+?)[\W_]*(\d+)(\D*)", name)) and not table[name].is_list:
            found.setdefault(match[1] + match[3], {})[int(match[2])] = name
    groups = {}
    for stem, columns in found.items():
        key, numbers = header_key(stem), sorted(columns)
        named = any(hint.search(key) for hint in (HISTORY, RECENT, SHOWN))
        named = named or bool(ITEM_WORD.fullmatch(" ".join(words(stem)).removesuffix(" id")))
        if named and len(numbers) > 2 and numbers[-1] - numbers[0] == len(numbers) - 1:
            members = [columns[number] for number in numbers]
            groups[f"{stem} (list)" if stem in table.names else stem] = (
                members[::-1] if RECENT.search(key) else members
            )
    return groups


def fold_columns(table: Table, groups: dict[str, list[str]]) -> Table:
    """Each group of columns as one column of lists, with its blank cells kept in their places."""
    folded = {}
    for stem, columns in groups.items():
        parts = [table[column].array for column in columns]
        if len({part.type for part in parts}) > 1 or pa.types.is_large_string(parts[0].type):
            parts = [pa.array(table[c].texts.mask(is_blank(table[c])), TEXT) for c in columns]
        by_row = np.arange(len(table) * len(parts)).reshape(len(parts), -1).T.ravel()
        folded[stem] = make_lists(
            pa.concat_arrays(parts).take(by_row), np.full(len(table), len(parts))
        )
    return table.with_columns(folded, [column for members in groups.values() for column in members])


def fold_role_columns(table: Table, roles: Columns) -> tuple[Table, Columns]:
    """The groups that have a role, and those of the same size, which run beside them."""
    taken = {column for columns in roles.values() for column in columns}
    listed = {
        column for role in ("history", *SLATE_ROLES, "item") for column in roles.get(role, [])
    }
    groups = numbered_groups(table)
    sizes = {len(columns) for columns in groups.values() if listed >= {*columns}}
    groups = {
        stem: columns
        for stem, columns in groups.items()
        if listed >= {*columns} or (len(columns) in sizes and not taken & {*columns})
    }
    stems = {column: stem for stem, columns in groups.items() for column in columns}
    for stem, columns in groups.items():
        table.account.columns[f"{columns[0]} to {columns[-1]}"] = f"one list, {stem}"
    roles = {r: list(dict.fromkeys(stems.get(c, c) for c in names)) for r, names in roles.items()}
    return (fold_columns(table, groups) if groups else table), roles


def run_side_by_side(leader: Lists, other: Lists) -> bool:
    """Whether the two have an entry each, in all but a few of the rows."""
    filled = leader.lengths > 0
    return bool(filled.any() and (leader.lengths == other.lengths)[filled].mean() >= 0.98)


def aligned(follower: Lists, lengths: Array) -> Column:
    """The follower's entries for lists of these lengths. A row of another length gets blanks."""
    entry, row = expand_spans(follower.starts, follower.starts + lengths)
    cells = follower.entries.cells.take(pa.array(entry, mask=(follower.lengths != lengths)[row]))
    lines = np.r_[follower.entries.lines, 0][entry.clip(max=len(follower.entries))]
    return Column(follower.name, cells, lines)


def unfold_lists(table: Table, lists: dict[str, Lists], lengths: Array | None = None) -> Table:
    """A row for each entry of these lists, which run side by side. Other columns are repeated."""
    lengths = next(iter(lists.values())).lengths if lengths is None else lengths
    parent = np.repeat(np.arange(len(table)), lengths)
    columns = {
        name: aligned(lists[name], lengths).cells
        if name in lists
        else _repeated(table[name], parent)
        for name in table.names
    }
    return replace(table, rows=pa.table(columns), lines=table.lines[parent])


def _repeated(column: Column, rows: Array) -> pa.Array:
    """Text and lists are held once, however many rows repeat them."""
    if not (column.is_list or column.is_text):
        return column.cells.take(rows)
    index, values = column.stored
    return pa.DictionaryArray.from_arrays(pa.array(index[rows], mask=index[rows] < 0), values)


def _lists_beside(table: Table, leader: str, roles: Columns) -> dict[str, Lists]:
    """The leader's lists, and the others that have an entry for each of its entries."""
    sample, found = table.sample(), {leader: read_lists(table[leader])}
    leading = read_lists(sample[leader])
    for name in table.names:
        apart = name in roles.get("history", []) or (
            HISTORY.search(header_key(name)) and "shown" in roles
        )
        other = None if apart or name == leader else lists_in(sample[name])
        if other and run_side_by_side(leading, other):
            found[name] = read_lists(table[name])
    return found


def _on_own_account(rows: Table, source: Table, what: str) -> Table:
    return replace(rows, account=Account(file=f"{source.file}, by {what}", read=len(rows)))


def _unfold_sessions(table: Table, roles: Columns, item: str) -> tuple[Table, Columns]:
    table.drop("with no events", read_lists(table[item]).lengths == 0)
    lists = _lists_beside(table, item, roles)
    lengths = lists[item].lengths
    events, roles = unfold_lists(table, lists), dict(roles)
    place, parent = expand_spans(0 * lengths, lengths)
    if "user" not in roles:
        events, roles["user"] = events.with_columns({"row": pa.array(parent + 1)}), ["row"]
    if "time" in roles and not {*roles["time"]} & lists.keys():
        # An event of a named type is about all of its items, as a purchase is about its basket.
        if "behaviour" not in roles and np.median(lengths) > 1:
            raise InputError(
                f"{table.file}: {item!r} holds several items for one time. If they were shown "
                f"together, use --column shown={item}; otherwise give each a row of its own."
            )
    elif "time" not in roles:
        # The split is then by place: each user's last events are the test cases.
        # An item that comes twice in a row keeps its place, which makes the two one decision.
        steps = np.cumsum((place == 0) | (np.diff(events[item].codes, prepend=-1) != 0))
        steps -= np.repeat(steps[place == 0], lengths) - 1
        order = pa.array(steps / np.repeat(steps[lengths.cumsum() - 1], lengths))
        events, roles["time"] = events.with_columns({ORDER: order}), [ORDER]
    return _on_own_account(events, table, "event"), roles


def carries_outcomes(entries: Column) -> bool:
    """Whether each entry ends in its label, as N12-1 does."""
    if not entries.is_text or entries.distinct.empty:
        return False
    return bool(entries.distinct.str.contains(f".{_OUTCOME}").mean() > 0.99)


def without_outcomes(entries: Column) -> Column:
    if not carries_outcomes(entries):
        return entries
    return replace(entries, cells=pc.replace_substring_regex(entries.cells, _OUTCOME, ""))


def _unfold_slates(table: Table, roles: Columns) -> tuple[Table, Columns]:
    shown, clicked = roles["shown"][0], roles.get("clicked", [None])[0]
    empty = read_lists(table[shown]).lengths == 0
    acted = _other_behaviours(table, roles, empty)
    others = table.take(np.flatnonzero(acted))
    table.account.skip("with no item shown or acted on", table.lines[empty & ~acted])
    slates = table.take(np.flatnonzero(~empty))
    lists = _lists_beside(slates, shown, roles)
    rows = unfold_lists(slates, lists)
    label, outcome = clicked or f"{shown} (last digit)", _outcomes(slates, rows, lists, clicked)
    if clicked is None:
        rows = rows.with_columns({shown: without_outcomes(rows[shown]).cells})
    if outcome is not None:
        rows = rows.with_columns({label: pa.array(outcome.astype(np.float32))})
        roles = roles | {"label": [label]}
    if len(others):
        ids = {shown: as_text(others[label].array)}
        rows = concat_tables([rows, others.with_columns(ids, [label, *lists])])
    numbering = [c for c in unassigned(table, roles) if numbers_the_rows(slates.sample()[c])]
    rows = rows.with_columns({}, numbering)
    table.account.columns |= dict.fromkeys(numbering, "left out: it numbers the rows")
    table.account.columns[shown] = "the items shown"
    if clicked:
        table.account.columns[clicked] = "which of them were clicked"
        if clicked not in lists and (stray := _stray_clicks(slates[clicked], lists[shown])):
            table.account.columns[clicked] += f" (left out, as not shown in their row: {stray:,})"
    roles = {role: names for role, names in roles.items() if role not in SLATE_ROLES}
    return _on_own_account(rows, table, "item"), roles | {"item": [shown]}


def _outcomes(
    slates: Table, rows: Table, lists: dict[str, Lists], clicked: str | None
) -> Array | None:
    """Whether each shown item was clicked, if anything says so. `lists` begins with those items."""
    shown = next(iter(lists))
    if clicked in lists and is_binary(rows[clicked]):
        return labels(rows[clicked])
    if clicked is not None:
        return contained(lists[shown], read_lists(slates[clicked]))
    if not carries_outcomes(rows[shown]):
        return None
    return np.asarray(np.append(rows[shown].distinct.str.endswith("1"), False)[rows[shown].codes])


def _stray_clicks(clicked: Column, shown: Lists) -> int:
    clicks = read_lists(clicked)
    clicks = clicks.keep(~clicks.entries.texts.isin([*NO_CLICK, None]).to_numpy())
    return int((~contained(clicks, shown)).sum())


def _other_behaviours(table: Table, roles: Columns, empty: Array) -> Array:
    """Rows with no list, whose type of behaviour is one that names an item: they are history."""
    if not empty.any() or "history" in roles or not {"clicked", "behaviour"} <= roles.keys():
        return np.zeros(len(table), bool)
    reference, kind = table[roles["clicked"][0]], table[roles["behaviour"][0]].codes + 1
    shown = categories(read_lists(table[roles["shown"][0]]).entries).categories
    is_item = np.asarray(categories(reference).isin(shown))
    share = np.bincount(kind, is_item) / np.bincount(kind).clip(1)
    return np.asarray(empty & (share[kind] > 0.2) & ~reference.missing)
