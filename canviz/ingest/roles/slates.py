"""A row for each impression: which list was shown, and what says which of it was clicked."""

import numpy as np

from canviz.errors import InputError
from canviz.ingest.evidence import contained, frequencies, is_binary
from canviz.ingest.headers import CLICKED, SHOWN, header_key
from canviz.ingest.roles.guess import Guess
from canviz.ingest.roles.history import is_named_like_history
from canviz.ingest.shapes import NO_CLICK, carries_outcomes, run_side_by_side, without_outcomes
from canviz.tables.lists import Lists, read_lists


def find_slate(guess: Guess) -> None:
    """Settle `shown`, and `clicked` unless each entry carries its own outcome, as in N12-1."""
    roles = guess.roles
    if roles.get("shown") == []:
        return
    told_item = guess.column("item")
    possible = [c for c in guess.free if c in guess.lists and not is_named_like_history(c)]
    # Of the lists that run side by side, the ids come first, and not their prices or places.
    ids = [column for level in guess.hinted("item", possible) for column in level]
    possible.sort(key=lambda c: (c not in ids, not _is_named_shown(c)))
    if told_item is not None:
        possible = [told_item.name] if told_item.name in guess.lists else []
    for shown in roles.get("shown") or possible:
        lists = guess.lists.get(shown) or read_lists(guess.table[shown])
        clicked = roles.get("clicked")
        if clicked is None and not carries_outcomes(lists.entries):
            clicked = _flags(guess, lists) or _clicked_ids(guess, lists)
            if not clicked and roles.get("shown") and guess.strict:
                raise InputError(
                    f"{guess.table.file}: nothing says which items of {shown!r} were clicked. "
                    f"Name that column with {guess.flag('clicked', 'NAME')}."
                )
            if not clicked:
                continue
        elif not roles.get("shown") and not clicked and _has_item_and_label(guess):
            continue
        roles.pop("item", None)
        roles |= {"shown": [shown], "clicked": clicked or []}
        guess.known_items = frequencies(without_outcomes(lists.entries))
        return


def _is_named_shown(column: str) -> bool:
    return bool(SHOWN.search(header_key(column)))


def _has_item(guess: Guess) -> bool:
    hinted = (column for level in guess.hinted("item")[:2] for column in level)
    return any(guess.table[column].missing.mean() < 0.5 for column in hinted)


def _has_item_and_label(guess: Guess) -> bool:
    return _has_item(guess) and _has_label(guess)


def _has_label(guess: Guess) -> bool:
    columns = guess.free_values
    if guess.table.has_header:
        columns = [column for level in guess.hinted("label")[:2] for column in level]
    return (
        guess.labelled
        or bool(guess.roles.get("label"))
        or any(is_binary(guess.table[c]) for c in columns)
    )


def _flags(guess: Guess, shown: Lists) -> list[str]:
    """A list of 0 and 1 beside it. Beside a row's one candidate, that would describe a history."""
    if is_binary(shown.entries) or (_has_item(guess) and not _is_named_shown(shown.name)):
        return []
    beside = [c for c in guess.free if c in guess.lists and run_side_by_side(shown, guess.lists[c])]
    if not _is_named_shown(shown.name) and {*beside} & {*guess.lists_of_times}:
        return []  # items that each have their own time are events
    flags = [c for c in beside if is_binary(guess.lists[c].entries)]
    labels = [c for level in guess.hinted("label", flags) for c in level]
    guess.settle("clicked", labels or [c for c in flags if CLICKED.search(header_key(c))] or flags)
    return guess.roles.get("clicked", [])


def _clicked_ids(guess: Guess, shown: Lists) -> list[str]:
    """The column whose ids are nearly always among those shown in their own row."""
    found = {}
    rows = np.flatnonzero(shown.lengths > 0)[:2_000]
    strangers = shown.take(np.random.default_rng(0).permutation(rows))
    for name in (name for name in guess.free if name != shown.name):
        if _has_label(guess) and not (name in guess.lists and _is_named_shown(shown.name)):
            continue  # the row has its own outcome, and a history may hold its candidate
        chosen = guess.lists.get(name) or read_lists(
            guess.table[name].take(np.arange(len(shown.index)))
        )
        chosen = chosen.keep(~chosen.entries.texts.isin([*NO_CLICK, None]).to_numpy()).take(rows)
        if not 0 < chosen.lengths.sum() < 0.6 * shown.lengths[rows].sum():
            continue
        held = contained(chosen, shown.take(rows))
        if held.mean() > 0.9 and contained(chosen, strangers).mean() < 0.7:
            found[name] = held.sum()
    if not found:
        return []
    clicked = max(found, key=lambda name: (bool(CLICKED.search(header_key(name))), found[name]))
    named = _is_named_shown(shown.name) or CLICKED.search(header_key(clicked))
    if named or not guess.table.has_header or guess.roles.get("shown") or guess.roles.get("item"):
        return [clicked]
    if guess.strict:
        ways = " or ".join(guess.flag(role, shown.name) for role in ("shown", "history", "ignore"))
        raise InputError(
            f"{guess.table.file}: {shown.name!r} nearly always holds the row's {clicked!r}, so it "
            f"could be the items shown, or a history that holds its answer. Settle it with {ways}."
        )
    return []
