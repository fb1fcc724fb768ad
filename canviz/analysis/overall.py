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
from canviz.metrics import auc, gauc, group_aucs


@dataclass(frozen=True)
class Coverage(Arrays):
    users: Array
    users_in_gauc: Array
    repeat_rule: Array  # AUC and GAUC of the candidate's count in the history; empty if never there

    @classmethod
    def measure(cls, cases: Cases) -> Self:
        label, user, repeats = (
            column[cases.measured]
            for column in (cases.label, cases.user_code, cases.repeat_count())
        )
        rule = [auc(label, repeats), gauc(label, repeats, user)] if repeats.any() else []
        users = len(np.unique(user)), len(group_aucs(label, label, user)[0])
        return cls(np.array(users[0]), np.array(users[1]), np.array(rule))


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
