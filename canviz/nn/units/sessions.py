"""The unit of `dsin` (Feng et al., IJCAI 2019)."""

import torch
from torch import Tensor, nn
from torch.nn.utils import rnn

from canviz.architecture import Architecture
from canviz.model import Intervention
from canviz.nn.activations import Relu
from canviz.nn.units.base import Read, Stream, Unit


class SessionEncoder(nn.Module):
    """Self-attention within each session, then a bidirectional LSTM across sessions."""

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        width, hidden, self.heads = architecture.width, architecture.hidden, architecture.heads
        self.project = nn.Linear(width, 3 * width)  # queries, keys, values
        self.merge = nn.Linear(width, width)
        self.widen, self.narrow = nn.Linear(width, hidden), nn.Linear(hidden, width)
        self.activation = Relu()
        self.first_norm, self.second_norm = nn.LayerNorm(width), nn.LayerNorm(width)
        self.lstm = nn.LSTM(width, width // 2, batch_first=True, bidirectional=True)

    def within(self, x: Tensor, stream: Stream, session: Tensor) -> Tensor:
        cells = stream.padded(self.project(x)).unflatten(-1, (3, self.heads, -1))
        group = stream.padded(session + 1)  # padding is a session of its own
        together = (group[:, :, None] == group[:, None])[:, None]
        query, key, value = cells.permute(2, 0, 3, 1, 4)
        mixed = nn.functional.scaled_dot_product_attention(query, key, value, together)
        x = self.first_norm(x + self.merge(stream.packed(mixed.transpose(1, 2).flatten(2))))
        encoded: Tensor = self.second_norm(x + self.narrow(self.activation(self.widen(x))))
        return encoded

    def across(self, sessions: Stream) -> Tensor:
        cells, length = sessions.padded(sessions.behaviour), sessions.length.clamp(min=1).cpu()
        states, _ = self.lstm(rnn.pack_padded_sequence(cells, length, True, False))
        return sessions.packed(rnn.pad_packed_sequence(states, True)[0])


class SessionUnit(Unit):
    """Its output is two vectors: attention over the sessions' interests, and over their states."""

    def __init__(self, architecture: Architecture, limit: int) -> None:
        super().__init__()
        width, self.gap = architecture.width, architecture.session_gap
        self.feature_width = 4 * width
        self.fallback = nn.Parameter(torch.zeros(2 * width))
        self.session_bias, self.place_bias, self.dimension_bias = (
            nn.Parameter(torch.zeros(size)) for size in (limit, limit, width)
        )
        self.encoder = SessionEncoder(architecture)
        self.attention = nn.Parameter(torch.eye(width).repeat(2, 1, 1))

    def features(self, candidate: Tensor, output: Tensor) -> list[Tensor]:
        return [part for half in output.chunk(2, -1) for part in (half, candidate * half)]

    def forward(self, candidate: Tensor, stream: Stream, age: Tensor, edit: Intervention) -> Read:
        if not len(stream.owner):
            nothing = candidate.new_zeros(0, 2)
            return Read(self.fallback.expand(stream.cases, -1), nothing[:, 0], maps=nothing)
        assert stream.time is not None
        opens = (stream.slot == 0) | (stream.time.diff(prepend=stream.time[:1]) > self.gap)
        members = Stream(stream.behaviour, opens.cumsum(0) - 1, int(opens.sum()))
        blank = Stream(stream.behaviour[opens], stream.owner[opens], stream.cases)
        back, last = blank.spread(blank.length) - 1 - blank.slot, len(self.place_bias) - 1
        bias = self.session_bias[members.spread(back).clamp(max=last)]
        bias = bias + self.place_bias[members.slot.clamp(max=last)]
        x = stream.behaviour + bias[:, None] + self.dimension_bias
        size = members.length[:, None]
        interests = members.sum(self.encoder.within(x, stream, members.owner)) / size
        sessions = Stream(interests, blank.owner, stream.cases)
        outputs, maps = [], []
        for states, matrix in zip(
            (interests, self.encoder.across(sessions)), self.attention, strict=True
        ):
            score = (states * sessions.spread(candidate @ matrix.T)).sum(1)
            maps.append(sessions.under(sessions.softmax(score), edit))
            outputs.append(sessions.sum(states, maps[-1]))
        shares = members.spread(torch.stack(maps, 1) / size)  # alike within a session
        output = stream.unless_empty(torch.cat(outputs, 1), self.fallback)
        return Read(output, shares.mean(1), maps=shares)
