"""What each head of self-attention looks at, and what the model loses without it."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from canviz.analysis.attention import POSITION_EDGES, relation_classes
from canviz.analysis.bootstrap import Difference, paired_difference
from canviz.analysis.heads import (
    MIN_CONTRAST,
    MIN_USERS,
    REGROUPINGS,
    REINITIALISATIONS,
    contrasts,
)
from canviz.analysis.relations import Relation, RelationFinder, relations
from canviz.analysis.summary import Summary, TopCases, at_most
from canviz.arrays import Array, group_sums, ratio
from canviz.capabilities import AttentionSite, Capabilities, SelfAttentionSite
from canviz.data.batch import Batch, Dataset
from canviz.data.cases import chunks
from canviz.data.schema import Schema
from canviz.model import Intervention, Interventions, Model, live, score_cases
from canviz.progress import Progress, silent

CASES = 600
CONTROL_CASES = 150
ABLATION_CASES = 3_000
NEAR = 2  # moments
PAIRS_PER_PASS = 500_000
MIN_DUE = 10  # queries' worth of attention, before a head's liking for some keys is shown


@dataclass(frozen=True)
class Head:
    """One head of one layer of self-attention over behaviours."""

    site: SelfAttentionSite
    number: int  # from 0

    @property
    def name(self) -> str:
        """Its name within its sequence, such as "layer 1, head 2"."""
        part = self.site.part
        return f"{part}, head {self.number + 1}" if self.site.heads > 1 else part

    @property
    def shut(self) -> Interventions:
        """The intervention under which it passes nothing on."""
        return {self.site.name: Intervention(shut_head=self.number)}


def attention_heads(capabilities: Capabilities) -> list[Head]:
    """Through each layer in turn: the order of every array here that has an axis of heads."""
    return [Head(site, n) for site in capabilities.attention_layers for n in range(site.heads)]


def key_classes(schema: Schema) -> list[str]:
    """What a key can be to its query. It belongs to the first of these that holds."""
    return ["itself", *relation_classes(schema)]


def roles(schema: Schema) -> list[Relation]:
    """What a head can be named for: the key classes but the last, and then nearness in time."""
    return [
        Relation("itself", "self"),
        *relations(schema)[:-1],
        Relation("near in time", "recency"),
    ]


def case_attention(model: Model, case: Batch) -> dict[SelfAttentionSite, Array]:
    """Each layer's [heads, queries, keys] for one `case`, with no padding."""
    sites, found = model.capabilities.attention_layers, {}
    trace = model.trace(case, also=sites)
    for site in sites:
        weight, real = trace.array(site)[0], _Tokens.of(site, case).real[0]
        found[site] = weight[:, real[-weight.shape[1] :]][:, :, real]
    return found


def attention_maps(model: Model, case: Batch) -> dict[str, Array]:
    """The weight on each behaviour of one `case`, for every head and every other attention.

    A head's weights are those of the query that reaches the score. They are NaN in a sequence that
    the head does not read.
    """
    maps: dict[str, Array] = {}

    def put(name: str, sequence: int | None, weights: Array) -> None:
        column = maps.setdefault(name, np.full(len(case.behaviours), np.nan))
        column[case.sequence == sequence] = weights

    layers = case_attention(model, case)
    for site, weight in layers.items():
        if site.candidate:
            rows = weight[:, -1, :-1]
        elif site.reader and weight.size:
            rows = weight[:, -1]
        else:
            rows = weight.sum(1) / max(weight.shape[1], 1)
        for number, row in enumerate(rows):
            put(Head(site, number).name, site.sequence, row)
    pools = model.capabilities.of_type(AttentionSite)
    for pool, trace in zip(pools, model.trace(case).attention, strict=True):
        if pool.of_layers:
            continue
        columns = [trace.weight] if trace.maps is None else trace.maps.T
        for name, column in zip(pool.maps or [pool.part], columns, strict=True):
            put(name, pool.sequence, column)
    return maps


