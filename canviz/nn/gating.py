"""What gates on behaviours and gates on fields have in common."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from canviz.architecture import Architecture
from canviz.model import Intervention

AGE_BUCKETS = 10  # fresh, then by powers of four seconds, the last from 18 hours up


@dataclass(frozen=True)
class Gating:
    logit: Tensor  # after the temperature
    value: Tensor


def gating(logit: Tensor, edit: Intervention) -> Gating:
    """`edit.frozen` must hold the levels of these gates alone."""
    if (edit.temperature, edit.bias_shift) != (1, 0):
        logit = logit / edit.temperature + edit.bias_shift
    return Gating(logit, frozen(logit.sigmoid(), edit.frozen))


def frozen(gates: Tensor, levels: tuple[float, ...]) -> Tensor:
    if not levels:
        return gates
    level = gates.new_tensor(levels)
    return torch.where(level.isnan(), gates, level)


def starting_bias(architecture: Architecture) -> float:
    """Small weights alone would start every gate at 0.5."""
    odds = architecture.gate_init / (1 - architecture.gate_init)
    return math.log(odds) * architecture.temperature


def age_table(architecture: Architecture, width: int) -> nn.Parameter | None:
    return nn.Parameter(torch.zeros(AGE_BUCKETS, width)) if architecture.feature_age else None


def age_bucket(seconds: Tensor) -> Tensor:
    edges = seconds.new_tensor([0, *(4**power for power in range(1, AGE_BUCKETS - 1))])
    return (seconds[..., None] > edges).sum(-1)
