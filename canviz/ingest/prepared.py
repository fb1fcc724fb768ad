"""Prepared rows, which bring their own labels and histories, as cases."""

from dataclasses import replace

import numpy as np
import pandas as pd

from canviz.arrays import Array
from canviz.data.cases import SECOND_LABEL, Cases, case_table
from canviz.data.clock import clock_fields
from canviz.data.log_cases import time_order
from canviz.data.negatives import REPEAT_SHARE, uniform
from canviz.data.options import DataOptions
from canviz.data.schema import Kind, Sequence, Side
from canviz.data.splits import Splits, build_datasets, limit_parts, split_times
from canviz.errors import InputError
from canviz.ingest.attributes import Entities, SideTable
from canviz.ingest.fields import FieldPlanner, parse_field
from canviz.ingest.histories import HistoryColumn, as_events, read_histories, use_lists_beside
from canviz.ingest.leaks import candidate_leak, refuse_length_leak, refuse_misplaced_times
from canviz.ingest.options import Columns, ReadOptions
from canviz.ingest.roles import field_columns, find_column
from canviz.ingest.rows import Keys, read_keys, read_second_label, read_times, require_two_classes
from canviz.tables.table import Table
from canviz.tables.values import as_lists, categories


def prepared_to_splits(
    table: Table,
    test: Table | None,
    roles: Columns,
    side_tables: tuple[SideTable | None, SideTable | None],
    planner: FieldPlanner,
    options: DataOptions,
    seed: int,
) -> Splits:
    if options.one_sequence:
        raise InputError("one_sequence goes with an event log. Prepared rows bring their own.")
    table, keys, own_rows = _read_together(table, test, roles, planner.options)
    assert keys.label is not None
    candidates = keys.item.categories
    histories, notes = read_histories(table.rows, roles["history"], candidates, planner.options)
    ids = candidates.append([h.entries.cat.categories for h in histories]).unique().sort_values()
    user, item = keys.user.codes, ids.get_indexer(candidates)[keys.item.codes]
    parts = _split(table, roles, keys, own_rows, options, seed)
    if "time" not in roles:
        notes.append("With no time column, the split is by user, and the user id is not a field.")

    items, users = Entities("item", ids, planner), Entities("user", keys.user.categories, planner)
    items.add_table(side_tables[0])
    users.add_table(side_tables[1])
    order = np.concatenate(parts)
    if "name" in roles:
        items.add_names(table.rows[roles["name"][0]].iloc[order], item[order])
    columns: dict[str, object] = {"user": keys.user} if options.user_id and "time" in roles else {}
    kinds: dict[str, tuple[Side, Kind]] = dict.fromkeys(columns, ("user", "category"))
    for name, kind in users.kinds.items():
        columns[name], kinds[name] = users.values[name].array.take(user), ("user", kind)
    for name, values in (clock_fields(keys.time) if keys.clock else {}).items():
        columns[name], kinds[name] = values, ("context", "category")
    extra = field_columns(table, roles) + roles.get("quantity", [])
    placed = planner.place_row_columns(table, roles, extra, parts[0], (user, item), keys.label)
    for field in placed:
        cells = parse_field(table.rows[field.column], field.kind, planner.options)
        if field.side == "item":
            items.add(field, cells.iloc[order], item[order])
        else:
            columns[field.name], kinds[field.name] = cells.array, (field.side, field.kind)
    for history in histories:
        use_lists_beside(history, table, placed, items)

    cases = Cases(
        case_table(keys.user, item, keys.time, keys.label),
        pd.DataFrame(columns, index=pd.RangeIndex(len(item))),
        *as_events(histories, ids),
    )
    second = roles.get("second_label", [None])[0]
    if second:
        cases.table[SECOND_LABEL] = read_second_label(table, roles, planner.options)
    if not cases.history_length.any():
        raise InputError(f"{table.account.file}: {histories[0].column!r} is empty in every row.")
    refuse_misplaced_times(cases, table.account.file)
    names = _sequence_names(histories, table)
    limits = options.limits(names)
    leaks = (candidate_leak(cases.take(rows).cut_to(limits)) for rows in (order, parts[2]))
    warnings: tuple[str, ...] = ()
    if not options.drop_repeats and (leak := next(filter(None, leaks), None)):
        options = options.model_copy(update={"drop_repeats": True})
        warnings = (
            f"Leak: {leak[0].lower()}{leak[1:]}, which gives away the label. The candidate was "
            "removed from every history, and all figures are measured without it.",
        )
    cases = (cases.without_repeats() if options.drop_repeats else cases).cut_to(limits)
    for rows in (order, parts[2]):
        refuse_length_leak(cases.take(rows), table.account.file)

    if test:
        options = options.model_copy(update={"max_test_cases": len(parts[2])})
    chosen, sampled = limit_parts([np.arange(len(rows)) for rows in parts], options, seed)
    split = [cases.take(rows[kept]) for rows, kept in zip(parts, chosen, strict=True)]
    train = split[0]
    uses = np.bincount(train.item, minlength=len(ids))
    uses += np.bincount(train.events.item, train.event_uses(), len(ids)).astype(int)
    sequences = [Sequence(name=n, limit=k) for n, k in zip(names, limits, strict=True)]
    datasets = build_datasets(split, kinds, items.catalogue, sequences, uses, options, second)
    repeats = (train.repeat_count()[train.label == 1] > 0).mean() >= REPEAT_SHARE
    return Splits(
        datasets[0],
        datasets[1],
        datasets[2],
        users.attributes.values.assign(user=users.ids),
        "given",
        keys.clock,
        bool(repeats),
        (*notes, *items.notes, *users.notes, *sampled),
        warnings,
    )


