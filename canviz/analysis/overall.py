"""Results over all of a run's cases that need no model, stored because a large run takes long."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from canviz.analysis.bootstrap import paired_difference
from canviz.analysis.gaps import slice_gaps
from canviz.analysis.summary import Arrays
from canviz.arrays import Array
from canviz.data.cases import Cases


@dataclass(frozen=True)
class Coverage(Arrays):
    users: Array
    users_in_gauc: Array

    @classmethod
    def measure(cls, cases: Cases) -> Self:
        label, user = cases.label[cases.measured], cases.user_code[cases.measured]
        own, positives = np.bincount(user), np.bincount(user, label)
        mixed = (positives > 0) & (positives < own)
        return cls(np.array(np.count_nonzero(own)), np.array(np.count_nonzero(mixed)))


@dataclass(frozen=True)
class PairGap(Arrays):
    difference: Array  # a Difference

    @classmethod
    def measure(cls, cases: Cases, first: Array, second: Array) -> Self:
        label, user, one, other = (
            c[cases.measured] for c in (cases.label, cases.user_code, first, second)
        )
        return cls(paired_difference(label, user, one, other).to_array())


@dataclass(frozen=True)
class SliceGaps(Arrays):
    figures: Array  # [slices, SLICE_COLUMNS]

    @classmethod
    def measure(
        cls, cases: Cases, first: Array, second: Array, slices: Mapping[str, Array]
    ) -> Self:
        return cls(slice_gaps(cases.label, cases.user_code, first, second, slices).to_numpy(float))
