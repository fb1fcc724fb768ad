"""`dsin`: the Deep Session Interest Network (Feng et al., IJCAI 2019).

Self-attention within each session gives its interest, and a bidirectional LSTM evolves those. The
candidate attends to the interests, and to the evolved states.
"""

from typing import Self

import torch
from pydantic import Field, model_validator
from torch import Tensor, nn
from torch.nn.utils import rnn

from canviz.capabilities import AnySite, AttentionSite, SelfAttentionSite
from canviz.data.batch import Dataset
from canviz.data.schema import Schema
from canviz.nn.activations import Relu
from canviz.nn.embeddings import Embeddings
from canviz.nn.jagged import Jagged
from canviz.nn.options import AttentionOptions, Heads, Hidden, require_times
from canviz.nn.parts import Encoder, Groups
from canviz.nn.ranker import Ranker
from canviz.nn.tracer import Tracer

WITHIN = "within sessions"


class Options(AttentionOptions):
    """A session ends after `session_gap` seconds without a behaviour."""

    hidden: Hidden = 128
    heads: Heads = 4
    session_gap: float = Field(default=1_800, gt=0)

    @model_validator(mode="after")
    def _sizes_fit(self) -> Self:
        self._require_divides(self.heads, width=self.width)
        if self.width % 2:
            raise ValueError("dsin needs an even width: half for each direction of its LSTM")
        return self

    def require(self, data: Dataset) -> None:
        require_times(data, self.kind)

    def build(self, schema: Schema) -> Ranker:
        embeddings = Embeddings(schema, self)
        encoders = [SessionInterests(self, sequence.limit) for sequence in schema.sequences]
        return Ranker("Attention over sessions", schema, self, embeddings, encoders)


class SessionLayers(nn.Module):
    """A Transformer layer within sessions, and an LSTM across them."""

    def __init__(self, options: Options) -> None:
        super().__init__()
        width, hidden, self.heads = options.width, options.hidden, options.heads
        self.project = nn.Linear(width, 3 * width)  # queries, keys, values
        self.merge = nn.Linear(width, width)
        self.widen, self.narrow = nn.Linear(width, hidden), nn.Linear(hidden, width)
        self.activation = Relu()
        self.first_norm, self.second_norm = nn.LayerNorm(width), nn.LayerNorm(width)
        self.lstm = nn.LSTM(width, width // 2, batch_first=True, bidirectional=True)

    def within(self, x: Tensor, history: Jagged, session: Tensor, tracer: Tracer) -> Tensor:
        """A Transformer layer on `x` [behaviours, width], in which each sees only its `session`."""
        cells = history.padded(self.project(x)).unflatten(-1, (3, self.heads, -1))
        group = history.padded(session + 1)  # padding is a session of its own
        together = (group[:, :, None] == group[:, None])[:, None]
        query, key, value = cells.permute(2, 0, 3, 1, 4)
        if tracer.wants(WITHIN):
            score = (query @ key.mT / key.shape[-1] ** 0.5).masked_fill(~together, -torch.inf)
            mixed = tracer.heads(WITHIN, score.softmax(-1)) @ value
        else:  # the same, and quicker, but it gives no weights
            mixed = nn.functional.scaled_dot_product_attention(query, key, value, together)
        x = self.first_norm(x + self.merge(history.packed(mixed.transpose(1, 2).flatten(2))))
        encoded: Tensor = self.second_norm(x + self.narrow(self.activation(self.widen(x))))
        return encoded

    def across(self, sessions: Jagged) -> Tensor:
        """The LSTM's state at each of `sessions`."""
        cells, length = sessions.padded(sessions.vectors), sessions.length.clamp(min=1).cpu()
        states, _ = self.lstm(rnn.pack_padded_sequence(cells, length, True, False))
        return sessions.packed(rnn.pad_packed_sequence(states, True)[0])


class SessionInterests(Encoder):
    """Its output is two vectors: the pooled interests, and the pooled states."""

    closes_gaps = True

    def __init__(self, options: Options, limit: int) -> None:
        super().__init__(2 * options.width)
        self.gap = options.session_gap
        self.session_bias, self.place_bias, self.dimension_bias = (
            nn.Parameter(torch.zeros(size)) for size in (limit, limit, options.width)
        )
        self.encoder = SessionLayers(options)
        self.attention = nn.Parameter(torch.eye(options.width).repeat(2, 1, 1))

    def sites(self, scope: str, sequence: int) -> list[AnySite]:
        return [
            SelfAttentionSite(scope, WITHIN, sequence, heads=self.encoder.heads),
            AttentionSite(scope, "attention", sequence, maps=("interest", "evolved")),
        ]

    def groups(self) -> Groups:
        return super().groups() | {"attention": [self.encoder, self.attention]}

    def features(self, candidate: Tensor, pooled: Tensor) -> list[Tensor]:
        return [part for half in pooled.chunk(2, -1) for part in (half, candidate * half)]

    def forward(self, candidate: Tensor, history: Jagged, age: Tensor, tracer: Tracer) -> Tensor:
        vectors, time, cases = history.vectors, history.time, history.cases
        if not len(vectors):
            tracer.record(WITHIN, vectors.new_ones(cases, self.encoder.heads, 1, 1))
            tracer.record("attention", vectors.new_zeros(0, 2))
            return self.fallback.expand(cases, -1)
        opens = (history.slot == 0) | (time.diff(prepend=time[:1]) > self.gap)
        by_session = Jagged(vectors, opens.cumsum(0) - 1, int(opens.sum()), time)
        starts = Jagged(vectors[opens], history.batch_index[opens], cases, time[opens])
        back, last = starts.spread(starts.length) - 1 - starts.slot, len(self.place_bias) - 1
        bias = self.session_bias[by_session.spread(back).clamp(max=last)]
        bias = bias + self.place_bias[by_session.slot.clamp(max=last)]
        x, size = vectors + bias[:, None] + self.dimension_bias, by_session.length[:, None]
        encoded = self.encoder.within(x, history, by_session.batch_index, tracer)
        sessions = Jagged(by_session.sum(encoded) / size, starts.batch_index, cases, starts.time)
        pooled, maps = [], []
        for states, matrix in zip(
            (sessions.vectors, self.encoder.across(sessions)), self.attention, strict=True
        ):
            weight = sessions.softmax((states * sessions.spread(candidate @ matrix.T)).sum(1))
            maps.append(sessions.evened(weight) if tracer.change("attention").even else weight)
            pooled.append(sessions.sum(states, maps[-1]))
        # A session's weight is shown spread evenly over its behaviours.
        tracer.record("attention", by_session.spread(torch.stack(maps, 1) / size))
        return history.unless_empty(torch.cat(pooled, 1), self.fallback)
