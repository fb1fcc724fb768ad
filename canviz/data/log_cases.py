"""An event log becomes cases: each history holds only what came strictly before."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from canviz.arrays import Array
from canviz.data.cases import SECOND_LABEL, Cases, Events, case_table
from canviz.data.clock import CLOCK_FIELDS, clock_fields
from canviz.data.negatives import NO_ITEM, NegativeSampler, uniform
from canviz.data.options import DataOptions, require_known
from canviz.data.schema import MAX_HISTORY, Kind, Sequence, Side
from canviz.data.splits import (
    PARTS,
    Attributes,
    Catalogue,
    Negatives,
    Splits,
    build_datasets,
    limit_parts,
    sample,
    split_times,
    with_examples,
)
from canviz.errors import InputError

NO_LABEL = -1
SHORT_HISTORY = 5
RARE_EXAMPLES = 100
IMPRESSIONS = ("impression", "imp", "exposure", "expose", "show", "shown", "曝光", "展现", "展示")


@dataclass(frozen=True)
class Log:
    """Events in the order of `time_order`. Arrays: [events]."""

    user: Array  # row in `user_ids`
    item: Array  # row in the catalogue
    time: Array
    behaviour: Array  # index into `behaviours`
    label: Array | None  # real impressions: 1, 0, or NO_LABEL for a plain behaviour
    context: Attributes
    behaviours: list[str]
    user_ids: pd.Index
    users: Attributes
    catalogue: Catalogue
    clock: bool
    second_label: Array | None = None
    second_name: str | None = None


def time_order(time: Array, *ties: Array) -> Array:
    """Oldest first. Ties go by the given codes, so the order of the file never matters."""
    order = np.argsort(time)  # far faster than a lexsort, which only the ties then need
    level = ~(time[order[1:]] > time[order[:-1]])
    tied = np.flatnonzero(np.append(level, False) | np.append(False, level))
    rows = np.sort(order[tied])
    order[tied] = rows[np.lexsort([key[rows] for key in (*reversed(ties), time)])]
    return order


def log_to_splits(log: Log, options: DataOptions, seed: int) -> Splits:
    acts = [name for name in log.behaviours if name not in IMPRESSIONS]
    shown_apart = log.label is None and not options.targets and 0 < len(acts) < len(log.behaviours)
    if shown_apart:
        options = options.model_copy(update={"targets": tuple(acts)})
    builder = _CaseBuilder(log, options, seed)
    targets = builder.targets
    part = np.searchsorted(builder.boundaries, log.time[targets], "right")
    rows_by_part = [targets[part == number] for number in range(len(PARTS))]
    chosen, notes = limit_parts(rows_by_part, options, seed, builder.cases_per_event)
    parts = [builder.cases(rows) for rows in chosen]
    if shown_apart:
        notes.append(f"Impressions are history only. The positives are: {', '.join(acts)}.")
    if builder.unmatched:
        notes.append(
            f"Events that are in histories only, as no other user's item could serve as their "
            f"negative: {builder.unmatched:,}."
        )
    short = builder.short(np.setdiff1d(rows_by_part[2], chosen[2], assume_unique=True))
    if (parts[2].history_length < SHORT_HISTORY).sum() >= RARE_EXAMPLES:
        short = short[:0]
    rare = builder.cases(sample(short, RARE_EXAMPLES // 2, seed))
    parts[2] = with_examples(parts[2], rare, options.cut_examples, seed)

    items = len(log.catalogue.table)
    in_training = np.searchsorted(log.time, builder.boundaries[0])
    uses = np.bincount(log.item[:in_training], minlength=items)
    negatives: Negatives = "invented" if log.label is None else "real"
    if log.label is not None and options.random_negative_share:
        negatives = "mixed"
    catalogue = log.catalogue
    if negatives == "invented":
        past = targets[part < 2]
        recent = np.bincount(log.item[past[-len(past) // 4 :]], minlength=items) + 0.5
        table = catalogue.table.assign(sampling_share=recent / recent.sum())
        catalogue = replace(catalogue, table=table)
    train, validation, test = build_datasets(
        parts, builder.field_kinds, catalogue, builder.sequences, uses, options, log.second_name
    )
    repeat = bool(builder.sampler.users_repeat)
    users = log.users.values.assign(user=log.user_ids)
    return Splits(train, validation, test, users, negatives, log.clock, repeat, tuple(notes))


class _CaseBuilder:
    def __init__(self, log: Log, options: DataOptions, seed: int) -> None:
        self.log, self.options, self.seed = log, options, seed
        self.unmatched = 0
        self.cases_per_event = 1 + (
            options.negatives if log.label is None else options.random_negative_share
        )
        self.targets = self._targets()
        self.boundaries = split_times(log.time[self.targets], options)
        self.sampler = NegativeSampler(
            log.user[self.targets],
            log.item[self.targets],
            log.time[self.targets],
            training_ends=self.boundaries[0],
        )
        self._index_histories()

    def _targets(self) -> Array:
        log, named = self.log, list(self.options.targets)
        require_known("data.targets", named, log.behaviours)
        wanted = np.isin(log.behaviours, named or log.behaviours)[log.behaviour]
        if log.label is not None:
            wanted &= log.label != NO_LABEL
        elif len(log.user_ids) < 2:
            raise InputError("Too little data: the log has one user, so no negatives can be drawn.")
        return np.flatnonzero(wanted).astype(np.int32)

    def _index_histories(self) -> None:
        """Sort behaviours by type, user and time, under one key that bisection can search."""
        log = self.log
        acted = np.arange(len(log.user)) if log.label is None else np.flatnonzero(log.label != 0)
        types = np.unique(log.behaviour[acted]) if len(acted) else np.zeros(1, int)
        names = [log.behaviours[number] for number in types]
        limits = self.options.limits(names)
        behaviour = log.behaviour[acted]
        if self.options.one_sequence and len(types) > 1:
            names, limits = ["history"], [min(sum(limits), MAX_HISTORY)]
            types, behaviour = np.zeros(1, int), np.zeros_like(behaviour)
        self.sequences = [Sequence(name=n, limit=k) for n, k in zip(names, limits, strict=True)]
        self._types = types
        self._keys = np.sort(self._key(behaviour, log.user[acted]) + acted)
        order = self._keys % len(log.user)
        self._events = Events(log.item[order], log.time[order])

    def _key(self, behaviour: Array, user: Array) -> Array:
        stream = behaviour.astype(np.int64) * len(self.log.user_ids) + user
        return np.asarray(stream * len(self.log.user))

    def _spans(self, rows: Array) -> tuple[Array, Array]:
        log = self.log
        moment_starts = np.searchsorted(log.time, log.time[rows])
        by_user = np.argsort(
            log.user[rows].astype(np.int64) * len(log.user) + rows
        )  # sorted queries bisect faster
        start, stop = np.empty((2, len(rows), len(self.sequences)), np.int32)
        for column, (kind, sequence) in enumerate(zip(self._types, self.sequences, strict=True)):
            base = self._key(kind, log.user[rows[by_user]])
            end = np.searchsorted(self._keys, base + moment_starts[by_user])
            stop[by_user, column] = end
            start[by_user, column] = np.searchsorted(self._keys, base).clip(end - sequence.limit)
        return start, stop

    def short(self, rows: Array) -> Array:
        start, stop = self._spans(rows)
        return np.asarray(rows[(stop - start).sum(axis=1) < SHORT_HISTORY])

    def cases(self, rows: Array) -> Cases:
        """Each event as a case, followed by the negatives invented for it."""
        log, choices = self.log, np.searchsorted(self.targets, rows)
        draws = self.options.negatives if log.label is None else int(self.cases_per_event > 1)
        item = np.column_stack(
            [log.item[rows], *(self.sampler.draw(choices, self.seed, n) for n in range(draws))]
        )
        label = np.zeros(item.shape, np.int8)
        label[:, 0] = 1 if log.label is None else log.label[rows]
        if log.label is None:
            unmatched = (item == NO_ITEM).any(axis=1)
            self.unmatched += int(unmatched.sum())
            item[unmatched] = NO_ITEM
        else:
            item[uniform(rows, self.seed, 1) >= self.options.random_negative_share, 1:] = NO_ITEM
        real = item != NO_ITEM
        copies = real.sum(axis=1)
        start, stop = (np.repeat(span, copies, axis=0) for span in self._spans(rows))
        source = np.repeat(rows, copies)
        user = pd.Categorical.from_codes(log.user[source], log.user_ids)
        table = case_table(user, item[real], log.time[source], label[real])
        if log.second_label is not None:  # unknown for an invented negative
            table[SECOND_LABEL] = np.where(real.nonzero()[1], np.nan, log.second_label[source])
        cases = Cases(table, self._fields(source, user), start, stop, self._events)
        return cases.without_repeats() if self.options.drop_repeats else cases

    @property
    def field_kinds(self) -> dict[str, tuple[Side, Kind]]:
        log = self.log
        user: dict[str, Kind] = {"user": "category"} if self.options.user_id else {}
        clock: dict[str, Kind] = dict.fromkeys(CLOCK_FIELDS, "category") if log.clock else {}
        kinds: dict[str, tuple[Side, Kind]] = {
            name: ("user", kind) for name, kind in (user | log.users.kinds).items()
        }
        return kinds | {n: ("context", kind) for n, kind in (clock | log.context.kinds).items()}

    def _fields(self, source: Array, user: pd.Categorical) -> pd.DataFrame:
        log = self.log
        columns: dict[str, object] = {"user": user}
        if log.clock:
            columns |= clock_fields(log.time[source])
        for attributes, rows in ((log.users, log.user[source]), (log.context, source)):
            columns |= {name: attributes.values[name].array.take(rows) for name in attributes.kinds}
        return pd.DataFrame(
            {name: columns[name] for name in self.field_kinds}, index=pd.RangeIndex(len(source))
        )
