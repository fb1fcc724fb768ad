"""Shapley values of the behaviours of one case, from the empty history to the real one."""

from dataclasses import dataclass
from math import comb

import numpy as np

from canviz.arrays import Array
from canviz.data.batch import Batch
from canviz.model import Model

EXACT_UP_TO = 11
PERMUTATIONS = 200
MAX_SUBSETS = 40_000  # long histories get fewer permutations, and show the larger error


@dataclass(frozen=True)
class Shapley:
    """How the step from `empty_logit` to `logit` is shared among the behaviours."""

    logit: float
    empty_logit: float
    samples: Array  # [independent estimates, behaviours]; a single row when exact

    @property
    def exact(self) -> bool:
        """Whether every subset was scored."""
        return len(self.samples) == 1

    @property
    def values(self) -> Array:
        """[behaviours]"""
        return np.asarray(self.samples.mean(0))

    @property
    def errors(self) -> Array:
        """Each value's standard error."""
        return np.array([self.total(np.array([n]))[1] for n in range(self.samples.shape[1])])

    def total(self, members: Array) -> tuple[float, float]:
        """The summed value of some behaviours, and its standard error."""
        sums = self.samples[:, members].sum(1)
        return float(sums.mean()), 0.0 if self.exact else float(sums.std(ddof=1) / len(sums) ** 0.5)


def shapley_values(
    model: Model, case: Batch, seed: int = 0, permutations: int | None = None
) -> Shapley:
    """Of one `case`: exact for a short history, and else from sampled `permutations`."""
    count = len(case.behaviours)
    ends = model.rescore(case, np.array([[False] * count, [True] * count], bool))
    empty, full = ends.astype(np.float64)
    if count <= EXACT_UP_TO and permutations is None:
        return Shapley(float(full), float(empty), _enumerate(model, case, count)[None])
    # Each order is paired with its reverse, which cancels much of the sampling noise.
    pairs = max((permutations or min(PERMUTATIONS, MAX_SUBSETS // count)) // 2, 4)
    turn = np.random.default_rng(seed).permuted(np.tile(np.arange(count), (pairs, 1)), axis=1)
    turn = np.vstack([turn, count - 1 - turn]).astype(np.int32)
    keep = turn[:, None, :] < np.arange(1, count, dtype=np.int32)[:, None]
    between = model.rescore(case, keep.reshape(-1, count)).reshape(len(turn), count - 1)
    gains = np.take_along_axis(np.diff(between, prepend=empty, append=full), turn, 1)
    return Shapley(float(full), float(empty), (gains[:pairs] + gains[pairs:]) / 2)


def _enumerate(model: Model, case: Batch, count: int) -> Array:
    subsets = np.arange(2**count)
    keep = (subsets[:, None] >> np.arange(count) & 1).astype(bool)
    logits, size = model.rescore(case, keep).astype(np.float64), keep.sum(1)
    weight = np.array([1 / (count * comb(count - 1, others)) for others in range(count)])
    values = []
    for member in range(count):
        without = subsets[~keep[:, member]]
        values.append(weight[size[without]] @ (logits[without | 1 << member] - logits[without]))
    return np.array(values)
