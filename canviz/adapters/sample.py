"""The rows that come with a user's model, with their values exactly as the model takes them."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from canviz.adapters.history_columns import is_per_behaviour
from canviz.arrays import Array, expand_spans
from canviz.data.schema import MAX_HISTORY
from canviz.errors import InputError
from canviz.ingest.evidence import lists_in
from canviz.ingest.headers import header_key
from canviz.ingest.options import Columns
from canviz.ingest.roles.guess import keyword_flag, require_roles
from canviz.ingest.roles.history import is_named_like_history
from canviz.ingest.roles.main import guess_roles
from canviz.ingest.shapes import fold_role_columns, run_side_by_side
from canviz.tables.column import Column, is_list, list_lengths
from canviz.tables.lists import read_lists, refuse_shortened
from canviz.tables.reader import Rows, read_table
from canviz.tables.table import ABOVE, EMPTY, Table
from canviz.tables.values import categories

Arrays = dict[str, pa.Array]
MAX_ROWS = 2_000_000
NO_HISTORY = "no history"  # the one that rows without any are given, which is always empty
_KEYS = ("item", "label", "user", "time")
_LENGTH = re.compile("len(gth)?$|长度")


@dataclass(frozen=True)
class Layout:
    """How the lists are laid out for the model. What is left out is read from the rows."""

    pad: int | str = 0
    padding: str | None = None  # "right" or "left"
    length: int | None = None
    newest_first: bool = False


@dataclass(frozen=True)
class SampleHistory:
    column: str
    listed: Array  # [rows]: each list's length as it was given
    entries: Array  # which entries of the lists, end to end, are behaviours; oldest first
    length: Array  # [rows]
    slots: int  # the length that the model is fed
    pads_left: bool
    cut: bool  # some lists hold more behaviours than that
    length_columns: tuple[str, ...]

    @property
    def real(self) -> Array | None:
        """[rows, width]: which entries are behaviours, if the lists all have one width, and none
        had to be cut."""
        if not 0 < self.listed.min() == self.listed.max() or self.cut:
            return None
        real = np.zeros(self.listed.sum(), bool)
        real[self.entries] = True
        return real.reshape(len(self.listed), -1)


@dataclass(frozen=True)
class Sample:
    table: Table
    found: Columns  # the table's columns by role
    columns: Arrays  # the table's, with joined text split into lists
    histories: list[SampleHistory]
    per_behaviour: Mapping[str, int]  # the history for which a column has an entry a behaviour

    def __len__(self) -> int:
        return len(self.table)

    @property
    def roles(self) -> dict[str, str]:
        """The item's and the label's column, and the user's and the time's if there are any."""
        return {role: self.found[role][0] for role in _KEYS if role in self.found}

    def beside(self, column: str) -> int | None:
        """The history for which this column has an entry a behaviour, if any."""
        return self.per_behaviour.get(column)

    def behaviours(self, column: str, history: int) -> pa.Array:
        return pc.list_flatten(self.columns[column]).take(self.histories[history].entries)


def as_ids(values: pa.Array) -> pd.Series:
    """Values as text, spelt as training spells ids."""
    return pd.Series(categories(Column.of(values))).astype("str")


def read_sample(
    rows: Rows,
    told: Mapping[str, Any],
    layout: Layout,
    not_histories: re.Pattern[str] | None = None,
    required: tuple[str, ...] = ("item", "label"),
) -> Sample:
    """Read the rows and find their roles as training does, but keep every row and value.

    Args:
        rows: A path, a DataFrame or a dict of arrays.
        told: A column, or a list of them, for any role that the user named.
        layout: How the model takes its lists.
        not_histories: Matches the columns that are a model's outputs, and take no role.
        required: The roles without which the rows are refused.
    """
    table = read_table(rows)
    if table.account.skipped.keys() - {EMPTY, ABOVE}:  # no row of data may be lost
        raise InputError("\n".join(table.account.describe()))
    if len(table) > MAX_ROWS:
        raise InputError(f"There are {len(table):,} rows; the limit is {MAX_ROWS:,}.")
    given = {
        r: [own] if isinstance(own, str) else list(own)
        for r, own in told.items()
        if own is not None
    }
    outputs = [name for name in table.names if not_histories and not_histories.fullmatch(name)]
    outputs = [name for name in outputs if not any(name in own for own in given.values())]
    given |= {"ignore": outputs, "shown": [], "behaviour": [], "quantity": []}
    table, roles = fold_role_columns(table, guess_roles(table, given, keyword_flag, labelled=True))
    require_roles(table, roles, required, keyword_flag)
    for role in ("item", "label", "user"):
        if role in roles and table[roles[role][0]].missing.any():
            name = roles[role][0]
            raise InputError(f"The {role} column {name!r} should hold one value in every row.")
    named = roles.get("history", [])
    columns = {name: _with_lists_split(table, name, named) for name in table.names}
    inputs = [name for name in columns if name not in outputs]
    histories = [_history(columns, name, named, layout) for name in named]
    if "label" in required and (empty := [h.column for h in histories if not h.length.any()]):
        raise InputError(f"The history {empty[0]!r} is empty in every row.")
    if not histories:
        none = np.zeros(len(table), int)
        columns[NO_HISTORY] = pa.array([[]] * len(table), pa.list_(columns[roles["item"][0]].type))
        histories = [SampleHistory(NO_HISTORY, none, none[:0], none, 1, False, False, ())]
        return Sample(table, roles, columns, histories, {NO_HISTORY: 0})
    found = {name: _history_of(name, columns, histories) for name in inputs}
    beside = {name: number for name, number in found.items() if number is not None}
    return Sample(table, roles, columns, histories, beside)


def rectangle(values: pa.Array) -> Array | None:
    """Lists that all have one shape, as an array [rows, ...]. None for any other column."""
    shape = [len(values)]
    while is_list(values.type):
        lengths = list_lengths(values)
        if not len(lengths) or not 0 < lengths.min() == lengths.max():
            return None
        shape, values = [*shape, int(lengths[0])], pc.list_flatten(values)
    if len(shape) == 1 or pa.types.is_nested(values.type):
        return None
    return np.asarray(values.to_numpy(zero_copy_only=False)).reshape(shape)


def require_column(columns: Mapping[str, object], name: str, asker: str) -> str:
    if name not in columns:
        raise InputError(f"{asker} names {name!r}, which the rows do not have. {listing(columns)}")
    return name


def listing(columns: Mapping[str, object]) -> str:
    return f"The columns are: {', '.join(columns)}."


def _with_lists_split(table: Table, name: str, histories: list[str]) -> pa.Array:
    """Text stays as the model knows it, unless it is a history, is beside one, or is a list."""
    column, sample = table[name], table.sample()
    if not column.is_text:
        return column.array
    listed = name in histories or is_named_like_history(name)
    if not listed and (own := lists_in(sample[name])):
        leaders = (read_lists(sample[history]) for history in histories)
        listed = column.distinct.str.fullmatch(r"(?s)\[.*\]").all() or any(
            run_side_by_side(leader, own) for leader in leaders
        )
    if not listed:
        return column.array
    lists = read_lists(column)
    refuse_shortened(lists)
    return Column.of(lists.as_cells()).array


def _history_of(name: str, columns: Arrays, histories: list[SampleHistory]) -> int | None:
    if not is_list(columns[name].type):
        return None
    lengths, fitting = list_lengths(columns[name]), []
    for number, history in enumerate(histories):
        if history.column == name:
            return number
        if not np.array_equal(history.listed, lengths):
            continue
        cells, ids = rectangle(columns[name]), rectangle(columns[history.column])
        if cells is not None and ids is not None:  # lists of many lengths do not match by chance
            real = np.zeros(ids.shape, bool)
            real.flat[history.entries] = True
            fed = real.any(0) if history.cut else slice(None)
            if not is_per_behaviour(name, cells[:, fed], ids[:, fed], real[:, fed]):
                continue
        fitting.append(number)
    return max(fitting, key=lambda n: _likeness(name, histories[n].column), default=None)


def _length_columns(columns: Arrays, column: str, length: Array, slots: int) -> tuple[str, ...]:
    """The columns that count this history's behaviours, whether or not they stop at `slots`."""
    lists, found = [name for name, values in columns.items() if is_list(values.type)], []
    for name, values in columns.items():
        if is_list(values.type) or pa.types.is_nested(values.type):
            continue
        named = _LENGTH.search(header_key(name))
        if not named and not pa.types.is_integer(values.type):
            continue
        stated = pd.to_numeric(values.to_pandas(), errors="coerce").to_numpy(float, na_value=np.nan)
        if not np.array_equal(np.minimum(stated, slots), np.minimum(length, slots)):
            continue
        # Where lengths hardly vary, equal values prove nothing, and it may be another list's.
        likeliest = max(_likeness(name, other) for other in lists)
        if len(np.unique(length)) > 3 or (named and _likeness(name, column) == likeliest):
            found.append(name)
    return tuple(found)


