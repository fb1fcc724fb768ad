"""The log of an A/B test: a row an impression, with its user, arm and outcome."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from canviz.arrays import Array
from canviz.errors import InputError
from canviz.ingest.headers import ROLE_HEADERS, header_key
from canviz.ingest.roles import require_roles, resolve
from canviz.tables.reader import read_table
from canviz.tables.table import Table
from canviz.tables.values import categories, identifiers, keywords, labels

_HEADERS = {role: ROLE_HEADERS[role] for role in ("user", "label", "item")} | {
    "arm": (
        "arm|variant|variation|treatment|实验组|分组",
        "(ab|exp|experiment|test)?(group|bucket)|组别",
    )
}
_CONTROLS = ("control", "ctrl", "baseline", "base", "a", "0", "false", "old", "对照组", "对照")


@dataclass(frozen=True)
class ExperimentLog:
    user: Array
    arm: Array  # 1 for the treatment
    label: Array
    item: Array | None
    arms: tuple[str, str]  # control, treatment
    skipped: list[str]


def require_own_roles(told: Mapping[str, str]) -> None:
    if unknown := told.keys() - _HEADERS.keys():
        raise InputError(f"{unknown.pop()!r} is not a role here; they are {', '.join(_HEADERS)}.")


def read_users(path: Path, told: Mapping[str, str]) -> list[str]:
    """Each once, in the file's order."""
    table = read_table(path, may_be_list=True)
    # A first line that only seems to be a header would be a user lost, so it must be recognised.
    alone = {"user": "1"} if table.rows.shape[1] == 1 and not table.has_header else {}
    column = read_roles(table, alone | dict(told), ("user",))["user"]
    return list(identifiers(table.rows[column].dropna()).unique())


def read_roles(table: Table, told: Mapping[str, str], needed: tuple[str, ...]) -> dict[str, str]:
    require_own_roles(told)
    roles = resolve(table, {role: [name] for role, name in told.items()})
    for role, patterns in _HEADERS.items():
        free = [name for name in table.rows if [name] not in roles.values()]
        levels = ([name for name in free if re.fullmatch(p, header_key(name))] for p in patterns)
        if role not in roles and len(found := next(filter(None, levels), [])) == 1:
            roles[role] = found
    require_roles(table, roles, needed)
    return {role: names[0] for role, names in roles.items()}


def read_experiment(path: Path, told: Mapping[str, str], control: str | None) -> ExperimentLog:
    table = read_table(path)
    roles = read_roles(table, told, ("user", "arm", "label"))
    for role in ("user", "arm"):
        table.drop(f"with no {role}", table.rows[roles[role]].isna().to_numpy())
    unread = np.isnan(labels(table.rows[roles["label"]]))
    if len(unread) and unread.mean() > 0.05:
        raise InputError(
            f"{path.name}, line {table.rows.index[unread.argmax()]}: the label {roles['label']!r} "
            f"should be 0 or 1, and in {unread.sum():,} rows it is not."
        )
    table.drop("with no readable label", unread)
    arm = categories(keywords(table.rows[roles["arm"]]))
    names = arm.categories.tolist()
    if len(names) != 2:
        raise InputError(
            f"{path.name}: {roles['arm']!r} should name two arms, and has {len(names)}: "
            f"{', '.join(names[:6])}."
        )
    wanted = keywords(pd.Series([control])).tolist() if control else _CONTROLS
    first = next((name for name in wanted if name in names), None)
    if first is None:
        raise InputError(
            f"{path.name}: say which arm is the control, {' or '.join(names)} (--control)."
        )
    names.remove(first)
    return ExperimentLog(
        identifiers(table.rows[roles["user"]]).codes,
        np.asarray(arm != first, int),
        labels(table.rows[roles["label"]]),
        categories(table.rows[roles["item"]]).codes + 1 if "item" in roles else None,
        (first, names[0]),
        [f"Skipped: {entry.rows:,} {reason}." for reason, entry in table.account.skipped.items()],
    )
