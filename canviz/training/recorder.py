"""What training notes about itself: cheap readings on a small, fixed set of cases."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from torch import nn

from canviz.analysis.attention import attention_shares, top_shares
from canviz.analysis.thresholds import DEFAULT_THRESHOLDS
from canviz.arrays import ratio
from canviz.capabilities import Capabilities
from canviz.data.batch import Batch, Dataset
from canviz.data.splits import sample
from canviz.model import Trace
from canviz.training.watcher import Record

PROBE_CASES = 256


def gradient_norms(module: nn.Module, group: Callable[[str], str]) -> Record:
    """The size of the gradient in each group. `group` gives a parameter's, from its name."""
    squares: dict[str, float] = {}
    for name, parameter in module.named_parameters():
        if parameter.grad is not None:
            key = f"gradient_{group(name)}"
            squares[key] = squares.get(key, 0.0) + float(parameter.grad.norm()) ** 2
    return {key: total**0.5 for key, total in squares.items()}


def probe_batch(data: Dataset) -> Batch:
    """The cases of `data` that every reading is taken on."""
    return data.batch(sample(np.arange(len(data.cases)), PROBE_CASES, seed=0))


def readings(batch: Batch, trace: Trace, capabilities: Capabilities) -> Record:
    """What the `trace` of `batch` shows. Gate readings run through each site in turn."""
    record: Record = {}
    if trace.attention:
        tops = []
        for attention, history in zip(trace.attention, batch.histories, strict=True):
            share = attention_shares(attention.weight, history.batch_index)
            tops.append(top_shares(share, history.batch_index, len(batch)))
        record["top_attention"] = pd.Series(np.concatenate(tops)).mean()
    if gates := [site.value for site in trace.gates]:
        lines = list(zip(gates, map(DEFAULT_THRESHOLDS.ends, capabilities.gates), strict=True))
        for key, values in (
            ("gate_mean", gates),
            ("gate_shut", [gate < low for gate, (low, _) in lines]),
            ("gate_open", [gate > high for gate, (_, high) in lines]),
        ):
            means = [ratio(value.sum(0), np.array(len(value))) for value in values]
            record[key] = np.concatenate(means).astype(np.float32)
    return record
