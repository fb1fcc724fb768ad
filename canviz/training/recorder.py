"""What training notes about itself: cheap readings on a small, fixed set of cases."""

import numpy as np
import pandas as pd
import torch

from canviz.analysis.attention import attention_shares, top_shares
from canviz.analysis.thresholds import OPEN, SHUT
from canviz.data.batch import Dataset
from canviz.data.splits import sample
from canviz.nn.ranker import Ranker
from canviz.training.watcher import Record

PROBE_CASES = 256


def parameter_group(name: str) -> str:
    """Which part of the ranker a parameter belongs to."""
    return next(
        (part for part in ("attention", "gates", "tower") if part in name.split(".")), "embeddings"
    )


def gradient_norms(ranker: Ranker) -> Record:
    squares: dict[str, float] = {}
    for name, parameter in ranker.named_parameters():
        if parameter.grad is not None:
            key = f"gradient_{parameter_group(name)}"
            squares[key] = squares.get(key, 0.0) + float(parameter.grad.square().sum())
    return {key: total**0.5 for key, total in squares.items()}


class Probe:
    def __init__(self, data: Dataset) -> None:
        self._batch = data.batch(sample(np.arange(len(data.cases)), PROBE_CASES, seed=0))

    @torch.no_grad()
    def read(self, ranker: Ranker) -> Record:
        """Gate readings run over every sequence's gates in turn."""
        result = ranker(self._batch)
        record: Record = {}
        if ranker.architecture.has_attention:
            owners = [history.owner for history in self._batch.histories]
            tops = [
                top_shares(
                    attention_shares(attention.cpu().numpy(), owner), owner, len(self._batch)
                )
                for attention, owner in zip(result.attention, owners, strict=True)
            ]
            record["top_attention"] = pd.Series(np.concatenate(tops)).mean()
        if ranker.architecture.has_gates:
            gates = [r.gate for r in result.readings if r.gate is not None]
            for key, values in (
                ("gate_mean", gates),
                ("gate_shut", [gate < SHUT for gate in gates]),
                ("gate_open", [gate > OPEN for gate in gates]),
            ):
                record[key] = torch.cat([v.float().mean(0) for v in values]).cpu().numpy()
        return record
