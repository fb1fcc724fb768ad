"""A sample's rows as the cases of a run, or matched to the cases that a run already has."""

from collections.abc import Collection

import numpy as np
import pandas as pd
import pyarrow as pa

from canviz.adapters.item_columns import ItemColumn
from canviz.adapters.sample import Rows, Sample, as_text, guess_column, is_list, read_columns
from canviz.arrays import Array, expand_spans
from canviz.data.batch import Dataset
from canviz.data.cases import Cases, Events, case_table
from canviz.data.negatives import REPEAT_SHARE
from canviz.data.schema import Kind, Schema, Sequence, Side
from canviz.data.vocabulary import Vocabulary, fit_field
from canviz.errors import InputError
from canviz.ingest.options import ReadOptions
from canviz.runs.manifest import About, Source
from canviz.runs.run import Run
from canviz.tables.times import Times, parse_times
from canviz.tables.values import labels


def sample_run(
    sample: Sample,
    of_items: list[ItemColumn],
    items: Rows | None,
    title: str,
    skipped: Collection[str],
) -> Run:
    """A run with no models yet. Nothing is dropped or cleaned: the model's inputs are its own."""
    columns, roles, rows = sample.columns, sample.roles, len(sample)
    label = _labels(sample)
    user = as_text(columns[roles["user"]]) if "user" in roles else pd.RangeIndex(rows).astype("str")
    codes, ids = pd.factorize(pd.concat(item_texts(sample, of_items[0])), sort=True)
    candidate, past = codes[:rows], codes[rows:]
    times = (
        _times(columns[roles["time"]]) if "time" in roles else Times(np.full(rows, np.nan), False)
    )
    length = np.array([history.length for history in sample.histories])
    stop = length.cumsum().reshape(length.shape).T

    described: dict[str, tuple[Side, Kind, pd.Series]] = {
        "item": ("item", "category", pd.Series(ids))
    }
    for own in of_items[1:]:
        name = own.of_candidate or own.of_behaviours[0]
        if parts := _item_parts(sample, own):
            item = pd.Index(ids).get_indexer(pd.concat([as_text(of) for of, _ in parts]))
            kind, values = _field(pa.chunked_array([v.cast(parts[0][1].type) for _, v in parts]))
            described[name] = "item", kind, values.groupby(item).first().reindex(range(len(ids)))
    used = {
        *roles.values(),
        *described,
        *skipped,
        *(n for h in sample.histories for n in h.length_columns),
    }
    for name, values in columns.items():
        if name not in used and not pa.types.is_nested(values.type):
            described[name] = "context", *_field(values)
    fitted = [
        fit_field(name, side, kind, values, np.ones(len(values), int), 1, len(values))
        for name, (side, kind, values) in described.items()
    ]
    item_fields, case_fields = (
        pd.DataFrame(
            {n: v for n, (side, _, v) in described.items() if side == wanted}, pd.RangeIndex(size)
        )
        for wanted, size in (("item", len(ids)), ("context", rows))
    )
    cases = Cases(
        case_table(pd.Categorical(user), candidate, times.seconds, label),
        case_fields,
        stop - length.T,
        stop,
        Events(past.astype(np.int32), _behaviour_times(sample, times.clock)),
    )
    schema = Schema(
        fields=tuple(field for field, _ in fitted),
        sequences=tuple(Sequence(name=h.column, limit=h.slots) for h in sample.histories),
    )
    vocabulary = Vocabulary(
        {field.name: known for field, known in fitted if field.kind != "number"}
    )
    catalogue = _catalogue(item_fields, items, roles["item"])
    catalogue["popularity"] = np.bincount(codes)
    data = Dataset(schema, vocabulary, catalogue, item_fields, cases)
    return Run(_about(sample, cases, title, times.clock), data, {})


def item_texts(sample: Sample, ids: ItemColumn) -> list[pd.Series]:
    return [as_text(values) for _, values in _item_parts(sample, ids)]


def require_same_cases(sample: Sample, data: Dataset) -> None:
    """The rows are the run's cases, in its order, or two models' scores could not be compared."""
    advice = (
        "Train the run with --test on these rows, or leave out rows= to feed the run's own cases."
    )
    cases, ids = data.cases, data.items["id"].to_numpy()
    if (len(sample), len(sample.histories)) != cases.start.shape:
        raise InputError(
            f"There are {len(sample):,} rows, and the run has {len(cases):,} cases. Histories: "
            f"{len(sample.histories)} against {cases.start.shape[1]}. {advice}"
        )
    differs = {
        "item": ids[cases.item] != as_text(sample.columns[sample.roles["item"]]).to_numpy(),
        "label": cases.label != _labels(sample),
    }
    for number, history in enumerate(sample.histories):
        event, owner = expand_spans(cases.start[:, number], cases.stop[:, number])
        unlike = np.bincount(owner, minlength=len(cases)) != history.length
        if not unlike.any():
            given = as_text(sample.behaviours(history.column, number)).to_numpy()
            unlike[owner[ids[cases.events.item[event]] != given]] = True
        differs[f"history {history.column!r}"] = unlike
    for what, unlike in differs.items():
        if unlike.any():
            row = unlike.argmax()
            raise InputError(f"Row {row} and the run's case {row} differ in the {what}. {advice}")


