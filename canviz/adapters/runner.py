"""Runs a private copy of a user's module on padded batches, one pass at a time."""

import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from canviz.adapters.hooks import Hook, ModuleTracer
from canviz.adapters.inputs import FeedBatch, PaddedBatch, WithFullCase
from canviz.adapters.lookups import Lookup, Lookups
from canviz.adapters.pools import Pool, Pooling
from canviz.arrays import Array
from canviz.errors import InputError
from canviz.model import UNCHANGED, Interventions

CELLS_PER_PASS = 16_000

Feed = Callable[[Any, FeedBatch], Any]


@dataclass(frozen=True)
class Wiring:
    """How a module is called and read."""

    feed: Feed
    hooks: tuple[Hook, ...] = ()
    gate_logits: bool = False
    gate_starts: dict[Hook, int] = field(default_factory=dict)
    gives_probability: bool = False
    zero_nan: bool = False  # an empty history's 0 / 0 is taken as 0
    pools: tuple[Pool, ...] = ()  # where a behaviour that is hidden inside is left out
    held: tuple[Lookup, ...] = ()  # of positions, which keep the ids they have with none hidden


@dataclass(frozen=True)
class ForwardOutput:
    """What one pass gave, and what its tracer saw."""

    output: Tensor  # [rows], as `feed` returned it
    tracer: ModuleTracer
    rows: int  # of these, how many were asked for


