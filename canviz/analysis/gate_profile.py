"""Each gate's distribution, its gradient, and the items and cases that move it."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from canviz.analysis.summary import Summary, TopCases, at_most
from canviz.arrays import Array, group_sums, ratio
from canviz.data.batch import Dataset
from canviz.model import Model, live
from canviz.progress import Progress, silent

CASES = 6_000
GRADIENT_CASES = 2_000
VALUE_BINS = 20
TRACKED_ITEMS = 1_000
MIN_ITEM_BEHAVIOURS = 20


@dataclass(frozen=True)
class GateProfile(Summary):
    """The first axis is the gate, numbered through each site in turn. -1 pads the examples."""

    cases: Array
    value_counts: Array  # [gates, VALUE_BINS]
    gradient: Array  # root mean square, over cases, of the loss's gradient at the gate's bias
    top_cases: Array  # [gates, opens then closes, examples]
    top_case_values: Array  # the gate's mean over the case's behaviours
    top_items: Array
    top_item_values: Array

    needs = ("gates",)

    @classmethod
    def measure(cls, model: Model, data: Dataset, rows: Array, progress: Progress = silent) -> Self:
        rows, sites = at_most(data, rows, CASES), model.capabilities.gates
        gates = len(model.capabilities.gate_sites)
        values = np.zeros((gates, VALUE_BINS), np.int32)
        tracked = np.argsort(-data.items["popularity"].to_numpy(), kind="stable")[:TRACKED_ITEMS]
        slot = np.full(len(data.items), len(tracked))
        slot[tracked] = np.arange(len(tracked))
        item_sums = [np.zeros((len(tracked) + 1, site.width)) for site in sites]
        item_counts = np.zeros((len(sites), len(tracked) + 1, 1))
        by_case = TopCases(2 * gates)
        for cases, batch in data.batches(rows, progress, "Profiling gates"):
            means, traces = [], model.trace(batch).gates
            values += np.vstack([histograms(trace.value, 0, 1, VALUE_BINS) for trace in traces])
            for number, trace in enumerate(traces):
                sequence = sites[number].sequence
                item = batch.candidate if sequence is None else batch.histories[sequence].item
                item_sums[number] += group_sums(trace.value, slot[item], len(tracked) + 1)
                item_counts[number, :, 0] += np.bincount(slot[item], None, len(tracked) + 1)
                length = np.bincount(trace.batch_index, minlength=len(batch))[:, None]
                means.append(ratio(group_sums(trace.value, trace.batch_index, len(batch)), length))
            by_case.add(cases, _both_ends(np.hstack(means)))
        enough = np.where(item_counts >= MIN_ITEM_BEHAVIOURS, item_counts, 0)
        by_item = TopCases(2 * gates)
        by_item.add(
            tracked, _both_ends(np.hstack(list(map(ratio, item_sums, enough, strict=True)))[:-1])
        )
        return cls(
            cases=np.array(len(rows)),
            value_counts=values,
            gradient=_gradients(model, data, rows)
            if model.capabilities.rescores
            else np.full(gates, np.nan),
            top_cases=_by_gate(by_case.cases),
            top_case_values=_by_gate(np.abs(by_case.values)),
            top_items=_by_gate(by_item.cases),
            top_item_values=_by_gate(np.abs(by_item.values)),
        )


def _gradients(model: Model, data: Dataset, rows: Array) -> Array:
    batches = data.batches(at_most(data, rows, GRADIENT_CASES))
    found = [live(model).gate_gradients(batch, data.cases.label[cases]) for cases, batch in batches]
    return np.asarray(np.sqrt(np.square(np.vstack(found), dtype=np.float64).mean(0)))


def histograms(values: Array, low: float, high: float, bins: int) -> Array:
    """Counts [columns, bins] of `values` [rows, columns]. The outer bins hold any beyond."""
    columns = values.shape[1]
    cell = ((values - low) * (bins / (high - low))).clip(0, bins - 1).astype(np.intp)
    cell += np.arange(columns) * bins
    return np.bincount(cell.ravel(), minlength=columns * bins).reshape(columns, bins)


def _both_ends(values: Array) -> Array:
    return np.hstack([values, -values])


def _by_gate(kept: Array) -> Array:
    return kept.reshape(len(kept), 2, -1).transpose(2, 1, 0)
