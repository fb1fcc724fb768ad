"""Runs a private copy of a user's module on padded batches, one pass at a time."""

import threading
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal, Protocol, cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from canviz.adapters.fused import zero_padding
from canviz.adapters.inputs import FeedBatch, PaddedBatch, WithFullCase
from canviz.adapters.lookups import Lookup, Lookups
from canviz.adapters.outputs import split_outputs
from canviz.adapters.places import Places
from canviz.adapters.pools import Pool, Pooling
from canviz.adapters.submodules import large_tables
from canviz.adapters.watcher import Handlers, Watcher
from canviz.arrays import Array
from canviz.errors import InputError

CELLS_PER_PASS = 16_000
# A Transformer says this whenever a batch happens to suit its fast path.
warnings.filterwarnings("ignore", "The PyTorch API of nested tensors is in prototype stage")

Feed = Callable[[Any, FeedBatch], Any]
Empty = Literal["as it is", "mended", "one padding", "never"]
"""How a model is given an empty history. "mended" is as `Watcher` says."""


@dataclass(frozen=True)
class Wiring:
    """How a module is called and read."""

    feed: Feed
    outputs: Mapping[str, str] = field(default_factory=dict)  # those in use, each with its name
    output: str = ""  # the one that is scored
    gives_probability: bool = False
    empty: Empty = "as it is"
    zero_padding: bool = False  # a Transformer's padding is zeroed, as on torch's fast path
    pools: tuple[Pool, ...] = ()  # where a behaviour that is hidden inside is left out
    held: tuple[Lookup, ...] = ()  # of positions, which keep the ids they have with none hidden


class Tracing(Protocol):
    """What reads or changes one pass."""

    handlers: Any


@dataclass(frozen=True)
class ForwardOutput[T]:
    """What one pass gave, and what its tracer saw."""

    output: Tensor  # [rows that were fed]
    tracer: T
    rows: int  # of these, how many were asked for


