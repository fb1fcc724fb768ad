"""Results over all of a run's cases that need no model, stored because a large run takes long."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from canviz.analysis.bootstrap import Difference, paired_difference
from canviz.analysis.gaps import slice_gaps
from canviz.analysis.summary import Arrays
from canviz.arrays import Array
from canviz.data.cases import Cases


@dataclass(frozen=True)
class Coverage(Arrays):
    """How many users the metrics rest on."""

    users: Array
    users_in_gauc: Array

    @classmethod
    def measure(cls, cases: Cases) -> Self:
        """Count the users of the measured `cases`."""
        label, user = cases.label[cases.measured], cases.user_code[cases.measured]
        size, positives = np.bincount(user), np.bincount(user, label)
        mixed = (positives > 0) & (positives < size)
        return cls(np.array(np.count_nonzero(size)), np.array(np.count_nonzero(mixed)))


@dataclass(frozen=True)
class PairGap(Arrays):
    """The first of two models, minus the second."""

    difference: Difference

    @classmethod
    def measure(cls, cases: Cases, first: Array, second: Array) -> Self:
        """From the `first` and `second` models' logits, one for each of `cases`."""
        label, user, one, other = (
            c[cases.measured] for c in (cases.label, cases.user_code, first, second)
        )
        return cls(paired_difference(label, user, one, other))


@dataclass(frozen=True)
class SliceGaps(Arrays):
    """The gap in AUC between two models, in each slice."""

    figures: Array  # [slices, SLICE_COLUMNS]

    @classmethod
    def measure(
        cls, cases: Cases, first: Array, second: Array, slices: Mapping[str, Array]
    ) -> Self:
        """As `PairGap.measure`, within each of `slices`."""
        return cls(slice_gaps(cases.label, cases.user_code, first, second, slices).to_numpy(float))
