"""A batch of cases, edited or not, as the padded arrays that a user's model takes."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields, replace
from functools import cache, cached_property, partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from canviz.adapters.item_columns import ItemColumn
from canviz.adapters.sample import (
    NO_HISTORY,
    Layout,
    Sample,
    SampleHistory,
    as_ids,
    listing,
    rectangle,
)
from canviz.arrays import Array, expand_spans
from canviz.data.batch import ADDED, Batch, Dataset, History
from canviz.errors import InputError
from canviz.runs.run import Run
from canviz.tables.column import is_list, list_lengths

Vocabularies = Mapping[str, Mapping[Any, int]]


@dataclass(frozen=True)
class Column:
    """One input of the model."""

    own: Array | None  # as the rows gave it: [cases, ...], or [behaviours, ...] for a list
    by_item: Array | None = None  # [items, ...], for another candidate or an added behaviour
    known: Array | None = None  # [items]: where `by_item` is filled
    sequence: int | None = None
    field: str | None = None  # its name in a what-if edit
    item_entries: Array | None = None  # which entries of a vector `by_item` gives, if not all
    cells: Array | None = None  # [cases, slots, ...], where the rows came padded
    filler: Any = None  # what the rows have where the history is padded


@dataclass(frozen=True)
class Slots:
    """Where one sequence's behaviours lie in the padded arrays."""

    count: int
    pads_left: bool
    length_columns: tuple[str, ...] = ()
    cut: bool = False  # the rows' lists were longer


@dataclass(frozen=True)
class Encoder:
    vocabularies: Vocabularies
    unknown: int | None

    def __call__(self, name: str, values: pa.Array, strict: bool = True) -> tuple[Array, Array]:
        """Values as the model takes them, and which could be given. Text that is not all
        numbers, and has no vocabulary, stays text."""
        if is_list(values.type):
            length = list_lengths(values)
            flat = self.entries(name, pc.list_flatten(values))[0]
            slot, owner = expand_spans(0 * length, length)
            cells = np.zeros((len(values), max(length.max(), 1), *flat.shape[1:]), flat.dtype)
            cells[owner, slot] = flat
            return cells, np.ones(len(values), bool)
        if name in self.vocabularies:
            texts = as_ids(values)
            codes = texts.map({str(k): code for k, code in self.vocabularies[name].items()})
            if self.unknown is None and strict and codes.isna().any():
                raise InputError(
                    f"The vocabulary of {name!r} lacks {texts[codes.isna()].iloc[0]!r}. "
                    "Add it, or pass unknown= with the id that your model uses for such values."
                )
            known = codes.notna().to_numpy() | (self.unknown is not None)
            return codes.fillna(self.unknown or 0).to_numpy(np.int64), known
        present = values.drop_null()
        for kind in (pa.int64(), pa.float32())[pa.types.is_floating(values.type) :]:
            try:
                present.cast(kind)
            except pa.ArrowException:
                continue
            # A missing number is NaN, which the check of the scores reports if it matters.
            kind = pa.float32() if strict and values.null_count else kind
            numbers = values.cast(kind, safe=False)
            numbers = numbers if strict else numbers.fill_null(0)
            return numbers.to_numpy(zero_copy_only=False), np.asarray(values.is_valid())
        return as_ids(values).to_numpy(object), np.asarray(values.is_valid())

    def entries(self, name: str, values: pa.Array, strict: bool = True) -> tuple[Array, Array]:
        """The same for the entries of lists, where true and false stay so: they are a mask."""
        if pa.types.is_boolean(values.type) and name not in self.vocabularies:
            return np.array(values.fill_null(False)), np.asarray(values.is_valid())
        return self(name, values, strict)