class Runner:
    """A module may keep state between calls, and its hooks report here, so passes take turns."""

    def __init__(self, module: nn.Module) -> None:
        self.module, self.lock = module, threading.Lock()
        weights = (weight for weight in module.parameters() if weight.is_floating_point())
        self._like = next(weights, torch.zeros(()))
        self.precision = torch.finfo(self._like.dtype).eps

    def tensor(self, values: Array) -> Tensor:
        """On the module's device."""
        return torch.from_numpy(values).to(self._like.device)

    def once(
        self, wiring: Wiring, padded: PaddedBatch, mode: TorchFunctionMode | None = None
    ) -> Tensor:
        """The output [rows] of one pass over the whole batch, under `mode`, with no hooks.

        A probability is given as its logarithm, in which a rare click's changes show too.
        """
        inputs = FeedBatch(padded, np.arange(len(padded.batch)), self._like)
        tracer = ModuleTracer((), inputs.masks, zero_nan=wiring.zero_nan)
        with self.lock, torch.no_grad(), tracer if wiring.zero_nan else nullcontext():
            output = self._call(wiring, inputs, tracer, mode)
        numbers = _one_number_a_row(output, len(padded.batch)).float()
        return numbers.clamp(min=1e-30).log() if wiring.gives_probability else numbers

    def lookups(
        self, wiring: Wiring, padded: PaddedBatch, rows: Array | None = None
    ) -> dict[Lookup, Tensor]:
        """The ids that the module looks up for these rows of the batch, or for all."""
        inputs = FeedBatch(
            padded, np.arange(len(padded.batch)) if rows is None else rows, self._like
        )
        seen = Lookups()
        with self.lock, torch.no_grad():
            self._call(replace(wiring, hooks=()), inputs, ModuleTracer((), inputs.masks), seen)
        return seen.ids

    def passes(
        self,
        wiring: Wiring,
        padded: PaddedBatch,
        edit: Interventions = UNCHANGED,
        follow: bool = False,
        gradients: bool = False,
    ) -> Iterator[ForwardOutput]:
        """`follow` finds the attention, which slows every call of torch."""
        cases, slots = len(padded.batch), sum(mask.shape[1] for mask in padded.masks)
        follow = follow or any(change.even or change.mask_padding for change in edit.values())
        for rows in np.array_split(
            np.arange(cases), min(-(-cases * slots // CELLS_PER_PASS), cases)
        ):
            source, fed = _rows_to_feed(padded, rows, follow)
            inputs, pooling = FeedBatch(source, fed, self._like), None
            if any(hidden[fed].any() for hidden in source.hidden):
                hidden = [self.tensor(marks[fed]) for marks in source.hidden]
                newest_first = padded.feeder.layout.newest_first
                pooling = Pooling(wiring.pools, hidden, inputs.masks, newest_first)
            tracer = ModuleTracer(
                wiring.hooks,
                inputs.masks,
                edit,
                wiring.gate_logits,
                wiring.gate_starts,
                wiring.zero_nan,
                gradients,
            )
            mode = tracer if follow or wiring.zero_nan else nullcontext()
            holding = self._holding(wiring, source, fed)
            with self.lock, torch.set_grad_enabled(gradients), holding, mode:
                output = self._call(wiring, inputs, tracer, pooling)
            tracer.require_all_seen(follow)
            yield ForwardOutput(_one_number_a_row(output, len(inputs.masks[0])), tracer, len(rows))

    def _holding(
        self, wiring: Wiring, padded: PaddedBatch, rows: Array
    ) -> AbstractContextManager[object]:
        if not wiring.held or padded.unhidden is None:
            return nullcontext()
        ids = self.lookups(wiring, padded.unhidden, rows)
        return Lookups({lookup: ids[lookup] for lookup in wiring.held if lookup in ids})

    def _call(
        self,
        wiring: Wiring,
        inputs: FeedBatch,
        tracer: ModuleTracer,
        mode: TorchFunctionMode | None,
    ) -> Any:
        handles = [
            self.module.get_submodule(name).register_forward_hook(
                lambda part, given, output, name=name: tracer.after(name, output)
            )
            for name in {hook.module for hook in wiring.hooks}
        ] + [
            part.register_forward_pre_hook(partial(_require_ids_fit, name, inputs))
            for name, part in self.module.named_modules()
            if isinstance(part, nn.Embedding | nn.EmbeddingBag)
        ]
        recurrent = []
        if isinstance(mode, Pooling):
            for name, part in self.module.named_modules():
                if type(part) in (nn.GRU, nn.LSTM, nn.RNN):
                    recurrent.append(part)
                    vars(part)["forward"] = partial(mode.recur, name, cast(nn.RNNBase, part))
        try:
            with mode or nullcontext():
                return wiring.feed(self.module, inputs)
        except InputError:
            raise
        except Exception as error:
            texts = [name for name, given in inputs.given.items() if not isinstance(given, Tensor)]
            advice = f" {texts[0]!r} holds text: pass vocabulary= with its ids." if texts else ""
            reason = f"{type(error).__name__}: {str(error).rstrip('.')}"
            raise InputError(f"Calling the model raised {reason}.{advice}") from error
        finally:
            for handle in handles:
                handle.remove()
            for part in recurrent:
                del vars(part)["forward"]


def _rows_to_feed(padded: PaddedBatch, rows: Array, follow: bool) -> tuple[PaddedBatch, Array]:
    """These rows first, and after them any that make the pass a usual one."""
    if not all(mask[rows].any() for mask in padded.masks):
        padded, rows = WithFullCase(padded), np.append(rows, len(padded.batch))
    # Never one row, which a bare squeeze() would strip of its batch axis, nor as many as there
    # are slots, when the attention's two axes could not be told apart.
    count = max(len(rows), 2)
    while follow and any(count == mask.shape[1] for mask in padded.masks):
        count += 1
    return padded, np.resize(rows, count)


def _require_ids_fit(
    name: str, inputs: FeedBatch, table: nn.Module, given: tuple[Any, ...]
) -> None:
    """Before the lookup, where on CUDA a bad id would end the process."""
    size = int(table.num_embeddings)  # type: ignore[arg-type]
    if not given or not given[0].numel() or 0 <= given[0].min() <= given[0].max() < size:
        return
    bad = int(given[0].min() if given[0].min() < 0 else given[0].max())
    holders = [
        repr(column)
        for column, values in inputs.given.items()
        if isinstance(values, Tensor)
        and values.numel() == given[0].numel()
        and (values.flatten() == given[0].flatten()).all()
    ]
    raise InputError(
        f"{' or '.join(holders) or 'A column'} holds the id {bad}, and the table {name!r} has ids "
        f"0 to {size - 1}. The rows were not encoded with this model's vocabulary."
    )


def _one_number_a_row(output: Any, rows: int) -> Tensor:
    if not isinstance(output, Tensor) or output.numel() != rows:
        found = list(output.shape) if isinstance(output, Tensor) else f"a {type(output).__name__}"
        raise InputError(
            f"`feed` should return one number for each of {rows} rows, and gave {found}."
        )
    return output.reshape(rows)
