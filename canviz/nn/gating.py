"""What gates on behaviours and gates on fields have in common."""

import math

import torch
from torch import Tensor, nn

from canviz.nn.options import GateOptions

AGE_BUCKETS = 10  # fresh, then by powers of four seconds, the last from 18 hours up


def frozen(gates: Tensor, levels: tuple[float, ...]) -> Tensor:
    """`gates` [..., width], each held at its one of `levels` unless that is NaN."""
    if not levels:
        return gates
    level = gates.new_tensor(levels)
    return torch.where(level.isnan(), gates, level)


def starting_bias(options: GateOptions) -> float:
    """The bias that starts a gate at `gate_init`. Small weights alone would start it at 0.5."""
    return math.log(options.gate_init / (1 - options.gate_init)) * options.temperature


def age_table(options: GateOptions, width: int) -> nn.Parameter | None:
    """With `feature_age`, what each bucket of age adds to the logits of `width` gates."""
    return nn.Parameter(torch.zeros(AGE_BUCKETS, width)) if options.feature_age else None


def age_bucket(seconds: Tensor) -> Tensor:
    """The bucket of each age in `seconds`."""
    edges = seconds.new_tensor([0, *(4**power for power in range(1, AGE_BUCKETS - 1))])
    return (seconds[..., None] > edges).sum(-1)
