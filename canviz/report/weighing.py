"""Sentences that weigh one model against another."""

import math

import pandas as pd

from canviz.analysis.bootstrap import Estimate
from canviz.anatomy import Anatomy
from canviz.report.wording import Wording, count, interval, listed, model_label, quoted, signed

LONG_HISTORY = 20
WORTHWHILE_GAIN = 0.001
ENOUGH_FIELDS = 8


def comparison(first: str, second: str, gap: Estimate) -> str:
    one, other = model_label(first), model_label(second)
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


def seeds(
    first: str, second: str, gap: Estimate | None, counts: list[int], wording: Wording
) -> str:
    if gap is None:
        return (
            f"Intervals come from resampling {wording.user}s. They leave out the variance between "
            "training seeds: another seed gives another pair of models."
        )
    return (
        f"Over {counts[0]} and {counts[1]} seeds of the two recipes, allowing for seeds and "
        f"{wording.user}s: {comparison(first, second, gap)}"
    )


def slices(first: str, second: str, table: pd.DataFrame) -> str:
    tested = table[table["better"] != "too few"]
    if tested.empty:
        return "Every slice has too few users to compare the models on."
    opening = f"Allowing for the {count(len(tested), 'slice')} tried,"
    if not tested["better"].isin([first, second]).any():
        return f"{opening} neither model is detectably better in any."
    clauses = []
    for model in (first, second):
        won = tested["difference"][tested["better"] == model].abs()
        most = f", by most in {quoted(won.idxmax())} ({won.max():.4f} AUC)" if len(won) else ""
        clauses.append((-len(won), f"{model_label(model)} wins in {len(won) or 'none'}{most}"))
    return f"{opening} {'; '.join(clause for _, clause in sorted(clauses))}."


def costs(first: str, second: str, gap: Estimate, ratios: pd.Series) -> str:
    one, other = model_label(first), model_label(second)
    words = {
        "parameters": "parameters",
        "training_seconds": "training time",
        "latency_ms": "latency",
    }
    known = [f"{ratio:.2f} times the {words[name]}" for name, ratio in ratios.dropna().items()]
    gain = f"{('shows no detectable gain', 'gains', 'loses')[gap.sign]}"
    gain += f" {abs(gap.value):.4f} AUC" * bool(gap.sign)
    if math.isnan(gap.low):
        gain = f"differs by an untested {signed(gap.value, 4)} AUC"
    return f"Against {other}, {one} {gain}" + (
        f", for {listed(known)}." if known else ". Its cost is unknown."
    )


def advice(models: dict[str, Anatomy], gap: Estimate, mean_history: float) -> list[str]:
    """Rules of thumb, held against this data. `gap` is the first model minus the second."""
    lines = []
    for sign, (name, anatomy), rival in zip((1, -1), models.items(), reversed(models), strict=True):
        label, other = model_label(name), models[rival]
        if anatomy.has_heads and not other.has_heads:
            long = "above" if mean_history > LONG_HISTORY else "not above"
            lines.append(
                f"A gated CAN tends to need a mean history above {LONG_HISTORY}. Here it is "
                f"{mean_history:.1f}: {long} that."
            )
            low, high = sorted((sign * gap.low, sign * gap.high))
            outcome = "may or may not reach that: more test users or seeds would tell"
            if math.isnan(low):
                outcome = "rests on too few users to test"
            elif low >= WORTHWHILE_GAIN:
                outcome = "clears that"
            elif high < WORTHWHILE_GAIN:
                outcome = "falls short, so it does not pay here"
            lines.append(
                f"It tends to need a gain of {WORTHWHILE_GAIN} AUC to pay for its cost. {label}'s "
                f"{signed(sign * gap.value, 4)} over {model_label(rival)} {outcome}."
            )
        if fields := len(anatomy.attended_fields):
            lines.append(
                f"{label} tends to need at least {ENOUGH_FIELDS} fields. With its histories it has "
                f"{fields}: {'enough' if fields >= ENOUGH_FIELDS else 'too few'}."
            )
    return lines