def _item_parts(sample: Sample, column: ItemColumn) -> list[tuple[pa.Array, pa.Array]]:
    """Item ids with this column's values: of the candidates, then of each history."""
    parts = []
    if column.of_candidate and not is_list(sample.columns[column.of_candidate]):
        parts.append((sample.columns[sample.roles["item"]], sample.columns[column.of_candidate]))
    for name in column.of_behaviours:
        number = sample.beside(name) or 0
        parts.append(
            (
                sample.behaviours(sample.histories[number].column, number),
                sample.behaviours(name, number),
            )
        )
    return parts


def _labels(sample: Sample) -> Array:
    name = sample.roles["label"]
    texts = as_text(sample.columns[name])
    label = labels(texts)
    if np.isnan(label).any():
        row = np.isnan(label).argmax()
        raise InputError(f"The label {name!r} should be 0 or 1, and is {texts[row]} in row {row}.")
    if label.min() == label.max():
        raise InputError(f"The label {name!r} is {label[0]:.0f} in every row. AUC needs both.")
    return label.astype(np.int8)


def _field(values: pa.Array) -> tuple[Kind, pd.Series]:
    if pa.types.is_floating(values.type):
        return "number", pd.Series(values.to_numpy(zero_copy_only=False), dtype=float)
    texts = as_text(values)
    numbers = pd.to_numeric(texts, errors="coerce")
    fractions = numbers.count() == texts.count() and (numbers.dropna() % 1).any()
    return ("number", numbers.astype(float)) if fractions else ("category", texts)


def _times(values: pa.Array) -> Times:
    return parse_times(as_text(values).rename("time"), None)


def _behaviour_times(sample: Sample, clock: bool) -> Array:
    """Known only where a list beside the history holds dates."""
    seconds = [np.full(len(history.entries), np.nan) for history in sample.histories]
    for name in sample.columns if clock else ():
        number = sample.beside(name)
        if number is not None and name.lower().rstrip("s").endswith(("time", "timestamp", "_t")):
            found = _times(sample.behaviours(name, number))
            seconds[number] = found.seconds if found.clock else seconds[number]
    return np.concatenate(seconds)


def _catalogue(item_fields: pd.DataFrame, items: Rows | None, key: str) -> pd.DataFrame:
    ids = item_fields["item"]
    words = {"name": ids, "category": pd.Series(None, ids.index, "str")}
    for role in words:
        if name := guess_column(role, list(item_fields)):
            words[role] = item_fields[name].astype("str").fillna(words[role])
    if items is not None:
        table = {n: as_text(v) for n, v in read_columns(items).items() if not is_list(v)}
        own = table[key if key in table else guess_column("item", list(table)) or next(iter(table))]
        if not own.isin(ids).any():
            raise InputError(f"items= has none of the rows' item ids, such as {ids[0]!r}.")
        for role in words:
            if name := guess_column(role, list(table)):
                words[role] = ids.map(table[name].groupby(own).first()).fillna(words[role])
    return pd.DataFrame({"id": ids} | words)


def _about(sample: Sample, cases: Cases, title: str, clock: bool) -> About:
    repeats = cases.repeat_count()[cases.label == 1] > 0
    no_users = "The rows have no user column, so intervals treat each row as another user."
    source = Source(
        negatives="given",
        negatives_kept=1.0,
        clock=clock,
        users_repeat=bool(repeats.mean() >= REPEAT_SHARE),
        training_cases=None,
        validation_cases=None,
        unknown_users=None,
        unknown_items=None,
        accounts=[],
        read=ReadOptions(columns={role: [name] for role, name in sample.roles.items()}),
        field_columns={},
        data_options={},
        notes=[
            *(f"{name}: {role}" for role, name in sample.roles.items()),
            *(
                f"{h.column}: history, fed {h.slots} long, padded on the "
                f"{'left' if h.pads_left else 'right'}"
                for h in sample.histories
            ),
        ],
        warnings=[] if "user" in sample.roles else [no_users],
    )
    return About(title=title, credit="", user_word="user", action_word="clicked", source=source)
