"""What a user's `feed` returns, as named outputs, and the label that goes with each."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import fields, is_dataclass
from itertools import permutations
from typing import Any

import numpy as np
from torch import Tensor

from canviz.arrays import Array
from canviz.errors import InputError
from canviz.metrics import auc

MAX_COLUMNS = 16
_FILLERS = {"y", "p", "is", "has", "label", "pred", "logit", "logits", "prob", "score", "out"}
_SAME_TASK = {"ctr": "click", "cvr": "conv", "ctcvr": "conv", "buy": "conv", "purchase": "conv"}
_CLEARLY_BETTER = 0.1  # in mean AUC


def split_outputs(returned: Any, rows: int, whole: bool = False) -> dict[str, Tensor]:
    """Each part of what was `returned` that has one number for each of `rows`.

    It is named by its key, or by its place in a tuple or among the columns. With `whole`, each
    tensor is given as it came.
    """
    if is_dataclass(returned):
        returned = {field.name: getattr(returned, field.name) for field in fields(returned)}
    elif hasattr(returned, "_asdict"):
        returned = returned._asdict()
    elif isinstance(returned, list | tuple):
        returned = {f"#{number}": part for number, part in enumerate(returned)}
    if isinstance(returned, Mapping):
        found = {
            str(name): part if whole else part.reshape(rows)
            for name, part in returned.items()
            if isinstance(part, Tensor) and part.numel() == rows and part.is_floating_point()
        }
        first = next((part for part in returned.values() if isinstance(part, Tensor)), None)
        return found or split_outputs(first, rows, whole)
    if isinstance(returned, Tensor) and returned.numel() == rows:
        return {"": returned if whole else returned.reshape(rows)}
    if isinstance(returned, Tensor) and returned.ndim > 1 and len(returned) == rows:
        columns = returned.reshape(rows, -1).unbind(1)
        if len(columns) <= MAX_COLUMNS:
            return {f"[{n}]": returned if whole else column for n, column in enumerate(columns)}
    kind = list(returned.shape) if isinstance(returned, Tensor) else f"a {type(returned).__name__}"
    raise InputError(f"`feed` should return one number for each of {rows} rows, and gave {kind}.")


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
