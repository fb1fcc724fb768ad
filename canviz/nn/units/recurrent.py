"""The GRU branch of `can`, and the unit of `dien` (Zhou et al., AAAI 2019)."""

import torch
from torch import Tensor, nn

from canviz.architecture import Architecture
from canviz.model import Intervention
from canviz.nn.units.base import Read, Stream, Unit


class Gru(nn.Module):
    """Given attention, it scales each step's update gate by it: DIEN's AUGRU."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.on_input = nn.Linear(width, 3 * width)  # reset, update, proposal
        self.on_state = nn.Linear(width, 3 * width, bias=False)

    def forward(self, inputs: Tensor, stream: Stream, attention: Tensor | None = None) -> Tensor:
        """The state after each behaviour, [behaviours, width]."""
        if not len(inputs):
            return inputs
        # Step by step with the longest histories first, so that those still running lead.
        rank = stream.length.argsort(descending=True, stable=True).argsort()
        order = (stream.slot * stream.cases + rank[stream.owner]).argsort()
        running, width = torch.bincount(stream.slot).tolist(), inputs.shape[1]
        steps = self.on_input(inputs.index_select(0, order)).split(running)
        scales = None if attention is None else attention[order, None].split(running)
        state, states = inputs.new_zeros(running[0], width), []
        for number, step in enumerate(steps):
            state = state[: len(step)]
            to_gates, to_proposal = step.split([2 * width, width], 1)
            from_gates, from_proposal = self.on_state(state).split([2 * width, width], 1)
            reset, update = (to_gates + from_gates).sigmoid().chunk(2, 1)
            proposal = torch.addcmul(to_proposal, reset, from_proposal).tanh()
            update = update if scales is None else update * scales[number]
            state = torch.addcmul(state, update, proposal - state)
            states.append(state)
        return torch.cat(states).index_select(0, order.argsort())


class GruUnit(Unit):
    """The last state of a GRU."""

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.feature_width = 2 * architecture.width
        self.fallback = nn.Parameter(torch.zeros(architecture.width))
        self.encoder = Gru(architecture.width)

    def forward(self, candidate: Tensor, stream: Stream, age: Tensor, edit: Intervention) -> Read:
        states = self.encoder(stream.behaviour, stream)
        return Read(self.last(states, stream), states.new_ones(len(states)))

    def last(self, states: Tensor, stream: Stream) -> Tensor:
        newest = stream.slot == stream.spread(stream.length) - 1
        return stream.unless_empty(stream.sum(states, newest.to(states.dtype)), self.fallback)


class DienUnit(GruUnit):
    def __init__(self, architecture: Architecture, limit: int) -> None:
        super().__init__(architecture)
        self.attention = nn.Linear(architecture.width, architecture.width, bias=False)
        nn.init.eye_(self.attention.weight)
        self.evolver = Gru(architecture.width)

    def forward(self, candidate: Tensor, stream: Stream, age: Tensor, edit: Intervention) -> Read:
        interests = self.encoder(stream.behaviour, stream)
        score = (interests * stream.spread(self.attention(candidate))).sum(1)
        attention = stream.under(stream.softmax(score), edit)
        output = self.last(self.evolver(interests, stream, attention), stream)
        loss = auxiliary_loss(interests, stream) if self.training else None
        return Read(output, attention, loss=loss)


def auxiliary_loss(interests: Tensor, stream: Stream) -> Tensor:
    """Each state should tell the next behaviour from one taken half a batch away."""
    following = stream.behaviour[1:]
    real, other = (
        (interests[:-1] * items).sum(1)
        for items in (following, following.roll(len(following) // 2, 0))
    )
    same_case = stream.owner[1:] == stream.owner[:-1]
    losses = nn.functional.softplus(-real) + nn.functional.softplus(other)
    return (losses * same_case).sum() / same_case.sum().clamp(min=1)