def _read_together(
    table: Table, test: Table | None, roles: Columns, options: ReadOptions
) -> tuple[Table, Keys, int]:
    """One table of the training rows and then any test rows, and how many are the first."""
    keys = read_keys(table, roles, options)
    assert keys.label is not None
    require_two_classes(table, roles, keys.label)
    if test is None:
        return table, keys, len(table.rows)
    wanted = [column for column in table.rows if column not in roles.get("ignore", [])]
    found = {column: find_column(test, column) for column in wanted}
    if missing := [column for column, match in found.items() if match is None]:
        raise InputError(
            f"{test.account.file} lacks the column {missing[0]!r} of the training file."
        )
    test.rows = test.rows[list(found.values())].set_axis(wanted, axis=1)
    # Read beside the training rows, whose dates may settle the order of day and month.
    together = read_times(replace(table, rows=pd.concat([table.rows, test.rows])), roles, options)
    more = read_keys(
        test, roles, options, replace(together, seconds=together.seconds[len(table.rows) :])
    )
    for column in roles["history"]:  # the files may join their lists differently
        for own, ids in ((table, keys.item), (test, more.item)):
            own.rows[column] = as_lists(own.rows[column], ids.categories)
    test.account.columns.clear()
    assert more.label is not None
    both = replace(table, rows=pd.concat([table.rows, test.rows]))
    user, item = (categories(both.rows[roles[role][0]]) for role in ("user", "item"))
    time, label = np.append(keys.time, more.time), np.append(keys.label, more.label)
    return both, Keys(user, item, time, keys.clock, label), len(table.rows)


def _split(
    table: Table, roles: Columns, keys: Keys, own_rows: int, options: DataOptions, seed: int
) -> list[Array]:
    """Rows of each part: by time, or else by user. A test file stays whole and in its order."""
    assert keys.label is not None
    when = keys.time if "time" in roles else uniform(keys.user.codes, seed)
    texts = pd.factorize(table.rows[roles["history"][0]], sort=True)[0]
    ties = (keys.user.codes, keys.item.codes, keys.label, texts)
    order = time_order(when[:own_rows], *(tie[:own_rows] for tie in ties))
    if own_rows == len(when):
        return np.split(order, np.searchsorted(when[order], split_times(when, options)))
    last = options.model_copy(update={"test_share": options.validation_share})
    boundary = np.searchsorted(when[order], split_times(when[order], last)[1])
    return [order[:boundary], order[boundary:], np.arange(own_rows, len(when))]


def _sequence_names(histories: list[HistoryColumn], table: Table) -> list[str]:
    names = [history.name for history in histories]
    if len(set(names)) < len(names):
        names = [history.column.lower() for history in histories]
    for history, name in zip(histories, names, strict=True):
        table.account.columns[history.column] = f"history ({name})"
    return names
