"""The latency checks."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import pandas as pd

from canviz.arrays import Array
from canviz.charts.curves import Curve, setting_curves
from canviz.charts.style import NEUTRAL
from canviz.data.batch import Batch
from canviz.launch.exporting import checked
from canviz.launch.subject import Subject
from canviz.report.result import Measurement
from canviz.report.wording import count
from canviz.serving import latency

RUNS = 150
SECONDS = {1: 0.5, 10: 0.7, 100: 2, 1_000: 6}  # for each way, so that a check stays short
_WAYS = {True: "once a user", False: "for every candidate"}

Requests = Callable[[Batch, Array, bool], latency.Request]


def in_torch(subject: Subject) -> Measurement:
    """The time that a request takes in torch, with and without reusing the user's side."""
    request = partial(latency.torch_request, subject.model)
    if subject.space.capabilities(subject.name).separable:
        return _timed(subject, f"In torch, {subject.label}", request, (True, False), 1.5)
    note = "With this model, canviz cannot reuse the user's side."
    return _timed(subject, f"In torch, {subject.label}", request, (False,), 1.5, note)


def in_onnx(subject: Subject) -> Measurement:
    """The time that a request takes in onnxruntime, with the very file that is exported."""
    exported = checked(subject).exported
    run = exported.runner()

    def request(case: Batch, items: Array, _reuse: bool) -> latency.Request:
        return partial(run, latency.onnx_inputs(exported, case, items))

    note = (
        "This is the file that the export gives. It takes the history once for each candidate, "
        "and making its inputs is not timed."
    )
    who = f"In onnxruntime, {subject.label}'s exported file"
    return _timed(subject, who, request, (False,), 1.5, note)


def _timed(
    subject: Subject,
    who: str,
    request: Requests,
    ways: tuple[bool, ...],
    patience: float,
    note: str = "",
) -> Measurement:
    case, rows = latency.typical_case(subject.space.data), list[dict[str, Any]]()
    for done, size in enumerate(latency.CANDIDATES):
        subject.progress(
            f"Timing {count(size, 'candidate')}", (done + 0.5) / len(latency.CANDIDATES)
        )
        requests = {way: request(case, subject.space.catalogue.some(size), way) for way in ways}
        rows += [
            {
                "candidates": size,
                "history_read": _WAYS[way],
                "median_ms": t.median,
                "p99_ms": t.p99,
                "runs": t.runs,
            }
            for way, t in latency.time_requests(requests, RUNS, patience * SECONDS[size]).items()
        ]
    table = pd.DataFrame(rows)
    best, *plain = rows[-len(ways) :]
    tail = "" if math.isnan(best["p99_ms"]) else f" ({best['p99_ms']:.1f} at the 99th percentile)"
    sentence = (
        f"{who} scores 1,000 candidates in a median of {best['median_ms']:.1f} "
        f"ms{tail}, and one in {rows[0]['median_ms']:.2f} ms."
    )
    sentence += "".join(
        f" Without reusing the user's side, 1,000 take {p['median_ms']:.1f} ms." for p in plain
    )
    curves = [
        Curve(
            f"{words}, history read {_WAYS[way]}",
            table[column][table["history_read"] == _WAYS[way]],
            colour,
            dash,
        )
        for way, colour in zip(ways, (subject.colour, NEUTRAL), strict=False)
        for words, column, dash in (("median", "median_ms", "solid"), ("99th", "p99_ms", "dot"))
    ]
    sizes = [f"{size:,}" for size in latency.CANDIDATES]
    return Measurement(
        sentence,
        table,
        partial(
            setting_curves,
            sizes,
            curves,
            "Candidates",
            {"title": "Milliseconds", "type": "log", "dtick": 1},
        ),
        f"One {subject.space.wording.user} with {count(len(case.behaviours), 'behaviour')}, on "
        f"{count(latency.threads(), 'CPU thread')} of this machine, as busy as it was during the "
        f"check. A 99th percentile is given only from {latency.RUNS_FOR_A_TAIL} runs or more. "
        f"{note}".strip(),
    )
