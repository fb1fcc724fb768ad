"""The unit of `can-micro` (Bian et al., WSDM 2022), as the authors' code computes it.

The candidate supplies the weights of a tiny MLP, through which each behaviour's input x goes,
raised to each order c:

    h1 = tanh(x^c W1)    h2 = h1 W2
"""

import torch
from torch import Tensor

from canviz.model import Intervention
from canviz.nn.embeddings import CO_ACTION_INPUT, CO_ACTION_WEIGHTS
from canviz.nn.units.base import Read, Reading, SeparableUnit, Stream

ORDERS = 3
FIRST, SECOND = 8, 4


class CoActionUnit(SeparableUnit):
    """A behaviour's value is [fields, ORDERS, h1 then h2], flattened. It has no weights itself."""

    def __init__(self, fields: int) -> None:
        super().__init__()
        self.fields, self.feature_width = fields, fields * ORDERS * (FIRST + SECOND)

    def features(self, candidate: Tensor, output: Tensor) -> list[Tensor]:
        return [output]

    def forward(self, candidate: Tensor, stream: Stream, age: Tensor, edit: Intervention) -> Read:
        # Padding adds nothing, as there are no biases; and h2 is linear, so it can follow the sum.
        first, second = self._weights(candidate)
        hidden = self._hidden(stream.padded(self._inputs(stream.behaviour)), first).sum(2)
        output = torch.cat([hidden, hidden @ second], -1).flatten(1)
        return Read(output, output.new_ones(len(stream.owner)))

    def read_across(self, candidate: Tensor, behaviour: Tensor, age: Tensor) -> Reading:
        first, second = self._weights(candidate)
        hidden = self._hidden(self._inputs(behaviour), first)
        after = (hidden.flatten(2, 3) @ second).view(*hidden.shape[:-1], SECOND)
        value = torch.cat([hidden, after], -1).transpose(1, 2).flatten(2)
        return Reading(value, value.new_ones(value.shape[:-1]))

    def pool_subsets(self, reading: Reading, keep: Tensor) -> Tensor:
        return keep.to(reading.value.dtype) @ reading.value

    def _inputs(self, behaviour: Tensor) -> Tensor:
        return behaviour[..., -self.fields * CO_ACTION_INPUT :]

    def _weights(self, candidate: Tensor) -> tuple[Tensor, Tensor]:
        numbers = candidate[:, -self.fields * CO_ACTION_WEIGHTS :].unflatten(1, (self.fields, -1))
        first, second = numbers.split([CO_ACTION_INPUT * FIRST, FIRST * SECOND], -1)
        return first.unflatten(-1, (CO_ACTION_INPUT, FIRST)), second.unflatten(-1, (FIRST, SECOND))

    def _hidden(self, inputs: Tensor, first: Tensor) -> Tensor:
        """[cases, fields, behaviours, ORDERS, FIRST]"""
        x = inputs.unflatten(-1, (self.fields, CO_ACTION_INPUT)).transpose(1, 2)
        square = x * x
        powers = torch.stack([x, square, square * x], 3).flatten(2, 3)
        return (powers @ first).tanh().view(first.shape[0], self.fields, x.shape[2], ORDERS, FIRST)
