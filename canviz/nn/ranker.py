"""The one ranker: embeddings, a unit per behaviour sequence, optional field layers, a tower."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from canviz.architecture import Architecture
from canviz.data.batch import Batch
from canviz.data.schema import Schema
from canviz.model import UNCHANGED, Intervention
from canviz.nn.activations import activation
from canviz.nn.embeddings import Embeddings
from canviz.nn.field_layers import Interacted, field_layer
from canviz.nn.gating import Gating, age_bucket
from canviz.nn.units.attention import AttentionUnit
from canviz.nn.units.base import Read, Stream, Unit
from canviz.nn.units.co_action import CoActionUnit
from canviz.nn.units.mean import MeanUnit
from canviz.nn.units.recurrent import DienUnit, GruUnit
from canviz.nn.units.sessions import SessionUnit

_UNITS: dict[str, Callable[[Architecture, int], Unit]] = {
    "can": AttentionUnit,
    "din": AttentionUnit,
    "dien": DienUnit,
    "dsin": SessionUnit,
}


@dataclass(frozen=True)
class Context:
    """All of a case but its history. The leading axes broadcast with the units' outputs."""

    static: Tensor  # [..., static width]
    candidate: Tensor  # [..., item vector]
    age: Tensor  # [...]: a bucket of how stale the features are

    def for_subsets(self) -> Context:
        return Context(self.static[:, None], self.candidate[:, None], self.age[:, None])


@dataclass(frozen=True)
class Embedded:
    context: Context
    streams: list[Stream]


@dataclass(frozen=True)
class Pass:
    """Everything one forward pass computed."""

    logit: Tensor  # [cases]
    embedded: Embedded
    reads: list[Read]  # by each sequence's unit, then by each sequence's branch
    interacted: Interacted

    @property
    def outputs(self) -> list[Tensor]:
        return [read.output for read in self.reads]

    @property
    def gates(self) -> list[Gating]:
        holders = [*(read.reading for read in self.reads), self.interacted.mixed]
        return [holder.gates for holder in holders if holder and holder.gates]


class Ranker(nn.Module):
    def __init__(
        self, schema: Schema, architecture: Architecture, embeddings: Embeddings | None = None
    ) -> None:
        super().__init__()
        self.architecture, self.anatomy = architecture, architecture.anatomy(schema)
        self.embeddings: Embeddings = embeddings or Embeddings(schema, architecture)
        unit = _UNITS.get(architecture.kind, MeanUnit)
        self.units = [unit(architecture, sequence.limit) for sequence in schema.sequences]
        branches = filter(None, (self._branch() for _ in schema.sequences))
        self.readers = [*self.units, *branches]
        self.sequences = nn.ModuleList(self.readers)
        self.fields = field_layer(architecture, schema, self.embeddings.field_widths)
        inputs = sum(self.embeddings.static_layout.values()) + architecture.width
        inputs += sum(reader.feature_width for reader in self.readers)
        if self.fields:
            inputs = self.fields.width + inputs * (not self.fields.alone)
        layers: list[nn.Module] = []
        for before, after in pairwise((inputs, *architecture.tower)):
            layers += [nn.Linear(before, after), activation(architecture.activation, after)]
        self.tower = nn.Sequential(*layers, nn.Linear(architecture.tower[-1], 1))
        self.second: Ranker | None = self._second(schema) if architecture.second_target else None

    def forward(self, batch: Batch, edit: Intervention = UNCHANGED) -> Pass:
        return self.run(self.embed(batch), edit)

    def embed(self, batch: Batch) -> Embedded:
        embeddings, tensor = self.embeddings, self.embeddings.tensor
        wanted = [batch.candidate, *(history.item for history in batch.histories)]
        # Each distinct item is put together from its fields once.
        index, distinct = pd.factorize(np.concatenate(wanted))
        table = embeddings.items(batch.items, distinct)
        candidate, *items = tensor(index).split([len(rows) for rows in wanted])
        of_behaviours = table[:, : embeddings.behaviour_width].contiguous()
        streams = [
            Stream(
                unit.place(of_behaviours.index_select(0, rows), tensor(history.position)),
                tensor(history.owner),
                len(batch),
                tensor(history.time) if isinstance(unit, SessionUnit) else None,
            )
            for unit, rows, history in zip(self.units, items, batch.histories, strict=True)
        ]
        static = embeddings.static(batch.fields, batch.items, batch.candidate)
        age = age_bucket(tensor(np.zeros(len(batch), np.float32) + batch.age))
        return Embedded(Context(static, table.index_select(0, candidate), age), streams)

    def run(self, embedded: Embedded, edit: Intervention = UNCHANGED) -> Pass:
        context, width, reads = embedded.context, self.architecture.width, []
        for number, reader in enumerate(self.readers):
            own = replace(edit, frozen=edit.frozen[number * width : (number + 1) * width])
            stream = embedded.streams[number % len(self.units)]
            own = own if number < len(self.units) else UNCHANGED
            reads.append(reader(context.candidate, stream, context.age, own))
        outputs = [read.output for read in reads]
        interacted = self.interact(context, outputs, edit)
        return Pass(self.decide(context, outputs, interacted), embedded, reads, interacted)

    def interact(
        self, context: Context, outputs: Sequence[Tensor], edit: Intervention = UNCHANGED
    ) -> Interacted:
        if self.fields is None:
            return Interacted()
        fields = self.embeddings.by_field(context.static, context.candidate)
        interacted: Interacted = self.fields(fields, outputs, context.age, edit)
        return interacted

    def decide(
        self, context: Context, outputs: Sequence[Tensor], interacted: Interacted | None = None
    ) -> Tensor:
        """The logit, from each reader's output."""
        interacted = interacted or self.interact(context, outputs)
        logit: Tensor = self.tower(self.tower_input(context, outputs, interacted))[..., 0]
        return logit if interacted.term is None else logit + interacted.term

    def tower_input(
        self, context: Context, outputs: Sequence[Tensor], interacted: Interacted
    ) -> Tensor:
        """The units' features come last, after the candidate."""
        if self.fields and self.fields.alone and interacted.features is not None:
            return interacted.features
        candidate, units = context.candidate[..., : self.architecture.width], len(self.units)
        features = [r.features(candidate, o) for r, o in zip(self.readers, outputs, strict=True)]
        of_fields = [] if interacted.features is None else [interacted.features]
        groups = [[context.static], of_fields, *features[units:], [candidate], *features[:units]]
        parts = [part for group in groups for part in group if part.shape[-1]]
        leading = torch.broadcast_shapes(*(part.shape[:-1] for part in parts))
        return torch.cat([part.expand(*leading, -1) for part in parts], -1)

    def _branch(self) -> Unit | None:
        """A second reader of the same sequence."""
        architecture = self.architecture
        if self.embeddings.co_action_fields:
            return CoActionUnit(len(self.embeddings.co_action_fields))
        if architecture.branch == "din":
            plain = {"kind": "din", "positions": False, "residual": False}
            return AttentionUnit(architecture.model_copy(update=plain), 0)
        return GruUnit(architecture) if architecture.branch == "gru" else None

    def _second(self, schema: Schema) -> Ranker:
        """Gates and a tower of its own, on the same embeddings, positions and attention nets."""
        alone = {"second_target": False, "branch": "none", "base": "none"}
        second = Ranker(schema, self.architecture.model_copy(update=alone), self.embeddings)
        for own, first in zip(second.units, self.units, strict=True):
            own.attention, own.positions = first.attention, first.positions
        return second
