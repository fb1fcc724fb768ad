"""Which lists are histories of items, and not their categories, times or sampled negatives."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from canviz.arrays import Array
from canviz.errors import InputError
from canviz.ingest.evidence import (
    dependence,
    frequencies,
    has_fractions,
    holds_dates,
    is_numeric,
    may_be_joined,
    padding_of,
    recurrence,
    shared_ids,
)
from canviz.ingest.headers import (
    HISTORY,
    HISTORY_SIZE,
    ITEM_WORD,
    NEGATIVES,
    SHOWN,
    TAGS,
    header_key,
    leaf,
    words,
)
from canviz.ingest.roles.guess import Guess
from canviz.ingest.roles.keys import FOLLOWS
from canviz.tables.column import Column
from canviz.tables.lists import Lists, read_lists

RECURS = 0.25  # a `recurrence` above which a list looks like the same user's other rows
AS_BY_CHANCE = 0.1


@dataclass(frozen=True, eq=False)
class _Contender:
    """A list that might be a history, with the evidence."""

    name: str
    given: Lists
    behaviours: Lists  # without padding
    ids: pd.Series  # the `frequencies` of its behaviours
    shared: float  # with the candidates
    recurrence: float | None
    measures: str  # see `_measures`

    @property
    def spelt(self) -> str:
        return " ".join(words(self.name))

    @property
    def recurs(self) -> bool:
        return self.recurrence is not None and self.recurrence > RECURS

    @property
    def is_random(self) -> bool:
        return self.recurrence is not None and self.recurrence < AS_BY_CHANCE


def is_named_like_history(name: str) -> bool:
    key = header_key(name)
    return bool(HISTORY.search(key)) and not HISTORY_SIZE.search(key)


def find_histories(guess: Guess) -> None:
    """A history shares ids with the candidate, and looks like the same user's other rows."""
    told, candidates = guess.roles.get("history"), guess.candidates
    if told == [] or candidates is None:
        return
    contenders = _contenders(guess, told or [], candidates)
    doubts = {c.name: _doubt(guess, c, contenders, candidates) for c in contenders}
    of_items = [c for c in contenders if not doubts[c.name]]
    if told:
        _refuse_wrong_history(guess, [c for c in contenders if c.name in told], of_items, doubts)
        chosen = [c for c in of_items if c.name in told] or [
            c for c in contenders if c.name in told
        ]
        if len(told) == 1:
            return
    else:
        chosen = [c for c in of_items if _is_likely(guess, c, of_items, candidates)]
        _refuse_silent_loss(guess, chosen, doubts)
    leaders: list[str] = []
    for group in _by_lengths(chosen):
        found = _leaders(group)
        if len(found) > 1 and _lengths_vary(found[0]):
            names = [contender.name for contender in found]
            if not told:
                guess.settle("history", names, ": their lists always have the same length")
                return
        leaders += [contender.name for contender in found]
    if leaders:
        guess.roles["history"] = [name for name in told or guess.table.names if name in leaders]


def _contenders(guess: Guess, told: list[str], candidates: pd.Series) -> list[_Contender]:
    user, found = guess.column("user"), []
    for name in [*told, *guess.free]:
        column = guess.table[name]
        plain = name in told or name in guess.lists or is_named_like_history(name)
        if not plain and (not may_be_joined(column) or holds_dates(column)):
            continue
        given = read_lists(column, candidates.index)
        behaviours = given.keep(padding_of(given, candidates.index)[1])
        ids = frequencies(behaviours.entries)
        if not plain and ids[ids.index.isin(candidates.index)].sum() < 0.5:
            continue  # words, a few of which are ids too
        alike = None if user is None else recurrence(behaviours, user.codes)
        shared, measures = (
            shared_ids(ids, candidates),
            _measures(behaviours.entries, ids, candidates),
        )
        found.append(_Contender(name, given, behaviours, ids, shared, alike, measures))
    return found


def _doubt(
    guess: Guess, contender: _Contender, others: list[_Contender], candidates: pd.Series
) -> str:
    """Why this list does not hold items, or nothing."""
    entries, item = contender.behaviours.entries, guess.column("item")
    if contender.measures:
        return f"it holds {contender.measures}"
    few = len(contender.ids) < min(0.3 * len(candidates), 30, len(entries) / 20)
    if few and not _names_items(contender.name):
        return f"it has only {len(contender.ids)} different values"
    for other in others:
        # A behaviour's own time or id decides its item too, but is no candidate's id.
        may_lead = not other.measures and other.shared >= contender.shared
        if (
            may_lead
            and len(other.ids) > len(contender.ids)
            and _decides(other.given, contender.given)
        ):
            return f"it has one value for each entry of {other.name!r}"
    for name in guess.free_values + guess.roles.get("category", []):
        field = guess.table[name]
        if item is not None and not field.is_list and name != contender.name:
            closer = shared_ids(contender.ids, frequencies(field)) > max(2 * contender.shared, 0.3)
            if closer and dependence(field.codes, item.codes) > FOLLOWS:
                return f"it holds the values of {name!r}"
    if (
        item is not None
        and dependence(guess.table[contender.name].codes, item.codes, _users(guess)) > FOLLOWS
    ):
        return "it follows the candidate, not the user"
    return ""


def _users(guess: Guess) -> Array | None:
    user = guess.column("user")
    return None if user is None else user.codes


def _measures(entries: Column, ids: pd.Series, candidates: pd.Series) -> str:
    """What entries that are plainly no ids are: "times" or "fractions". Otherwise nothing."""
    if not len(entries) or shared_ids(ids, candidates) >= 0.02:
        return ""
    lengths = [np.median(counts.index.str.len()) for counts in (ids, candidates)]
    if holds_dates(entries) and abs(lengths[0] - lengths[1]) >= 1:  # long ids read as dates too
        return "times"
    return "fractions" if is_numeric(entries) and has_fractions(entries) else ""


