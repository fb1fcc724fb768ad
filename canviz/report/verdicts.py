"""The sentence that each page opens with."""

import math
from typing import Any

import numpy as np

from canviz.analysis.attention import AttentionStudy, relation_classes
from canviz.analysis.bootstrap import Difference
from canviz.analysis.doctor import stuck_phrase
from canviz.analysis.faithfulness import Faithfulness
from canviz.analysis.gate_health import STUCK
from canviz.analysis.heads import MIN_CONTRAST, HeadName, HeadStudy, contrasts
from canviz.analysis.relations import relations
from canviz.architecture import Architecture
from canviz.arrays import Array, ratio
from canviz.data.schema import Schema
from canviz.report.wording import Wording, count, interval, listed, model_label, quoted, signed

_NOTABLE_SHARE = 0.002


def quality(areas: dict[str, float], cases: int, wording: Wording) -> str:
    best = max(areas, key=areas.__getitem__)
    subject = f"The highest AUC of {len(areas)} models is {model_label(best)}'s"
    if len(areas) == 1:
        subject = f"{model_label(best)}'s AUC"
    return (
        f"{subject}{':' if len(areas) > 1 else ' is'} {areas[best]:.3f} on {cases:,} held-out "
        f"cases. That is, it scores an item that was {wording.action} above one that was not "
        f"{areas[best]:.0%} of the time; guessing gives 50%."
    )


def coverage(result: dict[str, Any], wording: Wording) -> str:
    """What the metrics of `Explorer.evaluate` rest on."""
    examples, user = result["example_cases_left_out"], wording.user
    return (
        f"Measured on {count(result['cases'], 'held-out case')} from "
        f"{count(result['users'], user)}. GAUC leaves out "
        f"{count(result['users_left_out_of_gauc'], user)} with only one outcome. "
        f"{result['unknown_users']:.1%} of the cases have a {user} that training never saw, and "
        f"{result['unknown_items']:.1%} an item outside the vocabulary."
    ) + f" {count(examples, 'added example')} with short histories count in no metric." * bool(
        examples
    )


def comparison(first: str, second: str, difference: Difference) -> str:
    one, other, gap = model_label(first), model_label(second), difference.auc
    if math.isnan(gap.low):
        return f"{one}'s AUC minus {other}'s is {signed(gap.value, 4)}, with {interval(gap)}."
    if not gap.sign:
        return (
            f"No detectable difference between {one} and {other}: {one} minus {other} is "
            f"{signed(gap.value, 4)} AUC ({interval(gap)})."
        )
    winner, loser = (one, other) if gap.sign > 0 else (other, one)
    low, high = sorted((abs(gap.low), abs(gap.high)))
    return (
        f"{winner} ranks better than {loser}, by {abs(gap.value):.4f} AUC "
        f"(95% interval {low:.4f} to {high:.4f})."
    )


def gates(
    model: str, states: Array, saturated: float, architecture: Architecture, schema: Schema
) -> str:
    stuck = np.isin(states, STUCK)
    if not stuck.any():
        return (
            f"None of {model_label(model)}'s {states.size} gates is stuck. {saturated:.0%} of gate "
            f"values are near 0 or 1{', but no gate stays there' * (saturated >= 0.005)}."
        )
    sentence = f"In {model_label(model)}, {stuck_phrase(states, architecture)}."
    if len(states) == 1:
        return sentence
    worst = int(stuck.sum(1).argmax())
    where = f" of the {quoted(schema.sequences[worst].name)} unit"
    return f"{sentence} At worst, {stuck_phrase(states[worst], architecture, where)}."


def reliance(subject: str, price: Difference) -> str:
    """`subject` is the experiment, such as "Freezing every gate at its mean"."""
    gap = price.auc
    if math.isnan(gap.low):
        return f"{subject} changes AUC by {signed(gap.value, 4)}, with {interval(gap)}."
    verb = {-1: "lowers AUC", 0: "makes no detectable difference to AUC", 1: "raises AUC"}[gap.sign]
    return f"{subject} {verb}: {signed(gap.value, 4)} ({interval(gap)})."


def heads(model: str, study: HeadStudy, schema: Schema) -> str:
    label, total = model_label(model), study.mean.size
    if study.mean.shape[1] == 1:
        return f"{label} has one head, so there is nothing for it to differ from."
    if earned := study.names_earned(schema):
        several = len(schema.sequences) > 1
        names = [
            f"head {e.head + 1}{f' of {quoted(schema.sequences[e.sequence].name)}' * several} "
            f"is a {e.name} ({_against_the_others(study, e, schema)})"
            for e in earned
        ]
        verb = "stands" if len(earned) == 1 else "stand"
        return f"{len(earned)} of {label}'s {total} heads {verb} out: {listed(names)}."
    strongest = float(np.nan_to_num(contrasts(study.effect)).max())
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
    effects = study.effect[earned.sequence, earned.relation]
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
            f"{model_label(model)} {favours}; its top behaviour takes {top:.0%} on average."
        )
    return " ".join(parts)


def faithfulness(studies: dict[str, Faithfulness]) -> str:
    measured = {model: study for model, study in studies.items() if len(study.case)}
    if not measured:
        return "No sequence here has five behaviours, so attention cannot be tested."
    shares = [
        f"{s.top_agrees.mean():.0%} of {model_label(m)}'s sequences" for m, s in measured.items()
    ]
    first = next(iter(measured.values()))
    return (
        "The most attended behaviour is also the one that moves the score most in "
        f"{listed(shares)}; chance would give {first.chance.mean():.0%}."
    )
