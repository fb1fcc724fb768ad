"""The A/B test, from Python: `canviz.ab_groups`, `ab_size` and `ab_result`."""

import math
from collections.abc import Iterable
from functools import partial
from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd

from canviz.abtest import lift as experiment
from canviz.abtest.log import ExperimentLog, read_experiment
from canviz.abtest.run_traffic import CLOSE_ENOUGH, RunTraffic, run_traffic
from canviz.abtest.sizing import Traffic
from canviz.analysis.bootstrap import MIN_USERS, Estimate
from canviz.charts.curves import Curve, intervals, setting_curves
from canviz.charts.style import HELPS, HURTS, NEUTRAL
from canviz.errors import InputError
from canviz.report.result import Measurement
from canviz.report.wording import count, listed, quoted
from canviz.tables.export import safe_csv
from canviz.tables.values import exact_ids
from canviz.workspace import OpenRun, Workspace

LIFTS = (0.005, 0.01, 0.02, 0.05, 0.1, 0.2)
_SMALLEST = 1e-6  # of a rate or a lift
# For each kind of row that is left out: what it is, and how else it is counted.
_GAPS = {
    "unread": ("whose clicks cannot be read", "as all clicked, or as none"),
    "anonymous": ("with no user", "as a user each"),
    "in both": ("of users in both arms", "in the arms that they name"),
    "lost": ("that cannot be read at all", "as clicks of one arm"),
}


def ab_groups(users: Iterable[object], salt: str, treated: int = 50) -> pd.DataFrame:
    """Return a row for each of `users`, with its group, 0 to 99, and its arm.

    The first `treated` groups get the treatment, so raising it moves nobody back. A new `salt`
    deals everyone afresh.
    """
    if not salt or treated not in range(experiment.GROUPS + 1):
        raise InputError("Give a salt, such as the experiment's name, and 0 to 100 treated groups.")
    ids = exact_ids(pd.Series(list(users), dtype=object).astype("str"))
    if ids.isna().any():
        raise InputError(f"User number {ids.isna().argmax() + 1} has no id.")
    group = experiment.groups(ids, salt)
    arm = np.where(group < treated, "treatment", "control")
    return pd.DataFrame(
        {"user": ids, "group": group, "arm": arm, "salt": salt, "treated_percent": treated}
    )


def groups_csv(groups: pd.DataFrame) -> bytes:
    """Return the table of `groups` from `ab_groups` as a file that is safe in a spreadsheet."""
    return safe_csv(groups)