class Runner:
    """A module may keep state between calls, and hooks go on it, so passes take turns."""

    def __init__(self, module: nn.Module) -> None:
        self.module, self.lock = module, threading.Lock()
        self._parts = dict(module.named_modules())
        self._names = {id(part): name for name, part in self._parts.items()}
        self._shared = [(table, table._version) for table in large_tables(module)]
        weights = (weight for weight in module.parameters() if weight.is_floating_point())
        self._like = next(weights, torch.zeros(()))
        self.precision = torch.finfo(self._like.dtype).eps
        self.noise = 0.0  # how far its outputs were seen to move with the order of rounding

    def tensor(self, values: Array) -> Tensor:
        """On the module's device."""
        return torch.from_numpy(values).to(self._like.device)

    def places(self) -> Places:
        """For one mode of one pass."""
        return Places(self._names)

    def alike(self, one: Tensor, other: Tensor) -> bool:
        """Equal, but for the rounding of the model's number type."""
        rounding = max(4 * self.precision, 4 * self.noise, 3e-6)
        return bool((one - other).abs().max() <= rounding * max(float(one.abs().max()), 1))

    def outputs(
        self,
        wiring: Wiring,
        padded: PaddedBatch,
        handlers: Callable[[FeedBatch], Handlers] | None = None,
        mode: TorchFunctionMode | None = None,
        whole: bool = False,
    ) -> dict[str, Tensor]:
        """Every output [rows] of one pass over the batch, under `mode`. With `whole`, an output
        that is a column comes as the tensor that it is a column of."""
        inputs = self._inputs(wiring, padded, np.arange(len(padded.batch)))
        with self.lock, torch.no_grad():
            returned = self._call(wiring, inputs, handlers and handlers(inputs), [mode])
        return split_outputs(returned, len(padded.batch), whole)

    def once(
        self, wiring: Wiring, padded: PaddedBatch, mode: TorchFunctionMode | None = None
    ) -> Tensor:
        """The scored one of `outputs`.

        A probability is given as its logarithm, in which a rare click's changes show too.
        """
        numbers = self.outputs(wiring, padded, mode=mode)[wiring.output].float()
        return numbers.clamp(min=1e-30).log() if wiring.gives_probability else numbers

    def lookups(
        self, wiring: Wiring, padded: PaddedBatch, rows: Array | None = None
    ) -> dict[Lookup, Tensor]:
        """The ids that the module looks up for these rows of the batch, or for all."""
        rows, seen = np.arange(len(padded.batch)) if rows is None else rows, Lookups()
        with self.lock, torch.no_grad():
            self._call(wiring, self._inputs(wiring, padded, rows), None, [seen])
        return seen.ids

    def passes[T: Tracing](
        self,
        wiring: Wiring,
        padded: PaddedBatch,
        trace: Callable[[FeedBatch], T],
        gradients: bool = False,
    ) -> Iterator[ForwardOutput[T]]:
        """As many as the batch needs, each watched by what `trace` makes for its inputs."""
        cases, slots = len(padded.batch), sum(mask.shape[1] for mask in padded.masks)
        count = min(-(-cases * slots // CELLS_PER_PASS), cases)
        for rows in np.array_split(np.arange(cases), count):
            source, fed, refused = _rows_to_feed(wiring, padded, rows)
            inputs, modes = self._inputs(wiring, source, fed), list[TorchFunctionMode | None]()
            if wiring.held and source.unhidden is not None:
                ids = self.lookups(wiring, source.unhidden, fed)
                modes.append(Lookups({key: ids[key] for key in wiring.held if key in ids}))
            if any(hidden[fed].any() for hidden in source.hidden):
                given = inputs.hidden, inputs.masks, inputs.newest_first
                modes.append(Pooling(self.places(), wiring.pools, *given))
            tracer = trace(inputs)
            # cuDNN has no backward pass for a recurrent layer in eval mode.
            no_cudnn = torch.backends.cudnn.flags(enabled=False) if gradients else ExitStack()
            with self.lock, torch.set_grad_enabled(gradients), no_cudnn:
                returned = self._call(wiring, inputs, tracer.handlers or None, modes)
                output = split_outputs(returned, len(fed))[wiring.output]
                if refused.any():
                    output = output.masked_fill(self.tensor(refused), torch.nan)
            yield ForwardOutput(output, tracer, len(rows))

    def _inputs(self, wiring: Wiring, padded: PaddedBatch, rows: Array) -> FeedBatch:
        return FeedBatch(padded, rows, self._like, at_least_one=wiring.empty == "one padding")

    def _call(
        self,
        wiring: Wiring,
        inputs: FeedBatch,
        handlers: Handlers | None,
        modes: list[TorchFunctionMode | None],
    ) -> Any:
        if any(table._version != version for table, version in self._shared):
            raise InputError(
                "The model's large embedding table has changed since it was opened, and canviz "
                "shares that table instead of copying it. Open the model again."
            )
        mend = wiring.empty in ("mended", "one padding") and inputs.has_empty_history
        if handlers is not None or mend:
            modes = [*modes, Watcher(self.places(), handlers or (), mend)]
        with ExitStack() as undo:
            self._prepare(undo, wiring, inputs, modes)
            try:
                with ExitStack() as watching:
                    for mode in filter(None, modes):
                        watching.enter_context(mode)
                    return wiring.feed(self.module, inputs)
            except InputError:
                raise
            except Exception as error:
                texts = [n for n, given in inputs.given.items() if not isinstance(given, Tensor)]
                advice = (
                    f" {texts[0]!r} holds text: pass vocabulary= with its ids." if texts else ""
                )
                reason = f"{type(error).__name__}: {str(error).rstrip('.')}"
                raise InputError(f"Calling the model raised {reason}.{advice}") from error

    def _prepare(
        self,
        undo: ExitStack,
        wiring: Wiring,
        inputs: FeedBatch,
        modes: list[TorchFunctionMode | None],
    ) -> None:
        pooling = next((mode for mode in modes if isinstance(mode, Pooling)), None)
        for name, part in self._parts.items():
            if isinstance(part, nn.Embedding | nn.EmbeddingBag):
                fits = partial(_require_ids_fit, name, inputs)
                undo.callback(part.register_forward_pre_hook(fits).remove)
            elif wiring.zero_padding and isinstance(part, nn.TransformerEncoder):
                undo.callback(part.register_forward_hook(zero_padding, with_kwargs=True).remove)
            elif pooling and type(part) in (nn.GRU, nn.LSTM, nn.RNN):
                vars(part)["forward"] = partial(pooling.recur, name, cast(nn.RNNBase, part))
                undo.callback(vars(part).pop, "forward")


def _rows_to_feed(
    wiring: Wiring, padded: PaddedBatch, rows: Array
) -> tuple[PaddedBatch, Array, Array]:
    """These rows first, and after them any that make the pass a usual one. Last, which of them the
    model cannot take, and have a stored case in their place."""
    refused = np.zeros(len(rows), bool)
    if wiring.empty == "never":
        refused = ~np.all([mask[rows].any(1) for mask in padded.masks], axis=0)
    lacking = any(mask[rows].any(1).sum() < min(len(rows), 2) for mask in padded.masks)
    if padded.feeder.has_history and (lacking or refused.any()):
        full = len(padded.batch)
        padded, rows = WithFullCase(padded), np.r_[np.where(refused, full, rows), full, full]
    # Never one row, or one with a history: a bare squeeze() would strip it of its batch axis.
    fed = np.resize(rows, max(len(rows), 2))
    return padded, fed, np.pad(refused, (0, len(fed) - len(refused)))


def _require_ids_fit(
    name: str, inputs: FeedBatch, table: nn.Module, given: tuple[Any, ...]
) -> None:
    """Before the lookup, where on CUDA a bad id would end the process."""
    size = int(table.num_embeddings)  # type: ignore[arg-type]
    with torch._C.DisableTorchFunction():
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
