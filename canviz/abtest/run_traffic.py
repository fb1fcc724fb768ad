"""What a run's held-out impressions say of its traffic, with the run's sampling undone."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from canviz.abtest.sizing import Sample, Traffic
from canviz.analysis.bootstrap import MIN_USERS
from canviz.data.options import DataOptions
from canviz.errors import InputError
from canviz.report.wording import count
from canviz.workspace import Workspace

WIDEST_MARGIN = 0.5  # beyond this, a size is a guess
CLOSE_ENOUGH = 1.25  # bounds on the users within this ratio are given as one number
_COARSE_TIMES = 0.05  # of the held-out cases, at one timestamp


@dataclass(frozen=True)
class RunTraffic:
    """A run's traffic, and how well its cases pin that down."""

    traffic: Traffic
    impressions: float  # in the held-out period
    users: tuple[float, float]  # the fewest and the most who saw them; equal if that is known
    margin: float  # relative, on a size
    sampled: bool  # whether some of a user's impressions were left out


def run_traffic(run: Workspace) -> RunTraffic:
    """The traffic of `run`'s held-out period. Raises InputError if the run cannot tell."""
    source, cases = run.about.source, run.data.cases
    if source.negatives != "real":
        raise InputError("There are no real impressions to take a click rate from. Give the rate.")
    clicked, user = cases.label[cases.measured], pd.factorize(cases.user_code[cases.measured])[0]
    kept = len(user) / _held_out_rows(run)
    clicks, non_clicks = (np.bincount(user, clicked == label).astype(int) for label in (1, 0))
    sample = Sample(clicks, non_clicks, kept, kept * source.negatives_kept)
    if len(clicks) < MIN_USERS or sample.margin() > WIDEST_MARGIN:
        raise InputError(
            f"The run's held-out cases, with {count(int(clicks.sum()), 'click')} among "
            f"{count(len(clicks), 'user')}, are too few to size a test from. Give the rate."
        )
    fewest, most = sample.users()
    if source.negatives_kept == 1 and kept < 1:  # then the run lists every user of the log
        most = min(most, max(len(run.run.users()), len(clicks)))
    margin = sample.margin()
    if most <= CLOSE_ENOUGH * fewest:
        margin += abs(most - fewest) / (most + fewest)
        fewest = most = min((fewest + most) / 2, most)
    sampled = sample.non_clicks_kept < 1
    return RunTraffic(sample.traffic(), sample.impressions, (fewest, most), margin, sampled)


def _held_out_rows(run: Workspace) -> float:
    """How many there were before `max_test_cases`. The split gives each part a set share of the
    rows, so a part that was not capped, or the whole file, tells the size of this one."""
    source, cases = run.about.source, run.data.cases
    options, held = DataOptions.model_construct(**source.data_options), len(cases.measured)
    if held < options.max_test_cases:
        return held
    training_share = 1 - options.validation_share - options.test_share
    wholes = [
        size / share
        for size, limit, share in (
            (source.training_cases, options.max_train_cases, training_share),
            (source.validation_cases, options.max_validation_cases, options.validation_share),
        )
        if size and size < limit
    ]
    if "behaviour" not in source.read.columns:  # then every row is an impression
        wholes.append(source.accounts[0].used)
    # Rows with one timestamp stay together, so with few timestamps the shares are not kept to.
    tied = np.unique(cases.time[cases.measured], return_counts=True)[1].max()
    if not wholes or tied > _COARSE_TIMES * held:
        raise InputError(
            f"The run's {held:,} held-out cases are a sample, and it does not record of how many, "
            "so it cannot tell how much a user sees. Give the rate, or train with a larger "
            "max_test_cases."
        )
    return max(wholes[0] * options.test_share, held)