def attention_head_effects(model: Model, case: Batch) -> Array:
    """[heads]: the logit of one `case`, minus its logit with that head shut."""
    shut = [model.score(case, head.shut)[0] for head in attention_heads(model.capabilities)]
    return np.asarray(model.score(case)[0] - np.array(shut))


@dataclass(frozen=True)
class AttentionHeadStudy(Summary):
    """The first axis is the head. Only queries that have a choice of keys count.

    `*_got` is the attention that a group of keys received, and `*_due` what an even spread over
    the keys that each query may see would give it.
    """

    cases: Array
    relation_got: Array  # [heads, key classes]
    relation_due: Array
    distance_got: Array  # [heads, POSITION_EDGES]: by moments between a query and another token
    distance_due: Array
    effective_keys: Array  # the mean of 1 / sum(weight squared): how many share the attention
    effect: Array  # [heads, roles]: the share got minus the share due; NaN where too few users
    error: Array  # its standard error, by user
    reinitialised_bar: Array  # the largest contrast in any network with shuffled attention
    regrouped_bar: Array  # what 95% stay under, when each user's heads are dealt out anew
    ablation_cases: Array
    shut: list[Difference]  # the metrics with the head shut, minus the model's own
    top_cases: Array  # [examples, heads]: where shutting it moves the logit most
    top_case_changes: Array

    needs = ("attention heads", "rescoring")

    @classmethod
    def measure(cls, model: Model, data: Dataset, rows: Array, progress: Progress = silent) -> Self:
        sites, finder = model.capabilities.attention_layers, RelationFinder(data)
        read = at_most(data, rows, CASES)
        tally = _CaseSample(model, data, read, finder).tally(model, progress)
        user = np.unique(data.cases.user_code[tally.cases], return_inverse=True)[1]
        excess, queries = (_by_user(values, user) for values in (tally.excess, tally.queries))
        total = np.where((queries > 0).sum(0) >= MIN_USERS, queries.sum(0), 0)
        effect = ratio(excess.sum(0), total)
        error = np.sqrt(np.square(ratio(excess - queries * effect, total)).sum(0))

        strongest = []
        if any(site.heads > 1 for site in sites) and np.isfinite(effect).any():
            control = _CaseSample(model, data, at_most(data, read, CONTROL_CASES), finder)
            spread = control.tally(model).spread
            for seed in range(REINITIALISATIONS):
                random = control.tally(live(model).shuffled(seed, only="attention"))
                # Training sharpens attention whatever it learns, so the control is scaled to match.
                scaled = random.effect * ratio(spread, random.spread)
                strongest.append(_strongest(np.where(np.isnan(effect), np.nan, scaled), sites))
                progress(
                    "Testing heads against re-initialised ones", (seed + 1) / REINITIALISATIONS
                )

        rows, heads = at_most(data, rows, ABLATION_CASES), attention_heads(model.capabilities)
        label, users = data.cases.label[rows], data.cases.user_code[rows]
        logit, shut = score_cases(model, data, rows), []
        for done, head in enumerate(heads, 1):
            shut.append(score_cases(model, data, rows, head.shut))
            progress("Shutting each head", done / len(heads))
        examples = TopCases(len(heads))
        examples.add(rows, np.abs(shut - logit).T)
        return cls(
            cases=np.array(len(read)),
            relation_got=tally.relation_got,
            relation_due=tally.relation_due,
            distance_got=tally.distance_got,
            distance_due=tally.distance_due,
            effective_keys=ratio(tally.effective_keys, tally.relation_due.sum(1)),
            effect=effect,
            error=error,
            reinitialised_bar=np.array(max(strongest, default=0.0)),
            regrouped_bar=np.array(_regrouped_bar(excess, total, sites)),
            ablation_cases=np.array(len(rows)),
            shut=[paired_difference(label, users, logits, logit) for logits in shut],
            top_cases=examples.cases,
            top_case_changes=examples.values,
        )

    @property
    def bar(self) -> float:
        """The contrast that a head must exceed to be named."""
        return max(MIN_CONTRAST, float(self.reinitialised_bar), float(self.regrouped_bar))

    def contrasts(self, capabilities: Capabilities) -> Array:
        """[heads, roles]: how far each effect goes beyond those of its layer's other heads."""
        return _contrasts(self.effect, capabilities.attention_layers)

    def roles_earned(self, capabilities: Capabilities) -> dict[int, int]:
        """By head, the role of its strongest contrast, if that clears the bar and its noise."""
        clear = self.contrasts(capabilities) * (np.abs(self.effect) > 3 * self.error)
        return {
            int(head): int(clear[head].argmax()) for head in np.flatnonzero(clear.max(1) > self.bar)
        }

    @property
    def relation_lift(self) -> Array:
        """[heads, key classes]: the multiple of an even share; NaN where too few keys were seen."""
        return _lift(self.relation_got, self.relation_due)

    @property
    def distance_lift(self) -> Array:
        """[heads, POSITION_EDGES]: likewise, of the attention that a query gives to others."""
        to_others = ratio(self.distance_got.sum(1), self.distance_due.sum(1))[:, None]
        return ratio(_lift(self.distance_got, self.distance_due), to_others)


