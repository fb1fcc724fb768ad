"""From measurements to findings, each with a remedy that a recipe can hold."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from canviz.analysis.attention import AttentionStudy
from canviz.analysis.gate_health import STUCK, GateHealth
from canviz.analysis.thresholds import Thresholds
from canviz.analysis.vitals import Vitals
from canviz.architecture import Architecture
from canviz.arrays import Array
from canviz.data.schema import Schema

UNMOVED = 0.02  # a gate this near its initial value, in mean and spread, never left it


@dataclass(frozen=True)
class Finding:
    kind: str
    unit: str | None
    fault: bool  # else a note
    message: str
    remedy: dict[str, float | bool]  # recipe options

    @property
    def remedy_lines(self) -> list[str]:
        return [f"{key} = {str(value).lower()}" for key, value in self.remedy.items()]

    @property
    def advice(self) -> str:
        return f"{self.message} Try {', '.join(self.remedy_lines)}."


def nan_finding(tensors: list[str], recipe: Mapping[str, Any]) -> Finding:
    listed = ", ".join(tensors[:3]) + f" and {len(tensors) - 3} more" * (len(tensors) > 3)
    message = f"The weights hold NaN or infinite values, in {listed}."
    return Finding("nan_weights", None, True, message, _slower(recipe, "learning_rate", 10))


def gate_findings(
    health: GateHealth,
    architecture: Architecture,
    schema: Schema,
    recipe: Mapping[str, Any],
    thresholds: Thresholds,
) -> Iterator[Finding]:
    unmoved = (np.abs(health.mean - architecture.gate_init) < UNMOVED) & (health.spread < UNMOVED)
    for sequence, states, still in zip(
        schema.sequences, health.states(thresholds), unmoved, strict=True
    ):
        where = f" in the “{sequence.name}” unit" * (len(schema.sequences) > 1)
        stuck = np.isin(states, STUCK)
        if stuck.any():
            message = f"{stuck_phrase(states, architecture, where)}."
            fault = bool(stuck.mean() > thresholds.fault)
            yield Finding("stuck_gates", sequence.name, fault, message, _unstick(recipe))
        if still.any() and states[0] is not None:
            message = (
                f"{still.sum()} of {len(still)} gates{where} never left their initial value of "
                f"{architecture.gate_init:g}."
            )
            remedy = {"gate_rate": _round(recipe.get("gate_rate", 0) * 3) or 0.3}
            yield Finding("unmoved_gates", sequence.name, False, message, remedy)


def stuck_phrase(states: Array, architecture: Architecture, where: str = "") -> str:
    """For example: 11 of 64 gates are stuck shut, 9 of them in head 3."""
    shut, opened = (int((states == state).sum()) for state in STUCK)
    total = shut + opened
    how = f" ({shut} shut, {opened} open)" if shut and opened else " shut" if shut else " open"
    phrase = f"{total} of {states.size} gates{where} {'is' if total == 1 else 'are'} stuck{how}"
    if architecture.heads == 1 or states.size > architecture.width:
        return phrase
    by_head = np.bincount(architecture.dimension_heads, np.isin(states.ravel(), STUCK))
    share = "all" if by_head.max() == total else f"{by_head.max():.0f}"
    return f"{phrase}, {f'{share} of them ' * (total > 1)}in head {by_head.argmax() + 1}"


def attention_findings(
    study: AttentionStudy, schema: Schema, recipe: Mapping[str, Any], thresholds: Thresholds
) -> Iterator[Finding]:
    for sequence, total, count in zip(
        schema.sequences, study.top_share_sum, study.sequences, strict=True
    ):
        if count and total / count > thresholds.collapsed:
            message = (
                f"Attention has collapsed in the “{sequence.name}” unit: on average one behaviour "
                f"takes {total / count:.0%} of it."
            )
            remedy = _slower(recipe, "attention_rate", 4)
            yield Finding("collapsed_attention", sequence.name, False, message, remedy)


def dead_unit_findings(
    vitals: Vitals,
    architecture: Architecture,
    schema: Schema,
    recipe: Mapping[str, Any],
    thresholds: Thresholds,
) -> Iterator[Finding]:
    layers: list[tuple[str | None, str, str, Array]] = [
        (None, "the tower", "learning_rate", vitals.tower_active)
    ]
    for sequence, active in zip(schema.sequences, vitals.unit_active, strict=True):
        attention, gates = np.split(active, [architecture.hidden])
        if active.any():  # else no case had this sequence
            name = sequence.name
            layers.append((name, f"the “{name}” attention net", "attention_rate", attention))
            layers.append((name, f"the “{name}” gate net", "gate_rate", gates))
    for unit, layer, rate, active in layers:
        if len(active) and (~active).mean() > thresholds.dead:
            message = (
                f"{(~active).sum()} of {len(active)} hidden units in {layer} never fire "
                f"on {int(vitals.cases):,} cases."
            )
            yield Finding("dead_units", unit, False, message, _slower(recipe, rate, 3))


def _unstick(recipe: Mapping[str, Any]) -> dict[str, float | bool]:
    """Undo whatever in the recipe pushes gates to an end, or else penalise their logits."""
    remedy: dict[str, float | bool] = {}
    if recipe.get("temperature", 1) < 0.5:
        remedy["temperature"] = 1.0
    if not 0.1 <= recipe.get("gate_init", 0.2) <= 0.9:
        remedy["gate_init"] = 0.2
    if recipe.get("gate_rate", 0) > 1:
        remedy["gate_rate"] = 0.3
    return remedy or {"gate_penalty": _round(recipe.get("gate_penalty", 0) * 10) or 0.001}


def _slower(recipe: Mapping[str, Any], option: str, factor: int) -> dict[str, float | bool]:
    return {option: _round(recipe[option] / factor)}


def _round(value: float) -> float:
    return float(f"{value:.2g}")
