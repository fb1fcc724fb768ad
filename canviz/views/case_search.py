"""What a search of the cases can mean: a user's id, an item's id, or part of a name."""

from dataclasses import dataclass

import numpy as np

from canviz.arrays import Array
from canviz.report.wording import quoted
from canviz.workspace import Workspace


@dataclass(frozen=True)
class Reading:
    """One meaning of a search."""

    search: str  # the text that has only this meaning
    words: str  # as they follow "3 cases"
    matches: Array  # [cases]


def readings(space: Workspace, search: str) -> list[Reading]:
    """The meanings that match any case, the likeliest first, or else the plainest.

    "user 7", "item 7" and "name 7" each have one. So has "household 7", if that is the run's word.
    """
    user, text = space.wording.user, search.strip()
    kinds = {user: _user, "user": _user, "item": _item, "name": _name}
    for word, read in kinds.items():
        if text.lower().startswith(f"{word.lower()} "):
            reading = read(space, text[len(word) :].strip())
            if reading.matches.any():  # or else it is a name, such as "Household cleaners"
                return [reading]
    found = [read(space, text) for read in (_user, _item, _name)]
    return [reading for reading in found if reading.matches.any()] or found[-1:]


def _user(space: Workspace, text: str) -> Reading:
    user, matches = space.wording.user, space.data.cases.table["user"] == text
    return Reading(f"{user} {text}", f"of {user} {quoted(text)}", np.asarray(matches, bool))


def _item(space: Workspace, text: str) -> Reading:
    matches = np.asarray(space.data.items["id"] == text, bool)[space.data.cases.item]
    return Reading(f"item {text}", f"of the item with id {quoted(text)}", matches)


def _name(space: Workspace, text: str) -> Reading:
    name, category = (
        space.data.items[column].str.contains(text, case=False, regex=False, na=False)
        for column in ("name", "category")
    )
    matches = np.asarray(name | category, bool)[space.data.cases.item]
    return Reading(f"name {text}", f"matching {quoted(text)}", matches)
