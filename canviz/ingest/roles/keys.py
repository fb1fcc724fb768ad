"""The user, the item, the label and the other roles that take one value a row."""

from itertools import chain

import numpy as np

from canviz.ingest.evidence import (
    dependence,
    frequencies,
    has_fractions,
    holds_dates,
    is_binary,
    is_numeric,
    nobody,
    numbers_the_rows,
    recurrence,
    shared_ids,
)
from canviz.ingest.headers import ID_WORD, header_key, words
from canviz.ingest.roles.guess import Guess
from canviz.tables.column import Column
from canviz.tables.limits import MAX_BEHAVIOUR_TYPES
from canviz.tables.values import categories, keywords

FILLED = 0.9
FOLLOWS = 0.9  # a `dependence` at which one column is taken to decide another
MAX_TYPES_UNNAMED = 20


def find_label(guess: Guess) -> None:
    if "label" in guess.roles:
        return
    surest, *others = guess.hinted("label")
    levels = [surest, *([c for c in level if is_binary(guess.table[c])] for level in others)]
    guess.settle("label", next(filter(None, levels), []))
    if not guess.table.has_header:
        binary = [c for c in guess.free_values if is_binary(guess.table[c])]
        guess.settle("label", [c for c in binary if len(guess.table[c].distinct) > 1][:1])


def find_item(guess: Guess) -> None:
    """By its header. Where that is silent or split, by the ids that it shares with a list or with
    the item table."""
    if "item" in guess.roles:
        return
    table = guess.table
    *sure, loose = (
        [c for c in level if not table[c].missing.all()] for level in guess.hinted("item")
    )
    named = next(filter(None, sure), [])
    if len(named) == 1:
        guess.settle("item", named)
        return
    users = [column for level in guess.hinted("user") for column in level]
    possible = named or [c for c in guess.free_values if c not in users and _could_be_id(table[c])]
    matching = _sharing_ids(guess, possible)
    if not table.has_header:  # by custom the user comes first, and the item second
        ids = [c for c in possible if not (numbers_the_rows(table[c]) and len(possible) > 2)]
        # A place's latitude is as good as its id, but for the fractions.
        whole = [c for c in ids[1:] if not _holds_fractions(table[c]) and not _few(table[c])]
        if len(ids) > 1 and _holds_fractions(table[ids[1]]) and whole:
            ids = [ids[0], *whole]
        second = ids[:1] if "user" in guess.roles else ids[1:2]
        if second and not matching:
            user = guess.column("user") or table[ids[0]]
            others = [table[c] for c in whole if c not in second]
            second = [_finest_id(table[second[0]], others, user).name]
        guess.settle("item", second if {*second} & {*matching} or not matching else matching[:1])
        return
    both = [column for column in matching if column in loose]
    loose = [c for c in loose if c in possible and not _few(table[c])]
    guess.settle("item", both or matching or named or loose or _shared_by_users(guess, users))


def _finest_id(column: Column, others: list[Column], user: Column) -> Column:
    """The `column`, unless it only groups another that users share, as an artist does tracks."""
    for other in others:
        filled = ~column.missing & ~other.missing
        # An id's name has a few more values than the id, where that is sometimes missing.
        if (
            len(np.unique(other.codes[filled])) > 2 * len(column.distinct)
            and dependence(column.codes[filled], other.codes[filled]) > FOLLOWS
            and dependence(user.codes[filled], other.codes[filled]) < FOLLOWS
        ):
            return other
    return column


def _shared_by_users(guess: Guess, users: list[str]) -> list[str]:
    """The ids that several users have, unless one only groups another, as a category does."""
    table = guess.table
    users = guess.roles.get("user") or users
    if not users:
        return []
    user = max((table[name] for name in users), key=lambda column: len(column.distinct))
    ids = [
        table[name]
        for name in guess.free_values
        if name not in users
        and ID_WORD.search(" ".join(words(name)))
        and not _few(table[name])
        and len(table[name].distinct) < FILLED * len(table)
        and dependence(user.codes, table[name].codes) < 0.5
    ]
    return [
        column.name
        for column in ids
        if not any(
            len(finer.distinct) > len(column.distinct)
            and dependence(column.codes, finer.codes) > FOLLOWS
            for finer in ids
        )
    ]


def _few(column: Column) -> bool:
    return len(column.distinct) <= MAX_TYPES_UNNAMED


def _holds_fractions(column: Column) -> bool:
    return is_numeric(column) and has_fractions(column)


def _sharing_ids(guess: Guess, columns: list[str]) -> list[str]:
    """Those that share the most ids with the item table, or with the list of the most ids."""
    names = guess.roles.get("history") or [c for c in guess.free if c not in guess.lists_of_times]
    listed = [guess.lists[name] for name in names if name in guess.lists]
    ids = guess.known_items
    if ids is None and listed:
        ids = frequencies(max(listed, key=lambda lists: len(lists.entries.distinct)).entries)
    if ids is None:
        return []
    shares = {}
    for column in columns:
        values = frequencies(guess.table[column])
        if guess.known_items is None:
            shares[column] = shared_ids(values, ids)
        elif len(values) > MAX_TYPES_UNNAMED:  # a rating of 1 to 5 is among most tables' ids
            shares[column] = values[values.index.isin(ids.index)].sum()
    best = max(shares.values(), default=0)
    enough = 0.02 if guess.known_items is None else 0.5
    return [column for column, share in shares.items() if share > max(0.7 * best, enough)]


