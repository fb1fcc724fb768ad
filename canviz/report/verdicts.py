"""The sentence that each page opens with."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from canviz.analysis.attention import AttentionStudy, relation_classes
from canviz.analysis.bootstrap import Difference, Estimate
from canviz.analysis.doctor import stuck_phrase
from canviz.analysis.faithfulness import Faithfulness
from canviz.analysis.gate_health import STUCK
from canviz.analysis.heads import MIN_CONTRAST, HeadName, HeadStudy, contrasts
from canviz.analysis.relations import relations
from canviz.anatomy import UNLABELLED, Anatomy
from canviz.arrays import Array, ratio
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

RULES_NOTE = "The repeat-count rule, where shown, just counts how often the item is in the history."


def quality(areas: dict[str, float], cases: int, wording: Wording, held_out: bool) -> str:
    best = max(areas, key=areas.__getitem__)
    subject = f"The highest AUC of {len(areas)} models is {model_label(best)}'s"
    if len(areas) == 1:
        subject = f"{model_label(best)}'s AUC"
    return (
        f"{subject}{':' if len(areas) > 1 else ' is'} {areas[best]:.3f} on {cases:,} "
        f"{'held-out ' * held_out}cases. That is, it scores an item that was {wording.action} "
        f"above one that was not {areas[best]:.0%} of the time; guessing gives 50%."
    )


def coverage(result: dict[str, Any], wording: Wording) -> str:
    """What the metrics of `Explorer.evaluate` rest on."""
    examples, user = result["example_cases_left_out"], wording.user
    unknown = " canviz cannot tell whether the models were trained on these cases."
    if result["unknown_users"] is not None:
        unknown = (
            f" {result['unknown_users']:.1%} of the cases have a {user} that training never saw, "
            f"and {result['unknown_items']:.1%} an item outside the vocabulary."
        )
    left_out = result["users_left_out_of_gauc"]
    return (
        f"Measured on {count(result['cases'], 'case')} from {count(result['users'], user)}."
        + f" GAUC leaves out {count(left_out, user)} with only one outcome." * bool(left_out)
        + unknown
        + f" {count(examples, 'added example')} with short histories count in no metric."
        * bool(examples)
    )


def gates(model: str, states: Array, saturated: float, anatomy: Anatomy) -> str:
    stuck = np.isin(states, STUCK)
    if not stuck.any():
        return (
            f"None of {model_label(model)}'s {states.size} gates is stuck. {saturated:.0%} of gate "
            f"values are near 0 or 1{', but no gate stays there' * (saturated >= 0.005)}."
        )
    sentence = f"In {model_label(model)}, {stuck_phrase(states, anatomy)}."
    if len(states) == 1:
        return sentence
    worst = int(stuck.sum(1).argmax())
    where = (
        f" of the {quoted(anatomy.unit_names[worst])} {'unit' if anatomy.has_heads else 'field'}"
    )
    return f"{sentence} At worst, {stuck_phrase(states[worst], anatomy, where)}."


def reliance(subject: str, price: Difference) -> str:
    """`subject` is the experiment, such as "Freezing every gate at its mean"."""
    gap = price.auc
    if math.isnan(gap.low):
        return f"{subject} changes AUC by {signed(gap.value, 4)}, with {interval(gap)}."
    verb = {-1: "lowers AUC", 0: "makes no detectable difference to AUC", 1: "raises AUC"}[gap.sign]
    return f"{subject} {verb}: {signed(gap.value, 4)} ({interval(gap)})."


def auc_change(row: Mapping[str, float]) -> str:
    """Words that follow a cause, from a row with `auc_change`, `low` and `high`."""
    if not row["auc_change"]:
        return "leaves AUC as it is"
    gap = Estimate(row["auc_change"], row["low"], row["high"], math.nan)
    return f"changes AUC by {with_interval(gap)}"


def heads(model: str, study: HeadStudy, schema: Schema, anatomy: Anatomy) -> str:
    units = anatomy.unit_names
    label, total = model_label(model), study.mean.size
    if study.mean.shape[1] == 1:
        return f"{label} has one head, so there is nothing for it to differ from."
    if earned := study.names_earned(schema):
        several = len(units) > 1
        names = [
            f"head {e.head + 1}{f' of {quoted(units[e.unit])}' * several} "
            f"is a {e.name} ({_against_the_others(study, e, schema)})"
            for e in earned
        ]
        caveat = (
            " If heads gate different fields, that alone can do this: label them with gate_fields=."
        )
        verb = "stands" if len(earned) == 1 else "stand"
        return f"{len(earned)} of {label}'s {total} heads {verb} out: {listed(names)}." + caveat * (
            UNLABELLED in anatomy.gate_units[0].fields
        )
    strongest = float(np.nan_to_num(contrasts(study.effect)).max())
    if math.isinf(study.bar):
        return (
            f"The largest contrast between {label}'s heads is {strongest:.2f}. A recording cannot "
            "be tested against re-initialised networks, so no head is named."
        )
    sentence = f"No sign of specialisation among {label}'s {total} heads"
    shared = np.nan_to_num(study.effect.mean((0, 2)))
    relation = int(np.abs(shared).argmax())
    if abs(shared[relation]) >= MIN_CONTRAST:
        sentence += (
            f": on average they {'open' if shared[relation] > 0 else 'close'} by "
            f"{abs(shared[relation]):.2f} for {quoted(relations(schema)[relation].name)}"
        )
    return (
        f"{sentence}. The largest contrast between heads is {strongest:.2f}; "
        f"a name needs over {study.bar:.2f}."
    )


def _against_the_others(study: HeadStudy, earned: HeadName, schema: Schema) -> str:
    effects = study.effect[earned.unit, earned.relation]
    others = np.delete(effects, earned.head).mean()
    return (
        f"its gates move by {signed(effects[earned.head])} for "
        f"{quoted(relations(schema)[earned.relation].name)}, the others' by {signed(others)}"
    )


def attention(studies: dict[str, AttentionStudy], schema: Schema, sequences: list[int]) -> str:
    parts = []
    for model, study in studies.items():
        got, due = (sums[sequences].sum(0) for sums in (study.relation_got, study.relation_due))
        if not due.sum():
            return (
                "No sequence here has five behaviours, so there is no spread of attention to see."
            )
        lift = np.where(due > _NOTABLE_SHARE * due.sum(), ratio(got, due), 0)
        best = int(lift.argmax())
        favoured = quoted(relation_classes(schema)[best])
        top = study.top_share_sum[sequences].sum() / study.sequences[sequences].sum()
        favours = f"gives {favoured} behaviours {lift[best]:.1f} times an even share of attention"
        if lift[best] < 1.1:
            favours = "favours no relation to the candidate"
        parts.append(
            f"{model_label(model)} {favours}; its top behaviour takes {percent(top)} on average."
        )
    return " ".join(parts)


def faithfulness(studies: dict[str, Faithfulness]) -> str:
    measured = {model: study for model, study in studies.items() if len(study.case)}
    if not measured:
        return "No sequence here has five behaviours, so attention cannot be tested."
    shares = [
        f"{percent(s.top_agrees.mean())} of {model_label(m)}'s sequences"
        for m, s in measured.items()
    ]
    first = next(iter(measured.values()))
    return (
        "The most attended behaviour is also the one that moves the score most in "
        f"{listed(shares)}; chance would give {percent(first.chance.mean())}."
    )
