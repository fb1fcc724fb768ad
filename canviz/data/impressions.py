"""Logs that give impressions and clicks separate rows: each click labels its impression."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from canviz.arrays import Array
from canviz.data import type_names
from canviz.data.gaps import DAY, HALF_DAY, HOUR, Gaps, GapStudy, spoken
from canviz.data.log import NO_LABEL, Rows
from canviz.data.options import DataOptions, require_known
from canviz.data.timeline import NO_ROW, Timeline
from canviz.errors import InputError

MOST = 0.7  # of a type's rows follow another type, for it to be a response
SOME = 0.2  # is enough when the other type is known to be an impression
CLOCK_SKEW = 5.0  # seconds by which a click may be logged before its impression


@dataclass(frozen=True)
class _Plan:
    """Which rows play which part. Arrays: masks of [events]."""

    shown: Array
    clicks: Array  # the direct responses
    later: Array  # what follows a click, such as a cart
    positive: Array | None  # the rows that make an impression positive; None if it has a label
    reach: float  # the longest gap that is joined
    shown_name: str
    click_name: str


def known_impressions(behaviours: list[str], options: DataOptions) -> list[str]:
    """The types that the recipe calls impressions or, if it is silent, that are named so."""
    if options.impressions is None:
        return [name for name in behaviours if type_names.is_impression(name)]
    require_known("data.impressions", list(options.impressions), behaviours)
    return list(options.impressions)


def join_clicks(rows: Rows, options: DataOptions) -> tuple[Rows, list[str]]:
    """The rows with each impression labelled by its click, and notes on what was joined.

    A log whose clicks have no rows of their own comes back as it is.
    """
    require_known("data.targets", list(options.targets), rows.behaviours)
    finder = _Finder(rows, options)
    plan = finder.by_type() or finder.by_label()
    if plan is None:
        if options.impressions:
            raise InputError(
                f"data.impressions names {', '.join(options.impressions)}, but no clicks follow "
                "those rows with the same user and item. Check the ids, or remove the option."
            )
        return rows, []
    owner = _owners(rows, plan)
    joined = np.flatnonzero(owner != NO_ROW)
    label = np.full(len(owner), NO_LABEL, np.int8) if rows.label is None else rows.label.copy()
    label[plan.clicks | plan.later] = NO_LABEL
    answered = plan.clicks if plan.positive is None else plan.positive
    answers = joined[answered[joined]]
    notes = [
        f"Joined {len(answers):,} rows of {plan.click_name} to the {plan.shown.sum():,} rows of "
        f"{plan.shown_name}, which are the cases. Those with no click are the negatives."
    ]
    if alone := int(answered.sum()) - len(answers):
        notes.append(f"Rows of {plan.click_name} with no impression, in histories only: {alone:,}.")
    if plan.positive is not None:
        label[plan.shown] = 0
        label[owner[answers]] = 1
        wait = _time_cut_off(rows, plan.shown, answers, owner[answers], options.test_share)
        late = plan.shown & (rows.time > rows.time[-1] - wait)
        label[late] = NO_LABEL
        if late.any():
            notes.append(
                f"Impressions left out as the log ends before their clicks could come: "
                f"{late.sum():,}, in the last {spoken(wait, rows.clock)}."
            )
    second = rows.second_label
    if second is not None:
        second = second.copy()
        np.fmax.at(second, owner[joined], second[joined])
    begins = np.arange(len(owner), dtype=np.int32)
    np.minimum.at(begins, owner[joined], joined.astype(np.int32))
    return replace(rows, label=label, second_label=second, shown=plan.shown, begins=begins), notes


def describing_rows(rows: Rows, key: Array) -> Array:
    """Which rows may give an item or a user (the `key`) its fields.

    Where impressions mention one, its clicks may not: a value that only they have tells of a click.
    """
    if rows.shown is None:
        return np.ones(len(key), bool)
    return np.asarray(rows.shown | (np.bincount(key, rows.shown) == 0)[key])


def _owners(rows: Rows, plan: _Plan) -> Array:
    """Each response's impression, or NO_ROW."""
    timeline = Timeline(rows.user, rows.item, rows.time)
    owner = _nearest_impression(timeline, plan.shown, rows.clock)
    owner[~(plan.clicks | plan.later) | (timeline.gaps_to(owner) > plan.reach)] = NO_ROW
    _spread_clicks(timeline, plan, owner)
    if plan.later.any():  # a purchase belongs to its click, even if the item was shown again since
        click = timeline.latest(plan.clicks)
        through_click = plan.later & (timeline.gaps_to(click) <= plan.reach)
        owner[through_click] = owner[click[through_click]]
    return owner


