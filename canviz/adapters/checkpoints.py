"""Load a user's weights into their module, without ever unpickling code."""

import pickle
import re
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from safetensors import SafetensorError
from torch import Tensor, nn

from canviz.adapters.submodules import unwrapped
from canviz.errors import InputError
from canviz.nn.weights import first_mismatch

_HOLDERS = ("state_dict", "model_state_dict", "model")
_PREFIXES = ("module.", "model.")


def load_checkpoint[M: nn.Module](model: M, path: str | PathLike[str]) -> M:
    """Fill `model` from safetensors or a state dict, and return it. An error leaves it alone."""
    path, module = Path(path).expanduser(), unwrapped(model)
    wanted = {name: t for name, t in module.state_dict().items() if isinstance(t, Tensor)}
    found = _without_wrappers(_read(path), wanted)
    stored = {wanted[name].data_ptr(): tensor for name, tensor in found.items() if name in wanted}
    # A tensor that two layers share is in a safetensors file once.
    found = {n: stored[t.data_ptr()] for n, t in wanted.items() if t.data_ptr() in stored} | found
    shapes = [{name: tuple(t.shape) for name, t in side.items()} for side in (wanted, found)]
    if name := first_mismatch(*shapes):
        raise InputError(f"{path} does not fit the model: {_mismatch(module, name, *shapes)}.")
    module.load_state_dict(found, strict=False)
    return model


def _read(path: Path) -> dict[str, Tensor]:
    try:
        if path.suffix == ".safetensors":
            return safetensors.torch.load(path.read_bytes())
        with path.open("rb") as file:
            content: Any = torch.load(file, map_location="cpu", weights_only=True)
    except OSError as error:
        raise InputError(
            f"{path} cannot be read: {error.strerror or 'it is truncated'}."
        ) from error
    except (
        pickle.UnpicklingError,
        RuntimeError,
        SafetensorError,
        EOFError,
        LookupError,
        ValueError,
    ) as error:
        if not (named := re.search(r"GLOBAL (\S+)|(TorchScript)", str(error))):
            raise InputError(f"{path} is truncated, or not a checkpoint.") from error
        raise InputError(
            f"{path} holds a pickled {named[1] or named[2]}, and loading that would run code. "
            "Where "
            'you trust it, save the weights alone: torch.save(model.state_dict(), "weights.pt")'
        ) from error
    if isinstance(content, Mapping):
        content = next(
            (content[k] for k in _HOLDERS if isinstance(content.get(k), Mapping)), content
        )
    entries = content.items() if isinstance(content, Mapping) else ()
    tensors = {str(name): value for name, value in entries if isinstance(value, Tensor)}
    if not tensors:
        raise InputError(
            f"{path} holds no state dict, at its top or under {' or '.join(_HOLDERS)}."
        )
    return tensors


def _without_wrappers(found: dict[str, Tensor], wanted: Mapping[str, Tensor]) -> dict[str, Tensor]:
    if found.keys() & wanted.keys() and not any(
        "_orig_mod." in name for name in found.keys() - wanted.keys()
    ):
        return found
    found = {name.replace("_orig_mod.", ""): tensor for name, tensor in found.items()}
    for prefix in _PREFIXES:
        if not found.keys() & wanted.keys() and all(name.startswith(prefix) for name in found):
            return _without_wrappers({n.removeprefix(prefix): t for n, t in found.items()}, wanted)
    return found


def _mismatch(
    module: nn.Module,
    name: str,
    wanted: Mapping[str, tuple[int, ...]],
    found: Mapping[str, tuple[int, ...]],
) -> str:
    if name not in found:
        return f"it lacks {name} (its first tensor is {next(iter(found))})"
    if name not in wanted:
        return f"it has {name}, which the model does not"
    problem = f"{name} is {list(found[name])} there, and {list(wanted[name])} in the model"
    table = module.get_submodule(name.rpartition(".")[0])
    if isinstance(table, nn.Embedding | nn.EmbeddingBag) and found[name][1:] == wanted[name][1:]:
        return f"{problem}, so it was trained with another vocabulary"
    return problem
