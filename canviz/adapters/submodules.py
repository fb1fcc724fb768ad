"""A private copy of a user's module, and finding its submodules by name."""

import copy
from collections.abc import Collection, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any

import torch
from torch import Tensor, nn

from canviz.errors import InputError

SHARED_BYTES = 2**25
Names = str | Sequence[str] | Mapping[str, str | Sequence[str] | None] | None
"""A name, a pattern or a list of them; with several histories, a dict of those by history."""


def unwrapped(module: nn.Module) -> nn.Module:
    """The `module`, out of any wrapper for parallel training or `torch.compile`."""
    if not isinstance(module, nn.Module):
        raise InputError(f"The model should be a torch.nn.Module, not a {type(module).__name__}.")
    if isinstance(module, nn.DataParallel | nn.parallel.DistributedDataParallel):
        return unwrapped(module.module)
    return unwrapped(inner) if (inner := getattr(module, "_orig_mod", None)) is not None else module


def large_tables(module: nn.Module) -> list[Tensor]:
    """The embedding tables that are too large to copy, and that a lookup leaves as they are."""
    return [
        part.weight
        for part in module.modules()
        if isinstance(part, nn.Embedding | nn.EmbeddingBag)
        and part.max_norm is None
        and part.weight.nbytes >= SHARED_BYTES
    ]


def private_copy(module: nn.Module, shared: Collection[Tensor] = ()) -> nn.Module:
    """In evaluation mode, and with no gradients. Hooks go on this copy, so the user's own is never
    touched. It shares the memory of the `shared` weights, and of any `large_tables`."""
    if lazy := [name for name, w in module.named_parameters() if nn.parameter.is_lazy(w)]:
        raise InputError(f"The model's {lazy[0]} has no values yet. Load or train it first.")
    memo: dict[int, Any] = {
        id(weight): nn.Parameter(weight.detach(), requires_grad=False)
        for weight in (*shared, *large_tables(module))
    }
    for part in module.modules():
        for value in vars(part).values():
            entries = value.values() if isinstance(value, dict) else value
            for entry in entries if isinstance(value, dict | list | tuple) else [value]:
                if isinstance(entry, torch.optim.Optimizer):
                    memo[id(entry)] = None
                elif isinstance(entry, Tensor) and not entry.is_leaf:  # left by the last pass
                    memo[id(entry)] = entry.detach().clone()
    try:
        private = copy.deepcopy(module, memo).eval()
    except Exception as error:
        raise InputError(
            f"canviz works on a copy of the model, and cannot make one: {error}"
        ) from error
    for weight in private.parameters():
        weight.detach_()
    return private


def chosen_submodules(
    module: nn.Module, names: Names, histories: Sequence[str], option: str
) -> dict[int | None, list[str]] | None:
    """The submodules that an `option` names, by history, or under None for any."""
    if names is None:
        return None
    by_history: dict[int | None, str | Sequence[str] | None] = {None: names}  # type: ignore[dict-item]
    if isinstance(names, Mapping):
        if unknown := [history for history in names if history not in histories]:
            raise InputError(
                f"{option}= names the history {unknown[0]!r}; there are: {', '.join(histories)}."
            )
        by_history = {histories.index(history): given for history, given in names.items()}
    return {
        number: [
            name
            for pattern in ([given] if isinstance(given, str | nn.Module) else given or [])
            for name in _matching(module, pattern, option)
        ]
        for number, given in by_history.items()
    }


def _matching(module: nn.Module, pattern: str, option: str) -> list[str]:
    """A list of submodules stands for its members, as it does not run itself."""
    if not isinstance(pattern, str):
        raise InputError(f"{option}= takes the submodule's name, not a {type(pattern).__name__}.")
    steps, found = pattern.split("."), []
    for name, part in module.named_modules():
        path = name.split(".")
        if name and len(path) == len(steps) and all(map(fnmatchcase, path, steps, strict=True)):
            holds = isinstance(part, nn.ModuleList | nn.ModuleDict)
            found += [f"{name}.{child}" for child, _ in part.named_children()] if holds else [name]
    if not found:
        top = ", ".join(name for name, _ in module.named_children())
        raise InputError(f"{option}={pattern!r}: the model has no such submodule. It has: {top}.")
    return found
