"""Finding out how a user's module must be called and read, by trying it on a few rows."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import get_args

import numpy as np
from torch import Tensor

from canviz.adapters.checks import TOLERANCE, require_finite
from canviz.adapters.discovery.chains import sources
from canviz.adapters.discovery.graph import Node
from canviz.adapters.feeder import Feeder
from canviz.adapters.inputs import FeedBatch, PaddedBatch
from canviz.adapters.module import as_array
from canviz.adapters.outputs import distinct_outputs, match_labels
from canviz.adapters.probe import probe_rows
from canviz.adapters.runner import Empty, Runner, Wiring
from canviz.adapters.sample import Sample, require_column
from canviz.adapters.sample_run import labels_in
from canviz.errors import InputError

MATCHED_ROWS = 500
EMPTY_NOTES = {
    "mended": "fails on an empty history, so a NaN is taken as zero, and packing keeps one step",
    "one padding": "fails on an empty history, so it is given one entry of padding instead",
    "never": "fails on an empty history, so nothing is measured against one",
}
_LINEAR = ("linear", "add", "sub", "sum", "matmul", "bmm", "einsum", "addmm")


class _Unwatched:
    handlers = ()

    def __init__(self, inputs: FeedBatch) -> None:
        pass


def with_empty_histories(runner: Runner, wiring: Wiring, feeder: Feeder) -> Wiring:
    """With the plainest way to give the model an empty history, where Shapley values start."""
    rows = probe_rows(feeder)
    emptied = np.ones((len(rows), len(feeder.slots)), bool)
    empty = PaddedBatch(feeder, feeder.data.batch(rows, emptied))
    for way in get_args(Empty)[:-1] if feeder.has_history else ():
        try:
            passes = runner.passes(replace(wiring, empty=way), empty, _Unwatched)
            if all(forward.output.isfinite().all() for forward in passes):
                return replace(wiring, empty=way)
        except InputError:
            continue
    return replace(wiring, empty="never") if feeder.has_history else wiring


def watchable(runner: Runner, wiring: Wiring, probe: PaddedBatch) -> Wiring | None:
    """A wiring under which watching leaves the scores as they are, if there is one."""
    plain = runner.outputs(wiring, probe)
    for trial in (wiring, replace(wiring, zero_padding=True)):
        watched = runner.outputs(trial, probe, lambda inputs: ())
        gap = max(
            float((watched[name] - plain[name]).abs().max() / plain[name].abs().max().clamp(min=1))
            for name in wiring.outputs
        )
        # Watching takes a Transformer off its fused path, which rounds in another order.
        if gap <= max(8 * runner.precision, TOLERANCE):
            runner.noise = gap
            return trial
    return None


def gives_probability(output: Tensor, node: Node, told: str | None) -> bool:
    """Whether an `output` is a probability: as `told`, or as its `node` shows."""
    within = bool(((output >= 0) & (output <= 1)).all())
    if told == "probability" and not within:
        raise InputError(
            f'output="probability", but the model gives {float(output.min()):.3g} to '
            f"{float(output.max()):.3g}."
        )
    if told or not within:
        return told == "probability"
    if any(map(_is_probability, node.roots())):
        return True
    if all(root.op in _LINEAR for root in node.roots()):
        return False
    raise InputError(
        "The model's output lies between 0 and 1, and is not straight from a sigmoid. "
        'Say what it is: output="probability" or output="logit".'
    )


def _is_probability(node: Node) -> bool:
    if node.op == "mul" and len(node.parents) == 2:  # a click's, times a purchase's after a click
        return all(_is_probability(root) for parent in node.parents for root in parent.roots())
    return node.op == "softmax" or any(source.node.op == "sigmoid" for source in sources(node))


@dataclass(frozen=True)
class Outputs:
    """A module's outputs that have a label, by their keys in `split_outputs`."""

    labels: dict[str, str]
    left_out: list[str]

    @property
    def names(self) -> dict[str, str]:
        """One that is known only by its place is named for its label."""
        return {k: label if k[:1] in "#[" else k for k, label in self.labels.items()}

    @property
    def lines(self) -> list[str]:
        """What to say of them, if there are several."""
        if len(self.labels) + len(self.left_out) == 1:
            return []
        return [f"Output {key}: its label is {label}." for key, label in self.labels.items()] + [
            f"Left out: the output {key}, which has no 0/1 label." for key in self.left_out
        ]


def label_columns(sample: Sample) -> list[str]:
    """Those that hold both 0 and 1 and nothing else, in the rows' order."""
    found = []
    for name in sample.table.names:
        if not sample.table[name].is_list and len(sample.table[name].distinct) == 2:
            with suppress(InputError):
                labels_in(sample, name)
                found.append(name)
    return found


def find_outputs(
    runner: Runner,
    wiring: Wiring,
    feeder: Feeder,
    sample: Sample | None,
    told: str | Sequence[str] | Mapping[str, str] | None,
) -> Outputs:
    """With no `sample`, the cases are a run's, and so have one label."""
    rows, label = probe_rows(feeder), sample.roles["label"] if sample else "label"
    found = runner.outputs(wiring, PaddedBatch(feeder, feeder.data.batch(rows)))
    require_finite(as_array(next(iter(found.values()))), rows)
    keys = distinct_outputs({key: as_array(values) for key, values in found.items()})
    if len(keys) == 1 and isinstance(told, str | None):
        return Outputs({keys[0]: label}, [])
    filled = np.flatnonzero(feeder.data.cases.history_length >= feeder.has_history)
    rows = filled[np.linspace(0, len(filled) - 1, min(len(filled), MATCHED_ROWS)).astype(int)]
    padded = PaddedBatch(feeder, feeder.data.batch(rows))
    found, labels = runner.outputs(wiring, padded), {label: feeder.data.cases.label[rows]}
    if sample:
        columns = [c for c in label_columns(sample) if not _moves(runner, wiring, padded, c, found)]
        columns = [told, *columns] if isinstance(told, str) else columns or [label]
        labels = {column: labels_in(sample, column)[rows] for column in columns}
    matched = match_labels({key: as_array(found[key]) for key in keys}, labels, told)
    for column in matched.values() if sample else ():
        require_column(sample.columns, column, "label=")  # type: ignore[union-attr]
    if keys[0].startswith("[") and len(matched) == 1 < len(keys) and sample:
        raise InputError(
            f"`feed` should return one number for each row, and gave [{len(rows)}, {len(keys)}]. "
            'For several tasks, give each one\'s column, as in label=["click", "buy"]. For two '
            "classes, return the second logit minus the first."
        )
    return Outputs(matched, [key for key in keys if key not in matched])


def _moves(
    runner: Runner, wiring: Wiring, padded: PaddedBatch, column: str, plain: Mapping[str, Tensor]
) -> bool:
    """Whether the column is an input. `feed` may hand a model its labels, which it then ignores."""
    if column not in padded.feeder.used:
        return False
    other = runner.outputs(wiring, padded.with_arrays({column: np.roll(padded[column], 1)}))
    keys = distinct_outputs({key: as_array(values) for key, values in plain.items()})
    return not all(runner.alike(plain[key], other[key]) for key in keys)
