"""What analyses may ask of a model. A model is shared by all viewers: no call changes it."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from canviz.architecture import Architecture
from canviz.arrays import Array
from canviz.data.batch import Batch, Dataset
from canviz.progress import Progress, silent


@dataclass(frozen=True)
class Intervention:
    """A change that lasts for one pass."""

    temperature: float = 1.0  # divides every gate's logit
    bias_shift: float = 0.0  # is then added to it
    even_attention: bool = False  # spreads each sequence's attention evenly


UNCHANGED = Intervention()


@dataclass(frozen=True)
class SequenceTrace:
    """A row for each behaviour of the batch's `History`."""

    attention: Array  # [behaviours]
    gate: Array | None  # [behaviours, width]
    gate_logit: Array | None  # [behaviours, width]
    hidden: Array | None  # [behaviours, attention units then gate units]


@dataclass(frozen=True)
class Trace:
    logit: Array  # [cases]
    sequences: tuple[SequenceTrace, ...]


@dataclass(frozen=True)
class Pooled:
    """Cases as the tower sees them. Gates are numbered through each sequence in turn."""

    static: Array  # [cases, static width]
    candidate: Array  # [cases, width]
    output: Array  # [cases, gates]
    ungated: Array  # [cases, gates]: the output with every gate at 1
    level: Array  # [cases, gates]: each gate's mean over the behaviours, weighted by attention
    gated: Array  # [cases, gates]: False where the sequence is empty and the fallback stands

    def frozen(self, level: Array) -> Array:
        """The output with each gate held at its `level` [gates]. NaN leaves a gate alone."""
        held = self.gated & ~np.isnan(level)
        return np.where(held, self.ungated * level.astype(np.float32), self.output)


@dataclass(frozen=True)
class Attributions:
    """Integrated Gradients for one case, from all-zero embeddings."""

    fields: dict[str, float]
    dimensions: Array  # [behaviours of all sequences, width]
    baseline_logit: float
    error: float  # the sum of all attributions, minus the change in logit that they explain


class Model(Protocol):
    @property
    def architecture(self) -> Architecture: ...

    def trace(self, batch: Batch, edit: Intervention = UNCHANGED) -> Trace: ...

    def rescore(self, case: Batch, keep: Array) -> Array:
        """Logits [subsets] of one case. `keep` is [subsets, behaviours of all sequences]."""

    def score_candidates(
        self, case: Batch, candidates: Array, keep: Array, progress: Progress = silent
    ) -> Array:
        """Logits [subsets, candidates] of one user and history."""

    def attribute(self, case: Batch) -> Attributions: ...

    def pool(self, batch: Batch) -> Pooled: ...

    def decide(self, pooled: Pooled, output: Array) -> Array:
        """Logits [cases], with `output` in place of the pooled one."""

    def decide_each(self, pooled: Pooled, output: Array) -> Array:
        """Logits [cases, gates], with one column of `output` swapped in at a time."""

    def gate_gradients(self, batch: Batch, label: Array) -> Array:
        """[cases, gates]: the gradient of each case's loss at each gate's bias."""

    def tower_activity(self, pooled: Pooled) -> Array:
        """Whether each hidden unit of the tower is above zero for any of these cases."""

    def shuffled(self, seed: int, only_gates: bool = False) -> "Model":
        """A copy with each tensor's entries and signs shuffled: same scale, nothing learned."""


def score_cases(
    model: Model,
    data: Dataset,
    rows: Array | None = None,
    edit: Intervention = UNCHANGED,
    progress: Progress = silent,
) -> Array:
    batches = data.batches(rows, progress, "Scoring")
    return np.concatenate([model.trace(batch, edit).logit for _, batch in batches])
