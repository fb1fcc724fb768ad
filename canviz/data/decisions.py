"""One user's events on one item in quick succession are one decision, and make one case."""

from dataclasses import dataclass
from itertools import permutations

import numpy as np

from canviz.arrays import Array
from canviz.data.gaps import EDGES, HALF_DAY, HOUR, Gaps, GapStudy, band_counts, spoken
from canviz.data.log import NO_LABEL, Rows
from canviz.data.timeline import Timeline

NEVER = -1.0  # a window that not even a gap of 0 fits
INSTANT = 7.1  # seconds in which no item is really shown twice
NEARLY_ALL = 0.8


@dataclass(frozen=True)
class Decisions:
    """The decisions that make cases, oldest first. Arrays: [decisions], but for the last."""

    row: Array  # gives the case its user, item and context
    time: Array  # of the first step: the history ends before it
    label: Array | None
    second_label: Array | None
    windows: Array  # [behaviour types]: the longest gap after which such a row is a further step
    notes: list[str]


def find_decisions(
    rows: Rows, timeline: Timeline, wanted: Array, told_window: float | None
) -> Decisions:
    """Group rows into decisions, and keep those with a step among the `wanted` rows (a mask).

    `timeline` is that of all rows. `told_window` replaces the windows that the log suggests.
    """
    # What a user did before an impression is known when it is shown, so it is no step of it.
    steps: Array | slice = slice(None)
    if rows.label is not None:
        wanted = wanted & (rows.label != NO_LABEL)
        if not wanted.all():
            steps = np.flatnonzero(wanted)
            timeline = Timeline(rows.user[steps], rows.item[steps], rows.time[steps])
    if told_window is None:
        windows = _windows(rows, steps)
    else:
        windows = np.full(len(rows.behaviours), told_window)
    continues = timeline.gaps_to(timeline.previous) <= windows[rows.behaviour[steps]]
    members, first = np.flatnonzero(wanted), timeline.first_steps(continues)
    first = first[members] if rows.label is None else members[first]
    opens = np.zeros(len(wanted), bool)
    opens[first] = True
    row = np.flatnonzero(opens).astype(np.int32)
    time = rows.time[row]
    if rows.begins is not None:
        time = rows.time[rows.begins[row]]
        order = np.argsort(time, kind="stable")
        row, time = row[order], time[order]

    def highest(values: Array | None) -> Array | None:
        if values is None:
            return None
        values, later = values.copy(), first != members
        np.fmax.at(values, first[later], values[members[later]])
        return np.asarray(values[row])

    notes = _notes(rows, windows, int(continues.sum()))
    return Decisions(row, time, highest(rows.label), highest(rows.second_label), windows, notes)


def _notes(rows: Rows, windows: Array, steps: int) -> list[str]:
    if not steps:
        return []
    usual = windows.min()
    when = f"within {spoken(usual, rows.clock)}" if usual else "at the same time"
    slower = [
        f"within {spoken(window, rows.clock)} for {name!r}"
        for name, window in zip(rows.behaviours, windows, strict=True)
        if window > usual
    ]
    return [
        f"Rows that continue a decision, and so are no case of their own: {steps:,} "
        f"(the same user and item {'; '.join([when, *slower])})."
    ]


def _windows(rows: Rows, steps: Array | slice) -> Array:
    """For each type, the window of one visit, or a longer one for a step of a slow funnel."""
    user = rows.user[steps]
    if not len(user):
        return np.full(len(rows.behaviours), NEVER)
    study = GapStudy(user, rows.item[steps], rows.time[steps])
    usual = _visit_window(study, rows.clock)
    if rows.label is None:
        usual = max(usual, 0.0)
    else:
        usual = _copy_window(study, rows.label[steps][study.rows] == 1, rows.clock, usual)
    windows = np.full(len(rows.behaviours), usual)
    behaviour = rows.behaviour[steps][study.rows]
    for earlier, later in permutations(np.unique(behaviour), 2):
        window = _funnel_window(study, behaviour == earlier, behaviour == later)
        windows[later] = max(windows[later], window)
    return np.where(windows < study.resolution, windows.clip(max=0), windows)


