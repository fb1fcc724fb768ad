"""Integrated Gradients on a user's module, from embeddings and numbers that are all zero."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from canviz.adapters.feeder import Feeder
from canviz.adapters.hooks import LookupHook
from canviz.adapters.inputs import FeedBatch, PaddedBatch
from canviz.adapters.tracer import Hooks
from canviz.adapters.watcher import Seen
from canviz.data.batch import Batch
from canviz.errors import InputError
from canviz.model import Attributions
from canviz.nn.attribution import STEPS

CELLS_PER_STEP_BATCH = 4_000


def integrated_gradients(
    feeder: Feeder, hooks: Hooks, case: Batch, logits: Callable[[int, Any], Tensor]
) -> Attributions:
    """Each field and each behaviour has a multiplier, which goes from 0 to 1.

    `logits(copies, trace)` scores so many copies of the `case`, each pass watched by what
    `trace(padded, inputs)` makes.
    """
    from captum.attr import IntegratedGradients  # late, as it imports matplotlib

    lookups = [hook for table in hooks.lookups.values() for hook in table]
    of_case = [name for name in feeder.read_columns() if feeder.column(name).sequence is None]
    owners = [
        name
        for hook in lookups
        for name in filter(None, hook.owners)
        if hook.tokens is None or name in of_case
    ]
    numbers = [name for name in of_case if name not in owners and _is_number(feeder, name)]
    fields = list(dict.fromkeys([*owners, *numbers]))

    def forward(multipliers: Tensor) -> Tensor:
        scaling = partial(_Scaling, lookups, fields, numbers, multipliers)
        return logits(len(multipliers), scaling).cpu()

    ones = torch.ones(1, len(fields) + len(case.behaviours))
    slots = sum(history.count for history in feeder.slots)
    try:
        found, error = IntegratedGradients(forward).attribute(
            ones.requires_grad_(),
            n_steps=STEPS,
            internal_batch_size=max(CELLS_PER_STEP_BATCH // slots, 1),
            return_convergence_delta=True,
        )
    except RuntimeError as problem:
        raise InputError(
            "Integrated Gradients needs gradients, and could not get them from this model. It must "
            "not run under no_grad, inference_mode or gradient checkpointing."
        ) from problem
    shares = found.detach()[0].numpy()
    return Attributions(
        dict(zip(fields, shares.tolist(), strict=False)),
        shares[len(fields) :, None],
        float(forward(torch.zeros_like(ones)).detach()),
        float(error),
    )


def _is_number(feeder: Feeder, name: str) -> bool:
    """Rather than an id that is stored as one."""
    values = feeder.column(name).own
    return values is not None and values.dtype.kind == "f" and bool((values % 1).any())


class _Scaling:
    """One pass, in which each row's vectors and numbers are scaled by its multipliers."""

    def __init__(
        self,
        lookups: list[LookupHook],
        fields: list[str],
        numbers: list[str],
        multipliers: Tensor,
        padded: PaddedBatch,
        inputs: FeedBatch,
    ) -> None:
        self._fields, self._padded, self._inputs = fields, padded, inputs
        # The last row and column are ones: for a case that fills a pass, and for what stays.
        whole = torch.nn.functional.pad(multipliers, (0, 1, 0, 1), value=1)
        self._multipliers = whole[inputs.rows].to(inputs.masks[0].device)
        inputs.scales = {name: self._multipliers[:, fields.index(name)] for name in numbers}
        self.handlers = [(hook.place, partial(self._scale, hook)) for hook in lookups]

    def _scale(self, hook: LookupHook, seen: Seen) -> Tensor:
        rows, stays = self._multipliers.shape[0], self._multipliers.shape[1] - 1
        mask = self._inputs.masks[hook.tokens.sequence if hook.tokens else 0]
        present = hook.rows.present(seen.value, mask.any(1))
        vectors = hook.rows.unfold(seen.value, int(present.sum()))
        size = vectors.shape[1:-1].numel()
        owners = [self._fields.index(n) if n in self._fields else stays for n in hook.owners]
        which = torch.full((rows, size + 1), stays, device=mask.device)
        if size == len(owners):
            which[:, 1:] = torch.tensor(owners)
        if hook.tokens:
            case, number = self._padded.batch, hook.tokens.sequence
            first = case.behaviours.batch_index == 0
            behaviours = np.flatnonzero(case.sequence[first] == number)
            places = self._padded.places[number][: len(behaviours)]
            index = hook.tokens.index(mask, size)[:, places[places >= 0]] + 1
            owner = torch.tensor(len(self._fields) + behaviours[places >= 0], device=mask.device)
            which = which.scatter(1, index, owner.expand_as(index))
        scale = self._multipliers.gather(1, which[:, 1:])[present]
        return hook.rows.refold(vectors * scale.reshape(*vectors.shape[:-1], 1))
