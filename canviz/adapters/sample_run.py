"""A sample's rows as the cases of a run, or matched to the cases that a run already has."""

from collections.abc import Collection

import numpy as np
import pandas as pd
import pyarrow as pa

from canviz.adapters.item_columns import ItemColumn
from canviz.adapters.sample import NO_HISTORY, Sample, as_ids
from canviz.arrays import Array, expand_spans
from canviz.data.batch import Dataset
from canviz.data.cases import Cases, Events, case_table
from canviz.data.negatives import REPEAT_SHARE
from canviz.data.schema import Kind, Schema, Sequence, Side
from canviz.data.vocabulary import Vocabulary, fit_field
from canviz.errors import InputError
from canviz.ingest.attributes import Entities, SideTable
from canviz.ingest.beside import behaviour_times, detail_name, holds_other_items
from canviz.ingest.example import example_case
from canviz.ingest.fields import FieldPlanner, Placed, parse_detail
from canviz.ingest.options import ReadOptions
from canviz.ingest.prepared import NO_USERS
from canviz.ingest.roles.guess import unassigned
from canviz.ingest.roles.side import guess_side_roles
from canviz.ingest.rows import read_times
from canviz.runs.manifest import About, Provenance
from canviz.runs.run import Run
from canviz.tables.column import Column, is_list
from canviz.tables.reader import Rows, read_table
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
    label = labels_in(sample, roles["label"]) if "label" in roles else np.zeros(rows, np.int8)
    user = as_ids(columns[roles["user"]]) if "user" in roles else pd.RangeIndex(rows).astype("str")
    codes, ids = pd.factorize(pd.concat(item_texts(sample, of_items[0])), sort=True)
    listed = None if items is None else _item_table(sample, items, ids)
    if listed is not None:  # an item that no row holds can still be tried as a candidate
        ids = ids.append(pd.Index(_ids_of(listed).dropna()).difference(ids))
    candidate, past = codes[:rows], codes[rows:]
    times = read_times(sample.table, sample.found, ReadOptions())
    length = np.array([history.length for history in sample.histories])
    stop = length.cumsum().reshape(length.shape).T

    described: dict[str, tuple[Side, Kind, pd.Series]] = {
        "item": ("item", "category", pd.Series(ids))
    }
    for own in of_items[1:]:
        name = own.of_candidate or own.of_behaviours[0]
        if parts := _item_parts(sample, own):
            item = pd.Index(ids).get_indexer(pd.concat([as_ids(of) for of, _ in parts]))
            kind, values = _field(pa.chunked_array([v.cast(parts[0][1].type) for _, v in parts]))
            values = values.groupby(item).first().reindex(range(len(ids)))
            if listed is not None and name in listed.table.names:
                extra = _field(listed.table[name].array)[1].groupby(_ids_of(listed)).first()
                extra = pd.to_numeric(extra, errors="coerce") if kind == "number" else extra
                if extra.dtype == values.dtype:
                    values = values.fillna(extra.reindex(ids).reset_index(drop=True))
            described[name] = "item", kind, values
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
        _events(sample, past.astype(np.int32), of_items, times.clock),
    )
    schema = Schema(
        fields=tuple(field for field, _ in fitted),
        sequences=tuple(Sequence(name=h.column, limit=h.slots) for h in sample.histories),
    )
    vocabulary = Vocabulary(
        {field.name: known for field, known in fitted if field.kind != "number"}
    )
    catalogue = _catalogue(sample, item_fields, candidate, listed)
    catalogue["popularity"] = np.bincount(codes, minlength=len(ids))
    data = Dataset(schema, vocabulary, catalogue, item_fields, cases)
    return Run(_about(sample, data, title, times.clock), data, {})


def item_texts(sample: Sample, ids: ItemColumn) -> list[pd.Series]:
    return [as_ids(values) for _, values in _item_parts(sample, ids)]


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
        "item": ids[cases.item] != as_ids(sample.columns[sample.roles["item"]]).to_numpy(),
        "label": cases.label != labels_in(sample, sample.roles["label"]),
    }
    for number, history in enumerate(sample.histories):
        event, owner = expand_spans(cases.start[:, number], cases.stop[:, number])
        unlike = np.bincount(owner, minlength=len(cases)) != history.length
        if not unlike.any():
            given = as_ids(sample.behaviours(history.column, number)).to_numpy()
            unlike[owner[ids[cases.events.item[event]] != given]] = True
        differs[f"history {history.column!r}"] = unlike
    for what, unlike in differs.items():
        if unlike.any():
            row = unlike.argmax()
            raise InputError(f"Row {row} and the run's case {row} differ in the {what}. {advice}")


