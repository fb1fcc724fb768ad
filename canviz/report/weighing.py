"""Sentences that weigh one model against another."""

import math

import pandas as pd

from canviz.analysis.bootstrap import Estimate
from canviz.capabilities import Capabilities
from canviz.report.wording import Wording, count, interval, listed, model_label, quoted, signed

LONG_HISTORY = 20
WORTHWHILE_GAIN = 0.001
ENOUGH_FIELDS = 8


def comparison(first: str, second: str, gap: Estimate) -> str:
    """A sentence on which of two models ranks better."""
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


def over_seeds(counts: list[int]) -> str:
    """Words that mark a figure as a mean over each recipe's seeds."""
    first, second = counts
    return f"over {first} seeds each" if first == second else f"over {first} and {second} seeds"


def seeds(
    first: str, second: str, gap: Estimate | None, counts: list[int], wording: Wording
) -> str:
    """A sentence on what the seeds allow to be said of two recipes."""
    if gap is None:
        return (
            f"Intervals come from resampling {wording.user}s. They leave out the variance between "
            "training seeds: another seed gives another pair of models."
        )
    return (
        f"The two recipes {over_seeds(counts)}, allowing for seeds and "
        f"{wording.user}s: {comparison(first, second, gap)}"
    )


def slices(first: str, second: str, table: pd.DataFrame) -> str:
    """A sentence on the slices in which either model wins."""
    tested = table[table["better"] != "too few"]
    if tested.empty:
        return "No slice has enough users, and enough of each outcome, to compare the models on."
    opening = f"Allowing for the {count(len(tested), 'slice')} tried,"
    if not tested["better"].isin([first, second]).any():
        return f"{opening} neither model is detectably better in any."
    clauses = []
    for model in (first, second):
        won = tested["difference"][tested["better"] == model].abs()
        most = f", by most in {quoted(won.idxmax())} ({won.max():.4f} AUC)" if len(won) else ""
        clauses.append((-len(won), f"{model_label(model)} wins in {len(won) or 'none'}{most}"))
    return f"{opening} {'; '.join(clause for _, clause in sorted(clauses))}."


def costs(first: str, second: str, gap: Estimate, ratios: pd.Series, basis: str = "") -> str:
    """The gain beside the cost. `basis` says what the gap is a mean over, if it is one."""
    one, other = model_label(first), model_label(second)
    gain = "shows no detectable gain"
    if math.isnan(gap.low):
        gain = f"differs by an untested {signed(gap.value, 4)} AUC"
    elif gap.sign:
        gain = f"{'gains' if gap.sign > 0 else 'loses'} {abs(gap.value):.4f} AUC"
    opening = f"On average {basis}, against" if basis else "Against"
    cost = f", for {multiples(ratios)}." if ratios.notna().any() else ". Its cost is unknown."
    return f"{opening} {other}, {one} {gain}{cost}"


def multiples(ratios: pd.Series) -> str:
    """The known ratios of one model's costs to another's, in words."""
    words = {
        "parameters": "parameters",
        "training_seconds": "training time",
        "latency_ms": "latency",
    }
    return listed([f"{ratio:.2f} times the {words[n]}" for n, ratio in ratios.dropna().items()])


def advice(
    models: dict[str, Capabilities], gap: Estimate | None, mean_history: float, basis: str = ""
) -> list[str]:
    """Rules of thumb, held against this data.

    `gap` is the first model minus the second, or None where AUC cannot judge them. `basis` says
    what it is a mean over, if it is one.
    """
    lines = []
    for sign, (name, capabilities), rival in zip(
        (1, -1), models.items(), reversed(models), strict=True
    ):
        label, other = model_label(name), models[rival]
        if capabilities.has_behaviour_gates and not other.has_behaviour_gates:
            long = "above" if mean_history > LONG_HISTORY else "not above"
            lines.append(
                f"A gated CAN tends to need a mean history above {LONG_HISTORY}. Here it is "
                f"{mean_history:.1f}: {long} that."
            )
            gain = f"It tends to need a gain of {WORTHWHILE_GAIN} AUC to pay for its cost."
            if gap is None:
                lines.append(f"{gain} These cases cannot tell whether it does.")
            else:
                mean = f", the mean {basis}," if basis else ""
                lines.append(
                    f"{gain} {label}'s {signed(sign * gap.value, 4)} over {model_label(rival)}"
                    f"{mean} {_pays(sign * gap.low, sign * gap.high)}."
                )
        if fields := len(capabilities.attended_fields):
            lines.append(
                f"{label} tends to need at least {ENOUGH_FIELDS} fields. With its histories it has "
                f"{fields}: {'enough' if fields >= ENOUGH_FIELDS else 'too few'}."
            )
    return lines


def _pays(*ends: float) -> str:
    if math.isnan(ends[0]):
        return "rests on too few users to test"
    if min(ends) >= WORTHWHILE_GAIN:
        return "clears that"
    if max(ends) < WORTHWHILE_GAIN:
        return "falls short, so it does not pay here"
    return "may or may not reach that: more test users or seeds would tell"
