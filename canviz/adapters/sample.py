"""The rows that come with a user's model, with their values exactly as the model takes them."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from canviz.adapters.history_columns import is_per_behaviour
from canviz.arrays import Array, expand_spans
from canviz.data.schema import MAX_HISTORY
from canviz.errors import InputError
from canviz.ingest.headers import HISTORY, HISTORY_SIZE, ROLE_HEADERS, header_key
from canviz.tables.reader import read_table
from canviz.tables.table import ABOVE, EMPTY, LIST_SEPARATOR
from canviz.tables.values import exact_ids, split_lists

Rows: TypeAlias = pd.DataFrame | Mapping[str, Any] | str | PathLike[str]
Columns = dict[str, pa.Array]
MAX_ROWS = 2_000_000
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
        if self.listed.min() != self.listed.max() or self.cut:
            return None
        real = np.zeros(self.listed.sum(), bool)
        real[self.entries] = True
        return real.reshape(len(self.listed), -1)


@dataclass(frozen=True)
class Sample:
    columns: Columns
    roles: dict[str, str]  # item and label; user and time if there are any
    histories: list[SampleHistory]
    per_behaviour: Mapping[str, int]  # the history for which a column has an entry a behaviour

    def __len__(self) -> int:
        return len(self.columns[self.roles["item"]])

    def beside(self, column: str) -> int | None:
        """The history for which this column has an entry a behaviour, if any."""
        return self.per_behaviour.get(column)

    def behaviours(self, column: str, history: int) -> pa.Array:
        return pc.list_flatten(self.columns[column]).take(self.histories[history].entries)


def is_list(values: pa.Array) -> bool:
    return isinstance(values.type, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def as_text(values: pa.Array) -> pd.Series:
    return exact_ids(pd.Series(values.cast(pa.large_string()), dtype="str"))


def read_sample(
    rows: Rows,
    told: Mapping[str, Any],
    layout: Layout,
    not_histories: re.Pattern[str] | None = None,
) -> Sample:
    named = told.get("history") or []
    named = [named] if isinstance(named, str) else list(named)
    columns = read_columns(rows, named)
    roles: dict[str, str] = {}
    for role in ("item", "label", "user", "time"):
        single = [name for name, values in columns.items() if not is_list(values)]
        if found := told.get(role) or guess_column(
            role, [n for n in single if n not in roles.values()]
        ):
            roles[role] = require_column(columns, found, f"{role}=")
        elif role in ("item", "label"):
            raise InputError(
                f'No {role} column was recognised. {listing(columns)} Pass {role}="NAME".'
            )
    for role, name in roles.items():
        if is_list(columns[name]) or (role != "time" and columns[name].null_count):
            raise InputError(f"The {role} column {name!r} should hold one value in every row.")
    named = [require_column(columns, name, "history=") for name in named]
    inputs = {
        n: v for n, v in columns.items() if not (not_histories and not_histories.fullmatch(n))
    }
    named = named or [_guess_history(inputs, roles["item"])]
    histories = [_history(columns, name, named, layout) for name in named]
    found = {name: _history_of(name, columns, histories) for name in inputs}
    return Sample(columns, roles, histories, {n: h for n, h in found.items() if h is not None})


def rectangle(values: pa.Array) -> Array | None:
    """Lists that all have one shape, as an array [rows, ...]. None for any other column."""
    shape = [len(values)]
    while is_list(values):
        lengths = list_lengths(values)
        if not len(lengths) or not 0 < lengths.min() == lengths.max():
            return None
        shape, values = [*shape, int(lengths[0])], pc.list_flatten(values)
    if len(shape) == 1 or pa.types.is_nested(values.type):
        return None
    return np.asarray(values.to_numpy(zero_copy_only=False)).reshape(shape)


def read_columns(rows: Rows, lists: Sequence[str] = ()) -> Columns:
    """From a DataFrame, a mapping of arrays, or a file. Joined text in a list column is split."""
    if isinstance(rows, str | PathLike):
        rows = _read_file(Path(rows).expanduser())
    if not hasattr(rows, "items"):
        raise InputError(
            f"Rows are a DataFrame, a dict of arrays or a path, not {type(rows).__name__}."
        )
    columns = {
        str(name): _column(str(name), values, name in lists) for name, values in rows.items()
    }
    sizes = {len(values) for values in columns.values()}
    if len(sizes) != 1 or not 0 < max(sizes) <= MAX_ROWS:
        raise InputError(
            f"Every column needs the same number of rows, from 1 to {MAX_ROWS:,}. "
            f"These have {', '.join(f'{size:,}' for size in sorted(sizes)) or 'none'}."
        )
    return columns


def guess_column(role: str, names: Sequence[str]) -> str | None:
    for pattern in ROLE_HEADERS[role][: 2 if role == "time" else None]:
        found = [name for name in names if re.fullmatch(pattern, header_key(name))]
        if len(found) > 1:
            raise InputError(f'The {role} could be {" or ".join(found)}. Pass {role}="NAME".')
        if found:
            return found[0]
    return None


def require_column(columns: Mapping[str, object], name: str, asker: str) -> str:
    if name not in columns:
        raise InputError(f"{asker} names {name!r}, which the rows do not have. {listing(columns)}")
    return name


def listing(columns: Mapping[str, object]) -> str:
    return f"The columns are: {', '.join(columns)}."


def _read_file(path: Path) -> Mapping[str, Any]:
    if path.suffix.lower() != ".parquet":
        table = read_table(path)
        if table.account.skipped.keys() - {EMPTY, ABOVE}:  # no row of data may be lost
            raise InputError("\n".join(table.account.describe()))
        return dict(table.rows.items())
    try:
        typed = pq.read_table(path.absolute())
    except (OSError, pa.ArrowException) as error:
        reason = "there is no such file" if not path.exists() else "it is truncated, or not Parquet"
        raise InputError(f"{path} cannot be read: {reason}.") from error
    return {name: typed[name] for name in typed.column_names if not name.startswith("__index")}


def _column(name: str, values: Any, is_history: bool) -> pa.Array:
    values = values.detach().cpu().numpy() if hasattr(values, "detach") else values
    try:
        array = _nested(values)
    except (pa.ArrowException, TypeError, ValueError) as error:
        raise InputError(f"The column {name!r} cannot be read: {error}.") from error
    array = array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array
    array = array.dictionary_decode() if pa.types.is_dictionary(array.type) else array
    if not (pa.types.is_string(array.type) or pa.types.is_large_string(array.type)):
        return array
    texts, key = pd.Series(array, dtype="str"), header_key(name)
    listed = HISTORY.search(key) and not HISTORY_SIZE.search(key)
    printed = texts.notna().any() and texts.dropna().str.fullmatch(r"(?s)\[.*\]").all()
    if not (is_history or listed or printed or texts.str.contains(LIST_SEPARATOR).any()):
        return array
    entries, owner = split_lists(texts)
    offsets = np.searchsorted(owner, np.arange(len(texts) + 1))
    return pa.LargeListArray.from_arrays(
        offsets, _nested(entries.to_numpy(object)).cast(pa.string())
    )


def _nested(values: Any) -> pa.Array:
    if isinstance(values, np.ndarray) and values.ndim > 1:
        inner = _nested(values.reshape(-1, *values.shape[2:]))
        one_each = values.shape[1:] == (1,)
        return inner if one_each else pa.FixedSizeListArray.from_arrays(inner, values.shape[1])
    if isinstance(values, pa.ChunkedArray):
        return values
    if (
        isinstance(values, pd.Series)
        and getattr(values.iloc[0] if len(values) else 0, "ndim", 0) > 1
    ):
        values = [cell.tolist() for cell in values]
    return pa.array(values, from_pandas=True)


def list_lengths(lists: pa.Array) -> Array:
    return np.asarray(pc.list_value_length(lists).fill_null(0)).astype(np.int64)


def _history_of(name: str, columns: Columns, histories: list[SampleHistory]) -> int | None:
    if not is_list(columns[name]):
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


def _length_columns(columns: Columns, column: str, length: Array, slots: int) -> tuple[str, ...]:
    """The columns that count this history's behaviours, whether or not they stop at `slots`."""
    lists, found = [name for name, values in columns.items() if is_list(values)], []
    for name, values in columns.items():
        if is_list(values) or pa.types.is_nested(values.type):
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


