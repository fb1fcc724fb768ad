"""Taking a behaviour out inside a user's module, at each call that pools over the history.

The module is fed the whole row, so every mask, length and position that it makes stays as it was.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence, pack_padded_sequence, pad_packed_sequence
from torch.overrides import TorchFunctionMode

from canviz.adapters.cells import Cells
from canviz.adapters.places import Place, Places, tensors_in

Kind = Literal["sum", "softmax", "max", "attention", "pick", "count", "recurrence", "bag"]

_FUNCTIONS: dict[Kind, str] = {
    "sum": "sum nansum mean matmul __matmul__ bmm einsum index_add index_add_ scatter_add "
    "scatter_add_ embedding_bag avg_pool1d adaptive_avg_pool1d",
    "softmax": "softmax log_softmax",
    "max": "max amax logsumexp topk scatter_reduce max_pool1d adaptive_max_pool1d",
    "attention": "scaled_dot_product_attention multi_head_attention_forward",
    "pick": "__getitem__ select gather take_along_dim unbind",
    "count": "div divide true_divide __truediv__ __rdiv__ reciprocal rsqrt",
}
_KINDS = {name: kind for kind, names in _FUNCTIONS.items() for name in names.split()}


@dataclass(frozen=True)
class Pool:
    """One tensor of one call, in which the behaviours of a history meet."""

    place: Place
    kind: Kind
    operand: int  # its number among the call's tensors
    cells: Cells
    sequence: int
    power: float = 1.0  # of a count: a sum may be divided by the length's square root


@dataclass(frozen=True)
class Call:
    """What a call that might pool was given, and what it gave."""

    kind: Kind
    name: str
    operands: list[Tensor]
    results: list[Tensor]
    dim: int | None = None


class Pooling(TorchFunctionMode):
    """One pass, in which the `hidden` behaviours are left out of `pools`.

    `hidden` and `real` are [rows, slots] for each history. With `recording`, `calls` is filled.
    """

    def __init__(
        self,
        places: Places,
        pools: Sequence[Pool],
        hidden: list[Tensor],
        real: list[Tensor],
        newest_first: bool,
        recording: bool = False,
    ) -> None:
        super().__init__()
        self.hidden, self.real, self.calls = hidden, real, dict[Place, Call]()
        self._pools, self._newest_first, self._recording = pools, newest_first, recording
        self._places, self._in_recurrence = places, False
        self._copies: dict[tuple[int, int], tuple[Tensor, Tensor]] = {}

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs, name = kwargs or {}, getattr(func, "__name__", "")
        if name not in _KINDS or self._in_recurrence:
            return func(*args, **kwargs)
        place = self._places.next(name)
        for pool in (pool for pool in self._pools if pool.place == place):
            operands = list(tensors_in([args, kwargs]))
            if pool.kind == "attention":
                args, kwargs = self._without_keys(pool, name, operands[pool.operand], args, kwargs)
            elif pool.kind == "bag":
                args, kwargs = self._without_ids(pool, args, kwargs)
            else:
                operands[pool.operand] = self._without(pool, operands[pool.operand])
                args, kwargs = _with_tensors((args, kwargs), iter(operands))
        if not self._recording:
            return func(*args, **kwargs)
        given, result = self._copied([args, kwargs]), func(*args, **kwargs)
        dim = kwargs.get("dim", args[1] if len(args) > 1 else None)
        self.calls[place] = Call(
            _KINDS[name], name, given, self._copied([result]), dim if type(dim) is int else None
        )
        return result

    def recur(self, name: str, layer: nn.RNNBase, input: Any, hx: Any = None) -> Any:
        """Stands in for the `forward` of the recurrent layer `name`, and skips hidden steps."""
        place, self._in_recurrence = self._places.of("recurrence", name), True
        try:
            pool = next((pool for pool in self._pools if pool.place == place), None)
            if pool is None:
                output, state = type(layer).forward(layer, input, hx)
            else:
                output, state = self._skipping(pool, layer, input, hx)
            if self._recording:
                given, gave = ([_steps(layer, side)[0]] for side in (input, output))
                self.calls[place] = Call(
                    "recurrence", name, self._copied(given), self._copied([gave, state])
                )
            return output, state
        finally:
            self._in_recurrence = False

    def _copied(self, nested: Any) -> list[Tensor]:
        """Safe from later changes in place. A loop over one tensor's steps copies it once."""
        copies = []
        for tensor in tensors_in(nested):
            # A tensor made in inference mode keeps no count of its changes.
            key = id(tensor), -len(self._copies) if tensor.is_inference() else tensor._version
            if key not in self._copies:
                copy = tensor if isinstance(tensor, nn.Parameter) else tensor.clone()
                self._copies[key] = tensor, copy
            copies.append(self._copies[key][1])
        return copies

    def _marks(self, pool: Pool, like: Tensor) -> Tensor:
        return pool.cells.spread(self.hidden[pool.sequence], self.real[pool.sequence], like)

    def _without(self, pool: Pool, operand: Tensor) -> Tensor:
        hidden, real = self.hidden[pool.sequence], self.real[pool.sequence]
        if pool.kind == "count":
            fewer = (hidden & real).sum(1)
            fewer = (fewer if len(fewer) == operand.numel() else fewer[real.any(1)]).view_as(
                operand
            )
            if pool.power == 1:
                return torch.where(fewer > 0, (operand - fewer).clamp(min=1), operand)
            left = (operand ** (1 / pool.power) - fewer).clamp(min=1)
            return torch.where(fewer > 0, left**pool.power, operand)
        if pool.kind == "pick":
            shift = pool.cells.spread(self._to_older(hidden, real), real, operand)
            axis = pool.cells.axis
            steps = torch.arange(operand.shape[axis], device=operand.device)
            index = steps.reshape(-1, *[1] * (operand.ndim - axis - 1)) + shift
            return operand.gather(axis, index.expand(operand.shape))
        lowest = torch.finfo(operand.dtype).min
        return operand.masked_fill(self._marks(pool, operand), 0 if pool.kind == "sum" else lowest)

    def _to_older(self, hidden: Tensor, real: Tensor) -> Tensor:
        """How far each hidden behaviour lies from the one before it, which a model that reads its
        newest behaviour then reads instead."""
        if self._newest_first:
            hidden, real = hidden.flip(1), real.flip(1)
        slot = torch.arange(hidden.shape[1], device=hidden.device)
        older = torch.where(real & ~hidden, slot, -1).cummax(1).values
        shift = torch.where(hidden & real & (older >= 0), older - slot, 0)
        return -shift.flip(1) if self._newest_first else shift

    def _without_keys(
        self, pool: Pool, name: str, keys: Tensor, args: Any, kwargs: dict[str, Any]
    ) -> tuple[Any, dict[str, Any]]:
        bias = self._marks(pool, keys).to(keys.dtype) * (torch.finfo(keys.dtype).min / 4)
        if name == "multi_head_attention_forward":  # whose keys are [slots, rows, width]
            their_mask = kwargs.get("key_padding_mask")
            if their_mask is not None and their_mask.dtype == torch.bool:
                their_mask = ~their_mask
            return args, kwargs | {"key_padding_mask": _added(bias[..., 0].T, their_mask)}
        kwargs = dict(zip(("attn_mask", "dropout_p", "is_causal"), args[3:], strict=False)) | kwargs
        their_mask = kwargs.get("attn_mask")
        if kwargs.get("is_causal"):
            their_mask = keys.new_ones(args[0].shape[-2], keys.shape[-2], dtype=torch.bool).tril()
        return args[:3], kwargs | {"attn_mask": _added(bias.mT, their_mask), "is_causal": False}

    def _without_ids(
        self, pool: Pool, args: Any, kwargs: dict[str, Any]
    ) -> tuple[Any, dict[str, Any]]:
        """An embedding bag's rows of ids, as bags of many sizes that lack the hidden ones."""
        kept, weights = ~self._marks(pool, args[0]), kwargs.get("per_sample_weights")
        return (args[0][kept], *args[1:]), kwargs | {
            "offsets": kept.sum(1).cumsum(0) - kept.sum(1),
            "include_last_offset": False,
            "per_sample_weights": None if weights is None else weights[kept],
        }

    def _skipping(self, pool: Pool, layer: nn.RNNBase, given: Any, start: Any) -> tuple[Any, Any]:
        steps, lengths = _steps(layer, given)
        slot = torch.arange(steps.shape[1])
        skipped = self._marks(pool, steps) & (slot < lengths[:, None]).to(steps.device)[..., None]
        order = skipped.to(torch.int8).argsort(dim=1, stable=True)
        fewer = (lengths - skipped.sum((1, 2)).cpu()).clamp(min=1)
        closed = pack_padded_sequence(steps.take_along_dim(order, 1), fewer, True, False)
        output, state = type(layer).forward(layer, closed, start)
        output = pad_packed_sequence(output, True, total_length=len(slot))[0]
        # A skipped step gives a trace of its input, by which the pools after this one are found.
        output = torch.where(
            skipped, steps.mean(2, keepdim=True), output.take_along_dim(order.argsort(1), 1)
        )
        if isinstance(given, PackedSequence):
            return pack_padded_sequence(output, lengths, True, given.sorted_indices is None), state
        return output if layer.batch_first else output.transpose(0, 1), state


def _with_tensors(nested: Any, tensors: Iterator[Tensor]) -> Any:
    if isinstance(nested, dict):
        return {key: _with_tensors(entry, tensors) for key, entry in nested.items()}
    if type(nested) in (list, tuple):
        return type(nested)(_with_tensors(entry, tensors) for entry in nested)
    return next(tensors) if isinstance(nested, Tensor) else nested


def _steps(layer: nn.RNNBase, sequence: Any) -> tuple[Tensor, Tensor]:
    """A recurrent layer's input or output as [rows, steps, width], and each row's length."""
    if isinstance(sequence, PackedSequence):
        return pad_packed_sequence(sequence, batch_first=True)
    steps = sequence if layer.batch_first else sequence.transpose(0, 1)
    return steps, torch.full((len(steps),), steps.shape[1])


def _added(bias: Tensor, mask: Tensor | None) -> Tensor:
    """With the model's own mask, which is True where attention is allowed, or is itself a bias."""
    if mask is None:
        return bias
    return torch.where(mask, bias, -torch.inf) if mask.dtype == torch.bool else bias + mask
