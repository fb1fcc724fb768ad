"""What each head of gates responds to, whether that sets it apart, and how alike the heads are."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from canviz.analysis.relations import RelationFinder, relations
from canviz.analysis.summary import Summary, at_most
from canviz.arrays import Array, group_sums, ratio
from canviz.capabilities import Capabilities
from canviz.data.batch import Batch, Dataset
from canviz.data.schema import Schema
from canviz.model import Model, live
from canviz.progress import Progress, silent

CASES = 3_000
CONTROL_CASES = 600
MIN_CONTRAST = 0.05
MIN_USERS = 10
REINITIALISATIONS = 19  # beating them all is a test at the 5% level
REGROUPINGS = 999


@dataclass(frozen=True)
class HeadName:
    """A name that one head has earned, for one relation."""

    site: int
    head: int
    name: str
    relation: int


@dataclass(frozen=True)
class HeadStudy(Summary):
    """Arrays are [sites, relations, heads] unless said; NaN where too few users show one."""

    cases: Array
    level: Array  # the head's mean gate where the relation holds
    effect: Array  # that, minus its mean gate where it does not
    error: Array  # standard error of the effect, by user
    mean: Array  # [sites, heads]
    reinitialised_bar: Array  # the largest contrast in any such network; infinite if untested
    regrouped_bar: Array  # the largest contrast that 95% of random regroupings stay under
    similarity: Array  # [sites, heads, heads]: linear CKA between the heads' gates
    redundancy: Array  # [sites, heads]: share of its gates' variance that the others predict

    needs = ("gate heads",)

    @classmethod
    def measure(cls, model: Model, data: Dataset, rows: Array, progress: Progress = silent) -> Self:
        rows, finder = at_most(data, rows, CASES), RelationFinder(data)
        capabilities = model.capabilities
        heads = capabilities.gates[0].heads
        tally = _Tally(data, rows, capabilities)
        for cases, batch in data.batches(rows, progress, "Reading heads"):
            tally.add(model, cases, batch, _sides(finder, batch, capabilities))
        by_dimension, level, error = tally.effects()
        effect = _by_head(by_dimension, heads)
        control = [
            (batch, _sides(finder, batch, capabilities))
            for _, batch in data.batches(at_most(data, rows, CONTROL_CASES))
        ]
        strongest, spread = [], _plain_effects(model, control)[1]
        for seed in range(REINITIALISATIONS if heads > 1 and capabilities.rescores else 0):
            random, random_spread = _plain_effects(
                live(model).shuffled(seed, only="gates"), control
            )
            # Training makes gates swing further whatever it learns, so the control is scaled to
            # match.
            random = random * ratio(spread, random_spread)
            strongest.append(_strongest(np.where(np.isnan(effect), np.nan, random)))
            progress("Testing heads against re-initialised ones", (seed + 1) / REINITIALISATIONS)
        similarity, redundancy = zip(
            *(_likeness(covariance, heads) for covariance in tally.covariances()),
            strict=True,
        )
        return cls(
            cases=np.array(len(rows)),
            level=level,
            effect=effect,
            error=error,
            mean=_by_head(ratio(tally.total, tally.behaviours[:, None]), heads),
            reinitialised_bar=np.array(
                max(strongest, default=0.0) if capabilities.rescores else np.inf
            ),
            regrouped_bar=np.array(_regrouped_bar(by_dimension, capabilities)),
            similarity=np.array(similarity),
            redundancy=np.array(redundancy),
        )

    @property
    def judged(self) -> Array:
        """[sites]: whether enough users show any relation for the heads to be told apart."""
        return np.asarray(np.isfinite(self.effect).any((1, 2)))

    @property
    def bar(self) -> float:
        """The contrast that a head must exceed to be named."""
        return max(MIN_CONTRAST, float(self.reinitialised_bar), float(self.regrouped_bar))

    def names_earned(self, schema: Schema) -> list[HeadName]:
        """A head is named for its strongest contrast, if that clears the bar and its noise."""
        contrast = np.nan_to_num(contrasts(self.effect) * (np.abs(self.effect) > 3 * self.error))
        named = []
        for site, head in np.argwhere(contrast.max(1) > self.bar).tolist():
            relation = int(contrast[site, :, head].argmax())
            verb = "matcher" if self.effect[site, relation, head] > 0 else "damper"
            noun = relations(schema)[relation].noun
            named.append(HeadName(site, head, f"{noun} {verb}", relation))
        return named


def contrasts(effect: Array) -> Array:
    """How far each head's effect goes beyond the other heads' mean, in its own direction.

    Capped at the effect itself: a head that ignores what the others follow is no specialist.
    """
    heads = effect.shape[-1]
    if heads == 1:
        return np.zeros_like(effect)
    others = (effect.sum(-1, keepdims=True) - effect) / (heads - 1)
    return np.asarray(np.minimum(np.abs(effect), np.sign(effect) * (effect - others)))


class _Tally:
    def __init__(self, data: Dataset, rows: Array, capabilities: Capabilities) -> None:
        self._heads, self._user = capabilities.gates[0].heads, np.zeros(len(data.cases), int)
        self._user[rows] = np.unique(data.cases.user_code[rows], return_inverse=True)[1]
        count, width = len(capabilities.behaviour_gates), capabilities.gates[0].width
        sides, users = 2 * len(relations(data.schema)), self._user.max() + 1
        self.sums = np.zeros((count, sides, width))
        self.user_sums = np.zeros((count, users, sides, self._heads + 1))  # the last counts
        self.behaviours, self.total = np.zeros(count), np.zeros((count, width))
        self.products = np.zeros((count, width, width))

    def add(self, model: Model, cases: Array, batch: Batch, sides: list[Array]) -> None:
        for number, trace in enumerate(model.trace(batch).gates[: len(sides)]):
            gate, side = trace.value.astype(np.float64), sides[number]
            self.sums[number] += side @ gate
            self.products[number] += gate.T @ gate
            self.total[number] += gate.sum(0)
            self.behaviours[number] += len(gate)
            values = np.column_stack([_by_head(gate, self._heads), np.ones(len(gate))])
            cells = side.T[:, :, None] * values[:, None]
            flat = cells.reshape(len(gate), len(side) * (self._heads + 1))
            by_case = group_sums(flat, trace.batch_index, len(batch))
            np.add.at(
                self.user_sums[number], self._user[cases], by_case.reshape(-1, *cells.shape[1:])
            )

    def effects(self) -> tuple[Array, Array, Array]:
        """Effects by dimension; and by head, levels and standard errors."""
        sums, counts = self.user_sums[..., :-1], self.user_sums[..., -1:]
        total = np.where((counts > 0).sum(1) >= MIN_USERS, counts.sum(1), 0)
        means = ratio(sums.sum(1), total)
        influence = ratio(sums - counts * means[:, None], total[:, None])
        error = np.sqrt(np.square(np.subtract(*np.split(influence, 2, axis=2))).sum(1))
        effect = np.subtract(*np.split(ratio(self.sums, total), 2, axis=1))
        return effect, np.split(means, 2, axis=1)[0], error

    def covariances(self) -> Array:
        count = self.behaviours.clip(1)[:, None]
        mean = self.total / count
        return np.asarray(self.products / count[:, None] - mean[:, :, None] * mean[:, None])


def _sides(finder: RelationFinder, batch: Batch, capabilities: Capabilities) -> list[Array]:
    """Per site, [where each relation holds, then where it does not; behaviours].

    Repeats of the candidate count for the first relation only, or they would colour all others.
    """
    sides = []
    for site in capabilities.behaviour_gates:
        assert site.sequence is not None
        holds = finder.holds(batch, batch.histories[site.sequence])
        sides.append(np.vstack([holds, ~holds & ~holds[0]]).astype(np.float32))
    return sides


def _by_head(values: Array, heads: int) -> Array:
    return np.asarray(values.reshape(*values.shape[:-1], heads, values.shape[-1] // heads).mean(-1))


def _plain_effects(model: Model, batches: list[tuple[Batch, list[Array]]]) -> tuple[Array, Array]:
    """Effects, and per site how much the heads' mean gates vary at all."""
    heads, effects, spreads = model.capabilities.gates[0].heads, [], []
    gates = [
        [_by_head(trace.value, heads) for trace in model.trace(batch).gates[: len(sides)]]
        for batch, sides in batches
    ]
    for number, parts in enumerate(zip(*gates, strict=True)):
        gate, side = np.vstack(parts), np.hstack([sides[number] for _, sides in batches])
        means = ratio(np.einsum("rp,ph->rh", side, gate), side.sum(1, keepdims=True))
        effects.append(np.subtract(*np.split(means, 2)))
        spreads.append(np.sqrt(gate.var(0).mean()) if len(gate) else 0.0)
    return np.array(effects), np.reshape(spreads, (-1, 1, 1))


