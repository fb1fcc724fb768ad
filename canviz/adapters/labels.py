"""Which of a module's outputs are predictions, and the label that goes with each."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import permutations

import numpy as np
from torch import Tensor

from canviz.adapters.checks import require_finite
from canviz.adapters.feeder import Feeder
from canviz.adapters.inputs import PaddedBatch
from canviz.adapters.module import as_array
from canviz.adapters.probe import probe_rows
from canviz.adapters.runner import Runner, Wiring
from canviz.adapters.sample import Sample, require_column
from canviz.adapters.sample_run import labels_in
from canviz.arrays import Array
from canviz.errors import InputError
from canviz.metrics import auc

MATCHED_ROWS = 500
_FILLERS = {"y", "p", "is", "has", "label", "pred", "logit", "logits", "prob", "score", "out"}
_SAME_TASK = {"ctr": "click", "cvr": "conv", "ctcvr": "conv", "buy": "conv", "purchase": "conv"}
_CLEARLY_BETTER = 0.1  # in mean AUC


@dataclass(frozen=True)
class Outputs:
    """A module's outputs that have a label, by their keys in `split_outputs`."""

    labels: dict[str, str]
    left_out: list[str]

    @property
    def names(self) -> dict[str, str]:
        """One that is known only by its place is named for its label."""
        return {k: label if k[:1] in "#[" else k for k, label in self.labels.items()}

    def label_of(self, output: str) -> str:
        """The column of the `output` of this name, or else of the first."""
        keys = [key for key, name in self.names.items() if name == output] or self.labels
        return self.labels[next(iter(keys))]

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


def distinct_outputs(outputs: Mapping[str, Array]) -> list[str]:
    """Those that could be predictions: not a label, nor another output again as a probability.

    Of two columns that sum to 1, it is the second.
    """
    if list(outputs) == ["[0]", "[1]"] and np.allclose(sum(outputs.values()), 1, atol=1e-2):
        return ["[1]"]
    kept: list[str] = []
    for name, values in outputs.items():
        orders = (np.diff(values[np.argsort(outputs[other])]) for other in kept if name[0] != "[")
        repeated = np.ptp(values) > 0 and any((steps >= 0).all() for steps in orders)
        if not repeated and not np.isin(values, (0, 1)).all():
            kept.append(name)
    return kept or list(outputs)[:1]


def match_labels(
    outputs: Mapping[str, Array],
    labels: Mapping[str, Array],
    told: str | Sequence[str] | Mapping[str, str] | None,
) -> dict[str, str]:
    """The column of each output that has one: as `told`, by name, or else in order.

    `labels` has the 0/1 columns that the model does not read, the likeliest first.
    """
    if isinstance(told, Mapping):
        if unknown := [name for name in told if name not in outputs]:
            raise InputError(f"label= names the output {unknown[0]!r}. There are: {list(outputs)}.")
        return dict(told)
    if told is not None and not isinstance(told, str):
        if len(told) != len(outputs):
            raise InputError(
                f"label= has {len(told)} columns, and there are {len(outputs)} outputs."
            )
        return dict(zip(outputs, told, strict=True))
    found: dict[str, str] = {}
    for output in outputs:
        free = [column for column in labels if column not in found.values()]
        ranked = sorted(free, key=lambda column: _words(column) != _words(output))
        if named := [column for column in ranked if _task(column) & _task(output)]:
            found[output] = named[0]
    rest = [output for output in outputs if output not in found]
    free = [column for column in labels if column not in found.values()]
    if rest and (len(free) >= len(rest) or not found):
        found |= _in_order(rest[: len(free)], free, outputs, labels)
    return {output: found[output] for output in outputs if output in found}


def is_click(label: str) -> bool:
    """Whether the column of this name is the click, or is called only a label."""
    return _task(label) <= {"clic"}


def _in_order(
    rest: list[str], free: list[str], outputs: Mapping[str, Array], labels: Mapping[str, Array]
) -> dict[str, str]:
    """As the columns come, unless the predictions clearly go with them in another way."""
    areas = {(o, c): np.nan_to_num(auc(labels[c], outputs[o]), nan=0.5) for o in rest for c in free}

    def fit(columns: Sequence[str]) -> float:
        return float(np.mean([areas[pair] for pair in zip(rest, columns, strict=False)]))

    best = max(permutations(free[:8], len(rest)), key=fit, default=tuple(free))
    return dict(zip(rest, best if fit(best) > fit(free) + _CLEARLY_BETTER else free, strict=False))


def _words(name: str) -> set[str]:
    return set(re.findall(r"[^\W_]+", name.lower())) - _FILLERS


def _task(name: str) -> set[str]:
    """The first letters of its words, so that `clicked` goes with `click_pred` and with `ctr`."""
    return {_SAME_TASK.get(word, word)[:4] for word in _words(name) if not word.isdigit()}
