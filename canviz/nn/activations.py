"""The activations: ReLU, and Dice (Zhou et al., KDD 2018)."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

ALL = slice(None)


class Dice(nn.Module):
    """p x + (1 - p) alpha x, with p the sigmoid of x standardised by its running statistics."""

    mean: Tensor
    variance: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.alpha = nn.Parameter(torch.zeros(width))
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("variance", torch.ones(width))

    def forward(self, x: Tensor, units: slice = ALL) -> Tensor:
        mean, variance, alpha = self.mean[units], self.variance[units], self.alpha[units]
        if self.training and x.numel() > x.shape[-1]:
            # Copies, as the statistics of other units are updated before this gradient is taken.
            updated = mean.clone(), variance.clone()
            standardised = F.batch_norm(x.flatten(0, -2), *updated, training=True, eps=1e-8)
            mean.data.copy_(updated[0])
            variance.data.copy_(updated[1])
        else:
            scale = (variance.float() + 1e-8).rsqrt().to(x.dtype)
            standardised = torch.addcmul(-mean * scale, x, scale)
        return x * torch.addcmul(alpha, standardised.sigmoid_().view_as(x), 1 - alpha)


class Relu(nn.Module):
    """ReLU, in place, called as `Dice` is."""

    def forward(self, x: Tensor, units: slice = ALL) -> Tensor:
        # The same function, but on a CPU its gradient takes a third of the time of relu's.
        return F.leaky_relu_(x, 0.0) if self.training else x.relu_()


def activation(name: str, width: int) -> nn.Module:
    """The activation called `name`, for a layer of `width` hidden units."""
    return Dice(width) if name == "dice" else Relu()
