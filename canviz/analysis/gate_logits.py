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
        gates = len(model.capabilities.gate_sites)
        sums, counts = np.zeros(gates), np.zeros((gates, BINS), np.int32)
        for _, batch in data.batches(rows, progress, "Reading gates before the sigmoid"):
            logits = [trace.logit for trace in model.trace(batch).gates]
            sums += np.concatenate([logit.sum(0, np.float64) for logit in logits])
            counts += np.vstack([histograms(np.arcsinh(x), -REACH, REACH, BINS) for x in logits])
        return cls(np.array(len(rows)), ratio(sums, counts.sum(1)), counts)