class Feeder:
    """Columns are encoded when the model first asks for them: one that it ignores cannot fail."""

    def __init__(
        self,
        data: Dataset,
        columns: Mapping[str, Callable[[], Column]],
        slots: list[Slots],
        layout: Layout,
        encode: Encoder,
    ) -> None:
        self.data, self.slots, self.layout, self._encode = data, slots, layout, encode
        self._columns = {name: cache(make) for name, make in columns.items()}
        self.used = set[str]()
        self.lengths = {name: n for n, own in enumerate(slots) for name in own.length_columns}
        self._counts = data.cases.stop - data.cases.start
        self._stops = self._counts.cumsum(0)
        self.has_history = bool(self._counts.any())

    @property
    def names(self) -> list[str]:
        return [n for n in dict.fromkeys([*self._columns, *self.lengths]) if n != NO_HISTORY]

    @cached_property
    def full_case(self) -> Batch:
        """A stored case with behaviours in as many histories as any has."""
        return self.data.batch(np.count_nonzero(self._counts, axis=1).argmax(keepdims=True))

    def column(self, name: str) -> Column:
        return self._columns[name]()

    def read_columns(self, sequence: int | None = None) -> list[str]:
        """The columns that the model has asked for, but for lengths; or those of one history."""
        names = [name for name in self._columns if name in self.used]
        return [name for name in names if sequence in (None, self.column(name).sequence)]

    def follows_item(self, name: str) -> bool:
        return self.column(name).by_item is not None

    def known_items(self) -> Array:
        """The items that can be a candidate: every column that the model reads is known."""
        used = map(self.column, self.read_columns())
        masks = [c.known for c in used if c.sequence is None and c.known is not None]
        return np.asarray(np.all([np.ones(len(self.data.items), bool), *masks], axis=0))

    def restored(self, batch: Batch) -> tuple[Batch, Array]:
        """The batch with its hidden behaviours back, and which of those behaviours it had."""
        histories, kept = [], []
        stored = self.data.batch(batch.rows).histories
        for own, whole in zip(batch.histories, stored, strict=True):
            added, present = own.back == ADDED, np.zeros(len(whole), bool)
            ends = np.bincount(whole.batch_index, minlength=len(batch)).cumsum()
            present[(ends[own.batch_index] - 1 - own.back)[~added]] = True
            joined = (
                np.append(getattr(whole, part.name), getattr(own, part.name)[added])
                for part in fields(History)
            )
            history = History(*joined)
            order = np.argsort(history.batch_index, kind="stable")
            histories.append(history.keep(order))
            kept.append(np.append(present, added[added])[order])
        return replace(batch, histories=tuple(histories)), np.concatenate(kept)

    def places(self, batch: Batch, sequence: int) -> Array:
        """Each behaviour's slot. Negative for one that is pushed out by those added after it."""
        history, slots = batch.histories[sequence], self.slots[sequence]
        length = np.bincount(history.batch_index, minlength=len(batch))
        back = (length.cumsum() - 1)[history.batch_index] - np.arange(len(history))
        length = length.clip(max=slots.count)[history.batch_index]
        place = back if self.layout.newest_first else length - 1 - back
        return np.where(back < slots.count, place + (slots.count - length) * slots.pads_left, -1)

    def padded(self, batch: Batch, sequence: int, places: Array, values: Array, pad: Any) -> Array:
        shape = len(batch), self.slots[sequence].count, *values.shape[1:]
        cells, fits = np.full(shape, pad, values.dtype), places >= 0
        cells[batch.histories[sequence].batch_index[fits], places[fits]] = values[fits]
        return cells

    def array(self, name: str, batch: Batch, places: list[Array], lengths: list[Array]) -> Array:
        """One input, given each history's `places` and `lengths`."""
        if name in self.lengths:
            return self._length(name, batch.rows, lengths[self.lengths[name]])
        if name not in self._columns:
            raise InputError(f"The model asks for {name!r}. {listing(dict.fromkeys(self.names))}")
        self.used.add(name)
        column = self._columns[name]()
        if column.sequence is None:
            if column.field in (changed := dict(batch.changed)):
                return self._encode(name, pa.array([changed[column.field]] * len(batch)))[0].astype(
                    self._columns[name]().own.dtype  # type: ignore[union-attr]
                )
            swapped = batch.candidate != self.data.cases.item[batch.rows]
            return self._values(name, column, batch.rows, batch.candidate, swapped)
        history = batch.histories[column.sequence]
        # An added behaviour borrows from the newest stored one whatever its item does not settle.
        entry = (
            self._stops[batch.rows, column.sequence][history.batch_index] - 1 - history.back.clip(0)
        )
        values = self._values(name, column, entry.clip(0), history.item, history.back == ADDED)
        pad = self.layout.pad if column.by_item is not None and values.dtype.kind != "f" else 0
        pad = pad if values.dtype == object or isinstance(pad, int) else 0
        pad = pad if column.filler is None else column.filler
        cells = self.padded(batch, column.sequence, places[column.sequence], values, pad)
        if column.cells is not None:  # what was padding, and still is, stays as the rows had it
            slots = self.slots[column.sequence]
            slot = np.arange(slots.count)[:: -1 if slots.pads_left else 1]
            unused = slot >= self._counts[batch.rows, column.sequence, None]
            fits = places[column.sequence] >= 0
            unused[history.batch_index[fits], places[column.sequence][fits]] = False
            cells[unused] = column.cells[batch.rows][unused]
        return cells

    def _length(self, name: str, rows: Array, length: Array) -> Array:
        """A stated length may count more behaviours than the lists hold."""
        number = self.lengths[name]
        stated = self.column(name).own if name in self._columns else None
        if stated is None or self.slots[number].cut:
            return length
        unchanged = length == self._counts[rows, number]
        return np.where(unchanged, stated[rows], length).astype(stated.dtype)

    def _values(self, name: str, column: Column, entry: Array, item: Array, new: Array) -> Array:
        if column.by_item is None or column.known is None:
            assert column.own is not None
            return np.asarray(column.own[entry])
        new = new | (column.own is None)
        if len(lacking := item[new][~column.known[item[new]]]):
            raise InputError(
                f"The model needs {name!r} for the item "
                f"{self.data.items['id'].iloc[lacking[0]]!r}, and neither the rows nor the "
                "vocabulary has it. If it has an id for unknown values, pass unknown=."
            )
        values = column.by_item[item] if column.own is None else column.own[entry]
        of_item = True if column.item_entries is None else column.item_entries
        values[new] = np.where(of_item, column.by_item[item[new]], values[new])
        return np.asarray(values)


