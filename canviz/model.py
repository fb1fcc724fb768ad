"""What analyses may ask of a model. A model is shared by all viewers: no call changes it."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import Literal, Protocol

import numpy as np

from canviz.arrays import Array, ratio
from canviz.capabilities import Capabilities, OutputSite, Site
from canviz.data.batch import BEHAVIOURS_PER_PASS, Batch, Dataset, History
from canviz.data.cases import chunks
from canviz.progress import Progress, silent


@dataclass(frozen=True)
class Intervention:
    """A change to one site, for one pass."""

    temperature: float = 1.0  # gates: divides each logit
    bias_shift: float = 0.0  # gates: is then added to it
    frozen: tuple[float, ...] = ()  # gates: a level to hold each at; NaN leaves one alone
    even: bool = False  # attention: spreads it evenly over the behaviours
    mask_padding: bool = False  # attention: takes away what padding gets
    shut_head: int | None = None  # self-attention: this head passes nothing on


Interventions = Mapping[str, Intervention]
"""By the name of the site."""

UNCHANGED: Interventions = MappingProxyType({})


def at_each(sites: Iterable[Site], intervention: Intervention) -> Interventions:
    """The same `intervention` at each of `sites`."""
    return {site.name: intervention for site in sites}


def frozen_at(capabilities: Capabilities, level: Array) -> Interventions:
    """Interventions that hold all of a model's gates at `level` [gates]."""
    by_site = zip(capabilities.gates, capabilities.by_gate_site(level), strict=True)
    return {
        site.name: Intervention(frozen=tuple(levels))
        for site, levels in by_site
        if not np.isnan(levels).all()
    }


def require_sites(capabilities: Capabilities, edit: Interventions) -> None:
    """Raise ValueError if `edit` names a site that the model lacks, and so would do nothing."""
    if edit and (unknown := edit.keys() - {site.name for site in capabilities.sites}):
        raise ValueError(f"The model has no site called {min(unknown)!r}.")


@dataclass(frozen=True)
class AttentionTrace:
    """A row for each behaviour of the batch's `History`."""

    weight: Array  # [behaviours]
    maps: Array | None = None  # [behaviours, maps]
    padding: Array | None = None  # [cases]: the share of attention that went to padding


def even_attention(history: History) -> Array:
    """[behaviours]: how much each counts in the mean of its case's `history`."""
    return (1 / np.bincount(history.batch_index)[history.batch_index]).astype(np.float32)


@dataclass(frozen=True)
class GateTrace:
    """A row for each behaviour or, if the site has no sequence, for each case."""

    batch_index: Array  # [rows]: the case
    attention: Array  # [rows]: how much each counts in the output
    value: Array  # [rows, width]
    logit: Array  # [rows, width]


@dataclass(frozen=True)
class Trace:
    """One pass: the logits [cases], and the value of each site by its name."""

    logit: Array
    sites: Mapping[str, AttentionTrace | GateTrace | Array] = field(default_factory=dict)

    @property
    def attention(self) -> list[AttentionTrace]:
        """For each sequence, if the model has any."""
        return [value for value in self.sites.values() if isinstance(value, AttentionTrace)]

    @property
    def gates(self) -> list[GateTrace]:
        """In the order of `Capabilities.gates`."""
        return [value for value in self.sites.values() if isinstance(value, GateTrace)]

    def array(self, site: Site) -> Array:
        """The value of a `site` that was asked for, with the axes that its type names."""
        value = self.sites[site.name]
        assert isinstance(value, np.ndarray)
        return value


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
        """[cases], with the gates held at `level` [gates]."""

    def each(self, level: Array, progress: Progress = silent) -> Array:
        """[cases, gates], with one gate at a time held at its `level`."""


