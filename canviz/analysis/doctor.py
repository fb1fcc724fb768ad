"""From measurements to findings, each with a remedy: recipe options, or words if there is none."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from canviz.analysis.attention import MIN_SEQUENCES, AttentionStudy
from canviz.analysis.dead_units import DeadUnits
from canviz.analysis.gate_health import MIN_BEHAVIOURS, STUCK, GateHealth
from canviz.analysis.padding import PaddingStudy
from canviz.analysis.thresholds import Thresholds
from canviz.arrays import Array
from canviz.capabilities import Capabilities, GateSite
from canviz.data.schema import Schema

UNMOVED = 0.02  # a gate this near its initial value, in mean and spread, never left it
NOTABLE_PADDING = 0.01
NEAR_CHANCE = 0.55  # AUC
_IN_WORDS = {
    "stuck_gates": "a lower learning rate for the gate net, or a small penalty on its logits",
    "stuck_experts": "a load-balancing loss, or dropout on the router's weights",
    "dead_units": "a lower learning rate, or a leaky ReLU",
    "collapsed_attention": "a lower learning rate for the attention net",
    "attention_on_padding": "masking the padding, and training again",
    "near_chance": "more data or more epochs, after checking the label",
}

Recipe = Mapping[str, Any]
Remedy = dict[str, float | bool]


@dataclass(frozen=True)
class Finding:
    """Something that is wrong with a model, or worth knowing. `check --json` prints its fields."""

    kind: str
    unit: str | None  # the scope of the site that it is about
    fault: bool  # else a note
    message: str
    remedy: Remedy  # recipe options; none for a model that canviz did not train

    @property
    def remedy_lines(self) -> list[str]:
        """The remedy, as lines of TOML."""
        return [f"{key} = {str(value).lower()}" for key, value in self.remedy.items()]

    @property
    def advice(self) -> str:
        """The message, and what to try."""
        return f"{self.message} Try {', '.join(self.remedy_lines) or _IN_WORDS[self.kind]}."


def nan_finding(tensors: list[str], recipe: Recipe) -> Finding:
    """The fault of weights whose `tensors` are not finite."""
    listed = ", ".join(tensors[:3])
    if len(tensors) > 3:
        listed += f" and {len(tensors) - 3} more"
    message = f"The weights hold NaN or infinite values, in {listed}."
    return Finding("nan_weights", None, True, message, _slower(recipe, "learning_rate", 10))


def chance_findings(auc: float) -> Iterator[Finding]:
    """A note, if the `auc` is little better than chance."""
    if auc < NEAR_CHANCE:
        message = f"Its AUC of {auc:.3f} is under {NEAR_CHANCE}, so explanations may show noise."
        yield Finding("near_chance", None, False, message, {})


def gate_findings(
    health: GateHealth, capabilities: Capabilities, recipe: Recipe, thresholds: Thresholds
) -> Iterator[Finding]:
    """For each site. The fields of a built-in model share one gate layer, and get one finding."""
    initial = capabilities.gates[0].initial
    start = np.nan if initial is None else initial
    unmoved = (np.abs(health.mean - start) < UNMOVED) & (health.spread < UNMOVED)
    all_states = health.states(thresholds)
    by_site = capabilities.by_gate_site(all_states), capabilities.by_gate_site(unmoved)
    groups: list[tuple[GateSite | None, Array, Array]] = [(None, all_states, unmoved)]
    if capabilities.has_behaviour_gates or not capabilities.built_in:
        groups = list(zip(capabilities.gates, *by_site, strict=True))
    for site, states, still in groups:
        scope, stuck = site.scope if site else None, np.isin(states, STUCK)
        where = f" in the “{scope}” unit" if len(groups) > 1 else ""
        fault = bool(stuck.mean() > thresholds.fault)
        if site and site.experts and stuck.any():
            # One task may leave an expert to another. One that no router uses is wasted.
            alike = [
                s for other, s, _ in groups if other and other.experts and len(s) == len(states)
            ]
            wasted = bool((np.array(alike) == "stuck_shut").all(0).any())
            message = f"The router “{scope}” {router_phrase(states)}."
            yield Finding("stuck_experts", scope, fault or wasted, message, {})
        elif stuck.any():
            message = f"{stuck_phrase(states, site, where)}."
            yield Finding("stuck_gates", scope, fault, message, _unstick(recipe))
        if still.any() and states[0] is not None:
            message = (
                f"{still.sum()} of {still.size} gates{where} never left their initial value of "
                f"{start:g}."
            )
            remedy = {"gate_rate": _round(recipe.get("gate_rate", 0) * 3) or 0.3}
            yield Finding("unmoved_gates", scope, False, message, remedy)


def router_phrase(states: Array) -> str:
    """For example: almost never uses experts 1 and 3."""
    dead, dominant = (np.flatnonzero(states == state).tolist() for state in STUCK)
    if dominant:
        return f"sends almost everything to expert {dominant[0]}"
    numbers = " and ".join(filter(None, [", ".join(map(str, dead[:-1])), str(dead[-1])]))
    return f"almost never uses expert{'s' if len(dead) > 1 else ''} {numbers}"


def stuck_phrase(states: Array, site: GateSite | None, where: str = "") -> str:
    """For example: 11 of 64 gates are stuck shut, 9 of them in head 3. `site` is theirs, if they
    are all of one."""
    shut, opened = (int((states == state).sum()) for state in STUCK)
    total = shut + opened
    how = f" ({shut} shut, {opened} open)" if shut and opened else " shut" if shut else " open"
    phrase = f"{total} of {states.size} gates{where} {'is' if total == 1 else 'are'} stuck{how}"
    if site is None or site.heads == 1 or site.sequence is None or site.experts:
        return phrase
    by_head = np.bincount(site.dimension_heads, np.isin(states, STUCK))
    head = f"in head {by_head.argmax() + 1}"
    if total == 1:
        return f"{phrase}, {head}"
    share = "all" if by_head.max() == total else f"{by_head.max():.0f}"
    return f"{phrase}, {share} of them {head}"


def attention_findings(
    study: AttentionStudy, schema: Schema, recipe: Recipe, thresholds: Thresholds
) -> Iterator[Finding]:
    """A note on each sequence whose attention has collapsed onto one behaviour."""
    for sequence, total, count in zip(
        schema.sequences, study.top_share_sum, study.sequences, strict=True
    ):
        if count >= MIN_SEQUENCES and total / count > thresholds.collapsed:
            message = (
                f"Attention has collapsed in the “{sequence.name}” unit: on average one behaviour "
                f"takes {total / count:.0%} of it."
            )
            remedy = _slower(recipe, "attention_rate", 4)
            yield Finding("collapsed_attention", sequence.name, False, message, remedy)


def padding_findings(study: PaddingStudy, capabilities: Capabilities) -> Iterator[Finding]:
    """Weight on padding is harmless where it multiplies zeros and takes from nothing else."""
    share, moved = float(study.share), float(study.logit_change)
    if share >= NOTABLE_PADDING and (capabilities.normalised or not moved < 1e-6):
        message = f"Padding takes {share:.0%} of the attention, in histories that are not empty."
        if capabilities.rescores:
            gap = study.masked.auc
            message += (
                f" Taking that away moves the logit by {moved:.2f} on average, and AUC by "
                f"{gap.value:+z.4f}."
            )
        yield Finding("attention_on_padding", None, False, message, {})


def dead_unit_findings(
    study: DeadUnits,
    behaviours: Array,
    capabilities: Capabilities,
    recipe: Recipe,
    thresholds: Thresholds,
) -> Iterator[Finding]:
    """`behaviours` counts what each sequence's nets were shown. On too few, silence is no sign."""
    for site, fired in study.by_site(capabilities).items():
        seen = study.cases if site.sequence is None else behaviours[site.sequence]
        if seen >= MIN_BEHAVIOURS and (~fired).mean() > thresholds.dead:
            layer = f"“{site.scope}” {site.part}" if site.scope else site.part
            message = (
                f"{(~fired).sum()} of {len(fired)} hidden units in the {layer} never fire "
                f"on {int(study.cases):,} cases."
            )
            remedy = _slower(recipe, site.rate, 3)
            yield Finding("dead_units", site.scope or None, False, message, remedy)


def _unstick(recipe: Recipe) -> Remedy:
    """Undo whatever in the recipe pushes gates to an end, or else penalise their logits."""
    if not recipe:
        return {}
    remedy: Remedy = {}
    if recipe["temperature"] < 0.5:
        remedy["temperature"] = 1.0
    if not 0.1 <= recipe["gate_init"] <= 0.9:
        remedy["gate_init"] = 0.2
    if recipe["gate_rate"] > 1:
        remedy["gate_rate"] = 0.3
    return remedy or {"gate_penalty": _round(recipe["gate_penalty"] * 10) or 0.001}


def _slower(recipe: Recipe, option: str, factor: int) -> Remedy:
    return {option: _round(recipe[option] / factor)} if recipe else {}


def _round(value: float) -> float:
    return float(f"{value:.2g}")
