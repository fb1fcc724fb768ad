"""Hidden units that never fire."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from canviz.analysis.summary import Summary, at_most
from canviz.arrays import Array
from canviz.data.batch import Dataset
from canviz.model import Model
from canviz.progress import Progress, silent

CASES = 3_000


def behaviours_shown(data: Dataset) -> Array:
    """[sequences]: how many behaviours the cases that `Vitals` looks at hold."""
    rows = at_most(data, data.cases.measured, CASES)
    return np.asarray((data.cases.stop[rows] - data.cases.start[rows]).sum(0))


@dataclass(frozen=True)
class Vitals(Summary):
    cases: Array
    unit_active: Array  # [sequences, attention units then gate units]
    tower_active: Array

    needs = ("layers",)

    @classmethod
    def measure(cls, model: Model, data: Dataset, rows: Array, progress: Progress = silent) -> Self:
        rows = at_most(data, rows, CASES)
        fired = []
        for _, batch in data.batches(rows, progress, "Looking for dead units"):
            fired.append(model.activity(batch))
        return cls(
            np.array(len(rows)), *(np.any(part, axis=0) for part in zip(*fired, strict=True))
        )