def _lift(got: Array, due: Array) -> Array:
    return ratio(got, np.where(due >= MIN_DUE, due, 0))


@dataclass(frozen=True)
class _Tokens:
    """[cases, tokens], laid out as a `SelfAttentionSite` says."""

    real: Array
    item: Array
    position: Array

    @classmethod
    def of(cls, site: SelfAttentionSite, batch: Batch) -> Self:
        assert site.sequence is not None
        history = batch.histories[site.sequence]
        length = np.bincount(history.batch_index, minlength=len(batch))
        real = np.arange(length.max(initial=1)) < length[:, None]
        item, position = np.zeros((2, *real.shape), int)
        item[real], position[real] = history.item, history.position
        if site.candidate:
            real = np.column_stack([real, np.ones(len(batch), bool)])
            item = np.column_stack([item, batch.candidate])
            position = np.column_stack([position, np.zeros(len(batch), int)])
        return cls(real, item, position)


@dataclass(frozen=True)
class _Tally:
    """Sums over some cases. The first axis is the head, unless said."""

    cases: Array  # [cases]: their numbers
    excess: Array  # [cases, heads, roles]: got minus due, over the queries that have the choice
    queries: Array  # the same: how many those are
    relation_got: Array
    relation_due: Array
    distance_got: Array
    distance_due: Array
    effective_keys: Array
    unevenness: Array  # the sum of squares of weight minus an even share

    @property
    def effect(self) -> Array:
        return ratio(self.excess.sum(0), self.queries.sum(0))

    @property
    def spread(self) -> Array:
        return np.asarray(np.sqrt(self.unevenness.sum()))


class _Pairs:
    """The queries and keys of one layer in one batch, wherever a query has a choice of keys."""

    def __init__(
        self, site: SelfAttentionSite, batch: Batch, weight: Array, finder: RelationFinder
    ) -> None:
        tokens = _Tokens.of(site, batch)
        first_query = weight.shape[3] - weight.shape[2]
        seen = weight.any(1) & tokens.real[:, first_query:, None]  # a masked key gets exactly 0
        choices = seen.sum(2)
        self._chooses = choices > 1
        self._index = case, row, key = np.nonzero(seen & self._chooses[..., None])
        query, self._due = first_query + row, 1 / choices[case, row]
        related = finder.between(batch, tokens.item[case, key], tokens.item[case, query])
        self._others, self._classes = key != query, len(related) + 2
        self._relation = np.vstack([key == query, related, np.ones(len(key), bool)]).argmax(0)
        apart = np.abs(tokens.position[case, key] - tokens.position[case, query])
        self._distance = np.searchsorted(POSITION_EDGES, apart, "right") - 1

        in_class = self._relation == np.arange(self._classes - 1)[:, None]
        holds = np.vstack([in_class, self._others & (apart <= NEAR)])
        query_number = case * weight.shape[2] + row
        keys = np.array([np.bincount(query_number, h, choices.size) for h in holds])
        can_choose = (keys > 0) & (keys < choices.ravel())
        self._counted = holds & can_choose[:, query_number]
        self._queries = can_choose.reshape(len(holds), *choices.shape).sum(2).T

    def sums(self, weight: Array) -> list[Array]:
        """The fields of a `_Tally` but the first, for this layer's `weight`."""
        (case, row, key), (cases, heads) = self._index, weight.shape[:2]
        got = weight[case, :, row, key]
        shares, beyond = np.column_stack([got, self._due]), got - self._due[:, None]
        excess = [group_sums(beyond[holds], case[holds], cases) for holds in self._counted]
        sums = [np.stack(excess, -1), np.repeat(self._queries[:, None], heads, 1)]
        for by_group in (
            group_sums(shares, self._relation, self._classes).T,
            group_sums(shares[self._others], self._distance[self._others], len(POSITION_EDGES)).T,
        ):
            sums += [by_group[:-1], np.tile(by_group[-1], (heads, 1))]
        squares = np.square(weight).sum(3).transpose(0, 2, 1)[self._chooses]
        return [*sums, ratio(np.ones(1), squares).sum(0), np.square(beyond).sum(0)]