def _strongest(effect: Array) -> float:
    """The maximum over every head and relation, which is what allows for the number of tests."""
    return float(np.nan_to_num(contrasts(effect)).max())


def _regrouped_bar(by_dimension: Array, capabilities: Capabilities) -> float:
    field = np.unique(capabilities.gates[0].fields, return_inverse=True)[1]
    random, strongest = np.random.default_rng(0), []
    order = np.empty(len(field), int)
    for _ in range(REGROUPINGS):
        order[np.argsort(field, kind="stable")] = np.lexsort((random.random(len(field)), field))
        strongest.append(
            _strongest(_by_head(by_dimension[..., order], capabilities.gates[0].heads))
        )
    return float(np.quantile(strongest, 0.95))


def _likeness(covariance: Array, heads: int) -> tuple[Array, Array]:
    size = len(covariance) // heads
    shared = np.square(covariance).reshape(heads, size, heads, size).sum((1, 3))
    similarity = ratio(shared, np.sqrt(np.outer(np.diag(shared), np.diag(shared))))
    redundancy = np.full(heads, np.nan)
    for head in range(heads if heads > 1 else 0):
        in_head = np.arange(len(covariance)) // size == head
        cross = covariance[in_head][:, ~in_head]
        inverse = np.linalg.pinv(covariance[~in_head][:, ~in_head], 1e-6, hermitian=True)
        redundancy[head] = ratio(
            np.trace(cross @ inverse @ cross.T), covariance.diagonal()[in_head].sum()
        )
    return similarity, redundancy.clip(0, 1)
