"""An event log becomes cases: each history holds only what came strictly before."""

from dataclasses import replace

import numpy as np
import pandas as pd

from canviz.arrays import Array
from canviz.data.cases import SECOND_LABEL, Cases, Events, case_table
from canviz.data.clock import CLOCK_FIELDS, clock_fields
from canviz.data.decisions import find_decisions
from canviz.data.impressions import known_impressions
from canviz.data.log import Log, Rows
from canviz.data.negatives import NO_ITEM, NegativeSampler, uniform
from canviz.data.options import DataOptions
from canviz.data.schema import Kind, Side
from canviz.data.sequences import plan_sequences
from canviz.data.splits import (
    Negatives,
    Splits,
    build_datasets,
    limit_parts,
    sample,
    split_times,
    with_examples,
)
from canviz.data.timeline import Timeline
from canviz.errors import InputError

SHORT_HISTORY = 5
RARE_EXAMPLES = 100


def time_order(time: Array, *ties: Array) -> Array:
    """Oldest first. Ties go by the given codes, so the order of the file never matters."""
    order = np.argsort(time)  # far faster than a lexsort, which only the last ties then need
    ordered = time[order]
    rank = np.append(0, (ordered[1:] != ordered[:-1]) & ~np.isnan(ordered[:-1])).cumsum()
    # In a busy log most rows share their second, but few share their first code too.
    if len(order) and ties[0].itemsize <= 4:  # a wider code, such as a hash, would overflow
        rank = (rank << 32) + ties[0][order]
        by_rank = np.argsort(rank, kind="stable")
        order, rank = order[by_rank], rank[by_rank]
    level = np.diff(rank) == 0
    tied = np.flatnonzero(np.append(level, False) | np.append(False, level))
    rows = np.sort(order[tied])
    order[tied] = rows[np.lexsort([key[rows] for key in (*reversed(ties), time)])]
    return order