class Model(ABC):
    """Anything that can be traced. The other methods take full passes, and a model that has a
    shortcut overrides them."""

    capabilities: Capabilities

    @abstractmethod
    def trace(
        self, batch: Batch, edit: Interventions = UNCHANGED, also: Sequence[Site] = ()
    ) -> Trace:
        """One pass over `batch` under `edit`. It reads every attention and gate site, and those
        of other types that are listed in `also`."""

    def score(self, batch: Batch, edit: Interventions = UNCHANGED) -> Array:
        """The logits [cases] of `batch` under `edit`."""
        return self.trace(batch, edit).logit

    def rescore(self, case: Batch, keep: Array) -> Array:
        """Logits [subsets] of one `case`. `keep` is [subsets, behaviours of all sequences]."""
        return np.asarray(Model.score_candidates(self, case, case.candidate, keep)[:, 0])

    def score_candidates(
        self, case: Batch, candidates: Array, keep: Array, progress: Progress = silent
    ) -> Array:
        """Logits [subsets, candidates] of one `case`, with each row of `keep` and each item."""
        subset, item = np.divmod(np.arange(len(keep) * len(candidates)), len(candidates))
        logits = []
        for rows in chunks(np.full(len(item), keep.shape[1]), 2 * BEHAVIOURS_PER_PASS):
            logits.append(self.score_variants(case, keep[subset[rows]], candidates[item[rows]]))
            progress("Ranking items", (rows[-1] + 1) / len(item))
        return np.concatenate(logits).reshape(len(keep), len(candidates))

    def score_variants(self, case: Batch, keep: Array, candidates: Array) -> Array:
        """Logits [variants] of one `case`, each with a row of `keep` and one of `candidates`."""
        return self.score(case.variants(keep, candidates))

    def freezable(self, batches: Iterable[Batch]) -> Freezable:
        """The cases of `batches`, ready to be scored with gates frozen."""
        return _FullPasses(self, batches)


class LiveModel(Model):
    """A model whose weights are at hand: any that `rescores`."""

    @abstractmethod
    def gate_gradients(self, batch: Batch, label: Array) -> Array:
        """[cases, gates]: the gradient of each case's loss on `label` at each gate's bias."""

    @abstractmethod
    def attribute(self, case: Batch) -> Attributions:
        """The logit of one `case`, shared out among its embeddings."""

    @abstractmethod
    def shuffled(self, seed: int, only: Literal["gates", "attention"] | None = None) -> Model:
        """A copy with each tensor's entries and signs shuffled: same scale, nothing learned.
        `only` limits that to the tensors of one part."""


class BuiltInModel(LiveModel):
    """A model that is `built_in`, and so can be run from part of the way through."""

    @abstractmethod
    def ablate(self, batch: Batch, site: Site) -> Array:
        """What the logit loses without each entry of `site`, one at a time: [cases, queries, keys]
        for the attention between fields, and [behaviours, orders] for one case's terms."""

    @abstractmethod
    def at_output(self, site: OutputSite) -> Model:
        """The same network, with the output `site` as its logit."""


def live(model: Model) -> LiveModel:
    """The `model`, which is known to meet the need "rescoring"."""
    assert isinstance(model, LiveModel)
    return model


def built_in(model: Model) -> BuiltInModel:
    """The `model`, which is known to meet the need "layers"."""
    assert isinstance(model, BuiltInModel)
    return model


def second_target(model: Model) -> Model:
    """The `model`, read at its second target."""
    return built_in(model).at_output(model.capabilities.of_type(OutputSite)[0])


class _FullPasses:
    def __init__(self, model: Model, batches: Iterable[Batch]) -> None:
        self._model, self._batches = model, list(batches)
        sums = np.zeros((2, len(model.capabilities.gate_sites)))
        for batch in self._batches:
            traces = model.trace(batch).gates
            for gates, site in zip(traces, model.capabilities.by_gate_site(sums.T), strict=True):
                weight = np.abs(gates.attention)
                site[:, 0] += np.einsum("p,pd->d", weight, gates.value)
                site[:, 1] += weight.sum()
        self.mean = np.nan_to_num(ratio(sums[0], sums[1]))

    def logits(self, level: Array) -> Array:
        edit = frozen_at(self._model.capabilities, level)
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
    edit: Interventions = UNCHANGED,
    progress: Progress = silent,
) -> Array:
    """The `model`'s logits under `edit`, for the cases `rows` of `data`, or for all."""
    batches = data.batches(rows, progress, "Scoring")
    return np.concatenate([model.score(batch, edit) for _, batch in batches])
