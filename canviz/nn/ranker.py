"""The one ranker: embeddings, a unit per behaviour sequence, and a tower."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from canviz.architecture import Architecture
from canviz.data.batch import Batch
from canviz.data.schema import Schema
from canviz.model import UNCHANGED, Intervention
from canviz.nn.dice import activation
from canviz.nn.embeddings import Embeddings
from canviz.nn.unit import Reading, SequenceUnit


@dataclass(frozen=True)
class Embedded:
    static: Tensor  # [cases, static width]
    candidate: Tensor  # [cases, width]
    behaviours: list[Tensor]  # per sequence: [behaviours, width], position included
    owners: list[Tensor]  # per sequence: [behaviours]


@dataclass(frozen=True)
class Pass:
    """Everything one forward pass computed. Lists run over the sequences."""

    logit: Tensor  # [cases]
    embedded: Embedded
    readings: list[Reading]
    attention: list[Tensor]  # [behaviours]
    outputs: list[Tensor]  # [cases, width], before any residual


class Ranker(nn.Module):
    def __init__(self, schema: Schema, architecture: Architecture) -> None:
        super().__init__()
        self.architecture = architecture
        self.embeddings = Embeddings(schema, architecture)
        self.units = [SequenceUnit(architecture, sequence.limit) for sequence in schema.sequences]
        self.sequences = nn.ModuleList(self.units)
        inputs = sum(self.embeddings.static_layout.values())
        inputs += architecture.width * (1 + 2 * len(self.units))
        layers: list[nn.Module] = []
        for before, after in pairwise((inputs, *architecture.tower)):
            layers += [nn.Linear(before, after), activation(architecture.activation, after)]
        self.tower = nn.Sequential(*layers, nn.Linear(architecture.tower[-1], 1))

    def forward(self, batch: Batch, edit: Intervention = UNCHANGED) -> Pass:
        return self.run(self.embed(batch), edit)

    def embed(self, batch: Batch) -> Embedded:
        tensor = self.embeddings.tensor
        wanted = [batch.candidate, *(history.item for history in batch.histories)]
        # Each distinct item is put together from its fields once.
        index, distinct = pd.factorize(np.concatenate(wanted))
        table = self.embeddings.items(batch.items, distinct)
        candidate, *items = (
            table.index_select(0, rows) for rows in tensor(index).split([len(w) for w in wanted])
        )
        return Embedded(
            self.embeddings.static(batch.fields, batch.items, batch.candidate),
            candidate,
            [
                unit.place(vectors, tensor(history.position).long())
                for unit, vectors, history in zip(self.units, items, batch.histories, strict=True)
            ],
            [tensor(history.owner) for history in batch.histories],
        )

    def run(self, embedded: Embedded, edit: Intervention = UNCHANGED) -> Pass:
        cases = len(embedded.candidate)
        readings, attention, outputs = [], [], []
        for unit, behaviour, owner in zip(
            self.units, embedded.behaviours, embedded.owners, strict=True
        ):
            readings.append(unit.read(embedded.candidate, behaviour, owner).under(edit))
            attention.append(unit.weigh(readings[-1].score, owner, cases))
            if edit.even_attention:
                total = attention[-1].new_zeros(cases).index_add(0, owner, attention[-1])
                attention[-1] = (total / torch.bincount(owner, minlength=cases))[owner]
            outputs.append(unit.pool(readings[-1].value, attention[-1], owner, cases))
        logit = self.decide(embedded.static, embedded.candidate, outputs)
        return Pass(logit, embedded, readings, attention, outputs)

    def decide(self, static: Tensor, candidate: Tensor, outputs: Sequence[Tensor]) -> Tensor:
        """The logit from each sequence's output. Leading axes broadcast."""
        logit: Tensor = self.tower(self.tower_input(static, candidate, outputs))
        return logit.squeeze(-1)

    def tower_input(self, static: Tensor, candidate: Tensor, outputs: Sequence[Tensor]) -> Tensor:
        residual = self.architecture.residual and self.architecture.has_gates
        parts = [static, candidate]
        for output in outputs:
            parts += [output + candidate if residual else output, candidate * output]
        leading = torch.broadcast_shapes(*(part.shape[:-1] for part in parts))
        return torch.cat([part.expand(*leading, -1) for part in parts], -1)
