"""Runs of formats 1 and 2, read as format 3.

This describes the models as they were when those formats were written, so a new model never
changes it. Building the networks would give the same, but opening a run does not import torch.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from canviz.arrays import Array
from canviz.capabilities import (
    AnySite,
    AttentionSite,
    BiasSite,
    Capabilities,
    EmbeddingSite,
    GateSite,
    HiddenSite,
    OutputSite,
    SelfAttentionSite,
    TermSite,
)
from canviz.data.schema import Schema
from canviz.nn.options import dimension_fields

_DESCRIPTIONS = {
    "can": "Gated CAN",
    "din": "DIN",
    "pool": "Mean of the history",
    "can-fields": "Gated attention between fields",
    "can-micro": "Co-Action Network",
    "dien": "GRU, then attention-gated GRU",
    "dsin": "Attention over sessions",
    "deepfm": "Factorisation machine and tower",
    "xdeepfm": "Compressed interactions and tower",
}
_ADDITIONS = {"din": "DIN branch", "gru": "GRU branch", "dcn": "DCN", "fibinet": "FiBiNET"}
_OLD_KEYS = {
    "dead-units": "vitals",
    "gate-ablation": "gate-prices",
    "single-gate-ablation": "single-gate-prices",
}
_DIFFERENCES = {
    "pair-gap": ["difference"],
    "faithfulness": ["even_attention"],
    "gate-ablation": ["all_gates", "heads"],
}
_THIRTEEN_FLOATS = [
    *(f"{m}.{e}" for m in ("auc", "gauc", "log_loss") for e in ("value", "low", "high", "error")),
    "users",
]


def migrate_manifest(raw: dict[str, Any]) -> None:
    """Give each model of the `raw` manifest its capabilities, in place of its architecture."""
    schema = Schema.model_validate(raw["features"])
    for entry in raw["models"].values():
        entry["recipe"] = recipe = entry["recipe"] | {"kind": entry.pop("architecture")["kind"]}
        for option in _idle_options(recipe):
            recipe.pop(option, None)
        recurrent = recipe["kind"] in ("dien", "dsin") or recipe.get("branch") == "gru"
        entry["capabilities"] = Capabilities(
            kind=recipe["kind"],
            description=_description(recipe),
            sites=tuple(_sites(recipe, schema)),
            built_in=True,
            separable=not recurrent,
            exportable=not recurrent,
            hiding="closes up the history around a hidden behaviour" if recurrent else "",
        )


def migrated_summary(key: str, read: Callable[[str], dict[str, Array]]) -> dict[str, Array]:
    """The arrays of the summary `key`. `read` gives those that the run stores under a key."""
    arrays = read(_OLD_KEYS.get(key, key))
    if "tower_active" in arrays:
        arrays["fired"] = np.append(arrays["tower_active"], arrays["unit_active"]).astype(bool)
    if key == "gate-health" and "mean" in arrays:
        width = arrays["mean"].shape[1]
        arrays |= {name: array.ravel() for name, array in arrays.items() if array.ndim == 2}
        arrays["behaviours"] = arrays["behaviours"].repeat(width)
        arrays["scale"] = np.ones(len(arrays["mean"]))
    for name in arrays.keys() & _DIFFERENCES.get(key, []):
        for (*row, column), value in np.ndenumerate(arrays.pop(name)):
            arrays[".".join([name, *map(str, row), _THIRTEEN_FLOATS[column]])] = np.array(value)
    return arrays


def _idle_options(recipe: dict[str, Any]) -> Iterator[str]:
    """Those that were recorded though they did nothing. Format 1 gave every kind every option."""
    kind = recipe["kind"]
    if kind != "din":
        yield "softmax"
    if kind in ("din", "pool"):
        yield from ("heads", "residual", "temperature")
        yield from ("gate_init", "gate_rate", "gate_penalty", "gate_rescue")
    if kind == "pool":
        yield from ("hidden", "positions", "attention_rate")
    if kind == "can" and recipe.get("base") != "fibinet":
        yield "pair_width"
    if not recipe.get("second_target"):
        yield "second_weight"


def _description(recipe: dict[str, Any]) -> str:
    parts = [_DESCRIPTIONS[recipe["kind"]]]
    if recipe["kind"] == "can":
        parts.append("1 head" if recipe["heads"] == 1 else f"{recipe['heads']} heads")
        parts += [_ADDITIONS[p] for p in map(recipe.get, ("branch", "base")) if p in _ADDITIONS]
    if recipe.get("second_target"):
        parts.append("two targets")
    if recipe["kind"] == "din":
        parts.append("with softmax" if recipe["softmax"] else "no softmax")
        if recipe["activation"] == "dice":
            parts.append("Dice")
    return ", ".join(parts)


def _sites(recipe: dict[str, Any], schema: Schema) -> Iterator[AnySite]:
    yield HiddenSite("", "tower", width=sum(recipe["tower"]), rate="learning_rate")
    for number, sequence in enumerate(schema.sequences):
        yield from _sequence_sites(recipe, schema, sequence.name, number)
    if recipe["kind"] == "can-fields":
        yield SelfAttentionSite("", "field attention", fields=schema.fields_and_histories)
        for name in schema.fields_and_histories:
            fields = (name,) * recipe["pair_width"]
            yield GateSite(name, "gates", fields=fields, initial=recipe["gate_init"])
        if recipe["pair_bias"]:
            yield BiasSite("", "pair bias")
    if recipe["kind"] == "can-micro":
        yield TermSite("", "co-action")
    if recipe.get("second_target"):
        yield OutputSite("", "second target")


def _sequence_sites(
    recipe: dict[str, Any], schema: Schema, scope: str, number: int
) -> Iterator[AnySite]:
    kind = recipe["kind"]
    yield EmbeddingSite(scope, "embeddings", number)
    if kind == "dsin":
        yield SelfAttentionSite(scope, "within sessions", number, heads=recipe["heads"])
        yield AttentionSite(scope, "attention", number, maps=("interest", "evolved"))
    if kind in ("can", "din", "dien"):
        yield AttentionSite(scope, "attention", number, normalised=recipe.get("softmax", True))
    if kind in ("can", "din"):
        yield HiddenSite(
            scope, "attention net", number, width=recipe["hidden"], rate="attention_rate"
        )
    if kind == "can":
        heads, initial = recipe["heads"], recipe["gate_init"]
        fields = dimension_fields(schema, recipe["width"], heads)
        yield GateSite(scope, "gates", number, fields=fields, heads=heads, initial=initial)
        yield HiddenSite(scope, "gate net", number, width=recipe["hidden"], rate="gate_rate")
