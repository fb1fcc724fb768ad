"""Which column of an A/B test's log is the user, the arm, the clicks and the impressions."""

import re
from collections.abc import Mapping
from typing import NoReturn

import numpy as np
import pandas as pd

from canviz.arrays import Array
from canviz.errors import InputError
from canviz.ingest.headers import ROLE_HEADERS, header_key
from canviz.ingest.roles.guess import command_flag, require_roles, resolve, unassigned
from canviz.tables.column import Column
from canviz.tables.table import Table
from canviz.tables.values import by_distinct, is_blank, labels, parse_numbers

Roles = dict[str, str]

ROLES = ("user", "arm", "label", "impressions", "item")
ONE_A_ROW = "none"  # told as the impressions column, it makes each row one impression
_SESSION = "(session|sess|visit|request|pageview|impression)(id|key|no|uuid)?|sid|会话(id)?"
_DEVICE = "(device|cookie|browser|anonymous|anon|install)(id|key|uuid)?|设备(id|号)?"
_LOGIN = (
    "(login|logon|account|member|profile|subscriber)(id|name)?|(user)?(login|email)(hash)?"
    "|user(uuid|guid|hash)|账号|帐号|用户名"
)
_BUCKET = ".*(group|bucket|slot|hash|segment|layer|mod\\d*|组|桶).*"
_SHOWN = "impressions?|imprs?|imps?|exposures?"
# For each role, patterns from surest to least sure.
_HEADERS = {
    "arm": (
        "arm|variant|variation|treatment|实验组|分组",
        "(ab|exp|experiment|test)?(group|bucket)|组别",
    ),
    "label": (*ROLE_HEADERS["label"], "(click|clk)s?(count|cnt|num|total|sum)"),
    "impressions": (
        f"(n|num|total|sum)?(?:{_SHOWN})(count|cnt|num|total|sum)?|(曝光|展示|展现)(数|量|次数)?",
    ),
    "item": ROLE_HEADERS["item"][:2],
}
_VIEWS = "(n|num|total|sum)?(views|pageviews|pv|shows|shown)|(view|show)(count|cnt)"
_FEWEST_IDS = 30
_MOSTLY = 0.95


def require_experiment_roles(told: Mapping[str, str]) -> None:
    """Refuse any role in `told` that an A/B test's log does not have."""
    if unknown := told.keys() - set(ROLES):
        raise InputError(f"{unknown.pop()!r} is not a role here; they are {', '.join(ROLES)}.")


def user_column(table: Table, told: Mapping[str, str]) -> str:
    """The column of user ids in a table of users."""
    roles = _told_roles(table, told)
    if "user" not in roles and len(table.names) == 1:
        # A list of nothing else can only be meant as the units to split.
        return next(iter(_free(table, roles, _SESSION)), None) or _user_by_header(table, roles)
    return roles.get("user") or _user_by_header(table, roles)


def log_roles(table: Table, told: Mapping[str, str]) -> Roles:
    """The column for each role that the log has: as `told`, else by header and content.

    Raises InputError, naming the columns and the flag, where the evidence is split.
    """
    roles = _told_roles(table, told)
    for role, patterns in _HEADERS.items():
        if role not in told and (found := _by_header(table, roles, role, patterns)):
            if len(found) == 1:
                roles[role] = found[0]
            elif role != "item":
                _ask(table, role, found, f"{_names(found)} could each be the {role} column")
    roles["user"] = roles.get("user") or _user_by_header(table, roles)
    require_roles(table, {role: [name] for role, name in roles.items()}, ("arm", "label"))
    if "user" not in told:
        _refuse_larger_unit(table, roles)
        _refuse_smaller_unit(table, roles)
    if "impressions" not in {*told, *roles} and (column := _unnamed_impressions(table, roles)):
        roles["impressions"] = column
    return roles


def counts(column: Column) -> Array:
    """Whole numbers from 0, or NaN where a cell is anything else."""

    def parse(texts: pd.Series) -> Array:
        thousands = texts.str.fullmatch(r"[1-9]\d{0,2}(,\d{3})+(\.0*)?")
        if not texts.str.fullmatch("0,0+").any():  # which shows that the comma marks decimals
            texts = texts.mask(thousands, texts.str.replace(",", ""))
        found = parse_numbers(texts.str.replace(",", "."), "point")
        return np.where((found >= 0) & (found == np.floor(found)), found, np.nan)

    return by_distinct(column, parse)


def click_counts(column: Column) -> Array:
    """Counts, with words for yes and no as 1 and 0. NaN where a cell is neither."""
    found = counts(column)
    return np.where(np.isnan(found), labels(column), found) if np.isnan(found).any() else found


def _told_roles(table: Table, told: Mapping[str, str]) -> Roles:
    require_experiment_roles(told)
    named = {role: [name] for role, name in told.items()}
    if told.get("impressions") == ONE_A_ROW:
        del named["impressions"]
    found = resolve(table, named)
    return {role: names[0] for role, names in found.items()}


def _free(table: Table, roles: Roles, pattern: str = ".*") -> list[str]:
    free = unassigned(table, {role: [name] for role, name in roles.items()})
    return [name for name in free if re.fullmatch(pattern, header_key(name))]


def _by_header(table: Table, roles: Roles, role: str, patterns: tuple[str, ...]) -> list[str]:
    for pattern in patterns:
        found = _free(table, roles, pattern)
        if role == "impressions":
            found = [name for name in found if not _is_impression_id(table[name])]
        if found:
            return found
    return []


def _is_impression_id(column: Column) -> bool:
    """A column called "impression" may number them, or flag them."""
    singular = re.fullmatch("impression|impr|imp|exposure", header_key(column.name))
    return bool(singular) and len(column.distinct) > len(column) / 2