def _likeness(one: str, other: str) -> tuple[bool, int]:
    return one == other, len({*re.split(r"[\W_]+", one)} & {*re.split(r"[\W_]+", other)})


def refit(columns: Arrays, like: SampleHistory, named: list[str], layout: Layout) -> SampleHistory:
    """The history of other rows, fed as long as the one that it is `like`, with the same counts."""
    layout = replace(layout, length=like.slots, padding="left" if like.pads_left else "right")
    return replace(
        _history(columns, like.column, named, layout), length_columns=like.length_columns
    )


def _history(columns: Arrays, column: str, named: list[str], layout: Layout) -> SampleHistory:
    if not is_list(columns[column].type) or pa.types.is_nested(columns[column].type.value_type):
        raise InputError(f"The history {column!r} should hold a list of item ids in each row.")
    listed, flat = list_lengths(columns[column]), pc.list_flatten(columns[column])
    if flat.null_count:
        raise InputError(f"The history {column!r} has a missing value inside a list.")
    counts = {
        name: as_ids(values)
        for name, values in columns.items()
        if not is_list(values.type) and _LENGTH.search(header_key(name))
    }
    first, length, left = np.zeros(len(listed), int), listed, layout.padding == "left"
    if listed.min() == listed.max() > 1:  # padded already; in lists of many lengths 0 is an item
        real = (as_ids(flat) != str(layout.pad)).to_numpy().reshape(len(listed), -1)
        left = left or (not layout.padding and real[:, -1].sum() > real[:, 0].sum())
        length = np.where(real.any(1), listed - (real if left else real[:, ::-1]).argmax(1), 0)
        for told in counts.values() if len(named) == 1 else ():
            stated = pd.to_numeric(told, errors="coerce").to_numpy(float, na_value=np.nan)
            if ((stated >= length) & (stated <= listed)).all() and (stated == length).mean() > 0.5:
                length = stated.astype(int)  # where the pad is also an item's id
        first = (listed - length) * left
    slots = layout.length or max(int(listed.max()), 2)
    if slots > MAX_HISTORY:
        raise InputError(f"The history {column!r} is {slots:,} long; the limit is {MAX_HISTORY:,}.")
    kept = np.minimum(length, slots)
    same = _length_columns(columns, column, length, slots)
    start = listed.cumsum() - listed + first + (length - kept) * (not layout.newest_first)
    entries, owner = expand_spans(start, start + kept)
    if layout.newest_first:
        entries = (2 * start + kept - 1)[owner] - entries
    return SampleHistory(
        column, listed, entries, kept, slots, left, bool((length > slots).any()), same
    )
