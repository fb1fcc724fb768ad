"""What analyses may ask of a model. A model is shared by all viewers: no call changes it."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from canviz.anatomy import Anatomy
from canviz.arrays import Array, ratio
from canviz.data.batch import BEHAVIOURS_PER_PASS, Batch, Dataset
from canviz.data.cases import chunks
from canviz.progress import Progress, silent


@dataclass(frozen=True)
class Intervention:
    """A change that lasts for one pass."""

    temperature: float = 1.0  # divides every gate's logit
    bias_shift: float = 0.0  # is then added to it
    frozen: tuple[float, ...] = ()  # a level to hold each gate at; NaN leaves one alone
    even_attention: bool = False  # spreads each sequence's attention evenly
    mask_padding: bool = False  # takes away the attention that padding gets
    close_up: bool = False  # what the batch lacks was never sent, so the rest may change places


UNCHANGED = Intervention()


@dataclass(frozen=True)
class SequenceTrace:
    """A row for each behaviour of the batch's `History`."""

    attention: Array  # [behaviours]; even, where the model has none
    maps: Array | None = None  # [behaviours, attention maps]
    padding: Array | None = None  # [cases]: the share of attention that went to padding


@dataclass(frozen=True)
class GateTrace:
    """One gate unit. A row is a behaviour or, for the gates of a field, a case."""

    owner: Array  # [rows]: the case in the batch
    attention: Array  # [rows]: how much each counts in the output
    value: Array  # [rows, width]
    logit: Array  # [rows, width]


@dataclass(frozen=True)
class Trace:
    logit: Array  # [cases]
    sequences: tuple[SequenceTrace, ...]
    gates: tuple[GateTrace, ...] = ()
    field_attention: Array | None = None  # [cases, attending field, attended field]


@dataclass(frozen=True)
class Attributions:
    """Integrated Gradients for one case, from all-zero embeddings."""

    fields: dict[str, float]
    dimensions: Array  # [behaviours of all sequences, embedding dimensions]
    baseline_logit: float
    error: float  # the sum of all attributions, minus the change in logit that they explain


class Freezable(Protocol):
    """Cases that are ready to be scored again with gates frozen. A NaN level leaves one alone."""

    mean: Array  # [gates], weighted by attention: the level that the rest of the model is used to

    def logits(self, level: Array) -> Array:
        """[cases]"""

    def each(self, level: Array, progress: Progress = silent) -> Array:
        """[cases, gates], with one gate frozen at a time."""


class Model(ABC):
    """Only `trace` is required. What can be had from full passes is here, to be overridden by a
    model that has a shortcut; the rest is called only where the anatomy says that it exists."""

    anatomy: Anatomy

    @abstractmethod
    def trace(self, batch: Batch, edit: Intervention = UNCHANGED) -> Trace: ...

    def score(self, batch: Batch, edit: Intervention = UNCHANGED) -> Array:
        return self.trace(batch, edit).logit

    def rescore(self, case: Batch, keep: Array) -> Array:
        """Logits [subsets] of one case. `keep` is [subsets, behaviours of all sequences]."""
        return np.asarray(Model.score_candidates(self, case, case.candidate, keep)[:, 0])

    def score_candidates(
        self, case: Batch, candidates: Array, keep: Array, progress: Progress = silent
    ) -> Array:
        """Logits [subsets, candidates] of one user and history."""
        subset, item = np.divmod(np.arange(len(keep) * len(candidates)), len(candidates))
        logits = []
        for rows in chunks(np.full(len(item), keep.shape[1]), 2 * BEHAVIOURS_PER_PASS):
            logits.append(self.score_variants(case, keep[subset[rows]], candidates[item[rows]]))
            progress("Ranking items", (rows[-1] + 1) / len(item))
        return np.concatenate(logits).reshape(len(keep), len(candidates))

    def score_variants(self, case: Batch, keep: Array, candidates: Array) -> Array:
        """Logits [variants] of one case, each with a row of `keep` and a candidate."""
        return self.score(case.variants(keep, candidates))

    def freezable(self, batches: Iterable[Batch]) -> Freezable:
        return _FullPasses(self, batches)

    def gate_gradients(self, batch: Batch, label: Array) -> Array:
        """[cases, gates]: the gradient of each case's loss at each gate's bias."""
        raise NotImplementedError

    def shuffled(self, seed: int, only_gates: bool = False) -> Model:
        """A copy with each tensor's entries and signs shuffled: same scale, nothing learned."""
        raise NotImplementedError

    def attribute(self, case: Batch) -> Attributions:
        raise NotImplementedError

    def activity(self, batch: Batch) -> tuple[Array, Array]:
        """Which hidden units fire: [sequences, attention then gate units], and the tower's."""
        raise NotImplementedError

    def pair_bias(self) -> Array:
        """[attending field, attended field]"""
        raise NotImplementedError

    def pair_effects(self, batch: Batch) -> Array:
        """[cases, attending, attended]: the logit minus the logit with that link cut."""
        raise NotImplementedError

    def co_action_sizes(self, case: Batch) -> Array:
        """[behaviours, fields, orders]: the length of the vector that each adds to the sum."""
        raise NotImplementedError

    def co_action_effects(self, case: Batch) -> Array:
        """[behaviours, orders]: the logit minus the logit without that one term of the sum."""
        raise NotImplementedError

    def second(self) -> Model:
        """The same network, read at its second target."""
        raise NotImplementedError


class _FullPasses:
    def __init__(self, model: Model, batches: Iterable[Batch]) -> None:
        self._model, self._batches = model, []
        sums = np.zeros((2, len(model.anatomy.gate_units), model.anatomy.width))
        for batch in batches:
            self._batches.append(batch)
            for unit, gates in enumerate(model.trace(batch).gates):
                weight = np.abs(gates.attention)
                sums[0, unit] += np.einsum("p,pd->d", weight, gates.value)
                sums[1, unit] += weight.sum()
        self.mean = np.nan_to_num(ratio(sums[0], sums[1])).ravel()

    def logits(self, level: Array) -> Array:
        edit = Intervention(frozen=tuple(level))
        return np.concatenate([self._model.score(batch, edit) for batch in self._batches])

    def each(self, level: Array, progress: Progress = silent) -> Array:
        columns = []
        for done, alone in enumerate(np.eye(len(level), dtype=bool), 1):
            columns.append(self.logits(np.where(alone, level, np.nan)))
            progress("Freezing each gate", done / len(level))
        return np.column_stack(columns)


def score_cases(
    model: Model,
    data: Dataset,
    rows: Array | None = None,
    edit: Intervention = UNCHANGED,
    progress: Progress = silent,
) -> Array:
    batches = data.batches(rows, progress, "Scoring")
    return np.concatenate([model.score(batch, edit) for _, batch in batches])
