"""Hidden units that never fire."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from canviz.analysis.summary import Summary, at_most
from canviz.architecture import Architecture
from canviz.arrays import Array
from canviz.data.batch import Dataset
from canviz.model import Model
from canviz.progress import Progress, silent

CASES = 3_000


@dataclass(frozen=True)
class Vitals(Summary):
    cases: Array
    unit_active: Array  # [sequences, attention units then gate units]
    tower_active: Array

    @classmethod
    def applies(cls, architecture: Architecture) -> bool:
        return True

    @classmethod
    def measure(cls, model: Model, data: Dataset, rows: Array, progress: Progress = silent) -> Self:
        rows = at_most(data, rows, CASES)
        units, tower = [], []
        for _, batch in data.batches(rows, progress, "Looking for dead units"):
            hidden = [trace.hidden for trace in model.trace(batch).sequences]
            units.append([np.zeros(0, bool) if h is None else h.any(0) for h in hidden])
            tower.append(model.tower_activity(model.pool(batch)))
        return cls(np.array(len(rows)), np.any(units, axis=0), np.any(tower, axis=0))