def log_to_splits(log: Log, options: DataOptions, seed: int) -> Splits:
    """Make a case of each decision in the log, and split the cases by time."""
    rows = log.rows
    targets, notes = _targets(rows, options)
    builder = _CaseBuilder(log, targets, options, seed)
    ends = np.searchsorted(builder.decisions.time, builder.boundaries)
    by_part = np.split(np.arange(len(builder.decisions.row), dtype=np.int32), ends)
    chosen, sampled = limit_parts(by_part, options, seed, builder.cases_per_decision)
    parts = [builder.cases(decisions) for decisions in chosen]
    notes += builder.decisions.notes + sampled
    if builder.merged and not options.one_sequence:
        notes.append(f"The rarest behaviour types share one history: {', '.join(builder.merged)}.")
    if builder.unmatched:
        notes.append(
            f"Events that are in histories only, as the item drawn for their negative could not "
            f"fairly serve as one: {builder.unmatched:,}."
        )
    short = builder.short(np.setdiff1d(by_part[2], chosen[2], assume_unique=True))
    if (parts[2].history_length < SHORT_HISTORY).sum() >= RARE_EXAMPLES:
        short = short[:0]
    rare = builder.cases(sample(short, RARE_EXAMPLES // 2, seed))
    parts[2] = with_examples(parts[2], rare, options.cut_examples, seed)

    items = len(log.catalogue.table)
    in_training = np.searchsorted(rows.time, builder.boundaries[0])
    uses = np.bincount(rows.item[:in_training], minlength=items)
    negatives: Negatives = "invented" if rows.label is None else "real"
    if rows.label is not None and options.random_negative_share:
        negatives = "mixed"
    catalogue = log.catalogue
    if negatives == "invented":
        shares = builder.sampler.shares(slice(ends[1] * 3 // 4, ends[1]), items)
        catalogue = replace(catalogue, table=catalogue.table.assign(sampling_share=shares))
    train, validation, test = build_datasets(
        parts, builder.field_kinds, catalogue, builder.sequences, uses, options, log.second_name
    )
    repeat = builder.sampler.users_repeat
    users = log.users.values.assign(user=log.user_ids)
    return Splits(train, validation, test, users, negatives, rows.clock, repeat, tuple(notes))


def _targets(rows: Rows, options: DataOptions) -> tuple[list[str], list[str]]:
    """The behaviour types that make cases, and a note if they are not the obvious ones."""
    if rows.shown is not None:  # the join has already turned the targets into labels
        return rows.behaviours, []
    impressions = known_impressions(rows.behaviours, options)
    acts = [name for name in rows.behaviours if name not in impressions]
    if rows.label is None and not options.targets and impressions and acts:
        return acts, [
            "Impressions are history only, as no other rows follow them with the same user and "
            f"item. The positives are: {', '.join(acts)}."
        ]
    return list(options.targets) or rows.behaviours, []


class _CaseBuilder:
    """Its methods take decisions, as indices into `decisions`."""

    def __init__(self, log: Log, targets: list[str], options: DataOptions, seed: int) -> None:
        self.log, self.options, self.seed = log, options, seed
        rows = log.rows
        if rows.label is None and len(log.user_ids) < 2:
            raise InputError("Too little data: the log has one user, so no negatives can be drawn.")
        self.unmatched = 0
        self.cases_per_decision = 1 + (
            options.negatives if rows.label is None else options.random_negative_share
        )
        timeline = Timeline(rows.user, rows.item, rows.time)
        wanted = rows.of_types(targets)
        self.decisions = find_decisions(rows, timeline, wanted, options.decision_window)
        self.boundaries = split_times(self.decisions.time, options)
        self._choices = np.sort(self.decisions.row)
        self.sampler = NegativeSampler(
            timeline,
            self._choices,
            self.decisions.windows,
            rows.behaviour[self._choices],
            training_ends=self.boundaries[0],
        )
        self._index_histories()

    def _index_histories(self) -> None:
        """Sort behaviours by sequence, user and time, under one key that bisection can search."""
        rows = self.log.rows
        acted = rows.acts
        counts = np.bincount(rows.behaviour[acted], minlength=len(rows.behaviours))
        self.sequences, sequence_of, self.merged = plan_sequences(
            rows.behaviours, counts, self.options
        )
        self._keys = np.sort(
            self._key(sequence_of[rows.behaviour[acted]], rows.user[acted]) + acted
        )
        order = self._keys % len(rows.user)
        details = self.log.details
        details = details.iloc[order].reset_index(drop=True) if details.columns.size else details
        if self.merged:  # a behaviour's sequence no longer tells its type
            types = pd.Categorical.from_codes(rows.behaviour[order], rows.behaviours)
            details = details.assign(type=types.set_categories(self.merged))
        self._events = Events(rows.item[order], rows.time[order], details)

    def _key(self, sequence: Array | int, user: Array) -> Array:
        history = np.asarray(sequence, np.int64) * len(self.log.user_ids) + user
        return np.asarray(history * len(self.log.rows.user))

    def _spans(self, decisions: Array) -> tuple[Array, Array]:
        rows = self.log.rows
        user = rows.user[self.decisions.row[decisions]]
        moment_starts = np.searchsorted(rows.time, self.decisions.time[decisions])
        # Sorted queries bisect faster.
        by_user = np.argsort(user.astype(np.int64) * len(rows.user) + moment_starts)
        start, stop = np.empty((2, len(decisions), len(self.sequences)), np.int32)
        for column, sequence in enumerate(self.sequences):
            base = self._key(column, user[by_user])
            end = np.searchsorted(self._keys, base + moment_starts[by_user])
            stop[by_user, column] = end
            start[by_user, column] = np.searchsorted(self._keys, base).clip(end - sequence.limit)
        return start, stop

    def short(self, decisions: Array) -> Array:
        """Those of the decisions that have a short history."""
        start, stop = self._spans(decisions)
        return np.asarray(decisions[(stop - start).sum(axis=1) < SHORT_HISTORY])

    def cases(self, decisions: Array) -> Cases:
        """Each decision as a case, followed by the negatives invented for it."""
        log, made = self.log, self.decisions
        item = self._candidates(made.row[decisions])
        label = np.zeros(item.shape, np.int8)
        label[:, 0] = 1 if made.label is None else made.label[decisions]
        real = item != NO_ITEM
        copies = real.sum(axis=1)
        start, stop = (np.repeat(span, copies, axis=0) for span in self._spans(decisions))
        origin = np.repeat(decisions, copies)
        source = made.row[origin]
        user = pd.Categorical.from_codes(log.rows.user[source], log.user_ids)
        table = case_table(user, item[real], made.time[origin], label[real])
        if made.second_label is not None:  # unknown for an invented negative
            table[SECOND_LABEL] = np.where(real.nonzero()[1], np.nan, made.second_label[origin])
        cases = Cases(table, self._fields(source, user), start, stop, self._events)
        return cases.without_repeats() if self.options.drop_repeats else cases

    def _candidates(self, source: Array) -> Array:
        """[rows, 1 + negatives]: each row's item and its negatives; NO_ITEM makes no case."""
        rows, choices = self.log.rows, np.searchsorted(self._choices, source)
        if rows.label is None:
            drawn = self.sampler.draw(choices, self.seed, self.options.negatives)
            paired = drawn[:, 0] != NO_ITEM
            self.unmatched += int((~paired).sum())
            return np.column_stack([np.where(paired, rows.item[source], NO_ITEM), drawn])
        drawn = np.full(len(source), NO_ITEM, np.int32)
        mixed = uniform(source, self.seed, 1) < self.options.random_negative_share
        drawn[mixed] = self.sampler.draw_until_found(choices[mixed], self.seed, 0)
        return np.column_stack([rows.item[source], drawn])

    @property
    def field_kinds(self) -> dict[str, tuple[Side, Kind]]:
        log = self.log
        user: dict[str, Kind] = {"user": "category"} if self.options.user_id else {}
        clock: dict[str, Kind] = dict.fromkeys(CLOCK_FIELDS, "category") if log.rows.clock else {}
        kinds: dict[str, tuple[Side, Kind]] = {
            name: ("user", kind) for name, kind in (user | log.users.kinds).items()
        }
        return kinds | {n: ("context", kind) for n, kind in (clock | log.context.kinds).items()}

    def _fields(self, source: Array, user: pd.Categorical) -> pd.DataFrame:
        log = self.log
        columns: dict[str, object] = {"user": user}
        if log.rows.clock:
            columns |= clock_fields(log.rows.time[source])
        for attributes, rows in ((log.users, log.rows.user[source]), (log.context, source)):
            columns |= {name: attributes.values[name].array.take(rows) for name in attributes.kinds}
        return pd.DataFrame(
            {name: columns[name] for name in self.field_kinds}, index=pd.RangeIndex(len(source))
        )
