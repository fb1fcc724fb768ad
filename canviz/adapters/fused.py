"""The weights that torch's fused attention works out and does not return."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

MULTI_HEAD = "multi_head_attention_forward"
FUSED = (MULTI_HEAD, "scaled_dot_product_attention")
_MULTI_HEAD_SIGNATURE = inspect.signature(functional.multi_head_attention_forward)


@dataclass(frozen=True)
class Opened:
    """One call of fused attention."""

    result: Any
    weights: Tensor  # [..., queries, keys]
    redo: Callable[[Tensor], Any]  # the result, had the weights been these


def open_attention(op: str, func: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Opened:
    """Make the call, once, in a way that gives its weights too."""
    return (_multi_head if op == MULTI_HEAD else _dot_product)(func, args, kwargs)


def _dot_product(func: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Opened:
    rest = dict(zip(("query", "key", "value"), args, strict=False)) | kwargs
    query, key, value = (rest.pop(name) for name in ("query", "key", "value"))
    keys, width = value.shape[-2:]
    # Attention over an identity matrix is the weights themselves.
    identity = torch.eye(keys).to(value).expand(*value.shape[:-1], keys)
    both = func(query, key, torch.cat([value, identity], -1), *args[3:], **rest)

    def redo(weights: Tensor) -> Tensor:
        shared = weights.shape[-3] // value.shape[-3] if rest.get("enable_gqa") else 1
        return torch.matmul(weights, value.repeat_interleave(shared, -3) if shared > 1 else value)

    return Opened(both[..., :width].contiguous(), both[..., width:], redo)


def _multi_head(func: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Opened:
    bound = _MULTI_HEAD_SIGNATURE.bind(*args, **kwargs)
    bound.apply_defaults()
    given = bound.arguments
    output, weights = func(*args, **kwargs | {"need_weights": True, "average_attn_weights": False})

    def returned(weights: Tensor) -> Tensor | None:
        if not given["need_weights"]:
            return None
        return weights.mean(-3) if given["average_attn_weights"] else weights

    def redo(weights: Tensor) -> tuple[Tensor, Tensor | None]:
        separate, bias = given["use_separate_proj_weight"], given["in_proj_bias"]
        matrix = given["v_proj_weight"] if separate else given["in_proj_weight"].chunk(3)[2]
        value = functional.linear(
            given["value"], matrix, None if bias is None else bias.chunk(3)[2]
        )
        if given["bias_v"] is not None:
            value = torch.cat([value, given["bias_v"].expand(1, *value.shape[1:])])
        value = torch.unflatten(value, -1, (given["num_heads"], -1))
        mixed = torch.einsum("bhqk,kbhd->qbhd", weights[..., : len(value)], value).flatten(2)
        merged = functional.linear(mixed, given["out_proj_weight"], given["out_proj_bias"])
        return merged, returned(weights)

    # Asked for no weights, torch gives a query that has no key no attention, rather than NaN.
    if not given["need_weights"] and weights.isnan().any():
        return Opened(redo(weights.nan_to_num()), weights.nan_to_num(), redo)
    return Opened((output, returned(weights)), weights.nan_to_num(), redo)


def zero_padding(encoder: nn.Module, args: Any, kwargs: dict[str, Any], output: Tensor) -> Tensor:
    """A forward hook that gives a watched `nn.TransformerEncoder` the output of its fast path.

    That path leaves zeros at the padding, and is taken only if all padding is on the right.
    """
    given = dict(zip(("src", "mask", "src_key_padding_mask"), args, strict=False)) | kwargs
    padding = given.get("src_key_padding_mask")
    if padding is None or given.get("mask") is not None or padding.shape != output.shape[:2]:
        return output
    with torch._C.DisableTorchFunction():
        padding = padding.bool()
        if (padding[:, :-1] & ~padding[:, 1:]).any():
            return output
        zeros, norm = output.new_zeros(output.shape[-1]), getattr(encoder, "norm", None)
        return torch.where(padding[..., None], zeros if norm is None else norm(zeros), output)
