"""Ready adapters for the DIN of DeepCTR-Torch, torch-rechub and FuxiCTR.

Each reads its model's own description of its features. Any option of `canviz.adapt` overrides it.
"""

import importlib
import sys
from collections.abc import Iterable
from types import ModuleType, SimpleNamespace
from typing import Any

import torch
from torch import Tensor

from canviz.adapters.inputs import FeedBatch
from canviz.adapters.module_adapter import ModuleAdapter
from canviz.errors import InputError
from canviz.tables.reader import Rows

_EXACT_IN_FLOAT32 = 2**24


def import_deepctr() -> ModuleType:
    """Import DeepCTR-Torch without the request to PyPI that its version check makes."""
    silenced: Any = SimpleNamespace(check_version=lambda version: None)
    sys.modules.setdefault("deepctr_torch.utils", silenced)
    return importlib.import_module("deepctr_torch")


def deepctr_din(model: Any, rows: Rows | None = None, **options: Any) -> ModuleAdapter:
    """An adapter for DeepCTR-Torch's DIN `model` and its `rows`. `options` are `canviz.adapt`'s."""
    _require(model, "DeepCTR-Torch", "feature_index", "history_feature_list", "attention")
    lengths = {column.length_name for column in model.history_feature_columns}

    def feed(copy: Any, batch: FeedBatch) -> Tensor:
        columns = {
            name: batch.length if name in lengths and name not in batch else batch[name]
            for name in copy.feature_index
        }
        for name, (start, stop) in copy.feature_index.items():
            values = columns[name].reshape(len(batch.mask), -1)
            if not values.is_floating_point() and values.max() > _EXACT_IN_FLOAT32:
                raise InputError(f"{name!r} has ids over 2^24, which DeepCTR-Torch rounds.")
            columns[name] = torch.nn.functional.pad(
                values.float(), (0, stop - start - values.shape[1])
            )
        output: Tensor = copy(torch.cat(list(columns.values()), 1))
        return output

    item = model.history_feature_list[0]
    described: dict[str, Any] = {
        "name": "deepctr-din",
        "description": "DeepCTR-Torch DIN",
        "item": item,
        "history": f"hist_{item}",
        "item_columns": model.history_feature_list[1:],
        "length": model.history_feature_columns[0].maxlen,
        "padding": "right",
    }
    return ModuleAdapter(model, feed, rows, output="probability", **described | options)


def rechub_din(model: Any, rows: Rows | None = None, **options: Any) -> ModuleAdapter:
    """It has no mask, so its scores depend on how the rows are padded: give them as it saw them."""
    _require(model, "torch-rechub", "history_features", "target_features", "attention_layers")
    histories, targets = (
        _names(features) for features in (model.history_features, model.target_features)
    )
    names = [*_names(model.features), *histories, *targets]
    described: dict[str, Any] = {
        "name": "rechub-din",
        "description": "torch-rechub DIN",
        "attention_names": histories if len(histories) > 1 else (),
        "item": targets[0],
        "history": histories[0],
        "item_columns": targets[1 : len(histories)],
    }

    def feed(copy: Any, batch: FeedBatch) -> Any:
        return copy({name: batch[name] for name in names})

    return ModuleAdapter(model, feed, rows, output="probability", **described | options)


def fuxictr_din(model: Any, rows: Rows | None = None, **options: Any) -> ModuleAdapter:
    """An adapter for FuxiCTR's DIN `model` and its `rows`. `options` are `canviz.adapt`'s."""
    _require(model, "FuxiCTR", "feature_map", "din_target_field", "din_sequence_field")
    features = model.feature_map.features
    names = [name for name, spec in features.items() if spec["type"] != "meta"]
    targets, sequences = (
        [[entry] if isinstance(entry, str) else list(entry) for entry in given]
        for given in (model.din_target_field, model.din_sequence_field)
    )
    # An attention on the item opens a history. One on another field reads the last history again.
    pairs = zip(targets, sequences, strict=True)
    histories = [sequence[0] for target, sequence in pairs if target[0] == targets[0][0]]
    described: dict[str, Any] = {
        "name": "fuxictr-din",
        "description": "FuxiCTR DIN",
        "attention_names": [sequence[0] for sequence in sequences] if len(sequences) > 1 else (),
        "item": targets[0][0],
        "label": model.feature_map.labels[0],
        "history": list(dict.fromkeys(histories)),
        "item_columns": [name for target in targets for name in target if name != targets[0][0]],
    }

    def feed(copy: Any, batch: FeedBatch) -> Any:
        return copy({name: batch[name] for name in names})["y_pred"]

    return ModuleAdapter(model, feed, rows, output="probability", **described | options)


def _names(features: Iterable[Any]) -> list[str]:
    return [feature.name for feature in features]


def _require(model: Any, library: str, *attributes: str) -> None:
    if missing := [name for name in attributes if not hasattr(model, name)]:
        raise InputError(
            f"This {type(model).__name__} has no {missing[0]}, so it is not {library}'s DIN. "
            "canviz.adapt takes any module."
        )
