"""Hidden units that never fire."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from canviz.analysis.summary import Summary, at_most
from canviz.arrays import Array
from canviz.capabilities import Capabilities, HiddenSite
from canviz.data.batch import Dataset
from canviz.model import Model
from canviz.progress import Progress, silent

CASES = 3_000


def behaviours_shown(data: Dataset) -> Array:
    """[sequences]: how many behaviours the cases that `DeadUnits` looks at hold."""
    rows = at_most(data, data.cases.measured, CASES)
    return np.asarray((data.cases.stop[rows] - data.cases.start[rows]).sum(0))


@dataclass(frozen=True)
class DeadUnits(Summary):
    """Whether each hidden unit is ever other than zero."""

    cases: Array
    fired: Array  # through each hidden site in turn

    needs = ("hidden units",)

    @classmethod
    def measure(cls, model: Model, data: Dataset, rows: Array, progress: Progress = silent) -> Self:
        rows, sites = at_most(data, rows, CASES), model.capabilities.of_type(HiddenSite)
        fired = []
        for _, batch in data.batches(rows, progress, "Looking for dead units"):
            trace = model.trace(batch, also=sites)
            fired.append(np.concatenate([trace.array(site).any(0) for site in sites]))
        return cls(np.array(len(rows)), np.any(fired, axis=0))

    def by_site(self, capabilities: Capabilities) -> dict[HiddenSite, Array]:
        """`fired`, divided among the hidden sites of the model that has these `capabilities`."""
        sites = capabilities.of_type(HiddenSite)
        ends = np.cumsum([site.width for site in sites])
        return dict(zip(sites, np.split(self.fired, ends[:-1]), strict=True))
