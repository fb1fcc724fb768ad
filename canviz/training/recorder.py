"""What training notes about itself: cheap readings on a small, fixed set of cases."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from torch import nn

from canviz.analysis.attention import attention_shares, top_shares
from canviz.analysis.thresholds import OPEN, SHUT
from canviz.anatomy import Anatomy
from canviz.arrays import ratio
from canviz.data.batch import Batch, Dataset
from canviz.data.splits import sample
from canviz.model import Trace
from canviz.training.watcher import Record

PROBE_CASES = 256
_GROUPS = {
    "gates": ("gates",),
    "attention": ("attention", "encoder", "evolver"),
    "embeddings": ("embeddings", "positions", "fallback"),
}


def parameter_group(name: str) -> str:
    """Which part of the ranker a parameter belongs to."""
    parts = name.split(".")
    return next((group for group, own in _GROUPS.items() if {*own} & {*parts}), "tower")


def gradient_norms(module: nn.Module, group: Callable[[str], str]) -> Record:
    squares: dict[str, float] = {}
    for name, parameter in module.named_parameters():
        if parameter.grad is not None:
            key = f"gradient_{group(name)}"
            squares[key] = squares.get(key, 0.0) + float(parameter.grad.norm()) ** 2
    return {key: total**0.5 for key, total in squares.items()}


def probe_batch(data: Dataset) -> Batch:
    return data.batch(sample(np.arange(len(data.cases)), PROBE_CASES, seed=0))


def readings(anatomy: Anatomy, batch: Batch, trace: Trace) -> Record:
    """Gate readings run through each unit's gates in turn."""
    record: Record = {}
    if anatomy.has_attention:
        tops = [
            top_shares(attention_shares(own.attention, history.owner), history.owner, len(batch))
            for own, history in zip(trace.sequences, batch.histories, strict=True)
        ]
        record["top_attention"] = pd.Series(np.concatenate(tops)).mean()
    if gates := [unit.value for unit in trace.gates]:
        for key, values in (
            ("gate_mean", gates),
            ("gate_shut", [gate < SHUT for gate in gates]),
            ("gate_open", [gate > OPEN for gate in gates]),
        ):
            means = [ratio(value.sum(0), np.array(len(value))) for value in values]
            record[key] = np.concatenate(means).astype(np.float32)
    return record
