"""The roles of the main file: an event log, sessions, prepared rows or impressions."""

from dataclasses import replace

import pandas as pd

from canviz.errors import InputError
from canviz.ingest.evidence import has_fractions, holds_dates, is_numeric
from canviz.ingest.headers import ITEM_WORD, leaf, words
from canviz.ingest.options import Columns
from canviz.ingest.roles.guess import Flag, Guess, command_flag, resolve
from canviz.ingest.roles.history import find_histories
from canviz.ingest.roles.keys import (
    find_behaviour,
    find_descriptions,
    find_item,
    find_label,
    find_user,
)
from canviz.ingest.roles.slates import find_slate
from canviz.ingest.roles.time import find_time
from canviz.ingest.shapes import fold_columns, numbered_groups, run_side_by_side, unfold_lists
from canviz.tables.table import Table


def guess_roles(
    table: Table,
    told: Columns,
    flag: Flag = command_flag,
    strict: bool = True,
    known_items: pd.Series | None = None,
    labelled: bool = False,
) -> Columns:
    """As many roles as can be told.

    Args:
        table: The file, or its first rows.
        told: The roles that the user gave, or switched off.
        flag: Spells how the user gives a role, for messages.
        strict: Stop where the evidence is split. Otherwise that role is left open.
        known_items: The `frequencies` of the ids in an item table or a trained run.
        labelled: The rows are known to be prepared cases, even if they have no label.

    Returns:
        The table's columns by role. `shapes.unfold` turns both into a row for each case or event.
    """
    groups, roles = numbered_groups(table), resolve(table, told, flag)
    stems = {column: stem for stem, columns in groups.items() for column in columns}
    for role in {"history", "shown"} & roles.keys():  # one numbered column stands for its group
        roles[role] = list(dict.fromkeys(stems.get(column, column) for column in roles[role]))
    taken = {column for columns in roles.values() for column in columns}
    groups = {stem: columns for stem, columns in groups.items() if not taken & {*columns}}
    guess = Guess(fold_columns(table.sample(), groups), roles, flag, strict, known_items, labelled)
    _find_roles(guess)
    return {
        role: [column for name in names for column in groups.get(name, [name])]
        for role, names in guess.roles.items()
        if names
    }


def _find_roles(guess: Guess) -> None:
    find_slate(guess)
    if guess.roles.get("shown"):
        find_time(guess)
    else:
        find_label(guess)
        if not guess.table.has_header:
            find_time(guess)
        if events := _nested_events(guess):
            _find_roles_of_events(guess, events)
            return
        find_item(guess)
    _refuse_lists_as_ids(guess)
    if any(guess.hinted("user")) or not guess.table.has_header:
        find_user(guess)
    find_histories(guess)
    if guess.roles.get("history"):
        find_user(guess)
    find_time(guess)
    if not guess.table.has_header:
        find_descriptions(guess)
    find_behaviour(guess)
    find_descriptions(guess)
    if not {"item", "shown"} & guess.roles.keys() and guess.roles.get("name"):
        guess.roles["item"] = guess.roles["name"]
        find_histories(guess)


def _nested_events(guess: Guess) -> str | None:
    """Where a row is a whole session or user, with no item of its own: its list of items."""
    if (item := guess.column("item")) is not None:
        return item.name if item.name in guess.lists and not guess.roles.get("history") else None
    if (
        guess.labelled
        or any(guess.hinted("item")[:2])
        or guess.roles.get("label")
        or guess.roles.get("history")
    ):
        return None
    trial = replace(guess, roles=dict(guess.roles), strict=False)
    find_item(trial)
    lists = {name: guess.lists[name] for name in guess.free if name in guess.lists}
    times = [name for name in lists if _holds_times(guess, name)]
    if trial.roles.get("item") and not times:
        return None
    ids = [
        name
        for name, listed in lists.items()
        if name not in times and not (is_numeric(listed.entries) and has_fractions(listed.entries))
    ]
    named = [c for c in ids if ITEM_WORD.search(" ".join(words(leaf(c))))]
    named = named or [c for c in ids if leaf(c).lower().endswith("id")]
    return max(named or ids, key=lambda name: len(lists[name].entries.distinct), default=None)


def _holds_times(guess: Guess, name: str) -> bool:
    """A session's events may be listed in any order."""
    return name in guess.lists_of_times or holds_dates(guess.lists[name].entries)


def _find_roles_of_events(guess: Guess, item: str) -> None:
    """Guess on the events themselves, whose fields go by their own names: `ts` for `events.ts`."""
    beside = [c for c, other in guess.lists.items() if run_side_by_side(guess.lists[item], other)]
    events = unfold_lists(guess.table, {name: guess.lists[name] for name in beside}).sample()
    short = {c: leaf(c) for c in beside if leaf(c) not in events.names}
    whole = {brief: name for name, brief in short.items()}
    short = {name: brief for brief, name in whole.items()}  # where two clash, one is left whole
    events = replace(events, rows=events.rows.rename_columns(short))

    def flag(role: str, column: str) -> str:
        return guess.flag(role, whole.get(column, column))

    roles = {role: [short.get(c, c) for c in names] for role, names in guess.roles.items()}
    inner = Guess(events, roles | {"item": [short.get(item, item)]}, flag, guess.strict)
    own_times = [short.get(c, c) for c in beside if c != item and _holds_times(guess, c)]
    if len(own_times) == 1:
        inner.roles.setdefault("time", own_times)
    for find in (find_label, find_user, find_time, find_behaviour, find_descriptions):
        find(inner)
    guess.roles = {role: [whole.get(c, c) for c in names] for role, names in inner.roles.items()}


def _refuse_lists_as_ids(guess: Guess) -> None:
    for role in ("user", "item"):
        column = guess.column(role)
        if column is not None and column.name in guess.lists and guess.strict:
            raise InputError(
                f"{guess.table.file}: {column.name!r} holds lists, so it cannot be the {role}. If "
                f"they are the items of one impression, use {guess.flag('shown', column.name)}."
            )
