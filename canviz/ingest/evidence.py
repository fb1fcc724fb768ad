"""General tests of what a column holds, whatever it is called."""

import numpy as np
import pandas as pd

from canviz.arrays import Array
from canviz.errors import InputError
from canviz.tables.column import LIST_SEPARATOR, Column
from canviz.tables.lists import Lists, read_lists
from canviz.tables.times import DateOrder, parse_times
from canviz.tables.values import categories, is_missing_word, labels, parse_numbers

MIN_REPEATS = 5
PADDING = ("0", "-1", "<pad>", "[PAD]")
_PLAUSIBLE_DATES = (6.3e8, 2.3e9)  # 1990 to 2042
_NOBODY = ("0", "-1", "anonymous", "guest", "unknown", "undefined", "(not set)")


def dependence(codes: Array, key: Array, occasion: Array | None = None) -> float:
    """How far the key decides the value, from 0 (as by chance) to 1. It is 0 without evidence.

    Rows of one key count once for each `occasion`: what one user does to an item within one
    visit says nothing about the item.
    """
    if occasion is not None:
        once = ~pd.DataFrame({"key": key, "occasion": occasion}).duplicated().to_numpy()
        codes, key = codes[once], key[once]
    _, first, group = np.unique(key, return_index=True, return_inverse=True)
    repeated = np.arange(len(key)) != first[group]
    if repeated.sum() < MIN_REPEATS:
        return 0.0
    chance = float((np.unique(codes, return_counts=True)[1] ** 2).sum() / len(codes) ** 2)
    agreement = float((codes == codes[first[group]])[repeated].mean())
    return (agreement - chance) / (1 - chance) if chance < 1 else 0.0


def frequencies(column: Column) -> pd.Series:
    """The share of the column's values that each id takes."""
    ids = categories(column)
    counts = np.bincount(ids.codes[ids.codes >= 0], minlength=len(ids.categories))
    return pd.Series(counts / max(int(counts.sum()), 1), ids.categories)


def shared_ids(one: pd.Series, other: pd.Series) -> float:
    """How much two `frequencies` overlap: 1 for the same ids in the same shares, 0 for none."""
    return float(np.minimum(one, other.reindex(one.index, fill_value=0)).sum())


def recurrence(lists: Lists, user: Array) -> float | None:
    """How much more a list looks like the same user's other rows than like other users'.

    It runs from 0 (as by chance) to 1, and is None where too few users have several rows.
    """
    rows = np.flatnonzero((lists.lengths > 0) & (user >= 0))
    rows = rows[np.argsort(user[rows], kind="stable")]
    later = np.flatnonzero(np.diff(user[rows]) == 0)[:2_000] + 1
    if len(later) < 2 * MIN_REPEATS:
        return None
    strangers = np.random.default_rng(0).choice(rows, len(later))
    same_user, chance = (
        contained(lists.take(rows[later]), lists.take(others)).mean()
        for others in (rows[later - 1], strangers)
    )
    return float((same_user - chance) / (1 - chance)) if chance < 0.95 else None


def contained(inner: Lists, outer: Lists) -> Array:
    """For each entry of `inner`, row by row, whether that row's list in `outer` holds it."""
    (wanted, row), (held, holder) = inner.spread(), outer.spread()
    wanted_ids, held_ids = categories(wanted), categories(held)
    code = np.r_[held_ids.categories.get_indexer(wanted_ids.categories), -1][wanted_ids.codes]
    size = len(held_ids.categories) + 1
    return np.asarray((code >= 0) & np.isin(row * size + code, holder * size + held_ids.codes))


def padding_of(lists: Lists, candidates: pd.Index) -> tuple[str | None, Array]:
    """The id that pads these lists, if any, and which entries are behaviours.

    Lists are padded if they all have one length, and a usual filler comes in runs. If that id is
    also a candidate, its runs must lie at one end of the lists, and only those are padding.
    """
    ids = categories(lists.entries)
    widths = np.setdiff1d(lists.lengths, 0)
    for filler in PADDING if len(widths) == 1 else ():
        padding = np.array(ids == filler)
        if not (padding[1:] & padding[:-1]).any():
            continue
        if filler in candidates:
            cells = np.unique(lists.starts[lists.lengths > 0])[:, None] + np.arange(widths[0])
            padding[cells] = _runs_at_one_end(padding[cells])
        if padding.any():
            return filler, ~padding & ~ids.isna()
    return None, ~ids.isna()


def _runs_at_one_end(marked: Array) -> Array:
    """The marks [lists, width] that run to the lists' start or end, if nearly all of them do."""
    leading = np.logical_and.accumulate(marked, axis=1)
    trailing = np.logical_and.accumulate(marked[:, ::-1], axis=1)[:, ::-1]
    runs = max(leading, trailing, key=np.sum)
    return runs if runs.sum() >= 0.9 * marked.sum() else np.zeros_like(marked)


