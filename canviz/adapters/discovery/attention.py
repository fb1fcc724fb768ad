"""Finding the attention over each history in a user's module."""

from collections.abc import Collection, Iterator
from dataclasses import replace

import torch
from torch import Tensor

from canviz.adapters.axes import RowAxis, Tokens
from canviz.adapters.discovery.chains import weighing
from canviz.adapters.discovery.graph import CONTRACTIONS, Node, Use
from canviz.adapters.discovery.lab import Lab, noise_like, normalised_axes, peak_share
from canviz.adapters.fused import FUSED
from canviz.adapters.hooks import AttentionHook, Token, Weights
from canviz.adapters.inputs import FeedBatch
from canviz.adapters.watcher import Handlers

MAX_HEADS = 64
MAX_EXTRA_TOKENS = 8
_SCALES = ("rsqrt", "reciprocal", "rdiv", "pow", "sqrt")  # of a norm written by hand


def find_attention(
    lab: Lab, node: Node, uses: Collection[Use], earlier: Collection[AttentionHook]
) -> Iterator[AttentionHook]:
    """A hook for each history that the `node` weighs in its `uses`, if that moves a score."""
    rows = lab.row_axis(node.place)
    if rows is None or node.op in _SCALES:
        return
    weights, summed = lab.unfolded(node.place, rows), softmax_axes(lab, node, rows)
    if node.op in FUSED:
        summed = [weights.ndim - 1]
    for sequence in lab.sequences:
        for axis in reversed(summed or range(1, weights.ndim)):
            tokens = lab.tokens(node.place, rows, sequence, axis)
            tokens = tokens or lab.tokens_by_padding(weights, sequence, axis)
            hook = tokens and _hook(lab, node, uses, rows, tokens, bool(summed))
            if hook is None and summed:  # deep in a stack, a change has spread to every token
                hook = _as_earlier(lab, node, sequence, earlier)
            if hook and _moved(lab, hook):
                yield hook
                break


def _as_earlier(
    lab: Lab, node: Node, sequence: int, earlier: Collection[AttentionHook]
) -> AttentionHook | None:
    """The layout of an earlier layer of self-attention, which the same line of code made."""
    for hook in earlier:
        same_line = (hook.place.code, hook.place.op) == (node.place.code, node.op)
        alike = lab.values[hook.place].shape == lab.values[node.place].shape
        if same_line and alike and hook.query_axis and hook.tokens.sequence == sequence:
            others = (n for n in lab.sequences if n != sequence)
            if not any(lab.tokens(node.place, hook.rows, n, hook.tokens.axis) for n in others):
                return replace(hook, place=node.place)
    return None


def softmax_axes(lab: Lab, node: Node, rows: RowAxis) -> list[int]:
    """Those along which it sums to 1, or did before it was masked or gated."""
    for step in weighing(node) or [node]:
        alike = step.place in lab.values and step.shape == node.shape
        if alike and (axes := normalised_axes(lab.unfolded(step.place, rows))):
            return axes
    return []


def with_readers(lab: Lab, hooks: list[AttentionHook]) -> list[AttentionHook]:
    """The `hooks` of one history, each knowing which of its queries reaches the score."""
    found: list[AttentionHook] = []
    for hook in reversed(hooks):
        if hook.query_axis is None:
            found.append(replace(hook, sees_candidate=lab.follows_candidate(hook.place)))
            continue
        weights, later = _weights(lab, hook), found[-1] if found else None
        # The first layer of a stack shows the candidate best, before it has spread.
        first = next(h for h in hooks if h.query_axis and h.tokens == hook.tokens)
        candidate = _candidate_token(lab, first, weights)
        options = dict.fromkeys([candidate, "newest", *_candidate_places(hook, weights), -1])
        alone = (t for t in options if t is not None and _moved(lab, hook, spared=t) == [])
        reader: Token | None = next(alone, None)
        if reader is None and later and later.query_axis and later.tokens.size == hook.tokens.size:
            same = {
                name: getattr(later, name) for name in ("reader", "sees_candidate", "reads_alone")
            }
            found.append(replace(hook, **same))
            continue
        hook = replace(hook, reads_alone=reader is not None)
        if reader is None and candidate is not None:  # of many that do, the candidate's is shown
            reader = candidate if replace(hook, reader=candidate).read(weights).any() else None
        sees_candidate = candidate is not None and reader in (candidate, "after the newest")
        found.append(replace(hook, reader=reader, sees_candidate=sees_candidate))
    return found[::-1]