def _funnel_window(study: GapStudy, leading: Array, following: Array) -> float:
    """How long one type of row takes to lead to another; NEVER if it does not."""
    if following.sum() > 1.25 * leading.sum():  # a funnel narrows: a view after a purchase is new
        return NEVER
    if not any(study.runs_one_way(leading, following, gap) for gap in (HOUR, HALF_DAY, np.inf)):
        return NEVER
    gaps = study.between(leading, following)
    window = _end_of_cluster(gaps, HALF_DAY)
    if study.between(~following, following).explained() >= NEARLY_ALL:
        window = max(window, _end_of_usual_gaps(gaps, study.resolution))
    return 2 * window if window and study.runs_one_way(leading, following, window) else NEVER


def _visit_window(study: GapStudy, clock: bool) -> float:
    """How long the log's quick returns to an item go on; NEVER if chance explains them."""
    gaps = study.returns
    limit = HOUR if clock else _pace(study.timeline)
    longest = gaps.longest_excess(limit)
    window = NEVER if longest is None else min(2 * longest, limit)
    if longest is not None and clock:
        # Stragglers are too few to show. Take them in while that costs few separate choices.
        cost = np.cumsum(gaps.logged * (longest < EDGES))
        cheap = (cost <= 0.01 * gaps.rows) & (EDGES <= HOUR / 2)
        window = max(window, EDGES[cheap].max(initial=0.0))
    slow = _end_of_cluster(gaps, HALF_DAY)
    twins = (gaps.logged - gaps.chance)[(slow / 8 < EDGES) & (slow >= EDGES)].sum()
    if clock and 2 * twins >= NEARLY_ALL * gaps.rows:  # the whole log was written twice
        window = max(window, slow)
    return float(window)


def _pace(timeline: Timeline) -> float:
    """The usual gap before a user turns to another item, rounded up to an edge."""
    order = np.argsort(timeline.user, kind="stable")
    user, item, time = (np.diff(a[order]) for a in (timeline.user, timeline.item, timeline.time))
    gaps = time[(user == 0) & (item != 0)]
    return (
        float(EDGES.take(np.searchsorted(EDGES, np.median(gaps)), mode="clip"))
        if len(gaps)
        else np.inf
    )


def _end_of_cluster(gaps: Gaps, limit: float) -> float:
    """The last edge within `limit` at which the excess stops, or 0."""
    stops = gaps.excess & ~np.append(gaps.excess[1:], False)
    return float(EDGES[stops & (1.5 * limit >= EDGES)].max(initial=0.0))


def _end_of_usual_gaps(gaps: Gaps, resolution: float) -> float:
    """Where the cluster that holds the median gap ends. Any later one is of separate visits."""
    excess = gaps.excess
    counted = np.cumsum(gaps.logged * excess)
    end = int(np.searchsorted(counted, counted[-1] / 2))
    for band in range(end + 1, len(EDGES)):
        if excess[band]:
            end = band
        elif EDGES[band] >= resolution:  # dates leave the bands under a day empty
            break
    return float(EDGES[end])


def _copy_window(study: GapStudy, clicked: Array, clock: bool, window: float) -> float:
    """For a labelled log: an item shown again is a new case, unless one click settles both rows.

    The result is at most the `window` of a visit.
    """
    previous = study.timeline.previous
    gaps, rate = study.timeline.gaps_to(previous), clicked.mean()
    after_click = band_counts(gaps[clicked[previous]])
    again = band_counts(gaps[clicked[previous] & clicked])
    copied = (after_click >= 3) & (again >= after_click * (1 + rate) / 2)
    spent = (after_click * rate >= 5) & (again <= after_click * rate / 4)
    instant = clock & (EDGES <= INSTANT)
    same = study.returns.excess & (copied | spent | instant) & (window >= EDGES)
    if study.resolution > INSTANT:  # rows of one date may be separate impressions, and none leaks
        same[0] = False
    return float(min(2 * EDGES[same][-1], window)) if same.any() else NEVER