class _CaseSample:
    """Some cases, whose pairs are worked out once for a model and all its controls."""

    def __init__(self, model: Model, data: Dataset, rows: Array, finder: RelationFinder) -> None:
        self._sites, self._finder = model.capabilities.attention_layers, finder
        # Cases of like length go together, as the weights of each are padded to the longest's.
        self._rows = rows[np.argsort(data.cases.history_length[rows], kind="stable")]
        groups = chunks(np.square(data.cases.history_length[self._rows] + 1), PAIRS_PER_PASS)
        self._batches = [data.batch(self._rows[group]) for group in groups]
        self._pairs: dict[tuple[int, SelfAttentionSite], _Pairs] = {}

    def tally(self, model: Model, progress: Progress = silent) -> _Tally:
        by_case, totals = [], []
        for number, batch in enumerate(self._batches):
            trace, layers = model.trace(batch, also=self._sites), []
            for site in self._sites:
                if (number, site) not in self._pairs:
                    self._pairs[number, site] = _Pairs(site, batch, trace.array(site), self._finder)
                layers.append(self._pairs[number, site].sums(trace.array(site)))
            parts = list(zip(*layers, strict=True))
            by_case.append([np.concatenate(part, 1) for part in parts[:2]])
            totals.append([np.concatenate(part) for part in parts[2:]])
            progress("Reading attention heads", (number + 1) / len(self._batches))
        return _Tally(
            self._rows,
            *(np.concatenate(part) for part in zip(*by_case, strict=True)),
            *(np.sum(part, axis=0) for part in zip(*totals, strict=True)),
        )


def _by_user(values: Array, user: Array) -> Array:
    sums = group_sums(values.reshape(len(user), -1).astype(float), user, int(user.max()) + 1)
    return sums.reshape(-1, *values.shape[1:])


def _by_layer(values: Array, sites: list[SelfAttentionSite], axis: int = 0) -> list[Array]:
    return np.split(values, np.cumsum([site.heads for site in sites])[:-1], axis)


def _contrasts(effect: Array, sites: list[SelfAttentionSite]) -> Array:
    layers = [contrasts(layer.T).T for layer in _by_layer(effect, sites)]
    return np.asarray(np.nan_to_num(np.vstack(layers)))


def _strongest(effect: Array, sites: list[SelfAttentionSite]) -> float:
    return float(_contrasts(effect, sites).max())


def _regrouped_bar(excess: Array, total: Array, sites: list[SelfAttentionSite]) -> float:
    """`excess` is [users, heads, roles]. Heads that differ by chance alone can trade places."""
    random, layers, strongest = np.random.default_rng(0), _by_layer(excess, sites, 1), []
    for _ in range(REGROUPINGS):
        dealt = [
            np.take_along_axis(layer, random.random((*layer.shape[:2], 1)).argsort(1), 1).sum(0)
            for layer in layers
        ]
        strongest.append(_strongest(ratio(np.vstack(dealt), total), sites))
    return float(np.quantile(strongest, 0.95))