def _hook(
    lab: Lab, node: Node, uses: Collection[Use], rows: RowAxis, tokens: Tokens, summed: bool
) -> AttentionHook | None:
    weights, size = lab.unfolded(node.place, rows), tokens.size
    query_axis = None
    for axis in reversed(range(1, weights.ndim)):
        if axis != tokens.axis and weights.shape[axis] == size and query_axis is None:
            query_axis = axis if _are_queries(lab, node, rows, tokens, axis) else None
    heads = weights[0].numel() // size // (size if query_axis else 1)
    by_token = weights.movedim(tokens.axis, 1).reshape(lab.rows, size, -1)
    copies = heads > 1 and torch.allclose(by_token, by_token[..., :1], 1e-4, 0, equal_nan=True)
    wide = [
        use
        for use in uses
        if use.other.shape.numel() > min(lab.rows * size, use.factor.shape.numel())
    ]
    if node.op not in FUSED and not wide:
        return None
    if not (summed or query_axis or heads == 1 or copies):
        return None  # these are the behaviours' vectors
    by_dimension = (
        query_axis is None
        and node.op not in FUSED
        and (
            (copies and not summed)
            or all(
                u.product.op == "mul" and u.other.shape.numel() == node.shape.numel() for u in wide
            )
        )
    )
    if heads > MAX_HEADS and not by_dimension:
        return None
    shares = by_token.nan_to_num()
    normalised = summed and bool(shares.min() > -1e-6 and shares.sum(1).max() < 1.01)
    return AttentionHook(node.place, "", rows, tokens, query_axis, heads, by_dimension, normalised)


def _are_queries(lab: Lab, node: Node, rows: RowAxis, keys: Tokens, axis: int) -> bool:
    """Rather than heads or dimensions that happen to be as many."""
    if node.op in FUSED:
        return axis == keys.axis - 1
    pairs = [
        step
        for step in node.since_layer()
        if (step.op in CONTRACTIONS or step.op == "linear")
        and step.shape.numel() == node.shape.numel()
    ]
    if not pairs:
        return False
    if lab.tokens(node.place, rows, keys.sequence, axis):
        return True
    # A deep layer's queries may change too little to tell. Its scores are of tokens with tokens.
    factors = pairs[0].parents[-2:]
    return all(not p.constant and keys.size in p.shape[-2:] for p in factors) and bool(
        weighing(node)
    )


def _weights(lab: Lab, hook: AttentionHook) -> Weights:
    seen: list[Weights] = []
    lab.watch(lambda inputs: hook.handlers(inputs, seen.append))
    return seen[0]


def _extra_tokens(weights: Weights) -> list[int]:
    """Those that are no slot's. One after the slots is counted from the end."""
    size, taken = (
        weights.value.shape[3],
        weights.keys(torch.ones_like(weights.fed)).any(0).flatten(),
    )
    first = int(taken.int().argmax())
    extra = [n if n < first else n - size for n in range(size) if not taken[n]]
    return sorted(extra, key=abs)[:MAX_EXTRA_TOKENS]


def _candidate_places(hook: AttentionHook, weights: Weights) -> list[Token]:
    appended = hook.tokens.basis == "slot" and not hook.tokens.pads_left
    return [*_extra_tokens(weights), *(["after the newest"] if appended else [])]  # type: ignore[list-item]


def _candidate_token(lab: Lab, hook: AttentionHook, weights: Weights) -> Token | None:
    """The token at which another candidate shows most, as a query or as a key."""
    if not lab.follows_candidate(hook.place):
        return None
    options = _candidate_places(hook, weights)
    shares = dict.fromkeys(options, 0.0)
    for axis in filter(None, (hook.query_axis, hook.tokens.axis)):
        change = lab.change(hook.place, hook.rows, lab.other_candidate, axis)
        voting = change.amax(1) > 0
        for token in options if voting.any() else ():
            share = peak_share(change[voting], weights.token(token)[voting])
            shares[token] = max(shares[token], share)
    # Sharp attention can hide the peak. The candidate is then the likeliest of the extra tokens.
    clear = [token for token in options if shares[token] >= 0.6]
    return max(clear or _extra_tokens(weights), key=shares.__getitem__, default=None)


def _moved(lab: Lab, hook: AttentionHook, spared: Token | None = None) -> list[str] | None:
    """The outputs that move with the weights of every query but the `spared` one."""

    def disturb(inputs: FeedBatch, amplitude: float) -> Handlers:
        def change(weights: Weights) -> Tensor:
            noise = amplitude * noise_like(weights.value) * weights.keys(weights.fed)
            queries = torch.arange(noise.shape[2], device=noise.device)
            return weights.value + noise * (queries != weights.token(spared))[:, None, :, None]

        return hook.handlers(inputs, change)

    return lab.outputs_moved(disturb)