def _spread_clicks(timeline: Timeline, plan: _Plan, owner: Array) -> None:
    """Where an item was shown several times at one time or date, give each click its own."""
    shown = timeline.order[plan.shown[timeline.order]]
    place = np.zeros(len(owner), np.int32)
    place[shown] = np.arange(len(shown))
    clicks = np.flatnonzero(plan.clicks & (owner != NO_ROW))
    clicks = clicks[np.argsort(owner[clicks], kind="stable")]
    latest = owner[clicks]
    earlier_clicks = np.arange(len(clicks)) - np.searchsorted(latest, latest)
    other = shown[(place[latest] - earlier_clicks).clip(min=0)]
    keys = timeline.user, timeline.item, timeline.time
    alike = np.all([key[other] == key[latest] for key in keys], axis=0)
    owner[clicks[alike]] = other[alike]


def _nearest_impression(timeline: Timeline, shown: Array, clock: bool) -> Array:
    before = timeline.latest(shown)
    if not clock:
        return before
    after = timeline.upcoming(shown)
    logged_late = (timeline.gaps_to(after) <= CLOCK_SKEW) & (timeline.gaps_to(before) > HOUR)
    return np.where(logged_late, after, before)


def _time_cut_off(rows: Rows, shown: Array, clicks: Array, owners: Array, share: float) -> float:
    """How much of the log's end to leave out; 0 unless 1% of the test clicks would be missing."""
    delays = np.sort(rows.time[clicks] - rows.time[owners])
    if not len(delays):
        return 0.0
    time_left = rows.time[-1] - rows.time[shown]
    lost = (len(delays) - np.searchsorted(delays, time_left, "right")).sum() / len(time_left)
    if lost < max(0.01 * share * len(delays), 5):
        return 0.0
    return float(min(np.quantile(delays, 0.95), np.median(time_left)))


