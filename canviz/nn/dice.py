"""The Dice activation (Zhou et al., KDD 2018)."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F


class Dice(nn.Module):
    """p x + (1 - p) alpha x, with p the sigmoid of x standardised by its running statistics."""

    mean: Tensor
    variance: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.alpha = nn.Parameter(torch.zeros(width))
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("variance", torch.ones(width))

    def forward(self, x: Tensor) -> Tensor:
        rows = x.reshape(-1, x.shape[-1])
        learning = self.training and len(rows) > 1
        standardised = F.batch_norm(rows, self.mean, self.variance, training=learning, eps=1e-8)
        return x * torch.lerp(self.alpha, x.new_ones(()), standardised.sigmoid_().view_as(x))


def activation(name: str, width: int) -> nn.Module:
    return Dice(width) if name == "dice" else nn.ReLU(inplace=True)
