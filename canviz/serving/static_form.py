"""`can-fields` distilled: one weight for each pair of fields, in place of attention and gates."""

from typing import cast

import numpy as np
import torch

from canviz.arrays import Array
from canviz.data.batch import Dataset
from canviz.model import Model
from canviz.nn.field_attention import GatedMixer, StaticMixer
from canviz.nn.field_layers import FieldAttentionLayer
from canviz.nn.loaded import LoadedRanker
from canviz.nn.ranker import Context
from canviz.progress import Progress, silent

STEPS = 400
BATCH = 256
RATE = 0.02
ANCHOR = 1e-3  # holds pairs that the logit ignores near their mean weight, or they drift


def distil(
    teacher: LoadedRanker, data: Dataset, rows: Array, progress: Progress = silent
) -> tuple[Model, Array]:
    """The static model and its table, fitted to the teacher's logits. No label is used, and no
    other weight changes."""
    with torch.no_grad():
        passes = [teacher.ranker(batch) for _, batch in data.batches(rows)]
    contexts, mixed = [p.embedded.context for p in passes], [p.interacted.mixed for p in passes]
    columns = [
        torch.cat([getattr(c, name) for c in contexts]) for name in ("static", "candidate", "age")
    ]
    outputs = [torch.cat(parts) for parts in zip(*(p.outputs for p in passes), strict=True)]
    wanted, count = torch.cat([p.logit for p in passes]), len(teacher.anatomy.attended_fields)
    start = torch.cat(
        [m.attention * m.gates.value.view(len(m.attention), count, -1).mean(2, True) for m in mixed]
    ).mean(0)

    student = teacher.copy()
    layer = cast(FieldAttentionLayer, student.ranker.fields)
    layer.mixer = mixer = StaticMixer(cast(GatedMixer, layer.mixer), start.clone())
    mixer.table.register_hook((1 - torch.eye(count)).mul)  # a field never attends to itself
    optimiser, random = torch.optim.Adam([mixer.table], RATE), np.random.default_rng(0)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, STEPS)
    for step in range(1, STEPS + 1):
        some = torch.from_numpy(random.integers(len(wanted), size=BATCH))
        with torch.enable_grad():
            logit = student.ranker.decide(
                Context(*(c[some] for c in columns)), [o[some] for o in outputs]
            )
            optimiser.zero_grad()
            error, drift = logit - wanted[some], mixer.table - start
            (error.square().mean() + ANCHOR * drift.square().sum()).backward()
        optimiser.step()
        schedule.step()
        progress("Distilling", step / STEPS)
    return LoadedRanker(student.ranker), mixer.table.numpy()
