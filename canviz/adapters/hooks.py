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
from canviz.model import Intervention, Interventions
from canviz.nn.gating import frozen

_CAN_BE_NAN = ("softmax", "div", "true_divide", "__truediv__")
_PRODUCTS = ("mul", "mul_", "multiply", "__mul__", "__rmul__", "__imul__", "addcmul")
_CONTRACTIONS = ("matmul", "__matmul__", "bmm", "baddbmm", "einsum", "linalg_vecdot")
# These take only a shape or a number type from any tensor after their first.
_SHAPED_BY = ("expand_as", "view_as", "reshape_as", "type_as", "to")


@dataclass(frozen=True)
class Hook:
    """One call of one submodule, which gives all or part of one site."""

    module: str
    site: str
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
class ModuleTracer(TorchFunctionMode):
    """One pass. An attention net gives raw scores, which `forward` then masks, scales or
    normalises as it likes. So the scores are followed through torch's calls, and what is kept is
    the tensor that they have become when it first multiplies the behaviours' vectors."""

    hooks: Sequence[Hook]
    masks: list[Tensor]
    edit: Interventions = field(default_factory=dict)
    gate_logits: bool = False  # the named submodules stop short of the sigmoid
    gate_starts: dict[Hook, int] = field(default_factory=dict)  # each one's first gate in its site
    zero_nan: bool = False
    for_gradients: bool = False

    def __post_init__(self) -> None:
        super().__init__()
        self.gates: dict[Hook, Tensor] = {}
        self.weights: dict[Hook, Tensor] = {}
        self.last_sigmoid: Tensor | None = None
        self._waiting, self._settled = list(self.hooks), set[Hook]()
        self._followed: dict[int, tuple[Hook, Tensor]] = {}  # held, so that no id is reused

    def after(self, module: str, output: Any) -> Any:
        """A forward hook. A submodule that serves several histories is called for each in turn."""
        hook = next((hook for hook in self._waiting if hook.module == module), None)
        if hook is None:
            raise InputError(
                f"The submodule {module!r} runs more often than there are histories that name it."
            )
        self._waiting.remove(hook)
        mask = self.masks[hook.sequence]
        cells = cells_of(output, mask)
        if cells is None or not (hook.is_gate or cells.shape[2] == 1):
            found = (
                list(output.shape) if isinstance(output, Tensor) else f"a {type(output).__name__}"
            )
            wanted = "attention should be [rows, length]"
            if hook.is_gate:
                wanted = "gates should be [rows, length, width]"
            raise InputError(
                f"The submodule {module!r} gives {found}, and {wanted}, here {list(mask.shape)}."
            )
        if hook.is_gate and self.gate_logits and output is self.last_sigmoid:
            raise InputError(f"The submodule {module!r} ends in a sigmoid: leave gate_logits out.")
        if hook.is_gate:
            return _like(self._gate(hook, cells), output)
        self._followed[id(output)] = hook, output
        return output

    def require_all_seen(self, attention: bool) -> None:
        """Raise InputError unless every hook ran and, with `attention`, weighed its history."""
        for hook in self._waiting:
            raise InputError(
                f"The submodule {hook.module!r} did not run. `feed` must call the model that it is "
                "given, and `forward` must call the submodule."
            )
        for hook in self.hooks if attention else ():
            if not hook.is_gate and hook not in self.weights:
                raise InputError(f"What {hook.module!r} gives is never used to weigh the history.")

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs, name = kwargs or {}, getattr(func, "__name__", "")
        tensors = list(tensors_in([args, kwargs])) if self._followed else []
        tensors = tensors[:1] if name in _SHAPED_BY else tensors
        hook, weights = next(
            (self._followed[id(t)] for t in tensors if id(t) in self._followed), (None, None)
        )
        if hook is not None and weights is not None and name in (*_PRODUCTS, *_CONTRACTIONS):
            others = [part for part in tensors if id(part) not in self._followed]
            mask = self.masks[hook.sequence]
            wide = [part for part in others if part.numel() > mask.numel()]
            if wide and (name in _CONTRACTIONS or _one_each(wide[0], mask) is None):
                args, hook = _swapped(args, weights, self._applied(hook, weights)), None
            elif wide:  # a mask as wide as the vectors, or else vectors that are all zero
                self._keep(hook, weights)
        result = func(*args, **kwargs)
        if name == "__setitem__" and hook is not None:
            self._followed[id(args[0])] = hook, args[0]
        if name.endswith("_like") or name.startswith("new_"):
            hook = None
        if isinstance(result, tuple) and hook is not None:
            floats = (part for part in tensors_in(result) if part.is_floating_point())
            self._followed |= {id(part): (hook, part) for part in floats}
        if not isinstance(result, Tensor):
            return result
        if name in (*_PRODUCTS, *_CONTRACTIONS) and hook is None:
            self._followed.pop(id(result), None)  # multiplied in place
        if (
            self.zero_nan
            and name in _CAN_BE_NAN
            and not any(t.isnan().any() for t in tensors_in(args))
        ):
            result = result.nan_to_num(0.0, math.inf, -math.inf)
        if hook is not None and result.is_floating_point():
            self._followed[id(result)] = hook, result
        self.last_sigmoid = result if name.startswith("sigmoid") else self.last_sigmoid
        return result

    def _keep(self, hook: Hook, weights: Tensor) -> None:
        """As the weights, unless they are seen to be applied later."""
        cells = _one_each(weights, self.masks[hook.sequence])
        if cells is not None and hook not in self._settled:
            self.weights[hook] = cells.detach().clone()

    def _applied(self, hook: Hook, weights: Tensor) -> Tensor:
        mask, edit = self.masks[hook.sequence], self.edit.get(hook.site, Intervention())
        if not (views := _by_behaviour(weights, mask)):
            return weights
        # Where each dimension has a weight of its own, a behaviour's is their mean.
        cells = _one_each(weights, mask)
        cells = given = views[0](weights).mean(2) if cells is None else cells
        if edit.even:
            mean = (cells * mask).sum(1, keepdim=True) / mask.sum(1, keepdim=True).clamp(min=1)
            cells = torch.where(mask, mean, cells)
        if edit.mask_padding:
            kept = cells * mask
            cells = (
                kept / kept.sum(1, keepdim=True).clamp(min=1e-30) if sums_to_one(cells) else kept
            )
            cells = torch.where(mask.any(1, keepdim=True), cells, given)
        if hook not in self._settled:
            self.weights[hook] = cells.detach().clone()
            self._settled.add(hook)
        if cells is given:
            return weights
        view = next((view for view in views if _all_alike(view(weights))), views[0])
        places = view(torch.arange(weights.numel(), device=mask.device).reshape(weights.shape))
        changed = weights.new_empty(weights.numel())
        changed[places] = cells[..., None].to(weights.dtype)
        return changed.reshape(weights.shape)

    def _gate(self, hook: Hook, cells: Tensor) -> Tensor:
        edit = self.edit.get(hook.site, Intervention())
        gate = given = cells.sigmoid() if self.gate_logits else cells
        if (edit.temperature, edit.bias_shift) != (1, 0):
            logit = cells if self.gate_logits else cells.logit(1e-7)
            gate = (logit / edit.temperature + edit.bias_shift).sigmoid()
        if edit.frozen:
            gate = frozen(gate, edit.frozen[self.gate_starts[hook] :][: gate.shape[2]])
        if self.for_gradients:
            gate = gate.detach().clamp(1e-7, 1 - 1e-7).requires_grad_()
        self.gates[hook] = gate if self.for_gradients else gate.clone()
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

    def view(axes: tuple[int, ...], part: Tensor) -> Tensor:
        return part.movedim(axes, tuple(range(len(axes)))).reshape(rows, slots, -1)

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
        torch.allclose(part, part[..., :1], rtol=1e-4, atol=1e-9, equal_nan=True)
        for part in (cells[:1], cells)
    )


def _swapped(nested: Any, old: Tensor, new: Tensor) -> Any:
    if isinstance(nested, list | tuple) and not isinstance(nested, torch.Size):
        return type(nested)(_swapped(entry, old, new) for entry in nested)
    return new if nested is old else nested