def sample_columns(
    sample: Sample, of_items: list[ItemColumn], data: Dataset, encode: Encoder
) -> dict[str, Callable[[], Column]]:
    """Every column of the rows, under its own name."""
    group_of = {n: g for g in of_items for n in (g.of_candidate, *g.of_behaviours) if n}

    def vocabulary(name: str) -> str:
        group = group_of.get(name)
        return (group.of_candidate if group and name not in encode.vocabularies else None) or name

    @cache
    def own(name: str) -> Array:
        if (number := sample.beside(name)) is None:
            return encode(vocabulary(name), sample.columns[name])[0]
        return encode.entries(vocabulary(name), sample.behaviours(name, number))[0]

    def with_padding(name: str, column: Column, history: SampleHistory) -> Column:
        """The column's own padding, where the rows have any that the model can take."""
        if (real := history.real) is None or real.all():
            return column
        padding = pc.list_flatten(sample.columns[name]).filter(~real.ravel())
        values, known = replace(encode, unknown=None).entries(vocabulary(name), padding, False)
        if not known.all() or (values.dtype == object) != (own(name).dtype == object):
            return column
        if values.shape[1:] != own(name).shape[1:]:
            return column
        values = values.astype(own(name).dtype)
        column = replace(column, filler=values[0])
        if real.shape[1] != history.slots or (values == values[0]).all():
            return column
        cells = np.zeros((*real.shape, *values.shape[1:]), values.dtype)
        cells[~real] = values
        return replace(column, cells=cells)

    @cache
    def by_item(group: ItemColumn) -> tuple[Array, Array]:
        names = [name for name in (*group.of_behaviours, group.of_candidate) if name]
        table = np.zeros((len(data.items), *own(names[-1]).shape[1:]), own(names[-1]).dtype)
        known, cases = np.zeros(len(table), bool), data.cases
        for name in names:
            item = cases.item
            if (n := sample.beside(name)) is not None:
                item = cases.events.item[expand_spans(cases.start[:, n], cases.stop[:, n])[0]]
            table[item], known[item] = own(name), True
        # What only the item table knows. Its column has the candidate's name.
        field = "item" if group is of_items[0] else names[-1]
        if field in data.item_fields and table.ndim == 1 and not known.all():
            listed = pa.array(data.item_fields[field].to_numpy()[~known], from_pandas=True)
            values, given = encode(vocabulary(names[-1]), listed, strict=False)
            if (values.dtype == object) == (table.dtype == object):
                table[~known], known[~known] = values, given
        return table, known

    def column(name: str) -> Column:
        plain = Column(own(name), sequence=sample.beside(name))
        if plain.sequence is not None:
            plain = with_padding(name, plain, sample.histories[plain.sequence])
        if name not in group_of:
            return replace(plain, field="user" if name == sample.roles.get("user") else name)
        table, known = by_item(group_of[name])
        if not (entries := group_of[name].entries):
            return replace(plain, by_item=table, known=known)
        chosen = np.isin(np.arange(table[0].size), entries).reshape(table.shape[1:])
        return replace(plain, by_item=table, known=known, item_entries=chosen)

    return {name: partial(column, name) for name in sample.columns}


