"""Runs a private copy of a user's module on padded batches, one pass at a time."""

import threading
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from canviz.adapters.inputs import Inputs, PaddedBatch
from canviz.adapters.taps import Tap, Watch
from canviz.errors import InputError
from canviz.model import UNCHANGED, Intervention

CELLS_PER_PASS = 16_000

Feed = Callable[[Any, Inputs], Any]


@dataclass(frozen=True)
class Wiring:
    """How a module is called and read."""

    feed: Feed
    taps: tuple[Tap, ...] = ()
    gate_logits: bool = False
    gate_starts: dict[Tap, int] = field(default_factory=dict)
    gives_probability: bool = False
    zero_nan: bool = False  # an empty history's 0 / 0 is taken as 0


@dataclass(frozen=True)
class Passed:
    output: Tensor  # [rows], as `feed` returned it
    watch: Watch
    rows: int  # of these, how many were asked for


class Runner:
    """A module may keep state between calls, and its hooks report here, so passes take turns."""

    def __init__(self, module: nn.Module) -> None:
        self.module, self.lock = module, threading.Lock()
        weights = (weight for weight in module.parameters() if weight.is_floating_point())
        self._like = next(weights, torch.zeros(()))

    def passes(
        self,
        wiring: Wiring,
        padded: PaddedBatch,
        edit: Intervention = UNCHANGED,
        follow: bool = False,
        gradients: bool = False,
    ) -> Iterator[Passed]:
        """`follow` finds the attention, which slows every call of torch."""
        cases, slots = len(padded.batch), sum(mask.shape[1] for mask in padded.masks)
        follow = follow or edit.even_attention or edit.mask_padding
        for rows in np.array_split(
            np.arange(cases), min(-(-cases * slots // CELLS_PER_PASS), cases)
        ):
            # Never one row, which a bare squeeze() would strip of its batch axis.
            inputs = Inputs(padded, np.resize(rows, max(len(rows), 2)), self._like)
            watch = Watch(
                wiring.taps,
                inputs.masks,
                edit,
                wiring.gate_logits,
                wiring.gate_starts,
                wiring.zero_nan,
                gradients,
            )
            mode = watch if follow or wiring.zero_nan else nullcontext()
            with self.lock, torch.set_grad_enabled(gradients), mode:
                output = self._call(wiring, inputs, watch)
            watch.require_all_seen(follow)
            yield Passed(_one_number_a_row(output, len(inputs.masks[0])), watch, len(rows))

    def _call(self, wiring: Wiring, inputs: Inputs, watch: Watch) -> Any:
        hooks = [
            self.module.get_submodule(name).register_forward_hook(
                lambda part, given, output, name=name: watch.after(name, output)
            )
            for name in {tap.module for tap in wiring.taps}
        ] + [
            part.register_forward_pre_hook(partial(_require_ids_fit, name, inputs))
            for name, part in self.module.named_modules()
            if isinstance(part, nn.Embedding | nn.EmbeddingBag)
        ]
        try:
            return wiring.feed(self.module, inputs)
        except InputError:
            raise
        except Exception as error:
            texts = [name for name, given in inputs.given.items() if not isinstance(given, Tensor)]
            advice = f" {texts[0]!r} holds text: pass vocabulary= with its ids." if texts else ""
            reason = f"{type(error).__name__}: {str(error).rstrip('.')}"
            raise InputError(f"Calling the model raised {reason}.{advice}") from error
        finally:
            for hook in hooks:
                hook.remove()


def _require_ids_fit(name: str, inputs: Inputs, table: nn.Module, given: tuple[Any, ...]) -> None:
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
