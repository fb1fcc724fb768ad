"""Reading, or replacing, what chosen calls give during one pass of a user's module."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from canviz.adapters.fused import FUSED, open_attention
from canviz.adapters.places import Place, Places, op_name, tensors_in

_CAN_BE_NAN = ("softmax", "div", *FUSED)


@dataclass(frozen=True)
class Seen:
    """What one call gave."""

    value: Tensor  # its first tensor; for fused attention, the weights
    operands: list[Tensor]
    result: Any


Handler = Callable[[Seen], Tensor | None]
"""Gives the value to use instead, or None to leave it."""

Handlers = Iterable[tuple[Place, Handler]]


class Watcher(TorchFunctionMode):
    """One pass. With `mend_empty`, the usual ways of failing on an empty history are mended: 0 / 0
    is taken as 0, and a packed sequence keeps one step."""

    def __init__(self, places: Places, handlers: Handlers, mend_empty: bool = False) -> None:
        super().__init__()
        self._places, self._mend_empty = places, mend_empty
        self._handlers: dict[Place, list[Handler]] = {}
        for place, handler in handlers:
            self._handlers.setdefault(place, []).append(handler)
        self._ops = {place.op for place in self._handlers}

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        op, kwargs = op_name(func), kwargs or {}
        handlers = self._handlers.get(self._places.next(op)) if op in self._ops else None
        if self._mend_empty and op == "pack_padded_sequence":
            args = args[0], args[1].clamp(min=1), *args[2:]
        if not handlers:
            return self._mended(op, args, func(*args, **kwargs))

        target = args[0] if _is_in_place(func, kwargs) else None
        operands = list(tensors_in([args, kwargs]))
        if target is not None:  # done on a copy, so that a handler sees it before and after
            args = target.clone(), *args[1:]
        opened = open_attention(op, func, args, kwargs) if op in FUSED else None
        result = self._mended(op, operands, opened.result if opened else func(*args, **kwargs))
        # Our own calls are kept from the other modes, which count the model's.
        with torch._C.DisableTorchFunction():
            value = given = opened.weights if opened else next(tensors_in([result, args]))
            for handler in handlers:
                replacement = handler(Seen(value, operands, result))
                value = value if replacement is None else replacement.to(value.dtype)
            if target is not None:
                target.copy_(value)
                return None if result is None else target
            if value is given:
                return result
            if opened:
                return opened.redo(value)
            return type(result)((value, *result[1:])) if isinstance(result, tuple) else value

    def _mended(self, op: str, given: Any, result: Any) -> Any:
        if not (self._mend_empty and op in _CAN_BE_NAN):
            return result
        with torch._C.DisableTorchFunction():
            if any(tensor.isnan().any() for tensor in tensors_in(given)):
                return result  # not the history's doing
            if isinstance(result, tuple):
                return tuple(part if part is None else _zeroed(part) for part in result)
            return _zeroed(result)


def _zeroed(tensor: Tensor) -> Tensor:
    return tensor.nan_to_num(0.0, math.inf, -math.inf) if tensor.isnan().any() else tensor


def _is_in_place(func: Callable[..., Any], kwargs: dict[str, Any]) -> bool:
    name = getattr(func, "__name__", "").partition(".")[0]
    if name.endswith("__"):
        return name.startswith("__i") or name == "__setitem__"
    return name.endswith("_") or bool(kwargs.get("inplace"))