def lists_in(column: Column) -> Lists | None:
    """The column as lists, if it plainly holds them. A name, a date or "1,5" is one value."""
    if column.is_list:
        return read_lists(column)
    if not column.is_text:
        return None
    texts = column.distinct.head(2_000)
    if texts.str.contains(rf"{LIST_SEPARATOR}|^\[(?s:.*)\]$").mean() > 0.5:
        return read_lists(column)
    joined = texts[texts.str.contains(rf"[{LIST_SEPARATOR}^|,; ]")]
    if joined.empty or holds_dates(Column.of(joined)):  # a list of one time is a date too
        return None
    lists = read_lists(column)
    marked = texts.str.contains(rf"[{LIST_SEPARATOR}^|]").mean() > 0.05
    if not marked and not (lists.sizes.max() > 2 and _are_codes(lists.entries)):
        return None
    if len(np.setdiff1d(lists.lengths, 0)) > 1:
        return lists
    # With one length it may be an id of several parts. In a list, the places share their values.
    first = lists.starts[lists.lengths > 1]
    places = (frequencies(lists.entries.take(first + step)) for step in (0, 1))
    return lists if len(first) and (lists.sizes.max() > 4 or shared_ids(*places) > 0.1) else None


def may_be_joined(column: Column) -> bool:
    """Text with a mark that joins lists, and that is found in names and sentences too."""
    return column.is_text and bool(column.distinct.str.contains("[,; ]").any())


def _are_codes(entries: Column) -> bool:
    coded = entries.distinct.str.contains(r"\d").to_numpy()
    return bool(coded[entries.codes[~entries.missing]].mean() > 0.9)


def holds_dates(column: Column) -> bool:
    """Whether the column's first values are plausible dates, in either order of day and month."""
    cells = column.present(200)
    if column.is_list or not len(cells) or _could_be_dates(cells.texts).mean() <= 0.8:
        return False
    low, high = _PLAUSIBLE_DATES
    try:
        seconds = readable_times(cells)
    except InputError:  # numbers that were rounded, which is reported if they are the time
        return False
    return bool(((seconds > low) & (seconds < high)).mean() > 0.8)


def in_order(values: Array, span: Array) -> bool:
    """Whether the values run one way within the spans, but for a few steps."""
    steps = np.diff(values)[np.diff(span) == 0]
    return bool(min((steps > 0).sum(), (steps < 0).sum()) <= 0.05 * len(steps))


def _could_be_dates(texts: pd.Series) -> pd.Series:
    """A quick look, as parsing is slow. A date is short, has digits, and is no code such as N12."""
    coded = texts.str.contains(r"^[A-Za-z]{1,2}\d|(?:[A-Za-z]+[^A-Za-z]+){5}")
    return (texts.str.len() <= 60) & texts.str.contains(r"(?:\d\D*){3}") & ~coded


def readable_times(column: Column) -> Array:
    """Seconds, with day and month in whichever order reads more rows, or puts them closer."""
    orders: list[DateOrder] = ["day-first"]
    if column.is_text and column.distinct.str.contains(r"\b\d\d?[/. -]+\d\d?[/. -]+\d\d").any():
        orders.append("month-first")
    readings = [parse_times(column, order).seconds for order in orders]
    return min(
        readings, key=lambda seconds: (np.isnan(seconds).sum(), np.nan_to_num(seconds).std())
    )


def present_texts(column: Column) -> pd.Series:
    """Its distinct values, without the words that stand for none."""
    return column.distinct[~is_missing_word(column.distinct)]


def is_numeric(column: Column) -> bool:
    if column.is_list:
        return False
    texts = present_texts(column)
    return bool(np.isfinite(parse_numbers(texts, "point")).sum() > 0.9 * len(texts))


def has_fractions(column: Column) -> bool:
    return bool(present_texts(column).str.contains(r"[.,]\d*[1-9]").any())


def is_binary(column: Column) -> bool:
    found = labels(column)[~column.missing]
    return not column.is_list and len(found) > 0 and bool(np.isfinite(found).mean() > 0.99)


def numbers_the_rows(column: Column) -> bool:
    """Whole numbers that are all different, and have hardly a gap."""
    if len(column.distinct) < len(column) or not column.distinct.str.isdecimal().all():
        return False
    values = np.sort(parse_numbers(column.distinct, "point"))
    return len(values) > 20 and bool((np.diff(values) == 1).mean() > 0.9)


def nobody(ids: pd.Categorical) -> Array:
    """The rows with no user: empty, or under a stand-in such as NULL that dwarfs every real id."""
    counts = np.bincount(ids.codes[ids.codes >= 0], minlength=len(ids.categories))
    names = pd.Series(ids.categories).str.lower()
    word, usual = is_missing_word(names), names.isin(_NOBODY).to_numpy()
    busiest = counts[~word & ~usual].max(initial=0)
    stands_in = (counts >= 20) & ((word & (counts > busiest)) | (usual & (counts > 10 * busiest)))
    return np.asarray(np.append(stands_in, True)[ids.codes])