def _user_by_header(table: Table, roles: Roles) -> str:
    sessions, devices = _free(table, roles, _SESSION), _free(table, roles, _DEVICE)
    uncertain = sessions + devices + _free(table, roles, "login")
    levels = [
        [name for name in _free(table, roles, pattern) if name not in uncertain]
        for pattern in ROLE_HEADERS["user"][:2]
    ]
    levels.append(_free(table, roles, _LOGIN))
    # "login" may be a flag, and "device" a kind of device.
    levels[-1], devices, sessions = (
        [name for name in names if _holds_ids(table[name])]
        for names in (levels[-1], devices, sessions)
    )
    found = next(filter(None, levels), devices)
    if len(found) > 1:
        _ask(table, "user", found, f"{_names(found)} could each be the user column")
    if not found:
        if sessions:
            reason = (
                f"no user column was recognised, and {sessions[0]!r} seems to be a session, of "
                "which one user may have many"
            )
            others = [n for n in _free(table, roles) if n not in sessions and _holds_ids(table[n])]
            _ask(table, "user", [*others[:3], sessions[0]], reason)
        require_roles(table, {}, ("user",))
    blank = is_blank(table[found[0]]).mean()
    for other in (name for name in devices + sessions if name != found[0] and blank > 1 - _MOSTLY):
        if is_blank(table[other]).mean() < blank / 2:
            reason = f"{found[0]!r} is empty in {blank:.0%} of rows, and {other!r} in far fewer"
            _ask(table, "user", [found[0], other], reason)
    return found[0]


def _holds_ids(column: Column) -> bool:
    return bool(len(column.distinct) >= min(_FEWEST_IDS, max((~column.missing).sum() / 4, 1)))


def _refuse_larger_unit(table: Table, roles: Roles) -> None:
    """If whole households share an arm, say, the interval must be by household."""
    others = [n for n in _free(table, roles) if n not in _free(table, roles, _BUCKET)]
    if not others:
        return
    user, arm = table[roles["user"]].codes, table[roles["arm"]].codes
    rows = np.unique(user, return_index=True)[1]  # one for each user
    rows = rows[(user[rows] >= 0) & (arm[rows] >= 0)]
    arm = pd.factorize(arm[rows])[0] == 0
    for name in others:
        unit = table[name].take(rows).codes
        size, first = (np.bincount(unit[unit >= 0], w) for w in (None, arm[unit >= 0]))
        if len(size) < _FEWEST_IDS:
            continue
        mixed = np.count_nonzero((first > 0) & (first < size))
        by_chance = (1 - arm.mean() ** size - (1 - arm.mean()) ** size).sum()
        if by_chance >= 10 and mixed < by_chance / 10:
            reason = (
                f"{roles['user']!r} seems to be the user, but those who share a {name!r} also "
                "share an arm, as if the split were made by that"
            )
            _ask(table, "user", [name, roles["user"]], reason)


def _refuse_smaller_unit(table: Table, roles: Roles) -> None:
    """A login in both arms may mean a broken split, or a split by session or device."""
    if not re.fullmatch(_LOGIN, header_key(roles["user"])):
        return

    def in_both(column: str) -> float:
        pairs = pd.DataFrame({"unit": table[column].codes, "arm": table[roles["arm"]].codes})
        arms = pairs[pairs.min(axis=1) >= 0].groupby("unit")["arm"].nunique()
        return float((arms > 1).mean())

    for name in _free(table, roles, f"{_SESSION}|{_DEVICE}"):
        if in_both(name) <= 1 - _MOSTLY < (share := in_both(roles["user"])):
            reason = (
                f"{roles['user']!r} seems to be the user, but {share:.0%} of its values are in "
                f"both arms. Either the split is broken, or it was made by {name!r}"
            )
            _ask(table, "user", [roles["user"], name], reason)


def _unnamed_impressions(table: Table, roles: Roles) -> str | None:
    """Rows with several clicks may be totals. If a column rises with the clicks and is never
    below them, it may be their impressions."""
    if not (others := _free(table, roles)):
        return None
    clicks, views = click_counts(table[roles["label"]]), _free(table, roles, _VIEWS)
    if not (clicks > 1).any() and not (views and header_key(roles["label"]).endswith("clicks")):
        return None
    fitting = []
    for name in others:
        if np.isfinite(counts(table[name].present(200))).sum() == 0:
            continue
        shown = counts(table[name])
        both = np.isfinite(shown + clicks)
        covers = (shown >= np.fmax(clicks, 1)).mean() > _MOSTLY
        if covers and (name in views or _rise_together(shown[both], clicks[both])):
            fitting.append(name)
    if len(fitting) == 1 and fitting[0] in views:
        return fitting[0]
    if fitting:
        raise InputError(
            f"{table.file}: {roles['label']!r} counts clicks, and {_names(fitting)} may "
            f"count their impressions. Settle it with {_flags('impressions', fitting)}, or, if "
            f"each row is one impression, with --column impressions={ONE_A_ROW}."
        )
    return None


def _rise_together(one: Array, other: Array) -> bool:
    if len(one) < _FEWEST_IDS or not np.ptp(one) or not np.ptp(other):
        return False
    return bool(np.corrcoef(one, other)[0, 1] > max(0.1, 4 / len(one) ** 0.5))


def _ask(table: Table, role: str, columns: list[str], reason: str) -> NoReturn:
    raise InputError(f"{table.file}: {reason}. Settle it with {_flags(role, columns)}.")


def _names(columns: list[str]) -> str:
    return " and ".join(map(repr, columns))


def _flags(role: str, columns: list[str]) -> str:
    return " or ".join(command_flag(role, name) for name in columns)
