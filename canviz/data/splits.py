"""Training, validation and test cases, and the vocabulary learned from the first."""

from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np
import pandas as pd

from canviz.arrays import Array
from canviz.data.batch import Dataset
from canviz.data.cases import SECOND_LABEL, Cases
from canviz.data.negatives import uniform
from canviz.data.options import DataOptions
from canviz.data.schema import Kind, Schema, Sequence, Side
from canviz.data.vocabulary import Vocabulary, fit_field, fit_target
from canviz.errors import InputError

Negatives = Literal["invented", "real", "mixed", "given"]
PARTS = ("training", "validation", "test")
MIN_TRAINING_CASES = 50


@dataclass(frozen=True)
class Attributes:
    """Raw field values of items, users or events, with the kind of each column."""

    values: pd.DataFrame
    kinds: dict[str, Kind] = field(default_factory=dict)


@dataclass(frozen=True)
class Catalogue:
    table: pd.DataFrame  # id, name, category
    attributes: Attributes


@dataclass(frozen=True)
class Splits:
    train: Dataset
    validation: Dataset
    test: Dataset
    users: pd.DataFrame  # `user`, and the fields that are looked up by it
    negatives: Negatives
    clock: bool  # times are dates, not just an order
    users_repeat: bool
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()  # what a reader of the metrics must know


def split_times(time: Array, options: DataOptions) -> tuple[float, float]:
    """When validation and test begin. Rows that share a timestamp stay together."""
    distinct, counts = np.unique(time, return_counts=True)
    if len(distinct) < len(PARTS):
        raise InputError(
            f"The data has only {len(distinct)} distinct times, too few to split by time."
        )
    before = (np.cumsum(counts) - counts) / len(time)
    test = np.abs(before - (1 - options.test_share)).argmin().clip(min=2)
    training_share = 1 - options.test_share - options.validation_share
    validation = np.abs(before - training_share).argmin().clip(1, test - 1)
    return float(distinct[validation]), float(distinct[test])


def sample(rows: Array, most: int, seed: int) -> Array:
    """At most `most` of the rows, drawn evenly and kept in order."""
    if len(rows) <= most:
        return rows
    return rows[np.sort(np.argpartition(uniform(rows, seed), most)[:most])]


def limit_parts(
    parts: list[Array], options: DataOptions, seed: int, cases_per_row: float = 1
) -> tuple[list[Array], list[str]]:
    """Sample each part's rows down to its limit, with a note for each one sampled."""
    limits = options.max_train_cases, options.max_validation_cases, options.max_test_cases
    chosen = [
        sample(rows, int(limit / cases_per_row), seed)
        for rows, limit in zip(parts, limits, strict=True)
    ]
    notes = [
        f"The {name} cases come from a sample of {len(kept):,} of its {len(rows):,} rows."
        for name, rows, kept in zip(PARTS, parts, chosen, strict=True)
        if len(kept) < len(rows)
    ]
    return chosen, notes


def build_datasets(
    parts: list[Cases],
    case_fields: dict[str, tuple[Side, Kind]],
    catalogue: Catalogue,
    sequences: list[Sequence],
    item_uses: Array,
    options: DataOptions,
    second_name: str | None = None,
) -> list[Dataset]:
    """Attach to each part a schema and vocabulary that only training data has shaped."""
    _require_both_outcomes(parts)
    item_fields = catalogue.attributes.values.assign(item=catalogue.table["id"])
    item_kinds: dict[str, Kind] = {"item": "category", **catalogue.attributes.kinds}
    limits = options.min_count, options.max_vocabulary
    fitted = [
        fit_field(name, "item", kind, item_fields[name], item_uses, *limits)
        for name, kind in item_kinds.items()
    ] + [
        fit_field(name, side, kind, parts[0].fields[name], np.ones(len(parts[0]), int), *limits)
        for name, (side, kind) in case_fields.items()
    ]
    schema = Schema(
        fields=tuple(entry for entry, _ in fitted),
        sequences=tuple(sequences),
        drop_repeats=options.drop_repeats,
        second_target=fit_target(second_name, parts[0].table[SECOND_LABEL])
        if second_name
        else None,
    )
    vocabulary = Vocabulary(
        {entry.name: values for entry, values in fitted if entry.kind != "number"}
    )
    items = catalogue.table.assign(popularity=item_uses)
    return [Dataset(schema, vocabulary, items, item_fields, cases) for cases in parts]


def with_examples(test: Cases, rare: Cases, cut: int, seed: int) -> Cases:
    """Add real short histories that sampling missed, and copies cut to 0 to 4 behaviours.

    Both carry a note, which keeps them out of every metric.
    """
    random = np.random.default_rng(seed)
    long = np.flatnonzero(test.history_length > 4)
    copies = test.take(random.permutation(long)[:cut])
    start = copies.stop.copy()
    for row, keep in enumerate(np.arange(len(copies)) % 5):
        for _ in range(keep):  # one by one, the newest behaviour of any sequence
            left = np.flatnonzero(start[row] > copies.start[row])
            start[row, left[np.argmax(copies.events.time[start[row, left] - 1])]] -= 1
    pieces = [
        (test, None),
        (rare, "A real short history, added as an example"),
        (replace(copies, start=start), "History cut short, as an example"),
    ]
    return Cases(
        pd.concat([c.table.assign(note=note) for c, note in pieces], ignore_index=True),
        pd.concat([c.fields for c, _ in pieces], ignore_index=True),
        np.concatenate([c.start for c, _ in pieces]),
        np.concatenate([c.stop for c, _ in pieces]),
        test.events,
    )


def _require_both_outcomes(parts: list[Cases]) -> None:
    if len(parts[0]) < MIN_TRAINING_CASES:
        raise InputError(
            f"Too little data: {len(parts[0])} training cases, "
            f"and at least {MIN_TRAINING_CASES} are needed."
        )
    for name, cases in zip(PARTS, parts, strict=True):
        labels = np.unique(cases.label[cases.measured])
        if len(labels) < 2 and (name != "validation" or not len(labels)):
            found = f"only label {labels[0]}" if len(labels) else "no cases"
            raise InputError(
                f"The {name} part has {found}. A model needs both outcomes to learn and be "
                "measured: give it more data, or check the label column."
            )
