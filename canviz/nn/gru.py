"""A GRU over histories of different lengths."""

import torch
from torch import Tensor, nn

from canviz.nn.jagged import Jagged
from canviz.nn.parts import Encoder, Groups
from canviz.nn.tracer import Tracer


class Gru(nn.Module):
    """Given attention, it scales each step's update gate by it: DIEN's AUGRU."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.on_input = nn.Linear(width, 3 * width)  # reset, update, proposal
        self.on_state = nn.Linear(width, 3 * width, bias=False)

    def forward(self, inputs: Tensor, history: Jagged, attention: Tensor | None = None) -> Tensor:
        """The state after each behaviour, [behaviours, width]."""
        if not len(inputs):
            return inputs
        # Step by step with the longest histories first, so that those still running lead.
        rank = history.length.argsort(descending=True, stable=True).argsort()
        order = (history.slot * history.cases + rank[history.batch_index]).argsort()
        running, width = torch.bincount(history.slot).tolist(), inputs.shape[1]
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


class GruEncoder(Encoder):
    """The last state of a GRU."""

    closes_gaps = stepwise = True

    def __init__(self, width: int) -> None:
        super().__init__(width)
        self.encoder = Gru(width)

    def groups(self) -> Groups:
        return super().groups() | {"attention": [self.encoder]}

    def forward(self, candidate: Tensor, history: Jagged, age: Tensor, tracer: Tracer) -> Tensor:
        return self.last(self.encoder(history.vectors, history), history)

    def last(self, states: Tensor, history: Jagged) -> Tensor:
        """[cases, width]: of `states` [behaviours, width], each case's newest."""
        newest = history.slot == history.spread(history.length) - 1
        return history.unless_empty(history.sum(states, newest.to(states.dtype)), self.fallback)
