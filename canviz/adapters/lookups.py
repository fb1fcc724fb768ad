"""Holding behaviours at their positions, where a user's module looks those up in a table."""

from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

Lookup = tuple[torch.Size, int]  # the table's shape, and which turn of such a table it is


class Lookups(TorchFunctionMode):
    """One pass, which keeps the `ids` [rows, slots] of each lookup, or uses the `held` ones."""

    def __init__(self, held: Mapping[Lookup, Tensor] | None = None) -> None:
        super().__init__()
        self.ids, self._held, self._turns = dict[Lookup, Tensor](), held or {}, Counter[object]()

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        name = getattr(func, "__name__", "")
        if name in ("embedding", "__getitem__"):
            at = 0 if name == "embedding" else 1
            ids, table = args[at], args[1 - at]
            if isinstance(ids, Tensor) and ids.ndim == 2 and ids.dtype != torch.bool:
                self._turns[table.shape] += 1
                lookup = table.shape, self._turns[table.shape]
                self.ids[lookup] = ids.clone()
                args = (*args[:at], self._held.get(lookup, ids), *args[at + 1 :])
        return func(*args, **kwargs or {})
