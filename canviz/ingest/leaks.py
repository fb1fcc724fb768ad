"""Histories in prepared rows that give away their label."""

import numpy as np

from canviz.data.cases import Cases
from canviz.errors import InputError
from canviz.metrics import auc

MIN_EVIDENCE = 20
NEARLY_ALL = 0.99
LARGE_SHARE = 0.15
GIVEAWAY_AUC = 0.95


def candidate_leak(cases: Cases) -> str | None:
    """How the candidate's presence in its own history betrays the label, if it does."""
    length = cases.stop - cases.start
    newest = np.r_[cases.events.item, -1][cases.stop - 1]
    last = ((newest == cases.item[:, None]) & (length > 0)).any(axis=1)
    held = cases.repeat_count() > 0
    if held.sum() >= MIN_EVIDENCE and held[cases.history_length > 0].mean() >= NEARLY_ALL:
        return f"{held.mean():.0%} of the histories hold their own candidate"
    for mask, where in ((held, "in the history"), (last, "the history's last entry")):
        for label in (1, 0):
            labelled = cases.label == label
            if (mask & labelled).sum() < MIN_EVIDENCE:
                continue
            share, other = (
                mask[labelled].mean(),
                mask[~labelled].mean() if (~labelled).any() else 1.0,
            )
            exclusive = share >= LARGE_SHARE and other <= share * (1 - NEARLY_ALL)
            if exclusive or (share >= NEARLY_ALL and other < 0.8):
                return (
                    f"The candidate is {where} in {share:.0%} of the rows labelled {label} "
                    f"and {other:.0%} of the others"
                )
    return None


def refuse_length_leak(cases: Cases, file: str) -> None:
    if min((cases.label == 0).sum(), (cases.label == 1).sum()) < MIN_EVIDENCE:
        return
    area = auc(cases.label, cases.history_length)
    if max(area, 1 - area) > GIVEAWAY_AUC:
        raise InputError(
            f"{file}: the length of the history gives away the label (AUC "
            f"{max(area, 1 - area):.2f} by itself), so any result would be inflated. Build each "
            "history from the events strictly before its row, in the same way for both labels."
        )


def refuse_misplaced_times(cases: Cases, file: str) -> None:
    """Where the entries have times, they must run up to the row's own time and no further."""
    time, filled = np.r_[cases.events.time, np.nan], cases.stop > cases.start
    oldest, newest = (np.where(filled, time[at], np.nan) for at in (cases.start, cases.stop - 1))
    if (oldest > newest).sum() > (oldest < newest).sum():
        raise _runs_the_other_way(file, "by their times")
    if late := int((np.fmax(oldest, newest) > cases.time[:, None]).any(axis=1).sum()):
        raise InputError(
            f"{file}: {late:,} histories hold an entry that is later than their row, so any result "
            "would be inflated. Build each history from the events strictly before its row."
        )


def refuse_reversed_histories(cases: Cases, file: str) -> None:
    """What a user chose in one row should be the newest entry in their next, not the oldest."""
    if np.isnan(cases.time).all() or np.isfinite(cases.events.time).any():
        return
    order = np.lexsort((cases.label, cases.time, cases.user_code))
    earlier, later = order[:-1], order[1:]
    follows = (cases.user_code[earlier] == cases.user_code[later]) & (cases.label[earlier] == 1)
    earlier, later = earlier[follows], later[follows]
    start, stop, item = cases.start[later], cases.stop[later], np.r_[cases.events.item, -1]
    at_oldest, at_newest = (
        ((item[end] == cases.item[earlier, None]) & (stop - start > 1)).any(axis=1).sum()
        for end in (start, stop - 1)
    )
    if at_oldest >= max(MIN_EVIDENCE, 5 * at_newest, len(later) / 5):
        raise _runs_the_other_way(file, "by where each user's last choice comes in them")


def _runs_the_other_way(file: str, evidence: str) -> InputError:
    return InputError(
        f"{file}: {evidence}, the histories run the other way. "
        "Set --history-order to newest-first or oldest-first."
    )