def _item_parts(sample: Sample, column: ItemColumn) -> list[tuple[pa.Array, pa.Array]]:
    """Item ids with this column's values: of the candidates, then of each history."""
    parts = []
    if column.of_candidate and not is_list(sample.columns[column.of_candidate].type):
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


def labels_in(sample: Sample, name: str) -> Array:
    """The column `name` as 0 and 1. Raises InputError unless it has both, and nothing else."""
    texts, label = sample.table[name].texts, labels(sample.table[name])
    if np.isnan(label).any():
        row = np.isnan(label).argmax()
        raise InputError(
            f"The label {name!r} should be 0 or 1, and is {texts.iloc[row]} in row {row}."
        )
    if label.min() == label.max():
        raise InputError(f"The label {name!r} is {label[0]:.0f} in every row. AUC needs both.")
    return label.astype(np.int8)


def _field(values: pa.Array) -> tuple[Kind, pd.Series]:
    if pa.types.is_floating(values.type):
        return "number", pd.Series(values.to_numpy(zero_copy_only=False), dtype=float)
    texts = as_ids(values)
    numbers = pd.to_numeric(texts, errors="coerce")
    fractions = numbers.count() == texts.count() and (numbers.dropna() % 1).any()
    return ("number", numbers.astype(float)) if fractions else ("category", texts)


def _events(sample: Sample, item: Array, of_items: list[ItemColumn], clock: bool) -> Events:
    """The behaviours, with the times, numbers and codes that the lists beside them hold."""
    of_item = {name for column in of_items for name in column.of_behaviours}
    times, details = [], []
    for number, history in enumerate(sample.histories):
        row = np.repeat(np.arange(len(sample)), history.length)
        entries = pd.Categorical(as_ids(sample.behaviours(history.column, number)))
        seconds, own = None, {}
        for name in sample.columns:
            if sample.beside(name) != number or name in of_item:
                continue
            cells = Column.of(sample.behaviours(name, number), name)
            if cells.is_list or len(cells.distinct) < 2:  # a vector, or a mask
                continue
            if seconds is None and (found := behaviour_times(cells, row, clock)) is not None:
                seconds = found
            elif not holds_other_items(cells, entries):
                own[detail_name(name, history.column)] = parse_detail(cells)
        times.append(np.full(len(row), np.nan) if seconds is None else seconds)
        details.append(pd.DataFrame(own, pd.RangeIndex(len(row))))
    return Events(item, np.concatenate(times), pd.concat(details, ignore_index=True))


def _item_table(sample: Sample, items: Rows, ids: pd.Index) -> SideTable:
    given = read_table(items)
    roles = guess_side_roles(given, "item", {}, Column.of(ids, sample.roles["item"]), strict=False)
    if not given[roles["item"][0]].distinct.isin(ids).any():
        raise InputError(f"items= has none of the rows' item ids, such as {ids[0]!r}.")
    return SideTable(given, roles | {"ignore": unassigned(given, roles)})


def _ids_of(listed: SideTable) -> pd.Series:
    return as_ids(listed.table[listed.roles["item"][0]].array)


def _catalogue(
    sample: Sample, item_fields: pd.DataFrame, candidate: Array, table: SideTable | None
) -> pd.DataFrame:
    """Each item's id, name and category: from the item table, or else from the rows."""
    ids = pd.Index(item_fields["item"])
    items = Entities("item", ids, FieldPlanner(ReadOptions()))
    if table is not None:
        items.add_table(table)
    for name in sample.found.get("name", []):
        items.add_names(sample.table[name], candidate)
    for name in sample.found.get("category", []):
        if name in item_fields:
            placed = Placed(name, "category", "item", items.kinds.get("category", "category"))
            items.add(placed, item_fields[name].astype("str"), np.arange(len(ids)))
    return items.catalogue.table


def _about(sample: Sample, data: Dataset, title: str, clock: bool) -> About:
    repeats = data.cases.repeat_count()[data.cases.label == 1] > 0
    source = Provenance(
        negatives="given",
        negatives_kept=1.0,
        clock=clock,
        users_repeat=bool(len(repeats) and repeats.mean() >= REPEAT_SHARE),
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
                if h.column != NO_HISTORY
            ),
        ],
        warnings=[] if "user" in sample.roles else [NO_USERS],
        example=example_case(data, "user" in sample.roles, clock, invented=False),
    )
    return About(title=title, credit="", user_word="user", action_word="clicked", source=source)
