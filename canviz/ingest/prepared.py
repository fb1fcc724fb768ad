"""Prepared rows, which bring their own histories, as cases."""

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
from canviz.data.swaps import with_swapped_negatives
from canviz.errors import InputError
from canviz.ingest.attributes import Entities, SideTable
from canviz.ingest.beside import use_lists_beside
from canviz.ingest.evidence import frequencies, lists_in, shared_ids
from canviz.ingest.fields import FieldPlanner, Keyed, parse_field
from canviz.ingest.histories import HistoryColumn, as_events, read_histories
from canviz.ingest.leaks import (
    candidate_leak,
    refuse_length_leak,
    refuse_misplaced_times,
    refuse_reversed_histories,
)
from canviz.ingest.options import Columns, ReadOptions
from canviz.ingest.roles.guess import field_columns, unassigned
from canviz.ingest.roles.history import is_named_like_history
from canviz.ingest.rows import (
    Keys,
    read_keys,
    read_second_label,
    read_times,
    read_users,
    require_two_classes,
)
from canviz.tables.lists import read_lists
from canviz.tables.table import Table, concat_tables
from canviz.tables.values import categories

NO_USERS = "The rows have no user column, so intervals treat each row as another user."


def prepared_to_splits(
    table: Table,
    test: Table | None,
    roles: Columns,
    side_tables: tuple[SideTable | None, SideTable | None],
    planner: FieldPlanner,
    options: DataOptions,
    seed: int,
) -> Splits:
    """The rows as training, validation and test cases. `test` has the same columns as `table`."""
    if options.one_sequence:
        raise InputError("one_sequence goes with an event log. Prepared rows bring their own.")
    table, keys, own_rows = _read_together(table, test, roles, planner.options)
    free, candidates = unassigned(table, roles), keys.item.categories
    histories, notes = read_histories(table, roles["history"], free, candidates, planner.options)
    ids = candidates.append([h.entries.categories for h in histories]).unique().sort_values()
    item = ids.get_indexer(candidates)[keys.item.codes]
    parts = _split(roles, keys, histories[0], own_rows, options, seed)
    if "time" not in roles and "user" in roles:
        notes.append("With no time column, the split is by user, and the user id is not a field.")

    items, users = Entities("item", ids, planner), Entities("user", keys.user.categories, planner)
    items.add_table(side_tables[0])
    users.add_table(side_tables[1])
    by_user_id = options.user_id and "time" in roles and "user" in roles
    fields, kinds = _fields(table, roles, keys, histories, parts, (items, users), by_user_id)
    for history in histories:
        use_lists_beside(history, table, planner.placed, items, keys.clock)
        by_user = side_tables[1] and history.column in side_tables[1].roles.get("history", [])
        if by_user and history.time is not None:  # it is the user's whole history, not this row's
            history.end_before(keys.time)

    label = np.ones(len(item)) if keys.label is None else keys.label
    cases = Cases(case_table(keys.user, item, keys.time, label), fields, *as_events(histories, ids))
    second = roles.get("second_label", [None])[0]
    if second:
        cases.table[SECOND_LABEL] = read_second_label(table, roles, planner.options)
    if not cases.history_length.any():
        raise InputError(f"{table.file}: {histories[0].column!r} is empty in every row.")
    names = _sequence_names(histories, table)
    sequences = [
        Sequence(name=n, limit=k) for n, k in zip(names, options.limits(names), strict=True)
    ]
    cases, leak = _without_leaks(cases, parts, options.drop_repeats, sequences, table.file)
    options = options.model_copy(update={"drop_repeats": options.drop_repeats or bool(leak)})

    cases_per_row = 1 if keys.label is not None else 1 + options.negatives
    if test:
        options = options.model_copy(update={"max_test_cases": cases_per_row * len(parts[2])})
    chosen, sampled = limit_parts(
        [np.arange(len(rows)) for rows in parts], options, seed, cases_per_row
    )
    split = [cases.take(rows[kept]) for rows, kept in zip(parts, chosen, strict=True)]
    train, catalogue = split[0], items.catalogue
    as_candidate = np.bincount(train.item, minlength=len(ids))
    uses = as_candidate + np.bincount(train.events.item, train.event_uses(), len(ids)).astype(int)
    repeats = bool((train.repeat_count()[train.label == 1] > 0).mean() >= REPEAT_SHARE)
    if keys.label is None:
        rows = sum(map(len, split))
        split = [with_swapped_negatives(part, options.negatives, repeats, seed) for part in split]
        if unmatched := rows - sum(map(len, split)) // cases_per_row:
            notes.append(f"Rows that make no case, as they could not swap items: {unmatched:,}.")
        share = (as_candidate + 0.5) / (as_candidate + 0.5).sum()
        catalogue = replace(catalogue, table=catalogue.table.assign(sampling_share=share))
    datasets = build_datasets(split, kinds, catalogue, sequences, uses, options, second)
    return Splits(
        datasets[0],
        datasets[1],
        datasets[2],
        users.attributes.values.assign(user=users.ids)
        if "user" in roles
        else pd.DataFrame({"user": []}),
        "invented" if keys.label is None else "given",
        keys.clock,
        repeats,
        (*notes, *items.notes, *users.notes, *sampled),
        tuple(filter(None, (leak, None if "user" in roles else NO_USERS))),
    )


