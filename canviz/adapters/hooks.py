"""The places in a user's module that are read and changed, each seen in one standard shape."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Literal

import torch
from torch import Tensor

from canviz.adapters.axes import RowAxis, Tokens, marks, take
from canviz.adapters.inputs import FeedBatch
from canviz.adapters.places import Place
from canviz.adapters.watcher import Handler, Seen

_MAY_MASK = ("mul", "where", "masked_fill", "setitem")
NEWEST: Literal["newest"] = "newest"
Token = int | Literal["newest", "after the newest"]
"""One token of each row. A negative number counts from the end."""


@dataclass(frozen=True)
class Weights:
    """One attention, in one pass. The first axis runs through the rows that it was given."""

    value: Tensor  # [rows, heads, queries, keys]
    present: Tensor  # which of the pass's rows those are
    index: Tensor  # [rows, slots]: each slot's key, or -1
    fed: Tensor  # [rows, slots]: the behaviours
    real: Tensor  # those of them that are not hidden
    newest_first: bool

    def keys(self, slots: Tensor) -> Tensor:
        """[rows, 1, 1, keys]: True at the keys of these `slots` [rows, slots]."""
        return marks(torch.where(slots, self.index, -1), self.value.shape[3])[:, None, None]

    def token(self, token: Token | None) -> Tensor:
        """[rows, 1]: the number of that `token`, or -1."""
        size = self.value.shape[3]
        if token is None or isinstance(token, int):
            return torch.full_like(self.index[:, :1], -1 if token is None else token % size)
        if token != NEWEST:
            return (self.index[:, :1] + self.fed.sum(1, keepdim=True)).clamp(max=size - 1)
        order = torch.arange(self.real.shape[1], device=self.real.device) + 1
        newest = (self.real * (order.flip(0) if self.newest_first else order)).argmax(1, True)
        return self.index.gather(1, newest)


@dataclass(frozen=True)
class AttentionHook:
    """Weights on the behaviours of one history."""

    place: Place
    name: str
    rows: RowAxis
    tokens: Tokens
    query_axis: int | None  # if the tokens are the queries too
    heads: int
    by_dimension: bool  # what seem heads are the dimensions of one weight, or copies of it
    normalised: bool
    reader: Token | None = None  # the query that reaches the score; None for all, or the only one
    sees_candidate: bool = True  # that query is the candidate
    reads_alone: bool = True  # no other query reaches the score
    origin: str = ""

    @property
    def is_layer(self) -> bool:
        """Whether it has heads or queries of its own, and so is more than one map."""
        return self.query_axis is not None or (self.heads > 1 and not self.by_dimension)

    @property
    def has_last_token(self) -> bool:
        """Whether the query that reaches the score is not a behaviour's."""
        return self.query_axis is None or self.reader not in (None, "newest")

    def handlers(
        self, inputs: FeedBatch, change: Callable[[Weights], Tensor | None]
    ) -> Iterator[tuple[Place, Handler]]:
        """To show the weights to `change`, which may give others."""
        mask, hidden = inputs.masks[self.tokens.sequence], inputs.hidden[self.tokens.sequence]
        axes = tuple(axis for axis in (self.query_axis, self.tokens.axis) if axis is not None)
        last = tuple(range(-len(axes), 0))

        def handle(seen: Seen) -> Tensor | None:
            present = self.rows.present(seen.value, mask.any(1))
            moved = self.rows.unfold(seen.value, int(present.sum())).movedim(axes, last)
            value = moved.reshape(len(moved), self.heads, -1, moved.shape[-1])
            fed, real = mask[present], (mask & ~hidden)[present]
            index = self.tokens.index(fed, value.shape[3])
            changed = change(Weights(value, present, index, fed, real, inputs.newest_first))
            if changed is None:
                return None
            return self.rows.refold(
                changed.expand_as(value).reshape(moved.shape).movedim(last, axes)
            )

        yield self.place, handle

    def read(self, weights: Weights) -> Tensor:
        """[rows, slots, maps]: what the query that reaches the score gives each slot."""
        value = weights.value.mean(1, keepdim=True) if self.by_dimension else weights.value
        if self.query_axis is not None and self.reader is not None:
            value = take(value, weights.token(self.reader), 2)
        elif self.query_axis is not None:
            queries = weights.keys(weights.real).transpose(2, 3)
            value = (value * queries).sum(2, True) / queries.sum(2, True).clamp(min=1)
        index = torch.where(self.on_padding(weights) | weights.fed, weights.index, -1)
        return take(value[:, :, 0], index, 2).transpose(1, 2)

    def on_padding(self, weights: Weights) -> Tensor:
        """[rows, slots]: the padding, but for a slot that the model has given to its reader."""
        return ~weights.fed & (weights.index != weights.token(self.reader))

    def whole(self, weights: Weights) -> Tensor:
        """[rows, heads, queries, keys], where the tokens are the slots and then any last one."""
        index = weights.index
        if self.has_last_token:
            index = torch.cat([index, weights.token(self.reader)], 1)
        value = take(weights.value, index, 3)
        return value if self.query_axis is None else take(value, index, 2)