def untouched_column(
    sample: Sample, feeder: Feeder, encode: Encoder, name: str, rows: Array
) -> Array | None:
    """Some rows of a column as the user gave them, if a model can take them like that."""
    if name not in sample.columns:
        return None
    values, number = sample.columns[name].take(rows), sample.beside(name)
    if name in feeder.lengths and sample.histories[feeder.lengths[name]].cut:
        return None
    if number is None:
        cells = encode(name, values)[0]
        return cells if cells.shape[1:] == np.asarray(feeder.column(name).own).shape[1:] else None
    history, own = sample.histories[number], np.asarray(feeder.column(name).own)
    given = rectangle(values)
    if given is None or (history.listed != history.slots).any() or given.dtype == object:
        return None
    if encode.vocabularies and (name in encode.vocabularies or feeder.follows_item(name)):
        return None
    return np.asarray(np.nan_to_num(given).astype(own.dtype))


def run_feeder(run: Run, layout: Layout, encode: Encoder) -> Feeder:
    """For a model that came with no rows, and is fed the `run`'s own cases."""
    sequences = zip(run.data.schema.sequences, _history_prefixes(run.data), strict=True)
    slots = [
        Slots(layout.length or sequence.limit, layout.padding == "left", (f"{prefix}_length",))
        for sequence, prefix in sequences
    ]
    return Feeder(run.data, _run_columns(run, encode), slots, layout, encode)


def _run_columns(run: Run, encode: Encoder) -> dict[str, Callable[[], Column]]:
    """A run's own fields, under the names that their columns had in its files."""
    data, source = run.data, run.about.source
    roles = source.read.columns  # a list of shown items has no column for the one item
    headers = source.field_columns | {r: roles.get(r, [r])[0] for r in ("user", "item")}

    def of_item(field: str, sequence: int | None) -> Column:
        values = pa.array(data.item_fields[field].to_numpy(), from_pandas=True)
        return Column(None, *encode(headers.get(field, field), values, strict=False), sequence)

    def of_case(field: str) -> Column:
        own = data.cases.table["user"] if field == "user" else data.cases.fields[field]
        values = pa.array(own.to_numpy(), from_pandas=True)
        return Column(encode(headers.get(field, field), values)[0], field=field)

    cases = [field.name for field in data.schema.case_fields]
    if "user" in roles:
        cases.insert(0, "user")
    columns = {headers.get(name, name): partial(of_case, name) for name in cases}
    for field in data.schema.item_fields:
        header = headers.get(field.name, field.name)
        columns[header] = partial(of_item, field.name, None)
        for number, prefix in enumerate(_history_prefixes(data)):
            columns[f"{prefix}_{header}"] = partial(of_item, field.name, number)
    return dict(columns)


def _history_prefixes(data: Dataset) -> list[str]:
    names = [sequence.name.replace(" ", "_") for sequence in data.schema.sequences]
    return ["hist"] if len(names) == 1 else names
