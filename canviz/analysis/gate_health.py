"""The state of every gate, from one streaming pass."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from canviz.analysis.summary import Summary
from canviz.analysis.thresholds import DEFAULT_THRESHOLDS, Thresholds
from canviz.arrays import Array, ratio
from canviz.data.batch import Dataset
from canviz.model import UNCHANGED, Interventions, Model
from canviz.progress import Progress, silent

STATES = ("stuck_shut", "stuck_open", "constant", "selective", "switching", "graded")
STUCK = STATES[:2]
MIN_BEHAVIOURS = 30
_BOTH_ENDS = 0.05


@dataclass(frozen=True)
class GateHealth(Summary):
    """Arrays are [sites, width], over real behaviours (or cases, for a field's gates): never
    padding.
    """

    cases: Array
    behaviours: Array  # [sites]
    shut: Array  # share of behaviours
    open: Array
    shut_attention: Array  # share of attention
    open_attention: Array
    mean: Array
    spread: Array  # standard deviation

    needs = ("gates",)

    @classmethod
    def measure(
        cls,
        model: Model,
        data: Dataset,
        rows: Array,
        progress: Progress = silent,
        thresholds: Thresholds = DEFAULT_THRESHOLDS,
        edit: Interventions = UNCHANGED,
    ) -> Self:
        count = len(model.capabilities.gates)
        sums, totals = np.zeros((6, count, model.capabilities.gate_width)), np.zeros((2, count, 1))
        for _, batch in data.batches(rows, progress, "Reading gates"):
            for number, trace in enumerate(model.trace(batch, edit).gates):
                # einsum, not a matrix product: NumPy's BLAS threads would fight torch's.
                gate, attention = trace.value, np.abs(trace.attention)
                for end, reached in enumerate((gate < thresholds.shut, gate > thresholds.open)):
                    if reached.any():
                        ones = reached.astype(np.float32)
                        sums[end, number] += np.einsum("pd->d", ones)
                        sums[2 + end, number] += np.einsum("p,pd->d", attention, ones)
                sums[4, number] += np.einsum("pd->d", gate)
                sums[5, number] += np.einsum("pd,pd->d", gate, gate)
                totals[:, number, 0] += len(gate), attention.sum(dtype=np.float64)
        shut, opened, mean, square = ratio(sums[[0, 1, 4, 5]], totals[0])
        shut_attention, open_attention = ratio(sums[2:4], totals[1]).clip(max=1)
        return cls(
            cases=np.array(len(rows)),
            behaviours=totals[0, :, 0].astype(int),
            shut=shut,
            open=opened,
            shut_attention=shut_attention,
            open_attention=open_attention,
            mean=mean,
            spread=np.sqrt((square - mean**2).clip(0)),
        )

    @property
    def slope(self) -> Array:
        """The mean of g(1 - g): how much of a gradient the sigmoid lets through."""
        return np.asarray((self.mean * (1 - self.mean) - self.spread**2).clip(0))

    @property
    def judged(self) -> Array:
        """[sites]: whether each has enough behaviours for its gates to be given states."""
        return self.behaviours >= MIN_BEHAVIOURS

    def states(self, thresholds: Thresholds = DEFAULT_THRESHOLDS) -> Array:
        """One of STATES for each gate, or None where its site has too few behaviours."""
        ends = (self.shut, self.shut_attention), (self.open, self.open_attention)
        # fmin: where a site gets no attention at all, its behaviours alone decide.
        stuck = [np.fmin(*end) >= thresholds.stuck - 1e-6 for end in ends]
        selective = [
            (share >= thresholds.stuck)
            | ((share > 0.5) & (share - attended >= thresholds.selective))
            for share, attended in ends
        ]
        switching = (self.shut + self.open >= thresholds.switching) & (
            np.minimum(self.shut, self.open) >= _BOTH_ENDS
        )
        tests = [*stuck, self.spread < thresholds.constant, selective[0] | selective[1], switching]
        states = np.select(tests, STATES[:-1], STATES[-1]).astype(object)
        states[~self.judged] = None
        return states
