"""The sentence that each page opens with."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from canviz.analysis.attention import MIN_LENGTH, MIN_SEQUENCES, AttentionStudy, relation_classes
from canviz.analysis.bootstrap import Difference, Estimate
from canviz.analysis.doctor import router_phrase, stuck_phrase
from canviz.analysis.faithfulness import Faithfulness
from canviz.analysis.gate_health import MIN_BEHAVIOURS, STUCK, GateHealth
from canviz.analysis.heads import MIN_CONTRAST, MIN_USERS, HeadName, HeadStudy, contrasts
from canviz.analysis.relations import relations
from canviz.analysis.thresholds import Thresholds
from canviz.arrays import ratio
from canviz.capabilities import UNLABELLED, Capabilities
from canviz.data.schema import Schema
from canviz.report.wording import (
    Wording,
    count,
    interval,
    listed,
    model_label,
    percent,
    quoted,
    signed,
    with_interval,
)

_NOTABLE_SHARE = 0.002
_FAVOURED = 1.1  # times an even share

RULES_NOTE = (
    "The three rules use no model: they score a case by how often its item is in the history, by "
    "how common the item is, or by how long the history is. A reversed rule scores less as higher."
)


def coverage(result: dict[str, Any], wording: Wording) -> str:
    """What the metrics of `Explorer.evaluate` rest on."""
    examples, user = result["example_cases_left_out"], wording.user
    parts = [f"Measured on {count(result['cases'], 'case')} from {count(result['users'], user)}."]
    trained_here = result["unknown_items"] is not None
    if trained_here and result["unknown_users"] is None:
        parts = [f"Measured on {count(result['cases'], 'case')}, which name no {user}."]
    elif left_out := result["users_left_out_of_gauc"]:
        parts.append(f"GAUC leaves out {count(left_out, user)} with only one outcome.")
    if not trained_here:
        parts.append(
            "canviz cannot tell whether the models were trained on these cases. Popularity is how "
            "often the item is the candidate among them."
        )
    elif result["unknown_users"] is None:
        parts.append(f"{result['unknown_items']:.1%} have an item outside the vocabulary.")
    else:
        parts.append(
            f"{result['unknown_users']:.1%} of the cases have a {user} that training never saw, "
            f"and {result['unknown_items']:.1%} an item outside the vocabulary."
        )
    if examples:
        parts.append(f"No metric counts the {count(examples, 'added example')} of short histories.")
    return " ".join(parts)


def gates(
    model: str, health: GateHealth, thresholds: Thresholds, capabilities: Capabilities
) -> str:
    """How many of the gates that could be judged are stuck, and which could not be."""
    label, judged, unjudged = (
        model_label(model),
        health.judged,
        unjudged_gates(health, capabilities),
    )
    if not judged.any():
        return f"None of {label}'s gates could be judged on these cases: {unjudged}."
    all_states, scope = health.states(thresholds), " that could be judged" if unjudged else ""
    sites = [
        (site, states)
        for site, states in zip(
            capabilities.gates, capabilities.by_gate_site(all_states), strict=True
        )
        if states[0] is not None
    ]
    states = all_states[judged]
    if np.isin(states, STUCK).any():
        worst, its_states = max(sites, key=lambda pair: np.isin(pair[1], STUCK).mean())
        only = worst if len(sites) == 1 else None
        sentences = [f"In {label}, {stuck_phrase(states, only, scope)}."]
        if worst.experts:
            sentences.append(f"The router {quoted(worst.scope)} {router_phrase(its_states)}.")
        elif len(sites) > 1:
            noun = "field" if capabilities.attended_fields else "unit"
            where = f" of the {quoted(worst.scope)} {noun}"
            sentences.append(f"At worst, {stuck_phrase(its_states, worst, where)}.")
    else:
        shut, opened = health.shut[judged], health.open[judged]
        saturated = np.average(shut + opened, weights=health.behaviours[judged])
        moving = saturated >= 0.005 and max(shut.max(), opened.max()) < thresholds.stuck
        plain = all(site.limits == (0, 1) and not site.experts for site in capabilities.gates)
        sentences = [
            f"None of {label}'s {states.size} gates{scope} is stuck.",
            f"{saturated:.0%} of gate values are near {'0 or 1' if plain else 'an end'}"
            f"{', but no gate stays at one end' if moving else ''}.",
        ]
    if unjudged:
        sentences.append(f"The other {health.mean.size - states.size} were not judged: {unjudged}.")
    return " ".join(sentences)


def unjudged_gates(health: GateHealth, capabilities: Capabilities) -> str:
    """Why some gates have no state, as a clause. Empty if all have one."""
    if health.judged.all():
        return ""
    if all(site.sequence is None for site in capabilities.gates):
        return f"{count(int(health.cases), 'case')} is under the {MIN_BEHAVIOURS} that are needed"
    by_site = zip(capabilities.gates, capabilities.by_gate_site(health.behaviours), strict=True)
    short = [
        f"{quoted(site.scope)} has "
        + count(int(seen[0]), "case" if site.sequence is None else "behaviour")
        for site, seen in by_site
        if seen[0] < MIN_BEHAVIOURS
    ]
    return f"{listed(short)}, and a unit needs {MIN_BEHAVIOURS}"


def reliance(subject: str, price: Difference) -> str:
    """`subject` is the experiment, such as "Freezing every gate at its mean"."""
    gap = price.auc
    if math.isnan(gap.value):
        return f"{subject} cannot be measured in AUC: these cases all have the same outcome."
    if math.isnan(gap.low):
        return f"{subject} changes AUC by {signed(gap.value, 4)}, with {interval(gap)}."
    verb = {-1: "lowers AUC", 0: "makes no detectable difference to AUC", 1: "raises AUC"}[gap.sign]
    return f"{subject} {verb}: {signed(gap.value, 4)} ({interval(gap)})."


def auc_change(row: Mapping[str, float]) -> str:
    """Words that follow a cause, from a row with `auc_change`, `low` and `high`."""
    if math.isnan(row["auc_change"]):
        return "has an effect on AUC that these cases cannot measure"
    if not row["auc_change"]:
        return "leaves AUC as it is"
    gap = Estimate(row["auc_change"], row["low"], row["high"], math.nan)
    return f"changes AUC by {with_interval(gap)}"


def heads(model: str, study: HeadStudy, schema: Schema, capabilities: Capabilities) -> str:
    """Which heads earned a name, or why none did, and which could not be judged."""
    label, judged = model_label(model), study.judged
    if study.mean.shape[1] == 1:
        return f"{label} has one head, so there is nothing for it to differ from."
    why = f"no relation to the candidate both holds and fails to hold for {MIN_USERS} users"
    if not judged.any():
        return f"{label}'s heads could not be judged: {why}."
    if earned := study.names_earned(schema):
        sentence = _named_heads(label, study, earned, schema, capabilities)
    else:
        sentence = _unnamed_heads(label, study, schema)
    left_out = [
        quoted(name)
        for name, seen in zip(capabilities.gate_scopes, judged, strict=False)
        if not seen
    ]
    if left_out:
        sentence += f" The heads of {listed(left_out)} were not judged: there, {why}."
    return sentence


def _named_heads(
    label: str, study: HeadStudy, earned: list[HeadName], schema: Schema, capabilities: Capabilities
) -> str:
    units, names = capabilities.gate_scopes, []
    for role in earned:
        unit = f" of {quoted(units[role.site])}" if len(study.mean) > 1 else ""
        evidence = _against_the_others(study, role, schema)
        names.append(f"head {role.head + 1}{unit} is a {role.name} ({evidence})")
    verb = "stands" if len(earned) == 1 else "stand"
    sentence = f"{len(earned)} of {label}'s {study.mean.size} heads {verb} out: {listed(names)}."
    if UNLABELLED in capabilities.gates[0].fields:
        sentence += (
            " If heads gate different fields, that alone can do this: label them with gate_fields=."
        )
    return sentence


def _unnamed_heads(label: str, study: HeadStudy, schema: Schema) -> str:
    strongest = float(np.nan_to_num(contrasts(study.effect)).max())
    if math.isinf(study.bar):
        return (
            f"The largest contrast between {label}'s heads is {strongest:.2f}. A recording cannot "
            "be tested against re-initialised networks, so no head is named."
        )
    sentence = f"No sign of specialisation among {label}'s {study.mean[study.judged].size} heads"
    shared, noise = (part[study.judged].mean((0, 2)) for part in (study.effect, study.error))
    shared = np.where(np.abs(shared) > 2 * noise, shared, 0)
    relation = int(np.abs(shared).argmax())
    if abs(shared[relation]) >= MIN_CONTRAST:
        sentence += (
            f": on average they {'open' if shared[relation] > 0 else 'close'} by "
            f"{abs(shared[relation]):.2f} for {quoted(relations(schema)[relation].name)}"
        )
    unmet = f"; a name needs over {study.bar:.2f}"
    if strongest > study.bar:
        unmet = ", but that head's effect is within three standard errors of zero"
    return f"{sentence}. The largest contrast between heads is {strongest:.2f}{unmet}."


def _against_the_others(study: HeadStudy, earned: HeadName, schema: Schema) -> str:
    effects = study.effect[earned.site, earned.relation]
    others = np.delete(effects, earned.head).mean()
    return (
        f"its gates move by {signed(effects[earned.head])} for "
        f"{quoted(relations(schema)[earned.relation].name)}, the others' by {signed(others)}"
    )


def attention(studies: dict[str, AttentionStudy], schema: Schema, sequences: list[int]) -> str:
    """What each model's attention favours, and how concentrated it is, in these sequences."""
    parts = []
    for model, study in studies.items():
        label, long = model_label(model), int(study.sequences[sequences].sum())
        if long < MIN_SEQUENCES:
            return f"Attention could not be judged: {few_sequences(long)}."
        got, due = (sums[sequences].sum(0) for sums in (study.relation_got, study.relation_due))
        if not got.sum():
            parts.append(f"{label} gives no attention to any behaviour.")
            continue
        lift = np.nan_to_num(ratio(got, due))
        best = int(np.where(due > _NOTABLE_SHARE * due.sum(), lift, 0).argmax())
        favoured = quoted(relation_classes(schema)[best])
        top = study.top_share_sum[sequences].sum() / long
        favours = f"gives {favoured} behaviours {lift[best]:.1f} times an even share of attention"
        if lift[best] < _FAVOURED:
            relation = "relation" if lift.max() < _FAVOURED else "common relation"
            favours = f"favours no {relation} to the candidate"
        parts.append(f"{label} {favours}; its top behaviour takes {percent(top)} on average.")
    return " ".join(parts)


