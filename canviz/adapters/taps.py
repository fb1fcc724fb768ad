"""Reading, and changing, the gates and attention of a user's module during one pass."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import permutations
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from canviz.adapters.pools import tensors_in
from canviz.errors import InputError
from canviz.model import UNCHANGED, Intervention
from canviz.nn.gating import frozen

_CAN_BE_NAN = ("softmax", "div", "true_divide", "__truediv__")
_PRODUCTS = ("mul", "mul_", "multiply", "__mul__", "__rmul__", "__imul__", "addcmul")
_CONTRACTIONS = ("matmul", "__matmul__", "bmm", "baddbmm", "einsum", "linalg_vecdot")
# These take only a shape or a number type from any tensor after their first.
_SHAPED_BY = ("expand_as", "view_as", "reshape_as", "type_as", "to")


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
    the tensor that they have become when it first multiplies the behaviours' vectors."""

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
        self._waiting, self._settled = list(self.taps), set[Tap]()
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
        tensors = list(tensors_in([args, kwargs])) if self._followed else []
        tensors = tensors[:1] if name in _SHAPED_BY else tensors
        tap, weights = next(
            (self._followed[id(t)] for t in tensors if id(t) in self._followed), (None, None)
        )
        if tap is not None and weights is not None and name in (*_PRODUCTS, *_CONTRACTIONS):
            others = [own for own in tensors if id(own) not in self._followed]
            mask = self.masks[tap.sequence]
            wide = [own for own in others if own.numel() > mask.numel()]
            if wide and (name in _CONTRACTIONS or _one_each(wide[0], mask) is None):
                args, tap = _swapped(args, weights, self._applied(tap, weights)), None
            elif wide:  # a mask as wide as the vectors, or else vectors that are all zero
                self._keep(tap, weights)
        result = func(*args, **kwargs)
        if name == "__setitem__" and tap is not None:
            self._followed[id(args[0])] = tap, args[0]
        if name.endswith("_like") or name.startswith("new_"):
            tap = None
        if isinstance(result, tuple) and tap is not None:
            floats = (own for own in tensors_in(result) if own.is_floating_point())
            self._followed |= {id(own): (tap, own) for own in floats}
        if not isinstance(result, Tensor):
            return result
        if name in (*_PRODUCTS, *_CONTRACTIONS) and tap is None:
            self._followed.pop(id(result), None)  # multiplied in place
        if (
            self.zero_nan
            and name in _CAN_BE_NAN
            and not any(t.isnan().any() for t in tensors_in(args))
        ):
            result = result.nan_to_num(0.0, math.inf, -math.inf)
        if tap is not None and result.is_floating_point():
            self._followed[id(result)] = tap, result
        self.last_sigmoid = result if name.startswith("sigmoid") else self.last_sigmoid
        return result

    def _keep(self, tap: Tap, weights: Tensor) -> None:
        """As the weights, unless they are seen to be applied later."""
        cells = _one_each(weights, self.masks[tap.sequence])
        if cells is not None and tap not in self._settled:
            self.weights[tap] = cells.detach().clone()

    def _applied(self, tap: Tap, weights: Tensor) -> Tensor:
        mask, edit = self.masks[tap.sequence], self.edit
        if not (views := _by_behaviour(weights, mask)):
            return weights
        # Where each dimension has a weight of its own, a behaviour's is their mean.
        cells = _one_each(weights, mask)
        cells = given = views[0](weights).mean(2) if cells is None else cells
        if edit.even_attention:
            mean = (cells * mask).sum(1, keepdim=True) / mask.sum(1, keepdim=True).clamp(min=1)
            cells = torch.where(mask, mean, cells)
        if edit.mask_padding:
            kept = cells * mask
            cells = (
                kept / kept.sum(1, keepdim=True).clamp(min=1e-30) if sums_to_one(cells) else kept
            )
            cells = torch.where(mask.any(1, keepdim=True), cells, given)
        if tap not in self._settled:
            self.weights[tap] = cells.detach().clone()
            self._settled.add(tap)
        if cells is given:
            return weights
        view = next((own for own in views if _all_alike(own(weights))), views[0])
        places = view(torch.arange(weights.numel(), device=mask.device).reshape(weights.shape))
        changed = weights.new_empty(weights.numel())
        changed[places] = cells[..., None].to(weights.dtype)
        return changed.reshape(weights.shape)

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


def _by_behaviour(tensor: Tensor, mask: Tensor) -> list[Callable[[Tensor], Tensor]]:
    """The ways to view a tensor of this shape as [rows, slots, numbers], likeliest first."""
    rows, slots = mask.shape

    def view(axes: tuple[int, ...], own: Tensor) -> Tensor:
        return own.movedim(axes, tuple(range(len(axes)))).reshape(rows, slots, -1)

    fitting: list[tuple[int, ...]] = [
        (one, other)
        for one, other in permutations(range(tensor.ndim), 2)
        if (tensor.shape[one], tensor.shape[other]) == (rows, slots)
    ]
    fitting += [(axis,) for axis, size in enumerate(tensor.shape) if size == rows * slots]
    return [partial(view, axes) for axes in fitting]


def _one_each(tensor: Tensor, mask: Tensor) -> Tensor | None:
    """[rows, slots], if the tensor holds one number a behaviour, or only copies of that."""
    views = (view(tensor) for view in _by_behaviour(tensor, mask))
    return next((cells[..., 0] for cells in views if _all_alike(cells)), None)


def _all_alike(cells: Tensor) -> bool:
    if cells.shape[2] == 1:
        return True
    # The first row nearly always settles it, at a small part of the cost.
    return all(
        torch.allclose(own, own[..., :1], rtol=1e-4, atol=1e-9, equal_nan=True)
        for own in (cells[:1], cells)
    )


def _swapped(nested: Any, old: Tensor, new: Tensor) -> Any:
    if isinstance(nested, list | tuple) and not isinstance(nested, torch.Size):
        return type(nested)(_swapped(entry, old, new) for entry in nested)
    return new if nested is old else nested
