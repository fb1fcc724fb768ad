"""The state of every gate, from one streaming pass."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from canviz.analysis.summary import Summary
from canviz.analysis.thresholds import DEFAULT_THRESHOLDS, Thresholds, even_share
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
    """Arrays are [gates], over real behaviours (or cases, for a case's gates): never padding.
    Values are scaled to run from 0 to 1."""

    cases: Array
    behaviours: Array
    scale: Array  # an expert's even share, or 1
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
        capabilities = model.capabilities
        sums = np.zeros((len(capabilities.gate_sites), 8))
        for _, batch in data.batches(rows, progress, "Reading gates"):
            traces = model.trace(batch, edit).gates
            for site, trace, of_site in zip(
                capabilities.gates, traces, capabilities.by_gate_site(sums), strict=True
            ):
                # einsum, not a matrix product: NumPy's BLAS threads would fight torch's.
                gate, attention = trace.value, np.abs(trace.attention)
                low, high = thresholds.ends(site)
                for end, reached in enumerate((gate < low, gate > high)):
                    if reached.any():
                        ones = reached.astype(np.float32)
                        of_site[:, end] += np.einsum("pd->d", ones)
                        of_site[:, 2 + end] += np.einsum("p,pd->d", attention, ones)
                of_site[:, 4] += np.einsum("pd->d", gate)
                of_site[:, 5] += np.einsum("pd,pd->d", gate, gate)
                of_site[:, 6:] += len(gate), attention.sum(dtype=np.float64)
        shut, opened, mean, square = ratio(sums.T[[0, 1, 4, 5]], sums[:, 6])
        shut_attention, open_attention = ratio(sums.T[2:4], sums[:, 7]).clip(max=1)
        scales = np.array([even_share(site) for site in capabilities.gates])
        return cls(
            cases=np.array(len(rows)),
            behaviours=sums[:, 6].astype(int),
            scale=scales[capabilities.gate_sites],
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
        """Whether each gate saw enough behaviours to be given a state."""
        return self.behaviours >= MIN_BEHAVIOURS

    def states(self, thresholds: Thresholds = DEFAULT_THRESHOLDS) -> Array:
        """One of STATES for each gate, or None where its site has too few behaviours."""
        ends = (self.shut, self.shut_attention), (self.open, self.open_attention)
        # fmin: where a site gets no attention at all, its behaviours alone decide.
        stuck = [np.fmin(*end) >= thresholds.stuck - 1e-6 for end in ends]
        # One of very many experts is seldom chosen, and yet may take its share.
        stuck[0] &= (self.scale == 1) | (self.mean < thresholds.shut * self.scale)
        selective = [
            (share >= thresholds.stuck)
            | ((share > 0.5) & (share - attended >= thresholds.selective))
            for share, attended in ends
        ]
        switching = (self.shut + self.open >= thresholds.switching) & (
            np.minimum(self.shut, self.open) >= _BOTH_ENDS
        )
        constant = self.spread < thresholds.constant * self.scale
        tests = [*stuck, constant, selective[0] | selective[1], switching]
        states = np.select(tests, STATES[:-1], STATES[-1]).astype(object)
        states[~self.judged] = None
        return states
