"""A batch of cases, edited or not, as the padded arrays that a user's model takes."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from canviz.adapters.item_columns import ItemColumn
from canviz.adapters.sample import Layout, Sample, as_text, is_list, list_lengths, listing
from canviz.arrays import Array, expand_spans
from canviz.data.batch import ADDED, Batch, Dataset
from canviz.errors import InputError
from canviz.runs.run import Run

Vocabularies = Mapping[str, Mapping[Any, int]]


@dataclass(frozen=True)
class Column:
    """One input of the model."""

    own: Array | None  # as the rows gave it: [cases, ...], or [behaviours, ...] for a list
    by_item: Array | None = None  # [items, ...], for another candidate or an added behaviour
    known: Array | None = None  # [items]: where `by_item` is filled
    sequence: int | None = None
    field: str | None = None  # its name in a what-if edit


@dataclass(frozen=True)
class Slots:
    """Where one sequence's behaviours lie in the padded arrays."""

    count: int
    pads_left: bool
    length_columns: tuple[str, ...] = ()


@dataclass(frozen=True)
class Encoder:
    vocabularies: Vocabularies
    unknown: int | None

    def __call__(self, name: str, values: pa.Array, strict: bool = True) -> tuple[Array, Array]:
        """Values as the model takes them, and which could be given. Text that is not all
        numbers, and has no vocabulary, stays text."""
        if is_list(values):
            length = list_lengths(values)
            flat, (slot, owner) = (
                self(name, pc.list_flatten(values))[0],
                expand_spans(0 * length, length),
            )
            cells = np.zeros((len(values), max(length.max(), 1), *flat.shape[1:]), flat.dtype)
            cells[owner, slot] = flat
            return cells, np.ones(len(values), bool)
        if name in self.vocabularies:
            texts = as_text(values)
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
        return as_text(values).to_numpy(object), np.asarray(values.is_valid())


class Feeder:
    """Columns are encoded when the model first asks for them: one that it ignores cannot fail."""

    def __init__(
        self,
        data: Dataset,
        columns: Mapping[str, Callable[[], Column]],
        slots: list[Slots],
        layout: Layout,
        encode: Encoder,
        compact: bool,
    ) -> None:
        self.data, self.slots, self.layout, self._encode = data, slots, layout, encode
        self._columns = {name: cache(make) for name, make in columns.items()}
        self._compact, self.used = compact, set[str]()
        self._lengths = {name: n for n, own in enumerate(slots) for name in own.length_columns}
        self._stops = (data.cases.stop - data.cases.start).cumsum(0)

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys([*self._columns, *self._lengths]))

    def known_items(self) -> Array:
        """The items that can be a candidate: every column that the model reads is known."""
        used = (self._columns[name]() for name in self.used if name not in self._lengths)
        masks = [c.known for c in used if c.sequence is None and c.known is not None]
        return np.asarray(np.all([np.ones(len(self.data.items), bool), *masks], axis=0))

    def places(self, batch: Batch, sequence: int) -> Array:
        """Each behaviour's slot. Negative for one that is pushed out by those added after it."""
        history, slots = batch.histories[sequence], self.slots[sequence]
        length = np.bincount(history.owner, minlength=len(batch))
        back = (length.cumsum() - 1)[history.owner] - np.arange(len(history))
        if not self._compact:
            added = np.bincount(history.owner[history.back == ADDED], minlength=len(batch))
            back = np.where(history.back == ADDED, back, history.back + added[history.owner])
            length = (self.data.cases.stop - self.data.cases.start)[batch.rows, sequence] + added
        length = length.clip(max=slots.count)[history.owner]
        place = back if self.layout.newest_first else length - 1 - back
        return np.where(back < slots.count, place + (slots.count - length) * slots.pads_left, -1)

    def padded(self, batch: Batch, sequence: int, places: Array, values: Array, pad: Any) -> Array:
        shape = len(batch), self.slots[sequence].count, *values.shape[1:]
        cells, fits = np.full(shape, pad, values.dtype), places >= 0
        cells[batch.histories[sequence].owner[fits], places[fits]] = values[fits]
        return cells

    def array(self, name: str, batch: Batch, places: list[Array]) -> Array:
        if name in self._lengths:
            number = self._lengths[name]
            owner = batch.histories[number].owner[places[number] >= 0]
            return np.bincount(owner, minlength=len(batch))
        if name not in self._columns:
            raise InputError(f"The model asks for {name!r}. {listing(self._columns)}")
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
        entry = self._stops[batch.rows, column.sequence][history.owner] - 1 - history.back.clip(0)
        values = self._values(name, column, entry.clip(0), history.item, history.back == ADDED)
        pad = self.layout.pad if column.by_item is not None and values.dtype.kind != "f" else 0
        pad = pad if values.dtype == object or isinstance(pad, int) else 0
        return self.padded(batch, column.sequence, places[column.sequence], values, pad)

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
        values[new] = column.by_item[item[new]]
        return np.asarray(values)


def sample_columns(
    sample: Sample, of_items: list[ItemColumn], data: Dataset, encode: Encoder
) -> dict[str, Callable[[], Column]]:
    """Every column of the rows, under its own name."""
    group_of = {n: g for g in of_items for n in (g.of_candidate, *g.of_behaviours) if n}

    @cache
    def own(name: str) -> Array:
        number, group = sample.beside(name), group_of.get(name)
        values = sample.columns[name] if number is None else sample.behaviours(name, number)
        shared = group.of_candidate if group and name not in encode.vocabularies else None
        return encode(shared or name, values)[0]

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
        return table, known

    def column(name: str) -> Column:
        plain = Column(own(name), sequence=sample.beside(name))
        if name not in group_of:
            return replace(plain, field="user" if name == sample.roles.get("user") else name)
        return Column(plain.own, *by_item(group_of[name]), plain.sequence)

    return {name: partial(column, name) for name in sample.columns}


def run_columns(run: Run, encode: Encoder) -> dict[str, Callable[[], Column]]:
    """A run's own fields, under the names that their columns had in its files."""
    data, source = run.data, run.about.source
    headers = source.field_columns | {r: source.read.columns[r][0] for r in ("user", "item")}

    def of_item(field: str, sequence: int | None) -> Column:
        values = pa.array(data.item_fields[field].to_numpy(), from_pandas=True)
        return Column(None, *encode(headers.get(field, field), values, strict=False), sequence)

    def of_case(field: str) -> Column:
        own = data.cases.table["user"] if field == "user" else data.cases.fields[field]
        values = pa.array(own.to_numpy(), from_pandas=True)
        return Column(encode(headers.get(field, field), values)[0], field=field)

    cases = dict.fromkeys(["user", *(field.name for field in data.schema.case_fields)])
    columns = {headers.get(name, name): partial(of_case, name) for name in cases}
    for field in data.schema.item_fields:
        header = headers.get(field.name, field.name)
        columns[header] = partial(of_item, field.name, None)
        for number, prefix in enumerate(history_prefixes(data)):
            columns[f"{prefix}_{header}"] = partial(of_item, field.name, number)
    return dict(columns)


def history_prefixes(data: Dataset) -> list[str]:
    names = [sequence.name.replace(" ", "_") for sequence in data.schema.sequences]
    return ["hist"] if len(names) == 1 else names
