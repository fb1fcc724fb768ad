"""What a user's `feed` returns, as named outputs."""

from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from typing import Any

from torch import Tensor

from canviz.errors import InputError

MAX_COLUMNS = 16


def split_outputs(returned: Any, rows: int, whole: bool = False) -> dict[str, Tensor]:
    """Each part of what was `returned` that has one number for each of `rows`.

    It is named by its key, or by its place in a tuple or among the columns. With `whole`, each
    tensor is given as it came.
    """
    if is_dataclass(returned):
        returned = {field.name: getattr(returned, field.name) for field in fields(returned)}
    elif hasattr(returned, "_asdict"):
        returned = returned._asdict()
    elif isinstance(returned, list | tuple):
        returned = {f"#{number}": part for number, part in enumerate(returned)}
    if isinstance(returned, Mapping):
        found = {
            str(name): part if whole else part.reshape(rows)
            for name, part in returned.items()
            if isinstance(part, Tensor) and part.numel() == rows and part.is_floating_point()
        }
        first = next((part for part in returned.values() if isinstance(part, Tensor)), None)
        return found or split_outputs(first, rows, whole)
    if isinstance(returned, Tensor) and returned.numel() == rows:
        return {"": returned if whole else returned.reshape(rows)}
    if isinstance(returned, Tensor) and returned.ndim > 1 and len(returned) == rows:
        columns = returned.reshape(rows, -1).unbind(1)
        if len(columns) <= MAX_COLUMNS:
            return {f"[{n}]": returned if whole else column for n, column in enumerate(columns)}
    kind = list(returned.shape) if isinstance(returned, Tensor) else f"a {type(returned).__name__}"
    raise InputError(f"`feed` should return one number for each of {rows} rows, and gave {kind}.")