def ab_size(
    lift: float = 0.02,
    rate: float | None = None,
    impressions: float | None = None,
    power: float = 0.8,
    run: OpenRun | None = None,
) -> Measurement:
    """Return the users and impressions that each arm needs, to detect a `lift` with this `power`.

    With a click `rate`, each user sees `impressions`, by default one. Without, the rate and how
    users differ come from the `run`, which must hold real impressions. If its sampling hides how
    many users it had, their number is a range, unless `impressions` gives a user's average.
    """
    rules = {
        "The rate is a fraction between 0 and 1: 0.03 is 3%.": rate is None
        or _SMALLEST <= rate < 1,
        "The lift is a fraction above 0: 0.02 is 2%.": _SMALLEST <= lift < math.inf,
        "The impressions must be 1 or more.": impressions is None or 1 <= impressions < math.inf,
        "The power must be from 0.5 to under 1.": 0.5 <= power < 1,
    }
    if broken := [rule for rule, kept in rules.items() if not kept]:
        raise InputError(" ".join(broken))
    if rate is not None:
        traffic, each, doubt = Traffic(rate, rate * (1 - rate)), (impressions or 1,) * 2, ""
        basis = f"It takes each user to see {each[0]:g} impression{'' if each[0] == 1 else 's'}."
        if each[0] > 1:
            basis += " It takes all users to click alike; as they do not, more are needed."
    elif run is not None:
        found = run_traffic(run._space)
        traffic, each = found.traffic, _impressions_each(found, impressions)
        basis, doubt = _run_basis(run._space, found, each), f", give or take {found.margin:.0%}"
    else:
        raise InputError("There are no real impressions to take a click rate from. Give the rate.")
    if traffic.rate * (1 + lift) >= 1:
        raise InputError(
            f"A lift of {100 * lift:g}% would take a click rate of {_rate(traffic.rate)} to "
            f"{traffic.rate * (1 + lift):.0%}. At this rate it must be under "
            f"{100 * (1 / traffic.rate - 1):.3g}%."
        )
    lifts = sorted(size for size in {*LIFTS, lift} if traffic.rate * (1 + size) < 1)
    needed = np.array([traffic.impressions_per_arm(size, power) for size in lifts])
    needed = np.maximum(needed, MIN_USERS * each[0])
    fewest, most, shown = ([math.ceil(round(n / per, 6)) for n in needed] for per in (*each, 1))
    table = pd.DataFrame(
        {"lift": lifts, "users_in_each_arm": most, "impressions_in_each_arm": shown}
    )
    row = lifts.index(lift)
    if each[0] == each[1]:
        answer = f"{count(most[row], 'user')}{doubt}."
        curves = [Curve("Users in each arm", most, NEUTRAL)]
    else:
        table = table.assign(users_in_each_arm=np.nan, fewest_users=fewest, most_users=most)
        answer = (
            f"{shown[row]:,} impressions{doubt}. That is from {fewest[row]:,} to "
            f"{most[row]:,} users: the run's sampling hides those who saw little. To settle it, "
            "give a user's average impressions."
        )
        curves = [
            Curve("Most users in each arm", most, NEUTRAL),
            Curve("Fewest", fewest, NEUTRAL, "dot"),
        ]
    ticks = [f"{100 * size:g}%" for size in lifts]
    return Measurement(
        f"To detect a lift of {100 * lift:g}% on a click rate of {_rate(traffic.rate)}, each arm "
        f"needs {answer}",
        table,
        partial(setting_curves, ticks, curves, "Lift", {"type": "log", "dtick": 1}),
        f"Two equal arms of at least {MIN_USERS} users, each with its own variance, two-sided at "
        f"the 5% level, with {100 * power:g}% power. {basis}",
    )


def _rate(rate: float) -> str:
    return f"{rate:.2%}" if rate >= 0.001 else f"{100 * rate:.2g}%"


def _impressions_each(found: RunTraffic, given: float | None) -> tuple[float, float]:
    """The most and the fewest that the run's average user can have seen."""
    most, fewest = (found.impressions / users for users in found.users)
    if given is None or most == fewest:
        return most, fewest
    if not fewest / CLOSE_ENOUGH <= given <= most * CLOSE_ENOUGH:
        raise InputError(
            f"In the run's held-out period a user saw from {fewest:.1f} to {most:.1f} impressions "
            f"on average, so {given:g} does not fit. Count them over a period as long."
        )
    return given, given


def _run_basis(run: Workspace, found: RunTraffic, each: tuple[float, float]) -> str:
    cases, period = run.data.cases, "the run's held-out period"
    if run.wording.clock:
        hours = np.ptp(cases.time[cases.measured]) / 3_600
        period += f" ({hours / 24:.1f} days)" if hours >= 48 else f" ({hours:.1f} hours)"
    average = f"{each[0]:.1f}" if each[0] == each[1] else f"{each[1]:.1f} to {each[0]:.1f}"
    basis = (
        f"It takes users to see and click as in {period}, with {average} impressions each, and "
        "the lift to be the same for all. The margin is a 95% one, for chance in the run's cases."
    )
    if found.sampled:
        basis += " The run holds only some of each user's impressions, which is allowed for."
    return basis


