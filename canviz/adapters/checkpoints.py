"""Load a user's weights into their module, without ever unpickling code."""

import argparse
import pathlib
import pickle
import re
from collections import Counter
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any
from zipfile import is_zipfile

import numpy as np
import safetensors.torch
import torch
from safetensors import SafetensorError
from torch import Tensor, nn

from canviz.adapters.submodules import unwrapped
from canviz.errors import InputError
from canviz.nn.weights import first_mismatch

BYTES_AT_ONCE = 2**25
_HOLDERS = ("state_dict", "model_state_dict", "model")
_OF_TRAINING = re.compile(r"(^|[._])(pos_weight|loss|criterion|metrics?)([._]|$)")
# Plain data that checkpoints keep beside the weights. None of these runs code when it is rebuilt.
_NUMPY = np.float64(0).__reduce__()[0], np.zeros(0).__reduce__()[0]
_HARMLESS: list[Any] = [
    argparse.Namespace,
    np.ndarray,
    np.dtype,
    *(type(np.dtype(code)) for code in "?bhilBHILefdU"),
    *_NUMPY,
    *((rebuild, f"numpy.core.multiarray.{rebuild.__name__}") for rebuild in _NUMPY),  # type: ignore[union-attr]
    *(
        (pathlib.PurePath, f"{home}.{name}")
        for home in ("pathlib", "pathlib._local")
        for name in ("PosixPath", "WindowsPath", "PurePosixPath", "PureWindowsPath")
    ),
]


def load_checkpoint[M: nn.Module](model: M, path: str | PathLike[str]) -> M:
    """Fill the `model` from safetensors or a state dict at `path`, and return it.

    An error leaves it alone.
    """
    path, module = Path(path).expanduser(), unwrapped(model)
    wanted = {n: t for n, t in module.state_dict(keep_vars=True).items() if isinstance(t, Tensor)}
    tensors = _read(path)
    keys = _keys(list(tensors), wanted)
    stored = {_identity(wanted[name]): key for name, key in keys.items() if name in wanted}
    # A tensor that two layers share is in a safetensors file once.
    keys = {n: stored[_identity(t)] for n, t in wanted.items() if _identity(t) in stored} | keys
    found = {name: tuple(tensors[key].shape) for name, key in keys.items()}
    shapes = {
        name: found.get(name, ()) if nn.parameter.is_lazy(tensor) else tuple(tensor.shape)
        for name, tensor in wanted.items()
    }
    if name := first_mismatch(shapes, found):
        raise InputError(
            f"{path} does not fit the model: {_mismatch(module, name, shapes, found)}."
        )
    large = [
        n for n, t in wanted.items() if not nn.parameter.is_lazy(t) and t.nbytes > BYTES_AT_ONCE
    ]
    module.load_state_dict({n: tensors[key] for n, key in keys.items() if n not in large}, False)
    for name in large:
        _copy_in_parts(wanted[name].detach(), path, keys[name])
    return model


def _copy_in_parts(target: Tensor, path: Path, key: str) -> None:
    """The file is mapped anew for each part, so that a large table is never in memory twice."""
    step = max(len(target) * BYTES_AT_ONCE // target.nbytes, 1)
    for start in range(0, len(target), step):
        target[start : start + step] = _read(path)[key][start : start + step]


def _starts_as_pickle(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(1) == pickle.PROTO


def _identity(tensor: Tensor) -> int:
    return id(tensor) if nn.parameter.is_lazy(tensor) else tensor.data_ptr()


def _read(path: Path) -> dict[str, Tensor]:
    try:
        if path.suffix == ".safetensors":
            return safetensors.torch.load_file(path)
        with torch.serialization.safe_globals(_HARMLESS):
            content: Any = torch.load(path, "cpu", weights_only=True, mmap=is_zipfile(path))
    except OSError as error:
        reason = "it is truncated" if path.is_file() else "No such file"
        raise InputError(f"{path} cannot be read: {error.strerror or reason}.") from error
    except (
        pickle.UnpicklingError,
        RuntimeError,
        SafetensorError,
        EOFError,
        LookupError,
        ValueError,
    ) as error:
        old = re.search("TorchScript|not in the zipfile format", str(error))
        if old and (old[0] == "TorchScript" or _starts_as_pickle(path)):
            kind = "TorchScript" if old[0] == "TorchScript" else "in the format before torch 1.6"
            raise InputError(
                f"{path} is {kind}, which this torch does not load safely. Open it with the torch "
                'that wrote it, and save its weights: torch.save(model.state_dict(), "weights.pt")'
            ) from error
        if not (named := re.search(r"GLOBAL (\S+)", str(error))):
            raise InputError(f"{path} is truncated, or not a checkpoint.") from error
        raise InputError(
            f"{path} holds a pickled {named[1]}, and loading that would run code. Where you trust "
            'it, save the weights alone: torch.save(model.state_dict(), "weights.pt")'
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


def _keys(stored: list[str], wanted: Mapping[str, Tensor]) -> dict[str, str]:
    """The file's keys by the model's names for them.

    A wrapper, such as Lightning's, puts the model under a prefix, and its own tensors beside it.
    """
    plain = {key: key.replace("_orig_mod.", "") for key in stored}
    names = {name.replace("_orig_mod.", ""): name for name in wanted}
    fitting = Counter(
        key[:cut]
        for key in plain.values()
        for cut in (0, *(dot.end() for dot in re.finditer(r"\.", key)))
        if key[cut:] in names
    )
    prefix = min(fitting, key=lambda prefix: (-fitting[prefix], len(prefix)), default="")
    rivals = [
        p
        for p in fitting
        if fitting[p] == len(names) and len(p.split(".")) == len(prefix.split("."))
    ]
    if len(rivals) > 1 and not (usual := [p for p in rivals if p in ("model.", "net.")]):
        raise InputError(
            f"The checkpoint holds the model twice, under {rivals[0]} and {rivals[1]} Save the one "
            "that you mean by itself."
        )
    prefix = usual[0] if len(rivals) > 1 else prefix
    inside = {name[len(prefix) :]: key for key, name in plain.items() if name.startswith(prefix)}
    return {
        names.get(name, name): key
        for name, key in inside.items()
        if name in names or not _OF_TRAINING.search(name)
    }


def _mismatch(
    module: nn.Module,
    name: str,
    wanted: Mapping[str, tuple[int, ...]],
    found: Mapping[str, tuple[int, ...]],
) -> str:
    if name not in found:
        return f"it lacks {name} (its first tensor is {next(iter(found), 'unknown')})"
    if name not in wanted:
        return f"it has {name}, which the model does not"
    problem = f"{name} is {list(found[name])} there, and {list(wanted[name])} in the model"
    table = module.get_submodule(name.rpartition(".")[0])
    if isinstance(table, nn.Embedding | nn.EmbeddingBag) and found[name][1:] == wanted[name][1:]:
        return f"{problem}, so it was trained with another vocabulary"
    return problem
