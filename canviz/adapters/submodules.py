"""A private copy of a user's module, and finding its gates and attention by name."""

import copy
from collections.abc import Callable, Collection, Mapping, Sequence
from fnmatch import fnmatchcase
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from canviz.adapters.hooks import Hook, cells_of
from canviz.capabilities import site_name
from canviz.errors import InputError

Names = str | Sequence[str] | Mapping[str, str | Sequence[str] | None] | None
"""A name, a pattern or a list of them; with several histories, a dict of those by history."""


def unwrapped(module: nn.Module) -> nn.Module:
    """The `module`, out of any wrapper for parallel training or `torch.compile`."""
    if not isinstance(module, nn.Module):
        raise InputError(f"The model should be a torch.nn.Module, not a {type(module).__name__}.")
    if isinstance(module, nn.DataParallel | nn.parallel.DistributedDataParallel):
        return unwrapped(module.module)
    return unwrapped(inner) if (inner := getattr(module, "_orig_mod", None)) is not None else module


def private_copy(module: nn.Module, shared: Collection[Tensor] = ()) -> nn.Module:
    """In evaluation mode. Hooks go on this copy, so the user's own is never touched."""
    memo: dict[int, Any] = {id(weight): weight for weight in shared}
    for part in module.modules():
        for value in vars(part).values():
            entries = value.values() if isinstance(value, dict) else value
            for entry in entries if isinstance(value, dict | list | tuple) else [value]:
                if isinstance(entry, torch.optim.Optimizer):
                    memo[id(entry)] = None
                elif isinstance(entry, Tensor) and not entry.is_leaf:  # left by the last pass
                    memo[id(entry)] = entry.detach().clone()
    try:
        return copy.deepcopy(module, memo).eval()
    except Exception as error:
        raise InputError(
            f"canviz works on a copy of the model, and cannot make one: {error}"
        ) from error


def find_hooks(
    module: nn.Module, names: Names, histories: Mapping[str, str], is_gate: bool
) -> list[Hook]:
    """A hook for each submodule in `names`. `histories` maps the user's names to the sequences'."""
    option = "gates" if is_gate else "attention"
    if not names:
        return []
    if not isinstance(names, Mapping):
        names = dict.fromkeys(histories, names)
    for history in names:
        if history not in histories:
            raise InputError(
                f"{option}= names the history {history!r}; there are: {', '.join(histories)}."
            )
    if not is_gate and (missing := [history for history in histories if history not in names]):
        raise InputError(
            f"attention= leaves out {missing[0]!r}. Give None if that one is averaged."
        )
    hooks = []
    for number, (history, scope) in enumerate(histories.items()):
        patterns, site = names.get(history) or [], site_name(scope, option)
        for pattern in [patterns] if isinstance(patterns, str) else patterns:
            hooks += [
                Hook(name, site, number, is_gate) for name in _matching(module, pattern, option)
            ]
    return hooks


def likely_submodules(module: nn.Module, run: Callable[[], list[Tensor]]) -> tuple[str, str]:
    """Options to offer for gates and attention, from what each submodule gives in a pass.

    `run` makes that pass and returns its masks.
    """
    outputs: dict[str, Any] = {}

    def keep(name: str, part: nn.Module, inputs: Any, output: Any) -> None:
        outputs[name] = output.clone() if isinstance(output, Tensor) else None

    parts = [
        (n, m) for n, m in module.named_modules() if n and not isinstance(m, torch.jit.ScriptModule)
    ]
    hooks = [part.register_forward_hook(partial(keep, name)) for name, part in parts]
    try:
        masks = run()
    finally:
        for hook in hooks:
            hook.remove()
    gates, attention = [], []
    for name, output in outputs.items():
        for cells in filter(torch.is_tensor, (cells_of(output, mask) for mask in masks)):
            if cells.shape[2] == 1:
                attention.append(name)
            elif cells.min() > 0 and cells.max() <= 1:
                gates.append(name)
    return _option("gates", module, gates), _option("attention", module, attention)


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


def _option(option: str, module: nn.Module, names: list[str]) -> str:
    outermost = [name for name in names if not any(name.startswith(f"{n}.") for n in names)]
    spelt = []
    for name in outermost:
        parent = name.rpartition(".")[0]
        holder = module.get_submodule(parent)
        members = [f"{parent}.{child}" for child, _ in holder.named_children()]
        whole = isinstance(holder, nn.ModuleList) and set(members) <= set(outermost)
        spelt.append(parent if whole else name)
    return " or ".join(f'{option}="{name}"' for name in list(dict.fromkeys(spelt))[:4])