class _Finder:
    """Tells impressions and clicks apart by how a sample of the rows follow one another."""

    def __init__(self, rows: Rows, options: DataOptions) -> None:
        self.rows, self.options = rows, options
        self.known = known_impressions(rows.behaviours, options)
        self.soon = HALF_DAY if rows.clock else np.inf

    @cached_property
    def study(self) -> GapStudy:
        return GapStudy(self.rows.user, self.rows.item, self.rows.time)

    def by_type(self) -> _Plan | None:
        """The plan for a log in which impressions and clicks differ in behaviour type."""
        rows = self.rows
        if len(rows.behaviours) < 2 or self.options.impressions == ():
            return None
        shown = self.known or self._unnamed_impressions()
        responses = [n for n in rows.behaviours if n not in shown and self._answers(shown, n)]
        clicks = self._direct(responses)
        if not clicks:
            return None
        wanted = [name for name in self.options.targets if name not in shown] or clicks
        if not set(wanted) & set(responses):
            return None
        later = [name for name in rows.behaviours if name in {*responses, *wanted} - {*clicks}]
        is_shown, positive = rows.of_types(shown), rows.of_types(wanted)
        plan = _Plan(
            shown=is_shown,
            clicks=rows.of_types(clicks),
            later=rows.of_types(later),
            positive=positive,
            reach=self._reach(self._gaps(shown, [*clicks, *wanted])),
            shown_name=_listed(shown),
            click_name=_listed(wanted),
        )
        if rows.label is None:
            return plan
        if (rows.label[is_shown] == 1).any():
            return replace(plan, positive=None, click_name=_listed(clicks))
        if not (rows.label[plan.clicks] == 0).any():
            return plan
        if (rows.label[is_shown] == NO_LABEL).all():
            return None  # the label is an outcome of clicks, which makes them the cases
        return replace(plan, positive=(rows.label == 1), click_name="label 1")

    def by_label(self) -> _Plan | None:
        """The plan for a log that has a row with label 0, and another with 1 for its click."""
        label = self.rows.label
        if label is None or self.options.impressions == ():
            return None
        shown, clicks = label == 0, label == 1
        sampled = shown[self.study.rows], clicks[self.study.rows]
        gaps = self.study.between(*sampled)
        longest = gaps.longest_excess(self.soon)
        if longest is None or gaps.explained(self.soon) < 0.9:
            return None
        if not self.study.runs_one_way(*sampled, longest):
            return None  # items are simply shown many times
        later = np.zeros_like(shown)
        return _Plan(shown, clicks, later, clicks, self._reach(gaps), "label 0", "label 1")

    def _gaps(self, leading: list[str], following: list[str]) -> Gaps:
        types = self.rows.behaviour[self.study.rows]
        leads, follows = (np.isin(self.rows.behaviours, n)[types] for n in (leading, following))
        return self.study.measure(
            lambda timeline: _nearest_impression(timeline, leads, self.rows.clock), follows
        )

    def _unnamed_impressions(self) -> list[str]:
        """The types that others nearly always follow, and that are no choices by their names."""
        names = self.rows.behaviours
        if all(type_names.is_choice(name, [n for n in names if n != name]) for name in names):
            return []
        following = {
            name: self._gaps([n for n in names if n != name], [name]).explained(self.soon)
            for name in names
        }
        least = min(following.values())
        followers = [n for n in names if following[n] >= max(MOST, least + 0.1)]
        shown = []
        for name in names:
            if name in followers or name in self.options.targets:
                continue
            led = [n for n in followers if self._gaps([name], [n]).explained(self.soon) >= SOME]
            if led and not type_names.is_choice(name, led):
                shown.append(name)
        # Rows that merely come in clusters follow one another in both directions.
        leads, follows = (self.rows.of_types(n)[self.study.rows] for n in (shown, followers))
        if least >= SOME and not self.study.runs_one_way(leads, follows, self.soon):
            sure = self._gaps(shown, followers).explained(self.soon) >= 0.98
            return shown if sure else []
        return shown

    def _answers(self, shown: list[str], name: str) -> bool:
        if not shown:
            return False
        gaps = self._gaps(shown, [name])
        if not self.known:
            return gaps.explained(self.soon) >= MOST
        # With few items and coarse times, chance alone puts an impression before every click.
        return gaps.explained() >= SOME or gaps.share_within(0) >= MOST

    def _direct(self, responses: list[str]) -> list[str]:
        """The responses that count as clicks: those named so, or else the first in each chain."""
        responses = [name for name in responses if not type_names.is_refusal(name)]
        if named := [name for name in responses if type_names.is_click(name)]:
            return named
        counts = np.bincount(self.rows.behaviour, minlength=len(self.rows.behaviours))
        direct: list[str] = []
        for name in sorted(responses, key=lambda n: -counts[self.rows.behaviours.index(n)]):
            if not direct or self._gaps(direct, [name]).explained() < MOST:
                direct.append(name)
        return direct

    def _reach(self, gaps: Gaps) -> float:
        return max(4 * (gaps.longest_excess() or 0.0), DAY if self.rows.clock else 0.0)


def _listed(names: list[str]) -> str:
    return " and ".join(map(repr, names))
