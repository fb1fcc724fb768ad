"""What can be refused before any training, and why a model failed later."""

import os
from contextlib import suppress
from pathlib import Path

import numpy as np
import torch

from canviz.data.batch import Dataset
from canviz.errors import InputError, WriteError, is_out_of_memory
from canviz.nn.options import ModelOptions

BYTES_PER_PARAMETER = 20  # its value, its gradient, two moments and its best value so far
DIVERGED = "It diverged: its scores are NaN or infinite. Lower learning_rate."
NOT_THE_MODELS_FAULT = (WriteError, OSError)
"""Failures that would meet the next model too, and so end the whole training."""


def choose_device(name: str) -> torch.device:
    """The device called `name`, or for "auto" the best one. Raises InputError if it is unusable."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    if name.partition(":")[0] == "mps":
        raise InputError(
            f"The device {name!r} cannot be used: it has no 64-bit floats, which the times of "
            "behaviours need. Use --device cpu."
        )
    try:
        return torch.zeros(1, device=name).cpu().to(name).device
    except (RuntimeError, AssertionError, ImportError) as error:
        reason = str(error).splitlines()[0]
        raise InputError(f"The device {name!r} cannot be used here: {reason}") from error


def require_trainable(
    name: str, data: Dataset, options: ModelOptions, device: torch.device
) -> None:
    """Raise InputError, naming the model `name`, if it cannot be trained on `data` on `device`."""
    try:
        options.require(data)
        _require_room(data, options, device)
    except InputError as error:
        raise InputError(f"The model {name} cannot be trained: {error}") from error


def _require_room(data: Dataset, options: ModelOptions, device: torch.device) -> None:
    """Refuse a model whose weights alone cannot be trained in the memory of `device`."""
    with torch.device("meta"):  # shapes only: nothing is allocated
        size = sum(p.numel() for p in options.build(data.schema).parameters())
    needed, memory = size * BYTES_PER_PARAMETER, _memory(device)
    if needed > memory:
        raise InputError(
            f"its {size:,} parameters need {needed / 1e9:,.1f} GB to train, and the {device.type} "
            f"has {memory / 1e9:,.1f} GB. Lower width, tower or max_vocabulary."
        )


def why_it_failed(error: Exception) -> str:
    """A sentence or two for the user about the `error` that ended one model's training."""
    if is_out_of_memory(error):
        return "It ran out of memory. Lower batch_size, history, width or tower."
    if isinstance(error, InputError):
        return str(error)
    first_line = str(error).partition("\n")[0].rstrip(".")
    return f"It stopped with {type(error).__name__}: {first_line}."


def _memory(device: torch.device) -> float:
    """In bytes; infinite where the system does not say."""
    if device.type == "cuda":
        return float(torch.cuda.get_device_properties(device).total_memory)
    limits = [np.inf]
    with suppress(AttributeError, ValueError, OSError):
        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    with suppress(ValueError, OSError):
        limits.append(int(Path("/sys/fs/cgroup/memory.max").read_text()))  # a container's share
    return min(limits)