def _decides(leader: Lists, follower: Lists) -> bool:
    if not np.array_equal(leader.lengths, follower.lengths):
        return False
    rows = np.arange(min(len(leader.index), 2_000))
    (keys, _), (values, _) = leader.take(rows).spread(), follower.take(rows).spread()
    # Where it is padding, or one user's behaviour seen again, anything beside it would agree.
    pairs = pd.DataFrame({"key": keys.codes, "value": values.codes})
    ways = pairs.drop_duplicates()["key"].value_counts()
    repeated = ways.index.isin(pairs["key"][pairs["key"].duplicated()])
    merges = pairs["value"].nunique() < 0.8 * len(ways)
    return bool(merges and repeated.sum() >= 5 and (ways[repeated] == 1).mean() > 0.95)


def _is_likely(
    guess: Guess, contender: _Contender, peers: list[_Contender], candidates: pd.Series
) -> bool:
    """The header's hint lowers the bar. Without one, the content must make the case."""
    several = contender.given.sizes.max() > 1 or contender.name in guess.lists
    covered = candidates[candidates.index.isin(contender.ids.index)].sum()
    prepared = guess.labelled or bool(guess.roles.get("label") or guess.roles.get("shown"))
    if NEGATIVES.search(contender.spelt) and not contender.recurs:
        return False
    if is_named_like_history(contender.name):
        return several or (prepared and (contender.ids.empty or contender.shared > 0.1))
    if not several or SHOWN.search(header_key(contender.name)):
        return False
    if contender.is_random and any(peer.recurs for peer in peers):
        return False
    if not ITEM_WORD.search(contender.spelt):  # the small numbers of tags are items' ids too
        if contender.shared < 0.7 * max(peer.shared for peer in peers):
            return False
        doubtful = contender.is_random or TAGS.search(header_key(contender.name))
        if doubtful and any(is_named_like_history(peer.name) for peer in peers):
            return False
    if contender.name in guess.lists and prepared and not guess.table.has_header:
        return bool(contender.ids.index.str.contains(r"\d").mean() > 0.9) or covered > 0.1
    if contender.name in guess.lists and ITEM_WORD.search(contender.spelt) and contender.shared > 0:
        return prepared or contender.recurs or not any(guess.hinted("time"))
    return (
        covered > 0.1
        and len(contender.ids) > 0.3 * len(candidates)
        and (prepared or contender.recurs)
    )


def _by_lengths(contenders: list[_Contender]) -> list[list[_Contender]]:
    """Lists whose lengths agree row by row run side by side, so only one of them leads."""
    groups: list[list[_Contender]] = []
    for contender in contenders:
        group = next((g for g in groups if _side_by_side(contender, g[0])), None)
        if group is None:
            groups.append([contender])
        else:
            group.append(contender)
    return groups


def _side_by_side(one: _Contender, other: _Contender) -> bool:
    return bool((one.behaviours.lengths == other.behaviours.lengths).mean() > 0.9)


def _lengths_vary(contender: _Contender) -> bool:
    return len(np.setdiff1d(contender.behaviours.lengths, 0)) > 1


def _leaders(group: list[_Contender]) -> list[_Contender]:
    """Those with the best claim. Each test is used only if some list passes it."""
    most = max(contender.shared for contender in group)
    group = [contender for contender in group if contender.shared >= 0.6 * most or most < 0.02]
    if any(contender.recurs for contender in group):
        group = [contender for contender in group if not contender.is_random]
    group = [contender for contender in group if not NEGATIVES.search(contender.spelt)] or group
    if _lengths_vary(group[0]):  # with one length throughout, they may be types of behaviour
        group = [contender for contender in group if _names_items(contender.name)] or group
    return group


def _names_items(name: str) -> bool:
    """Whether the header says that it lists items, and nothing more about them."""
    others = [word for word in words(leaf(name)) if not HISTORY.match(word)]
    last = [word for word in others if word not in ("id", "ids", "list", "user")][-1:]
    return not last or bool(ITEM_WORD.search(last[0]))


def _refuse_wrong_history(
    guess: Guess, told: list[_Contender], of_items: list[_Contender], doubts: dict[str, str]
) -> None:
    """A user's word stands, unless the list beside theirs is plainly the history."""
    for contender in told if guess.strict else ():
        beside = [c for c in of_items if c is not contender and _side_by_side(c, contender)]
        if any(peer in told for peer in beside):
            continue
        for rival in beside:
            doubt = doubts[contender.name] if rival.shared > 1.5 * contender.shared else ""
            if contender.is_random and rival.recurs and rival.shared > 0.6 * contender.shared:
                doubt = "it is unlike the same user's other rows, as sampled negatives are"
            if doubt:
                raise InputError(
                    f"{guess.table.file}: {contender.name!r} is not a history of items: {doubt}. "
                    f"Use {guess.flag('history', rival.name)}."
                )


def _refuse_silent_loss(guess: Guess, chosen: list[_Contender], doubts: dict[str, str]) -> None:
    """A list that is called a history must not quietly turn prepared rows into an event log."""
    for name, doubt in doubts.items():
        if (
            guess.strict
            and not chosen
            and doubt
            and name in guess.lists
            and is_named_like_history(name)
        ):
            raise InputError(
                f"{guess.table.file}: {name!r} is named like a history of items, but {doubt}. "
                f"Settle it with {guess.flag('history', name)} or {guess.flag('ignore', name)}."
            )
