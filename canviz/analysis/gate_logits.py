"""Each gate before its sigmoid, where a stuck one may lie hundreds of units from zero."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from canviz.analysis.gate_profile import CASES, histograms
from canviz.analysis.summary import Summary, at_most
from canviz.arrays import Array, ratio
from canviz.data.batch import Dataset
from canviz.model import Model
from canviz.progress import Progress, silent

REACH = 12  # on the arcsinh scale, so a logit of about 80,000; the outer bins hold any beyond
BINS = 96


@dataclass(frozen=True)
class GateLogits(Summary):
    """The first axis is the gate, numbered through each site in turn."""

    cases: Array
    mean: Array  # NaN for a site with no behaviours
    counts: Array  # [gates, BINS], even on the arcsinh scale

    needs = ("gates",)

    @classmethod
    def measure(cls, model: Model, data: Dataset, rows: Array, progress: Progress = silent) -> Self:
        rows = at_most(data, rows, CASES)
        shape = len(model.capabilities.gates), model.capabilities.gate_width
        sums, counts = np.zeros(shape), np.zeros((*shape, BINS), np.int32)
        for _, batch in data.batches(rows, progress, "Reading gates before the sigmoid"):
            for site, trace in enumerate(model.trace(batch).gates):
                sums[site] += trace.logit.sum(0, np.float64)
                counts[site] += histograms(np.arcsinh(trace.logit), -REACH, REACH, BINS)
        mean = ratio(sums, counts.sum(2))
        return cls(np.array(len(rows)), mean.ravel(), counts.reshape(-1, BINS))