@dataclass(frozen=True)
class Gating:
    """Some gates in one pass, scaled to run from 0 to 1: [rows, tokens or 1, gates]."""

    value: Tensor
    logit: Tensor | None  # where they come straight from a sigmoid
    present: Tensor  # which of the pass's rows those are
    index: Tensor | None  # [rows, slots]: each slot's token, or -1; None for a case's gates


@dataclass(frozen=True)
class GateHook:
    """One call that gives gates."""

    place: Place
    rows: RowAxis
    tokens: Tokens | None
    width: int
    span: tuple[float, float] = (0, 1)  # of the call's values, which are scaled to 0 and 1
    expert_axis: int | None = None  # of the unfolded tensor, for a router
    part: int = 0  # which, where one tensor holds several routers
    choice: Place | None = None  # the call that picks experts, if only theirs are weighed
    token: int | None = None  # an extra one, such as the candidate, whose gates these are alone

    @property
    def sequence(self) -> int | None:
        """The history whose behaviours they are on, if any."""
        return self.tokens.sequence if self.tokens and self.token is None else None

    def handlers(
        self, inputs: FeedBatch, change: Callable[[Gating], Tensor | None]
    ) -> Iterator[tuple[Place, Handler]]:
        """To show the gates to `change`, which may give others."""
        (low, high), chosen = self.span, list[Tensor]()
        mask = inputs.masks[self.tokens.sequence if self.tokens else 0]
        axes = {self.tokens.axis: 1} if self.tokens else {}
        axes |= {} if self.expert_axis is None else {self.expert_axis: -1}

        def note_choice(seen: Seen) -> None:
            given = seen.result if isinstance(seen.result, tuple) else seen.operands
            chosen.append(given[1])

        def handle(seen: Seen) -> Tensor | None:
            present, value = self.rows.present(seen.value, mask.any(1)), seen.value
            if chosen:
                # A plain `max` leaves no axis for the experts.
                index = (
                    chosen[0][..., None] if chosen[0].ndim < (self.expert_axis or 0) else chosen[0]
                )
                dense = value.new_zeros(*index.shape[:-1], self.width)
                value = dense.scatter(-1, index, value.reshape(index.shape))

            def unfolded(tensor: Tensor) -> Tensor:
                whole = self.rows.unfold(tensor, int(present.sum()))
                return whole.movedim(tuple(axes), tuple(axes.values()))

            moved = unfolded(value)
            shape = len(moved), moved.shape[1] if self.tokens else 1, -1, self.width
            parts, logit = moved.reshape(shape), None
            if self.place.op == "sigmoid" and self.expert_axis is None:
                logit = unfolded(seen.operands[0]).reshape(shape)[:, :, self.part]
            own, slots = parts[:, :, self.part], None
            theirs = torch.ones_like(own[..., 0], dtype=torch.bool)
            gating = Gating((own - low) / (high - low), logit, present, None)
            if self.token is not None:
                theirs = marks(
                    torch.full_like(theirs[:, :1], self.token % shape[1], dtype=torch.long),
                    shape[1],
                )
                logit = None if logit is None else logit[:, [self.token]]
                gating = Gating(gating.value[:, [self.token]], logit, present, None)
            elif self.tokens:
                slots = self.tokens.index(mask[present], shape[1])
                # Padding that this very call has masked must stay masked.
                changing = mask[present] | (self.place.op not in _MAY_MASK)
                theirs = marks(torch.where(changing, slots, -1), shape[1])
                gating = replace(gating, index=slots)
            if (changed := change(gating)) is None:
                return None
            own = torch.where(theirs[..., None], (low + changed * (high - low)).to(own), own)
            parts = parts.select_scatter(own, 2, self.part)
            moved = parts.reshape(moved.shape).movedim(tuple(axes.values()), tuple(axes))
            value = self.rows.refold(moved)
            return value.gather(-1, index).reshape(seen.value.shape) if chosen else value

        if self.choice:
            yield self.choice, note_choice
        yield self.place, handle


@dataclass(frozen=True)
class LookupHook:
    """One lookup in an embedding table."""

    place: Place
    rows: RowAxis
    tokens: Tokens | None
    owners: tuple[str | None, ...]  # the column that each of a row's vectors is looked up by