def _read_together(
    table: Table, test: Table | None, roles: Columns, options: ReadOptions
) -> tuple[Table, Keys, int]:
    """One table of the training rows and then any test rows, and how many are the first."""
    keys = read_keys(table, roles, options)
    if keys.label is not None:
        require_two_classes(table, roles, keys.label)
    if test is None:
        return table, keys, len(table)
    # Read beside the training rows, whose dates may settle the order of day and month.
    together = read_times(concat_tables([table, test]), roles, options)
    more = read_keys(
        test, roles, options, replace(together, seconds=together.seconds[len(table) :])
    )
    test.account.columns.clear()
    sample = table.sample()
    joined = [
        c for c in unassigned(table, roles) if is_named_like_history(c) and lists_in(sample[c])
    ]
    both = concat_tables(  # the files may join their lists differently
        [
            part.with_columns(
                {
                    c: read_lists(part[c], ids.categories).as_cells()
                    for c in roles["history"] + joined
                }
            )
            for part, ids in ((table, keys.item), (test, more.item))
        ]
    )
    user, item = read_users(both, roles), categories(both[roles["item"][0]])
    label = None if keys.label is None else np.append(keys.label, more.label)  # type: ignore[arg-type]
    return both, Keys(user, item, np.append(keys.time, more.time), keys.clock, label), len(table)


def _split(
    roles: Columns,
    keys: Keys,
    history: HistoryColumn,
    own_rows: int,
    options: DataOptions,
    seed: int,
) -> list[Array]:
    """Rows of each part: by time, else by user, else by history, so that rows that share one
    stay together. A test file stays whole and in its order."""
    histories = history.fingerprints()
    user = keys.user.codes if "user" in roles else histories
    when = keys.time if "time" in roles else uniform(user, seed)
    ties = [user, keys.item.codes, *([] if keys.label is None else [keys.label]), histories]
    order = time_order(when[:own_rows], *(tie[:own_rows] for tie in ties))
    if own_rows == len(when):
        return np.split(order, np.searchsorted(when[order], split_times(when, options)))
    last = options.model_copy(update={"test_share": options.validation_share})
    boundary = np.searchsorted(when[order], split_times(when[order], last)[1])
    return [order[:boundary], order[boundary:], np.arange(own_rows, len(when))]


def _fields(
    table: Table,
    roles: Columns,
    keys: Keys,
    histories: list[HistoryColumn],
    parts: list[Array],
    entities: tuple[Entities, Entities],
    by_user_id: bool,
) -> tuple[pd.DataFrame, dict[str, tuple[Side, Kind]]]:
    """The cases' own fields and their kinds. Names and fields of items go to their entities."""
    (items, users), order = entities, np.concatenate(parts)
    user, item = keys.user.codes, items.ids.get_indexer(keys.item.categories)[keys.item.codes]
    if "name" in roles:
        items.add_names(table[roles["name"][0]], item, order)
    columns: dict[str, object] = {"user": keys.user} if by_user_id else {}
    kinds: dict[str, tuple[Side, Kind]] = dict.fromkeys(columns, ("user", "category"))
    for name, kind in users.kinds.items():
        columns[name], kinds[name] = users.values[name].array.take(user), ("user", kind)
    for name, values in (clock_fields(keys.time) if keys.clock else {}).items():
        columns[name], kinds[name] = values, ("context", "category")
    taken = [name for history in histories for name in history.beside] + _stray_lists(table, roles)
    extra = [c for c in field_columns(table, roles) + roles.get("quantity", []) if c not in taken]
    keyed = Keyed(user, item, keys.time if "time" in roles else None)
    for field in items.planner.place_row_columns(table, roles, extra, parts[0], keyed, keys.label):
        cells = parse_field(table[field.column], field.kind, items.planner.options)
        if field.side == "item":
            items.add(field, cells.iloc[order], item[order])
        else:
            columns[field.name], kinds[field.name] = cells.array, (field.side, field.kind)
    return pd.DataFrame(columns, index=pd.RangeIndex(len(item))), kinds


def _stray_lists(table: Table, roles: Columns) -> list[str]:
    """Lists that are neither a history nor a row's tags. Items, at least, could hold the answer."""
    sample, found = table.sample(), []
    candidates = frequencies(sample[roles["item"][0]])
    for name in unassigned(table, roles):
        lists = lists_in(sample[name])
        if lists and shared_ids(frequencies(lists.entries), candidates) > 0.3:
            table.account.columns[name] = "left out: it lists items, and is not a history"
        elif lists and is_named_like_history(name):
            table.account.columns[name] = "left out: its lengths match no history of items"
        else:
            continue
        found.append(name)
    return found


def _without_leaks(
    cases: Cases, parts: list[Array], drop_repeats: bool, sequences: list[Sequence], file: str
) -> tuple[Cases, str | None]:
    """The cases with their histories cut to length, and a warning if a leak was removed."""
    limits, judged = [sequence.limit for sequence in sequences], (np.concatenate(parts), parts[2])
    refuse_misplaced_times(cases, file)
    # The whole history shows how it was built. What is left after the cut is what a model sees.
    versions = (version.take(rows) for version in (cases, cases.cut_to(limits)) for rows in judged)
    leak = None if drop_repeats else next(filter(None, map(candidate_leak, versions)), None)
    cases = cases.without_repeats() if drop_repeats or leak else cases
    refuse_reversed_histories(cases, file)
    cases = cases.cut_to(limits)
    for rows in judged:
        refuse_length_leak(cases.take(rows), file)
    return cases, leak and (
        f"Leak: {leak[0].lower()}{leak[1:]}, which gives away the label. The candidate was "
        "removed from every history, and all figures are measured without it."
    )


def _sequence_names(histories: list[HistoryColumn], table: Table) -> list[str]:
    names = [history.name for history in histories]
    if len(set(names)) < len(names):
        names = [history.column.lower() for history in histories]
    for history, name in zip(histories, names, strict=True):
        table.account.columns[history.column] = f"history ({name})"
    return names
