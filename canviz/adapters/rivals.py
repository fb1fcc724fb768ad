"""Whether a user's model can be given a rival item exactly as its own pipeline would give it."""

import re

import numpy as np
import pandas as pd

from canviz.adapters.dependence import never_differs, same_for_any_item
from canviz.adapters.feeder import Column, Feeder
from canviz.adapters.probe import Probe
from canviz.arrays import Array, expand_spans
from canviz.ingest.headers import header_key

MAX_ROWS = 50_000
_OF_REQUEST = re.compile(
    r"(user|uid|userid)|(user)?(age|gender|sex|occupation|city|country|region|language)(id|level)?"
    r"|hour(ofday)?|weekday|dayofweek|(is)?weekend|month|date|time(stamp)?|device(id|type)?|os"
    r"|platform|browser"
)
_OF_BEHAVIOUR = re.compile(
    r"mask|pad|pos(ition)?(id)?s?$|time|date|ts$|gap|ago|dwell|duration|rating|action|type"
)


def inexact_ranks(probe: Probe) -> str:
    """Why the probe's model cannot score rivals exactly, in words that follow its name; or ""."""
    feeder, unknown, unsteady = probe.feeder, [], []
    if not len(probe.rows):
        return ""
    for name in feeder.read_columns():
        column = feeder.column(name)
        if column.own is None:
            continue
        if column.sequence is not None:
            if _may_involve_candidate(feeder, name, column) and _matters(probe, name):
                unknown.append(repr(name))
            continue
        kept, changing = _doubtful_entries(feeder, name, column)
        if kept.any() and _matters(probe, name, kept):
            unknown.append(_entries_of(name, kept))
        if changing.any() and _matters(probe, name, changing):
            unsteady.append(_entries_of(name, changing))
    if unknown:
        return (
            f"reads {_few(unknown)}, which may depend on the item, and which the rows do not give "
            "for other items"
        )
    return f"reads {_few(unsteady)}, which can differ between rows of one item" if unsteady else ""


def _doubtful_entries(feeder: Feeder, name: str, column: Column) -> tuple[Array, Array]:
    """Those that keep the row's value and may be the item's, and the item's that change."""
    assert column.own is not None
    cases = feeder.data.cases
    values, items = (
        column.own[:MAX_ROWS].reshape(min(len(cases), MAX_ROWS), -1),
        cases.item[:MAX_ROWS],
    )
    of_item = np.full(values.shape[1], column.by_item is not None)
    if column.item_entries is not None:
        of_item = column.item_entries.ravel()
    kept, changing = np.zeros_like(of_item), np.zeros_like(of_item)
    of_request = column.field == "user" or _OF_REQUEST.fullmatch(header_key(name))
    keys = [] if of_item.all() or of_request else _request_keys(feeder)
    for number, entry in enumerate(values.T):
        if of_item[number]:
            changing[number] = not never_differs(items, entry)
        elif not of_request and not never_differs(np.zeros(len(entry)), entry):
            kept[number] = not any(same_for_any_item(key, items, entry) for key in keys)
    return kept, changing


def _request_keys(feeder: Feeder) -> list[Array]:
    """What rows with different items may share: the user, the moment, or the history's length."""
    cases = feeder.data.cases
    user, length = cases.user_code[:MAX_ROWS], cases.history_length[:MAX_ROWS]
    moment = pd.DataFrame({"user": user, "time": cases.time[:MAX_ROWS], "length": length})
    return [user, length, np.asarray(pd.util.hash_pandas_object(moment, index=False))]


def _may_involve_candidate(feeder: Feeder, name: str, column: Column) -> bool:
    """As a behaviour's likeness to the candidate does, and its time or position does not."""
    assert column.own is not None
    if column.by_item is not None or _OF_BEHAVIOUR.search(header_key(name)):
        return False
    cases, number = feeder.data.cases, column.sequence
    event, owner = expand_spans(cases.start[:MAX_ROWS, number], cases.stop[:MAX_ROWS, number])
    values = column.own[: len(event)].reshape(len(event), -1)[:, 0]
    past, candidate = cases.events.item[event], cases.item[owner]
    if never_differs(np.zeros(len(values)), values):
        return False
    visit = cases.user_code[owner].astype(np.int64) * len(feeder.data.items) + past
    keys = past, visit, event - cases.start[owner, number], cases.stop[owner, number] - event
    return not any(same_for_any_item(key, candidate, values) for key in keys)


def _matters(probe: Probe, name: str, entries: Array | None = None) -> bool:
    """Whether the output moves when the column, or these entries of it, come from other rows."""
    cells = probe.whole[name]
    other = np.roll(cells, 1, 0)
    if entries is None:
        real, other = probe.whole.masks[probe.feeder.column(name).sequence or 0], cells.copy()
        other[real] = probe.random.permutation(cells[real])
    else:
        other = np.where(entries.reshape(cells.shape[1:]), other, cells)
    if np.array_equal(cells, other):  # these few rows cannot tell
        return True
    changed = probe.output(probe.whole.with_arrays({name: other}))
    return not probe.alike(probe.output(probe.whole), changed)


def _entries_of(name: str, entries: Array) -> str:
    return repr(name) if entries.all() else f"part of {name!r}"


def _few(names: list[str]) -> str:
    if len(names) > 3:
        return f"{', '.join(names[:2])} and {len(names) - 2} more columns"
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
