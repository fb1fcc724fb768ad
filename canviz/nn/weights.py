"""A module's tensors: listed, checked against others, and shuffled."""

from collections.abc import Iterable, Mapping
from itertools import chain

import numpy as np
import torch
from torch import Tensor, nn


def distinct_tensors(module: nn.Module) -> dict[str, Tensor]:
    """The `module`'s tensors by name. One that two parts share is listed once."""
    return dict(chain(module.named_parameters(), module.named_buffers()))


def first_mismatch(
    wanted: Mapping[str, tuple[int, ...]], found: Mapping[str, tuple[int, ...]]
) -> str | None:
    """The name of the first tensor that is missing, surplus or of another shape."""
    return next((name for name in [*wanted, *found] if wanted.get(name) != found.get(name)), None)


@torch.no_grad()
def shuffle(weights: Iterable[Tensor], seed: int) -> None:
    """Shuffle the entries and signs of each of `weights`, in place."""
    random = np.random.default_rng(seed)
    for weight in weights:
        values = random.permutation(weight.detach().cpu().float().numpy().ravel())
        # Trained weights lean negative: shuffled alone, they can switch a whole layer off.
        values *= random.choice(np.array([-1, 1], np.float32), len(values))
        weight.copy_(torch.from_numpy(values).view_as(weight))