def _guess_history(columns: Columns, item: str) -> str:
    lists = [name for name, values in columns.items() if is_list(values)]
    stem = header_key(item).removeprefix("target").removesuffix("id")
    tests = (stem or "item", "item", "^(click|hist(ory)?|seq(uence)?)+$", "")
    for pattern in (re.escape(tests[0]), *tests[1:]):
        if len(found := [name for name in lists if re.search(pattern, header_key(name))]) == 1:
            return found[0]
    problem = f"The history could be {' or '.join(lists)}" if lists else "No column holds lists"
    raise InputError(f'{problem}. Pass history="NAME", or a list of names for several histories.')


def _history(columns: Columns, column: str, named: list[str], layout: Layout) -> SampleHistory:
    if not is_list(columns[column]) or pa.types.is_nested(columns[column].type.value_type):
        raise InputError(f"The history {column!r} should hold a list of item ids in each row.")
    listed, flat = list_lengths(columns[column]), pc.list_flatten(columns[column])
    if flat.null_count:
        raise InputError(f"The history {column!r} has a missing value inside a list.")
    counts = {
        name: as_text(values)
        for name, values in columns.items()
        if not is_list(values) and _LENGTH.search(header_key(name))
    }
    first, length, left = np.zeros(len(listed), int), listed, layout.padding == "left"
    if listed.min() == listed.max() > 1:  # padded already; in lists of many lengths 0 is an item
        real = (as_text(flat) != str(layout.pad)).to_numpy().reshape(len(listed), -1)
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
    if not length.any():
        raise InputError(f"The history {column!r} is empty in every row.")
    kept = np.minimum(length, slots)
    same = _length_columns(columns, column, length, slots)
    start = listed.cumsum() - listed + first + (length - kept) * (not layout.newest_first)
    entries, owner = expand_spans(start, start + kept)
    if layout.newest_first:
        entries = (2 * start + kept - 1)[owner] - entries
    return SampleHistory(
        column, listed, entries, kept, slots, left, bool((length > slots).any()), same
    )