def ab_result(
    log: str | PathLike[str], control: str | None = None, treated: float = 50, **columns: str
) -> Measurement:
    """Return the lift in clicks per impression in an experiment's `log`, after checking the split.

    A row is one impression, or a total of several. `control` names that arm, and `treated` is the
    planned percentage. `columns` names the user, arm, label, impressions or item column.
    """
    if not 0 < treated < 100:
        raise InputError("The treated share is a percentage, above 0 and under 100.")
    rows = read_experiment(Path(log).expanduser(), columns, control)
    found = experiment.analyse(
        rows.user, rows.arm, rows.clicks, rows.item, treated / 100, rows.shown, rows.lost_lines
    )
    lift = found.lift
    table = pd.DataFrame(
        {
            "arm": rows.arms,
            "users": found.users,
            "impressions": found.impressions,
            "rate": found.rates,
        }
        | {"lift": [np.nan, lift.value], "low": [np.nan, lift.low], "high": [np.nan, lift.high]}
    )
    shown = table.iloc[1:].set_index("arm").rename(columns={"lift": "difference"})
    return Measurement(
        " ".join(_verdict(found, rows.arms, treated)),
        table,
        None
        if np.isnan(lift.value)
        else partial(intervals, shown, "Lift in click rate", (HELPS, HURTS), "+.1%"),
        " ".join(_method(found, rows)),
    )


def _verdict(found: experiment.Analysis, arms: tuple[str, str], treated: float) -> Iterable[str]:
    if found.broken:
        yield (
            f"The split is broken: {found.in_both:.1%} of users are in both arms, so no lift is "
            "given."
        )
        return
    if found.skewed:
        yield (
            f"The arms are skewed: {found.users[1] / sum(found.users):.1%} of users are treated, "
            f"against {treated:g}% planned. Find out why before trusting the lift."
        )
    if found.unequal_pools:
        yield "The arms drew on different items, so a lift may come from the pool, not the model."
    if np.isnan(found.plain.value):
        yield f"Too few for a lift: each arm needs {MIN_USERS} users, and a click."
    elif not found.undecided:
        verb = {1: "raises", 0: "makes no detectable difference to", -1: "lowers"}[found.lift.sign]
        control, treatment = map(quoted, arms)
        yield f"Against {control}, {treatment} {verb} the click rate: {_lift(found.lift)}."
    if doubt := found.doubt:
        what, how = _GAPS[doubt.gap]
        rows = f"{count(doubt.rows, 'row')} {what}"
        if found.undecided:
            yield f"No lift is given: it hangs on {rows}. Without them it is {_lift(found.plain)}."
        else:
            yield f"Its size hangs on {rows}, which are left out."
        yield f"Counted {how}, they can make it {_lift(doubt.lift)}."


def _lift(lift: Estimate) -> str:
    text = f"{lift.value:+.1%} (95% interval {lift.low:+.1%} to {lift.high:+.1%})"
    return text.replace("-", "\u2212")


def _method(found: experiment.Analysis, rows: ExperimentLog) -> Iterable[str]:
    names = {role: repr(name) for role, name in rows.columns.items()}
    yield (
        f"The rate is {names['label']} divided by {names.get('impressions', 'the number of rows')}"
        f", and the interval is by {names['user']} (the delta method)."
    )
    items = f", and the items in {names['item']}" if "item" in names else ""
    yield f"The arms are in {names['arm']}{items}."
    if "impressions" not in names and (several := int((rows.clicks > 1).sum())):
        yield f"Every click counts, in the {count(several, 'row')} with more than one too."
    yield f"{found.in_both:.1%} of users are in both arms."
    yield f"Arm sizes this far from plan have p = {found.skew_p:.2g}."
    if rows.item is None:
        yield "No item column was recognised, so the item pools were not compared."
    elif found.one_arm_items is not None:
        yield (
            f"{found.one_arm_items:.1%} of impressions are of items that only one arm showed; "
            f"reshuffling the users gives up to {found.one_arm_items_by_chance:.1%}."
        )
    gaps = {f"{count(r.rows, 'row')} {_GAPS[r.gap][0]}": None for r in found.readings}
    if gaps and not found.undecided:
        yield (
            f"The lift leaves out {listed(list(gaps))}, and its interval is widened to hold with "
            "them too."
        )
    yield from rows.notes