def few_sequences(long: int) -> str:
    """Why attention was not judged on this many long enough sequences, as a clause."""
    return (
        f"that takes {MIN_SEQUENCES} sequences of {MIN_LENGTH} or more behaviours, and these "
        f"cases have {long or 'none'}"
    )


def faithfulness(studies: dict[str, Faithfulness]) -> str:
    """How often attention and the measured effect pick the same behaviour, against chance."""
    longest = max(len(study.case) for study in studies.values())
    if longest < MIN_SEQUENCES:
        return f"Attention could not be tested: {few_sequences(longest)}."
    tested = {m: s for m, s in studies.items() if s.testable.sum() >= MIN_SEQUENCES}
    sentences = [
        f"{model_label(model)}'s attention could not be tested: it is even, or no behaviour moves "
        "the score more than another."
        for model in studies
        if model not in tested
    ]
    if tested:
        shares = [
            f"{percent(s.top_agrees[s.testable].mean())} of {model_label(m)}'s sequences"
            for m, s in tested.items()
        ]
        chances = dict.fromkeys(percent(s.chance[s.testable].mean()) for s in tested.values())
        sentences.insert(
            0,
            "The most attended behaviour is also the one that moves the score most in "
            f"{listed(shares)}; chance would give {listed(list(chances))}.",
        )
    return " ".join(sentences)
