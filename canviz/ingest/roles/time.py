"""The column that says when each row happened."""

import numpy as np

from canviz.arrays import Array
from canviz.ingest.evidence import (
    dependence,
    frequencies,
    holds_dates,
    is_numeric,
    readable_times,
    shared_ids,
)
from canviz.ingest.headers import header_key
from canviz.ingest.roles.guess import Guess
from canviz.ingest.roles.keys import FILLED, FOLLOWS
from canviz.tables.column import Column
from canviz.tables.times import DAY, is_time_of_day

_UNITS = (DAY, 3_600, 60, 1)


def find_time(guess: Guess) -> None:
    """Real dates beat a likelier header, as "time" may be seconds watched. Of two spellings of one
    moment, the finer is taken."""
    if "time" in guess.roles:
        return
    table, levels = guess.table, guess.hinted("time")
    hinted = [column for level in levels for column in level]
    dated = [c for c in guess.free_values if _is_filled_with_dates(guess, table[c], c in hinted)]
    # Any large number reads as an epoch, so without a header for it, it is the last resort.
    unnamed = [c for c in dated if c not in hinted]
    spelt = [c for c in unnamed if not is_numeric(table[c])]
    ranked = [*([c for c in level if c in dated] for level in levels), spelt]
    if not table.has_header:
        ranked = [unnamed[-1:]]
    elif not dated:
        ranked = levels[:-1]
    elif not guess.roles.get("history"):
        ranked += [*levels[:2], unnamed]
    found = next(filter(None, ranked), [])
    if found and found[0] in dated and len(dated) > 1:
        finest = {_finest(guess, column, dated, found) for column in found}
        found = [column for column in dated if column in finest]
    clocks = [c for c in hinted if c not in dated and is_time_of_day(table[c])]
    if (
        len(found) == len(clocks) == 1
        and found[0] in dated
        and _unit(readable_times(table[found[0]])) == DAY
    ):
        guess.roles["time"] = found + clocks
    else:
        guess.settle("time", found)


def _is_filled_with_dates(guess: Guess, column: Column, hinted: bool) -> bool:
    """Of the row itself: not the day that its item came out, or that its user signed up."""
    if 1 - column.missing.mean() < FILLED or not holds_dates(column):
        return False
    item, user = guess.column("item"), guess.column("user")
    if item is not None and not hinted and dependence(column.codes, item.codes) > FOLLOWS:
        return False
    if hinted or not guess.lists:
        return True
    if user is not None and dependence(column.codes, user.codes) > FOLLOWS:
        return False
    values = frequencies(column)  # an ISBN reads as an epoch too, but is found in the histories
    of_ids = (name for name in guess.lists if name not in guess.lists_of_times)
    ids = (frequencies(guess.lists[name].entries) for name in of_ids)
    return not is_numeric(column) or all(shared_ids(values, listed) < 0.02 for listed in ids)


def _finest(guess: Guess, column: str, dated: list[str], peers: list[str]) -> str:
    """The finest column that tells the same moments as this one, which may be itself."""
    seconds = readable_times(guess.table[column])
    unit, distinct = _unit(seconds), len(np.unique(seconds))
    same = [column]
    for other in (name for name in dated if name != column):
        theirs = readable_times(guess.table[other])
        gap = (theirs - seconds)[np.isfinite(theirs - seconds)]
        if not len(gap):
            continue
        low, high = np.quantile(gap, [0.02, 0.98])  # a time zone moves every row alike
        finer = len(np.unique(theirs)) > distinct and _unit(theirs) < unit
        if abs(low) <= 2 * DAY and high - low <= 3 * unit and (finer or other in peers):
            same.append(other)
    return min(same, key=lambda name: (_unit(readable_times(guess.table[name])), header_key(name)))


def _unit(seconds: Array) -> float:
    """The largest unit, in seconds, that these times are counted in."""
    known = seconds[np.isfinite(seconds)]
    return next((unit for unit in _UNITS if ((known - known[0]) % unit == 0).mean() > 0.98), 0.001)
