"""The log of an A/B test: rows of a user, an arm, clicks, and perhaps how many impressions."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from canviz.abtest.columns import (
    Roles,
    click_counts,
    counts,
    log_roles,
    user_column,
)
from canviz.arrays import Array
from canviz.errors import InputError
from canviz.tables.reader import read_table
from canviz.tables.table import ABOVE, EMPTY, Table
from canviz.tables.values import MISSING_WORDS, categories, identifiers, is_blank, keywords

_CONTROLS = ("control", "ctrl", "baseline", "base", "a", "0", "false", "old", "对照组", "对照")
_MOST_UNREADABLE = 0.05  # of the rows


@dataclass(frozen=True)
class ExperimentLog:
    """Every row that belongs to an arm. What to make of the incomplete ones is left to analysis."""

    user: Array  # codes from 0; -1 for a row with none
    arm: Array  # 1 for the treatment
    clicks: Array  # NaN where they cannot be read
    shown: Array  # impressions
    item: Array | None
    arms: tuple[str, str]  # control, treatment
    columns: Roles
    lost_lines: int  # that are not rows of the table
    notes: list[str]


def read_users(path: Path, told: Mapping[str, str]) -> list[str]:
    """The user ids in the file at `path`, each once, in the file's order."""
    table = read_table(path, may_be_list=True)
    # A first line that only seems to be a header would be a user lost, so it must be recognised.
    alone = {"user": "1"} if len(table.names) == 1 and not table.has_header else {}
    column = user_column(table, alone | dict(told))
    return list(identifiers(table[column].present()).unique())


def read_experiment(path: Path, told: Mapping[str, str], control: str | None) -> ExperimentLog:
    """The log at `path`. `told` names columns by role, and `control` the control arm."""
    table = read_table(path)
    lost = sum(e.rows for why, e in table.account.skipped.items() if why not in (EMPTY, ABOVE))
    roles, notes = log_roles(table, told), list[str]()
    for role in ("user", "label"):
        if table[roles[role]].missing.all():
            raise InputError(f"{path.name}: the {role} column, {roles[role]!r}, is always empty.")
    ids = identifiers(table[roles["user"]])
    user = np.where(is_blank(table[roles["user"]]), -1, ids.codes)
    arm, arms = _arms(table, roles["arm"], control)
    if (arm < 0).any():
        logged, arm = arm, _with_known_arms(user, arm)
        if filled := np.count_nonzero(arm != logged):
            notes.append(f"Rows with no arm, counted in their user's: {filled:,}.")
        inside = arm >= 0
        table.drop("with no arm", ~inside)
        user, arm = user[inside], arm[inside]
    clicks, shown = _outcomes(table, roles, notes)
    notes += [f"Skipped: {e.rows:,} {why}." for why, e in table.account.skipped.items()]
    item = categories(table[roles["item"]]).codes + 1 if "item" in roles else None
    return ExperimentLog(user, arm, clicks, shown, item, arms, roles, lost, notes)


def _arms(table: Table, column: str, control: str | None) -> tuple[Array, tuple[str, str]]:
    """0 for the control, 1 for the treatment and -1 for neither, and the two names."""
    arm = categories(table[column], keywords)
    names = arm.categories.tolist()
    if len(names) > 2:  # one of just two may well be called "none"
        names = [name for name in names if name not in MISSING_WORDS]
    if len(names) != 2:
        raise InputError(
            f"{table.file}: {column!r} should name two arms, and has {len(names)}: "
            f"{', '.join(names[:6])}."
        )
    wanted = keywords(pd.Series([control])).tolist() if control else _CONTROLS
    first = next((name for name in wanted if name in names), None)
    if first is None:
        raise InputError(
            f"{table.file}: say which arm is the control, {' or '.join(names)} (--control)."
        )
    names.remove(first)
    return np.select([arm == first, arm == names[0]], [0, 1], -1), (first, names[0])


def _with_known_arms(user: Array, arm: Array) -> Array:
    """A row with no arm takes its user's, if that user has just one."""
    seen = np.zeros((user.max() + 2, 2), bool)  # the last row stands for no user
    known = (arm >= 0) & (user >= 0)
    seen[user[known], arm[known]] = True
    only_arm = np.where(seen.sum(axis=1) == 1, seen.argmax(axis=1), -1)
    return np.where(arm < 0, only_arm[user], arm)


def _outcomes(table: Table, roles: Roles, notes: list[str]) -> tuple[Array, Array]:
    """Each row's clicks and impressions."""
    label = roles["label"]
    clicks, blank = click_counts(table[label]), is_blank(table[label])
    if blank.any() and not (clicks == 0).any():
        clicks[blank] = 0
        notes.append(f"{label!r} is never 0, so its {blank.sum():,} empty cells mean no click.")
    shown, expected = np.ones(len(clicks)), "0 or 1, or a count of clicks"
    if column := roles.get("impressions"):
        shown = counts(table[column])
        idle = is_blank(table[column]) & (blank | (clicks == 0))
        shown[idle] = clicks[idle] = 0
        if np.isnan(shown).any():
            raise _unreadable(table, column, np.isnan(shown), "a count of impressions")
    if np.isnan(clicks).mean() > _MOST_UNREADABLE:
        raise _unreadable(table, label, np.isnan(clicks), expected)
    if np.nansum(clicks) > shown.sum():
        raise InputError(
            f"{table.file}: {label!r} should be {expected}, and adds up to "
            f"{np.nansum(clicks):,.0f} on {shown.sum():,.0f} impressions. If the rows are totals, "
            "name their impressions with --column impressions=NAME."
        )
    return clicks, shown


def _unreadable(table: Table, column: str, bad: Array, expected: str) -> InputError:
    return InputError(
        f"{table.file}, line {table.lines[bad.argmax()]}: {column!r} should be "
        f"{expected}. Rows in which it is not: {bad.sum():,}."
    )
