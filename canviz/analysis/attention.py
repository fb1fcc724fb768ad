"""Where attention goes, over many cases."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from canviz.analysis.relations import RelationFinder, relations
from canviz.analysis.summary import Summary, TopCases, at_most
from canviz.arrays import Array, ratio
from canviz.data.batch import Dataset
from canviz.data.schema import Schema
from canviz.model import Model
from canviz.progress import Progress, silent

CASES = 20_000
MIN_LENGTH = 5  # a shorter sequence is concentrated whatever the model does
MIN_SEQUENCES = 10  # long enough ones, before their attention is judged
POSITION_EDGES = np.array([0, 1, 2, 3, 5, 10, 20, 50, 100, 500])
TOP_SHARE_BINS = 20


def attention_shares(attention: Array, batch_index: Array) -> Array:
    """Each weight's share of its sequence. For softmax attention, the weight itself."""
    size = np.abs(attention)
    return np.nan_to_num(ratio(size, np.bincount(batch_index, size)[batch_index]))


def top_shares(share: Array, batch_index: Array, cases: int) -> Array:
    """The largest share in each case, NaN where the sequence is short."""
    top = np.zeros(cases)
    np.maximum.at(top, batch_index, share)
    return np.where(np.bincount(batch_index, minlength=cases) >= MIN_LENGTH, top, np.nan)


def relation_classes(schema: Schema) -> list[str]:
    """A behaviour belongs to the first of these that holds."""
    return [relation.name for relation in relations(schema)[:-1]] + ["unrelated"]


@dataclass(frozen=True)
class AttentionStudy(Summary):
    """Sums over sequences of MIN_LENGTH or more. The first axis is the sequence.

    `*_got` is the attention that a group received, `*_due` what an even spread would give it.
    """

    cases: Array
    sequences: Array  # how many were long enough
    position_got: Array  # [sequences, POSITION_EDGES]
    position_due: Array
    relation_got: Array  # [sequences, relation classes]
    relation_due: Array
    relation_cases: Array  # [sequences, examples, relation classes]: most attention there
    top_share_counts: Array  # [sequences, TOP_SHARE_BINS]
    top_share_sum: Array
    effective_sum: Array  # of 1 / sum(share squared): how many behaviours share the attention
    length_sum: Array
    focused_cases: Array  # [sequences, examples]

    needs = ("attention",)

    @classmethod
    def measure(cls, model: Model, data: Dataset, rows: Array, progress: Progress = silent) -> Self:
        rows, finder = at_most(data, rows, CASES), RelationFinder(data)
        count, classes = len(data.schema.sequences), len(relation_classes(data.schema))
        by_position = np.zeros((2, count, len(POSITION_EDGES)))
        by_relation = np.zeros((2, count, classes))
        histogram, sums = np.zeros((count, TOP_SHARE_BINS), int), np.zeros((4, count))
        examples = [TopCases(classes + 1) for _ in range(count)]
        for cases, batch in data.batches(rows, progress, "Following attention"):
            traces = model.trace(batch).attention
            for number, (history, trace) in enumerate(zip(batch.histories, traces, strict=True)):
                batch_index, length = (
                    history.batch_index,
                    np.bincount(history.batch_index, minlength=len(batch)),
                )
                long = length >= MIN_LENGTH
                share = attention_shares(trace.weight, batch_index) * long[batch_index]
                bucket = np.searchsorted(POSITION_EDGES, history.position, "right") - 1
                holds = finder.holds(batch, history)
                holds[-1] = True
                relation = holds.argmax(0)
                for kind, weight in enumerate((share, long[batch_index] / length[batch_index])):
                    by_position[kind, number] += np.bincount(bucket, weight, len(POSITION_EDGES))
                    by_relation[kind, number] += np.bincount(relation, weight, classes)
                top = top_shares(share, batch_index, len(batch))
                histogram[number] += np.histogram(top[long].clip(0, 1), TOP_SHARE_BINS, (0, 1))[0]
                effective = 1 / np.bincount(batch_index, share**2, len(batch))[long].clip(1e-9)
                sums[:, number] += long.sum(), top[long].sum(), effective.sum(), length[long].sum()
                got = np.bincount(batch_index * classes + relation, share, len(batch) * classes)
                by_class = np.where(got > 0, got, np.nan).reshape(len(batch), classes)
                examples[number].add(cases, np.column_stack([by_class, top]))
        found = np.array([kept.cases for kept in examples])
        return cls(
            cases=np.array(len(rows)),
            sequences=sums[0],
            position_got=by_position[0],
            position_due=by_position[1],
            relation_got=by_relation[0],
            relation_due=by_relation[1],
            relation_cases=found[:, :, :-1],
            top_share_counts=histogram,
            top_share_sum=sums[1],
            effective_sum=sums[2],
            length_sum=sums[3],
            focused_cases=found[:, :, -1],
        )
