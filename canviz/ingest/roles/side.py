"""The roles of an item table or a user table."""

from functools import partial

import pandas as pd

from canviz.ingest.evidence import frequencies, holds_dates, is_numeric
from canviz.ingest.headers import header_key
from canviz.ingest.options import Columns
from canviz.ingest.roles.guess import Flag, Guess, command_flag, find_column, resolve
from canviz.ingest.roles.history import find_histories
from canviz.tables.column import Column
from canviz.tables.table import Table

LONGEST_USUAL_NAME = 200


def side_flag(side: str) -> Flag:
    return partial(command_flag, option=f"--{side}-column")


def guess_side_roles(
    table: Table,
    side: str,
    told: Columns,
    main_ids: Column | None = None,
    candidates: pd.Series | None = None,
    strict: bool = True,
) -> Columns:
    """The table's columns by role. Its key goes by the role `side`, "item" or "user".

    Args:
        main_ids: The main file's ids of this side, which the key should match.
        candidates: The `frequencies` of the main file's items, if a user table may hold histories.
    """
    flag = side_flag(side)
    guess = Guess(
        table.sample(), resolve(table, told, flag), flag, strict, candidates, labelled=True
    )
    if not guess.roles.get(side):
        guess.roles[side] = [_key(table, guess, side, main_ids)]
    if side == "item":
        _find_name(guess)
        _find_category(guess)
    else:
        find_histories(guess)
    return {role: names for role, names in guess.roles.items() if names}


def _key(table: Table, guess: Guess, side: str, main_ids: Column | None) -> str:
    """The likeliest by header or place, unless it matches no id and another column does."""
    same = find_column(table, main_ids.name) if main_ids is not None and table.has_header else None
    hinted = [column for level in guess.hinted(side)[:2] for column in level]
    likely = [same, *hinted, find_column(table, "id"), *guess.free_values, table.names[0]]
    columns = list(dict.fromkeys(filter(None, likely)))
    if main_ids is None:
        return columns[0]
    ids = frequencies(main_ids).index

    def matched(column: str) -> float:
        return float(ids.isin(frequencies(table[column]).index).mean())

    if matched(columns[0]) > 0:
        return columns[0]
    return next((column for column in columns[1:] if matched(column) > 0.5), columns[0])


def _find_name(guess: Guess) -> None:
    """By its header, or else the readable text that differs from item to item."""
    if "name" in guess.roles:
        return
    table = guess.table
    filled = [c for c in guess.free if not table[c].is_list and not table[c].missing.all()]
    short = [c for c in filled if table[c].distinct.str.len().median() < LONGEST_USUAL_NAME]
    *sure, descriptions = guess.hinted("name", short)
    readable = [c for c in short if c not in guess.lists and _is_readable(table[c])]
    called = [c for c in readable if header_key(c).endswith(("name", "title", "名称"))]
    called.sort(key=lambda column: -len(table[column].distinct))
    if not table.has_header:
        readable = [c for c in short if not is_numeric(table[c]) and _varies_by_item(table[c])]
    levels = [*(sorted(level, key=header_key) for level in sure), called, descriptions, readable]
    guess.settle("name", next(filter(None, levels), [])[:1])


def _varies_by_item(column: Column, share: float = 0.5) -> bool:
    return len(column.distinct) > share * len(column)


def _is_readable(column: Column) -> bool:
    """Words, and not a code, an address or a date."""
    texts = column.distinct.head(2_000)
    worded = texts.str.contains(r"\pL{3}|[^\x00-\x7f]") & ~texts.str.contains(
        r"://|^\S*\d\S*\d\S*$"
    )
    return _varies_by_item(column, 0.3) and worded.mean() > 0.8 and not holds_dates(column)


def _find_category(guess: Guess) -> None:
    if "category" in guess.roles:
        return
    table = guess.table
    found = sorted(next(filter(None, guess.hinted("category", guess.free)), []), key=header_key)
    if not table.has_header:
        found = [
            c for c in guess.free if not is_numeric(table[c]) and not _varies_by_item(table[c])
        ]
    guess.settle("category", found[:1])
