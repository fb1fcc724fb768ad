"""Reading, and changing, the gates and attention of a user's module during one pass."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from canviz.errors import InputError
from canviz.model import UNCHANGED, Intervention
from canviz.nn.gating import frozen

_CAN_BE_NAN = ("softmax", "div", "true_divide", "__truediv__")


@dataclass(frozen=True)
class Tap:
    """One call of one submodule."""

    module: str
    sequence: int
    is_gate: bool


def cells_of(output: Any, mask: Tensor) -> Tensor | None:
    """An output as [rows, slots, numbers], if it has a row for each slot of this history."""
    if not isinstance(output, Tensor) or not output.is_floating_point():
        return None
    rows, slots = mask.shape
    shape = tuple(output.shape)
    if shape[:2] == (rows, slots) or shape[:1] == (rows * slots,):
        return output.reshape(rows, slots, -1)
    if len(shape) > 2 and (shape[0], shape[2]) == (rows, slots):  # heads before slots
        return output.transpose(1, 2).reshape(rows, slots, -1)
    return None


def _like(cells: Tensor, output: Tensor) -> Tensor:
    """The inverse of `cells_of`."""
    if output.shape[:2] == cells.shape[:2] or len(output) != len(cells):
        return cells.reshape(output.shape)
    return cells.reshape(output.transpose(1, 2).shape).transpose(1, 2)


@dataclass(eq=False)
class Watch(TorchFunctionMode):
    """One pass. An attention net gives raw scores, which `forward` then masks, scales or
    normalises as it likes. So the scores are followed through torch's calls, and what is kept is
    the tensor that they have become when it first weighs something wider."""

    taps: Sequence[Tap]
    masks: list[Tensor]
    edit: Intervention = UNCHANGED
    gate_logits: bool = False  # the named submodules stop short of the sigmoid
    gate_starts: dict[Tap, int] = field(default_factory=dict)  # the number of each one's first gate
    zero_nan: bool = False
    for_gradients: bool = False

    def __post_init__(self) -> None:
        super().__init__()
        self.gates: dict[Tap, Tensor] = {}
        self.weights: dict[Tap, Tensor] = {}
        self.last_sigmoid: Tensor | None = None
        self._waiting = list(self.taps)
        self._followed: dict[int, tuple[Tap, Tensor]] = {}  # held, so that no id is reused

    def after(self, module: str, output: Any) -> Any:
        """A forward hook. A submodule that serves several histories is called for each in turn."""
        tap = next((tap for tap in self._waiting if tap.module == module), None)
        if tap is None:
            raise InputError(
                f"The submodule {module!r} runs more often than there are histories that name it."
            )
        self._waiting.remove(tap)
        mask = self.masks[tap.sequence]
        cells = cells_of(output, mask)
        if cells is None or not (tap.is_gate or cells.shape[2] == 1):
            found = (
                list(output.shape) if isinstance(output, Tensor) else f"a {type(output).__name__}"
            )
            raise InputError(
                f"The submodule {module!r} gives {found}, and "
                f"{'gates' if tap.is_gate else 'attention'} should be [rows, "
                f"length{', width' * tap.is_gate}], here {list(mask.shape)}."
            )
        if tap.is_gate and self.gate_logits and output is self.last_sigmoid:
            raise InputError(f"The submodule {module!r} ends in a sigmoid: leave gate_logits out.")
        if tap.is_gate:
            return _like(self._gate(tap, cells), output)
        self._followed[id(output)] = tap, output
        return output

    def require_all_seen(self, attention: bool) -> None:
        for tap in self._waiting:
            raise InputError(
                f"The submodule {tap.module!r} did not run. `feed` must call the model that it is "
                "given, and `forward` must call the submodule."
            )
        for tap in self.taps if attention else ():
            if not tap.is_gate and tap not in self.weights:
                raise InputError(f"What {tap.module!r} gives is never used to weigh the history.")

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs, name = kwargs or {}, getattr(func, "__name__", "")
        tensors = list(_tensors([args, list(kwargs.values())])) if self._followed else []
        tap, weights = next(
            (self._followed[id(t)] for t in tensors if id(t) in self._followed), (None, None)
        )
        result = func(*args, **kwargs)
        if not isinstance(result, Tensor):
            return result
        if tap is not None and weights is not None and result.is_floating_point():
            if max(tensor.numel() for tensor in (*tensors, result)) > weights.numel():
                changed = self._applied(tap, weights)
                if changed is not weights:
                    result = func(*_swapped(args, weights, changed), **kwargs)
                tap = None
            elif result.numel() != weights.numel():
                tap = None
        if (
            self.zero_nan
            and name in _CAN_BE_NAN
            and not any(t.isnan().any() for t in _tensors(args))
        ):
            result = result.nan_to_num(0.0, math.inf, -math.inf)
        if tap is not None and result.is_floating_point():
            self._followed[id(result)] = tap, result
        self.last_sigmoid = result if name.startswith("sigmoid") else self.last_sigmoid
        return result

    def _applied(self, tap: Tap, weights: Tensor) -> Tensor:
        mask, edit = self.masks[tap.sequence], self.edit
        cells = given = weights.reshape(mask.shape)
        if edit.even_attention:
            mean = (cells * mask).sum(1, keepdim=True) / mask.sum(1, keepdim=True).clamp(min=1)
            cells = torch.where(mask, mean, cells)
        if edit.mask_padding:
            kept = cells * mask
            cells = (
                kept / kept.sum(1, keepdim=True).clamp(min=1e-30) if sums_to_one(cells) else kept
            )
            cells = torch.where(mask.any(1, keepdim=True), cells, given)
        self.weights.setdefault(tap, cells.detach().clone())
        return weights if cells is given else cells.reshape(weights.shape)

    def _gate(self, tap: Tap, cells: Tensor) -> Tensor:
        edit = self.edit
        gate = given = cells.sigmoid() if self.gate_logits else cells
        if (edit.temperature, edit.bias_shift) != (1, 0):
            logit = cells if self.gate_logits else cells.logit(1e-7)
            gate = (logit / edit.temperature + edit.bias_shift).sigmoid()
        if edit.frozen:
            gate = frozen(gate, edit.frozen[self.gate_starts[tap] :][: gate.shape[2]])
        if self.for_gradients:
            gate = gate.detach().clamp(1e-7, 1 - 1e-7).requires_grad_()
        self.gates[tap] = gate if self.for_gradients else gate.clone()
        if gate is given:
            return cells
        return gate.logit(1e-7) if self.gate_logits else gate.clone()


def sums_to_one(weights: Tensor) -> bool:
    """In every row that has any weight at all."""
    total = weights.sum(1)
    return bool((weights >= 0).all() and (((total - 1).abs() < 1e-2) | (total == 0)).all())


def _tensors(nested: Any) -> Iterator[Tensor]:
    for entry in nested:
        if isinstance(entry, Tensor):
            yield entry
        elif isinstance(entry, list | tuple):
            yield from _tensors(entry)


def _swapped(nested: Any, old: Tensor, new: Tensor) -> Any:
    if isinstance(nested, list | tuple) and not isinstance(nested, torch.Size):
        return type(nested)(_swapped(entry, old, new) for entry in nested)
    return new if nested is old else nested
