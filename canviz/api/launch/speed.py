"""The latency checks."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import pandas as pd

from canviz.api.launch.exporting import exported
from canviz.api.launch.subject import Subject
from canviz.api.result import Result
from canviz.arrays import Array
from canviz.charts.curves import Curve, setting_curves
from canviz.charts.style import NEUTRAL
from canviz.data.batch import Batch
from canviz.report.wording import count
from canviz.serving import latency

RUNS = 150
SECONDS = {1: 0.5, 10: 0.7, 100: 2, 1_000: 6}  # for each way, so that a check stays short
_WAYS = {True: "once a user", False: "for every candidate"}

Requests = Callable[[Batch, Array, bool], latency.Request]


def in_torch(subject: Subject) -> Result:
    ways = (True, False) if subject.space.anatomy(subject.name).quick else (False,)
    return _timed(subject, "torch", partial(latency.torch_request, subject.model), ways, 1.5)


def in_onnx(subject: Subject) -> Result:
    graphs = {reuse: exported(subject, reuse) for reuse in (False, True)}

    def request(case: Batch, items: Array, reuse: bool) -> latency.Request:
        return latency.onnx_request(graphs[reuse], case, items, reuse)

    return _timed(subject, "onnxruntime", request, (True, False), 1)


def _timed(
    subject: Subject, runtime: str, request: Requests, ways: tuple[bool, ...], patience: float
) -> Result:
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
        f"In {runtime}, {subject.label} scores 1,000 candidates in {best['median_ms']:.1f} "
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
    return Result(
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
        f"{count(latency.threads(), 'CPU thread')} of this machine, as busy as it is now. "
        f"A 99th percentile is given only from {latency.RUNS_FOR_A_TAIL} runs or more."
        + " This model cannot reuse the user's side."
        * (len(ways) == 1),
    )
