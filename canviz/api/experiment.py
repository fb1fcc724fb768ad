"""The A/B test, from Python: `canviz.ab_groups`, `ab_size` and `ab_result`."""

from collections.abc import Iterable
from functools import partial
from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd

from canviz.api.result import Result
from canviz.api.workspace import Workspace
from canviz.charts.curves import Curve, intervals, setting_curves
from canviz.charts.style import HELPS, HURTS, NEUTRAL
from canviz.errors import InputError
from canviz.ingest.experiment_log import read_experiment
from canviz.report.wording import count, quoted
from canviz.serving import experiment
from canviz.tables.values import exact_ids

LIFTS = (0.005, 0.01, 0.02, 0.05, 0.1, 0.2)


def ab_groups(users: Iterable[object], salt: str, treated: int = 50) -> pd.DataFrame:
    """Each user's group, 0 to 99, and arm. The first `treated` groups get the treatment, so
    raising it moves nobody back. A new salt deals everyone afresh."""
    if not salt or not 0 <= treated <= experiment.GROUPS:
        raise InputError("Give a salt, such as the experiment's name, and 0 to 100 treated groups.")
    ids = exact_ids(pd.Series(list(users), dtype=object).astype("str"))
    if ids.isna().any():
        raise InputError(f"User number {ids.isna().argmax() + 1} has no id.")
    group = experiment.groups(ids, salt)
    return pd.DataFrame(
        {"user": ids, "group": group, "arm": np.where(group < treated, "treatment", "control")}
    )


def ab_size(
    lift: float = 0.02,
    rate: float | None = None,
    impressions: float = 1,
    power: float = 0.8,
    run: Workspace | None = None,
) -> Result:
    """The users needed to detect a relative `lift` in click rate. Without a `rate`, that and how
    users differ come from the `run`, which must hold real impressions."""
    rules = {
        "The rate is a fraction between 0 and 1: 0.03 is 3%.": rate is None or 0 < rate < 1,
        "The lift is a fraction above 0: 0.02 is 2%.": lift > 0,
        "The impressions must be 1 or more.": impressions >= 1,
        "The power must be from 0.5 to under 1.": 0.5 <= power < 1,
    }
    if broken := [rule for rule, kept in rules.items() if not kept]:
        raise InputError(" ".join(broken))
    if rate is not None:
        variance = rate * (1 - rate) / impressions
        basis = (
            f"It takes each user to see {count(round(impressions), 'impression')}, and all users "
            "to click alike. With several impressions each, users differ, and more are needed."
        )
    elif run is not None and run.about.source.negatives == "real":
        cases = run.data.cases
        label, user = cases.label[cases.measured], pd.factorize(cases.user_code[cases.measured])[0]
        shown = np.bincount(user, np.where(label == 1, 1, 1 / run.about.source.negatives_kept))
        rate, variance = experiment.rate_and_variance(np.bincount(user, label), shown)
        basis = f"It takes users to be like the run's, with {shown.mean():.1f} impressions each."
    else:
        raise InputError("There are no real impressions to take a click rate from. Give the rate.")
    lifts = sorted({*LIFTS, lift})
    needed = {own: experiment.users_per_arm(own, rate, variance, power) for own in lifts}
    curve = Curve("Users in each arm", list(needed.values()), NEUTRAL)
    return Result(
        f"To detect a lift of {100 * lift:g}% on a click rate of {rate:.2%}, each arm needs "
        f"{count(needed[lift], 'user')}.",
        pd.DataFrame({"lift": lifts, "users_in_each_arm": needed.values()}),
        partial(
            setting_curves,
            [f"{100 * own:g}%" for own in lifts],
            [curve],
            "Lift",
            {"type": "log", "dtick": 1},
        ),
        f"Two equal arms, two-sided at the 5% level, with {power:.0%} power. {basis}",
    )


def ab_result(
    log: str | PathLike[str], control: str | None = None, treated: float = 50, **columns: str
) -> Result:
    """The lift in an experiment's log, a row an impression, after checks of the split. `treated`
    is the planned percentage. Name the `user`, `arm`, `label` or `item` column if need be."""
    if not 0 < treated < 100:
        raise InputError("The treated share is a percentage, above 0 and under 100.")
    rows = read_experiment(Path(log).expanduser(), columns, control)
    found = experiment.analyse(rows.user, rows.arm, rows.label, rows.item, treated / 100)
    lift, pool = found.lift, "There is no item column, so the item pools were not compared."
    if found.one_arm_items is not None:
        pool = (
            f"{found.one_arm_items:.1%} of impressions are of items that only one arm showed; "
            f"reshuffling the users gives up to {found.one_arm_items_by_chance:.1%}."
        )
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
    return Result(
        " ".join([*_alarms(found, treated), _lift(found, rows.arms)]).strip(),
        table,
        None
        if np.isnan(lift.value)
        else partial(intervals, shown, "Lift in click rate", (HELPS, HURTS), "+.1%"),
        f"{found.in_both:.1%} of users are in both arms, and are left out. Arm sizes this far from "
        f"plan have p = {found.skew_p:.2g}. {pool} The interval is by user (the delta method). "
        + " ".join(rows.skipped),
    )


def _alarms(found: experiment.Analysis, treated: float) -> list[str]:
    if found.broken:
        return [
            f"The split is broken: {found.in_both:.1%} of users are in both arms, so no lift is "
            "given."
        ]
    skewed = (
        f"The arms are skewed: {found.users[1] / max(sum(found.users), 1):.1%} of users are "
        f"treated, against {treated:g}% planned. Find out why before trusting the lift."
    )
    pools = "The arms drew on different items, so a lift may come from the pool and not the model."
    return [skewed] * found.skewed + [pools] * found.unequal_pools


def _lift(found: experiment.Analysis, arms: tuple[str, str]) -> str:
    lift, (control, treatment) = found.lift, map(quoted, arms)
    if np.isnan(lift.value):
        return "" if found.broken else "Too few for a lift: each arm needs 30 users, and a click."
    verb = ("makes no detectable difference to", "raises", "lowers")[lift.sign]
    return (
        f"Against {control}, {treatment} {verb} the click rate: {lift.value:+.1%} (95% interval "
        f"{lift.low:+.1%} to {lift.high:+.1%})."
    ).replace(" -", " \u2212")
