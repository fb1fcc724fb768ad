"""The checks that change the network itself: 16-bit floats, and the static form."""

from collections.abc import Mapping
from functools import partial

import numpy as np
import pandas as pd

from canviz.analysis.bootstrap import Estimate
from canviz.analysis.thresholds import OPEN, SHUT
from canviz.arrays import Array
from canviz.charts.curves import intervals
from canviz.charts.fields import pair_matrix
from canviz.charts.style import HELPS, HURTS
from canviz.data.negatives import uniform
from canviz.data.splits import sample
from canviz.launch.subject import Subject
from canviz.model import Model, score_cases
from canviz.report.result import Measurement
from canviz.report.wording import count, interval, signed, with_interval
from canviz.serving.latency import time_requests, torch_request, typical_case

PRECISION_CASES = 4_000


def precision(subject: Subject) -> Measurement:
    """What rounding to FP16 and BF16 changes."""
    from canviz.serving.precision import FORMATS, Rounded

    rows = sample(subject.rows, PRECISION_CASES, seed=0)
    stored, rows_of_table = subject.space.run.logits[subject.name][rows], []
    for name in ("FP32", *FORMATS):
        model = Rounded(subject.ranker, name) if name in FORMATS else subject.model
        logits, saturated = _logits_and_saturation(subject, model, rows, name)
        failed = ~np.isfinite(logits)
        logits = np.where(failed, 0, logits)
        rows_of_table.append(
            {"format": name}
            | subject.change(rows, logits)
            | {"largest_logit_change": np.abs(logits - stored).max(), "overflows": failed.sum()}
            | ({"saturated": saturated} if model.capabilities.has_gates else {})
        )
    table = pd.DataFrame(rows_of_table)
    full, *halves = table.to_dict("records")
    changes = " and ".join(
        f"{signed(half['auc_change'], 5)} in {half['format']} ({interval(_gap(half), 5)})"
        for half in halves
    )
    sentence = f"With rounding emulated, {subject.label}'s AUC changes by {changes}."
    if "saturated" in full:
        shares = " and ".join(f"{half['saturated']:.2%}" for half in halves)
        sentence += f" Gate values near 0 or 1 go from {full['saturated']:.2%} to {shares}."
    for half in (half for half in halves if half["overflows"]):
        sentence += (
            f" {half['format']} overflows in {count(half['overflows'], 'case')}, where the logit "
            "is taken as 0."
        )
    shown = table.iloc[1:].set_index("format").rename(columns={"auc_change": "difference"})
    return Measurement(
        sentence,
        table,
        partial(intervals, shown, "Change in AUC", (HELPS, HURTS), "+.5~f"),
        f"{subject.basis(rows)} Every weight and every operation's result is rounded to the "
        "format, and sums within an operation stay 32-bit, as on a GPU. Speed is not measured.",
    )


def _gap(row: Mapping[str, float]) -> Estimate:
    return Estimate(row["auc_change"], row["low"], row["high"], np.nan)


def _logits_and_saturation(
    subject: Subject, model: Model, rows: Array, name: str
) -> tuple[Array, float]:
    logits, saturated, values = [], 0, 0
    for _, batch in subject.space.data.batches(rows, subject.progress, f"Scoring in {name}"):
        trace = model.trace(batch)
        logits.append(trace.logit)
        for gates in trace.gates:
            saturated += int(np.count_nonzero((gates.value < SHUT) | (gates.value > OPEN)))
            values += gates.value.size
    return np.concatenate(logits), saturated / max(values, 1)


def static_obstacle(subject: Subject) -> str | None:
    """Why `static` cannot be run, if it cannot."""
    if subject.space.lacks(subject.name, "fields"):
        return f"{subject.label} has no attention between fields, so it has no static form."
    return "This needs two users or more." if subject.space.data.cases.user_code.max() < 1 else None


def static(subject: Subject) -> Measurement:
    """What it costs to replace the attention between fields with a lookup table."""
    from canviz.serving.static_form import distil

    space, data = subject.space, subject.space.data
    rows = space.rows(None)
    draw = uniform(data.cases.user_code[rows], 0)
    fitted = draw <= np.median(np.unique(draw))
    fitting, testing = subject.some_of(rows[fitted]), subject.some_of(rows[~fitted])
    student, weights = distil(subject.ranker, data, fitting, subject.progress)
    case, items = typical_case(data), space.catalogue.some(1_000)
    models = {"As trained": subject.model, "Static": student}
    timings = time_requests({n: torch_request(m, case, items) for n, m in models.items()}, 60, 2)
    table = pd.DataFrame(
        {"form": name}
        | subject.change(testing, score_cases(model, data, testing))
        | {"median_ms": timings[name].median}
        for name, model in models.items()
    )
    before, after = table.to_dict("records")
    saved = 1 - after["median_ms"] / before["median_ms"]
    names = space.capabilities(subject.name).attended_fields
    return Measurement(
        f"The static form changes AUC by {with_interval(_gap(after))}, and took {abs(saved):.0%} "
        f"{'less' if saved > 0 else 'more'} time here: a median of {after['median_ms']:.1f} ms "
        f"against {before['median_ms']:.1f} for 1,000 candidates.",
        table,
        partial(
            pair_matrix,
            weights,
            names,
            "The table: what the row's field takes from the column's",
            True,
        ),
        f"The table is fitted to the model's own logits on {count(len(fitting), 'case')} from half "
        f"of the {space.wording.user}s, and tested on the other half. {subject.basis(testing)}",
    )
