"""How a router shares cases out among its experts, and who is sent to each."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from canviz.analysis.summary import Summary, at_most
from canviz.arrays import Array, group_sums, ratio
from canviz.data.batch import Dataset
from canviz.model import Model
from canviz.progress import Progress, silent

CASES = 6_000
MIN_USERS = 10  # in a slice and outside it, in each half
MIN_GAP = 0.02
SLICES_TRIED = 3  # for each expert


@dataclass(frozen=True)
class RouterStudy(Summary):
    """Experts are numbered through each router in turn."""

    rows: Array  # [cases]: their numbers
    weight: Array  # [cases, experts]: for a router of behaviours, the mean; NaN if there are none
    first_choice: Array  # [experts]: how often each has the largest weight
    entropy: Array  # [routers]: the mean, as a share of an even spread's

    needs = ("experts",)

    @classmethod
    def measure(cls, model: Model, data: Dataset, rows: Array, progress: Progress = silent) -> Self:
        from scipy.special import entr

        rows, routers = at_most(data, rows, CASES), model.capabilities.routers
        weights, firsts, totals = [], [], np.zeros((len(routers), 2))
        for _, batch in data.batches(rows, progress, "Reading routers"):
            found = zip(model.capabilities.gates, model.trace(batch).gates, strict=True)
            means, chosen = [], []
            for number, trace in enumerate(trace for site, trace in found if site.experts):
                share, experts = trace.value, trace.value.shape[1]
                count = np.bincount(trace.batch_index, minlength=len(batch))[:, None]
                means.append(ratio(group_sums(share, trace.batch_index, len(batch)), count))
                chosen.append(np.bincount(share.argmax(1), minlength=experts))
                whole = share / share.sum(1, keepdims=True).clip(1e-30)  # a top few may sum to less
                totals[number] += entr(whole).sum() / np.log(experts), len(share)
            weights.append(np.hstack(means))
            firsts.append(np.concatenate(chosen))
        routed = np.repeat(totals[:, 1], [site.width for site in routers])
        return cls(
            rows, np.vstack(weights), ratio(np.sum(firsts, axis=0), routed), ratio(*totals.T)
        )


@dataclass(frozen=True)
class Affinity:
    """A slice that an expert gets more of than of other cases."""

    expert: int
    slice: str
    inside: float  # the expert's mean weight there
    outside: float


def affinities(weight: Array, user: Array, members: Mapping[str, Array]) -> list[Affinity]:
    """For each expert of `weight` [cases, experts], the slices that lean to it most.

    `members` marks each slice's cases. Slices are chosen on half of the users, and kept, with the
    other half's figures, if the gap there is over three standard errors.
    """
    user, seen = np.unique(user, return_inverse=True)[1], ~np.isnan(weight[:, 0])
    searched = np.random.default_rng(0).random(user.max() + 1)[user] < 0.5
    names, found = list(members), []
    gaps = np.zeros((len(names), weight.shape[1]))
    for number, name in enumerate(names):
        half = searched & seen
        gaps[number] = np.nan_to_num(
            np.subtract(*_means(weight[half], user[half], members[name][half])[:2])
        )
    for expert, column in enumerate(gaps.T):
        for name in (names[n] for n in np.argsort(-column)[:SLICES_TRIED] if column[n] > 0):
            half = ~searched & seen
            inside, outside, error = (
                float(part[expert])
                for part in _means(weight[half], user[half], members[name][half])
            )
            if inside - outside > max(3 * error, MIN_GAP):
                found.append(Affinity(expert, name, inside, outside))
    return found


def _means(weight: Array, user: Array, inside: Array) -> tuple[Array, Array, Array]:
    """Mean weights inside and outside, and the standard error of their gap, by user."""
    sides = inside, ~inside
    if min(len(np.unique(user[side])) for side in sides) < MIN_USERS:
        unknown = np.full(weight.shape[1], np.nan)
        return unknown, unknown, unknown
    within, without = (weight[side].mean(0) for side in sides)
    influence = np.where(
        inside[:, None], (weight - within) / inside.sum(), (without - weight) / (~inside).sum()
    )
    return within, without, np.linalg.norm(group_sums(influence, user, user.max() + 1), axis=0)