def _could_be_id(column: Column) -> bool:
    fractions = _holds_fractions(column) and column.distinct.str.len().max() < 9
    return len(column.distinct) > 0 and not fractions


def find_user(guess: Guess) -> None:
    """Of the columns named like a user's id, the surest that is filled."""
    if "user" in guess.roles:
        return
    table = guess.table
    if not table.has_header:
        guess.settle("user", _unnamed_users(guess)[:1])
        return
    *people, sessions = guess.hinted("user")
    filled = {c: 1 - nobody(categories(table[c])).mean() for c in chain(*people, sessions)}
    enough = FILLED * max(filled.values(), default=0)
    for level in (*people, sessions):
        found = [c for c in level if filled[c] >= enough > 0]
        if level is not people[0]:  # `device` may be phone or desktop
            found = [c for c in found if len(table[c].distinct) > 5 or c in people[1]]
        if found:
            if level is sessions:
                found = _owners_of_sessions(guess, table[found[0]]) + found
            guess.settle("user", _different_groupings(guess, found))
            return
    guess.settle("user", _owners_of_histories(guess))


def _unnamed_users(guess: Guess) -> list[str]:
    """The columns that are neither the rows' numbers nor a field of the item."""
    table, item = guess.table, guess.column("item")
    columns = [c for c in guess.free_values if _could_be_id(table[c])]
    if item is not None:
        columns = [c for c in columns if dependence(table[c].codes, item.codes) < FOLLOWS]
    return sorted(columns, key=lambda column: numbers_the_rows(table[column]))


def _different_groupings(guess: Guess, columns: list[str]) -> list[str]:
    """Two ids for the same people are no choice to make."""
    first = guess.table[columns[0]].codes
    same = all(np.array_equal(first, guess.table[column].codes) for column in columns)
    return [min(columns, key=header_key)] if same else columns


def _owners_of_sessions(guess: Guess, session: Column) -> list[str]:
    """Filled columns that gather a few whole sessions each, as a person's id would."""
    return [
        column.name
        for column in map(guess.table.__getitem__, guess.free_values)
        if max(len(session.distinct) / 20, MAX_TYPES_UNNAMED)
        < len(column.distinct)
        < len(session.distinct)
        and _could_be_id(column)
        and 1 - nobody(categories(column)).mean() >= FILLED
        and dependence(column.codes, session.codes) > 0.99
        and not holds_dates(column)
    ]


def _owners_of_histories(guess: Guess) -> list[str]:
    """Columns whose rows have histories that are alike, when they have the same value."""
    lists = [guess.lists[c] for c in guess.roles.get("history", []) if c in guess.lists]
    found = [
        column
        for column in map(guess.table.__getitem__, guess.free_values if lists else ())
        if not _few(column)
        and _could_be_id(column)
        and (recurrence(lists[0], column.codes) or 0) > 0.5
    ]
    # A session or a request is within one user, who is the widest such group.
    return [column.name for column in sorted(found, key=lambda c: len(c.distinct))[:1]]


def find_behaviour(guess: Guess) -> None:
    """A few types that do not follow the item, as a type of product would."""
    if "behaviour" in guess.roles:
        return
    table, item = guess.table, guess.column("item")

    def fits(column: str, most: int) -> bool:
        return 0 < len(set(keywords(table[column].distinct))) <= most

    def varies_within_item(column: str) -> bool:
        return item is None or dependence(table[column].codes, item.codes) < FOLLOWS

    sure, unsure = guess.hinted("behaviour")
    if not table.has_header and not guess.roles.get("history"):
        unsure = [c for c in guess.free_values if not is_numeric(table[c])]
    sure = [c for c in sure if fits(c, MAX_BEHAVIOUR_TYPES)]
    unsure = [c for c in unsure if fits(c, MAX_TYPES_UNNAMED) and varies_within_item(c)]
    on_items = slice(None) if item is None else ~item.missing
    varying = [c for c in sure + unsure if len(np.unique(table[c].codes[on_items])) > 1]
    if varying:  # a kind of event may only say which rows have an item
        sure, unsure = ([c for c in level if c in varying] for level in (sure, unsure))
    guess.settle("behaviour", sure or (unsure if table.has_header else unsure[:1]))


def _may_describe(column: Column, item: Column | None) -> bool:
    """Unless the item's own rows disagree on it, as they do on the category of a device."""
    if item is None:
        return True
    filled = ~column.missing & ~item.missing
    codes, items = column.codes[filled], item.codes[filled]
    enough = len(items) - len(np.unique(items)) >= 50 and len(np.unique(codes)) > 1
    return not enough or dependence(codes, items) > 0.3


def find_descriptions(guess: Guess) -> None:
    """The item's name and category, and a quantity."""
    table, item = guess.table, guess.column("item")
    for role in ("name", "category", "quantity"):
        levels = guess.hinted(role, guess.free if role == "category" else None)
        usable = (
            [
                c
                for c in level
                if not table[c].missing.all()
                and (role == "quantity" or _may_describe(table[c], item))
            ]
            for level in levels
        )
        found = next(filter(None, usable), [])
        if role not in guess.roles and found:
            guess.roles[role] = [min(found, key=header_key)]
    if not table.has_header and item is not None and "category" not in guess.roles:
        following = [
            c
            for c in guess.free_values
            if dependence(table[c].codes, item.codes) > FOLLOWS and not _holds_fractions(table[c])
        ]
        guess.settle("category", following[:1])
