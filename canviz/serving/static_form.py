"""`can-fields` distilled: one weight for each pair of fields, in place of attention and gates."""

from typing import cast

import numpy as np
import torch
from torch import Tensor, nn

from canviz.arrays import Array
from canviz.data.batch import Dataset
from canviz.model import Model
from canviz.nn.loaded import LoadedRanker
from canviz.nn.models.can_fields import CanFields, FieldAttention, GatedMixer
from canviz.nn.tracer import Tracer
from canviz.progress import Progress, silent

STEPS = 400
BATCH = 256
RATE = 0.02
ANCHOR = 1e-3  # holds pairs that the logit ignores near their mean weight, or they drift


class StaticMixer(nn.Module):
    """Stands in for a `mixer`, with one weight of `table` for each pair of fields."""

    def __init__(self, mixer: GatedMixer, table: Tensor) -> None:
        super().__init__()
        self.values, self.table = mixer.attention.projections[-1], nn.Parameter(table)

    def forward(self, fields: Tensor, age: Tensor, tracer: Tracer) -> Tensor:
        update: Tensor = self.table @ self.values(fields)
        return update


def distil(
    teacher: LoadedRanker, data: Dataset, rows: Array, progress: Progress = silent
) -> tuple[Model, Array]:
    """The static model and its table, fitted to the teacher's logits. No label is used, and no
    other weight changes."""
    student, tracer = teacher.copy(), Tracer()
    ranker = cast(CanFields, student.ranker)
    layer = cast(FieldAttention, ranker.fields)
    projected = (ranker.projected(batch) for _, batch in data.batches(rows))
    fields, age = map(torch.cat, zip(*projected, strict=True))

    def logits(some: Tensor | slice, tracer: Tracer) -> Tensor:
        update = layer.mixer(fields[some], age[some], tracer)
        logit: Tensor = ranker.tower(layer.fuse(fields[some], update))[:, 0]
        return logit

    wanted, count = logits(slice(None), tracer), fields.shape[1]
    gates = tracer.gatings[0].value.view_as(fields).mean(2, keepdim=True)
    start = (tracer.values["field attention"][:, 0] * gates).mean(0)
    mixer = StaticMixer(layer.mixer, start.clone())
    layer.add_module("mixer", mixer)
    mixer.table.register_hook((1 - torch.eye(count)).mul)  # a field never attends to itself
    optimiser, random = torch.optim.Adam([mixer.table], RATE), np.random.default_rng(0)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, STEPS)
    for step in range(1, STEPS + 1):
        some = torch.from_numpy(random.integers(len(wanted), size=BATCH))
        with torch.enable_grad():
            optimiser.zero_grad()
            error, drift = logits(some, Tracer()) - wanted[some], mixer.table - start
            (error.square().mean() + ANCHOR * drift.square().sum()).backward()
        optimiser.step()
        schedule.step()
        progress("Distilling", step / STEPS)
    return LoadedRanker(student.ranker), mixer.table.numpy()
